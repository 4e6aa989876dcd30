"""Rearranging images: crops, patches, fractional pooling and unpooling. Also morphology and separable convolution."""

import math
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.drawing import Draw, indices
from opjury.catalog.families.convolution import convolve
from opjury.catalog.images import PLANES_FIRST, UNBATCHED, of_images, pixels
from opjury.catalog.layers import (
    CHANNELS_FIRST,
    HALF_PRODUCTS,
    Sizes,
    channels_last,
    draw_kernel,
    draw_lengths,
    draw_steps,
    pad_widths,
    padded,
    spans,
    windows,
)
from opjury.catalog.operation import Family, Operation, Recipe, arguments, step
from opjury.oracles.dtypes import FLOATS, WIDE_FLOATS


def _draw_images(d: Draw, lengths: Sizes) -> dict[str, Any]:
    return {"x": d.tensor((d.choice(1, 2), d.size(1, 3), *lengths))}


def _draw_box(d: Draw, cropping: bool) -> dict[str, Any]:
    inner, corner = (d.size(1, 5), d.size(1, 5)), (d.choice(1, 0, 2), d.choice(2, 0, 1))
    outer = tuple(length + before + d.integer(0, 2) for length, before in zip(inner, corner, strict=True))
    return _draw_images(d, outer if cropping else inner) | {"corner": corner, "size": inner if cropping else outer}


def _crop(x: np.ndarray, corner: Sizes, size: Sizes, **_: Any) -> np.ndarray:
    return x[..., corner[0] : corner[0] + size[0], corner[1] : corner[1] + size[1]]


def _pad(x: np.ndarray, corner: Sizes, size: Sizes, **_: Any) -> np.ndarray:
    return padded(x, [(at, total - at - n) for at, total, n in zip(corner, size, x.shape[2:], strict=True)])


def _keras_box(x: np.ndarray, corner: Sizes, size: Sizes, unbatched: bool = False, inferred: str = "end") -> Any:
    """Keras takes two of the margin at the start, the margin at the end and the size. `inferred` names the third."""
    end = tuple(abs(length - kept) - at for length, kept, at in zip(x.shape[2:], size, corner, strict=True))
    given = {"start": corner, "end": end, "size": size, inferred: (None, None)}
    return arguments(pixels(x, unbatched), *given["start"], *given["end"], *given["size"])


def _box_recipes(keras: str) -> tuple[Recipe, ...]:
    reason = "It takes channels last, and the box as four numbers."
    return (
        Recipe(
            "tensorflow.*",
            reason,
            call=lambda x, corner, size, unbatched=False: arguments(pixels(x, unbatched), *corner, *size),
            outputs=PLANES_FIRST,
        ),
        Recipe(keras, reason, call=_keras_box, outputs=PLANES_FIRST),
    )


def _central_crop(x: np.ndarray, central_fraction: float) -> np.ndarray:
    top, left = (int(length * (1 - central_fraction) / 2) for length in x.shape[2:])
    return x[..., top : x.shape[2] - top, left : x.shape[3] - left]


def _draw_centre(d: Draw) -> dict[str, Any]:
    size = (d.size(1, 5), d.size(1, 5))
    return _draw_images(d, tuple(kept + d.choice(4, 1, 0, 2, 3) for kept in size)) | {"size": size}


def _center_crop(x: np.ndarray, size: Sizes) -> np.ndarray:
    return _crop(x, tuple((length - kept) // 2 for length, kept in zip(x.shape[2:], size, strict=True)), size)


def _draw_windows(rank: int, d: Draw, dilated: bool = True) -> dict[str, Any]:
    dilated = dilated or d.choice(False, False, True)
    kernel, stride, dilation = draw_kernel(d, rank), draw_steps(d, rank, 3), draw_steps(d, rank, 1 + dilated)
    geometry = {"kernel_size": kernel, "stride": stride, "dilation": dilation, "padding": d.choice("valid", "same")}
    return _draw_images(d, draw_lengths(d, spans(kernel, dilation))) | geometry


def _windows(x: np.ndarray, kernel_size: Sizes, stride: Sizes, dilation: Sizes, padding: str, fill: float = 0) -> Any:
    if padding == "same":
        x = padded(x, pad_widths(x.shape[2:], spans(kernel_size, dilation), stride, padding), fill)
    return windows(x, kernel_size, stride, dilation)


def _patches(x: np.ndarray, **geometry: Any) -> np.ndarray:
    """Axes: image, the window's position, and its cells with the channel varying fastest."""
    patches = np.moveaxis(_windows(x, **geometry), 1, -1)
    return patches.reshape(*patches.shape[:-2], -1)


def _framed(sizes: Sizes) -> list[int]:
    return [1, *sizes, 1]


def _patches_call(x: np.ndarray, kernel_size: Sizes, stride: Sizes, dilation: Sizes, padding: str) -> Any:
    rates = [_framed(dilation)] if len(stride) == 2 else []
    return arguments(channels_last(x), _framed(kernel_size), _framed(stride), *rates, padding.upper())


def _draw_filtering(d: Draw, separable: bool) -> dict[str, Any]:
    args = _draw_windows(2, d)
    kernel, channels, multiplier = args.pop("kernel_size"), args["x"].shape[1], d.choice(2, 1)
    if not separable:
        return args | {"weight": d.tensor((channels, *kernel))}
    # Few APIs take a stride together with a dilation, so the plainest inputs do not have both.
    if not d.choice(False, False, True) and max(args["dilation"]) > 1:
        args["stride"] = (1, 1)
    pointwise = d.tensor((channels * multiplier, d.size(1, 3)))
    return args | {"weight": d.tensor((*kernel, channels, multiplier)), "pointwise": pointwise}


def _dilate(x: np.ndarray, weight: np.ndarray, **geometry: Any) -> Any:
    return (_windows(x, weight.shape[1:], **geometry, fill=-np.inf) + weight.reshape(len(weight), 1, 1, -1)).max(-1)


def _separable(x: np.ndarray, weight: np.ndarray, pointwise: np.ndarray, padding: str, **steps: Sizes) -> Any:
    filters = weight.transpose(2, 3, 0, 1).reshape(-1, 1, *weight.shape[:2])
    spread = convolve(x, filters, None, padding=padding if padding == "same" else (0, 0), groups=x.shape[1], **steps)
    return np.einsum("nchw,co->nohw", spread, pointwise)


def _separable_call(
    framed: bool, x: Any, weight: Any, pointwise: Any, stride: Sizes, padding: str, dilation: Any
) -> Any:
    steps = (_framed(stride), padding.upper()) if framed else (stride, padding)
    return arguments(channels_last(x), weight, pointwise[None, None], *steps, None, dilation)


def _draw_unpooling(rank: int, d: Draw) -> dict[str, Any]:
    """`indices` holds each value's cell in its own window. Windows do not overlap, so no two values collide."""
    kernel = draw_kernel(d, rank)
    images = _draw_images(d, tuple(d.size(1, (9, 4, 2)[rank - 1]) for _ in kernel))
    cells = d.tensor(images["x"].shape, indices(math.prod(kernel), "int64"))
    return images | {"indices": cells, "kernel_size": kernel, "stride": tuple(n + d.integer(0, 1) for n in kernel)}


def _unpooled_size(
    x: Any, kernel_size: Sizes, stride: Sizes, padding: int = 0, output_size: Any = None, **_: Any
) -> Sizes:
    axes = zip(x.shape[2:], kernel_size, stride, strict=True)
    return output_size[2:] if output_size else tuple((n - 1) * step + size - 2 * padding for n, size, step in axes)


def _unpooling_paddings(kernel_size: Sizes, **args: Any) -> Sizes:
    fits = min(kernel_size) > 1 and min(_unpooled_size(kernel_size=kernel_size, padding=1, **args)) > 0
    return (1,) if fits and "output_size" not in args else ()


def _unpooling_shapes(x: Any, stride: Sizes, **args: Any) -> list[Sizes]:
    """The largest shape that pools to that of `x`."""
    lengths = _unpooled_size(x, stride=stride, **args)
    return [(*x.shape[:2], *(length + step - 1 for length, step in zip(lengths, stride, strict=True)))]


def _flat_indices(
    x: np.ndarray, indices: np.ndarray, kernel_size: Sizes, stride: Sizes, padding: int = 0, output_size: Any = None
) -> Any:
    """A cell in the padding stands for the nearest one inside, which is in the same window."""
    axes = zip(np.indices(x.shape[2:]), stride, np.unravel_index(indices, kernel_size), strict=True)
    size = _unpooled_size(x, kernel_size, stride, padding, output_size)
    return np.ravel_multi_index([at * step + cell - padding for at, step, cell in axes], size, mode="clip")


def _unpool(x: np.ndarray, **args: Any) -> np.ndarray:
    size, flat = _unpooled_size(x, **args), (*x.shape[:2], -1)
    planes = np.zeros((*x.shape[:2], math.prod(size)), x.dtype)
    np.put_along_axis(planes, _flat_indices(x, **args).reshape(flat), x.reshape(flat), -1)
    return planes.reshape(*x.shape[:2], *size)


def _draw_fractional(rank: int, d: Draw) -> dict[str, Any]:
    """`phase` stands for the random number that places the windows. None of these puts a start on a whole number."""
    kernel, counts = draw_kernel(d, rank), tuple(d.size(2, 6 - rank) for _ in range(rank))
    lengths = tuple(size + count + d.integer(0, 4) for size, count in zip(kernel, counts, strict=True))
    return _draw_images(d, lengths) | {"kernel_size": kernel, "size": counts, "phase": d.choice(0.31, 0.77, 0.03)}


def _fractional_max_pool(x: np.ndarray, kernel_size: Sizes, size: Sizes, phase: float) -> np.ndarray:
    for axis, (width, count) in enumerate(zip(kernel_size, size, strict=True), 2):
        starts = ((np.arange(count) + phase) * (x.shape[axis] - width) / (count - 1)).astype(int)
        x = x.take((starts - starts[0])[:, None] + np.arange(width), axis).max(axis + 1)
    return x


def _phases(x: np.ndarray, phase: float) -> dict[str, np.ndarray]:
    return {"_random_samples": np.full((*x.shape[:2], x.ndim - 2), phase, x.dtype)}


def _fractional_call(x: np.ndarray, kernel_size: Sizes, size: Sizes, phase: float) -> Any:
    return arguments(x, kernel_size, size, **_phases(x, phase))


IMAGE = Family("image", category="image")
COPYING = IMAGE.but(dtypes=(*FLOATS, "uint8", "int32"), accuracy="exact", nonfinite="specified")
_BOX_OPTIONS = UNBATCHED | {"inferred": ("size", "start")}


def _patches_record(rank: int, tensorflow: str, keras: str) -> Operation:
    return COPYING(
        f"extract_patches{rank}d",
        _patches,
        draw=partial(_draw_windows, rank, dilated=rank == 2),
        recipes=(
            Recipe(
                tensorflow,
                "It takes channels last and sizes for every axis, and dilates only in the plane.",
                call=_patches_call,
                when=lambda dilation, **_: rank == 2 or max(dilation) == 1,
            ),
            Recipe(
                keras,
                "It takes channels last, and documents that strides exclude dilation.",
                call=lambda x, **geometry: arguments(channels_last(x), *geometry.values()),
                when=lambda stride, dilation, **_: max(stride) == 1 or max(dilation) == 1,
            ),
        ),
    )


def _unpooling_record(rank: int) -> Operation:
    chainer = Recipe(
        "chainer.functions.upsampling_2d",
        "It counts cells within each window, and so may name one in the padding.",
        assume={"padding": 0},
        call=lambda x, indices, kernel_size, stride: arguments(
            x, indices.astype("int32"), kernel_size, stride, cover_all=False
        ),
    )
    flat = Recipe(
        "torch.* paddle.* mindspore.*", "It counts cells across the plane.", convert={"indices": _flat_indices}
    )
    return COPYING(
        f"max_unpool{rank}d",
        _unpool,
        category="nn",
        draw=partial(_draw_unpooling, rank),
        dtypes=FLOATS,
        options={"padding": _unpooling_paddings, "output_size": _unpooling_shapes},
        recipes=(flat, chainer) if rank == 2 else (flat,),
    )


def _fractional_record(rank: int) -> Operation:
    return IMAGE(
        f"fractional_max_pool{rank}d",
        _fractional_max_pool,
        category="nn",
        draw=partial(_draw_fractional, rank),
        # Half precision would round the phase, and with it move the windows.
        dtypes=WIDE_FLOATS,
        accuracy="exact",
        nonfinite="unspecified",
        recipes=(
            Recipe("torch.* mindspore.*", "It takes a phase for each axis of each plane.", call=_fractional_call),
            Recipe(
                f"torch.nn.FractionalMaxPool{rank}d",
                "It is built with a phase for each axis of each plane.",
                call=lambda x, kernel_size, size, phase: arguments(kernel_size, size, **_phases(x, phase)),
                then=lambda x, **_: [step("", x)],
            ),
            Recipe("paddle.*", "Its parameters have other names.", rename={"size": "output_size", "phase": "random_u"}),
        ),
    )


_RECORDS = [
    COPYING(
        "crop_to_bounding_box",
        _crop,
        draw=partial(_draw_box, cropping=True),
        options=_BOX_OPTIONS,
        recipes=(
            *_box_recipes("keras.ops.image.crop_images"),
            Recipe(
                "paddle.vision.transforms.crop",
                "It takes one image, and the box as four numbers.",
                call=lambda x, corner, size: arguments(x[0], *corner, *size),
                when=lambda x, **_: len(x) == 1,
                outputs="[out[0][None]]",
            ),
        ),
    ),
    COPYING(
        "pad_to_bounding_box",
        _pad,
        draw=partial(_draw_box, cropping=False),
        options=_BOX_OPTIONS,
        recipes=_box_recipes("keras.ops.image.pad_images"),
    ),
    COPYING(
        "central_crop",
        _central_crop,
        draw=lambda d: _draw_images(d, (3 + d.size(0, 9), 3 + d.size(0, 9))),
        params={"central_fraction": (0.5, 0.25, 0.75, 1.0)},
        recipes=(
            Recipe("tensorflow.*", "It takes channels last.", convert={"x": channels_last}, outputs=CHANNELS_FIRST),
            Recipe("mindspore.nn.CentralCrop", "It stands among the layers."),
        ),
    ),
    COPYING(
        "center_crop",
        _center_crop,
        draw=_draw_centre,
        spellings={"size": "output_size"},
        recipes=(
            Recipe(
                "tensorflow.image.resize_with_crop_or_pad",
                "It takes channels last, and crops to a size that is no larger.",
                call=lambda x, size: arguments(channels_last(x), *size),
                outputs=CHANNELS_FIRST,
            ),
            Recipe(
                "keras.layers.CenterCrop",
                "It takes the size as two numbers, and computes in floats.",
                call=lambda x, size: arguments(*size, "channels_first", dtype=x.dtype.name),
                then=lambda x, size: [step("", x)],
                dtypes=FLOATS,
            ),
            Recipe(
                "paddle.vision.transforms.center_crop",
                "It takes one image, and rounds half of an odd margin to even.",
                convert={"x": lambda x, size: x[0]},
                when=lambda x, size: len(x) == 1 and 3 not in np.subtract(x.shape[2:], size),
                outputs="[out[0][None]]",
            ),
        ),
    ),
    _patches_record(2, "tensorflow.image.extract_patches", "keras.ops.image.extract_patches"),
    _patches_record(3, "tensorflow.extract_volume_patches", "keras.ops.image.extract_patches_3d"),
    *map(_unpooling_record, (1, 2, 3)),
    *map(_fractional_record, (2, 3)),
    IMAGE(
        "dilation2d",
        _dilate,
        category="nn",
        draw=partial(_draw_filtering, separable=False),
        nonfinite="unspecified",
        # A window whose every cell is padding has no maximum.
        defined=lambda x, **args: np.isfinite(_dilate(x, **args)),
        recipes=(
            Recipe(
                "tensorflow.nn.dilation2d",
                "It takes channels last, and steps for every axis.",
                call=lambda x, weight, stride, dilation, padding: arguments(
                    channels_last(x),
                    np.moveaxis(weight, 0, -1),
                    _framed(stride),
                    padding.upper(),
                    "NHWC",
                    _framed(dilation),
                ),
                outputs=CHANNELS_FIRST,
            ),
        ),
    ),
    IMAGE(
        "separable_conv2d",
        _separable,
        category="nn",
        draw=partial(_draw_filtering, separable=True),
        nonfinite="unspecified",
        rules=(HALF_PRODUCTS,),
        same_kernel_as="depthwise_conv2d",
        recipes=(
            Recipe(
                "tensorflow.nn.separable_conv2d",
                "It takes channels last, and documents that strides exclude dilation.",
                call=partial(_separable_call, True),
                when=lambda stride, dilation, **_: max(stride) == 1 or max(dilation) == 1,
                outputs=CHANNELS_FIRST,
            ),
            Recipe(
                "keras.ops.separable_conv",
                "It takes channels last.",
                call=partial(_separable_call, False),
                outputs=CHANNELS_FIRST,
            ),
        ),
    ),
]
OPERATIONS = of_images(_RECORDS)
