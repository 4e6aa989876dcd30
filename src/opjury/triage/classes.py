"""Which failures are one defect. A class is as coarse as one cause usually is."""

from itertools import product

import numpy as np

from opjury.oracles import dtypes
from opjury.triage.observing import Observation

NARROWED = "narrowed"
SATURATED = "saturated"
HALF = "half-precision"
# One missing check, after which the manner of death can vary from run to run.
NON_FINITE_CRASH = "crash/non-finite"
_SINGLE = dtypes.precision("float32")


def is_narrowed(seen: Observation) -> bool:
    """Whether a float64 answer is what a detour through float32 gives: its digits, or its range."""
    failure, expectation = seen.failure, seen.expectation
    numeric = failure.symptom in ("nan", "infinite", "finite", "value", "digits")
    if seen.case.structure.dtype not in ("float64", "complex128") or not numeric or expectation.values is None:
        return False
    # A copy that overflows or vanishes, and that the minimiser has brought near to float32's limits.
    if expectation.standard.accuracy == "exact":
        sizes = np.abs(np.concatenate([operand.ravel() for operand in [*expectation.operands, np.zeros(0)]]))
        if ((sizes > _SINGLE.max) & (sizes < _SINGLE.max**2)).any() or 0 < abs(failure.expected) < _SINGLE.tiny:
            return True
    allowed = expectation.rounding(failure.output, _SINGLE) + expectation.conditioning(failure.output, _SINGLE)
    here = np.broadcast_to(allowed, expectation.values[failure.output].shape).flat[failure.element]
    # Farther out, an answer that is merely unstable would pass for this too.
    plain = failure.trigger == "ordinary" or expectation.standard.accuracy == "exact"
    return bool(plain and abs(failure.actual - failure.expected) <= max(here, _SINGLE.eps * abs(failure.expected)))


def _derivative_class(seen: Observation) -> str:
    """Forward and reverse mode mostly share their formulas."""
    failure = seen.failure
    if failure.symptom == SATURATED:
        return SATURATED
    unary = seen.expectation.standard.elementwise and len(seen.case.arrays) == 1
    symptom = {"nan": "not-finite", "infinite": "not-finite", "digits": "value"}.get(failure.symptom, failure.symptom)
    order, numbers = "second" if seen.mode == "second" else "first", dtypes.kind(seen.case.structure.dtype)
    return f"{order}/{numbers}/{failure.trigger if unary else 'any'}/{symptom}"


def _derivative_causes(own: str) -> list[str]:
    """A first derivative's defect spoils the second, and a real one's the complex."""
    if own == SATURATED:
        return []
    order, numbers, trigger, symptom = own.split("/")
    options = (("first", order), ("real", numbers), ("ordinary", trigger), ("value", symptom))
    return [cause for parts in product(*options) if (cause := "/".join(parts)) != own]


def finite_crash_class(seen: Observation) -> str:
    given = "empty" if seen.failure.trigger == "empty" else dtypes.kind(seen.case.structure.dtype)
    # One class for every way to die of a stray access, since that varies from run to run.
    return f"{'SIGSEGV' if seen.signature.is_memory_fault else seen.failure.symptom}/{given}"


def failure_class(seen: Observation) -> str:
    if seen.derivative:
        return _derivative_class(seen)
    failure, dtype, standard = seen.failure, seen.case.structure.dtype, seen.expectation.standard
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
        return HALF  # the minimiser found float32 to be right
    # Only a function of one variable has separate formulas for separate ranges, so only there is a NaN or an
    # infinity from finite input another defect than a wrong value, or large input another than small.
    unary = standard.elementwise and len(seen.case.arrays) == 1
    if not unary and trigger == "small":
        trigger = "large"
    if trigger == "ordinary":
        symptom = "not-finite" if unary and failure.symptom in ("nan", "infinite") else "value"
    else:
        distinct = ("nan",) if trigger == "non-finite" else ("nan", "infinite") if unary and trigger == "large" else ()
        symptom = failure.symptom if failure.symptom in distinct else "value"
    return f"{numbers}/{trigger}/{symptom}"


def likely_causes(seen: Observation) -> list[str]:
    """The classes whose defect would also give this failure, in the same APIs."""
    own, trigger = failure_class(seen), seen.failure.trigger
    if seen.derivative:
        return _derivative_causes(own)
    if own == HALF:
        return ["real/ordinary/value", "real/large/infinite", "real/large/nan", "real/large/value", "real/small/value"]
    if own == NARROWED:  # a clamp at float32's largest number stops infinities too
        return ["real/non-finite/value"] if trigger == "large" else []
    if own.startswith("shape/") and trigger != "ordinary":
        return ["shape/ordinary"]
    if own.count("/") != 2:
        return []
    numbers, _, rest = own.partition("/")
    causes = [] if numbers == "real" else [f"real/{rest}"]
    if rest in ("small/value", "large/value"):
        causes += [f"{numbers}/ordinary/value", "real/ordinary/value"]
    if trigger == "infinity" and not seen.expectation.standard.elementwise:
        causes += [f"{numbers}/large/value"] if rest == "non-finite/value" else []  # a clamp stops both
    # A cast to float32 also drops imaginary parts and the low bits of integers, and has a smaller range.
    if trigger not in ("nan", "infinity") and seen.case.structure.dtype != "float32":
        causes.append(NARROWED)
    return causes
