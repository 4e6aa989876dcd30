"""Sends Triton kernels to a worker, and watches their loads and stores in Triton's interpreter.

A store without a mask gives right results, and damages whatever lies behind the tensor. So only its addresses show it.
"""

from __future__ import annotations

import os
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np

_launches = [0]


def is_interpreted() -> bool:
    return "triton" in sys.modules and os.environ.get("TRITON_INTERPRET", "").lower() in ("1", "true", "on", "yes")


def launches() -> int:
    """Count the launches that have been watched."""
    return _launches[0]


def is_kernel(value: Any) -> bool:
    kind = type(value)
    return kind.__module__.startswith("triton.") and kind.__name__ in ("JITFunction", "InterpretedFunction")


def kernel_of(function: Any) -> Any:
    return pkgutil.resolve_name("triton:jit")(function)


class _Watch:
    def __init__(self) -> None:
        self.strays: list[str] = []
        self._kernel = ""
        self._spans: list[tuple[int, int]] = []

    def launch(self, kernel: str, arguments: Sequence[Any]) -> None:
        _launches[0] += 1
        storages = [each.untyped_storage() for each in arguments if hasattr(each, "untyped_storage")]
        self._kernel, self._spans = kernel, [(each.data_ptr(), each.data_ptr() + each.nbytes()) for each in storages]

    def inside(self, verb: str, pointers: Any, mask: Any) -> Any:
        """Note an access that runs over the end of a tensor, and return its mask without the addresses outside.

        An access that touches no argument at all is let through, since a kernel may have loaded its pointers.
        """
        addresses = pointers.data[np.broadcast_to(mask.data, pointers.data.shape).astype(bool)]
        if not addresses.size:
            return mask
        low, high = int(addresses.min()), int(addresses.max())
        if any(start <= low and high < end for start, end in self._spans):
            return mask
        valid = np.zeros(pointers.data.shape, bool)
        for start, end in self._spans:
            valid |= (pointers.data >= start) & (pointers.data < end)
        outside = int((mask.data & ~valid).sum())
        if outside in (0, addresses.size):
            return mask
        self.strays.append(f"`{self._kernel}` {verb} {outside} of {addresses.size} elements outside its tensors")
        return type(mask)(mask.data & valid, mask.dtype)


@contextmanager
def watching_memory() -> Iterator[list[str]]:
    interpreter = pkgutil.resolve_name("triton.runtime.interpreter")
    executor, builder, watch = interpreter.GridExecutor, interpreter.InterpreterBuilder, _Watch()
    launch, load, store = executor.__call__, builder.create_masked_load, builder.create_masked_store

    def watched_launch(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        watch.launch(self.fn.__name__, [*args, *kwargs.values()])
        return launch(self, *args, **kwargs)

    def watched_load(self: Any, pointers: Any, mask: Any, *others: Any) -> Any:
        return load(self, pointers, watch.inside("loads", pointers, mask), *others)

    def watched_store(self: Any, pointers: Any, value: Any, mask: Any, *others: Any) -> Any:
        return store(self, pointers, value, watch.inside("stores", pointers, mask), *others)

    accesses = patch.multiple(builder, create_masked_load=watched_load, create_masked_store=watched_store)
    with patch.object(executor, "__call__", watched_launch), accesses:
        yield watch.strays
