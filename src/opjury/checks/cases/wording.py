"""Describes a failing case in a few words, for a finding's title."""

import math

from opjury.calls import DType, Tensor
from opjury.calls.printing import print_literal
from opjury.checks.assertions import shown
from opjury.checks.cases.degeneracy import condition_number
from opjury.checks.cases.observation import CaseObservation
from opjury.checks.protocol import Explanation
from opjury.checks.traits import LONG_FROM
from opjury.generate.arguments import tensors_of
from opjury.matching.parameters import arguments_by_name, inert_reason, non_default, parameters_of
from opjury.oracles import dtypes

INPUTS = {
    "ordinary": "{} input",
    "small": "small {} values",
    "large": "large {} values",
    "infinity": "{} input with an infinity",
    "nan": "{} input with a NaN",
    "empty": "an empty {} tensor",
}
_MAX_PARAMETERS = 3
_MAX_VALUE_CHARACTERS = 24


def _form(seen: CaseObservation) -> str:
    """Describe the layout or the length that shrinking could not take away."""
    layouts = {tensor.layout for tensor in seen.case.tensors} - {"contiguous"}
    if layouts:
        layout = layouts.pop().replace("_", "-")
        return f", in {'an' if layout == 'expanded' else 'a'} {layout} tensor"
    return f", in a tensor of {seen.case.arrays[0].size} equal elements" if seen.case.twin and not seen.form else ""


def _shape(seen: CaseObservation) -> str:
    """Name the shape where that is the trigger: the longest operand's if it is long, and else an edge's."""
    shapes = [each.shape for each in seen.case.tensors]
    if math.prod(longest := max(shapes, key=math.prod)) >= LONG_FROM:
        return f" of shape {longest}"
    if seen.failure.trigger == "empty":
        return next((f" of shape {each}" for each in shapes if 0 in each), "")
    return f" of shape {shapes[0]}" if seen.case.structure.is_edge or seen.failure.symptom == "shape" else ""


def _values(seen: CaseObservation) -> str:
    case, dtype = seen.case, seen.case.structure.dtype
    if not case.arrays:
        return f"dtype {dtype}"
    if seen.form.startswith("mixed"):
        dtype = " and ".join(dict.fromkeys(each.dtype for each in tensors_of(seen.program)))
    is_point = case.structure.operation.elementwise and (case.twin or all(array.size == 1 for array in case.arrays))
    if is_point and not (seen.is_typical and seen.failure.verdict != "wrong"):
        point = case.element(max(seen.failure.element, 0))
        operands = zip(point.arrays, point.tensors, strict=True)
        values = [shown(array.astype(dtypes.wider(tensor.dtype))[0], tensor.dtype) for array, tensor in operands]
        return f"{dtype} {values[0] if len(values) == 1 else '(' + ', '.join(values) + ')'}"
    if not seen.is_typical and (condition := condition_number(case)):
        is_singular = math.isinf(condition)
        return f"a singular {dtype} matrix" if is_singular else f"a {dtype} matrix of condition {condition:.0e}"
    return INPUTS[seen.failure.trigger].format(dtype) + _shape(seen)


def parameters_at_issue(seen: CaseObservation) -> list[str]:
    """Name the API's parameters that shrinking could not take back to their defaults, the options first."""
    binding = seen.check.binding
    options = [each.name for name, _ in seen.case.structure.options if (each := binding.options[name])]
    declared, call = parameters_of(binding.api), binding.call(seen.case)
    given, changed = arguments_by_name(binding.api, call), non_default(binding.api, call) - binding.recipe.fixed.keys()
    # Along a single axis, every way to name the axis is the same, unless one of them is refused.
    is_flat = seen.failure.verdict != "raises" and all(len(each.shape) < 2 for each in seen.case.tensors)
    others = (
        name
        for name, each in declared.items()
        if name in changed and not isinstance(given[name], Tensor | DType)
        if not inert_reason(each) and not (is_flat and each.role == "axis")
    )
    return list(dict.fromkeys([*options, *others]))


def _settings(seen: CaseObservation) -> str:
    given = arguments_by_name(seen.check.binding.api, seen.check.binding.call(seen.case))

    def setting(name: str) -> str:
        text = print_literal(given[name], lambda _: "<>") if name in given else "<>"
        return f"`{name}`" if "<>" in text or len(text) > _MAX_VALUE_CHARACTERS else f"{name}={text}"

    # A form that respells an argument has another value than the plain call, and its manner says so.
    settings = [] if seen.form and not seen.case.structure.options else list(map(setting, parameters_at_issue(seen)))
    return f", with {', '.join(settings[:_MAX_PARAMETERS])}" if settings else ""


def described_input(seen: CaseObservation) -> str:
    """Describe the input, as in `float32 88.5` or `large float64 values, in a strided tensor`."""
    return _values(seen) + _form(seen) + _settings(seen)


def with_reach(explanation: Explanation, seen: CaseObservation) -> Explanation:
    """Add what is known of how far a failure reaches."""
    for option in seen.ignored:
        parameter = seen.check.binding.options[option]
        explanation = explanation.adding(f"The result is the same without `{parameter.name if parameter else option}`.")
    if seen.is_typical and seen.case.size and seen.failure.symptom != "dtype":
        return explanation.adding("The values do not matter: it happens with random ones too.")
    return explanation
