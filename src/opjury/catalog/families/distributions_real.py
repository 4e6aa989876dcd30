"""Continuous distributions on the whole real line."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.special as sp

from opjury.catalog.distributions import (
    CHAINER,
    DENSITY,
    JAX,
    LOCATION,
    MINDSPORE,
    PADDLE,
    SCALE,
    TAILS,
    TENSORFLOW,
    TORCH,
    Continuous,
    Form,
)
from opjury.catalog.drawing import Domain, between
from opjury.catalog.operation import Operation, Recipe, arguments

_PI = 4 * np.arctan(np.longdouble(1))
_LOCATED = {"loc": LOCATION, "scale": SCALE}
_LINE = Domain(-3, 3)

NORMAL = Continuous(
    "normal",
    _LOCATED,
    _LINE,
    (
        Form(JAX, "norm", f"{DENSITY} {TAILS} ppf isf"),
        Form(TORCH, "Normal", "logpdf cdf ppf entropy kl"),
        Form(PADDLE, "Normal", f"{DENSITY} entropy kl", members={"pdf": "probs"}),
        Form(TENSORFLOW, "Normal", f"{DENSITY} {TAILS} ppf entropy kl"),
        Form(MINDSPORE, "Normal", f"{DENSITY} {TAILS} entropy kl"),
        Form(CHAINER, "Normal", f"{DENSITY} {TAILS} ppf entropy"),
    ),
)
LAPLACE = Continuous(
    "laplace",
    _LOCATED,
    _LINE,
    (
        Form(JAX, "laplace", f"{DENSITY} cdf"),
        Form(TORCH, "Laplace", "logpdf cdf ppf entropy variance kl"),
        Form(PADDLE, "Laplace", f"{DENSITY} cdf ppf entropy variance kl"),
        Form(TENSORFLOW, "Laplace", f"{DENSITY} cdf entropy variance"),
        Form(MINDSPORE, "Laplace", DENSITY),
        Form(CHAINER, "Laplace", f"{DENSITY} cdf ppf entropy variance"),
    ),
)
CAUCHY = Continuous(
    "cauchy",
    _LOCATED,
    _LINE,
    (
        Form(JAX, "cauchy", f"{DENSITY} {TAILS} ppf isf"),
        Form(TORCH, "Cauchy", "logpdf cdf ppf entropy kl"),
        Form(PADDLE, "Cauchy", f"{DENSITY} cdf entropy kl"),
        Form(MINDSPORE, "Cauchy", f"{DENSITY} {TAILS} entropy kl"),
        Form(CHAINER, "Cauchy", "logpdf cdf ppf entropy"),
    ),
)
LOGISTIC = Continuous(
    "logistic",
    _LOCATED,
    _LINE,
    (Form(JAX, "logistic", f"{DENSITY} cdf sf ppf isf"), Form(MINDSPORE, "Logistic", f"{DENSITY} cdf sf")),
)
GUMBEL = Continuous(
    "gumbel",
    # The left tail falls so fast that ordinary points have to stay near the mode.
    {"loc": Domain(-1, 1, bounds=LOCATION.bounds), "scale": Domain(1, 3, bounds=SCALE.bounds)},
    Domain(-1, 4),
    (
        Form(JAX, "gumbel_r", f"{DENSITY} {TAILS} ppf"),
        Form(TORCH, "Gumbel", "logpdf cdf ppf entropy mean variance kl"),
        Form(PADDLE, "Gumbel", f"{DENSITY} cdf entropy mean variance"),
        Form(MINDSPORE, "Gumbel", f"{DENSITY} {TAILS} entropy mean variance kl"),
        Form(CHAINER, "Gumbel", "logpdf entropy mean variance"),
    ),
)
STUDENT = Continuous(
    "student_t",
    {"df": Domain(2.5, 8, edges=(1, 2), bounds=(0.25, 40)), **_LOCATED},
    _LINE,
    (
        Form(JAX, "t", DENSITY),
        Form(TORCH, "StudentT", "logpdf entropy variance"),
        Form(PADDLE, "StudentT", f"{DENSITY} entropy variance"),
        Form(TENSORFLOW, "StudentT", f"{DENSITY} entropy variance"),
        Form(MINDSPORE, "StudentT", DENSITY),
    ),
)
GENERALISED_NORMAL = Continuous(
    "generalised_normal",
    {"beta": Domain(1, 3, edges=(1, 2), bounds=(0.5, 8))},
    Domain(-2, 2),
    (Form(JAX, "gennorm", "logpdf cdf"),),
)
TRUNCATED_NORMAL = Continuous(
    "truncated_normal",
    # The ends count in standard deviations, and ordinary points lie between them.
    {
        "a": Domain(-3, -2, bounds=(-8, -0.25)),
        "b": Domain(2, 3, bounds=(0.25, 8)),
        "loc": between(-0.5, 0.5),
        "scale": Domain(1, 3, bounds=SCALE.bounds),
    },
    Domain(-1, 1, bounds=(-1e4, 1e4)),
    (Form(JAX, "truncnorm", f"logpdf {TAILS}"),),
)


def _mirrored(quantity: str) -> Recipe:
    return Recipe(
        f"{JAX}.gumbel_l.{quantity}",
        "It is the mirror image of this distribution, so its two tails change places.",
        call=lambda x, loc, scale: arguments(np.asarray(-x), np.asarray(-loc), scale),
    )


def _with_mirror_images(records: list[Operation], *quantities: str) -> list[Operation]:
    pairs = zip(records, quantities, strict=True)
    return [replace(record, recipes=(*record.recipes, _mirrored(quantity))) for record, quantity in pairs]


def normal_divergence(loc: Any, scale: Any, other_loc: Any, other_scale: Any) -> Any:
    return np.log(other_scale / scale) + ((scale**2 + (loc - other_loc) ** 2) / other_scale**2 - 1) / 2


def _laplace_divergence(loc: Any, scale: Any, other_loc: Any, other_scale: Any) -> Any:
    apart = np.abs(loc - other_loc)
    return np.log(other_scale / scale) + (apart + scale * np.exp(-apart / scale)) / other_scale - 1


def _cauchy_divergence(loc: Any, scale: Any, other_loc: Any, other_scale: Any) -> Any:
    return np.log1p(((scale - other_scale) ** 2 + (loc - other_loc) ** 2) / (4 * scale * other_scale))


def _gumbel_divergence(loc: Any, scale: Any, other_loc: Any, other_scale: Any) -> Any:
    ratio, apart = scale / other_scale, (loc - other_loc) / other_scale
    return np.euler_gamma * (ratio - 1) - np.log(ratio) + apart + np.expm1(sp.gammaln(1 + ratio) - apart)


def _generalised_cdf(x: Any, beta: Any) -> Any:
    return (1 + np.sign(x) * sp.gammainc(1 / beta, np.abs(x) ** beta)) / 2


def _truncated_logpdf(x: Any, a: Any, b: Any, loc: Any, scale: Any) -> Any:
    z = (x - loc) / scale
    inside = -(z**2) / 2 - np.log(scale * np.sqrt(2 * _PI) * (sp.ndtr(b) - sp.ndtr(a)))
    return np.where((a <= z) & (z <= b), inside, -np.inf)


def _truncated_cdf(x: Any, a: Any, b: Any, loc: Any, scale: Any) -> Any:
    return (sp.ndtr(np.clip((x - loc) / scale, a, b)) - sp.ndtr(a)) / (sp.ndtr(b) - sp.ndtr(a))


def _off_the_cuts(x: Any, a: Any, b: Any, loc: Any, scale: Any) -> Any:
    """Rounding decides on which side of an end a point falls."""
    return np.minimum(np.abs((x - loc) / scale - a), np.abs((x - loc) / scale - b)) > 1e-4


def _laplace_cdf(x: Any, loc: Any, scale: Any) -> Any:
    tail = np.exp(-np.abs(x - loc) / scale) / 2
    return np.where(x < loc, tail, 1 - tail)


def _laplace_ppf(x: Any, loc: Any, scale: Any) -> Any:
    return loc + scale * np.where(x < 0.5, np.log(2 * x), -np.log(2 * (1 - x)))


def _cauchy_ppf(x: Any, loc: Any, scale: Any) -> Any:
    return loc + scale * np.where(x < 0.5, -1, 1) / np.tan(_PI * np.abs(np.minimum(x, 1 - x)))


def _logistic_logpdf(x: Any, loc: Any, scale: Any) -> Any:
    distance = np.abs(x - loc) / scale
    return -distance - 2 * np.log1p(np.exp(-distance)) - np.log(scale)


def _gumbel_logcdf(x: Any, loc: Any, scale: Any) -> Any:
    return -np.exp((loc - x) / scale)


def _student_log_normaliser(df: Any, scale: Any) -> Any:
    return np.log(scale * np.sqrt(df)) + sp.betaln(df / 2, 0.5)


def _student_logpdf(x: Any, df: Any, loc: Any, scale: Any) -> Any:
    return -(df + 1) * np.log(np.hypot(1, (x - loc) / scale / np.sqrt(df))) - _student_log_normaliser(df, scale)


def _student_entropy(df: Any, loc: Any, scale: Any) -> Any:
    return (df + 1) / 2 * (sp.digamma((df + 1) / 2) - sp.digamma(df / 2)) + _student_log_normaliser(df, scale)


def _student_variance(df: Any, loc: Any, scale: Any) -> Any:
    return np.select([df > 2, df > 1], [scale**2 * df / (df - 2), np.inf], np.nan)


OPERATIONS = [
    *NORMAL.density(lambda x, loc, scale: -(((x - loc) / scale) ** 2) / 2 - np.log(scale * np.sqrt(2 * _PI))),
    *NORMAL.tail(
        "cdf",
        lambda x, loc, scale: sp.ndtr((x - loc) / scale),
        log=lambda x, loc, scale: sp.log_ndtr((x - loc) / scale),
        fallbacks="mindspore.*",
    ),
    *NORMAL.tail(
        "sf",
        lambda x, loc, scale: sp.ndtr((loc - x) / scale),
        log=lambda x, loc, scale: sp.log_ndtr((loc - x) / scale),
        fallbacks="mindspore.*",
    ),
    NORMAL.quantile(lambda x, loc, scale: loc + scale * sp.ndtri(x)),
    NORMAL("entropy", lambda loc, scale: 0.5 + np.log(scale * np.sqrt(2 * _PI)), floor=1),
    *LAPLACE.density(lambda x, loc, scale: -np.abs(x - loc) / scale - np.log(2 * scale)),
    *LAPLACE.tail("cdf", _laplace_cdf),
    LAPLACE.quantile(_laplace_ppf),
    LAPLACE("entropy", lambda loc, scale: 1 + np.log(2 * scale), floor=1),
    LAPLACE("variance", lambda loc, scale: 2 * scale**2),
    *CAUCHY.density(lambda x, loc, scale: np.log(scale / _PI) - 2 * np.log(np.hypot(x - loc, scale))),
    *CAUCHY.tail("cdf", lambda x, loc, scale: np.arctan2(scale, loc - x) / _PI),
    *CAUCHY.tail("sf", lambda x, loc, scale: np.arctan2(scale, x - loc) / _PI),
    CAUCHY.quantile(_cauchy_ppf),
    CAUCHY("entropy", lambda loc, scale: np.log(4 * _PI * scale), floor=1),
    *LOGISTIC.density(_logistic_logpdf),
    *LOGISTIC.tail("cdf", lambda x, loc, scale: sp.expit((x - loc) / scale)),
    *LOGISTIC.tail("sf", lambda x, loc, scale: sp.expit((loc - x) / scale)),
    *_with_mirror_images(
        GUMBEL.density(lambda x, loc, scale: (loc - x) / scale + _gumbel_logcdf(x, loc, scale) - np.log(scale)),
        "logpdf",
        "pdf",
    ),
    *_with_mirror_images(
        GUMBEL.tail("cdf", lambda x, loc, scale: np.exp(_gumbel_logcdf(x, loc, scale)), log=_gumbel_logcdf),
        "sf",
        "logsf",
    ),
    *_with_mirror_images(
        GUMBEL.tail("sf", lambda x, loc, scale: -np.expm1(_gumbel_logcdf(x, loc, scale))), "cdf", "logcdf"
    ),
    GUMBEL.quantile(lambda x, loc, scale: loc - scale * np.log(-np.log(x))),
    GUMBEL("entropy", lambda loc, scale: np.log(scale) + 1 + np.euler_gamma, floor=1),
    GUMBEL("mean", lambda loc, scale: loc + scale * np.euler_gamma, floor=1),
    GUMBEL("variance", lambda loc, scale: (_PI * scale) ** 2 / 6),
    *STUDENT.density(_student_logpdf, floor=4),
    STUDENT("entropy", _student_entropy, floor=4),
    STUDENT("variance", _student_variance),
    NORMAL.quantile(lambda x, loc, scale: loc - scale * sp.ndtri(x), "isf"),
    # Within a rounding error of the level 0, a quantile of any size is that of a neighbouring level.
    CAUCHY.quantile(
        lambda x, loc, scale: -_cauchy_ppf(x, -loc, scale), "isf", defined=lambda x, **_: (x == 0) | (x > 1e-6)
    ),
    LOGISTIC.quantile(lambda x, loc, scale: loc + scale * sp.logit(x)),
    LOGISTIC.quantile(lambda x, loc, scale: loc - scale * sp.logit(x), "isf"),
    NORMAL.divergence(normal_divergence),
    LAPLACE.divergence(_laplace_divergence),
    CAUCHY.divergence(_cauchy_divergence),
    GUMBEL.divergence(_gumbel_divergence, floor=4),
    *GENERALISED_NORMAL.density(lambda x, beta: np.log(beta / 2) - sp.gammaln(1 / beta) - np.abs(x) ** beta),
    *GENERALISED_NORMAL.tail("cdf", _generalised_cdf),
    *TRUNCATED_NORMAL.density(_truncated_logpdf, defined=_off_the_cuts),
    *TRUNCATED_NORMAL.tail("cdf", _truncated_cdf, defined=_off_the_cuts),
    *TRUNCATED_NORMAL.tail(
        "sf", lambda x, a, b, loc, scale: _truncated_cdf(-x, -b, -a, -loc, scale), defined=_off_the_cuts
    ),
]
