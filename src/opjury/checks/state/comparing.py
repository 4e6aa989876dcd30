"""Compares what a sequence's steps gave with what they should, allowing for rounding at every step."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from more_itertools import chunked

from opjury.calls import Outcome
from opjury.catalog.stateful.steps import Undefined
from opjury.generate.stateful.sequence import StepSequence
from opjury.oracles import dtypes
from opjury.oracles.rounding import Rounded, moves

Steps = Sequence[Sequence[np.ndarray]]
# Always allowed, in units of the last place of the largest value so far. Equal formulas round differently.
_ULPS, _HALF_ULPS = 64, 4
_BEYOND_REPLAYS = 4  # a value may be this many times as far off as any replay is
_VAGUE = 0.25  # a step is undecided if it may be off by this share of its size


class StepMismatch(NamedTuple):
    """The first value that is wrong. `step` counts from the end, as a negative index does."""

    symptom: str
    step: int
    output: int
    element: int
    expected: np.ndarray
    actual: np.ndarray
    allowed: float


def steps_of(outcome: Outcome, count: int) -> Steps:
    return list(chunked((each.array() for each in outcome.values), len(outcome.values) // count))


def _working_dtype(sequence: StepSequence) -> str:
    """Libraries keep rates and counts in float32 whatever the parameters are, so float64 is held to no more."""
    return sequence.dtype if dtypes.precision(sequence.dtype).is_half else "float32"


def _largest(values: np.ndarray) -> float:
    return float(abs(values[np.isfinite(values)]).max(initial=0))


class Allowances:
    """How far each value of each step may be off. It starts tight, and `widen` replays the rule with more rounding."""

    def __init__(self, sequence: StepSequence, expected: Steps) -> None:
        self._sequence, self._expected = sequence, expected
        self._moves = moves(_working_dtype(sequence))
        precision = dtypes.precision(_working_dtype(sequence))
        self._sizes = np.maximum.accumulate([[_largest(each) for each in step] for step in expected])
        self._sizes = np.maximum(self._sizes, max((_largest(each.array()) for each in sequence.start), default=0))
        if sequence.record.family == "metric":
            self._sizes = np.maximum(self._sizes, 1)  # Keras adds 1e-7 to divisors and inside logarithms
        self._least = self._sizes * precision.eps * (_HALF_ULPS if precision.is_half else _ULPS) + precision.tiny
        self._spread = [[np.zeros(each.shape) for each in step] for step in expected]

    def at(self, step: int, output: int) -> np.ndarray:
        """An API may be read in more ways than its rule has values, and the last then serves for the rest."""
        output = min(output, len(self._expected[step]) - 1)
        return self._least[step, output] + _BEYOND_REPLAYS * self._spread[step][output]

    @property
    def is_vague(self) -> bool:
        return all((self.at(-1, at) > _VAGUE * size).all() for at, size in enumerate(self._sizes[-1]))

    def widen(self) -> bool:
        """Replay once more, or return False if all replays are done."""
        if not self._sequence.record.formula or (move := next(self._moves, None)) is None:
            return False
        try:
            replayed = self._sequence.expected(partial(Rounded.of, move=move)) or ()
        except (OverflowError, Undefined):  # then rounding may give anything
            self._least += np.inf
            return True
        for spread, exact, moved in zip(self._spread, self._expected, replayed, strict=True):
            for at, (right, other) in enumerate(zip(exact, moved, strict=True)):
                spread[at] = np.maximum(spread[at], np.nan_to_num(abs(other - right), nan=np.inf, posinf=np.inf))
        return True


def _mismatches(actual: Steps, expected: Steps, allowances: Allowances) -> Iterator[StepMismatch]:
    for step in range(-min(len(actual), len(expected)), 0):
        for output, got in enumerate(actual[step]):
            right = expected[step][min(output, len(expected[step]) - 1)]
            if got.size != right.size:
                yield StepMismatch("shape", step, output, 0, right, got, 0)
                continue
            got, allowed = got.reshape(right.shape), np.broadcast_to(allowances.at(step, output), right.shape)
            is_wrong = ~(abs(got - right) <= allowed) & np.isfinite(right) & np.isfinite(allowed)
            if is_wrong.any():
                at = int(np.argmax(np.where(is_wrong, np.nan_to_num(abs(got - right) / allowed, nan=np.inf), 0)))
                symptom = "value" if np.isfinite(got.flat[at]) else "nan"
                yield StepMismatch(symptom, step, output, at, right, got, float(allowed.flat[at]))


@np.errstate(all="ignore")
def first_mismatch(actual: Steps, expected: Steps, allowances: Allowances) -> StepMismatch | None:
    """Compare the steps that both have, counting from the end."""
    while (found := next(_mismatches(actual, expected, allowances), None)) and allowances.widen():
        pass
    return found
