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
    bucket: Bucket
    case: Case
    count: int = 1

    def dump(self) -> list[Any]:
        return [self.bucket, self.count, self.case.dump()]

    @classmethod
    def load(cls, operation: str, row: list[Any]) -> "Candidate":
        return cls(Bucket(*row[0]), Case.load(named(operation), row[2]), row[1])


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
        known = self.setdefault(bucket, Candidate(bucket, case, 0))
        known.count += 1
        merit = (-min(failure.margin, _AMPLE_MARGIN), min(case.size, 2 * WINDOW))
        if bucket not in self._merits or merit < self._merits[bucket]:
            self._merits[bucket] = merit
            known.case = case if failure.verdict in ("crash", "hang") else _window(case, max(failure.element, 0))

    def absorb(self, other: "Candidates", wanted: Callable[[Bucket], bool]) -> None:
        for bucket in filter(wanted, other):
            if bucket not in self or other._merits[bucket] < self._merits[bucket]:
                self[bucket], self._merits[bucket] = other[bucket], other._merits[bucket]
