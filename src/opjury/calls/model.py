"""Programs as data: what is generated, run, shrunk, stored and printed."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple, Union

import numpy as np

from opjury.calls.text import printable

# `skipped`: not run, because the same API had already died several times in the batch.
Status = Literal["ok", "error", "crash", "hang", "out_of_memory", "skipped"]
_MAX_SPELT_OUT = 1 << 20  # a longer array that is one element, broadcast, is sent and stored as that element


@lru_cache(maxsize=None)  # noqa: UP033
def dtype_name(dtype: np.dtype) -> str:
    """Return `dtype.name`, which NumPy would work out anew, slowly, at every use."""
    return dtype.name


def repeated(flat: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Give a vector its shape. A single element fills any shape, without a copy."""
    return np.broadcast_to(flat[0], shape) if len(flat) == 1 != math.prod(shape) else flat.reshape(shape)


class Tensor(NamedTuple):
    """`data` is a tensor's bytes in C order, or one element that fills it. `layout` says how it lies in memory."""

    dtype: str
    shape: tuple[int, ...]
    data: bytes
    layout: str = "contiguous"  # or "strided", "transposed", or a key of `Dialect.views`

    @classmethod
    def of(cls, array: np.ndarray, layout: str = "contiguous") -> Tensor:
        is_filled = array.size > _MAX_SPELT_OUT and not any(array.strides)
        data = (array.flat[0] if is_filled else array).tobytes()
        return tuple.__new__(cls, (dtype_name(array.dtype), array.shape, data, layout))

    @classmethod
    def of_bfloat16(cls, array: np.ndarray) -> Tensor:
        """Make a bfloat16 tensor from float32 values that bfloat16 holds exactly."""
        return cls("bfloat16", array.shape, (array.reshape(-1).view("uint32") >> 16).astype("uint16").tobytes())

    @classmethod
    def filled(cls, shape: tuple[int, ...], value: Any, dtype: str) -> Tensor:
        element = np.array(value, "float32" if dtype == "bfloat16" else dtype)
        return (cls.of_bfloat16(element) if dtype == "bfloat16" else cls.of(element))._replace(shape=shape)

    def array(self) -> np.ndarray:
        """Return the values, perhaps read-only. NumPy has no bfloat16, so that comes as the same values in float32."""
        if self.dtype == "bfloat16":
            flat = (np.frombuffer(self.data, "uint16").astype("uint32") << 16).view("float32")
        else:
            flat = np.frombuffer(self.data, self.dtype)
        return repeated(flat, self.shape)


class DType(NamedTuple):
    """A dtype given as an argument. Each library spells it in its own way."""

    name: str


class Step(NamedTuple):
    """One use of the object that a call made. `member` is a dotted path on it, or empty for the object itself.
    That is called, or only read if `args` is None."""

    member: str
    args: tuple[Any, ...] | None
    kwargs: dict[str, Any]


class Mode(NamedTuple):
    """Says that a program is a function of some of its tensors, which is to be differentiated, compiled or called in
    another form, such as under `vmap`.

    `name` is a key of `Dialect.modes`. `positions` pick the function's arguments among the program's tensors, in the
    order in which they are printed. `output` is the path to a part of the result, such as `[0]`. `weights` multiply
    that part, or each of a program's outputs, and `tangents` give a direction, one for each position.

    A program with `Argument`s is a function of those, and `functions.py` says what these fields mean for it.
    """

    name: str
    positions: tuple[int, ...]
    output: str = ""
    weights: tuple[Tensor, ...] = ()
    tangents: tuple[Tensor, ...] = ()
    staged: bool = True  # whether a derivative is compiled whole, where the dialect can
    through: str = ""  # "compiled" or "traced", if the derivative is that of the compiled function
    variables: tuple[tuple[int, str], ...] = ()  # the positions that are a layer's weights, each with its member
    backend: str = ""  # a key of `Dialect.compilers`, or empty to run eagerly
    is_dynamic: bool = False  # whether the compiler is told that shapes will change


class Ref(NamedTuple):
    """The result of an earlier statement of a program. `path` leads to a part of a result that is a tuple."""

    statement: int
    path: tuple[int, ...] = ()


class Call(NamedTuple):
    """One call of an API. Arguments are literals, `Tensor`s, `DType`s, `Ref`s, other calls, and lists and tuples.

    With `method`, the last part of `api` is looked up on the first argument. With `then`, `api` makes an
    object, such as a layer. The steps set its weights and mode, and the last gives the result.
    """

    api: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    method: bool = False
    then: tuple[Step, ...] = ()


class Syntax(NamedTuple):
    """A statement in Python's own syntax, such as `{x}[1:] + {y}`. The fields of `template` name the `operands`. The
    result of an assignment is its operand `x`."""

    template: str
    operands: dict[str, Any]
    is_assignment: bool = False


class Argument(NamedTuple):
    """A parameter of a program that is called several times, with its value in each call: a tensor, a Python number,
    or `Syntax` that makes it from an earlier argument."""

    values: tuple[Any, ...]


class Snippet(NamedTuple):
    """Python source that sets `result`, for what takes loops and attributes to use, such as an optimizer."""

    source: str


class Program(NamedTuple):
    """Statements that run in order. Each is a call, or a tensor that several later calls share. Only a program that has
    `Argument`s may have `Syntax`, or None for a statement that is left out while the others keep their numbers. A
    `Snippet` is a program's only statement.

    Its result is the tuple of its `outputs`, or without any, that of its last statement.
    """

    body: tuple[Call | Tensor | Syntax | Argument | Snippet | None, ...]
    outputs: tuple[Ref, ...] = ()
    mode: Mode | None = None

    @classmethod
    def of(cls, code: Program | Call) -> Program:
        """Take a call as the program of that one statement. Whatever runs or prints a program accepts both."""
        return code if isinstance(code, Program) else cls((code,))

    @property
    def has_arguments(self) -> bool:
        return any(isinstance(each, Argument) for each in self.body)


class Outcome(NamedTuple):
    """What came of running a program.

    `values` is the result, flattened. `detail` is where in the result each value stood, or an exception's text, or a
    signal's name. `log` is the last output of a script that failed or a process that died, and `place` the native
    function that it died in. `traced` are the calls that traced code made.
    `device` is where a result was computed.
    """

    status: Status
    values: tuple[Tensor, ...] = ()
    detail: str = ""
    log: str = ""
    place: str = ""
    traced: tuple[Call, ...] = ()
    device: str = ""

    @property
    def gist(self) -> str:
        """Return `detail` on one line, without rows of dashes and the native stack that some libraries append."""
        words = re.sub(r"-{5,}|- C\+\+ Call Stack.*", " ", self.detail, flags=re.DOTALL).split()
        return printable(" ".join(words)[:200])


class Attempt(NamedTuple):
    """A program that is run only to see whether the process survives it, and if not, where it dies."""

    program: Program | Call


class Metered(NamedTuple):
    """A call that is run to count the Python functions that it enters, once the library's caches are warm. The count
    is the outcome's one value. Unlike a time, it is the same on every machine."""

    call: Call


class Trace(NamedTuple):
    """Python code to run while its calls of the library are recorded: `statements`, a `file`, or shipped `tests`."""

    kind: str
    code: Any


class Procedure(NamedTuple):
    """A function in `worker/user_code/`, named as `module.function`. It gets the library and `arguments`, and what it
    returns comes back encoded, as the bytes of the outcome's one value."""

    name: str
    arguments: tuple[Any, ...]


# A call, and other bytes for the tensors among its own arguments, in order. Calls that differ in nothing else are
# sent so, as plain tuples around one call, which is then built, pickled and looked through only once.
Refill = tuple[Call, tuple[bytes, ...]]
# A string is a script.
Task = Union[Program, Call, Refill, Attempt, Metered, Trace, Procedure, str]
# The outcome of a call that returned one tensor, as only its dtype, shape and bytes.
Brief = tuple[str, tuple[int, ...], Any]
# These make one from a tuple of all its fields. They skip a named tuple's own constructor, which is written in Python.
new_tensor: Callable[[Any], Tensor] = partial(tuple.__new__, Tensor)
new_outcome: Callable[[Any], Outcome] = partial(tuple.__new__, Outcome)


def refilled(call: Call, contents: Iterable[bytes]) -> Call:
    """Return the call with `contents` as the bytes of the tensors among its own arguments, in order."""
    remaining = iter(contents)

    def fill(value: Any) -> Any:
        return new_tensor((value.dtype, value.shape, next(remaining), value.layout)) if type(value) is Tensor else value

    return Call(call.api, tuple(map(fill, call.args)), {k: fill(each) for k, each in call.kwargs.items()}, *call[3:])


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` inside plain lists and tuples. Named tuples, such as `Tensor`, are leaves."""
    if type(value) in (list, tuple):
        return type(value)([map_leaves(function, item) for item in value])
    return function(value)
