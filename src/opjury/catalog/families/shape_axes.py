"""Operations that rename, reorder or narrow the axes of one tensor."""

import math
from typing import Any

import numpy as np

from opjury.catalog.axes import listed_axes
from opjury.catalog.copying import SHAPE, needs_an_axis, rarely, small_shape, two_axes, with_length
from opjury.catalog.defaults import draw_unary
from opjury.catalog.drawing import Draw
from opjury.catalog.operation import Recipe, arguments, different
from opjury.catalog.stand_ins import keras_on_one_sample, methods, renamed, shaped_like


def draw_reshape(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    size = math.prod(shape)
    target = d.choice(shape[::-1], (-1, shape[0]), (size,), (-1,), (1, size, 1), (shape[-1], 1, -1))
    return {"x": d.tensor(shape), "shape": target}


def draw_transpose(d: Draw) -> dict[str, Any]:
    shape = d.shape(1, 4, empty=True)
    axes, shift = d.permutation(len(shape)), d.choice(0, 0, 0, len(shape))
    return {"x": d.tensor(shape), "axes": None if rarely(d) else tuple(axis - shift for axis in axes)}


def _reshape(x: np.ndarray, shape: tuple[int, ...], order: Any = "C", dimensions: Any = None) -> np.ndarray:
    return (x if dimensions is None else x.transpose(dimensions)).reshape(shape, order=order)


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
    first, second = two_axes(d, len(shape))[::-1]
    if (axes := d.choice(axis, None, axis, (first, second))) == (first, second):
        return {"x": d.tensor(with_length(with_length(shape, first, 1), second, 1)), "axis": axes}
    return {"x": d.tensor(with_length(shape, axis, 1)), "axis": axes}


def draw_expand_dims(d: Draw) -> dict[str, Any]:
    shape = d.shape(0, 3, empty=True)
    one, two = d.axis(len(shape) + 1), two_axes(d, len(shape) + 2)
    return {"x": d.tensor(shape), "axis": two if rarely(d) else one}


def draw_flatten(d: Draw) -> dict[str, Any]:
    shape = d.shape(1, 4, empty=True)
    start = d.integer(0, len(shape) - 1)
    return {"x": d.tensor(shape), "start": start, "end": d.choice(-1, *range(start, len(shape)))}


def flatten(x: np.ndarray, start: int, end: int, order: Any = "C") -> np.ndarray:
    stop = end % x.ndim + 1
    return x.reshape(*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:], order=order)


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
    length = d.size(1, shape[axis] - start)
    return {"x": d.tensor(shape), "axis": axis, "start": start - shape[axis] if rarely(d) else start, "length": length}


_LAX_TAKES_AXES = Recipe(
    "jax.lax.*",
    "It takes a sequence of axes.",
    convert={"axis": _signed_axes},
    when=lambda axis, **_: axis is not None,
)
_ONE_AXIS = "It takes one axis."
_COLUMN_MAJOR = {"order": ("F",)}
_AT_LEAST = SHAPE.but(draw=draw_unary)

OPERATIONS = [
    SHAPE(
        "reshape",
        _reshape,
        draw=draw_reshape,
        options=_COLUMN_MAJOR | {"dimensions": lambda x, **_: [tuple(range(len(x.shape)))[::-1]]},
        recipes=(
            Recipe("paddle.*", "A 0 in the new shape keeps a length.", when=lambda shape, **_: 0 not in shape),
            Recipe("jax.lax.*", "It infers no length.", when=lambda shape, **_: -1 not in shape),
            Recipe("mindspore.mint.reshape", "It has no signature.", call=lambda x, shape: arguments(x, shape)),
            renamed(
                "torch.Tensor.view torch.view_copy paddle.view mindspore.Tensor.view",
                call=lambda x, shape: arguments(x, shape),
            ),
            shaped_like(
                f"{methods('reshape_as', 'view_as')} mindspore.ops.view_as", lambda x, shape: x.reshape(shape).shape
            ),
            keras_on_one_sample("Reshape", lambda x, shape: (shape,)),
        ),
    ),
    SHAPE(
        "transpose permute permute_dims permute_copy",
        lambda x, axes, conjugate=False: np.transpose(x.conj() if conjugate else x, axes),
        options={"conjugate": (True,)},
        draw=draw_transpose,
        spellings={"axes": "perm permutation dims axis"},
        recipes=(
            Recipe(
                "torch.* paddle.* jax.lax.* *.permute_dims mindspore.ops.* mindspore.mint.* mindspore.Tensor.*",
                "It needs a permutation.",
                when=lambda axes, **_: axes is not None,
            ),
            Recipe(
                "jax.lax.transpose jax.numpy.permute_dims",
                "It counts axes from the front.",
                convert={"axes": lambda x, axes: listed_axes(x, axes)},
            ),
            different("torch.transpose mindspore.mint.transpose", "It swaps two axes."),
            keras_on_one_sample(
                "Permute",
                lambda x, axes: (tuple(axis % x.ndim + 1 for axis in axes),),
                when=lambda axes, **_: axes is not None,
            ),
        ),
    ),
    SHAPE(
        "swapaxes swapdims",
        np.swapaxes,
        draw=draw_swapaxes,
        same_kernel_as="transpose",
        recipes=(
            Recipe(
                "torch.transpose torch.transpose_copy torch.swap* paddle.swapaxes mindspore.mint.transpose "
                "mindspore.ops.swap* mindspore.mint.swapaxes",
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
                f"torch.t torch.t_copy paddle.t_ mindspore.ops.t mindspore.mint.t {methods('t', 't_')}",
                "It has another name, and takes one matrix.",
                call=lambda x: arguments(x),
                when=lambda x: x.ndim == 2,
            ),
        ),
        same_kernel_as="transpose",
    ),
    SHAPE(
        "adjoint",
        lambda x: x.swapaxes(-1, -2).conj(),
        draw=draw_matrices,
        recipes=(Recipe("tensorflow.linalg.matrix_transpose", "It conjugates on request.", fixed={"conjugate": True}),),
    ),
    SHAPE(
        "squeeze",
        np.squeeze,
        draw=draw_squeeze,
        recipes=(
            _LAX_TAKES_AXES,
            Recipe(
                "torch.squeeze torch.squeeze_copy mindspore.mint.squeeze",
                "It has overloads for all axes, for one and for several.",
                call=lambda x, axis: arguments(x) if axis is None else arguments(x, axis),
            ),
        ),
    ),
    SHAPE(
        "expand_dims unsqueeze unsqueeze_copy",
        np.expand_dims,
        draw=draw_expand_dims,
        recipes=(
            _LAX_TAKES_AXES,
            Recipe(
                "torch.* tensorflow.* mindspore.* chainer.*", _ONE_AXIS, when=lambda axis, **_: isinstance(axis, int)
            ),
            Recipe(
                "paddle.*",
                "It inserts several axes one after another, which is the same only in ascending order.",
                when=lambda axis, **_: isinstance(axis, int) or 0 <= axis[0] < axis[1],
            ),
        ),
    ),
    SHAPE("ravel", np.ravel, draw=draw_unary, options=_COLUMN_MAJOR, same_kernel_as="flatten"),
    SHAPE(
        "flatten",
        flatten,
        draw=draw_flatten,
        neutral={"start": 0, "end": -1},
        spellings={"start": "start_dim start_axis", "end": "end_dim stop_axis"},
        options={"order": lambda start, end, **_: ("F",) if (start, end) == (0, -1) else ()},
        recipes=(
            keras_on_one_sample("Flatten", lambda x, **_: (), assume={"start": 0, "end": -1}),
            Recipe(
                "jax.lax.collapse",
                "It has another name, and takes the axis after the last.",
                call=lambda x, start, end: arguments(x, start, end % x.ndim + 1),
            ),
        ),
    ),
    SHAPE("unflatten", unflatten, draw=draw_unflatten),
    SHAPE(
        "broadcast_to expand expand_copy",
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
    SHAPE("roll", np.roll, draw=draw_roll, spellings={"shift": "shifts"}, recipes=(needs_an_axis("tensorflow.roll"),)),
    SHAPE(
        "narrow narrow_copy",
        lambda x, axis, start, length: x.take(np.arange(start, start + length), axis),
        draw=draw_narrow,
        recipes=(
            Recipe(
                "jax.lax.slice_in_dim",
                "It takes the end instead of the length.",
                call=lambda x, axis, start, length: arguments(x, start, start % x.shape[axis] + length, axis=axis),
            ),
            Recipe(
                "jax.lax.dynamic_slice_in_dim",
                "It takes the axis last, and counts it from the front.",
                call=lambda x, axis, start, length: arguments(x, start, length, axis % x.ndim),
            ),
            Recipe(
                "mindspore.ops.* mindspore.Tensor.*", "It counts from the front.", when=lambda start, **_: start >= 0
            ),
        ),
    ),
]
