"""Turns the live arguments of a traced call into a `Call`, which is plain data and can be sent to the job."""

from __future__ import annotations

import keyword
import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from opjury.calls.model import Call, DType, Step, Tensor
from opjury.worker.library import Library

MAX_KEPT_ELEMENTS = 1024  # a larger tensor keeps only its shape and its first value
MAX_ELEMENTS = 1 << 17  # a larger tensor is not encoded, since it would make every mutant slow
MAX_ITEMS = 32
MAX_CHARACTERS = 4096
_MAX_NESTING = 2
_MAX_ORIGINS = 4096
_DTYPES = (
    "bool float16 bfloat16 float32 float64 complex64 complex128 int8 int16 int32 int64 uint8 uint16 uint32 uint64 "
    "string qint8 quint8 qint16 quint16 qint32"
)
_LITERALS = (type(None), bool, int, float, complex)


class Unencodable(Exception):
    """An argument, such as a function, that no `Call` can hold."""


class Invocation(NamedTuple):
    api: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    method: bool = False


class Encoder:
    """Encodes arguments. An object such as a sparse tensor or a handle becomes its origin: the call that made it."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._origins: dict[int, tuple[Any, Invocation]] = {}
        self._variables = [(library.resolve(name), name) for name in library.adapter.variables]
        self._dtypes: dict[str, str] = {}
        for name in _DTYPES.split():
            with suppress(Exception):  # the library has no such dtype
                self._dtypes[repr(library.dtype(name))] = name
        self._dtype_types = tuple({type(library.dtype(name)) for name in self._dtypes.values()} - {str})

    def remember(self, made: Any, origin: Invocation) -> None:
        if len(self._origins) >= _MAX_ORIGINS:
            self.forget()
        self._origins[id(made)] = made, origin  # `made` is held, or another object could get its id

    def forget(self) -> None:
        self._origins.clear()

    def origin_of(self, made: Any, nesting: int = 0) -> Call:
        if id(made) not in self._origins or nesting > _MAX_NESTING:
            raise Unencodable
        return self.call(self._origins[id(made)][1], nesting)

    def _tensor(self, value: Any) -> Any:
        shape = tuple(map(int, value.shape))
        if math.prod(shape) > MAX_ELEMENTS or not self._library.adapter.is_readable(value):
            raise Unencodable
        plain = isinstance(value, np.ndarray)
        if "string" in str(value.dtype) or (plain and value.dtype.kind in "SU"):
            return self._value(np.asarray(value if plain else self._library.read(value)).tolist(), 0)
        tensor = self._library.to_tensor(value, plain)
        if math.prod(shape) > MAX_KEPT_ELEMENTS:
            tensor = Tensor.filled(shape, tensor.array().flat[0], tensor.dtype)
        return next((Call(name, (tensor,), {}) for kind, name in self._variables if isinstance(value, kind)), tensor)

    def _value(self, value: Any, nesting: int) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if type(value) in _LITERALS or (type(value) in (str, bytes) and len(value) <= MAX_CHARACTERS):
            return value
        if isinstance(value, self._dtype_types) and repr(value) in self._dtypes:
            return DType(self._dtypes[repr(value)])
        if isinstance(value, (np.dtype, type)) and getattr(value, "__name__", str(value)) in _DTYPES.split():
            return DType(getattr(value, "__name__", str(value)))
        if isinstance(value, (list, tuple)) and id(value) not in self._origins and len(value) <= MAX_ITEMS:
            items = [self._value(item, nesting) for item in value]
            return items if isinstance(value, list) else tuple(items)
        with suppress(Exception):
            return self._tensor(value)
        return self.origin_of(value, nesting + 1)

    def step(self, member: str, args: tuple[Any, ...], kwargs: dict[str, Any], nesting: int = 0) -> Step:
        """Encode a call of an object's `member`, or of the object itself if `member` is empty.

        A keyword that cannot be encoded is left out. Most are optional, and the seed is tried before it is kept.
        """
        keywords = {}
        for name, value in kwargs.items():
            with suppress(Unencodable):
                if name.isidentifier() and not keyword.iskeyword(name):
                    keywords[name] = self._value(value, nesting)
        return Step(member, tuple(self._value(value, nesting) for value in args), keywords)

    def call(self, invocation: Invocation, nesting: int = 0) -> Call:
        _, args, kwargs = self.step("", invocation.args, invocation.kwargs, nesting)
        return Call(invocation.api, args or (), kwargs, invocation.method)
