"""Prints a program as Python. Workers evaluate the same `Dialect` templates, so what is printed is what ran."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from opjury.calls.model import Call, DType, Outcome, Program, Ref, Tensor

# Ends the path of a result that is Python's or NumPy's, not the library's tensor.
PLAIN_VALUE = "!"
COMPILING = ("compiled", "traced")  # the modes whose templates set `compiled`
# By layout: the array of which such a tensor is a view.
_MEMORY = {
    "strided": "np.repeat({0}, 2, axis=-1)",
    "transposed": "np.swapaxes({0}, -1, -2).copy()",
    "padded": "np.insert({0}, [0, 0, 0], 7, axis=-1)",
    "channels_last": "np.moveaxis({0}, 1, -1).copy()",
}
_MAX_PERIOD, _MIN_REPEATS = 16, 32


class Dialect(NamedTuple):
    """The Python source that one library needs for common steps. In a template, `{0}` stands for the operand."""

    prelude: tuple[str, ...]  # statements that import the library and set it up
    tensor: str  # a NumPy array as the library's tensor
    dtype: str  # a dtype's name as the library's dtype
    to_bfloat16: str  # a float32 tensor as bfloat16
    to_float32: str
    to_numpy: str
    # A view with its last two axes swapped. Empty where tensors have no strides, and so only one layout.
    swap_axes: str = ""
    # An empty tensor with no memory at all, as the library itself makes them. One that shares NumPy's has a pointer.
    own_empty: str = "{0}"
    before_crash: str = ""  # a statement for the scripts of crashes
    wait: str = "{0}"  # for a library that returns a result before it has computed it
    # For `reverse`, `forward` and `second`: statements that set `result` from the function `f`, the list of its
    # arguments `xs`, the weights `w` and the list of tangents `vs`. For `compiled`, and for `traced` where that is a
    # cheap first step of it: statements that set `compiled` from `f`. For `stage`, where derivatives are
    # compiled whole: a statement that sets `compiled` from the function `derivative`. For a calling form
    # (`generate/forms/`): statements that set `result` from `f` and `xs`.
    modes: dict[str, str] = {}  # noqa: RUF012
    # Statements that send all later work to the GPU, at full precision. They are all that its scripts differ in.
    cuda: tuple[str, ...] = ()
    # For "expanded": a view of a tensor whose first axis repeats its first slice. For "channels_last": a view with the
    # last axis moved to position 1. For "padded": a view without the first three elements of each row.
    views: dict[str, str] = {}  # noqa: RUF012
    variable: str = ""  # a layer's weight as an element of `xs`, if the mode `reverse` can take one
    # For whole programs. By the compiler's name, the cheapest first: statements that set `compiled` from `f`. There,
    # `{0}` becomes `dynamic` if shapes will change. Without any, the mode `compiled` is the one compiler.
    backends: dict[str, str] = {}  # noqa: RUF012
    dynamic: str = ""
    storage: str = ""  # the address of a tensor's memory, which its views share. Without it, no program writes.
    # Whether compiled code is promised to share memory, and to run in-place APIs, as eager code does.
    keeps_aliasing: bool = False
    faults: dict[str, str] = {}  # by compiler: exceptions that are no refusals, besides INTERNAL_ERRORS  # noqa: RUF012
    # For "cond": `{then}` if the tensor `{condition}` holds, else `{otherwise}`. For "loop": `{body}`, an expression in
    # `carry`, applied `{count}` times from `{start}`. For "update": a copy of `{x}` with `{y}` at the index `{key}`.
    # For "length": that of `{x}` along `{axis}`, if `shape` does not have it while shapes are dynamic.
    syntax: dict[str, str] = {}  # noqa: RUF012
    real_reverse: str = ""  # a plainer template for the mode `reverse`, where no tensor is complex

    @property
    def compilers(self) -> list[str]:
        """Name the compilers of whole programs, the cheapest first."""
        return list(self.backends) or (["the compiler"] if "compiled" in self.modes else [])

    def compiling(self, backend: str, is_dynamic: bool) -> str:
        """Return the statements that set `compiled` from `f` with one of `compilers`."""
        if not self.backends:
            return self.modes["compiled"]
        return self.backends[backend].format(self.dynamic if is_dynamic else "")

    def tensor_template(self, dtype: str, layout: str, empty: bool = False) -> str:
        """Return source that makes a tensor with these properties from the array `{0}`."""
        views = {"strided": "{0}[..., ::2]", "transposed": self.swap_axes, **self.views} if self.swap_axes else {}
        source = self.tensor.format(_MEMORY.get(layout, "{0}") if layout in views else "{0}")
        if empty:
            source = self.own_empty.format(source)
        if dtype == "bfloat16":
            source = self.to_bfloat16.format(source)
        return views.get(layout, "{0}").format(source)

    def array_template(self, dtype: str) -> str:
        """Return source that reads the tensor `{0}` as an array."""
        return self.to_numpy.format(self.to_float32 if dtype == "bfloat16" else "{0}")


def print_number(value: Any) -> str:
    """Print the shortest literal that gives the same value again in the value's own dtype."""
    if isinstance(value, (complex, np.complexfloating)):
        return f"complex({print_number(value.real)}, {print_number(value.imag)})"
    if not isinstance(value, (float, np.floating)):
        return str(value)
    if math.isnan(value):
        return "-np.nan" if math.copysign(1, value) < 0 else "np.nan"
    if math.isinf(value):
        return "np.inf" if value > 0 else "-np.inf"
    short = float(str(value))
    # A literal is read as float64 first, and that second rounding can move it.
    return repr(short if type(value)(short) == value else float(value))


def print_nested(array: np.ndarray) -> str:
    if array.ndim == 0:
        return print_number(array[()])
    return "[" + ", ".join(print_nested(array[row, ...]) for row in range(len(array))) + "]"


def print_array(array: np.ndarray) -> str:
    dtype = f'dtype="{array.dtype.name}"'
    if array.size == 0:
        return f"np.zeros({array.shape}, {dtype})"
    flat = array.reshape(-1)
    if array.size > 4 and flat.tobytes() == flat[:1].tobytes() * array.size:
        return f"np.full({array.shape}, {print_number(flat[0])}, {dtype})"
    for period in range(2, min(_MAX_PERIOD, array.size // _MIN_REPEATS) + 1):
        if flat[period:].tobytes() == flat[:-period].tobytes():
            return f"np.resize({print_array(flat[:period])}, {array.shape})"
    return f"np.array({print_nested(array)}, {dtype})"


def print_literal(value: Any, print_leaf: Any = None) -> str:
    """Print an argument. `print_leaf` prints the `Tensor`s, `DType`s, `Ref`s and `Call`s in it."""
    if isinstance(value, (Tensor, DType, Ref, Call)):
        return str(print_leaf(value))
    if isinstance(value, (list, tuple)):
        items = ", ".join(print_literal(item, print_leaf) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' if len(value) == 1 else ''})"
    if isinstance(value, np.ndarray):
        return print_array(value)
    return repr(value) if isinstance(value, str) else print_number(value)


def print_expressions(call: Call, print_leaf: Callable[[Any], str], name: str) -> list[str]:
    """Print a call. The last expression gives the result, and any before it prepare an object in `name`."""

    def listed(args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        keywords = (f"{key}={print_literal(value, print_leaf)}" for key, value in kwargs.items())
        return f"({', '.join([*(print_literal(value, print_leaf) for value in args), *keywords])})"

    if call.method:
        made = f"{print_literal(call.args[0], print_leaf)}.{call.api.rpartition('.')[2]}"
        made += listed(call.args[1:], call.kwargs)
    else:
        made = call.api + listed(call.args, call.kwargs)
    steps = []
    for member, args, kwargs in call.then:
        steps.append((f".{member}" if member else "") + ("" if args is None else listed(args, kwargs)))
    return [f"{name} = {made}", *(name + step for step in steps)] if len(steps) > 1 else [made + "".join(steps)]


def print_tensor(tensor: Tensor, dialect: Dialect) -> str:
    return dialect.tensor_template(tensor.dtype, tensor.layout, 0 in tensor.shape).format(print_array(tensor.array()))


def named_tensors(code: Program | Call, dtype: str = "{0}", prefix: str = "t") -> tuple[dict[str, Tensor], list[str]]:
    """Name a program's tensors, and print its lines in those names. The last line is the expression of its result.

    `dtype` is the dialect's template for dtypes.
    """
    body, outputs, _ = Program.of(code)
    tensors: dict[str, Tensor] = {}
    results: list[str] = []

    def print_leaf(leaf: Tensor | DType | Ref | Call) -> str:
        if isinstance(leaf, Call):  # a nested call has one step at most
            return print_expressions(leaf, print_leaf, "")[0]
        if isinstance(leaf, DType):
            return dtype.format(leaf.name)
        if isinstance(leaf, Ref):
            return results[leaf.statement] + "".join(f"[{index}]" for index in leaf.path)
        name = f"{prefix}{len(tensors)}"
        tensors[name] = leaf
        return name

    lines: list[str] = []
    for number, statement in enumerate(body):
        if isinstance(statement, Tensor):
            results.append(print_leaf(statement))
            continue
        assert isinstance(statement, Call), "`functions.py` prints the programs that have arguments"
        *preparation, expression = print_expressions(statement, print_leaf, f"layer{number or ''}")
        if number == len(body) - 1 and not outputs:
            return tensors, [*lines, *preparation, expression]
        results.append(f"r{number}")
        lines += [*preparation, f"r{number} = {expression}"]
    return tensors, [*lines, print_literal(outputs, print_leaf) if outputs else results[-1]]


class Source(NamedTuple):
    """A program in Python. Once `tensors` are made and `compiling` and `definition` have run, `expression` gives the
    result. `compiling` sets `compiled` and uses none of the tensors, so it need not run again for other values."""

    tensors: dict[str, Tensor]
    compiling: list[str]
    definition: list[str]
    expression: str


def printed_source(program: Program, dialect: Dialect, prefix: str = "t") -> Source:
    """Print a program. One with a mode becomes the function `f`, to which the mode's template is applied."""
    tensors, (*lines, expression) = named_tensors(program, dialect.dtype, prefix)
    if (mode := program.mode) is None:
        return Source(tensors, [], lines, expression)
    # The lines before a single call set up a layer, which is not part of the function.
    before, inside = (lines, []) if len(program.body) == 1 else ([], lines)
    names = [f"{prefix}{position}" for position in mode.positions]

    def function(arguments: Iterable[str], body: list[str], result: str) -> list[str]:
        return [f"def f({', '.join(arguments)}):", *indented([*body, f"return {result}"])]

    compiling, definition = [], [*before, *function(names, inside, expression + mode.output)]
    if mode.name in COMPILING:
        return Source(
            tensors, [*definition, *dialect.modes[mode.name].splitlines()], [], f"compiled({', '.join(names)})"
        )
    if mode.through:
        compiling = [*function(tensors, inside, expression + mode.output), *dialect.modes[mode.through].splitlines()]
        definition = function(names, [], f"compiled({', '.join(tensors)})")
    members = {f"{prefix}{at}": dialect.variable.format(f"layer.{member}") for at, member in mode.variables}
    tangents = {f"v{position}": tangent for position, tangent in zip(mode.positions, mode.tangents)}
    weights = {f"w{number}" if program.outputs else "w": each for number, each in enumerate(mode.weights)}
    tensors |= tangents | weights
    definition.append(f"xs = [{', '.join(members.get(name, name) for name in names)}]")
    definition += [f"vs = [{', '.join(tangents)}]"] if tangents else []
    definition += [f"w = [{', '.join(weights)}]"] if weights and program.outputs else []
    is_real_reverse = mode.name == "reverse" and not any("complex" in each.dtype for each in tensors.values())
    definition += ((is_real_reverse and dialect.real_reverse) or dialect.modes[mode.name]).splitlines()
    if "stage" not in dialect.modes or not mode.staged or mode.through or not (weights or tangents):
        return Source(tensors, compiling, definition, "result")
    everything = ", ".join(tensors)
    staged = [f"def derivative({everything}):", *indented([*definition, "return result"]), dialect.modes["stage"]]
    return Source(tensors, staged, [], f"compiled({everything})")


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def print_program(code: Program | Call, dialect: Dialect, prefix: str = "t") -> tuple[list[str], str]:
    """Print the statements that prepare a program's result, tensors first, and the expression that gives it."""
    tensors, compiling, definition, expression = printed_source(Program.of(code), dialect, prefix)
    made = [f"{name} = {print_tensor(each, dialect)}" for name, each in tensors.items()]
    return [*made, *compiling, *definition], expression


def print_result(code: Program | Call, dialect: Dialect) -> list[str]:
    """Print statements that leave a program's result in the variable `result`."""
    statements, expression = print_program(code, dialect)
    return statements if expression == "result" else [*statements, f"result = {expression}"]


def print_outputs(outcome: Outcome, dialect: Dialect, result: str) -> list[str]:
    """Print, for each value of the outcome, an expression that reads it as an array from the variable `result`."""
    return [
        f"np.asarray({result}{path[:-1]})"
        if path.endswith(PLAIN_VALUE)
        else dialect.array_template(value.dtype).format(result + path)
        for value, path in zip(outcome.values, outcome.detail.split(" "))
    ]


def printed(program: Program, dialect: Dialect) -> str:
    """Print a whole program as text. Its last line is the expression of its result."""
    statements, expression = print_program(program, dialect)
    return "\n".join([*statements, expression])
