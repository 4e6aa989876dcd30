"""Convolutions and their transposes. Weights are laid out as in PyTorch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.convolution_classes import DEPTHWISE_LAYERS, convolution_layers, transposed_layers
from opjury.catalog.drawing import Draw
from opjury.catalog.layer_classes import bare, both_ends
from opjury.catalog.layers import (
    CHANNELS_FIRST,
    HALF_PRODUCTS,
    Padding,
    Sizes,
    by_channel,
    cells,
    channels_last,
    draw_kernel,
    draw_lengths,
    draw_padding,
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
    return {
        "x": d.tensor((d.size(1, 2), groups * inputs, *draw_lengths(d, spans(kernel, dilation)))),
        "weight": d.tensor((outputs, inputs, *kernel)),
        "bias": optional(d, (outputs,)),
        "stride": stride,
        "padding": draw_padding(d, (2,) * rank),
        "dilation": dilation,
        "groups": groups,
    }


def draw_transposed(rank: int, d: Draw) -> dict[str, Any]:
    kernel, stride, dilation = draw_kernel(d, rank), draw_steps(d, rank, 3), draw_steps(d, rank, 2)
    groups, inputs, outputs = d.choice(1, 2, 1, 3), d.choice(2, 3, 1), d.choice(3, 2, 1)
    return {
        "x": d.tensor((d.size(1, 2), groups * inputs, *draw_lengths(d, (1,) * rank))),
        "weight": d.tensor((groups * inputs, outputs, *kernel)),
        "bias": optional(d, (groups * outputs,)),
        "stride": stride,
        "padding": draw_padding(d, tuple((span - 1) // 2 for span in spans(kernel, dilation)), same=False),
        "output_padding": tuple(d.integer(0, step - 1) for step in stride),
        "dilation": dilation,
        "groups": groups,
    }


def convolve(
    x: np.ndarray, weight: np.ndarray, bias: Any, stride: Sizes, padding: Padding, dilation: Sizes, groups: int
) -> Any:
    kernel = weight.shape[2:]
    widths = pad_widths(x.shape[2:], spans(kernel, dilation), stride, padding)
    patches = windows(padded(x, widths), kernel, stride, dilation)
    grouped = patches.reshape(len(x), groups, weight.shape[1], -1, patches.shape[-1])
    filters = weight.reshape(groups, -1, weight.shape[1], patches.shape[-1])
    result = np.einsum("ngipk,goik->ngop", grouped, filters).reshape(len(x), -1, *patches.shape[2:-1])
    return result if bias is None else result + per_channel(bias, x.ndim)


def convolve_transposed(x: np.ndarray, weight: np.ndarray, bias: Any, groups: int, **geometry: Sizes) -> Any:
    axes = list(zip(transposed_lengths(x, weight, **geometry), geometry["padding"], strict=True))
    grouped = x.reshape(len(x), groups, len(weight) // groups, -1)
    filters = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
    terms = np.einsum("ngip,giok->kngop", grouped, filters).reshape(filters.shape[-1], len(x), -1, *x.shape[2:])
    full: Any = np.zeros((*terms.shape[1:3], *(length + 2 * width for length, width in axes)), x.dtype)
    places = cells(weight.shape[2:], x.shape[2:], geometry["stride"], geometry["dilation"])
    for term, place in zip(terms, places, strict=True):
        full[place] += term
    result = full[(..., *(slice(width, width + length) for length, width in axes))]
    return result if bias is None else result + per_channel(bias, x.ndim)


def _no_zero_times_infinity(x: np.ndarray, weight: np.ndarray, groups: int = 1, **_: Any) -> Any:
    """A kernel may multiply by zeros, for padding, dilation or other groups, or skip them. Only such values show it."""
    return np.isfinite(weight).all() and not (np.isinf(x) if groups == 1 else ~np.isfinite(x)).any()


def _named_call(dilation_name: str, x: Any, weight: Any, stride: Sizes, padding: Padding, **args: Any) -> Any:
    name = padding_name(padding)
    return arguments(
        channels_last(x),
        filter_last(weight),
        tuple(stride),
        name.lower() if dilation_name == "dilation_rate" else name,
        **{dilation_name: args["dilation"]},
    )


def _channels_last_recipes(tensorflow: str, keras: str, **fields: Any) -> tuple[Recipe, ...]:
    reason = "It takes channels last and padding by name, infers groups, and adds no bias."
    fields = {"assume": {"bias": None}, "when": is_named, "outputs": CHANNELS_FIRST, **fields}
    call = fields.pop("call", _named_call)
    return (
        Recipe(tensorflow, reason, call=partial(call, "dilations"), **fields),
        Recipe(keras, reason, call=partial(call, "dilation_rate"), **fields),
    )


def _lax_call(x: Any, weight: Any, stride: Sizes, padding: Padding, dilation: Sizes, groups: int, **_: Any) -> Any:
    widths = "SAME" if padding == "same" else [(width, width) for width in padding]
    return arguments(x, weight, stride, widths, rhs_dilation=dilation, feature_group_count=groups)


def _mindspore_call(x: Any, weight: Any, bias: Any, padding: Padding, **settings: Any) -> Any:
    mode = {"pad_mode": padding_name(padding).lower()} if is_named(padding) else {"pad_mode": "pad", "padding": padding}
    return arguments(x, weight, bias, **mode, **settings)


def _mlx_recipe(api: str, filters: Callable[[np.ndarray], np.ndarray], **assume: Any) -> Recipe:
    def call(x: Any, weight: Any, bias: Any, groups: int, **geometry: Sizes) -> Any:
        sizes = {name: bare(tuple(each)) for name, each in geometry.items()}
        return arguments(channels_last(x), filters(weight), **sizes, groups=groups)

    reason = "It takes channels last, in its filters too, and padding as widths. It adds no bias."
    return Recipe(api, reason, assume={"bias": None, **assume}, call=call, when=is_explicit, outputs=CHANNELS_FIRST)


def _chainer_call(x: Any, weight: Any, bias: Any, **args: Any) -> Any:
    size = {"outsize": transposed_lengths(x, weight, **args)} if "output_padding" in args else {}
    return arguments(
        x, weight, bias, args["stride"], args["padding"], dilate=args["dilation"], groups=args["groups"], **size
    )


CONVOLUTION = Family("convolution", category="nn", defined=_no_zero_times_infinity, rules=(HALF_PRODUCTS,))


def _convolution(rank: int) -> Operation:
    return CONVOLUTION(
        f"conv{rank}d",
        convolve,
        convolve,
        draw=partial(draw_convolution, rank),
        recipes=(
            *convolution_layers(rank),
            *_channels_last_recipes(f"tensorflow.nn.conv{rank}d tensorflow.nn.convolution", "keras.ops.conv"),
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
            _mlx_recipe(f"mlx.core.conv{rank}d", channels_last),
            Recipe(f"mindspore.ops.conv{rank}d", "`pad_mode` says how to read `padding`.", call=_mindspore_call),
            Recipe(
                f"chainer.functions.convolution_{rank}d",
                "It takes padding as widths, and `dilate` and `groups` by keyword.",
                call=_chainer_call,
                when=is_explicit,
            ),
        ),
    )


def _named_transposed_call(dilation_name: str, x: Any, weight: Any, **args: Any) -> Any:
    operands, stride = (channels_last(x), filter_last(weight)), list(args["stride"])
    if dilation_name == "dilation_rate":
        return arguments(*operands, stride, "valid", args["output_padding"], dilation_rate=args["dilation"])
    shape = [len(x), *transposed_lengths(x, weight, **args), weight.shape[1]]
    return arguments(*operands, shape, stride, "VALID", dilations=list(args["dilation"]))


def _lax_transposed_call(x: Any, weight: Any, stride: Sizes, dilation: Sizes, **args: Any) -> Any:
    axes = zip(spans(weight.shape[2:], dilation), args["padding"], args["output_padding"], strict=True)
    widths = [(span - 1 - width, span - 1 - width + extra) for span, width, extra in axes]
    return arguments(channels_last(x), filter_last(weight), stride, widths, dilation, transpose_kernel=True)


def _transposed(rank: int) -> Operation:
    plain = {"bias": None, "groups": 1}
    return CONVOLUTION(
        f"conv_transpose{rank}d conv{rank}d_transpose",
        convolve_transposed,
        convolve_transposed,
        draw=partial(draw_transposed, rank),
        neutral={"bias": None},
        recipes=(
            *transposed_layers(rank),
            *_channels_last_recipes(
                f"tensorflow.nn.conv{rank}d_transpose",
                "keras.ops.conv_transpose",
                call=_named_transposed_call,
                assume=plain,
            ),
            Recipe(
                "jax.lax.conv_transpose",
                "It takes channels last, and the padding of the equivalent forward convolution.",
                assume=plain,
                call=_lax_transposed_call,
                outputs=CHANNELS_FIRST,
            ),
            _mlx_recipe(f"mlx.core.conv_transpose{rank}d", lambda weight: np.moveaxis(weight, 0, -1), groups=1),
            Recipe(
                "mindspore.ops.conv3d_transpos[e]",
                "It takes both ends' padding, in the mode `pad`.",
                fixed={"pad_mode": "pad"},
                convert={"padding": both_ends},
            ),
            Recipe(
                f"chainer.functions.deconvolution_{rank}d",
                "It takes the output's size in place of `output_padding`.",
                call=_chainer_call,
            ),
        ),
    )


def _named_depthwise_call(dilation_name: str, weight: Any, stride: Sizes, **args: Any) -> Any:
    strides = stride if dilation_name == "dilation_rate" else (1, *stride, 1)
    return _named_call(dilation_name, weight=by_channel(weight, args["groups"]), stride=strides, **args)


DEPTHWISE = CONVOLUTION(
    "depthwise_conv2d",
    convolve,
    convolve,
    draw=partial(draw_convolution, 2, depthwise=True),
    recipes=(
        *DEPTHWISE_LAYERS,
        *_channels_last_recipes(
            "tensorflow.nn.depthwise_conv2d", "keras.ops.depthwise_conv", call=_named_depthwise_call
        ),
        Recipe(
            "tensorflow.*",
            "Its docstring requires a stride of 1 wherever there is dilation.",
            when=lambda stride, dilation, **_: max(stride) == 1 or max(dilation) == 1,
        ),
        Recipe(
            "chainer.functions.depthwise_convolution_2d",
            "Its weight has the multiplier first and then the channel, and it has no dilation.",
            assume={"dilation": (1, 1)},
            when=is_explicit,
            call=lambda x, weight, bias, stride, padding, groups, **_: arguments(
                x, by_channel(weight, groups), bias, stride, padding
            ),
        ),
    ),
)

OPERATIONS = [*map(_convolution, (1, 2, 3)), *map(_transposed, (1, 2, 3)), DEPTHWISE]
