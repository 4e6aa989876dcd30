"""Losses on the distance from a target, and hinge and margin losses."""

from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.drawing import Domain, Draw, indices
from opjury.catalog.families.normalisation import vector_norm
from opjury.catalog.layers import HALF_PRODUCTS, guarded, no_double, optional
from opjury.catalog.losses import (
    LOSS,
    REDUCTIONS,
    SAMPLE_WEIGHT,
    SIGN,
    SINGLE_PRECISION_CLASS,
    SWITCHED,
    WEIGHT,
    batched,
    chosen_reduction,
    draw_batch,
    draw_targets,
    keras_loss,
    keras_loss_class,
    numbered,
    reduce,
    reduced,
)
from opjury.catalog.operation import Caveat, Recipe, arguments, different, step
from opjury.oracles.accuracy import no_hidden_terms
from opjury.oracles.dtypes import WIDE_FLOATS, precision
from opjury.oracles.rules import Evidence, Rule


def huber(x: np.ndarray, target: np.ndarray, delta: float) -> Any:
    error = np.abs(x - target)
    return np.where(error <= delta, error * error / 2, delta * (error - delta / 2))


def smooth_l1(x: np.ndarray, target: np.ndarray, beta: float) -> Any:
    return huber(x, target, beta) / beta if beta else np.abs(x - target)


def log_cosh(x: np.ndarray, target: np.ndarray) -> Any:
    return np.logaddexp(x - target, target - x) - np.log(x.dtype.type(2))


def draw_gaussian(d: Draw) -> dict[str, Any]:
    """One variance may serve the whole last axis, which it then has with a length of 1 or not at all."""
    args = draw_targets(d)
    shape = args["x"].shape
    shape = d.choice(shape, shape, (*shape[:-1], 1)[: len(shape)], shape[:-1] or shape)
    return args | {"variance": d.tensor(shape, Domain(0.25, 4, edges=(0,), bounds=(0, 1e4)))}


def _clamped(x: np.ndarray, variance: np.ndarray, eps: float, **_: Any) -> Any:
    return np.maximum(variance if variance.ndim == x.ndim else variance[..., None], eps)


def gaussian_nll(x: np.ndarray, target: np.ndarray, variance: np.ndarray, full: bool, eps: float) -> Any:
    variance = _clamped(x, variance, eps)
    return (np.log(variance) + (x - target) ** 2 / variance + full * np.log(2 * np.pi)) / 2


def _quotient_leaves_half(e: Evidence) -> Any:
    quotients = (e.args["x"] - e.args["target"]) ** 2 / _clamped(**e.args)
    return e.dtype == "float16" and np.isinf(e.actual) & (quotients > precision("float16").max).any()


def poisson_nll(x: np.ndarray, target: np.ndarray, log_input: bool, full: bool, eps: float) -> Any:
    loss = np.exp(x) - target * x if log_input else x - target * np.log(x + eps)
    stirling = target * np.log(target) - target + np.log(2 * np.pi * target) / 2
    return loss + np.where(full & (target > 1), stirling, 0)


def _stirling_cancels(e: Evidence) -> Any:
    if not e.args["full"] or e.precision is None:
        return False
    target = np.maximum(e.args["target"], 1)
    terms = reduce(target * (1 + np.log(target)), chosen_reduction(**e.args))
    return np.abs(e.actual - e.expected) <= 8 * e.precision.eps * terms


def draw_poisson(d: Draw) -> dict[str, Any]:
    args, log_input = draw_targets(d), not d.flag()
    return args | {"x": d.tensor(args["x"].shape, None if log_input else _NON_NEGATIVE), "log_input": log_input}


def draw_ranking(d: Draw) -> dict[str, Any]:
    args = draw_targets(d)
    return {"x": args["x"], "y": args["x"], **args}


def draw_embeddings(d: Draw) -> dict[str, Any]:
    rows = d.tensor((*draw_batch(d), d.size(1, 9)))
    return {"x": rows, "y": rows, "target": d.tensor(rows.shape[:-1], SIGN), "reduction": d.choice(*REDUCTIONS)}


def cosine_embedding(x: np.ndarray, y: np.ndarray, target: np.ndarray, margin: float, eps: float = 0) -> Any:
    if not x.shape[-1]:
        raise ValueError("vectors without elements have no angle")
    cosine = (x * y).sum(-1) / np.sqrt(((x * x).sum(-1) + eps) * ((y * y).sum(-1) + eps))
    return np.where(target > 0, 1 - cosine, np.maximum(cosine - margin, 0))


def draw_triplets(d: Draw) -> dict[str, Any]:
    rows = d.tensor((*draw_batch(d), d.size(1, 9)))
    return {"x": rows, "y": rows, "z": rows, "reduction": d.choice(*REDUCTIONS)}


def triplet(x: np.ndarray, y: np.ndarray, z: np.ndarray, margin: float, p: int, eps: float, swap: bool) -> Any:
    if not x.shape[-1]:
        raise ValueError("an embedding has at least one element")
    negative = vector_norm(x - z + eps, p)
    if swap:
        negative = np.minimum(negative, vector_norm(y - z + eps, p))
    return np.maximum(vector_norm(x - y + eps, p) - negative + margin, 0)


def draw_multi_margin(d: Draw) -> dict[str, Any]:
    batch, classes = draw_batch(d), d.size(2, 9)
    return {
        "x": d.tensor((*batch, classes)),
        "target": d.tensor(batch, indices(classes, "int64")),
        "weight": optional(d, (classes,), WEIGHT),
        "reduction": d.choice(*REDUCTIONS),
    }


def multi_margin(x: np.ndarray, target: np.ndarray, weight: Any, p: int, margin: float) -> Any:
    chosen = np.arange(x.shape[-1]) == target[..., None]
    terms = np.where(chosen, 0, np.maximum(margin - np.take_along_axis(x, target[..., None], -1) + x, 0) ** p)
    return terms.mean(-1) * (1 if weight is None else weight[target])


def _keras(name: str, *settings: str) -> tuple[Recipe, Recipe]:
    """The function and its class."""
    camel = name.title().replace("_", "")
    return keras_loss(f"keras.losses.{name}", *settings), keras_loss_class(f"keras.losses.{camel}", *settings)


_NON_NEGATIVE = Domain(0.25, 4, edges=(0, 1), bounds=(0, 1e4))
_SQUARED = reduced(lambda x, target: (x - target) ** 2)
_ABSOLUTE = reduced(lambda x, target: np.abs(x - target))
_PRODUCTS = SWITCHED.but(rules=(HALF_PRODUCTS,))
_VECTORS = _PRODUCTS.but(recipes=(batched("paddle.* mindspore.*"),))
# These share the helper that reduces them, and little else can go wrong in them.
_DISTANCE = SWITCHED.but(
    options=SAMPLE_WEIGHT,
    spellings={"sample_weight": "weight"},
    draw=draw_targets,
    floor=0,
    terms=no_hidden_terms,
    same_kernel_as="mse_loss",
)
_MEAN_FIRST = _DISTANCE.but(
    draw=partial(draw_targets, reductions=("mean", "none", "sum")),
    neutral={"reduction": "mean"},
    recipes=(
        Recipe(
            "torch.*",
            "Its weighted mean divides by the sum of the weights, which its documentation leaves open.",
            when=lambda reduction, sample_weight=None, **_: sample_weight is None or reduction != "mean",
        ),
    ),
)
_SIGNED = SWITCHED.but(options=SAMPLE_WEIGHT, draw=draw_targets, domains={"target": SIGN})
# Keras raises smaller values to its epsilon.
_RELATIVE = LOSS.but(
    draw=draw_targets, options=SAMPLE_WEIGHT, dtypes=WIDE_FLOATS, domain=Domain(0.25, 4, bounds=(1e-4, 1e4))
)

OPERATIONS = [
    _MEAN_FIRST(
        "mse_loss mean_squared_error",
        _SQUARED,
        _SQUARED,
        rules=(HALF_PRODUCTS,),
        recipes=(*_keras("mean_squared_error"), SINGLE_PRECISION_CLASS),
    ),
    _MEAN_FIRST(
        "l1_loss mean_absolute_error",
        _ABSOLUTE,
        _ABSOLUTE,
        recipes=(
            *_keras("mean_absolute_error"),
            no_double("mindspore.nn.MAELoss", "It is the same loss, reduced in float32."),
        ),
    ),
    _DISTANCE(
        "huber_loss",
        reduced(huber),
        reduced(huber),
        params={"delta": (1.0, 0.5, 3.0)},
        rules=(HALF_PRODUCTS,),
        recipes=(
            *_keras("huber", "delta"),
            no_double("mindspore.nn.*"),
            Recipe("paddle.nn.functional.smooth_l1_loss", "It is the Huber loss unless `is_huber` is false."),
            Recipe(
                "chainer.*",
                "Its only reduction is along the second axis.",
                assume={"reduction": "none"},
                call=lambda x, target, delta, **_: arguments(x, target, delta, reduce="no"),
            ),
        ),
    ),
    _DISTANCE(
        "smooth_l1_loss",
        reduced(smooth_l1),
        params={"beta": (1.0, 0.5, 3.0, 0.0)},
        rules=(HALF_PRODUCTS,),
        recipes=(
            Recipe("paddle.*", "It is the Huber loss by default.", rename={"beta": "delta"}, fixed={"is_huber": False}),
            Recipe("paddle.* mindspore.*", "It documents no threshold of zero.", when=lambda beta, **_: beta > 0),
        ),
    ),
    LOSS(
        "log_cosh_loss",
        reduced(log_cosh),
        draw=draw_targets,
        options=SAMPLE_WEIGHT,
        terms=no_hidden_terms,
        recipes=_keras("log_cosh"),
    ),
    _PRODUCTS(
        "gaussian_nll_loss",
        reduced(gaussian_nll),
        draw=draw_gaussian,
        terms=no_hidden_terms,
        params={"full": (False, True), "eps": (2.0**-12, 0.5)},
        spellings={"variance": "var"},
        caveats=(
            Caveat(
                "torch.* paddle.*",
                "The clamping of the variance is ignored in gradients.",
                "docstrings of torch.nn.GaussianNLLLoss and paddle.nn.GaussianNLLLoss",
                lambda variance, eps, **_: (variance <= eps).any(),
            ),
        ),
        rules=(
            Rule(
                "half-quotient",
                "A squared error over its variance does not fit float16, although the mean of the terms may.",
                "PyTorch's note on numerical accuracy, under 'Extremal values'",
                _quotient_leaves_half,
            ),
        ),
    ),
    _PRODUCTS(
        "poisson_nll_loss",
        reduced(poisson_nll),
        draw=draw_poisson,
        rules=(
            Rule(
                "stirling-cancellation",
                "The documented Stirling term nearly cancels the rest of the loss, which leaves their rounding errors.",
                "docstring of torch.nn.PoissonNLLLoss",
                _stirling_cancels,
            ),
        ),
        domains={"target": _NON_NEGATIVE},
        params={"full": (False, True), "eps": (2.0**-12, 0.5)},
        recipes=(
            numbered("torch.poisson_nll_loss"),
            SINGLE_PRECISION_CLASS,
            Recipe(
                "torch.nn.PoissonNLLLoss",
                "Its input has the name of one of its settings.",
                call=lambda x, target, **settings: arguments(**settings),
                then=lambda x, target, **_: [step("", x, target)],
            ),
            Recipe(
                "tensorflow.nn.log_poisson_loss",
                "It takes the target first and the logarithm of the rate, and does not reduce.",
                assume={"reduction": "none", "log_input": True},
                call=lambda x, target, full, **_: arguments(target, x, full),
            ),
        ),
    ),
    _SIGNED(
        "hinge_loss",
        reduced(lambda x, target: np.maximum(1 - x * target, 0)),
        recipes=_keras("hinge"),
    ),
    _SIGNED(
        "squared_hinge_loss",
        reduced(lambda x, target: np.maximum(1 - x * target, 0) ** 2),
        same_kernel_as="hinge_loss",
        rules=(HALF_PRODUCTS,),
        recipes=_keras("squared_hinge"),
    ),
    _SIGNED(
        "hinge_embedding_loss",
        reduced(lambda x, target, margin: np.where(target > 0, x, np.maximum(margin - x, 0))),
        params={"margin": (1.0, 0.5, 3.0)},
        same_kernel_as="margin_ranking_loss",
        recipes=(numbered("torch.hinge_embedding_loss"),),
    ),
    _SIGNED("soft_margin_loss", reduced(lambda x, target: np.logaddexp(0, -x * target))),
    _SIGNED(
        "margin_ranking_loss",
        reduced(lambda x, y, target, margin: np.maximum(margin - target * (x - y), 0)),
        draw=draw_ranking,
        params={"margin": (0.0, 0.5, 3.0)},
        recipes=(numbered("torch.margin_ranking_loss"),),
    ),
    _VECTORS(
        "cosine_embedding_loss",
        reduced(cosine_embedding),
        draw=draw_embeddings,
        terms=no_hidden_terms,
        params={"margin": (0.0, 0.5, -0.5, 1.0, -1.0)},
        recipes=(numbered("torch.cosine_embedding_loss"), SINGLE_PRECISION_CLASS),
        rules=(
            guarded(
                "cosine-epsilon",
                "A small constant under the square root keeps the cosine of a zero vector finite.",
                "the source of cosine_embedding_loss in PyTorch and in Paddle",
                "torch.* paddle.*",
                reduced(partial(cosine_embedding, eps=1e-11)),
            ),
        ),
    ),
    _VECTORS(
        "triplet_margin_loss",
        reduced(triplet),
        draw=draw_triplets,
        same_kernel_as="vector_norm",
        params={"margin": (1.0, 0.5, 3.0), "p": (2, 1, 3), "eps": (2.0**-20,), "swap": (False, True)},
        recipes=(numbered("torch.triplet_margin_loss"),),
    ),
    _VECTORS(
        "multi_margin_loss",
        reduced(multi_margin),
        draw=draw_multi_margin,
        params={"p": (1, 2), "margin": (1, 2)},
        recipes=(
            Recipe(
                "mindspore.nn.MultiMarginLoss",
                "It requires its margin to be a float.",
                call=lambda x, target, margin, **settings: arguments(margin=float(margin), **settings),
                then=lambda x, target, **_: [step("", x, target)],
                when=lambda x, **_: x.ndim > 1,
            ),
        ),
    ),
    _VECTORS(
        "triplet_margin_with_distance_loss",
        reduced(partial(triplet, p=2, eps=1e-6)),  # the default distance
        draw=draw_triplets,
        same_kernel_as="vector_norm",
        params={"margin": (1.0, 0.5, 3.0), "swap": (False, True)},
        recipes=(different("mindspore.*", "Its default distance adds no epsilon."),),
    ),
    _RELATIVE(
        "mean_absolute_percentage_error",
        reduced(lambda x, target: 100 * np.abs((x - target) / target)),
        floor=0,
        recipes=_keras("mean_absolute_percentage_error"),
    ),
    _RELATIVE(
        "mean_squared_logarithmic_error",
        reduced(lambda x, target: (np.log1p(x) - np.log1p(target)) ** 2),
        recipes=_keras("mean_squared_logarithmic_error"),
    ),
]
