"""Focal, overlap and multi-label losses."""

from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.drawing import Domain, Draw, between, indices
from opjury.catalog.families.entropy_losses import KERAS_EPSILON, binary_with_logits
from opjury.catalog.layers import guarded, log_softmax
from opjury.catalog.losses import LOSS, REDUCTIONS, draw_targets, keras_loss, reduced
from opjury.catalog.operation import Recipe, arguments, step
from opjury.oracles.dtypes import WIDE_FLOATS


def one_hot(target: np.ndarray, like: np.ndarray) -> np.ndarray:
    return np.asarray(np.eye(like.shape[-1], dtype=like.dtype)[target])


def _label_sets(values: np.ndarray) -> np.ndarray:
    """Each row lists distinct classes, and is filled with -1 from its first repetition or -1."""
    repeated = np.tril(values[:, :, None] == values[:, None, :], -1).any(-1)
    return np.where(np.logical_or.accumulate(repeated | (values < 0), -1), -1, values)


def draw_label_sets(d: Draw) -> dict[str, Any]:
    shape = (d.size(), d.size(2, 9))
    target = d.tensor(shape, between(-1, shape[1] - 1, dtype="int64", repair=_label_sets))
    return {"x": d.tensor(shape), "target": target, "reduction": d.choice(*REDUCTIONS)}


def multilabel_margin(x: np.ndarray, target: np.ndarray) -> Any:
    listed = (target[:, :, None] == np.arange(x.shape[1])).any(1)
    hinges = np.maximum(1 - x[:, :, None] + x[:, None, :], 0)
    return (hinges * (listed[:, :, None] & ~listed[:, None, :])).sum((1, 2)) / x.shape[1]


def sigmoid_focal(x: np.ndarray, target: np.ndarray, alpha: float, gamma: float) -> Any:
    missed = target / (1 + np.exp(x)) + (1 - target) / (1 + np.exp(-x))
    return (alpha * target + (1 - alpha) * (1 - target)) * missed**gamma * binary_with_logits(x, target)


def draw_classes(d: Draw) -> dict[str, Any]:
    rows, classes = d.size(), d.choice(4, 3, 2, 9)
    target = d.tensor((rows,), indices(classes))
    return {"x": d.tensor((rows, classes)), "target": target, "reduction": d.choice(*REDUCTIONS)}


def softmax_focal(x: np.ndarray, target: np.ndarray, gamma: float, least: float = 0) -> Any:
    logarithm = np.clip(log_softmax(x)[np.arange(len(x)), target], np.log(least), np.log1p(-least))
    return -((-np.expm1(logarithm)) ** gamma) * logarithm


def draw_segments(d: Draw) -> dict[str, Any]:
    shape = (d.size(), d.size(), d.choice(3, 2, 9))
    return {"x": d.tensor(shape), "target": d.tensor(shape[:2], indices(shape[2], "int64"))}


def dice(x: np.ndarray, target: np.ndarray) -> Any:
    truth = one_hot(target, x)
    return (1 - 2 * (x * truth).sum((1, 2)) / ((x + truth).sum((1, 2)) + KERAS_EPSILON)).mean()


_LOGITS = LOSS.but(dtypes=WIDE_FLOATS, domain=Domain(bounds=(-50, 50)))

OPERATIONS = [
    _LOGITS(
        "multilabel_margin_loss",
        reduced(multilabel_margin),
        draw=draw_label_sets,
    ),
    _LOGITS(
        "sigmoid_focal_loss",
        reduced(sigmoid_focal),
        draw=draw_targets,
        domains={"target": between(0, 1, edges=(0, 1))},
        params={"alpha": (0.25, 0.5, 0.875), "gamma": (2.0, 1.0, 3.5, 0.0)},
        recipes=(
            keras_loss(
                "keras.losses.binary_focal_crossentropy", "alpha", "gamma", apply_class_balancing=True, from_logits=True
            ),
        ),
    ),
    _LOGITS(
        "softmax_focal_loss",
        reduced(softmax_focal),
        draw=draw_classes,
        params={"gamma": (2.0, 1.0, 3.5, 0.0)},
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
]
