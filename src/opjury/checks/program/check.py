"""The check whose input is a whole program (`Graph`). `checks/protocol.py` documents the methods that it overrides."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from opjury.calls import Program, Tensor
from opjury.checks.compiled.compiler import is_slow
from opjury.checks.documentation import Documentation
from opjury.checks.program import script, wording
from opjury.checks.program.observation import ProgramObservation
from opjury.checks.program.running import BuiltProgram, symptom_class
from opjury.checks.protocol import (
    Budget,
    Candidate,
    Check,
    Conditions,
    Defect,
    Dropped,
    Explanation,
    History,
    Identity,
    Shrinking,
)
from opjury.checks.traits import SELF_CONTRADICTION
from opjury.generate.programs import simpler
from opjury.generate.programs.builder import Builder
from opjury.generate.programs.draft import negation
from opjury.generate.programs.graph import Graph, Statement
from opjury.generate.programs.statements import Rejected
from opjury.generate.programs.vocabulary import Vocabulary
from opjury.matching.discovery import Discovery
from opjury.oracles.accuracy import Answer
from opjury.oracles.crash_signatures import is_same_symptom
from opjury.oracles.judge import judge
from opjury.runtime.client import COMPILE_SECONDS
from opjury.store.findings import Kind

_Defect = Defect[ProgramObservation]
_SLOW_COMPILES, _QUICK_COMPILES = 50, 150


def _fingerprint(graph: Graph) -> Hashable:
    def plain(value: Any) -> Any:
        return Tensor.of(value) if isinstance(value, np.ndarray) else value

    graph = graph.pruned()
    nodes = [
        (node.api, node.template, node.mapped(plain).args)
        if isinstance(node, Statement)
        else [*map(plain, node.values)]
        for node in graph.nodes
    ]
    return repr((nodes, graph[1:]))


def _operations(statements: Iterable[Statement]) -> Counter[tuple[str, bool]]:
    return Counter((each.operation.name, each.writes) for each in statements)


@dataclass
class _ProgramShrinking(Shrinking[ProgramObservation]):
    """Only proposals that are valid count against the budget, since it is compiling that costs."""

    is_slow: bool = False
    _built: BuiltProgram | None = None
    _rounds: int = 0

    def passes(self) -> Sequence[Callable[[Any], Iterable[Any]]]:
        """A slow compiler gets one round, and shapes and values are shrunk only for a defect's first example."""
        check = self.start.check
        assert isinstance(check, ProgramCheck)
        self._rounds += 1
        if self.is_slow and self._rounds > 1:
            return []

        def if_new(best: ProgramObservation, proposals: Iterator[Graph]) -> Iterable[Graph]:
            return () if self.is_slow and check.identity(best) in check.shrunk else proposals

        def of_outputs(best: ProgramObservation) -> Iterator[Graph]:
            return simpler.fewer_outputs(best.graph, best.failing)

        negated = partial(negation, check.vocabulary)
        return [
            of_outputs,
            lambda best: simpler.fewer_calls(best.graph, best.difference.call),
            lambda best: chain(simpler.fewer_statements(best.graph, best.built.builder), of_outputs(best)),
            lambda best: simpler.plainer_statements(best.graph, best.built.builder, negated),
            lambda best: if_new(best, simpler.smaller_shapes(best.graph)),
            lambda best: if_new(best, simpler.plainer_values(best.graph)),
        ]

    def fingerprint(self, input: Graph) -> Hashable:
        return _fingerprint(input)

    def is_worth_trying(self, input: Graph, best: ProgramObservation) -> bool:
        assert isinstance(best.check, ProgramCheck)
        self._built = best.check.build(input)
        return self._built is not None

    def attempt(self, input: Graph, best: ProgramObservation) -> ProgramObservation | None:
        assert isinstance(best.check, ProgramCheck) and self._built
        return next(filter(best.check.shows_symptom, best.check.failures(self._built)), None)


@dataclass(frozen=True)
class ProgramCheck(Check[ProgramObservation]):
    """Holds a program, compiled with one `backend`, to its eager run and its references. `graph` is the program that
    it is named after: at first a candidate's, and in an observation the one that failed. `shrunk` has the identities
    that a library's candidates have been shrunk to so far."""

    vocabulary: Vocabulary
    backend: str
    graph: Graph
    shrunk: set[Identity] = field(default_factory=set, compare=False)
    _backends: dict[Hashable, dict[str, str]] = field(default_factory=dict, compare=False)

    @property
    def library(self) -> Discovery:
        return self.vocabulary.library

    @property
    def names(self) -> Sequence[str]:
        return list(dict.fromkeys(each.api for each in self.graph.statements.values() if each.api)) or ["Python"]

    @property
    def documentation(self) -> Documentation:
        """A program is about the compiler, so no API's docstring bears on it."""
        return Documentation(self.names[0])

    @property
    def operation(self) -> str:
        """The last operation that is no mere syntax or elementwise step, if there is one."""
        operations = [each.operation for each in reversed(self.graph.statements.values())]
        return min(operations, key=lambda each: (each.family == "syntax", each.elementwise)).name

    def build(self, graph: Graph) -> BuiltProgram | None:
        """Run a graph's statements eagerly. Return None unless all are right."""
        graph = graph.pruned()
        try:
            builder = Builder.of(graph, self.library.dialect, self.worker)
        except Rejected:
            return None
        built = BuiltProgram(graph, builder, self.library, self.worker)
        if graph.is_backward and not builder.differentiated(graph):
            return None
        return built if built.eager.status == "ok" else None

    def lower(self, input: Graph) -> Program:
        return Builder.of(input, self.library.dialect, self.worker).program(input, self.backend)

    def failures(self, built: BuiltProgram) -> Iterator[ProgramObservation]:
        outcome, check = built.run(self.backend), replace(self, graph=built.graph)
        for each in built.compare(self.backend, outcome).differences:
            program = built.program(self.backend)
            yield ProgramObservation(check, built.graph, each.failure, program, outcome, built, self.backend, each)

    def examine(self, input: Graph, conditions: Conditions) -> Iterable[ProgramObservation]:
        built = self.build(input)
        return self.failures(built) if built else ()

    def shows_symptom(self, seen: ProgramObservation) -> bool:
        """A wrong input may shrink to a wrong result, but not the reverse. In a compiler that loses writes to its
        inputs, every program with a write would otherwise shrink to that one defect."""
        symptom = symptom_class(seen.failure)
        return is_same_symptom(symptom, self.symptom) or (self.symptom, symptom) == ("input", "value")

    def order(self, candidate: Candidate) -> tuple[Any, ...]:
        return self.library.dialect.compilers.index(self.backend), len(self.graph.statements)

    def _is_slow(self) -> bool:
        return is_slow(self.library) and self.backend == self.library.dialect.compilers[-1]

    def recognise(
        self, candidate: Candidate, seen: ProgramObservation | None, history: History[ProgramObservation]
    ) -> _Defect | None:
        """With a slow compiler, a program joins a defect if its failure depends on all the operations of a minimal
        example."""
        if seen is None or not self._is_slow():
            return None
        own = _operations(seen.graph._replace(outputs=tuple(seen.failing)).pruned().statements.values())
        for earlier, example, defect in history.shrunk:
            is_alike = (
                earlier.bucket[2:] == candidate.bucket[2:] and example.graph.is_backward <= seen.graph.is_backward
            )
            if (
                is_alike
                and example.variation in ("", seen.variation)
                and _operations(example.essential.values()) <= own
            ):
                return defect
        return None

    def shrinking(self, start: ProgramObservation) -> Shrinking[ProgramObservation]:
        attempts = _SLOW_COMPILES if self._is_slow() else _QUICK_COMPILES
        return _ProgramShrinking(start, Budget(attempts, crashes=8, hangs=3), self._is_slow())

    def _is_convention(self, seen: ProgramObservation) -> bool:
        """Tell whether one call's compiled answer is right too, by a rule of its operation."""
        ((at, statement),) = seen.graph.statements.items()
        effect = seen.built.builder.effects[0][at]
        if (
            seen.failure.symptom != "value"
            or seen.graph.is_backward
            or list(effect.outputs) != list(seen.graph.outputs)
        ):
            return False
        values = seen.outcome.values[: len(effect.outputs)]
        arrays = (np.moveaxis(each.array(), -1, 1) if statement.is_channels_last else each.array() for each in values)
        answer = Answer(tuple(arrays), tuple(each.dtype for each in values))
        names = statement.binding.api.known_as if statement.binding else (statement.api,)
        return {each.verdict for each in judge(effect.expectation, answer, names)} == {"convention"}

    def confirm(
        self, candidate: Candidate, start: ProgramObservation, smallest: ProgramObservation
    ) -> ProgramObservation | Dropped:
        if smallest.is_one_call and self._is_convention(smallest):
            return Dropped("a convention of the one call allows both answers")
        self.shrunk.add(self.identity(smallest))
        return smallest

    def identity(self, seen: ProgramObservation) -> Identity:
        kind: Kind = "program" if not seen.is_one_call else "crash" if seen.has_died else "compiled"
        return Identity(self.library.name, seen.subject, kind, seen.failure_class)

    def merit(self, seen: ProgramObservation, identity: Identity) -> tuple[Any, ...]:
        return len(seen.graph.statements), len(self.printed(seen.program))

    def _by_backend(self, seen: ProgramObservation) -> dict[str, str]:
        """Say of each of the library's compilers whether it fails on the minimal program."""

        def result(backend: str) -> str:
            outcome = seen.outcome if backend == self.backend else seen.built.run(backend)
            if seen.built.compare(backend, outcome).differences:
                return "fails"
            return "passes" if outcome.status == "ok" else "refuses"

        if (key := _fingerprint(seen.graph)) not in self._backends:
            self._backends[key] = {each: result(each) for each in self.library.dialect.compilers}
        return self._backends[key]

    def explain(self, seen: ProgramObservation, identity: Identity) -> Explanation:
        return wording.explanation(seen, self.library.dialect, self._by_backend(seen))

    def traits(self, seen: ProgramObservation) -> set[str]:
        return super().traits(seen) | {SELF_CONTRADICTION}

    def assertions(self, seen: ProgramObservation) -> list[str]:
        return script.assertions(seen, self.library.dialect, self.script_seconds())

    def printed(self, program: Program) -> str:
        return script.printed_function(program, self.library.dialect)

    def script_seconds(self) -> float:
        return COMPILE_SECONDS

    def fields(self, seen: ProgramObservation, defect: _Defect) -> dict[str, Any]:
        """The members' programs are whole, so only the minimal ones say which APIs and operations are involved."""
        minimal = [seen, *defect.ranked]
        expected, actual = wording.answers(seen)
        return {
            "apis": list(dict.fromkeys(name for each in minimal for name in each.check.names)),
            "operations": sorted({one.operation.name for each in minimal for one in each.graph.statements.values()}),
            "expected": expected,
            "actual": actual,
            "backends": self._by_backend(seen),
            "statements": len(seen.graph.statements),
        }
