"""How an operation describes its valid inputs.

An `Operation`'s `draw` function builds its arguments from a `Draw`, whose every decision is a small integer. The
same integers give the same arguments, any integers give valid ones, and smaller integers give simpler ones.
So shapes and parameters are mutated and shrunk by changing integers, with no knowledge of the operation.

The exception is a forced decision, which sets a rank or a length outside the range that the record asks for, such as
0. That gives an edge (`generate/edges.py`), which is an input only if the record's reference has an answer to it.
"""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from opjury.calls import DType

T = TypeVar("T")

# Lengths on both sides of the usual vector widths. 0 is not among them: `Draw.shape` decides on emptiness separately.
LENGTHS = (1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33, 67)
MAX_ELEMENTS = 600
# The decision that marks the input of `Draw.is_longest`. No random draw or mutation reaches this number.
LONGEST = 1000
# The decision `FORCED + n` sets a rank or a length to n.
FORCED = 10_000
HIGH_RANK = 5
# What a record's code raises on a shape that it was not written for.
NO_SUCH_INPUT = (ArithmeticError, LookupError, ValueError, TypeError, AssertionError, StopIteration)
_PLAIN_LENGTHS = (3, 4, 2, 5)
# What a decision may be forced to be. A "rank" may be 0, and an "open rank" also `HIGH_RANK`. A "size" may be 0 or 1,
# and a "length" anything.
Forcible = Literal["rank", "open rank", "size", "length"]


@dataclass(frozen=True, eq=False)
class Domain:
    """The values of one tensor. Ordinary ones lie in [low, high]; fuzzing goes beyond, but not past `bounds`."""

    low: Any = -4
    high: Any = 4
    """Numbers, or for a tensor of one fixed shape, arrays with a limit for each element."""
    edges: tuple[float, ...] = ()
    """Poles, zeros, kinks and ends of the domain. They are tried with their neighbours."""
    bounds: tuple[float, float] | None = None
    """What every API requires of the values. With bounds there are no NaNs or infinities."""
    dtype: str | None = None
    """A fixed dtype, which marks indices and masks. "real" and "complex" follow the width of the case's dtype."""
    repair: Callable[[np.ndarray], np.ndarray] | None = None
    """Makes float64 or complex128 values valid together: sorted, symmetric, distinct. Must not change valid ones."""


def between(low: float, high: float, **fields: Any) -> Domain:
    return Domain(low, high, bounds=(low, high), **fields)


def indices(count: int, dtype: str = "int32", **fields: Any) -> Domain:
    return between(0, count - 1, dtype=dtype, **fields)


MASK = between(0, 1, dtype="bool")


class Slot(NamedTuple):
    """A tensor whose values are yet to be chosen. No domain means the operation's."""

    shape: tuple[int, ...]
    domain: Domain | None = None


class Draw:
    """A source of decisions. It replays `choices`, then draws from `rng`, or takes the simplest if there is none.

    `plain` (0, 1 or 2) asks instead for one of the three canonical inputs, on which APIs are matched to operations:
    small, of middling rank, with no two axes alike. Parameters take their first option in 0 and 1, and their second in
    2. `longest` makes `is_longest` true.
    """

    def __init__(
        self,
        dtype: str,
        choices: Sequence[int] = (),
        rng: random.Random | None = None,
        plain: int | None = None,
        longest: bool = False,
    ) -> None:
        self.dtype = dtype
        self.choices: list[int] = []
        self.forcible: dict[int, Forcible] = {}  # by the decision's position
        self._replay, self._rng, self._plain = choices, rng, plain
        self._longest = longest
        self._lengths_drawn = 0

    def _pick(self, count: int, plain: int = 0) -> int:
        """Make and record one decision, from 0 to `count - 1`. `plain` is the decision for a canonical input."""
        if count < 1:
            raise ValueError("there is nothing to choose from")
        position = len(self.choices)
        if self._plain is not None:
            choice = plain
        elif position < len(self._replay):
            choice = self._replay[position]
        else:
            choice = self._rng.randrange(count) if self._rng else 0
        self.choices.append(min(max(choice, 0), count - 1))
        return self.choices[-1]

    def _forced_or(self, options: Sequence[int], plain: int, kind: Forcible | None) -> int:
        """Choose one of the options as `_pick` does, or return the value that the replayed decision forces."""
        position = len(self.choices)
        if kind:
            self.forcible[position] = kind
            value = self._replay[position] - FORCED if position < len(self._replay) else -1
            if 0 <= value <= {"rank": 0, "open rank": HIGH_RANK, "size": 1, "length": value}[kind]:
                self.choices.append(FORCED + value)
                return value
        return options[self._pick(len(options), plain)]

    def choice(self, *options: T) -> T:
        """Choose one of the options, of which the simplest must come first."""
        return options[self._pick(len(options), int(self._plain == 2))]

    def flag(self) -> bool:
        return self.choice(False, True)

    def is_longest(self) -> bool:
        """Say whether to make the one input that is too long to be drawn at random. It is true only if this `Draw` was
        made with `longest`, or replays the choices of one that was."""
        replayed = list(self._replay[len(self.choices) :][:1]) == [LONGEST]
        self.choices.append(LONGEST if self._longest or replayed else 0)
        return bool(self.choices[-1])

    def integer(self, low: int, high: int) -> int:
        """Draw a parameter from `low` to `high`, both included."""
        return low + self._pick(high - low + 1, int(self._plain == 2))

    def _plain_length(self) -> int:
        self._lengths_drawn += 1
        return _PLAIN_LENGTHS[(self._lengths_drawn - 1) % len(_PLAIN_LENGTHS)]

    def size(self, low: int = 1, high: int = 6) -> int:
        """Draw the length of an axis, or a count."""
        return self._forced_or(range(low, high + 1), self._plain_length() - low, "size" if low <= 1 <= high else None)

    def shape(self, min_rank: int = 1, max_rank: int = 3, *, min_size: int = 1, empty: bool = False) -> tuple[int, ...]:
        """Draw a shape. Axes are cut to 2 or 3 while it exceeds `MAX_ELEMENTS`. With `empty`, one in 12 has no
        elements."""
        kind: Forcible | None = "open rank" if max_rank > 2 else "rank"
        rank = self._forced_or(range(min_rank, max_rank + 1), 2 - min_rank, kind if min_rank <= 1 < max_rank else None)
        lengths = [length for length in LENGTHS if length >= min_size]
        # A length is drawn for every possible axis, so that later choices keep their place when the rank changes.
        kind = "length" if min_size == 1 else None
        drawn = [self._forced_or(lengths, self._plain_length() - lengths[0], kind) for _ in range(max_rank)]
        shape = [*drawn, *[2] * HIGH_RANK][:rank][::-1]
        is_forced_long = max(shape, default=0) > LENGTHS[-1]
        for axis in range(rank):
            if math.prod(shape) > MAX_ELEMENTS and not is_forced_long:
                shape[axis] = max(min_size, 2 + shape[axis] % 2)
        if empty and self._pick(12) == 11 and rank:
            shape[0] = 0
        return tuple(shape)

    def broadcastable(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Draw a shape that broadcasts to `shape`, and is usually `shape` itself."""
        # Half the time the shape itself; else without its first axis, with a last axis of 1, or a scalar.
        return (shape, shape, shape, shape[1:], (*shape[:-1], 1) if shape else (), ())[self._pick(6)]

    def axis(self, rank: int, *, none: bool = False, negative: bool = True) -> Any:
        """Draw an axis, of which the last is the simplest. `none` adds None, for all axes."""
        if rank == 0:  # libraries differ on whether a 0-d tensor has an axis
            return self.choice(*([None] if none else []))
        last = -1 if negative else rank - 1
        others = [axis for axis in (*range(rank), *range(-rank, 0 if negative else -rank)) if axis != last]
        options = [last, *([None] if none else []), *others]
        # The axis of canonical input 0, 1 and 2.
        canonical = (last, 0, None if none else rank - 1)[self._plain or 0]
        return options[self._pick(len(options), options.index(canonical))]

    def permutation(self, count: int) -> tuple[int, ...]:
        """Draw a permutation, of which the reversal is the simplest."""
        left = list(range(count))[::-1]
        return tuple(left.pop(self._pick(len(left), int(self._plain == 2))) for _ in range(count))

    def tensor(self, shape: Sequence[int], domain: Domain | None = None) -> Slot:
        return Slot(tuple(shape), domain)

    def own_dtype(self) -> DType:
        """Return the input's dtype as an argument, for operations that create tensors."""
        return DType(self.dtype)
