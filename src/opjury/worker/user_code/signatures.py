"""Reads the signatures and the names of the APIs that the `stateful` target is about."""

from __future__ import annotations

import inspect
import re
from typing import Any

from opjury.worker.library import Library


def _is_literal(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return all(map(_is_literal, value))
    return value is None or type(value) in (bool, int, float, str)


def _parameters(function: Any) -> list[inspect.Parameter]:
    """List the named parameters. A decorator that hides them is looked through, to the function that it wraps."""
    found = inspect.signature(function).parameters.values()
    named = [each for each in found if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD) and each.name != "self"]
    if named or not inspect.isfunction(function):
        return named
    wrapped = filter(inspect.isfunction, inspect.getclosurevars(function).nonlocals.values())
    return next(map(_parameters, wrapped), [])


def defaults(library: Library, name: str) -> dict[str, tuple[Any, ...]]:
    """Map an API's parameters to a tuple of their default. It is empty without one, and has None for an object."""
    target = library.resolve(name)
    return {
        each.name: () if each.default is each.empty else (each.default if _is_literal(each.default) else None,)
        for each in _parameters(target.__init__ if inspect.isclass(target) else target)
    }


def callables(library: Library, namespace: str, pattern: str) -> list[list[str]]:
    """List the names of each public callable of a namespace that matches `pattern`, and is not from another package."""
    holder, names = library.resolve(namespace), {}  # type: Any, dict[int, list[str]]
    found = [(name, getattr(holder, name, None)) for name in dir(holder) if name[0] != "_" and re.search(pattern, name)]
    for name, each in found:
        package = (getattr(each, "__module__", None) or namespace).partition(".")[0]
        if callable(each) and package == namespace.partition(".")[0]:
            names.setdefault(id(each), []).append(f"{namespace}.{name}")
    return list(names.values())
