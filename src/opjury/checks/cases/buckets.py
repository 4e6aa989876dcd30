"""Keeps one example for each class of failure, however many inputs show it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from opjury.catalog.cases import Case
from opjury.oracles.failures import Bucket, Failure

# This much of a long tensor is kept around a failure. It is aligned, so the element keeps its place in a vector.
WINDOW = 64
_AMPLE_MARGIN = 30


@dataclass
class Flagged:
    """The best example of a bucket. `case` may be a window of the input `as_seen`.

    `count` is the number of inputs that failed, and `elements` and `worst_error` are over all of those.
    """

    bucket: Bucket
    case: Case
    as_seen: Case
    count: int = 0
    elements: int = 0
    worst_error: float = 0

    def dump(self) -> list[Any]:
        """Give the row from which `CaseCheck.candidate` makes a candidate."""
        return [self.bucket, self.case.dump(), self.as_seen.dump(), self.count, self.elements, self.worst_error]


def _window(case: Case, element: int) -> Case:
    structure = case.structure
    if not structure.operation.elementwise or structure.shape is None or structure.shape[0] <= 2 * WINDOW:
        return case
    start = element // WINDOW * WINDOW
    arrays = tuple(array[start : start + WINDOW].copy() for array in case.arrays)
    return Case(structure.but(shape=arrays[0].shape), arrays)


class Buckets(dict[Bucket, Flagged]):
    """The best example of each bucket: one that is well past the tolerance, and then small."""

    def __init__(self) -> None:
        self._merits: dict[Bucket, tuple[float, int]] = {}

    def offer(self, bucket: Bucket, failure: Failure, case: Case) -> None:
        known = self.setdefault(bucket, Flagged(bucket, case, case))
        known.count += 1
        known.elements += failure.elements
        known.worst_error = max(known.worst_error, failure.worst_error)
        merit = (-min(failure.margin, _AMPLE_MARGIN), min(case.size, 2 * WINDOW))
        if bucket not in self._merits or merit < self._merits[bucket]:
            self._merits[bucket], known.as_seen = merit, case
            known.case = case if failure.verdict in ("crash", "hang") else _window(case, max(failure.element, 0))

    def absorb(self, other: "Buckets", wanted: Callable[[Bucket], bool]) -> None:
        for bucket in filter(wanted, other):
            if bucket not in self or other._merits[bucket] < self._merits[bucket]:
                self[bucket], self._merits[bucket] = other[bucket], other._merits[bucket]
