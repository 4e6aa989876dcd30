"""Takes a case (one input) as a point of the reference function, and finds lines through it for derivatives.

A line is a direction in the operands along which the input stays valid. An `index` counts the case's tensors, whose
shapes, domains and dtypes are in `structure.slots`. A domain's `repair` makes a tensor valid, such as symmetric.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from opjury.catalog.cases import Case
from opjury.catalog.values import fit, ordinary
from opjury.oracles import dtypes
from opjury.oracles.derivatives import Pointwise, Whole
from opjury.oracles.differences import COARSE_STEP, Direction, Point
from opjury.oracles.expectation import Expectation

_GENERIC_LINES = 2
_REACH = 16 * COARSE_STEP  # a line must stay valid this far, which is past the longest finite-difference step
# Weights and slopes. They differ, so that a dropped or swapped one shows, and are at most 1, so that nothing overflows.
_FACTORS = np.array([1, 0.5, -0.75, 0.25, -1, 0.625, -0.375])


def weights_for(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    """Make the weights that an output's elements are multiplied by before they are summed and differentiated."""
    factors = _FACTORS + 1j * np.roll(_FACTORS, -2) if dtype in dtypes.COMPLEX else _FACTORS
    return np.resize(factors, shape).astype(dtype)


def _power_of_two(array: np.ndarray) -> float:
    """Return the power of two nearest to the array's largest magnitude, or 1 if that is zero."""
    size = float(np.abs(array).max(initial=0))
    return float(2.0 ** np.round(np.log2(size))) if size else 1


class Lines:
    """The lines for one output. An elementwise operation on equal shapes is `pointwise`: each element is a point.
    `operands` are the indices of the tensors that can be differentiated, and `point` has those widened."""

    def __init__(self, case: Case, expectation: Expectation, output: int) -> None:
        assert expectation.values is not None
        self.case, self.expectation, self._output = case, expectation, output
        structure = case.structure
        self._differentiated = expectation
        self.has_own_gradient = bool(structure.options and structure.operation.differentiated)
        if self.has_own_gradient:
            spec = replace(structure.operation, reference=structure.operation.differentiated, exact=None)
            self._differentiated = Expectation(spec, case.inputs)
        self.shape = expectation.values[output].shape
        self.pointwise = structure.operation.elementwise and {array.shape for array in case.arrays} == {self.shape}
        self.precision = dtypes.precision(structure.dtype)
        self.operands = [
            index
            for index, (_, domain, dtype) in enumerate(structure.slots)
            if dtype in dtypes.INEXACT and domain.dtype not in dtypes.ALL
        ]
        point = [
            array.astype(dtypes.wider(structure.slots[index][2])) if index in self.operands else array
            for index, array in enumerate(case.arrays)
        ]
        self.point = [each.ravel() for each in point] if self.pointwise else point

    def _function(self, point: Point) -> np.ndarray:
        """Evaluate the reference at a point. It is NaN where the reference has no answer."""
        values = self._differentiated.at(self.case.filled([np.asarray(each) for each in point]))
        if values is None or len(values) <= self._output:
            return np.full(point[0].shape if self.pointwise else self.shape, np.nan)
        return np.broadcast_to(values[self._output], point[0].shape) if self.pointwise else values[self._output]

    def stays_valid(self, index: int, step: np.ndarray) -> np.ndarray:
        """Tell for each element of an operand whether it stays in its domain when moved by `step` either way."""
        (_, domain, _), x = self.case.structure.slots[index], self.point[index]
        if domain.bounds is None and domain.repair is None:
            return np.ones(x.shape, bool)
        wide = "complex128" if x.dtype.kind == "c" else "float64"
        # `fit` moves a tensor into its domain, so a step is valid if `fit` leaves it intact.
        here, below, above = (fit(np.asarray(x + side * step), domain, wide) for side in (0, -1, 1))
        slack = 1e-3 * (np.abs(step) if self.pointwise else np.abs(step).max(initial=0))
        return np.asarray((np.abs(above - here - step) <= slack) & (np.abs(here - below - step) <= slack))

    def _kept_valid(self, index: int, line: np.ndarray) -> np.ndarray | None:
        """Restrict a line to the elements that can move. Return None if there is none, or it leaves the domain."""
        valid = self.stays_valid(index, _REACH * line)
        _, domain, _ = self.case.structure.slots[index]
        if domain.repair is None:
            line = np.asarray(np.where(valid, line, 0))  # what lies on a bound stays there
        elif not valid.all():
            return None
        return line if line.any() else None

    def _generic(self, index: int, turn: int) -> np.ndarray | None:
        """Draw a random line for one operand, of about the operand's size. `turn` numbers the draw."""
        shape, domain, dtype = self.case.structure.slots[index]
        rng = np.random.default_rng([index, turn])
        if domain.repair is None:  # multiples of 1/8, which print briefly in a finding's script
            parts = rng.integers(1, 9, (2, *shape)) * rng.choice([-0.125, 0.125], (2, *shape))
            # Scripts show only the line of turn 0. The others are perturbed, so that no two elements are equal.
            parts = parts * (rng.uniform(0.5, 1, parts.shape) if turn else 1)
            line = parts[0] + 1j * parts[1] if dtype in dtypes.COMPLEX else parts[0]
        else:  # a line between two valid tensors keeps linear constraints, such as symmetry
            ends = [fit(ordinary(rng, shape, domain, dtype), domain, dtype) for _ in range(2)]
            line = (ends[0] - ends[1]) / _power_of_two(ends[0] - ends[1])
        scaled = np.asarray(line * _power_of_two(self.point[index])).astype(dtype).astype(dtypes.wider(dtype))
        return self._kept_valid(index, scaled)

    @cached_property
    def _generic_lines(self) -> list[Direction]:
        """Draw the random lines. An operand moves only if it can move in all of them."""
        lines = [{index: self._generic(index, turn) for index in self.operands} for turn in range(_GENERIC_LINES)]
        movable = [index for index in self.operands if all(line[index] is not None for line in lines)]
        return [[line[index] if index in movable else None for index in range(len(self.point))] for line in lines]

    @cached_property
    def points(self) -> Pointwise:
        return Pointwise(self._function, self.point, self.precision, self.expectation.spec.floor)

    @cached_property
    def whole(self) -> Whole:
        floor = self.expectation.spec.floor
        return Whole(self._function, self.point, self.precision, floor, self._generic_lines)

    def only(self, line: Direction, indices: Collection[int]) -> Direction:
        """Restrict a line to the operands at `indices`."""
        return [d if index in indices else None for index, d in enumerate(line)]

    def constant(self, values: dict[int, complex]) -> Direction:
        """Make the line that moves every element of each operand in `values` by the same amount."""
        return [np.full_like(x, values[index]) if index in values else None for index, x in enumerate(self.point)]

    def generic(self, indices: Collection[int]) -> Direction:
        """Return a line with no special symmetry. It moves those operands at `indices` that can move."""
        if self.pointwise:
            return self.constant({index: _FACTORS[index % len(_FACTORS)] for index in indices})
        return self.only(self._generic_lines[0], indices)

    def coordinates(self, index: int) -> Iterator[Direction]:
        """Yield the valid lines that move a single element of one operand."""
        x = self.point[index]
        for element in np.ndindex(x.shape):
            for unit in (1, 1j) if x.dtype.kind == "c" else (1,):
                line = np.zeros_like(x)
                line[element] = unit * _power_of_two(x)
                if self._kept_valid(index, line) is not None:
                    yield self.only([line] * len(self.point), [index])

    def tie_keeping(self, indices: Collection[int]) -> Iterator[Direction]:
        """Yield a shift and a scaling, which keep equal values equal. All subgradients at a tie agree along them."""
        size = _power_of_two(np.array([np.abs(self.point[index]).max() for index in indices]))
        for line in (self.constant(dict.fromkeys(indices, size)), self.only(self.point, indices)):
            moving = [(index, d) for index, d in enumerate(line) if d is not None]
            if any(d.any() for _, d in moving) and all(self.stays_valid(i, _REACH * d).all() for i, d in moving):
                yield line
