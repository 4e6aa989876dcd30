"""Resizing by the nearest pixel and by linear interpolation."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.drawing import Draw
from opjury.catalog.families.pooling import POOLING, draw_resizing
from opjury.catalog.layer_classes import CHANNELS_LAST, layer
from opjury.catalog.layers import CHANNELS_FIRST, Sizes, channels_last
from opjury.catalog.operation import Operation, Recipe, arguments


def draw_size(rank: int, d: Draw) -> dict[str, Any]:
    """Often a whole multiple of the input's, which is all that an upsampling layer can give."""
    args, whole = draw_resizing(rank, "size", d), d.choice(True, False, False)
    multiple = tuple(length * d.choice(2, 3, 1) for length in args["x"].shape[2:])
    return args | {"size": multiple} if whole else args


def _is_multiple(x: np.ndarray, size: Sizes, **_: Any) -> bool:
    return not any(count % length for count, length in zip(size, x.shape[2:], strict=True))


def _factors(x: np.ndarray, size: Sizes, **_: Any) -> Sizes:
    return tuple(count // length for count, length in zip(size, x.shape[2:], strict=True))


def resize_nearest(x: np.ndarray, size: Sizes) -> Any:
    for axis, count in enumerate(size, 2):
        x = x.take(np.arange(count) * x.shape[axis] // count, axis)
    return x


def _off_the_borders(x: np.ndarray, size: Sizes) -> Any:
    """On the very border of two source pixels, the rounding of the scale chooses between them."""
    clear = np.ones((), bool)
    for length, count in zip(x.shape[2:], size, strict=True):
        places = np.arange(count)
        exact_scale = (length * 16) % count == 0
        clear = np.logical_and.outer(clear, (places * length % count != 0) | (places == 0) | exact_scale)
    return clear


def resize_linear(x: np.ndarray, size: Sizes, align_corners: bool) -> Any:
    for axis, count in enumerate(size, 2):
        length, places = x.shape[axis], np.arange(count, dtype=x.dtype)
        source = places * (length - 1) / max(count - 1, 1) if align_corners else (places + 0.5) * length / count - 0.5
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
            call=lambda x, size, **_: arguments(channels_last(x), size, method),
            when=when,
            outputs=CHANNELS_FIRST,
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


def _resize_linear(rank: int, mode: str, *recipes: Recipe) -> Operation:
    return POOLING(
        f"resize_linear{rank}d",
        resize_linear,
        draw=partial(draw_size, rank),
        params={"align_corners": (False, True)},
        # A rounded coordinate gives a little weight to a neighbour, however large that is.
        accuracy="normwise",
        nonfinite="unspecified",
        # One output pixel cannot be aligned with both corners.
        defined=lambda x, size, align_corners: not align_corners or min(size) > 1,
        spellings={"size": "output_shape"},
        recipes=(_interpolate(mode), *recipes),
    )


OPERATIONS = [
    POOLING(
        "resize_nearest2d",
        resize_nearest,
        draw=partial(draw_size, 2),
        accuracy="exact",
        nonfinite="specified",
        defined=_off_the_borders,
        recipes=(_interpolate("nearest"), _upsampling("Nearest"), *_images("nearest", _is_multiple)),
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
