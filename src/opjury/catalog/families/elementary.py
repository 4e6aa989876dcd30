"""Elementwise functions of one operand: powers, logarithms, trigonometry, rounding and complex parts."""

from typing import Any

import ml_dtypes
import mpmath as mp
import numpy as np

from opjury.catalog.defaults import BINARY, UNARY
from opjury.catalog.drawing import Domain
from opjury.catalog.operation import Recipe, arguments, different
from opjury.catalog.pointwise import INTEGER_AS_FLOAT, draw_unary_with_width, for_floats
from opjury.oracles.dtypes import COMPLEX, FLOATS, INEXACT, REAL, WIDE_FLOATS, Precision
from opjury.oracles.rules import Evidence, Rule

MATH = UNARY.but(nonfinite="specified")
COPY = MATH.but(accuracy="exact")
ROUNDING = COPY.but(dtypes=REAL, domain=Domain(-9, 9, edges=(3.5, -3.5, 4.5)))
PERIODIC = MATH.but(rules=(INTEGER_AS_FLOAT,))
COMPLEX_FIRST = (*COMPLEX, *REAL)
POSITIVE = Domain(0.1, 8, edges=(0,))
UNIT = Domain(-0.95, 0.95, edges=(-1, 1))


def _sign(x: np.ndarray) -> np.ndarray:
    """A complex number's sign is its direction, as in NumPy 2. NumPy 1 gives the sign of its real part."""
    if x.dtype.kind != "c":
        return np.sign(x)
    length, direction = np.hypot(x.real, x.imag), np.empty_like(x)
    direction.real, direction.imag = (
        np.select([np.isinf(part), np.isinf(length) | (length == 0)], [np.sign(part), 0], part / length)
        for part in (x.real, x.imag)
    )
    return np.where(np.isinf(x.real) & np.isinf(x.imag), complex(np.nan, np.nan), direction)


def _log1p(x: Any) -> Any:
    if not np.iscomplexobj(x):
        return np.log1p(x)
    # NumPy's complex log1p forms 1 + x, which loses a small x.
    small = np.log1p(x.real * (2 + x.real) + x.imag**2) / 2 + 1j * np.arctan2(x.imag, 1 + x.real)
    return np.where(np.abs(x) < 0.5, small, np.log(1 + x))


def _logit(x: Any, eps: float | None) -> Any:
    x = x if eps is None else np.clip(x, eps, 1 - eps)
    return np.log(x / (1 - x))


def _exact_logit(x: Any, eps: float | None) -> Any:
    x = x if eps is None else mp.mpf(min(max(x, eps), 1 - eps))
    return mp.log(x / (1 - x))


def _round(x: Any, decimals: int) -> Any:
    # Scaling up and down again would disturb a large integer.
    return np.where((x == np.floor(x)) & (decimals >= 0), x, np.round(x, decimals))


def _nan_to_num(x: Any, width: str, nan: float, posinf: float | None, neginf: float | None) -> Any:
    largest = float(ml_dtypes.finfo(width).max)
    return np.nan_to_num(
        x, nan=nan, posinf=largest if posinf is None else posinf, neginf=-largest if neginf is None else neginf
    )


def _complex(x: Any, y: Any) -> Any:
    return x + 1j * y


def _sine_overflows(e: Evidence, precision: Precision) -> Any:
    argument = 3.2 * e.args["x"]
    return (np.abs(argument) > precision.max) | (np.abs(argument.imag) > np.log(precision.max))


SLEEF_OVERFLOW = Rule(
    "sleef-overflow",
    "On the CPU, PyTorch may use Sleef, which rounds results near the top of the range to infinity.",
    "docstrings of torch.sinh and torch.cosh",
    for_floats(lambda e, precision: np.isinf(e.actual) & (np.abs(e.expected) > precision.max / 4)),
    "torch.*",
)
SCALED_OVERFLOW = Rule(
    "rounding-by-scaling",
    "Rounding to decimals multiplies by a power of ten first, which is inexact and can overflow.",
    "docstrings of numpy.round and torch.round",
    for_floats(lambda e, precision: np.abs(e.args["x"]) * 10.0 ** e.args["decimals"] > precision.max),
    allows=lambda e: ~np.isfinite(e.actual),
)
SINE_OVERFLOW = Rule(
    "sine-overflow",
    "In the documented formula, pi * x or its complex sine can overflow before the division.",
    "PyTorch's note on numerical accuracy, under 'Extremal values'",
    for_floats(_sine_overflows),
    allows=lambda e: e.collapsed,
)
TIMES_180 = Rule(
    "argument-overflow",
    "Multiplying before dividing overflows at the top of the range.",
    "PyTorch's note on numerical accuracy, under 'Extremal values'",
    for_floats(lambda e, precision: np.isinf(e.actual) & (np.abs(e.args["x"]) > precision.max / 181)),
)

OPERATIONS = [
    MATH(
        "abs absolute fabs",
        np.abs,
        abs,
        robust=True,
        recipes=(Recipe("mindspore.numpy.*", "It documents a cast of other dtypes to float32.", dtypes=FLOATS),),
    ),
    COPY("negative neg", np.negative),
    COPY("positive", np.positive),
    MATH(
        "sign sgn",
        _sign,
        mp.sign,
        recipes=(Recipe("chainer.* mindspore.numpy.*", "It is documented for real numbers only.", dtypes=REAL),),
        rules=(
            Rule(
                "sign-of-nan",
                "MindSpore promises NaN for the sign of NaN in float64 only.",
                "docstring of mindspore.ops.sign",
                lambda e: np.isnan(e.args["x"]) & (e.dtype != "float64"),
                "mindspore.ops.* mindspore.mint.*",
                allows=lambda e: np.isin(e.actual, (-1, 0, 1)),
            ),
        ),
    ),
    MATH("square", np.square, lambda x: x * x),
    MATH("sqrt", np.sqrt, mp.sqrt, domain=POSITIVE),
    MATH("rsqrt", lambda x: 1 / np.sqrt(x), lambda x: 1 / mp.sqrt(x), domain=POSITIVE),
    MATH("cbrt", np.cbrt, lambda x: mp.sign(x) * mp.cbrt(abs(x)), dtypes=REAL),
    MATH(
        "reciprocal",
        lambda x: 1 / x,
        lambda x: 1 / x,
        recipes=(Recipe("mindspore.ops.inv", "It is the elementwise reciprocal, not a matrix inverse."),),
    ),
    MATH(
        "reciprocal_no_nan",
        lambda x: np.where(x == 0, 0, 1 / x),
        lambda x: x and 1 / x,
        dtypes=INEXACT,
        same_kernel_as="reciprocal",
    ),
    MATH("exp tensor_exp", np.exp, mp.exp),
    MATH("exp2", np.exp2, lambda x: mp.exp(x * mp.ln2)),
    MATH(
        "expm1 tensor_expm1",
        np.expm1,
        mp.expm1,
        recipes=(Recipe("mindspore.numpy.*", "It documents only these dtypes.", dtypes=("float32", "float16")),),
    ),
    MATH("log", np.log, mp.log, domain=POSITIVE),
    MATH("log2", np.log2, lambda x: mp.log(x, 2), domain=POSITIVE),
    MATH("log10", np.log10, mp.log10, domain=POSITIVE),
    MATH("log1p", _log1p, mp.log1p, domain=Domain(-0.9, 8, edges=(-1,))),
    MATH(
        "logit",
        _logit,
        _exact_logit,
        dtypes=FLOATS,
        domain=Domain(0.02, 0.98, edges=(0, 1)),
        params={"eps": (None, 0.25, 2.0**-7)},  # 1 - eps is exact in every dtype
        neutral={"eps": None},
    ),
    PERIODIC("sin", np.sin, mp.sin),
    PERIODIC("cos", np.cos, mp.cos),
    PERIODIC("tan", np.tan, mp.tan, domain=Domain(-1.4, 1.4)),
    MATH("arcsin asin", np.arcsin, mp.asin, domain=UNIT),
    MATH("arccos acos", np.arccos, mp.acos, domain=UNIT),
    MATH("arctan atan", np.arctan, mp.atan),
    MATH("sinh", np.sinh, mp.sinh, rules=(SLEEF_OVERFLOW,)),
    MATH("cosh", np.cosh, mp.cosh, rules=(SLEEF_OVERFLOW,)),
    MATH("tanh", np.tanh, mp.tanh),
    MATH("arcsinh asinh", np.arcsinh, mp.asinh),
    MATH("arccosh acosh", np.arccosh, mp.acosh, domain=Domain(1.1, 8, edges=(1,))),
    MATH("arctanh atanh", np.arctanh, mp.atanh, domain=UNIT),
    # Rounding pi * x leaves an error that does not shrink with the result, hence the floor.
    UNARY("sinc", np.sinc, mp.sincpi, floor=1, rules=(SINE_OVERFLOW,)),
    MATH("deg2rad radians", np.deg2rad, mp.radians, dtypes=REAL, domain=Domain(-360, 360), rules=(TIMES_180,)),
    MATH("rad2deg degrees", np.rad2deg, mp.degrees, dtypes=REAL, rules=(TIMES_180,)),
    ROUNDING("ceil", np.ceil, same_kernel_as="floor"),
    ROUNDING("floor", np.floor),
    ROUNDING("trunc fix", np.trunc, same_kernel_as="floor"),
    ROUNDING(
        "rint round around",
        np.rint,
        recipes=(Recipe("jax.lax.round", "It rounds ties to even only on request.", fixed={"rounding_method": 1}),),
    ),
    MATH(
        "round around",
        _round,
        dtypes=REAL,
        domain=Domain(-40, 40, edges=(0.25, 15, 25)),
        params={"decimals": (1, 2, -1, 3)},
        rules=(SCALED_OVERFLOW,),
        same_kernel_as="rint",
    ),
    # The documented formula is NaN at infinity, where C's modf gives zero.
    UNARY("frac", lambda x: x - np.trunc(x), dtypes=FLOATS),
    UNARY("modf", np.modf, dtypes=FLOATS, nonfinite="specified"),
    # C leaves the exponent of an infinity or a NaN unspecified.
    COPY("frexp", np.frexp, dtypes=FLOATS, defined=np.isfinite),
    COPY(
        "nan_to_num",
        _nan_to_num,
        draw=draw_unary_with_width,
        dtypes=FLOATS,
        params={"nan": (0.0, 1.5, -2.0), "posinf": (None, 8.0, 0.0), "neginf": (None, -8.0, 0.0)},
        recipes=(Recipe("*", "`width` is for the reference.", call=lambda x, width, **values: arguments(x, **values)),),
    ),
    COPY("real", np.real, dtypes=COMPLEX_FIRST),
    COPY("imag", np.imag, dtypes=COMPLEX_FIRST),
    COPY("conj conjugate conj_physical", np.conj, dtypes=COMPLEX_FIRST),
    # Libraries document 0 for a real zero, where NumPy's answer depends on its sign.
    MATH(
        "angle",
        np.angle,
        lambda x, deg=False: mp.degrees(mp.arg(x)) if deg else mp.arg(x),
        options={"deg": (True,)},
        dtypes=COMPLEX_FIRST,
        defined=lambda x, **_: x != 0,
        rules=(
            Rule(
                "angle-of-real",
                "TensorFlow documents zero for real input, and makes no exception for NaN.",
                "docstring of tf.math.angle",
                lambda e: np.isnan(e.args["x"]) & (e.actual == 0),
                "tensorflow.math.*",
            ),
        ),
    ),
    BINARY("complex", _complex, dtypes=WIDE_FLOATS, accuracy="exact"),
    BINARY(
        "polar",
        lambda x, y: _complex(x * np.cos(y), x * np.sin(y)),
        lambda x, y: x * mp.expj(y),
        dtypes=WIDE_FLOATS,
        domains={"x": Domain(0, 4, repair=np.abs)},  # a negative modulus is undefined
        recipes=(different("jax.scipy.linalg.polar", "It is the polar decomposition of a matrix."),),
    ),
]
