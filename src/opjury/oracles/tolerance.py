"""Finds the elements of an answer that are farther from the reference than `rounding + conditioning`, which
`expectation.py` defines. Masks here may be one NumPy bool that stands for all elements."""

from typing import Any

import numpy as np

from opjury.oracles import dtypes
from opjury.oracles.dtypes import Precision
from opjury.oracles.expectation import Expectation
from opjury.oracles.probes import is_affine, products_overflow


def identical(first: np.ndarray, second: np.ndarray) -> Any:
    """Find equal elements, with NaN equal to NaN. Signs of zeros and NaNs are ignored: no library promises them."""
    return (first == second) | ((first != first) & (second != second))


def beyond_tolerance(
    expectation: Expectation, output: int, actual: np.ndarray, dtype: str
) -> tuple[np.ndarray | None, Any]:
    """Return a mask of the elements that are too far from the reference (None if there are none), and the tolerance.

    `dtype` is the answer's. The tolerance is worked out only as far as needed, so with None it may be too low, or 0.
    """
    assert expectation.values is not None
    expected, precision = expectation.values[output], dtypes.working_precision(expectation.inputs.dtype, dtype)
    is_inexact = precision is not None and dtype in dtypes.INEXACT
    error = np.abs(actual - expected)
    if is_inexact and (error < expectation.rounding(output, precision)).all():
        return None, 0  # as nearly every answer does
    off = ~identical(actual, expected)
    if precision is None or not off.any():
        return off if off.any() else None, 0
    finite, allowed = np.isfinite(expected), 0
    if is_inexact:
        allowed = expectation.rounding(output, precision)
        off &= ~((error <= allowed) & finite)
        if not off.any():
            return None, allowed
    allowed = allowed + expectation.conditioning(output, precision)
    off &= ~((error <= allowed) & finite & np.isfinite(actual))
    # An answer may overflow where the tolerance reaches past the dtype's largest number.
    overflows = np.abs(expected) + np.where(finite, allowed, 0) >= precision.max
    if actual.dtype.kind == "c" or expected.dtype.kind == "c":
        off &= ~(overflows & ~np.isfinite(actual))
    else:
        sign_in_doubt = finite & (np.abs(expected) <= allowed)
        off &= ~(overflows & np.isinf(actual) & ((np.sign(actual) == np.sign(expected)) | sign_in_doubt))
    if off.any() and not (expectation.spec.elementwise or expectation.spec.robust):
        off &= ~(finite & _follows_from_no_digit(expectation, output, actual, precision))
    return off if off.any() else None, allowed


def _follows_from_no_digit(expectation: Expectation, output: int, actual: np.ndarray, precision: Precision) -> Any:
    """Find the elements that are excused because conditioning leaves no digit. A formula may then divide by zero or
    take the root of a negative number. At a pole it may divide by nearly zero, which gives any number."""
    no_digit = expectation.has_no_digit(output, precision)
    if not no_digit.any():
        return np.False_
    if is_affine(expectation):  # it has no division or root, but the terms that cancel may overflow
        return no_digit & ~np.isfinite(actual) & products_overflow(expectation, precision.max)
    return no_digit & (~np.isfinite(actual) | expectation.at_pole(output, precision))


def as_good_as_infinity(expectation: Expectation, output: int, actual: np.ndarray, precision: Precision | None) -> Any:
    """Find where a non-finite answer is accepted for a reference that is infinite or out of range. Unless a standard
    says otherwise, ±inf and NaN are accepted at a pole. NaN is also accepted for an overflow in a formula of several
    steps, which may compute inf * 0 or inf - inf."""
    assert expectation.values is not None
    spec, expected = expectation.spec, expectation.values[output]
    if spec.nonfinite == "specified":
        return np.False_
    excused = np.isinf(expected)
    if excused.any():
        excused = excused & expectation.near_finite(output)
    if precision and not (spec.elementwise or spec.robust or spec.accuracy == "exact"):
        excused = excused | ((np.abs(expected) > precision.max) & np.isnan(actual))
    return ~np.isfinite(actual) & excused
