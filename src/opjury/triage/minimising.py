"""Shrinks a failing case while the same failure holds: fewer elements, plainer parameters, more ordinary values.

Every step makes the case simpler in a total order, so shrinking ends, and ends alike on every run.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from opjury.catalog.cases import Case, Structure
from opjury.catalog.values import carried_over, make_case, ordinary
from opjury.oracles import dtypes
from opjury.oracles.failures import GROSS_SYMPTOMS, trigger_levels
from opjury.triage.observing import Observation, Subject


class _Budget(NamedTuple):
    """Counts, not seconds, so that a run repeats. A crash costs a fork, and a hang its whole time limit."""

    attempts: int = 200
    compiles: int = 16
    crashes: int = 20
    hangs: int = 1


_BUDGETS = {
    "hang": _Budget(attempts=45, hangs=20),
    "derivative": _Budget(attempts=60),  # each takes some hundred evaluations of the reference
    # What blames nobody gets a readable example, not the smallest.
    "disagreement": _Budget(attempts=40, compiles=4, crashes=2),
    "convention": _Budget(attempts=40, compiles=4, crashes=2),
}
_PROPOSALS_PER_ATTEMPT = 6
_SLOW_SECONDS = 1
# At and just past the sizes at which a kernel starts to use vectors, blocks or threads.
_LENGTHS = (1, 2, 4, 5, 8, 9, 16, 17, 32, 33, 64, *(2**power + past for power in range(7, 16) for past in (0, 1)))
_ELEMENTS_TRIED_ONE_BY_ONE = 12
_EXTREMES_TRIED = 128
_CONFIRM_UP_TO = 8  # elements; mpmath is too slow for every attempt on more
# An example should stay well clear of the tolerance, or its script would convince nobody.
_CLEAR_MARGIN = 10


def _plainness(values: np.ndarray) -> tuple[int, int, float]:
    """Lower is plainer: ordinary values, then few digits, then magnitudes near 1."""
    parts = np.concatenate([values.real.ravel(), values.imag.ravel()]) if values.dtype.kind == "c" else values.ravel()
    sample = parts if parts.dtype.kind in "iu" else parts.astype("float32" if parts.itemsize < 8 else "float64")
    digits = sum(len(str(value).partition("e")[0].replace(".", "").strip("0")) for value in sample[:32])
    wide = parts.astype("float64")
    finite = np.abs(wide[np.isfinite(wide) & (wide != 0)])
    return int((4 ** trigger_levels(wide) - 1).sum()), digits, float(np.abs(np.log2(finite)).sum())


def complexity(case: Case) -> tuple[Any, ...]:
    structure = case.structure
    values = [_plainness(array) for array in case.arrays]
    oddness, digits, distance = (sum(each[part] for each in values) for part in range(3))
    order = structure.operation.dtypes.index(structure.dtype)
    return case.size, structure.layout != "contiguous", sum(structure.choices), order, oddness, digits, distance


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits - 1}e}") if math.isfinite(value) else value


def _plainer_numbers(value: Any, dtype: str) -> list[Any]:
    if dtype in dtypes.COMPLEX:
        real, imaginary = (_plainer_numbers(part, dtypes.real_of(dtype)) for part in (value.real, value.imag))
        return [1, *(complex(value.real, part) for part in imaginary), *(complex(part, value.imag) for part in real)]
    number = float(value)
    sign = math.copysign(1, number)
    options: list[Any] = [0, 1, -1, 2, -2, 0.5, -0.5, 3, 4 * sign, 10 * sign, 20 * sign]
    if math.isinf(number):  # a finite input is the better evidence
        number = sign * dtypes.precision(dtype).max / 4
    if math.isfinite(number) and number:
        exponent = math.log10(abs(number))
        options += [sign * 10.0 ** round(exponent * share) for share in (0.05, 0.125, 0.25, 0.5, 0.75, 0.9)]
        options += [_rounded(number, digits) for digits in (1, 2, 3, 5, 8)]
    return options


def _most_extreme(operands: list[np.ndarray]) -> list[int]:
    """Indices of distinct elements, with the largest and those that are not finite first."""
    sizes = np.max([np.abs(each.astype("complex128")) for each in operands], axis=0)
    distinct = {b"".join(each[index].tobytes() for each in operands): int(index) for index in np.argsort(sizes)[::-1]}
    return list(distinct.values())[:_EXTREMES_TRIED]


class _Minimiser:
    def __init__(self, subject: Subject, start: Observation) -> None:
        self.subject, self.best = subject, start
        self._complexity = complexity(start.case)
        self._tried = {start.case.fingerprint}
        self._signatures = {start.case.structure.signature}
        self._budget = _BUDGETS.get("derivative" if start.derivative else start.failure.verdict, _Budget())
        if start.derivative and subject.binding.is_slow:
            self._budget = _Budget(attempts=8)
        if start.mode == "compiled":  # after a crash the compiler starts again, which takes seconds
            self._budget = self._budget._replace(crashes=3)
        self._compiles = subject.compiles and min(subject.compiles, self._budget.compiles)
        self._proposals_left = _PROPOSALS_PER_ATTEMPT * self._budget.attempts
        self._deaths = subject.pool[subject.binding.api.library].deaths
        self._deaths_before = self._deaths.copy()

    def _has_budget(self, _: Case) -> bool:
        self._proposals_left -= 1
        deaths = self._deaths - self._deaths_before
        alive = deaths["crash"] < self._budget.crashes and deaths["hang"] < self._budget.hangs
        return alive and self._proposals_left > 0 and len(self._tried) < self._budget.attempts

    def _attempt(self, case: Case) -> bool:
        if case.fingerprint in self._tried or case.size > self.best.case.size:
            return False
        signature = case.structure.signature
        if self._compiles and signature not in self._signatures and len(self._signatures) >= self._compiles:
            return False
        # An empty tensor is small, but is another kind of input.
        if any(new.size == 0 < old.size for new, old in zip(case.arrays, self.best.case.arrays, strict=False)):
            return False
        simpler = complexity(case)
        if simpler >= self._complexity:
            return False
        self._tried.add(case.fingerprint)
        before = self.best.failure
        # A small input that is already compiled and still takes this long would make every further attempt slow.
        seconds = _SLOW_SECONDS if signature in self._signatures else None
        self._signatures.add(signature)
        seen = self.subject.observe(case, confirm=case.size <= _CONFIRM_UP_TO, seconds=seconds)
        if seen is None or (before.verdict == "wrong" and seen.failure.verdict != "wrong"):
            return False
        if seen.failure.margin < min(before.margin, _CLEAR_MARGIN):
            return False
        self.best, self._complexity = seen, simpler
        return True

    def _single_elements(self) -> Iterator[Case]:
        case, failure = self.best.case, self.best.failure
        if not case.structure.operation.elementwise or min(array.size for array in case.arrays) == 0:
            return
        if failure.verdict not in ("crash", "hang") and failure.symptom != "shape":
            # A compiler has one path for a scalar and one for whole vectors, and each length takes it long.
            lengths = (1, 32) if self.best.mode == "compiled" else [n for n in _LENGTHS if n <= max(case.size, 64)]
            shapes = [(2, 2), (4, 4)] if case.structure.layout == "transposed" else []
            yield from (case.element(max(failure.element, 0), shape) for shape in [*((n,) for n in lengths), *shapes])
        flat = [array.ravel() for array in np.broadcast_arrays(*case.arrays)]
        middle = len(flat[0]) // 2
        if middle and failure.verdict == "crash" and self.best.mode == "compiled":  # each half would be compiled
            yield from (case.element(index, (1,)) for index in _most_extreme(flat))
        for half in (slice(middle), slice(middle, None)) if middle else ():
            arrays = tuple(array[half] for array in flat)
            yield Case(case.structure.but(shape=arrays[0].shape), arrays)

    def _plainer_forms(self) -> Iterator[Case]:
        case = self.best.case
        structure = case.structure
        yield Case(structure.but(layout="contiguous"), case.arrays)
        for dtype in structure.operation.dtypes:
            if dtype in (structure.operation.dtypes[0], "float64", "complex64", "int32", "int64"):
                yield carried_over(case, structure.but(dtype=dtype))

    def _smaller_choices(self) -> Iterator[Case]:
        case = self.best.case
        structure, choices = case.structure, case.structure.choices
        proposals = [(0,) * len(choices)] + [
            (*choices[:position], smaller, *choices[position + 1 :])
            for step in (lambda _: 0, lambda _: 1, lambda choice: choice // 2, lambda choice: choice - 1)
            for position, choice in sorted(enumerate(choices), key=lambda each: -each[1])
            if 0 <= (smaller := step(choice)) < choice
        ]
        for proposal in proposals:
            drawn = Structure.drawn(structure.operation, structure.dtype, proposal)
            smaller_structure = drawn.but(shape=structure.shape, layout=structure.layout)
            yield from (carried_over(case, smaller_structure, keep) for keep in ("oddest", "last", "first"))

    def _plainer_values(self) -> Iterator[Case]:
        case = self.best.case
        for position, array in enumerate(case.arrays):
            for plainer in _plainer_arrays(array, case.structure.slots[position][2]):
                yield make_case(case.structure, [*case.arrays[:position], plainer, *case.arrays[position + 1 :]])

    def run(self) -> Observation:
        passes: list[Callable[[], Iterator[Case]]] = [
            self._single_elements,
            self._plainer_forms,
            self._smaller_choices,
            self._plainer_values,
        ]
        before = None
        while before is not self.best:
            before = self.best
            for proposals in passes:
                while any(map(self._attempt, takewhile(self._has_budget, proposals()))):
                    pass
        return self.best


def _plainer_arrays(array: np.ndarray, dtype: str) -> Iterator[np.ndarray]:
    if array.size == 0:
        return
    wide = array.astype(dtypes.wider(dtype))
    if array.size == 1 or array.tobytes() == array.flat[0].tobytes() * array.size:
        yield from (np.full_like(wide, number) for number in _plainer_numbers(wide.flat[0], dtype))
        return
    odd = trigger_levels(wide) > 0
    counting = (np.arange(wide.size).reshape(wide.shape) % 9 + 1).astype(wide.dtype)
    yield from (np.ones_like(wide), counting, np.where(odd, wide, 1), np.where(odd, wide, counting))
    yield from (np.where(odd, wide, np.round(wide, digits)) for digits in (0, 1, 2))
    odd_positions = np.flatnonzero(odd)
    for positions in np.array_split(odd_positions, 2) if len(odd_positions) > 1 else ():
        tamed = wide.copy()
        tamed.flat[positions] = 1
        yield tamed
    few = range(wide.size) if wide.size <= _ELEMENTS_TRIED_ONE_BY_ONE else odd_positions[:_ELEMENTS_TRIED_ONE_BY_ONE]
    for position in few:
        for number in _plainer_numbers(wide.flat[position], dtype):
            changed = wide.copy()
            changed.flat[position] = number
            yield changed


def tamed(subject: Subject, start: Observation) -> tuple[Subject, Observation]:
    """If the answer is still wrong with the odd values made ordinary, that is the better failure.

    An index that is off by one shows as a misplaced NaN too. This does not hold for elementwise operations, where
    another value is simply another input.
    """
    case, failure = start.case, start.failure
    blames = failure.verdict in ("wrong", "inaccurate") and failure.symptom in GROSS_SYMPTOMS
    if not blames or failure.trigger in ("ordinary", "empty") or case.structure.operation.elementwise:
        return subject, start
    arrays: list[np.ndarray] = []
    for array, (_, domain, dtype) in zip(case.arrays, case.structure.slots, strict=True):
        wide = array.astype(dtypes.wider(dtype))
        plain = ordinary(np.random.default_rng(len(arrays)), array.shape, domain, dtype).astype(wide.dtype)
        arrays.append(array if domain.dtype in dtypes.ALL else np.where(trigger_levels(wide) > 0, plain, wide))
    plainer = replace(subject, symptom="value")
    seen = plainer.observe(make_case(case.structure, arrays), confirm=False)
    if seen is None or seen.failure.verdict != "wrong":
        return subject, start
    return plainer, seen


def minimise(subject: Subject, start: Observation) -> Observation | None:
    """The simplest case found, as the confirming reference sees it. None if that clears both it and the start."""
    smallest = _Minimiser(subject, start).run()
    return subject.observe(smallest.case) or subject.observe(start.case)
