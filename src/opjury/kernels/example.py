"""Reads the example arguments, and makes valid inputs like them."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from opjury.config.model import Device
from opjury.errors import OpjuryError
from opjury.kernels.inputs import KernelInput
from opjury.kernels.introspection import shapes_of_weights, signature_of
from opjury.kernels.operands import KernelOperand
from opjury.oracles import dtypes
from opjury.worker.user_code.arguments import LengthLike, TensorAt, leaves, map_nested
from opjury.worker.user_code.support import LIBRARIES, Support, support_for

MAX_EXAMPLE_ELEMENTS = 1 << 22  # its results must fit a worker's reply in float64


def _support_of(arguments: Any) -> Support:
    """Find the library of the tensors. NumPy's arrays may stand beside another library's, and then stay as they are."""
    packages = {
        kind.__module__.partition(".")[0]
        for leaf in leaves(arguments)
        if hasattr(leaf, "shape") and not isinstance(leaf, np.generic)
        for kind in type(leaf).__mro__
    }
    found = {LIBRARIES[each] for each in packages if each in LIBRARIES}
    if len(others := sorted(found - {Support.name})) > 1:
        raise OpjuryError(f"The arguments hold tensors of both {others[0]} and {others[1]}.")
    if not found:
        raise OpjuryError("The arguments hold no tensor of torch, JAX, TensorFlow or NumPy.")
    return support_for(others[0] if others else Support.name)


class KernelExample:
    """`args` and `kwargs` have placeholders for the `operands`, and for the numbers that are lengths of axes."""

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.support = _support_of((args, kwargs))
        self.operands: list[KernelOperand] = []
        self.device: Device = "cpu"
        self.parameters, self.weight_shapes = signature_of(function), shapes_of_weights(function, self.support)
        self.fixed_lengths: set[int] = set()
        positional = [name for name, each in self.parameters.items() if each.kind != each.KEYWORD_ONLY]
        self.names = [*positional, *(f"arg{at}" for at in range(len(positional), len(args)))][: len(args)]
        without_tensors = [self._lifted(each, at, self.names[at]) for at, each in enumerate(args)]
        keywords = {name: self._lifted(each, None, name) for name, each in kwargs.items()}
        if not self.operands:
            raise OpjuryError("The arguments hold no tensor that can be varied.")
        self.args, self.kwargs = map_nested(self._tied, (without_tensors, keywords))

    def _lifted(self, argument: Any, position: int | None, name: str) -> Any:
        def lift(value: Any, path: str) -> Any:
            if not self.support.is_tensor(value):
                return value
            if not 0 < math.prod(value.shape) <= MAX_EXAMPLE_ELEMENTS:
                raise OpjuryError(f"`{name}{path}` must have from 1 to {MAX_EXAMPLE_ELEMENTS:,} elements.")
            if self.support.device_of(value) == "cuda":
                self.device = "cuda"
            try:
                tensor = self.support.read(value)
            except (TypeError, RuntimeError) as error:  # as for a sparse tensor, or one without data
                raise OpjuryError(f"`{name}{path}` cannot be read as an array: {error}") from None
            if tensor.dtype not in dtypes.ALL:
                raise OpjuryError(f"`{name}{path}` has the dtype {tensor.dtype}, which cannot be varied.")
            array, asks = tensor.array().astype(tensor.dtype), self.support.asks_for_gradient(value)
            self.operands.append(KernelOperand.of(name + path, (position, name), array, asks))
            return TensorAt(len(self.operands) - 1)

        return map_nested(lift, argument)

    def _tied(self, value: Any, _: str) -> Any:
        """Take a number for a length if an axis has it, unless it could be the number of an axis."""
        is_length = type(value) is int and value in self.lengths and value >= max(2, *self._ranks)
        return LengthLike(value) if is_length else value

    @property
    def _ranks(self) -> list[int]:
        return [each.example.ndim for each in self.operands]

    @cached_property
    def lengths(self) -> dict[int, int]:
        """Map each length of an axis to itself, in the order in which they first occur."""
        return {length: length for each in self.operands for length in each.example.shape}

    @property
    def varying_lengths(self) -> list[int]:
        """List the lengths that may change. An axis of one element is there to be broadcast, unless it is the first
        tensor's batch and the only one."""
        shapes = [each.example.shape for each in self.operands]
        is_batch = len(shapes[0]) > 1 and shapes[0][0] == 1 == sum(shape.count(1) for shape in shapes)
        fixed = {length for each in self.operands if each.role == "fixed" for length in each.example.shape}
        fixed |= self.fixed_lengths
        return [length for length in self.lengths if length not in fixed and (length > 1 or is_batch)]

    @cached_property
    def dtype(self) -> str:
        """Name the main dtype. The tensors that have it change their dtype together."""
        inexact = [each for each in self.operands if each.example.dtype.name in dtypes.INEXACT]
        first = min(inexact or self.operands, key=lambda each: each.role == "mask")
        return first.example.dtype.name

    @cached_property
    def input(self) -> KernelInput:
        arrays = tuple(each.example for each in self.operands)
        return KernelInput(self.lengths, self.dtype, arrays, ("contiguous",) * len(arrays))

    def shapes(self, lengths: Mapping[int, int]) -> list[tuple[int, ...]]:
        return [tuple(lengths[length] for length in each.example.shape) for each in self.operands]

    def valid(self, values: Sequence[np.ndarray], lengths: Mapping[int, int], dtype: str) -> tuple[np.ndarray, ...]:
        """Make the nearest valid tensors, from arrays that have the right shapes."""
        return tuple(
            operand.valid(each, lengths, dtype if operand.example.dtype == self.dtype else operand.example.dtype.name)
            for operand, each in zip(self.operands, values, strict=True)
        )
