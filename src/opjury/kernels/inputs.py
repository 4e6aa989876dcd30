"""One input to a user's kernel."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opjury.calls import Tensor

# By layout: the least rank of a tensor that can have it.
LEAST_RANKS = {"contiguous": 0, "transposed": 2, "strided": 1, "padded": 1, "channels_last": 4, "expanded": 2}


def laid_out(array: np.ndarray, layout: str) -> Tensor:
    """Make a tensor with that layout, or a contiguous one if the array cannot have it."""
    suits = array.ndim >= LEAST_RANKS[layout] and array.size > 1
    if suits and layout == "expanded":
        suits = array[1:].tobytes() == array[:-1].tobytes()
    return Tensor.of(array, layout if suits else "contiguous")


@dataclass(frozen=True, eq=False)
class KernelInput:
    lengths: dict[int, int]
    """Maps the length of each axis in the example to its length here."""
    dtype: str
    """What stands in for the example's main dtype."""
    arrays: tuple[np.ndarray, ...]
    layouts: tuple[str, ...]
    cotangent_layout: str = ""
    """It is empty if no gradient is taken."""
    earlier: tuple[np.ndarray, ...] = ()
    """Other values to call the kernel on first. With them, it is also called a second time on `arrays`."""

    def but(self, **fields: Any) -> "KernelInput":
        return replace(self, **fields)

    def tensors_of(self, arrays: Sequence[np.ndarray]) -> list[Tensor]:
        return list(map(laid_out, arrays, self.layouts))

    @property
    def size(self) -> int:
        return max(each.size for each in self.arrays)

    @property
    def fingerprint(self) -> str:
        described = (self.lengths, self.tensors_of(self.arrays), self.cotangent_layout, bool(self.earlier))
        return hashlib.sha256(repr(described).encode()).hexdigest()[:12]
