"""Compares all the APIs' answers to a small input with the reference at once, and clears those that are near it. Most
are. It never clears an answer that the slower `judge` would flag, and all the others go to `judge`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opjury.calls import Tensor
from opjury.oracles import dtypes
from opjury.oracles.expectation import Expectation
from opjury.oracles.tolerance import identical

_MAX_BYTES = 1 << 13  # of one output; larger answers go straight to `judge`


class FastResult(NamedTuple):
    """What `fast_check` found. `rows` has, for each output, a row for each answer. `error` is the largest error
    divided by what rounding allows. `doubtful` has the positions of the answers that `judge` must still look at."""

    rows: list[np.ndarray]
    dtype: str
    error: float
    doubtful: set[int]

    def agrees_where_undecided(self, expectation: Expectation) -> bool:
        """Say whether the answers are identical wherever the reference decides nothing, so that none can disagree."""
        masks = map(expectation.undecided, range(len(self.rows)))
        return all(
            not mask.any() or identical(rows, rows[0]).all(where=mask)
            for rows, mask in zip(self.rows, masks, strict=True)
        )


def _errors(expectation: Expectation, output: int, rows: np.ndarray, dtype: str) -> tuple[float, np.ndarray | None]:
    """Return one output's largest error, and a mask of the elements that are not cleared, or None if all are."""
    assert expectation.values is not None
    expected = expectation.values[output]
    if dtype not in dtypes.INEXACT:
        return 0, rows != expected
    precision = dtypes.precision(dtype)
    errors, rounding = np.abs(rows - expected), expectation.rounding(output, precision)
    ratios = errors / rounding
    largest = float(np.maximum.reduce(ratios, None, initial=0))
    if largest < 1:
        return largest, None
    off = ~identical(rows, expected)  # what is exact or not finite has to be the same
    largest = float(np.maximum.reduce(ratios, None, initial=0, where=off))
    if largest < 1:
        return largest, None
    if not largest < np.inf:
        return largest, off & ~(ratios < 1)
    off &= ~(errors < rounding + expectation.cancelling(precision))
    if not off.any():  # which spares a second evaluation of the reference
        return largest, None
    return largest, off & ~(errors < rounding + expectation.conditioning(output, precision, 1))


def fast_check(expectation: Expectation, answers: Sequence[tuple[Tensor, ...]]) -> FastResult | None:
    """Check the answers together. Return None unless they are small, and all have the right shapes and dtypes."""
    values, own = expectation.values, expectation.inputs.dtype
    if not values or set(map(len, answers)) != {len(values)}:
        return None
    stacked, worst, doubtful = [], 0.0, set()
    for output, tensors in enumerate(zip(*answers, strict=True)):
        shape, (kinds, shapes, contents, _) = values[output].shape, zip(*tensors, strict=True)
        dtype, count = kinds[0], len(tensors)
        if len(contents[0]) > _MAX_BYTES or kinds.count(dtype) < count or shapes.count(shape) < count:
            return None
        if dtype != own and dtype in dtypes.INEXACT:
            return None
        stacked.append(np.frombuffer(b"".join(contents), dtype).reshape(count, *shape).astype(dtypes.wider(dtype)))
        error, off = _errors(expectation, output, stacked[-1], dtype)
        worst = max(worst, error)
        if off is not None:
            doubtful.update(off.nonzero()[0].tolist())
    return FastResult(stacked, answers[0][0].dtype, worst, doubtful)
