"""Continuous distributions on an interval or on the circle."""

from typing import Any

import mpmath as mp
import numpy as np
import scipy.special as sp

from opjury.catalog.distributions import (
    CHAINER,
    CONCENTRATION,
    DENSITY,
    JAX,
    MINDSPORE,
    PADDLE,
    TAILS,
    TENSORFLOW,
    TORCH,
    Continuous,
    Form,
)
from opjury.catalog.drawing import Domain, between
from opjury.catalog.operation import arguments
from opjury.oracles.rules import Rule

_UNIT = Domain(0.05, 0.95, edges=(0, 1), bounds=(0, 1))

UNIFORM = Continuous(
    "uniform",
    {"low": between(-4, -1), "high": between(1, 4)},
    # Ordinary points are inside every interval. Outside one, PyTorch raises and the others have a case for it.
    Domain(-1, 1, bounds=(-np.inf, np.inf)),
    (
        Form(JAX, "uniform", f"{DENSITY} cdf ppf", lambda low, high: arguments(low, np.asarray(high - low))),
        Form(TORCH, "Uniform", "logpdf cdf ppf entropy variance"),
        Form(PADDLE, "Uniform", f"{DENSITY} entropy", members={"pdf": "probs"}),
        Form(TENSORFLOW, "Uniform", f"{DENSITY} {TAILS} entropy variance"),
        Form(MINDSPORE, "Uniform", f"{DENSITY} {TAILS} entropy variance"),
        Form(CHAINER, "Uniform", "logpdf cdf ppf entropy variance", arguments),
    ),
)
BETA = Continuous(
    "beta",
    {"a": CONCENTRATION, "b": CONCENTRATION},
    _UNIT,
    (
        Form(JAX, "beta", f"{DENSITY} {TAILS}"),
        Form(TORCH, "Beta", "logpdf entropy mean variance mode kl"),
        Form(PADDLE, "Beta", f"{DENSITY} entropy mean variance kl"),
        Form(TENSORFLOW, "Beta", f"{DENSITY} {TAILS} entropy mean variance mode kl"),
        Form(MINDSPORE, "Beta", f"{DENSITY} entropy mean variance mode kl"),
        Form(CHAINER, "Beta", "logpdf entropy mean variance"),
    ),
    placements={"loc": (0.25,), "scale": (2.0, 0.5)},
    ends=(0, 1),
)
VON_MISES = Continuous(
    "von_mises",
    {"kappa": Domain(0.5, 5, edges=(3.75,), bounds=(0.01, 50))},
    between(-np.pi, np.pi),
    (
        Form(JAX, "vonmises", "logpdf"),
        Form(TORCH, "VonMises", "logpdf variance", lambda kappa: arguments(np.zeros_like(kappa), kappa)),
    ),
)
WRAPPED_CAUCHY = Continuous(
    "wrapped_cauchy", {"c": between(0.05, 0.9)}, between(0, 6.28), (Form(JAX, "wrapcauchy", "logpdf"),)
)
KUMARASWAMY = Continuous(
    "kumaraswamy",
    {"a": Domain(0.5, 3, bounds=(0.25, 4)), "b": Domain(0.5, 3, bounds=(0.25, 4))},
    between(0.05, 0.95),
    (Form(TORCH, "Kumaraswamy", "logpdf"),),
)
CONTINUOUS_BERNOULLI = Continuous(
    "continuous_bernoulli",
    {"p": Domain(0.05, 0.95, edges=(0.499, 0.501), bounds=(0.001, 0.999))},
    _UNIT,
    tuple(Form(each, "ContinuousBernoulli", "logpdf cdf ppf entropy mean variance") for each in (TORCH, PADDLE)),
)

_OPEN_INTERVAL = Rule(
    "open-support",
    "The distribution is documented on the open interval.",
    "the docstring of TensorFlow's Beta",
    lambda e: (e.args["x"] == 0) | (e.args["x"] == 1),
    "tensorflow.*",
    allows=lambda e: e.collapsed,
)
# The error bound leaves an answer that has lost every digit, such as a negative variance, to be reported.
_NEAR_HALF = (
    Rule(
        "near-one-half",
        "The closed forms cancel as the parameter nears 1/2, and between `lims` a short series stands in for them.",
        "the `lims` parameter of ContinuousBernoulli in Paddle's documentation and in PyTorch's signature",
        lambda e: (np.abs(e.args["p"] - 0.5) < 0.1) & (np.abs(e.actual - e.expected) < 0.02),
    ),
)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(20)


def _off_the_ends(x: Any, low: Any, high: Any) -> Any:
    """Libraries differ on which ends belong to the interval, and JAX finds the upper one by a rounded sum."""
    return (x != low) & (np.abs(x - high) > 1e-5)


def _beta_logpdf(x: Any, a: Any, b: Any) -> Any:
    return sp.xlogy(a - 1, x) + sp.xlog1py(b - 1, -x) - sp.betaln(a, b)


def _beta_entropy(a: Any, b: Any) -> Any:
    total = sp.digamma(a + b)
    return sp.betaln(a, b) + (a - 1) * (total - sp.digamma(a)) + (b - 1) * (total - sp.digamma(b))


def _beta_divergence(a: Any, b: Any, other_a: Any, other_b: Any) -> Any:
    total = sp.digamma(a + b)
    mean_logarithms = (a - other_a) * (sp.digamma(a) - total) + (b - other_b) * (sp.digamma(b) - total)
    return sp.betaln(other_a, other_b) - sp.betaln(a, b) + mean_logarithms


def _bernoulli_logpdf(x: Any, p: Any) -> Any:
    """The density is proportional to exp(x logit(p))."""
    return x * sp.logit(p) - np.log(sp.exprel(sp.logit(p)))


def _bernoulli_ppf(x: Any, p: Any) -> Any:
    slope = 2 * np.arctanh(2 * p - 1)
    return np.where(slope == 0, x, np.log1p(x * np.expm1(slope)) / slope)


def _bernoulli_moment(p: Any, order: int) -> Any:
    """By quadrature, which is exact to rounding for so smooth a density and does not cancel near 1/2."""
    points = (_NODES + 1) / 2
    return (points**order * np.exp(_bernoulli_logpdf(points, p[..., None]))) @ _WEIGHTS / 2


OPERATIONS = [
    *UNIFORM.density(
        lambda x, low, high: np.where((low < x) & (x < high), -np.log(high - low), -np.inf), defined=_off_the_ends
    ),
    *UNIFORM.tail("cdf", lambda x, low, high: np.clip((x - low) / (high - low), 0, 1)),
    *UNIFORM.tail("sf", lambda x, low, high: np.clip((high - x) / (high - low), 0, 1)),
    UNIFORM.quantile(lambda x, low, high: low + x * (high - low)),
    UNIFORM("entropy", lambda low, high: np.log(high - low)),
    UNIFORM("variance", lambda low, high: (high - low) ** 2 / 12),
    *BETA.density(_beta_logpdf, floor=4, rules=(_OPEN_INTERVAL,), same_kernel_as="betaln"),
    *BETA.tail("cdf", lambda x, a, b: sp.betainc(a, b, x), lambda x, a, b: mp.betainc(a, b, 0, x, regularized=True)),
    *BETA.tail(
        "sf", lambda x, a, b: sp.betaincc(a, b, x), lambda x, a, b: mp.betainc(b, a, 0, 1 - x, regularized=True)
    ),
    BETA("entropy", _beta_entropy, floor=4),
    BETA("mean", lambda a, b: a / (a + b)),
    BETA("variance", lambda a, b: a * b / (a + b) ** 2 / (a + b + 1)),
    # Where the density has no peak inside the support, some libraries give an end and others NaN.
    BETA("mode", lambda a, b: np.where((a > 1) & (b > 1), (a - 1) / (a + b - 2), np.nan), floor=1),
    *VON_MISES.density(lambda x, kappa: kappa * (np.cos(x) - 1) - np.log(2 * np.pi * sp.i0e(kappa)), floor=4),
    *CONTINUOUS_BERNOULLI.density(_bernoulli_logpdf, rules=_NEAR_HALF),
    *CONTINUOUS_BERNOULLI.tail(
        "cdf", lambda x, p: x * sp.exprel(x * sp.logit(p)) / sp.exprel(sp.logit(p)), rules=_NEAR_HALF
    ),
    CONTINUOUS_BERNOULLI.quantile(_bernoulli_ppf, rules=_NEAR_HALF),
    CONTINUOUS_BERNOULLI(
        "entropy", lambda p: -_bernoulli_logpdf(_bernoulli_moment(p, 1), p), floor=1, rules=_NEAR_HALF
    ),
    CONTINUOUS_BERNOULLI("mean", lambda p: _bernoulli_moment(p, 1), floor=1, rules=_NEAR_HALF),
    CONTINUOUS_BERNOULLI(
        "variance", lambda p: _bernoulli_moment(p, 2) - _bernoulli_moment(p, 1) ** 2, floor=1, rules=_NEAR_HALF
    ),
    BETA.divergence(_beta_divergence, floor=16),
    VON_MISES("variance", lambda kappa: 1 - sp.i1e(kappa) / sp.i0e(kappa), floor=1, same_kernel_as="von_mises_logpdf"),
    *WRAPPED_CAUCHY.density(lambda x, c: np.log((1 - c**2) / (2 * np.pi * (1 + c**2 - 2 * c * np.cos(x))))),
    *KUMARASWAMY.density(lambda x, a, b: np.log(a * b) + (a - 1) * np.log(x) + (b - 1) * np.log1p(-(x**a)), floor=4),
]
