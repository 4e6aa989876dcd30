"""The batches that metrics are given: targets, predictions and perhaps weights. Many are degenerate in one way, as a
small or a final batch often is: all predicted exactly, one class alone, a constant column, or scores on a threshold."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.stateful.optimizing import eighths
from opjury.catalog.stateful.steps import Feed, Named, StepData

CLASSES = 3
_Pair = tuple[np.ndarray, np.ndarray]


def _batches(draw: Callable[[np.random.Generator, int], _Pair], rng: np.random.Generator, constants: Named) -> Any:
    sizes = rng.choice([1, 2, 3, 6], rng.integers(1, 4))
    columns: list[Any] = list(draw(rng, int(sizes.sum())))
    if constants.takes_columns and columns[0].ndim < columns[1].ndim and rng.random() < 0.3:
        columns[0] = columns[0][:, None]  # labels, as a column
    if constants.takes_weights and rng.random() < 0.4:
        columns.append(rng.choice([0, 0.5, 1, 3], sizes.sum()))
    feeds: list[Feed] = list(zip(*(np.split(each, np.cumsum(sizes)[:-1]) for each in columns), strict=True))
    return [], feeds


def _data(draw: Callable[[np.random.Generator, int], _Pair]) -> StepData:
    return partial(_batches, draw)


def _degenerate(rng: np.random.Generator, true: np.ndarray, predicted: np.ndarray) -> _Pair:
    """Now and then make the targets' last column constant, and the predictions exact in it or everywhere."""
    if rng.random() < 0.35:
        true[:, -1] = true[0, -1]
    exact = (slice(0), slice(0), slice(-1, None), slice(None))[rng.integers(4)]
    predicted[:, exact] = true[:, exact]
    return true, predicted


def _numbers(rng: np.random.Generator, rows: int, columns: tuple[int, ...] = (1, 2, 3)) -> _Pair:
    shape = (rows, int(rng.choice(columns)))
    return _degenerate(rng, eighths(rng, shape), eighths(rng, shape))


def _positive(rng: np.random.Generator, rows: int) -> _Pair:
    true, predicted = _numbers(rng, rows)
    return abs(true) + 0.125, abs(predicted) + 0.125


def _scores(rng: np.random.Generator, rows: int, columns: int, margin: int = 0) -> _Pair:
    true, scores = rng.integers(0, 2, (rows, columns)), rng.integers(margin, 9 - margin, (rows, columns)) / 8
    true, scores = _degenerate(rng, true.astype("float64"), scores)
    return true, np.clip(scores, margin / 8, 1 - margin / 8)


def _classes(rng: np.random.Generator, rows: int) -> _Pair:
    """Draw labels, and probabilities without ties, whose order the libraries leave open."""
    labels = rng.integers(0, rng.choice([1, 2, CLASSES, CLASSES]), rows)
    return labels, rng.permuted(np.tile([0.125, 0.25, 0.625], (rows, 1)), axis=1)


def _one_hot(rng: np.random.Generator, rows: int) -> _Pair:
    labels, probabilities = _classes(rng, rows)
    return np.eye(CLASSES)[labels], probabilities


def _labels(rng: np.random.Generator, rows: int) -> _Pair:
    labels, probabilities = _classes(rng, rows)
    return labels, probabilities.argmax(1) if rng.random() < 0.8 else labels


NUMBERS, POSITIVE = _data(_numbers), _data(_positive)
COLUMN, VECTORS = _data(partial(_numbers, columns=(1,))), _data(partial(_numbers, columns=(3,)))
SCORE, SCORES = _data(partial(_scores, columns=1)), _data(partial(_scores, columns=CLASSES))
PROBABILITIES = _data(partial(_scores, columns=CLASSES, margin=1))
LABELLED, ONE_HOT, LABELS = _data(_classes), _data(_one_hot), _data(_labels)
