"""Resizing with the kernels and ranks that `resizing` does not have."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.drawing import Draw, between
from opjury.catalog.images import BY_FACTOR, PLANES_FIRST, SCALING, UNBATCHED, extents, of_images, pixels
from opjury.catalog.layers import CHANNELS_FIRST, Sizes, channels_last
from opjury.catalog.operation import Family, Operation, Recipe, arguments, step

Kernel = Callable[[np.ndarray], np.ndarray]

_INTERPOLATE = "torch.nn.functional.interpolate paddle.nn.functional.interpolate"
_UPSAMPLE = "torch.nn.Upsample paddle.nn.Upsample mindspore.ops.interpolate mindspore.nn.Upsample"
_SINGLE = ("float32",)
_TABLE = "Unless it antialiases, it rounds coordinates to a 1024th of a pixel and looks the weights up."


def _draw_resizing(rank: int, d: Draw) -> dict[str, Any]:
    most = (17, 9, 5)[rank - 1]
    shape = (d.size(1, 2), d.size(1, 3), *(d.size(1, most) for _ in range(rank)))
    return {"x": d.tensor(shape), "size": tuple(d.choice(4, 5, 1, 2, 3, 7, most) for _ in range(rank))}


def _separably(x: np.ndarray, matrices: list[np.ndarray]) -> np.ndarray:
    """Each matrix has a row for every output pixel of its axis."""
    for axis, weights in enumerate(matrices, 2):
        x = np.moveaxis(np.moveaxis(x, axis, -1) @ weights.T, -1, axis)
    return x


def _centres(length: int, count: int, extent: float, align_corners: bool = False) -> np.ndarray:
    places = np.arange(count)
    return places * (length - 1) / max(count - 1, 1) if align_corners else (places + 0.5) * length / extent - 0.5


def _nearest(halves: int, x: np.ndarray, size: Sizes, **scaling: Any) -> np.ndarray:
    """`halves` is 0 to look under each output pixel's corner, and 1 to look under its centre."""
    for axis, (count, extent) in enumerate(zip(size, extents(x, size, **scaling), strict=True), 2):
        x = x.take(((2 * np.arange(count) + halves) * x.shape[axis] // (2 * extent)).astype(int), axis)
    return x


def _between_borders(halves: int, x: np.ndarray, size: Sizes, unbatched: bool = False, **scaling: Any) -> Any:
    """On the very border of two source pixels, the rounding of the scale chooses between them."""
    clear = np.ones((), bool)
    for length, count, extent in zip(x.shape[2:], size, extents(x, size, **scaling), strict=True):
        places = (2 * np.arange(count) + halves) * length
        clear = np.logical_and.outer(clear, (places % (2 * extent) != 0) | (places == 0) | (extent in (1, 2, 4)))
    return clear


def _triangle(distance: np.ndarray) -> np.ndarray:
    return np.maximum(1 - distance, 0)


def _cubic(slope: float, distance: np.ndarray) -> np.ndarray:
    near = ((slope + 2) * distance - slope - 3) * distance**2 + 1
    return np.where(distance < 1, near, np.where(distance < 2, slope * (distance - 1) * (distance - 2) ** 2, 0))


def _lanczos(radius: int, distance: np.ndarray) -> np.ndarray:
    return np.where(distance < radius, np.sinc(distance) * np.sinc(distance / radius), 0)


def _mitchell(distance: np.ndarray) -> np.ndarray:
    near = (21 * distance - 36) * distance**2 + 16
    return np.where(distance < 1, near, np.where(distance < 2, (8 - 7 * distance) * (distance - 2) ** 2, 0)) / 18


_KERNELS: dict[str, Kernel] = {
    "bilinear": _triangle,
    "bicubic": partial(_cubic, -0.5),
    "lanczos3": partial(_lanczos, 3),
    "lanczos5": partial(_lanczos, 5),
    "mitchellcubic": _mitchell,
}


def _clamped(kernel: Kernel, x: np.ndarray, size: Sizes, align_corners: bool, **scaling: Any) -> np.ndarray:
    """Taps past the border read the border."""
    matrices = []
    for length, count, extent in zip(x.shape[2:], size, extents(x, size, **scaling), strict=True):
        taps = np.arange(-2, length + 2)
        weights = kernel(np.abs(_centres(length, count, extent, align_corners)[:, None] - taps))
        matrices.append(weights @ np.eye(length)[taps.clip(0, length - 1)])
    return _separably(x, matrices)


def _renormalised(method: str, length: int, centres: np.ndarray, width: float) -> np.ndarray:
    """Taps past the border are dropped, and a pixel whose centre is past it is zero."""
    weights = _KERNELS[method](np.abs(centres[:, None] - np.arange(length)) / width)
    inside = (np.abs(centres - (length - 1) / 2) <= length / 2)[:, None]
    return np.where(inside, weights, 0) / np.where(inside, weights.sum(1, keepdims=True), 1)


def _filtered(method: str, x: np.ndarray, size: Sizes, antialias: bool) -> np.ndarray:
    axes = zip(x.shape[2:], size, strict=True)
    return _separably(x, [_renormalised(method, n, _centres(n, m, m), max(n / m * antialias, 1)) for n, m in axes])


def _area(x: np.ndarray, size: Sizes) -> np.ndarray:
    matrices = []
    for length, count in zip(x.shape[2:], size, strict=True):
        covered = (np.arange(count + 1)[:, None] * length / count - np.arange(length)).clip(0, 1)
        matrices.append(np.diff(covered, axis=0) * count / length)
    return _separably(x, matrices)


def _draw_scaling(d: Draw) -> dict[str, Any]:
    # These shifts keep every pixel's centre off the border of the input, where the result jumps to zero.
    return _draw_resizing(2, d) | {
        "scale": tuple(d.choice(2.0, 0.5, 1.0, 1.5) for _ in range(2)),
        "translation": tuple(d.choice(0.125, -0.875, 1.375) for _ in range(2)),
    }


def _scale_and_translate(
    x: np.ndarray, size: Sizes, scale: Any, translation: Any, method: str, antialias: bool
) -> np.ndarray:
    matrices = [
        _renormalised(method, length, (np.arange(count) + 0.5 - shift) / factor - 0.5, max(antialias / factor, 1))
        for length, count, factor, shift in zip(x.shape[2:], size, scale, translation, strict=True)
    ]
    return _separably(x, matrices)


def _scaling_call(x: np.ndarray, size: Sizes, scale: Any, translation: Any, **settings: Any) -> Any:
    motion = {"scale": np.array(scale, x.dtype), "translation": np.array(translation, x.dtype)}
    return arguments(x, (*x.shape[:2], *size), spatial_dims=(2, 3), **motion, **settings)


def _scaling_steps(x: np.ndarray, size: Sizes, **_: Any) -> Any:
    scale = np.divide(size, x.shape[2:], dtype="float32")
    return [step("", channels_last(x), np.array(size, "int32"), scale, np.zeros(2, "float32"))]


def _in_table(intervals: int) -> bool:
    return intervals > 0 and 512 % intervals == 0


def _mode(apis: str, mode: str, **fields: Any) -> Recipe:
    return Recipe(apis, "`mode` chooses the method.", fixed={"mode": mode}, **fields)


def _jax(method: str, **fields: Any) -> Recipe:
    return Recipe(
        "jax.image.resize",
        "It takes the whole shape, and `method` chooses the kernel.",
        call=lambda x, size, antialias=False, **_: arguments(x, (*x.shape[:2], *size), method, antialias),
        **fields,
    )


def _channels_last(method: str, apis: str = "tensorflow.image.resize keras.ops.image.resize", **fields: Any) -> Recipe:
    return Recipe(
        apis,
        "It takes channels last, and is documented to interpolate in float32.",
        call=lambda x, size, antialias=False, unbatched=False: arguments(
            pixels(x, unbatched), size, method, antialias=antialias
        ),
        outputs=PLANES_FIRST,
        **{"dtypes": _SINGLE, **fields},
    )


RESIZING = Family("image", category="image", draw=partial(_draw_resizing, 2))
# A rounded coordinate gives a little weight to a neighbour, so the pixels are kept to one scale.
BLENDING = RESIZING.but(domain=between(-4, 4), floor=4, accuracy="normwise", nonfinite="unspecified")
CORNERS = BLENDING.but(
    params={"align_corners": (False, True)},
    # One output pixel cannot be aligned with both corners.
    defined=lambda x, size, align_corners, **_: not align_corners or min(size) > 1,
    options=SCALING,
    recipes=BY_FACTOR,
)


def _nearest_record(name: str, rank: int, halves: int, *recipes: Recipe) -> Operation:
    return RESIZING(
        f"{name}{rank}d",
        partial(_nearest, halves),
        draw=partial(_draw_resizing, rank),
        accuracy="exact",
        nonfinite="specified",
        defined=partial(_between_borders, halves),
        options=SCALING | UNBATCHED,
        recipes=(*recipes, *BY_FACTOR),
    )


_REPEATING = Recipe(
    "keras.layers.UpSampling1D",
    "It takes channels last, and repeats each step a whole number of times.",
    call=lambda x, size: arguments(size[0] // x.shape[2], dtype=x.dtype.name),
    then=lambda x, **_: [step("", channels_last(x))],
    when=lambda x, size: size[0] % x.shape[2] == 0,
    outputs=CHANNELS_FIRST,
)
_NEAREST = _mode(f"{_INTERPOLATE} {_UPSAMPLE}", "nearest")


def _nearest_centre(rank: int) -> Operation:
    planar = [_channels_last("nearest", dtypes=None)] if rank == 2 else []
    apis = "torch.nn.functional.interpolate mindspore.ops.interpolate"
    return _nearest_record("resize_nearest_exact", rank, 1, _mode(apis, "nearest-exact"), _jax("nearest"), *planar)


def _filter_record(name: str, method: str, *recipes: Recipe, options: tuple[bool, ...] = (False, True)) -> Operation:
    return BLENDING(
        name,
        partial(_filtered, method),
        params={"antialias": options},
        options=UNBATCHED,
        recipes=(_jax(method), _channels_last(method), *recipes),
        same_kernel_as="scale_and_translate",
    )


_RECORDS = [
    _nearest_record("resize_nearest", 1, 0, _NEAREST, _REPEATING),
    _nearest_record("resize_nearest", 3, 0, _NEAREST),
    *map(_nearest_centre, (1, 2, 3)),
    CORNERS(
        "resize_linear3d",
        partial(_clamped, _triangle),
        draw=partial(_draw_resizing, 3),
        recipes=(_mode(f"{_INTERPOLATE} {_UPSAMPLE}", "trilinear"), _jax("linear", assume={"align_corners": False})),
    ),
    CORNERS(
        "resize_bicubic",
        partial(_clamped, partial(_cubic, -0.75)),
        recipes=(
            _mode(f"{_INTERPOLATE} {_UPSAMPLE}", "bicubic"),
            Recipe(
                "mindspore.*",
                f"It uses this cubic only with aligned corners. {_TABLE}",
                when=lambda x, size, align_corners: align_corners and all(_in_table(n - 1) for n in size),
            ),
        ),
    ),
    _filter_record("resize_linear_antialiased", "bilinear", _mode(_INTERPOLATE, "bilinear"), options=(True,)),
    _filter_record(
        "resize_catmull_rom",
        "bicubic",
        _mode(_INTERPOLATE, "bicubic"),
        _mode("mindspore.ops.interpolate", "bicubic", assume={"antialias": False}),
        Recipe(
            "torch.* paddle.*", "Without antialiasing it uses another cubic.", when=lambda antialias, **_: antialias
        ),
        Recipe(
            "tensorflow.* keras.* mindspore.*",
            _TABLE,
            when=lambda x, size, antialias: antialias or all(map(_in_table, size)),
        ),
    ),
    _filter_record(
        "resize_lanczos3",
        "lanczos3",
        _mode("torch.nn.functional.interpolate", "lanczos"),
        Recipe("torch.*", "It requires antialiasing with this kernel.", when=lambda antialias, **_: antialias),
    ),
    _filter_record("resize_lanczos5", "lanczos5"),
    BLENDING(
        "resize_mitchell",
        partial(_filtered, "mitchellcubic"),
        dtypes=_SINGLE,
        params={"antialias": (False, True)},
        recipes=(
            _channels_last("mitchellcubic", "tensorflow.image.resize"),
            Recipe(
                "mindspore.ops.ScaleAndTranslate",
                "It takes channels last, and the size, the scale and a shift as tensors.",
                call=lambda antialias, **_: arguments("mitchellcubic", antialias),
                then=_scaling_steps,
                outputs=CHANNELS_FIRST,
            ),
        ),
    ),
    BLENDING(
        "resize_area",
        _area,
        dtypes=_SINGLE,
        recipes=(
            _channels_last("area"),
            Recipe(
                "mindspore.ops.ResizeArea",
                "It takes channels last, and the size as a tensor.",
                call=lambda **_: arguments(),
                then=lambda x, size: [step("", channels_last(x), np.array(size, "int32"))],
                outputs=CHANNELS_FIRST,
            ),
        ),
    ),
    BLENDING(
        "scale_and_translate",
        _scale_and_translate,
        draw=_draw_scaling,
        dtypes=_SINGLE,
        params={"method": ("bilinear", "bicubic", "lanczos3", "lanczos5"), "antialias": (True, False)},
        recipes=(Recipe("*", "It takes the whole shape, and the motion as tensors.", call=_scaling_call),),
    ),
]
OPERATIONS = of_images(_RECORDS)
