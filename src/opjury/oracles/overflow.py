"""The answers that a floating-point formula gives when a step of it overflows or underflows, for use in conventions.

Where a function takes a `limit`, operands above it may overflow, and those below its reciprocal may underflow.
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
    """Test each part of a complex answer, since one part can leave the range without the other."""
    parts = (e._replace(actual=part(e.actual), expected=part(e.expected)) for part in (np.real, np.imag))
    real, imaginary = (part.collapsed | part.near(part.expected) for part in parts)
    return ~np.isfinite(e.actual) | (real & imaginary)


def follows_from_overflow(e: Evidence, limit: float) -> Any:
    """Find the elements that depend on a large operand, and are what an infinite step leaves behind.

    That is NaN or an infinity. After a division it is also zero, or the rest of the formula, such as a layer's bias.
    """
    assert e.precision is not None
    expectation = e.expectation
    reached = reached_from(expectation, e.output, limit)
    if not np.any(reached):
        return False
    if is_affine(expectation):
        return reached & ~np.isfinite(e.actual) & products_overflow(expectation, e.precision.max)
    found = _collapsed_or_right(e)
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
    if affine and prod(smallest) > HEADROOM * e.precision.tiny:
        return False
    lost = with_replaced(expectation, e.output, 0, 1 / limit, 0)
    shift = np.abs((np.nan if lost is None else lost) - e.expected)
    reach = np.where(np.isfinite(shift), shift, np.abs(e.expected))
    within = np.isfinite(e.expected) & (np.abs(e.actual - e.expected) <= reach + e.allowed)
    if affine:
        return small & within
    if e.elementwise:  # the operand itself is small, and a quotient such as sin(z) / z hides that from the result
        last_digits = np.abs(e.actual - e.expected) < e.precision.eps**0.25 * np.abs(e.expected)
        return small & (within | last_digits | _collapsed_or_right(e))
    depends_on_small = np.True_ if lost is None else ~e._replace(actual=lost).near(e.expected)
    return small & (within | (depends_on_small & _collapsed_or_right(e)))
