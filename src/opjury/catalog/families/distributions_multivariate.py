"""Distributions whose parameters are vectors or matrices. The last axes are the event's."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special

from opjury.catalog.distributions import (
    CHAINER,
    CONCENTRATION,
    DISTRIBUTION,
    JAX,
    LOCATION,
    MINDSPORE,
    PADDLE,
    TENSORFLOW,
    TORCH,
    Distribution,
    Form,
)
from opjury.catalog.drawing import Domain, Draw, between, indices
from opjury.catalog.families.classification_losses import one_hot
from opjury.catalog.families.distributions_discrete import (
    FACTORIAL_FLOOR,
    MASS_FLOOR,
    Recoded,
    binomial_logpmf,
    spreads,
)
from opjury.catalog.matrices import diagonal, with_diagonal
from opjury.catalog.operation import Recipe, arguments, step

_GRAIN = 256
_VECTORS = DISTRIBUTION.but(elementwise=False, floor=1)


def _shared_out(total: int, least: int, values: np.ndarray) -> np.ndarray:
    """Whole numbers from `least` up, in about the given proportions, whose rows sum to `total`."""
    valid = (values.sum(-1) == total) & ((values >= least) & (values == np.round(values))).all(-1)
    running = (values + 1e-9).cumsum(-1)
    spare = np.round((total - least * values.shape[-1]) * running / running[..., -1:])
    return np.where(valid[..., None], values, least + np.diff(spare, prepend=0))


# Positive, and with a sum of exactly 1 in every dtype, which the classes check.
SIMPLEX = between(0, 1, repair=lambda values: _shared_out(_GRAIN, 1, values * _GRAIN) / _GRAIN)


def _batch(d: Draw) -> tuple[int, ...]:
    return d.choice((), (3,), (1,), (2, 5))


def draw_vectors(names: tuple[str, ...], d: Draw) -> dict[str, Any]:
    shape = (*_batch(d), d.size(2, 9))
    return {name: d.tensor(shape) for name in names}


def draw_category(d: Draw) -> dict[str, Any]:
    shape = (d.size(), d.size(2, 9))
    return {"x": d.tensor(shape[:1], indices(shape[1], "int64")), "probs": d.tensor(shape)}


def draw_multinomial(has_point: bool, d: Draw) -> dict[str, Any]:
    probs, trials = draw_vectors(("probs",), d)["probs"], d.choice(5, 12, 1, 20)
    tallies = between(0, trials, dtype="int32", repair=partial(_shared_out, trials, 0))
    return ({"x": d.tensor(probs.shape, tallies)} if has_point else {}) | {"total_count": trials, "probs": probs}


def _chosen(x: np.ndarray, values: np.ndarray) -> Any:
    return values[np.arange(len(x)), x]


def _cross_entropy(x: np.ndarray, y: np.ndarray) -> Any:
    return -(x * np.log(y)).sum(-1)


def _smoothed_cross_entropy(x: np.ndarray, y: np.ndarray, label_smoothing: float = 0) -> Any:
    return _cross_entropy(x * (1 - label_smoothing) + label_smoothing / x.shape[-1], y)


def _multinomial_logpmf(x: np.ndarray, total_count: int, probs: np.ndarray) -> Any:
    return special.gammaln(total_count + 1) + (x * np.log(probs) - special.gammaln(x + 1.0)).sum(-1)


def _multinomial_entropy(total_count: int, probs: np.ndarray) -> Any:
    k = np.arange(total_count + 1)
    factorials = np.exp(binomial_logpmf(k, total_count, probs[..., None])) @ special.gammaln(k + 1)
    return total_count * _cross_entropy(probs, probs) - special.gammaln(total_count + 1) + factorials.sum(-1)


def _log_beta(alpha: np.ndarray) -> Any:
    return special.gammaln(alpha).sum(-1) - special.gammaln(alpha.sum(-1))


def _dirichlet_logpdf(x: np.ndarray, alpha: np.ndarray) -> Any:
    return ((alpha - 1) * np.log(x)).sum(-1) - _log_beta(alpha)


def _dirichlet_entropy(alpha: np.ndarray) -> Any:
    mean_logarithms = special.digamma(alpha) - special.digamma(alpha.sum(-1, keepdims=True))
    return _log_beta(alpha) - ((alpha - 1) * mean_logarithms).sum(-1)


def _dirichlet_divergence(alpha: np.ndarray, other: np.ndarray) -> Any:
    mean_logarithms = special.digamma(alpha) - special.digamma(alpha.sum(-1, keepdims=True))
    return _log_beta(other) - _log_beta(alpha) + ((alpha - other) * mean_logarithms).sum(-1)


def _proportions(alpha: np.ndarray) -> Any:
    return alpha / alpha.sum(-1, keepdims=True)


def _dirichlet_variance(alpha: np.ndarray) -> Any:
    return _proportions(alpha) * (1 - _proportions(alpha)) / (alpha.sum(-1, keepdims=True) + 1)


def _factor(values: np.ndarray) -> np.ndarray:
    """A well-conditioned Cholesky factor."""
    return with_diagonal(np.tril(values).clip(-0.75, 0.75), np.maximum(np.abs(diagonal(values)), 0.75))


def draw_normal(has_point: bool, d: Draw) -> dict[str, Any]:
    shape = (*_batch(d), max(d.size(1, 4), 1))  # an event has at least one element
    point = {"x": d.tensor(d.choice(shape, shape, (2, *shape)))} if has_point else {}
    given = d.choice("scale_tril", "scale_tril", "covariance_matrix", "precision_matrix")
    return point | {"loc": d.tensor(shape), "factor": d.tensor((*shape, shape[-1])), "given": given}


def _covariance(factor: np.ndarray) -> np.ndarray:
    return np.asarray(factor @ factor.swapaxes(-1, -2))


def _normal_arguments(loc: np.ndarray, factor: np.ndarray, given: str) -> Any:
    """The spread is `factor`, or the covariance or precision that it implies."""
    wide = factor.astype("float64")
    matrix = _covariance(np.linalg.inv(wide).swapaxes(-1, -2) if given == "precision_matrix" else wide)
    return arguments(loc, **{given: factor if given == "scale_tril" else matrix.astype(factor.dtype)})


def _normal_entropy(factor: np.ndarray, **_: Any) -> Any:
    return (np.log(diagonal(factor)) + (1 + np.log(2 * np.pi)) / 2).sum(-1)


def _normal_logpdf(x: np.ndarray, loc: np.ndarray, factor: np.ndarray, **_: Any) -> Any:
    standard = (np.linalg.inv(factor) @ (x - loc)[..., None])[..., 0]
    return ((1 - standard**2) / 2).sum(-1) - _normal_entropy(factor)


def _correlation_factor(values: np.ndarray) -> np.ndarray:
    """The diagonal makes each row a unit vector."""
    below = np.tril(values, -1).clip(-0.45, 0.45)
    return with_diagonal(below, np.sqrt(1 - (below**2).sum(-1)))


def draw_correlation(d: Draw) -> dict[str, Any]:
    batch, order = d.choice((), (3,), (1,)), d.size(2, 5)
    return {"x": d.tensor((*batch, order, order)), "dim": order, "concentration": d.tensor(batch)}


def _lkj_logpdf(x: np.ndarray, dim: int, concentration: np.ndarray) -> Any:
    """Each row after the first is an independent point of a half sphere."""
    rows = np.arange(1, dim)
    shape = concentration[..., None] + (dim - 1 - rows) / 2
    areas = rows / 2 * np.log(np.pi) + special.gammaln(shape) - special.gammaln(shape + rows / 2)
    return ((2 * shape - 2) * np.log(diagonal(x)[..., 1:]) - areas).sum(-1)


def _mindspore_pair(member: str) -> Recipe:
    return Recipe(
        f"{MINDSPORE}.Categorical",
        "A method takes the name and the parameters of the second distribution.",
        dtypes=("float32",),
        call=lambda x, y: arguments(x),
        then=lambda x, y: [step(member, "Categorical", y)],
    )


def _as_float(x: np.ndarray, probs: np.ndarray, **_: Any) -> np.ndarray:
    return x.astype(probs.dtype)


def _as_one_hot(x: np.ndarray, probs: np.ndarray) -> np.ndarray:
    return one_hot(x, probs)


CATEGORICAL = Distribution(
    "categorical",
    {"probs": SIMPLEX},
    Domain(),
    (
        Form(TORCH, "Categorical", "logpmf entropy"),
        Recoded(TORCH, "OneHotCategorical", "logpmf entropy", point=_as_one_hot),
        Form(PADDLE, "Categorical", "entropy", lambda probs: arguments(np.log(probs))),
        Form(TENSORFLOW, "Categorical", "logpmf cdf entropy", lambda probs: arguments(probs=probs)),
        Form(MINDSPORE, "Categorical", "logpmf cdf entropy"),
        Form(CHAINER, "Categorical", "logpmf entropy"),
        Recoded(CHAINER, "OneHotCategorical", "logpmf", point=_as_one_hot),
    ),
    _VECTORS,
)
MULTINOMIAL = Distribution(
    "multinomial",
    {"probs": SIMPLEX},
    Domain(),
    (
        Form(JAX, "multinomial", "logpmf pmf"),
        Recoded(TORCH, "Multinomial", "logpmf entropy", point=_as_float),
        Recoded(PADDLE, "Multinomial", "logpmf pmf entropy", point=_as_float),
        Recoded(
            TENSORFLOW,
            "Multinomial",
            "logpmf pmf",
            lambda total_count, probs: arguments(np.array(total_count, probs.dtype), probs=probs),
            point=_as_float,
        ),
    ),
    _VECTORS,
)
DIRICHLET = Distribution(
    "dirichlet",
    {"alpha": CONCENTRATION},
    SIMPLEX,
    (
        Form(JAX, "dirichlet", "logpdf pdf", when=lambda alpha, **_: alpha.ndim == 1),
        Form(TORCH, "Dirichlet", "logpdf entropy mean variance stddev mode kl"),
        Form(PADDLE, "Dirichlet", "logpdf pdf entropy mean variance kl"),
        Form(TENSORFLOW, "Dirichlet", "logpdf pdf entropy mean variance stddev mode kl"),
        Form(CHAINER, "Dirichlet", "logpdf entropy mean variance"),
    ),
    DISTRIBUTION.but(elementwise=False),
)
NORMAL = Distribution(
    "multivariate_normal",
    {"loc": LOCATION, "factor": Domain(-1.5, 1.5, bounds=(-3, 3), repair=_factor)},
    LOCATION,
    (
        Form(JAX, "multivariate_normal", "logpdf pdf", lambda loc, factor, given: arguments(loc, _covariance(factor))),
        Form(TORCH, "MultivariateNormal", "logpdf entropy variance", _normal_arguments),
        Form(PADDLE, "MultivariateNormal", "logpdf pdf entropy variance", _normal_arguments),
        Form(
            CHAINER,
            "MultivariateNormal",
            "logpdf entropy",
            _normal_arguments,
            when=lambda given, **_: given == "scale_tril",
        ),
    ),
    _VECTORS,
)
LKJ = Distribution(
    "lkj_cholesky",
    {"concentration": CONCENTRATION},
    between(-1, 1, repair=_correlation_factor),
    (Form(TORCH, "LKJCholesky", "logpdf"), Form(PADDLE, "LKJCholesky", "logpdf")),
    _VECTORS,
)
_ALPHA = partial(draw_vectors, ("alpha",))
_POINT_AND_ALPHA = partial(draw_vectors, ("x", "alpha"))
_PAIRS = _VECTORS.but(draw=partial(draw_vectors, ("x", "y")), domain=SIMPLEX, same_kernel_as="categorical_entropy")

OPERATIONS = [
    CATEGORICAL("logpmf", lambda x, probs: np.log(_chosen(x, probs)), draw=draw_category),
    CATEGORICAL("cdf", lambda x, probs: _chosen(x, probs.cumsum(-1)), draw=draw_category),
    CATEGORICAL("entropy", lambda probs: _cross_entropy(probs, probs), draw=partial(draw_vectors, ("probs",))),
    _PAIRS(
        "categorical_cross_entropy",
        _smoothed_cross_entropy,
        options={"label_smoothing": (0.25, 1.0)},
        recipes=(
            Recipe(
                "keras.ops.categorical_crossentropy keras.losses.categorical_crossentropy",
                "It takes probabilities by default, the target first.",
                call=lambda x, y: arguments(x, y),
            ),
            _mindspore_pair("cross_entropy"),
        ),
    ),
    _PAIRS(
        "categorical_kl_divergence",
        lambda x, y: (x * np.log(x / y)).sum(-1),
        recipes=(
            Recipe("keras.losses.kl_divergence", "It takes the target first.", call=lambda x, y: arguments(x, y)),
            _mindspore_pair("kl_loss"),
            *(
                form.divergence_recipe(lambda x, y: ({"probs": x}, {"probs": y}))
                for form in CATEGORICAL.forms
                if form.name == "Categorical" and form.namespace in (TORCH, PADDLE, TENSORFLOW)
            ),
            Recipe(f"{PADDLE}.kl_divergence", "It keeps the axis of the categories.", outputs="[out[0][..., 0]]"),
        ),
    ),
    MULTINOMIAL("logpmf", _multinomial_logpmf, draw=partial(draw_multinomial, True), floor=FACTORIAL_FLOOR),
    MULTINOMIAL(
        "pmf",
        lambda x, **a: np.exp(_multinomial_logpmf(x, **a)),
        draw=partial(draw_multinomial, True),
        floor=MASS_FLOOR,
    ),
    MULTINOMIAL("entropy", _multinomial_entropy, draw=partial(draw_multinomial, False), floor=FACTORIAL_FLOOR),
    DIRICHLET("logpdf", _dirichlet_logpdf, draw=_POINT_AND_ALPHA, floor=FACTORIAL_FLOOR),
    DIRICHLET("pdf", lambda x, alpha: np.exp(_dirichlet_logpdf(x, alpha)), draw=_POINT_AND_ALPHA, floor=1),
    DIRICHLET("entropy", _dirichlet_entropy, draw=_ALPHA, floor=FACTORIAL_FLOOR),
    DIRICHLET("mean", _proportions, draw=_ALPHA),
    *spreads(DIRICHLET, _dirichlet_variance, draw=_ALPHA),
    DIRICHLET("mode", lambda alpha: _proportions(alpha - 1), draw=_ALPHA, domains={"alpha": between(1.125, 20)}),
    NORMAL("logpdf", _normal_logpdf, draw=partial(draw_normal, True)),
    NORMAL("pdf", lambda x, **a: np.exp(_normal_logpdf(x, **a)), draw=partial(draw_normal, True), floor=1e-4),
    NORMAL("entropy", _normal_entropy, draw=partial(draw_normal, False)),
    NORMAL("variance", lambda factor, **_: (factor**2).sum(-1), draw=partial(draw_normal, False)),
    LKJ("logpdf", _lkj_logpdf, draw=draw_correlation, floor=FACTORIAL_FLOOR),
    DIRICHLET.divergence(_dirichlet_divergence, FACTORIAL_FLOOR, draw=partial(draw_vectors, ("alpha", "other_alpha"))),
]
