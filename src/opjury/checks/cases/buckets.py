"""Keeps one example for each bucket: the failures of one API with the same dtype, symptom and kind of input."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from opjury.catalog.cases import Case
from opjury.oracles.failures import Bucket, Failure

# This much of a long tensor is kept around a failure. It is aligned, so the element keeps its place in a vector.
WINDOW = 64
_AMPLE_MARGIN = 30  # examples this many times past the tolerance are equally convincing, and the smaller one wins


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
    merit: tuple[float, int] = (0, 0)  # of the example; lower is better

    def dump(self) -> list[Any]:
        """Give the row from which `CaseCheck.candidate` makes a candidate."""
        return [self.bucket, self.case.dump(), self.as_seen.dump(), self.count, self.elements, self.worst_error]


def _window(case: Case, element: int) -> Case:
    """Cut a long elementwise case down to the `WINDOW` elements around `element`. Leave any other case whole."""
    structure = case.structure
    if not structure.operation.elementwise or not structure.shape or structure.shape[0] <= 2 * WINDOW:
        return case
    start = element // WINDOW * WINDOW
    arrays = tuple(array[start : start + WINDOW].copy() for array in case.arrays)
    return Case(structure.but(shape=arrays[0].shape), arrays)


class Buckets(dict[Bucket, Flagged]):
    """The best example of each bucket: one that is well past the tolerance, and then small."""

    def offer(self, bucket: Bucket, failure: Failure, case: Case) -> None:
        """Count a failure, and keep its case if that is the bucket's best example so far."""
        known = self.setdefault(bucket, Flagged(bucket, case, case))
        known.count += 1
        known.elements += failure.elements
        known.worst_error = max(known.worst_error, failure.worst_error)
        merit = (-min(failure.margin, _AMPLE_MARGIN), min(case.size, 2 * WINDOW))
        if known.count == 1 or merit < known.merit:
            known.merit, known.as_seen = merit, case
            known.case = case if failure.verdict in ("crash", "hang") else _window(case, max(failure.element, 0))

    def absorb(self, other: "Buckets", wanted: Callable[[Bucket], bool]) -> None:
        """Take over the `wanted` buckets of `other` that are new here or have a better example."""
        for bucket in filter(wanted, other):
            if bucket not in self or other[bucket].merit < self[bucket].merit:
                self[bucket] = other[bucket]
