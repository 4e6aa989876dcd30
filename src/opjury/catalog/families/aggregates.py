"""Sums and extremes over lists of tensors and groups of channels, and rescaling by a norm."""

from dataclasses import replace
from typing import Any

import numpy as np

from opjury.calls import DType
from opjury.catalog.axes import HALF_PARTIAL_SUMS
from opjury.catalog.copying import small_shape, with_length
from opjury.catalog.defaults import draw_unary
from opjury.catalog.drawing import Draw, Slot, between
from opjury.catalog.operation import Family, Recipe, arguments, different, step
from opjury.catalog.stand_ins import shaped_like
from opjury.oracles.dtypes import FLOATS, NUMBERS, WIDE_FLOATS
from opjury.oracles.rules import Rule


def _draw_sum_to_size(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    kept = tuple(length if d.flag() == (axis == 0) else 1 for axis, length in enumerate(shape))
    return {"x": d.tensor(shape), "shape": kept[d.integer(0, len(shape) - 1) :]}


def _sum_to_size(x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    padded = (1,) * (x.ndim - len(shape)) + shape
    return x.sum(tuple(axis for axis, length in enumerate(padded) if length == 1)).reshape(shape)


def _draw_bias(d: Draw) -> dict[str, Any]:
    shape = d.shape(2, 4)
    axis = d.choice(1, len(shape) - 1)
    return {"x": d.tensor(shape), "y": d.tensor((shape[axis],)), "axis": axis}


def _draw_maxout(d: Draw) -> dict[str, Any]:
    shape, axis, groups = small_shape(d, 4, 4), d.choice(1, 3), d.size(2, 4)
    return {"x": d.tensor(with_length(shape, axis, shape[axis] * groups)), "groups": groups, "axis": axis}


def _maxout(x: np.ndarray, groups: int, axis: int) -> np.ndarray:
    return x.reshape(*x.shape[:axis], -1, groups, *x.shape[axis + 1 :]).max(axis + 1)


def _draw_batch_dot(d: Draw) -> dict[str, Any]:
    batch, length = d.size(), d.size(1, 9)
    axes = d.choice((2, 1), (1, 1), (2, 2), (1, 2))
    x, y = (d.tensor(with_length((batch, *[d.size()] * 2), axis, length)) for axis in axes)
    return {"x": x, "y": y, "axes": axes}


def _batch_dot(x: np.ndarray, y: np.ndarray, axes: tuple[int, int], normalize: bool = False) -> np.ndarray:
    if normalize:
        x, y = (each / np.linalg.norm(each, axis=axis, keepdims=True) for each, axis in zip((x, y), axes, strict=True))
    return np.moveaxis(x, axes[0], 2) @ np.moveaxis(y, axes[1], 1)


def _have_directions(x: np.ndarray, y: np.ndarray, axes: tuple[int, int], normalize: bool = False) -> bool:
    """Keras puts a floor under a norm, and a norm that is not finite scales by zero or by NaN."""
    norms = (np.linalg.norm(each, axis=axis) for each, axis in zip((x, y), axes, strict=True))
    return not normalize or all(((norm > 0.01) & (norm < np.inf)).all() for norm in norms)


def _scale(x: np.ndarray, scale: float, bias: float, bias_after_scale: bool = True, act: str | None = None) -> Any:
    result = x * scale + bias if bias_after_scale else (x + bias) * scale
    return np.tanh(result) if act else result


def _shrunk(x: np.ndarray, norm: Any, max_norm: float) -> np.ndarray:
    return x * (max_norm / np.maximum(norm, max_norm))


def _draw_clip_by_norm(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    return {"x": d.tensor(shape), "axis": d.choice(None, d.axis(len(shape), negative=False))}


def _clip_by_global_norm(xs: list[np.ndarray], max_norm: float, use_norm: Any = None) -> list[np.ndarray]:
    norm = np.sqrt(sum((x * x).sum() for x in xs)) if use_norm is None else use_norm
    return [_shrunk(x, norm, max_norm) for x in xs]


def _draw_renorm(d: Draw) -> dict[str, Any]:
    shape = d.shape(2, 3)
    return {"x": d.tensor(shape), "p": d.choice(2, 1, 3, 1.5), "axis": d.axis(len(shape))}


def _renorm(x: np.ndarray, p: float, axis: int, max_norm: float) -> np.ndarray:
    others = tuple(other for other in range(x.ndim) if other != axis % x.ndim)
    return _shrunk(x, (np.abs(x) ** p).sum(others, keepdims=True) ** (1 / np.longdouble(p)), max_norm)


def _padded_norm(apis: str, epsilon: float, source: str) -> Rule:
    return Rule(
        "padded-norm",
        f"It adds {epsilon:g} to the norm on purpose, so that it never divides by zero.",
        source,
        lambda e: np.abs(e.actual - e.expected) <= 2 * epsilon / e.args["max_norm"] * np.abs(e.expected),
        apis,
    )


_HALF_SUMS_OF_LIST = replace(
    HALF_PARTIAL_SUMS, covers=lambda e: HALF_PARTIAL_SUMS.covers(e._replace(args={"x": e.operands}))
)
AGGREGATE = Family("reduction", dtypes=FLOATS)
# Not in half precision, where ordinary squares leave the range. An infinite norm scales by zero or by NaN.
_CLIPPING = AGGREGATE.but(
    dtypes=WIDE_FLOATS,
    params={"max_norm": (2.0, 0.5, 16.0)},
    spellings={"max_norm": "clip_norm maxnorm"},
    nonfinite="unspecified",
)

OPERATIONS = [
    AGGREGATE(
        "add_n accumulate_n",
        lambda xs: np.sum(xs, 0),
        draw=lambda d: {"xs": [d.tensor(d.shape(0, 3))] * (d.size(1, 6) + d.choice(0, 0, 8))},
        dtypes=NUMBERS,
        rules=(_HALF_SUMS_OF_LIST,),
    ),
    AGGREGATE(
        "sum_to_size sum_to",
        _sum_to_size,
        draw=_draw_sum_to_size,
        dtypes=NUMBERS,
        rules=(HALF_PARTIAL_SUMS,),
        same_kernel_as="sum",
        recipes=(shaped_like("paddle.reduce_as", lambda x, shape: shape),),
    ),
    AGGREGATE(
        "maxout",
        _maxout,
        draw=_draw_maxout,
        accuracy="exact",
        defined=lambda x, **_: not np.isnan(x).any(),
        spellings={"groups": "pool_size"},
        recipes=(different("chainer.links.Maxout", "It applies a linear layer first."),),
    ),
    AGGREGATE(
        "batch_dot",
        _batch_dot,
        draw=_draw_batch_dot,
        options={"normalize": (True,)},
        defined=_have_directions,
        recipes=(
            Recipe(
                "keras.layers.Dot",
                "It takes its operands as a list.",
                call=lambda x, y, axes: arguments(axes, dtype=DType(x.dtype.name)),
                then=lambda x, y, axes: [step("", [x, y])],
            ),
        ),
    ),
    AGGREGATE(
        "bias_add",
        lambda x, y, axis: x + y.reshape(-1, *[1] * (x.ndim - 1 - axis)),
        draw=_draw_bias,
        dtypes=NUMBERS,
        neutral={"axis": 1},
        spellings={"y": "bias"},
        recipes=(
            Recipe(
                "tensorflow.nn.bias_add",
                "A data format names the axis.",
                call=lambda x, y, axis: arguments(x, y, "N...C" if axis == x.ndim - 1 else "NC..."),
            ),
            Recipe("chainer.functions.bias", "It has another name."),
            different("chainer.links.Bias", "It holds its own bias."),
        ),
    ),
    AGGREGATE(
        "scale",
        _scale,
        options={"bias_after_scale": (False,), "act": ("tanh",)},
        draw=draw_unary,
        params={"scale": (2.5, 0.1, -3.0), "bias": (0.5, 0.0, -0.3)},
        floor=0.5,
        recipes=(
            Recipe(
                "keras.layers.Rescaling",
                "It has another name.",
                call=lambda x, scale, bias: arguments(scale, bias, dtype=DType(x.dtype.name)),
                then=lambda x, **_: [step("", x)],
            ),
            different("chainer.*", "It multiplies by a tensor."),
        ),
    ),
    _CLIPPING(
        "clip_by_norm",
        lambda x, axis, max_norm: _shrunk(x, np.sqrt((x * x).sum(axis, keepdims=True)), max_norm),
        draw=_draw_clip_by_norm,
        neutral={"axis": None},
        spellings={"x": "t"},
        rules=(_padded_norm("mindspore.ops.*", 1e-6, "source of mindspore.ops.clip_by_norm"),),
        recipes=(
            Recipe(
                "mindspore.nn.ClipByNorm",
                "It takes the limit as a tensor.",
                call=lambda axis, **_: arguments(axis),
                then=lambda x, max_norm, **_: [step("", x, np.array([max_norm], x.dtype))],
            ),
        ),
    ),
    _CLIPPING(
        "clip_by_global_norm",
        _clip_by_global_norm,
        draw=lambda d: {"xs": [d.tensor(small_shape(d, 1, 2)) for _ in range(3)][: d.size(1, 3)]},
        options={"use_norm": (Slot((), between(0.25, 32)),)},
        spellings={"xs": "t_list"},
        recipes=(Recipe("mindspore.*", "It documents that `use_norm` must be None.", assume={"use_norm": None}),),
    ),
    _CLIPPING(
        "renorm",
        _renorm,
        draw=_draw_renorm,
        rules=(_padded_norm("torch.*", 1e-7, "RenormKernel.cpp in PyTorch"),),
        recipes=(Recipe("mindspore.*", "Its power is an integer.", when=lambda p, **_: isinstance(p, int)),),
    ),
]
