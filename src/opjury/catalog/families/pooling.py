"""Pooling over windows of a fixed size."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.drawing import Domain, Draw
from opjury.catalog.layer_classes import CHANNELS_LAST, UNBATCHED, also_unbatched, bare, both_ends, layer
from opjury.catalog.layers import (
    CHANNELS_FIRST,
    HALF_PRODUCTS,
    Padding,
    Sizes,
    channels_last,
    draw_kernel,
    draw_lengths,
    draw_padding,
    draw_shortened,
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
    span = spans(kernel, dilation)
    leading, lengths = (d.size(1, 2), d.choice(3, 2, 1, 9 if rank < 3 else 1)), draw_lengths(d, span)
    stride, ceil_mode = tuple(d.choice(2, 1, 3) for _ in range(rank)), d.flag() and padding != "same"
    short, tiled = draw_shortened(d, lengths, span, padding), d.choice(False, False, False, True)
    args = {
        # A dilated window could miss a short input altogether.
        "x": d.tensor((*leading, *(short if dilation == ones else lengths))),
        "kernel_size": kernel,
        "stride": kernel if tiled else stride,
        "ceil_mode": ceil_mode,
    }
    if kind == "max":
        return args | {"padding": padding, "dilation": dilation}
    if kind == "average":
        return args | {"padding": padding, "count_include_pad": d.flag() and not is_named(padding)}
    return args | {"norm_type": d.choice(2.0, 1.0, 4.0, 3.0, np.inf)}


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


def _places(x: np.ndarray) -> np.ndarray:
    """Number the cells of each channel, as the indices of maxima do."""
    return np.broadcast_to(np.arange(np.prod(x.shape[2:])).reshape(x.shape[2:]), x.shape)


def max_pool(x: np.ndarray, return_indices: bool = False, **args: Any) -> Any:
    cells = _pooled(x, -np.inf, -np.inf, **args)
    if not return_indices:
        return cells.max(-1)
    places = np.take_along_axis(_pooled(_places(x), -1, -1, **args), cells.argmax(-1)[..., None], -1)
    return [cells.max(-1), places[..., 0]]


def _has_one_maximum(x: np.ndarray, return_indices: bool = False, **args: Any) -> Any:
    """No library says which of several equal maxima gives the index."""
    if not return_indices:
        return True
    cells = _pooled(x, -np.inf, -np.inf, **args)
    return ((cells == cells.max(-1, keepdims=True)).sum(-1) == 1) & (cells.max(-1) > -np.inf)


def avg_pool(x: np.ndarray, count_include_pad: bool, divisor_override: int | None = None, **args: Any) -> Any:
    counts = _pooled(np.ones((1, 1, *x.shape[2:]), int), int(count_include_pad), 0, **args).sum(-1)
    return _pooled(x, 0, 0, **args).sum(-1) / (divisor_override or counts)


def lp_pool(x: np.ndarray, norm_type: float, **args: Any) -> Any:
    if norm_type == np.inf:
        return _pooled(x, 0, 0, **args).max(-1)
    return _pooled(x**norm_type, 0, 0, **args).sum(-1) ** (1 / x.dtype.type(norm_type))


def _lp_paddings(kernel_size: Sizes, ceil_mode: bool, **_: Any) -> list[Sizes]:
    return [] if ceil_mode or max(kernel_size) == 1 else [tuple(size // 2 for size in kernel_size)]


def draw_resizing(rank: int, name: str, d: Draw) -> dict[str, Any]:
    most = (17, 9, 5)[rank - 1]
    shape = (d.size(1, 2), d.size(1, 3), *(d.size(1, most) for _ in range(rank)))
    return {"x": d.tensor(shape), name: tuple(d.choice(2, 3, 1, *range(4, most)) for _ in range(rank))}


WITH_INDICES: dict[str, Any] = {"options": {"return_indices": (True,)}, "spellings": {"return_indices": "return_mask"}}
_NO_INDICES = {"return_indices": False}
POOLING = Family("pooling", category="nn")
WINDOWED = POOLING.but(
    options=UNBATCHED,
    recipes=(
        Recipe(
            "paddle.* mindspore.* chainer.*",
            "It does not say what becomes of a last window that starts beyond the input.",
            when=_keeps_every_window,
        ),
    ),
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
        return arguments(kernel_size, None if stride == kernel_size else stride, padding_name(padding).lower())

    return (
        Recipe(tensorflow, reason, call=partial(call, str.upper), when=shared, outputs=CHANNELS_FIRST),
        Recipe(keras, reason, call=partial(call, str.lower), when=shared, outputs=CHANNELS_FIRST),
        layer(keras_layer, settings, layout=CHANNELS_LAST, when=shared),
    )


def _torch_layer(name: str, **fields: Any) -> Recipe:
    """Make the recipe for a PyTorch layer. It is left to infer a stride that equals its kernel."""

    def settings(x: Any, kernel_size: Sizes, stride: Sizes, **rest: Any) -> Any:
        given = {} if stride == kernel_size else {"stride": bare(stride)}
        return arguments(kernel_size=bare(kernel_size), **given, **rest)

    return also_unbatched(layer(f"torch.nn.{name}", settings, **fields))


def _tensorflow_pool(pooling_type: str) -> Recipe:
    def call(x: Any, kernel_size: Sizes, stride: Sizes, padding: Padding, dilation: Any = None, **_: Any) -> Any:
        return arguments(channels_last(x), kernel_size, pooling_type, stride, padding_name(padding), dilations=dilation)

    def takes(kernel_size: Sizes, stride: Sizes, padding: Padding, dilation: Sizes = (1,), **_: Any) -> bool:
        dilates_alone = max(dilation) == 1 or (max(stride) == 1 and padding != "same")
        return is_named(padding) and dilates_alone and all(np.less_equal(stride, kernel_size))

    reason = "It takes channels last and padding by name. A stride may not exceed the window, nor go with a dilation."
    assume = {"ceil_mode": False}
    return Recipe("tensorflow.nn.pool", reason, assume=assume, call=call, when=takes, outputs=CHANNELS_FIRST)


_TENSORFLOW_INDICES = Recipe(
    "tensorflow.nn.max_pool_with_argmax",
    "It takes channels last and padding by name. It always gives the indices, and they count the channels too.",
    assume={"ceil_mode": False, "dilation": (1, 1)},
    call=lambda x, kernel_size, stride, padding, return_indices=False, **_: arguments(
        channels_last(x), kernel_size, stride, padding_name(padding)
    ),
    when=is_named,
    outputs="[np.moveaxis(out[0], -1, 1), np.moveaxis(out[1], -1, 1) // x.shape[1]]",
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
    return WINDOWED.but(**WITH_INDICES)(
        f"max_pool{rank}d max_pooling_{rank}d max_pooling_nd max_pool{rank}d_with_indices",
        max_pool,
        draw=partial(draw_pool, rank, "max"),
        accuracy="exact",
        defined=_has_one_maximum,
        neutral={"dilation": (1,) * rank},
        spellings={"ceil_mode": "cover_all"},
        recipes=(
            _WIDTHS_ONLY,
            *_named_padding(
                f"tensorflow.nn.max_pool{rank}d tensorflow.nn.max_pool",
                "keras.ops.max_pool",
                f"keras.layers.MaxPool{rank}D",
            ),
            _tensorflow_pool("MAX"),
            *([_TENSORFLOW_INDICES] if rank == 2 else []),
            _torch_layer(f"MaxPool{rank}d", when=is_explicit),
            # It gives indices only in the mode `pad`.
            layer(f"mindspore.nn.MaxPool{rank}d", _mindspore_settings, when=_suits_mindspore, assume=_NO_INDICES),
            Recipe("chainer.*", "Its indices count from the start of each window.", assume=_NO_INDICES),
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
                f"tensorflow.nn.avg_pool{rank}d tensorflow.nn.avg_pool",
                "keras.ops.average_pool",
                f"keras.layers.AveragePooling{rank}D",
            ),
            _tensorflow_pool("AVG"),
            _torch_layer(f"AvgPool{rank}d", when=is_explicit),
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
        options={"padding": _lp_paddings},
        recipes=(
            _INTEGERS_IN_1D,
            _torch_layer(f"LPPool{rank}d"),
        ),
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


_RANKS = (1, 2, 3)
OPERATIONS = [
    *map(_max_pool, _RANKS),
    *map(_avg_pool, _RANKS),
    *map(_lp_pool, _RANKS),
]
