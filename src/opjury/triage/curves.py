"""Measures an elementwise operation's error in ULPs (units in the last place) over the range of one operand."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opjury.calls import Outcome
from opjury.catalog.cases import Case
from opjury.catalog.values import make_case
from opjury.checks.cases.observation import known_expectation
from opjury.matching.binding import Binding
from opjury.oracles import dtypes
from opjury.oracles.accuracy import Answer
from opjury.oracles.failures import trigger_levels
from opjury.oracles.judge import widened
from opjury.oracles.tolerance import identical

NOT_FINITE = -1  # in place of an error, where only one of the answer and the reference is finite, or they differ
_SIZES = 36  # over the whole range, and as many again over the ordinary one
_BESIDE = 15


def _grid(point: float, dtype: str) -> np.ndarray:
    """List the inputs to plot. Their number is fixed, so that a library that compiles does so once."""
    precision = dtypes.precision(dtype)
    sizes = [*np.geomspace(precision.tiny, precision.max / 2, _SIZES), *np.geomspace(2**-7, 2**7, _SIZES)]
    beside = (point if np.isfinite(point) else 1) * 2 ** np.linspace(-0.5, 0.5, _BESIDE)
    return np.array([0, *sizes, *np.negative(sizes), *np.clip(beside, -precision.max, precision.max)])


def ulps(actual: np.ndarray, expected: np.ndarray, dtype: str) -> np.ndarray:
    """Return the error in units of the last place that `dtype` has at the expected value."""
    precision = dtypes.precision(dtype)
    expected = np.where(np.abs(expected) > precision.max, expected * np.inf, expected)
    unit = precision.eps * np.exp2(np.floor(np.log2(np.maximum(np.abs(expected), precision.tiny))))
    error = np.minimum(np.abs(actual - expected) / unit, 1e99)
    finite = np.isfinite(actual) & np.isfinite(expected)
    return np.where(finite, error, np.where(identical(actual, expected), 0, NOT_FINITE))


def around(
    case: Case, output: int, element: int, bindings: Sequence[Binding], run: Callable[[Binding, Case], Outcome]
) -> dict[str, Any] | None:
    """Measure each library's error as the operand with the oddest value at `element` varies, and the others stay.
    Return None if there is nothing to plot."""
    structure = case.structure
    if not structure.operation.elementwise or output < 0 or not min((each.size for each in case.arrays), default=0):
        return None
    point = [each.astype("float64")[0] for each in case.element(element).arrays if each.dtype.kind != "c"]
    free = [index for index, (_, _, dtype) in enumerate(structure.slots) if dtype == structure.dtype]
    if not free or len(point) < len(case.arrays):
        return None
    varied = max(free, key=lambda index: int(trigger_levels(np.asarray(point[index]))))
    grid = _grid(point[varied], structure.dtype)
    spread = case.element(element, grid.shape)
    line = make_case(spread.structure, [grid if index == varied else x for index, x in enumerate(spread.arrays)])
    expectation = known_expectation(line, True)
    if expectation.values is None or expectation.values[output].shape != grid.shape:
        return None
    # A domain may have clipped many of the values to one.
    inputs, kept = np.unique(line.arrays[varied].astype("float64"), return_index=True)
    undecided = np.broadcast_to(expectation.undecided(output), grid.shape)
    errors = {}
    for binding in (each for each in bindings if each.accepts(line)):
        outcome = run(binding, line)
        answer = binding.answer(outcome, line) if outcome.status == "ok" else Answer((), ())
        floating = output < len(answer.arrays) and answer.dtypes[output] in dtypes.FLOATS
        if floating and answer.arrays[output].shape == grid.shape:
            found = ulps(widened(answer, output), expectation.values[output], structure.dtype)
            errors[binding.api.library] = [None if undecided[i] else float(f"{found[i]:.2g}") for i in kept]
    if not np.isfinite(inputs).all() or not any(each is not None for row in errors.values() for each in row):
        return None
    return {
        "operand": structure.slot_names[varied],
        "dtype": structure.dtype,
        "at": float(point[varied]) if np.isfinite(point[varied]) else None,
        "inputs": [float(f"{each:.7g}") for each in inputs],
        "ulps": errors,
    }
