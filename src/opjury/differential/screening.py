"""Applies the oracles to every execution of a group, and keeps one candidate for each class of failure."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from opjury.calls import Outcome
from opjury.catalog import operations
from opjury.catalog.cases import Case, Structure
from opjury.config import Tolerance
from opjury.matching.binding import Binding
from opjury.matching.discovery import library_of
from opjury.oracles.agreement import difference, inconsistency
from opjury.oracles.expectation import Expectation
from opjury.oracles.failures import Failure, trigger_of
from opjury.oracles.judge import judge
from opjury.oracles.standard import Answer

# This much of a long tensor is kept around a failure. It is aligned, so the element keeps its place in a vector.
WINDOW = 64
_INTERNAL_ASSERTIONS = ("INTERNAL ASSERT FAILED",)


class Bucket(NamedTuple):
    """`other` is the second API of a disagreement."""

    api: str
    dtype: str
    verdict: str
    symptom: str
    trigger: str
    other: str = ""


@dataclass
class Candidate:
    bucket: Bucket
    case: Case
    count: int = 1

    def dump(self) -> list[Any]:
        structure = self.case.structure
        fields = [structure.dtype, structure.choices, structure.shape, structure.layout]
        return [self.bucket, self.count, fields, [tensor.data for tensor in self.case.tensors]]

    @classmethod
    def load(cls, operation: str, row: list[Any]) -> "Candidate":
        bucket, count, (dtype, choices, shape, layout), contents = row
        structure = Structure(
            operations()[operation], dtype, tuple(choices), None if shape is None else tuple(shape), layout
        )
        arrays = [
            np.frombuffer(data, kind).reshape(size)
            for data, (size, _, kind) in zip(contents, structure.slots, strict=True)
        ]
        return cls(Bucket(*bucket), Case(structure, tuple(arrays)), count)


def death(outcome: Outcome, expectation: Expectation) -> Failure | None:
    """The crash oracle. An ordinary exception is no failure, and nor is running out of memory."""
    if outcome.status == "hang":
        return Failure("hang", "hang", trigger_of(expectation.operands))
    if outcome.status == "crash":
        return Failure("crash", outcome.detail, trigger_of(expectation.operands))
    if outcome.status == "error" and any(marker in outcome.detail for marker in _INTERNAL_ASSERTIONS):
        return Failure("crash", "internal assertion", trigger_of(expectation.operands))
    return None


def _window(case: Case, element: int) -> Case:
    structure = case.structure
    if not structure.operation.elementwise or structure.shape is None or structure.shape[0] <= 2 * WINDOW:
        return case
    start = element // WINDOW * WINDOW
    arrays = tuple(array[start : start + WINDOW].copy() for array in case.arrays)
    return Case(structure.but(shape=arrays[0].shape), arrays)


class Screen:
    """The oracles for one group, with what they have found and counted so far."""

    def __init__(self, bindings: Sequence[Binding], tolerance: Tolerance) -> None:
        self.bindings = {binding.api.name: binding for binding in bindings}
        self.operation = bindings[0].operation
        self._absolute = tolerance.absolute if tolerance.kind == "absolute" else None
        self.candidates: dict[Bucket, Candidate] = {}
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)
        self.dtypes: dict[str, set[str]] = defaultdict(set)
        self.fingerprints: set[bytes] = set()
        # APIs that the same rules and expressions apply to get the same verdict for the same bytes.
        self._treatment = {
            name: (tuple(binding.expressions), self.operation.rules_for(binding.api.names))
            for name, binding in self.bindings.items()
        }

    def _keep(self, api: str, failure: Failure, case: Case, other: str = "") -> None:
        bucket = Bucket(api, case.structure.dtype, failure.verdict, failure.symptom, failure.trigger, other)
        known = self.candidates.get(bucket)
        if known is not None:
            known.count += 1
            if known.case.size <= min(case.size, 2 * WINDOW):
                return
        if failure.verdict not in ("crash", "hang"):
            case = _window(case, max(failure.element, 0))
        if known is None:
            self.candidates[bucket] = Candidate(bucket, case)
        elif case.size < known.case.size:
            known.case = case

    def _disagreement(
        self, expectation: Expectation, case: Case, answers: Mapping[str, Answer]
    ) -> tuple[Any, ...] | None:
        """The first pair of libraries that differ. One API stands for all of a library's that answer alike."""
        distinct = {(id(answer), library_of(name)): name for name, answer in reversed(answers.items())}
        for first, second in combinations(reversed(distinct.values()), 2):
            if library_of(first) != library_of(second) and answers[first] is not answers[second]:
                names = self.bindings[first].api.names + self.bindings[second].api.names
                paper = self._absolute is not None
                found = difference(
                    expectation, (answers[first], answers[second]), names, absolute=self._absolute, decided_too=paper
                )
                if found:
                    return first, found, case, second
        return None

    def examine(
        self, case: Case, outcomes: Mapping[str, Outcome], twins: Mapping[str, Outcome] | None = None
    ) -> list[Answer] | None:
        """The APIs' answers, or None if anything was found or explained. `twins` are the outcomes on `case.twin`."""
        expectation = Expectation(self.operation, case.inputs)
        answers: dict[str, Answer] = {}
        judged: dict[Any, tuple[Answer, list[Failure]]] = {}
        flagged: list[tuple[Any, ...]] = []
        deaths = 0
        for name, outcome in outcomes.items():
            self.counts[name][outcome.status] += 1
            if outcome.status != "ok":
                if failure := death(outcome, expectation):
                    self._keep(name, failure, case)
                    deaths += 1
                continue
            binding, key = self.bindings[name], (outcome.values, self._treatment[name])
            if key not in judged:
                answer = binding.answer(outcome, case)
                judged[key] = answer, judge(expectation, answer, binding.api.names)
            answers[name], failures = judged[key]
            self.dtypes[name].add(case.structure.dtype)
            flagged += [(name, failure, case) for failure in failures]
            twin = twins.get(name) if twins and not failures else None
            if twin and twin.status == "ok" and case.twin:
                if failure := inconsistency(
                    expectation, answers[name], binding.answer(twin, case.twin), binding.api.names
                ):
                    self._keep(name, failure, case)
        if answers:
            self.fingerprints.add(case.fingerprint)
        flagged = self._with_disagreement(expectation, case, answers, flagged) if len(judged) > 1 else flagged
        if self._absolute is not None and len(judged) == 1 and len(set(map(library_of, self.bindings))) > 1:
            flagged = []
        for entry in flagged:
            self._keep(*entry)
        if len(judged) > 1 and not flagged:
            self.counts[""]["within_tolerance"] += 1
        return None if flagged or deaths else list(answers.values())

    def _with_disagreement(
        self, expectation: Expectation, case: Case, answers: Mapping[str, Answer], flagged: list[tuple[Any, ...]]
    ) -> list[tuple[Any, ...]]:
        if self._absolute is not None:
            # The paper's oracle picks the inputs, and the reference only says who is to blame.
            found = self._disagreement(expectation, case, answers)
            return [] if found is None else flagged or [found]
        if expectation.decides_everything:
            return flagged
        found = self._disagreement(expectation, case, answers)
        return [*flagged, found] if found else flagged

    def dump(self) -> dict[str, Any]:
        return {
            "candidates": [candidate.dump() for candidate in self.candidates.values()],
            "counts": self.counts,
            "dtypes": {name: sorted(found) for name, found in self.dtypes.items()},
            "fingerprints": b"".join(sorted(self.fingerprints)),
        }


@np.errstate(all="ignore")
def screen_recorded(screen: Screen, cases: Sequence[Case], recorded: Mapping[str, Mapping[int, Outcome]]) -> None:
    """Examine fixed cases. `recorded` holds each API's outcomes by the index of the case."""
    index_of = {case.fingerprint: index for index, case in enumerate(cases)}

    def outcomes_at(index: int | None) -> dict[str, Outcome]:
        return {name: outcomes[index] for name, outcomes in recorded.items() if index in outcomes}

    for index, case in enumerate(cases):
        if outcomes := outcomes_at(index):
            screen.examine(case, outcomes, outcomes_at(index_of.get(case.twin.fingerprint)) if case.twin else None)
