"""Recipes that build each library's convolution layers. The catalog's weights are laid out as in PyTorch.

A `Recipe` (`operation.py`) says how to call an API, and `layer` (`layer_classes.py`) makes one for a layer class. Each
function named after a library maps an input's arguments to those of that library's constructor.
"""

from typing import Any

import numpy as np

from opjury.catalog.layer_classes import (
    CHANNELS_LAST,
    WEIGHT_AND_BIAS,
    Weights,
    also_unbatched,
    bare,
    both_ends,
    layer,
    link,
    paddle_attribute,
)
from opjury.catalog.layers import (
    Padding,
    Sizes,
    by_channel,
    filter_last,
    is_explicit,
    is_named,
    padding_name,
    same_at_unit_stride,
    transposed_lengths,
)
from opjury.catalog.operation import Recipe, arguments

_KERAS_WEIGHTS: Weights = {"kernel": lambda weight, **_: filter_last(weight), "bias": "bias"}
# MindSpore holds a one-dimensional kernel as a two-dimensional one of height 1.
_MINDSPORE_WEIGHTS: Weights = {
    "weight": lambda weight, **_: weight[:, :, None] if weight.ndim == 3 else weight,
    "bias": "bias",
}


def _sizes(x: np.ndarray, weight: np.ndarray, groups: int, output_padding: Sizes = (), **_: Any) -> tuple[Any, ...]:
    """Return input channels, output channels and kernel size. Only a transposed convolution has `output_padding`."""
    return x.shape[1], weight.shape[1] * groups if output_padding else len(weight), weight.shape[2:]


def _geometry(x: np.ndarray, weight: np.ndarray, bias: Any, **geometry: Any) -> dict[str, Any]:
    """Return the arguments that are not tensors, such as `stride` and `padding`."""
    return geometry


def _torch(**args: Any) -> Any:
    return arguments(*_sizes(**args), **_geometry(**args), bias=args["bias"] is not None)


def _is_uniform(padding: Padding) -> bool:
    return not isinstance(padding, str) and len(set(padding)) == 1


def _paddle(padding: Padding, **args: Any) -> Any:
    width = padding[0] if _is_uniform(padding) else padding
    return arguments(*_sizes(**args), **_geometry(**args), padding=width, bias_attr=paddle_attribute(args["bias"]))


def _paddle_transposed(output_padding: Sizes, **args: Any) -> Any:
    """Only a plain 0 counts as no `output_padding` beside an `output_size`."""
    positional, keywords = _paddle(output_padding=output_padding, **args)
    return positional, keywords | ({} if any(output_padding) else {"output_padding": 0})


def _has_one_size(output_padding: Sizes, output_size: Sizes = (), **_: Any) -> bool:
    return not (output_size and any(output_padding))


def _suits_paddle(padding: Padding, padding_mode: str = "zeros", **_: Any) -> bool:
    """Say whether Paddle takes these settings. It pads with anything but zeros only by one width for all axes."""
    return padding_mode == "zeros" or _is_uniform(padding)


# The recipe fields for Paddle, whose `padding` may also be a flat list with both ends of each axis.
PADDLE_UNEVEN: dict[str, Any] = {
    "rename": {"uneven_padding": "padding"},
    "convert": {"uneven_padding": lambda uneven_padding, **_: [width for ends in uneven_padding for width in ends]},
}
_CAUSAL: dict[str, Any] = {"rename": {"causal_padding": "padding"}}


def _mindspore(padding: Padding, **args: Any) -> Any:
    inputs, outputs, kernel = _sizes(**args)
    extra = {"output_padding": args["output_padding"]} if any(args.get("output_padding", ())) else {}
    if isinstance(padding, str) or (is_named(padding) and "output_padding" not in args):
        mode: dict[str, Any] = {"pad_mode": padding_name(padding).lower()}
    else:
        mode = {"pad_mode": "pad", "padding": padding[0] if len(padding) == 1 else both_ends(padding)}
    settings = {"dilation": bare(args["dilation"]), "group": args["groups"], "has_bias": args["bias"] is not None}
    return arguments(inputs, outputs, bare(kernel), bare(args["stride"]), **mode, **settings, **extra)


def _keras_settings(stride: Sizes, padding: Padding, dilation: Sizes, bias: Any, **_: Any) -> dict[str, Any]:
    name = padding_name(padding).lower()
    return {"strides": stride, "padding": name, "dilation_rate": dilation, "use_bias": bias is not None}


def _keras(**args: Any) -> Any:
    own = "output_padding" if "output_padding" in args else "groups"
    # Keras is not told the number of input channels.
    return arguments(*_sizes(**args)[1:], **_keras_settings(**args), **{own: args[own]})


def _suits_keras(stride: Sizes, padding: Padding, dilation: Sizes, **_: Any) -> bool:
    """Say whether Keras takes these settings. Its layers refuse a stride together with a dilation."""
    return is_named(padding) and (max(stride) == 1 or max(dilation) == 1)


def _chainer_weights(weight: np.ndarray, bias: Any, **_: Any) -> dict[str, Any]:
    return {"initialW": weight, **({"nobias": True} if bias is None else {"initial_bias": bias})}


def _chainer(**args: Any) -> Any:
    size = {"outsize": transposed_lengths(**args)} if "output_padding" in args else {}
    settings = {"dilate": args["dilation"], "groups": args["groups"], **size, **_chainer_weights(**args)}
    return arguments(*_sizes(**args), args["stride"], args["padding"], **settings)


def convolution_layers(rank: int) -> tuple[Recipe, ...]:
    return (
        also_unbatched(layer(f"torch.nn.Conv{rank}d", _torch, WEIGHT_AND_BIAS, when=same_at_unit_stride)),
        layer(f"mindspore.mint.nn.Conv{rank}d", _torch, WEIGHT_AND_BIAS, when=same_at_unit_stride),
        layer(f"paddle.nn.Conv{rank}D", _paddle, WEIGHT_AND_BIAS, when=_suits_paddle, **PADDLE_UNEVEN),
        layer(f"mindspore.nn.Conv{rank}d", _mindspore, _MINDSPORE_WEIGHTS),
        layer(f"keras.layers.Conv{rank}D", _keras, _KERAS_WEIGHTS, layout=CHANNELS_LAST, when=_suits_keras, **_CAUSAL),
        link(f"chainer.links.Convolution{rank}D", _chainer, when=is_explicit),
    )


def transposed_layers(rank: int) -> tuple[Recipe, ...]:
    # Below three dimensions MindSpore has no `output_padding`, or documents it as a padding of the finished output.
    unpadded = {"output_padding": (0,) * rank} if rank < 3 else {}
    return (
        also_unbatched(layer(f"torch.nn.ConvTranspose{rank}d", _torch, WEIGHT_AND_BIAS)),
        layer(f"mindspore.mint.nn.ConvTranspose{rank}d", _torch, WEIGHT_AND_BIAS),
        layer(f"paddle.nn.Conv{rank}DTranspose", _paddle_transposed, WEIGHT_AND_BIAS, when=_has_one_size),
        layer(f"mindspore.nn.Conv{rank}dTranspose", _mindspore, _MINDSPORE_WEIGHTS, assume=unpadded),
        layer(
            f"keras.layers.Conv{rank}DTranspose",
            _keras,
            _KERAS_WEIGHTS,
            layout=CHANNELS_LAST,
            when=_suits_keras,
            assume={"groups": 1},
        ),
        link(f"chainer.links.Deconvolution{rank}D", _chainer),
    )


def _keras_depthwise(weight: np.ndarray, groups: int, **args: Any) -> Any:
    return arguments(weight.shape[2:], depth_multiplier=len(weight) // groups, **_keras_settings(**args))


def _chainer_depthwise(weight: np.ndarray, bias: Any, stride: Sizes, padding: Sizes, groups: int, **_: Any) -> Any:
    weights = _chainer_weights(by_channel(weight, groups), bias)
    return arguments(groups, len(weight) // groups, weight.shape[2:], stride, padding, **weights)


def depthwise_layers(rank: int) -> tuple[Recipe, ...]:
    keras = layer(
        f"keras.layers.DepthwiseConv{rank}D",
        _keras_depthwise,
        {"kernel": lambda weight, groups, **_: filter_last(by_channel(weight, groups)), "bias": "bias"},
        layout=CHANNELS_LAST,
        when=_suits_keras,
    )
    chainer = link(
        "chainer.links.DepthwiseConvolution2D", _chainer_depthwise, assume={"dilation": (1, 1)}, when=is_explicit
    )
    return (keras, chainer) if rank == 2 else (keras,)
