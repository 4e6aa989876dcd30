"""What `opjury port` has to say, as lines of text."""

from pathlib import Path

from opjury.ports.comparing import PortComparison
from opjury.ports.counterparts import CounterpartListing
from opjury.ports.explaining import Divergence, divergence
from opjury.ports.known_apis import KnownApis
from opjury.ports.sides import Failed, Side
from opjury.runtime.client import Worker
from opjury.store.folder import Results

_CLEAR_MARGIN = 30  # from which a difference stands well clear of rounding


def compare_port(original: Side, port: Side, seed: int) -> tuple[bool, list[str]]:
    """Say whether a port agrees with its original, and what there is to tell."""
    comparison = PortComparison(original, port)
    original.call(comparison.example)  # if this fails, the port is not to blame
    try:
        mismatches = comparison.mismatches(seed)
    except Failed as failure:
        return False, [f"The port fails where the original does not. {failure}"]
    # Of clear differences the first is shown, since its input is the most ordinary.
    if worst := max(mismatches, key=lambda each: (not each.is_faint, min(each.margin, _CLEAR_MARGIN)), default=None):
        try:
            found = divergence(comparison, worst)
        except Failed as failure:
            found = Divergence([f"The calls could not be traced. {failure}"])
        if found.has_cause or not worst.is_faint:
            lines = [f"{port.file} differs from {original.file} on {worst.description}.", worst.text]
            if worst.is_faint:
                lines.append("The difference is small, but it is steady and has a cause.")
            if not comparison.weights and original.weights():
                lines.append(f"The original's weights were not carried over, since {port.file} has no `load(weights)`.")
            return False, [*lines, "", *found.lines]
    sides = f"{port.file} ({port.library}) agrees with {original.file} ({original.library})"
    weights = f", with {len(comparison.weights)} weights carried over" if comparison.weights else ""
    lines = [f"{sides} on {comparison.compared} inputs{weights}."]
    if comparison.skipped:
        lines.append(f"The original has no finite answer for: {'; '.join(comparison.skipped)}.")
    return True, lines


def list_counterparts(original: Side, target: Worker, folder: Path) -> list[str]:
    """List the original's calls in the target's library, with the defects that the run in `folder` has found."""
    results = Results(folder) if (folder / "summary.json").exists() else None
    trace, library = original.trace(original.example()), target.environment.name
    lines = [
        *CounterpartListing(trace, original.apis, KnownApis(target), results.defects if results else []).listing(),
        "",
    ]
    if results and library in results.versions:
        return [
            *lines,
            f"The defects are from the run in {folder}, on {library} {results.versions[library]}.",
        ]
    advice = f"`opjury run only_libraries={library}` makes one"
    return [*lines, f"Defects are not listed, since {folder} has no run of {library}. {advice}."]
