"""Elementwise arithmetic on two or three operands."""

import operator
from dataclasses import replace
from typing import Any

import mpmath as mp
import numpy as np

from opjury.catalog.defaults import BINARY, broadcast_among, draw_ternary
from opjury.catalog.drawing import Domain, Draw
from opjury.catalog.operation import Recipe, arguments
from opjury.catalog.pointwise import EXTREME_TERMS, INTEGER_AS_FLOAT, draw_binary_with_width, for_floats
from opjury.catalog.stand_ins import keras_merge, primitive
from opjury.oracles.conventions import INTEGER_RESULT, SUBNORMALS
from opjury.oracles.dtypes import COMPLEX, FLOATS, INEXACT, INTEGERS, REAL, Precision, integer_range
from opjury.oracles.overflow import follows_from_factor
from opjury.oracles.rules import Evidence, Rule

ARITHMETIC = BINARY.but(nonfinite="specified")
# Ordinary divisors stay clear of zero, which the boundary values bring.
DIVISION = ARITHMETIC.but(domain=Domain(-9, 9), domains={"y": Domain(1, 4)})
COMPOUND = BINARY.but(rules=(EXTREME_TERMS,))
# An operand that is scaled by zero may be skipped.
SCALED = COMPOUND.but(params={"alpha": (2, 0, -3)}, defined=lambda x, y, alpha: np.isfinite(y) | (alpha != 0))
_WITH_ROUNDING_MODE = "torch.div torch.divide paddle.divide mindspore.ops.div mindspore.ops.divide mindspore.mint.div"


def _draw_lerp(d: Draw) -> dict[str, Any]:
    shape = d.shape(0, 3, empty=True)
    weight = d.tensor(d.broadcastable(shape), Domain(0, 1))
    return broadcast_among(d, {"x": d.tensor(shape), "y": d.tensor(d.broadcastable(shape)), "weight": weight})


def _lerp(x: Any, y: Any, weight: Any) -> Any:
    return (1 - weight) * x + weight * y


def _add_scaled(x: Any, y: Any, alpha: int) -> Any:
    return x + alpha * y


def _subtract_scaled(x: Any, y: Any, alpha: int) -> Any:
    return x - alpha * y


def _addcmul(x: Any, y: Any, z: Any, value: int) -> Any:
    return x + value * y * z


def _addcdiv(x: Any, y: Any, z: Any, value: int) -> Any:
    return x + value * y / z


def _no_infinity(x: Any, y: Any) -> Any:
    """The array API standard allows both Python's answers and those of floor(x / y)."""
    return ~np.isinf(x) & ~np.isinf(y)


def _power(x: Any, y: Any) -> Any:
    if np.iscomplexobj(x):
        return np.power(x, y)
    # The long double pow mistakes the sign of an exponent of -2**63 when the base is zero or infinite.
    return np.where(np.isinf(x) | (x == 0), np.power(x.astype("float64"), y.astype("float64")), np.power(x, y))


def _exact_power(x: Any, y: Any) -> Any:
    # mpmath has no signed zero to give the pole its sign.
    return mp.nan if x == 0 and y.real < 0 else mp.power(x, y)


def _power_is_defined(x: Any, y: Any) -> Any:
    """A complex zero has no logarithm, so its powers have a value only as limits."""
    return (x != 0) | (y.real > 0) | (not np.iscomplexobj(x))


def _nextafter(x: Any, y: Any, width: str) -> Any:
    return np.nextafter(x.astype("float64").astype(width), y.astype("float64").astype(width)).astype("float64")


def _quotient_underflows(e: Evidence, precision: Precision) -> Any:
    return (e.args["x"] != 0) & (np.abs(e.args["x"] / e.args["y"]) < precision.tiny) & (e.actual == 0)


def _is_wrapped_power(e: Evidence) -> Any:
    """Find where the answer is the power in wrapping arithmetic, which reads a negative exponent's bits as unsigned."""
    if e.dtype not in INTEGERS or e.result_dtype not in INTEGERS:
        return False
    x, y = (np.atleast_1d(e.expectation.inputs.args[name]) for name in "xy")
    bits = y.astype(f"uint{8 * y.itemsize}").astype("uint64")
    # JAX and XLA square and multiply for the exponent's lowest six bits only.
    whole, short = ((x.astype("uint64") ** each).astype(e.result_dtype) for each in (bits, bits & np.uint64(63)))
    return ((e.actual == whole) | (e.actual == short)).reshape(e.actual.shape)


def _is_rounded_remainder(e: Evidence) -> Any:
    """Find where the answer is x - y * floor(x / y) in floating point, whose quotient may be off by one."""
    x, y, error = np.abs(e.args["x"]), np.abs(e.args["y"]), np.abs(e.actual - e.expected)
    # The quotient may also overflow, and a zero divisor is not supported at all.
    unsupported = ~np.isfinite(e.actual) | ((y == 0) & ((e.actual == 0) | (np.abs(e.actual) == x)))
    if e.precision:
        rounding = 4 * e.precision.eps * x
    else:  # integers are rounded to floats of their own width first, and may overflow on the way back
        rounding = (2.0**-50 if "64" in e.dtype else 2.0**-21) * np.maximum(x, y)
        unsupported = unsupported | (e.actual == integer_range(e.result_dtype)[0])
    rounded = np.isfinite(x) & ((error <= rounding) | (np.abs(error - y) <= rounding))
    return unsupported | rounded | (np.isinf(y) & (np.abs(e.actual) == x))


def _is_at_origin(e: Evidence, precision: Precision) -> Any:
    size = np.maximum(np.abs(e.args["x"]), np.abs(e.args["y"]))
    return (size > 0) & (size < precision.tiny)


def _factor_leaves_range(e: Evidence, precision: Precision) -> Any:
    if e.dtype not in COMPLEX:
        return False
    logarithm, y = np.log(e.args["x"]), e.args["y"]
    largest = np.maximum(np.abs(y.real * logarithm.real), np.abs(y.imag * logarithm.imag))
    return (e.args["x"] != 0) & (largest > -np.log(precision.tiny))


COMPLEX_FACTORS = Rule(
    "complex-power-factors",
    "A complex power is a power of the modulus times an exponential of the angle, and either can leave the range.",
    "PyTorch's note on numerical accuracy, under 'Extremal values'",
    for_floats(_factor_leaves_range),
    allows=follows_from_factor,
)
QUOTIENT_UNDERFLOW = Rule(
    "quotient-underflow",
    "The documented formula is floor(x / y), and a tiny negative quotient rounds to zero before it is floored.",
    "the array API standard's floor_divide",
    for_floats(_quotient_underflows),
)
# A point that is flushed to the origin has no direction, so it may get any angle, or the NaN of 0 / 0.
_NO_DIRECTION = replace(
    SUBNORMALS, covers=for_floats(_is_at_origin), allows=lambda e: ~(np.abs(e.actual) > 3.2), reads=None
)
NEGATIVE_EXPONENT = Rule(
    "negative-integer-exponent",
    "An integer to a negative integer power is left to the implementation.",
    "the array API standard's pow",
    lambda e: (e.args["y"].real < 0) & (e.result_dtype not in INEXACT),
    allows=lambda e: (np.abs(e.actual) <= 1) | _is_wrapped_power(e),  # the true power is at most 1, and is truncated
)
MINDSPORE_REMAINDER = Rule(
    "mindspore-remainder-range",
    "MindSpore warns that these remainders do not support a zero divisor, and are inaccurate past 2048.",
    "docstrings of mindspore.ops.remainder, floor_mod and truncate_mod, and of mindspore.Tensor.remainder",
    lambda e: e.touches(lambda x: np.abs(x) > 2048) | (e.args["y"] == 0),
    "mindspore.ops.remainder mindspore.ops.floor_mod mindspore.ops.floormod mindspore.ops.truncate_mod "
    "mindspore.Tensor.remainder* mindspore.Tensor.__mod__",
    allows=_is_rounded_remainder,
)
INFINITE_DIVISOR = Rule(
    "infinite-divisor",
    "The documented formula multiplies the rounded quotient by the divisor, which is NaN for an infinite one.",
    "docstring of mindspore.mint.remainder",
    lambda e: np.isinf(e.args["y"]) & np.isnan(e.actual),
    "mindspore.mint.*",
)
POWER = ARITHMETIC.but(
    domains={"x": Domain(0.2, 4, edges=(0,)), "y": Domain(-3, 3)},
    defined=_power_is_defined,
    rules=(NEGATIVE_EXPONENT, replace(INTEGER_RESULT, allows=_is_wrapped_power), COMPLEX_FACTORS, INTEGER_AS_FLOAT),
)
# The documented formula adds exponentials, so errors are judged beside 1.
LOG_OF_SUM = ARITHMETIC.but(dtypes=REAL, robust=True, floor=1)

OPERATIONS = [
    ARITHMETIC("add tensor_add", np.add, operator.add, recipes=keras_merge("add")),
    ARITHMETIC("subtract sub tensor_sub", np.subtract, operator.sub, recipes=keras_merge("subtract")),
    ARITHMETIC("multiply mul tensor_mul", np.multiply, operator.mul, recipes=keras_merge("multiply")),
    DIVISION("divide div true_divide truediv realdiv tensor_div", np.divide, operator.truediv),
    SCALED(
        "add_scaled",
        _add_scaled,
        _add_scaled,
        recipes=(Recipe("torch.add paddle.add mindspore.mint.add", "`alpha` scales the second operand."),),
        same_kernel_as="add",
    ),
    SCALED(
        "subtract_scaled",
        _subtract_scaled,
        _subtract_scaled,
        recipes=(
            Recipe(
                "torch.sub torch.subtract paddle.subtract mindspore.mint.sub mindspore.ops.subtract",
                "`alpha` scales the second operand.",
            ),
            Recipe(
                "torch.rsub",
                "It subtracts its first operand from its second.",
                call=lambda x, y, alpha: arguments(y, x, alpha=alpha),
            ),
        ),
        same_kernel_as="subtract",
    ),
    COMPOUND("addcmul", _addcmul, _addcmul, draw=draw_ternary, params={"value": (1, 2, -3)}),
    COMPOUND(
        "addcdiv",
        _addcdiv,
        _addcdiv,
        draw=draw_ternary,
        dtypes=INEXACT,
        domains={"z": Domain(1, 4)},
        params={"value": (1, 2, -3)},
    ),
    COMPOUND(
        "lerp",
        _lerp,
        _lerp,
        draw=_draw_lerp,
        nonfinite="unspecified",  # the formula has several arrangements, which differ there
        dtypes=INEXACT,
        recipes=(
            Recipe(
                "chainer.functions.linear_interpolate",
                "It takes the weight first, and that is the weight of its first point.",
                call=lambda x, y, weight: arguments(weight, y, x),
            ),
        ),
    ),
    ARITHMETIC(
        "squared_difference squared_error", lambda x, y: np.abs(x - y) ** 2, lambda x, y: abs(x - y) ** 2, dtypes=REAL
    ),
    DIVISION(
        "divide_no_nan",
        lambda x, y: np.where(y == 0, 0, x / y),
        lambda x, y: y and x / y,
        dtypes=INEXACT,
        recipes=(primitive("DivNoNan"),),
        same_kernel_as="divide",
    ),
    ARITHMETIC(
        "multiply_no_nan",
        lambda x, y: np.where(y == 0, 0, x * y),
        operator.mul,
        dtypes=INEXACT,
        recipes=(primitive("MulNoNan"),),
    ),
    DIVISION(
        "floor_divide floordiv",
        np.floor_divide,
        dtypes=REAL,
        defined=_no_infinity,
        rules=(QUOTIENT_UNDERFLOW,),
        recipes=(Recipe(_WITH_ROUNDING_MODE, "It floors on request.", fixed={"rounding_mode": "floor"}),),
    ),
    DIVISION(
        "truncate_divide truncatediv",
        lambda x, y: np.trunc(x / y),
        same_kernel_as="floor_divide",
        dtypes=REAL,
        defined=_no_infinity,
        recipes=(Recipe(_WITH_ROUNDING_MODE, "It truncates on request.", fixed={"rounding_mode": "trunc"}),),
    ),
    DIVISION("remainder mod floormod", np.remainder, dtypes=REAL, rules=(MINDSPORE_REMAINDER, INFINITE_DIVISOR)),
    DIVISION(
        "fmod rem truncatemod",
        np.fmod,
        dtypes=REAL,
        same_kernel_as="remainder",
        rules=(MINDSPORE_REMAINDER, INFINITE_DIVISOR),
    ),
    DIVISION(
        "divmod", np.divmod, dtypes=REAL, defined=_no_infinity, rules=(QUOTIENT_UNDERFLOW,), same_kernel_as="remainder"
    ),
    POWER("power pow tensor_pow", _power, _exact_power),
    POWER(
        "float_power",
        _power,
        _exact_power,
        recipes=(
            Recipe("mindspore.numpy.*", "It documents a cast to float32.", dtypes=("float32", "float16", "int32")),
        ),
        same_kernel_as="power",
    ),
    LOG_OF_SUM("logaddexp", np.logaddexp, lambda x, y: max(x, y) + mp.log1p(mp.exp(-abs(x - y)))),
    LOG_OF_SUM(
        "logaddexp2",
        np.logaddexp2,
        lambda x, y: max(x, y) + mp.log1p(mp.exp(-abs(x - y) * mp.ln2)) / mp.ln2,
        same_kernel_as="logaddexp",
    ),
    ARITHMETIC(
        "hypot",
        np.hypot,
        mp.hypot,
        recipes=(Recipe("mindspore.numpy.*", "It documents only floating dtypes.", dtypes=FLOATS),),
        dtypes=REAL,
        robust=True,
        rules=(
            Rule(
                "hypot-of-nan",
                "The documented formula is sqrt(x**2 + y**2), which is NaN even if the other operand is infinite.",
                "docstrings of hypot in Paddle, MindSpore and Keras",
                lambda e: e.touches(np.isnan) & np.isnan(e.actual),
                "paddle.* mindspore.* keras.*",
            ),
        ),
    ),
    # No `exact` for the next two: they depend on the signs of zeros, which mpmath lacks.
    ARITHMETIC("arctan2 atan2", np.arctan2, dtypes=REAL, rules=(_NO_DIRECTION,)),
    # No library promises to keep the sign of a NaN.
    ARITHMETIC("copysign", np.copysign, dtypes=REAL, accuracy="exact", defined=lambda x, y: ~np.isnan(y)),
    ARITHMETIC(
        "nextafter",
        _nextafter,
        draw=draw_binary_with_width,
        dtypes=FLOATS,
        accuracy="exact",
        recipes=(Recipe("*", "`width` is for the reference.", call=lambda x, y, width: arguments(x, y)),),
    ),
    ARITHMETIC(
        "ldexp",
        np.ldexp,
        lambda x, y: mp.ldexp(x, int(y)),
        dtypes=FLOATS,
        domains={"y": Domain(-8, 8, bounds=(-200, 200), dtype="int32")},
        robust=True,
    ),
    ARITHMETIC(
        "heaviside",
        np.heaviside,
        dtypes=REAL,
        accuracy="exact",
        rules=(
            Rule(
                "step-at-nan",
                "The documented cases are below, at and above zero. They do not say what NaN gives.",
                "docstrings of heaviside in PyTorch, Paddle and mindspore.ops",
                lambda e: np.isnan(e.args["x"]),
                "torch.* paddle.* mindspore.ops.*",
                allows=lambda e: (e.actual == 0) | (e.actual == 1) | e.near(e.args["y"]),
            ),
        ),
    ),
]
