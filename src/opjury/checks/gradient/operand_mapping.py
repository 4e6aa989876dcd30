"""Finds an operation's operands and outputs (the logical arrays) in an API's call and result. The catalog's recipe for
calling an API may transpose or otherwise rearrange both."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from opjury.calls import Call, Outcome, Tensor
from opjury.calls.printing import named_tensors
from opjury.catalog.cases import Case, Structure
from opjury.catalog.values import ordinary_case
from opjury.generate.arguments import argument_tensors
from opjury.matching.binding import Binding
from opjury.oracles import dtypes

_SETTER = re.compile(r"(.+?)\.(data\.copy_|set_value|assign)")


class Place(NamedTuple):
    """The API's tensor at `position` holds the logical array's elements with the flat indices `source`."""

    position: int
    source: np.ndarray

    def to_api(self, logical: np.ndarray) -> np.ndarray:
        return np.asarray(logical.ravel()[self.source])

    def to_logical(self, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        logical = np.empty(self.source.size, values.dtype)
        logical[self.source.ravel()] = values.ravel()
        return logical.reshape(shape)


def _source(logical: np.ndarray, held: np.ndarray) -> np.ndarray | None:
    """Find the flat index in `logical` of each element of `held`. Return None unless it is a rearrangement."""
    if logical.size != held.size or logical.dtype.kind != held.dtype.kind:
        return None
    source = np.arange(logical.size)
    if not np.array_equal(logical.ravel(), held.ravel()):
        source[np.argsort(held, None, "stable")] = np.argsort(logical, None, "stable")
    return source.reshape(held.shape) if np.array_equal(logical.ravel()[source], held.ravel()) else None


def weight_members(call: Call) -> dict[int, str]:
    """Map the position of each tensor that a step copies into a layer to the member of the layer that then holds it."""
    members: dict[int, str] = {}
    for number, step in enumerate(call.then[:-1]):
        start = len(named_tensors(call._replace(then=call.then[:number]))[0])
        if step.member == "set_weights" and step.args:
            members |= {start + at: f"weights[{at}]" for at in range(len(step.args[0]))}
        elif setter := _SETTER.fullmatch(step.member):
            members[start] = setter[1]
    return members


def differentiable_tensors(call: Call) -> dict[int, Tensor]:
    """Return by position the tensors that are arguments, or that become a layer's weights."""
    tensors = list(named_tensors(call)[0].values())
    return {position: tensors[position] for position in weight_members(call)} | argument_tensors(call)


@lru_cache(maxsize=256)
def operand_places(binding: Binding, structure: Structure) -> dict[int, Place]:
    """Locate each floating operand that reaches the API as exactly one tensor, perhaps rearranged. It is found by
    changing that operand alone and seeing what changes in the call. The keys are indices in a case's arrays."""
    first, second = (ordinary_case(structure, np.random.default_rng(seed)) for seed in (0, 1))
    if not binding.accepts(first):
        return {}
    call, places = binding.call(first), {}
    before = differentiable_tensors(call)
    for index, (_, domain, dtype) in enumerate(structure.slots):
        other = Case(structure, (*first.arrays[:index], second.arrays[index], *first.arrays[index + 1 :]))
        if dtype not in dtypes.INEXACT or domain.dtype in dtypes.ALL or not binding.accepts(other):
            continue
        changed_call = binding.call(other)
        after = differentiable_tensors(changed_call)
        changed = [position for position in before if before[position] != after.get(position)]
        if len(changed) == 1 and named_tensors(changed_call)[1] == named_tensors(call)[1]:
            source = _source(first.arrays[index], before[changed[0]].array())
            place = None if source is None else Place(changed[0], source)
            if place and np.array_equal(place.to_api(other.arrays[index]), after[place.position].array()):
                places[index] = place
    return places


def output_place(binding: Binding, case: Case, outcome: Outcome, output: int) -> Place | None:
    """Find the floating tensor of the API's result that is the reference's output of that number, if any is."""
    answer = binding.answer(outcome, case)
    if output >= len(answer.arrays):
        return None
    labels = answer
    if binding.expressions:
        # Put distinct random values in the result. They come through the expressions only if those just rearrange it.
        rng = np.random.default_rng(0)
        labelled = tuple(
            Tensor.of(rng.uniform(-1, 1, each.shape)) if each.dtype in dtypes.INEXACT else each
            for each in outcome.values
        )
        labels = binding.answer(outcome._replace(values=labelled), case)
    for position, tensor in enumerate(outcome.values):
        if tensor.dtype not in dtypes.INEXACT:
            continue
        if not binding.expressions:
            if position == output:
                return Place(position, np.arange(answer.arrays[output].size).reshape(tensor.shape))
        elif output < len(labels.arrays):
            source = _source(labels.arrays[output], labelled[position].array())
            if source is not None and np.array_equal(answer.arrays[output].ravel()[source], tensor.array(), True):
                return Place(position, source)
    return None
