"""Proposes simpler forms of a failing case: fewer elements, plainer parameters, more ordinary values.

Every step makes the case simpler in a total order, so shrinking ends, and ends alike on every run.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from opjury.catalog.cases import Case, Structure
from opjury.catalog.drawing import FORCED, NO_SUCH_INPUT
from opjury.catalog.values import carried_over, make_case, ordinary
from opjury.checks.cases.observation import CaseObservation
from opjury.checks.protocol import Shrinking
from opjury.generate.edges import is_answered, settled
from opjury.oracles import dtypes
from opjury.oracles.failures import GROSS_SYMPTOMS, trigger_levels

_SLOW_SECONDS = 1  # the time limit for an attempt whose signature has run before
# At and just past the sizes at which a kernel starts to use vectors, blocks or threads.
_LENGTHS = (1, 2, 4, 5, 8, 9, 16, 17, 32, 33, 64, *(2**power + past for power in range(7, 16) for past in (0, 1)))
_ELEMENTS_TRIED_ONE_BY_ONE = 12
_EXTREMES_TRIED = 128  # single elements, for a crash in compiled code
_CONFIRM_UP_TO = 8  # elements; mpmath is too slow for every attempt on more
# An example should stay well clear of the tolerance, or its script would convince nobody.
_CLEAR_MARGIN = 10
_MAX_EDGE_ELEMENTS = 1 << 17


def _plainness(values: np.ndarray) -> tuple[int, int, float]:
    """Score an array for shrinking. Lower is plainer: ordinary values, then few digits, then magnitudes near 1."""
    parts = np.concatenate([values.real.ravel(), values.imag.ravel()]) if values.dtype.kind == "c" else values.ravel()
    sample = parts if parts.dtype.kind in "iu" else parts.astype("float32" if parts.itemsize < 8 else "float64")
    digits = sum(len(str(value).partition("e")[0].replace(".", "").strip("0")) for value in sample[:32])
    wide = parts.astype("float64")
    finite = np.abs(wide[np.isfinite(wide) & (wide != 0)])
    return int((4 ** trigger_levels(wide) - 1).sum()), digits, float(np.abs(np.log2(finite)).sum())


def complexity(case: Case) -> tuple[Any, ...]:
    """Return the key of the total order of cases. Lower is simpler."""
    structure = case.structure
    values = [_plainness(array) for array in case.arrays]
    oddness, digits, distance = (sum(each[part] for each in values) for part in range(3))
    order = structure.operation.dtypes.index(structure.dtype)
    oddities = (structure.layout != "contiguous") + len(structure.options)
    return case.size, oddities, sum(structure.choices), order, oddness, digits, distance


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits - 1}e}") if math.isfinite(value) else value


def _plainer_numbers(value: Any, dtype: str) -> list[Any]:
    """List rounder and more ordinary numbers to try in place of `value`."""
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
    """List the indices of distinct elements, with the largest and those that are not finite first."""
    sizes = np.max([np.abs(each.astype("complex128")) for each in operands], axis=0)
    distinct = {b"".join(each[index].tobytes() for each in operands): int(index) for index in np.argsort(sizes)[::-1]}
    return list(distinct.values())[:_EXTREMES_TRIED]


def _single_elements(best: CaseObservation) -> Iterator[Case]:
    """Propose the failing element of an elementwise case alone, at several lengths, and then each half of the case."""
    case, failure = best.case, best.failure
    if not case.structure.operation.elementwise or min(array.size for array in case.arrays) == 0:
        return
    if failure.verdict not in ("crash", "hang") and failure.symptom != "shape":
        # A compiler has one path for a scalar and one for whole vectors, and each length takes it long.
        lengths = (1, 32) if best.mode == "compiled" else [n for n in _LENGTHS if n <= max(case.size, 64)]
        shapes = [(2, 2), (4, 4)] if case.structure.layout == "transposed" else []
        yield from (case.element(max(failure.element, 0), shape) for shape in [*((n,) for n in lengths), *shapes])
    flat = [array.ravel() for array in np.broadcast_arrays(*case.arrays)]
    middle = len(flat[0]) // 2
    if middle and failure.verdict == "crash" and best.mode == "compiled":  # each half would be compiled
        yield from (case.element(index, (1,)) for index in _most_extreme(flat))
    for half in (slice(middle), slice(middle, None)) if middle else ():
        arrays = tuple(array[half] for array in flat)
        yield Case(case.structure.but(shape=arrays[0].shape), arrays)


def _plainer_forms(best: CaseObservation) -> Iterator[Case]:
    """Propose the contiguous layout, and the commoner dtypes."""
    case = best.case
    structure = case.structure
    yield Case(structure.but(layout="contiguous"), case.arrays)
    for dtype in structure.operation.dtypes:
        if dtype in (structure.operation.dtypes[0], "float64", "complex64", "int32", "int64"):
            yield carried_over(case, structure.but(dtype=dtype))


def _smaller(choice: int) -> list[int]:
    """List the decisions to try in place of one. A forced length is halved, and one that is not forced is tried."""
    if choice >= FORCED:
        return [0, 1, 2, FORCED + (choice - FORCED) // 2 if choice > FORCED + 1 else 3]
    return [0, 1, choice // 2, choice - 1]


def simpler_structures(structure: Structure) -> Iterator[Structure]:
    """Yield structures with one option fewer, with the simplest decisions, and with one decision smaller."""
    yield from structure.with_one_option_fewer()
    choices = structure.choices
    proposals = [(0,) * len(choices)] + [
        (*choices[:position], smaller, *choices[position + 1 :])
        for step in range(4)
        for position, choice in sorted(enumerate(choices), key=lambda each: -each[1])
        if 0 <= (smaller := _smaller(choice)[step]) < choice
    ]
    for proposal in proposals:
        if max(proposal, default=0) < FORCED:
            yield structure.redrawn(proposal)
        elif (edge := settled(structure.but(choices=proposal), _MAX_EDGE_ELEMENTS)) and is_answered(edge):
            yield edge


def _smaller_choices(best: CaseObservation) -> Iterator[Case]:
    """Propose the cases that one option fewer gives, and then smaller decisions of its operation's `draw`."""
    case = best.case
    for structure in simpler_structures(case.structure):
        with suppress(*NO_SUCH_INPUT if structure.is_edge else ()):
            yield from [carried_over(case, structure, keep) for keep in ("oddest", "last", "first")]


def _plainer_values(best: CaseObservation) -> Iterator[Case]:
    """Propose rounder and more ordinary values, in one tensor at a time."""
    case = best.case
    for position, array in enumerate(case.arrays):
        _, _, dtype = case.structure.slots[position]
        for plainer in _plainer_arrays(array, dtype):
            yield make_case(case.structure, [*case.arrays[:position], plainer, *case.arrays[position + 1 :]])


@dataclass
class CaseShrinking(Shrinking[CaseObservation]):
    """Shrinks a case. With `max_compiles`, it tries no more signatures than that."""

    max_compiles: int | None = None

    def __post_init__(self) -> None:
        self._signatures = {self.start.case.structure.signature}
        self._complexity = lru_cache(maxsize=4)(complexity)

    def passes(self) -> Sequence[Callable[[Any], Iterable[Any]]]:
        return _single_elements, _plainer_forms, _smaller_choices, _plainer_values

    def fingerprint(self, input: Case) -> Hashable:
        return input.fingerprint

    def is_worth_trying(self, input: Case, best: CaseObservation) -> bool:
        is_new = input.structure.signature not in self._signatures
        if input.size > best.case.size or (self.max_compiles and is_new and len(self._signatures) >= self.max_compiles):
            return False
        # An empty tensor is small, but is another kind of input.
        if any(new.size == 0 < old.size for new, old in zip(input.arrays, best.case.arrays, strict=False)):
            return False
        return self._complexity(input) < self._complexity(best.case)

    def attempt(self, input: Case, best: CaseObservation) -> CaseObservation | None:
        # A small input that is already compiled and still takes this long would make every further attempt slow.
        seconds = _SLOW_SECONDS if input.structure.signature in self._signatures else None
        self._signatures.add(input.structure.signature)
        seen = best.check.observe(input, precise=False, seconds=seconds)
        # Most proposals pass, and on a special function mpmath may take far longer than the call.
        if seen and input.size <= _CONFIRM_UP_TO and input.structure.operation.exact:
            seen = best.check.observe(input, seconds=seconds)
        if seen is None or (best.failure.verdict == "wrong" and seen.failure.verdict != "wrong"):
            return None
        return None if seen.failure.margin < min(best.failure.margin, _CLEAR_MARGIN) else seen


def _plainer_arrays(array: np.ndarray, dtype: str) -> Iterator[np.ndarray]:
    """Propose plainer values for one array: all at once, and then element by element."""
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


def tamed(start: CaseObservation) -> CaseObservation:
    """Replace the extreme and non-finite values by ordinary ones. Return that failure if the answer is still wrong, and
    otherwise `start`.

    A defect that was seen on a NaN may not need one: an index that is off by one misplaces any value. Elementwise
    operations are left alone, since there another value is simply another input.
    """
    case, failure = start.case, start.failure
    blames = failure.verdict in ("wrong", "inaccurate") and failure.symptom in GROSS_SYMPTOMS
    if not blames or failure.trigger in ("ordinary", "empty") or case.structure.operation.elementwise:
        return start
    arrays: list[np.ndarray] = []
    for array, (_, domain, dtype) in zip(case.arrays, case.structure.slots, strict=True):
        wide = array.astype(dtypes.wider(dtype))
        plain = ordinary(np.random.default_rng(len(arrays)), array.shape, domain, dtype).astype(wide.dtype)
        arrays.append(array if domain.dtype in dtypes.ALL else np.where(trigger_levels(wide) > 0, plain, wide))
    seen = replace(start.check, symptom="value").observe(make_case(case.structure, arrays), precise=False)
    return seen if seen and seen.failure.verdict == "wrong" else start
