"""Finds a seed, which is a call that runs, from declared parameters: guess the arguments, then follow the errors.

An error that has not been seen before means that a check was passed, so its call is varied further. The arguments
that the message names are varied most, with the numbers, dtypes and options that it mentions.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from opjury.calls import Call, Outcome, Step
from opjury.generate.crashes.guesses import Guess, Guesser, Hints, made
from opjury.generate.crashes.schemas import Operand, Schema

_BATCH = 8
_MAX_ROUNDS = 50
_MAX_UNTYPED_ROUNDS = 16  # little more is won where nothing is declared, and layers are slow to construct
_PATIENCE = 10  # rounds without a new error
_MAX_DEATHS = 2
# The rank and the dtype of the first guesses' tensors, and whether a name may say otherwise.
_THEMES = (
    *((rank, "float32", True) for rank in (2, 1, 4, 3, 5)),
    *((2, "float32", False), (1, "float32", False), (2, "int64", False)),
)
# Shapes, numbers, spaces and dtypes. Two errors that differ only in these come from the same check.
_PARTICULARS = re.compile(r"\[[^\]]*\]|\([^)]*\)|[-\d, ]+|(?i:float|u?int|complex|bool|double|long)")
# Errors that say that no kernel exists, so no guess can help. They have lost their spaces to `_PARTICULARS`.
_NO_KERNEL = re.compile(r"withargumentsfromthe'CPU'backend|Thekernel`?\w+`?(isnot|un)registered|Unsupportedop")


@dataclass
class _State:
    """A call that fails. `named` has the positions of the arguments that its error mentions. `promise` weights its
    chance to be varied next, and doubles with each check that was passed on the way to it."""

    values: list[Any]
    hints: Hints
    named: list[int]
    promise: float
    tries: int = 0


class Repair:
    def __init__(self, base: Call, schema: Schema, guesser: Guesser) -> None:
        self._base, self._schema, self._guesser = base, schema, guesser
        self._operands = list(map(guesser.typed, schema.all))
        self._states: dict[str, _State] = {}

    def _call(self, values: Sequence[Any]) -> Call:
        def split(pairs: Sequence[tuple[Operand, Any]]) -> tuple[tuple[Any, ...], dict[str, Any]]:
            keywords = {each.name: made(value, each) for each, value in pairs if each.keyword}
            return tuple(made(value, each) for each, value in pairs if not each.keyword), keywords

        pairs, count = list(zip(self._operands, values, strict=True)), len(self._schema.operands)
        args, kwargs = split(pairs[:count])
        then = () if self._schema.inputs is None else (Step("", *split(pairs[count:])),)
        return self._base._replace(args=args, kwargs=kwargs, then=then)

    def _keep_alike(self, values: list[Any], position: int, old: Any) -> None:
        """Change the arguments that were like the changed one: a shared dtype always, and shapes and lengths often."""
        operand, new, together = self._operands[position], values[position], self._guesser.rng.random() < 0.35
        for index, (other, value) in enumerate(zip(self._operands, values, strict=True)):
            if index != position and isinstance(old, Guess) and isinstance(new, Guess) and isinstance(value, Guess):
                tied = operand.group == other.group not in ("", "any") or (together and not other.dtypes)
                dtype = new.dtype if tied and value.dtype == old.dtype else value.dtype
                values[index] = Guess(
                    new.shape if together and value.shape == old.shape else value.shape, dtype, value.fill
                )
            elif together and other.kind == operand.kind == "ints" and type(value) is type(new) is list:
                values[index] = (value * 8)[: len(new)]  # repeated or cut to the new length

    def _step(self, state: _State) -> list[Any]:
        rng, values = self._guesser.rng, list(state.values)
        for _ in range(rng.choice((1, 1, 1, 2))):
            position = rng.choice(state.named if state.named and rng.random() < 0.8 else range(len(values)))
            old = values[position]
            values[position] = self._guesser.varied(self._operands[position], old, state.hints)
            self._keep_alike(values, position, old)
        return values

    def _learn(self, values: list[Any], message: str, parent: _State | None) -> bool:
        """Note the error that these values gave, and say whether it is new."""
        key, hints = _PARTICULARS.sub("", message), Hints.of(message)
        named = [position for position, each in enumerate(self._operands) if each.name.lower() in hints.words]
        if known := self._states.get(key):
            if known is parent:  # go on from the new values, since some checks want two things changed
                known.values, known.hints = values, hints
            return False
        altered = {position for position, value in enumerate(values) if parent and value != parent.values[position]}
        # An error about an argument that has just been changed, and was not at fault before, is a step back.
        setback = parent is not None and bool(altered.intersection(named).difference(parent.named))
        promise = 1 if parent is None else parent.promise * (0.2 if setback else 2)
        self._states[key] = _State(values, hints, named, promise)
        return True

    def run(self, attempt: Callable[[list[Call]], list[Outcome]]) -> Call | None:
        """Return a call that `attempt` finds to run, or None if the search gives up."""
        if any(each.kind == "fixed" and not each.options for each in self._operands):
            return None
        proposals = [[self._guesser.first(each, *theme) for each in self._operands] for theme in _THEMES]
        parents: Sequence[_State | None] = [None] * len(proposals)
        stale = deaths = 0
        for _ in range(_MAX_UNTYPED_ROUNDS if any(each.group == "any" for each in self._operands) else _MAX_ROUNDS):
            calls = list(map(self._call, proposals))
            stale += 1
            for values, parent, call, outcome in zip(proposals, parents, calls, attempt(calls), strict=True):
                if outcome.status == "ok":
                    return call
                deaths += outcome.status in ("crash", "hang")
                if outcome.status == "error" and self._learn(values, outcome.detail, parent):
                    stale = 0
            states = list(self._states.values())
            if (
                not (states and self._operands)
                or any(map(_NO_KERNEL.search, self._states))
                or stale >= _PATIENCE
                or deaths >= _MAX_DEATHS
            ):
                return None
            parents = chosen = self._guesser.rng.choices(
                states, [each.promise / (2 + each.tries) ** 2 for each in states], k=_BATCH
            )
            for state in chosen:
                state.tries += 1
            proposals = list(map(self._step, chosen))
        return None
