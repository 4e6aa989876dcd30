"""Puts wrappers in the place of a library's callables, under all their names. That cannot be undone."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any

from opjury.worker.reflection import Member


class _Proxy:
    """Stands for a callable object, whose attributes callers may use."""

    def __init__(self, target: Any, wrapper: Callable[..., Any]) -> None:
        vars(self).update(__wrapped__=target, _wrapper=wrapper)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._wrapper(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("__wrapped__"), name)


def install_wrappers(
    callables: Sequence[tuple[bool, list[Member]]],
    wrap_function: Callable[[str, Any, bool, bool], Any],
    wrap_class: Callable[[str, type], dict[str, Any]],
) -> dict[int, Any]:
    """Wrap callables, each given with whether it is public. Return the functions' wrappers by the functions' ids.

    `wrap_function` gets a name, the function, whether that is a method and whether it is public. `wrap_class` gets a
    name and the class, and gives wrappers for its methods: replacing the class itself would break `isinstance`.
    """
    # All wrappers are made before any is installed, or a subclass would wrap its parent's wrapper.
    changes: list[tuple[Any, str, Any]] = []
    wrappers = {}
    for public, members in callables:
        api, owner, target = members[0]
        if inspect.isclass(target):
            changes += [(target, *each) for each in wrap_class(api, target).items()]
            continue
        method = inspect.isclass(owner) and not members[0].is_static
        wrapper = wrap_function(api, target, method, public)
        wrapper = wraps(target)(wrapper) if method or inspect.isroutine(target) else _Proxy(target, wrapper)
        wrappers[id(target)] = wrapper
        for member in (each for each in members if inspect.isclass(each.owner)):
            changes.append((member.owner, member.attribute, staticmethod(wrapper) if member.is_static else wrapper))
    # The library's modules import each other's functions, and so hold them under further names.
    packages = {members[0].name.partition(".")[0] for _, members in callables}
    for module_name, module in list(sys.modules.items()):
        if module_name.partition(".")[0] in packages:
            held = getattr(module, "__dict__", {}).items()
            changes += [(module, name, wrappers[id(value)]) for name, value in held if id(value) in wrappers]
    for owner, name, wrapper in changes:
        with suppress(Exception):  # a native type cannot be changed
            setattr(owner, name, wrapper)
    return wrappers
