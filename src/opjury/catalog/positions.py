"""Inputs for the operations that read and write at indices and masks. Indices are always in range.

A `Draw` (`drawing.py`) makes the decisions from which an input is built. A `Domain` describes a tensor's values, and
its `repair` turns any values into valid ones.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opjury.catalog.copying import rarely, with_length
from opjury.catalog.drawing import MASK, Domain, Draw, between, indices
from opjury.catalog.operation import Recipe


def positions(count: int) -> Domain:
    """Return the domain of indices from 0 to `count - 1`."""
    return indices(count, "int64")


def signed_positions(d: Draw, count: int) -> Domain:
    """Draw a domain of indices, which rarely count from the end too."""
    return between(-count, count - 1, dtype="int64") if rarely(d) else positions(count)


def from_the_front(apis: str) -> Recipe:
    return Recipe(apis, "Negative indices are not documented.", when=lambda indices, **_: (indices >= 0).all())


def draw_count(d: Draw, summed: bool) -> int:
    """Draw the number of writes. Where they add up, it is a length that can be made long."""
    return d.shape(1, 1)[0] if summed else d.size()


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


def draw_along(d: Draw, write: bool = False, distinct: bool = False, summed: bool = False) -> dict[str, Any]:
    """Draw a tensor and one index along an axis for each element that is read or written. The indices rarely have
    length 1 on another axis, where they either broadcast or name only the tensor's first slice."""
    shape = d.shape()
    axis, count = d.axis(len(shape)), draw_count(d, summed)
    thinned = with_length(shape, axis - 1 if axis > 0 else axis + 1, 1) if rarely(d) and shape[1:] else shape
    if 0 in shape:
        thinned = shape
    chosen = with_length(thinned, axis, min(count, shape[axis]) if distinct else count)
    signed = positions(shape[axis]) if write else signed_positions(d, shape[axis])
    domain = distinct_positions(shape[axis], axis) if distinct else signed
    updates = {"updates": d.tensor(chosen)} if write else {}
    return {"x": d.tensor(shape), "indices": d.tensor(chosen, domain), **updates, "axis": axis}


def along(x: np.ndarray, indices: np.ndarray, axis: int, broadcast: bool = False) -> tuple[np.ndarray, ...]:
    """Turn indices along one axis into a NumPy index."""
    grid: list[Any] = list(np.indices(x.shape if broadcast else indices.shape, sparse=True))
    grid[axis] = indices
    return tuple(grid)


def never_broadcasts(x: np.ndarray, indices: np.ndarray, axis: int, broadcast: bool, **_: Any) -> bool:
    """Tell whether an input means the same to an API whose indices do not broadcast."""
    return not broadcast or with_length(indices.shape, axis, 0) == with_length(x.shape, axis, 0)


def written(x: np.ndarray, where: Any, updates: Any, combine: Any = None, include_self: bool = True) -> np.ndarray:
    """Write into a copy of `x`, or combine with it by a ufunc. Without `include_self`, what is hit starts afresh."""
    result = x.copy()
    if combine is None or not include_self:
        result[where] = updates if combine is None or combine.identity is None else combine.identity
    if combine is not None:
        combine.at(result, where, updates)
    return result


def averaged(x: np.ndarray, where: Any, updates: np.ndarray, include_self: bool) -> np.ndarray:
    counts = written(np.ones(x.shape), where, 1, np.add, include_self)
    return written(x, where, updates, np.add, include_self) / counts


def slices_at(x: np.ndarray, chosen: Any, axis: int) -> tuple[Any, ...]:
    return (slice(None),) * (axis % x.ndim) + (chosen,)


def without_nan(reference: Callable[..., Any]) -> Callable[..., Any]:
    """Make a `defined` for maxima and minima. No library says whether a NaN wins these comparisons."""
    return lambda *operands, **rest: ~np.isnan(reference(*operands, **rest))


def draw_masked(d: Draw) -> dict[str, Any]:
    shape = d.shape(empty=True)
    return {"x": d.tensor(shape), "mask": d.tensor(d.broadcastable(shape), MASK)}
