"""Unit vectors, and similarities and distances between vectors. Epsilons are powers of two, as float32 holds them."""

from typing import Any

import numpy as np

from opjury.catalog.drawing import Draw
from opjury.catalog.families.normalisation import FORMULA, NORMALISATION, SCALE_FREE, vector_norm
from opjury.catalog.layer_classes import layer
from opjury.catalog.layers import HALF_PRODUCTS
from opjury.catalog.operation import Recipe, arguments, different
from opjury.oracles.accuracy import no_hidden_terms
from opjury.oracles.rules import Evidence, Rule


def _norm(x: np.ndarray, p: float, axis: Any, keepdims: bool) -> Any:
    return np.abs(x).max(axis, keepdims=keepdims) if p == np.inf else vector_norm(x, p, axis, keepdims)


def draw_vectors(d: Draw) -> dict[str, Any]:
    """A vector may span two axes."""
    shape = d.shape(1, 3)
    axis = d.axis(len(shape))
    return {"x": d.tensor(shape), "axis": d.choice(axis, axis, axis, (-1, 0) if len(shape) > 1 else axis)}


def draw_vector_pairs(d: Draw) -> dict[str, Any]:
    shape = d.shape(1, 3)
    return {"x": d.tensor(shape), "y": d.tensor(d.broadcastable(shape)), "axis": d.axis(len(shape))}


def draw_row_pairs(d: Draw) -> dict[str, Any]:
    shape = d.shape(1, 2)
    if not shape:
        raise ValueError("a scalar is no vector")
    return {"x": d.tensor(shape), "y": d.tensor(shape), "keepdims": d.flag()}


def cosine_similarity(x: np.ndarray, y: np.ndarray, axis: int, eps: float) -> Any:
    y = np.broadcast_to(y, x.shape)
    return (x * y).sum(axis) / np.maximum(vector_norm(x, 2, axis) * vector_norm(y, 2, axis), eps)


def _clear_of_eps(x: np.ndarray, y: np.ndarray, axis: int, eps: float) -> Any:
    """Some libraries bound each norm by `eps`, and some their product."""
    first, second = vector_norm(x, 2, axis), vector_norm(np.broadcast_to(y, x.shape), 2, axis)
    return ~((np.minimum(np.minimum(first, second), first * second) < 2 * eps) & (first * second != 0))


def _over_clipped_norms(e: Evidence) -> Any:
    assert e.precision is not None
    (x, y), axis = np.broadcast_arrays(e.args["x"], e.args["y"]), e.args["axis"]
    first, second = (x * x).sum(axis), (y * y).sum(axis)
    overflows = np.maximum(first * second, np.maximum(first, second)) > e.precision.max
    error = np.abs(e.actual * e.precision.max**0.5 - (x * y).sum(axis))
    return overflows & (error <= e.precision.ulps * e.precision.eps * np.abs(x * y).sum(axis))


_CLIPPED_NORMS = Rule(
    "clipped-norms",
    "The product of the squared norms overflows, and the clip that guards it makes that the largest finite number.",
    "the source of paddle.nn.functional.cosine_similarity",
    _over_clipped_norms,
    "paddle.*",
)
_BY_NORM = FORMULA.but(**SCALE_FREE)
_ONE_SHAPE = "It does not document that its operands broadcast."
_P = {"p": "order ord"}

OPERATIONS = [
    _BY_NORM(
        "normalize l2_normalize",
        lambda x, axis, p, eps: x / np.maximum(_norm(x, p, axis, True), eps),
        draw=draw_vectors,
        params={"p": (2, 1, 3, np.inf), "eps": (2.0**-6, 2.0**-12, 0.5)},
        neutral={"p": 2},
        spellings=_P,
        recipes=(
            different("tensorflow.linalg.normalize", "It has no epsilon, and returns the norm too."),
            different("chainer.*", "It adds epsilon to the norm."),
            Recipe("keras.* mindspore.*", "It documents no infinite order.", when=lambda p, **_: p != np.inf),
            Recipe("paddle.* mindspore.*", "It documents a single axis.", when=lambda axis, **_: isinstance(axis, int)),
            layer(
                "keras.layers.UnitNormalization",
                lambda axis, **_: arguments(axis=axis),
                assume={"p": 2},
                # Its epsilon is fixed, and smaller than any here.
                when=lambda x, axis, eps, **_: (np.abs(x.astype("float64")) >= eps).any(axis).all(),
            ),
            Recipe(
                "tensorflow.math.l2_normalize",
                "Its epsilon bounds the squared norm.",
                convert={"eps": lambda eps, **_: eps**2},
                # The square of a smaller epsilon is not a normal float16.
                when=lambda x, eps, **_: x.dtype != "float16" or eps >= 2.0**-7,
            ),
        ),
    ),
    _BY_NORM(
        "cosine_similarity",
        cosine_similarity,
        draw=draw_vector_pairs,
        params={"eps": (2.0**-6, 2.0**-12)},
        defined=_clear_of_eps,
        rules=(_CLIPPED_NORMS,),
        floor=1,
        recipes=(
            Recipe("keras.* paddle.* mindspore.*", _ONE_SHAPE, when=lambda x, y, **_: x.shape == y.shape),
            Recipe(
                "keras.losses.*",
                "As a loss it is negated, and its epsilon is fixed.",
                call=lambda x, y, axis, eps: arguments(x, y, axis),
                outputs="[-out[0]]",
            ),
            layer(
                "keras.losses.CosineSimilarity",
                lambda axis, **_: arguments(axis=axis, reduction="none"),
                when=lambda x, y, **_: x.shape == y.shape,
                outputs="[-out[0]]",
            ),
        ),
    ),
    NORMALISATION(
        "pairwise_distance",
        lambda x, y, keepdims, p, eps: _norm(x - y + eps, p, -1, keepdims),
        draw=draw_row_pairs,
        same_kernel_as="vector_norm",
        terms=no_hidden_terms,
        rules=(HALF_PRODUCTS,),
        params={"p": (2.0, 1.0, 3.0, 0.5, np.inf), "eps": (2.0**-20, 0.0, 0.25)},
    ),
]
