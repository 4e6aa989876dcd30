"""Says in a maintainer's terms what a defect is, and why the other answer is right."""

from typing import Any

import numpy as np

from opjury.calls import DType, Tensor
from opjury.calls.printing import print_expressions, print_nested, print_number
from opjury.crashes.oracle import CORRUPTION
from opjury.modes.differentiating import DERIVATIVES
from opjury.oracles import conventions, dtypes
from opjury.oracles.rules import Rule
from opjury.triage.classes import NARROWED
from opjury.triage.defects import Defect
from opjury.triage.derivatives import derivative_name, derivative_reasons, is_projected
from opjury.triage.observing import Observation

HEAP_DAMAGE = "The call writes outside its memory, and the process dies when that is noticed."
_INPUTS = {
    "ordinary": "ordinary {} input",
    "small": "small {} values",
    "large": "large {} values",
    "infinity": "{} input with an infinity",
    "nan": "{} input with a NaN",
    "empty": "an empty {} tensor",
}


def number(value: Any, dtype: str = "float64") -> str:
    """A Python literal for a widened value, with the digits that `dtype` has."""
    if not isinstance(value, np.generic):
        return repr(value)
    if dtype not in dtypes.INEXACT and np.isfinite(value) and value == np.floor(value.real):
        return str(bool(value)) if dtype == "bool" and value in (0, 1) else str(int(value.real))
    size = float(np.abs(value))
    in_range = not (1e38 < size < np.inf or 0 < size < 1e-38)
    narrow = dtype in dtypes.INEXACT and dtypes.real_of(dtype) != "float64" and in_range
    single, double = (np.complex64, np.complex128) if value.dtype.kind == "c" else (np.float32, np.float64)
    return print_number(single(value) if narrow else double(value)).replace("-np.nan", "np.nan")


def shown(value: Any, dtype: str) -> str:
    return number(value, dtype).replace("np.", "")


def result_dtype(defect: Defect) -> str:
    seen = defect.seen
    if seen.mode in DERIVATIVES:
        return seen.case.structure.dtype
    found = defect.subject.binding.answer(seen.outcome, seen.case).dtypes if seen.outcome.status == "ok" else ()
    return found[seen.failure.output] if 0 <= seen.failure.output < len(found) else "float64"


def rule_of(seen: Observation) -> Rule | None:
    rules = (*seen.expectation.standard.rules, *conventions.GENERAL)
    return next((rule for rule in rules if rule.name == seen.failure.symptom), None)


def _form(seen: Observation) -> str:
    """What the minimiser could not take away, beyond the values."""
    layouts = {tensor.layout for tensor in seen.case.tensors} - {"contiguous"}
    if layouts:
        return f", in a {layouts.pop()} tensor"
    return f", in a tensor of {seen.case.arrays[0].size} equal elements" if seen.case.twin else ""


def _input(seen: Observation) -> str:
    case, dtype = seen.case, seen.case.structure.dtype
    if not case.arrays:
        return f"dtype {dtype}"
    if case.structure.operation.elementwise and (case.twin or all(array.size == 1 for array in case.arrays)):
        point = case.element(max(seen.failure.element, 0))
        values = [
            shown(a.astype(dtypes.wider(t.dtype))[0], t.dtype) for a, t in zip(point.arrays, point.tensors, strict=True)
        ]
        return f"{dtype} {values[0] if len(values) == 1 else '(' + ', '.join(values) + ')'}"
    return _INPUTS[seen.failure.trigger].format(dtype)


def brief_call(defect: Defect) -> str:
    """The call on one line, with tensors as nested lists."""
    call = defect.subject.binding.call(defect.seen.case)

    def leaf(value: Tensor | DType) -> str:
        if isinstance(value, DType):
            return value.name
        return print_nested(value.array()) if value.data else f"empty{value.shape}"

    return "; ".join(print_expressions(call, leaf, "layer")).replace("np.", "")


def title(defect: Defect) -> str:
    seen, name = defect.seen, defect.subject.binding.label(defect.seen.case)
    failure, dtype = seen.failure, result_dtype(defect)
    where = _input(seen) + _form(seen)
    actual, expected = shown(failure.actual, dtype), shown(failure.expected, dtype)
    if seen.derivative:
        sums = " along a direction" * is_projected(seen)
        right = f"{expected} ± {failure.allowed:.2g}" if failure.symptom == "subgradient" and not sums else expected
        return f"{name} has the {derivative_name(seen)} {actual}{sums} instead of {right} for {where}"
    if seen.mode:
        name += {"compiled": ", compiled,", "second": ", differentiated twice,"}.get(seen.mode, ", differentiated,")
    if defect.subject.other:
        return f"{name} gives {actual} and {defect.subject.other.label(seen.case)} gives {expected} for {where}"
    if failure.verdict == "convention":
        return f"{defect.identity.library}, {failure.symptom}: {name} gives {actual} for {where}, not {expected}"
    if failure.verdict == "hang":
        return f"{name} does not return for {where}"
    if seen.signature.check == CORRUPTION:
        return f"{name} corrupts the heap on {where}"
    if failure.verdict == "crash":
        return f"{name} {'ends the process' if 'exit' in failure.symptom else 'crashes'} ({failure.symptom}) on {where}"
    if failure.symptom == "dtype":
        given = _INPUTS["empty"] if failure.trigger == "empty" else "{} input"
        return f"{name} returns {failure.actual} for {given.format(seen.case.structure.dtype)}"
    if failure.symptom == "shape":
        what = "outputs" if failure.output < 0 else "as the shape"
        return f"{name} returns {actual} {what} instead of {expected} for {where}"
    if failure.symptom == "inconsistent":
        plainly = "alone" if "equal" in where else "in a contiguous one"
        return f"{name} returns {actual} for {where}, but {expected} {plainly}"
    if defect.identity.failure_class == NARROWED:
        return f"{name} has only float32's precision for {where}: {actual} instead of {expected}"
    if failure.symptom == "digits":
        return f"{name} loses digits for {where}: {actual} instead of {expected}"
    return f"{name} returns {actual} instead of {expected} for {where}"


def reasoning(defect: Defect, right_when_plain: bool) -> str:
    seen, failure = defect.seen, defect.seen.failure
    expectation = seen.expectation
    if rule := rule_of(seen):
        return f"{rule.reason} Source: {rule.source}."
    if defect.subject.other:
        paper = defect.subject.absolute is not None and expectation.decides_everything
        if paper:
            return "They differ by more than the absolute tolerance, but the reference blames neither."
        return "Neither a reference nor a standard decides this input, so no library is blamed."
    if failure.verdict == "hang":
        return "The input is small and valid, and the call gave no answer within the time limit."
    if seen.signature.check == CORRUPTION:
        return HEAP_DAMAGE
    if failure.verdict == "crash":
        return "A call should return or raise an ordinary exception, whatever its input."
    if seen.derivative:
        return " ".join(derivative_reasons(seen))
    if seen.mode in DERIVATIVES:
        return "A gradient has the shape of its operand."
    if failure.symptom == "inconsistent":
        return "The answer for a value must not depend on the length or layout of the tensor that holds it."
    if failure.symptom == "dtype" and failure.trigger == "empty":
        return "The result's dtype is narrower than the input's."
    if failure.symptom == "dtype":
        return "The result is narrower than the input, so digits are lost without a warning."
    sentences = [f"The expected {'shape' if failure.symptom == 'shape' else 'value'} is from {expectation.basis}."]
    if failure.trigger == "nan" and failure.expected != failure.expected:
        sentences.append("A result that depends on a NaN is NaN (IEEE 754, section 6.2); a number here hides it.")
    elif failure.symptom in ("nan", "infinite") and np.isfinite(failure.expected):
        sentences.append("It is finite, and the result's dtype can hold it.")
    elif failure.symptom in ("value", "digits") and failure.allowed:
        error = float(abs(failure.actual - failure.expected))
        sentences.append(f"The error is {error:.2g}; rounding and conditioning explain at most {failure.allowed:.2g}.")
    if defect.identity.failure_class == NARROWED:
        sentences.append("The result is float64, but is only as good as one computed in float32.")
    if seen.mode == "compiled":
        sentences.append("Run eagerly, the same call gives the right answer.")
    if right_when_plain:
        sentences.append("The same API gives the right answer for the same values alone or in a contiguous tensor.")
    return " ".join(sentences)
