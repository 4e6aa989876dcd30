"""Describes a failing case in a few words, for a finding's title."""

import math

from opjury.calls import Tensor
from opjury.checks.assertions import shown
from opjury.checks.cases.degeneracy import condition_number
from opjury.checks.cases.neighbours import described_arguments
from opjury.checks.cases.observation import CaseObservation
from opjury.checks.protocol import Explanation
from opjury.checks.traits import LONG_FROM
from opjury.generate.arguments import tensors_of
from opjury.matching.parameters import inert_reason, non_default, parameters_of
from opjury.oracles import dtypes

INPUTS = {
    "ordinary": "{} input",
    "small": "small {} values",
    "large": "large {} values",
    "infinity": "{} input with an infinity",
    "nan": "{} input with a NaN",
    "empty": "an empty {} tensor",
}
_MAX_SETTINGS = 3


def _form(seen: CaseObservation) -> str:
    """Describe the layout or the length that shrinking could not take away."""
    layouts = {tensor.layout for tensor in seen.case.tensors} - {"contiguous"}
    if layouts:
        layout = layouts.pop().replace("_", "-")
        return f", in {'an' if layout == 'expanded' else 'a'} {layout} tensor"
    return f", in a tensor of {seen.case.arrays[0].size} equal elements" if seen.case.twin and not seen.form else ""


def _shape(seen: CaseObservation) -> str:
    """Name the shape that the API is given, if that is long or empty."""
    shapes = [each.shape for each in tensors_of(seen.check.lower(seen.case))] or [()]
    if seen.failure.trigger == "empty":
        return next((f" of shape {each}" for each in shapes if 0 in each), "")
    longest, is_named = max(shapes, key=math.prod), any(each.is_shape for each in seen.contrasts)
    return f" of shape {longest}" if math.prod(longest) >= LONG_FROM and not is_named else ""


def _values(seen: CaseObservation) -> str:
    case, dtype = seen.case, seen.case.structure.dtype
    if not case.arrays:
        return f"dtype {dtype}"
    if seen.form_kind == "mixed":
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
    return INPUTS[seen.failure.trigger].format(dtype) + _shape(seen) + (" that has a zero" if seen.needs_zero else "")


def parameters_at_issue(seen: CaseObservation) -> list[str]:
    """Name the API's parameters that matter to a failure: the options, those that choose what it computes, and those
    that it was seen to need, of which the tensors come last."""
    binding, given = seen.check.binding, seen.arguments
    options = [each.name for name, _ in seen.case.structure.options if (each := binding.options[name])]
    declared, changed = parameters_of(binding.api), non_default(binding.api, binding.call(seen.case))
    choosing = (
        name
        for name, each in declared.items()
        if name in given and (name in changed or each.required) and not inert_reason(each)
        if isinstance(given[name], str) or given[name] is True
    )
    needed = sorted(seen.contrasts, key=lambda each: each.is_shape)
    settings = [each.parameter for each in needed if not each.is_shape]
    return list(dict.fromkeys([*options, *settings, *choosing, *(each.parameter for each in needed)]))


def _settings(seen: CaseObservation) -> str:
    given, described = seen.arguments, described_arguments(seen, seen.check.binding.call(seen.case))
    shapes = [each.given for each in seen.contrasts if each.is_shape and seen.failure.trigger != "empty"]
    named = {each.parameter for each in seen.contrasts if each.is_shape}
    settings = [
        f"`{name}`" if isinstance(given[name], Tensor) else described[name]
        for name in parameters_at_issue(seen)
        if name in given and name not in named
    ]
    # A form may respell an argument, so that it has another value than in the plain call.
    is_respelt = seen.form_kind in ("data-format", "spelling")
    listed = [] if is_respelt else [*settings, *shapes[:1]][:_MAX_SETTINGS]
    return f", with {', '.join(listed)}" if listed else ""


def described_input(seen: CaseObservation) -> str:
    """Describe the input, as in `float32 88.5` or `large float64 values, in a strided tensor`."""
    return _values(seen) + _form(seen) + _settings(seen)


def ignored_option(seen: CaseObservation) -> str:
    """Name, as the API does, an option without which the result is the very same, or return ""."""
    parameters = {option: seen.check.binding.options[option] for option in seen.ignored}
    return next((f"`{each.name if each else option}`" for option, each in parameters.items()), "")


def with_reach(explanation: Explanation, seen: CaseObservation) -> Explanation:
    """Add what is known of how far a failure reaches."""
    if option := ignored_option(seen):
        explanation = explanation.adding(f"The result is the same without {option}.")
    if seen.is_typical and seen.case.size and seen.failure.symptom != "dtype":
        explanation = explanation.adding("It happens with random values in the tensors too.")
    if seen.needs_zero:
        explanation = explanation.adding("It does not happen with another value in place of the zero.")
    if instead := [each.instead for each in seen.contrasts[:_MAX_SETTINGS]]:
        explanation = explanation.adding(f"It does not happen with {', or with '.join(instead)}.")
    return explanation
