"""Transposed convolutions. Weights are laid out as in PyTorch, with the input channels first."""

import math
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.convolution_classes import transposed_layers
from opjury.catalog.drawing import Draw
from opjury.catalog.families.convolution import (
    CONVOLUTION,
    chainer_call,
    channels_last_recipes,
    general_torch,
    mlx_recipe,
    tensorflow_padding,
)
from opjury.catalog.layer_classes import CHANNELS_LAST, UNBATCHED, both_ends, layer
from opjury.catalog.layers import (
    ACTIVATIONS,
    CHANNELS_FIRST,
    Sizes,
    activated,
    cells,
    channels_last,
    draw_kernel,
    draw_lengths,
    draw_padding,
    draw_steps,
    filter_last,
    optional,
    per_channel,
    spans,
    transposed_lengths,
)
from opjury.catalog.operation import Operation, Recipe, arguments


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


def _spread(
    x: np.ndarray, weight: np.ndarray, groups: int, stride: Sizes, dilation: Sizes, starts: Sizes, lengths: Sizes
) -> Any:
    """Add a scaled kernel for each cell of the input, and keep these lengths of the sum, from `starts` on."""
    count, channels = math.prod(weight.shape[2:]), groups * weight.shape[1]
    grouped = x.reshape(len(x), groups, len(weight) // groups, math.prod(x.shape[2:]))
    filters = weight.reshape(groups, len(weight) // groups, weight.shape[1], count)
    terms = np.einsum("ngip,giok->kngop", grouped, filters).reshape(count, len(x), channels, *x.shape[2:])
    axes = zip(x.shape[2:], stride, spans(weight.shape[2:], dilation), strict=True)
    full: Any = np.zeros((len(x), channels, *(length * step + span for length, step, span in axes)), x.dtype)
    for term, place in zip(terms, cells(weight.shape[2:], x.shape[2:], stride, dilation), strict=True):
        full[place] += term
    return full[(..., *(slice(start, start + length) for start, length in zip(starts, lengths, strict=True)))]


def convolve_transposed(x: np.ndarray, weight: np.ndarray, bias: Any, groups: int, **args: Any) -> Any:
    lengths = tuple(args.get("output_size") or transposed_lengths(x, weight, **args))
    result = _spread(x, weight, groups, args["stride"], args["dilation"], args["padding"], lengths)
    return activated(result if bias is None else result + per_channel(bias, x.ndim), args.get("activation"))


def _output_sizes(x: Any, weight: Any, stride: Sizes, output_padding: Sizes, **args: Any) -> list[list[int]]:
    """Give a size that overrides `output_padding`, from the other end of the range that the stride leaves open."""
    other = tuple(step - 1 - extra for step, extra in zip(stride, output_padding, strict=True))
    return [list(transposed_lengths(x, weight, stride, output_padding=other, **args))]


def _tensorflow_image_call(x: Any, weight: Any, **args: Any) -> Any:
    shape = [len(x), *transposed_lengths(x, weight, **args), weight.shape[1]]
    geometry = list(args["stride"]), tensorflow_padding(args["padding"])
    return arguments(channels_last(x), filter_last(weight), shape, *geometry, dilations=list(args["dilation"]))


_TENSORFLOW_IMAGES = Recipe(
    "tensorflow.nn.conv2d_transpose",
    "It takes channels last, the output's shape, and padding by name or for both ends. It has no groups or bias.",
    assume={"bias": None, "groups": 1},
    call=_tensorflow_image_call,
    outputs=CHANNELS_FIRST,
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
    tensorflow, keras = channels_last_recipes(
        f"tensorflow.nn.conv{rank}d_transpose", "keras.ops.conv_transpose", call=_named_transposed_call, assume=plain
    )
    return CONVOLUTION(
        f"conv_transpose{rank}d conv{rank}d_transpose",
        convolve_transposed,
        convolve_transposed,
        draw=partial(draw_transposed, rank),
        options={**ACTIVATIONS, **UNBATCHED, "output_size": _output_sizes},
        neutral={"bias": None},
        recipes=(
            *transposed_layers(rank),
            _TENSORFLOW_IMAGES if rank == 2 else tensorflow,
            keras,
            general_torch(transposed=True),
            Recipe(
                "paddle.nn.functional.*",
                "It takes either `output_padding` or `output_size`.",
                convert={
                    "output_padding": lambda output_padding, output_size=(), **_: 0 if output_size else output_padding
                },
            ),
            Recipe(
                "jax.lax.conv_transpose",
                "It takes channels last, and the padding of the equivalent forward convolution.",
                assume=plain,
                call=_lax_transposed_call,
                outputs=CHANNELS_FIRST,
            ),
            mlx_recipe(f"mlx.core.conv_transpose{rank}d", lambda weight: np.moveaxis(weight, 0, -1), groups=1),
            Recipe(
                "mindspore.ops.conv3d_transpos[e]",
                "It takes both ends' padding, in the mode `pad`.",
                fixed={"pad_mode": "pad"},
                convert={"padding": both_ends},
            ),
            Recipe(
                f"chainer.functions.deconvolution_{rank}d chainer.functions.deconvolution_nd",
                "It takes the output's size in place of `output_padding`.",
                call=chainer_call,
            ),
        ),
    )


def draw_named(d: Draw) -> dict[str, Any]:
    rank, inputs, outputs = d.choice(2, 1, 3), d.choice(2, 3, 1), d.choice(3, 2, 1)
    kernel, dilation = draw_kernel(d, rank), d.choice(1, 1, 1, 2)
    return {
        "x": d.tensor((d.size(1, 2), inputs, *draw_lengths(d, (1,) * rank))),
        "weight": d.tensor((inputs, outputs, *kernel)),
        "stride": tuple(d.choice(2, 3, 1) if dilation == 1 else 1 for _ in range(rank)),
        "padding": d.choice("same", "same", "valid"),
        "dilation": (dilation,) * rank,
    }


def _named_lengths(x: np.ndarray, weight: np.ndarray, stride: Sizes, padding: str, dilation: Sizes) -> Sizes:
    axes = zip(x.shape[2:], stride, spans(weight.shape[2:], dilation), strict=True)
    return tuple(length * step + (max(span - step, 0) if padding == "valid" else 0) for length, step, span in axes)


def convolve_named(x: np.ndarray, weight: np.ndarray, stride: Sizes, padding: str, dilation: Sizes) -> Any:
    """Transpose the convolution that has this named padding, taking its input to be a whole number of strides long."""
    axes = zip(stride, spans(weight.shape[2:], dilation), strict=True)
    starts = tuple(max(span - step, 0) // 2 if padding == "same" else 0 for step, span in axes)
    return _spread(x, weight, 1, stride, dilation, starts, _named_lengths(x, weight, stride, padding, dilation))


def _named_tensorflow(x: Any, weight: Any, stride: Sizes, padding: str, dilation: Sizes) -> Any:
    shape = [len(x), *_named_lengths(x, weight, stride, padding, dilation), weight.shape[1]]
    operands = channels_last(x), filter_last(weight)
    return arguments(*operands, shape, list(stride), padding.upper(), dilations=list(dilation))


def _named_keras_layer(rank: int) -> Recipe:
    return layer(
        f"keras.layers.Conv{rank}DTranspose",
        lambda x, weight, stride, padding, dilation: arguments(
            weight.shape[1], weight.shape[2:], stride, padding, dilation_rate=dilation, use_bias=False
        ),
        {"kernel": lambda weight, **_: filter_last(weight)},
        layout=CHANNELS_LAST,
        when=lambda x, **_: x.ndim == rank + 2,
    )


_BY_NAME = "It takes channels last, and padding by name."
_NAMED = CONVOLUTION(
    "conv_transpose_named_padding",
    convolve_named,
    convolve_named,
    draw=draw_named,
    same_kernel_as="conv_transpose2d",
    recipes=(
        *map(_named_keras_layer, (1, 2)),
        Recipe("tensorflow.nn.conv_transpose", _BY_NAME, call=_named_tensorflow, outputs=CHANNELS_FIRST),
        Recipe(
            "keras.ops.conv_transpose",
            _BY_NAME,
            call=lambda x, weight, stride, padding, dilation: arguments(
                channels_last(x), filter_last(weight), stride, padding, dilation_rate=dilation
            ),
            outputs=CHANNELS_FIRST,
        ),
        Recipe(
            "jax.lax.conv_transpose",
            _BY_NAME,
            call=lambda x, weight, stride, padding, dilation: arguments(
                channels_last(x), filter_last(weight), stride, padding.upper(), dilation, transpose_kernel=True
            ),
            outputs=CHANNELS_FIRST,
        ),
    ),
)

OPERATIONS = [*map(_transposed, (1, 2, 3)), _NAMED]
