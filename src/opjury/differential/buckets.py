"""Keeps one candidate for each class of failure, however many inputs show it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from opjury.catalog import named
from opjury.catalog.cases import Case
from opjury.oracles.failures import Failure

# This much of a long tensor is kept around a failure. It is aligned, so the element keeps its place in a vector.
WINDOW = 64
_AMPLE_MARGIN = 30


class Bucket(NamedTuple):
    """`other` is the second API of a disagreement. A derivative is of one `output`, by the named `operands`."""

    api: str
    dtype: str
    verdict: str
    symptom: str
    trigger: str
    other: str = ""
    mode: str = ""
    output: int = 0
    operands: str = ""


@dataclass
class Candidate:
    """`case` may be a window of the input `as_seen`. `count` is of the inputs that failed, and `elements` and
    `worst_error` are over all of those."""

    bucket: Bucket
    case: Case
    as_seen: Case
    count: int = 0
    elements: int = 0
    worst_error: float = 0

    @property
    def cases(self) -> list[Case]:
        """The inputs to try, the smallest first."""
        return [self.case] if self.as_seen.size == self.case.size else [self.case, self.as_seen]

    def dump(self) -> list[Any]:
        return [self.bucket, self.case.dump(), self.as_seen.dump(), self.count, self.elements, self.worst_error]

    @classmethod
    def load(cls, operation: str, row: list[Any]) -> "Candidate":
        bucket, case, as_seen, *counts = row
        return cls(Bucket(*bucket), Case.load(named(operation), case), Case.load(named(operation), as_seen), *counts)


def _window(case: Case, element: int) -> Case:
    structure = case.structure
    if not structure.operation.elementwise or structure.shape is None or structure.shape[0] <= 2 * WINDOW:
        return case
    start = element // WINDOW * WINDOW
    arrays = tuple(array[start : start + WINDOW].copy() for array in case.arrays)
    return Case(structure.but(shape=arrays[0].shape), arrays)


class Candidates(dict[Bucket, Candidate]):
    """The best example of each bucket: one that is well past the tolerance, and then small."""

    def __init__(self) -> None:
        self._merits: dict[Bucket, tuple[float, int]] = {}

    def offer(self, bucket: Bucket, failure: Failure, case: Case) -> None:
        known = self.setdefault(bucket, Candidate(bucket, case, case))
        known.count += 1
        known.elements += failure.elements
        known.worst_error = max(known.worst_error, failure.worst_error)
        merit = (-min(failure.margin, _AMPLE_MARGIN), min(case.size, 2 * WINDOW))
        if bucket not in self._merits or merit < self._merits[bucket]:
            self._merits[bucket], known.as_seen = merit, case
            known.case = case if failure.verdict in ("crash", "hang") else _window(case, max(failure.element, 0))

    def absorb(self, other: "Candidates", wanted: Callable[[Bucket], bool]) -> None:
        for bucket in filter(wanted, other):
            if bucket not in self or other._merits[bucket] < self._merits[bucket]:
                self[bucket], self._merits[bucket] = other[bucket], other._merits[bucket]
