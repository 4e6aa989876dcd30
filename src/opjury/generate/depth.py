"""Measures how thoroughly one API has been tested: on how many cases (inputs), shapes and parameter values."""

from collections import Counter, defaultdict
from typing import Any

from opjury.calls import Outcome
from opjury.catalog.cases import Case, Structure
from opjury.oracles import dtypes

MIN_SHAPES = 3
MIN_VALUES = 2  # of each logical parameter


def settings_of(structure: Structure) -> dict[str, str]:
    """Return the value of each argument as text. Whether an optional tensor is given counts as a setting too."""
    given = dict.fromkeys(structure.tensor_names, "a tensor")
    return given | {name: repr(value) for name, value in structure.parameters.items()}


class Depth:
    """The tally for one API. Only a case that the API returned on counts."""

    def __init__(self, min_cases: int) -> None:
        self._min_cases = min_cases
        self._cases: set[bytes] = set()
        self._shapes: set[tuple[Any, ...]] = set()
        self._offered: dict[str, set[str]] = defaultdict(set)
        self._values: dict[str, set[str]] = defaultdict(set)
        self._refusals: Counter[str] = Counter()
        self._last: tuple[Structure, str] | None = None  # the last structure and status, whose repeats add nothing
        self.kinds: set[str] = set()  # the kinds of number, such as real or integer, that the API returned on

    def add(self, case: Case, outcome: Outcome) -> None:
        structure = case.structure
        if outcome.status == "ok":
            self._cases.add(case.fingerprint)
        elif structure.dtype == structure.operation.dtypes[0] and outcome.detail:
            self._refusals[outcome.gist] += 1
        if self._last == (structure, outcome.status):
            return
        self._last = (structure, outcome.status)
        for name, value in settings_of(structure).items():
            self._offered[name].add(value)
            if outcome.status == "ok":
                self._values[name].add(value)
        if outcome.status == "ok":
            self._shapes.add(structure.shapes)
            self.kinds.add(dtypes.kind(structure.dtype))

    @property
    def _takes_tensors(self) -> bool:
        return self._shapes != {()}

    @property
    def lacks_cases(self) -> bool:
        return self._takes_tensors and len(self._cases) < self._min_cases

    @property
    def lacks_shapes(self) -> bool:
        return self._takes_tensors and len(self._shapes) < MIN_SHAPES

    def lacks_values(self, parameter: str) -> bool:
        return len(self._values[parameter]) < MIN_VALUES

    def is_widened_by(self, structure: Structure, parameters: set[str]) -> bool:
        """Say whether the structure has a shape, or a value of one of `parameters`, that is still wanted."""
        return (self.lacks_shapes and structure.shapes not in self._shapes) or any(
            name in parameters and self.lacks_values(name) and value not in self._values[name]
            for name, value in settings_of(structure).items()
        )

    def shortfall(self) -> str:
        """Say what is lacking and why, or return "". A parameter that was offered only one value is ignored."""
        lacking = [f"only {len(self._cases)} cases"] if self.lacks_cases else []
        if self.lacks_shapes:
            lacking.append(f"only {len(self._shapes)} of {MIN_SHAPES} shapes")
        varied = [name for name, values in self._offered.items() if len(values) >= MIN_VALUES]
        lacking += [f"one value of `{name}`" for name in varied if self.lacks_values(name)]
        if not lacking:
            return ""
        if self._refusals:
            return f"{', '.join(lacking)}, because it fails on others: {self._refusals.most_common(1)[0][0]}"
        return f"{', '.join(lacking)}, because the generator found no others that it shares with the operation"

    def dump(self) -> dict[str, Any]:
        return {"distinct_cases": len(self._cases), "shapes": len(self._shapes), "shortfall": self.shortfall()}
