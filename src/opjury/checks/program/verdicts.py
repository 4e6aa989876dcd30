"""Compares a compiled program with its eager run. Where they differ, the composed references say who is wrong."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from opjury.calls import Ref
from opjury.calls.model import dtype_name
from opjury.calls.printing import Dialect
from opjury.checks.program.reference import Composition, Reference
from opjury.generate.programs.builder import Builder, Located
from opjury.generate.programs.graph import Graph, needed
from opjury.oracles import dtypes
from opjury.oracles.failures import Failure, trigger_of
from opjury.oracles.tolerance import identical

# A compiled answer is wrong only this many times past what is allowed, and only if it differs from the eager one by
# this share. Maintainers close reports of less as reordering.
_MARGIN, _LEAST_DIFFERENCE = 4, 1e-3
_SLOPES_TRIED = 4


class Difference(NamedTuple):
    """A failure in one call. `failure.output` is a position in what is watched after it (`calls/functions.py`), and
    for "aliasing" `failure.element` is another. The symptom "input" is a wrong value in an input after the call.
     With `is_whole`, every element of that value is decided."""

    call: int
    failure: Failure
    is_whole: bool = False


class Comparison(NamedTuple):
    """`undecided` counts the values that differ, where the references do not show the compiled one to be wrong."""

    differences: list[Difference]
    undecided: int


def _numbers(array: np.ndarray) -> np.ndarray:
    return array.astype("clongdouble" if array.dtype.kind == "c" else "longdouble")


def _distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    distance = np.abs(_numbers(first) - _numbers(second))
    return np.where(identical(_numbers(first), _numbers(second)), 0, np.where(np.isnan(distance), np.inf, distance))


def _differs(eager: np.ndarray, compiled: np.ndarray) -> np.ndarray:
    distance = _distance(eager, compiled)
    if dtype_name(eager.dtype) not in dtypes.INEXACT:
        return np.asarray(distance > 0)
    size = np.abs(_numbers(eager))
    return np.asarray(distance > _LEAST_DIFFERENCE * np.maximum(np.where(np.isfinite(size), size, 0), 0.01))


class Judge:
    """Judges the outcomes of one built graph. `eager` is what it gave without a compiler."""

    def __init__(self, graph: Graph, builder: Builder, dialect: Dialect, eager: Located) -> None:
        self._graph, self._builder, self._dialect, self._eager = graph, builder, dialect, eager
        inputs = builder.tensor_inputs(graph) if dialect.storage else []
        self.watched: list[Ref] = builder.differentiated(graph) if graph.is_backward else [*graph.outputs, *inputs]
        self._references: dict[int, list[Reference] | None] = {}

    @property
    def _watches_addresses(self) -> bool:
        return self._dialect.keeps_aliasing and not self._graph.is_backward

    def _composition(self, call: int) -> Composition:
        return Composition(self._builder, call, needed(self._builder.nodes, self._graph.outputs))

    def _reference(self, call: int, position: int) -> Reference | None:
        if call not in self._references:
            self._references[call] = self._composition(call).values(self.watched)
        references = self._references[call]
        return references[position] if references else None

    def _failure(self, call: int, symptom: str, *fields: Any) -> Failure:
        given = [node.values[call] for node in self._graph.pruned().inputs.values()]
        trigger = trigger_of([_numbers(each) for each in given if isinstance(each, np.ndarray)])
        return Failure("wrong", symptom, trigger, *fields)

    def _of_value(self, call: int, position: int, eager: np.ndarray, compiled: np.ndarray) -> Difference | None:
        reference = self._reference(call, position)
        if reference is None or reference.values.shape != eager.shape:
            return None
        if compiled.shape != eager.shape:
            return Difference(call, self._failure(call, "shape", position, 0, eager.shape, compiled.shape))
        values, allowed = reference
        is_right = np.isfinite(allowed) & (_distance(eager, values) <= allowed)
        wrong = is_right & (_distance(compiled, values) > _MARGIN * allowed) & _differs(eager, compiled)
        if not wrong.any():
            return None
        at = int(np.flatnonzero(wrong)[0])
        fields = position, at, values.flat[at], _numbers(compiled).flat[at], float(allowed.flat[at]), int(wrong.sum())
        is_whole = is_right.all() and _distance(compiled, values).flat[at] > _MARGIN * allowed.max()
        failure = self._failure(call, "value" if position < len(self._graph.outputs) else "input", *fields)
        return Difference(call, failure._replace(allowed=float(allowed.max())) if is_whole else failure, bool(is_whole))

    def _of_gradient(self, call: int, position: int, eager: np.ndarray, compiled: np.ndarray) -> Difference | None:
        if compiled.shape != eager.shape:
            return Difference(call, self._failure(call, "shape", position, 0, eager.shape, compiled.shape))
        distances = np.where(_differs(eager, compiled), _distance(eager, compiled), 0).reshape(-1)
        for at in map(int, np.argsort(-distances, kind="stable")[: min(_SLOPES_TRIED, np.count_nonzero(distances))]):
            slope, allowed = self._composition(call).slope(self._graph.outputs[0], self.watched[position], at)
            before, after = eager.flat[at], compiled.flat[at]
            if abs(before - slope) <= allowed < np.inf and not abs(after - slope) <= _MARGIN * allowed:
                return Difference(call, self._failure(call, "value", position, at, before, after, allowed))
        return None

    def _of_aliasing(self, call: int, compiled: Located) -> Iterator[Difference]:
        count = len(self.watched)
        for one, other in combinations(range(count), 2) if self._watches_addresses else ():
            shared = [bool(each[call, count + one] == each[call, count + other]) for each in (self._eager, compiled)]
            # Parts of one tensor that have no element in common cannot be told from separate tensors.
            first, second = (self._builder.memories[call].places[self.watched[at]].positions for at in (one, other))
            if shared[0] != shared[1] and (shared[1] or np.isin(first, second).any()):
                yield Difference(call, self._failure(call, "aliasing", one, other, *shared))

    @np.errstate(all="ignore")
    def compare(self, compiled: Located) -> Comparison:
        differences, undecided = [], 0
        judge = self._of_gradient if self._graph.is_backward else self._of_value
        for call in range(self._graph.calls):
            for position, ref in enumerate(self.watched):
                # A gradient that is None is one of zeros.
                absent = np.zeros_like(self._builder.read(ref))
                before, after = (each.get((call, position), absent) for each in (self._eager, compiled))
                if before.dtype != after.dtype:
                    names = dtype_name(before.dtype), dtype_name(after.dtype)
                    differences.append(Difference(call, self._failure(call, "dtype", position, 0, *names)))
                elif before.shape != after.shape or _differs(before, after).any():
                    found = judge(call, position, before, after)
                    differences += [found] if found else []
                    undecided += not found
            differences += self._of_aliasing(call, compiled)
        return Comparison(differences, undecided)
