"""What the state check and the sampler check share. Their inputs print themselves as one snippet of Python, and name
their `features`. A defect is known by the features that are left in its smallest input."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

from opjury.calls import Outcome, Program, Snippet
from opjury.calls.printing import indented
from opjury.checks.assertions import assert_survives
from opjury.checks.protocol import (
    Candidate,
    Check,
    Conditions,
    Defect,
    Dropped,
    Explanation,
    History,
    Identity,
    Observation,
    Shrinking,
)
from opjury.checks.traits import ACCIDENT, SEVERAL_CONDITIONS, holding, of_dtype
from opjury.matching.discovery import Discovery
from opjury.oracles.exceptions import is_accident, says_unsupported, symptom_of, text_of
from opjury.oracles.failures import Bucket, Failure
from opjury.store.findings import Kind


def is_refusal(outcome: Outcome) -> bool:
    """Tell whether an exception says that something is unsupported, or that this release lacks a name."""
    return says_unsupported(outcome) or outcome.detail.startswith(("AttributeError: module", "ModuleNotFoundError"))


@dataclass(frozen=True)
class SnippetObservation(Observation):
    """`evidence` is what its check needs in order to explain the failure."""

    evidence: Any = None


class Trial(NamedTuple):
    """What came of one input. `is_undecided` says that it returned, and that nearly any answer would have passed."""

    outcome: Outcome
    failures: Sequence[SnippetObservation] = ()
    is_undecided: bool = False


@dataclass
class ApiTally:
    """What came of one API's inputs. `obstacle` says why it could not be tested at all."""

    outcomes: Counter[str] = field(default_factory=Counter)
    refusals: Counter[str] = field(default_factory=Counter)
    dtypes: set[str] = field(default_factory=set)
    candidates: list[Candidate] = field(default_factory=list)
    obstacle: str = ""


@dataclass
class SnippetShrinking(Shrinking[SnippetObservation]):
    def fingerprint(self, input: Any) -> Hashable:
        return input.source(self.start.check.library.dialect)


_Defect = Defect[SnippetObservation]


@dataclass(frozen=True)
class SnippetCheck(Check[SnippetObservation]):
    """`input` is the one that it was made for, which says what API it is about."""

    kind: ClassVar[Kind]
    tested: Discovery
    input: Any

    @abstractmethod
    def judge(self, input: Any, outcome: Outcome, conditions: Conditions) -> Trial:
        """Judge an input that has returned or raised."""

    @abstractmethod
    def subject(self, input: Any) -> str:
        """Name what a defect belongs to, given its smallest input."""

    @abstractmethod
    def described(self, input: Any) -> str:
        """Describe an input for a title, as the subject of a sentence."""

    @abstractmethod
    def explain_result(self, seen: SnippetObservation) -> Explanation: ...

    @abstractmethod
    def assert_result(self, seen: SnippetObservation) -> list[str]: ...

    @property
    def library(self) -> Discovery:
        return self.tested

    @property
    def names(self) -> Sequence[str]:
        return list(self.input.apis)

    @property
    def operation(self) -> str:
        return str(self.input.record.name)

    def seconds_for(self, input: Any) -> float:
        """A snippet makes many calls, so it gets more time than one."""
        return self.patience

    def script_seconds(self) -> float:
        return max(self.patience, self.seconds_for(self.input))

    def lower(self, input: Any) -> Program:
        return Program((Snippet(input.source(self.library.dialect)),))

    def printed(self, program: Program) -> str:
        assert isinstance(program.body[0], Snippet)
        return program.body[0].source

    def lines(self, input: Any) -> list[str]:
        return self.printed(self.lower(input)).splitlines()

    def run(self, input: Any, conditions: Conditions) -> Outcome:
        seconds = conditions.seconds or self.seconds_for(input)
        return self.worker.run([self.lower(input)], fresh=conditions.fresh, seconds=seconds)[0]

    def failed(self, input: Any, failure: Failure, outcome: Outcome, evidence: Any = None) -> SnippetObservation:
        check = replace(self, input=input, symptom=failure.symptom)
        return SnippetObservation(check, input, failure, self.lower(input), outcome, evidence)

    def raised(self, input: Any, outcome: Outcome) -> Trial:
        failure = Failure("raises", symptom_of(outcome), "ordinary", expected="a result", actual=text_of(outcome))
        return Trial(outcome, [self.failed(input, failure, outcome)])

    def trial(self, input: Any, conditions: Conditions) -> Trial:
        outcome = self.run(input, conditions)
        if outcome.status in ("crash", "hang"):
            symptom = "hang" if outcome.status == "hang" else outcome.detail
            return Trial(
                outcome, [self.failed(input, Failure(outcome.status, symptom, "ordinary", actual=symptom), outcome)]
            )
        return self.judge(input, outcome, conditions)

    def examine(self, input: Any, conditions: Conditions) -> Iterable[SnippetObservation]:
        return self.trial(input, conditions).failures

    def screen(self, inputs: Iterable[Any]) -> ApiTally:
        """Try an API's inputs. If it refuses the first, which is the plainest, the record does not fit it."""
        tally, hangs = ApiTally(), list[frozenset[str]]()
        for number, input in enumerate(inputs):
            if any(each <= input.features for each in hangs):  # each would take a whole time limit
                tally.outcomes["skipped after a hang"] += 1
                continue
            outcome, failures, is_undecided = self.trial(input, Conditions(precise=False))
            if not number and outcome.status in ("error", "out_of_memory"):
                return ApiTally(obstacle=f"it raises on its plainest use: {text_of(outcome)}")
            if failures or outcome.status == "ok":
                tally.outcomes["failed" if failures else "undecided" if is_undecided else "right"] += 1
                tally.dtypes.add(input.dtype)
            else:
                tally.outcomes["refused"] += 1
                tally.refusals[symptom_of(outcome)] += 1
            hangs += [input.features] if outcome.status == "hang" else []
            for each in failures:
                bucket = Bucket(input.apis[0], input.dtype, *each.failure[:3])
                tally.candidates.append(Candidate(each.check, bucket, [each.input]))
        return tally

    def order(self, candidate: Candidate) -> tuple[Any, ...]:
        return len(candidate.inputs[0].features), candidate.bucket

    @abstractmethod
    def is_alike(self, known: Failure, failure: Failure, input: Any) -> bool:
        """Tell whether an input's failure may have the cause of a known one."""

    def _explains(self, defect: _Defect, input: Any, failure: Failure) -> bool:
        """Tell whether a defect of the input's API needs nothing that the input lacks, and shows alike."""
        own = (each for each in defect.examples if each.input.apis[0] == input.apis[0])
        return any(
            self.is_alike(each.failure, failure, input) and each.input.features <= input.features for each in own
        )

    def recognise(
        self, candidate: Candidate, seen: SnippetObservation | None, history: History[SnippetObservation]
    ) -> _Defect | Dropped | None:
        failure = Failure(*candidate.bucket[2:5])
        return next((each for _, _, each in history.shrunk if self._explains(each, candidate.inputs[0], failure)), None)

    def confirm(
        self, candidate: Candidate, start: SnippetObservation, smallest: SnippetObservation
    ) -> SnippetObservation | Dropped:
        if not smallest.has_died:
            return smallest
        again = smallest.check.observe(smallest.input, fresh=True, seconds=self.script_seconds())
        return again or Dropped("slow, or not in a fresh process", is_unconfirmed=smallest.failure.verdict == "crash")

    def cause_of(self, defect: _Defect, defects: Mapping[Identity, _Defect]) -> _Defect | None:
        others = (each for each in defects.values() if each is not defect)
        return next(
            (each for each in others if all(self._explains(each, x.input, x.failure) for x in defect.examples)), None
        )

    def identity(self, seen: SnippetObservation) -> Identity:
        failure_class = ", ".join([seen.failure.symptom, *sorted(seen.input.features)])
        return Identity(self.library.name, self.subject(seen.input), self.kind, failure_class)

    def merit(self, seen: SnippetObservation, identity: Identity) -> tuple[Any, ...]:
        return (len(self.printed(seen.program)),)

    def explain(self, seen: SnippetObservation, identity: Identity) -> Explanation:
        what, failure = self.described(seen.input), seen.failure
        valid = "Its options and data are valid."
        if failure.verdict == "raises":
            return Explanation(f"{what} raises {failure.actual.partition(':')[0]}", valid)
        if seen.has_died:
            ending = "does not return" if failure.verdict == "hang" else f"dies of {failure.symptom}"
            return Explanation(f"{what} {ending}", valid)
        return self.explain_result(seen)

    def assertions(self, seen: SnippetObservation) -> list[str]:
        *statements, last = self.lines(seen.input)
        if seen.has_died:
            return assert_survives(statements, last, seen.failure.symptom, self.patience, "")
        if seen.failure.verdict == "raises":
            failing = '    raise AssertionError("valid input is refused") from error'
            return ["try:", *indented([*statements, last]), "except Exception as error:", failing]
        return self.assert_result(seen)

    def traits(self, seen: SnippetObservation) -> set[str]:
        features = seen.input.features - {"half precision"}
        holds = {
            ACCIDENT: seen.failure.verdict == "raises" and is_accident(seen.outcome),
            SEVERAL_CONDITIONS: len(features) > 1,
        }
        return of_dtype(seen.input.dtype) | holding(holds)

    def fields(self, seen: SnippetObservation, defect: _Defect) -> dict[str, Any]:
        """A member may have failed for a schedule inside it, so only the smallest inputs say who is involved."""
        smallest = [seen, *defect.ranked]
        return {
            "apis": list(dict.fromkeys(api for each in smallest for api in each.input.apis)),
            "operations": sorted({each.input.record.name for each in smallest}),
            "dtypes": list(dict.fromkeys(each.input.dtype for each in smallest)),
        }
