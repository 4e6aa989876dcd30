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
from opjury.catalog.families.distributions_real import normal_divergence
from opjury.catalog.operation import arguments
from opjury.oracles.rules import Rule

_POSITIVE = Domain(0.1, 4, bounds=(1e-300, np.inf))
_NON_NEGATIVE = Domain(0.1, 4, edges=(0,), bounds=(0, np.inf))
_MOVED = {"loc": (0.5, -2.0)}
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
        Form(TORCH, "LogNormal", "logpdf cdf entropy mean variance mode kl ppf"),
        Form(PADDLE, "LogNormal", f"{DENSITY} entropy mean variance kl", members={"pdf": "probs"}),
        Form(MINDSPORE, "LogNormal", f"{DENSITY} cdf entropy mean variance mode kl"),
        Form(CHAINER, "LogNormal", "logpdf entropy mean variance"),
    ),
)
HALF_NORMAL = Continuous(
    "half_normal",
    {"scale": SCALE},
    _NON_NEGATIVE,
    (
        Form(TORCH, "HalfNormal", "logpdf cdf ppf"),
        Form(MINDSPORE, "HalfNormal", "logpdf", lambda scale: arguments(np.zeros_like(scale), scale)),
    ),
)
EXPONENTIAL = Continuous(
    "exponential",
    {"rate": SCALE},
    _NON_NEGATIVE,
    (
        Form(JAX, "expon", f"{DENSITY} {TAILS} ppf", lambda rate: arguments(scale=_reciprocal(rate))),
        Form(TORCH, "Exponential", "logpdf cdf ppf entropy kl"),
        Form(PADDLE, "Exponential", f"{DENSITY} cdf ppf entropy kl"),
        Form(TENSORFLOW, "Exponential", f"{DENSITY} {TAILS} entropy"),
        Form(MINDSPORE, "Exponential", f"{DENSITY} {TAILS} entropy kl"),
        Form(CHAINER, "Exponential", "logpdf cdf ppf entropy"),
    ),
    placements=_MOVED,
)
GAMMA = Continuous(
    "gamma",
    {"a": CONCENTRATION, "rate": SCALE},
    _NON_NEGATIVE,
    (
        Form(JAX, "gamma", f"{DENSITY} {TAILS}", lambda a, rate: arguments(a, scale=_reciprocal(rate))),
        Form(TORCH, "Gamma", "logpdf cdf entropy variance mode kl"),
        Form(PADDLE, "Gamma", f"{DENSITY} entropy variance kl"),
        Form(TENSORFLOW, "Gamma", f"{DENSITY} {TAILS} entropy variance mode kl"),
        Form(MINDSPORE, "Gamma", f"{DENSITY} {TAILS} entropy variance mode kl"),
        Form(CHAINER, "Gamma", "logpdf entropy variance", lambda a, rate: arguments(a, _reciprocal(rate))),
    ),
    placements=_MOVED,
)
CHI_SQUARED = Continuous(
    "chi2",
    {"df": Domain(1, 8, bounds=(0.25, 40))},
    _NON_NEGATIVE,
    (
        Form(JAX, "chi2", f"{DENSITY} {TAILS}"),
        Form(TORCH, "Chi2", "logpdf cdf entropy"),
        Form(PADDLE, "Chi2", f"{DENSITY} entropy"),
        Form(CHAINER, "Chisquare", "logpdf entropy"),
    ),
    placements=_MOVED | {"scale": (2.0, 0.25)},
)
PARETO = Continuous(
    "pareto",
    # The support starts at the scale, so no point is below any scale.
    {"scale": between(0.25, 1), "a": Domain(2.5, 6, edges=(1, 2), bounds=(0.5, 20))},
    Domain(1, 4, bounds=(1, np.inf)),
    (
        Form(JAX, "pareto", f"logpdf {TAILS} ppf", lambda scale, a: arguments(a, scale=scale)),
        Form(TORCH, "Pareto", "logpdf cdf ppf entropy mean variance"),
        Form(CHAINER, "Pareto", "logpdf entropy mean variance"),
    ),
    placements={"loc": (-2.0,)},  # which keeps every point inside the support
)
WEIBULL = Continuous(
    "weibull",
    {"scale": SCALE, "k": Domain(0.5, 3, edges=(1,), bounds=(0.25, 8))},
    Domain(0.1, 3, bounds=(0.01, 100)),
    (Form(TORCH, "Weibull", "logpdf cdf entropy"),),
)
INVERSE_GAMMA = Continuous(
    "inverse_gamma",
    {"a": CONCENTRATION, "rate": SCALE},
    Domain(0.25, 4, bounds=(1e-4, 1e4)),
    (Form(TORCH, "InverseGamma", "logpdf"),),
)


def _normal_logpdf(x: Any, loc: Any, scale: Any) -> Any:
    return -(((x - loc) / scale) ** 2) / 2 - np.log(scale * np.sqrt(2 * np.pi))


def _gamma_logpdf(x: Any, a: Any, rate: Any) -> Any:
    return sp.xlogy(a - 1, x) - rate * x + a * np.log(rate) - sp.gammaln(a)


def _gamma_entropy(a: Any, rate: Any) -> Any:
    return a + sp.gammaln(a) + (1 - a) * sp.digamma(a) - np.log(rate)


def _gamma_divergence(a: Any, rate: Any, other_a: Any, other_rate: Any) -> Any:
    shapes = (a - other_a) * sp.digamma(a) - sp.gammaln(a) + sp.gammaln(other_a)
    return shapes + other_a * np.log(rate / other_rate) + a * (other_rate / rate - 1)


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
    *CHI_SQUARED.tail(
        "sf",
        lambda x, df: sp.gammaincc(df / 2, x / 2),
        lambda x, df: mp.gammainc(df / 2, x / 2, regularized=True),
        same_kernel_as="gamma_cdf",
    ),
    *PARETO.tail("sf", lambda x, scale, a: (scale / x) ** a, log=lambda x, scale, a: a * np.log(scale / x)),
    LOG_NORMAL.quantile(lambda x, loc, scale: np.exp(loc + scale * sp.ndtri(x))),
    *HALF_NORMAL.tail("cdf", lambda x, scale: sp.erf(x / scale / np.sqrt(2))),
    HALF_NORMAL.quantile(lambda x, scale: scale * np.sqrt(2) * sp.erfinv(x)),
    *WEIBULL.density(lambda x, scale, k: np.log(k / x) + k * np.log(x / scale) - (x / scale) ** k, floor=4),
    *WEIBULL.tail("cdf", lambda x, scale, k: -np.expm1(-((x / scale) ** k))),
    WEIBULL("entropy", lambda scale, k: np.euler_gamma * (1 - 1 / k) + np.log(scale / k) + 1, floor=1),
    *INVERSE_GAMMA.density(lambda x, a, rate: _gamma_logpdf(1 / x, a, rate) - 2 * np.log(x), floor=4),
    LOG_NORMAL.divergence(normal_divergence, same_kernel_as="normal_kl_divergence"),
    EXPONENTIAL.divergence(lambda rate, other: np.log(rate / other) + other / rate - 1),
    GAMMA.divergence(_gamma_divergence, floor=16),
]
