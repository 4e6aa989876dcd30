"""Focal, overlap and multi-label losses."""

from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.drawing import Domain, Draw, Slot, between, indices
from opjury.catalog.families.entropy_losses import KERAS_EPSILON, binary_with_logits, no_infinity
from opjury.catalog.layers import guarded, log_softmax
from opjury.catalog.losses import (
    LOSS,
    REDUCTIONS,
    SAMPLE_WEIGHT,
    SWITCHED,
    WEIGHT,
    batched,
    draw_batch,
    draw_targets,
    keras_loss,
    keras_loss_class,
    reduced,
    smoothed,
)
from opjury.catalog.operation import Recipe, arguments, step
from opjury.oracles.dtypes import WIDE_FLOATS


def one_hot(target: np.ndarray, like: np.ndarray) -> np.ndarray:
    return np.asarray(np.eye(like.shape[-1], dtype=like.dtype)[target])


def _label_sets(values: np.ndarray) -> np.ndarray:
    """Each row lists distinct classes, and is filled with -1 from its first repetition or -1."""
    repeated = np.tril(values[..., None] == values[..., None, :], -1).any(-1)
    return np.where(np.logical_or.accumulate(repeated | (values < 0), -1), -1, values)


def draw_label_sets(d: Draw) -> dict[str, Any]:
    shape = (*draw_batch(d), d.size(2, 9))
    target = d.tensor(shape, between(-1, shape[-1] - 1, dtype="int64", repair=_label_sets))
    return {"x": d.tensor(shape), "target": target, "reduction": d.choice(*REDUCTIONS)}


def multilabel_margin(x: np.ndarray, target: np.ndarray) -> Any:
    listed = (target[..., None] == np.arange(x.shape[-1])).any(-2)
    hinges = np.maximum(1 - x[..., None] + x[..., None, :], 0)
    return (hinges * (listed[..., None] & ~listed[..., None, :])).sum((-2, -1)) / x.shape[-1]


def draw_multilabel(d: Draw) -> dict[str, Any]:
    shape = (d.size(), d.size(1, 9))
    labels = between(0, 1, repair=np.round)
    return {"x": d.tensor(shape), "target": d.tensor(shape, labels), "reduction": d.choice(*REDUCTIONS)}


def multilabel_soft_margin(x: np.ndarray, target: np.ndarray, weight: Any = None) -> Any:
    if not x.shape[-1]:
        raise ValueError("there are no classes")
    return binary_with_logits(x, target, weight).mean(-1)


def sigmoid_focal(
    x: np.ndarray, target: np.ndarray, alpha: float, gamma: float, label_smoothing: float = 0, normalizer: Any = 1
) -> Any:
    target = smoothed(target, label_smoothing)
    missed = target / (1 + np.exp(x)) + (1 - target) / (1 + np.exp(-x))
    return (alpha * target + (1 - alpha) * (1 - target)) * missed**gamma * binary_with_logits(x, target) / normalizer


def draw_classes(d: Draw) -> dict[str, Any]:
    rows, classes = d.size(), d.choice(4, 3, 2, 9)
    target = d.tensor((rows,), indices(classes))
    return {"x": d.tensor((rows, classes)), "target": target, "reduction": d.choice(*REDUCTIONS)}


def softmax_focal(x: np.ndarray, target: np.ndarray, gamma: float, least: float = 0, label_smoothing: float = 0) -> Any:
    logarithms = np.clip(log_softmax(x), np.log(least), np.log1p(-least))
    shares = smoothed(one_hot(target, x), label_smoothing, x.shape[1])
    return -(shares * (-np.expm1(logarithms)) ** gamma * logarithms).sum(1)


def categorical_hinge(x: np.ndarray, target: np.ndarray) -> Any:
    """As Keras documents it, the true class enters the maximum over the wrong ones with a score of zero."""
    truth = one_hot(target, x)
    return np.maximum(((1 - truth) * x).max(1) - (truth * x).sum(1) + 1, 0)


def draw_segments(d: Draw) -> dict[str, Any]:
    shape = (d.size(), d.size(), d.choice(3, 2, 9))
    return {"x": d.tensor(shape), "target": d.tensor(shape[:2], indices(shape[2], "int64"))}


def dice(x: np.ndarray, target: np.ndarray) -> Any:
    if not x.size:
        raise ValueError("nothing can overlap")
    truth = one_hot(target, x)
    return (1 - 2 * (x * truth).sum((1, 2)) / ((x + truth).sum((1, 2)) + KERAS_EPSILON)).mean()


_SCORES = Domain(bounds=(-50, 50))
_LOGITS = LOSS.but(dtypes=WIDE_FLOATS, domain=_SCORES)
_BALANCED: dict[str, Any] = {"apply_class_balancing": True, "from_logits": True}

OPERATIONS = [
    SWITCHED(
        "multilabel_margin_loss",
        reduced(multilabel_margin),
        draw=draw_label_sets,
        dtypes=WIDE_FLOATS,
        domain=_SCORES,
        recipes=(batched("paddle.*"),),
    ),
    SWITCHED(
        "multilabel_soft_margin_loss",
        reduced(multilabel_soft_margin),
        options={"weight": lambda x, **_: [Slot(x.shape[-1:], WEIGHT)]},
        draw=draw_multilabel,
        same_kernel_as="mse_loss",  # by the helper that reduces both
        defined=no_infinity,
    ),
    _LOGITS(
        "sigmoid_focal_loss",
        reduced(sigmoid_focal),
        draw=draw_targets,
        domains={"target": between(0, 1, edges=(0, 1))},
        params={"alpha": (0.25, 0.5, 0.875, 0.0, 1.0), "gamma": (2.0, 1.0, 3.5, 0.0)},
        options=SAMPLE_WEIGHT | {"label_smoothing": (0.25,), "normalizer": (Slot((1,), WEIGHT), Slot((), WEIGHT))},
        recipes=(
            keras_loss("keras.losses.binary_focal_crossentropy", "alpha", "gamma", **_BALANCED),
            keras_loss_class("keras.losses.BinaryFocalCrossentropy", "alpha", "gamma", fixed=_BALANCED),
            Recipe("paddle.*", "It is documented only with a batch axis.", when=lambda x, **_: x.ndim > 0),
        ),
    ),
    _LOGITS(
        "softmax_focal_loss",
        reduced(softmax_focal),
        draw=draw_classes,
        params={"gamma": (2.0, 1.0, 3.5, 0.0)},
        options={"label_smoothing": (0.25, 1.0)},
        recipes=(
            Recipe(
                "keras.losses.categorical_focal_crossentropy",
                "It takes a one-hot target first, and does not reduce.",
                assume={"reduction": "none"},
                call=lambda x, target, gamma, **_: arguments(one_hot(target, x), x, 1.0, gamma, from_logits=True),
            ),
            Recipe(
                "mindspore.nn.FocalLoss",
                "It takes the classes as a column. Like all of MindSpore's loss classes, it reduces in float32.",
                dtypes=("float32",),
                call=lambda gamma, reduction, **_: arguments(gamma=gamma, reduction=reduction),
                then=lambda x, target, **_: [step("", x, target[:, None])],
            ),
        ),
        rules=(
            guarded(
                "clipped-probability",
                "Probabilities are clipped to epsilon from either end, so that the loss stays finite.",
                "the source of keras.losses.categorical_focal_crossentropy",
                "keras.*",
                reduced(partial(softmax_focal, least=KERAS_EPSILON)),
            ),
        ),
    ),
    LOSS(
        "soft_dice_loss",
        dice,
        draw=draw_segments,
        dtypes=WIDE_FLOATS,
        domain=between(0, 1),
        recipes=(
            Recipe(
                "paddle.nn.functional.dice_loss",
                "Its classes keep their axis. Its epsilon is set to that of Keras.",
                call=lambda x, target: arguments(x, target[..., None], KERAS_EPSILON),
            ),
            Recipe(
                "keras.losses.dice",
                "It takes a one-hot target first, and gives a loss for each sample.",
                call=lambda x, target: arguments(one_hot(target, x), x, axis=(1, 2)),
                outputs="[out[0].mean()]",
            ),
        ),
    ),
    _LOGITS(
        "categorical_hinge",
        reduced(categorical_hinge),
        draw=draw_classes,
        recipes=(
            Recipe(
                "keras.losses.categorical_hinge",
                "It takes a one-hot target first, and does not reduce.",
                assume={"reduction": "none"},
                call=lambda x, target, **_: arguments(one_hot(target, x), x),
            ),
            Recipe(
                "keras.losses.CategoricalHinge",
                "It takes a one-hot target first.",
                call=lambda x, reduction, **_: arguments(reduction=reduction, dtype=x.dtype.name),
                then=lambda x, target, **_: [step("", one_hot(target, x), x)],
            ),
        ),
    ),
]
