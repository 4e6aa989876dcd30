"""Triages an exception that another check has met. It is a defect only if that check finds a `Promise` of a result.
`checks/protocol.py` and `checks/cases/check.py` define the hooks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

from opjury.calls.printing import indented, print_program
from opjury.catalog.cases import Case
from opjury.checks.cases.check import CaseCheck
from opjury.checks.cases.observation import CaseObservation
from opjury.checks.cases.shrinking import CaseShrinking
from opjury.checks.cases.tally import exception
from opjury.checks.cases.wording import described_input, with_reach
from opjury.checks.protocol import (
    Budget,
    Candidate,
    Conditions,
    Defect,
    Dropped,
    Explanation,
    History,
    Identity,
    Shrinking,
)
from opjury.checks.traits import ACCIDENT, LIMITATION, holding
from opjury.oracles.exceptions import is_accident, says_unsupported

_REFUSAL = Dropped("refuses an input that nothing promises")
_MAX_COMPILES = 4


@dataclass(frozen=True)
class RaisesCheck(CaseCheck):
    """`met_by` is the check that met the exception, which says how to run a case."""

    met_by: CaseCheck

    @classmethod
    def taking(cls, candidate: Candidate) -> Candidate:
        met_by = cast(CaseCheck, candidate.check)
        return replace(candidate, check=cls(met_by.context, met_by.binding, met_by, symptom=met_by.symptom))

    @property
    def _inner(self) -> CaseCheck:
        """`met_by`, on this check's API and device, which triage may have replaced."""
        return replace(self.met_by, context=self.context, binding=self.binding)

    @property
    def form_name(self) -> str:
        return self.met_by.form_name

    def warm_up(self) -> None:
        self._inner.warm_up()

    def examine(self, input: Case, conditions: Conditions) -> Iterator[CaseObservation]:
        if attempted := self._inner.attempt(input, conditions):
            program, outcome = attempted
            failure = exception(outcome, input)
            if failure and failure.symptom == self.symptom and (promise := self._inner.promise(input, outcome)):
                yield self.failed(input, failure, outcome, conditions, program=program, promise=promise)

    def recognise(
        self, candidate: Candidate, seen: CaseObservation | None, history: History[CaseObservation]
    ) -> Defect[CaseObservation] | None:
        """Join the defect of an earlier API of the operation that raised the same."""
        alike = (defect for _, example, defect in history.shrunk if seen and example.failure.symptom == self.symptom)
        return next((defect for defect in alike if seen and defect.identity == self.identity(seen)), None)

    def reproduce(self, candidate: Candidate) -> CaseObservation | Dropped:
        return self.observe(candidate.inputs[0]) or _REFUSAL

    def shrinking(self, start: CaseObservation) -> Shrinking[CaseObservation]:
        return CaseShrinking(start, Budget(attempts=40, crashes=3), self._inner.max_compiles() and _MAX_COMPILES)

    def confirm(self, candidate: Candidate, start: CaseObservation, smallest: CaseObservation) -> CaseObservation:
        return smallest

    def failure_class(self, seen: CaseObservation) -> str:
        assert seen.promise is not None
        return f"raises/{seen.promise.cause}"

    def identity(self, seen: CaseObservation) -> Identity:
        return Identity(self.library.name, self.subject(seen), self._inner.kind, self.failure_class(seen))

    def revisit(self, seen: CaseObservation) -> CaseObservation:
        return seen  # the script gets a fresh process

    def script_seconds(self) -> float:
        return self._inner.script_seconds()

    def explain(self, seen: CaseObservation, identity: Identity) -> Explanation:
        assert seen.promise is not None
        name, error = self.binding.label(seen.case) + self._inner.manner, seen.outcome.detail.partition(":")[0]
        title = f"{name} raises {error} for {described_input(seen)}"
        # The promise has already named a setting that works.
        shapes = tuple(each for each in seen.contrasts if each.is_shape)
        return with_reach(
            Explanation(title, f"The call is valid. {seen.promise.reason}"), replace(seen, contrasts=shapes)
        )

    def traits(self, seen: CaseObservation) -> set[str]:
        holds = {ACCIDENT: is_accident(seen.outcome), LIMITATION: says_unsupported(seen.outcome)}
        return super().traits(seen) | holding(holds)

    def assertions(self, seen: CaseObservation) -> list[str]:
        assert seen.promise is not None
        before, working = print_program(seen.promise.working, self.library.dialect, "p")
        statements, call = print_program(seen.program, self.library.dialect)
        attempt = indented([*statements, f"print({call})"])
        handling = ["except Exception as error:", '    raise AssertionError("the input is valid") from error']
        return [*before, f"works = {working}", "", "try:", *attempt, *handling]
