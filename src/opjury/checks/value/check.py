"""Compares an API's result on one case (input) with the reference's. `screening.py` does that for many cases at once.
`checks/protocol.py` and `checks/cases/check.py` define the hooks, and `classes.py` the classes of failure."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from opjury.calls import Outcome
from opjury.catalog.cases import Case
from opjury.checks.cases.check import CaseCheck
from opjury.checks.cases.observation import CaseObservation, Promise, known_expectation
from opjury.checks.cases.shrinking import CaseShrinking
from opjury.checks.cases.tally import death
from opjury.checks.cases.wording import with_reach
from opjury.checks.protocol import (
    Budget,
    Candidate,
    Conditions,
    Context,
    Defect,
    Dropped,
    Explanation,
    History,
    Identity,
    Shrinking,
)
from opjury.checks.raises.promises import plain_promise
from opjury.checks.traits import SELF_CONTRADICTION
from opjury.checks.value.classes import (
    NARROWED,
    NON_FINITE_CRASH,
    failure_class,
    finite_crash_class,
    is_consequence,
    likely_causes,
)
from opjury.checks.value.wording import explanation
from opjury.generate.sweep import hang_seconds
from opjury.matching.binding import Binding
from opjury.oracles import dtypes
from opjury.oracles.agreement import inconsistency
from opjury.oracles.crash_signatures import MEMORY_SIGNALS, REPEATS
from opjury.oracles.failures import GROSS_SYMPTOMS, Bucket
from opjury.oracles.judge import judge
from opjury.store.findings import DEFECTS

# Slowness on more elements than this is not called a hang.
MAX_HANG_ELEMENTS = 64
_SLOW_WHEN_LARGE = Dropped("slow only on a large input")
_Defect = Defect[CaseObservation]


@dataclass(frozen=True)
class ValueCheck(CaseCheck):
    name = "value"

    @classmethod
    def of_bucket(cls, context: Context, binding: Binding, bucket: Bucket) -> CaseCheck:
        return (HangCheck if bucket.verdict == "hang" else cls)(context, binding, symptom=bucket.symptom)

    def _run_alone(self, case: Case, seconds: float | None) -> Outcome:
        """Repeat a call in a process of its own. A call can damage memory and return, so that a later one dies."""
        outcomes = self.worker.run_until_death([self.binding.call(case)] * REPEATS, fresh=True, seconds=seconds)
        return next((each for each in outcomes if each.status == "crash"), outcomes[0])

    def examine(self, input: Case, conditions: Conditions) -> Iterator[CaseObservation]:
        case, binding, twin = input, self.binding, input.twin  # the twin has the same values in the plainest form
        alone = self.symptom in MEMORY_SIGNALS
        outcome = self._run_alone(case, conditions.seconds) if alone else self.run(case, conditions)
        if outcome.status != "ok":
            if failure := death(outcome, case):
                yield self.failed(case, failure, outcome, conditions)
            return
        expectation, answer = known_expectation(case, conditions.precise), binding.answer(outcome, case)
        if self.symptom != "inconsistent":
            for each in judge(expectation, answer, binding.api.known_as):
                yield self.failed(case, each, outcome, conditions)
        elif twin and (beside := self.run(twin, conditions._replace(fresh=False))).status == "ok":
            failure = inconsistency(expectation, answer, binding.answer(beside, twin), binding.api.known_as)
            if failure:
                yield self.failed(case, failure, outcome, conditions, beside=beside)

    def promise(self, case: Case, raised: Outcome) -> Promise | None:
        return plain_promise(self.binding, self.library, case, raised, self.run)

    def shows_symptom(self, seen: CaseObservation) -> bool:
        """Require the very same symptom of a derivative or a compiled run, since that is part of its defect's id."""
        return seen.failure.symptom == self.symptom if seen.mode else super().shows_symptom(seen)

    def explain(self, seen: CaseObservation, identity: Identity) -> Explanation:
        is_narrowed, twin = identity.failure_class == NARROWED, seen.case.twin
        found = explanation(seen, is_narrowed)
        if seen.failure.symptom in GROSS_SYMPTOMS and twin and not seen.mode and not self.observe(twin):
            plainly = "alone" if twin.size < seen.case.size else "in a contiguous tensor"
            sentence = f"The same API gives the right answer for the same values {plainly}."
            found = found.adding(sentence, SELF_CONTRADICTION)._replace(verdict="wrong")
        return found._replace(verdict="inaccurate") if is_narrowed else with_reach(found, seen)

    def failure_class(self, seen: CaseObservation) -> str:
        return failure_class(seen)

    def spans_operations(self, verdict: str, symptom: str) -> bool:
        """Tell whether such failures are one finding for the whole library, as those that a convention explains are."""
        return verdict == "convention"

    def subject(self, seen: CaseObservation) -> str:
        if seen.failure.symptom == "dtype":  # filed by namespace, whose functions share the helper that narrows dtypes
            return (*self.binding.api.mirrors, self.binding.name)[0].rpartition(".")[0]
        return "" if self.spans_operations(seen.failure.verdict, seen.failure.symptom) else super().subject(seen)

    def links(self, bucket: Bucket) -> list[str]:
        if self.spans_operations(bucket.verdict, bucket.symptom):
            return [""]
        return ["any namespace"] if bucket.symptom == "dtype" else super().links(bucket)

    def likeness(self, bucket: Bucket) -> tuple[str, ...]:
        library, operation, *rest = super().likeness(bucket)
        return library, "" if self.spans_operations(bucket.verdict, bucket.symptom) else operation, *rest

    def shrinking(self, start: CaseObservation) -> Shrinking[CaseObservation]:
        if start.failure.verdict not in DEFECTS:  # no library is blamed, so a readable example is enough
            return CaseShrinking(start, Budget(attempts=40, crashes=2), self.max_compiles() and 4)
        return super().shrinking(start)

    def likely_causes(self, seen: CaseObservation) -> list[str]:
        return likely_causes(seen)

    def cause_of(self, defect: _Defect, defects: Mapping[Identity, _Defect]) -> _Defect | None:
        def sibling(its_class: str) -> _Defect | None:
            return defects.get(defect.identity._replace(failure_class=its_class))

        own, seen = defect.identity.failure_class, defect.ranked[0]
        if own.startswith(NON_FINITE_CRASH):  # a NaN is beside the point if finite input dies in the same way
            return sibling(own.replace(NON_FINITE_CRASH, finite_crash_class(seen)))
        causes = filter(None, map(sibling, self.likely_causes(seen)))
        return next((cause for cause in causes if is_consequence(defect, cause)), None)

    def merit(self, seen: CaseObservation, identity: Identity) -> tuple[Any, ...]:
        # Narrowing (computing in a lower precision than the input's) shows best as lost digits on ordinary input.
        return identity.failure_class == NARROWED and seen.failure.trigger != "ordinary", *super().merit(seen, identity)


@dataclass(frozen=True)
class HangCheck(ValueCheck):
    """The value check of a call that did not return. Each try costs a time limit, so it makes as few as it can."""

    def examine(self, input: Case, conditions: Conditions) -> Iterator[CaseObservation]:
        limited = conditions if conditions.fresh else conditions._replace(seconds=hang_seconds(input))
        return super().examine(input, limited)

    def _is_related(self, other: Candidate) -> bool:
        """Tell whether another candidate is a hang of the same operation in the same library."""
        is_same_operation = (other.check.library.name, other.check.operation) == (self.library.name, self.operation)
        return is_same_operation and other.bucket.verdict == "hang"

    def recognise(
        self, candidate: Candidate, seen: CaseObservation | None, history: History[CaseObservation]
    ) -> _Defect | Dropped | None:
        if seen is None:
            slow = (each for each, why in history.dropped if why == _SLOW_WHEN_LARGE and self._is_related(each))
            is_alike = any(each.bucket.trigger == candidate.bucket.trigger for each in slow)
            return Dropped("slow, as another candidate of its kind proved to be") if is_alike else None
        for earlier, example, defect in reversed(history.shrunk):
            if self._is_related(earlier) and dtypes.kind(earlier.bucket.dtype) == dtypes.kind(candidate.bucket.dtype):
                return defect if self.binding.name in defect.apis or self.observe(example.case) else None
        return None

    def reproduce(self, candidate: Candidate) -> CaseObservation | Dropped:
        return self.observe(candidate.inputs[0], precise=False) or Dropped("slow once, and not again")

    def shrinking_budget(self, start: CaseObservation) -> Budget:
        return Budget(attempts=45, hangs=20)

    def confirm(
        self, candidate: Candidate, start: CaseObservation, smallest: CaseObservation
    ) -> CaseObservation | Dropped:
        seen = self.observe(smallest.case) or self.observe(start.case)
        return seen if seen and seen.case.size <= MAX_HANG_ELEMENTS else _SLOW_WHEN_LARGE

    def script_seconds(self) -> float:
        return 1  # `confirm` has just given the call its full time limit
