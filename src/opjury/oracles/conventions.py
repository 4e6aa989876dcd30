"""The conventions that hold for every operation. A convention (`Rule`) makes another answer than the reference's right
on some inputs. A convention for particular APIs stands in its operation's record in the catalog.

`Rule(name, reason, source, covers, apis, dtypes)` excuses an element that `covers` selects, if `allows` accepts the
answer there, or it is right for an altered input that `reads` gives. With neither, `covers` alone decides. `covers` and
`allows` return a mask of output elements, or one bool for all.

`e` is the `Evidence` (`oracles/rules.py`) for one output of a call: `e.actual` is the library's answer, and
`e.expected` the reference's. `e.dtype` is the input's dtype, and `e.result_dtype` the answer's. `e.precision` has the
floating dtype's `eps`, `max` and `tiny` (its smallest normal number). `e.robust` means that no step of the operation
may overflow. `e.touches(test)` finds the elements whose input has a number that passes `test`; unless `e.elementwise`,
that is all or none.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from opjury.oracles import dtypes, overflow, subnormals, wrapping
from opjury.oracles.rules import Evidence, Rule, of_the_input

if TYPE_CHECKING:
    from opjury.oracles.accuracy import Inputs

# Squares of larger numbers, or a few of them summed, are past float16's largest number, 65504.
_HALF_LIMIT = 64
_EXTREMAL_VALUES = "PyTorch's note on numerical accuracy, under 'Extremal values'"
_NARROWED = {"complex128": "complex64", "uint64": "uint32"}


def _narrowed_input(e: Evidence) -> list["Inputs"]:
    inputs, dtype = e.expectation.inputs, _NARROWED[e.dtype]
    narrow = {e.dtype: dtype, "float64": "float32"}
    return [inputs._replace(args=inputs.mapped(lambda x: x.astype(narrow.get(x.dtype.name, x.dtype))), dtype=dtype)]


def _range_limit(e: Evidence) -> float:
    """Return the size above which an operand may overflow a step of a formula. A formula may take the fifth power of an
    operand, and complex arithmetic a little more than its square."""
    assert e.precision is not None
    # float16 is held to float32's range, because accumulating it in float32 is the norm.
    # For float32 the limit is about 2e17 if elementwise, and else 5e7.
    return max(e.precision.max, dtypes.precision("float32").max) ** (0.45 if e.elementwise else 0.2)


@of_the_input
def _leaves_range(e: Evidence) -> Any:
    if e.precision is None or e.robust or (e.elementwise and e.dtype not in dtypes.COMPLEX):
        return False
    return overflow.has_extremes(e, _range_limit(e))


def _half_sum_overflows(e: Evidence) -> Any:
    if e.robust or e.elementwise:
        return False
    is_near_limit = np.isfinite(e.expected) & (np.abs(e.expected) > dtypes.precision("float16").max / 32)
    return ~np.isfinite(e.actual) & is_near_limit


def _half_in_torch(e: Evidence) -> Any:
    if e.robust or e.elementwise:
        return False
    return e.touches(lambda x: np.isfinite(x) & (np.abs(x) > _HALF_LIMIT))


def _not_an_integer(e: Evidence) -> Any:
    if e.result_dtype in dtypes.INEXACT:
        return False
    low, high = dtypes.integer_range(e.result_dtype)
    expected = e.expected.real
    return ~((expected >= low) & (expected <= high) & (expected == np.floor(expected)))


def _integers_overflow(e: Evidence) -> Any:
    if e.robust or e.elementwise:
        return False
    # Twice the sum of magnitudes bounds sums and differences; its square bounds sums of products.
    total = 2 * sum(np.abs(operand.astype("float64")).sum() for operand in e.operands)
    low, high = dtypes.integer_range(e.dtype)
    wrapped_below_zero = (low == 0) & (np.abs(e.actual - e.expected) > high / 2)
    return wrapped_below_zero | (total**2 > high)


SUBNORMALS = Rule(
    "subnormal-flush",
    "Subnormal inputs, intermediate values and results may be treated as zero, or as another subnormal number.",
    "https://github.com/jax-ml/jax/issues/16200, https://github.com/tensorflow/tensorflow/issues/11902",
    lambda e: subnormals.result_is_flushed(e) | subnormals.input_is_flushed(e),
    allows=lambda e: subnormals.result_is_flushed(e) | subnormals.is_for_another_subnormal(e),
    reads=subnormals.flushed_inputs,
)
INTERMEDIATE_RANGE = Rule(
    "intermediate-range",
    "Sums and products of very large or small numbers may overflow or underflow on the way to a result that fits.",
    _EXTREMAL_VALUES,
    _leaves_range,
    allows=lambda e: overflow.follows_from_range(e, _range_limit(e)),
)
HALF_NEAR_LIMIT = Rule(
    "half-near-limit",
    "The result is so near float16's largest number that a short sum on the way to it overflows.",
    _EXTREMAL_VALUES,
    _half_sum_overflows,
    dtypes=("float16",),
)
TORCH_HALF_RANGE = Rule(
    "torch-half-range",
    "PyTorch allows intermediate values to overflow the input's dtype, even where the result would fit.",
    _EXTREMAL_VALUES,
    _half_in_torch,
    "torch.*",
    ("float16",),
    allows=lambda e: overflow.follows_from_overflow(e, _HALF_LIMIT),
)
INTEGER_RESULT = Rule(
    "integer-result",
    "The result has an integer dtype that cannot hold the true value, so it wraps, saturates or is truncated.",
    "the array API standard leaves integer overflow, division by zero and such casts to the implementation",
    _not_an_integer,
    allows=wrapping.is_result_converted,
)
INTEGER_OVERFLOW = Rule(
    "integer-overflow",
    "Sums, differences and products of these integers can leave the dtype's range on the way to the result.",
    "the array API standard leaves integer overflow to the implementation",
    _integers_overflow,
    dtypes=dtypes.INTEGERS,
    allows=wrapping.is_sum_wrapped,
)
SCALAR_AS_VECTOR = Rule(
    "scalar-as-vector",
    "A scalar comes back as a vector of one element, which broadcasts alike.",
    "NumPy's broadcasting rules",
    lambda e: False,  # about shapes, so the judge applies it itself
)
KERAS_NARROWING = Rule(
    "keras-narrowing",
    "Keras narrows complex128 to complex64 and uint64 to uint32 on purpose, to match JAX's default.",
    "BIT64_TO_BIT32_DTYPE in keras/src/backend/common/dtypes.py",
    lambda e: True,
    "keras.*",
    tuple(_NARROWED),
    reads=_narrowed_input,
)
GENERAL = (
    KERAS_NARROWING,
    SUBNORMALS,
    INTERMEDIATE_RANGE,
    HALF_NEAR_LIMIT,
    TORCH_HALF_RANGE,
    INTEGER_RESULT,
    INTEGER_OVERFLOW,
    SCALAR_AS_VECTOR,
)
