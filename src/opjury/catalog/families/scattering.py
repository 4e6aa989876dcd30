"""Operations that write at indices, slices and masks."""

import math
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.copying import INDEXING, draw_offset, draw_scalar, rarely, two_axes, with_length, without_axis
from opjury.catalog.drawing import MASK, Draw
from opjury.catalog.operation import Family, Operation, Recipe, arguments, different
from opjury.catalog.positions import (
    along,
    by_rows,
    coordinates,
    distinct_positions,
    draw_along,
    draw_count,
    draw_index_select,
    draw_masked,
    never_broadcasts,
    positions,
    slices_at,
    without_nan,
    written,
)
from opjury.catalog.stand_ins import renamed
from opjury.oracles.dtypes import NUMBERS, REAL
from opjury.oracles.rules import Rule


def draw_scatter_into(d: Draw, distinct: bool = False, summed: bool = False) -> dict[str, Any]:
    shape = d.shape()
    depth = len(shape) - d.integer(0, len(shape) - 1)
    count = draw_count(d, summed)
    batch = (min(count, math.prod(shape[:depth])),) if distinct else (2, count) if rarely(d) else (count,)
    rows = d.tensor((*batch, depth), coordinates(shape[:depth], distinct))
    return {"x": d.tensor(shape), "indices": rows, "updates": d.tensor((*batch, *shape[depth:]))}


def draw_scatter_nd(d: Draw) -> dict[str, Any]:
    drawn = draw_scatter_into(d, summed=True)
    return {"indices": drawn["indices"], "updates": drawn["updates"], "shape": drawn["x"].shape}


def scatter_nd(indices: np.ndarray, updates: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return written(np.zeros(shape, updates.dtype), by_rows(indices), updates, np.add)


def draw_index_write(d: Draw, distinct: bool = False) -> dict[str, Any]:
    shape = d.shape()
    axis = d.axis(len(shape))
    count = min(d.size(), shape[axis]) if distinct else draw_count(d, summed=True)
    chosen = d.tensor((count,), (distinct_positions if distinct else positions)(shape[axis]))
    return {"x": d.tensor(shape), "indices": chosen, "updates": d.tensor(with_length(shape, axis, count)), "axis": axis}


def draw_select_scatter(d: Draw) -> dict[str, Any]:
    shape = d.shape(1, 4)
    axis = d.axis(len(shape))
    index = d.integer(0, shape[axis] - 1) - d.choice(0, 0, shape[axis])
    return {"x": d.tensor(shape), "updates": d.tensor(without_axis(shape, axis)), "axis": axis, "index": index}


def draw_slice_scatter(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    axis = d.axis(len(shape))
    start, step = d.integer(0, shape[axis] - 1), d.integer(1, 3)
    end = shape[axis] - d.integer(0, shape[axis] - start - 1)
    updates = d.tensor(with_length(shape, axis, len(range(start, end, step))))
    if rarely(d):  # the same slice, counted from the end or hanging over it
        start, end = start - shape[axis], end - shape[axis] or end + 3
    return {"x": d.tensor(shape), "updates": updates, "axis": axis, "start": start, "end": end, "step": step}


def draw_diagonal_scatter(d: Draw) -> dict[str, Any]:
    shape = d.shape(2, 3)
    axis1, axis2 = two_axes(d, len(shape))
    offset = min(max(draw_offset(d), 1 - shape[axis1]), shape[axis2] - 1)
    updates = d.tensor(np.empty(shape).diagonal(offset, axis1, axis2).shape)
    return {"x": d.tensor(shape), "updates": updates, "offset": offset, "axis1": axis1, "axis2": axis2}


def diagonal_scatter(x: np.ndarray, updates: np.ndarray, offset: int, axis1: int, axis2: int) -> np.ndarray:
    return written(x, tuple(np.diagonal(grid, offset, axis1, axis2) for grid in np.indices(x.shape)), updates)


def draw_masked_scatter(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    mask, source = (
        d.choice(shape, shape, shape[1:], (*shape[:-1], 1)[: len(shape)]),
        (math.prod(shape) + 2,) if rarely(d) else shape,
    )
    return {"x": d.tensor(shape), "mask": d.tensor(mask, MASK), "updates": d.tensor(source)}


def _masked_scatter(x: np.ndarray, mask: np.ndarray, updates: np.ndarray) -> np.ndarray:
    mask = np.broadcast_to(mask, x.shape)
    return written(x, mask, updates.ravel()[: mask.sum()])


def _index_add(x: np.ndarray, indices: np.ndarray, updates: np.ndarray, axis: int, alpha: int = 1) -> np.ndarray:
    return written(x, slices_at(x, indices, axis), alpha * updates, np.add)


_WRITE = INDEXING.but(spellings={"updates": "src source values value y"})
_COMBINE = _WRITE.but(accuracy="componentwise", nonfinite="propagates", dtypes=NUMBERS)
_COMPARE = _WRITE.but(dtypes=REAL)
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
    def reference(x: np.ndarray, indices: np.ndarray, updates: np.ndarray, axis: int, include_self: bool = True) -> Any:
        return written(x, along(x, indices, axis), updates, combine, include_self)

    return _FAMILIES[combine](
        name,
        reference,
        draw=partial(draw_along, write=True, summed=combine is np.add),
        options={"include_self": (False,)},
        defined=without_nan(reference) if combine.identity is None else None,
        recipes=(*reducing_along(reduce), *recipes),
        same_kernel_as=same_kernel_as,
    )


def reducing_along(reduce: str) -> tuple[Recipe, Recipe]:
    """Make the recipes for the APIs that scatter along an axis with a reduction of the caller's choice."""
    settings = {"reduce": {"sum": "add", "prod": "mul"}.get(reduce, reduce), "broadcast": False}
    return (
        Recipe("torch.scatter_reduce paddle.scatter_reduce", "It has several reductions.", fixed={"reduce": reduce}),
        Recipe("paddle.put_along_axis", "It has several reductions, and broadcasts by default.", fixed=settings),
    )


def _torch_scatter(reduce: str) -> Recipe:
    return Recipe(
        "torch.scatter",
        "It adds or multiplies on request.",
        call=lambda x, indices, updates, axis: arguments(x, axis, indices, updates, reduce=reduce),
    )


def _scatter_into(suffix: str, combine: np.ufunc, reduction: str = "", same_kernel_as: str = "") -> Operation:
    def reference(x: np.ndarray, indices: np.ndarray, updates: np.ndarray) -> np.ndarray:
        return written(x, by_rows(indices), updates, combine)

    keras = Recipe(
        "keras.ops.scatter_update",
        "It has several reductions, and takes a matrix of indices.",
        fixed={"reduction": reduction},
        when=lambda indices, **_: indices.ndim == 2,
    )
    names = f"scatter_nd_{suffix} tensor_scatter_nd_{suffix} tensor_scatter_{suffix}"
    method = renamed(f"mindspore.Tensor.scatter_{suffix}", call=lambda **operands: arguments(*operands.values()))
    recipes = (method, keras) if reduction else (method,)
    return _FAMILIES[combine](
        names,
        reference,
        draw=partial(draw_scatter_into, summed=combine is np.add),
        defined=without_nan(reference) if combine in (np.maximum, np.minimum) else None,
        recipes=recipes,
        same_kernel_as=same_kernel_as,
    )


OPERATIONS = [
    _WRITE(
        "put_along_axis tensor_scatter_elements",
        lambda x, indices, updates, axis, broadcast: written(x, along(x, indices, axis, broadcast), updates),
        params={"broadcast": (True, True, False)},
        neutral={"broadcast": True},
        draw=partial(draw_along, write=True, distinct=True),
        recipes=(
            Recipe(
                "torch.scatter mindspore.ops.scatter mindspore.mint.scatter",
                "It has another name, and its indices do not broadcast.",
                call=lambda x, indices, updates, axis, broadcast: arguments(x, axis, indices, updates),
                when=never_broadcasts,
            ),
            Recipe("mindspore.ops.tensor_scatter_elements", "Its indices do not broadcast.", when=never_broadcasts),
            Recipe("jax.numpy.put_along_axis", "JAX arrays cannot be changed in place.", fixed={"inplace": False}),
        ),
    ),
    _scatter_reduce(
        "scatter_add",
        np.add,
        "sum",
        _torch_scatter("add"),
        different("jax.lax.scatter_add chainer.functions.scatter_add", "Its indices name whole slices."),
        different("mindspore.ops.scatter_add", _ALONG_THE_FIRST),
        Recipe("mindspore.ops.tensor_scatter_elements", "It has several reductions.", fixed={"reduction": "add"}),
    ),
    _scatter_reduce("scatter_prod", np.multiply, "prod", _torch_scatter("multiply")),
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
        lambda x, indices, updates: written(x, by_rows(indices), updates),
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
        _index_add,
        options={"alpha": (2, 0)},
        draw=draw_index_write,
        recipes=(Recipe("mindspore.ops.scatter_add", _ALONG_THE_FIRST, assume={"axis": 0}), _INT32_INDICES),
    ),
    _WRITE(
        "index_copy",
        lambda x, indices, updates, axis: written(x, slices_at(x, indices, axis), updates),
        draw=partial(draw_index_write, distinct=True),
        recipes=(Recipe("paddle.scatter mindspore.ops.scatter_update", _ALONG_THE_FIRST, assume={"axis": 0}),),
    ),
    INDEXING(
        "index_fill",
        lambda x, indices, axis, value: written(x, slices_at(x, indices, axis), np.asarray(value)),
        draw=lambda d: draw_index_select(d) | {"value": draw_scalar(d)},
        recipes=(_INT32_INDICES,),
    ),
    _WRITE(
        "select_scatter",
        lambda x, updates, axis, index: written(x, slices_at(x, index, axis), updates),
        draw=draw_select_scatter,
    ),
    _WRITE(
        "slice_scatter",
        lambda x, updates, axis, start, end, step: written(x, slices_at(x, slice(start, end, step), axis), updates),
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
        _masked_scatter,
        recipes=(
            Recipe(
                "jax.numpy.place",
                "It has another name, does not broadcast, and needs a value to write.",
                call=lambda x, mask, updates: arguments(x, mask, updates, inplace=False),
                when=lambda x, mask, updates: x.shape == mask.shape and updates.size,
            ),
        ),
        draw=draw_masked_scatter,
    ),
]
