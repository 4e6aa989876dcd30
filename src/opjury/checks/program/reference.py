"""The right answer to a whole program: its statements' references, composed in higher precision.

How far a right answer may lie from it is found by stochastic arithmetic. The program is replayed several times, with
each inexact result moved up or down by all the error that its operation is allowed. What then changes is not decided.
So rounding before `ceil` or `>` blames nobody, and neither does a cast that a compiler has left out.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from opjury.calls import Ref
from opjury.calls.model import dtype_name
from opjury.catalog.drawing import NO_SUCH_INPUT
from opjury.generate.programs.builder import Builder, Effect, cotangent
from opjury.generate.programs.graph import Alias, Input, Statement
from opjury.generate.programs.memory import Memory
from opjury.generate.programs.statements import RING, as_integers
from opjury.oracles import dtypes
from opjury.oracles.tolerance import identical

_PAIRS = 8  # of replays with opposite errors, so that both sides of a jump are seen
_GRID = 64  # sums and products of multiples of 1/64 are exact, if the result fits
# The step of a difference quotient. A reference that casts has only float32's digits.
_STEP = 2.0**-11


class Reference(NamedTuple):
    """A value's right elements, and how far an answer may be from each. That is infinite where it is not decided."""

    values: np.ndarray
    allowed: np.ndarray


def _wide(array: np.ndarray) -> np.ndarray:
    dtype = dtype_name(array.dtype)
    return array.astype("complex128" if dtype in dtypes.COMPLEX else "float64") if dtype in dtypes.INEXACT else array


def _is_coarse(operand: np.ndarray, dtype: str) -> bool:
    """Tell whether an operand's values lie on the grid, and whether a real dtype holds them."""
    if operand.dtype.kind == "c" or dtype in dtypes.COMPLEX:
        return False
    held = operand.astype("float64").astype(dtype).astype("float64")
    return bool(identical(operand, np.round(held * _GRID) / _GRID).all())


def _is_exact(effect: Effect, output: int, array: np.ndarray) -> bool:
    """Tell whether every right implementation gives this floating result exactly."""
    expectation, dtype = effect.expectation, dtype_name(array.dtype)
    spec, expected = expectation.spec, expectation.values
    if spec.accuracy == "exact" and dtype == expectation.inputs.dtype:
        return True
    if not expected or (spec.accuracy != "exact" and spec.name not in RING) or array.shape != expected[output].shape:
        return False
    is_coarse = all(_is_coarse(each, dtype) for each in expectation.operands)
    return is_coarse and bool(identical(_wide(array), expected[output]).all())


def _error(effect: Effect, output: int, array: np.ndarray) -> np.ndarray | float:
    """Return the error that one floating result of a statement is allowed."""
    if _is_exact(effect, output, array):
        return 0.0
    expectation = effect.expectation
    precision = dtypes.working_precision(expectation.inputs.dtype, dtype_name(array.dtype))
    assert precision is not None and expectation.values is not None
    least = precision.tiny + precision.eps * np.abs(expectation.values[output])
    error = least + expectation.rounding(output, precision) + expectation.conditioning(output, precision)
    return np.where(np.isfinite(expectation.values[output]), error, 0)


class Composition:
    """Replays one call of a built program with the references. It runs the `wanted` nodes."""

    def __init__(self, builder: Builder, call: int, wanted: set[int]) -> None:
        self._builder, self._call, self._wanted = builder, call, sorted(wanted)
        self._effects, self._final = builder.effects[call], builder.memories[call]
        self._errors: dict[Ref, np.ndarray | float] = {}

    def _moved(self, ref: Ref, output: int, values: np.ndarray, rng: np.random.Generator, sign: int) -> np.ndarray:
        effect = self._effects[ref.statement]
        if ref not in self._errors:
            self._errors[ref] = _error(effect, output, effect.outputs[ref])
        steps = sign * rng.uniform(0.5, 1, values.shape) * rng.choice([-1, 1], values.shape)
        if values.dtype.kind == "c":
            steps = steps * np.exp(2j * np.pi * rng.random(values.shape))
        moved = values + steps * self._errors[ref]
        # No compiler keeps the sign of a zero or a NaN that it has computed.
        return moved if values.dtype.kind == "c" else np.where(np.abs(moved) > 0, moved, np.copysign(moved, steps))

    def _perform(
        self, at: int, statement: Statement, memory: Memory, rng: np.random.Generator | None, sign: int
    ) -> None:
        effect = self._effects[at]
        results = effect.expectation.at(statement.case(memory.read).args) or []
        for output, (ref, eager) in enumerate(effect.outputs.items()):
            if memory.is_view(ref) and not statement.writes:
                continue
            values, dtype = results[output], dtype_name(eager.dtype)
            if dtype not in dtypes.INEXACT:
                values = as_integers(values, dtype)
            else:
                values = (values if dtype in dtypes.COMPLEX else values.real).astype(_wide(eager).dtype)
                values = self._moved(ref, output, values, rng, sign) if rng else values
            values = np.moveaxis(values, 1, -1) if statement.is_channels_last else values
            if values.shape != eager.shape:
                raise ValueError("the shape depends on rounding")
            (memory.write if statement.writes else memory.allocate)(ref, np.asarray(values, _wide(eager).dtype))

    def run(self, seed: int | None = None, sign: int = 1, given: Mapping[Ref, np.ndarray] = {}) -> Memory | None:
        """Replay the call, with errors if there is a `seed`, and with other values for the inputs that are `given`.
        Return None if a reference then has no answer."""
        memory, rng = Memory(self._final.places), None if seed is None else np.random.default_rng(seed)
        try:
            for at in self._wanted:
                node = self._builder.nodes[at]
                if not isinstance(node, Input):
                    self._perform(at, node, memory, rng, sign)
                elif not isinstance(value := node.values[self._call], Alias):
                    memory.allocate(Ref(at), given.get(Ref(at), _wide(np.asarray(value))))
        except NO_SUCH_INPUT:
            return None
        return memory

    def values(self, refs: list[Ref]) -> list[Reference] | None:
        """Work out what these values hold after the call. Return None if rounding decides even their shapes."""
        runs = [self.run(), *(self.run(seed, sign) for seed in range(_PAIRS) for sign in (1, -1))]
        memories = [each for each in runs if each is not None]
        if len(memories) < len(runs):
            return None
        found = []
        for ref in refs:
            values, *others = (each.read(ref) for each in memories)
            if values.dtype.kind in "fc":
                moves = np.where(identical(values, np.array(others)), 0, np.abs(np.array(others) - values))
                spread = np.where(np.isnan(moves), np.inf, moves).max(0)
            else:
                spread = np.where((values == np.array(others)).all(0), 0, np.inf)
            found.append(Reference(values, 2 * np.asarray(spread, "float64")))
        return found

    def slope(self, output: Ref, input: Ref, element: int) -> tuple[float, float]:
        """Return the derivative of the weighted output in one element of an input, and how far an answer may be from
        it. At a kink or a jump the two sides differ, and the allowance covers both."""
        node = self._builder.nodes[input.statement]
        assert isinstance(node, Input)
        losses = []
        for step in (-2 * _STEP, -_STEP, 0, _STEP, 2 * _STEP):
            moved = _wide(node.values[self._call])
            moved.flat[element] += step
            if (memory := self.run(given={input: moved})) is None:
                return 0, np.inf
            losses.append(float((memory.read(output) * cotangent(memory.read(output))).sum()))
        slopes = np.diff(losses) / _STEP
        if not np.isfinite(slopes).all():
            return 0, np.inf
        middle = slopes[1:3].mean()
        return middle, 2 * np.ptp(slopes) + 2e-3 * max(abs(middle), 1)
