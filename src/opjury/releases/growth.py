"""Tells whether a known defect has grown: become worse than in the baseline, the record of an accepted build.

`was` is the baseline's `Severity` for the whole defect. `before` is its `Extent` in one operation (wrong elements,
worst error, APIs, dtypes and triggers, which are kinds of input), and `now` is that extent in this run.

`before` is empty if the defect did not show in that operation. An error that was 0 never counts as grown, nor do
triggers where there were none. A count of elements can grow from 0, but only in `_on_same_inputs`: `_on_other_inputs`
needs the error to grow as well.
"""

from collections.abc import Collection, Iterator

from opjury.releases.baseline import Baseline, Run, Severity
from opjury.store.findings import Extent, Finding
from opjury.triage.scripts import may_pass_by_luck

# How far the count of wrong elements and the worst error may rise before it is growth. Even on the same inputs they
# vary, since on another processor an error near the tolerance may fall on its other side.
_ELEMENTS_FACTOR, _SPARE_ELEMENTS, _ERROR_FACTOR = 1.25, 2, 2
# These apply on other inputs, or if a result may be uninitialised memory. Either moves both figures severalfold.
_LOOSE_ELEMENTS_FACTOR, _LOOSE_ERROR_FACTOR = 3, 10


def _figures(operation: str, before: Extent, now: Extent) -> tuple[str, str]:
    return (
        f"{now.elements:,} elements of {operation} are wrong, where {before.elements:,} were",
        f"the largest relative error of {operation} is {now.worst_error:.2g}, where it was {before.worst_error:.2g}",
    )


def _on_same_inputs(operation: str, was: Severity, now: Extent) -> Iterator[str]:
    before = was.extent.get(operation, Extent())
    elements, error = _figures(operation, before, now)
    if now.elements > before.elements * _ELEMENTS_FACTOR + _SPARE_ELEMENTS:
        yield elements
    if now.worst_error > before.worst_error * _ERROR_FACTOR > 0:
        yield error
    if apis := [each for each in now.apis if each not in (*was.apis, *before.apis)]:
        yield f"it now affects {', '.join(apis)}"
    if dtypes := [each for each in now.dtypes if each not in (*was.dtypes, *before.dtypes)]:
        yield f"it now affects {', '.join(dtypes)}"
    if before.triggers and (triggers := [each for each in now.triggers if each not in before.triggers]):
        yield f"it now shows on {', '.join(triggers)} input"


def _on_other_inputs(operation: str, was: Severity, now: Extent) -> Iterator[str]:
    before = was.extent.get(operation, Extent())
    wider = now.elements > before.elements * _LOOSE_ELEMENTS_FACTOR
    if wider and now.worst_error > before.worst_error * _LOOSE_ERROR_FACTOR > 0:
        yield from _figures(operation, before, now)


def _ways(finding: Finding, was: Severity, same_inputs: bool, operations: Collection[str]) -> Iterator[str]:
    strictly = same_inputs and not may_pass_by_luck(finding)
    if strictly and (was.verdict, finding.verdict) == ("inaccurate", "wrong"):
        yield "it was inaccurate, and is now wrong"
    if strictly and (was.scope, finding.scope) == ("developer", "public"):
        yield "a public API now shows it"
    for operation, now in finding.extent.items():
        if operation in operations:
            yield from (_on_same_inputs if strictly else _on_other_inputs)(operation, was, now)


def _with_vanished(was: Severity, baseline: Baseline, run: Run) -> Severity:
    """Add the extents of the baseline's other defects in the same APIs that a timed run has not found. An operation
    that is triaged alone may have one defect, where among its relatives it has a cause and a consequence."""
    shown, extent = {id_ for each in run.results.defects for id_ in each.ids}, dict(was.extent)
    for other in (each for each in baseline.severities.values() if each.id not in shown):
        for operation in extent.keys() & other.extent.keys():
            if set(other.extent[operation].apis) <= set(was.apis):
                extent[operation] |= other.extent[operation]
    return was.model_copy(update={"extent": extent})


def growth(baseline: Baseline, run: Run) -> dict[str, str]:
    """Map the id of each defect that has grown to a text that says how. An operation that the baseline never tested is
    left out, since a wider run finds more of an unchanged defect."""
    grown = {}
    for finding in run.results.defects:
        if was := baseline.severities.get(finding.id):
            was = _with_vanished(was, baseline, run) if run.results.reach else was
            tested = {line.operation for line in baseline.apis.values() if line.library == finding.library}
            if ways := dict.fromkeys(_ways(finding, was, was.inputs == run.severity(finding).inputs, tested)):
                grown[finding.id] = "; ".join(ways)
    return grown
