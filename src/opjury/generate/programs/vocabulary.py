"""The operations that one library's programs may use, and how a statement is written in that library.

APIs are found by name alone. None needs validating, since each statement is held to its reference when it is tried.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from opjury.calls import Call, Ref, Syntax, Tensor
from opjury.calls.model import map_leaves
from opjury.catalog import operations
from opjury.catalog.cases import Case
from opjury.catalog.operation import Operation
from opjury.generate.arguments import leaves, map_values
from opjury.generate.programs.graph import Statement, TensorOperand
from opjury.matching.binding import Binding, Unbindable
from opjury.matching.candidates import candidates
from opjury.matching.discovery import Discovery


class _Int(int):
    """A parameter's present value, marked so that it can be found again in the call."""

    ref: Ref


class _Float(float):
    ref: Ref


def _marked(ref: Ref, value: Any) -> Any:
    marked = _Float(value) if isinstance(value, float) else _Int(value)
    marked.ref = ref
    return marked


@dataclass(frozen=True, eq=False)
class _InProgram(Case):
    """A case whose call refers to a program's values. `sources` has each such array with what stands for it."""

    sources: Sequence[tuple[np.ndarray, Any]] = ()

    def on_wire(self, array: np.ndarray) -> Any:
        same = (source for each, source in self.sources if each.__array_interface__ == array.__array_interface__)
        return next(same, Tensor.of(array))


def _as_syntax(statement: Statement) -> Syntax:
    def source(leaf: Any) -> Any:
        value = leaf.source if isinstance(leaf, TensorOperand) else leaf
        return Tensor.of(value) if isinstance(value, np.ndarray) else value

    operands = {name: source(value) for name, value in statement.args.items() if name != "form"}
    return Syntax(statement.template, operands, statement.writes)


def lower(statement: Statement, read: Callable[[Ref], np.ndarray]) -> Call | Syntax:
    """Write a statement in its library. An operand that a recipe converts is then a constant, and no reference."""
    if statement.binding is None:
        return _as_syntax(statement)
    sources: list[tuple[np.ndarray, Any]] = []

    def own(leaf: Any) -> Any:
        """Give each operand an array of its own, by whose address it is known again."""
        if isinstance(leaf, Ref):
            return _marked(leaf, read(leaf).item())
        if not isinstance(leaf, TensorOperand) or isinstance(leaf.source, np.ndarray):
            return leaf
        sources.append((np.array(read(leaf.source) if isinstance(leaf.source, Ref) else leaf.source), leaf.source))
        return leaf._replace(source=sources[-1][0])

    case = statement._replace(args={name: map_leaves(own, each) for name, each in statement.args.items()}).case(read)
    call = statement.binding.call(_InProgram(case.structure, case.arrays, sources))
    return map_values(lambda leaf: leaf.ref if isinstance(leaf, _Int | _Float) else leaf, call)


def missing_refs(statement: Statement, code: Call | Syntax) -> set[Ref]:
    """Find what a statement refers to that its call does not, because a recipe has converted it."""
    if isinstance(code, Syntax):
        return set()
    return set(statement.refs) - {each for each in leaves(code) if isinstance(each, Ref)}


def _usualness(binding: Binding) -> tuple[object, ...]:
    """Give the key by which the API that most programs would use comes first."""
    is_namesake = binding.name.rpartition(".")[2] in (binding.operation.name, *binding.operation.aliases[:1])
    return "experimental" in binding.name, binding.api.is_derived, not is_namesake, bool(binding.assumed)


class Vocabulary:
    """`chosen` are the operations that programs are built around. Motifs may use any other beside them."""

    def __init__(self, library: Discovery, chosen: Sequence[Operation]) -> None:
        self.library, self.dialect = library, library.dialect
        # A layer's class would be made inside the compiled function, which no program does.
        apis = [api for api in library.apis if api.form != "class"]
        self._apis = candidates(apis, [each for each in operations().values() if each.reference])
        self._bindings: dict[Operation, list[Binding]] = {}
        # A distribution's functions only combine kernels that programs have anyway, and take longest to compile.
        self.operations = [each for each in chosen if each.category != "distribution" and self.bindings(each)]
        self.compiles_each_call = bool(library.environment.settings.max_signatures)

    def bindings(self, operation: Operation, in_place: bool = False) -> list[Binding]:
        """List the APIs that may implement an operation, the most usual first."""
        if operation not in self._bindings:
            found = []
            for api in self._apis.get(operation, ()):
                with suppress(Unbindable):
                    found.append(Binding(operation, api))
            usable = (each for each in found if not (each.is_slow or each.recipe.then or each.name.endswith("__")))
            self._bindings[operation] = sorted(usable, key=_usualness)
        return [each for each in self._bindings[operation] if each.api.is_in_place == in_place]

    @cached_property
    def in_place(self) -> list[Operation]:
        """The operations that have an in-place form which compiled code must respect."""
        return [each for each in self._apis if self.dialect.keeps_aliasing and self.bindings(each, in_place=True)]

    @cached_property
    def _tensor_class(self) -> str:
        return next((api.names[0] for api in self.library.apis if api.form == "method"), "operator.").rpartition(".")[0]

    def special_method(self, name: str) -> str:
        """Name a special method of the library's tensors, such as `torch.Tensor.__add__`."""
        return f"{self._tensor_class}.__{name}__"
