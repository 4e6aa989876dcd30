"""Recognises the answers that a floating-point formula gives when a step of it overflows or underflows, so that a
convention (`Rule`) can excuse them. In float32, sqrt(x * x) at 1e30 is infinite, although 1e30 fits.

To "find" is to return a mask of output elements, or one bool for all of them. An operand is large above `limit`, and
small below `1 / limit`. An affine formula (`is_affine`) is a * x + b in each operand, as a sum or a matrix product is.

`e` is the `Evidence` (`oracles/rules.py`) for one output of a call: `e.actual` is the library's answer, and
`e.expected` the reference's. `e.allowed` is the tolerance, and `e.dtype` the input's dtype. `e.precision` has the
floating dtype's `eps`, `max` and `tiny` (its smallest normal number). `e.near(v)` finds where the answer is `v` within
the tolerance. `e.collapsed` finds where the answer is NaN, infinite or zero. `e.touches(test)` finds the elements whose
input has a number that passes `test`; unless `e.elementwise`, that is all or none.
"""

from math import prod
from typing import Any

import numpy as np

from opjury.oracles.probes import (
    HEADROOM,
    is_affine,
    output_like,
    products_overflow,
    reached_from,
    with_replaced,
    without_large_operands,
)
from opjury.oracles.rules import Evidence


def has_extremes(e: Evidence, limit: float) -> Any:
    """Find the output elements whose input holds a finite number that may overflow or underflow."""
    return e.touches(lambda x: np.isfinite(x) & (x != 0) & ((np.abs(x) > limit) | (np.abs(x) < 1 / limit)))


def follows_from_range(e: Evidence, limit: float) -> Any:
    """Find the elements of the answer that an overflow or an underflow explains."""
    return follows_from_overflow(e, limit) | follows_from_underflow(e, limit)


def follows_from_factor(e: Evidence) -> Any:
    """Find the elements that could be a product in which one factor overflowed or underflowed.

    An infinite or zero factor gives an infinity, zero or NaN. A subnormal factor may be rounded to twice its size.
    """
    return e.collapsed | (np.isfinite(e.expected) & (np.abs(e.actual - e.expected) <= np.abs(e.expected)))


def _collapsed_or_right(e: Evidence) -> Any:
    """Find where the answer is not finite, or its real and imaginary parts are each zero or right. One part can leave
    the range without the other."""
    parts = (e._replace(actual=part(e.actual), expected=part(e.expected)) for part in (np.real, np.imag))
    real, imaginary = (part.collapsed | part.near(part.expected) for part in parts)
    return ~np.isfinite(e.actual) | (real & imaginary)


def follows_from_overflow(e: Evidence, limit: float) -> Any:
    """Find the elements that depend on a large operand, and have a value that an overflowed step would lead to.

    That is NaN or an infinity. Dividing by the infinity gives zero, or leaves the rest of the formula:
    x / sqrt(x * x) + bias becomes bias.
    """
    assert e.precision is not None
    expectation = e.expectation
    # A NaN of the input stays one, whatever overflows beside it.
    reached = reached_from(expectation, e.output, limit) & ~(np.isnan(e.expected) & e.touches(np.isnan))
    if not np.any(reached):
        return False
    # With no division, an infinity cannot turn finite again. And the products must be large enough to make one.
    if is_affine(expectation):
        return reached & ~np.isfinite(e.actual) & products_overflow(expectation, e.precision.max)
    found = _collapsed_or_right(e)
    # Also accept the reference's own answer in the narrow dtype (`narrow`), with 0 for each magnitude between `limit`
    # and infinity (`vanished`), or with 0 for the whole of each operand that has such an element.
    narrow = output_like(expectation.computed_in("float32" if e.dtype == "bfloat16" else e.dtype), e.output, e.actual)
    vanished = with_replaced(expectation, e.output, limit, np.inf, 0)
    for other in (narrow, vanished, None if e.elementwise else without_large_operands(expectation, e.output, limit)):
        if other is not None:
            found = found | e.near(other)
    return reached & found


def follows_from_underflow(e: Evidence, limit: float) -> Any:
    """Find the elements that depend on small operands, and are no farther off than if those operands were zero.

    A formula that divides by an underflowed value may also give NaN or an infinity.
    """
    assert e.precision is not None
    expectation = e.expectation
    small = e.touches(lambda x: (x != 0) & (np.abs(x) < 1 / limit))
    if not np.any(small):
        return False
    if expectation.values is None:
        return small & e.collapsed
    affine = is_affine(expectation)
    smallest = (np.longdouble(np.abs(x).min(initial=1, where=np.abs(x) > 0)) for x in e.operands)
    # An affine formula only multiplies one element of each operand. Nothing underflows if even the smallest such
    # product stays normal when a kernel scales it down by `HEADROOM`.
    if affine and prod(smallest) > HEADROOM * e.precision.tiny:
        return False
    lost = with_replaced(expectation, e.output, 0, 1 / limit, 0)  # the reference with 0 for magnitudes in (0, 1/limit)
    shift = np.abs((np.nan if lost is None else lost) - e.expected)
    # The answer may be off by as much as those zeros move the reference, or by 100% if that is not a finite amount.
    reach = np.where(np.isfinite(shift), shift, np.abs(e.expected))
    within = np.isfinite(e.expected) & (np.abs(e.actual - e.expected) <= reach + e.allowed)
    if affine:  # it divides by no operand, so an underflow gives no NaN or infinity
        return small & within
    if e.elementwise:
        # sin(z) / z is about 1 however small z is, so the result does not show that its steps lost digits to underflow.
        # Accept it if the first quarter of its digits are right: eps**0.25 is about 2% in float32.
        last_digits = np.abs(e.actual - e.expected) < e.precision.eps**0.25 * np.abs(e.expected)
        return small & (within | last_digits | _collapsed_or_right(e))
    depends_on_small = np.True_ if lost is None else ~e._replace(actual=lost).near(e.expected)
    return small & (within | (depends_on_small & _collapsed_or_right(e)))
