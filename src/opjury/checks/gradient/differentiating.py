"""Makes the program that differentiates an API on a case, and reads its outcome as claims.

A claim is the slope that the library's derivative implies along one direction in the operands. It can be compared with
finite differences of the reference.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from opjury.calls import Call, Mode, Outcome, Program, Tensor
from opjury.calls.printing import PLAIN_VALUE
from opjury.catalog.cases import Case
from opjury.checks.gradient.lines import Lines, weights_for
from opjury.checks.gradient.operand_mapping import (
    Place,
    differentiable_tensors,
    operand_places,
    output_place,
    weight_members,
)
from opjury.generate.arguments import argument_tensors
from opjury.matching.binding import Binding
from opjury.oracles import dtypes
from opjury.oracles.derivatives import Claim
from opjury.oracles.differences import Direction
from opjury.oracles.failures import Failure

DERIVATIVES = ("reverse", "forward", "second")


def _paths(outcome: Outcome) -> list[str]:
    """List where each of an outcome's values stands in the result, such as `[0]`, or "" for the result itself.
    `detail` has these paths separated by spaces, with `PLAIN_VALUE` after each that is not a library's tensor."""
    return outcome.detail.replace(PLAIN_VALUE, "").split(" ")


class DerivativeOf(NamedTuple):
    """Which of the reference's outputs is differentiated, and with respect to which of the case's arguments."""

    output: int
    operands: tuple[str, ...]


class Differentiation(NamedTuple):
    """A program that takes a derivative, with what is needed to read its outcome.

    `places` locate the operands in the API's call, by their index in the case's arrays, and `result` the output.
    `weights` multiply that output. `line` is the direction of the tangents, or any direction for reverse mode.
    """

    mode: str
    lines: Lines
    program: Program
    places: dict[int, Place]
    result: Place
    weights: np.ndarray
    line: Direction

    def _flat(self, array: np.ndarray) -> np.ndarray:
        return array.ravel() if self.lines.pointwise else array

    def paths(self, outcome: Outcome) -> dict[int, str]:
        """Find each operand's gradient in the result. A library may give none for one that does not matter."""
        found = _paths(outcome)
        return {index: f"[{order}]" for order, index in enumerate(self.places) if f"[{order}]" in found}

    def gradients(self, outcome: Outcome) -> dict[int, np.ndarray] | None:
        """Read the gradients, arranged as the case's operands are. Return None if one has the wrong size."""
        by_path = dict(zip(_paths(outcome), outcome.values, strict=False))
        found = {}
        for index, path in self.paths(outcome).items():
            tensor, place = by_path[path], self.places[index]
            if tensor.array().size != place.source.size:
                return None
            wide = tensor.array().astype(dtypes.wider(tensor.dtype))
            found[index] = self._flat(place.to_logical(wide, self.lines.case.arrays[index].shape))
        return found

    def misshapen(self, outcome: Outcome) -> Failure | None:
        """Return a failure if a gradient has not its operand's size, as when a broadcast is not summed."""
        found = _paths(outcome)
        for index, path in self.paths(outcome).items() if self.mode != "forward" else ():
            actual, expected = outcome.values[found.index(path)].shape, self.places[index].source.shape
            if np.prod(actual) != np.prod(expected):
                return Failure("wrong", "shape", "ordinary", found.index(path), 0, expected, actual)
        return None

    def tangent_claim(self, outcome: Outcome) -> Claim | None:
        """Read the outcome of forward mode as a claim. Return None if it has the wrong shape."""
        if len(outcome.values) != 1 or outcome.values[0].shape != self.result.source.shape:
            return None
        wide = outcome.values[0].array().astype(dtypes.wider(outcome.values[0].dtype))
        return Claim(self.line, 1, self._flat(self.result.to_logical(wide, self.lines.shape)))

    def claim(self, gradients: dict[int, np.ndarray], direction: Direction) -> Claim:
        """Project gradients on a direction. Adapters give a complex gradient as d/dRe + i d/dIm."""
        value: Any = 0
        size: Any = 0
        for index, gradient in gradients.items():
            if (step := direction[index]) is not None:
                terms = np.where(step == 0, 0, np.conj(gradient) * step)
                if gradient.dtype.kind == "c" and step.dtype.kind != "c":
                    terms = np.where(step == 0, 0, gradient.real * step)
                value = value + (terms.real if self.lines.pointwise else terms.real.sum())
                size = size + (np.abs(terms) if self.lines.pointwise else np.abs(terms).sum())
        return Claim(direction, 2 if self.mode == "second" else 1, np.asarray(value), self._flat(self.weights), size)

    def pointwise_claims(self, gradients: dict[int, np.ndarray]) -> Iterator[Claim]:
        """Yield the claims for each operand alone, and for all together, which keeps their ties."""
        lines = self.lines
        for index in gradients:
            for unit in (1, 1j) if lines.point[index].dtype.kind == "c" else (1,):
                yield self.claim(gradients, lines.constant({index: unit}))
        if len(gradients) > 1:
            yield self.claim(gradients, lines.constant(dict.fromkeys(gradients, 1)))


def _as_tensor(case: Case, array: np.ndarray, dtype: str) -> Tensor:
    return Tensor.of(array.astype(dtype), case.structure.layout_of(array))


def differentiate(
    binding: Binding,
    lines: Lines,
    eager: Outcome,
    target: DerivativeOf,
    mode: str,
    staged: bool = True,
    with_weights: bool = False,
) -> Differentiation | None:
    """Make the program for a derivative. Return None if the API's call or result has no place for `target`.
    `with_weights` says that the library's dialect can differentiate a layer's weights."""
    if lines.has_own_gradient and mode != "reverse":
        return None  # an option that changes the gradient says nothing of the other derivatives
    case, call = lines.case, binding.call(lines.case)
    # A layer's weights are no arguments of the function, so only a gradient can be taken in them.
    members = weight_members(call) if mode == "reverse" and with_weights else {}
    tensors = {
        at: each for at, each in differentiable_tensors(call).items() if at in members or at in argument_tensors(call)
    }
    names = case.structure.slot_names
    places = {
        index: place
        for index, place in operand_places(binding, case.structure).items()
        if names[index] in target.operands
        and place.position in tensors
        and np.array_equal(place.to_api(case.arrays[index]), tensors[place.position].array())
    }
    line = lines.generic(places)
    places = {index: place for index, place in places.items() if line[index] is not None}
    result = output_place(binding, case, eager, target.output)
    if not places or result is None or result.source.size != np.prod(lines.shape) or not result.source.size:
        return None
    dtype = eager.values[result.position].dtype
    if mode == "second" and {dtype, case.structure.dtype} & set(dtypes.COMPLEX):
        return None  # libraries agree on a convention only for first derivatives of complex functions
    weights = weights_for(lines.shape, dtype)
    tangents = tuple(
        _as_tensor(case, place.to_api(np.asarray(line[index])), tensors[place.position].dtype)
        for index, place in places.items()
    )
    form = Mode(
        mode,
        tuple(place.position for place in places.values()),
        _paths(eager)[result.position],
        () if mode == "forward" else (_as_tensor(case, result.to_api(weights), dtype),),
        () if mode == "reverse" else tangents,
        staged,
        variables=tuple((at, members[at]) for at in (place.position for place in places.values()) if at in members),
    )
    wide = weights.astype(dtypes.wider(dtype))
    return Differentiation(mode, lines, Program((call,), mode=form), places, result, wide, line)


def through_compiler(program: Program) -> Program | None:
    """Make a derivative that of the compiled function. Return None for a layer whose weights or mode are set by steps,
    since it would be compiled again for every case."""
    (call,) = program.body
    assert program.mode and isinstance(call, Call)
    return None if len(call.then) > 1 else program._replace(mode=program.mode._replace(through="compiled"))
