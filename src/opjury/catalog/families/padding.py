"""Padding with a constant or with the tensor's own values, by functions and by layers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opjury.calls import DType
from opjury.catalog.copying import SHAPE, draw_scalar, pad_by_mode
from opjury.catalog.drawing import Draw, Slot
from opjury.catalog.operation import Operation, Recipe, arguments, different, step
from opjury.oracles.dtypes import INTEGERS

Padding = tuple[tuple[int, int], ...]

_TORCH_PADS = "torch.nn.functional.pad mindspore.ops.pad mindspore.mint.nn.functional.pad"
_PADDLE_PAD = "paddle.nn.functional.pad"


def draw_pad(d: Draw, widest: Callable[[int], int] = lambda _: 7) -> dict[str, Any]:
    """Up to two leading axes stay as they are, like a batch and channels."""
    leading = (d.size(1, 2), d.size(1, 3))[: d.choice(2, 2, 2, 1, 0)]
    padded = tuple(d.size(1, 5) for _ in range(3))[: d.choice(1, 2, 3)]
    limit = d.choice(widest, widest, widest, lambda _: 7)
    widths = [(d.choice(1, 2, 0, 3, 7), d.choice(2, 1, 0, 4)) for _ in range(3)]
    padding = [(min(a, limit(length)), min(b, limit(length))) for length, (a, b) in zip(padded, widths, strict=False)]
    return {"x": d.tensor(leading + padded), "padding": ((0, 0),) * len(leading) + tuple(padding)}


def draw_pad_constant(d: Draw) -> dict[str, Any]:
    # Several libraries declare the value a float, so a large integer need not survive.
    drawn, value = draw_pad(d), 3 if d.dtype in INTEGERS else draw_scalar(d)
    # Zero comes first, because many layers have nothing else.
    return drawn | {"constant": d.choice(type(value)(0), value, value)}


def pad_constant(x: np.ndarray, padding: Padding, constant: Any, crop: int = 0, gaps: int = 0, **_: Any) -> Any:
    """`gaps` go between the elements of the last axis. `crop` is a negative width for the start of that axis."""
    if gaps:
        spread = np.full((*x.shape[:-1], (x.shape[-1] - 1) * (gaps + 1) + 1), constant, x.dtype)
        spread[..., :: gaps + 1] = x
        x = spread
    return np.pad(x, padding, constant_values=constant)[..., padding[-1][0] - crop if crop else 0 :]


def _crops(x: Slot, **_: Any) -> tuple[int, ...]:
    return (-1, -x.shape[-1]) if x.shape[-1] > 1 else ()


def _cropped(padding: Padding, crop: int) -> Padding:
    return (*padding[:-1], (crop or padding[-1][0], padding[-1][1]))


def _lax_call(x: np.ndarray, padding: Padding, constant: Any, crop: int = 0, gaps: int = 0) -> Any:
    *leading, last = _cropped(padding, crop)
    return arguments(x, np.array(constant, x.dtype), [*((*widths, 0) for widths in leading), (*last, gaps)])


def _paddle_widths(padding: Padding, pad_from_left_axis: bool = True, **_: Any) -> list[int]:
    return [width for widths in padding[:: 1 if pad_from_left_axis else -1] for width in widths]


def _backwards(padding: Padding) -> tuple[int, ...]:
    return tuple(width for widths in padding[::-1] for width in widths)


def _from_the_last_axis(padding: Padding, **_: Any) -> tuple[int, ...]:
    """PyTorch's form: flat, backwards, and without the batch and channel axes."""
    skipped = next((axis for axis, widths in enumerate(padding[:2]) if any(widths)), 2)
    return _backwards(padding[min(skipped, len(padding) - 1) :])


def _within(widest: Callable[[int], int]) -> Callable[..., bool]:
    return lambda x, padding, **_: all(max(p) <= widest(n) for p, n in zip(padding, x.shape, strict=True))


def _layers(apis: str, settings: Callable[..., Any], fits: Callable[..., bool], **fields: Any) -> list[Recipe]:
    """`apis` has `{0}` for the number of padded axes. `settings` gets their widths, and then the arguments."""

    def recipe(count: int) -> Recipe:
        return Recipe(
            apis.format(count),
            "It pads a fixed number of axes after a batch and channels, so missing axes are added in front.",
            call=lambda padding, **rest: settings((((0, 0),) * count + padding)[-count:], **rest),
            then=lambda x, **_: [step("", x[(None,) * (count + 2 - x.ndim)])],
            when=lambda x, padding, **_: x.ndim <= count + 2 and not np.any(padding[:-count]) and fits(x, padding),
            outputs="[out[0][(0,) * (out[0].ndim - x.ndim)]]",
            **fields,
        )

    return [recipe(count) for count in (1, 2, 3)]


def _named(kind: str) -> str:
    return f"torch.nn.{kind}{{0}}d paddle.nn.{kind}{{0}}D mindspore.nn.{kind}{{0}}d mindspore.mint.nn.{kind}{{0}}d"


def _widths_only(widths: Padding, **_: Any) -> Any:
    return arguments(_backwards(widths))


def _keras_settings(widths: Padding, x: np.ndarray, **_: Any) -> Any:
    return arguments(widths if widths[1:] else widths[0], data_format="channels_first", dtype=DType(x.dtype.name))


def _mindspore_layer(mode: str, **fields: Any) -> Recipe:
    return Recipe(
        "mindspore.nn.Pad",
        "It spells its modes in capitals, and its only constant is zero.",
        call=lambda padding, **_: arguments(padding, mode.upper()),
        then=lambda x, **_: [step("", x)],
        **fields,
    )


def _pad(mode: str, widest: Callable[[int], int], torch_mode: str = "", layer: str = "") -> Operation:
    """`widest` is the most padding that an axis of some length gets from one copy of its values."""
    functions, fits = f"{_TORCH_PADS} {_PADDLE_PAD}", _within(widest)
    mirrors = mode in ("reflect", "symmetric")
    return SHAPE(
        f"pad_{mode} pad",
        pad_by_mode,
        draw=partial(draw_pad, widest=widest),
        params={"mode": (mode,)},
        same_kernel_as="pad",
        recipes=(
            different("jax.lax.pad", "It pads only with a constant."),
            Recipe(
                functions,
                "It takes a flat list of widths from the last axis backwards, and has its own names for the modes.",
                convert={"padding": _from_the_last_axis, "mode": lambda **_: torch_mode},
                different=not torch_mode,
            ),
            Recipe(f"{functions} tensorflow.* keras.*", "It uses each value at most once on a side.", when=fits),
            Recipe(functions, "Only the batch may be empty.", when=lambda x, **_: 0 not in x.shape[1:]),
            Recipe(
                _PADDLE_PAD,
                "It pads all the axes after the batch and the channels.",
                when=lambda x, padding, **_: x.ndim > 2 and padding[:2] == ((0, 0), (0, 0)),
            ),
            Recipe(
                "chainer.*",
                "It calls NumPy's pad, which before 1.25 wraps wrongly past one copy. That is not Chainer's to mend.",
                when=fits if mode == "wrap" else None,
            ),
            _mindspore_layer(mode, when=fits) if mirrors else different("mindspore.nn.Pad", "It lacks this mode."),
            *(_layers(_named(layer), _widths_only, lambda x, widths: x.size > 0 and fits(x, widths)) if layer else ()),
        ),
    )


_ANY_WIDTH = _within(lambda _: 7)
_ZERO = {"constant": 0}

OPERATIONS = [
    SHAPE(
        "pad constant_pad_nd",
        pad_constant,
        options={"crop": _crops, "gaps": lambda x, **_: (1, 2) if x.shape[-1] else (), "pad_from_left_axis": (False,)},
        draw=draw_pad_constant,
        spellings={"constant": "constant_values value"},
        recipes=(
            Recipe(
                "torch.constant_pad_nd",
                "It takes a flat list of widths from the last axis backwards, and they may be negative.",
                call=lambda x, padding, constant, crop=0: arguments(
                    x, _from_the_last_axis(_cropped(padding, crop)), constant
                ),
            ),
            Recipe(
                _TORCH_PADS,
                "It takes a flat list of widths from the last axis backwards.",
                convert={"padding": _from_the_last_axis},
            ),
            Recipe(
                _PADDLE_PAD,
                "It takes a flat list of widths, from the first axis if it covers them all.",
                convert={"padding": _paddle_widths},
            ),
            Recipe(
                "tensorflow.experimental.numpy.pad jax.numpy.pad chainer.functions.pad",
                "Its signature hides the keyword.",
                rename={"constant": "constant_values"},
                fixed={"mode": "constant"},
            ),
            Recipe(
                "mindspore.numpy.pad",
                "It takes a float only inside a tuple.",
                convert={"constant": lambda constant, **_: (constant, constant)},
            ),
            Recipe(
                "jax.lax.pad",
                "It takes the value as a tensor, and a third width for the gaps between elements.",
                call=_lax_call,
            ),
            _mindspore_layer("constant", assume=_ZERO),
            *_layers(
                _named("ConstantPad"), lambda widths, x, constant: arguments(_backwards(widths), constant), _ANY_WIDTH
            ),
            *_layers(_named("ZeroPad"), _widths_only, _ANY_WIDTH, assume=_ZERO),
            *_layers("keras.layers.ZeroPadding{0}D", _keras_settings, _ANY_WIDTH, assume=_ZERO),
        ),
    ),
    _pad("reflect", lambda length: length - 1, "reflect", "ReflectionPad"),
    _pad("symmetric", lambda length: length),
    _pad("edge", lambda _: 7, "replicate", "ReplicationPad"),
    _pad("wrap", lambda length: length, "circular", "CircularPad"),
]
