"""Runs one built program eagerly and with a compiler, and says how it fails."""

import re
from functools import cached_property

from opjury.calls import Outcome, Program
from opjury.checks.compiled.compiler import compile_limit
from opjury.checks.program.verdicts import Comparison, Difference, Judge
from opjury.generate.programs.builder import Builder, located
from opjury.generate.programs.graph import Graph
from opjury.matching.discovery import Discovery
from opjury.oracles.exceptions import is_compiler_fault, symptom_of, text_of
from opjury.oracles.failures import Failure, assertion_in
from opjury.runtime.client import Worker

# What torch puts around an exception, which would leave no room for its own words.
_WRAPPING = re.compile(r"^BackendCompilerFailed: .*? raised: | (Set TORCHDYNAMO_VERBOSE|Explanation:|Command:).*")


def _raises(outcome: Outcome) -> Failure:
    """Its symptom has no digit and no shape, since those and the names of nodes change as a program is shrunk."""
    text = _WRAPPING.sub("", text_of(outcome))
    symptom = symptom_of(outcome._replace(detail=re.sub(r"\d+(, \d+)*", "N", text)))
    return Failure("raises", symptom, "ordinary", expected="a result", actual=text)


class BuiltProgram:
    """A graph, with the builder that has run each of its statements."""

    def __init__(self, graph: Graph, builder: Builder, library: Discovery, worker: Worker) -> None:
        self.graph, self.builder, self._library, self._worker = graph, builder, library, worker

    def program(self, backend: str = "") -> Program:
        return self.builder.program(self.graph, backend)

    def run(self, backend: str = "") -> Outcome:
        return self._worker.run([self.program(backend)], seconds=compile_limit(self._library))[0]

    @cached_property
    def eager(self) -> Outcome:
        """The outcome without a compiler. Each statement has run, but a backward pass may still be refused."""
        return self.run()

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.graph, self.builder, self._library.dialect, located(self.eager))

    def _fault(self, backend: str, outcome: Outcome) -> Failure | None:
        """Return the failure of a compiler that gave no result, or None if it has merely refused or taken too long."""
        if outcome.status == "crash" or assertion_in(outcome):
            return Failure("crash", "internal assertion" if assertion_in(outcome) else outcome.detail, "ordinary")
        pattern = "|".join(filter(None, (self._library.internal_errors, self._library.dialect.faults.get(backend))))
        if outcome.status == "error" and is_compiler_fault(outcome, pattern):
            return _raises(outcome)
        return None

    def compare(self, backend: str, outcome: Outcome) -> Comparison:
        """Judge what a compiler gave."""
        if outcome.status == "ok":
            return self.judge.compare(located(outcome))
        fault = self._fault(backend, outcome)
        return Comparison([Difference(self.graph.calls - 1, fault)] if fault else [], 0)


def symptom_class(failure: Failure) -> str:
    """Name what must stay the same while a program is shrunk. A wrong shape often shrinks to a wrong value."""
    return "value" if failure.symptom == "shape" else failure.symptom
