"""Oracles that compare answers with each other: two libraries', or one library's on two forms of an input."""

from typing import Any

import numpy as np

from opjury.oracles.accuracy import Answer
from opjury.oracles.dtypes import working_precision
from opjury.oracles.expectation import Expectation
from opjury.oracles.explaining import explained_difference
from opjury.oracles.failures import Failure
from opjury.oracles.judge import representative, widened
from opjury.oracles.tolerance import identical


def beyond_absolute(first: np.ndarray, second: np.ndarray, tolerance: float) -> Any:
    """Find the elements that differ by the XAMT paper's test: in NaNs or infinities, or by more than `tolerance`."""
    return ~(identical(first, second) | (np.abs(first - second) <= tolerance))


def beyond_relative(first: np.ndarray, second: np.ndarray, eps: float, elementwise: bool) -> Any:
    """Find the elements that differ in most digits. The conditioning is unknown, so smaller differences pass."""
    finite = np.isfinite(first) & np.isfinite(second)
    size = np.where(finite, np.maximum(np.abs(first), np.abs(second)), 0)
    tolerance = eps**0.25 * (np.maximum(size, eps) if elementwise else size.max(initial=eps))
    if first.dtype.kind == "c" or second.dtype.kind == "c":  # one complex infinity or NaN is as good as another
        return np.where(finite, np.abs(first - second) > tolerance, np.isfinite(first) != np.isfinite(second))
    return ~(identical(first, second) | (finite & (np.abs(first - second) <= tolerance)))


def difference(
    expectation: Expectation, answers: tuple[Answer, Answer], names: tuple[str, ...], absolute: float | None = None
) -> Failure | None:
    """Return a difference between two answers that no convention for the APIs in `names` explains, or None. Elements
    that the reference decides are not compared, except under the XAMT paper's `absolute` tolerance."""
    first, second = answers

    def differs(*details: Any) -> Failure:
        return Failure("disagreement", "differs", expectation.trigger, *details)

    decided = expectation.values is not None and absolute is None
    count = len(expectation.values) if expectation.values is not None else max(len(first.arrays), len(second.arrays))
    if min(len(first.arrays), len(second.arrays)) < count:
        return None if decided else differs(-1, 0, len(second.arrays), len(first.arrays))
    for output in range(count):
        left, right = first.arrays[output], second.arrays[output]
        if left.size == right.size == 1:
            left = left.reshape(right.shape)
        if left.shape != right.shape:
            if decided:
                continue
            return differs(output, -1, right.shape, left.shape)
        if decided and expectation.values and expectation.values[output].shape != left.shape:
            continue
        left, right = widened(first, output).reshape(right.shape), widened(second, output)
        off = ~identical(left, right) & (expectation.undecided(output) if decided else True)
        if not off.any():
            continue
        precision = working_precision(first.dtypes[output], second.dtypes[output])
        if absolute is not None:
            off = off & beyond_absolute(left, right, absolute)
        else:
            eps = precision.eps if precision else 0
            off = off & beyond_relative(left, right, eps, expectation.spec.elementwise)
        if off.any():
            sides = ((left, first.dtypes[output]), (right, second.dtypes[output]))
            off = off & ~explained_difference(expectation, output, sides, names, off)
        if off.any():
            index = representative(np.asarray(off), expectation)
            return differs(output, index, right.flat[index], left.flat[index])
    return None


def inconsistency(expectation: Expectation, answer: Answer, twin: Answer, names: tuple[str, ...]) -> Failure | None:
    """Compare an answer with `twin`: the same API's answer to the same values, alone or in contiguous tensors."""
    if expectation.spec.elementwise:
        pairs = zip(twin.arrays, answer.arrays, strict=False)
        twin = Answer(tuple(np.resize(alone, full.shape) for alone, full in pairs), twin.dtypes)
    elif expectation.trigger in ("nan", "infinity") or expectation.values is not None:
        # Another layout may sum or sort in another order. That can move a NaN, or the answer to an ill-posed input.
        return None
    found = difference(expectation, (answer, twin), names)
    return found and found._replace(verdict="wrong", symptom="inconsistent")
