"""Continuous distributions on the whole real line."""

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
from opjury.catalog.drawing import Domain

_PI = 4 * np.arctan(np.longdouble(1))
_LOCATED = {"loc": LOCATION, "scale": SCALE}
_LINE = Domain(-3, 3)

NORMAL = Continuous(
    "normal",
    _LOCATED,
    _LINE,
    (
        Form(JAX, "norm", f"{DENSITY} {TAILS} ppf"),
        Form(TORCH, "Normal", "logpdf cdf ppf entropy"),
        Form(PADDLE, "Normal", f"{DENSITY} entropy", members={"pdf": "probs"}),
        Form(TENSORFLOW, "Normal", f"{DENSITY} {TAILS} ppf entropy"),
        Form(MINDSPORE, "Normal", f"{DENSITY} {TAILS} entropy"),
        Form(CHAINER, "Normal", f"{DENSITY} {TAILS} ppf entropy"),
    ),
)
LAPLACE = Continuous(
    "laplace",
    _LOCATED,
    _LINE,
    (
        Form(JAX, "laplace", f"{DENSITY} cdf"),
        Form(TORCH, "Laplace", "logpdf cdf ppf entropy variance"),
        Form(PADDLE, "Laplace", f"{DENSITY} cdf ppf entropy variance"),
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
        Form(JAX, "cauchy", f"{DENSITY} {TAILS} ppf"),
        Form(TORCH, "Cauchy", "logpdf cdf ppf entropy"),
        Form(PADDLE, "Cauchy", f"{DENSITY} cdf entropy"),
        Form(MINDSPORE, "Cauchy", f"{DENSITY} {TAILS} entropy"),
        Form(CHAINER, "Cauchy", "logpdf cdf ppf entropy"),
    ),
)
LOGISTIC = Continuous(
    "logistic",
    _LOCATED,
    _LINE,
    (Form(JAX, "logistic", f"{DENSITY} cdf sf"), Form(MINDSPORE, "Logistic", f"{DENSITY} cdf sf")),
)
GUMBEL = Continuous(
    "gumbel",
    # The left tail falls so fast that ordinary points have to stay near the mode.
    {"loc": Domain(-1, 1, bounds=LOCATION.bounds), "scale": Domain(1, 3, bounds=SCALE.bounds)},
    Domain(-1, 4),
    (
        Form(JAX, "gumbel_r", f"{DENSITY} {TAILS} ppf"),
        Form(TORCH, "Gumbel", "logpdf cdf ppf entropy mean variance"),
        Form(PADDLE, "Gumbel", f"{DENSITY} cdf entropy mean variance"),
        Form(MINDSPORE, "Gumbel", f"{DENSITY} {TAILS} entropy mean variance"),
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
    *GUMBEL.density(lambda x, loc, scale: (loc - x) / scale + _gumbel_logcdf(x, loc, scale) - np.log(scale)),
    *GUMBEL.tail("cdf", lambda x, loc, scale: np.exp(_gumbel_logcdf(x, loc, scale)), log=_gumbel_logcdf),
    *GUMBEL.tail("sf", lambda x, loc, scale: -np.expm1(_gumbel_logcdf(x, loc, scale))),
    GUMBEL.quantile(lambda x, loc, scale: loc - scale * np.log(-np.log(x))),
    GUMBEL("entropy", lambda loc, scale: np.log(scale) + 1 + np.euler_gamma, floor=1),
    GUMBEL("mean", lambda loc, scale: loc + scale * np.euler_gamma, floor=1),
    GUMBEL("variance", lambda loc, scale: (_PI * scale) ** 2 / 6),
    *STUDENT.density(_student_logpdf, floor=4),
    STUDENT("entropy", _student_entropy, floor=4),
    STUDENT("variance", _student_variance),
]
