"""The answers that a library gives when it flushes subnormal numbers to zero, for the `subnormal-flush` convention.

A subnormal is a nonzero number below `tiny`, the smallest normal one of `e.precision`: about 1e-38 in float32. To
"find" is to return a mask of output elements, or one bool for all of them.

`e` is the `Evidence` (`oracles/rules.py`) for one output of a call: `e.actual` is the library's answer, and
`e.expected` the reference's. `e.dtype` is the input's dtype, and `e.precision` is None if neither input nor answer is
floating. `e.near(v)` finds where the answer is `v` within the tolerance. `e.touches(test)` finds the elements whose
input has a number that passes `test`; unless `e.elementwise`, that is all or none.
"""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from opjury.oracles.probes import by_parts, output_like
from opjury.oracles.rules import Evidence, of_the_input

if TYPE_CHECKING:
    from opjury.oracles.accuracy import Inputs

_FLOAT16_TINY_ABOVE = 1e-10  # of all dtypes, only float16 has a smallest normal number above this


def _subnormal(values: np.ndarray, tiny: float) -> Any:
    if values.dtype.kind == "c":
        return _subnormal(values.real, tiny) | _subnormal(values.imag, tiny)
    return (values != 0) & (np.abs(values) < tiny)


def _flushed_below(tiny: float) -> float:
    """Return the size below which inputs may be flushed. Halving or scaling the lowest normal numbers makes subnormals
    too, except in float16, which is computed in float32."""
    return tiny if tiny > _FLOAT16_TINY_ABOVE else 8 * tiny


def _replaced(values: np.ndarray, limit: float, magnitude: Any) -> np.ndarray:
    """Give each number below `limit` that magnitude, times its own sign."""
    return np.where(_subnormal(values, limit), np.sign(values) * magnitude, values).astype(values.dtype)


@of_the_input
def input_is_flushed(e: Evidence) -> Any:
    """Find the output elements whose input holds a number that may be flushed."""
    if e.precision is None:
        return False
    limit = _flushed_below(e.precision.tiny)
    return e.touches(lambda x: _subnormal(x, limit))


def result_is_flushed(e: Evidence) -> Any:
    """Find where both the answer and the reference are so small that flushing explains their difference."""
    if e.precision is None:
        return False
    tiny = e.precision.tiny
    # A flushed intermediate moves a result by a few times `tiny`, scaled by any large factor beside it.
    # float16 is computed in float32, where its subnormals are normal.
    reach = tiny if tiny > _FLOAT16_TINY_ABOVE else tiny / e.precision.eps
    return (np.abs(e.expected) < reach) & (np.abs(e.actual) < reach)


def flushed_inputs(e: Evidence) -> Iterator["Inputs"]:
    """Yield the input with its subnormals as zeros: those of all operands, and then those of each operand alone."""
    if e.precision is None or not np.any(input_is_flushed(e)):
        return
    inputs, tiny = e.expectation.inputs, e.precision.tiny
    for limit in (tiny, _flushed_below(tiny)):
        flushed = inputs.mapped(by_parts(partial(_replaced, limit=limit, magnitude=0)))
        yield inputs._replace(args=flushed)
        yield from (inputs._replace(args={**inputs.args, name: flushed[name]}) for name in inputs.operands)
    # The sign of such a zero is lost on a comparison, so `arctan2` may take either side of its branch cut.
    yield inputs._replace(args=inputs.mapped(by_parts(partial(_replaced, limit=tiny, magnitude=-0.0))))


@of_the_input
def _at_the_ends(e: Evidence) -> list[list[np.ndarray] | None]:
    """Evaluate the reference with subnormals replaced by each of: `least` (the lower end of their range), `tiny` (the
    upper end), and a number as many powers of two above `tiny` as `least` is below it."""
    assert e.precision is not None
    expectation, tiny = e.expectation, e.precision.tiny
    # bfloat16 is computed in float32, whose subnormals go farther down.
    least = np.longdouble(tiny) * min(e.precision.eps, 2.0**-23) / 2
    ends = (by_parts(partial(_replaced, limit=tiny, magnitude=end)) for end in (least, tiny, tiny / least * tiny))
    return [expectation.at(expectation.inputs.mapped(end, expectation.wide)) for end in ends]


def is_for_another_subnormal(e: Evidence) -> Any:
    """Find where the answer is the reference's for the smallest or the largest subnormal input. An answer between those
    two counts as well, if they differ by less than the right answer's magnitude.

    A vectorised logarithm takes its argument's bits apart, and so reads a subnormal as another one, not as zero.
    """
    # float16 is computed in float32, where its subnormals are normal.
    if e.dtype == "float16" or e.expectation.values is None or not np.any(input_is_flushed(e)):
        return False
    first, last, above = (output_like(values, e.output, e.actual) for values in _at_the_ends(e))
    if first is None or last is None or above is None:
        return False
    # SciPy's float64 does not reach the lower end, so extrapolate: a logarithm is linear in the exponent.
    first = np.where(np.isfinite(first), first, 2 * last - above)
    width = np.abs(last - first)
    between = (width < np.abs(e.expected)) & (np.abs(2 * e.actual - first - last) <= width)
    return between | e.near(first) | e.near(last)
