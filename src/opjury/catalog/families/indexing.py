"""Operations that read at indices and masks, and that convert between them."""

import math
from typing import Any

import numpy as np

from opjury.catalog.copying import INDEXING, cut_or_padded, rarely, small_shape
from opjury.catalog.drawing import MASK, Domain, Draw, between, indices
from opjury.catalog.operation import Recipe, arguments
from opjury.catalog.positions import (
    along,
    by_rows,
    coordinates,
    draw_along,
    draw_index_select,
    draw_masked,
    from_the_front,
    never_broadcasts,
    signed_positions,
)
from opjury.catalog.stand_ins import renamed
from opjury.oracles.dtypes import precision


def draw_take(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    axis = d.axis(len(shape), none=True)
    count = math.prod(shape) if axis is None else shape[axis]
    return {"x": d.tensor(shape), "indices": d.tensor(small_shape(d, 0, 2), signed_positions(d, count)), "axis": axis}


def draw_gather_nd(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    depth = len(shape) - d.integer(0, len(shape) - 1)
    rows, batch_dims = small_shape(d, 1, 2), min(d.choice(0, 0, 0, 1, 2), depth - 1)
    chosen = d.tensor((*shape[:batch_dims], *rows, depth - batch_dims), coordinates(shape[batch_dims:depth]))
    return {"x": d.tensor(shape), "indices": chosen, "batch_dims": batch_dims}


def _gather_nd(x: np.ndarray, indices: np.ndarray, batch_dims: int) -> np.ndarray:
    return x[(*np.indices(indices.shape[:-1])[:batch_dims], *by_rows(indices))]


def _draw_masked_select(d: Draw) -> dict[str, Any]:
    drawn = draw_masked(d)
    swapped = {"x": d.tensor(drawn["mask"].shape), "mask": d.tensor(drawn["x"].shape, MASK)}
    return swapped if rarely(d) else drawn


def draw_compress(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    axis = d.axis(len(shape))
    axis, length = (None, math.prod(shape)) if rarely(d) else (axis, shape[axis])
    # What lies beyond the end of a short mask is dropped.
    return {"x": d.tensor(shape), "mask": d.tensor((length // 2 if rarely(d) else length,), MASK), "axis": axis}


def _compress(x: np.ndarray, mask: np.ndarray, axis: int | None, size: int | None = None, fill_value: int = 0) -> Any:
    return cut_or_padded(np.compress(mask, x, axis), size, fill_value, axis or 0)


def _nonzero(x: np.ndarray, size: int | None = None, fill_value: int = 0, as_tuple: bool = True) -> list[np.ndarray]:
    if not x.ndim:  # NumPy 1 would take it for a vector
        raise ValueError("a scalar has no indices")
    return [cut_or_padded(each, size, fill_value) for each in np.nonzero(x)]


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
    axis, form = d.axis(len(shape) + 1), d.choice("plain", "plain", "plain", "beyond", "inferred")
    domain = between(-1, classes, dtype=d.dtype) if form == "beyond" else indices(classes, d.dtype)
    return {"x": d.tensor(shape, domain), "num_classes": -1 if form == "inferred" else classes, "axis": axis}


def _one_hot(x: np.ndarray, num_classes: int, axis: int, on_value: float = 1, off_value: float = 0) -> np.ndarray:
    if num_classes == 0:
        raise ValueError("there must be a class")
    classes = np.arange(x.max() + 1 if num_classes < 0 else num_classes)
    return np.moveaxis(np.where(x[..., None] == classes, on_value, off_value), -1, axis)


def draw_unravel_index(d: Draw) -> dict[str, Any]:
    # The second shape has more positions than float32 can tell apart.
    shape = d.choice(small_shape(d), (4099, 8191))
    count = d.size()
    return {
        "indices": d.tensor(d.choice((count,), (count,), (), (2, count)), indices(math.prod(shape), d.dtype)),
        "shape": shape,
    }


def draw_ravel_multi_index(d: Draw) -> dict[str, Any]:
    shape, count = d.choice(small_shape(d), (4099, 8191)), d.size()
    mode, reach = d.choice(("clip", 0), ("clip", 0), ("raise", 0), ("clip", 4), ("wrap", 4))
    xs = tuple(d.tensor((count,), between(-reach, length - 1 + reach, dtype=d.dtype)) for length in shape)
    return {"xs": xs, "shape": shape, "mode": mode}


def draw_sequence_mask(d: Draw) -> dict[str, Any]:
    length = d.size(1, 20)
    return {"x": d.tensor(d.shape(1, 2), between(0, length, dtype=d.dtype)), "maxlen": None if rarely(d) else length}


def _sequence_mask(x: np.ndarray, maxlen: int | None) -> np.ndarray:
    return np.arange(x.max() if maxlen is None else maxlen) < x[..., None]


_ON_INDICES = INDEXING.but(dtypes=("int64", "int32"))
_SIZED = INDEXING.but(options={"size": (2, 30, 0), "fill_value": (1,)})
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
            Recipe(
                "paddle.gather",
                "It has another name, never flattens, and takes one index or a vector of them.",
                when=lambda indices, axis, **_: axis is not None and indices.ndim < 2,
            ),
            from_the_front("tensorflow.* mindspore.* paddle.gather"),
        ),
    ),
    INDEXING("index_select", np.take, draw=draw_index_select, recipes=(renamed("paddle.gather"),)),
    INDEXING(
        "take_along_axis take_along_dim gather_elements gather_d",
        lambda x, indices, axis, broadcast: x[along(x, indices, axis, broadcast)],
        draw=draw_along,
        params={"broadcast": (True, True, False)},
        neutral={"broadcast": True},
        recipes=(
            Recipe(
                "torch.gather mindspore.mint.gather mindspore.ops.gather_elements mindspore.ops.gather_d",
                "Its indices do not broadcast.",
                call=lambda x, indices, axis, broadcast: arguments(x, axis, indices),
                when=never_broadcasts,
            ),
            from_the_front("torch.gather paddle.* mindspore.mint.*"),
        ),
    ),
    INDEXING("gather_nd", _gather_nd, draw=draw_gather_nd, neutral={"batch_dims": 0}),
    INDEXING(
        "masked_select",
        lambda x, mask: np.extract(*np.broadcast_arrays(mask, x)),
        draw=_draw_masked_select,
        recipes=(
            Recipe(
                "tensorflow.boolean_mask",
                "It does not broadcast, and its mask must have an axis.",
                when=lambda x, mask: x.shape == mask.shape != (),
            ),
            Recipe(
                "jax.numpy.extract",
                "It takes the mask first, and does not broadcast.",
                call=lambda x, mask: arguments(mask, x),
                when=lambda x, mask: x.shape == mask.shape,
            ),
        ),
    ),
    _SIZED(
        "compress boolean_mask",
        _compress,
        draw=draw_compress,
        options={"size": lambda mask, **_: (mask.shape[0], mask.shape[0] // 2)},  # JAX takes none beyond the axis
        spellings={"mask": "condition"},
        recipes=(
            Recipe(
                "tensorflow.boolean_mask",
                "It counts axes from the front, and its mask covers the whole axis.",
                when=lambda x, mask, axis: axis is not None and len(mask) == x.shape[axis],
                convert={"axis": lambda x, axis, **_: axis % x.ndim},
            ),
        ),
    ),
    _SIZED(
        "nonzero",
        _nonzero,
        draw=draw_sparse,
        options={"as_tuple": (True,)},
        recipes=(
            Recipe(
                "torch.nonzero paddle.nonzero mindspore.ops.nonzero",
                "It gives the coordinates as one tensor, unless it is asked for a tuple.",
                rename={"as_tuple": "as_tuple"},
                outputs="list(out[0].T) if len(out) == 1 and out[0].ndim == 2 else [each.ravel() for each in out]",
            ),
        ),
    ),
    INDEXING("argwhere", np.argwhere, draw=draw_sparse, same_kernel_as="nonzero"),
    _SIZED("flatnonzero", lambda x, **sized: _nonzero(x.ravel(), **sized), draw=draw_sparse, same_kernel_as="nonzero"),
    _ON_INDICES(
        "one_hot",
        _one_hot,
        draw=draw_one_hot,
        neutral={"axis": -1},
        spellings={"x": "indices", "num_classes": "depth"},
        options={"on_value": (2.5,), "off_value": (-1.0,)},
        recipes=(
            Recipe(
                "torch.* keras.* paddle.* mindspore.*",
                "Only indices of a class are documented.",
                when=lambda x, num_classes, **_: num_classes < 0 or ((x >= 0) & (x < num_classes)).all(),
            ),
            Recipe(
                "tensorflow.* keras.* jax.* mindspore.* mlx.*",
                "It does not infer the number of classes.",
                when=lambda num_classes, **_: num_classes >= 0,
            ),
            Recipe(
                "tensorflow.one_hot",
                "Its only negative axis is -1.",
                convert={"axis": lambda x, axis, **_: axis if axis == -1 else axis % (x.ndim + 1)},
            ),
            Recipe(
                "mindspore.ops.*",
                "The two values must have one dtype, and the defaults are integers.",
                assume={"on_value": 1, "off_value": 0},
            ),
        ),
    ),
    _ON_INDICES(
        "unravel_index",
        lambda indices, shape, order="C": np.unravel_index(indices, shape, order),
        options={"order": ("F",)},
        draw=draw_unravel_index,
        spellings={"shape": "dims"},
        recipes=(
            Recipe("tensorflow.unravel_index", _STACKED, outputs="list(out[0])"),
            Recipe(
                "tensorflow.unravel_index",
                "It takes one index or a vector.",
                when=lambda indices, **_: indices.ndim < 2,
            ),
        ),
    ),
    _ON_INDICES(
        "ravel_multi_index",
        lambda xs, shape, mode, order="C": np.ravel_multi_index(xs, shape, mode, order),
        options={"order": ("F",)},
        recipes=(Recipe("mindspore.*", "It only clips or wraps.", when=lambda mode, **_: mode != "raise"),),
        draw=draw_ravel_multi_index,
        spellings={"shape": "dims"},
    ),
    _ON_INDICES("sequence_mask", _sequence_mask, draw=draw_sequence_mask),
]
