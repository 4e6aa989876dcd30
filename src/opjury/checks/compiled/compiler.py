"""Sends programs to a library's compiler. A slow compiler gets bundles: the calls of many units as one program."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from opjury.calls import Call, Mode, Outcome, Program, Ref, Tensor
from opjury.calls.printing import named_tensors
from opjury.matching.discovery import Discovery
from opjury.runtime.client import COMPILE_SECONDS, Worker

_LOG = logging.getLogger(__name__)
# A compiler that gets no bundles takes a few seconds at most, unless it is folding a constant that never ends.
_QUICK_COMPILE_SECONDS = 20
# Twenty operations in one of torch's graphs take little longer to compile than one.
_BUNDLE = 24
TRIAL = Call("__add__", (Tensor.of(np.ones(2, "float32")),) * 2, {}, method=True)
NO_COMPILER = "the library has no compiler"


def is_slow(library: Discovery) -> bool:
    """Tell whether a library's compiler is slow to start. Such a one has a mode that only traces."""
    return "traced" in library.dialect.modes


def compile_limit(library: Discovery) -> float:
    return COMPILE_SECONDS if is_slow(library) else _QUICK_COMPILE_SECONDS


def compiled_form(code: Program | Call) -> Program | None:
    """Make a program a compiled function of all its tensors.

    Return None if it has no tensors, or if a call has steps before the one that gives its result (`Call.then`). Such
    steps set a layer's weights or mode, and the layer would be compiled again for every case.
    """
    program, tensors = Program.of(code), named_tensors(code)[0]
    if not tensors or any(isinstance(each, Call) and len(each.then) > 1 for each in program.body):
        return None
    return program._replace(mode=Mode("compiled", tuple(range(len(tensors)))))


def _mode(program: Program) -> Mode:
    assert program.mode is not None
    return program.mode


def program_key(program: Program) -> object:
    """Return a key that programs share if they differ only in their tensors' values, and so compile alike."""
    tensors, expressions = named_tensors(program)
    return expressions, [(each.dtype, each.shape, each.layout) for each in tensors.values()], _mode(program)[:3]


def _traced(program: Program) -> Program:
    mode = _mode(program)
    return program._replace(mode=mode._replace(through="traced") if mode.through else mode._replace(name="traced"))


def _bundled(programs: Sequence[Program]) -> Program:
    """Join programs of one call each, which are all compiled or all gradients of compiled code."""
    modes, starts = (
        list(map(_mode, programs)),
        accumulate((len(named_tensors(each)[0]) for each in programs), initial=0),
    )
    positions = tuple(start + at for mode, start in zip(modes, starts, strict=False) for at in mode.positions)
    outputs = (Ref(number, tuple(map(int, re.findall(r"\d+", mode.output)))) for number, mode in enumerate(modes))
    weights = tuple(each for mode in modes for each in mode.weights)
    mode = modes[0]._replace(positions=positions, output="", weights=weights)
    return Program(tuple(each.body[0] for each in programs), tuple(outputs), mode)


def _unbundled(outcome: Outcome, programs: Sequence[Program]) -> Iterator[Outcome]:
    """Split a bundle's outcome. Its result has an element for each program, or for each gradient of each."""
    located = list(zip(outcome.values, outcome.detail.split(" "), strict=False))
    start = 0
    for mode in map(_mode, programs):
        paths = [f"[{at}]" for at in range(len(mode.positions))] if mode.through else [""]
        renamed = {f"[{start + at}]": path for at, path in enumerate(paths)}
        own = [
            (value, new + path.removeprefix(old))
            for value, path in located
            for old, new in renamed.items()
            if path.startswith(old)
        ]
        yield Outcome("ok", tuple(value for value, _ in own), " ".join(path for _, path in own))
        start += len(paths)


class Unit(NamedTuple):
    """Programs with one `program_key`, and the function that takes their outcomes. One that `is_risky` may crash,
    which would lose a whole bundle, so it is compiled alone."""

    programs: list[Program]
    judge: Callable[[Sequence[Outcome]], None]
    is_risky: bool = False


class Compiler:
    """`submit` each unit, then `finish`. A slow compiler gets bundles. `obstacle` says why nothing can be compiled,
    or is empty."""

    def __init__(self, library: Discovery, worker: Worker) -> None:
        self._worker, self._uses_bundles, self._seconds = worker, is_slow(library), compile_limit(library)
        self._waiting: dict[str, list[Unit]] = {}  # by the name of the mode
        self.obstacle = self._try_out() if "compiled" in library.dialect.modes else NO_COMPILER

    def _send(self, programs: Sequence[Program]) -> list[Outcome]:
        """Run programs. If the first fails, return only its outcome: the rest would compile again."""
        outcomes = self._worker.run(programs[:1], seconds=self._seconds)
        if outcomes[0].status != "ok":
            return outcomes
        return outcomes + self._worker.run_until_death(programs[1:])

    def _try_out(self) -> str:
        """Compile a trial call. Return why that fails here, such as a missing C++ compiler, or "" if it works."""
        self._worker.ask("warm_compiler")
        (outcome,) = self._send([Program((TRIAL,), mode=Mode("compiled", (0, 1)))])
        return "" if outcome.status == "ok" else f"its compiler does not work on this machine: {outcome.gist}"

    def _run_together(self, units: Sequence[Unit]) -> None:
        """Compile the units' calls as the statements of one program. If that fails, each half is tried by itself."""
        if len(units) == 1:
            units[0].judge(self._send(units[0].programs))
            return
        # One program for each round, with one call from each unit. A unit with fewer cases repeats them.
        turns = range(max(len(unit.programs) for unit in units))
        rounds = [[unit.programs[turn % len(unit.programs)] for unit in units] for turn in turns]
        outcomes = self._send(list(map(_bundled, rounds)))
        if failed := next((outcome for outcome in outcomes if outcome.status != "ok"), None):
            _LOG.info("halving %d calls after %s: %s", len(units), failed.status, failed.gist)
            self._run_together(units[: len(units) // 2])
            self._run_together(units[len(units) // 2 :])
        else:
            for unit, *own in zip(units, *map(_unbundled, outcomes, rounds), strict=True):
                unit.judge(own[: len(unit.programs)])

    def submit(self, unit: Unit) -> bool:
        """Compile a unit now, or queue it for a bundle once it is known to trace. Return whether it was queued."""
        if unit.is_risky or not self._uses_bundles:
            self._run_together([unit])
            return False
        if (traced := self._send([_traced(unit.programs[0])]))[0].status != "ok":
            unit.judge(traced)
            return False
        name = _mode(unit.programs[0]).name
        self._waiting.setdefault(name, []).append(unit)
        if len(self._waiting[name]) >= _BUNDLE:
            self._run_together(self._waiting.pop(name))
        return True

    def finish(self) -> None:
        """Compile the units that are waiting."""
        while self._waiting:
            self._run_together(self._waiting.popitem()[1])
