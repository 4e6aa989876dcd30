"""Elementwise comparisons, predicates, selections, and logical and bitwise operations."""

from dataclasses import replace
from typing import Any

import numpy as np

from opjury.catalog.defaults import BINARY, UNARY, broadcast_among, draw_unary
from opjury.catalog.drawing import MASK, Domain, Draw
from opjury.catalog.operation import Recipe, arguments, different
from opjury.catalog.pointwise import for_floats
from opjury.catalog.stand_ins import keras_merge, primitive
from opjury.oracles import dtypes
from opjury.oracles.conventions import INTEGER_RESULT, SUBNORMALS
from opjury.oracles.dtypes import ANY, BOOL, COMPLEX, INTEGERS, NUMBERS, REAL, Precision
from opjury.oracles.rules import Evidence, Rule

PREDICATE = UNARY.but(accuracy="exact", nonfinite="specified")
COMPARISON = BINARY.but(accuracy="exact", nonfinite="specified", dtypes=(*REAL, *BOOL))
LOGICAL = COMPARISON.but(dtypes=(*BOOL, *NUMBERS))
BITWISE = COMPARISON.but(dtypes=(*INTEGERS, *BOOL), widen=False, domain=Domain(-100, 100))
INTEGRAL = BITWISE.but(dtypes=INTEGERS)


def _bit_count(x: np.ndarray) -> np.ndarray:
    """Count the bits of each magnitude, as `np.bitwise_count` does, which NumPy 1 lacks."""
    return np.array([each.bit_count() for each in x.ravel().tolist()], "uint8").reshape(x.shape)


def _draw_shift(d: Draw) -> dict[str, Any]:
    # A count that is negative, or not below the width, is undefined everywhere.
    counts = Domain(0, 5, bounds=(0, np.iinfo(d.dtype).bits - 1))
    shape = d.shape(0, 3, empty=True)
    return broadcast_among(d, {"x": d.tensor(shape), "y": d.tensor(d.broadcastable(shape), counts)})


def _draw_where(d: Draw) -> dict[str, Any]:
    shape = d.shape(0, 3, empty=True)
    condition = d.tensor(d.broadcastable(shape), MASK)
    return broadcast_among(d, {"x": d.tensor(shape), "y": d.tensor(d.broadcastable(shape)), "condition": condition})


def _draw_clip(d: Draw) -> dict[str, Any]:
    """The limits fit the dtype, since libraries differ on any others."""
    low, high = d.choice((1, 3), (-2, 1), (0, 2), (None, 1), (0, None), (-3, 0), (2, 2), (3, 1))
    if d.dtype == "uint8" and low is not None:
        low = max(low, 0)
    number = float if d.dtype in dtypes.FLOATS else int
    limits = {name: None if limit is None else number(limit) for name, limit in (("min", low), ("max", high))}
    return {**draw_unary(d), **limits}


def _draw_clip_by_tensors(d: Draw) -> dict[str, Any]:
    shape = d.shape(0, 3, empty=True)
    return {
        "x": d.tensor(shape),
        "min": d.tensor(d.broadcastable(shape), Domain(-3, 1, bounds=(-np.inf, 1))),
        "max": d.tensor(d.broadcastable(shape), Domain(1, 3, bounds=(1, np.inf))),
    }


def _clip(x: Any, **limits: Any) -> Any:
    return np.clip(x, limits["min"], limits["max"])


def _unsigned(x: Any) -> Any:
    return x.astype(f"uint{8 * x.itemsize}")


def _lcm(x: Any, y: Any) -> Any:
    """In long double, so that a result too large for the dtype does not wrap."""
    return np.abs(x.astype("longdouble") / np.maximum(np.gcd(x, y), 1) * y)


def _have_magnitudes(x: Any, y: Any) -> Any:
    """The magnitude of the most negative integer overflows, which is left to the implementation."""
    return (np.abs(x) >= 0) & (np.abs(y) >= 0)


def _is_wrapped_multiple(e: Evidence) -> Any:
    """The product wraps, before or after the division by the common divisor, and its sign may then be dropped."""
    if e.result_dtype not in INTEGERS:
        return False
    x, y = (e.expectation.inputs.args[name].astype(e.result_dtype) for name in "xy")
    common = np.maximum(np.gcd(x, y), 1)
    multiples = (x // common * y, x * y // common, np.abs(x * y) // common)
    return np.any([np.abs(e.actual) == np.abs(each.astype("longdouble")) for each in multiples], axis=0)


def _distance_is_subnormal(e: Evidence, precision: Precision) -> Any:
    distance = np.abs(e.args["x"] - e.args["y"])
    return (distance > 0) & (distance < precision.tiny)


def _on_the_threshold(e: Evidence) -> Any:
    x, y = e.args["x"], e.args["y"]
    distance, tolerance = np.abs(x - y), e.args["atol"] + e.args["rtol"] * np.abs(y)
    if e.precision is not None:
        slack = 4 * e.precision.eps * tolerance
    else:  # integers are compared as floats, and float32 rounds those past 2**24
        size = np.maximum(np.abs(x), np.abs(y))
        slack = np.where(size > 2**24, 2.0**-21 * size, -1)
    return np.isfinite(distance) & (distance != 0) & (np.abs(distance - tolerance) <= slack)


CLIP = PREDICATE.but(dtypes=REAL, spellings={"min": "xmin", "max": "xmax"})
SHIFT = INTEGRAL.but(draw=_draw_shift)
DIVISORS = INTEGRAL.but(domain=Domain(-24, 24), defined=_have_magnitudes)
_LOGICAL_TILDE = "mindspore.Tensor.__invert__"
EXTREMUM = COMPARISON.but(same_kernel_as="maximum")

OPERATIONS = [
    COMPARISON(
        "equal eq",
        np.equal,
        dtypes=ANY,
        recipes=(different("torch.equal mindspore.mint.equal", "It compares whole tensors and gives one bool."),),
    ),
    COMPARISON("not_equal ne", np.not_equal, dtypes=ANY, same_kernel_as="equal"),
    COMPARISON("less lt tensor_lt less_than", np.less),
    COMPARISON("less_equal le tensor_le", np.less_equal, same_kernel_as="less"),
    COMPARISON("greater gt tensor_gt greater_than", np.greater, same_kernel_as="less"),
    COMPARISON("greater_equal ge tensor_ge", np.greater_equal, same_kernel_as="less"),
    COMPARISON(
        "isclose",
        np.isclose,
        dtypes=NUMBERS,
        params={"rtol": (1e-5, 0.5, 0.0), "atol": (1e-8, 1.5, 0.0), "equal_nan": (False, True)},
        rules=(
            Rule(
                "on-the-threshold",
                "The distance is within rounding of the tolerance, so either answer is right.",
                "the documented formula, evaluated in floating point",
                _on_the_threshold,
                allows=lambda e: e.actual == 1 - e.expected,
            ),
            replace(SUBNORMALS, covers=for_floats(_distance_is_subnormal), allows=lambda e: e.actual == 1, reads=None),
        ),
    ),
    EXTREMUM(
        "maximum",
        np.maximum,
        recipes=(
            Recipe("jax.lax.max torch.max mindspore.mint.max", "With two tensors it is the elementwise maximum."),
            Recipe("torch.clamp_min", "Its lower limit may be a tensor.", rename={"y": "min"}),
            different("mindspore.Tensor.max", "It only reduces."),
            *keras_merge("maximum"),
        ),
    ),
    EXTREMUM(
        "minimum",
        np.minimum,
        recipes=(
            Recipe("jax.lax.min torch.min mindspore.mint.min", "With two tensors it is the elementwise minimum."),
            Recipe("torch.clamp_max", "Its upper limit may be a tensor.", rename={"y": "max"}),
            different("mindspore.Tensor.min", "It only reduces."),
            *keras_merge("minimum"),
        ),
    ),
    COMPARISON("fmax", np.fmax),
    COMPARISON("fmin", np.fmin, same_kernel_as="fmax"),
    CLIP(
        "clip clamp clip_by_value",
        _clip,
        draw=_draw_clip,
        recipes=(
            Recipe(
                "tensorflow.* keras.* chainer.* mindspore.* jax.lax.* mlx.*",
                "It does not say that the upper limit wins where the two cross.",
                when=lambda x, **limits: None in limits.values() or limits["min"] <= limits["max"],
            ),
            Recipe(
                "tensorflow.clip_by_value keras.ops.clip",
                "It needs both limits.",
                when=lambda x, **limits: None not in limits.values(),
            ),
            Recipe(
                "jax.lax.clamp",
                "It needs both limits, in the dtype of the operand.",
                when=lambda x, **limits: None not in limits.values(),
                call=lambda x, **limits: arguments(
                    np.array(limits["min"], x.dtype), x, np.array(limits["max"], x.dtype)
                ),
            ),
        ),
    ),
    CLIP(
        "clip_by_tensors clip clamp clip_by_value",
        _clip,
        draw=_draw_clip_by_tensors,
        recipes=(different("paddle.*", "Each limit is documented to be a single number."),),
        same_kernel_as="clip",
    ),
    COMPARISON(
        "where",
        lambda x, y, condition: np.where(condition, x, y),
        draw=_draw_where,
        dtypes=ANY,
        recipes=(
            Recipe("jax.lax.select mindspore.ops.select", "It chooses between two tensors by a mask."),
            Recipe(
                "torch.Tensor.where",
                "The mask follows the tensor.",
                call=lambda x, y, condition: arguments(x, condition, y),
            ),
        ),
    ),
    PREDICATE("isnan", np.isnan),
    PREDICATE("isinf", np.isinf),
    PREDICATE("isfinite", np.isfinite),
    PREDICATE("isposinf", np.isposinf, dtypes=REAL),
    PREDICATE("isneginf", np.isneginf, dtypes=REAL, same_kernel_as="isposinf"),
    PREDICATE("isreal", np.isreal),
    PREDICATE(
        "iscomplex",
        np.iscomplex,
        dtypes=(*COMPLEX, *REAL),
        recipes=(different("torch.* paddle.* mindspore.ops.*", "It tests the dtype, not the elements."),),
        same_kernel_as="isreal",
    ),
    PREDICATE(
        "signbit",
        np.signbit,
        dtypes=REAL,
        defined=lambda x: ~np.isnan(x),  # no library promises to keep the sign of a NaN
        rules=(
            Rule(
                "signbit-as-less",
                "MindSpore defines the result as x < 0, which is false for a negative zero.",
                "docstrings of mindspore.ops.signbit and mindspore.numpy.signbit",
                lambda e: (e.args["x"] == 0) & (e.actual == 0),
                "mindspore.*",
            ),
        ),
    ),
    LOGICAL("logical_and", np.logical_and),
    LOGICAL("logical_or", np.logical_or, same_kernel_as="logical_and"),
    LOGICAL("logical_xor", np.logical_xor, same_kernel_as="logical_and"),
    LOGICAL(
        "logical_not",
        np.logical_not,
        draw=draw_unary,
        recipes=(Recipe(_LOGICAL_TILDE, "MindSpore defines `~` as logical negation."),),
    ),
    BITWISE("bitwise_and", np.bitwise_and),
    BITWISE("bitwise_or", np.bitwise_or, same_kernel_as="bitwise_and"),
    BITWISE("bitwise_xor", np.bitwise_xor, same_kernel_as="bitwise_and"),
    BITWISE(
        "invert bitwise_not bitwise_invert",
        np.invert,
        draw=draw_unary,
        recipes=(different(_LOGICAL_TILDE, "It is logical negation."),),
    ),
    SHIFT("left_shift bitwise_left_shift shift_left", lambda x, y, **_: x << y, options={"is_arithmetic": (False,)}),
    SHIFT(
        "right_shift bitwise_right_shift",
        np.right_shift,
        recipes=(
            Recipe(
                "jax.lax.shift_right_arithmetic",
                "It copies the top bit even of an unsigned integer.",
                dtypes=dtypes.SIGNED,
            ),
        ),
    ),
    SHIFT(
        "shift_right_logical",
        lambda x, y: (_unsigned(x) >> _unsigned(y)).astype(x.dtype),
        recipes=(Recipe("paddle.bitwise_right_shift", "It is logical on request.", fixed={"is_arithmetic": False}),),
        same_kernel_as="right_shift",
    ),
    INTEGRAL("bitwise_count", _bit_count, draw=draw_unary),
    # Unlike bitwise_count, it counts the bits of a negative number and not those of its magnitude.
    INTEGRAL(
        "population_count",
        lambda x: _bit_count(_unsigned(x)),
        draw=draw_unary,
        recipes=(primitive("PopulationCount"),),
    ),
    DIVISORS("gcd", np.gcd),
    DIVISORS("lcm", _lcm, same_kernel_as="gcd", rules=(replace(INTEGER_RESULT, allows=_is_wrapped_multiple),)),
]
