"""Chooses a search's next cases (inputs) from what the last ones showed: by the XAMT paper's variance, or by the
reference. A seed is a new case with ordinary values, from which mutations start."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from opjury.catalog.cases import Case
from opjury.config import Search
from opjury.generate.mutation import Mutator
from opjury.oracles import dtypes
from opjury.oracles.accuracy import Answer
from opjury.oracles.expectation import Expectation
from opjury.oracles.failures import Bucket
from opjury.oracles.fast_check import FastResult

# A batch holds several steps of several independent searches, because switching between seven libraries for every
# input would cost more than the calls. A small budget gets fewer searches, so that each can still climb.
MIN_CHAINS, MAX_CHAINS = 4, 32
STEPS = 8  # cases that one search (a chain) adds to a batch
_CASES_PER_CHAIN = 128  # there is one chain for this many cases of the budget, `search.cases`
_NEW_SEED_SHARE = 0.25
_MOST_MUTATIONS = 3
# How coarsely `behaviour` groups sizes and errors, in powers of two.
_EXPONENTS_PER_CLASS = 16
_ERROR_BITS_PER_CLASS = 2


class Examined(NamedTuple):
    """What one input showed. `buckets` are its classes of failure, and `expectation` has its right answer. The APIs'
    answers are in `fast_check` if that cleared them all, and else in `answers`."""

    buckets: list[Bucket]
    expectation: Expectation | None
    fast_check: FastResult | None
    answers: list[Answer]


def _variance(rows: np.ndarray, dtype: str) -> float | None:
    """Return variance / |mean|**2 over the rows, one for each answer, or None if their non-finite elements differ."""
    rows = rows.astype("complex128" if rows.dtype.kind == "c" else "float64", copy=False)
    mean = np.add.reduce(rows) / len(rows)
    size = np.vdot(mean, mean).real
    if not size < math.inf:
        finite = np.isfinite(rows[0])
        others = rows[:, ~finite]
        if not ((others == others[0]) | (np.isnan(others) & np.isnan(others[0]))).all():
            return None
        rows, mean = rows[:, finite], mean[finite]
        size = np.vdot(mean, mean).real
    deviations = rows - mean
    eps = dtypes.precision(dtype if dtype in dtypes.INEXACT else "float64").eps
    value = float(np.vdot(deviations, deviations).real / len(rows) / (size + mean.size * eps))
    return value if math.isfinite(value) else None


def score(answers: Sequence[Answer]) -> float | None:
    """Return the paper's equation 1: the variance of the outputs over their squared mean. Return None where shapes or
    non-finite values differ, which the oracles report."""
    count = min((len(answer.arrays) for answer in answers), default=0)
    if not count or len({tuple(array.shape for array in answer.arrays[:count]) for answer in answers}) > 1:
        return None
    return _variance(np.array([np.concatenate(each.arrays[:count], None) for each in answers]), answers[0].dtypes[0])


def _score_of(examined: Examined) -> float | None:
    if examined.buckets:
        return None
    if examined.fast_check is None:
        return score(examined.answers)
    rows = [each.reshape(len(each), -1) for each in examined.fast_check.rows]
    return _variance(rows[0] if len(rows) == 1 else np.hstack(rows), examined.fast_check.dtype)


@dataclass
class Chain:
    """One hill-climbing search: the best case since the last restart, its score, and the tries since it rose."""

    base: Case | None = None
    best: float = 0
    stale: int = 0

    def propose(self, mutator: Mutator, steps: int) -> list[Case]:
        if self.base is not None:
            return [mutator.mutate(self.base) for _ in range(steps)]
        seed = mutator.seed()
        return [seed, *(mutator.mutate(seed) for _ in range(steps - 1))]

    def advance(self, cases: Sequence[Case], scores: Sequence[float | None], search: Search) -> None:
        """Move to any case that scores `search.delta` higher. A case that shows a failure has no score and is never
        taken, which steers away from what is found already."""
        for case, value in zip(cases, scores, strict=True):
            if value is not None and (self.base is None or value - self.best >= search.delta):
                self.base, self.best, self.stale = case, value, 0
            else:
                self.stale += 1
        if self.stale >= search.restart_after:
            self.base, self.stale = None, 0


class Guide:
    """The base of the strategies, and itself random search: every case is one mutation of a new seed."""

    def __init__(self, mutator: Mutator, search: Search) -> None:
        self._mutator, self._search = mutator, search
        affordable = MAX_CHAINS if search.seconds else search.cases // _CASES_PER_CHAIN
        self._size = STEPS * min(max(affordable, MIN_CHAINS), MAX_CHAINS)

    def propose(self) -> list[Case]:
        return [self._mutator.mutate(self._mutator.seed()) for _ in range(self._size)]

    def learn(self, cases: Sequence[Case], examined: Sequence[Examined]) -> None:
        pass


class _ByVariance(Guide):
    """Climbs the variance between the libraries' outputs, as in section II-C of the XAMT paper."""

    def __init__(self, mutator: Mutator, search: Search) -> None:
        super().__init__(mutator, search)
        self._chains = [Chain() for _ in range(self._size // STEPS)]

    def propose(self) -> list[Case]:
        return [case for chain in self._chains for case in chain.propose(self._mutator, STEPS)]

    def learn(self, cases: Sequence[Case], examined: Sequence[Examined]) -> None:
        scores = list(map(_score_of, examined))
        for start, chain in zip(range(0, len(cases), STEPS), self._chains, strict=False):
            chain.advance(cases[start : start + STEPS], scores[start : start + STEPS], self._search)


def _size_class(array: np.ndarray) -> int | str:
    largest = float(np.maximum.reduce(np.abs(array), None, initial=0))
    return round(math.frexp(largest)[1] / _EXPONENTS_PER_CLASS) if 0 < largest < math.inf else str(largest)


def behaviour(case: Case, examined: Examined) -> Hashable:
    """Class a case by how large its operands and right answer are, and by how far from that the libraries fall."""
    expectation = examined.expectation
    if expectation is None:
        return None
    sizes = tuple(map(_size_class, [*expectation.operands[:3], *(expectation.values or ())[:1]]))
    error: Hashable = frozenset((each.verdict, each.symptom) for each in examined.buckets)
    if examined.fast_check and not error:
        error = math.frexp(examined.fast_check.error)[1] // _ERROR_BITS_PER_CLASS
    return case.structure.dtype, sizes, error


class _ByReference(Guide):
    """Keeps the first input of each behaviour, and mutates those whose behaviour is rare.

    Right answers have a variance near 1e-14, so on the way to a defect the paper's score never rises by
    `search.delta`, the least gain that a `Chain` accepts. And a defect often needs two odd things at once, which one
    mutation of a seed cannot give.
    """

    def __init__(self, mutator: Mutator, search: Search) -> None:
        super().__init__(mutator, search)
        self._examples: dict[Hashable, Case] = {}
        self._visits: Counter[Hashable] = Counter()

    def propose(self) -> list[Case]:
        mutator, random, kept = self._mutator, self._mutator.random, list(self._examples)
        rarities = [1 / self._visits[each] for each in kept]
        parents = random.choices(kept, rarities, k=round(self._size * (1 - _NEW_SEED_SHARE))) if kept else []
        self._visits.update(parents)
        cases = [mutator.seed() for _ in range(self._size - len(parents))] + [self._examples[each] for each in parents]
        for position in range(len(cases)):
            for _ in range(random.randint(1, _MOST_MUTATIONS)):
                cases[position] = mutator.mutate(cases[position])
        return cases

    def learn(self, cases: Sequence[Case], examined: Sequence[Examined]) -> None:
        for case, each in zip(cases, examined, strict=True):
            # Near an input that kills a worker are more of them, and each costs a fork or a time limit.
            if (shown := behaviour(case, each)) and not any(b.verdict in ("crash", "hang") for b in each.buckets):
                self._examples.setdefault(shown, case)
                self._visits[shown] += 1


GUIDES = {"reference": _ByReference, "guided": _ByVariance, "random": Guide}  # by `search.strategy`
