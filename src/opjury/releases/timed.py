"""Tells which of a timed run's new findings say nothing against the build, since the baseline's build may have them."""

from more_itertools import map_reduce

from opjury.releases.baseline import Baseline, Run
from opjury.store.findings import Finding
from opjury.store.reached import Reached


def _excuse(finding: Finding, unit: Reached, baseline: Baseline) -> str:
    scope = baseline.scopes.get((unit.target, unit.library))
    if unit.is_changed:
        return ""
    covered = any((x.library, x.operation) == (finding.library, unit.name) for x in baseline.apis.values())
    if not (covered and unit.target == "differential") and not (scope and scope.has(unit)):
        return "the baseline has never tested this, and no changed file concerns it"
    # A whole run files the failures of several units under one id, which a single unit may not arrive at.
    failing = set(unit.failing) if unit.target == "programs" else set(unit.failing).intersection(finding.apis)
    is_old = scope and failing and failing <= set(scope.failing)
    return "the same programs or callables failed in the baseline" if is_old else ""


def timed_excuses(baseline: Baseline, run: Run) -> dict[str, str]:
    """Map the id of each such finding to the reason. A baseline that does not say what it has tested excuses none."""
    if run.results.reach is None or not baseline.scopes:
        return {}
    units = map_reduce(((id_, each) for each in run.reached for id_ in each.findings), lambda x: x[0], lambda x: x[1])
    excuses = {}
    for finding in run.results.defects:
        reasons = [_excuse(finding, unit, baseline) for id_ in finding.ids for unit in units.get(id_, ())]
        if reasons and all(reasons):
            excuses[finding.id] = reasons[0]
    return excuses
