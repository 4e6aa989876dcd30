"""The rearrangements of image patches and channels that go with convolutions."""

import math
from typing import Any

import numpy as np

from opjury.catalog.drawing import Draw
from opjury.catalog.layers import (
    CHANNELS_FIRST,
    Sizes,
    cells,
    channels_last,
    draw_kernel,
    draw_lengths,
    draw_padding,
    draw_steps,
    padded,
    spans,
    windows,
)
from opjury.catalog.operation import Family, Recipe, different


def _draw_patches(d: Draw) -> tuple[Sizes, dict[str, Any]]:
    kernel, stride, dilation = draw_kernel(d, 2), draw_steps(d, 2, 3), draw_steps(d, 2, 2)
    padding = draw_padding(d, (2, 2), same=False)
    geometry = {"kernel_size": kernel, "stride": stride, "padding": padding, "dilation": dilation}
    return draw_lengths(d, spans(kernel, dilation)), geometry


def _counts(lengths: Sizes, kernel_size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes) -> Sizes:
    axes = zip(lengths, padding, spans(kernel_size, dilation), stride, strict=True)
    return tuple((length + 2 * width - span) // step + 1 for length, width, span, step in axes)


def draw_unfold(d: Draw) -> dict[str, Any]:
    lengths, geometry = _draw_patches(d)
    return {"x": d.tensor((d.size(1, 2), d.size(1, 3), *lengths)), **geometry}


def unfold(x: np.ndarray, kernel_size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes) -> Any:
    if not x.shape[1]:
        raise ValueError("only the batch may be empty")
    patches = windows(padded(x, [(width, width) for width in padding]), kernel_size, stride, dilation)
    return np.moveaxis(patches, -1, 2).reshape(len(x), x.shape[1] * patches.shape[-1], math.prod(patches.shape[2:-1]))


def draw_fold(d: Draw) -> dict[str, Any]:
    lengths, geometry = _draw_patches(d)
    shape = (d.size(1, 2), d.size(1, 2) * math.prod(geometry["kernel_size"]), math.prod(_counts(lengths, **geometry)))
    return {"x": d.tensor(shape), "output_size": lengths, **geometry}


def fold(x: np.ndarray, output_size: Sizes, kernel_size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes) -> Any:
    if not x.shape[1]:
        raise ValueError("only the batch may be empty")
    counts = _counts(output_size, kernel_size, stride, padding, dilation)
    patches = x.reshape(len(x), -1, math.prod(kernel_size), *counts)
    (height, width), (top, left) = output_size, padding
    full = np.zeros((*patches.shape[:2], height + 2 * top, width + 2 * left), x.dtype)
    for cell, place in enumerate(cells(kernel_size, counts, stride, dilation)):
        full[place] += patches[:, :, cell]
    return full[..., top : top + height, left : left + width]


def draw_deep(d: Draw) -> dict[str, Any]:
    factor = d.choice(2, 3)
    return {"x": d.tensor((d.size(1, 2), d.size(1, 3) * factor**2, d.size(1, 4), d.size(1, 4))), "factor": factor}


def draw_wide(d: Draw) -> dict[str, Any]:
    factor = d.choice(2, 3)
    shape = (d.size(1, 2), d.size(1, 3), d.size(1, 4) * factor, d.size(1, 4) * factor)
    return {"x": d.tensor(shape), "factor": factor}


def draw_channel_groups(d: Draw) -> dict[str, Any]:
    groups = d.choice(2, 3, 1)
    return {"x": d.tensor((d.size(1, 2), groups * d.size(1, 4), d.size(1, 4), d.size(1, 4))), "groups": groups}


def channel_shuffle(x: np.ndarray, groups: int) -> Any:
    return x.reshape(len(x), groups, -1, *x.shape[2:]).swapaxes(1, 2).reshape(x.shape)


def pixel_shuffle(x: np.ndarray, factor: int) -> Any:
    batch, _, height, width = x.shape
    blocks = x.reshape(batch, -1, factor, factor, height, width)
    return blocks.transpose(0, 1, 4, 2, 5, 3).reshape(batch, -1, height * factor, width * factor)


def pixel_unshuffle(x: np.ndarray, factor: int) -> Any:
    batch, height, width = len(x), x.shape[2] // factor, x.shape[3] // factor
    blocks = x.reshape(batch, -1, height, factor, width, factor)
    return blocks.transpose(0, 1, 3, 5, 2, 4).reshape(batch, -1, height, width)


LAYER = Family("convolution", category="nn")
PATCHES = LAYER.but(
    spellings={"kernel_size": "kernel_sizes", "output_size": "output_sizes"},
    recipes=(
        Recipe(
            "paddle.*",
            "It takes lists.",
            convert={
                name: lambda name=name, **args: list(args[name])
                for name in ("kernel_size", "stride", "padding", "dilation")
            },
        ),
    ),
)
COPY = LAYER.but(
    accuracy="exact", nonfinite="specified", spellings={"factor": "upscale_factor downscale_factor block_size r"}
)
_CHANNELS_LAST = Recipe(
    "tensorflow.* keras.*", "It takes channels last.", convert={"x": channels_last}, outputs=CHANNELS_FIRST
)


def _not_random(name: str) -> tuple[Recipe, ...]:
    functions = ("torch", "paddle.nn.functional", "mindspore.ops", "mindspore.mint.nn.functional")
    classes = ("torch.nn", "paddle.nn", "mindspore.nn", "mindspore.mint.nn")
    camel = name.title().replace("_", "")
    apis = " ".join([*(f"{each}.{name}" for each in functions), *(f"{each}.{camel}" for each in classes)])
    return (Recipe(apis, "It is a fixed rearrangement, although its name suggests a random one."),)


OPERATIONS = [
    PATCHES(
        "im2col unfold",
        unfold,
        draw=draw_unfold,
        accuracy="exact",
        nonfinite="specified",
        recipes=(
            different("paddle.unfold *.Tensor.unfold", "It slides a window along one axis."),
            different("mindspore.nn.Unfold", "It keeps the windows' grid, and orders each one's cells by place first."),
            Recipe(
                "chainer.*",
                "It keeps the windows' rows and columns apart.",
                outputs="[out[0].reshape(*out[0].shape[:2], -1)]",
            ),
        ),
    ),
    PATCHES(
        "fold",
        fold,
        fold,
        draw=draw_fold,
        recipes=(
            Recipe(
                "keras.*",
                "It traces a graph on every call, which is affordable only for small kernels in one dtype.",
                when=lambda x, kernel_size, **_: math.prod(kernel_size) <= 6 and x.dtype == "float32",
                slow=True,
            ),
            Recipe(
                "mindspore.ops.fold",
                "It takes the output's size as a tensor.",
                convert={"output_size": lambda output_size, **_: np.array(output_size, "int32")},
            ),
        ),
    ),
    COPY("pixel_shuffle", pixel_shuffle, draw=draw_deep, recipes=_not_random("pixel_shuffle")),
    COPY("pixel_unshuffle", pixel_unshuffle, draw=draw_wide, recipes=_not_random("pixel_unshuffle")),
    COPY("channel_shuffle", channel_shuffle, draw=draw_channel_groups, recipes=_not_random("channel_shuffle")),
    # These two have the place in the block as the major part of the channel index; pixel_shuffle has it as the minor.
    COPY(
        "depth_to_space depth2space",
        lambda x, factor: pixel_shuffle(channel_shuffle(x, factor**2), factor),
        draw=draw_deep,
        recipes=(_CHANNELS_LAST,),
    ),
    COPY(
        "space_to_depth space2depth",
        lambda x, factor: channel_shuffle(pixel_unshuffle(x, factor), x.shape[1]),
        draw=draw_wide,
        recipes=(_CHANNELS_LAST,),
    ),
]
