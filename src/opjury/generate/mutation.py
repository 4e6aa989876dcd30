"""Makes the search's cases (inputs), all valid for their operation. A seed is a new case with ordinary values. A
mutation changes a few values, or the case's structure: its dtype, shapes, parameters or layout.

A structure's `choices` are the small integers from which its operation draws shapes and parameters
(`catalog/drawing.py`). Each selects one option, such as a rank, a length or an axis. Any integers give a valid input,
since one that is too large selects the last option.
"""

from collections.abc import Sequence

import numpy as np

from opjury.catalog.cases import Case, Structure
from opjury.catalog.values import (
    Randomness,
    boundary_values,
    carried_over,
    fit,
    log_uniform,
    nonfinite_values,
    ordinary,
    ordinary_case,
)
from opjury.config import Search
from opjury.oracles import dtypes

# Every other seed has one of the first few structures. A library that compiles anew for each dtype, shape and parameter
# is run on only this many of them (`search.py`), and would otherwise miss most cases.
FAVOURED_STRUCTURES = 3
_RESTRUCTURE_SHARE = 0.25
_LARGEST_CHOICE = 12  # the farthest that one mutation moves one of the `choices`


class Mutator:
    """Makes seeds from `structures`, and mutates cases. With `closed`, mutations stay within `structures` too."""

    def __init__(
        self, structures: Sequence[Structure], randomness: Randomness, search: Search, closed: bool = False
    ) -> None:
        self._structures, self._search, self._closed = structures, search, closed
        self.random, self._rng = randomness.scalars, randomness.arrays
        self._seeds = self._mutations = 0
        self.favoured = [ordinary_case(structure, self._rng) for structure in structures[:FAVOURED_STRUCTURES]]

    def seed(self) -> Case:
        self._seeds += 1
        if self._seeds <= len(self.favoured):
            return self.favoured[self._seeds - 1]
        among = self._structures[: FAVOURED_STRUCTURES if self._seeds % 2 else None]
        return ordinary_case(self.random.choice(among), self._rng)

    def mutate(self, case: Case) -> Case:
        self._mutations += 1
        filled = [position for position, array in enumerate(case.arrays) if array.size]
        if not filled or self.random.random() < _RESTRUCTURE_SHARE:
            return carried_over(case, self._restructured(case.structure))
        position = self.random.choice(filled)
        arrays = list(case.arrays)
        arrays[position] = self._changed(case, position)
        return Case(case.structure, tuple(arrays))

    def _restructured(self, structure: Structure) -> Structure:
        """Change the dtype, the layout, or one drawn decision: a length, an axis, a scalar or a flag."""
        if self._closed:
            return self.random.choice(self._structures)
        position = self.random.randrange(len(structure.choices) + 2) - 2  # -2 is the dtype, and -1 the layout
        if position == -2:
            return structure.but(dtype=self.random.choice(structure.operation.dtypes))
        if position == -1:
            return structure.but(layout=self.random.choice(("contiguous", "strided", "transposed")))
        choices = list(structure.choices)
        step = self.random.choice((-1, 1, self.random.randint(-_LARGEST_CHOICE, _LARGEST_CHOICE)))
        choices[position] = abs(choices[position] + step)
        return structure.redrawn(choices, self.random)

    def _is_turn(self, interval: int) -> bool:
        return interval > 0 and self._mutations % interval == 0

    def _changed(self, case: Case, position: int) -> np.ndarray:
        """Return the tensor at `position` with about an eighth of its values changed."""
        _, domain, dtype = case.structure.slots[position]
        array = case.arrays[position].copy()
        count = 1 + array.size // 8
        where = self.random.choices(range(array.size), k=count)
        if self._is_turn(self._search.nonfinite_every) and dtype in dtypes.INEXACT:
            array.put(where, self._pick(nonfinite_values(dtype), count))
        elif self._is_turn(self._search.boundary_every):
            wide = dtype != "bool" and self.random.random() < 0.3
            pool = log_uniform(self._rng, (count,), dtype) if wide else boundary_values(dtype, domain.edges)
            array.put(where, self._pick(pool, count))
        elif dtype in dtypes.INEXACT and self.random.random() < 0.5:
            # Small steps let a guided search approach a pole or an overflow. It keeps the steps that raise its score,
            # the variance between the libraries' answers (`guidance.py`).
            array.put(where, array.take(where) * self.random.choice((-1, 0.5, 0.9, 0.999, 1.001, 1.1, 2)))
        else:
            array.put(where, ordinary(self._rng, (count,), domain, dtype))
        return fit(array, domain, dtype)

    def _pick(self, pool: np.ndarray, count: int) -> np.ndarray:
        return pool.take(self.random.choices(range(len(pool)), k=count))
