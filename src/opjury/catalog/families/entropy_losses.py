"""Cross-entropies, likelihoods and divergences."""

from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.drawing import Domain, Draw, between, indices
from opjury.catalog.layers import HALF_PRODUCTS, guarded, log_softmax, no_double, optional
from opjury.catalog.losses import (
    CHAINER_REDUCTION,
    LOSS,
    PROBABILITY,
    REDUCTIONS,
    WEIGHT,
    draw_targets,
    keras_loss,
    keras_loss_class,
    numbered,
    reduce,
    reduced,
)
from opjury.catalog.operation import Recipe, arguments, different

KERAS_EPSILON = 1e-7
NO_CLASS = -100


def _times(factor: Any, logarithm: Any) -> Any:
    """A term of probability zero counts for nothing, even where its logarithm is infinite."""
    return np.where((factor == 0) & np.isinf(logarithm), 0, factor * logarithm)


def _weighted(losses: Any, weight: Any) -> Any:
    return losses if weight is None else losses * weight


def _no_infinity(x: np.ndarray, **_: Any) -> bool:
    """The documented formulas multiply an infinite logarithm by a target of zero."""
    return not np.isinf(x).any()


def draw_binary(d: Draw) -> dict[str, Any]:
    args = draw_targets(d)
    return args | {"weight": optional(d, args["x"].shape, WEIGHT)}


def binary_cross_entropy(x: np.ndarray, target: np.ndarray, weight: Any, least: float = 0, eps: float = 0) -> Any:
    yes, no = (np.log(np.maximum(each, least) + eps) for each in (x, 1 - x))
    return _weighted(-_times(target, yes) - _times(1 - target, no), weight)


def draw_binary_logits(d: Draw) -> dict[str, Any]:
    args = draw_binary(d)
    return args | {"pos_weight": optional(d, args["x"].shape[-1:], WEIGHT)}


def binary_with_logits(x: np.ndarray, target: np.ndarray, weight: Any = None, pos_weight: Any = None) -> Any:
    return _weighted(_weighted(target * np.logaddexp(0, -x), pos_weight) + (1 - target) * np.logaddexp(0, x), weight)


def draw_multilabel(d: Draw) -> dict[str, Any]:
    shape = (d.size(), d.size(1, 9))
    labels = between(0, 1, repair=np.round)
    return {"x": d.tensor(shape), "target": d.tensor(shape, labels), "reduction": d.choice(*REDUCTIONS)}


def draw_classes(d: Draw) -> dict[str, Any]:
    rows, classes = d.size(), d.choice(4, 3, 2, 1, 9, 17)
    return {
        "x": d.tensor((rows, classes)),
        "target": d.tensor((rows,), indices(classes, "int64")),
        "weight": optional(d, (classes,), WEIGHT),
        "ignore_index": d.choice(NO_CLASS, NO_CLASS, 0),
        "reduction": d.choice(*REDUCTIONS),
    }


def nll(
    x: np.ndarray, target: np.ndarray, weight: Any, ignore_index: int, reduction: str, label_smoothing: float = 0
) -> Any:
    weight = np.ones(x.shape[1]) if weight is None else weight
    losses = -x[np.arange(len(x)), target] * weight[target]
    if label_smoothing:
        losses = (1 - label_smoothing) * losses - label_smoothing * (x * weight).mean(1)
    kept = target != ignore_index
    losses = np.where(kept, losses, 0)
    return losses.sum() / weight[target][kept].sum() if reduction == "mean" else reduce(losses, reduction)


def _finite_where_ignored(x: np.ndarray, target: np.ndarray, ignore_index: int, **_: Any) -> Any:
    """A row may be ignored by multiplying its loss by zero. Plus infinity is the logarithm of no probability."""
    return np.isfinite(x[target == ignore_index]).all() and not (x == np.inf).any()


def _distributions(values: np.ndarray) -> np.ndarray:
    """Rows in sixteenths, which sum to exactly 1 in every dtype."""
    values = np.where(values.sum(-1, keepdims=True) > 0, values, 1)
    totals = values.cumsum(-1)
    return np.diff(np.round(16 * totals / totals[..., -1:]) / 16, prepend=0)


def draw_soft_classes(d: Draw) -> dict[str, Any]:
    shape = (d.size(), d.choice(4, 3, 2, 9, 17))
    target = d.tensor(shape, between(0, 1, repair=_distributions))
    return {"x": d.tensor(shape), "target": target, "reduction": d.choice(*REDUCTIONS)}


def draw_divergence(d: Draw) -> dict[str, Any]:
    args, log_target = draw_targets(d), d.flag()
    return args | {"target": d.tensor(args["x"].shape, None if log_target else PROBABILITY), "log_target": log_target}


def kl_div(x: np.ndarray, target: np.ndarray, log_target: bool) -> Any:
    return np.exp(target) * (target - x) if log_target else _times(target, np.log(target)) - target * x


def _labels_first(apis: str, assume: dict[str, Any], **fixed: Any) -> Recipe:
    return Recipe(
        apis,
        "It takes the target first, and neither weights nor reduces.",
        assume={"reduction": "none", **assume},
        call=lambda x, target, **_: arguments(target, x, **fixed),
    )


def _abbreviated(name: str) -> Recipe:
    apis = " ".join(f"{namespace}.nn.{name}" for namespace in ("torch", "paddle", "mindspore", "mindspore.mint"))
    return Recipe(apis, "The class abbreviates its function's name.")


def _mindspore_softmax_loss(assume: dict[str, Any], **fixed: Any) -> Recipe:
    return Recipe(
        "mindspore.nn.SoftmaxCrossEntropyWithLogits", "`sparse` chooses the kind of target.", fixed=fixed, assume=assume
    )


_LOGITS = {"from_logits": True}
_UNWEIGHTED = {"weight": None, "pos_weight": None}
_PLAIN_CLASSES = {"weight": None, "ignore_index": NO_CLASS, "label_smoothing": 0.0}
_CLASSES = LOSS.but(
    draw=draw_classes,
    defined=_finite_where_ignored,
    same_kernel_as="cross_entropy",
    recipes=(
        no_double("mindspore.*"),
        Recipe(
            "mindspore.ops.*", "Its classes are int32.", convert={"target": lambda target, **_: target.astype("int32")}
        ),
    ),
)

OPERATIONS = [
    LOSS(
        "binary_cross_entropy",
        reduced(binary_cross_entropy),
        draw=draw_binary,
        domain=PROBABILITY,
        recipes=(
            _labels_first("keras.ops.binary_crossentropy", {"weight": None}),
            _abbreviated("BCELoss"),
            no_double("mindspore.*"),
            keras_loss("keras.losses.binary_crossentropy"),
            keras_loss_class("keras.losses.BinaryCrossentropy", assume={"weight": None}),
            Recipe("keras.losses.*", "It has no weights.", assume={"weight": None}),
        ),
        rules=(
            guarded(
                "clamped-logarithm",
                "Each logarithm is clamped at -100, so that the loss stays finite.",
                "docstring of torch.nn.BCELoss; Paddle's bce_loss kernel does the same",
                "torch.* paddle.*",
                reduced(partial(binary_cross_entropy, least=np.exp(-100))),
            ),
            guarded(
                "clipped-probability",
                "Probabilities are clipped to epsilon from either end, so that the loss stays finite.",
                "the source of keras.ops.binary_crossentropy",
                "keras.*",
                reduced(partial(binary_cross_entropy, least=KERAS_EPSILON, eps=KERAS_EPSILON)),
            ),
            guarded(
                "logarithm-epsilon",
                "1e-12 is added under each logarithm, so that the loss stays finite.",
                "MindSpore's BinaryCrossEntropy kernel",
                "mindspore.*",
                reduced(partial(binary_cross_entropy, eps=1e-12)),
            ),
        ),
    ),
    LOSS(
        "binary_cross_entropy_with_logits",
        reduced(binary_with_logits),
        draw=draw_binary_logits,
        rules=(HALF_PRODUCTS,),
        domains={"target": PROBABILITY},
        defined=_no_infinity,
        recipes=(
            numbered("torch.binary_cross_entropy_with_logits"),
            _labels_first("tensorflow.nn.sigmoid_cross_entropy_with_logits", _UNWEIGHTED),
            _labels_first("keras.ops.binary_crossentropy", _UNWEIGHTED, from_logits=True),
            _abbreviated("BCEWithLogitsLoss"),
            no_double("mindspore.*"),
            keras_loss("keras.losses.binary_crossentropy", from_logits=True),
            keras_loss_class("keras.losses.BinaryCrossentropy", fixed=_LOGITS, assume=_UNWEIGHTED),
            Recipe("keras.losses.*", "It has no weights.", assume=_UNWEIGHTED),
            Recipe(
                "tensorflow.nn.weighted_cross_entropy_with_logits",
                "It takes the target first, requires the weight of positives, and does not reduce.",
                assume={"reduction": "none", "weight": None},
                call=lambda x, target, pos_weight, **_: arguments(target, x, 1.0 if pos_weight is None else pos_weight),
            ),
        ),
    ),
    LOSS(
        "multilabel_soft_margin_loss",
        reduced(lambda x, target: binary_with_logits(x, target).mean(-1)),
        draw=draw_multilabel,
        same_kernel_as="mse_loss",  # by the helper that reduces both
        defined=_no_infinity,
    ),
    _CLASSES("nll_loss", nll, domain=Domain(-4, 0), floor=0),
    _CLASSES(
        "cross_entropy",
        lambda x, **args: nll(log_softmax(x), **args),
        params={"label_smoothing": (0.0, 0.25, 0.0)},
        recipes=(
            _labels_first("tensorflow.nn.sparse_softmax_cross_entropy_with_logits", _PLAIN_CLASSES),
            _labels_first(
                "keras.ops.sparse_categorical_crossentropy keras.losses.sparse_categorical_crossentropy",
                _PLAIN_CLASSES,
                from_logits=True,
            ),
            keras_loss_class(
                "keras.losses.SparseCategoricalCrossentropy", classes=True, fixed=_LOGITS, assume=_PLAIN_CLASSES
            ),
            _mindspore_softmax_loss(_PLAIN_CLASSES, sparse=True),
            Recipe(
                "paddle.*",
                "It smooths by making the labels soft, and documents other weights and no ignoring for those.",
                when=lambda label_smoothing, weight, ignore_index, **_: (
                    not label_smoothing or (weight is None and ignore_index == NO_CLASS)
                ),
            ),
            Recipe(
                "chainer.functions.softmax_cross_entropy",
                "It has no smoothing, and its weighted mean divides by the count.",
                rename={"ignore_index": "ignore_label", "target": "t"},
                assume={"weight": None, "label_smoothing": 0.0},
            ),
            CHAINER_REDUCTION,
        ),
    ),
    LOSS(
        "soft_cross_entropy",
        reduced(lambda x, target: -(target * log_softmax(x)).sum(1)),
        draw=draw_soft_classes,
        defined=_no_infinity,
        same_kernel_as="cross_entropy",
        recipes=(
            Recipe("torch.nn.functional.cross_entropy mindspore.ops.cross_entropy", "It takes probabilities too."),
            Recipe(
                "paddle.nn.functional.cross_entropy",
                "It takes probabilities with `soft_label`, and keeps the axis of the classes.",
                fixed={"soft_label": True},
                outputs="[out[0].ravel() if reduction == 'none' else out[0]]",
            ),
            _labels_first("tensorflow.nn.softmax_cross_entropy_with_logits", {}),
            _labels_first(
                "keras.ops.categorical_crossentropy keras.losses.categorical_crossentropy", {}, from_logits=True
            ),
            keras_loss_class("keras.losses.CategoricalCrossentropy", classes=True, fixed=_LOGITS),
            _mindspore_softmax_loss({}, sparse=False),
            no_double("mindspore.*"),
        ),
    ),
    LOSS(
        "kl_div_loss kl_div",
        reduced(kl_div),
        draw=draw_divergence,
        domain=Domain(-4, 0),
        neutral={"log_target": False},
        # Where the target is zero, a library may skip the term whatever the input is.
        defined=lambda x, target, **_: np.isfinite(x[target == 0]).all(),
        recipes=(
            numbered("torch.kl_div"),
            different("jax.*", "It takes two probabilities, and adds their difference."),
        ),
    ),
]
