"""Cross-entropies, likelihoods and divergences."""

from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.drawing import Domain, Draw, Slot, between
from opjury.catalog.layer_classes import own_dtype
from opjury.catalog.layers import HALF_PRODUCTS, guarded, log_softmax, no_double, optional
from opjury.catalog.losses import (
    CHAINER_REDUCTION,
    PROBABILITY,
    REDUCTIONS,
    SAMPLE_WEIGHT,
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
    smoothed,
)
from opjury.catalog.operation import Recipe, arguments, different, step

KERAS_EPSILON = 1e-7
NO_CLASS = -100


def _times(factor: Any, logarithm: Any) -> Any:
    """A term of probability zero counts for nothing, even where its logarithm is infinite."""
    return np.where((factor == 0) & np.isinf(logarithm), 0, factor * logarithm)


def _weighted(losses: Any, weight: Any) -> Any:
    return losses if weight is None else losses * weight


def no_infinity(x: np.ndarray, **_: Any) -> bool:
    """The documented formulas multiply an infinite logarithm by a target of zero."""
    return not np.isinf(x).any()


def draw_binary(d: Draw) -> dict[str, Any]:
    args = draw_targets(d)
    return args | {"weight": optional(d, d.broadcastable(args["x"].shape), WEIGHT)}


def binary_cross_entropy(
    x: np.ndarray, target: np.ndarray, weight: Any, least: float = 0, eps: float = 0, label_smoothing: float = 0
) -> Any:
    target = smoothed(target, label_smoothing)
    yes, no = (np.log(np.maximum(each, least) + eps) for each in (x, 1 - x))
    return _weighted(-_times(target, yes) - _times(1 - target, no), weight)


def draw_binary_logits(d: Draw) -> dict[str, Any]:
    args = draw_binary(d)
    return args | {"pos_weight": optional(d, args["x"].shape[-1:], WEIGHT)}


def binary_with_logits(
    x: np.ndarray, target: np.ndarray, weight: Any = None, pos_weight: Any = None, label_smoothing: float = 0
) -> Any:
    target = smoothed(target, label_smoothing)
    return _weighted(_weighted(target * np.logaddexp(0, -x), pos_weight) + (1 - target) * np.logaddexp(0, x), weight)


def _draw_places(d: Draw) -> tuple[int, ...]:
    """The axes after that of the classes, such as an image's rows and columns."""
    return d.choice((), (), (), (2,), (3, 2), (1,), (2, 1, 3))


def _class_axis(x: Any) -> int:
    return min(len(x.shape) - 1, 1)


def draw_classes(d: Draw) -> dict[str, Any]:
    """An ignored index just outside the classes is among the targets too."""
    batch, classes, places = draw_batch(d), d.choice(4, 3, 2, 1, 9, 17), _draw_places(d)
    places = places if batch else ()
    ignored = d.choice(NO_CLASS, NO_CLASS, 0, -1, classes)
    return {
        "x": d.tensor((*batch, classes, *places)),
        "target": d.tensor((*batch, *places), between(-int(ignored == -1), max(classes - 1, ignored), dtype="int64")),
        "weight": optional(d, (classes,), WEIGHT),
        "ignore_index": ignored,
        "reduction": d.choice(*REDUCTIONS),
        "axis": d.choice(-1, -1, 1 if places else -1),
    }


def _classes_last(x: np.ndarray, axis: int = -1, **_: Any) -> np.ndarray:
    """The logits have their classes on axis 1. The argument `axis` says only where an API is to get them."""
    return x if axis == 1 else np.moveaxis(x, _class_axis(x), -1)


_CLASSES_LAST: dict[str, Any] = {"x": _classes_last, "target": lambda target, axis, **_: _classes_last(target, axis)}


def nll(
    x: np.ndarray, target: np.ndarray, weight: Any, ignore_index: int, label_smoothing: float = 0, **args: Any
) -> Any:
    x, kept, reduction = _classes_last(x), target != ignore_index, chosen_reduction(**args)
    weight, target = np.ones(x.shape[-1]) if weight is None else weight, np.where(kept, target, 0)
    losses = -np.take_along_axis(x, target[..., None], -1)[..., 0] * weight[target]
    if label_smoothing:
        losses = (1 - label_smoothing) * losses - label_smoothing * (x * weight).mean(-1)
    losses = np.where(kept, losses, 0)
    return losses.sum() / (weight[target] * kept).sum() if reduction == "mean" else reduce(losses, reduction)


def _finite_where_ignored(x: np.ndarray, target: np.ndarray, ignore_index: int, **_: Any) -> Any:
    """A row may be ignored by multiplying its loss by zero. Plus infinity is the logarithm of no probability."""
    return np.isfinite(_classes_last(x)[target == ignore_index]).all() and not (x == np.inf).any()


def _distributions(values: np.ndarray) -> np.ndarray:
    """Sixteenths along axis 1, which sum to exactly 1 in every dtype."""
    totals = np.where(values.sum(1, keepdims=True) > 0, values, 1).cumsum(1)
    return np.diff(np.round(16 * totals / totals[:, -1:]) / 16, axis=1, prepend=0)


def draw_soft_classes(d: Draw) -> dict[str, Any]:
    shape = (*d.shape(1, 1), d.choice(4, 3, 2, 9, 17), *_draw_places(d))
    target = d.tensor(shape, between(0, 1, repair=_distributions))
    return {"x": d.tensor(shape), "target": target, "reduction": d.choice(*REDUCTIONS), "axis": d.choice(-1, -1, 1)}


def soft_cross_entropy(
    x: np.ndarray, target: np.ndarray, weight: Any = None, label_smoothing: float = 0, axis: int = 1
) -> Any:
    terms = smoothed(target, label_smoothing, x.shape[1]) * log_softmax(x)
    return -_weighted(_classes_last(terms), weight).sum(-1)


def draw_divergence(d: Draw) -> dict[str, Any]:
    args, log_target = draw_targets(d, (*REDUCTIONS, "batchmean")), d.flag()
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


def _class_inputs(x: np.ndarray, target: np.ndarray, axis: int = -1) -> list[np.ndarray]:
    """The target, which holds classes or their probabilities, and then the logits."""
    return [_classes_last(target, axis) if target.ndim == x.ndim else target, _classes_last(x, axis)]


def _classes_function(apis: str, assume: dict[str, Any], **fixed: Any) -> Recipe:
    def call(x: np.ndarray, target: np.ndarray, axis: int = -1, **args: Any) -> Any:
        return arguments(*_class_inputs(x, target, axis), **fixed, **_class_settings(axis, **args))

    reason = "It takes the target first and the classes last, and neither weights nor reduces."
    return Recipe(apis, reason, assume={"reduction": "none", **assume}, call=call)


def _class_settings(axis: int, ignore_index: int = NO_CLASS, **_: Any) -> dict[str, Any]:
    return ({"axis": 1} if axis == 1 else {}) | ({} if ignore_index == NO_CLASS else {"ignore_class": ignore_index})


def _classes_class(name: str, assume: dict[str, Any]) -> Recipe:
    def call(x: np.ndarray, reduction: str, axis: int = -1, **args: Any) -> Any:
        spelt = "sum_over_batch_size" if reduction == "mean" else reduction
        return arguments(**_LOGITS, **_class_settings(axis, **args), reduction=spelt, dtype=own_dtype(x))

    return Recipe(
        f"keras.losses.{name}",
        "It takes the target first and the classes last.",
        assume=assume,
        call=call,
        then=lambda x, target, axis, **_: [step("", *_class_inputs(x, target, axis))],
        when=lambda x, **_: x.ndim > 1,
    )


def _abbreviated(name: str) -> Recipe:
    apis = " ".join(f"{namespace}.nn.{name}" for namespace in ("torch", "paddle", "mindspore", "mindspore.mint"))
    return Recipe(apis, "The class abbreviates its function's name.")


def _mindspore_softmax_loss(assume: dict[str, Any], **fixed: Any) -> Recipe:
    return Recipe(
        "mindspore.nn.SoftmaxCrossEntropyWithLogits",
        "`sparse` chooses the kind of target. It takes a matrix.",
        fixed=fixed,
        assume=assume,
        when=lambda x, **_: x.ndim == 2,
    )


_LOGITS = {"from_logits": True}
_UNWEIGHTED = {"weight": None, "pos_weight": None}
_PLAIN_CLASSES = {"weight": None, "ignore_index": NO_CLASS, "label_smoothing": 0.0}
_IGNORING = {"weight": None, "label_smoothing": 0.0}
_SMOOTHING = {"label_smoothing": (0.25, 1.0)}
_BINARY = SWITCHED.but(
    options=_SMOOTHING | SAMPLE_WEIGHT,
    recipes=(
        Recipe(
            "paddle.* mindspore.*",
            "It does not document that weights broadcast.",
            when=lambda x, weight, **_: weight is None or weight.shape == x.shape,
        ),
    ),
)
_CLASSES = SWITCHED.but(
    draw=draw_classes,
    neutral={"axis": -1},
    defined=_finite_where_ignored,
    same_kernel_as="cross_entropy",
    recipes=(
        no_double("mindspore.*"),
        batched("paddle.* mindspore.* chainer.* keras.*"),
        Recipe(
            "mindspore.*",
            "It documents only targets that are classes.",
            when=lambda x, target, **_: ((target >= 0) & (target < x.shape[_class_axis(x)])).all(),
        ),
        Recipe(
            "mindspore.ops.*", "Its classes are int32.", convert={"target": lambda target, **_: target.astype("int32")}
        ),
    ),
)

OPERATIONS = [
    _BINARY(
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
    _BINARY(
        "binary_cross_entropy_with_logits",
        reduced(binary_with_logits),
        draw=draw_binary_logits,
        rules=(HALF_PRODUCTS,),
        domains={"target": PROBABILITY},
        defined=no_infinity,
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
    _CLASSES("nll_loss", nll, domain=Domain(-4, 0), floor=0),
    _CLASSES(
        "cross_entropy",
        lambda x, **args: nll(log_softmax(x, _class_axis(x)), **args),
        params={"label_smoothing": (0.0, 0.25, 0.0, 1.0)},
        recipes=(
            _classes_function("tensorflow.nn.sparse_softmax_cross_entropy_with_logits", _PLAIN_CLASSES | {"axis": -1}),
            _classes_function("keras.ops.sparse_categorical_crossentropy", _PLAIN_CLASSES, **_LOGITS),
            _classes_function("keras.losses.sparse_categorical_crossentropy", _IGNORING, **_LOGITS),
            _classes_class("SparseCategoricalCrossentropy", _IGNORING),
            Recipe(
                "paddle.*",
                "It takes the classes last, and documents that a negative index ignores nothing.",
                convert={"x": _classes_last},
                when=lambda target, **_: (target >= 0).all(),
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
    SWITCHED(
        "soft_cross_entropy",
        reduced(soft_cross_entropy),
        options=_SMOOTHING | {"weight": lambda x, **_: [Slot(x.shape[1:2], WEIGHT)]},
        draw=draw_soft_classes,
        neutral={"axis": -1},
        defined=no_infinity,
        same_kernel_as="cross_entropy",
        recipes=(
            Recipe("torch.nn.functional.cross_entropy mindspore.ops.cross_entropy", "It takes probabilities too."),
            Recipe(
                "paddle.nn.functional.cross_entropy",
                "It takes probabilities with `soft_label` and the classes last, keeps their axis, and weights whole "
                "samples.",
                fixed={"soft_label": True},
                assume={"weight": None},
                convert=_CLASSES_LAST,
                outputs="[out[0].reshape(x[:, 0].shape) if reduction == 'none' else out[0]]",
            ),
            _classes_function("tensorflow.nn.softmax_cross_entropy_with_logits", {}),
            _classes_function(
                "keras.ops.categorical_crossentropy keras.losses.categorical_crossentropy", {}, **_LOGITS
            ),
            _classes_class("CategoricalCrossentropy", {}),
            _mindspore_softmax_loss({}, sparse=False),
            no_double("mindspore.*"),
        ),
    ),
    SWITCHED(
        "kl_div_loss kl_div",
        reduced(kl_div),
        draw=draw_divergence,
        domain=Domain(-4, 0),
        neutral={"log_target": False},
        # Where the target is zero, a library may skip the term whatever the input is.
        defined=lambda x, target, **_: np.isfinite(x[target == 0]).all(),
        recipes=(
            numbered("torch.kl_div"),
            Recipe(
                "torch.kl_div", "No number stands for `batchmean`.", when=lambda reduction, **_: reduction in REDUCTIONS
            ),
            different("jax.*", "It takes two probabilities, and adds their difference."),
        ),
    ),
]
