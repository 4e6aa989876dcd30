"""Conventions that hold for every operation. One for particular APIs stands in its operation's record."""

from typing import Any

import numpy as np

from opjury.oracles import dtypes
from opjury.oracles.rules import Evidence, Rule, of_the_input


def _subnormal(values: np.ndarray, tiny: float) -> Any:
    if values.dtype.kind == "c":
        return _subnormal(values.real, tiny) | _subnormal(values.imag, tiny)
    return (values != 0) & (np.abs(values) < tiny)


@of_the_input
def _input_is_flushed(e: Evidence) -> Any:
    if e.precision is None:
        return False
    # Halving or scaling the lowest normal numbers makes subnormals too.
    tiny = e.precision.tiny
    return e.touches(lambda x: _subnormal(x, tiny if tiny > 1e-10 else 8 * tiny))


def _flushed(e: Evidence) -> Any:
    if e.precision is None:
        return False
    tiny = e.precision.tiny
    # A flushed intermediate moves a result by a few times `tiny`, scaled by any large factor beside it.
    # float16 is computed in float32, where its subnormals are normal.
    reach = tiny if tiny > 1e-10 else tiny / e.precision.eps
    return ((np.abs(e.expected) < reach) & (np.abs(e.actual) < reach)) | _input_is_flushed(e)


@of_the_input
def _leaves_range(e: Evidence) -> Any:
    if e.precision is None or e.robust or (e.elementwise and e.dtype not in dtypes.COMPLEX):
        return False
    # float16 is held to float32's range, because accumulating it in float32 is the norm.
    limit = max(e.precision.max, dtypes.precision("float32").max) ** (0.45 if e.elementwise else 0.2)
    return e.touches(lambda x: np.isfinite(x) & (x != 0) & ((np.abs(x) > limit) | (np.abs(x) < 1 / limit)))


@of_the_input
def excuses_any_answer(e: Evidence) -> bool:
    """Whether the rules for all APIs cover every value, whatever it is."""
    return bool(np.all(_input_is_flushed(e) | _leaves_range(e)))


def _half_sum_overflows(e: Evidence) -> Any:
    if e.robust or e.elementwise:
        return False
    return ~np.isfinite(e.actual) & (np.abs(e.expected) > dtypes.precision("float16").max / 32)


def _half_in_torch(e: Evidence) -> Any:
    if e.robust or e.elementwise:
        return False
    # Squares of these, or a few of them summed, are past 65504.
    return e.touches(lambda x: np.isfinite(x) & (np.abs(x) > 64))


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
    "Subnormal inputs, intermediate values and results may be treated as zero.",
    "https://github.com/jax-ml/jax/issues/16200, https://github.com/tensorflow/tensorflow/issues/11902",
    _flushed,
)
INTERMEDIATE_RANGE = Rule(
    "intermediate-range",
    "Sums and products of very large or small numbers may overflow or underflow on the way to a result that fits.",
    "PyTorch's note on numerical accuracy, under 'Extremal values'",
    _leaves_range,
)
HALF_NEAR_LIMIT = Rule(
    "half-near-limit",
    "The result is so near float16's largest number that a short sum on the way to it overflows.",
    "PyTorch's note on numerical accuracy, under 'Extremal values'",
    _half_sum_overflows,
    dtypes=("float16",),
)
TORCH_HALF_RANGE = Rule(
    "torch-half-range",
    "PyTorch allows intermediate values to overflow the input's dtype, even where the result would fit.",
    "PyTorch's note on numerical accuracy, under 'Extremal values'",
    _half_in_torch,
    "torch.*",
    ("float16",),
)
INTEGER_RESULT = Rule(
    "integer-result",
    "The result has an integer dtype that cannot hold the true value, so it wraps, saturates or is truncated.",
    "the array API standard leaves integer overflow, division by zero and such casts to the implementation",
    _not_an_integer,
)
INTEGER_OVERFLOW = Rule(
    "integer-overflow",
    "Sums, differences and products of these integers can leave the dtype's range on the way to the result.",
    "the array API standard leaves integer overflow to the implementation",
    _integers_overflow,
    dtypes=dtypes.INTEGERS,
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
    ("complex128", "uint64"),
)
# These explain values, never an output's shape or dtype. (A flushed input does change what `nonzero` counts.)
ABOUT_VALUES = (INTERMEDIATE_RANGE, HALF_NEAR_LIMIT, TORCH_HALF_RANGE, INTEGER_RESULT, INTEGER_OVERFLOW)
GENERAL = (KERAS_NARROWING, SUBNORMALS, *ABOUT_VALUES, SCALAR_AS_VECTOR)
