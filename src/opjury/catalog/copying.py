"""Defaults and inputs for the operations that only move values, such as reshaping and indexing.

A `Family` (`operation.py`) holds defaults for the records that describe operations. A `Draw` (`drawing.py`) makes the
decisions from which an input is built.
"""

from itertools import permutations
from typing import Any

import numpy as np

from opjury.catalog.drawing import Draw
from opjury.catalog.operation import Family, Recipe
from opjury.oracles import dtypes

SHAPE = Family("shape", accuracy="exact", nonfinite="specified", dtypes=dtypes.ANY)
INDEXING = SHAPE.but(family="indexing")


def rarely(d: Draw) -> bool:
    """Decide on an unusual form of input, which the canonical inputs never have."""
    return d.choice(False, False, False, True)


def needs_an_axis(apis: str) -> Recipe:
    return Recipe(apis, "It takes no None for the axis.", when=lambda axis, **_: axis is not None)


def cut_or_padded(values: np.ndarray, size: int | None, fill_value: Any, axis: int = 0) -> np.ndarray:
    """Give a result the length `size`, as JAX does on request. Padding without a `fill_value` has no answer."""
    if size is None:
        return values
    missing = max(size - values.shape[axis], 0)
    if missing and fill_value is None:
        raise ValueError("the padding is not specified")
    padding = np.full(with_length(values.shape, axis, missing), fill_value or 0)
    return np.concatenate([values, padding], axis).take(np.arange(size), axis)


def pad_by_mode(x: np.ndarray, padding: Any, mode: Any, **options: Any) -> np.ndarray:
    """Do as `np.pad`. NumPy 1 mirrors wrongly past one copy of an axis, unless both sides have the same width."""
    if mode not in ("reflect", "symmetric") or not x.ndim:
        return np.pad(x, padding, mode, **options)
    even = np.pad(x, [(max(widths),) * 2 for widths in padding], mode, **options)
    kept = (slice(max(a, b) - a, max(a, b) + length + b) for (a, b), length in zip(padding, x.shape, strict=True))
    return even[tuple(kept)]


def small_shape(d: Draw, min_rank: int = 1, max_rank: int = 3) -> tuple[int, ...]:
    """Draw a shape with short axes, for operations whose output is a multiple of their input, or that need 4 axes."""
    rank = len(d.shape(min_rank, max_rank))
    return tuple(d.size(1, 5) for _ in range(max_rank))[:rank]


def with_length(shape: tuple[int, ...], axis: int, length: int) -> tuple[int, ...]:
    lengths = list(shape)
    lengths[axis] = length
    return tuple(lengths)


def without_axis(shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return tuple(length for position, length in enumerate(shape) if position != axis % len(shape))


def two_axes(d: Draw, rank: int) -> tuple[int, int]:
    """Draw two distinct axes. The first two and the last two come first, because some APIs offer nothing else."""
    pairs = [(a, b) for a, b in permutations(range(-rank, rank), 2) if (a - b) % rank]
    return d.choice((0, 1), (-2, -1), *pairs)


def draw_offset(d: Draw) -> int:
    """Draw the offset of a diagonal from the main one."""
    return d.choice(0, 1, -1, 2, -2, 5, -5)


def draw_scalar(d: Draw) -> Any:
    """Draw a Python number that the input's dtype holds exactly. Some do not survive a narrower type on the way."""
    if d.dtype == "bool":
        return d.choice(True, False)
    if d.dtype in dtypes.INTEGERS:
        low, high = dtypes.integer_range(d.dtype)
        return d.choice(3, 0, high // 2, low // 2 + 1)
    tenth = float(np.array(0.1).astype(dtypes.real_of(d.dtype)))
    return d.choice(2.5, tenth, 0.0, -1.0, -np.inf if d.dtype in dtypes.FLOATS else 1.0)
