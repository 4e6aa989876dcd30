"""What `opjury port` has to say, as lines of text."""

from pathlib import Path

import numpy as np

from opjury.ports.comparing import PortComparison
from opjury.ports.counterparts import CounterpartListing
from opjury.ports.explaining import Divergence, divergence
from opjury.ports.known_apis import KnownApis
from opjury.ports.sides import Failed, Side
from opjury.runtime.client import Worker
from opjury.store.folder import Results

_CLEAR_MARGIN = 30  # from which a difference stands well clear of rounding


def _unloaded(comparison: PortComparison) -> list[str]:
    if comparison.weights or not comparison.original.weights():
        return []
    return [f"The original's weights were not carried over, since {comparison.port.file} has no `load(weights)`."]


def compare_port(original: Side, port: Side, seed: int) -> tuple[bool, list[str]]:
    """Say whether a port agrees with its original, and what there is to tell."""
    comparison = PortComparison(original, port)
    original.call(comparison.example)  # if this fails, the port is not to blame
    try:
        mismatches = comparison.mismatches(seed)
    except Failed as failure:
        return False, [f"The port fails where the original does not. {failure}", *_unloaded(comparison)]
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
            return False, [*lines, *_unloaded(comparison), "", *found.lines]
    sides = f"{port.file} ({port.library}) agrees with {original.file} ({original.library})"
    weights = f", with {len(comparison.weights)} weights carried over" if comparison.weights else ""
    lines = [f"{sides} on {comparison.compared} input{'s' * (comparison.compared > 1)}{weights}."]
    if comparison.compared == 1:
        lines.append("Only the example could be tried, so a small difference may go unseen.")
    if comparison.skipped:
        lines.append(f"The original has no finite answer for: {'; '.join(comparison.skipped)}.")
    return True, lines


@np.errstate(all="ignore")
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
