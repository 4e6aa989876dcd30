"""Operations that rename, reorder or cut the axes of one tensor."""

import math
from typing import Any

import numpy as np

from opjury.calls import DType
from opjury.catalog.axes import listed_axes
from opjury.catalog.copying import SHAPE, small_shape, two_axes, with_length
from opjury.catalog.defaults import draw_unary
from opjury.catalog.drawing import Draw
from opjury.catalog.operation import Recipe, arguments, different, step
from opjury.catalog.stand_ins import keras_on_one_sample, methods, renamed, shaped_like


def draw_reshape(d: Draw) -> dict[str, Any]:
    # Nothing is empty, because Paddle documents a 0 in the new shape as "keep this length".
    shape = d.shape()
    size = math.prod(shape)
    target = d.choice(shape[::-1], (-1, shape[0]), (size,), (-1,), (1, size, 1), (shape[-1], 1, -1))
    return {"x": d.tensor(shape), "shape": target}


def draw_transpose(d: Draw) -> dict[str, Any]:
    shape = d.shape(1, 4, empty=True)
    axes, shift = d.permutation(len(shape)), d.choice(0, 0, 0, len(shape))
    return {"x": d.tensor(shape), "axes": tuple(axis - shift for axis in axes)}


def draw_swapaxes(d: Draw) -> dict[str, Any]:
    shape = d.shape(2, 4, empty=True)
    return {"x": d.tensor(shape), "axis1": d.axis(len(shape)), "axis2": d.integer(0, len(shape) - 1)}


def draw_moveaxis(d: Draw) -> dict[str, Any]:
    shape = d.shape(2, 4, empty=True)
    source, destination = two_axes(d, len(shape)), two_axes(d, len(shape))[::-1]
    if d.flag():
        return {"x": d.tensor(shape), "source": source, "destination": destination}
    return {"x": d.tensor(shape), "source": source[0], "destination": destination[0]}


def draw_rollaxis(d: Draw) -> dict[str, Any]:
    shape = d.shape(2, 4)
    start = d.choice(*range(len(shape) + 1), *range(-len(shape), 0))
    return {"x": d.tensor(shape), "axis": d.axis(len(shape)), "start": start}


def draw_matrices(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor(d.shape(2, 4, empty=True))}


def draw_squeeze(d: Draw) -> dict[str, Any]:
    shape = d.shape(2, 4, empty=True)
    axis = d.axis(len(shape))
    return {"x": d.tensor(with_length(shape, axis, 1)), "axis": d.choice(axis, None)}


def draw_expand_dims(d: Draw) -> dict[str, Any]:
    shape = d.shape(0, 3, empty=True)
    return {"x": d.tensor(shape), "axis": d.axis(len(shape) + 1)}


def draw_flatten(d: Draw) -> dict[str, Any]:
    shape = d.shape(1, 4, empty=True)
    start = d.integer(0, len(shape) - 1)
    return {"x": d.tensor(shape), "start": start, "end": d.choice(-1, *range(start, len(shape)))}


def flatten(x: np.ndarray, start: int, end: int) -> np.ndarray:
    stop = end % x.ndim + 1
    return x.reshape(*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:])


def draw_unflatten(d: Draw) -> dict[str, Any]:
    shape, first, second = small_shape(d), d.size(1, 4), d.size(1, 4)
    axis = d.axis(len(shape))
    lengths = d.choice((first, second), (-1, second), (first, 1, -1))
    return {"x": d.tensor(with_length(shape, axis, first * second)), "axis": axis, "shape": lengths}


def unflatten(x: np.ndarray, axis: int, shape: tuple[int, ...]) -> np.ndarray:
    return x.reshape(*x.shape[:axis], *shape, *x.shape[axis % x.ndim + 1 :])


def _broadcasting_to(d: Draw, shape: tuple[int, ...]) -> tuple[int, ...]:
    return d.choice(shape[1:], (*shape[:-1], 1), (1, *shape[1:]), shape, ())


def draw_broadcast_to(d: Draw) -> dict[str, Any]:
    shape = d.shape(1, 4, empty=True)
    return {"x": d.tensor(_broadcasting_to(d, shape)), "shape": shape}


def draw_broadcast_arrays(d: Draw) -> dict[str, Any]:
    shape = d.shape(empty=True)
    return {"xs": [d.tensor((*shape[:-1], 1)), d.tensor(_broadcasting_to(d, shape))]}


def draw_flip(d: Draw) -> dict[str, Any]:
    shape = d.shape(empty=True)
    axis = d.axis(len(shape), none=True)
    return {"x": d.tensor(shape), "axis": d.choice(axis, axis, two_axes(d, len(shape)) if shape[1:] else axis)}


def _signed_axes(x: np.ndarray, axis: Any, **_: Any) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,)


def draw_rot90(d: Draw) -> dict[str, Any]:
    shape = d.shape(2, 4, empty=True)
    return {"x": d.tensor(shape), "k": d.choice(1, 2, 3, 0, -1, -2, 4, 5, -7), "axes": two_axes(d, len(shape))}


def draw_roll(d: Draw) -> dict[str, Any]:
    shape = d.shape(empty=True)
    shift, axis = d.choice(1, -1, 0, 2, 7, -7, 70), d.axis(len(shape), none=True)
    if d.choice(False, False, True):  # the two axes may be the same one, and then the shifts add up
        return {"x": d.tensor(shape), "shift": (shift, 2), "axis": (axis or 0, -1)}
    return {"x": d.tensor(shape), "shift": shift, "axis": axis}


def draw_narrow(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    axis = d.axis(len(shape))
    start = d.integer(0, shape[axis] - 1)
    return {"x": d.tensor(shape), "axis": axis, "start": start, "length": d.size(1, shape[axis] - start)}


def draw_slice(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    start = tuple(d.integer(0, length - 1) for length in shape)
    stop = tuple(length - d.integer(0, length - first - 1) for length, first in zip(shape, start, strict=True))
    return {"x": d.tensor(shape), "start": start, "stop": stop, "step": tuple(d.integer(1, 3) for _ in shape)}


def _by_size(x: np.ndarray, start: tuple[int, ...], stop: tuple[int, ...], **_: Any) -> Any:
    return arguments(x, start, tuple(last - first for first, last in zip(start, stop, strict=True)))


def _unit_steps(step: tuple[int, ...], **_: Any) -> bool:
    return set(step) == {1}


def _cropping(count: int) -> Recipe:
    def margins(x: np.ndarray, start: tuple[int, ...], stop: tuple[int, ...], **_: Any) -> Any:
        cut = [(first, length - last) for first, last, length in zip(start, stop, x.shape, strict=True)]
        return arguments([(0, 0)] * (count - x.ndim) + cut, data_format="channels_first", dtype=DType(x.dtype.name))

    return Recipe(
        f"keras.layers.Cropping{count}D",
        "It takes the margins to remove from the axes after a batch and channels, and has no steps.",
        call=margins,
        then=lambda x, **_: [step("", x[(None,) * (count + 2 - x.ndim)])],
        when=lambda x, **cut: x.ndim <= count and _unit_steps(**cut),
        outputs="[out[0][(0,) * (out[0].ndim - x.ndim)]]",
    )


_LAX_TAKES_AXES = Recipe(
    "jax.lax.*",
    "It takes a sequence of axes.",
    convert={"axis": _signed_axes},
    when=lambda axis, **_: axis is not None,
)
_AT_LEAST = SHAPE.but(draw=draw_unary)

OPERATIONS = [
    SHAPE(
        "reshape",
        lambda x, shape: x.reshape(shape),
        draw=draw_reshape,
        recipes=(
            Recipe("mindspore.mint.reshape", "It has no signature.", call=lambda x, shape: arguments(x, shape)),
            renamed("torch.Tensor.view paddle.view mindspore.Tensor.view", call=lambda x, shape: arguments(x, shape)),
            shaped_like(
                f"{methods('reshape_as', 'view_as')} mindspore.ops.view_as", lambda x, shape: x.reshape(shape).shape
            ),
            keras_on_one_sample("Reshape", lambda x, shape: (shape,)),
        ),
    ),
    SHAPE(
        "transpose permute permute_dims",
        np.transpose,
        draw=draw_transpose,
        spellings={"axes": "perm permutation dims axis"},
        recipes=(
            different("torch.transpose mindspore.mint.transpose", "It swaps two axes."),
            keras_on_one_sample("Permute", lambda x, axes: (tuple(axis % x.ndim + 1 for axis in axes),)),
        ),
    ),
    SHAPE(
        "swapaxes swapdims",
        np.swapaxes,
        draw=draw_swapaxes,
        same_kernel_as="transpose",
        recipes=(
            Recipe(
                "torch.transpose torch.swap* paddle.swapaxes mindspore.mint.transpose mindspore.ops.swap* "
                "mindspore.mint.swapaxes",
                "It numbers its two axes from 0.",
                call=lambda x, axis1, axis2: arguments(x, axis1, axis2),
            ),
            different("paddle.transpose_", "Unlike its function, it takes only a whole permutation."),
        ),
    ),
    SHAPE("moveaxis movedim", np.moveaxis, draw=draw_moveaxis, same_kernel_as="transpose"),
    SHAPE("rollaxis", lambda x, axis, start: np.rollaxis(x, axis, start), draw=draw_rollaxis),
    SHAPE(
        "matrix_transpose",
        lambda x: x.swapaxes(-1, -2),
        draw=draw_matrices,
        recipes=(
            Recipe(
                f"torch.t paddle.t_ mindspore.ops.t mindspore.mint.t {methods('t', 't_')}",
                "It has another name, and takes one matrix.",
                call=lambda x: arguments(x),
                when=lambda x: x.ndim == 2,
            ),
        ),
        same_kernel_as="transpose",
    ),
    SHAPE("adjoint", lambda x: x.swapaxes(-1, -2).conj(), draw=draw_matrices),
    SHAPE("squeeze", np.squeeze, draw=draw_squeeze, recipes=(_LAX_TAKES_AXES,)),
    SHAPE("expand_dims unsqueeze", np.expand_dims, draw=draw_expand_dims, recipes=(_LAX_TAKES_AXES,)),
    SHAPE("ravel", np.ravel, draw=draw_unary, same_kernel_as="flatten"),
    SHAPE(
        "flatten",
        flatten,
        draw=draw_flatten,
        neutral={"start": 0, "end": -1},
        spellings={"start": "start_dim start_axis", "end": "end_dim stop_axis"},
        recipes=(keras_on_one_sample("Flatten", lambda x, **_: (), assume={"start": 0, "end": -1}),),
    ),
    SHAPE("unflatten", unflatten, draw=draw_unflatten),
    SHAPE(
        "broadcast_to expand",
        np.broadcast_to,
        draw=draw_broadcast_to,
        recipes=(shaped_like(f"{methods('expand_as')} mindspore.ops.expand_as", lambda x, shape: shape),),
    ),
    SHAPE(
        "broadcast_arrays broadcast_tensors",
        lambda xs: np.broadcast_arrays(*xs),
        draw=draw_broadcast_arrays,
        same_kernel_as="broadcast_to",
        recipes=(Recipe("chainer.functions.broadcast", "It has another name."),),
    ),
    _AT_LEAST("atleast_1d", np.atleast_1d),
    _AT_LEAST("atleast_2d", np.atleast_2d),
    _AT_LEAST("atleast_3d", np.atleast_3d),
    SHAPE(
        "flip reverse",
        np.flip,
        draw=draw_flip,
        recipes=(
            Recipe(
                "torch.flip tensorflow.reverse paddle.flip mindspore.ops.flip mindspore.ops.reverse",
                "It takes a sequence of axes.",
                convert={"axis": _signed_axes},
            ),
            Recipe(
                "jax.lax.rev",
                "It takes a sequence of axes, counted from the front.",
                convert={"axis": listed_axes},
            ),
        ),
    ),
    SHAPE("fliplr", np.fliplr, draw=draw_matrices, same_kernel_as="flip"),
    SHAPE("flipud", np.flipud, draw=draw_matrices, same_kernel_as="flip"),
    SHAPE("rot90", np.rot90, draw=draw_rot90, spellings={"axes": "dims"}, same_kernel_as="flip"),
    SHAPE("roll", np.roll, draw=draw_roll, spellings={"shift": "shifts"}),
    SHAPE(
        "narrow narrow_copy",
        lambda x, axis, start, length: x.take(np.arange(start, start + length), axis),
        draw=draw_narrow,
        recipes=(
            Recipe(
                "jax.lax.slice_in_dim",
                "It takes the end instead of the length.",
                call=lambda x, axis, start, length: arguments(x, start, start + length, axis=axis),
            ),
        ),
    ),
    SHAPE(
        "slice strided_slice",
        lambda x, start, stop, step: x[tuple(map(slice, start, stop, step))],
        draw=draw_slice,
        spellings={"start": "begin start_indices", "stop": "end limit_indices", "step": "strides"},
        recipes=(
            Recipe(
                "tensorflow.slice keras.ops.slice mindspore.ops.slice jax.lax.dynamic_slice",
                "It takes the size of the result, and has no steps.",
                call=_by_size,
                when=_unit_steps,
            ),
            Recipe(
                "paddle.slice",
                "It takes the axes to cut, and has no steps.",
                call=lambda x, start, stop, step: arguments(x, list(range(x.ndim)), start, stop),
                when=_unit_steps,
            ),
            Recipe(
                "paddle.strided_slice",
                "It takes the axes to cut.",
                call=lambda x, start, stop, step: arguments(x, list(range(x.ndim)), start, stop, step),
            ),
            _cropping(2),
            _cropping(3),
        ),
    ),
]
