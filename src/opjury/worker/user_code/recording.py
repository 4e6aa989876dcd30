"""Records the calls that a user's function makes of its library, with their tensors and their lines.

A row of the record is the fields of `TracedCall` (`ports/trace.py`). Its tensors are `Ref`s into a table, which holds
each distinct one once.
"""

from __future__ import annotations

import gc
import inspect
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial, wraps
from types import FrameType
from typing import Any

import numpy as np

from opjury.calls import Call, Ref, Tensor
from opjury.worker.library import Library
from opjury.worker.reflection import Member, by_callable, public_members
from opjury.worker.user_code.arguments import LITERALS, leaves, map_nested
from opjury.worker.user_code.own_files import is_own_file
from opjury.worker.wrappers import install_wrappers

MAX_TRACE_BYTES = 1 << 28
MAX_CALLS = 20_000
_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul"
_OPERATORS = [
    "__getitem__",
    "__neg__",
    *(f"__{side}{name}__" for name in _ARITHMETIC.split() for side in ("", "r", "i")),
]


def read_tensor(library: Library, value: Any) -> Tensor | None:
    """Copy a tensor. Return None for anything else, and for a tracer, which has no values."""
    if not (hasattr(value, "shape") and hasattr(value, "dtype")) or inspect.isclass(value):
        return None
    with suppress(Exception):
        return library.to_tensor(value, isinstance(value, (np.ndarray, np.generic)))
    return None


class _TooLarge(KeyboardInterrupt):
    """No library swallows this."""


def _place() -> tuple[str, int]:
    """Find the innermost line of the user's that is running."""
    frame: FrameType | None = sys._getframe()
    while frame and not is_own_file(frame.f_code.co_filename):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)


class Recorder:
    """Making one installs its wrappers for good. They do nothing outside `record`."""

    def __init__(self, library: Library, namespaces: list[str], whole: Collection[str]) -> None:
        self._library, self._whole = library, whole
        self._rows: list[Any] = []
        self._tensors: dict[Tensor, int] = {}
        self._open: list[int] = []  # the calls that have not yet returned
        self._is_paused, self._bytes = True, 0
        members = list(public_members(library, namespaces))
        callables = [(True, each) for each in by_callable(self._with_operators(members))]
        self._classes = tuple(each.target for each in members if inspect.isclass(each.target))
        self._replace_held(install_wrappers(callables, self._function_wrapper, self._class_wrappers))

    def _with_operators(self, members: list[Member]) -> list[Member]:
        """Take tensors' methods from the class that tensors really have, and add the operators."""
        tensor = self._library.make(Tensor.of(np.ones(1, "float32")))
        is_method = [inspect.isclass(each.owner) and isinstance(tensor, each.owner) for each in members]
        methods = [each for each, chosen in zip(members, is_method) if chosen]
        prefix = methods[0].name.rpartition(".")[0] if methods else "Tensor"
        names = dict.fromkeys([*(each.attribute for each in methods), *_OPERATORS])
        own = [Member(f"{prefix}.{name}", type(tensor), getattr(type(tensor), name, None)) for name in names]
        return [*(each for each, chosen in zip(members, is_method) if not chosen), *(m for m in own if m.target)]

    def _replace_held(self, wrappers: dict[int, Any]) -> None:
        """Wrap the functions that the user's modules have imported by name, or that layers hold as their activation."""
        for each in gc.get_objects():  # which leaves out what the fork server has frozen
            is_own = type(each) is type(sys) and is_own_file(getattr(each, "__file__", None) or "")
            if is_own or any(kind in self._classes for kind in type(each).__mro__[:-1] if callable(each)):
                held = getattr(each, "__dict__", {})
                with suppress(Exception):
                    held.update({name: wrappers[id(value)] for name, value in held.items() if id(value) in wrappers})

    def _encoded(self, value: Any, _: str = "") -> Any:
        if type(value) in LITERALS:
            return value
        if isinstance(value, np.generic):
            return value.item()
        if (tensor := read_tensor(self._library, value)) is None:
            return Call(getattr(value, "__name__", None) or str(value)[:40], (), {})  # it is only shown
        if tensor not in self._tensors:
            self._bytes += len(tensor.data)
            self._tensors[tensor] = len(self._tensors)
        return Ref(self._tensors[tensor])

    def _watch(self, api: str, is_whole: bool, settings: Any, target: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._is_paused:
            return target(*args, **kwargs)
        if self._bytes > MAX_TRACE_BYTES or len(self._rows) > MAX_CALLS:
            raise _TooLarge
        number, self._is_paused = len(self._rows), True  # reading a tensor calls the library too
        try:
            given = map_nested(self._encoded, (args, kwargs, settings()), keep_names=False)
            self._rows.append([api, *given, [], self._open[-1] if self._open else None, *_place()])
            self._open.append(number)
            self._is_paused = is_whole
            try:
                result = target(*args, **kwargs)
            finally:
                self._open.pop()
            self._is_paused = True
            self._rows[number][4] = [each for each in map(self._encoded, leaves(result)) if type(each) is Ref]
            return result
        finally:
            self._is_paused = False

    def _function_wrapper(self, api: str, target: Any, is_method: bool, _: bool) -> Any:
        watched = partial(self._watch, api, is_method or api in self._whole, dict, target)
        return lambda *args, **kwargs: watched(*args, **kwargs)

    def _class_wrappers(self, api: str, kind: type) -> dict[str, Any]:
        if not any("__call__" in vars(each) for each in kind.__mro__):
            return {}
        original = kind.__call__

        def settings(layer: Any) -> dict[str, Any]:
            """Read the attributes that are named like the constructor's parameters."""
            names = inspect.signature(kind.__init__).parameters  # type: ignore[misc]
            found = {name: getattr(layer, name) for name in names if hasattr(layer, name)}
            return {name: each for name, each in found.items() if all(type(x) in LITERALS for x in leaves(each))}

        @wraps(original)
        def wrapper(layer: Any, /, *args: Any, **kwargs: Any) -> Any:
            if type(layer) is not kind:
                return original(layer, *args, **kwargs)
            return self._watch(api, False, partial(settings, layer), partial(original, layer), *args, **kwargs)

        return {"__call__": wrapper}

    def record(self, action: Callable[[], Any]) -> tuple[list[Any], list[Tensor]]:
        """Run `action`. Return the rows, in the order in which their calls began, and the table of tensors."""
        self._rows, self._tensors, self._bytes, self._is_paused = [], {}, 0, False
        try:
            action()
        except _TooLarge:
            limits = f"{MAX_CALLS:,} calls or {MAX_TRACE_BYTES >> 20} MiB of tensors"
            raise MemoryError(f"its trace would have over {limits}; give a smaller example or a part of it") from None
        finally:
            self._is_paused = True
        return self._rows, list(self._tensors)
