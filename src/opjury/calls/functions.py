"""Prints a program that has `Argument`s: as a function `f`, and as the calls of it.

Its mode has one of three names. A "trial" gives each call's outputs. "compiled" also gives the tensors among the
arguments after each call, and then the addresses of all those, as far as the dialect has them. "reverse" gives the
gradients of the outputs, times `weights`, in the arguments at `positions` of the body.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opjury.calls.model import Argument, Call, DType, Mode, Program, Ref, Snippet, Syntax, Tensor
from opjury.calls.printing import Dialect, indented, print_expressions, print_literal, print_tensor

TRIAL = "trial"


def _listed(names: list[str]) -> str:
    return ", ".join(names)


class FunctionPrinter:
    """`make` prints a tensor. The variables are x0, x1 and so on for `arguments`, and y0, y1 for `results`."""

    def __init__(self, program: Program, dialect: Dialect, make: Callable[[Tensor], str] | None = None) -> None:
        assert program.mode is not None
        self._program, self._dialect, self._mode = program, dialect, program.mode
        self._make = make or (lambda tensor: print_tensor(tensor, dialect))
        self._given = {at: each for at, each in enumerate(program.body) if isinstance(each, Argument)}
        self._names = {at: f"x{number}" for number, at in enumerate(self._given)}
        self._constants: list[str] = []
        self.arguments = list(self._names.values())
        self.calls = len(next(iter(self._given.values())).values)
        count = len(self._mode.positions if self._mode.name == "reverse" else program.outputs)
        self.results = [f"y{number}" for number in range(count)]

    def _leaf(self, leaf: Tensor | DType | Ref | Call) -> str:
        if isinstance(leaf, Call):
            return print_expressions(leaf, self._leaf, "")[0]
        if isinstance(leaf, DType):
            return self._dialect.dtype.format(leaf.name)
        if isinstance(leaf, Ref):
            return self._names[leaf.statement] + "".join(f"[{index}]" for index in leaf.path)
        self._constants.append(f"c{len(self._constants)} = {self._make(leaf)}")
        return f"c{len(self._constants) - 1}"

    def _syntax(self, syntax: Syntax) -> str:
        printed = {name: print_literal(value, self._leaf) for name, value in syntax.operands.items()}
        return syntax.template.format(**{name: f"({p})" if p[0] == "-" else p for name, p in printed.items()})

    def definition(self) -> list[str]:
        """Print the constants, and the function that uses them."""
        lines: list[str] = []
        for at, statement in enumerate(self._program.body):
            if isinstance(statement, Syntax) and statement.is_assignment:
                self._names[at] = self._leaf(statement.operands["x"])
                lines.append(self._syntax(statement))
            elif statement is not None and not isinstance(statement, (Argument, Snippet)):
                self._names[at] = f"r{len(lines)}"
                value = self._syntax(statement) if isinstance(statement, Syntax) else self._leaf(statement)
                lines.append(f"{self._names[at]} = {value}")
        lines.append(f"return {_listed([self._leaf(each) for each in self._program.outputs])}")
        return [*self._constants, f"def f({_listed(self.arguments)}):", *indented(lines)]

    def compiling(self) -> list[str]:
        return self._dialect.compiling(self._mode.backend, self._mode.is_dynamic).splitlines()

    def _value(self, value: Any) -> str:
        return self._syntax(value) if isinstance(value, Syntax) else print_literal(value, self._make)

    def _gradients(self, mode: Mode) -> list[str]:
        varied, weights = _listed([self._names[at] for at in mode.positions]), list(map(self._make, mode.weights))
        is_whole = len(mode.positions) == len(self.arguments)
        return [
            "f = function" if is_whole else f"def f({varied}): return function({_listed(self.arguments)})",
            f"xs = [{varied}]",
            f"w = {weights[0]}" if len(weights) == 1 else f"w = [{_listed(weights)}]",
            *self._dialect.modes["reverse"].splitlines(),
            f"[{_listed(self.results)}] = result",
        ]

    def call(self, number: int) -> list[str]:
        """Print statements that make one call's arguments, call `function`, and set the `results`."""
        lines = [f"{self._names[at]} = {self._value(each.values[number])}" for at, each in self._given.items()]
        if self._mode.name == "reverse":
            return [*lines, *self._gradients(self._mode)]
        return [*lines, f"{_listed(self.results)} = function({_listed(self.arguments)})"]

    def watched(self) -> list[str]:
        """List the expressions that are read after each call."""
        if self._mode.name != "compiled" or not self._dialect.storage:
            return self.results
        tensors = [self._names[at] for at, each in self._given.items() if isinstance(each.values[0], (Tensor, Syntax))]
        variables = [*self.results, *tensors]
        return [*variables, *(map(self._dialect.storage.format, variables) if self._dialect.keeps_aliasing else ())]


def worker_source(program: Program, dialect: Dialect) -> tuple[str, dict[str, Tensor]]:
    """Print source that sets `result` to a list, for each call, of what is watched. It needs the tensors by name."""
    tensors: dict[str, Tensor] = {}

    def name_of(tensor: Tensor) -> str:
        tensors[name := f"t{len(tensors)}"] = tensor
        return name

    printer = FunctionPrinter(program, dialect, name_of)
    definition, body = printer.definition(), ["seen = []"]
    for number in range(printer.calls):
        body += [*printer.call(number), f"seen.append([{_listed(printer.watched())}])"]
    compiling = printer.compiling() if program.mode and program.mode.backend else ["compiled = f"]
    lines = [*definition, *compiling, "def run(function):", *indented([*body, "return seen"]), "result = run(compiled)"]
    return "\n".join([*lines, ""]), tensors
