"""Says in a maintainer's terms what is wrong with a result, and why the expected one is right."""

from collections.abc import Iterator

import numpy as np

from opjury.checks.assertions import shown
from opjury.checks.cases.observation import CaseObservation
from opjury.checks.cases.wording import INPUTS, described_input, ignored_option
from opjury.checks.protocol import Explanation
from opjury.checks.traits import SELF_CONTRADICTION
from opjury.oracles import conventions
from opjury.oracles.crash_signatures import CORRUPTION, HEAP_DAMAGE

# By the kind of calling form: what is judged in place of the call's result.
_WRITTEN = {"out": "`out`", "in-place": "its operand"}


def _death(seen: CaseObservation, name: str, where: str) -> Explanation:
    symptom = seen.failure.symptom
    if symptom == "hang":
        why = "The input is small and valid, and the call gave no answer within the time limit."
        return Explanation(f"{name} does not return for {where}", why)
    if seen.signature.check == CORRUPTION:
        return Explanation(f"{name} corrupts the heap on {where}", HEAP_DAMAGE)
    title = f"{name} {'ends the process' if 'exit' in symptom else 'crashes'} ({symptom}) on {where}"
    return Explanation(title, "The call should return, or raise an ordinary exception, and not end the process.")


def _narrower_dtype(seen: CaseObservation, name: str) -> Explanation:
    given, why = "{} input", "The result is narrower than the input, so digits are lost without a warning."
    if seen.failure.trigger == "empty":
        given, why = INPUTS["empty"], "The result's dtype is narrower than the input's."
    return Explanation(f"{name} returns {seen.failure.actual} for {given.format(seen.case.structure.dtype)}", why)


def _reasons(seen: CaseObservation) -> Iterator[str]:
    failure = seen.failure
    what, basis = "shape" if failure.symptom == "shape" else "value", seen.expectation.basis
    source = {"mpmath": ", as arbitrary precision confirms"}.get(basis, f", by {basis}" if "IEEE" in basis else "")
    if seen.binding.expressions:
        yield "The script rearranges the result, so that it can be compared."
        yield f"It then has the {what} {shown(failure.actual, seen.result_dtype)}."
    yield f"The right {what} is {shown(failure.expected, seen.result_dtype)}{'' if what == 'shape' else source}."
    if failure.trigger == "nan" and failure.expected != failure.expected and seen.expectation.spec.accuracy != "exact":
        yield "A result that depends on a NaN is NaN (IEEE 754, section 6.2); a number here hides it."
    elif failure.symptom in ("nan", "infinite") and np.isfinite(failure.expected):
        yield "It is finite, and the result's dtype can hold it."
    elif failure.symptom == "digits" and failure.allowed:
        error = float(abs(failure.actual - failure.expected))
        yield f"The error is {error:.2g}, of which rounding, on this input, explains at most {failure.allowed:.2g}."


def explanation(seen: CaseObservation, is_narrowed: bool) -> Explanation:
    """Explain a failure. `is_narrowed` says that a float64 result is only as good as one in float32."""
    failure, where = seen.failure, described_input(seen)
    name = seen.binding.label(seen.case) + seen.check.manner
    actual, expected = (shown(each, seen.result_dtype) for each in (failure.actual, failure.expected))
    rules = (*seen.expectation.spec.rules, *conventions.GENERAL)
    if rule := next((each for each in rules if each.name == failure.symptom), None):
        title = f"{seen.binding.api.library}, {rule.name}: {name} gives {actual} for {where}, not {expected}"
        return Explanation(title, f"{rule.reason} Source: {rule.source}.")
    if seen.has_died:
        return _death(seen, name, where)
    if failure.symptom == "dtype":
        return _narrower_dtype(seen, name)
    if failure.symptom == "inconsistent":
        plainly = "alone" if "equal" in where else "in a contiguous one"
        why = "The answer for a value must not depend on the length or layout of the tensor that holds it."
        title = f"{name} returns {actual} for {where}, but {expected} {plainly}"
        return Explanation(title, why, traits=frozenset([SELF_CONTRADICTION]))
    why = " ".join(_reasons(seen))
    if written := _WRITTEN.get(seen.form_kind):
        return Explanation(f"{name} leaves {actual} instead of {expected} in {written} for {where}", why)
    if option := ignored_option(seen):
        return Explanation(
            f"{name} ignores {option}", why if seen.binding.expressions else f"It gives {actual} for {where}. {why}"
        )
    if seen.binding.expressions and not is_narrowed and failure.symptom != "digits":
        return Explanation(
            f"{name} returns a wrong {'shape' if failure.symptom == 'shape' else 'result'} for {where}", why
        )
    if failure.symptom == "shape":
        what = f"{actual} outputs" if failure.output < 0 else f"the shape {actual}"
        return Explanation(f"{name} returns {what} instead of {expected} for {where}", why)
    if is_narrowed:
        title = f"{name} has only float32's precision for {where}: {actual} instead of {expected}"
        return Explanation(title, f"{why} The result is float64, but is only as good as one computed in float32.")
    if failure.symptom == "digits":
        return Explanation(f"{name} loses digits for {where}: {actual} instead of {expected}", why)
    return Explanation(f"{name} returns {actual} instead of {expected} for {where}", why)
