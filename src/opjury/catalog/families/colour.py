"""Colour spaces, colour adjustments and measures of images."""

from typing import Any

import numpy as np

from opjury.catalog.drawing import Draw, between
from opjury.catalog.images import of_images
from opjury.catalog.layers import CHANNELS_FIRST, channels_last, per_channel, windows
from opjury.catalog.operation import Family, Recipe, arguments, step
from opjury.oracles.dtypes import FLOATS, WIDE_FLOATS

_SINGLE = ("float32",)
# Hue and saturation divide by these, and libraries may treat tiny ones as zero.
_LEAST_CHROMA = 0.02


def _draw_images(d: Draw, channels: int | None = None, least: int = 1) -> dict[str, Any]:
    sides = [least - 1 + d.size(1, 6) for _ in range(2)]
    return {"x": d.tensor((d.choice(1, 2), channels or d.choice(1, 3, 2), *sides))}


def _draw_colours(d: Draw) -> dict[str, Any]:
    return _draw_images(d, 3)


def _draw_pair(d: Draw, least: int = 1) -> dict[str, Any]:
    images = _draw_images(d, least=least)
    return images | {"y": d.tensor(images["x"].shape)}


def _to_grey(x: np.ndarray, num_output_channels: int = 1) -> Any:
    grey = (x * per_channel(np.array([0.2989, 0.587, 0.114]), 4)).sum(1, keepdims=True)
    return grey.repeat(num_output_channels, 1)


def _rgb_to_hsv(x: np.ndarray) -> np.ndarray:
    red, green, blue = x.swapaxes(0, 1)
    value, chroma = x.max(1), np.ptp(x, 1)
    sector = np.select(
        [value == red, value == green], [green - blue, blue - red + 2 * chroma], red - green + 4 * chroma
    )
    return np.stack([sector / np.where(chroma, 6 * chroma, 1) % 1, chroma / np.where(value, value, 1), value], 1)


def _has_clear_hue(x: np.ndarray) -> Any:
    """A hue just short of a whole turn may round to 0 or to 1."""
    grey = (np.ptp(x, 1) == 0) & ((x.max(1) == 0) | (x.max(1) > _LEAST_CHROMA))
    return ((grey | (np.ptp(x, 1) > _LEAST_CHROMA)) & (_rgb_to_hsv(x)[:, 0] < 0.99))[:, None]


def _hsv_to_rgb(x: np.ndarray) -> np.ndarray:
    hue, saturation, value = np.split(x, 3, 1)
    sector = (6 * hue + per_channel(np.array([5, 3, 1]), 4)) % 6
    return value * (1 - saturation * np.minimum(sector, 4 - sector).clip(0, 1))


def _adjust_hue(x: np.ndarray, turn: float) -> np.ndarray:
    return _hsv_to_rgb(_rgb_to_hsv(x) + per_channel(np.array([turn, 0, 0]), 4))


def _adjust_saturation(x: np.ndarray, factor: float) -> np.ndarray:
    return _hsv_to_rgb(np.minimum(_rgb_to_hsv(x) * per_channel(np.array([1, factor, 1]), 4), 1))


def _adjust_contrast(x: np.ndarray, factor: float) -> Any:
    return factor * x + (1 - factor) * x.mean((2, 3), keepdims=True)


def _draw_normalisation(d: Draw) -> dict[str, Any]:
    images = _draw_images(d)
    channels = range(images["x"].shape[1])
    return images | {
        "mean": tuple(d.choice(0.5, 0.0, 0.375) for _ in channels),
        "std": tuple(d.choice(0.25, 1.0, 1.5) for _ in channels),
    }


def _normalise(x: np.ndarray, mean: Any, std: Any, invert: bool = False) -> Any:
    mean, std = per_channel(np.array(mean), 4), per_channel(np.array(std), 4)
    return x * std + mean if invert else (x - mean) / std


def _standardise(x: np.ndarray) -> Any:
    spread = np.maximum(x.std((1, 2, 3), keepdims=True), np.prod(x.shape[1:]) ** -0.5)
    return (x - x.mean((1, 2, 3), keepdims=True)) / spread


def _total_variation(x: np.ndarray) -> Any:
    return sum(np.abs(each).sum((1, 2, 3)) for each in _gradients(x))


def _gradients(x: np.ndarray) -> list[np.ndarray]:
    return [np.pad(np.diff(x, axis=axis), [(0, int(each == axis)) for each in range(4)]) for axis in (2, 3)]


def _psnr(x: np.ndarray, y: np.ndarray, max_val: float) -> Any:
    return 10 * np.log10(max_val**2 / ((x - y) ** 2).mean((1, 2, 3)))


def _draw_ssim(d: Draw) -> dict[str, Any]:
    size = d.choice(3, 5, 1)
    return _draw_pair(d, size) | {"filter_size": size}


def _draw_pyramid(d: Draw) -> dict[str, Any]:
    """Sides halve without remainder, because libraries differ on what becomes of an odd row."""
    powers = d.choice((0.5, 0.5), (0.25, 0.25, 0.5))
    shape = (d.size(1, 2), d.choice(1, 2), *(2 ** (len(powers) - 1) * d.integer(3, 4) for _ in range(2)))
    return {"x": d.tensor(shape), "y": d.tensor(shape), "power_factors": powers, "filter_size": 3}


def _similarities(
    x: np.ndarray, y: np.ndarray, max_val: float, filter_size: int, filter_sigma: float, k1: float, k2: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each channel, the whole index and its factor for contrast and structure."""
    bell = np.exp(-(((np.arange(filter_size) - filter_size // 2) / filter_sigma) ** 2) / 2)
    weights = np.outer(bell, bell).ravel() / bell.sum() ** 2
    a, b, product, squares = (
        windows(each, (filter_size,) * 2, (1, 1), (1, 1)) @ weights for each in (x, y, x * y, x * x + y * y)
    )
    c1, c2 = (k1 * max_val) ** 2, (k2 * max_val) ** 2
    luminance = (2 * a * b + c1) / (a * a + b * b + c1)
    structure = (2 * (product - a * b) + c2) / (squares - a * a - b * b + c2)
    return (luminance * structure).mean((2, 3)), structure.mean((2, 3))


def _multiscale_ssim(x: np.ndarray, y: np.ndarray, power_factors: tuple[float, ...], **settings: Any) -> Any:
    product: Any = 1
    for level, power in enumerate(power_factors, 1):
        whole, structure = _similarities(x, y, **settings)
        factor = whole if level == len(power_factors) else structure
        if factor.min() < 0.01:
            raise ValueError("a root of a factor near zero magnifies its rounding")
        product = product * factor**power
        x, y = (windows(each, (2, 2), (2, 2), (1, 1)).mean(-1) for each in (x, y))
    return product.mean(1)


def _primitive(name: str) -> Recipe:
    return Recipe(
        f"mindspore.ops.{name}",
        "It takes channels last, and any setting as a tensor.",
        call=lambda **_: arguments(),
        then=lambda x, **settings: [step("", channels_last(x), *(np.array(v, "float32") for v in settings.values()))],
        outputs=CHANNELS_FIRST,
    )


def _layer(name: str) -> Recipe:
    return Recipe(f"mindspore.nn.{name}", "It stands among the layers.")


IMAGE = Family("image", category="image", domain=between(0, 1, edges=(0, 0.5, 1)), floor=1)
COLOUR = IMAGE.but(
    draw=_draw_colours,
    recipes=(
        Recipe("tensorflow.* keras.*", "It takes channels last.", convert={"x": channels_last}, outputs=CHANNELS_FIRST),
    ),
)
MEASURE = IMAGE.but(
    draw=_draw_pair,
    dtypes=_SINGLE,
    recipes=(
        Recipe(
            "tensorflow.*",
            "It takes channels last, and is documented to answer in float32.",
            convert={"x": lambda x, **_: channels_last(x), "y": lambda y, **_: channels_last(y)},
            dtypes=_SINGLE,
        ),
    ),
)
_STABILISERS = {"max_val": (1.0, 2.0), "filter_sigma": (1.5, 0.75), "k1": (0.01, 0.1)}

_RECORDS = [
    COLOUR(
        "rgb_to_grayscale to_grayscale",
        _to_grey,
        options={"num_output_channels": (3,)},
        # The weights have four digits, so nobody owes float64 more than float32's.
        dtypes=tuple(dtype for dtype in FLOATS if dtype != "float64"),
    ),
    COLOUR("rgb_to_hsv", _rgb_to_hsv, defined=_has_clear_hue, recipes=(_primitive("RGBToHSV"),)),
    COLOUR("hsv_to_rgb", _hsv_to_rgb, floor=6, recipes=(_primitive("HSVToRGB"),)),
    COLOUR(
        "adjust_hue",
        _adjust_hue,
        dtypes=("float32", "float16"),
        params={"turn": (0.25, -0.125, 0.0, 0.5, -0.5, 1.0, -1.0)},
        spellings={"turn": "delta hue_factor"},
        floor=6,
        recipes=(
            _primitive("AdjustHue"),
            Recipe("paddle.*", "It documents at most half a turn.", when=lambda turn, **_: abs(turn) <= 0.5),
        ),
    ),
    COLOUR(
        "adjust_saturation",
        _adjust_saturation,
        dtypes=("float32", "float16"),
        params={"factor": (0.5, 3.0, 0.0, 1.0)},
        spellings={"factor": "saturation_factor"},
        floor=6,
        recipes=(_primitive("AdjustSaturation"),),
    ),
    COLOUR(
        "adjust_contrast",
        _adjust_contrast,
        draw=_draw_images,
        dtypes=("float32", "float16"),
        params={"factor": (0.5, 0.25, 0.0, 1.0, 2.0)},
        spellings={"factor": "contrast_factor"},
        recipes=(
            Recipe(
                "paddle.*",
                "It blends colours towards one grey, and clips the result.",
                when=lambda x, factor: x.shape[1] == 1 and factor <= 1,
            ),
        ),
    ),
    IMAGE(
        "normalize_channels",
        _normalise,
        options={"invert": (True,)},
        draw=_draw_normalisation,
        recipes=(
            Recipe("paddle.vision.transforms.normalize", "It takes channels first by default."),
            Recipe(
                "keras.layers.Normalization",
                "It takes the variance.",
                call=lambda x, mean, std: arguments(1, list(mean), [each**2 for each in std], dtype=x.dtype.name),
                then=lambda x, **_: [step("", x)],
            ),
        ),
    ),
    COLOUR(
        "image_gradients",
        _gradients,
        draw=_draw_images,
        floor=0,
        recipes=(
            Recipe(
                "tensorflow.*", "Both results have them last.", outputs="[np.moveaxis(each, -1, 1) for each in out]"
            ),
            _layer("ImageGradients"),
        ),
    ),
    MEASURE(
        "psnr",
        _psnr,
        dtypes=WIDE_FLOATS,
        params={"max_val": (1.0, 255.0)},
        floor=10,
        recipes=(
            Recipe("mindspore.nn.PSNR", "It is documented to answer in float32.", dtypes=_SINGLE),
            Recipe(
                "keras.ops.psnr",
                "It treats the whole tensor as one signal.",
                when=lambda x, **_: len(x) == 1,
                outputs="[out[0].reshape(1)]",
            ),
        ),
    ),
    MEASURE(
        "ssim",
        lambda x, y, **settings: _similarities(x, y, **settings)[0].mean(1),
        draw=_draw_ssim,
        params={**_STABILISERS, "k2": (0.03, 0.25)},
        # The variances are differences of squares, and are divided by as little as `k2` squared.
        floor=64,
        recipes=(_layer("SSIM"),),
    ),
    MEASURE(
        "ssim_multiscale",
        _multiscale_ssim,
        draw=_draw_pyramid,
        # Unrelated images have a positive index only with a large `k2`.
        params={**_STABILISERS, "k2": (0.5, 1.0)},
        floor=4,
        recipes=(_layer("MSSSIM"),),
    ),
    COLOUR("per_image_standardization", _standardise, draw=_draw_images, dtypes=_SINGLE, floor=10),
    IMAGE(
        "total_variation",
        _total_variation,
        draw=_draw_images,
        recipes=(Recipe("tensorflow.*", "It takes channels last.", convert={"x": channels_last}),),
    ),
]
OPERATIONS = of_images(_RECORDS)
