"""Hashes a record (an `Operation`), so that editing it, or a helper of it, outdates only its own cached results.

The hash follows the record's functions through their bytecode, closures and the global names that they use. It leaves
out file names and line numbers, so moving a record or editing its neighbour changes nothing.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from functools import cache, cached_property, partial
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import Any

import mpmath
import numpy as np

from opjury.catalog.operation import Operation

# Functions of these packages are followed. Any other is known by its name.
_FOLLOWED = ("opjury.catalog", "opjury.oracles")
_LITERALS = (type(None), type(...), int, float, complex, str, bytes, range, slice, np.generic, np.dtype, mpmath.mpf)
_NAMED = (type, np.ufunc, BuiltinFunctionType, MethodDescriptorType, type(np.sum))


@cache
def catalog_digest() -> str:
    """Hash the source of the whole catalog."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:16]


def _is_followed(value: Any) -> bool:
    return (getattr(value, "__module__", None) or "").startswith(_FOLLOWED)


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _global_names(each)


def _function_parts(function: FunctionType) -> list[Any]:
    """List what a function's behaviour depends on: its code, defaults, closure and the globals that it names."""
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    if not _is_followed(function):  # many of mpmath's have one name, and differ in the function that they wrap
        return [function.__module__, function.__qualname__, *(each for each in captured if callable(each))]
    names = list(dict.fromkeys(_global_names(function.__code__)))
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    modules = [vars(each) for each in used if isinstance(each, ModuleType) and each.__name__.startswith(_FOLLOWED)]
    members = [module[name] for module in modules for name in names if name in module]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, captured, used, members]


def _parts(value: Any) -> list[Any]:
    """List what a value that is no literal consists of."""
    if isinstance(value, list | tuple):
        return [type(value), *value]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, np.ndarray):
        return [value.dtype, value.shape, value.tolist()]
    if isinstance(value, CodeType):
        arguments = (value.co_argcount, value.co_kwonlyargcount, value.co_flags, value.co_varnames)
        return [value.co_code, value.co_exceptiontable, value.co_consts, value.co_names, value.co_freevars, arguments]
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, type) and _is_followed(value):
        members = {name: each for name, each in vars(value).items() if not name.startswith("__") or callable(each)}
        return [value.__bases__, members]
    if isinstance(value, (ModuleType, *_NAMED)):
        return [getattr(value, "__module__", ""), getattr(value, "__qualname__", value.__name__)]
    if _is_followed(type(value)):
        computed = {name for name in vars(value) if isinstance(getattr(type(value), name, None), cached_property)}
        return [type(value), {name: each for name, each in vars(value).items() if name not in computed}]
    return _wrapped_parts(value)


def _wrapped_parts(value: Any) -> list[Any]:
    """List what a wrapper, such as a `partial` or a property, consists of."""
    attributes = {
        MethodType: ("__func__", "__self__"),
        partial: ("func", "args", "keywords"),
        property: ("fget",),
        cached_property: ("func",),
        np.vectorize: ("pyfunc", "otypes", "signature"),
        re.Pattern: ("pattern", "flags"),
    }
    if type(value) in attributes:
        return [getattr(value, name) for name in attributes[type(value)]]
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    # These hold nothing of a record's: mpmath's context, and the fittings of dataclasses and named tuples.
    if value is mpmath.mp or type(value).__module__ == "dataclasses" or type(value).__name__ == "_tuplegetter":
        return []
    # Nothing is known of such an object, so any edit of the catalog may have changed it.
    return [type(value), catalog_digest()]


def _text(value: Any, seen: dict[int, tuple[int, Any]]) -> str:
    """Describe a value. `seen` numbers the functions and classes met so far, since they may refer to each other."""
    if isinstance(value, _LITERALS):
        return repr(value)
    if isinstance(value, set | frozenset):
        return repr(sorted(_text(each, {}) for each in value))
    if callable(value):
        if id(value) in seen:
            return f"#{seen[id(value)][0]}"
        seen[id(value)] = len(seen), value  # an id is unique only while its object lives
    return f"({','.join(_text(each, seen) for each in _parts(value))})"


@cache
def record_digest(operation: Operation) -> str:
    # The record's class belongs to the engine, whose source every job depends on anyway.
    return hashlib.sha256(_text(vars(operation), {}).encode()).hexdigest()[:16]
