"""Accepts a run: adds its defects to the known findings, and records what worked in it as the baseline."""

from collections.abc import Sequence
from pathlib import Path

from opjury.errors import OpjuryError
from opjury.releases.baseline import Baseline, Run
from opjury.releases.growth import growth
from opjury.releases.known import Entry, KnownFile, accept, mark, read_known_file
from opjury.releases.losses import losses
from opjury.store.folder import Results


def read_accepted(known: Path | None) -> tuple[list[Entry], Baseline]:
    """Read the known findings, and the baseline that they name."""
    if known is None:
        return [], Baseline()
    content = read_known_file(known)
    if not content.baseline:
        return content.findings, Baseline()
    path = known.resolve().parent / content.baseline
    if not path.is_file():
        raise OpjuryError(f"{known} names the baseline {path}, which is not there. The two are committed together.")
    return content.findings, Baseline.read(path)


def accept_run(results: Results, path: Path, ids: Sequence[str], reason: str) -> list[str]:
    """Accept the findings and losses whose ids start with one of `ids`, or all. Return sentences that say so."""
    content = read_known_file(path) if path.exists() else KnownFile()
    mark(results.findings, content.findings, results.versions)
    named = content.baseline
    baseline_path = path.resolve().parent / named if named else path.resolve().with_suffix(".baseline.jsonl")
    run, baseline = Run(results), Baseline.read(baseline_path) if baseline_path.exists() else Baseline()
    lost, grown = losses(baseline, run).found, growth(baseline, run)
    findings, kept = results.defects, set()  # `kept` are the baseline's lines that stay as they are
    if ids:
        typed = {each: [loss for loss in lost if loss.id.startswith(each.strip().lower())] for each in ids}
        findings = [results.finding(each) for each, matching in typed.items() if len(matching) != 1]
        kept = baseline.apis.keys() - {matching[0].place for matching in typed.values() if len(matching) == 1}
    unmeasured = [each for each in results.defects if each.known and each.id not in baseline.severities]
    baseline.take_coverage(run, kept)
    baseline.take_severities(run, [each for each in (*findings, *unmeasured) if each.is_defect])
    if not ids:
        baseline.take_unsteady(run)
        baseline.take_build(run)
    baseline.write(baseline_path)
    new = list({each.id: each for each in findings if not each.known}.values())
    if new or not named:
        blamed = {each.library for each in new}
        versions = ", ".join(f"{name} {version}" for name, version in results.versions.items() if name in blamed)
        accept(path, new, reason.strip() or f"In the baseline of {versions}.", "" if named else baseline_path.name)
    return [
        *(f"Accepted that {each.id} has grown: {grown[each.id]}." for each in findings if each.id in grown),
        *(f"Accepted the loss {each.id}: {each.title}." for each in lost if each.place not in kept),
        f"Added {len(new)} to {path}. {baseline_path.name} has what worked in {len(baseline.apis)} APIs. Commit both.",
    ]
