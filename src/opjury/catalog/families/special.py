"""Special functions: error functions, the gamma family, Bessel functions and integrals."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import mpmath as mp
import numpy as np
import scipy.special as sp

from opjury.catalog.defaults import IN_PLACE, UNARY, draw_mutual, draw_ternary
from opjury.catalog.drawing import Domain, Draw, between
from opjury.catalog.operation import Recipe, arguments, different
from opjury.catalog.pointwise import EXTREME_TERMS, for_floats
from opjury.catalog.stand_ins import primitive
from opjury.oracles.dtypes import FLOATS, Precision
from opjury.oracles.rules import Evidence, Rule

SPECIAL = UNARY.but(family="special", dtypes=(*FLOATS, "int32"))
SPECIAL_BINARY = SPECIAL.but(draw=draw_mutual, recipes=(IN_PLACE,))
# An inverse has no value outside its function's range, and every library's answer there is meant to be NaN.
INVERSE = SPECIAL.but(nonfinite="specified", dtypes=FLOATS)
POSITIVE = Domain(0.2, 8, edges=(0,))
# Some APIs refuse a whole tensor for one negative element.
NOT_NEGATIVE = Domain(0.2, 8, edges=(0,), repair=np.abs)
# Recurrences step up from a negative argument one at a time, so a very negative one never finishes.
STEPPABLE = Domain(0.2, 8, edges=(0, -1.5, -3), repair=lambda x: np.where(x < -1000, -x, x))
POLES = Domain(0.2, 8, edges=(0, -3, -2.5))
# Past this, the first term of an asymptotic series is exact to any float, and mpmath's own route is slow.
_HUGE = 1e12


def _erfcx(x: Any) -> Any:
    if abs(x) > _HUGE:
        return 1 / (x * mp.sqrt(mp.pi)) if x > 0 else mp.inf
    return mp.exp(x * x) * mp.erfc(x)


def _erfc(x: Any) -> Any:
    return mp.erfc(max(min(x, _HUGE), -_HUGE))


def _ndtr(x: Any) -> Any:
    return _erfc(-x / mp.sqrt(2)) / 2


def _log_ndtr(x: Any) -> Any:
    if x < -_HUGE:
        return -x * x / 2
    return mp.log(_ndtr(x)) if x < 0 else mp.log1p(-_ndtr(-x))


def _erfcinv(x: Any) -> Any:
    if not 1e-320 < x < 2:
        return mp.nan
    # 1 - x would lose a small x, so Newton's method polishes SciPy's answer instead.
    root = mp.mpf(float(sp.erfcinv(float(x))))
    for _ in range(3):
        root += (mp.erfc(root) - x) * mp.exp(root * root) * mp.sqrt(mp.pi) / 2
    return root


def _lgamma(x: Any) -> Any:
    return mp.loggamma(x).real


def _gammasgn(x: Any) -> Any:
    # SciPy's takes the parity of a C int, which a very negative argument overflows.
    negative = np.where(x == np.floor(x), np.nan, 1 - 2 * (np.floor(x) % 2))
    return np.where(x > 0, 1, negative)


def _fresnel_phase_is_lost(e: Evidence, precision: Precision) -> Any:
    size = np.abs(e.args["x"])
    return (size**2 * precision.eps > 0.01) & (np.abs(e.actual - e.expected) * size < 1)


def _digamma(x: Any) -> Any:
    return mp.digamma(x) if x >= 0 else mp.digamma(1 - x) - mp.pi * mp.cospi(x) / mp.sinpi(x)


def _with_poles(function: Callable[..., Any]) -> Callable[..., Any]:
    """SciPy gives NaN at some poles, which would let a finite answer pass. At minus infinity there is no answer."""

    def reference(x: Any, **settings: Any) -> Any:
        at_pole = (x < 0) & (x == np.floor(x))
        return np.where(at_pole, np.where(np.isinf(x), np.nan, np.inf), function(x, **settings))

    return reference


def _order_as_tensor(dtype: str | None, shaped: bool = True) -> Callable[..., Any]:
    return lambda x, n: arguments(np.full(x.shape if shaped else (), n, dtype or x.dtype), x)


def _draw_multigammaln(d: Draw) -> dict[str, Any]:
    p = d.integer(1, 4)
    # Every element must exceed (p - 1) / 2.
    return {"x": d.tensor(d.shape(0, 3), Domain(p / 2, 9, bounds=(p / 2 - 0.375, np.inf))), "p": p}


def _multigammaln(x: Any, p: int) -> Any:
    return p * (p - 1) / 4 * np.log(np.pi) + sum(sp.gammaln(x - j / 2) for j in range(p))


def _exact_multigammaln(x: Any, p: int) -> Any:
    return p * (p - 1) * mp.log(mp.pi) / 4 + sum(_lgamma(x - j / 2) for j in range(p))


def _gamma_integral_is_defined(x: Any, y: Any) -> Any:
    """The shape must be positive and finite. An empty integral is zero whatever the shape, even NaN."""
    return (x != 0) & ~np.isinf(x) & ~(np.isnan(x) & (y == 0))


def _within_rounding_of_log_gammas(e: Evidence, precision: Precision) -> Any:
    terms = np.abs(sp.gammaln((e.args["x"] + e.args["y"]).astype("float64")))
    return ((terms > precision.max) & ~np.isfinite(e.actual)) | (
        np.abs(e.actual - e.expected) <= 16 * precision.eps * terms
    )


def _zeta(x: Any, y: Any) -> Any:
    if x <= 1 or y <= 0:
        return mp.nan
    halvings = (x - 1) * mp.log(y, 2)
    if halvings > 1200 or x > 1e4:  # the first term is all of it, or no float holds it
        return mp.power(y, -x)
    # mpmath sums to an absolute tolerance.
    with mp.extraprec(max(0, int(halvings))):
        return mp.zeta(x, y)


def _growing(scaled: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """SciPy's i0 and i1 overflow early."""
    return lambda x: scaled(x) * np.exp(np.abs(x).astype("longdouble"))


def _not_at_infinity(x: Any) -> Any:
    """The limit is infinite, but SciPy gives NaN there, and the libraries take SciPy as their standard."""
    return ~np.isinf(x)


def _scaled_i(order: int, x: Any) -> Any:
    if abs(x) > _HUGE**2:
        return mp.sign(x) ** order / mp.sqrt(2 * mp.pi * abs(x))
    return mp.besseli(order, x) * mp.exp(-abs(x))


def _scaled_k(order: int, x: Any) -> Any:
    return mp.sqrt(mp.pi / (2 * x)) if x > _HUGE**2 else mp.besselk(order, x) * mp.exp(x)


ZERO_BEATS_NAN = Rule(
    "zero-times-nan",
    "This API gives zero wherever the first operand is zero. SciPy and PyTorch keep a NaN in the second.",
    "docstrings of xlogy and xlog1py in TensorFlow and JAX",
    # A subnormal operand may count as zero.
    for_floats(
        lambda e, precision: np.isnan(e.args["y"]) & (np.abs(e.args["x"]) + np.abs(e.actual) < 2 * precision.tiny)
    ),
    "tensorflow.* jax.* mindspore.*",
)
PLAIN_FORMULA = Rule(
    "no-case-for-zero",
    "MindSpore documents the plain formula, with no special case where the first operand is zero.",
    "docstrings of mindspore.ops.xlogy and mindspore.ops.xdivy",
    lambda e: (e.args["x"] == 0) & np.isnan(e.actual),
    "mindspore.*",
)
ZERO_WINS = SPECIAL_BINARY.but(nonfinite="specified", rules=(PLAIN_FORMULA, ZERO_BEATS_NAN))
GAMMA_INTEGRAL = SPECIAL_BINARY.but(
    dtypes=FLOATS, domain=NOT_NEGATIVE, defined=_gamma_integral_is_defined, same_kernel_as="gammainc"
)
LOST_PHASE = Rule(
    "lost-phase",
    "Floats this large are a good part of a period apart, so any value within the oscillation's envelope will do.",
    "the conditioning of an oscillating function",
    for_floats(
        lambda e, precision: (np.abs(e.args["x"]) * precision.eps > 0.01) & (e.actual**2 * np.abs(e.args["x"]) < 1)
    ),
)
OSCILLATING = SPECIAL.but(domain=Domain(-12, 12), rules=(LOST_PHASE,))
FRESNEL = SPECIAL.but(rules=(replace(LOST_PHASE, covers=for_floats(_fresnel_phase_is_lost)),))
SECOND_KIND = SPECIAL.but(domain=POSITIVE)

OPERATIONS = [
    SPECIAL("erf", sp.erf, mp.erf),
    SPECIAL("erfc", sp.erfc, _erfc),
    SPECIAL("erfcx", sp.erfcx, _erfcx, domain=Domain(-2, 30), robust=True),
    INVERSE("erfinv", sp.erfinv, mp.erfinv, domain=Domain(-0.95, 0.95, edges=(-1, 1))),
    INVERSE("erfcinv", sp.erfcinv, _erfcinv, domain=Domain(0.05, 1.95, edges=(0, 2))),
    SPECIAL("ndtr", sp.ndtr, _ndtr),
    INVERSE(
        "ndtri",
        sp.ndtri,
        lambda x: -mp.sqrt(2) * _erfcinv(2 * x),
        domain=Domain(0.02, 0.98, edges=(0, 1)),
        spellings={"x": "p"},
    ),
    SPECIAL("log_ndtr", sp.log_ndtr, _log_ndtr, domain=Domain(-24, 6), robust=True),
    SPECIAL(
        "gamma",
        _with_poles(sp.gamma),
        mp.gamma,
        domain=POLES,
        recipes=(different("mindspore.*", "It draws random numbers."),),
    ),
    SPECIAL(
        "factorial",
        lambda x: np.where(x < 0, 0, sp.gamma(x + 1)),
        lambda x: mp.factorial(x) if x >= 0 else 0,
        domain=POSITIVE,
        same_kernel_as="gamma",
    ),
    SPECIAL("gammasgn", _gammasgn, dtypes=FLOATS, accuracy="exact"),
    # Near their zeros these are differences of terms of about 1, hence the floors.
    SPECIAL(
        "lgamma gammaln",
        sp.gammaln,
        _lgamma,
        domain=POLES,
        floor=1,
        robust=True,
        rules=(
            Rule(
                "scipy-gammaln",
                "Chainer returns what SciPy's gammaln does, and that keeps the sign of minus infinity.",
                "the source of chainer.functions.lgamma",
                lambda e: np.isneginf(e.args["x"]) & np.isneginf(e.actual),
                "chainer.*",
            ),
        ),
    ),
    SPECIAL("digamma psi", _with_poles(sp.digamma), _digamma, domain=POLES, floor=1),
    SPECIAL(
        "polygamma",
        _with_poles(lambda x, n: sp.polygamma(n, x)),
        lambda x, n: mp.polygamma(n, x) if x > 0 or x != int(x) else mp.nan,
        dtypes=FLOATS,
        domain=STEPPABLE,
        params={"n": (1, 2, 3, 6)},
        recipes=(
            Recipe("tensorflow.* jax.lax.*", "The order is a tensor of floats.", call=_order_as_tensor(None)),
            Recipe("jax.scipy.* chainer.*", "The order is a tensor of integers.", call=_order_as_tensor("int32")),
            Recipe("mindspore.*", "The order is a tensor of one integer.", call=_order_as_tensor("int64", False)),
            Recipe("torch.Tensor.polygamma", "The order follows the tensor.", call=lambda x, n: arguments(x, n)),
        ),
    ),
    SPECIAL(
        "multigammaln mvlgamma",
        _multigammaln,
        _exact_multigammaln,
        draw=_draw_multigammaln,
        dtypes=FLOATS,
        spellings={"p": "d"},
        floor=1,
    ),
    GAMMA_INTEGRAL(
        "gammainc igamma",
        sp.gammainc,
        lambda x, y: mp.gammainc(x, 0, y, regularized=True),
        recipes=(
            Recipe(
                "mindspore.nn.IGamma",
                "It sums its series in a Python loop, which is slow for large operands though it ends.",
                when=lambda x, y: (x < 100).all() and (y < 100).all(),
            ),
        ),
    ),
    GAMMA_INTEGRAL("gammaincc igammac", sp.gammaincc, lambda x, y: mp.gammainc(x, y, regularized=True)),
    SPECIAL_BINARY("beta", sp.beta, mp.beta, domain=between(0.01, 100), dtypes=FLOATS, same_kernel_as="betaln"),
    SPECIAL_BINARY(
        "betaln",
        sp.betaln,
        lambda x, y: _lgamma(x) + _lgamma(y) - _lgamma(x + y),
        domain=Domain(0.2, 20, bounds=(1e-30, 1e30)),  # within which mpmath keeps both terms of x + y
        dtypes=FLOATS,
        floor=1,
        recipes=(
            Recipe(
                "tensorflow.math.lbeta",
                "It takes any number of operands along the last axis.",
                call=lambda x, y: arguments(np.stack(np.broadcast_arrays(x, y), -1)),
            ),
        ),
        rules=(
            Rule(
                "log-gammas-cancel",
                "The documented formula is a difference of log-gammas, which cancel for a large operand.",
                "docstring of tf.math.lbeta",
                for_floats(_within_rounding_of_log_gammas),
                "tensorflow.*",
            ),
        ),
    ),
    SPECIAL(
        "betainc",
        sp.betainc,
        lambda x, y, z: mp.betainc(x, y, 0, z, regularized=True),
        draw=draw_ternary,
        dtypes=FLOATS,
        domain=Domain(0.2, 8, bounds=(1e-3, 1e3)),  # mpmath cannot confirm much larger shapes
        domains={"z": between(0, 1)},
        recipes=(primitive("Betainc"),),
    ),
    SPECIAL_BINARY(
        "zeta",
        sp.zeta,
        _zeta,
        dtypes=FLOATS,
        domains={"x": Domain(1.2, 8, edges=(1,)), "y": STEPPABLE},
        # The documented series converges only there.
        defined=lambda x, y: (x > 1) & (y > 0),
        nonfinite="unspecified",
        recipes=(Recipe("jax.scipy.special.zeta", "Its second operand is optional.", rename={"y": "q"}),),
    ),
    SPECIAL("i0 bessel_i0 modified_bessel_i0", _growing(sp.i0e), partial(mp.besseli, 0), defined=_not_at_infinity),
    SPECIAL("i1 bessel_i1 modified_bessel_i1", _growing(sp.i1e), partial(mp.besseli, 1), defined=_not_at_infinity),
    SPECIAL("i0e bessel_i0e", sp.i0e, partial(_scaled_i, 0), domain=Domain(-12, 12), robust=True),
    SPECIAL("i1e bessel_i1e", sp.i1e, partial(_scaled_i, 1), domain=Domain(-12, 12), robust=True, same_kernel_as="i0e"),
    OSCILLATING("j0 bessel_j0", sp.j0, partial(mp.besselj, 0)),
    OSCILLATING("j1 bessel_j1", sp.j1, partial(mp.besselj, 1), same_kernel_as="j0"),
    OSCILLATING("spherical_bessel_j0", lambda x: np.where(x == 0, 1, np.sin(x) / x), mp.sinc),
    OSCILLATING("y0 bessel_y0", sp.y0, partial(mp.bessely, 0), domain=POSITIVE),
    OSCILLATING("y1 bessel_y1", sp.y1, partial(mp.bessely, 1), domain=POSITIVE, same_kernel_as="y0"),
    SECOND_KIND("k0 bessel_k0 modified_bessel_k0", sp.k0, partial(mp.besselk, 0)),
    SECOND_KIND("k1 bessel_k1 modified_bessel_k1", sp.k1, partial(mp.besselk, 1), same_kernel_as="k0"),
    SECOND_KIND("k0e bessel_k0e scaled_modified_bessel_k0", sp.k0e, partial(_scaled_k, 0), robust=True),
    SECOND_KIND(
        "k1e bessel_k1e scaled_modified_bessel_k1", sp.k1e, partial(_scaled_k, 1), robust=True, same_kernel_as="k0e"
    ),
    # Its oscillations fade slowly, and floats far below zero are whole periods apart.
    SPECIAL("airy_ai", lambda x: sp.airy(x)[0], mp.airyai, domain=Domain(-8, 8, bounds=(-1e3, 1e3))),
    SPECIAL("spence", sp.spence, lambda x: mp.polylog(2, 1 - x).real if x >= 0 else mp.nan, domain=POSITIVE),
    SPECIAL(
        "expi expint",
        sp.expi,
        mp.ei,
        domain=POSITIVE,
        rules=(
            Rule(
                "positive-arguments-only",
                "TensorFlow defines the exponential integral for positive numbers only.",
                "docstring of tf.math.special.expint",
                lambda e: e.args["x"] <= 0,
                "tensorflow.*",
                allows=lambda e: ~np.isfinite(e.actual),
            ),
        ),
    ),
    SPECIAL("exp1", sp.exp1, mp.e1, domain=POSITIVE, same_kernel_as="expi"),
    SPECIAL(
        "dawsn", sp.dawsn, lambda x: 1 / (2 * x) if abs(x) > _HUGE else mp.erfi(x) * mp.exp(-x * x) * mp.sqrt(mp.pi) / 2
    ),
    FRESNEL(
        "fresnel_sin",
        lambda x: sp.fresnel(x)[0],
        lambda x: mp.fresnels(max(min(x, _HUGE**2), -(_HUGE**2))),
        recipes=(Recipe("jax.scipy.special.fresnel", "It gives both integrals.", outputs="out[:1]"),),
    ),
    FRESNEL(
        "fresnel_cos",
        lambda x: sp.fresnel(x)[1],
        lambda x: mp.fresnelc(max(min(x, _HUGE**2), -(_HUGE**2))),
        recipes=(Recipe("jax.scipy.special.fresnel", "It gives both integrals.", outputs="out[1:]"),),
        same_kernel_as="fresnel_sin",
    ),
    SPECIAL("entr", sp.entr, lambda x: -x * mp.log(x) if x > 0 else sp.entr(float(x)), domain=POSITIVE),
    SPECIAL_BINARY(
        "rel_entr",
        sp.rel_entr,
        lambda x, y: x * mp.log(x / y) if x > 0 and y > 0 else sp.rel_entr(float(x), float(y)),
        dtypes=FLOATS,
        domain=POSITIVE,
        nonfinite="unspecified",
        spellings={"x": "p", "y": "q"},
        rules=(EXTREME_TERMS,),
    ),
    ZERO_WINS(
        "xlogy",
        lambda x, y: np.where((x == 0) & ~np.isnan(y), 0, x * np.log(y)),
        lambda x, y: x and x * mp.log(y),
        domains={"y": POSITIVE},
    ),
    ZERO_WINS(
        "xlog1py",
        lambda x, y: np.where((x == 0) & ~np.isnan(y), 0, x * np.log1p(y)),
        lambda x, y: x and x * mp.log1p(y),
        domains={"y": Domain(-0.9, 8, edges=(-1,))},
        same_kernel_as="xlogy",
    ),
    ZERO_WINS("xdivy", lambda x, y: np.where(x == 0, 0, x / y), lambda x, y: x and x / y, domains={"y": POSITIVE}),
]
