"""Convolutions. Weights are laid out as in PyTorch."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.convolution_classes import PADDLE_UNEVEN, convolution_layers, depthwise_layers
from opjury.catalog.copying import pad_by_mode
from opjury.catalog.drawing import Draw, Slot
from opjury.catalog.layer_classes import UNBATCHED, bare
from opjury.catalog.layers import (
    ACTIVATIONS,
    CHANNELS_FIRST,
    HALF_PRODUCTS,
    Padding,
    Sizes,
    activated,
    by_channel,
    channels_last,
    draw_kernel,
    draw_lengths,
    draw_padding,
    draw_shortened,
    draw_steps,
    filter_last,
    is_explicit,
    is_named,
    optional,
    pad_widths,
    padded,
    padding_name,
    per_channel,
    same_at_unit_stride,
    spans,
    transposed_lengths,
    windows,
)
from opjury.catalog.operation import Family, Operation, Recipe, arguments


def draw_convolution(rank: int, d: Draw, depthwise: bool = False) -> dict[str, Any]:
    kernel, stride, dilation = draw_kernel(d, rank), draw_steps(d, rank, 3), draw_steps(d, rank, 2)
    groups = d.choice(2, 3, 1, 9) if depthwise else d.choice(1, 2, 1, 3)
    inputs = 1 if depthwise else d.choice(2, 3, 1, *((9,) if rank == 1 else ()))
    outputs = groups * d.choice(3, 2, 1)
    span = spans(kernel, dilation)
    batch, lengths, bias = d.size(1, 2), draw_lengths(d, span), optional(d, (outputs,))
    padding = draw_padding(d, (2,) * rank)
    return {
        "x": d.tensor((batch, groups * inputs, *draw_shortened(d, lengths, span, padding))),
        "weight": d.tensor((outputs, inputs, *kernel)),
        "bias": bias,
        "stride": stride,
        "padding": padding,
        "dilation": dilation,
        "groups": groups,
    }


_PADDING_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _extended(x: np.ndarray, span: Sizes, stride: Sizes, padding: Padding, **options: Any) -> np.ndarray:
    """Return what the kernel slides over: the input with the gaps and the padding that the options ask for."""
    if gaps := options.get("lhs_dilation"):
        spread: Any = np.zeros((*x.shape[:2], *spans(x.shape[2:], gaps)), x.dtype)
        spread[(..., *(slice(None, None, gap) for gap in gaps))] = x
        x = spread
    widths = options.get("uneven_padding") or pad_widths(x.shape[2:], span, stride, padding)
    if "causal_padding" in options:
        widths = [(span[0] - 1, 0)]
    mode = _PADDING_MODES[options.get("padding_mode", "zeros")]
    x = pad_by_mode(x, [(0, 0), (0, 0), *widths], mode)
    return padded(x, [(0, step - 1) for step in stride]) if options.get("cover_all") else x


def convolve(
    x: np.ndarray,
    weight: np.ndarray,
    bias: Any,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    groups: int,
    **options: Any,
) -> Any:
    if parts := options.get("batch_group_count"):  # each part of the batch meets its own part of the filters
        x, groups = np.concatenate(np.split(x, parts), 1), parts
    kernel = weight.shape[2:]
    patches = windows(_extended(x, spans(kernel, dilation), stride, padding, **options), kernel, stride, dilation)
    lengths = patches.shape[2:-1]
    grouped = patches.reshape(len(x), groups, weight.shape[1], math.prod(lengths), patches.shape[-1])
    filters = weight.reshape(groups, -1, weight.shape[1], patches.shape[-1])
    result = np.einsum("ngipk,goik->ngop", grouped, filters).reshape(len(x), len(weight), *lengths)
    return activated(result if bias is None else result + per_channel(bias, x.ndim), options.get("activation"))


def _padding_modes(x: Slot, weight: Slot, stride: Sizes, padding: Padding, dilation: Sizes, **_: Any) -> list[str]:
    """List the modes for padding that is narrower than the input, which is all that one reflection can fill."""
    widths = list(map(max, pad_widths(x.shape[2:], spans(weight.shape[2:], dilation), stride, padding)))
    fits = all(width < length for width, length in zip(widths, x.shape[2:], strict=True))
    return list(_PADDING_MODES)[1:] if fits and any(widths) else []


def _uneven_paddings(padding: Padding, **_: Any) -> list[Any]:
    """List widths that differ between the two ends of an axis. They stand in for padding that is zero."""
    choices = (((0, 1), (2, 0), (1, 2)), ((2, 1), (0, 1), (1, 0)))
    return [] if any(padding) else [each[: len(padding)] for each in choices]


def _batch_groups(x: Slot, weight: Slot, groups: int, **_: Any) -> Sizes:
    return (2,) if groups == 1 and x.shape[0] == 2 and weight.shape[0] % 2 == 0 else ()


_OPTIONS = {
    **ACTIVATIONS,
    **UNBATCHED,
    "padding_mode": _padding_modes,
    "uneven_padding": _uneven_paddings,
    "causal_padding": lambda padding, **_: ("causal",) if padding == (0,) else (),
    "lhs_dilation": lambda padding, **_: () if padding == "same" else ((2, 3, 1)[: len(padding)],),
    "batch_group_count": _batch_groups,
    "cover_all": (True,),
}


def _no_zero_times_infinity(x: np.ndarray, weight: np.ndarray, groups: int = 1, **args: Any) -> Any:
    """A kernel may multiply by zeros, for padding, dilation or other groups, or skip them. Only such values show it."""
    is_plain = groups == 1 and not args.keys() & {"batch_group_count", "activation"}
    return np.isfinite(weight).all() and not (np.isinf(x) if is_plain else ~np.isfinite(x)).any()


def _named_call(dilation_name: str, x: Any, weight: Any, stride: Sizes, padding: Padding, **args: Any) -> Any:
    name = padding_name(padding)
    return arguments(
        channels_last(x),
        filter_last(weight),
        tuple(stride),
        name.lower() if dilation_name == "dilation_rate" else name,
        **{dilation_name: args["dilation"]},
    )


def channels_last_recipes(tensorflow: str, keras: str, **fields: Any) -> tuple[Recipe, ...]:
    reason = "It takes channels last and padding by name, infers groups, and adds no bias."
    fields = {"assume": {"bias": None}, "when": is_named, "outputs": CHANNELS_FIRST, **fields}
    call = fields.pop("call", _named_call)
    return (
        Recipe(tensorflow, reason, call=partial(call, "dilations"), **fields),
        Recipe(keras, reason, call=partial(call, "dilation_rate"), **fields),
    )


def _lax_widths(padding: Padding, uneven_padding: Any = ()) -> Any:
    return "SAME" if padding == "same" else list(uneven_padding) or [(width, width) for width in padding]


def _lax_call(
    x: Any, weight: Any, stride: Sizes, padding: Padding, groups: int, uneven_padding: Any = (), **args: Any
) -> Any:
    widths = _lax_widths(padding, uneven_padding)
    return arguments(x, weight, stride, widths, rhs_dilation=args["dilation"], feature_group_count=groups)


def tensorflow_padding(padding: Padding, uneven_padding: Any = ()) -> Any:
    """Return padding as TensorFlow takes it for images: by name if it has one, and else for both ends of every axis."""
    if is_named(padding) and not uneven_padding:
        return padding_name(padding)
    return [[0, 0], *map(list, _lax_widths(padding, uneven_padding)), [0, 0]]


def _tensorflow_image_call(
    x: Any, weight: Any, stride: Sizes, padding: Padding, dilation: Sizes, uneven_padding: Any = (), **_: Any
) -> Any:
    widths = tensorflow_padding(padding, uneven_padding)
    return arguments(channels_last(x), filter_last(weight), stride, widths, dilations=dilation)


_TENSORFLOW_IMAGES = (
    Recipe(
        "tensorflow.nn.conv2d",
        "It takes channels last and padding by name or for both ends, infers groups, and adds no bias.",
        assume={"bias": None},
        call=_tensorflow_image_call,
        outputs=CHANNELS_FIRST,
    ),
    Recipe(
        "tensorflow.nn.atrous_conv2d",
        "It takes channels last, padding by name and one dilation for both axes. It has no stride, groups or bias.",
        assume={"bias": None, "stride": (1, 1), "groups": 1},
        call=lambda x, weight, padding, dilation, **_: arguments(
            channels_last(x), filter_last(weight), dilation[0], padding_name(padding)
        ),
        when=lambda padding, dilation, **_: is_named(padding) and len(set(dilation)) == 1,
        outputs=CHANNELS_FIRST,
    ),
)


def stride_or_dilation(apis: str) -> Recipe:
    return Recipe(
        apis,
        "Its docstring requires a stride of 1 wherever there is dilation.",
        when=lambda stride, dilation, **_: max(stride) == 1 or max(dilation) == 1,
    )


def general_torch(transposed: bool) -> Recipe:
    def call(x: Any, weight: Any, bias: Any, stride: Sizes, padding: Sizes, dilation: Sizes, **args: Any) -> Any:
        extra = args.get("output_padding", (0,) * len(stride))
        return arguments(x, weight, bias, stride, padding, dilation, transposed, extra, args["groups"])

    return Recipe("torch.convolution", "It serves every rank and both directions.", call=call, when=is_explicit)


def _mindspore_call(x: Any, weight: Any, bias: Any, padding: Padding, **settings: Any) -> Any:
    mode = {"pad_mode": padding_name(padding).lower()} if is_named(padding) else {"pad_mode": "pad", "padding": padding}
    return arguments(x, weight, bias, **mode, **settings)


def mlx_recipe(api: str, filters: Callable[[np.ndarray], np.ndarray], **assume: Any) -> Recipe:
    def call(x: Any, weight: Any, bias: Any, groups: int, **geometry: Sizes) -> Any:
        sizes = {name: bare(tuple(each)) for name, each in geometry.items()}
        return arguments(channels_last(x), filters(weight), **sizes, groups=groups)

    reason = "It takes channels last, in its filters too, and padding as widths. It adds no bias."
    return Recipe(api, reason, assume={"bias": None, **assume}, call=call, when=is_explicit, outputs=CHANNELS_FIRST)


def chainer_call(x: Any, weight: Any, bias: Any, **args: Any) -> Any:
    size = {"outsize": transposed_lengths(x, weight, **args)} if "output_padding" in args else {}
    return arguments(
        x, weight, bias, args["stride"], args["padding"], dilate=args["dilation"], groups=args["groups"], **size
    )


CONVOLUTION = Family("convolution", category="nn", defined=_no_zero_times_infinity, rules=(HALF_PRODUCTS,))


def _convolution(rank: int) -> Operation:
    own_rank = "" if rank == 2 else f"tensorflow.nn.conv{rank}d"
    return CONVOLUTION(
        f"conv{rank}d",
        convolve,
        convolve,
        draw=partial(draw_convolution, rank),
        options=_OPTIONS,
        recipes=(
            *convolution_layers(rank),
            *channels_last_recipes(f"tensorflow.nn.convolution {own_rank}", "keras.ops.conv"),
            *(_TENSORFLOW_IMAGES if rank == 2 else ()),
            stride_or_dilation("tensorflow.nn.convolution"),
            general_torch(transposed=False),
            Recipe("paddle.nn.functional.*", "Its padding may list both ends of each axis.", **PADDLE_UNEVEN),
            Recipe(
                "jax.lax.conv",
                "It takes padding by name, and has no dilation, groups or bias.",
                assume={"bias": None, "dilation": (1,) * rank, "groups": 1},
                call=lambda x, weight, stride, padding, **_: arguments(x, weight, stride, padding_name(padding)),
                when=is_named,
            ),
            Recipe(
                "tensorflow.nn.conv3[d]",
                "It takes a stride and a dilation for every axis.",
                call=lambda stride, dilation, **args: _named_call(
                    "dilations", stride=(1, *stride, 1), dilation=(1, *dilation, 1), **args
                ),
            ),
            Recipe(
                "jax.lax.conv_general_dilated",
                "It takes both ends' padding, and adds no bias.",
                assume={"bias": None},
                call=_lax_call,
            ),
            Recipe(
                "torch.* mindspore.mint.*",
                "It pads to the same size only at stride 1.",
                when=same_at_unit_stride,
            ),
            mlx_recipe(f"mlx.core.conv{rank}d", channels_last),
            Recipe(f"mindspore.ops.conv{rank}d", "`pad_mode` says how to read `padding`.", call=_mindspore_call),
            Recipe(
                f"chainer.functions.convolution_{rank}d chainer.functions.convolution_nd",
                "It takes padding as widths, and `dilate` and `groups` by keyword.",
                call=chainer_call,
                when=is_explicit,
            ),
        ),
    )


def _named_depthwise_call(dilation_name: str, weight: Any, stride: Sizes, **args: Any) -> Any:
    strides = stride if dilation_name == "dilation_rate" else (1, *stride, 1)
    return _named_call(dilation_name, weight=by_channel(weight, args["groups"]), stride=strides, **args)


_CHAINER_DEPTHWISE = Recipe(
    "chainer.functions.depthwise_convolution_2d",
    "Its weight has the multiplier first and then the channel, and it has no dilation.",
    assume={"dilation": (1, 1)},
    when=is_explicit,
    call=lambda x, weight, bias, stride, padding, groups, **_: arguments(
        x, by_channel(weight, groups), bias, stride, padding
    ),
)


def _depthwise(rank: int) -> Operation:
    tensorflow, keras = channels_last_recipes(
        "tensorflow.nn.depthwise_conv2d", "keras.ops.depthwise_conv", call=_named_depthwise_call
    )
    for_images = (tensorflow, stride_or_dilation("tensorflow.*"), _CHAINER_DEPTHWISE) if rank == 2 else ()
    return CONVOLUTION(
        f"depthwise_conv{rank}d",
        convolve,
        convolve,
        draw=partial(draw_convolution, rank, depthwise=True),
        options=ACTIVATIONS,
        recipes=(*depthwise_layers(rank), keras, *for_images),
    )


OPERATIONS = [*map(_convolution, (1, 2, 3)), *map(_depthwise, (1, 2))]
