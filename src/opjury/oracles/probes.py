"""Learns about an operation's formula by evaluating its reference (NumPy or SciPy) on altered operands.

An `Expectation` holds one input and the reference's outputs for it (`values`, or None if there are none). `output` is
an index into those. `expectation.at(args)` evaluates the reference on other arguments, and `wide` has the widened ones.
A probe returns None where the reference gives no comparable answer.
"""

from collections.abc import Callable
from functools import wraps
from itertools import count
from math import prod
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

if TYPE_CHECKING:
    from opjury.oracles.expectation import Expectation

T = TypeVar("T")

# A fast transform or a Winograd convolution scales its terms by up to about this much on the way.
HEADROOM = 16
_FAR = 1000  # `is_affine` scales operands by this, to pass the thresholds at which a linear formula may be clipped
_AFFINE_TOLERANCE = 1e-9  # far above float64's rounding, and far below the curvature of any formula


def remembered(function: Callable[..., T]) -> Callable[..., T]:
    """Cache a function of an expectation in that expectation's `memory`, so that all APIs' answers share the result."""

    @wraps(function)
    def cached(expectation: "Expectation", *arguments: Any) -> T:
        key = (function, *arguments)
        if key not in expectation.memory:
            expectation.memory[key] = function(expectation, *arguments)
        return expectation.memory[key]

    return cached


def output_like(values: list[np.ndarray] | None, output: int, like: np.ndarray) -> np.ndarray | None:
    """Return that output of a reference, or None unless it exists and has the shape of `like`."""
    return values[output] if values and output < len(values) and values[output].shape == like.shape else None


def with_replaced(expectation: "Expectation", output: int, low: float, high: float, value: float) -> np.ndarray | None:
    """Evaluate the reference with `value` for each floating operand element whose magnitude is strictly between `low`
    and `high`. With `low=0, high=1e-3, value=0`, the operand [1e-5, 2] is read as [0, 2]."""
    if expectation.values is None:
        return None
    key = (with_replaced, low, high, str(value))
    if key not in expectation.memory:
        replace = by_parts(lambda x: np.where((np.abs(x) > low) & (np.abs(x) < high), value, x))
        expectation.memory[key] = expectation.at(expectation.inputs.mapped(replace, expectation.wide))
    return output_like(expectation.memory[key], output, expectation.values[output])


def by_parts(function: Callable[[np.ndarray], np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    """Make a function of real floats apply to both parts of a complex array, and leave integers alone."""

    def apply_to(array: np.ndarray) -> np.ndarray:
        if array.dtype.kind != "c":
            return array if array.dtype.kind in "iub" else function(array)
        result = np.empty_like(array)
        result.real, result.imag = function(array.real), function(array.imag)
        return result

    return apply_to


def with_zeros_as(expectation: "Expectation", output: int, value: float) -> np.ndarray | None:
    """Evaluate the reference with `value` for each zero of a floating operand."""
    assert expectation.values is not None
    args = expectation.inputs.mapped(by_parts(lambda x: np.where(x == 0, value, x)), expectation.wide)
    return output_like(expectation.at(args), output, expectation.values[output])


def without_large_operands(expectation: "Expectation", output: int, limit: float) -> np.ndarray | None:
    """Evaluate the reference with zeros for the whole of each operand that has an element above `limit`."""
    if expectation.values is None:
        return None
    args = expectation.inputs.mapped(lambda x: np.zeros_like(x) if (np.abs(x) > limit).any() else x, expectation.wide)
    return output_like(expectation.at(args), output, expectation.values[output])


def reached_from(expectation: "Expectation", output: int, low: float) -> Any:
    """Return a mask (or one bool) of the output elements that depend on a finite operand element larger than `low`.
    Where needed, it makes those NaN, and sees which outputs change."""
    touched = expectation.touches(lambda x: np.isfinite(x) & (np.abs(x) > low))
    spec = expectation.spec
    if spec.elementwise or spec.nonfinite == "unspecified" or not touched:
        return touched
    poisoned = with_replaced(expectation, output, low / 2, np.inf, np.nan)  # half, for the parts of a complex number
    return touched if poisoned is None or expectation.values is None else poisoned != expectation.values[output]


def products_overflow(expectation: "Expectation", largest: float) -> bool:
    """Say whether a sum of products, with one factor from each operand, can exceed `largest / HEADROOM`."""
    sums = (np.abs(x[np.isfinite(x)]).astype("longdouble").sum() for x in expectation.operands)
    return bool(HEADROOM * prod(max(each, 1) for each in sums) > largest)


@remembered
def is_affine(expectation: "Expectation") -> bool:
    """Say whether the reference is a * x + b in each operand x, as sums, means and matrix products are.

    Such a formula divides by no operand and takes no power of one. The answer is False for an elementwise operation,
    and for one with a `spec.witness`, whose reference is not the operation's own formula.
    """
    known = expectation.values is not None and not (expectation.spec.witness or expectation.spec.elementwise)
    return known and all(_is_affine_in(expectation, position) for position in range(len(expectation.operands)))


def _is_affine_in(expectation: "Expectation", position: int) -> bool:
    """Test f(-2t) - 3 f(0) + 2 f(t) = 0, which holds for any f(t) = a * t + b. The operands are random, and t = `_FAR`
    scales the one at `position`."""

    def scaled(factor: float) -> list[np.ndarray] | None:
        rng, positions = np.random.default_rng(0), count()

        def ordinary(array: np.ndarray) -> np.ndarray:
            values = rng.uniform(0.5, 1.5, array.shape) * (factor if next(positions) == position else 1)
            return np.asarray(values * (1 + 0.5j) if array.dtype.kind == "c" else values)

        return expectation.at(expectation.inputs.mapped(ordinary, expectation.wide))

    left, middle, right = scaled(-2 * _FAR), scaled(0), scaled(_FAR)
    if not (left and middle and right):
        return False
    return all(
        a.shape == b.shape == c.shape and (np.abs(a - 3 * b + 2 * c) <= _AFFINE_TOLERANCE * (_FAR + np.abs(c))).all()
        for a, b, c in zip(left, middle, right, strict=False)
    )
