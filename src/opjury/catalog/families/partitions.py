"""Operations that deal a tensor's slices out, stitch them together, or add and remove some."""

import math
from typing import Any

import numpy as np

from opjury.catalog.copying import INDEXING, rarely, small_shape, with_length
from opjury.catalog.drawing import Draw, between, indices
from opjury.catalog.operation import Recipe, arguments
from opjury.catalog.positions import signed_positions


def _draw_partition(d: Draw) -> dict[str, Any]:
    shape, count = d.shape(), d.choice(2, 3, 1, 7)
    leading = shape[: d.choice(1, 2, 0, 3)]
    return {"x": d.tensor(shape), "partitions": d.tensor(leading, indices(count)), "num_partitions": count}


def _draw_stitch(d: Draw) -> dict[str, Any]:
    """Draw pieces whose indices may repeat, and a first piece that names every row, so that none is left unwritten."""
    rows, item = d.size(), small_shape(d, 0, 2)
    every = indices(rows, repair=lambda each: each.argsort(kind="stable").argsort())
    later = [d.choice((2,), (3,), (), (2, 2), (0,)) for _ in range(2)][: d.choice(1, 2, 0)]
    return {
        "xs": [d.tensor((*shape, *item)) for shape in ((rows,), *later)],
        "indices": [d.tensor((rows,), every), *(d.tensor(shape, indices(rows)) for shape in later)],
    }


def _stitch(xs: list[np.ndarray], indices: list[np.ndarray]) -> np.ndarray:
    """Of several slices for one row, the last wins."""
    result = np.zeros_like(xs[0])
    for piece, rows in zip(xs, indices, strict=True):
        for position in np.ndindex(rows.shape):
            result[rows[position]] = piece[position]
    return result


def _draw_delete(d: Draw) -> dict[str, Any]:
    shape = small_shape(d)
    axis, count = d.axis(len(shape), none=True), d.choice((2,), (1,), (), (5,), (0,))
    length = math.prod(shape) if axis is None else shape[axis]
    return {"x": d.tensor(shape), "indices": d.tensor(count, signed_positions(d, length)), "axis": axis}


def _draw_insert(d: Draw) -> dict[str, Any]:
    shape = small_shape(d)
    axis, count = d.axis(len(shape), none=True), d.choice(2, 3, 1, 5)
    length = math.prod(shape) if axis is None else shape[axis]
    places = between(-length if rarely(d) else 0, length, dtype="int64")
    added = () if rarely(d) else (count,) if axis is None else with_length(shape, axis, count)
    return {"x": d.tensor(shape), "indices": d.tensor((count,), places), "updates": d.tensor(added), "axis": axis}


_EDIT = INDEXING.but(spellings={"indices": "obj", "updates": "values"})

OPERATIONS = [
    INDEXING(
        "dynamic_partition",
        lambda x, partitions, num_partitions: [x[partitions == each] for each in range(num_partitions)],
        draw=_draw_partition,
    ),
    INDEXING(
        "dynamic_stitch",
        _stitch,
        draw=_draw_stitch,
        recipes=(
            Recipe("tensorflow.*", "It takes the indices first.", call=lambda xs, indices: arguments(indices, xs)),
        ),
    ),
    _EDIT("delete", lambda x, indices, axis: np.delete(x, indices, axis), draw=_draw_delete),
    _EDIT("insert", lambda x, indices, updates, axis: np.insert(x, indices, updates, axis), draw=_draw_insert),
]
