"""Judges the results of a group: the APIs, of all libraries, that implement one operation.

Each answer is held to the reference. Where that decides nothing, the libraries are compared with each other. A case's
twin has the same values alone or in a contiguous tensor, and must get the same answer. A `Binding` turns a case (one
input) into a call of one API, and its `expressions` rewrite that API's outputs into the reference's form.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, groupby
from typing import Any, NamedTuple

import numpy as np
from more_itertools import chunked

from opjury.calls import Outcome
from opjury.catalog.cases import FINGERPRINT_BYTES, Case
from opjury.catalog.generic import is_generic
from opjury.checks.cases.buckets import Buckets
from opjury.checks.cases.coverage import CoverageRecorder, key_of
from opjury.checks.cases.tally import death, exception
from opjury.checks.value.repeated_values import one_period
from opjury.config import Tolerance
from opjury.generate.depth import Depth
from opjury.generate.fixed_cases import SweepPlan, block_of
from opjury.generate.guidance import Examined
from opjury.matching.binding import Binding
from opjury.matching.discovery import Discovery, library_of
from opjury.matching.parameters import non_default
from opjury.oracles.accuracy import Answer
from opjury.oracles.agreement import difference, inconsistency
from opjury.oracles.expectation import Expectation
from opjury.oracles.failures import Bucket, Failure
from opjury.oracles.fast_check import FastResult, fast_check
from opjury.oracles.judge import judge


class _Flag(NamedTuple):
    """A failure of one API. For a disagreement, `other` is the API that it differs from."""

    api: str
    failure: Failure
    other: str = ""


class _Counted(NamedTuple):
    """A case whose outcomes have been counted. `judged` is the case, or one period of it if its values repeat.
    `returned` are the successful outcomes on `judged`, by API, and `deaths` are the crashes and hangs."""

    case: Case
    judged: Case
    returned: Mapping[str, Outcome]
    deaths: list[_Flag]


def _at_fault(flags: list[_Flag]) -> set[str]:
    """Name the APIs that failed. A convention does not count: it explains some elements, and the rest is compared."""
    return {flag.api for flag in flags if flag.failure.verdict != "convention"}


def _index_or_append(key: Any, keys: list[Any]) -> int:
    """Return the index of `key` in `keys`, to which it is appended if it is new."""
    keys.append(key)
    if (index := keys.index(key)) < len(keys) - 1:
        keys.pop()
    return index


class Screen:
    """The oracles for one group, with what they have found and counted so far."""

    def __init__(self, bindings: Sequence[Binding], tolerance: Tolerance) -> None:
        self.bindings = {binding.api.name: binding for binding in bindings}
        self.operation = bindings[0].operation
        self._absolute = tolerance.fixed  # the XAMT paper's absolute tolerance, or None to go by the reference
        self.candidates = Buckets()
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)
        self.dtypes: dict[str, set[str]] = defaultdict(set)
        self.depths: dict[str, Depth] = {}  # of the sweeps alone
        self.coverage: dict[str, CoverageRecorder] = {}  # likewise
        self.varied: dict[str, set[str]] = defaultdict(set)  # likewise: parameters that did not keep their default
        self.fingerprints: set[bytes] = set()
        self.within_tolerance = 0  # inputs on which answers differed, but by no more than is allowed
        self._wrong_on_ordinary_input: set[str] = set()
        # A generic operation has no record in the catalog, so its result may rightly depend on layout.
        self._checks_twins = not is_generic(self.operation.name)
        self._several_libraries = len(set(map(library_of, self.bindings))) > 1
        self._rewritten = {name for name, binding in self.bindings.items() if binding.expressions}
        self._treatments: dict[str, dict[str, Any]] = {}

    def _treatments_on(self, dtype: str) -> dict[str, Any]:
        """Return each API's expressions and conventions. APIs that share both get one verdict for equal outputs."""
        if dtype not in self._treatments:
            self._treatments[dtype] = {
                name: (binding.expressions, self.operation.rules_for(binding.api.known_as, dtype))
                for name, binding in self.bindings.items()
            }
        return self._treatments[dtype]

    def _keep(self, flag: _Flag, case: Case) -> Bucket:
        """Offer a failure as its bucket's example, and return the bucket. Also note an API that is wrong on ordinary
        input in the operation's first dtype, which `_across_libraries` then leaves out."""
        api, failure, other = flag
        if (failure.verdict, failure.trigger, case.structure.dtype) == ("wrong", "ordinary", self.operation.dtypes[0]):
            self._wrong_on_ordinary_input.add(api)
        bucket = Bucket(api, case.structure.dtype, failure.verdict, failure.symptom, failure.trigger, other)
        self.candidates.offer(bucket, failure, case)
        return bucket

    def _disagreement(self, expectation: Expectation, answers: Mapping[str, Answer]) -> _Flag | None:
        """Find the first two libraries that differ. One API stands for all of a library's that answer alike."""
        distinct: dict[tuple[int, str], str] = {}  # `_judge` gives equal answers one object, so `id` compares them
        for name, answer in answers.items():
            distinct.setdefault((id(answer), library_of(name)), name)
        compared: set[tuple[int, int]] = set()  # APIs that share an answer also share their rules
        for ((one, library), first), ((other, other_library), second) in combinations(distinct.items(), 2):
            if library != other_library and one != other and (one, other) not in compared:
                compared.add((one, other))
                names = self.bindings[first].api.known_as + self.bindings[second].api.known_as
                if found := difference(expectation, (answers[first], answers[second]), names, self._absolute):
                    return _Flag(first, found, second)
        return None

    def _across_libraries(
        self, expectation: Expectation, answers: dict[str, Answer], flags: list[_Flag]
    ) -> list[_Flag]:
        """Compare the libraries with each other, and combine that with the reference's `flags`."""
        if self._absolute is not None and self._several_libraries:
            # The paper's oracle picks the inputs, and the reference only says who is to blame.
            found = self._disagreement(expectation, answers)
            return [] if found is None else flags or [found]
        if len(set(map(id, answers.values()))) < 2 or expectation.decides_everything:
            return flags
        # That an API differs from the others says nothing new once it is known to be wrong.
        blamed = self._wrong_on_ordinary_input | _at_fault(flags)
        found = self._disagreement(expectation, {name: each for name, each in answers.items() if name not in blamed})
        return [*flags, found] if found else flags

    def _judge(
        self, expectation: Expectation, case: Case, returned: Mapping[str, Outcome], fast_result: FastResult | None
    ) -> tuple[dict[str, Answer], list[_Flag]]:
        """Hold each API's answer to the reference. Equal answers are judged once."""
        answers, flags, treatments = {}, [], self._treatments_on(case.structure.dtype)
        # Not a dict, since hashing a long tensor takes as long as judging it.
        keys: list[Any] = []
        judged: list[tuple[Answer, list[Failure]]] = []
        for position, (name, outcome) in enumerate(returned.items()):
            binding, key = self.bindings[name], (treatments[name], outcome.values)
            if (index := _index_or_append(key, keys)) == len(judged):
                answer = binding.answer(outcome, case)
                doubtful = fast_result is None or position in fast_result.doubtful
                judged.append((answer, judge(expectation, answer, binding.api.known_as) if doubtful else []))
            answers[name], failures = judged[index]
            flags += [_Flag(name, failure) for failure in failures]
        return answers, flags

    def _fast_check(self, expectation: Expectation | None, returned: Mapping[str, Outcome]) -> FastResult | None:
        """Run the quick test that clears most answers. Return None where it does not apply."""
        if expectation is None or self._absolute is not None or not self._rewritten.isdisjoint(returned):
            return None
        return fast_check(expectation, [outcome.values for outcome in returned.values()])

    def _count(self, case: Case, outcomes: Mapping[str, Outcome]) -> _Counted:
        """Count the APIs' outcomes on a case, and separate those that returned from the crashes and hangs."""
        returned, deaths, dtype = {}, [], case.structure.dtype
        for name, outcome in outcomes.items():
            self.counts[name][outcome.status] += 1
            if outcome.status == "ok":
                returned[name] = outcome
                self.dtypes[name].add(dtype)
            elif failure := death(outcome, case):
                deaths.append(_Flag(name, failure))
        if returned:
            self.fingerprints.add(case.fingerprint)
        return _Counted(case, *one_period(case, returned), deaths)

    def _expect(self, counted: _Counted) -> Expectation | None:
        return Expectation(self.operation, counted.judged.inputs) if counted.returned else None

    def _conclude(
        self,
        counted: _Counted,
        expectation: Expectation | None,
        fast_result: FastResult | None,
        twins: Mapping[str, Outcome] | None = None,
    ) -> Examined:
        """Judge in full whatever the fast check has not cleared, and keep the failures as candidates."""
        whole, case, returned, flags = counted
        answers: dict[str, Answer] = {}
        if expectation and (fast_result is None or fast_result.doubtful):
            answers, blamed = self._judge(expectation, case, returned, fast_result)
            libraries_agree = fast_result and fast_result.agrees_where_undecided(expectation)
            fast_result = None  # `Examined` gets the full answers instead
            flags += blamed if libraries_agree else self._across_libraries(expectation, answers, blamed)
            if twins:
                at_fault = _at_fault(blamed)
                cleared = {name: each for name, each in answers.items() if name not in at_fault}
                flags += self._inconsistencies(expectation, case, cleared, twins)
        if (repeats := whole.size // max(case.size, 1)) > 1:  # one period of the input stood for all of it
            flags = [_Flag(api, each._replace(elements=each.elements * repeats), other) for api, each, other in flags]
        buckets = [self._keep(flag, whole) for flag in flags]
        values = [outcome.values for outcome in returned.values()]
        if not flags and values and values.count(values[0]) < len(values):
            self.within_tolerance += 1
        return Examined(buckets, expectation, fast_result, list(answers.values()))

    def examine(
        self, case: Case, outcomes: Mapping[str, Outcome], twins: Mapping[str, Outcome] | None = None
    ) -> Examined:
        """Judge the APIs' outcomes on one case. `twins` are their outcomes on `case.twin`."""
        counted, twins = self._count(case, outcomes), twins if self._checks_twins else None
        expectation = self._expect(counted)
        fast_result = None if twins else self._fast_check(expectation, counted.returned)
        return self._conclude(counted, expectation, fast_result, twins)

    def examine_all(self, cases: Sequence[Case], outcomes: Sequence[Mapping[str, Outcome]]) -> list[Examined]:
        """Judge many small cases. They go through each step together, which keeps its code in the CPU's caches."""
        counted = list(map(self._count, cases, outcomes))
        expectations = list(map(self._expect, counted))
        fast_results = list(map(self._fast_check, expectations, [each.returned for each in counted]))
        return list(map(self._conclude, counted, expectations, fast_results))

    def _inconsistencies(
        self, expectation: Expectation, case: Case, answers: Mapping[str, Answer], twins: Mapping[str, Outcome]
    ) -> Iterator[_Flag]:
        """Flag the APIs whose answer to a case contradicts their answer to its twin."""
        for name, outcome in twins.items():
            if case.twin and name in answers and outcome.status == "ok":
                binding = self.bindings[name]
                twin = binding.answer(outcome, case.twin)
                if failure := inconsistency(expectation, answers[name], twin, binding.api.known_as):
                    yield _Flag(name, failure)

    def add_block(self, api: str, runs: Sequence[tuple[Case, Outcome]]) -> None:
        """Note which parameters a block of the sweeps varied, and keep an exception that may be a defect."""
        binding = self.bindings[api]
        if returned := next((case for case, outcome in runs if outcome.status == "ok"), None):
            self.varied[api] |= non_default(binding.api, binding.call(returned))
        for case, outcome in runs if self.operation.reference else ():
            if failure := exception(outcome, case):
                self._keep(_Flag(api, failure), case)

    def dump(self, libraries: Mapping[str, Discovery], counted: bytes | None = None) -> dict[str, Any]:
        """Return the results in a form that an archive can store.

        With `counted` None, as in the sweeps, the inputs' fingerprints are stored. A search passes those as `counted`,
        and stores only how many new inputs it ran, so that its file does not grow with its budget.
        """
        known = set(map(bytes, chunked(counted or b"", FINGERPRINT_BYTES)))
        return {
            "candidates": [candidate.dump() for candidate in self.candidates.values()],
            "counts": self.counts,
            "within_tolerance": self.within_tolerance,
            "dtypes": {name: sorted(found) for name, found in self.dtypes.items()},
            "depths": {name: depth.dump() for name, depth in self.depths.items()},
            "coverage": {
                name: {"value": each.dump(libraries[library_of(name)].dialect)} for name, each in self.coverage.items()
            },
            "varied": {name: sorted(parameters) for name, parameters in self.varied.items()},
            "distinct_cases": len(self.fingerprints - known),
            "fingerprints": b"".join(sorted(self.fingerprints)) if counted is None else b"",
        }


@np.errstate(all="ignore")
def screen_recorded(screen: Screen, plan: SweepPlan, recorded: Mapping[str, Mapping[int, Outcome]]) -> None:
    """Examine the sweeps. `recorded` holds each API's outcomes by the index of the case."""
    cases = plan.cases(index for outcomes in recorded.values() for index in outcomes)
    index_of = {case.fingerprint: index for index, case in cases.items()}
    blocks = {number: list(indices) for number, indices in groupby(cases, block_of)}
    keys = {number: key_of(cases[index] for index in indices) for number, indices in blocks.items()}
    for name, own in recorded.items():
        screen.depths[name], screen.coverage[name] = (
            Depth(plan.min_cases),
            CoverageRecorder("value"),
        )
        for index, outcome in own.items():
            screen.depths[name].add(cases[index], outcome)
        for number, indices in blocks.items():
            if runs := [(cases[index], own[index]) for index in indices if index in own]:
                screen.coverage[name].add(keys[number], runs, screen.bindings[name].call)
                screen.add_block(name, runs)

    def outcomes_at(index: int) -> dict[str, Outcome]:
        return {name: outcomes[index] for name, outcomes in recorded.items() if index in outcomes}

    for index, case in cases.items():
        if outcomes := outcomes_at(index):
            screen.examine(case, outcomes, outcomes_at(index_of.get(case.twin.fingerprint, -1)) if case.twin else None)
