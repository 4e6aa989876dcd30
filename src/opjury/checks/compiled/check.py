"""Runs one case (input) both compiled and eagerly. `screening.py` does the same for many cases at once.
`checks/protocol.py` and `checks/cases/check.py` define the hooks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from opjury.catalog.cases import Case
from opjury.checks.cases.observation import CaseObservation, known_expectation
from opjury.checks.cases.tally import Tally, death
from opjury.checks.compiled.screening import Compiler, compiled_form, judge_compiled
from opjury.checks.protocol import Budget, Conditions, Context, Explanation, Identity
from opjury.checks.value.check import ValueCheck
from opjury.config import Compiled
from opjury.matching.binding import Binding
from opjury.matching.discovery import Discovery
from opjury.runtime.client import COMPILE_SECONDS


@dataclass(frozen=True)
class CompiledCheck(ValueCheck):
    """Holds an API's compiled result to the reference, wherever its eager (uncompiled) result is right."""

    name = "compiled"
    kind = "compiled"
    budget = "compiled"

    @classmethod
    def screen(cls, context: Context, library: Discovery, groups: Sequence[Sequence[Binding]]) -> list[Tally]:
        budget = context.settings.budget_of(library.name, cls.kind)
        assert isinstance(budget, Compiled)
        compiler = Compiler(library, context.pool[library.name], context.settings.seed, budget)
        tallies = list(map(compiler.submit, groups))
        compiler.finish()
        return tallies

    def warm_up(self) -> None:
        self.worker.ask("warm_compiler")

    def examine(self, input: Case, conditions: Conditions) -> Iterator[CaseObservation]:
        case, eager = input, self.run(input, conditions._replace(fresh=False))
        if eager.status != "ok" or (program := compiled_form(self.lower(case))) is None:
            return
        (outcome,) = self.worker.run([program], fresh=conditions.fresh, seconds=COMPILE_SECONDS)
        failed = partial(self.failed, case, outcome=outcome, conditions=conditions, program=program)
        if outcome.status == "ok":
            expectation = known_expectation(case, conditions.precise)
            yield from map(failed, judge_compiled(self.binding, case, expectation, eager, outcome))
        elif failure := death(outcome, case):
            yield failed(failure)

    def explain(self, seen: CaseObservation, identity: Identity) -> Explanation:
        found = super().explain(seen, identity)
        is_plain = not seen.has_died and seen.failure.symptom != "dtype"
        return found.adding("Run eagerly, the same call gives the right answer.") if is_plain else found

    def max_compiles(self) -> int | None:
        return 3

    def shrinking_budget(self, start: CaseObservation) -> Budget:
        return Budget(crashes=3)  # after a crash the compiler starts again, which takes seconds

    def script_seconds(self) -> float:
        return COMPILE_SECONDS
