"""Streaming metrics. A rule gets all batches so far as one: targets `y`, predictions `p`, and a weight `w` for each
row. It gives NaN where the metric is undefined, as a precision is without any positive prediction."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from opjury.catalog.stateful import metric_data as data
from opjury.catalog.stateful.metric_data import CLASSES
from opjury.catalog.stateful.steps import (
    COMPILED,
    RESET,
    Feed,
    Named,
    OptionTable,
    Stateful,
    StatefulApi,
    StepData,
    Trait,
    Usage,
    require,
    trait,
)

Measure = Callable[[Any, Any, Any, Named], Any]

_KERAS_RESULT = "result.append([np.asarray(metric.result())])"
_KERAS = Usage(
    make="metric = $built",
    step=f"metric.update_state(*feed)\n{_KERAS_RESULT}",
    traits=(trait(takes_weights=True, takes_columns=True),),
    interruptions={
        RESET: "metric.reset_state()",
    },
    manners={
        "when rebuilt from its config": {"make": "metric = $api.from_config($built.get_config())"},
        COMPILED: {
            "only": "keras",
            "imports": "import tensorflow",
            "make": "metric = $built\nupdate = tensorflow.function(metric.update_state)",
            "step": f"update(*feed)\n{_KERAS_RESULT}",
        },
    },
    cost=2,
)
_KERAS_VALUES = _KERAS.but(step=f"metric.update_state(*feed[1:])\n{_KERAS_RESULT}", manners={})


def _paddle(update: str) -> Usage:
    step = f"y, p = feed\nmetric.update({update})\nresult.append([np.asarray(metric.accumulate())])"
    return Usage("metric = $built", step, interruptions={RESET: "metric.reset()"}, cost=2)


def _mindspore(update: str = "p, y") -> Usage:
    step = f"y, p = feed\nmetric.update({update})\nresult.append([np.asarray(metric.eval())])"
    return Usage("metric = $built\nmetric.clear()", step, interruptions={RESET: "metric.clear()"}, cost=2)


def _keras(names: str, *traits: Trait) -> list[StatefulApi]:
    return _KERAS(f"keras.metrics.{names}", *traits)


def _so_far(measure: Measure, start: Sequence[Any], feeds: Sequence[Feed], o: Named) -> Iterator[list[Any]]:
    for count in range(1, len(feeds) + 1):
        y, p, *weights = (np.concatenate(each) for each in zip(*feeds[:count], strict=True))
        y = y.ravel() if y.dtype.kind == "i" else y
        yield [measure(y, p, weights[0] if weights else np.ones(len(y)), o)]


def _metric(name: str, formula: str, measure: Measure, draw: StepData, options: OptionTable, *members: Any) -> Stateful:
    rule, listed = partial(_so_far, measure), list(chain(*members))
    return Stateful(f"{name}_metric", "metric", formula, rule, draw, options, listed, ("the result",))


def _mean(values: Any, w: Any) -> Any:
    return (values.reshape(len(w), -1).mean(1) * w).sum() / w.sum()


def _mean_of(name: str, what: str, each: Callable[..., Any], draw: StepData, *members: Any, **options: Any) -> Stateful:
    formula = f"It is the weighted mean of {what}, over all batches."
    return _metric(name, formula, lambda y, p, w, o: _mean(each(y, p, o), w), draw, options, *members)


def _r2(y: Any, p: Any, w: Any, o: Named) -> Any:
    """Follow scikit-learn, which its docs name: a constant target scores 1 if it is predicted exactly, and else 0."""
    w = w[:, None]
    residual, total = (w * (y - p) ** 2).sum(0), (w * (y - (w * y).sum(0) / w.sum()) ** 2).sum(0)
    scores = np.where(total > 1e-9, 1 - residual / total, residual == 0)
    by_variance = (scores * total).sum() / total.sum()
    score = {"uniform_average": scores.mean(), "variance_weighted_average": by_variance}.get(o.aggregation, scores)
    rows, regressors = len(y), o.num_regressors
    is_defined = np.count_nonzero(w) > 1 and (not regressors or (rows > regressors + 1 and (w == 1).all()))
    return (1 - (1 - score) * (rows - 1) / max(rows - regressors - 1, 1)) * (1 if is_defined else np.nan)


def _correlation(y: Any, p: Any, o: Named) -> Any:
    covariance = (y * p).mean(1) - y.mean(1) * p.mean(1)
    divisor = (y.var(1) + p.var(1) + (y.mean(1) - p.mean(1)) ** 2) / 2 if o.concordance else y.std(1) * p.std(1)
    return np.where(divisor > 0.1, covariance / divisor, np.nan)  # below that, the epsilon in its divisor shows


def _cross_entropy(y: Any, p: Any, o: Named) -> Any:
    y = np.eye(CLASSES)[y] if y.ndim == 1 else y
    y = y * (1 - o.label_smoothing) + o.label_smoothing / CLASSES
    return -(y * (p - np.log(np.exp(p).sum(1, keepdims=True)) if o.from_logits else np.log(p))).sum(1)


def _binary_cross_entropy(y: Any, p: Any, o: Named) -> Any:
    y, p = y * (1 - o.label_smoothing) + o.label_smoothing / 2, 1 / (1 + np.exp(-p)) if o.from_logits else p
    return -y * np.log(p) - (1 - y) * np.log(1 - p)


def _in_top(y: Any, p: Any, o: Named) -> Any:
    labels = y.argmax(1) if y.ndim == 2 else y
    return (p > p[np.arange(len(p)), labels][:, None]).sum(1) < o.get("k", 1)


def _labelled_entropy(y: Any, p: Any, w: Any, o: Named) -> Any:
    return _mean(_cross_entropy(y, p, o), w * (y != o.get("ignored", -1)))


def _counts(y: Any, p: Any, w: Any, thresholds: Any, inclusive: bool = False) -> Named:
    """Weigh the true and false positives and negatives. Each has an axis of thresholds, and then one of classes."""
    limits = np.reshape(thresholds, (-1, 1, 1))
    positive, true = (p >= limits) if inclusive else (p > limits), y > 0
    cells = {"tp": positive & true, "fp": positive & ~true, "fn": ~positive & true, "tn": ~positive & ~true}
    return Named({name: (each * w[:, None]).sum(1) for name, each in cells.items()})


def _pooled(y: Any, p: Any, w: Any, o: Named, thresholds: Any) -> Named:
    chosen = slice(o.class_id, o.class_id + 1) if "class_id" in o else slice(None)
    counts = _counts(y[:, chosen], p[:, chosen], w, thresholds, o.inclusive)
    return Named({name: each.sum(1) for name, each in counts.items()})


_RATIOS: dict[str, Callable[[Named], Any]] = {
    "precision": lambda c: c.tp / (c.tp + c.fp),
    "recall": lambda c: c.tp / (c.tp + c.fn),
    "specificity": lambda c: c.tn / (c.tn + c.fp),
}


def _at_thresholds(y: Any, p: Any, w: Any, o: Named) -> Any:
    if o.top_k:
        require(all(len(set(row)) == len(row) for row in p.tolist()))
        p = np.where(p >= np.sort(p)[:, -o.top_k, None], p, -np.inf)
    counts = _pooled(y, p, w, o, o.get("thresholds", -1 if o.top_k else 0.5))
    return np.squeeze(_RATIOS[o.quantity](counts) if o.quantity in _RATIOS else counts[o.quantity])


def _grid(o: Named) -> list[float]:
    inner = (
        sorted(o.thresholds) if o.thresholds else [at / (o.num_thresholds - 1) for at in range(1, o.num_thresholds - 1)]
    )
    return [-1e-7, *inner, 1 + 1e-7]


def _best_where(y: Any, p: Any, w: Any, o: Named) -> Any:
    counts = _pooled(y, p, w, o, _grid(o))
    wanted, held = _RATIOS[o.quantity](counts), _RATIOS[o.held](counts)
    is_defined = (counts.tp + counts.fn).all() and (counts.tn + counts.fp).all()
    return np.nan_to_num(wanted)[held >= o.least].max(initial=0) if is_defined else np.nan


def _auc(y: Any, p: Any, w: Any, o: Named) -> Any:
    require(o.curve == "ROC" or o.summation in ("minoring", "majoring"))
    p, grid = 1 / (1 + np.exp(-p)) if o.from_logits else p, [-1, *np.unique(p)] if o.exact else _grid(o)
    c, shares = _counts(y, p, w, grid), np.array(o.label_weights or [1] * p.shape[1])
    c = c if o.multi_label else Named({name: each @ shares for name, each in c.items()})
    recall = _RATIOS["recall"](c)
    x, height = (c.fp / (c.fp + c.tn), recall) if o.curve == "ROC" else (recall, np.nan_to_num(c.tp / (c.tp + c.fp)))
    join = {"minoring": np.minimum, "majoring": np.maximum}.get(o.summation, lambda a, b: (a + b) / 2)
    areas = ((x[:-1] - x[1:]) * join(height[:-1], height[1:])).sum(0)
    return areas @ shares / shares.sum() if o.multi_label else areas


def _f_score(y: Any, p: Any, w: Any, o: Named) -> Any:
    y = np.eye(CLASSES)[y] if y.ndim == 1 else y
    chosen = p > o.threshold if o.threshold else p == p.max(1, keepdims=True)
    c = Named(
        {name: each.sum() if o.average == "micro" else each[0] for name, each in _counts(y, chosen, w, 0.5).items()}
    )
    if o.quantity:
        return _RATIOS[o.quantity](c)
    square = o.get("beta", 1) ** 2
    scores = (1 + square) * c.tp / ((1 + square) * c.tp + square * c.fn + c.fp)
    if o.average == "weighted":
        return np.nansum(scores * (c.tp + c.fn)) / (c.tp + c.fn).sum()
    return scores.mean() if o.average else scores


def _confusion(y: Any, p: Any, w: Any, o: Named) -> Any:
    y, p = (each.argmax(1) if each.ndim == 2 and not o.threshold else each.ravel() for each in (y, p))
    p, w = (p >= o.threshold) if o.threshold else p, w * (y != o.get("ignore_class", -1))
    matrix = np.array([[w[(y == row) & (p == column)].sum() for column in range(CLASSES)] for row in range(CLASSES)])
    axis: Any = {"target": 1, "prediction": 0, "all": (0, 1)}.get(o.normalize)
    return matrix if axis is None else matrix / matrix.sum(axis, keepdims=True)


def _iou(y: Any, p: Any, w: Any, o: Named) -> Any:
    matrix, classes = _confusion(y, p, w, o), list(o.targets or range(CLASSES))
    both, either = matrix.diagonal()[classes], (matrix.sum(0) + matrix.sum(1) - matrix.diagonal())[classes]
    return (both[either > 0] / either[either > 0]).sum() / np.count_nonzero(either)


_THRESHOLDS = {"thresholds": (0.25, [0.75, 0.25], 0.0, [0.0, 0.5, 1.0]), "top_k": (1, 2), "class_id": (1,)}
_GRID = {"num_thresholds": (5, 3), "class_id": (1,)}
_SMOOTHED: dict[str, Any] = {"from_logits": (True,), "label_smoothing": (0.25,)}
_IOU = "It is the mean, over the classes that occur, of the intersection of targets and predictions over their union."
_CLASS_IDS = {"num_classes": (CLASSES,), "targets target_class_ids": ([0, 1], [1]), "ignore_class": (0,)}
_F_SCORE = "It is (1 + b2) * tp / ((1 + b2) * tp + b2 * fn + fp) for each class, where b2 is the square of beta."
_AVERAGES = {"average": ("micro", "macro", "weighted"), "beta": (2.0, 0.5), "threshold": (0.25, 0.5)}
_ON_IOU = trait(base="keras.metrics.IoU")
_BY_ROW = trait("It sums a row's errors, and averages the rows.")
_ROUNDS = trait("A score of 0.5 counts as positive.", inclusive=True)

RECORDS = [
    _mean_of("mean", "the values", lambda y, p, o: p, data.NUMBERS, _KERAS_VALUES("keras.metrics.Mean")),
    _metric(
        "sum",
        "It is the weighted sum of the values.",
        lambda y, p, w, o: (p.sum(1) * w).sum(),
        data.NUMBERS,
        {},
        _KERAS_VALUES("keras.metrics.Sum"),
    ),
    _mean_of("absolute_error", "|y - p|", lambda y, p, o: abs(y - p), data.NUMBERS, _keras("MeanAbsoluteError")),
    _mean_of("squared_error", "(y - p) ** 2", lambda y, p, o: (y - p) ** 2, data.NUMBERS, _keras("MeanSquaredError")),
    _mean_of(
        "row_error",
        "each row's summed error",
        lambda y, p, o: (abs(y - p) ** o.power).sum(1),
        data.NUMBERS,
        _mindspore()("mindspore.train.MAE", _BY_ROW, trait(power=1)),
        _mindspore()("mindspore.train.MSE", _BY_ROW, trait(power=2)),
    ),
    _metric(
        "root_squared_error",
        "It is the root of the weighted mean of (y - p) ** 2, over all batches.",
        lambda y, p, w, o: np.sqrt(_mean((y - p) ** 2, w)),
        data.NUMBERS,
        {},
        _keras("RootMeanSquaredError"),
    ),
    _mean_of(
        "percentage_error",
        "100 * |y - p| / y",
        lambda y, p, o: 100 * abs(y - p) / y,
        data.POSITIVE,
        _keras("MeanAbsolutePercentageError"),
    ),
    _mean_of(
        "logarithmic_error",
        "(log1p(y) - log1p(p)) ** 2",
        lambda y, p, o: (np.log1p(y) - np.log1p(p)) ** 2,
        data.POSITIVE,
        _keras("MeanSquaredLogarithmicError"),
    ),
    _mean_of(
        "log_cosh", "log(cosh(p - y))", lambda y, p, o: np.log(np.cosh(p - y)), data.NUMBERS, _keras("LogCoshError")
    ),
    _mean_of("poisson", "p - y * log(p)", lambda y, p, o: p - y * np.log(p), data.POSITIVE, _keras("Poisson")),
    _mean_of(
        "cosine",
        "each row's cosine",
        lambda y, p, o: (y * p).sum(1) / np.sqrt((y * y).sum(1) * (p * p).sum(1)),
        data.VECTORS,
        _keras("CosineSimilarity"),
    ),
    _mean_of(
        "correlation",
        "each row's correlation",
        _correlation,
        data.VECTORS,
        _keras("PearsonCorrelation"),
        _keras("ConcordanceCorrelation", trait(concordance=True)),
    ),
    _metric(
        "r2",
        "R2 is 1 - residual / total sum of squares for each output, and 1 for an exact prediction. Adjusted, it is "
        "1 - (1 - R2) * (n - 1) / (n - regressors - 1), where n counts the rows.",
        _r2,
        data.NUMBERS,
        {"aggregation class_aggregation": (None, "variance_weighted_average"), "num_regressors": (1,)},
        _keras("R2Score"),
    ),
    _mean_of(
        "hinge",
        "max(1 - y * p, 0), or of its square, where a target of 0 stands for -1",
        lambda y, p, o: np.maximum(1 - (2 * y - 1) * p, 0) ** (o.power or 1),
        data.SCORES,
        _keras("Hinge"),
        _keras("SquaredHinge", trait(power=2)),
    ),
    _mean_of(
        "categorical_hinge",
        "max(1 + the best other score - the target's score, 0)",
        lambda y, p, o: np.maximum(1 + ((1 - y) * p).max(1) - (y * p).sum(1), 0),
        data.ONE_HOT,
        _keras("CategoricalHinge"),
    ),
    _mean_of("divergence", "sum(y * log(y / p))", _cross_entropy, data.ONE_HOT, _keras("KLDivergence")),
    _mean_of(
        "entropy", "the cross-entropy", _cross_entropy, data.ONE_HOT, _keras("CategoricalCrossentropy"), **_SMOOTHED
    ),
    _metric(
        "sparse_entropy",
        "It is the weighted mean of the cross-entropy, over the labels that are not ignored.",
        _labelled_entropy,
        data.LABELLED,
        _SMOOTHED | {"ignored ignore_class": (0,)},
        _keras("SparseCategoricalCrossentropy"),
    ),
    _mean_of(
        "binary_entropy",
        "the cross-entropy",
        _binary_cross_entropy,
        data.PROBABILITIES,
        _keras("BinaryCrossentropy"),
        **_SMOOTHED,
    ),
    _metric(
        "perplexity",
        "It is the exponential of the mean cross-entropy, over the labels that are not ignored.",
        lambda *given: np.exp(_labelled_entropy(*given)),
        data.LABELLED,
        {"ignored ignore_label": (0,)},
        _mindspore()("mindspore.train.Perplexity"),
    ),
    _mean_of("equality", "y == p", lambda y, p, o: y == p, data.LABELS, _keras("Accuracy")),
    _mean_of(
        "binary_accuracy",
        "y == (p > threshold)",
        lambda y, p, o: y == (p > o.threshold),
        data.SCORES,
        _keras("BinaryAccuracy"),
        threshold=(0.25,),
    ),
    _mean_of(
        "accuracy",
        "whether the label is among the k best scores",
        _in_top,
        data.LABELLED,
        _keras("SparseCategoricalAccuracy SparseTopKCategoricalAccuracy"),
        _paddle("metric.compute(p, y)")("paddle.metric.Accuracy", **{"k, topk": ((2,),)}),
        _mindspore()("mindspore.train.Accuracy TopKCategoricalAccuracy Top1CategoricalAccuracy"),
        k=(2, 1, CLASSES),
    ),
    _mean_of(
        "one_hot_accuracy",
        "whether the target is among the k best scores",
        _in_top,
        data.ONE_HOT,
        _keras("CategoricalAccuracy TopKCategoricalAccuracy"),
        k=(2, 1, CLASSES),
    ),
    _metric(
        "confusion_count",
        "It weighs the predictions above each threshold, and those not above, against the targets.",
        _at_thresholds,
        data.SCORES,
        _THRESHOLDS,
        _keras("TruePositives", trait(quantity="tp")),
        _keras("FalsePositives", trait(quantity="fp")),
        _keras("TrueNegatives", trait(quantity="tn")),
        _keras("FalseNegatives", trait(quantity="fn")),
    ),
    _metric(
        "precision_recall",
        "Precision is tp / (tp + fp) and recall is tp / (tp + fn), where a score above the threshold is positive.",
        _at_thresholds,
        data.SCORES,
        _THRESHOLDS,
        _keras("Precision", trait(quantity="precision")),
        _keras("Recall", trait(quantity="recall")),
    ),
    _metric(
        "binary_precision_recall",
        "Precision is tp / (tp + fp) and recall is tp / (tp + fn). Both must take the same scores for positive.",
        _at_thresholds,
        data.SCORE,
        {},
        _paddle("p, y")("paddle.metric.Precision", trait(quantity="precision"), _ROUNDS),
        _paddle("p, y")("paddle.metric.Recall", trait(quantity="recall"), _ROUNDS),
    ),
    _metric(
        "operating_point",
        "It is the best value of one ratio, among the thresholds at which the other is at least as given.",
        _best_where,
        data.PROBABILITIES,
        _GRID | {"least recall precision specificity sensitivity": (0.5, 0.75, 1.0)},
        _keras("PrecisionAtRecall", trait(quantity="precision", held="recall")),
        _keras("RecallAtPrecision", trait(quantity="recall", held="precision")),
        _keras("SensitivityAtSpecificity", trait(quantity="recall", held="specificity")),
        _keras("SpecificityAtSensitivity", trait(quantity="specificity", held="recall")),
    ),
    _metric(
        "auc",
        "It is the area under the curve through the points that the thresholds give.",
        _auc,
        data.SCORES,
        _GRID
        | {"curve": ("PR",), "summation summation_method": ("minoring", "majoring"), "thresholds": ([0.5, 0.125],)}
        | {"multi_label": (True,), "label_weights": ([1.0, 2.0, 0.5],), "from_logits": (True,)},
        _keras("AUC"),
    ),
    _metric(
        "binary_auc",
        "It is the chance that a positive scores above a negative, where a tie counts half.",
        _auc,
        data.SCORE,
        {"num_thresholds": (8, 100)},
        _paddle("paddle.concat([1 - p, p], 1), y.astype(paddle.int64)")(
            "paddle.metric.Auc", trait(exact=True, curve="ROC")
        ),
    ),
    _metric("f_score", _F_SCORE, _f_score, data.ONE_HOT, _AVERAGES, _keras("F1Score FBetaScore")),
    _metric(
        "class_scores",
        _F_SCORE + " Precision is tp / (tp + fp), and recall is tp / (tp + fn).",
        _f_score,
        data.LABELLED,
        _AVERAGES,
        _mindspore()("mindspore.train.F1 Fbeta"),
        _mindspore()("mindspore.train.Precision", trait(quantity="precision")),
        _mindspore()("mindspore.train.Recall", trait(quantity="recall")),
    ),
    _metric(
        "confusion_matrix",
        "It counts each pair of a target and a prediction.",
        _confusion,
        data.LABELS,
        {"num_classes": (CLASSES,), "normalize": ("target", "prediction", "all")},
        _mindspore()("mindspore.train.ConfusionMatrix"),
    ),
    _metric("iou", _IOU, _iou, data.LABELS, _CLASS_IDS, _keras("IoU MeanIoU", _ON_IOU)),
    _metric("one_hot_iou", _IOU, _iou, data.ONE_HOT, _CLASS_IDS, _keras("OneHotIoU OneHotMeanIoU", _ON_IOU)),
    _metric("binary_iou", _IOU, _iou, data.SCORE, _CLASS_IDS | {"threshold": (0.25,)}, _keras("BinaryIoU", _ON_IOU)),
]
