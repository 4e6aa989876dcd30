"""Reading an image at given coordinates: sampling grids, regions of interest and deformable convolution."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.drawing import Domain, Draw, between, indices
from opjury.catalog.layers import CHANNELS_FIRST, Sizes, channels_last
from opjury.catalog.operation import Family, Operation, Recipe, arguments, step
from opjury.oracles.dtypes import WIDE_FLOATS

# Nearer than this to a jump in the result, the rounding of a coordinate decides.
_MARGIN = 1e-3
_BOX_UNITS = 16


def _folded(at: np.ndarray, low: float, high: float) -> np.ndarray:
    span = high - low
    return low + span - np.abs((at - low) % (2 * span) - span) if span else np.full_like(at, low)


def _read(image: np.ndarray, cell: Sequence[np.ndarray], mode: str, fill: float) -> np.ndarray:
    """The last axes of `image` at whole coordinates, which `mode` brings inside."""
    inside: Any = True
    index = []
    for at, length in zip(cell, image.shape[-len(cell) :], strict=True):
        inside = inside & ((mode != "constant") | ((at >= 0) & (at < length)))
        if mode in ("mirror", "reflect"):
            at = _folded(at, *((0, length - 1) if mode == "mirror" else (-0.5, length - 0.5)))
        index.append((at % length if mode == "wrap" else at.clip(0, length - 1)).astype(int))
    return np.where(inside, image[(..., *index)], fill)


def _sample(image: np.ndarray, places: Any, order: int = 1, mode: str = "constant", fill: float = 0) -> Any:
    if order == 0:
        return _read(image, [np.rint(at) for at in places], mode, fill)
    total: Any = 0
    for corner in itertools.product(*((np.floor(at), np.floor(at) + 1) for at in places)):
        term = _read(image, corner, mode, fill)
        for at, whole in zip(places, corner, strict=True):
            term = term * (1 - np.abs(at - whole))
        total = total + term
    return total


def _untied(places: Any) -> Any:
    return np.all([np.abs(at % 1 - 0.5) > _MARGIN for at in places], 0)


def _draw_grid(rank: int, d: Draw) -> dict[str, Any]:
    count, most = d.size(1, 2), 9 if rank == 2 else 4
    return {
        "x": d.tensor((count, d.size(1, 3), *(d.size(1, most) for _ in range(rank)))),
        "grid": d.tensor((count, *(d.size(1, most - 1) for _ in range(rank)), rank), Domain(-1.3, 1.3, bounds=(-4, 4))),
    }


def _grid_places(x: np.ndarray, grid: np.ndarray, padding_mode: str, align_corners: bool) -> np.ndarray:
    """Axes: spatial axis, image, and the grid's own. A grid lists the last spatial axis first."""
    places = []
    for length, unit in zip(x.shape[2:], np.moveaxis(grid, -1, 0)[::-1], strict=True):
        low, high = (0, length - 1) if align_corners else (-0.5, length - 0.5)
        at = low + (unit + 1) / 2 * (high - low)
        at = _folded(at, low, high) if padding_mode == "reflection" else at
        places.append(at if padding_mode == "zeros" else at.clip(0, length - 1))
    return np.stack(places)


def _grid_sample(order: int, x: np.ndarray, **args: Any) -> np.ndarray:
    places = _grid_places(x, **args)
    return np.stack([_sample(image, places[:, i], order) for i, image in enumerate(x)])


def _draw_affine(rank: int, d: Draw) -> dict[str, Any]:
    count = d.size(1, 3)
    return {"x": d.tensor((count, rank, rank + 1)), "size": (count, 1, *(d.size(2, 5) for _ in range(rank)))}


def _affine_grid(x: np.ndarray, size: Sizes, align_corners: bool) -> Any:
    axes = [(2 * np.arange(n) + 1 - n) / (n - align_corners) for n in size[2:]]
    points = np.stack([*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(size[2:])], -1)
    return np.einsum("...j,nij->n...i", points, x)


def _draw_coordinates(d: Draw) -> dict[str, Any]:
    shape = [d.size(2, 6) for _ in range(d.choice(2, 1, 3))]
    return {"x": d.tensor(shape), "y": d.tensor((len(shape), d.size(1, 9)), Domain(-2, 6, bounds=(-12, 12)))}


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
    crops = [_sample(x[owner], places[:, i], int(method == "bilinear")) for i, owner in enumerate(owners)]
    return np.where(_depths(x, places) >= 0, crops, fill)


def _crop_is_settled(x: np.ndarray, boxes: Any, size: Sizes, method: str, **_: Any) -> Any:
    places = _crop_places(x, boxes, size)
    return (np.abs(_depths(x, places)) > _MARGIN) & (_untied(places)[:, None] | (method == "bilinear"))


def _crop_call(x: np.ndarray, boxes: Any, owners: Any, size: Sizes, method: str, fill: float) -> Any:
    return arguments(
        channels_last(x), (boxes.reshape(-1, 4) / _BOX_UNITS).astype("float32"), owners, size, method, fill
    )


def _roi_align(x: np.ndarray, boxes: Any, owners: Any, size: Sizes, scale: float, samples: int) -> np.ndarray:
    shares = np.stack(np.meshgrid(*((np.arange(n * samples) + 0.5) / (n * samples) for n in size), indexing="ij"))
    regions = []
    for owner, (first, last) in zip(owners, _in_pixels(x, boxes)[..., None, None], strict=True):
        values = _sample(x[owner], first + np.maximum(last - first, 1) * shares, mode="nearest")
        regions.append(values.reshape(-1, size[0], samples, size[1], samples).mean((2, 4)))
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


def _paddle_regions(whole: bool, x: Any, boxes: Any, owners: Any, size: Sizes, scale: float, **args: Any) -> Any:
    counts = np.bincount(owners, minlength=len(x)).astype("int32")
    settings = {} if whole else {"sampling_ratio": args["samples"], "aligned": False}
    return arguments(x, _rois(x, boxes, scale, whole), counts, size, scale, **settings)


def _draw_deformable(d: Draw) -> dict[str, Any]:
    count, channels, stride, padding = d.size(1, 2), d.size(1, 3), d.integer(1, 2), d.integer(0, 1)
    kernel = (d.choice(2, 3, 1), d.choice(3, 2, 1))
    lengths = [size + d.size(1, 4) for size in kernel]
    counts = [(length + 2 * padding - size) // stride + 1 for length, size in zip(lengths, kernel, strict=True)]
    return {
        "x": d.tensor((count, channels, *lengths)),
        "offsets": d.tensor((count, 2, kernel[0] * kernel[1], *counts), between(-2, 2)),
        "weight": d.tensor((d.size(1, 3), channels, *kernel), between(-1, 1)),
        "stride": stride,
        "padding": padding,
    }


def _deformable(x: np.ndarray, offsets: np.ndarray, weight: np.ndarray, stride: int, padding: int) -> Any:
    cells = np.indices(weight.shape[2:]).reshape(2, -1, 1, 1)
    regular = cells + np.indices(offsets.shape[3:])[:, None] * stride - padding
    patches = np.stack([_sample(image, regular + shifts) for image, shifts in zip(x, offsets, strict=True)])
    return np.einsum("nckhw,ock->nohw", patches, weight.reshape(*weight.shape[:2], -1))


def _as_channels(offsets: np.ndarray) -> np.ndarray:
    return offsets.reshape(len(offsets), -1, *offsets.shape[3:])


# A rounded coordinate gives a little weight to a neighbour, so the pixels are kept to one scale.
SAMPLING = Family("image", category="image", dtypes=WIDE_FLOATS, domain=between(-4, 4), floor=16)
_ALIGNMENTS = {"align_corners": (True, False)}
_SCALES = {"scale": (1.0, 0.5, 0.25)}
_COUNTED = "It takes columns first, and the number of boxes in each image."


def _grid_record(rank: int, order: int) -> Operation:
    chainer = Recipe(
        "chainer.functions.spatial_transformer_sampler",
        "Its grid has the coordinates first, and it has no settings.",
        assume={"padding_mode": "zeros", "align_corners": True},
        convert={"grid": lambda grid, **_: np.moveaxis(grid, -1, 1)},
    )
    apis = "torch.nn.functional.grid_sample paddle.nn.functional.grid_sample mindspore.ops.grid_sample"
    return SAMPLING(
        f"grid_sample_{('nearest', 'linear')[order]}{rank}d",
        partial(_grid_sample, order),
        draw=partial(_draw_grid, rank),
        params={"padding_mode": ("zeros", "border", "reflection"), **_ALIGNMENTS},
        defined=None if order else lambda x, **args: _untied(_grid_places(x, **args))[:, None],
        same_kernel_as="" if order else f"grid_sample_linear{rank}d",
        recipes=(
            Recipe(apis, "`mode` chooses the method.", fixed={"mode": ("nearest", "bilinear")[order]}),
            *([chainer] if (rank, order) == (2, 1) else []),
        ),
    )


def _affine_record(rank: int, *recipes: Recipe) -> Operation:
    apis = "torch.nn.functional.affine_grid paddle.nn.functional.affine_grid mindspore.ops.affine_grid"
    return SAMPLING(
        f"affine_grid{rank}d",
        _affine_grid,
        draw=partial(_draw_affine, rank),
        params=_ALIGNMENTS,
        spellings={"size": "out_shape"},
        floor=4,
        recipes=(Recipe(apis, "It serves both ranks."), *recipes),
    )


def _coordinates_record(order: int) -> Operation:
    return SAMPLING(
        f"map_coordinates_{('nearest', 'linear')[order]}",
        lambda x, y, mode, fill: _sample(x, y, order, mode, fill),
        draw=_draw_coordinates,
        params={"mode": ("constant", "nearest", "wrap", "mirror", "reflect"), "fill": (0.0, 1.5)},
        defined=None if order else lambda x, y, **_: _untied(y),
        same_kernel_as="" if order else "map_coordinates_linear",
        recipes=(
            Recipe(
                "jax.scipy.ndimage.map_coordinates keras.ops.image.map_coordinates",
                "`order` chooses the method.",
                call=lambda x, y, mode, fill: arguments(x, y, order, mode, fill),
            ),
        ),
    )


OPERATIONS = [
    *(_grid_record(rank, order) for order in (1, 0) for rank in (2, 3)),
    _affine_record(
        2,
        Recipe(
            "chainer.functions.spatial_transformer_grid",
            "It takes only the spatial size, aligns the corners, and puts the coordinates first.",
            assume={"align_corners": True},
            call=lambda x, size, **_: arguments(x, size[2:]),
            outputs="[np.moveaxis(out[0], 1, -1)]",
        ),
    ),
    _affine_record(3),
    *map(_coordinates_record, (1, 0)),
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
        params={**_SCALES, "samples": (2, 1, 3)},
        recipes=(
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
                when=lambda boxes, **_: boxes[:, 1].all(),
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
    SAMPLING(
        "deformable_conv2d",
        _deformable,
        draw=_draw_deformable,
        recipes=(
            Recipe(
                "paddle.vision.ops.deform_conv2d",
                "Its offsets are a row and a column for each cell in turn.",
                rename={"offsets": "offset"},
                convert={"offsets": lambda offsets, **_: _as_channels(offsets.swapaxes(1, 2))},
            ),
            Recipe(
                "chainer.functions.deformable_convolution_2d_sampler",
                "Its offsets are all the columns and then all the rows.",
                rename={"offsets": "offset"},
                convert={"offsets": lambda offsets, **_: _as_channels(offsets[:, ::-1])},
            ),
            Recipe(
                "mindspore.ops.deformable_conv2d",
                "Its offsets are all the columns, all the rows and then a mask, and it takes sizes for every axis.",
                call=lambda x, offsets, weight, stride, padding: arguments(
                    x,
                    weight,
                    _as_channels(np.concatenate([offsets[:, ::-1], np.ones_like(offsets[:, :1])], 1)),
                    weight.shape[2:],
                    (1, 1, stride, stride),
                    (padding,) * 4,
                ),
            ),
        ),
    ),
]
