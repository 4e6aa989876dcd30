"""Finite differences: the derivative along the line `point + step * direction` from each side, and its error."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

Point = Sequence[np.ndarray]
# One array for each of the point's, or None for an array that does not move.
Direction = Sequence[np.ndarray | None]
Function = Callable[[Point], np.ndarray]

# The reference's relative rounding error. It is float64's, since a reference in long double may call one in float64.
_NOISE = 16 * float(np.finfo("float64").eps)
_MULTIPLES = (1, 2, 4)  # of a step, at which the function is evaluated
# For a direction as large as the operands: one step to see a kink nearby, and one to be accurate.
FINE_STEP, COARSE_STEP = 2.0**-26, 2.0**-17
_POINTWISE_STEPS = 12  # step lengths that are tried for each element, evenly spaced in their exponents


class Slopes(NamedTuple):
    """The one-sided derivatives of each output element. `error` is infinite where the differences give none."""

    left: np.ndarray
    right: np.ndarray
    error: np.ndarray


def moved(point: Point, direction: Direction, step: Any) -> list[np.ndarray]:
    return [x if d is None else x + step * d for x, d in zip(point, direction, strict=True)]


def _extrapolate(base: np.ndarray, probes: np.ndarray, step: Any, order: int, noise: Any) -> tuple[Any, Any]:
    """Return Richardson's estimate of the derivative, and its error from truncation and rounding. `probes` holds the
    values at `_MULTIPLES` of the step, and `noise` is the magnitude that their rounding errors are relative to."""
    one, two, four = probes - base
    if order == 1:
        fine, coarse = (4 * one - two) / (2 * step), (4 * two - four) / (4 * step)
        estimate = (4 * fine - coarse) / 3
    else:
        fine, coarse = (two - 2 * one) / step**2, (four - 2 * two) / (2 * step) ** 2
        estimate = 2 * fine - coarse
    error = np.abs(fine - coarse) + _NOISE * (noise + np.abs(probes[-1])) / np.abs(step) ** order
    return estimate, np.where(np.isfinite(estimate) & np.isfinite(error), error, np.inf)


def _best(estimates: Any, errors: Any, flat: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the estimate with the least error, and that error. The arguments have one row per step, finest first.

    A coarser step counts only while it agrees with the finer ones, since it can pass over a kink or a period and still
    show a small error. A step that did not change the value (`flat`) may be too fine, so any coarser one may differ.
    """
    best, least_error, all_flat = estimates[0], errors[0], flat[0]
    agrees = np.isfinite(least_error)
    for estimate, error, is_flat in zip(estimates[1:], errors[1:], flat[1:], strict=True):
        agrees = agrees & (all_flat | (np.abs(estimate - best) <= 2 * (least_error + error)))
        better = agrees & ((error < least_error) | (all_flat & ~is_flat))
        best, least_error = np.where(better, estimate, best), np.where(better, error, least_error)
        all_flat = all_flat & is_flat
    return best, least_error


def one_side(
    function: Function, point: Point, base: np.ndarray, direction: Direction, order: int, steps: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the derivative on the side of the steps' sign, and its error. `base` is the value at the point."""
    rows = []
    for step in steps:
        values = [function(moved(point, direction, step * multiple)) for multiple in _MULTIPLES]
        probes = np.stack([each if each.shape == base.shape else np.full_like(base, np.nan) for each in values])
        # Rounding the arguments moves the value by about eps * slope, since `direction` is as large as they are.
        noise = np.abs(base).max(initial=0) + np.abs((probes[0] - base) / step).max(initial=0)
        rows.append((*_extrapolate(base, probes, step, order, noise), (probes == base).all(0)))
    return _best(*zip(*rows, strict=True))


def slopes(function: Function, point: Point, base: np.ndarray, direction: Direction, order: int) -> Slopes:
    (left, below), (right, above) = (
        one_side(function, point, base, direction, order, (side * FINE_STEP, side * COARSE_STEP)) for side in (-1, 1)
    )
    return Slopes(left, right, np.maximum(below, above))


def pointwise_slopes(function: Function, point: Point, direction: Direction, order: int, floor: float) -> Slopes:
    """Differentiate an elementwise function of vectors, in one call, with steps to suit each element's size."""
    sizes = [np.abs(x) for x, d in zip(point, direction, strict=True) if d is not None]
    largest = np.maximum.reduce(sizes)
    smallest = np.minimum.reduce([np.where((size > 0) & (size < 1), size, 1) for size in sizes])
    # The steps are powers of two, from `finest` up to max(largest, 1) / 2**8, on both sides.
    finest = np.maximum(smallest * 2.0**-36, largest * 2.0**-40)
    exponents = np.linspace(np.log2(finest), np.log2(np.maximum(largest, 1)) - 8, _POINTWISE_STEPS)
    steps = np.exp2(np.rint(exponents)) * np.array([-1, 1])[:, None, None]
    offsets = np.multiply.outer(_MULTIPLES, steps)
    flattened = (np.broadcast_to(each, offsets.shape).ravel() for each in moved(point, direction, offsets))
    base, probes = function(point), function(list(flattened)).reshape(offsets.shape)
    # Rounding the argument moves the value by about eps * |argument| * slope.
    noise = np.abs(base) + floor + largest * np.abs((probes[0] - base) / steps)
    estimates, errors = _extrapolate(base, probes, steps, order, noise)
    flat = (probes == base).all(0)
    (left, below), (right, above) = (_best(estimates[side], errors[side], flat[side]) for side in (0, 1))
    return Slopes(left, right, np.maximum(below, above))
