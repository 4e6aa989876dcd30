"""A convention: a difference from the reference that a source explains, for the inputs that it covers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from opjury.oracles.dtypes import ALL, Precision


class Evidence(NamedTuple):
    """One output of one call. Arrays are widened; for an elementwise operation they broadcast to the output."""

    args: Mapping[str, Any]
    operands: list[np.ndarray]
    dtype: str  # of the input
    result_dtype: str
    expected: np.ndarray
    actual: np.ndarray
    precision: Precision | None  # None where neither input nor result is floating
    elementwise: bool
    robust: bool
    memory: dict[tuple[Any, ...], Any]  # shared by all the answers to this input

    def touches(self, predicate: Callable[[np.ndarray], Any]) -> Any:
        """The output elements that depend on an operand element for which `predicate` holds."""
        if self.elementwise:
            return reduce(np.logical_or, map(predicate, self.operands), np.False_)
        return np.bool_(any(predicate(operand).any() for operand in self.operands))


def of_the_input(covers: Callable[[Evidence], Any]) -> Callable[[Evidence], Any]:
    """For a test that reads no result, and so is worked out once for all the APIs of a group."""

    def remembered(evidence: Evidence) -> Any:
        key = (covers, evidence.precision, evidence.robust)
        if key not in evidence.memory:
            evidence.memory[key] = covers(evidence)
        return evidence.memory[key]

    return remembered


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    reason: str
    source: str
    covers: Callable[[Evidence], Any]
    """A bool, or a mask that broadcasts to the output."""
    apis: str = "*"
    """Qualified names or shell-style patterns, separated by spaces."""
    dtypes: tuple[str, ...] = ALL
    """Of the input."""


@cache
def matches(patterns: str, names: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns.split() for name in names)
