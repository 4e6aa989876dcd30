"""Runs one case (input) both compiled and eagerly. `screening.py` does the same for many cases at once.
`checks/protocol.py` and `checks/cases/check.py` define the hooks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from opjury.calls import Outcome, Program
from opjury.catalog.cases import Case
from opjury.checks.cases.check import CaseCheck
from opjury.checks.cases.observation import CaseObservation, Promise, known_expectation
from opjury.checks.cases.tally import Tally, death
from opjury.checks.cases.variants import judge_variant
from opjury.checks.compiled.compiler import compiled_form
from opjury.checks.compiled.screening import CompiledScreening
from opjury.checks.gradient.check import GradientCheck
from opjury.checks.gradient.differentiating import Differentiation, through_compiler
from opjury.checks.gradient.wording import derivative_explanation
from opjury.checks.protocol import Budget, Conditions, Context, Explanation, Identity
from opjury.checks.traits import SELF_CONTRADICTION
from opjury.checks.value.check import ValueCheck
from opjury.config import Compiled
from opjury.matching.binding import Binding
from opjury.matching.discovery import Discovery
from opjury.oracles.exceptions import is_compiler_fault
from opjury.oracles.failures import Bucket
from opjury.runtime.client import COMPILE_SECONDS
from opjury.store.findings import Kind


@dataclass(frozen=True)
class _Compiling(ValueCheck):
    """What the checks of compiled values and of compiled gradients share."""

    kind: ClassVar[Kind] = "compiled"

    def warm_up(self) -> None:
        self.worker.ask("warm_compiler")

    def promise(self, case: Case, raised: Outcome) -> Promise | None:
        reason = "Run eagerly, the same call returns. The exception comes from inside the compiler, and is no refusal."
        is_fault = is_compiler_fault(raised, self.library.internal_errors)
        return Promise(self.lower(case), "compiler", reason) if is_fault else None

    def max_compiles(self) -> int | None:
        return 3

    def script_seconds(self) -> float:
        return COMPILE_SECONDS


@dataclass(frozen=True)
class CompiledCheck(_Compiling):
    """Holds an API's compiled result to the reference, wherever its eager (uncompiled) result is right."""

    name = "compiled"
    budget = "compiled"

    @classmethod
    def screen(cls, context: Context, library: Discovery, groups: Sequence[Sequence[Binding]]) -> list[Tally]:
        budget = context.settings.budget_of(library.name, cls.kind)
        assert isinstance(budget, Compiled)
        compiler = CompiledScreening(library, context.pool[library.name], context.settings.seed, budget)
        tallies = list(map(compiler.submit, groups))
        compiler.finish()
        return tallies

    @classmethod
    def of_bucket(cls, context: Context, binding: Binding, bucket: Bucket) -> CaseCheck:
        if bucket.mode == "reverse":
            return CompiledGradientCheck.of_bucket(context, binding, bucket)
        return cls(context, binding, symptom=bucket.symptom)

    @property
    def manner(self) -> str:
        return ", compiled,"

    def attempt(self, case: Case, conditions: Conditions) -> tuple[Program, Outcome] | None:
        if self.run(case).status != "ok" or (program := compiled_form(self.lower(case))) is None:
            return None
        return program, self.worker.run([program], fresh=conditions.fresh, seconds=COMPILE_SECONDS)[0]

    def examine(self, input: Case, conditions: Conditions) -> Iterator[CaseObservation]:
        if (attempted := self.attempt(input, conditions)) is None:
            return
        program, outcome = attempted
        failed = partial(self.failed, input, outcome=outcome, conditions=conditions, program=program)
        if outcome.status == "ok":
            expectation = known_expectation(input, conditions.precise)
            yield from map(failed, judge_variant(self.binding, input, expectation, self.run(input), outcome))
        elif failure := death(outcome, input):
            yield failed(failure)

    def explain(self, seen: CaseObservation, identity: Identity) -> Explanation:
        found = super().explain(seen, identity)
        is_plain = not seen.has_died and seen.failure.symptom != "dtype"
        return (
            found.adding("Run eagerly, the same call gives the right answer.", SELF_CONTRADICTION)
            if is_plain
            else found
        )

    def shrinking_budget(self, start: CaseObservation) -> Budget:
        return Budget(crashes=3)  # after a crash the compiler starts again, which takes seconds


@dataclass(frozen=True)
class CompiledGradientCheck(_Compiling, GradientCheck):
    """Holds the gradient of a compiled API to the reference's, wherever its eager gradient is right."""

    @property
    def manner(self) -> str:
        return ", compiled and differentiated,"

    @property
    def _eager(self) -> GradientCheck:
        return GradientCheck(self.context, self.binding, self.mode, self.target)

    def run_derivative(self, made: Differentiation, conditions: Conditions) -> tuple[Differentiation, Outcome] | None:
        program = through_compiler(made.program)
        if program is None or self.worker.run([made.program])[0].status != "ok":
            return None
        outcome = self.worker.run([program], fresh=conditions.fresh, seconds=COMPILE_SECONDS)[0]
        return made._replace(program=program), outcome

    def observe(self, input: Case, **conditions: Any) -> CaseObservation | None:
        seen = super().observe(input, **conditions)
        if seen is None or seen.derivative is None:
            return seen
        # Only where the eager gradient is right in the same element is the compiler to blame.
        is_right = self._eager.is_right(
            input.element(seen.failure.element) if seen.derivative.made.lines.pointwise else input
        )
        return seen if is_right and seen.failure.verdict == "wrong" else None

    def explain(self, seen: CaseObservation, identity: Identity) -> Explanation:
        if seen.derivative is None:
            return super().explain(seen, identity)
        found = derivative_explanation(seen, seen.derivative, ", compiled,")
        return found.adding("Run eagerly, the same call has the right gradient.", SELF_CONTRADICTION)

    def failure_class(self, seen: CaseObservation) -> str:
        return f"gradient/{super().failure_class(seen)}"

    def likely_causes(self, seen: CaseObservation) -> list[str]:
        return []

    def subject(self, seen: CaseObservation) -> str:
        return self.binding.operation.root

    def links(self, bucket: Bucket) -> list[str]:
        return [self.binding.operation.root]

    def revisit(self, seen: CaseObservation) -> CaseObservation:
        return seen  # a compiler takes long to start in a fresh process, so only the script gets one
