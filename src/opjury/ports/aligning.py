"""Finds the first pair of calls, one on each side of a port, that get equal input and give different output.

Sides may split a computation into other calls, and may order axes differently. So tensors are matched by their sorted
values. A tensor is settled if the other side has it too, or if it goes into one that the other side has: then the sides
only took different ways to the same result.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import product

import numpy as np
from more_itertools import map_reduce

from opjury.oracles import dtypes
from opjury.ports.comparing import rms
from opjury.ports.known_apis import KnownApis
from opjury.ports.trace import CallTrace, TracedCall

_NOISE_MARGIN, _ULPS = 4, 4
_LEAST_TELLING = 4  # distinct values. Tensors with fewer may be equal by chance.
CallPair = tuple[TracedCall, TracedCall]


def _finite(array: np.ndarray) -> np.ndarray:
    return np.clip(np.nan_to_num(array.real.astype("float64"), nan=1e99), -1e100, 1e100)


class Flow:
    """One side's trace as a flow of tensors. `nearby`, the trace at a neighbour of the input, gives the noise."""

    def __init__(self, trace: CallTrace, nearby: CallTrace, apis: KnownApis) -> None:
        self.trace, self.apis = trace, apis
        self.values = [np.sort(_finite(each), None) for each in trace.arrays]
        self.tolerance = [
            _ULPS * dtypes.precision(tensor.dtype).eps * rms(values[np.abs(values) < 1e30])
            if tensor.dtype in dtypes.INEXACT
            else 0
            for tensor, values in zip(trace.tensors, self.values, strict=True)
        ]
        noise: dict[int, float] = {}
        for call, other in zip(trace.calls, nearby.calls, strict=False):
            for one, moved in zip(call.inputs + call.outputs, other.inputs + other.outputs, strict=False):
                if one not in noise and trace.arrays[one].shape == nearby.arrays[moved].shape:
                    noise[one] = rms(_finite(trace.arrays[one]) - _finite(nearby.arrays[moved]))
        for tensor, each in noise.items():
            self.tolerance[tensor] += _NOISE_MARGIN * each
        self.matched: set[int] = set()

    @cached_property
    def _rearrangements(self) -> list[int]:
        """Map each tensor to the first that has exactly its values, in any order."""
        first: dict[bytes, int] = {}
        return [first.setdefault(each.tobytes(), at) for at, each in enumerate(self.values)]

    def only_rearranges(self, call: TracedCall) -> bool:
        return {self._rearrangements[each] for each in call.outputs} <= {self._rearrangements[x] for x in call.inputs}

    @cached_property
    def _makers(self) -> dict[int, TracedCall]:
        computing = (each for each in reversed(self.trace.leaves) if not self.only_rearranges(each))
        return {self._rearrangements[tensor]: call for call in computing for tensor in call.outputs}

    @cached_property
    def _settled(self) -> set[int]:
        pending = [each for each in self.matched if len(np.unique(self.values[each])) >= _LEAST_TELLING]
        found: set[int] = set()
        while pending:
            if (tensor := self._rearrangements[pending.pop()]) not in found:
                found.add(tensor)
                pending += self._makers[tensor].inputs if tensor in self._makers else ()
        return found | {self._rearrangements[each] for each in self.matched}

    def is_settled(self, tensor: int) -> bool:
        """A tensor that no call made, such as an argument or a weight, counts as settled."""
        return self._rearrangements[tensor] in self._settled or self._rearrangements[tensor] not in self._makers

    def departures(self) -> list[TracedCall]:
        """List the calls that turn settled tensors into an unsettled one."""
        with_operand = (each for each in self.trace.calls if each.inputs)
        return [
            each
            for each in with_operand
            if all(map(self.is_settled, each.inputs)) and not all(map(self.is_settled, each.outputs))
        ]

    def rearranged_by(self, tensor: int) -> list[TracedCall]:
        """List the calls that have only rearranged a tensor since it was computed, the earliest first."""
        calls = []
        for call in reversed(self.trace.leaves):
            if tensor in call.outputs and tensor not in call.inputs and self.only_rearranges(call):
                calls.append(call)
                tensor = call.inputs[0]
        return calls[::-1]


class Alignment:
    def __init__(self, original: Flow, port: Flow) -> None:
        self.original, self.port = original, port
        by_size = map_reduce(range(len(port.values)), lambda each: port.values[each].size)
        self._pairs = {
            (one, other)
            for one, values in enumerate(original.values)
            for other in by_size.get(values.size, ())
            if self._are_close(values, port.values[other], one, other)
        }
        original.matched, port.matched = {one for one, _ in self._pairs}, {other for _, other in self._pairs}

    def _are_close(self, x: np.ndarray, y: np.ndarray, one: int, other: int) -> bool:
        tolerance = max(self.original.tolerance[one], self.port.tolerance[other])
        # One element rules out most pairs, and costs nothing.
        is_far = x.size and abs(x.flat[x.size // 2] - y.flat[x.size // 2]) > tolerance * x.size**0.5
        return not is_far and rms(x - y) <= tolerance

    def _are_alike(self, one: int, other: int) -> bool:
        """Say whether two tensors have the same shape, and the same values in the same order."""
        x, y = self.original.trace.arrays[one], self.port.trace.arrays[other]
        return x.shape == y.shape and self._are_close(_finite(x), _finite(y), one, other)

    def shared_inputs(self, pair: CallPair) -> list[tuple[int, int]]:
        return [each for each in product(pair[0].inputs, pair[1].inputs) if each in self._pairs]

    def are_counterparts(self, pair: CallPair) -> bool:
        return bool(self.original.apis.kinds(pair[0].api) & self.port.apis.kinds(pair[1].api))

    def _reordering(self, tensors: Iterable[tuple[int, int]]) -> CallPair | None:
        """Find where two tensors of one shape got their values in different orders."""
        for one, other in tensors:
            if self.original.trace.tensors[one].shape != self.port.trace.tensors[other].shape or self._are_alike(
                one, other
            ):
                continue
            ours, theirs = self.original.rearranged_by(one), self.port.rearranged_by(other)
            while len(ours) > 1 < len(theirs) and self._are_alike(ours[0].outputs[0], theirs[0].outputs[0]):
                ours, theirs = ours[1:], theirs[1:]
            if ours and theirs:
                return ours[0], theirs[0]
        return None

    def divergences(self) -> Iterator[CallPair]:
        """Yield the pairs of calls that diverge on equal input, the likeliest to be the cause first."""
        ours, theirs = self.original.departures(), self.port.departures()
        pairs = [each for each in product(ours, theirs) if self.shared_inputs(each)]
        counterparts = [each for each in pairs if self.are_counterparts(each)]
        # A layer is named only beside its counterpart. Otherwise the call within it says more.
        leaves = {id(each) for flow in (self.original, self.port) for each in flow.trace.leaves}
        others = [each for each in pairs if each not in counterparts and {id(each[0]), id(each[1])} <= leaves]
        for pair in (*counterparts, *others):
            yield self._reordering(self.shared_inputs(pair)) or pair
        if not pairs and self.original.trace.leaves and self.port.trace.leaves:
            last = self.original.trace.leaves[-1], self.port.trace.leaves[-1]
            if reordering := self._reordering(
                each for each in product(last[0].outputs, last[1].outputs) if each in self._pairs
            ):
                yield reordering
