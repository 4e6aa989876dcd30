"""Operations that read at indices and masks, and that convert between them."""

import math
from typing import Any

import numpy as np

from opjury.catalog.copying import INDEXING, small_shape
from opjury.catalog.drawing import MASK, Domain, Draw, between, indices
from opjury.catalog.operation import Recipe
from opjury.catalog.positions import (
    by_rows,
    coordinates,
    draw_along,
    draw_index_select,
    draw_masked,
    positions,
)
from opjury.catalog.stand_ins import renamed
from opjury.oracles.dtypes import precision


def draw_take(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    axis = d.axis(len(shape), none=True)
    count = math.prod(shape) if axis is None else shape[axis]
    return {"x": d.tensor(shape), "indices": d.tensor(small_shape(d, 0, 2), positions(count)), "axis": axis}


def draw_gather_nd(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    depth = len(shape) - d.integer(0, len(shape) - 1)
    return {"x": d.tensor(shape), "indices": d.tensor((*small_shape(d, 1, 2), depth), coordinates(shape[:depth]))}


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


_ON_INDICES = INDEXING.but(dtypes=("int64", "int32"))
_STACKED = "It gives the coordinates as one tensor."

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
    INDEXING("index_select", np.take, draw=draw_index_select, recipes=(renamed("paddle.gather"),)),
    INDEXING(
        "take_along_axis take_along_dim gather_elements gather_d",
        np.take_along_axis,
        draw=draw_along,
        recipes=(renamed("torch.gather mindspore.mint.gather"),),
    ),
    INDEXING("gather_nd", lambda x, indices: x[by_rows(indices)], draw=draw_gather_nd),
    INDEXING("masked_select", lambda x, mask: x[np.broadcast_to(mask, x.shape)], draw=draw_masked),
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
    INDEXING("argwhere", np.argwhere, draw=draw_sparse, same_kernel_as="nonzero"),
    INDEXING("flatnonzero", np.flatnonzero, draw=draw_sparse, same_kernel_as="nonzero"),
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
