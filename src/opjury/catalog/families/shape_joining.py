"""Operations that join, split and repeat tensors."""

import math
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from opjury.calls import DType
from opjury.catalog.copying import SHAPE, rarely, small_shape, with_length
from opjury.catalog.drawing import Draw, Slot, between
from opjury.catalog.operation import Recipe, arguments, different
from opjury.catalog.stand_ins import methods


def _pieces(d: Draw, shape: tuple[int, ...], axis: int) -> list[Any]:
    """Tensors that differ only in their length along `axis`."""
    others = [d.tensor(with_length(shape, axis, d.choice(2, 1, 3, 9, 0))) for _ in range(2)]
    return [d.tensor(shape), *others][: d.choice(2, 3, 1)]


def draw_concatenate(d: Draw) -> dict[str, Any]:
    shape = d.shape(empty=True)
    axis = d.axis(len(shape))
    return {"xs": _pieces(d, shape, axis), "axis": axis}


def draw_append(d: Draw) -> dict[str, Any]:
    shape = d.shape(empty=True)
    axis = d.axis(len(shape), none=True)
    return {"x": d.tensor(shape), "y": d.tensor(with_length(shape, axis or 0, d.size())), "axis": axis}


def draw_stack(d: Draw) -> dict[str, Any]:
    shape = d.shape(0, 3, empty=True)
    return {"xs": [d.tensor(shape)] * d.choice(2, 3, 1), "axis": d.axis(len(shape) + 1)}


def draw_stack_along(axis: int, d: Draw, max_rank: int = 3) -> dict[str, Any]:
    shape = d.shape(0, max_rank, empty=True)
    return {"xs": _pieces(d, shape, axis) if len(shape) > max(axis, 1) else [d.tensor(shape)] * d.choice(2, 3, 1)}


def draw_split(d: Draw) -> dict[str, Any]:
    shape, sections = small_shape(d), d.choice(2, 3, 1, 4)
    axis = d.axis(len(shape))
    return {"x": d.tensor(with_length(shape, axis, shape[axis] * sections)), "sections": sections, "axis": axis}


def _cuts(d: Draw, length: int) -> tuple[int, ...]:
    return tuple(sorted(d.size(1, length - 1) for _ in range(2)))[: d.choice(1, 2)]


def draw_split_at(d: Draw) -> dict[str, Any]:
    shape = d.shape(min_size=2)
    axis = d.axis(len(shape))
    cuts = _cuts(d, shape[axis])
    return {"x": d.tensor(shape), "sections": (0, *cuts, shape[axis]) if rarely(d) else cuts, "axis": axis}


def _draw_split_by_size(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    return {"x": d.tensor(shape), "size": d.choice(2, 3, 1, 4, 70), "axis": d.axis(len(shape))}


def _chunks(x: np.ndarray, size: int, axis: int) -> int:
    return max(math.ceil(x.shape[axis] / size), 1)


def draw_array_split(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    axis = d.axis(len(shape))
    return {"x": d.tensor(shape), "sections": d.choice(2, 3, 1, 4, 7), "axis": axis}


def draw_split_along(axis: int, min_rank: int, d: Draw) -> dict[str, Any]:
    shape, sections = small_shape(d, min_rank, 4), d.choice(2, 3)
    axis = min(axis, len(shape) - 1)
    shape = with_length(shape, axis, shape[axis] * sections)
    return {"x": d.tensor(shape), "sections": d.choice(sections, _cuts(d, shape[axis]))}


def _sizes(x: np.ndarray, sections: tuple[int, ...], axis: int) -> list[int]:
    return [stop - start for start, stop in pairwise((0, *sections, x.shape[axis]))]


def draw_unstack(d: Draw) -> dict[str, Any]:
    shape = small_shape(d, 1, 4)
    return {"x": d.tensor(shape), "axis": d.axis(len(shape))}


def draw_tile(d: Draw) -> dict[str, Any]:
    shape = small_shape(d)
    reps = tuple(d.choice(2, 1, 3, 2, 1, 3, 0) for _ in range(4))
    return {"x": d.tensor(shape), "reps": reps[: len(shape) + d.choice(0, 0, 1, -1)] or reps[:1]}


def draw_repeat(d: Draw) -> dict[str, Any]:
    shape = d.shape(empty=True)
    return {"x": d.tensor(shape), "repeats": d.choice(2, 3, 1, 0), "axis": d.axis(len(shape), none=True)}


def draw_repeat_each(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    axis = d.axis(len(shape))
    length = shape[axis]
    counts, axis = d.choice(*[((length,), axis)] * 3, ((1,), axis), ((math.prod(shape),), None))
    return {"x": d.tensor(shape), "repeats": d.tensor(counts, between(0, 3, dtype="int64")), "axis": axis}


def _repeat(x: np.ndarray, repeats: Any, axis: int | None, total_repeat_length: int | None = None, **_: Any) -> Any:
    """JAX cuts the result to `total_repeat_length`, or repeats its last slice to reach it."""
    result = np.repeat(x, repeats, axis)
    if total_repeat_length is None:
        return result
    if not x.size or not np.ravel(repeats)[-1]:
        raise ValueError("it is not clear which slice is the last")
    return result.take(np.arange(total_repeat_length), axis, mode="clip")


def _repeated_length(x: Slot, repeats: int, axis: int | None, **_: Any) -> list[int]:
    length = repeats * (math.prod(x.shape) if axis is None else x.shape[axis])
    return [length] if length else []


def draw_meshgrid(d: Draw) -> dict[str, Any]:
    return {"xs": [d.tensor((d.size(),)) for _ in range(3)][: d.choice(2, 3, 1)], "indexing": d.choice("ij", "xy")}


def draw_vectors(d: Draw) -> dict[str, Any]:
    return {"xs": [d.tensor((d.size(),)) for _ in range(3)][: d.choice(2, 3)]}


_STACK = SHAPE.but(same_kernel_as="concatenate")
_SPLIT = SHAPE.but(
    spellings={
        "sections": "indices_or_sections num_or_indices num_or_sections num_or_size_splits split_size_or_sections "
        "sizes chunks"
    }
)
_REPEAT = SHAPE.but(options={"total_repeat_length": (2, 20)})
_TILING_METHODS = methods("repeat")
_TILES = different(_TILING_METHODS, "It repeats the whole tensor, as tile does.")
_SPLITS_BY_SIZE = "torch.split torch.split_copy torch.unsafe_split mindspore.ops.split mindspore.mint.split"

OPERATIONS = [
    SHAPE(
        "concatenate concat cat",
        np.concatenate,
        draw=draw_concatenate,
        recipes=(
            Recipe(
                "keras.layers.concatenate",
                "Like every layer, it casts to float32 unless it is given a dtype.",
                call=lambda xs, axis: arguments(xs, axis, dtype=DType(xs[0].dtype.name)),
            ),
        ),
    ),
    _STACK("append", np.append, draw=draw_append),
    SHAPE("stack", np.stack, draw=draw_stack),
    _STACK("hstack", np.hstack, draw=partial(draw_stack_along, 1)),
    _STACK("vstack row_stack", np.vstack, draw=partial(draw_stack_along, 0)),
    _STACK("dstack", np.dstack, draw=partial(draw_stack_along, 2)),
    _STACK("column_stack", np.column_stack, draw=partial(draw_stack_along, 1, max_rank=2)),
    _SPLIT(
        "split split_axis chunk unsafe_chunk",
        lambda x, sections, axis, num=None: np.split(x, sections, axis),
        options={"num": lambda sections, **_: [sections]},
        draw=draw_split,
        recipes=(
            Recipe(
                _SPLITS_BY_SIZE,
                "It takes the size of a piece, which does not say into how many an empty axis is split.",
                when=lambda x, sections, axis: x.shape[axis],
                convert={"sections": lambda x, sections, axis: x.shape[axis] // sections},
            ),
            Recipe(
                "jax.lax.split",
                "It takes the size of each piece.",
                convert={"sections": lambda x, sections, axis: [x.shape[axis] // sections] * sections},
            ),
        ),
    ),
    _SPLIT(
        "split_at split split_axis tensor_split array_split",
        lambda x, sections, axis: np.split(x, sections, axis),
        draw=draw_split_at,
        same_kernel_as="split",
        recipes=(
            Recipe(
                "torch.split mindspore.ops.split mindspore.mint.split tensorflow.split jax.lax.split paddle.split",
                "It takes the size of each piece.",
                convert={"sections": _sizes},
            ),
            Recipe(
                "torch.split_with_sizes torch.split_with_sizes_copy torch.unsafe_split_with_sizes "
                f"{methods('split_with_sizes')}",
                "It has another name, and takes the size of each piece.",
                call=lambda x, sections, axis: arguments(x, _sizes(x, sections, axis), axis),
            ),
            different("keras.ops.array_split", "It takes only a number of pieces."),
        ),
    ),
    SHAPE(
        "split_by_size",
        lambda x, size, axis: np.split(x, range(size, x.shape[axis], size), axis),
        draw=_draw_split_by_size,
        same_kernel_as="split",
        recipes=(
            Recipe(
                _SPLITS_BY_SIZE,
                "Its last piece may be shorter than the others.",
                call=lambda x, size, axis: arguments(x, size, axis),
            ),
            Recipe(
                "torch.chunk mindspore.ops.chunk",
                "It takes the number of pieces, and gives them the least size that is enough.",
                call=lambda x, size, axis: arguments(x, _chunks(x, size, axis), axis),
                when=lambda x, size, axis: math.ceil(x.shape[axis] / _chunks(x, size, axis)) == size,
            ),
        ),
    ),
    _SPLIT(
        "array_split tensor_split",
        lambda x, sections, axis: np.array_split(x, sections, axis),
        draw=draw_array_split,
        same_kernel_as="split",
    ),
    _SPLIT(
        "hsplit",
        lambda x, sections: np.hsplit(x, sections),
        draw=partial(draw_split_along, 1, 1),
        same_kernel_as="split",
    ),
    _SPLIT(
        "vsplit",
        lambda x, sections: np.vsplit(x, sections),
        draw=partial(draw_split_along, 0, 2),
        same_kernel_as="split",
    ),
    _SPLIT(
        "dsplit",
        lambda x, sections: np.dsplit(x, sections),
        draw=partial(draw_split_along, 2, 3),
        same_kernel_as="split",
    ),
    SHAPE(
        "unstack unbind separate unbind_copy",
        lambda x, axis, num=None: list(np.moveaxis(x, axis, 0)),
        draw=draw_unstack,
        options={"num": lambda x, axis, **_: [x.shape[axis]]},
    ),
    SHAPE(
        "tile",
        np.tile,
        draw=draw_tile,
        spellings={"reps": "dims multiples repeats repeat_times"},
        recipes=(
            Recipe(
                _TILING_METHODS,
                "It has another name, and needs a count for every axis.",
                call=lambda x, reps: arguments(x, reps),
                when=lambda x, reps: len(reps) >= x.ndim,
            ),
            Recipe(
                "tensorflow.tile jax.lax.tile",
                "It needs one count for each axis.",
                when=lambda x, reps: len(reps) == x.ndim,
            ),
        ),
    ),
    _REPEAT(
        "repeat repeat_interleave repeat_elements",
        _repeat,
        options={"output_size": _repeated_length},
        draw=draw_repeat,
        spellings={"repeats": "rep"},
        recipes=(
            _TILES,
            Recipe("mindspore.ops.repeat_elements", "It needs an axis.", when=lambda axis, **_: axis is not None),
        ),
    ),
    _REPEAT(
        "repeat_each repeat repeat_interleave",
        _repeat,
        draw=draw_repeat_each,
        same_kernel_as="repeat",
        recipes=(
            _TILES,
            Recipe(
                "chainer.functions.repeat mindspore.numpy.repeat",
                "It takes the counts as a tuple.",
                convert={"repeats": lambda repeats, **_: tuple(repeats.tolist())},
            ),
        ),
    ),
    SHAPE(
        "meshgrid",
        lambda xs, indexing: np.meshgrid(*xs, indexing=indexing),
        draw=draw_meshgrid,
        neutral={"indexing": "ij"},
        recipes=(Recipe("tensorflow.*", "Its signature hides the keyword.", rename={"indexing": "indexing"}),),
    ),
    SHAPE(
        "cartesian_prod",
        lambda xs: np.stack(np.meshgrid(*xs, indexing="ij"), -1).reshape(-1, len(xs)),
        draw=draw_vectors,
    ),
]
