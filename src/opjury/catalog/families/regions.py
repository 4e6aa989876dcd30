"""Cropping and pooling an image's regions of interest."""

from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.drawing import Draw, between, indices
from opjury.catalog.families.warping import MARGIN, SAMPLING, sample, untied
from opjury.catalog.images import of_images
from opjury.catalog.layers import CHANNELS_FIRST, Sizes, channels_last
from opjury.catalog.operation import Recipe, arguments, step

_BOX_UNITS = 16
_SCALES = {"scale": (1.0, 0.5, 0.25)}
_COUNTED = "It takes columns first, and the number of boxes in each image."


def _draw_regions(d: Draw, reach: int = 0, sizes: Sizes = (3, 2, 1, 4, 5)) -> dict[str, Any]:
    """A box is two corners, each a row and a column, in sixteenths of the way from the first pixel to the last."""
    images, count = d.size(1, 2), d.size(1, 4)
    corners = between(-reach, _BOX_UNITS + reach, dtype="int32", repair=lambda boxes: np.sort(boxes, 1))
    return {
        "x": d.tensor((images, d.size(1, 3), 4 + d.size(0, 5), 4 + d.size(0, 5))),
        "boxes": d.tensor((count, 2, 2), corners),
        "owners": d.tensor((count,), indices(images, repair=np.sort)),
        "size": (d.choice(*sizes), d.choice(*sizes[1:], sizes[0])),
    }


def _in_pixels(x: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    return boxes * (np.array(x.shape[2:]) - 1) / _BOX_UNITS


def _crop_places(x: np.ndarray, boxes: np.ndarray, size: Sizes) -> np.ndarray:
    """Axes: spatial axis, box, row, column."""
    shares = np.stack(np.meshgrid(*(np.linspace(0, 1, n) if n > 1 else [0.5] for n in size), indexing="ij"))
    first, last = _in_pixels(x, boxes).transpose(1, 2, 0)[..., None, None]
    return first + (last - first) * shares[:, None]


def _depths(x: np.ndarray, places: np.ndarray) -> np.ndarray:
    """How far inside the image each place is."""
    return np.minimum(places, np.reshape(x.shape[2:], (2, 1, 1, 1)) - 1 - places).min(0)[:, None]


def _crop_and_resize(x: np.ndarray, boxes: Any, owners: Any, size: Sizes, method: str, fill: float) -> Any:
    places = _crop_places(x, boxes, size)
    crops = [sample(x[owner], places[:, i], int(method == "bilinear")) for i, owner in enumerate(owners)]
    return np.where(_depths(x, places) >= 0, np.stack(crops), fill)


def _crop_is_settled(x: np.ndarray, boxes: Any, size: Sizes, method: str, **_: Any) -> Any:
    places = _crop_places(x, boxes, size)
    return (np.abs(_depths(x, places)) > MARGIN) & (untied(places)[:, None] | (method == "bilinear"))


def _crop_call(x: np.ndarray, boxes: Any, owners: Any, size: Sizes, method: str, fill: float) -> Any:
    return arguments(
        channels_last(x), (boxes.reshape(-1, 4) / _BOX_UNITS).astype("float32"), owners, size, method, fill
    )


def _roi_align(
    x: np.ndarray, boxes: Any, owners: Any, size: Sizes, scale: float, samples: int, aligned: bool = False
) -> np.ndarray:
    """With `samples` of -1 a bin gets one for each pixel. An `aligned` box is half a pixel back, and is not widened."""
    regions = []
    for owner, (first, last) in zip(owners, _in_pixels(x, boxes), strict=True):
        sides = np.maximum(last - first, 0 if aligned else 1)
        counts = [samples if samples > 0 else int(np.ceil(side / n)) for side, n in zip(sides, size, strict=True)]
        axes = zip(first - aligned / 2, sides, np.multiply(size, counts), strict=True)
        places = np.meshgrid(*(at + side * (np.arange(n) + 0.5) / n for at, side, n in axes), indexing="ij")
        values = sample(x[owner], places, mode="nearest")
        regions.append(values.reshape(-1, size[0], counts[0], size[1], counts[1]).mean((2, 4)))
    return np.stack(regions)


def _roi_pool(x: np.ndarray, boxes: Any, owners: Any, size: Sizes, scale: float) -> np.ndarray:
    regions = []
    for owner, (first, last) in zip(owners, _in_pixels(x, boxes).astype(int), strict=True):
        region = x[owner, :, first[0] : last[0] + 1, first[1] : last[1] + 1]
        for axis, count in enumerate(size, 1):
            n = region.shape[axis]
            bins = (range(at * n // count, -(-(at + 1) * n // count)) for at in range(count))
            region = np.stack([region.take(cells, axis).max(axis) for cells in bins], axis)
        regions.append(region)
    return np.stack(regions)


def _rois(x: np.ndarray, boxes: Any, scale: float, whole: bool = False, rows_first: bool = False, **_: Any) -> Any:
    corners = np.floor(_in_pixels(x, boxes)) if whole else _in_pixels(x, boxes)
    return ((corners if rows_first else corners[..., ::-1]) / scale).reshape(-1, 4).astype(x.dtype)


def _owned_rois(owners: Any, **args: Any) -> Any:
    return np.column_stack([owners.astype(args["x"].dtype), _rois(**args)])


def _paddle_regions(
    whole: bool, x: Any, boxes: Any, owners: Any, size: Sizes, scale: float, aligned: bool = False, **args: Any
) -> Any:
    counts = np.bincount(owners, minlength=len(x)).astype("int32")
    settings = {} if whole else {"sampling_ratio": args["samples"], "aligned": aligned}
    return arguments(x, _rois(x, boxes, scale, whole), counts, size, scale, **settings)


_RECORDS = [
    SAMPLING(
        "crop_and_resize",
        _crop_and_resize,
        draw=partial(_draw_regions, reach=3),
        dtypes=("float32",),
        params={"method": ("bilinear", "nearest"), "fill": (0.0, 1.5)},
        defined=_crop_is_settled,
        recipes=(
            Recipe("*", "It takes channels last, and boxes as fractions.", call=_crop_call, outputs=CHANNELS_FIRST),
        ),
    ),
    SAMPLING(
        "roi_align",
        _roi_align,
        draw=_draw_regions,
        params={**_SCALES, "samples": (2, 1, 3, -1)},
        options={"aligned": (True,)},
        recipes=(
            Recipe("chainer.*", "It takes no negative number of samples.", when=lambda samples, **_: samples > 0),
            Recipe("paddle.vision.ops.roi_align", _COUNTED, call=partial(_paddle_regions, False)),
            Recipe(
                "chainer.functions.roi_average_align_2d",
                "It takes rows first.",
                call=lambda **a: arguments(
                    a["x"], _rois(**a, rows_first=True), a["owners"], a["size"], a["scale"], a["samples"]
                ),
            ),
            Recipe(
                "mindspore.ops.ROIAlign",
                "Each box begins with its image, is widened by default, and counts as padding if it ends at zero.",
                call=lambda size, scale, samples, **_: arguments(*size, scale, samples, roi_end_mode=0),
                then=lambda **args: [step("", args["x"], _owned_rois(**args))],
                when=lambda boxes, samples, **_: samples > 0 and boxes[:, 1].all(),
            ),
        ),
    ),
    SAMPLING(
        "roi_pool",
        _roi_pool,
        # With other sizes, the rounding of a bin's width decides which pixels it holds.
        draw=partial(_draw_regions, sizes=(2, 4, 1)),
        params=_SCALES,
        accuracy="exact",
        floor=0,
        recipes=(
            Recipe("paddle.vision.ops.roi_pool", _COUNTED, call=partial(_paddle_regions, True)),
            Recipe(
                "chainer.functions.roi_pooling_2d",
                "Each box begins with its image.",
                call=lambda **a: arguments(a["x"], _owned_rois(**a, whole=True), *a["size"], a["scale"]),
            ),
        ),
    ),
]
OPERATIONS = of_images(_RECORDS)
