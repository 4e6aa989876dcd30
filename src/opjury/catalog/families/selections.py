"""Operations that pick elements by conditions, by indices or by their place in a tensor."""

import itertools
import math
from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opjury.catalog.copying import INDEXING, SHAPE, draw_scalar, rarely, small_shape, two_axes
from opjury.catalog.drawing import MASK, Draw, between, indices
from opjury.catalog.operation import Operation, Recipe, arguments, different
from opjury.catalog.stand_ins import primitive
from opjury.oracles.dtypes import NUMBERS, REAL

Margins = list[list[int]]


def _draw_select(d: Draw) -> dict[str, Any]:
    shape, count = d.shape(), d.size(1, 4)
    conditions = [d.tensor(shape, MASK) for _ in range(count)]
    choices = [d.tensor(shape[1:] if rarely(d) else shape) for _ in range(count)]
    return {"conditions": conditions, "choices": choices, "default": d.choice(0, draw_scalar(d))}


def _draw_choose(d: Draw) -> dict[str, Any]:
    shape, count, mode = d.shape(), d.size(1, 4), d.choice("clip", "wrap")
    reach = d.choice(0, 0, 5)
    chosen = d.tensor(shape, between(-reach, count - 1 + reach, dtype="int32"))
    return {"indices": chosen, "choices": [d.tensor(shape)] * count, "mode": mode}


def _draw_select_index(d: Draw) -> dict[str, Any]:
    shape = d.shape(1, 4)
    axis = d.axis(len(shape))
    return {"x": d.tensor(shape), "axis": axis, "index": d.integer(0, shape[axis] - 1) - d.choice(0, 0, shape[axis])}


def _draw_batch_gather(d: Draw) -> dict[str, Any]:
    batch, count = d.size(), d.size()
    shape = (batch, count, *d.choice((), (), (2,), (3, 2)))
    chosen = (batch, *d.choice((d.size(),), (), (2, 3)))
    return {"x": d.tensor(shape), "indices": d.tensor(chosen, indices(count))}


def _batch_gather(x: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return np.stack([table[chosen] for table, chosen in zip(x, indices, strict=True)])


def _draw_take_beyond(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    axis = d.choice(None, None, d.axis(len(shape)))
    reach = 3 * (math.prod(shape) if axis is None else shape[axis])
    chosen = d.tensor(small_shape(d, 1, 2), between(-reach, reach, dtype="int32"))
    return {"x": d.tensor(shape), "indices": chosen, "axis": axis}


def _take_beyond(mode: Literal["wrap", "clip"]) -> Operation:
    apis = "jax.numpy.take paddle.take mindspore.numpy.take tensorflow.experimental.numpy.take"
    return INDEXING(
        f"take_{mode}",
        lambda x, indices, axis: np.take(x, indices, axis, mode=mode),
        draw=_draw_take_beyond,
        neutral={"axis": None},
        recipes=(Recipe(apis, "Its `mode` says what an index out of range means.", fixed={"mode": mode}),),
        same_kernel_as="take",
    )


def _take_fill(x: np.ndarray, indices: np.ndarray, axis: int | None, fill_value: Any) -> np.ndarray:
    x, axis = (x.ravel(), 0) if axis is None else (x, axis % x.ndim)
    inside = (-x.shape[axis] <= indices) & (indices < x.shape[axis])
    taken = x.take(np.where(inside, indices, 0), axis)
    return np.where(inside.reshape(inside.shape + (1,) * (x.ndim - axis - 1)), taken, np.asarray(fill_value))


def _draw_windows(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    axis = d.axis(len(shape))
    return {"x": d.tensor(shape), "axis": axis, "size": d.size(1, min(shape[axis], 8)), "step": d.integer(1, 4)}


def _windows(x: np.ndarray, axis: int, size: int, step: int) -> np.ndarray:
    axis %= x.ndim
    return sliding_window_view(x, size, axis).take(np.arange(0, x.shape[axis] - size + 1, step), axis)


def _draw_reverse_sequence(d: Draw) -> dict[str, Any]:
    shape = d.shape(2, 3)
    batch_axis, seq_axis = (axis % len(shape) for axis in two_axes(d, len(shape)))
    lengths = d.tensor((shape[batch_axis],), between(0, shape[seq_axis], dtype="int64"))
    return {"x": d.tensor(shape), "seq_lengths": lengths, "seq_axis": seq_axis, "batch_axis": batch_axis}


def _reverse_sequence(x: np.ndarray, seq_lengths: np.ndarray, seq_axis: int, batch_axis: int) -> np.ndarray:
    grid: list[Any] = list(np.indices(x.shape))
    lengths, positions = seq_lengths[grid[batch_axis]], grid[seq_axis]
    grid[seq_axis] = np.where(positions < lengths, lengths - 1 - positions, positions)
    return x[tuple(grid)]


def _draw_band(d: Draw) -> dict[str, Any]:
    shape = d.shape(2, 3)
    below, above = (min(d.choice(1, 0, -1, 2, 4), length) for length in shape[-2:])
    return {"x": d.tensor(shape), "below": below, "above": above}


def _band_part(x: np.ndarray, below: int, above: int) -> np.ndarray:
    rows, columns = np.indices(x.shape[-2:])
    return np.where(((below < 0) | (rows - columns <= below)) & ((above < 0) | (columns - rows <= above)), x, 0)


def _draw_tensor_diagonal(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor(small_shape(d, 1, 2) * 2)}


def _tensor_diag(x: np.ndarray) -> np.ndarray:
    if not x.ndim:
        raise ValueError("a diagonal has an axis")
    return np.diag(x.ravel()).reshape(x.shape * 2)


def _tensor_diag_part(x: np.ndarray) -> np.ndarray:
    if not x.ndim:
        raise ValueError("a diagonal has an axis")
    shape = x.shape[: x.ndim // 2]
    return x.reshape(math.prod(shape), -1).diagonal().reshape(shape)


def _draw_blocks(d: Draw) -> tuple[int, list[int], list[int], Margins]:
    """A batch size, and for each of two axes a block's length, the number of blocks and two margins."""
    blocks, counts = [d.size(1, 3), d.size(1, 2)], [d.size(1, 4), d.size(1, 4)]
    margins = []
    for block, count in zip(blocks, counts, strict=True):
        before = min(d.integer(0, 2), block * count - 1)
        margins.append([before, min(d.integer(0, 2), block * count - 1 - before)])
    return d.size(1, 2), blocks, counts, margins


def _draw_space_to_batch(d: Draw) -> dict[str, Any]:
    batch, blocks, counts, margins = _draw_blocks(d)
    lengths = [block * count - sum(margin) for block, count, margin in zip(blocks, counts, margins, strict=True)]
    return {"x": d.tensor((batch, d.size(1, 3), *lengths)), "block_shape": blocks, "margins": margins}


def _space_to_batch(x: np.ndarray, block_shape: list[int], margins: Margins) -> np.ndarray:
    padded, (height, width) = np.pad(x, [[0, 0], [0, 0], *margins]), block_shape
    offsets = itertools.product(range(height), range(width))
    return np.concatenate([padded[..., row::height, column::width] for row, column in offsets])


def _draw_batch_to_space(d: Draw) -> dict[str, Any]:
    batch, blocks, counts, margins = _draw_blocks(d)
    shape = (batch * math.prod(blocks), d.size(1, 3), *counts)
    return {"x": d.tensor(shape), "block_shape": blocks, "margins": margins}


def _batch_to_space(x: np.ndarray, block_shape: list[int], margins: Margins) -> np.ndarray:
    (height, width), ((top, bottom), (left, right)) = block_shape, margins
    channels, rows, columns = x.shape[1], x.shape[2] * height, x.shape[3] * width
    whole = x.reshape(height, width, -1, *x.shape[1:]).transpose(2, 3, 4, 0, 5, 1).reshape(-1, channels, rows, columns)
    return whole[..., top : rows - bottom, left : columns - right]


def _combinations(x: np.ndarray, r: int, with_replacement: bool) -> np.ndarray:
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    return x[np.array(list(choose(range(len(x)), r)))]


def _draw_combinations(d: Draw) -> dict[str, Any]:
    length = d.size(1, 5)
    return {"x": d.tensor((length,)), "r": min(d.choice(2, 1, 3), length), "with_replacement": d.flag()}


_BLOCKS = SHAPE.but(
    dtypes=REAL,
    spellings={"block_shape": "block_size", "margins": "paddings crops"},
    recipes=(
        Recipe(
            "tensorflow.*",
            "It takes channels last.",
            convert={"x": lambda x, **_: np.ascontiguousarray(np.moveaxis(x, 1, -1))},
            outputs="[np.moveaxis(out[0], -1, 1)]",
        ),
    ),
)

OPERATIONS = [
    INDEXING(
        "select",
        lambda conditions, choices, default: np.select(conditions, choices, np.asarray(default)),
        draw=_draw_select,
        dtypes=NUMBERS,
        spellings={"conditions": "condlist", "choices": "choicelist"},
        recipes=(
            different("torch.* *.Tensor.select mindspore.mint.select", "It takes one index along an axis."),
            different("jax.lax.select mindspore.ops.select", "It chooses between two tensors."),
        ),
    ),
    INDEXING(
        "choose",
        lambda indices, choices, mode: np.choose(indices, choices, mode=mode),
        draw=_draw_choose,
        recipes=(
            Recipe(
                "*.choose",
                "The indices are its first operand.",
                call=lambda indices, choices, mode: arguments(indices, choices, mode=mode),
            ),
            Recipe(
                "jax.lax.select_n",
                "It takes each choice as an argument, and leaves indices out of range to the implementation.",
                call=lambda indices, choices, mode: arguments(indices, *choices),
                when=lambda indices, choices, mode: indices.min() >= 0 and indices.max() < len(choices),
            ),
        ),
    ),
    INDEXING(
        "select_index",
        lambda x, axis, index: x.take(index, axis),
        draw=_draw_select_index,
        recipes=(
            Recipe(
                "torch.select torch.select_copy mindspore.mint.select mindspore.Tensor.select",
                "It has another name.",
                call=lambda x, axis, index: arguments(x, axis, index),
            ),
            Recipe(
                "jax.lax.index_in_dim jax.lax.dynamic_index_in_dim",
                "It keeps the axis by default, and counts axes from the front.",
                call=lambda x, axis, index: arguments(x, index, axis % x.ndim, keepdims=False),
            ),
        ),
    ),
    INDEXING(
        "batch_gather",
        _batch_gather,
        draw=_draw_batch_gather,
        recipes=(
            Recipe(
                "tensorflow.gather mindspore.ops.gather",
                "With `batch_dims`, each row of indices reads its own table.",
                call=lambda x, indices: arguments(x, indices, axis=1, batch_dims=1),
            ),
            Recipe(
                "paddle.index_sample",
                "It takes two matrices.",
                when=lambda x, indices: x.ndim == indices.ndim == 2,
            ),
            Recipe(
                "chainer.functions.select_item",
                "It reads one element of each row.",
                call=lambda x, indices: arguments(x, indices),
                when=lambda x, indices: (x.ndim, indices.ndim) == (2, 1),
            ),
        ),
    ),
    _take_beyond("wrap"),
    _take_beyond("clip"),
    INDEXING(
        "take_fill",
        _take_fill,
        draw=lambda d: _draw_take_beyond(d) | {"fill_value": draw_scalar(d)},
        recipes=(Recipe("jax.numpy.take", "It can read a given value out of range.", fixed={"mode": "fill"}),),
        same_kernel_as="take",
    ),
    SHAPE(
        "sliding_windows",
        _windows,
        draw=_draw_windows,
        recipes=(
            Recipe(
                "torch.Tensor.unfold torch.unfold_copy paddle.unfold",
                "It has another name.",
                call=lambda x, axis, size, step: arguments(x, axis, size, step),
            ),
            different("*.nn.Unfold", "It extracts the patches of images."),
        ),
    ),
    SHAPE(
        "reverse_sequence",
        _reverse_sequence,
        draw=_draw_reverse_sequence,
        spellings={"seq_axis": "seq_dim", "batch_axis": "batch_dim"},
    ),
    SHAPE(
        "band_part matrix_band_part",
        _band_part,
        draw=_draw_band,
        spellings={"below": "num_lower lower", "above": "num_upper upper"},
    ),
    SHAPE(
        "tensor_diag",
        _tensor_diag,
        draw=lambda d: {"x": d.tensor(small_shape(d, 1, 2))},
        dtypes=NUMBERS,
        spellings={"x": "diagonal"},
        recipes=(Recipe("mindspore.ops.diag", "It doubles the rank of any tensor."),),
    ),
    SHAPE(
        "tensor_diag_part",
        _tensor_diag_part,
        draw=_draw_tensor_diagonal,
        dtypes=NUMBERS,
        recipes=(primitive("DiagPart"),),
    ),
    _BLOCKS("space_to_batch space_to_batch_nd", _space_to_batch, draw=_draw_space_to_batch),
    _BLOCKS("batch_to_space batch_to_space_nd", _batch_to_space, draw=_draw_batch_to_space),
    SHAPE("combinations", _combinations, draw=_draw_combinations, dtypes=REAL),
]
