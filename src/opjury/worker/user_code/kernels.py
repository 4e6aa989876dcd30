"""The procedures that run a user's kernel and its reference. Each gets the path of the pickled `Parcel`.

Each returns a dictionary. It has `refusal` if the user's code raised, and always the CPU `seconds` that it took.
"""

from __future__ import annotations

import ctypes
import pickle
import re
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any

import numpy as np

from opjury.calls import Tensor
from opjury.worker.library import MAX_DETAIL_CHARACTERS, MAX_OUTPUT_BYTES, Library
from opjury.worker.user_code.arguments import filled, leaves, located, uneven
from opjury.worker.user_code.own_files import is_opjury_file, printed_traceback
from opjury.worker.user_code.support import support_for

_M_PERTURB = -6
_LIBC = ctypes.CDLL(None)
Lengths = dict[int, int]


class _Loaded:
    def __init__(self, path: str) -> None:
        parcel = pickle.loads(Path(path).read_bytes())
        self.support = support_for(parcel.library)
        _, self.settings, self.function, self.reference, self._arguments = parcel.unpack()
        self._compiled: dict[Any, Any] = {}

    def call(self, function: Any, lengths: Lengths, *tensors: Any) -> Any:
        args, kwargs = filled(self._arguments, tensors, lengths)
        return function(*args, **kwargs)

    def read(self, result: Any) -> list[Tensor]:
        tensors = [self.support.read(each) for each in leaves(result)]
        if sum(len(each.data) for each in tensors) > MAX_OUTPUT_BYTES:
            raise MemoryError(f"the result is over the limit of {MAX_OUTPUT_BYTES} bytes")
        return tensors

    def changed(self, tensors: list[Tensor], made: list[Any]) -> list[int]:
        """List the positions of the tensors that no longer hold what they were made of."""
        found = []
        for position, (tensor, each) in enumerate(zip(tensors, made)):
            with suppress(RuntimeError):  # JAX deletes an argument that the function asks to have donated
                if self.support.read(each)[:3] != tensor[:3]:
                    found.append(position)
        return found

    def vary(self, name: str) -> None:
        """Make a weight uneven, and with it the reference's equal one of the same name."""
        own, theirs = (self.support.weights(each).get(name) for each in (self.function, self.reference))
        before = self.support.read(own)
        for each in (own, theirs) if theirs is not None and self.support.read(theirs) == before else (own,):
            self.support.assign(each, uneven(before))

    def differentiate(
        self, function: Any, lengths: Lengths, output: int, positions: tuple[int, ...], w: Any, *tensors: Any
    ) -> tuple[list[Any], bool]:
        def f(*xs: Any) -> Any:
            moved = dict(zip(positions, xs))
            result = self.call(function, lengths, *(moved.get(at, each) for at, each in enumerate(tensors)))
            return leaves(result)[output]

        own = self.support.weights(self.function)
        # A reference is either a module with weights of the same names, or a function that uses the kernel's.
        theirs = self.support.weights(function)
        weights = [theirs.get(name, each) for name, each in own.items()]
        return self.support.gradient(f, [tensors[at] for at in positions], w, weights)

    def compiled(self, key: Any, function: Callable[..., Any]) -> Any:
        """Return `function` in its cheapest form. That is made once for each `key`, and so is compiled only once."""
        if key not in self._compiled:
            self._compiled[key] = self.support.compiled(function)
        return self._compiled[key]


_load = cache(_Loaded)


@contextmanager
def _dirty_memory() -> Iterator[None]:
    """Fill new allocations with a huge negative number. Else an output that is never written may be right by luck."""
    _LIBC.mallopt(_M_PERTURB, 1)
    try:
        yield
    finally:
        _LIBC.mallopt(_M_PERTURB, 0)


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:MAX_DETAIL_CHARACTERS]


def _own_traceback(error: BaseException) -> str:
    """Print the last frames of an exception, without opjury's."""
    frames = [each for each in traceback.extract_tb(error.__traceback__) if not is_opjury_file(each.filename)]
    return printed_traceback(error, frames[-4:])


def _procedure(function: Callable[..., dict[str, Any]]) -> Callable[..., dict[str, Any]]:
    @wraps(function)
    def run(_: Library, path: str, is_wide: bool, *arguments: Any) -> dict[str, Any]:
        loaded = _load(path)
        start = time.process_time()
        try:
            with loaded.support.mode(loaded.settings, is_wide), np.errstate(all="ignore"):
                reply = function(loaded, *arguments)
        except BaseException as error:  # such as pytest's own, for a failure or a skip
            reply = {
                "refusal": _describe(error),
                "traceback": _own_traceback(error),
                "is_malformed": bool(re.search(loaded.support.malformed_gradient, str(error))),
            }
        return reply | {"seconds": time.process_time() - start}

    return run


def load(_: Library, path: str, varied: list[str]) -> list[str]:
    """Unpack the parcel, make the weights in `varied` uneven, and name all the kernel's weights."""
    loaded = _load(path)
    for name in varied:
        loaded.vary(name)
    return list(loaded.support.weights(loaded.function))


@_procedure
def vary(loaded: _Loaded, name: str) -> dict[str, Any]:
    loaded.vary(name)
    return {}


@_procedure
def even_weights(loaded: _Loaded) -> dict[str, Any]:
    weights = {name: loaded.support.read(each) for name, each in loaded.support.weights(loaded.function).items()}
    return {"names": [name for name, each in weights.items() if uneven(each) != each]}


@_procedure
def kernel(
    loaded: _Loaded, lengths: Lengths, tensors: list[Tensor], earlier: list[Tensor], may_compile: bool
) -> dict[str, Any]:
    """Call the kernel. If there are `earlier` tensors, call it on those first, and on `tensors` a second time."""
    call, make = partial(loaded.call, loaded.function, lengths), loaded.support.make
    call = loaded.compiled(("kernel", *lengths.items()), call) if may_compile else call
    reply: dict[str, Any] = {}
    with loaded.support.watching_memory() as strays, _dirty_memory():
        held = call(*map(make, earlier)) if earlier else []
        as_returned = loaded.read(held)
        made = [make(each) for each in tensors]
        reply["outputs"] = loaded.read(result := call(*made))
        reply["paths"] = [path for path, _ in located(result)]
        reply["written"] = loaded.changed(tensors, made)
        if earlier:
            reply["overwrites_result"] = loaded.read(held) != as_returned
            reply["again"] = loaded.read(call(*map(make, tensors)))
    return reply | {"strays": strays[:1]}


@_procedure
def reference(loaded: _Loaded, lengths: Lengths, tensors: list[Tensor]) -> dict[str, Any]:
    call = loaded.compiled(("reference", *lengths.items()), partial(loaded.call, loaded.reference, lengths))
    return {"outputs": loaded.read(call(*map(loaded.support.make, tensors)))}


def _read_gradients(loaded: _Loaded, gradients: list[Any]) -> list[Tensor | None]:
    return [each if each is None else loaded.support.read(each) for each in gradients]


@_procedure
def kernel_gradient(
    loaded: _Loaded,
    lengths: Lengths,
    tensors: list[Tensor],
    output: int,
    positions: tuple[int, ...],
    w: Tensor,
    may_compile: bool,
) -> dict[str, Any]:
    made = [loaded.support.make(each) for each in (w, *tensors)]
    call: Any = partial(loaded.differentiate, loaded.function, lengths, output, positions)
    call = loaded.compiled(("kernel gradient", *lengths.items()), call) if may_compile else call
    with loaded.support.watching_memory() as strays, _dirty_memory():
        gradients, is_complete = call(*made)
    return {
        "gradients": _read_gradients(loaded, gradients),
        "is_complete": bool(is_complete),
        "written": [at - 1 for at in loaded.changed([w, *tensors], made)],  # -1 is the cotangent
        "strays": strays[:1],
    }


@_procedure
def reference_gradient(
    loaded: _Loaded, lengths: Lengths, tensors: list[Tensor], output: int, positions: tuple[int, ...], w: Tensor
) -> dict[str, Any]:
    differentiate = partial(loaded.differentiate, loaded.reference, lengths, output, positions)
    call = loaded.compiled(("reference gradient", *lengths.items()), lambda *made: differentiate(*made)[0])
    return {"gradients": _read_gradients(loaded, call(*map(loaded.support.make, (w, *tensors))))}
