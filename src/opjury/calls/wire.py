"""Messages between processes: a length, then a pickle that may hold builtins and the call types, nothing else.

Arrays travel as `Tensor`s, because one NumPy release cannot load another's pickles.
"""

from __future__ import annotations

import io
import pickle
import struct
from typing import IO, Any

from opjury.calls.model import Attempt, Call, DType, Mode, Outcome, Step, Tensor, Trace

MAX_MESSAGE_BYTES = 1 << 30
_LENGTH = struct.Struct("<Q")
_ALLOWED = {
    (kind.__module__, kind.__name__): kind
    for kind in (Attempt, Call, DType, Mode, Outcome, Step, Tensor, Trace, complex)
}


class WireError(Exception):
    """A message is corrupt or too large."""


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return _ALLOWED[module, name]


def encode(message: Any) -> bytes:
    return pickle.dumps(message, protocol=4)


def decode(payload: bytes) -> Any:
    try:
        return _Unpickler(io.BytesIO(payload)).load()
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise WireError(f"corrupt message: {error!r}") from error


def frame(payload: bytes) -> bytes:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise WireError(f"a message of {len(payload)} bytes is over the limit of {MAX_MESSAGE_BYTES}")
    return _LENGTH.pack(len(payload)) + payload


def read_frame(stream: IO[bytes]) -> bytes | None:
    """The next payload, or None if the stream ends before it does."""
    header = stream.read(_LENGTH.size)
    if len(header) < _LENGTH.size:
        return None
    (length,) = _LENGTH.unpack(header)
    if length > MAX_MESSAGE_BYTES:
        raise WireError(f"a message of {length} bytes is over the limit of {MAX_MESSAGE_BYTES}")
    payload = stream.read(length)
    return payload if len(payload) == length else None


def send(stream: IO[bytes], message: Any) -> None:
    stream.write(frame(encode(message)))
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    payload = read_frame(stream)
    if payload is None:
        raise EOFError
    return decode(payload)
