"""The record of something that draws at random: the law of its draws, and each library's call as a line of Python.

A line may use the record's parameters, and these names:

    shape, size         the shape to draw, (n, 3); and the same without the axis that a batch of parameters brings
    tensor(v)           a tensor with the value v, or a batch of three such values. `single(v)` is never a batch
    full(v), rows(v)    a tensor that repeats v over `shape`, or over its last axis alone
    zeros(s)            a tensor of the shape s
    initialised(i, s)   one that the initialiser i has filled
    dtype               the dtype under test
    key, seed           a JAX key, and a pair of integers, which are new in each call
    generator           an object that the library's seed has made

A line with none of `shape`, `size`, `n` and `full` gives one draw a call. After ` -> ` may come an expression that puts
the axes of `x`, which stacks the results of all calls, into the order (call, n, 3, the axes of one draw).
"""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from opjury.oracles.dtypes import FLOATS
from opjury.oracles.rules import matches


class Law(NamedTuple):
    """What holds of the draws, in expressions of `x`, whose first axis lists them. `margins` gives the SciPy
    distribution of some numbers that a draw has. `violations` are true of no draw, and may use the dtype's `eps`; each
    key ends the sentence "It gives ...". `event` is the shape of one draw."""

    margins: Mapping[str, Any]
    violations: Mapping[str, str] = {}
    event: tuple[int, ...] = ()


class Excuse(NamedTuple):
    """A documented bias. For the APIs that match the shell-style patterns `apis`, the distribution goes untested where
    `holds` is true of the dtype and the parameters. The exact properties are still tested."""

    apis: str
    reason: str
    holds: Callable[..., bool]


def scalar(distribution: Callable[..., Any]) -> Callable[..., Law]:
    """Make the law of single numbers, from a function of the parameters that gives their distribution."""
    return lambda **parameters: Law({"x": distribution(**parameters)})


def out_first(layer: Sequence[int]) -> tuple[int, ...]:
    """Give the shape of a weight in PyTorch's order. `layer` has its inputs, its outputs and its kernel's size."""
    return (layer[1], layer[0], *layer[2:])


def out_last(layer: Sequence[int]) -> tuple[int, ...]:
    return (*layer[2:], layer[0], layer[1])


def paddle_order(layer: Sequence[int]) -> tuple[int, ...]:
    return out_first(layer) if len(layer) > 2 else out_last(layer)


def cut(loc: float, scale: float, ends: Sequence[float]) -> tuple[float, ...]:
    """Give the ends of a truncated distribution, from their distances in units of its scale."""
    return tuple(loc + each * scale for each in ends)


# What a line may apply to its parameters. It is worked out before the line is printed.
HELPERS = {each.__name__: each for each in (out_first, out_last, paddle_order, cut, len, np.linalg.cholesky)}
# By library: a tensor of the shape `{1}`, which the initialiser `{0}` has filled.
_INITIALISED = {
    "paddle": "paddle.create_parameter({1}, dtype, default_initializer={0})",
    "mindspore": "mindspore.common.initializer.initializer({0}, {1}, dtype).init_data()",
    "chainer": "chainer.initializers.generate_array({0}, {1}, np, dtype)",
}
# By library: the statement that seeds it with `{0}`, and the expression of its `generator`.
SEEDING = {
    "torch": ("torch.manual_seed({0})", ""),
    "tensorflow": ("tensorflow.random.set_seed({0})", "tensorflow.random.Generator.from_seed({0})"),
    "keras": ("keras.utils.set_random_seed({0})", "keras.random.SeedGenerator({0})"),
    "jax": ("", ""),
    "paddle": ("paddle.seed({0})\nnp.random.seed({0})", ""),
    "mindspore": ("mindspore.set_seed({0})\nmindspore.manual_seed({0})", ""),
    "chainer": ("np.random.seed({0})", ""),
    "mlx": ("mlx.core.random.seed({0})", ""),
    "numpy": ("", "np.random.default_rng({0})"),
}
# By library: why the same seed need not give the same draws twice in one process.
UNREPEATABLE = {"mindspore": "its operators keep their generators, so a seed repeats only in a new process"}
_GENERATORS = {"tensorflow": "tensorflow.random.Generator", "numpy": "numpy.random.Generator"}


@dataclass(frozen=True, eq=False)
class SamplerCall:
    """One line of a record. One that starts with `generator` has its library before it, as in `numpy: generator...`."""

    line: str

    @cached_property
    def expression(self) -> str:
        text = re.sub(r"^\w+: ", "", self.line).partition(" -> ")[0]
        found = re.fullmatch(r"initialised\((.*\)), (.*)\)", text)
        return _INITIALISED[self.library].format(*found.groups()) if found else text

    @property
    def arrangement(self) -> str:
        return self.line.partition(" -> ")[2]

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(each.id for each in ast.walk(ast.parse(self.expression)) if isinstance(each, ast.Name))

    @cached_property
    def library(self) -> str:
        return next(name for name in re.findall(r"\w+", self.line) if name in SEEDING)

    @cached_property
    def api(self) -> str:
        """Name what draws: a generator's or a tensor's method, or else the first name in the library."""
        if found := re.search(r"generator\.(\w+)", self.expression):
            return f"{_GENERATORS[self.library]}.{found[1]}"
        if found := re.match(r"full\(.*?\)\.(\w+)", self.expression):
            return f"{self.library}.Tensor.{found[1]}"
        return re.findall(rf"\b{self.library}\.[\w.]+", self.line)[0]

    @property
    def is_one_a_call(self) -> bool:
        return self.names.isdisjoint({"shape", "size", "n", "full"})


@dataclass(frozen=True, eq=False)
class Sampler:
    """`parameters` lists the values of each, an ordinary one first. `law` gets those that a line uses, and has defaults
    for the rest. `lines` has a line for each API."""

    name: str
    law: Callable[..., Law]
    parameters: Mapping[str, Sequence[Any]]
    lines: str
    dtypes: tuple[str, ...] = FLOATS
    arrangement: str = "x"  # for the lines that have none of their own
    family: str = "sampler"
    excuses: tuple[Excuse, ...] = ()

    def excuses_of(self, api: str) -> list[Excuse]:
        return [each for each in self.excuses if matches(each.apis, (api,))]

    @cached_property
    def members(self) -> list[SamplerCall]:
        return [SamplerCall(line.strip()) for line in self.lines.strip().splitlines()]
