"""Defines a convention (`Rule`): a documented reason why another answer than the reference's is right on some inputs. A
rule's functions look at an `Evidence`, which holds the input, the reference's answer and the API's."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from opjury.oracles.dtypes import ALL, Precision

if TYPE_CHECKING:
    from opjury.oracles.accuracy import Inputs
    from opjury.oracles.expectation import Expectation


class Evidence(NamedTuple):
    """One output of one call. Arrays are widened; for an elementwise operation they broadcast to the output.

    To "find" is to return a mask of output elements, or one bool for all of them.
    """

    args: Mapping[str, Any]  # all the arguments, by name
    operands: list[np.ndarray]  # the tensors among them
    dtype: str  # of the input
    result_dtype: str  # of the API's answer, before it was widened
    expected: np.ndarray  # the reference's answer
    actual: np.ndarray  # the API's answer
    precision: Precision | None  # None where neither input nor result is floating
    elementwise: bool
    robust: bool  # `AccuracySpec.robust`, or the operation is exact: no intermediate value may overflow
    memory: dict[tuple[Any, ...], Any]  # the expectation's cache, shared by all the answers to this input
    expectation: "Expectation"  # holds the input, and can evaluate the reference on altered ones
    output: int  # which of the call's outputs this is
    allowed: Any = 0  # the tolerance around `expected`

    def near(self, values: Any) -> Any:
        """Find where the answer is `values`, within the tolerance."""
        same = (self.actual == values) | (np.isnan(self.actual) & np.isnan(values))
        if self.precision is None:
            return same
        size = np.abs(values)
        # The tolerance around a huge result says nothing of a small one.
        allowed = np.nan_to_num(self.allowed * np.fmin(size / np.abs(self.expected), 1), posinf=0)
        allowed = np.maximum(allowed, self.precision.ulps * self.precision.eps * size)
        return same | (np.isfinite(values) & (np.abs(self.actual - values) <= allowed))

    @property
    def collapsed(self) -> Any:
        """Find where the answer is NaN, infinite or zero, which is what a number out of range turns others into."""
        return ~np.isfinite(self.actual) | (self.actual == 0)

    def touches(self, predicate: Callable[[np.ndarray], Any]) -> Any:
        """Find the output elements whose input has an element for which `predicate` holds. Unless the operation is
        elementwise, that is all of them or none."""
        return self.expectation.touches(predicate)


def of_the_input(covers: Callable[[Evidence], Any]) -> Callable[[Evidence], Any]:
    """Cache a rule's test that looks only at the input, so that it is worked out once for all the APIs."""

    def remembered(evidence: Evidence) -> Any:
        key = (covers, evidence.precision, evidence.robust)
        if key not in evidence.memory:
            evidence.memory[key] = covers(evidence)
        return evidence.memory[key]

    return remembered


@dataclass(frozen=True, eq=False)
class Rule:
    """A convention. It explains an element that it `covers`, if `allows` or `reads` makes the answer there right.

    A rule with neither must test the answer in `covers`, or it explains any value. Derivatives are not judged on what
    a rule covers, whatever the answer.
    """

    name: str
    reason: str
    source: str
    covers: Callable[[Evidence], Any]
    """A bool, or a mask that broadcasts to the output."""
    apis: str = "*"
    """Qualified names or shell-style patterns, separated by spaces."""
    dtypes: tuple[str, ...] = ALL
    """The dtypes of input that the rule applies to."""
    allows: Callable[[Evidence], Any] | None = None
    """Where the answer is the other right one, as a bool or a mask."""
    reads: Callable[[Evidence], Iterable["Inputs"]] | None = None
    """Gives the altered inputs that the library may compute on instead. The reference's answer to each is right too,
    and only such an answer may have another shape or a narrower dtype. The function may look at the result's dtype,
    but not at its values."""


@cache
def matches(patterns: str, names: tuple[str, ...]) -> bool:
    """Say whether any name fits any of the shell-style `patterns`, which are separated by spaces."""
    return any(fnmatchcase(name, pattern) for pattern in patterns.split() for name in names)
