"""Messages between processes: a length and checksums, then a pickle that may hold only builtins and the call types.

Arrays travel as `Tensor`s, because one NumPy release cannot load another's pickles. Bytes that are wrapped in a
`PickleBuffer` follow the pickle in frames of their own, which spares copying them into it and out again.
"""

from __future__ import annotations

import ctypes
import fcntl
import gc
import io
import pickle
import struct
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import repeat
from typing import IO, Any

from opjury.calls import (
    Argument,
    Attempt,
    Call,
    DType,
    Metered,
    Mode,
    Outcome,
    Program,
    Ref,
    Snippet,
    Step,
    Syntax,
    Tensor,
    Trace,
)
from opjury.calls.model import Brief, Procedure, new_outcome, new_tensor
from opjury.calls.shared_memory import SharedMemory

MAX_MESSAGE_BYTES = 1 << 30
_HEADER = struct.Struct("<QII")
# Stray writes shift a payload, which shows at its ends. A checksum of the whole would take longer than the calls.
_CHECKED_BYTES = 1024
_BRIEF_FIELDS = 3
_F_SETPIPE_SZ, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = 1031, -1, -3
_TYPES = (
    Argument,
    Attempt,
    Metered,
    Call,
    DType,
    Mode,
    Outcome,
    Procedure,
    Program,
    Ref,
    Snippet,
    Step,
    Syntax,
    Tensor,
    Trace,
    complex,
)
_ALLOWED = {(kind.__module__, kind.__name__): kind for kind in _TYPES}


class WireError(Exception):
    """A message is corrupt or too large."""


class _StreamEnded(EOFError):
    """The stream has ended. It is told apart from the EOFError of a pickle that is cut short."""


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return _ALLOWED[module, name]


def encode(message: Any) -> bytes:
    return pickle.dumps(message, protocol=4)


def decode(payload: bytes, buffers: Iterable[bytes] = ()) -> Any:
    try:
        return _Unpickler(io.BytesIO(payload), buffers=buffers).load()
    except (_StreamEnded, WireError, ConnectionError):
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise WireError(f"corrupt message: {error!r}") from error


def encode_outcomes(outcomes: Sequence[Outcome | Brief], device: str = "") -> bytes:
    """Encode outcomes as plain tuples, which pickle several times as quickly. `device` is that of each `Brief`."""
    rows = [
        (each.status, [tensor[:] for tensor in each.values], *each[2:]) if isinstance(each, Outcome) else each
        for each in outcomes
    ]
    return encode((rows, device))


def decode_outcomes(
    parts: list[tuple[list[int], bytes]], count: int, shared_memory: SharedMemory | None = None
) -> list[Outcome]:
    """Decode a server's reply: lots of encoded outcomes, each with its tasks' positions. The rest were skipped."""
    outcomes = [Outcome("skipped")] * count
    try:
        for positions, payload in parts:
            rows, device = decode(payload)
            for position, row in zip(positions, rows):
                if len(row) > _BRIEF_FIELDS:
                    outcomes[position] = new_outcome((row[0], tuple(map(new_tensor, row[1])), *row[2:]))
                    continue
                dtype, shape, data = row
                if type(data) is not bytes:
                    if shared_memory is None:
                        raise WireError("corrupt message: it points into shared memory, and there is none")
                    data = shared_memory.take_result(data)
                tensor = new_tensor((dtype, shape, data, "contiguous"))
                outcomes[position] = new_outcome(("ok", (tensor,), "", "", "", (), device))
    except (TypeError, ValueError, IndexError) as error:
        raise WireError("corrupt message: it holds no outcomes") from error
    return outcomes


def _checksum(payload: bytes | memoryview) -> int:
    short = len(payload) <= 2 * _CHECKED_BYTES
    return zlib.crc32(payload) if short else zlib.crc32(payload[-_CHECKED_BYTES:], zlib.crc32(payload[:_CHECKED_BYTES]))


def _checked(length: int) -> int:
    """Return the checksum of a frame's length. Raise a WireError if the length is over the limit."""
    if length > MAX_MESSAGE_BYTES:
        raise WireError(f"a message of {length} bytes is over the limit of {MAX_MESSAGE_BYTES}")
    return zlib.crc32(b"%d" % length)


def framed(message: Any) -> list[bytes | memoryview]:
    """Encode a message as the pieces to write, in order."""
    buffers: list[pickle.PickleBuffer] = []
    pieces: list[bytes | memoryview] = []
    pickled = pickle.dumps(message, 5, buffer_callback=buffers.append)
    for payload in (memoryview(pickled), *(buffer.raw() for buffer in buffers)):
        pieces += _HEADER.pack(len(payload), _checked(len(payload)), _checksum(payload)), payload
    return pieces


def _read(stream: IO[bytes], length: int) -> bytes:
    if len(content := stream.read(length)) < length:
        raise _StreamEnded
    return content


def _read_frame(stream: IO[bytes]) -> bytes:
    length, of_length, of_payload = _HEADER.unpack(_read(stream, _HEADER.size))
    if _checked(length) != of_length:  # or this would wait for bytes that never come
        raise WireError("corrupt message: its length fails the checksum")
    payload = _read(stream, length)
    if _checksum(payload) != of_payload:
        raise WireError("corrupt message: its content fails the checksum")
    return payload


def widen(pipe: int) -> None:
    """Enlarge a pipe if the user's quota allows, so that a batch of long tensors passes in one piece."""
    with suppress(OSError):
        fcntl.fcntl(pipe, _F_SETPIPE_SZ, 1 << 19)


def tune_memory() -> None:
    """Tune the allocator and the garbage collector for large messages. By default, glibc hands each one's pages back to
    the kernel, and faults them in again for the next. And Python looks for garbage several times in each batch."""
    for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
        ctypes.CDLL(None).mallopt(option, 1 << 25)
    gc.set_threshold(20_000)


def send(stream: IO[bytes], message: Any) -> None:
    stream.writelines(framed(message))
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    """Read one message. Raise EOFError if the stream ends before the message does."""
    return decode(_read_frame(stream), map(_read_frame, repeat(stream)))
