"""A case is one input to an operation, before it is bound to any API. Its structure is all of it but the tensors'
values: the dtype, shapes, parameters and memory layout."""

import hashlib
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from opjury.calls import Tensor
from opjury.calls.model import map_leaves, repeated
from opjury.catalog.drawing import FORCED, Domain, Draw, Forcible, Slot
from opjury.catalog.operation import Operation
from opjury.oracles import dtypes
from opjury.oracles.accuracy import Inputs

FINGERPRINT_BYTES = 8
_LEAST_RANKS = {"strided": 1, "expanded": 1, "transposed": 2, "channels_last": 3}  # by layout


@dataclass(frozen=True, eq=False)
class Structure:
    """A case without values. `choices` are the decisions from which the operation's `draw` rebuilds the arguments.
    `shape`, for elementwise operations, replaces every drawn shape. `options` has the name of each of the
    operation's options that is set, with the index of its value."""

    operation: Operation
    dtype: str
    choices: tuple[int, ...]
    shape: tuple[int, ...] | None = None
    layout: str = "contiguous"
    options: tuple[tuple[str, int], ...] = ()

    @classmethod
    def drawn(
        cls,
        operation: Operation,
        dtype: str,
        choices: Sequence[int] = (),
        rng: random.Random | None = None,
        plain: int | None = None,
        longest: bool = False,
    ) -> "Structure":
        """Make a structure by running the operation's `draw`. `Draw` (`drawing.py`) explains the last four
        arguments."""
        draw = Draw(dtype, choices, rng, plain, longest)
        _draw_arguments(operation, draw)
        return cls(operation, dtype, tuple(draw.choices))

    def but(self, **fields: Any) -> "Structure":
        return replace(self, **fields)

    def with_one_option_fewer(self) -> list["Structure"]:
        return [self.but(options=self.options[:at] + self.options[at + 1 :]) for at in range(len(self.options))]

    def redrawn(self, choices: Sequence[int], rng: random.Random | None = None) -> "Structure":
        return self.but(choices=Structure.drawn(self.operation, self.dtype, choices, rng).choices)

    @cached_property
    def is_edge(self) -> bool:
        """Say whether a rank or a length is forced, as `drawing.py` explains."""
        return max(self.choices, default=0) >= FORCED

    @property
    def forcible(self) -> dict[int, Forcible]:
        draw = Draw(self.dtype, self.choices)
        _draw_arguments(self.operation, draw)
        return draw.forcible

    @cached_property
    def template(self) -> dict[str, Any]:
        """Return the arguments, with a `Slot` (a shape and a domain, but no values) for each tensor."""
        return self.arguments_from(Draw(self.dtype, self.choices))

    def arguments_from(self, draw: Draw) -> dict[str, Any]:
        """Return the `template` that another source of decisions gives."""
        operation = self.operation

        def complete(name: str, leaf: Any) -> Any:
            if not isinstance(leaf, Slot):
                return leaf
            shape = leaf.shape if self.shape is None else self.shape
            return Slot(shape, leaf.domain or operation.domains.get(name, operation.domain))

        drawn = _draw_arguments(operation, draw)
        for name, index in self.options:
            values = operation.options[name]
            if values := values(**drawn) if callable(values) else values:
                drawn[name] = values[min(index, len(values) - 1)]
        return {name: map_leaves(lambda leaf: complete(name, leaf), value) for name, value in drawn.items()}  # noqa: B023

    @cached_property
    def _named_slots(self) -> list[tuple[str, Slot]]:
        return [
            (name, leaf)
            for name, value in self.template.items()
            for leaf in (value if type(value) in (list, tuple) else [value])
            if isinstance(leaf, Slot)
        ]

    @cached_property
    def slots(self) -> list[tuple[tuple[int, ...], Domain, str]]:
        """List each tensor's shape, domain and dtype."""
        return [(slot.shape, slot.domain, self.dtype_of(slot.domain)) for _, slot in self._named_slots if slot.domain]

    @cached_property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple(shape for shape, _, _ in self.slots)

    def dtype_of(self, domain: Domain) -> str:
        complex_dtype = "complex128" if self.dtype in ("float64", "complex128") else "complex64"
        named = {None: self.dtype, "real": dtypes.real_of(self.dtype), "complex": complex_dtype}
        return named.get(domain.dtype) or str(domain.dtype)

    @cached_property
    def slot_names(self) -> list[str]:
        return [name for name, _ in self._named_slots]

    @cached_property
    def tensor_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.slot_names))

    @cached_property
    def operands(self) -> tuple[str, ...]:
        """Name the tensors that hold numbers, as opposed to indices and masks."""
        numeric = (name for name, slot in self._named_slots if slot.domain and slot.domain.dtype not in dtypes.ALL)
        return tuple(dict.fromkeys(numeric))

    @cached_property
    def parameters(self) -> dict[str, Any]:
        return {name: value for name, value in self.template.items() if name not in self.tensor_names}

    @cached_property
    def signature(self) -> str:
        """Print what a compiler specialises on: the dtype, shapes and parameters."""
        return repr((self.dtype, [shape for shape, _, _ in self.slots], self.parameters))

    def layout_of(self, array: np.ndarray) -> str:
        """Return an array's layout, which is contiguous if it cannot have the structure's."""
        if self.layout == "contiguous":
            return self.layout
        suits = array.ndim >= _LEAST_RANKS[self.layout] and array.size > 1
        if suits and self.layout == "expanded":
            suits = len(array) > 1 and array[1:].tobytes() == array[:-1].tobytes()
        return self.layout if suits else "contiguous"


def _draw_arguments(operation: Operation, draw: Draw) -> dict[str, Any]:
    return operation.draw(draw) | {name: draw.choice(*options) for name, options in operation.params.items()}


@dataclass(frozen=True, eq=False)
class Case:
    """A structure with its values: one array for each of `structure.slots`, in that order."""

    structure: Structure
    arrays: tuple[np.ndarray, ...]

    def dump(self) -> list[Any]:
        """Return the row to store, from which `load` rebuilds the case."""
        structure = self.structure
        fields = [structure.dtype, structure.choices, structure.shape, structure.layout, structure.options]
        return [*fields, list(self.contents)]

    @classmethod
    def load(cls, operation: Operation, row: list[Any]) -> "Case":
        dtype, choices, shape, layout, options, contents = row
        shape, options = None if shape is None else tuple(shape), tuple(map(tuple, options))
        structure = Structure(operation, dtype, tuple(choices), shape, layout, options)
        slots = zip(contents, structure.slots, strict=True)
        return cls(structure, tuple(repeated(np.frombuffer(data, kind), size) for data, (size, _, kind) in slots))

    def filled(self, tensors: Sequence[Any]) -> dict[str, Any]:
        """Return the arguments, with these tensors in the slots."""
        remaining = iter(tensors)
        filled = dict(self.structure.template)
        for name in self.structure.tensor_names:
            if isinstance(filled[name], Slot):
                filled[name] = next(remaining)
            else:
                filled[name] = map_leaves(
                    lambda each: next(remaining) if isinstance(each, Slot) else each, filled[name]
                )
        return filled

    @cached_property
    def args(self) -> dict[str, Any]:
        return self.filled(self.arrays)

    def on_wire(self, array: np.ndarray) -> Any:
        """Return what stands in a call for one of the arrays, or for one that a recipe has made of them."""
        return Tensor.of(array, self.structure.layout_of(array))

    @cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        return tuple(map(self.on_wire, self.arrays))

    @cached_property
    def contents(self) -> tuple[bytes, ...]:
        return tuple([tensor.data for tensor in self.tensors])

    @cached_property
    def wire_args(self) -> dict[str, Any]:
        """Return `args` with `Tensor`s for arrays, made once for all the APIs of an operation."""
        return self.filled(self.tensors)

    @property
    def inputs(self) -> Inputs:
        return Inputs(self.args, self.structure.dtype, self.structure.operands)

    @cached_property
    def fingerprint(self) -> bytes:
        digest = hashlib.sha1(self.structure.signature.encode(), usedforsecurity=False)  # the quickest hash
        for tensor in self.tensors:
            digest.update(tensor.layout.encode())
            digest.update(tensor.data)
        return digest.digest()[:FINGERPRINT_BYTES]

    @property
    def size(self) -> int:
        return sum(array.size for array in self.arrays)

    def element(self, index: int, shape: tuple[int, ...] = (1,)) -> "Case":
        """Return one element of an elementwise case, repeated to fill `shape`."""
        arrays = [np.full(shape, array.flat[index], array.dtype) for array in np.broadcast_arrays(*self.arrays)]
        return Case(self.structure.but(shape=shape), tuple(arrays))

    @cached_property
    def twin(self) -> "Case | None":
        """Return the same values in the plainest form, which must get the same answer, or None if this is that form.
        That is a contiguous copy, or for an elementwise case whose tensors each repeat one value, a single element."""
        structure = self.structure
        if any(tensor.layout != "contiguous" for tensor in self.tensors):
            return Case(structure.but(layout="contiguous"), self.arrays)
        if not structure.operation.elementwise or any(array.size < 2 for array in self.arrays):
            return None
        uniform = all(t.data == t.data[: a.itemsize] * a.size for t, a in zip(self.tensors, self.arrays, strict=True))
        return self.element(0) if uniform else None
