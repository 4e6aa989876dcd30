"""Describes a failing case in a few words, for a finding's title."""

from opjury.checks.assertions import shown
from opjury.checks.cases.observation import CaseObservation
from opjury.oracles import dtypes

INPUTS = {
    "ordinary": "ordinary {} input",
    "small": "small {} values",
    "large": "large {} values",
    "infinity": "{} input with an infinity",
    "nan": "{} input with a NaN",
    "empty": "an empty {} tensor",
}


def _form(seen: CaseObservation) -> str:
    """Describe the layout or the length that shrinking could not take away."""
    layouts = {tensor.layout for tensor in seen.case.tensors} - {"contiguous"}
    if layouts:
        layout = layouts.pop().replace("_", "-")
        return f", in {'an' if layout == 'expanded' else 'a'} {layout} tensor"
    return f", in a tensor of {seen.case.arrays[0].size} equal elements" if seen.case.twin and not seen.form else ""


def _values(seen: CaseObservation) -> str:
    case, dtype = seen.case, seen.case.structure.dtype
    if not case.arrays:
        return f"dtype {dtype}"
    if case.structure.operation.elementwise and (case.twin or all(array.size == 1 for array in case.arrays)):
        point = case.element(max(seen.failure.element, 0))
        operands = zip(point.arrays, point.tensors, strict=True)
        values = [shown(array.astype(dtypes.wider(tensor.dtype))[0], tensor.dtype) for array, tensor in operands]
        return f"{dtype} {values[0] if len(values) == 1 else '(' + ', '.join(values) + ')'}"
    return INPUTS[seen.failure.trigger].format(dtype)


def _options(seen: CaseObservation) -> str:
    structure = seen.case.structure
    names = [name for name, _ in structure.options if name in structure.template]
    settings = [f"{name}={structure.parameters[name]!r}" if name in structure.parameters else name for name in names]
    return f", with {' and '.join(settings)}" if settings else ""


def described_input(seen: CaseObservation) -> str:
    """Describe the input, as in `float32 88.5` or `large float64 values, in a strided tensor`."""
    return _values(seen) + _form(seen) + _options(seen)
