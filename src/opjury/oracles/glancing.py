"""Clears all the answers to a small input at once, where each is near enough to the reference, as most are.

It never clears an answer that `judge` would flag. Whatever it does not clear goes there.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opjury.calls import Tensor
from opjury.oracles import dtypes
from opjury.oracles.expectation import Expectation
from opjury.oracles.judge import identical

_MAX_BYTES = 1 << 13


class Glance(NamedTuple):
    """`rows` has, for each output, a row for each answer. `error` is the largest, in units of what rounding allows."""

    rows: list[np.ndarray]
    dtype: str
    error: float


def _error(expectation: Expectation, output: int, rows: np.ndarray, dtype: str) -> float | None:
    """None unless every element is right."""
    assert expectation.values is not None
    expected = expectation.values[output]
    if dtype not in dtypes.INEXACT:
        return 0 if (rows == expected).all() else None
    precision = dtypes.precision(dtype)
    errors, rounding = np.abs(rows - expected), expectation.rounding(output, precision)
    ratios = errors / rounding
    largest = np.maximum.reduce(ratios, None, initial=0)
    if largest < 1:
        return float(largest)
    off = ~identical(rows, expected)  # what is exact or not finite has to be the same
    largest = np.maximum.reduce(ratios, None, initial=0, where=off)
    if largest < 1 or (
        largest < np.inf and (errors < rounding + expectation.conditioning(output, precision, 1)).all(where=off)
    ):
        return float(largest)
    return None


def glance(expectation: Expectation, answers: Sequence[tuple[Tensor, ...]]) -> Glance | None:
    values, own = expectation.values, expectation.inputs.dtype
    if not values or set(map(len, answers)) != {len(values)}:
        return None
    stacked, worst = [], 0.0
    for output, tensors in enumerate(zip(*answers, strict=True)):
        shape, (kinds, shapes, contents, _) = values[output].shape, zip(*tensors, strict=True)
        dtype, count = kinds[0], len(tensors)
        if len(contents[0]) > _MAX_BYTES or kinds.count(dtype) < count or shapes.count(shape) < count:
            return None
        if dtype != own and dtype in dtypes.INEXACT:
            return None
        stacked.append(np.frombuffer(b"".join(contents), dtype).reshape(count, *shape).astype(dtypes.wider(dtype)))
        if (error := _error(expectation, output, stacked[-1], dtype)) is None:
            return None
        worst = max(worst, error)
    return Glance(stacked, answers[0][0].dtype, worst)
