"""Inputs for the operations that read and write at indices and masks. Indices are always in range.

A `Draw` (`drawing.py`) makes the decisions from which an input is built. A `Domain` describes a tensor's values, and
its `repair` turns any values into valid ones.
"""

import math
from typing import Any

import numpy as np

from opjury.catalog.copying import with_length
from opjury.catalog.drawing import MASK, Domain, Draw, indices

_MAX_INDICES = 6  # along the axis, where `draw_along` may repeat them


def positions(count: int) -> Domain:
    """Return the domain of indices from 0 to `count - 1`."""
    return indices(count, "int64")


def _without_repeats(drawn: np.ndarray, count: int) -> np.ndarray:
    """Replace each repeated index by the next unused one, wrapping around at `count`."""
    kept: list[int] = []
    for position in map(int, drawn):
        kept.append(next(free for step in range(count) if (free := (position + step) % count) not in kept))
    return np.array(kept)


def distinct_positions(count: int, axis: int = 0) -> Domain:
    """Return a domain of indices with no repeats, since no library says which of two writes to one place wins."""
    return indices(count, "int64", repair=lambda each: np.apply_along_axis(_without_repeats, axis, each, count))


def coordinates(shape: tuple[int, ...], distinct: bool = False) -> Domain:
    """Return a domain in which each row along the last axis names one position in `shape`."""

    def repair(rows: np.ndarray) -> np.ndarray:
        flat = np.ravel_multi_index(tuple(np.moveaxis(rows.astype("int64"), -1, 0)), shape, mode="wrap")
        return np.stack(np.unravel_index(_without_repeats(flat, math.prod(shape)) if distinct else flat, shape), -1)

    return indices(max(shape), "int64", repair=repair)


def by_rows(rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """Turn rows of coordinates into a NumPy index, which has one array for each axis."""
    return tuple(np.moveaxis(rows, -1, 0))


def draw_index_select(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    axis = d.axis(len(shape))
    return {"x": d.tensor(shape), "indices": d.tensor((d.size(0, 9),), positions(shape[axis])), "axis": axis}


def draw_along(d: Draw, write: bool = False, distinct: bool = False) -> dict[str, Any]:
    """Draw a tensor and one index along an axis for each element that is read or written."""
    shape = d.shape()
    axis = d.axis(len(shape))
    chosen = with_length(shape, axis, min(d.size(), shape[axis] if distinct else _MAX_INDICES))
    domain = distinct_positions(shape[axis], axis) if distinct else positions(shape[axis])
    updates = {"updates": d.tensor(chosen)} if write else {}
    return {"x": d.tensor(shape), "indices": d.tensor(chosen, domain), **updates, "axis": axis}


def draw_masked(d: Draw) -> dict[str, Any]:
    shape = d.shape(empty=True)
    return {"x": d.tensor(shape), "mask": d.tensor(d.broadcastable(shape), MASK)}
