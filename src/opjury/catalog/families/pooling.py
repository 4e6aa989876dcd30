"""Pooling over fixed and adaptive windows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.drawing import Domain, Draw
from opjury.catalog.layer_classes import CHANNELS_LAST, bare, both_ends, layer
from opjury.catalog.layers import (
    CHANNELS_FIRST,
    HALF_PRODUCTS,
    Padding,
    Sizes,
    channels_last,
    draw_kernel,
    draw_lengths,
    draw_padding,
    draw_steps,
    is_explicit,
    is_named,
    pad_widths,
    padded,
    padding_name,
    spans,
    windows,
)
from opjury.catalog.operation import Caveat, Family, Operation, Recipe, arguments


def draw_pool(rank: int, kind: str, d: Draw) -> dict[str, Any]:
    kernel, ones = draw_kernel(d, rank), (1,) * rank
    dilation = draw_steps(d, rank, 2) if kind == "max" else ones
    padding = (0,) * rank if kind == "lp" else draw_padding(d, tuple(size // 2 for size in kernel))
    args = {
        "x": d.tensor(
            (d.size(1, 2), d.choice(3, 2, 1, 9 if rank < 3 else 1), *draw_lengths(d, spans(kernel, dilation)))
        ),
        "kernel_size": kernel,
        "stride": tuple(d.choice(2, 1, 3) for _ in range(rank)),
        "ceil_mode": d.flag() and padding != "same",
    }
    if kind == "max":
        return args | {"padding": padding, "dilation": dilation}
    if kind == "average":
        return args | {"padding": padding, "count_include_pad": d.flag() and not is_named(padding)}
    return args | {"norm_type": d.choice(2.0, 1.0, 4.0)}


def _geometry(
    x: np.ndarray,
    kernel_size: Sizes,
    stride: Sizes,
    ceil_mode: bool,
    padding: Padding = (),
    dilation: Sizes = (),
    **_: Any,
) -> tuple[list[tuple[int, int]], list[int], bool]:
    """The padding, how far `ceil_mode` reaches past it, and whether a last window starts beyond the input."""
    span = spans(kernel_size, dilation or (1,) * len(stride))
    widths = pad_widths(x.shape[2:], span, stride, padding or (0,) * len(stride))
    overhangs, dropped = [], False
    for length, size, step, (before, after) in zip(x.shape[2:], span, stride, widths, strict=True):
        room = before + length + after - size
        overhang = -room % step if ceil_mode else 0
        outside = overhang > 0 and room + overhang >= before + length
        overhangs.append(0 if outside else overhang)
        dropped |= outside
    return widths, overhangs, dropped


def _keeps_every_window(**args: Any) -> bool:
    return not _geometry(**args)[2]


def _count_is_plain(count_include_pad: bool = False, **args: Any) -> bool:
    return not (count_include_pad and any(_geometry(**args)[1]))


def _pooled(x: np.ndarray, pad_value: float, overhang_value: float, **args: Any) -> np.ndarray:
    widths, overhangs, _ = _geometry(x, **args)
    extended = padded(padded(x, widths, pad_value), [(0, overhang) for overhang in overhangs], overhang_value)
    return windows(extended, args["kernel_size"], args["stride"], args.get("dilation", (1,) * (x.ndim - 2)))


def max_pool(x: np.ndarray, **args: Any) -> Any:
    return _pooled(x, -np.inf, -np.inf, **args).max(-1)


def avg_pool(x: np.ndarray, count_include_pad: bool, divisor_override: int | None = None, **args: Any) -> Any:
    counts = _pooled(np.ones((1, 1, *x.shape[2:]), int), int(count_include_pad), 0, **args).sum(-1)
    return _pooled(x, 0, 0, **args).sum(-1) / (divisor_override or counts)


def lp_pool(x: np.ndarray, norm_type: float, **args: Any) -> Any:
    return _pooled(x**norm_type, 0, 0, **args).sum(-1) ** (1 / norm_type)


def draw_resizing(rank: int, name: str, d: Draw) -> dict[str, Any]:
    most = (17, 9, 5)[rank - 1]
    shape = (d.size(1, 2), d.size(1, 3), *(d.size(1, most) for _ in range(rank)))
    return {"x": d.tensor(shape), name: tuple(d.choice(2, 3, 1, *range(4, most)) for _ in range(rank))}


def adaptive_pool(reduce: Callable[..., Any], x: np.ndarray, output_size: Sizes) -> Any:
    for axis, count in enumerate(output_size, 2):
        length = x.shape[axis]
        parts = (range(at * length // count, -(-(at + 1) * length // count)) for at in range(count))
        x = np.stack([reduce(x.take(part, axis), axis) for part in parts], axis)
    return x


POOLING = Family("pooling", category="nn")
WINDOWED = POOLING.but(
    recipes=(
        Recipe(
            "paddle.* mindspore.* chainer.*",
            "It does not say what becomes of a last window that starts beyond the input.",
            when=_keeps_every_window,
        ),
    )
)
_WIDTHS_ONLY = Recipe("torch.* mindspore.* chainer.*", "It takes padding only as widths.", when=is_explicit)
_INTEGERS_IN_1D = Recipe(
    "mindspore.ops.*1d torch.*.lp_pool1d",
    "It takes its sizes as integers.",
    convert={name: lambda name=name, **args: args[name][0] for name in ("kernel_size", "stride")},
)


def _named_padding(tensorflow: str, keras: str, keras_layer: str) -> tuple[Recipe, ...]:
    reason = "It takes channels last and padding by name, and has no dilation or ceiling mode."

    def shared(padding: Padding, ceil_mode: bool, dilation: Sizes = (1,), **_: Any) -> bool:
        return is_named(padding) and not ceil_mode and max(dilation) == 1

    def call(spell: Callable[[str], str], x: Any, kernel_size: Sizes, stride: Sizes, padding: Padding, **_: Any) -> Any:
        return arguments(channels_last(x), kernel_size, stride, spell(padding_name(padding)))

    def settings(kernel_size: Sizes, stride: Sizes, padding: Padding, **_: Any) -> Any:
        return arguments(kernel_size, stride, padding_name(padding).lower())

    return (
        Recipe(tensorflow, reason, call=partial(call, str.upper), when=shared, outputs=CHANNELS_FIRST),
        Recipe(keras, reason, call=partial(call, str.lower), when=shared, outputs=CHANNELS_FIRST),
        layer(keras_layer, settings, layout=CHANNELS_LAST, when=shared),
    )


def _mindspore_settings(x: Any, kernel_size: Sizes, stride: Sizes, padding: Padding, **rest: Any) -> Any:
    """Only the mode `pad` has further settings, except that an average can be told to leave out the padding."""
    sizes = bare(kernel_size), bare(stride)
    if isinstance(padding, str):
        return arguments(*sizes, "same", **({"count_include_pad": False} if "count_include_pad" in rest else {}))
    if not any(padding) and not rest["ceil_mode"] and max(rest.get("dilation", (1,))) == 1:
        return arguments(*sizes, "valid")
    return arguments(*sizes, "pad", bare(padding), **rest)


def _suits_mindspore(**args: Any) -> bool:
    undilated = args["padding"] != "same" or max(args.get("dilation", (1,))) == 1
    return undilated and _keeps_every_window(**args) and _count_is_plain(**args)


def _max_pool(rank: int) -> Operation:
    return WINDOWED(
        f"max_pool{rank}d max_pooling_{rank}d max_pool{rank}d_with_indices",
        max_pool,
        draw=partial(draw_pool, rank, "max"),
        accuracy="exact",
        neutral={"dilation": (1,) * rank},
        spellings={"ceil_mode": "cover_all"},
        recipes=(
            _WIDTHS_ONLY,
            *_named_padding(f"tensorflow.nn.max_pool{rank}d", "keras.ops.max_pool", f"keras.layers.MaxPool{rank}D"),
            layer(f"mindspore.nn.MaxPool{rank}d", _mindspore_settings, when=_suits_mindspore),
        ),
    )


def _avg_pool(rank: int) -> Operation:
    return WINDOWED(
        f"avg_pool{rank}d average_pooling_{rank}d",
        avg_pool,
        avg_pool,
        draw=partial(draw_pool, rank, "average"),
        options={"divisor_override": (5, 1)},
        neutral={"ceil_mode": False},
        recipes=(
            _WIDTHS_ONLY,
            _INTEGERS_IN_1D,
            *_named_padding(
                f"tensorflow.nn.avg_pool{rank}d", "keras.ops.average_pool", f"keras.layers.AveragePooling{rank}D"
            ),
            layer(f"mindspore.nn.AvgPool{rank}d", _mindspore_settings, when=_suits_mindspore),
            Recipe(
                "paddle.* mindspore.*",
                "It does not say whether cells past the padding count as padding.",
                when=_count_is_plain,
            ),
            Recipe(
                "paddle.*",
                "`exclusive`, true by default, leaves the padding out of the count.",
                rename={"count_include_pad": "exclusive"},
                convert={"count_include_pad": lambda count_include_pad, **_: not count_include_pad},
            ),
            Recipe(
                "mindspore.ops.avg_pool[23]d",
                "It takes both ends' padding.",
                convert={"padding": both_ends},
            ),
            Recipe(f"mindspore.nn.AvgPool{rank}dExt", "Unlike its function, it takes one width for both ends."),
            Recipe(
                "chainer.*_[13]d",
                "A `pad_value` of None leaves the padding out of the count.",
                rename={"count_include_pad": "pad_value"},
                convert={"count_include_pad": lambda count_include_pad, **_: 0 if count_include_pad else None},
            ),
            Recipe(
                "chainer.*_2d",
                "It always counts the padding.",
                assume={"ceil_mode": False},
                call=lambda x, kernel_size, stride, padding, **_: arguments(x, kernel_size, stride, padding),
                when=lambda padding, count_include_pad, **_: count_include_pad or not any(padding),
            ),
        ),
    )


def _lp_pool(rank: int) -> Operation:
    return WINDOWED(
        f"lp_pool{rank}d",
        lp_pool,
        draw=partial(draw_pool, rank, "lp"),
        domain=Domain(0, 4),
        same_kernel_as="avg_pool",  # it is commonly an average of powers
        # Libraries differ on whether an odd power is taken of the value or of its magnitude.
        defined=lambda x, norm_type, **_: norm_type % 2 == 0 or not (x < 0).any(),
        recipes=(_INTEGERS_IN_1D,),
        rules=(HALF_PRODUCTS,),
        caveats=(
            Caveat(
                "torch.*",
                "Where a window's sum of powers is zero, its gradient is set to zero.",
                "docstring of torch.nn.LPPool1d",
                lambda x, **_: (x == 0).any(),
            ),
        ),
    )


def _adaptive(rank: int, kind: str, word: str, reduce: Callable[..., Any], **fields: Any) -> Operation:
    size = {"output_size": lambda output_size, **_: bare(output_size)}
    keras = f"keras.ops.adaptive_{word}_pool keras.layers.Adaptive{word.title()}Pooling{rank}D"
    return POOLING(
        f"adaptive_{kind}_pool{rank}d",
        partial(adaptive_pool, reduce),
        draw=partial(draw_resizing, rank, "output_size"),
        same_kernel_as=f"{kind}_pool{rank}d",
        recipes=(
            Recipe("*", "A single size is an integer.", convert=size),
            Recipe(keras, "It takes channels last.", convert={"x": channels_last}, outputs=CHANNELS_FIRST),
        ),
        **fields,
    )


_RANKS = (1, 2, 3)
OPERATIONS = [
    *map(_max_pool, _RANKS),
    *map(_avg_pool, _RANKS),
    *map(_lp_pool, (1, 2)),
    *(_adaptive(rank, "avg", "average", np.mean) for rank in _RANKS),
    *(_adaptive(rank, "max", "max", np.max, accuracy="exact") for rank in _RANKS),
]
