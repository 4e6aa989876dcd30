"""Decides whether a run lets a release pass: no defect may be new or worse (grown), and no working call lost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from opjury.campaign.gathering.branch import EVALUATE
from opjury.errors import OpjuryError
from opjury.releases.baseline import Baseline, Run, Unsteady
from opjury.releases.growth import growth
from opjury.releases.known import Entry, mark
from opjury.releases.losses import LOST, Loss, Losses, losses, write_scripts
from opjury.releases.timed import timed_excuses
from opjury.store.findings import Finding
from opjury.store.folder import COMPLETE, Results

PASSED, NEW_FINDINGS, BAD_USAGE, INCOMPLETE = 0, 1, 2, 3
GROWN = "grown"


class Item(NamedTuple):
    """A defect or a loss, as the gate lists it. `name` has no input in it, so a CI server follows it between runs."""

    id: str
    state: str  # a new finding's verdict, or grown or lost
    title: str
    name: str
    library: str
    why: str
    repro: str
    script: str
    is_flaky: bool = False
    is_known: bool = False


@dataclass
class GateResult:
    """The gate's decision. A `problem` says why the run is incomplete. `passed` are the items that do
    not count, each with the reason. `gaps` say what the gate could not check."""

    results: Results | None = None
    problem: str = ""
    failed: list[Item] = field(default_factory=list)
    passed: list[tuple[Item, str]] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def status(self) -> int:
        return INCOMPLETE if self.problem else NEW_FINDINGS if self.failed else PASSED

    @property
    def headline(self) -> str:
        if self.problem:
            return f"The run is incomplete. {self.problem}"
        grown, lost = (sum(each.state == state for each in self.failed) for state in (GROWN, LOST))
        new = len(self.failed) - grown - lost
        known = sum(item.is_known for item, _ in self.passed)
        failed = {"new finding" if new == 1 else "new findings": new, GROWN: grown, LOST: lost}
        others = {
            "not counted": len(self.passed) - known,
            "unconfirmed": len(self.results.unconfirmed if self.results else ()),
        }
        counts, rest = ([f"{count} {what}" for what, count in each.items() if count] for each in (failed, others))
        return f"{', '.join(counts) or 'Nothing new'} ({', '.join([f'{known} known', *rest])})."


def complete_results(folder: Path) -> Results:
    """Read a folder's results, and raise unless they are those of a finished campaign."""
    if not (folder / COMPLETE).exists():
        raise OpjuryError(f"The last run into {folder} failed, was stopped or is still going. Run it again.")
    results = Results(folder)
    if results.summary["targets"].keys() == {EVALUATE}:
        raise OpjuryError(f"{folder} has only experiments. Run a campaign into it.")
    return results


def _excuse(finding: Finding, has_grown: bool, baseline: Baseline, verdicts: Sequence[str], count_flaky: bool) -> str:
    """Say why a defect does not fail the gate. The text is empty if it does."""
    if finding.known and not has_grown:
        return f"known: {finding.known.reason} {finding.known.upstream or ''}".strip()
    if finding.flaky and not has_grown and Unsteady.of(finding) in baseline.unsteady:
        return "it is flaky, and the baseline's build failed there now and then too"
    if finding.verdict not in verdicts:
        return f"the verdict {finding.verdict} is not counted"
    return "flaky findings are not counted" if finding.flaky and not count_flaky else ""


def _defect_item(finding: Finding, script: str, grown: str) -> Item:
    return Item(
        finding.id,
        GROWN if grown else finding.verdict,
        f"{finding.title}. It has grown: {grown}" if grown else finding.title,
        f"{finding.operation} {finding.kind} {finding.id}",
        finding.library or "",
        finding.why,
        finding.repro or "",
        script,
        finding.flaky,
        bool(finding.known) and not grown,
    )


def _loss_item(loss: Loss) -> Item:
    name = f"{loss.operation} {LOST} {loss.id}"
    return Item(loss.id, LOST, loss.title, name, loss.library, loss.why, loss.repro, loss.script)


def _gaps(baseline: Baseline, run: Run, lost: Losses) -> Iterator[str]:
    yield from run.results.reach.sentences() if run.results.reach else ()
    if not baseline.apis:
        yield (
            "The baseline holds no coverage yet, so the gate cannot tell what has stopped working."
            " Run `opjury accept` on a good build's results of the `differential` target."
        )
    if lost.not_asked_for:
        yield f"Not checked: {lost.not_asked_for} of the baseline's {len(baseline.apis)} APIs were not in this run."
    if lost.modes_not_run:
        yield f"Not checked: {lost.modes_not_run} modes that APIs had in the baseline did not run."
    if lost.on_other_inputs:
        yield (
            f"{lost.on_other_inputs} APIs got other inputs than in the baseline, as another seed or budget gives."
            " They are checked by dtype and parameter value, and their defects only for gross growth."
        )
    if unmeasured := sum(bool(each.known) and each.id not in baseline.severities for each in run.results.defects):
        yield f"The baseline does not say how bad {unmeasured} known findings were. `opjury accept` records that."


def judge_run(
    folder: Path, known: Sequence[Entry], baseline: Baseline, verdicts: Sequence[str], count_flaky: bool
) -> GateResult:
    """Judge a run, and write the scripts of what it has lost into its folder."""
    try:
        results = complete_results(folder)
        scripts = [results.text_of(finding.repro) or "" for finding in results.defects]
        run = Run(results)
        run.require_libraries_of(baseline)
        grown, lost = growth(baseline, run), losses(baseline, run)
    except OpjuryError as error:
        return GateResult(problem=str(error))
    unmatched, timed, items = mark(results.findings, known, results.versions), timed_excuses(baseline, run), []
    for finding, script in zip(results.defects, scripts, strict=True):
        how = grown.get(finding.id, "") if finding.known else ""
        excuse = _excuse(finding, bool(how), baseline, verdicts, count_flaky)
        items.append((_defect_item(finding, script, how), excuse or ("" if how else timed.get(finding.id, ""))))
    for loss in write_scripts(folder, lost.found):
        items.append((_loss_item(loss), "" if LOST in verdicts else "losses are not counted"))
    failed, problem = [item for item, excuse in items if not excuse], ""
    if results.reach and results.reach.unexplained and LOST in verdicts and not failed:
        names = ", ".join(results.reach.unexplained)
        problem = f"Calls of the baseline fail now, and the time ran out before {names} could be tested. Run it again."
    return GateResult(
        results,
        problem,
        failed=failed,
        passed=[(item, excuse) for item, excuse in items if excuse],
        gaps=list(_gaps(baseline, run, lost)),
        warnings=[*run.left_out.values(), *([] if results.reach else unmatched)],  # a timed run misses most
    )
