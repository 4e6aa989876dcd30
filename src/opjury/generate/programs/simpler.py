"""Proposes simpler forms of a graph, for the shrinker: fewer calls and statements, then shapes and values.

A proposal need not be valid. It is built again before it is compiled, and that rejects it cheaply.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from opjury.calls import Ref
from opjury.generate.programs.builder import Builder
from opjury.generate.programs.graph import Alias, Graph, Input, Node, Statement
from opjury.generate.programs.syntax import NEGATION

Negation = Callable[[Ref], Statement]
_SHORT = (1, 2, 4)


def fewer_calls(graph: Graph, last: int) -> Iterator[Graph]:
    """Keep only the failing call, or those up to it, or all of them but one. Then do without dynamic shapes, and
    without the backward pass."""
    others = [[each for each in range(last + 1) if each != call] for call in range(last)]
    for calls in ([last], list(range(last + 1)), *others):
        yield graph.with_nodes({at: Input(tuple(each.values[n] for n in calls)) for at, each in graph.inputs.items()})
    yield graph._replace(is_dynamic=False)
    yield graph._replace(is_backward=False)


def fewer_outputs(graph: Graph, failing: list[Ref]) -> Iterator[Graph]:
    """Return only what fails, or leave out one output. Then return an output's operand in its place."""
    outputs = graph.outputs
    if not graph.is_backward:
        yield graph._replace(outputs=tuple(dict.fromkeys(failing)))
    for gone in outputs if len(outputs) > 1 else ():
        yield graph._replace(outputs=tuple(each for each in outputs if each != gone))
    for output in outputs:
        node = graph.nodes[output.statement]
        for operand in node.refs if isinstance(node, Statement) else ():
            yield graph._replace(outputs=tuple(dict.fromkeys(operand if each == output else each for each in outputs)))


def _inserted(graph: Graph, before: int, node: Node) -> Graph:
    """Put a node before another, so that it has the number `before`."""
    moved = graph.renamed(lambda ref: ref._replace(statement=ref.statement + (ref.statement >= before)))
    return moved._replace(nodes=(*moved.nodes[:before], node, *moved.nodes[before:]))


def _replaced(graph: Graph, old: Ref, new: Ref) -> Graph:
    """Make all that uses `old` use `new`, which comes before it."""
    return graph.renamed(lambda ref: new if ref == old else ref)


def _as_input(builder: Builder, ref: Ref, sign: int = 1) -> Input:
    arrays = (each[ref.statement].outputs[ref] for each in builder.effects)
    arrays = (np.array(each if sign > 0 or each.dtype == bool else -each) for each in arrays)
    return Input(tuple(each.item() if ref in builder.numbers else each for each in arrays))


def fewer_statements(graph: Graph, builder: Builder) -> Iterator[Graph]:
    """From the last statement on: make its result an input, use one of its operands instead, or leave out a write."""
    writes = [at for at, each in graph.statements.items() if each.writes]
    if len(writes) > 1:
        yield _without_writes(graph, writes)
    for at, statement in reversed(graph.statements.items()):
        if statement.writes:
            yield _without_writes(graph, [at])
            continue
        for ref in builder.effects[0][at].outputs:
            if graph.outputs != (ref,):
                yield _replaced(_inserted(graph, at, _as_input(builder, ref)), ref._replace(statement=at + 1), Ref(at))
            alike = [each for each in statement.refs if builder.read(each).shape == builder.read(ref).shape]
            yield from (_replaced(graph, ref, each) for each in alike)


def _without_writes(graph: Graph, numbers: list[int]) -> Graph:
    for at in numbers:
        statement = graph.statements[at]
        graph = _replaced(graph, Ref(at), statement.args["x"].source).with_nodes({at: Input((0,) * graph.calls)})
    return graph


def plainer_statements(graph: Graph, builder: Builder, negation: Negation) -> Iterator[Graph]:
    """Replace a statement by a negation: of a new input if any producer will do, or of an operand if any user will. So
    the operations that remain are those that the defect needs."""
    for at, statement in graph.statements.items() if len(graph.statements) > 1 else ():
        if statement.template == NEGATION or statement.writes or Ref(at) in builder.numbers:
            continue
        if Ref(at) in builder.effects[0][at].outputs:
            for operand in statement.refs:
                if graph.outputs == (Ref(at),) or builder.read(operand).shape == builder.read(Ref(at)).shape:
                    yield graph.with_nodes({at: negation(operand)})
            if Ref(at) not in graph.outputs:
                yield _inserted(graph, at, _as_input(builder, Ref(at), -1)).with_nodes({at + 1: negation(Ref(at))})


def _with_arrays(graph: Graph, change: Callable[[np.ndarray], np.ndarray], only: int | None = None) -> Graph:
    """Apply a change to the arrays of every input and constant, or of `only` one node."""

    def changed(value: Any) -> Any:
        return np.array(change(value)) if isinstance(value, np.ndarray) else value

    nodes = {
        at: node.mapped(changed) if isinstance(node, Statement) else Input(tuple(map(changed, node.values)))
        for at, node in enumerate(graph.nodes)
        if only in (None, at)
    }
    return graph.with_nodes(nodes)


def _arrays(graph: Graph) -> list[np.ndarray]:
    return [value for node in graph.inputs.values() for value in node.values if isinstance(value, np.ndarray)]


def _with_length(graph: Graph, old: int, new: int, start: int) -> Graph:
    """Crop every axis of one length. A shape among the parameters follows."""

    def cropped(array: np.ndarray) -> np.ndarray:
        return array[tuple(slice(start, start + new) if length == old else slice(None) for length in array.shape)]

    def resized(name: str, value: Any) -> Any:
        is_shape = name.endswith(("shape", "sizes")) and type(value) is tuple
        return tuple(new if length == old else length for length in value) if is_shape else value

    graph = _with_arrays(graph, cropped)
    args = {at: {name: resized(name, v) for name, v in each.args.items()} for at, each in graph.statements.items()}
    return graph.with_nodes({at: each._replace(args=args[at]) for at, each in graph.statements.items()})


def smaller_shapes(graph: Graph) -> Iterator[Graph]:
    """Drop the first axis of the inputs of the highest rank, and shorten the axes of one length at a time."""
    rank = max((each.ndim for each in _arrays(graph)), default=0)
    for index in (0, -1) if rank > 1 else ():
        yield _with_arrays(graph, lambda array: array[index] if array.ndim == rank else array)  # noqa: B023
    for old in sorted({length for each in _arrays(graph) for length in each.shape}, reverse=True):
        for new in (each for each in (*_SHORT, old // 2) if 0 < each < old):
            yield from (_with_length(graph, old, new, start) for start in (0, old - new))


def _counting(array: np.ndarray) -> np.ndarray:
    return (np.arange(array.size) % 7 + 1).reshape(array.shape).astype(array.dtype) if array.dtype != bool else array


def _finite(array: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(array), array, np.ones_like(array))


def _single(array: np.ndarray) -> np.ndarray:
    return array if array.dtype.kind in "bc" else array.astype("float32")


def plainer_values(graph: Graph) -> Iterator[Graph]:
    """Do without NaN and infinity, other dtypes than float32 and aliased inputs. Then fill the inputs plainly."""
    yield _with_arrays(graph, _finite)
    yield _with_arrays(graph, _single)
    for at, node in graph.inputs.items():
        if all(isinstance(each, Alias) and not each.key for each in node.values):
            yield _replaced(graph, Ref(at), node.values[0].source)
    yield _with_arrays(graph, _counting)
    for at in graph.inputs:
        yield _with_arrays(graph, _counting, at)
