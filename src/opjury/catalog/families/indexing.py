"""Operations that read or write at indices and masks. Indices are always in range."""

import math
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.copying import INDEXING, draw_offset, draw_scalar, small_shape, two_axes, with_length, without_axis
from opjury.catalog.drawing import MASK, Domain, Draw, between, indices
from opjury.catalog.operation import Family, Operation, Recipe, arguments, different
from opjury.oracles.dtypes import NUMBERS, REAL, precision


def _positions(count: int) -> Domain:
    return indices(count, "int64")


def _without_repeats(positions: np.ndarray, count: int) -> np.ndarray:
    kept: list[int] = []
    for position in map(int, positions):
        kept.append(next(free for step in range(count) if (free := (position + step) % count) not in kept))
    return np.array(kept)


def _distinct(count: int, axis: int = 0) -> Domain:
    """No library says which of two writes to one place wins."""
    return indices(count, "int64", repair=lambda each: np.apply_along_axis(_without_repeats, axis, each, count))


def _coordinates(shape: tuple[int, ...], distinct: bool = False) -> Domain:
    """Each row along the last axis names one position in `shape`."""

    def repair(rows: np.ndarray) -> np.ndarray:
        flat = np.ravel_multi_index(tuple(np.moveaxis(rows.astype("int64"), -1, 0)), shape, mode="wrap")
        return np.stack(np.unravel_index(_without_repeats(flat, math.prod(shape)) if distinct else flat, shape), -1)

    return indices(max(shape), "int64", repair=repair)


def draw_take(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    axis = d.axis(len(shape), none=True)
    count = math.prod(shape) if axis is None else shape[axis]
    return {"x": d.tensor(shape), "indices": d.tensor(small_shape(d, 0, 2), _positions(count)), "axis": axis}


def draw_index_select(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    axis = d.axis(len(shape))
    return {"x": d.tensor(shape), "indices": d.tensor((d.size(0, 9),), _positions(shape[axis])), "axis": axis}


def draw_along(d: Draw, write: bool = False, distinct: bool = False) -> dict[str, Any]:
    """One index for each element that is read or written."""
    shape = d.shape()
    axis = d.axis(len(shape))
    chosen = with_length(shape, axis, min(d.size(), shape[axis] if distinct else 6))
    domain = _distinct(shape[axis], axis) if distinct else _positions(shape[axis])
    updates = {"updates": d.tensor(chosen)} if write else {}
    return {"x": d.tensor(shape), "indices": d.tensor(chosen, domain), **updates, "axis": axis}


def _along(x: np.ndarray, indices: np.ndarray, axis: int) -> tuple[np.ndarray, ...]:
    grid: list[Any] = list(np.indices(indices.shape))
    grid[axis] = indices
    return tuple(grid)


def _rows(indices: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(np.moveaxis(indices, -1, 0))


def _slices(x: np.ndarray, chosen: Any, axis: int) -> tuple[Any, ...]:
    return (slice(None),) * (axis % x.ndim) + (chosen,)


def _written(x: np.ndarray, where: Any, updates: Any, combine: np.ufunc | None = None) -> np.ndarray:
    result = x.copy()
    if combine is None:
        result[where] = updates
    else:
        combine.at(result, where, updates)
    return result


def draw_gather_nd(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    depth = len(shape) - d.integer(0, len(shape) - 1)
    return {"x": d.tensor(shape), "indices": d.tensor((*small_shape(d, 1, 2), depth), _coordinates(shape[:depth]))}


def draw_scatter_into(d: Draw, distinct: bool = False) -> dict[str, Any]:
    shape = d.shape()
    depth = len(shape) - d.integer(0, len(shape) - 1)
    count = min(d.size(), math.prod(shape[:depth]) if distinct else 6)
    rows = d.tensor((count, depth), _coordinates(shape[:depth], distinct))
    return {"x": d.tensor(shape), "indices": rows, "updates": d.tensor((count, *shape[depth:]))}


def draw_scatter_nd(d: Draw) -> dict[str, Any]:
    drawn = draw_scatter_into(d)
    return {"indices": drawn["indices"], "updates": drawn["updates"], "shape": drawn["x"].shape}


def scatter_nd(indices: np.ndarray, updates: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return _written(np.zeros(shape, updates.dtype), _rows(indices), updates, np.add)


def draw_index_write(d: Draw, distinct: bool = False) -> dict[str, Any]:
    shape = d.shape()
    axis = d.axis(len(shape))
    count = min(d.size(), shape[axis] if distinct else 6)
    chosen = d.tensor((count,), (_distinct if distinct else _positions)(shape[axis]))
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


def draw_masked(d: Draw) -> dict[str, Any]:
    shape = d.shape(empty=True)
    return {"x": d.tensor(shape), "mask": d.tensor(d.broadcastable(shape), MASK)}


def draw_masked_scatter(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    return {"x": d.tensor(shape), "mask": d.tensor(shape, MASK), "updates": d.tensor(shape)}


def draw_compress(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    axis = d.axis(len(shape))
    return {"x": d.tensor(shape), "mask": d.tensor((shape[axis],), MASK), "axis": axis}


def _with_zeros(values: np.ndarray) -> np.ndarray:
    """Random floats are never zero. Subnormals go too, because libraries may count them as either."""
    unwanted = (values.real > 1) & (values.real < 4)
    for size in (np.abs(values.real), np.abs(values.imag)):
        unwanted |= (size > 0) & (size < precision("float64").tiny)
        unwanted |= (size > 1e-46) & (size < precision("float32").tiny)
    return np.where(unwanted, 0, values)


def draw_sparse(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor(d.shape(empty=True), Domain(repair=_with_zeros))}


def draw_one_hot(d: Draw) -> dict[str, Any]:
    shape, classes = d.shape(0, 2), d.size(1, 9)
    return {"x": d.tensor(shape, indices(classes, d.dtype)), "num_classes": classes, "axis": d.axis(len(shape) + 1)}


def draw_embedding(d: Draw) -> dict[str, Any]:
    shape = d.shape(2, 2)
    return {"indices": d.tensor(small_shape(d, 1, 2), _positions(shape[0])), "weight": d.tensor(shape)}


def draw_unravel_index(d: Draw) -> dict[str, Any]:
    # The second shape has more positions than float32 can tell apart.
    shape = d.choice(small_shape(d), (4099, 8191))
    return {"indices": d.tensor((d.size(),), indices(math.prod(shape), d.dtype)), "shape": shape}


def draw_ravel_multi_index(d: Draw) -> dict[str, Any]:
    shape, count = d.choice(small_shape(d), (4099, 8191)), d.size()
    return {"xs": tuple(d.tensor((count,), indices(length, d.dtype)) for length in shape), "shape": shape}


def draw_sequence_mask(d: Draw) -> dict[str, Any]:
    length = d.size(1, 20)
    return {"x": d.tensor(d.shape(1, 2), between(0, length, dtype=d.dtype)), "maxlen": length}


_WRITE = INDEXING.but(spellings={"updates": "src source values value y"})
_COMBINE = _WRITE.but(accuracy="componentwise", nonfinite="propagates", dtypes=NUMBERS)
# No library says whether a NaN wins these comparisons.
_COMPARE = _WRITE.but(nonfinite="unspecified", dtypes=REAL)
_ON_INDICES = INDEXING.but(dtypes=("int64", "int32"))
_STACKED = "It gives the coordinates as one tensor."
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


def _scatter_reduce(name: str, combine: np.ufunc, reduce: str, *recipes: Recipe, kin: str = "") -> Operation:
    def reference(x: np.ndarray, indices: np.ndarray, updates: np.ndarray, axis: int) -> np.ndarray:
        return _written(x, _along(x, indices, axis), updates, combine)

    chosen = Recipe(
        "torch.scatter_reduce paddle.scatter_reduce", "It has several reductions.", fixed={"reduce": reduce}
    )
    return _FAMILIES[combine](
        name, reference, draw=partial(draw_along, write=True), recipes=(chosen, *recipes), kin=kin
    )


def _scatter_into(suffix: str, combine: np.ufunc, reduction: str = "", kin: str = "") -> Operation:
    def reference(x: np.ndarray, indices: np.ndarray, updates: np.ndarray) -> np.ndarray:
        return _written(x, _rows(indices), updates, combine)

    keras = Recipe("keras.ops.scatter_update", "It has several reductions.", fixed={"reduction": reduction})
    names = f"scatter_nd_{suffix} tensor_scatter_nd_{suffix} tensor_scatter_{suffix}"
    return _FAMILIES[combine](names, reference, draw=draw_scatter_into, recipes=(keras,) if reduction else (), kin=kin)


OPERATIONS = [
    INDEXING(
        "take",
        np.take,
        draw=draw_take,
        neutral={"axis": None},
        recipes=(
            Recipe(
                "tensorflow.gather mindspore.ops.gather",
                "It has another name, and never flattens.",
                when=lambda axis, **_: axis is not None,
            ),
        ),
    ),
    INDEXING(
        "index_select", np.take, draw=draw_index_select, recipes=(Recipe("paddle.gather", "It has another name."),)
    ),
    INDEXING(
        "take_along_axis take_along_dim gather_elements gather_d",
        np.take_along_axis,
        draw=draw_along,
        recipes=(Recipe("torch.gather mindspore.mint.gather", "It has another name."),),
    ),
    INDEXING("gather_nd", lambda x, indices: x[_rows(indices)], draw=draw_gather_nd),
    INDEXING(
        "embedding embed_id embedding_lookup",
        lambda indices, weight: weight[indices],
        draw=draw_embedding,
        spellings={"indices": "input x", "weight": "params"},
    ),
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
    _scatter_reduce("scatter_amin", np.minimum, "amin", kin="scatter_amax"),
    _COMBINE(
        "scatter_nd",
        scatter_nd,
        draw=draw_scatter_nd,
        recipes=(Recipe("keras.ops.scatter", "It has another name."),),
    ),
    _WRITE(
        "scatter_nd_update tensor_scatter_nd_update",
        lambda x, indices, updates: _written(x, _rows(indices), updates),
        draw=partial(draw_scatter_into, distinct=True),
        recipes=(Recipe("keras.ops.scatter_update", "It has another name."),),
    ),
    _scatter_into("add", np.add, "add"),
    _scatter_into("sub", np.subtract, kin="scatter_nd_add"),
    _scatter_into("mul", np.multiply, "mul"),
    _scatter_into("max", np.maximum, "max"),
    _scatter_into("min", np.minimum, "min", kin="scatter_nd_max"),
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
    _WRITE("diagonal_scatter", diagonal_scatter, draw=draw_diagonal_scatter),
    INDEXING(
        "masked_fill",
        lambda x, mask, value: np.where(mask, np.asarray(value), x),
        draw=lambda d: draw_masked(d) | {"value": draw_scalar(d)},
    ),
    INDEXING("masked_select", lambda x, mask: x[np.broadcast_to(mask, x.shape)], draw=draw_masked),
    _WRITE(
        "masked_scatter",
        lambda x, mask, updates: _written(x, mask, updates.ravel()[: mask.sum()]),
        draw=draw_masked_scatter,
    ),
    INDEXING(
        "compress boolean_mask",
        lambda x, mask, axis: np.compress(mask, x, axis),
        draw=draw_compress,
        spellings={"mask": "condition"},
        recipes=(
            Recipe(
                "tensorflow.boolean_mask",
                "It counts axes from the front.",
                convert={"axis": lambda x, axis, **_: axis % x.ndim},
            ),
        ),
    ),
    INDEXING(
        "nonzero",
        np.nonzero,
        draw=draw_sparse,
        recipes=(Recipe("torch.nonzero paddle.nonzero mindspore.ops.nonzero", _STACKED, outputs="list(out[0].T)"),),
    ),
    INDEXING("argwhere", np.argwhere, draw=draw_sparse, kin="nonzero"),
    INDEXING("flatnonzero", np.flatnonzero, draw=draw_sparse, kin="nonzero"),
    _ON_INDICES(
        "one_hot",
        lambda x, num_classes, axis: np.moveaxis(np.eye(num_classes)[x], -1, axis),
        draw=draw_one_hot,
        neutral={"axis": -1},
        spellings={"x": "indices", "num_classes": "depth"},
    ),
    _ON_INDICES(
        "unravel_index",
        lambda indices, shape: np.unravel_index(indices, shape),
        draw=draw_unravel_index,
        spellings={"shape": "dims"},
        recipes=(Recipe("tensorflow.unravel_index", _STACKED, outputs="list(out[0])"),),
    ),
    _ON_INDICES(
        "ravel_multi_index",
        lambda xs, shape: np.ravel_multi_index(xs, shape),
        draw=draw_ravel_multi_index,
        spellings={"shape": "dims"},
    ),
    _ON_INDICES("sequence_mask", lambda x, maxlen: np.arange(maxlen) < x[..., None], draw=draw_sequence_mask),
]
