"""Builds a program one node at a time. Each statement is run eagerly, and stays only if it is right in every call.

The run also shows what no reference knows: the result's dtype, and whether it is a view.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from opjury.calls import Argument, Call, Mode, Outcome, Program, Ref, Syntax, Tensor
from opjury.calls.functions import TRIAL
from opjury.calls.model import dtype_name
from opjury.calls.printing import PLAIN_VALUE, Dialect
from opjury.catalog.cases import Case
from opjury.catalog.drawing import NO_SUCH_INPUT
from opjury.generate.programs.graph import Alias, Graph, Input, Node, Statement, needed
from opjury.generate.programs.memory import Memory, Placement
from opjury.generate.programs.statements import Rejected, decided_answer, require_right
from opjury.generate.programs.vocabulary import lower, missing_refs
from opjury.oracles import dtypes
from opjury.oracles.expectation import Expectation
from opjury.oracles.tolerance import identical
from opjury.runtime.client import Worker

MAX_STATEMENTS = 20
Located = dict[tuple[int, ...], np.ndarray]


class Effect(NamedTuple):
    """What a statement did in one call: its right answer on the eager operands, and its eager outputs."""

    expectation: Expectation
    outputs: dict[Ref, np.ndarray]


def located(outcome: Outcome) -> Located:
    """Give an outcome's arrays by their places in the result, such as (call, output)."""
    paths = (path.rstrip(PLAIN_VALUE)[1:-1].split("][") for path in outcome.detail.split())
    arrays = (each.array().astype(each.dtype, copy=False) for each in outcome.values)
    return {tuple(map(int, path)): array for path, array in zip(paths, arrays, strict=True)}


def _argument(node: Input) -> Argument:
    def on_wire(value: Any) -> Any:
        if isinstance(value, Alias):
            return Syntax(f"{{x}}[{value.key}]" if value.key else "{x}", {"x": value.source})
        return Tensor.of(value) if isinstance(value, np.ndarray) else value

    return Argument(tuple(map(on_wire, node.values)))


def _view(statement: Statement, expectation: Expectation, memory: Memory, owner: Ref, output: int) -> Placement:
    """Find where a view's elements lie, by applying its reference to their positions."""
    inside = {ref: place.positions for ref, place in memory.places.items() if place.owner == owner}
    moved = expectation.at(statement.case(lambda ref: inside[ref] if ref in inside else memory.read(ref)).args)
    if moved is None:
        raise Rejected("it makes a view that the reference cannot follow")
    return Placement(owner, np.asarray(moved[output].real.astype("intp")))


def _require_safe_write(statement: Statement, before: Memory, result: np.ndarray) -> None:
    """Refuse a write whose outcome depends on the order in which a kernel visits the elements."""
    target = statement.args["x"].source
    owner, index = before.places[target]
    if len(np.unique(index)) < index.size or result.shape != index.shape:
        raise Rejected("it writes to one place twice")
    changed = index[~identical(before.read(target), result)]
    for ref in statement.refs[1:]:
        other = before.places[ref]
        is_in_step = statement.operation.elementwise and np.array_equal(other.positions, index)
        if other.owner == owner and not is_in_step and np.isin(other.positions, changed).any():
            raise Rejected("it writes to what it reads")


class Builder:
    """A program so far. `memories` and `effects` have an entry for each call, and `body` is `nodes` as they run."""

    def __init__(self, dialect: Dialect, worker: Worker, calls: int) -> None:
        self._dialect, self._worker = dialect, worker
        self.nodes: list[Node] = []
        self.body: list[Call | Syntax | Argument] = []
        self.memories = [Memory() for _ in range(calls)]
        self.effects: list[dict[int, Effect]] = [{} for _ in range(calls)]
        self.numbers: set[Ref] = set()  # the values that are Python's numbers, and no tensors

    @classmethod
    def of(cls, graph: Graph, dialect: Dialect, worker: Worker) -> "Builder":
        """Build a whole graph, or raise `Rejected`."""
        if not (graph.inputs and graph.statements):
            raise Rejected("it has no input or no statement")
        builder = cls(dialect, worker, graph.calls)
        for node in graph.nodes:
            builder.add(node)
        if not set(graph.outputs) <= set(builder.tensors):
            raise Rejected("an output is no tensor")
        return builder

    @property
    def tensors(self) -> list[Ref]:
        return [ref for ref in self.memories[0].places if ref not in self.numbers]

    def read(self, ref: Ref) -> np.ndarray:
        """Return what a value now holds in the first call."""
        return self.memories[0].read(ref)

    def dtype(self, ref: Ref) -> str:
        return dtype_name(self.read(ref).dtype)

    def _needed_body(self, outputs: Sequence[Ref]) -> list[Call | Syntax | Argument | None]:
        wanted = needed(self.nodes, outputs)
        return [each if at in wanted else None for at, each in enumerate(self.body)]

    def tensor_inputs(self, graph: Graph) -> list[Ref]:
        """List the tensors among the arguments that the finished graph needs."""
        wanted = needed(self.nodes, graph.outputs)
        return [Ref(at) for at in graph.inputs if at in wanted and Ref(at) not in self.numbers]

    def differentiated(self, graph: Graph) -> list[Ref]:
        return [each for each in self.tensor_inputs(graph) if self.dtype(each) in dtypes.FLOATS]

    def program(self, graph: Graph, backend: str = "") -> Program:
        """Give the finished graph as it runs with a compiler, or eagerly without one."""
        mode = Mode("compiled", (), backend=backend, is_dynamic=graph.is_dynamic)
        if graph.is_backward:
            positions = tuple(each.statement for each in self.differentiated(graph))
            weights = Tensor.of(cotangent(self.read(graph.outputs[0])))
            mode = mode._replace(name="reverse", positions=positions, weights=(weights,))
        return Program(tuple(self._needed_body(graph.outputs)), graph.outputs, mode)

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Take back the nodes that were added inside, if a `Rejected` ends it."""
        count, memories, numbers = len(self.nodes), self.memories, set(self.numbers)
        try:
            yield
        except Rejected:
            del self.nodes[count:], self.body[count:]
            self.memories, self.numbers = memories, numbers
            self.effects = [{at: effect for at, effect in each.items() if at < count} for each in self.effects]
            raise

    @np.errstate(all="ignore")
    def add(self, node: Node) -> list[Ref]:
        """Add a node and return its results, or raise `Rejected` and change nothing."""
        try:
            return self._add_input(node) if isinstance(node, Input) else self._add_statement(node)
        except NO_SUCH_INPUT as error:  # from a record or a recipe, which was not written for such operands
            raise Rejected("the reference does not decide it") from error

    def _add_input(self, node: Input) -> list[Ref]:
        ref, memories = Ref(len(self.nodes)), [each.copy() for each in self.memories]
        for memory, value in zip(memories, node.values, strict=True):
            if isinstance(value, Alias):
                owner, index = memory.places[value.source]
                memory.places[ref] = Placement(owner, eval(f"index[{value.key or '...'}]", {"index": index}))
            else:
                memory.allocate(ref, np.asarray(value))
        if isinstance(node.values[0], int | float):
            self.numbers.add(ref)
        self.nodes.append(node)
        self.body.append(_argument(node))
        self.memories = memories
        return [ref]

    def _trial(self, statement: Statement, more: Sequence[Call | Syntax], outputs: Sequence[Ref]) -> Outcome:
        """Run what a statement depends on, and then `more`, which has its code."""
        body = self._needed_body([*statement.refs, *outputs])
        calls = Argument((0,) * len(self.memories))  # in case the program has no input yet
        (outcome,) = self._worker.run([Program((*body, *more, calls), tuple(outputs), Mode(TRIAL, ()))])
        if outcome.status != "ok":
            raise Rejected("the library refuses it eagerly")
        return outcome

    def _sharing(self, statement: Statement, code: Call | Syntax, results: list[Ref]) -> list[dict[Ref, Ref]]:
        """For each call, map each result that shares an operand's memory to that operand."""
        tensors = [each for each in statement.refs if each not in self.numbers]
        if statement.writes or not (self._dialect.storage and tensors and results):
            return [{} for _ in self.memories]
        asked, first = [*results, *tensors], len(self.body) + 1
        probes = list(map(self._address, asked))
        seen = located(self._trial(statement, [code, *probes], [Ref(first + at) for at in range(len(asked))]))
        found = []
        for call in range(len(self.memories)):
            addresses = {ref: int(seen[call, at]) for at, ref in enumerate(asked)}
            found.append({own: ref for own in results for ref in tensors if addresses[own] == addresses[ref]})
        return found

    def _require_in_place(self, statement: Statement, code: Call | Syntax) -> None:
        """Refuse a write that only binds its name to a new tensor, as `+=` does where there is no in-place form."""
        first, target = len(self.body), statement.args["x"].source
        body = [self._address(target), code, self._address(Ref(first + 1))]
        before, after, *_ = self._trial(statement, body, [Ref(first), Ref(first + 2)]).values
        if before != after:
            raise Rejected("it writes elsewhere than the reference")

    def _address(self, ref: Ref) -> Syntax:
        return Syntax(self._dialect.storage.format("{x}"), {"x": ref})

    def _outputs(self, statement: Statement, case: Case, expectation: Expectation, seen: Located) -> Located:
        """Hold one call's eager outputs to the reference. Return those that the reference has."""
        assert expectation.values is not None
        own = dict(list(seen.items())[: len(expectation.values)])
        arrays = [np.moveaxis(each, -1, 1) if statement.is_channels_last else each for each in own.values()]
        require_right(expectation, arrays)
        if statement.binding and statement.operation.witness:  # it must leave them alone, or they are not unique
            rewritten = statement.binding.answer(Outcome("ok", tuple(map(Tensor.of, seen.values()))), case).arrays
            if not all(np.array_equal(a, b, equal_nan=True) for a, b in zip(rewritten, arrays, strict=True)):
                raise Rejected("its outputs are not unique")
        return own

    def _add_statement(self, statement: Statement) -> list[Ref]:
        number = len(self.nodes)
        if len(self.effects[0]) >= MAX_STATEMENTS:
            raise Rejected("the program is full")
        cases = [statement.case(memory.read) for memory in self.memories]
        if statement.binding and not all(map(statement.binding.accepts, cases)):
            raise Rejected("the API does not take it")
        expectations, code = list(map(decided_answer, cases)), lower(statement, self.read)
        if missing_refs(statement, code) or (statement.writes and not isinstance(statement.args["x"].source, Ref)):
            raise Rejected("the API does not take it")
        # What is written to is read whole, to check the model of memory.
        owners = [each.places[statement.args["x"].source].owner for each in self.memories] if statement.writes else []
        outcome = self._trial(statement, [code], [Ref(number), *owners])
        seen, effects = located(outcome), []
        for call, (case, expectation) in enumerate(zip(cases, expectations, strict=True)):
            own = {path[2:]: array for path, array in seen.items() if path[:2] == (call, 0)}
            outputs = self._outputs(statement, case, expectation, own)
            effects.append(Effect(expectation, {Ref(number, path): each for path, each in outputs.items()}))
        results = list(effects[0].outputs)
        if any(list(each.outputs) != results for each in effects):
            raise Rejected("its number of outputs varies")
        is_number = outcome.detail.split()[0].endswith(PLAIN_VALUE)
        if is_number and statement.binding:  # a tracer cannot compute it
            raise Rejected("its result is no tensor")
        if statement.writes:
            self._require_in_place(statement, code)
        sharing = self._sharing(statement, code, [] if is_number else results)
        memories = [self._after(statement, *each) for each in zip(self.memories, effects, sharing, strict=True)]
        for call, owner in enumerate(owners):
            if not np.array_equal(memories[call].read(owner), seen[call, 1 + call], equal_nan=True):
                raise Rejected("it writes elsewhere than the reference")
        self.nodes.append(statement)
        self.body.append(code)
        self.memories = memories
        self.numbers.update(results if is_number else ())
        for by_number, effect in zip(self.effects, effects, strict=True):
            by_number[number] = effect
        return results

    @staticmethod
    def _after(statement: Statement, before: Memory, effect: Effect, sharing: dict[Ref, Ref]) -> Memory:
        memory = before.copy()
        for output, (ref, array) in enumerate(effect.outputs.items()):
            if statement.writes:
                _require_safe_write(statement, before, array)
                memory.write(target := statement.args["x"].source, array)
                memory.places[ref] = memory.places[target]
            elif ref in sharing:
                owner = before.places[sharing[ref]].owner
                memory.places[ref] = _view(statement, effect.expectation, before, owner, output)
                viewed = memory.read(ref)
                if viewed.dtype != array.dtype or not identical(viewed, array).all():
                    raise Rejected("it makes a view that the reference cannot follow")
            else:
                memory.allocate(ref, array)
        return memory


def cotangent(output: np.ndarray) -> np.ndarray:
    """Return the weights of an output whose gradient is taken: small whole numbers, of which the first is 1."""
    return np.resize(np.array([1, -2, 3, 2, -1], output.dtype), output.shape)
