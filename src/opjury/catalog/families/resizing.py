"""Resizing by the nearest pixel and by linear interpolation."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.drawing import Draw
from opjury.catalog.families.pooling import POOLING, draw_resizing
from opjury.catalog.images import BY_FACTOR, PLANES_FIRST, SCALING, UNBATCHED, extents, of_images, pixels
from opjury.catalog.layer_classes import CHANNELS_LAST, layer
from opjury.catalog.layers import Sizes, padded
from opjury.catalog.operation import Operation, Recipe, arguments


def draw_size(rank: int, d: Draw) -> dict[str, Any]:
    """Often a whole multiple of the input's, which is all that an upsampling layer can give."""
    args, whole = draw_resizing(rank, "size", d), d.choice(True, False, False)
    multiple = tuple(length * d.choice(2, 3, 1) for length in args["x"].shape[2:])
    if rank == 2 and d.choice(False, False, True, True):
        # This image becomes a square if both ends of one axis gain or lose a whole pixel.
        *leading, side, _ = args["x"].shape
        sides = d.choice((side + 2, side), (side, side + 2))
        return {"x": d.tensor((*leading, *sides)), "size": args["size"][:1] * 2}
    return args | {"size": multiple} if whole else args


def _is_multiple(x: np.ndarray, size: Sizes, **_: Any) -> bool:
    return not any(count % length for count, length in zip(size, x.shape[2:], strict=True))


def _factors(x: np.ndarray, size: Sizes, **_: Any) -> Sizes:
    return tuple(count // length for count, length in zip(size, x.shape[2:], strict=True))


def resize_nearest(x: np.ndarray, size: Sizes, **scaling: Any) -> Any:
    for axis, (count, extent) in enumerate(zip(size, extents(x, size, **scaling), strict=True), 2):
        x = x.take((np.arange(count) * x.shape[axis] // extent).astype(int), axis)
    return x


def _off_the_borders(x: np.ndarray, size: Sizes, unbatched: bool = False, **scaling: Any) -> Any:
    """On the very border of two source pixels, the rounding of the scale chooses between them."""
    clear = np.ones((), bool)
    for length, count, extent in zip(x.shape[2:], size, extents(x, size, **scaling), strict=True):
        places = np.arange(count)
        exact_scale = (length * 16) % extent == 0
        clear = np.logical_and.outer(clear, (places * length % extent != 0) | (places == 0) | exact_scale)
    return clear


def _margins(x: Any, size: Sizes, choose: Callable[..., float]) -> list[float]:
    """What each end of each axis gains when `min` crops the image, or `max` pads it, to the proportions of `size`."""
    height, width = x.shape[2:]
    return [
        (choose(height, width * size[0] / size[1]) - height) / 2,
        (choose(width, height * size[1] / size[0]) - width) / 2,
    ]


def _if_whole(choose: Callable[..., float], x: Any, size: Sizes, **args: Any) -> tuple[bool, ...]:
    """Keras does not say how it rounds a margin, and allows only one of cropping and padding."""
    margins, is_first = _margins(x, size, choose), not any(name.endswith("aspect_ratio") for name in args)
    return (True,) if is_first and any(margins) and not any(each % 1 for each in margins) else ()


def resize_linear(
    x: np.ndarray,
    size: Sizes,
    align_corners: bool,
    align_mode: int = 0,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_value: float = 0,
    **scaling: Any,
) -> Any:
    """With an `align_mode` of 1, Paddle measures from the first pixel's centre and not from its outer edge."""
    if crop_to_aspect_ratio:
        top, left = (-int(each) for each in _margins(x, size, min))
        x = x[..., top : x.shape[2] - top, left : x.shape[3] - left]
    if pad_to_aspect_ratio:
        x = padded(x, [(int(each), int(each)) for each in _margins(x, size, max)], fill_value)
    half = 0 if align_mode else 0.5
    for axis, (count, extent) in enumerate(zip(size, extents(x, size, **scaling), strict=True), 2):
        length, places = x.shape[axis], np.arange(count, dtype=x.dtype)
        source = (
            places * (length - 1) / max(count - 1, 1) if align_corners else (places + half) * length / extent - half
        )
        source = source.clip(0, length - 1)
        below = source.astype(int)
        share = (source - below).reshape(-1, *[1] * (x.ndim - axis - 1))
        x = x.take(below, axis) * (1 - share) + x.take(np.minimum(below + 1, length - 1), axis) * share
    return x


def _interpolate(mode: str) -> Recipe:
    namespaces = ("torch.nn.functional", "paddle.nn.functional", "mindspore.ops")
    functions = " ".join(f"{namespace}.{name}" for namespace in namespaces for name in ("interpolate", "upsample"))
    classes = "torch.nn.Upsample paddle.nn.Upsample mindspore.nn.Upsample"
    return Recipe(f"{functions} {classes}", "`mode` chooses the method.", fixed={"mode": mode})


def _upsampling(method: str, **assume: Any) -> Recipe:
    apis = f"torch.nn.Upsampling{method}2d paddle.nn.Upsampling{method}2D"
    apis += f" torch.nn.functional.upsample_{method.lower()}"
    return Recipe(apis, "Its name fixes the method.", assume=assume)


def _jax(method: str, when: Callable[..., bool]) -> Recipe:
    return Recipe(
        "jax.image.resize",
        "It takes the whole shape, samples at the pixels' centres, and smooths by default when it shrinks.",
        call=lambda x, size, **_: arguments(x, (*x.shape[:2], *size), method, antialias=False),
        when=when,
    )


def _images(method: str, when: Callable[..., bool], **fields: Any) -> tuple[Recipe, ...]:
    """The image functions and layers. They sample at the pixels' centres, and `when` says where that is the same."""
    return (
        _jax(method, when),
        Recipe(
            "tensorflow.image.resize keras.ops.image.resize",
            "It takes channels last, and samples at the pixels' centres.",
            call=lambda x, size, unbatched=False, **_: arguments(pixels(x, unbatched), size, method),
            when=when,
            outputs=PLANES_FIRST,
            **fields,
        ),
        layer(
            "keras.layers.Resizing",
            lambda size, **_: arguments(*size, method),
            layout=CHANNELS_LAST,
            when=when,
            **fields,
        ),
        layer(
            "keras.layers.UpSampling2D",
            lambda **args: arguments(_factors(**args), interpolation=method),
            layout=CHANNELS_LAST,
            when=lambda **args: _is_multiple(**args) and when(**args),
            **fields,
        ),
    )


def _unaligned(align_corners: bool, **_: Any) -> bool:
    return not align_corners


_ASPECT_RATIO = {
    "crop_to_aspect_ratio": partial(_if_whole, min),
    "pad_to_aspect_ratio": partial(_if_whole, max),
    "fill_value": (1.5,),
}
_ALIGN_MODE = {"align_mode": lambda align_corners, **_: () if align_corners else (1,)}


def _resize_linear(rank: int, mode: str, *recipes: Recipe) -> Operation:
    return POOLING(
        f"resize_linear{rank}d",
        resize_linear,
        draw=partial(draw_size, rank),
        params={"align_corners": (False, True)},
        options=SCALING | _ALIGN_MODE | (UNBATCHED | _ASPECT_RATIO if rank == 2 else {}),
        # A rounded coordinate gives a little weight to a neighbour, however large that is.
        accuracy="normwise",
        nonfinite="unspecified",
        # One output pixel cannot be aligned with both corners.
        defined=lambda x, size, align_corners, **_: not align_corners or min(size) > 1,
        spellings={"size": "output_shape"},
        recipes=(_interpolate(mode), *BY_FACTOR, *recipes),
    )


_RECORDS = [
    POOLING(
        "resize_nearest2d",
        resize_nearest,
        draw=partial(draw_size, 2),
        accuracy="exact",
        nonfinite="specified",
        defined=_off_the_borders,
        options=SCALING | UNBATCHED,
        recipes=(_interpolate("nearest"), *BY_FACTOR, _upsampling("Nearest"), *_images("nearest", _is_multiple)),
    ),
    _resize_linear(1, "linear", _jax("linear", _unaligned)),
    _resize_linear(
        2,
        "bilinear",
        Recipe("chainer.functions.resize_images", "It is bilinear by default."),
        _upsampling("Bilinear", align_corners=True),
        # TensorFlow, on which Keras runs, documents a float32 result for every method but the nearest pixel.
        *_images("bilinear", _unaligned, dtypes=("float32", "float16", "bfloat16")),
    ),
]
OPERATIONS = of_images(_RECORDS)
