"""Operations that write at indices, slices and masks."""

import math
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.copying import INDEXING, draw_offset, draw_scalar, two_axes, with_length, without_axis
from opjury.catalog.drawing import MASK, Draw
from opjury.catalog.operation import Family, Operation, Recipe, arguments, different
from opjury.catalog.positions import (
    by_rows,
    coordinates,
    distinct_positions,
    draw_along,
    draw_index_select,
    draw_masked,
    positions,
)
from opjury.catalog.stand_ins import renamed
from opjury.oracles.dtypes import NUMBERS, REAL
from opjury.oracles.rules import Rule


def _along(x: np.ndarray, indices: np.ndarray, axis: int) -> tuple[np.ndarray, ...]:
    grid: list[Any] = list(np.indices(indices.shape))
    grid[axis] = indices
    return tuple(grid)


def _slices(x: np.ndarray, chosen: Any, axis: int) -> tuple[Any, ...]:
    return (slice(None),) * (axis % x.ndim) + (chosen,)


def _written(x: np.ndarray, where: Any, updates: Any, combine: np.ufunc | None = None) -> np.ndarray:
    result = x.copy()
    if combine is None:
        result[where] = updates
    else:
        combine.at(result, where, updates)
    return result


def draw_scatter_into(d: Draw, distinct: bool = False) -> dict[str, Any]:
    shape = d.shape()
    depth = len(shape) - d.integer(0, len(shape) - 1)
    count = min(d.size(), math.prod(shape[:depth]) if distinct else 6)
    rows = d.tensor((count, depth), coordinates(shape[:depth], distinct))
    return {"x": d.tensor(shape), "indices": rows, "updates": d.tensor((count, *shape[depth:]))}


def draw_scatter_nd(d: Draw) -> dict[str, Any]:
    drawn = draw_scatter_into(d)
    return {"indices": drawn["indices"], "updates": drawn["updates"], "shape": drawn["x"].shape}


def scatter_nd(indices: np.ndarray, updates: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return _written(np.zeros(shape, updates.dtype), by_rows(indices), updates, np.add)


def draw_index_write(d: Draw, distinct: bool = False) -> dict[str, Any]:
    shape = d.shape()
    axis = d.axis(len(shape))
    count = min(d.size(), shape[axis] if distinct else 6)
    chosen = d.tensor((count,), (distinct_positions if distinct else positions)(shape[axis]))
    return {"x": d.tensor(shape), "indices": chosen, "updates": d.tensor(with_length(shape, axis, count)), "axis": axis}


def draw_select_scatter(d: Draw) -> dict[str, Any]:
    shape = d.shape(2, 4)
    axis = d.axis(len(shape))
    index = d.integer(0, shape[axis] - 1) - d.choice(0, 0, shape[axis])
    return {"x": d.tensor(shape), "updates": d.tensor(without_axis(shape, axis)), "axis": axis, "index": index}


def draw_slice_scatter(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    axis = d.axis(len(shape))
    start, step = d.integer(0, shape[axis] - 1), d.integer(1, 3)
    end = shape[axis] - d.integer(0, shape[axis] - start - 1)
    updates = d.tensor(with_length(shape, axis, len(range(start, end, step))))
    return {"x": d.tensor(shape), "updates": updates, "axis": axis, "start": start, "end": end, "step": step}


def draw_diagonal_scatter(d: Draw) -> dict[str, Any]:
    shape = d.shape(2, 3)
    axis1, axis2 = two_axes(d, len(shape))
    offset = min(max(draw_offset(d), 1 - shape[axis1]), shape[axis2] - 1)
    updates = d.tensor(np.empty(shape).diagonal(offset, axis1, axis2).shape)
    return {"x": d.tensor(shape), "updates": updates, "offset": offset, "axis1": axis1, "axis2": axis2}


def diagonal_scatter(x: np.ndarray, updates: np.ndarray, offset: int, axis1: int, axis2: int) -> np.ndarray:
    return _written(x, tuple(np.diagonal(grid, offset, axis1, axis2) for grid in np.indices(x.shape)), updates)


def draw_masked_scatter(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    return {"x": d.tensor(shape), "mask": d.tensor(shape, MASK), "updates": d.tensor(shape)}


_WRITE = INDEXING.but(spellings={"updates": "src source values value y"})
_COMBINE = _WRITE.but(accuracy="componentwise", nonfinite="propagates", dtypes=NUMBERS)
# No library says whether a NaN wins these comparisons.
_COMPARE = _WRITE.but(nonfinite="unspecified", dtypes=REAL)
_ALONG_THE_FIRST = "It writes whole slices along the first axis."
_INT32_INDICES = Recipe(
    "mindspore.*", "Its indices must be int32.", convert={"indices": lambda indices, **_: indices.astype("int32")}
)
_FAMILIES: dict[Any, Family] = {
    np.add: _COMBINE,
    np.subtract: _COMBINE,
    np.multiply: _COMBINE,
    np.maximum: _COMPARE,
    np.minimum: _COMPARE,
}


def _scatter_reduce(name: str, combine: np.ufunc, reduce: str, *recipes: Recipe, same_kernel_as: str = "") -> Operation:
    def reference(x: np.ndarray, indices: np.ndarray, updates: np.ndarray, axis: int) -> np.ndarray:
        return _written(x, _along(x, indices, axis), updates, combine)

    chosen = Recipe(
        "torch.scatter_reduce paddle.scatter_reduce", "It has several reductions.", fixed={"reduce": reduce}
    )
    return _FAMILIES[combine](
        name, reference, draw=partial(draw_along, write=True), recipes=(chosen, *recipes), same_kernel_as=same_kernel_as
    )


def _scatter_into(suffix: str, combine: np.ufunc, reduction: str = "", same_kernel_as: str = "") -> Operation:
    def reference(x: np.ndarray, indices: np.ndarray, updates: np.ndarray) -> np.ndarray:
        return _written(x, by_rows(indices), updates, combine)

    keras = Recipe("keras.ops.scatter_update", "It has several reductions.", fixed={"reduction": reduction})
    names = f"scatter_nd_{suffix} tensor_scatter_nd_{suffix} tensor_scatter_{suffix}"
    method = renamed(f"mindspore.Tensor.scatter_{suffix}", call=lambda **operands: arguments(*operands.values()))
    recipes = (method, keras) if reduction else (method,)
    return _FAMILIES[combine](names, reference, draw=draw_scatter_into, recipes=recipes, same_kernel_as=same_kernel_as)


OPERATIONS = [
    _WRITE(
        "put_along_axis tensor_scatter_elements",
        lambda x, indices, updates, axis: _written(x, _along(x, indices, axis), updates),
        draw=partial(draw_along, write=True, distinct=True),
        recipes=(
            Recipe(
                "torch.scatter mindspore.ops.scatter mindspore.mint.scatter",
                "It has another name.",
                call=lambda x, indices, updates, axis: arguments(x, axis, indices, updates),
            ),
            Recipe("jax.numpy.put_along_axis", "JAX arrays cannot be changed in place.", fixed={"inplace": False}),
        ),
    ),
    _scatter_reduce(
        "scatter_add",
        np.add,
        "sum",
        different("jax.lax.scatter_add chainer.functions.scatter_add", "Its indices name whole slices."),
        different("mindspore.ops.scatter_add", _ALONG_THE_FIRST),
        Recipe("mindspore.ops.tensor_scatter_elements", "It has several reductions.", fixed={"reduction": "add"}),
    ),
    _scatter_reduce("scatter_prod", np.multiply, "prod"),
    _scatter_reduce("scatter_amax", np.maximum, "amax"),
    _scatter_reduce("scatter_amin", np.minimum, "amin", same_kernel_as="scatter_amax"),
    _COMBINE(
        "scatter_nd",
        scatter_nd,
        draw=draw_scatter_nd,
        recipes=(renamed("keras.ops.scatter"),),
    ),
    _WRITE(
        "scatter_nd_update tensor_scatter_nd_update",
        lambda x, indices, updates: _written(x, by_rows(indices), updates),
        draw=partial(draw_scatter_into, distinct=True),
        recipes=(
            renamed(
                "keras.ops.scatter_update mindspore.ops.tensor_scatter_update",
                call=lambda **operands: arguments(*operands.values()),
            ),
        ),
    ),
    _scatter_into("add", np.add, "add"),
    _scatter_into("sub", np.subtract, same_kernel_as="scatter_nd_add"),
    _scatter_into("mul", np.multiply, "mul"),
    _scatter_into("max", np.maximum, "max"),
    _scatter_into("min", np.minimum, "min", same_kernel_as="scatter_nd_max"),
    _COMBINE(
        "index_add",
        lambda x, indices, updates, axis: _written(x, _slices(x, indices, axis), updates, np.add),
        draw=draw_index_write,
        recipes=(Recipe("mindspore.ops.scatter_add", _ALONG_THE_FIRST, assume={"axis": 0}), _INT32_INDICES),
    ),
    _WRITE(
        "index_copy",
        lambda x, indices, updates, axis: _written(x, _slices(x, indices, axis), updates),
        draw=partial(draw_index_write, distinct=True),
        recipes=(Recipe("paddle.scatter mindspore.ops.scatter_update", _ALONG_THE_FIRST, assume={"axis": 0}),),
    ),
    INDEXING(
        "index_fill",
        lambda x, indices, axis, value: _written(x, _slices(x, indices, axis), np.asarray(value)),
        draw=lambda d: draw_index_select(d) | {"value": draw_scalar(d)},
        recipes=(_INT32_INDICES,),
    ),
    _WRITE(
        "select_scatter",
        lambda x, updates, axis, index: _written(x, _slices(x, index, axis), updates),
        draw=draw_select_scatter,
    ),
    _WRITE(
        "slice_scatter",
        lambda x, updates, axis, start, end, step: _written(x, _slices(x, slice(start, end, step), axis), updates),
        draw=draw_slice_scatter,
        recipes=(
            Recipe(
                "paddle.slice_scatter",
                "It takes lists, to cut several axes at once.",
                call=lambda x, updates, axis, start, end, step: arguments(x, updates, [axis], [start], [end], [step]),
            ),
        ),
    ),
    _WRITE(
        "diagonal_scatter",
        diagonal_scatter,
        draw=draw_diagonal_scatter,
        rules=(
            Rule(
                "no-infinities",
                "Infinite elements are documented as not supported.",
                "docstring of mindspore.ops.diagonal_scatter",
                lambda e: e.touches(np.isinf),
                "mindspore.*",
                allows=lambda e: np.isnan(e.actual),  # it selects by multiplying with a mask
            ),
        ),
    ),
    INDEXING(
        "masked_fill",
        lambda x, mask, value: np.where(mask, np.asarray(value), x),
        draw=lambda d: draw_masked(d) | {"value": draw_scalar(d)},
    ),
    _WRITE(
        "masked_scatter",
        lambda x, mask, updates: _written(x, mask, updates.ravel()[: mask.sum()]),
        draw=draw_masked_scatter,
    ),
]
