"""Memory that a job shares with its worker, so that long tensors go around the pipe and the fork server.

Arguments lie in its first half. A result lies opposite its arguments in the second, so a call can run again after a
death, and a new child overwrites nothing. Whatever does not fit travels in the messages, as all does in a container.
"""

from __future__ import annotations

import ctypes
import mmap
from collections.abc import Sequence
from typing import IO, Any

import numpy as np

from opjury.calls.model import Task

CAPACITY = 1 << 22  # bytes in each half
_MIN_BYTES = 1 << 12  # a shorter tensor is quicker to pickle
# Where some bytes start and stop.
Span = tuple[int, int]


def memory_file() -> IO[bytes]:
    """Open a file in memory. On a disk that fills, a child's failure to write would look like the library's."""
    descriptor = ctypes.CDLL(None).memfd_create(b"opjury", 0)  # not every build of Python has it in `os`
    return open(descriptor, "r+b", buffering=0)


class SharedMemory:
    def __init__(self, file: IO[bytes]) -> None:
        file.truncate(2 * CAPACITY)
        self._memory = memoryview(mmap.mmap(file.fileno(), 0))

    @classmethod
    def of(cls, descriptor: int) -> SharedMemory:
        """Map the file that a job has handed over, and close its descriptor."""
        with open(descriptor, "r+b") as file:
            return cls(file)

    def put_arguments(self, tasks: Sequence[Task]) -> list[Any]:
        """Copy the contents of long `Refill` tasks into the memory. Return the tasks with spans in their place."""
        sent: list[Any] = list(tasks)
        end = 0
        for position, task in enumerate(sent):
            is_long = type(task) is tuple and task[1] and len(task[1][0]) >= _MIN_BYTES
            if is_long and end + sum(map(len, task[1])) <= CAPACITY:
                sent[position] = (task[0], spans := [])
                for data in task[1]:
                    start, end = end, end + len(data)
                    self._memory[start:end] = data
                    spans.append((start, end))
        return sent

    def take_arguments(self, tasks: list[Any]) -> dict[int, Span]:
        """Undo `put_arguments` in place. Return the room for each such task's result, by the task's position."""
        rooms = {}
        for position, task in enumerate(tasks):
            if type(task) is tuple and type(spans := task[1]) is list:
                tasks[position] = (task[0], [self._memory[start:end] for start, end in spans])
                rooms[position] = (CAPACITY + spans[0][0], CAPACITY + spans[-1][1])
        return rooms

    def put_result(self, array: np.ndarray, room: Span) -> bytes | Span:
        """Write a result into its room and return its span. Return its bytes instead if it does not fit."""
        start, end = room[0], room[0] + array.nbytes
        if end > room[1]:
            return array.tobytes()
        np.ndarray(array.shape, array.dtype, self._memory, start)[...] = array
        return start, end

    def take_result(self, span: Span) -> bytes:
        start, end = span
        if not CAPACITY <= start <= end <= 2 * CAPACITY:
            raise IndexError(span)
        return self._memory[start:end].tobytes()
