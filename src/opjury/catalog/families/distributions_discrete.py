"""Distributions of counts. A count is a float, as most classes want it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from opjury.catalog.distributions import (
    CHAINER,
    CONCENTRATION,
    JAX,
    MINDSPORE,
    PADDLE,
    TENSORFLOW,
    TORCH,
    Distribution,
    Form,
)
from opjury.catalog.drawing import Domain, Draw, between
from opjury.catalog.operation import Operation, Recipe, arguments
from opjury.oracles.rules import Rule

# Several libraries clamp a probability to epsilon from either end on purpose, and MindSpore refuses the ends.
CHANCE = Domain(0.1, 0.9, edges=(0.5,), bounds=(2.0**-8, 1 - 2.0**-8))
_TRIALS = (5, 12, 1, 20)
_RATE = Domain(0.5, 12, edges=(10,), bounds=(2.0**-6, 30))
_LARGEST_COUNT = 30
# JAX moves a distribution of counts by `loc`.
_MOVED = {"loc": (1, -2)}
# Terms as large as the logarithm of a factorial cancel in every formula of these masses.
FACTORIAL_FLOOR = 16
# The exponential turns the rounding errors of those terms into relative ones.
MASS_FLOOR = 1 / 16


@dataclass(frozen=True)
class Recoded(Form):
    """A form that encodes the point in its own way. `point` takes the logical arguments by keyword."""

    point: Callable[..., Any] = lambda x, **_: x

    def _recoding(self, function: Callable[..., Any], /, **args: Any) -> Any:
        return function(**(args | {"x": self.point(**args)} if "x" in args else args))

    def recipe(self, quantity: str) -> Recipe:
        plain = super().recipe(quantity)
        if plain.then:
            return replace(plain, then=partial(self._recoding, plain.then))
        return replace(plain, call=plain.call and partial(self._recoding, plain.call))


def counts(most: int) -> Domain:
    return Domain(0, min(most, 12), edges=(0, most), bounds=(0, most), repair=np.round)


def _moved(logarithm: Callable[..., Any]) -> Callable[..., Any]:
    """Give a log-mass the option `loc`. The count is rounded, because the oracle nudges every float."""

    def moved(x: Any, loc: int = 0, **parameters: Any) -> Any:
        count = np.round(x) - loc
        return np.where(
            (count < 0) | (count > parameters.get("total_count", np.inf)), -np.inf, logarithm(count, **parameters)
        )

    return moved


def masses(distribution: Distribution, logarithm: Callable[..., Any], floor: float, **fields: Any) -> list[Operation]:
    """The records of the mass and its logarithm."""
    moved = _moved(logarithm)
    return [
        distribution("logpmf", moved, floor=floor, **fields),
        distribution("pmf", lambda x, **a: np.exp(moved(x, **a)), floor=MASS_FLOOR, **fields),
    ]


def spreads(distribution: Distribution, variance: Callable[..., Any], **fields: Any) -> list[Operation]:
    return [
        distribution("variance", variance, **fields),
        distribution("stddev", lambda **a: np.sqrt(variance(**a)), **fields),
    ]


def summed_entropy(logarithm: Callable[..., Any], most: int, like: np.ndarray) -> Any:
    logarithms = logarithm(np.arange(most + 1, dtype=like.dtype).reshape(-1, *[1] * like.ndim))
    return -(np.exp(logarithms) * logarithms).sum(0)


def _by_name(**parameters: Any) -> Any:
    return arguments(**parameters)


def _draw_trials(names: tuple[str, ...], has_point: bool, d: Draw) -> dict[str, Any]:
    """The number of trials is a scalar, because it bounds the point."""
    shape, trials = d.shape(1, 2), d.choice(*_TRIALS)
    point = {"x": d.tensor(shape, counts(trials))} if has_point else {}
    return point | {"total_count": trials} | {name: d.tensor(shape) for name in names}


def _bernoulli_entropy(probs: Any) -> Any:
    return -probs * np.log(probs) - (1 - probs) * np.log1p(-probs)


def _bernoulli_divergence(probs: Any, other: Any) -> Any:
    return probs * np.log(probs / other) + (1 - probs) * (np.log1p(-probs) - np.log1p(-other))


def _log_choose(n: Any, k: Any) -> Any:
    return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)


def binomial_logpmf(x: Any, total_count: Any, probs: Any) -> Any:
    return _log_choose(total_count, x) + x * np.log(probs) + (total_count - x) * np.log1p(-probs)


def _poisson_logpmf(x: Any, rate: Any) -> Any:
    return x * np.log(rate) - rate - special.gammaln(x + 1)


def _negative_binomial_logpmf(x: Any, successes: Any, probs: Any) -> Any:
    return _log_choose(x + successes - 1, x) + successes * np.log(probs) + x * np.log1p(-probs)


def _beta_binomial_logpmf(x: Any, total_count: int, a: Any, b: Any) -> Any:
    return _log_choose(total_count, x) + special.betaln(x + a, total_count - x + b) - special.betaln(a, b)


BERNOULLI = Distribution(
    "bernoulli",
    {"probs": CHANCE},
    counts(1),
    (
        Form(JAX, "bernoulli", "logpmf pmf cdf"),
        Form(TORCH, "Bernoulli", "logpmf entropy variance stddev kl"),
        Form(PADDLE, "Bernoulli", "logpmf pmf cdf entropy variance kl"),
        Form(TENSORFLOW, "Bernoulli", "logpmf pmf entropy variance stddev kl", _by_name),
        Form(MINDSPORE, "Bernoulli", "logpmf pmf cdf entropy variance stddev kl"),
        Form(CHAINER, "Bernoulli", "logpmf pmf entropy variance stddev"),
    ),
)
BINOMIAL = Distribution(
    "binomial",
    {"probs": CHANCE},
    Domain(),
    (
        Form(JAX, "binom", "logpmf pmf"),
        Form(TORCH, "Binomial", "logpmf entropy variance"),
        Form(PADDLE, "Binomial", "logpmf pmf entropy variance"),
    ),
)
POISSON = Distribution(
    "poisson",
    {"rate": _RATE},
    counts(_LARGEST_COUNT),
    (
        Form(JAX, "poisson", "logpmf pmf cdf entropy"),
        Form(TORCH, "Poisson", "logpmf kl"),
        Form(PADDLE, "Poisson", "logpmf pmf entropy kl"),
        Form(MINDSPORE, "Poisson", "logpmf pmf cdf"),
        Form(CHAINER, "Poisson", "logpmf"),
    ),
)
# The number of failures. JAX and Chainer count the success too.
GEOMETRIC = Distribution(
    "geometric",
    {"probs": CHANCE},
    counts(12),
    (
        Form(JAX, "geom", "logpmf pmf", lambda probs: arguments(probs, loc=-1)),
        Form(TORCH, "Geometric", "logpmf entropy mean variance stddev kl"),
        Form(
            PADDLE,
            "Geometric",
            "logpmf pmf cdf entropy mean variance stddev kl",
            members={"logpmf": "log_pmf", "pmf": "pmf"},
        ),
        Form(MINDSPORE, "Geometric", "logpmf pmf cdf entropy mean variance stddev kl"),
        Recoded(CHAINER, "Geometric", "logpmf variance", point=lambda x, **_: x + 1),
    ),
)
# The number of failures before the last success. PyTorch exchanges the two words.
NEGATIVE_BINOMIAL = Distribution(
    "negative_binomial",
    {"successes": CONCENTRATION, "probs": CHANCE},
    counts(_LARGEST_COUNT),
    (
        Form(JAX, "nbinom", "logpmf"),
        Form(TORCH, "NegativeBinomial", "logpmf", lambda successes, probs: arguments(successes, 1 - probs)),
    ),
)
BETA_BINOMIAL = Distribution(
    "beta_binomial",
    {"a": CONCENTRATION, "b": CONCENTRATION},
    Domain(),
    (
        Form(JAX, "betabinom", "logpmf pmf"),
        Recoded(
            TENSORFLOW,
            "DirichletMultinomial",
            "logpmf pmf",
            lambda total_count, a, b: arguments(np.array(total_count, a.dtype), np.stack([a, b], -1)),
            point=lambda x, total_count, **_: np.stack([x, total_count - x], -1),
        ),
    ),
)
_BINOMIAL_STATISTIC = partial(_draw_trials, ("probs",), False)

OPERATIONS = [
    *masses(
        BERNOULLI,
        lambda x, probs: np.select([x == 1, x == 0], [np.log(probs), np.log1p(-probs)], -np.inf),
        1,
        options=_MOVED,
    ),
    BERNOULLI(
        "cdf",
        lambda x, probs: np.select([x < 0, x < 1], [0 * probs, 1 - probs], 1),
        domain=between(-2, 3, edges=(0, 1)),
    ),
    BERNOULLI("entropy", _bernoulli_entropy, floor=1),
    *spreads(BERNOULLI, lambda probs: probs * (1 - probs)),
    *masses(BINOMIAL, binomial_logpmf, FACTORIAL_FLOOR, draw=partial(_draw_trials, ("probs",), True), options=_MOVED),
    BINOMIAL(
        "entropy",
        lambda total_count, probs: summed_entropy(lambda k: binomial_logpmf(k, total_count, probs), total_count, probs),
        draw=_BINOMIAL_STATISTIC,
        floor=4,
    ),
    BINOMIAL("variance", lambda total_count, probs: total_count * probs * (1 - probs), draw=_BINOMIAL_STATISTIC),
    *masses(POISSON, _poisson_logpmf, FACTORIAL_FLOOR, options=_MOVED),
    POISSON(
        "cdf",
        lambda x, rate, loc=0: special.gammaincc(np.maximum(np.round(x) - loc + 1, 0), rate),
        floor=1,
        options=_MOVED,
    ),
    POISSON(
        "entropy",
        lambda rate: summed_entropy(lambda k: _poisson_logpmf(k, rate), 100, rate),
        floor=4,
        rules=(
            Rule(
                "truncated-sum",
                "The sum is truncated, and documented to be right to a relative error of 1e-5.",
                "docstring of jax.scipy.stats.poisson.entropy",
                lambda e: np.abs(e.actual - e.expected) < 1e-5 * np.abs(e.expected),
                "jax.*",
            ),
        ),
    ),
    *masses(GEOMETRIC, lambda x, probs: x * np.log1p(-probs) + np.log(probs), 1),
    GEOMETRIC("cdf", lambda x, probs: -np.expm1((np.round(x) + 1) * np.log1p(-probs)), floor=1),
    GEOMETRIC("entropy", lambda probs: _bernoulli_entropy(probs) / probs, floor=1),
    GEOMETRIC("mean", lambda probs: (1 - probs) / probs),
    *spreads(GEOMETRIC, lambda probs: (1 - probs) / probs**2),
    NEGATIVE_BINOMIAL("logpmf", _moved(_negative_binomial_logpmf), floor=FACTORIAL_FLOOR, options=_MOVED),
    *masses(
        BETA_BINOMIAL,
        _beta_binomial_logpmf,
        FACTORIAL_FLOOR,
        draw=partial(_draw_trials, ("a", "b"), True),
        options=_MOVED,
        same_kernel_as="betaln",
    ),
    BERNOULLI.divergence(_bernoulli_divergence),
    GEOMETRIC.divergence(lambda probs, other: _bernoulli_divergence(probs, other) / probs),
    POISSON.divergence(lambda rate, other: rate * np.log(rate / other) + other - rate, floor=FACTORIAL_FLOOR),
]
