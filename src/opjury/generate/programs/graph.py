"""A graph: a program in the catalog's terms. Its nodes are inputs and statements, and a `Ref` points to a node."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from opjury.calls import Ref
from opjury.calls.model import dtype_name, map_leaves
from opjury.catalog.cases import Case
from opjury.catalog.drawing import Domain, Slot
from opjury.catalog.layers import CHANNELS_FIRST
from opjury.catalog.operation import Operation
from opjury.catalog.sampling import GivenStructure
from opjury.matching.binding import Binding
from opjury.oracles import dtypes


class Alias(NamedTuple):
    """An input that is an earlier input itself, or the view of it at the index `key`."""

    source: Ref
    key: str = ""


class Input(NamedTuple):
    """An argument of the program. In each call it is an array, a Python number or an `Alias`."""

    values: tuple[Any, ...]


class TensorOperand(NamedTuple):
    """A tensor argument of a statement: a `Ref`, a constant array or a Python number. It must lie in `domain`."""

    source: Any
    domain: Domain


class Statement(NamedTuple):
    """One operation. `args` are its logical arguments, in which a bare `Ref` is a parameter that the program computes.

    It is a call of `binding`'s API, or else Python syntax with `template`, which `api` names as a method or a function.
    """

    operation: Operation
    args: Mapping[str, Any]
    api: str
    binding: Binding | None = None
    template: str = ""
    writes: bool = False  # its result replaces the content of its operand `x`

    @property
    def is_channels_last(self) -> bool:
        """Say whether its `x` and its result have their channels on the last axis, and not on the reference's."""
        return self.binding is not None and self.binding.recipe.outputs == CHANNELS_FIRST

    def _leaves(self) -> Iterator[Any]:
        for value in self.args.values():
            yield from value if type(value) in (list, tuple) else [value]

    @property
    def operands(self) -> list[TensorOperand]:
        return [each for each in self._leaves() if isinstance(each, TensorOperand)]

    @property
    def refs(self) -> list[Ref]:
        sources = (each.source if isinstance(each, TensorOperand) else each for each in self._leaves())
        return [each for each in sources if isinstance(each, Ref)]

    def mapped(self, function: Callable[[Any], Any]) -> "Statement":
        """Apply `function` to the source of each operand, and to each parameter."""

        def change(leaf: Any) -> Any:
            return leaf._replace(source=function(leaf.source)) if isinstance(leaf, TensorOperand) else function(leaf)

        return self._replace(args={name: map_leaves(change, value) for name, value in self.args.items()})

    def case(self, read: Callable[[Ref], np.ndarray]) -> Case:
        """Give the statement as a case of its operation. `read` gives the present values of what it refers to."""
        arrays: list[np.ndarray] = []

        def slot(name: str, leaf: Any) -> Any:
            if not isinstance(leaf, TensorOperand):
                return read(leaf).item() if isinstance(leaf, Ref) else leaf
            array = read(leaf.source) if isinstance(leaf.source, Ref) else np.asarray(leaf.source)
            arrays.append(np.moveaxis(array, -1, 1) if name == "x" and self.is_channels_last else array)
            return Slot(arrays[-1].shape, leaf.domain)

        given = {name: map_leaves(lambda leaf: slot(name, leaf), each) for name, each in self.args.items()}  # noqa: B023
        numeric = [
            dtype_name(array.dtype)
            for array, each in zip(arrays, self.operands, strict=True)
            if each.domain.dtype not in dtypes.ALL and not isinstance(each.source, int | float)
        ]
        options = tuple((name, 0) for name in given if name in self.operation.options)
        dtype = max(numeric, key=_coarseness, default=self.operation.dtypes[0])
        return Case(GivenStructure(self.operation, dtype, (), options=options, given=given), tuple(arrays))


def _coarseness(dtype: str) -> float:
    return dtypes.precision(dtype).eps if dtype in dtypes.INEXACT else 0


Node = Input | Statement


def refs_of(node: Node) -> list[Ref]:
    return node.refs if isinstance(node, Statement) else [v.source for v in node.values if isinstance(v, Alias)]


def redirected(node: Node, function: Callable[[Ref], Ref]) -> Node:
    """Apply `function` to each of a node's references."""
    if isinstance(node, Statement):
        return node.mapped(lambda leaf: function(leaf) if isinstance(leaf, Ref) else leaf)
    return Input(tuple(v._replace(source=function(v.source)) if isinstance(v, Alias) else v for v in node.values))


class Graph(NamedTuple):
    """A program, and how it is used. With `is_backward`, it is called once and its one output is differentiated."""

    nodes: tuple[Node, ...]
    outputs: tuple[Ref, ...]
    is_backward: bool = False
    is_dynamic: bool = False

    @property
    def inputs(self) -> dict[int, Input]:
        return {at: each for at, each in enumerate(self.nodes) if isinstance(each, Input)}

    @property
    def statements(self) -> dict[int, Statement]:
        return {at: each for at, each in enumerate(self.nodes) if isinstance(each, Statement)}

    @property
    def calls(self) -> int:
        return len(next(iter(self.inputs.values())).values)

    def with_nodes(self, changes: Mapping[int, Node]) -> "Graph":
        return self._replace(nodes=tuple(changes.get(at, each) for at, each in enumerate(self.nodes)))

    def renamed(self, function: Callable[[Ref], Ref]) -> "Graph":
        nodes = tuple(redirected(each, function) for each in self.nodes)
        return self._replace(nodes=nodes, outputs=tuple(dict.fromkeys(map(function, self.outputs))))

    def pruned(self) -> "Graph":
        """Remove the nodes that no output needs."""
        places = {old: new for new, old in enumerate(sorted(needed(self.nodes, self.outputs)))}
        kept = self._replace(nodes=tuple(self.nodes[at] for at in places))
        return kept.renamed(lambda ref: ref._replace(statement=places[ref.statement]))


def needed(nodes: Sequence[Node], outputs: Iterable[Ref]) -> set[int]:
    """Find the nodes that some values depend on. Every write is among them, since any view may show it."""
    found = {each.statement for each in outputs}
    for at, node in reversed(list(enumerate(nodes))):
        if at in found or (isinstance(node, Statement) and node.writes):
            found |= {at, *(each.statement for each in refs_of(node))}
    return found
