"""Loads an adapter file, which holds all that is particular to one library."""

from __future__ import annotations

import difflib
import re
import runpy
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from opjury.calls.printing import Dialect


class Adapter(NamedTuple):
    """The names that an adapter file may define. There, a function has its field's name, and any other value has that
    name in capitals. In the comments below, "it" is the library."""

    dialect: Dialect  # source templates that import the library, make its tensors and read them
    misread_dtypes: Collection[str] = ()  # NumPy dtypes that it accepts but silently reads as another dtype
    narrowed_dtypes: Collection[str] = ()  # dtypes that its operations narrow on purpose; indices may still use them
    # A pattern of the exceptions that it does not raise on purpose: those of its compiler's later stages, or of the
    # library that it is built on.
    internal_errors: str = ""
    # Discovery
    schemas: Callable[[Any], list[Any]] = lambda target: []  # the signatures of a builtin that reflection cannot read
    layer_settings: Collection[dict[str, Any]] = ()  # parameters that every layer takes through `**kwargs`
    # Documentation
    # The platforms that a docstring lists: "cpu", "cuda", any other name, or "deprecated". Empty if it lists none.
    platforms: Callable[[str], Collection[str]] = lambda docstring: ()
    # Whether a name in a public namespace is a raw operator, or is left out of the manual.
    is_internal: Callable[[str, str], bool] = lambda name, docstring: False
    # Processes
    lazy_imports: Collection[str] = ()  # slow modules that its functions import at their first call
    after_fork: Callable[[], None] = lambda: None  # set-up that must not happen before a fork
    warm_compiler: Callable[[], None] = lambda: None  # set-up of a compiler that is slow, and safe before a fork
    forget_graphs: Callable[[], None] = lambda: None  # makes its compiler start on the next program with a cold cache
    compile_seconds: Callable[[], float] = lambda: 0  # the CPU time that it has spent compiling
    spins_when_idle: bool = False  # its threads stay busy after a call
    idle_seconds: int = 0  # how long a call may wait for another process, such as a compiler, before it has hung
    # CUDA
    device_of: Callable[[Any], str] = lambda tensor: "cpu"  # where a tensor is: "cpu" or "cuda"
    synchronise: Callable[[], None] = lambda: None  # waits for the GPU
    # Crash fuzzing
    example_prelude: Collection[str] = ()  # statements that its docstrings take for granted
    models: Collection[str] = ()  # statements that build and run a model, which are traced for seeds
    shipped_tests: Callable[[], Iterable[Callable[[], Any]]] = list  # functions that run its own test inputs
    trace_operators: Callable[[Any], AbstractContextManager[Any]] = nullcontext  # reports native calls to its argument
    hidden_names: Callable[[], Iterable[str]] = list  # native developer APIs, which no source file shows
    operator_schemas: Callable[[str, Any], list[Any]] = lambda name, target: []  # an operator's declared parameters
    variables: Collection[str] = ()  # classes that wrap a tensor; a seed keeps such a wrapper
    is_readable: Callable[[Any], bool] = lambda tensor: True  # whether tracing may read a tensor
    avoided: Mapping[str, str] = {}  # patterns of names that are never called, each with its reason
    unchecked: str = ""  # a pattern of constructors that are documented to trust their input
    helper_frames: str = ""  # a pattern of native utility functions, whose caller is blamed for a crash in them

    @property
    def defined(self) -> list[str]:
        """The optional fields that differ from their defaults."""
        return [field for field, default in self._field_defaults.items() if getattr(self, field) != default]


_DEFAULTS = Adapter._field_defaults
# Each field, by the name that it has in an adapter file.
_FIELDS = {field if callable(_DEFAULTS.get(field)) else field.upper(): field for field in Adapter._fields}


def _is_collection_of(value: Any, item: type) -> bool:
    return isinstance(value, (tuple, list, set, frozenset)) and all(isinstance(each, item) for each in value)


def _expectation(field: str, value: Any) -> tuple[str, bool]:
    """Return what a field must be, and whether the value is that."""
    default = _DEFAULTS.get(field)
    if field == "dialect":
        return "a `Dialect` with a tuple as its prelude", isinstance(value, Dialect) and _is_collection_of(
            value.prelude, str
        )
    if field == "layer_settings":
        return "a list of `parameter(...)`", _is_collection_of(value, dict)
    if callable(default):
        return "a function", callable(value)
    if isinstance(default, tuple):
        return "a tuple of strings", _is_collection_of(value, str)
    return f"of type {type(default).__name__}", isinstance(value, type(default))


def load_adapter(path: str) -> tuple[Adapter, dict[str, str]]:
    """Run an adapter file. Return its adapter, and its misspelt names, each with the one that was probably meant."""
    names: dict[str, Any] = {"DIALECT": None, **runpy.run_path(path)}
    given = {field: names[name] for name, field in _FIELDS.items() if name in names}
    for name, field in _FIELDS.items():
        wanted, fits = _expectation(field, given.get(field, _DEFAULTS.get(field)))
        if not fits:
            raise TypeError(f"{path}: `{name}` must be {wanted}, but is {given[field]!r:.80}.")
    # A name that the file itself goes on to use is one of its helpers.
    words = re.findall(r"\w+", Path(path).read_text(encoding="utf-8", errors="replace"))
    unused = [name for name in names if name[0] != "_" and name not in _FIELDS and words.count(name) == 1]
    absent = {field: name for name, field in _FIELDS.items() if field not in given}
    near = {name: difflib.get_close_matches(name.lower(), absent, 1, 0.8) for name in unused}
    return Adapter(**given), {name: absent[fields[0]] for name, fields in near.items() if fields}
