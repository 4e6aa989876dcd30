"""Chooses the example that a defect of a catalog case is published with, and finds out what that example needs."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np
from more_itertools import unique_everseen

from opjury.catalog.cases import Case
from opjury.catalog.drawing import NO_SUCH_INPUT
from opjury.catalog.values import canonical_cases, carried_over, make_case, ordinary_case
from opjury.checks.assertions import MAX_SHOWN_ELEMENTS
from opjury.checks.cases.degeneracy import degeneracies
from opjury.checks.cases.mildest import mildest
from opjury.checks.cases.neighbours import contrasts
from opjury.checks.cases.observation import CaseObservation
from opjury.checks.protocol import Defect
from opjury.oracles import dtypes
from opjury.store.findings import DEFECTS

# The tolerance is an estimate. An error that is barely past it is not worth a maintainer's time.
MIN_MARGIN = 3
_CONVINCING_MARGIN = 10
_AS_GROSS = 0.9  # the share of its relative error that a milder example must keep
# Further examples to try if the best one's script does not fail. Each costs up to three fresh processes.
_MAX_FALLBACKS = 12
_MAX_OTHER_APIS = 4
_RANDOM_TRIES = 2
_MAX_PROBED_ELEMENTS = 1 << 12


def is_well_past_tolerance(seen: CaseObservation) -> bool:
    return seen.failure.margin >= MIN_MARGIN


def _on_better_known_apis(best: CaseObservation, defect: Defect[CaseObservation]) -> Iterator[CaseObservation | None]:
    """Try an example on those of its defect's APIs that have a better standing in the library's documentation."""
    alike = (
        each.check
        for each in defect.members
        if each.check.operation == best.check.operation and each.bucket.symptom == best.failure.symptom
    )
    better = [
        each for each in unique_everseen(alike, lambda each: each.names[0]) if each.standing < best.check.standing
    ]
    return (each.observe(best.case) for each in sorted(better, key=lambda each: each.standing)[:_MAX_OTHER_APIS])


def candidates_for_example(defect: Defect[CaseObservation]) -> Iterator[CaseObservation]:
    """List failures to publish a defect with, the best first. Those that the documentation rules out come last."""
    best, *others = defect.ranked
    if best.failure.verdict == "hang" or best.failure.verdict not in DEFECTS:
        moved: Iterator[CaseObservation | None] = iter(())
    else:
        moved = _on_better_known_apis(best, defect)
    inputs = [(each.check, each.case) for each in others]
    inputs += [(each.check, case) for each in defect.members for case in each.inputs]
    inputs.sort(key=lambda each: each[0].standing[0])
    observed = (check.observe(case) for check, case in inputs[:_MAX_FALLBACKS] if best.failure.verdict != "hang")
    same_verdict = (each for each in filter(None, moved) if each.failure.verdict == best.failure.verdict)
    ruled_out = []
    for seen in chain(same_verdict, [best], filter(None, observed)):
        if seen is not best and not is_well_past_tolerance(seen):
            continue
        if seen.check.ruled_out_by(seen):
            ruled_out.append(seen)
        else:
            yield seen
    yield from ruled_out


def _fails_alike(seen: CaseObservation, case: Case, precise: bool = False) -> CaseObservation | None:
    """Return the failure of another case if it would be the same finding, and as convincing."""
    again = seen.check.observe(case, precise=precise)
    if again is None or again.failure.margin < min(seen.failure.margin, _CONVINCING_MARGIN):
        return None
    signs = [
        (each.failure.verdict, each.check.failure_class(each), each.check.ruled_out_by(each)) for each in (seen, again)
    ]
    return again if signs[0] == signs[1] else None


def _random_cases(case: Case) -> list[Case]:
    """Give a case's structure ordinary values, rounded so that they print briefly."""
    drawn = (ordinary_case(case.structure, np.random.default_rng(seed)) for seed in range(_RANDOM_TRIES))
    rounded = ([np.round(x.astype(dtypes.wider(x.dtype.name)), 1) for x in each.arrays] for each in drawn)
    return [make_case(case.structure, arrays) for arrays in rounded]


def _ignores(seen: CaseObservation, case: Case, option: int) -> bool | None:
    """Tell whether the API returns the very same without one of a case's options, or None if it cannot be tried."""
    check = seen.check
    with suppress(*NO_SUCH_INPUT):
        plainer = carried_over(case, case.structure.with_one_option_fewer()[option])
        if check.binding.accepts(case) and check.binding.accepts(plainer) and (values := check.run(case).values):
            return bool(check.run(plainer).values == values)
    return None


def _ignored_options(seen: CaseObservation) -> Iterator[str]:
    """Name the options that change nothing. A shrunk input may be too small to tell, so a larger one is tried too."""
    structure = seen.case.structure
    for at, (name, _) in enumerate(structure.options):
        if name in structure.template and _ignores(seen, seen.case, at):
            larger = canonical_cases(structure.operation)[0].structure.but(options=structure.options)
            with suppress(*NO_SUCH_INPUT):
                is_heeded = _ignores(seen, ordinary_case(larger, np.random.default_rng(0)), at) is False
                yield from [] if is_heeded else [name]


def _needs_zero(seen: CaseObservation) -> bool:
    case = seen.case
    if case.structure.operation.elementwise or seen.failure.trigger != "ordinary" or seen.has_died:
        return False
    slots = zip(case.arrays, case.structure.slots, strict=True)
    others = make_case(
        case.structure, [x if domain.dtype in dtypes.ALL else np.where(x == 0, 0.7, x) for x, (_, domain, _) in slots]
    )
    return others.fingerprint != case.fingerprint and not degeneracies(case) and not seen.check.observe(others)


def _is_refinable(seen: CaseObservation) -> bool:
    verdict = seen.failure.verdict
    return verdict in DEFECTS and verdict != "hang" and not seen.is_flaky and seen.case.size <= _MAX_PROBED_ELEMENTS


def refined(seen: CaseObservation) -> CaseObservation:
    """Make an example's values as mild as they can be, and note whether it needs them at all."""
    if not _is_refinable(seen):
        return seen
    is_numeric = seen.failure.verdict in ("wrong", "inaccurate") and seen.failure.symptom not in ("shape", "dtype")
    if is_numeric:
        least = _AS_GROSS * min(seen.failure.worst_error, 1)
        milder = mildest(
            seen.case, lambda case: bool((x := _fails_alike(seen, case)) and x.failure.worst_error >= least)
        )
        seen = (milder is not seen.case and _fails_alike(seen, milder, precise=True)) or seen
    cases = _random_cases(seen.case)
    is_typical = all(seen.check.observe(case, precise=False) for case in cases)
    # Shrinking tends to ones and zeros, which would make a general defect look like one of degenerate input.
    looks_degenerate = degeneracies(seen.case) or (is_numeric and not all(map(np.any, seen.case.inputs.arrays())))
    if is_typical and looks_degenerate and seen.case.size <= MAX_SHOWN_ELEMENTS:
        seen = _fails_alike(seen, cases[0], precise=True) or seen
    return replace(seen, is_typical=is_typical)


def with_needs(seen: CaseObservation) -> CaseObservation:
    """Find out which of an example's arguments and values its failure needs."""
    if not _is_refinable(seen):
        return seen
    ignored = tuple(_ignored_options(seen)) if not seen.mode and seen.outcome.status == "ok" else ()
    needs_zero = not seen.is_typical and _needs_zero(seen)
    return replace(seen, ignored=ignored, needs_zero=needs_zero, contrasts=tuple(contrasts(seen)))
