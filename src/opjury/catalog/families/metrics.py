"""Scores of predictions `x` against a `target`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opjury.calls import DType
from opjury.catalog.defaults import draw_unary
from opjury.catalog.drawing import Domain, Draw, Slot, between, indices
from opjury.catalog.families.classification_losses import one_hot
from opjury.catalog.families.sequence_losses import has_one_best
from opjury.catalog.losses import WEIGHT
from opjury.catalog.operation import Family, Recipe, arguments, step
from opjury.oracles.dtypes import WIDE_FLOATS

_METRIC = Family("metric", category="nn", dtypes=WIDE_FLOATS, domain=Domain(bounds=(-100, 100)), floor=1)
# A ratio of counts owes nothing to the width of the scores, and libraries give it in float32.
_COUNTED = _METRIC.but(dtypes=("float32",), defined=has_one_best)
_MEAN = "[out[0].mean()]"
_WEIGHTED = {"sample_weight": lambda x, **_: [Slot(x.shape[:1], WEIGHT)]}


def _keras(
    name: str, settings: Callable[..., dict[str, Any]] = lambda **_: {}, hot: bool = False, **more: Any
) -> Recipe:
    return Recipe(
        f"keras.metrics.{name}",
        "It accumulates batches, the target first, and gives its result on request.",
        call=lambda **a: arguments(**settings(**a), dtype=DType(a["x"].dtype.name)),
        then=lambda x, target, sample_weight=None, **_: [
            step("update_state", one_hot(target, x) if hot else target, x, sample_weight),
            step("result"),
        ],
        **more,
    )


def _keras_function(name: str, *settings: str, hot: bool = False) -> Recipe:
    return Recipe(
        f"keras.metrics.{name}",
        "It takes the target first, and leaves the mean to its caller.",
        call=lambda x, target, **a: arguments(one_hot(target, x) if hot else target, x, *map(a.get, settings)),
        outputs=_MEAN,
    )


def _mindspore(name: str, *settings: str, **evaluation: Any) -> Recipe:
    return Recipe(
        f"mindspore.nn.{name}",
        "It accumulates batches, and gives its result on request.",
        call=lambda **a: arguments(*(a[setting] for setting in settings)),
        then=lambda x, target, **_: [step("update", x, target), step("eval", **evaluation)],
    )


def _chainer(name: str, output: int = 0) -> Recipe:
    return Recipe(
        f"chainer.functions.{name}",
        "It gives a score for each class, and counts the classes from the target unless it is told.",
        call=lambda x, target, **settings: arguments(x, target, x.shape[1], **settings),
        outputs=f"[out[{output}].mean()]",
    )


def draw_scores(d: Draw) -> dict[str, Any]:
    """Enough rows that every class is usually both present and predicted."""
    rows, classes = d.choice(17, 33, 9, 4, 67), d.choice(3, 2, 4, 7)
    return {"x": d.tensor((rows, classes)), "target": d.tensor((rows,), indices(classes))}


def draw_top(d: Draw) -> dict[str, Any]:
    args = draw_scores(d)
    return args | {"k": d.integer(1, args["x"].shape[1])}


def _true_scores(x: np.ndarray, target: np.ndarray) -> np.ndarray:
    return np.take_along_axis(x, target[:, None], 1)


def in_top_k(x: np.ndarray, target: np.ndarray, k: int) -> Any:
    return (x > _true_scores(x, target)).sum(1) < k


def _untied(x: np.ndarray, target: np.ndarray, **_: Any) -> Any:
    return (x == _true_scores(x, target)).sum(1) == 1


def _confusion(predicted: np.ndarray, target: np.ndarray, classes: int | None, weights: Any = None) -> np.ndarray:
    classes = classes or int(max(predicted.max(), target.max())) + 1
    cells = (target * classes + predicted).astype(int)
    counts = np.bincount(cells, None if weights is None else weights.astype(float), classes**2)
    return counts.astype(int).reshape(classes, classes)


def _mean(values: np.ndarray, sample_weight: Any = None) -> Any:
    """The mean over the samples, of which there must be some."""
    if not values.size:
        raise ValueError("there is nothing to score")
    return np.average(values, 0, sample_weight)


def _accuracy(x: np.ndarray, target: np.ndarray, sample_weight: Any = None, ignore_label: int = -1) -> Any:
    return _mean((x.argmax(1) == target)[target != ignore_label], sample_weight)


def f_score(x: np.ndarray, target: np.ndarray, beta: float) -> Any:
    """Precision at a beta of zero, and recall at infinity. Each class counts alike."""
    counts, share = _confusion(x.argmax(1), target, x.shape[1]), 1 / (1 + beta**2)
    return (counts.diagonal() / (share * counts.sum(0) + (1 - share) * counts.sum(1))).mean()


def _every_class_found(x: np.ndarray, target: np.ndarray, **_: Any) -> Any:
    """Otherwise the harmonic mean of precision and recall is zero over zero."""
    return has_one_best(x) and _confusion(x.argmax(1), target, x.shape[1]).diagonal().all()


def draw_labels(d: Draw) -> dict[str, Any]:
    classes = d.size(2, 9)
    labels = d.tensor(d.shape(1, 1), indices(classes, d.dtype))
    return {"x": labels, "target": labels, "num_classes": d.choice(classes, classes, None)}


def draw_binary(d: Draw) -> dict[str, Any]:
    shape = (d.size(2, 9), d.size(2, 9))
    return {"x": d.tensor(shape), "target": d.tensor(shape, indices(2))}


def jaccard(x: np.ndarray, target: np.ndarray) -> Any:
    return ((x > 0) & (target > 0)).sum() / ((x > 0) | (target > 0)).sum()


def draw_regression(d: Draw) -> dict[str, Any]:
    values = d.tensor((d.size(2, 17), d.size()))
    return {"x": values, "target": values}


def r2_score(x: np.ndarray, target: np.ndarray, averaged: bool, sample_weight: Any = None) -> Any:
    spread = _mean((target - _mean(target, sample_weight)) ** 2, sample_weight)
    scores = 1 - _mean((x - target) ** 2, sample_weight) / spread
    return scores.mean() if averaged else scores


_BINARY = _COUNTED.but(draw=draw_binary, defined=lambda x, **_: (x != 0).all())

OPERATIONS = [
    _METRIC(
        "l2_loss",
        lambda x: (x * x).sum() / 2,
        draw=draw_unary,
        domain=Domain(),
        floor=0,
        recipes=(
            Recipe(
                "mindspore.ops.L2Loss", "It is a primitive.", call=lambda x: arguments(), then=lambda x: [step("", x)]
            ),
        ),
    ),
    _METRIC(
        "root_mean_squared_error rmse_loss",
        lambda x, target, **weights: np.sqrt(_mean((x - target) ** 2, **weights).mean()),
        options=_WEIGHTED,
        draw=draw_regression,
        floor=0,
        recipes=(_keras("RootMeanSquaredError"),),
        same_kernel_as="mse_loss",
    ),
    _METRIC(
        "r2_score",
        r2_score,
        draw=draw_regression,
        params={"averaged": (True, False)},
        options=_WEIGHTED,
        # Libraries have their own conventions for a constant target. Near one, a streaming metric's sums cancel.
        defined=lambda x, target, **_: (target.var(0) > 1e-3 * (1 + (target**2).mean(0))).all(),
        recipes=(
            _keras("R2Score", lambda averaged, **_: {"class_aggregation": "uniform_average" if averaged else None}),
            Recipe(
                "chainer.functions.r2_score",
                "It names the ways of combining columns, and documents that it supports no weights.",
                assume={"sample_weight": None},
                call=lambda x, target, averaged: arguments(
                    x, target, multioutput="uniform_average" if averaged else "raw_values"
                ),
            ),
        ),
    ),
    _COUNTED(
        "in_top_k",
        in_top_k,
        draw=draw_top,
        accuracy="exact",
        defined=None,
        recipes=(
            Recipe(
                "tensorflow.* keras.* keras.metrics.sparse_top_k_categorical_accuracy",
                "It takes the target first.",
                call=lambda x, target, k: arguments(target, x, k),
            ),
            Recipe("mindspore.*", "It calls the target `x2`.", rename={"target": "x2"}),
        ),
    ),
    _COUNTED(
        "top_k_accuracy",
        lambda x, target, k, **weights: _mean(in_top_k(x, target, k), **weights),
        options=_WEIGHTED,
        draw=draw_top,
        defined=lambda x, target, **_: _untied(x, target).all(),
        same_kernel_as="in_top_k",
        recipes=(
            _keras("SparseTopKCategoricalAccuracy", lambda k, **_: {"k": k}),
            _keras("TopKCategoricalAccuracy", lambda k, **_: {"k": k}, hot=True),
            _keras_function("top_k_categorical_accuracy", "k", hot=True),
            _mindspore("TopKCategoricalAccuracy", "k"),
        ),
    ),
    _COUNTED(
        "classification_accuracy",
        _accuracy,
        options=_WEIGHTED | {"ignore_label": (0,)},
        draw=draw_scores,
        recipes=(
            _keras("SparseCategoricalAccuracy"),
            _keras("CategoricalAccuracy", hot=True),
            _keras_function("sparse_categorical_accuracy"),
            _keras_function("categorical_accuracy", hot=True),
            _mindspore("Accuracy"),
            Recipe("chainer.functions.accuracy", "It calls the target `t`.", rename={"target": "t"}),
        ),
    ),
    _COUNTED(
        "macro_precision",
        lambda x, target: f_score(x, target, 0),
        draw=draw_scores,
        recipes=(_mindspore("Precision", average=True), _chainer("precision")),
    ),
    _COUNTED(
        "macro_recall",
        lambda x, target: f_score(x, target, np.inf),
        draw=draw_scores,
        recipes=(_mindspore("Recall", average=True), _chainer("recall")),
    ),
    _COUNTED(
        "macro_f_score",
        f_score,
        draw=draw_scores,
        domain=between(0.01, 1),  # Keras wants probabilities, and never predicts a class that scores zero
        params={"beta": (1.0, 2.0, 0.5)},
        defined=_every_class_found,
        recipes=(
            _keras("FBetaScore", lambda beta, **_: {"average": "macro", "beta": beta}, hot=True),
            _keras("F1Score", lambda **_: {"average": "macro"}, hot=True, assume={"beta": 1.0}),
            _mindspore("Fbeta", "beta", average=True),
            _chainer("classification_summary", 2),
        ),
    ),
    _BINARY(
        "binary_accuracy",
        lambda x, target: ((x > 0) == target).mean(),
        recipes=(
            Recipe(
                "keras.metrics.binary_accuracy",
                "It takes the target first and a threshold, and leaves the mean to its caller.",
                call=lambda x, target: arguments(target, x, 0.0),
                outputs=_MEAN,
            ),
            Recipe("chainer.*", "It calls the target `t`.", rename={"target": "t"}),
        ),
    ),
    _BINARY(
        "jaccard_index",
        jaccard,
        recipes=(
            _keras("BinaryIoU", lambda **_: {"target_class_ids": [1], "threshold": 0.0}),
            Recipe(
                "mindspore.nn.ConfusionMatrixMetric",
                "It calls this the threat score, and takes images whose pixels are already 0 or 1.",
                call=lambda **_: arguments(metric_name="threat score", calculation_method=True),
                then=lambda x, target: [
                    step("update", (x > 0).astype(x.dtype)[None, None], target[None, None]),
                    step("eval"),
                ],
            ),
        ),
    ),
    _METRIC(
        "confusion_matrix",
        lambda x, target, num_classes, weights=None: _confusion(x, target, num_classes, weights),
        options={"weights": lambda x, **_: [Slot(x.shape, between(-2, 5, dtype="int32"))]},
        draw=draw_labels,
        dtypes=("int32", "int64"),
        accuracy="exact",
        recipes=(
            Recipe(
                "tensorflow.math.confusion_matrix",
                "It takes the target first.",
                call=lambda x, target, num_classes: arguments(target, x, num_classes),
            ),
            Recipe(
                "mindspore.nn.ConfusionMatrix",
                "It accumulates batches in a NumPy array.",
                call=lambda num_classes, **_: arguments(num_classes),
                then=lambda x, target, **_: [step("update", x, target), step("confusion_matrix.tolist")],
                when=lambda num_classes, **_: num_classes is not None,
                outputs="[np.reshape(out, (num_classes, num_classes))]",
            ),
        ),
    ),
]
