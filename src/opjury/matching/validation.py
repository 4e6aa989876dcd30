"""Decides which candidate APIs implement an operation, from their recorded answers to its canonical (small, ordinary)
inputs. It also classes every pair from two libraries as PASS, SKIP or REJECT, as the XAMT paper does."""

from collections.abc import Mapping
from functools import cached_property
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
import scipy
from pydantic import BaseModel

from opjury.catalog.generic import is_generic
from opjury.catalog.operation import Operation
from opjury.catalog.values import canonical_cases
from opjury.config import Tolerance
from opjury.matching.apis import Api
from opjury.matching.binding import Binding
from opjury.matching.defaults import Default, differing
from opjury.matching.discovery import library_of
from opjury.matching.recording import MIN_CANONICAL_INPUTS, Recording
from opjury.oracles.agreement import beyond_absolute
from opjury.oracles.expectation import Expectation
from opjury.oracles.judge import judge, widened

SOMETIMES_RIGHT = "it is right on some canonical inputs and wrong on others"


class Pair(NamedTuple):
    first: str
    second: str
    outcome: Literal["PASS", "SKIP", "REJECT"]
    reason: str = ""


class Validation(BaseModel):
    """The result for one operation. Every candidate ends in exactly one of `members`, `suspects` and `excluded`."""

    operation: str
    pairs: list[Pair]
    members: list[str]
    suspects: dict[str, str]
    """Outliers that do seem to mean this operation, and so may be wrong on ordinary input. They are fuzzed too."""
    excluded: dict[str, str]
    defaults: dict[str, list[Default]] = {}
    """The members' defaults that a porter must know of."""


class _Validator:
    def __init__(
        self, operation: Operation, apis: Mapping[str, Api], recordings: Mapping[str, Recording], tolerance: Tolerance
    ) -> None:
        self.operation, self.apis, self.recordings, self.tolerance = operation, apis, recordings, tolerance
        cases = canonical_cases(operation)
        self.expectations = [Expectation(operation, case.inputs) for case in cases]
        self.bindings = {name: Binding(operation, apis[name]) for name, each in recordings.items() if each.runs}
        self.answers = {
            name: {
                index: binding.answer(recordings[name].outcomes[index], cases[index])
                for index in recordings[name].returned
            }
            for name, binding in self.bindings.items()
        }

    @cached_property
    def _vouched_for(self) -> set[str]:
        """Return the APIs that the reference finds right on every canonical input."""
        if self.operation.reference is None:
            return set()
        return {name for name in self.bindings if not any(self._wrong_symptoms(name))}

    def _mismatch(self, first: str, second: str, index: int) -> str:
        """Say how two APIs' answers to one canonical input differ, or return "" if they agree."""
        left, right = self.answers[first][index], self.answers[second][index]
        expected = self.expectations[index].values
        count = len(expected) if expected else max(len(left.arrays), len(right.arrays), 1)
        if min(len(left.arrays), len(right.arrays)) < count:
            return "the outputs differ in structure"
        for output in range(count):
            a, b = widened(left, output), widened(right, output)
            if a.shape != b.shape and not a.size == b.size == 1:
                return f"shapes {a.shape} and {b.shape} differ"
            # Far above 1, float32's own rounding exceeds the paper's tolerance.
            scale = 1 if self.tolerance.kind == "absolute" else np.maximum(1, np.nan_to_num(np.abs(b), posinf=1))
            if beyond_absolute(a, b, self.tolerance.absolute * scale).any():
                return f"values differ on canonical input {index}"
        return ""

    def classify(self, first: str, second: str) -> Pair:
        for name in (first, second):
            if self.recordings[name].refusal:
                return Pair(first, second, "SKIP", f"{name}: {self.recordings[name].refusal}")
        for name in (first, second):
            if not self.recordings[name].runs:
                return Pair(first, second, "REJECT", f"{name}: {self.recordings[name].complaint}")
        shared = sorted(self.answers[first].keys() & self.answers[second].keys())
        if len(shared) < MIN_CANONICAL_INPUTS:
            return Pair(first, second, "SKIP", "they accept different canonical inputs")
        if self.tolerance.kind == "relative" and {first, second} <= self._vouched_for:
            return Pair(first, second, "PASS")  # on an ill-conditioned input, two right answers may differ
        reason = next(filter(None, (self._mismatch(first, second, index) for index in shared)), "")
        return Pair(first, second, "REJECT" if reason else "PASS", reason)

    def _largest_consistent_component(self, pairs: list[Pair]) -> list[str]:
        components = scipy.cluster.hierarchy.DisjointSet(self.bindings)
        for pair in pairs:
            if pair.outcome == "PASS":
                components.merge(pair.first, pair.second)
        largest = max((sorted(each) for each in components.subsets()), key=len, default=[])
        # PASS is not transitive. The member with most conflicts leaves until none is left.
        conflicts = [pair for pair in combinations(largest, 2) if self.classify(*pair).outcome == "REJECT"]
        while conflicts:
            outlier = max(largest, key=lambda name: sum(name in pair for pair in conflicts))
            largest.remove(outlier)
            conflicts = [pair for pair in conflicts if outlier not in pair]
        return largest

    def _computes(self, name: str) -> bool:
        """Say whether the API returns more than a constant, a shape or a copy, on which any APIs would agree."""
        flat = {index: np.concatenate([[], *answer.arrays], None) for index, answer in self.answers[name].items()}
        inputs = {index: self.expectations[index].inputs.args["x"].ravel() for index in flat}
        # Each canonical structure comes with two sets of values, one after the other: `index` and `index ^ 1`.
        varies = any(not np.array_equal(out, flat.get(index ^ 1, out)) for index, out in flat.items())
        return varies and not all(np.array_equal(out, inputs[index]) for index, out in flat.items())

    def _wrong_symptoms(self, name: str) -> list[set[str]]:
        """List the symptoms of wrong answers, as a set for each canonical input that the API answered."""
        return [
            {
                each.symptom
                for each in judge(self.expectations[index], answer, self.apis[name].known_as)
                if each.verdict == "wrong"
            }
            for index, answer in self.answers[name].items()
        ]

    def _decide_outlier(self, name: str, result: Validation) -> None:
        symptoms = self._wrong_symptoms(name)
        if self.operation.reference is None:
            result.suspects[name] = "it differs from the other libraries, and no reference decides"
        elif all("shape" in each for each in symptoms):
            result.excluded[name] = "wrong match: its outputs never have the operation's shape"
        elif not all(symptoms):
            result.suspects[name] = SOMETIMES_RIGHT
        elif self.bindings[name].is_complete:
            result.suspects[name] = "it has the operation's name and parameters, no others, and other values"
        else:
            result.excluded[name] = "wrong match: it never gives the operation's values, and has parameters beyond it"

    def run(self) -> Validation:
        names = list(self.recordings)
        pairs = [self.classify(a, b) for a, b in combinations(names, 2) if library_of(a) != library_of(b)]
        if self.operation.reference is None:
            members = self._largest_consistent_component(pairs)
            if is_generic(self.operation.name) and not all(map(self._computes, members)):
                members = []
        else:
            # The reference outranks any majority, and vouches for an API that no other library can.
            members = [name for name in self.bindings if name in self._vouched_for]
        result = Validation(operation=self.operation.name, pairs=pairs, members=members, suspects={}, excluded={})
        result.defaults = differing({name: self.recordings[name].defaults for name in members})
        for name in (name for name in names if name not in members):
            recording = self.recordings[name]
            if recording.runs:
                self._decide_outlier(name, result)
            elif recording.died:
                result.suspects[name] = recording.complaint
            else:
                result.excluded[name] = ("wrong match: " if recording.different else "") + recording.complaint
        return result


@np.errstate(all="ignore")
def validate(
    operation: Operation, apis: Mapping[str, Api], recordings: Mapping[str, Recording], tolerance: Tolerance
) -> Validation:
    return _Validator(operation, apis, recordings, tolerance).run()
