"""Recognises the answers that integer arithmetic gives when a result or a step of it does not fit its dtype, so that a
convention (`Rule`) can excuse them. In int8, 100 + 100 wraps to -56, or saturates to 127.

`e` is the `Evidence` (`oracles/rules.py`) for one output of a call: `e.actual` is the library's answer, and
`e.expected` the reference's. The reference works on widened numbers, so it gives 200 here. `e.dtype` is the input's
dtype, and `e.result_dtype` the answer's. `e.near(v)` finds where the answer is `v` within the tolerance. To "find" is
to return a mask of output elements, or one bool for all of them.
"""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from opjury.oracles import dtypes
from opjury.oracles.probes import output_like
from opjury.oracles.rules import Evidence


def wrap(values: Any, dtype: str) -> Any:
    """Reduce whole numbers to the dtype's range, as two's complement does. Long double holds each step exactly."""
    low, high = map(np.longdouble, dtypes.integer_range(dtype))
    span = high - low + 1
    rest = np.fmod(np.real(values).astype("longdouble"), span)
    return np.where(rest > high, rest - span, np.where(rest < low, rest + span, rest))


def _computed_in_integers(e: Evidence) -> Iterator[np.ndarray]:
    """Yield the reference's answer to integer input, computed in the input's own dtype and then in 64-bit integers.
    These wrap exactly, even where the true value has more digits than long double's 64 bits hold."""
    if e.dtype in dtypes.INTEGERS:
        for dtype in dict.fromkeys([e.dtype, "uint64" if e.dtype == "uint64" else "int64"]):
            if (values := output_like(e.expectation.computed_in(dtype), e.output, e.actual)) is not None:
                yield values.astype("clongdouble" if values.dtype.kind == "c" else "longdouble")


def _is_converted(e: Evidence, values: np.ndarray) -> Any:
    """Find where the answer is `values` in the result's dtype: rounded either way, then wrapped or saturated."""
    if e.result_dtype in dtypes.INEXACT:
        return e.near(values)
    low, high = map(np.longdouble, dtypes.integer_range(e.result_dtype))
    whole = (np.floor(values.real), np.ceil(values.real))
    results = [result for each in whole for result in (wrap(each, e.result_dtype), np.clip(each, low, high))]
    return reduce(np.logical_or, [e.actual == result for result in results])


def _is_invalid_marker(e: Evidence) -> Any:
    """Find where the answer is what processors give for a float that no integer holds, or for a division by zero: 0,
    -1, or an end of the range of int32, int64 or the result's dtype, wrapped to the result's dtype."""
    ends = [end for dtype in (e.result_dtype, "int32", "int64") for end in dtypes.integer_range(dtype)]
    return np.isin(e.actual, wrap(np.array([0, -1, *ends], "longdouble"), e.result_dtype))


def _as_floats(values: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the values rounded to float32 and to float64, and the neighbours of those."""
    for dtype in dtypes.WIDE_FLOATS:
        nearest = values.astype(dtype)
        for steps in (0, -1, 1):
            yield (nearest + steps * np.spacing(nearest)).astype("longdouble")


def is_result_converted(e: Evidence) -> Any:
    """Find where an integer answer stands for a true value that its dtype cannot hold."""
    expected = e.expected.real
    found = _is_converted(e, e.expected)
    for values in _computed_in_integers(e):
        found = found | _is_converted(e, values)
    low, high = dtypes.integer_range(e.result_dtype)
    too_large = (expected < low) | (expected > high)
    # A library may also compute on integers in floating point, and convert the result by way of int32 or int64.
    invalid = np.isnan(expected) | (too_large & ((e.dtype in dtypes.INEXACT) | (np.abs(expected) >= 2**31)))
    found = found | (invalid & _is_invalid_marker(e))
    for rounded in _as_floats(expected):
        found = found | (too_large & _is_converted(e, rounded))
    if e.elementwise and len(e.operands) == 2:  # XLA leaves the dividend as the remainder of a division by zero
        found = found | ((e.operands[1] == 0) & (e.actual == e.operands[0]))
    return found


def is_sum_wrapped(e: Evidence) -> Any:
    """Find where the answer is right except that a sum inside the formula wrapped in the input's dtype.

    The true sum is worked back from `e.expected`, and wrapped. In int8, 100 + 100 wraps to -56, so the sum of [100,
    100] may be -56, and their mean -28. The norm of [12, 13] may be sqrt(57), since 144 + 169 wraps to 57.
    """
    expected = e.expected.real
    counts = {1, 2, *(x.size // max(expected.size, 1) for x in e.operands)} - {0}  # divisors: sum, midpoint, mean
    results = [wrap(np.rint(expected * count), e.dtype) / count for count in counts]
    results += [np.sqrt(wrap(np.rint(expected**2), e.dtype)), *_computed_in_integers(e)]
    return reduce(np.logical_or, [_is_converted(e, values) for values in results])
