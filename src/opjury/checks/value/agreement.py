"""Compares two libraries' results on a case that no reference decides. A difference blames neither."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from opjury.calls.printing import printed
from opjury.catalog.cases import Case
from opjury.checks.assertions import shown
from opjury.checks.cases.check import CaseCheck, binding_of
from opjury.checks.cases.observation import CaseObservation, known_expectation
from opjury.checks.cases.wording import described_input
from opjury.checks.protocol import Conditions, Context, Defect, Explanation, Identity
from opjury.checks.value.check import ValueCheck
from opjury.matching.binding import Binding
from opjury.oracles.agreement import difference
from opjury.oracles.failures import Bucket


@dataclass(frozen=True)
class AgreementCheck(ValueCheck):
    other: ValueCheck  # runs the API that it is compared with

    name = "agreement"

    @classmethod
    def of_bucket(cls, context: Context, binding: Binding, bucket: Bucket) -> CaseCheck:
        other = ValueCheck(context, binding_of(context, binding.operation, bucket.other))
        return cls(context, binding, other, symptom=bucket.symptom)

    @property
    def names(self) -> Sequence[str]:
        return *super().names, *self.other.names

    def examine(self, input: Case, conditions: Conditions) -> Iterator[CaseObservation]:
        case, first, second = input, self.binding, self.other.binding
        if not second.accepts(case) or (outcome := self.run(case, conditions)).status != "ok":
            return
        if (beside := self.other.run(case, conditions)).status == "ok":
            answers = first.answer(outcome, case), second.answer(beside, case)
            names = first.api.known_as + second.api.known_as
            expectation = known_expectation(case, conditions.precise)
            if failure := difference(expectation, answers, names, self.context.settings.tolerance.fixed):
                yield self.failed(case, failure, outcome, conditions, beside=beside)

    def identity(self, seen: CaseObservation) -> Identity:
        return super().identity(seen)._replace(library="")

    def likeness(self, bucket: Bucket) -> tuple[str, ...]:
        return super().likeness(bucket)[1:]

    def max_compiles(self) -> int | None:
        return super().max_compiles() or self.other.max_compiles()

    def explain(self, seen: CaseObservation, identity: Identity) -> Explanation:
        first, second = (each.label(seen.case) for each in (self.binding, self.other.binding))
        actual, expected = (shown(each, seen.result_dtype) for each in (seen.failure.actual, seen.failure.expected))
        title = f"{first} gives {actual} and {second} gives {expected} for {described_input(seen)}"
        why = "Neither a reference nor a standard decides this input, so no library is blamed."
        if self.context.settings.tolerance.fixed and seen.expectation.decides_everything:
            why = "They differ by more than the absolute tolerance, but the reference blames neither."
        return Explanation(title, why)

    def assertions(self, seen: CaseObservation) -> list[str]:
        return []

    def fields(self, seen: CaseObservation, defect: Defect[CaseObservation]) -> dict[str, Any]:
        calls = (printed(each.lower(seen.case), each.library.dialect) for each in (self, self.other))
        return super().fields(seen, defect) | {"call": "\n".join(calls)}
