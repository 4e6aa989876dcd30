"""A model of a program's memory during one call, so that a write shows in every view of what was written."""

from typing import NamedTuple

import numpy as np

from opjury.calls import Ref


class Placement(NamedTuple):
    """Where a value lies: in the buffer of `owner`, with each element at its position in `positions`."""

    owner: Ref
    positions: np.ndarray


class Memory:
    """Buffers hold the values, flat. Another memory may share the `places`, to replay the call with other values."""

    def __init__(self, places: dict[Ref, Placement] | None = None) -> None:
        self.places = {} if places is None else places
        self._buffers: dict[Ref, np.ndarray] = {}

    def copy(self) -> "Memory":
        copied = Memory(dict(self.places))
        copied._buffers = dict(self._buffers)
        return copied

    def read(self, ref: Ref) -> np.ndarray:
        owner, index = self.places[ref]
        return np.asarray(self._buffers[owner][index])

    def allocate(self, ref: Ref, array: np.ndarray) -> None:
        self._buffers[ref] = array.reshape(-1)
        if ref not in self.places:
            self.places[ref] = Placement(ref, np.arange(array.size).reshape(array.shape))

    def write(self, ref: Ref, array: np.ndarray) -> None:
        owner, index = self.places[ref]
        # The buffer is replaced, since copies of this memory share it.
        self._buffers[owner] = self._buffers[owner].astype(array.dtype)
        self._buffers[owner][index] = array

    def is_view(self, ref: Ref) -> bool:
        return self.places[ref].owner != ref
