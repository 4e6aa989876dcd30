"""Sorts wrong results into classes. Failures of one class in one operation are taken to be one defect. A failure's
trigger is its kind of input, such as `large`, and its symptom is what is wrong, such as `nan`."""

import numpy as np

from opjury.checks.cases.check import dtypes_of
from opjury.checks.cases.observation import CaseObservation
from opjury.checks.protocol import Defect
from opjury.oracles import dtypes
from opjury.store.findings import VERDICTS

NARROWED = "narrowed"
HALF = "half-precision"
# All crashes on NaN or infinity are one class, since one missing check can end in a different way on each run.
NON_FINITE_CRASH = "crash/non-finite"
_SINGLE = dtypes.precision("float32")


def is_narrowed(seen: CaseObservation) -> bool:
    """Tell whether a float64 answer is what a detour through float32 gives, in its digits or its range."""
    failure, expectation = seen.failure, seen.expectation
    numeric = failure.symptom in ("nan", "infinite", "finite", "value", "digits")
    if seen.case.structure.dtype not in ("float64", "complex128") or not numeric or expectation.values is None:
        return False
    # A copy that overflows or vanishes, and that shrinking has brought near to float32's limits.
    if expectation.spec.accuracy == "exact":
        sizes = np.abs(np.concatenate([operand.ravel() for operand in [*expectation.operands, np.zeros(0)]]))
        if ((sizes > _SINGLE.max) & (sizes < _SINGLE.max**2)).any() or 0 < abs(failure.expected) < _SINGLE.tiny:
            return True
    allowed = expectation.rounding(failure.output, _SINGLE) + expectation.conditioning(failure.output, _SINGLE)
    here = np.broadcast_to(allowed, expectation.values[failure.output].shape).flat[failure.element]
    # On very large or small input, an unstable formula would look like a detour through float32 too.
    plain = failure.trigger == "ordinary" or expectation.spec.accuracy == "exact"
    return bool(plain and abs(failure.actual - failure.expected) <= max(here, _SINGLE.eps * abs(failure.expected)))


def finite_crash_class(seen: CaseObservation) -> str:
    """Name the class that a crash has on finite input, such as `SIGSEGV/integer`."""
    given = "empty" if seen.failure.trigger == "empty" else dtypes.kind(seen.case.structure.dtype)
    # All memory faults count as SIGSEGV, since the signal varies from run to run.
    return f"{'SIGSEGV' if seen.signature.is_memory_fault else seen.failure.symptom}/{given}"


def failure_class(seen: CaseObservation) -> str:
    """Name a failure's class, such as `real/large/nan`. The name is part of a finding's id, so it must not change."""
    failure, dtype, spec = seen.failure, seen.case.structure.dtype, seen.expectation.spec
    numbers = dtypes.kind(dtype)
    trigger = "non-finite" if failure.trigger in ("nan", "infinity") else failure.trigger
    if failure.verdict == "convention" or failure.symptom == "dtype":
        return failure.symptom
    if failure.verdict == "disagreement":
        return f"differs/{'non-finite' if trigger == 'non-finite' else 'finite'}"
    if failure.verdict == "crash":
        return NON_FINITE_CRASH if trigger == "non-finite" else finite_crash_class(seen)
    if failure.symptom in ("shape", "hang") or trigger == "empty":
        return f"{failure.symptom if failure.symptom in ('shape', 'hang') else 'value'}/{trigger}"
    if is_narrowed(seen):
        return NARROWED
    if dtype in ("float16", "bfloat16") and (trigger != "non-finite" or failure.symptom == "digits"):
        return HALF  # shrinking found float32 to be right
    # Only a function of one variable has separate formulas for separate ranges. So only there do small and large input
    # get separate classes, as do a non-finite and a merely wrong answer to finite input.
    unary = spec.elementwise and len(seen.case.arrays) == 1
    if not unary and trigger == "small":
        trigger = "large"
    if trigger == "ordinary":
        symptom = "not-finite" if unary and failure.symptom in ("nan", "infinite") else "value"
    else:
        distinct = ("nan",) if trigger == "non-finite" else ("nan", "infinite") if unary and trigger == "large" else ()
        symptom = failure.symptom if failure.symptom in distinct else "value"
    return f"{numbers}/{trigger}/{symptom}"


def likely_causes(seen: CaseObservation) -> list[str]:
    """List the classes whose defect would also give this failure, in the same APIs."""
    own, trigger = failure_class(seen), seen.failure.trigger
    if own == HALF:
        return ["real/ordinary/value", "real/large/infinite", "real/large/nan", "real/large/value", "real/small/value"]
    if own == NARROWED:  # a clamp at float32's largest number stops infinities too
        return ["real/non-finite/value"] if trigger == "large" else []
    if own.startswith("shape/") and trigger != "ordinary":
        return ["shape/ordinary"]
    if own.count("/") != 2:  # not of the form numbers/trigger/symptom
        return []
    numbers, _, rest = own.partition("/")
    causes = [] if numbers == "real" else [f"real/{rest}"]
    if rest in ("small/value", "large/value"):
        causes += [f"{numbers}/ordinary/value", "real/ordinary/value"]
    if trigger == "infinity" and rest == "non-finite/value" and not seen.expectation.spec.elementwise:
        causes.append(f"{numbers}/large/value")  # a clamp would affect both large and infinite values
    # A cast to float32 also drops imaginary parts and the low bits of integers, and has a smaller range.
    if trigger not in ("nan", "infinity") and seen.case.structure.dtype != "float32":
        causes.append(NARROWED)
    return causes


def is_consequence(defect: Defect[CaseObservation], cause: Defect[CaseObservation]) -> bool:
    """Tell whether `cause`, a defect of one of the `likely_causes`, really accounts for `defect`."""
    if not set(defect.apis) <= set(cause.apis):
        return False
    seen, its_cause, is_narrowing = defect.ranked[0], cause.ranked[0], cause.identity.failure_class == NARROWED
    numbers = dtypes.kind(seen.case.structure.dtype)
    further_out = its_cause.failure.trigger == "ordinary" != seen.failure.trigger
    if further_out and not is_narrowing and numbers not in map(dtypes.kind, dtypes_of(cause)):
        return False  # ordinary values of this kind of number are right, so the cause is another
    if is_narrowing or defect.identity.failure_class == HALF:
        return True  # a narrower dtype makes any defect look graver
    # A defect is never merged into one with a milder verdict.
    return VERDICTS.index(its_cause.failure.verdict) <= VERDICTS.index(seen.failure.verdict)
