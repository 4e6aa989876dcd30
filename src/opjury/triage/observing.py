"""Runs a case again on a live worker, and judges it with the confirming reference."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from opjury.calls import Call, Outcome
from opjury.catalog.cases import Case
from opjury.catalog.operation import Operation
from opjury.crashes.oracle import MEMORY_SIGNALS, REPEATS, Signature, is_same_symptom, signature_of
from opjury.differential.screening import death, hang_seconds
from opjury.matching.binding import Binding
from opjury.modes.compiling import COMPILE_SECONDS
from opjury.modes.differentiating import Differentiation
from opjury.modes.verdicts import Rejection
from opjury.oracles.agreement import difference, inconsistency
from opjury.oracles.expectation import Expectation
from opjury.oracles.failures import Failure
from opjury.oracles.judge import judge
from opjury.runtime.client import Pool


class Observation(NamedTuple):
    """`beside` is the other library's outcome in a disagreement, and the twin's in an inconsistency. `call` is set
    only if it has a mode."""

    case: Case
    failure: Failure
    outcome: Outcome
    expectation: Expectation
    beside: Outcome | None = None
    call: Call | None = None
    derivative: tuple[Differentiation, Rejection] | None = None

    @property
    def mode(self) -> str:
        return self.call.mode.name if self.call and self.call.mode else ""

    @property
    def signature(self) -> Signature:
        """Of a crash or a hang. Anything else has only its symptom."""
        return signature_of(self.outcome) or Signature(self.failure.symptom)


@lru_cache(maxsize=1)
def _known_expectations(operation: Operation) -> dict[tuple[bytes, bool], Expectation]:
    """Candidates come in the order of their operations, so only the current one's are kept."""
    return {}


def known_expectation(case: Case, confirm: bool) -> Expectation:
    """An operation's APIs mostly fail on the same inputs, and mpmath takes up to seconds for each."""
    operation = case.structure.operation
    known, key = _known_expectations(operation), (case.fingerprint, confirm)
    if key not in known:
        known[key] = Expectation(operation, case.inputs, confirm)
    return known[key]


@dataclass(frozen=True)
class Subject:
    """An API that is suspected of one symptom. For a disagreement, `other` is the API that it differs from."""

    binding: Binding
    symptom: str
    pool: Pool
    other: Binding | None = None
    absolute: float | None = None

    @property
    def bindings(self) -> list[Binding]:
        return [self.binding, self.other] if self.other else [self.binding]

    @property
    def compiles(self) -> int | None:
        """How many signatures a minimiser may try, where each has to be compiled."""
        return (
            16
            if any(self.pool.environments[each.api.library].settings.max_signatures for each in self.bindings)
            else None
        )

    def run(self, binding: Binding, case: Case, fresh: bool = False, seconds: float | None = None) -> Outcome:
        return self.pool[binding.api.library].run([binding.call(case)], fresh=fresh, seconds=seconds)[0]

    def _run_alone(self, case: Case, seconds: float | None) -> Outcome:
        """A call can damage memory and return, and an innocent one die of it. So it gets a process to itself."""
        worker, calls = self.pool[self.binding.api.library], [self.binding.call(case)] * REPEATS
        outcomes = worker.run_until_death(calls, fresh=True, seconds=seconds)
        return next((each for each in outcomes if each.status == "crash"), outcomes[0])

    def is_right_on_cpu_alone(self, seen: Observation) -> bool:
        """Whether the failure was on a GPU, and the same build answers the same call rightly without one."""
        library = self.binding.api.library
        if self.pool.environments[library].device != "cuda" or self.other or seen.failure.verdict == "convention":
            return False
        call = seen.call or self.binding.call(seen.case)
        (outcome,) = self.pool.on_cpu[library].run([call], seconds=COMPILE_SECONDS)
        return outcome.status == "ok" and replace(self, pool=self.pool.on_cpu).observe(seen.case) is None

    def observe(
        self, case: Case, *, confirm: bool = True, fresh: bool = False, seconds: float | None = None
    ) -> Observation | None:
        """None unless the case shows the symptom. Of several elements that do, the worst verdict is taken."""
        if not all(binding.accepts(case) for binding in self.bindings):
            return None
        binding = self.binding
        if self.symptom == "hang" and not fresh:
            seconds = hang_seconds(case)
        alone = self.symptom in MEMORY_SIGNALS
        outcome = self._run_alone(case, seconds) if alone else self.run(binding, case, fresh, seconds)
        expectation = known_expectation(case, confirm and outcome.status == "ok")
        beside = None
        failures: list[Failure | None] = []
        if outcome.status != "ok":
            failures = [death(outcome, case)]
        elif self.other:
            beside = self.run(self.other, case, fresh, seconds)
            if beside.status == "ok":
                answers = (binding.answer(outcome, case), self.other.answer(beside, case))
                names = binding.api.known_as + self.other.api.known_as
                failures = [difference(expectation, answers, names, self.absolute)]
        elif self.symptom != "inconsistent":
            failures = [*judge(expectation, binding.answer(outcome, case), binding.api.known_as)]
        elif case.twin and (beside := self.run(binding, case.twin, False, seconds)).status == "ok":
            twin_answer = binding.answer(beside, case.twin)
            failures = [inconsistency(expectation, binding.answer(outcome, case), twin_answer, binding.api.known_as)]
        shown = [failure for failure in failures if failure and is_same_symptom(failure.symptom, self.symptom)]
        if not shown:
            return None
        return Observation(case, max(shown, key=lambda each: each.verdict == "wrong"), outcome, expectation, beside)
