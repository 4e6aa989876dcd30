"""Generates a library's programs, and runs each through its compilers, the cheapest first.

A slow compiler takes as long to start on a graph as to compile a dozen operations, so it gets several programs in one
graph. A program whose calls differ in more than values is compiled alone: another's guards would stand in for its own.
"""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from opjury.calls import Mode, Outcome, Program, Ref
from opjury.checks.compiled.compiler import Compiler, is_slow
from opjury.checks.program.running import BuiltProgram, symptom_class
from opjury.checks.program.verdicts import Comparison
from opjury.generate.arguments import map_values
from opjury.generate.programs.builder import Located, located
from opjury.generate.programs.generator import ProgramGenerator
from opjury.matching.discovery import Discovery
from opjury.oracles.exceptions import symptom_of
from opjury.runtime.client import COMPILE_SECONDS, Worker

_LOG = logging.getLogger(__name__)
BLOCK = 40  # programs that are screened, and cached, together
_BUNDLE = 8
# torch's `eager` back end only traces, as every other does first. Triage still says whether it fails.
_ONLY_TRACES = "eager"


@dataclass
class ProgramTally:
    """What came of some programs. `candidates` has a program's number, a compiler, a verdict and a symptom for each
    failure. `statements` and `operations` are those that the last compiler was judged on."""

    outcomes: Counter[str] = field(default_factory=Counter)
    statements: int = 0
    operations: Counter[str] = field(default_factory=Counter)
    refusals: Counter[str] = field(default_factory=Counter)
    rejections: Counter[str] = field(default_factory=Counter)
    candidates: list[tuple[int, str, str, str]] = field(default_factory=list)

    def dump(self) -> dict[str, Any]:
        return {name: dict(each) if isinstance(each, Counter) else each for name, each in vars(self).items()}


def _bundled(programs: Sequence[Program]) -> Program:
    """Join programs that have as many calls, and are all differentiated or all not."""
    body: list[Any] = []
    outputs, positions, weights = list[Ref](), list[int](), list[Any]()
    for program in programs:
        assert program.mode is not None
        start = len(body)

        def shifted(leaf: Any, start: int = start) -> Any:
            return leaf._replace(statement=start + leaf.statement) if isinstance(leaf, Ref) else leaf

        body += map_values(shifted, program.body)
        outputs += map(shifted, program.outputs)
        positions += [start + at for at in program.mode.positions]
        weights += program.mode.weights
        mode: Mode = program.mode._replace(positions=tuple(positions), weights=tuple(weights))
    return Program(tuple(body), tuple(outputs), mode)


def _unbundled(seen: Located, programs: Sequence[BuiltProgram]) -> Iterator[Located]:
    """Split what was watched after a bundle's calls: all the results, all the inputs, and then their addresses."""
    results = [len(each.judge.watched if each.graph.is_backward else each.graph.outputs) for each in programs]
    inputs = [len(each.judge.watched) - count for each, count in zip(programs, results, strict=True)]
    for number, each in enumerate(programs):
        own = [sum(results[:number]) + at for at in range(results[number])]
        own += [sum(results) + sum(inputs[:number]) + at for at in range(inputs[number])]
        own += [sum(results) + sum(inputs) + at for at in own]
        places = ((call, new, old) for call in range(each.graph.calls) for new, old in enumerate(own))
        yield {(call, new): seen[call, old] for call, new, old in places if (call, old) in seen}


class ProgramScreening:
    """Screens one library. `obstacle` says why it can compile nothing, or is empty."""

    def __init__(self, library: Discovery, worker: Worker, generator: ProgramGenerator) -> None:
        self._library, self._worker, self._generator = library, worker, generator
        self._backends = [each for each in library.dialect.compilers if each != _ONLY_TRACES]
        self.obstacle, self._uses_bundles = Compiler(library, worker).obstacle, is_slow(library)
        self._tally = ProgramTally()

    def _note(self, number: int, built: BuiltProgram, backend: str, comparison: Comparison) -> None:
        """Count a program that goes no further: this compiler has failed on it, or is the last."""
        tally, (differences, undecided) = self._tally, comparison
        kinds = dict.fromkeys((each.failure.verdict, symptom_class(each.failure)) for each in differences)
        if ("wrong", "value") in kinds:  # whatever else is wrong with its memory is then likely to be the same defect
            kinds = {kind: None for kind in kinds if kind[1] not in ("input", "aliasing")}
        tally.candidates += [(number, backend, *kind) for kind in kinds]
        tally.outcomes["failed" if differences else "undecided" if undecided else "right"] += 1
        if backend == self._backends[-1]:
            statements = built.graph.pruned().statements.values()
            tally.statements += len(statements)
            tally.operations.update({each.operation.name for each in statements if each.operation.family != "syntax"})

    def _passes(self, number: int, built: BuiltProgram, backend: str, outcome: Outcome) -> bool:
        """Judge one compiler's outcome, and say whether the program goes on to the next compiler."""
        comparison = built.compare(backend, outcome)
        if outcome.status != "ok" and not comparison.differences:
            _LOG.info("%s refuses program %d: %s", backend, number, outcome.gist)
            self._tally.outcomes["refused"] += 1
            self._tally.refusals[f"{backend}: {symptom_of(outcome)}"] += 1
            return False
        if comparison.differences or backend == self._backends[-1]:
            self._note(number, built, backend, comparison)
        return not comparison.differences

    def _compile_together(self, programs: dict[int, BuiltProgram]) -> None:
        """Give programs to the last compiler as one graph. If that gives no result, each half is tried by itself."""
        backend, listed = self._backends[-1], list(programs.items())
        bundle = _bundled([each.program(backend) for each in programs.values()])
        (outcome,) = self._worker.run([bundle], seconds=COMPILE_SECONDS)
        if len(programs) == 1:
            self._passes(*listed[0], backend, outcome)
        elif outcome.status == "ok":
            for (number, built), own in zip(listed, _unbundled(located(outcome), list(programs.values())), strict=True):
                self._note(number, built, backend, built.judge.compare(own))
        else:
            _LOG.info("halving %d programs after %s: %s", len(programs), outcome.status, outcome.gist)
            self._tally.refusals[f"{backend}, on several programs at once: {symptom_of(outcome)}"] += 1
            self._compile_together(dict(listed[: len(listed) // 2]))
            self._compile_together(dict(listed[len(listed) // 2 :]))

    def _generated(self, numbers: Iterable[int]) -> Iterator[tuple[int, BuiltProgram, bool]]:
        """Yield each program that runs eagerly, with its number and whether it may share a graph."""
        for number in numbers:
            graph, builder, rejections, is_uniform = self._generator.generate(number)
            self._tally.rejections += rejections
            built = graph and BuiltProgram(graph, builder, self._library, self._worker)
            if built and built.eager.status == "ok":
                yield number, built, is_uniform
            else:
                self._tally.outcomes["invalid"] += 1

    def screen(self, numbers: Iterable[int]) -> ProgramTally:
        self._tally = ProgramTally()
        waiting: dict[bool, dict[int, BuiltProgram]] = {False: {}, True: {}}  # by whether they are differentiated
        for number, built, is_uniform in self._generated(numbers):
            is_bundled = self._uses_bundles and is_uniform
            alone = self._backends[:-1] if is_bundled else self._backends
            if all(self._passes(number, built, each, built.run(each)) for each in alone) and is_bundled:
                waiting[built.graph.is_backward][number] = built
        for programs in waiting.values():
            count = math.ceil(len(programs) / _BUNDLE)
            for start in range(count):
                self._compile_together(dict(list(programs.items())[start::count]))
        return self._tally
