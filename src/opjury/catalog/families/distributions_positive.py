"""Continuous distributions on a half-line."""

from typing import Any

import mpmath as mp
import numpy as np
import scipy.special as sp

from opjury.catalog.distributions import (
    CHAINER,
    CONCENTRATION,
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
from opjury.catalog.operation import arguments
from opjury.oracles.rules import Rule

_POSITIVE = Domain(0.1, 4, bounds=(1e-300, np.inf))
_NON_NEGATIVE = Domain(0.1, 4, edges=(0,), bounds=(0, np.inf))
_OPEN_AT_ZERO = Rule(
    "open-support",
    "The density is documented for positive points only.",
    "the docstring of each library's Gamma, and the `support` of Chainer's",
    lambda e: e.args["x"] == 0,
    "paddle.* tensorflow.* mindspore.* chainer.*",
    allows=lambda e: e.collapsed,
)


def _reciprocal(rate: np.ndarray) -> np.ndarray:
    return np.asarray(1 / rate)  # NumPy would make a scalar of a tensor with no axes


LOG_NORMAL = Continuous(
    "lognormal",
    {"loc": LOCATION, "scale": Domain(0.5, 1.5, bounds=(0.125, 4))},
    _POSITIVE,
    (
        Form(TORCH, "LogNormal", "logpdf cdf entropy mean variance mode"),
        Form(PADDLE, "LogNormal", f"{DENSITY} entropy mean variance", members={"pdf": "probs"}),
        Form(MINDSPORE, "LogNormal", f"{DENSITY} cdf entropy mean variance mode"),
        Form(CHAINER, "LogNormal", "logpdf entropy mean variance"),
    ),
)
HALF_NORMAL = Continuous(
    "half_normal",
    {"scale": SCALE},
    _NON_NEGATIVE,
    (
        Form(TORCH, "HalfNormal", "logpdf"),
        Form(MINDSPORE, "HalfNormal", "logpdf", lambda scale: arguments(np.zeros_like(scale), scale)),
    ),
)
EXPONENTIAL = Continuous(
    "exponential",
    {"rate": SCALE},
    _NON_NEGATIVE,
    (
        Form(JAX, "expon", f"{DENSITY} {TAILS} ppf", lambda rate: arguments(scale=_reciprocal(rate))),
        Form(TORCH, "Exponential", "logpdf cdf ppf entropy"),
        Form(PADDLE, "Exponential", f"{DENSITY} cdf ppf entropy"),
        Form(TENSORFLOW, "Exponential", f"{DENSITY} {TAILS} entropy"),
        Form(MINDSPORE, "Exponential", f"{DENSITY} {TAILS} entropy"),
        Form(CHAINER, "Exponential", "logpdf cdf ppf entropy"),
    ),
)
GAMMA = Continuous(
    "gamma",
    {"a": CONCENTRATION, "rate": SCALE},
    _NON_NEGATIVE,
    (
        Form(JAX, "gamma", f"{DENSITY} {TAILS}", lambda a, rate: arguments(a, scale=_reciprocal(rate))),
        Form(TORCH, "Gamma", "logpdf cdf entropy variance mode"),
        Form(PADDLE, "Gamma", f"{DENSITY} entropy variance"),
        Form(TENSORFLOW, "Gamma", f"{DENSITY} {TAILS} entropy variance mode"),
        Form(MINDSPORE, "Gamma", f"{DENSITY} {TAILS} entropy variance mode"),
        Form(CHAINER, "Gamma", "logpdf entropy variance", lambda a, rate: arguments(a, _reciprocal(rate))),
    ),
)
CHI_SQUARED = Continuous(
    "chi2",
    {"df": Domain(1, 8, bounds=(0.25, 40))},
    _NON_NEGATIVE,
    (
        Form(JAX, "chi2", f"{DENSITY} cdf"),
        Form(TORCH, "Chi2", "logpdf cdf entropy"),
        Form(PADDLE, "Chi2", f"{DENSITY} entropy"),
        Form(CHAINER, "Chisquare", "logpdf entropy"),
    ),
)
PARETO = Continuous(
    "pareto",
    # The support starts at the scale, so no point is below any scale.
    {"scale": between(0.25, 1), "a": Domain(2.5, 6, edges=(1, 2), bounds=(0.5, 20))},
    Domain(1, 4, bounds=(1, np.inf)),
    (
        Form(JAX, "pareto", "logpdf cdf ppf", lambda scale, a: arguments(a, scale=scale)),
        Form(TORCH, "Pareto", "logpdf cdf ppf entropy mean variance"),
        Form(CHAINER, "Pareto", "logpdf entropy mean variance"),
    ),
)


def _normal_logpdf(x: Any, loc: Any, scale: Any) -> Any:
    return -(((x - loc) / scale) ** 2) / 2 - np.log(scale * np.sqrt(2 * np.pi))


def _gamma_logpdf(x: Any, a: Any, rate: Any) -> Any:
    return sp.xlogy(a - 1, x) - rate * x + a * np.log(rate) - sp.gammaln(a)


def _gamma_entropy(a: Any, rate: Any) -> Any:
    return a + sp.gammaln(a) + (1 - a) * sp.digamma(a) - np.log(rate)


OPERATIONS = [
    *LOG_NORMAL.density(lambda x, loc, scale: _normal_logpdf(np.log(x), loc, scale) - np.log(x)),
    *LOG_NORMAL.tail("cdf", lambda x, loc, scale: sp.ndtr((np.log(x) - loc) / scale)),
    LOG_NORMAL("entropy", lambda loc, scale: loc + 0.5 + np.log(scale * np.sqrt(2 * np.pi)), floor=1),
    LOG_NORMAL("mean", lambda loc, scale: np.exp(loc + scale**2 / 2)),
    LOG_NORMAL("variance", lambda loc, scale: np.expm1(scale**2) * np.exp(2 * loc + scale**2)),
    LOG_NORMAL("mode", lambda loc, scale: np.exp(loc - scale**2)),
    *HALF_NORMAL.density(lambda x, scale: _normal_logpdf(x, 0, scale) + np.log(2)),
    *EXPONENTIAL.density(lambda x, rate: np.log(rate) - rate * x),
    *EXPONENTIAL.tail("cdf", lambda x, rate: -np.expm1(-rate * x)),
    *EXPONENTIAL.tail("sf", lambda x, rate: np.exp(-rate * x), log=lambda x, rate: -rate * x),
    EXPONENTIAL.quantile(lambda x, rate: -np.log1p(-x) / rate),
    EXPONENTIAL("entropy", lambda rate: 1 - np.log(rate), floor=1),
    *GAMMA.density(_gamma_logpdf, floor=4, rules=(_OPEN_AT_ZERO,)),
    *GAMMA.tail(
        "cdf",
        lambda x, a, rate: sp.gammainc(a, rate * x),
        lambda x, a, rate: mp.gammainc(a, 0, rate * x, regularized=True),
    ),
    *GAMMA.tail(
        "sf",
        lambda x, a, rate: sp.gammaincc(a, rate * x),
        lambda x, a, rate: mp.gammainc(a, rate * x, regularized=True),
    ),
    GAMMA("entropy", _gamma_entropy, floor=4),
    GAMMA("variance", lambda a, rate: a / rate**2),
    # Where the density has no peak inside the support, some libraries give its end and others NaN.
    GAMMA("mode", lambda a, rate: np.where(a > 1, (a - 1) / rate, np.nan)),
    # PyTorch and Paddle make this a subclass of the gamma distribution.
    *CHI_SQUARED.density(
        lambda x, df: _gamma_logpdf(x, df / 2, 0.5), floor=4, rules=(_OPEN_AT_ZERO,), same_kernel_as="gamma_logpdf"
    ),
    *CHI_SQUARED.tail(
        "cdf",
        lambda x, df: sp.gammainc(df / 2, x / 2),
        lambda x, df: mp.gammainc(df / 2, 0, x / 2, regularized=True),
        same_kernel_as="gamma_cdf",
    ),
    CHI_SQUARED("entropy", lambda df: _gamma_entropy(df / 2, 0.5), floor=4, same_kernel_as="gamma_entropy"),
    *PARETO.density(lambda x, scale, a: np.log(a / x) + a * np.log(scale / x)),
    *PARETO.tail("cdf", lambda x, scale, a: -np.expm1(a * np.log(scale / x))),
    PARETO.quantile(lambda x, scale, a: scale * np.exp(-np.log1p(-x) / a)),
    PARETO("entropy", lambda scale, a: np.log(scale / a) + 1 + 1 / a, floor=1),
    PARETO("mean", lambda scale, a: np.where(a > 1, a * scale / (a - 1), np.inf)),
    PARETO("variance", lambda scale, a: np.where(a > 2, (scale / (a - 1)) ** 2 * a / (a - 2), np.inf)),
]
