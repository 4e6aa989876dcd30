"""Reading an image at given coordinates: sampling grids, affine transforms and deformable convolution."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.drawing import Domain, Draw, Slot, between
from opjury.catalog.images import PLANES_FIRST, UNBATCHED, of_images, pixels
from opjury.catalog.layers import Sizes, padded, windows
from opjury.catalog.operation import Family, Operation, Recipe, arguments
from opjury.oracles.dtypes import WIDE_FLOATS

# Nearer than this to a jump in the result, the rounding of a coordinate decides.
MARGIN = 1e-3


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


def sample(image: np.ndarray, places: Any, order: int = 1, mode: str = "constant", fill: float = 0) -> Any:
    if order == 0:
        return _read(image, [np.rint(at) for at in places], mode, fill)
    total: Any = 0
    for corner in itertools.product(*((np.floor(at), np.floor(at) + 1) for at in places)):
        term = _read(image, corner, mode, fill)
        for at, whole in zip(places, corner, strict=True):
            term = term * (1 - np.abs(at - whole))
        total = total + term
    return total


def untied(places: Any) -> Any:
    return np.all([np.abs(at % 1 - 0.5) > MARGIN for at in places], 0)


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
    return np.stack([sample(image, places[:, i], order) for i, image in enumerate(x)])


def _draw_affine(rank: int, d: Draw) -> dict[str, Any]:
    count = d.size(1, 3)
    return {"x": d.tensor((count, rank, rank + 1)), "size": (count, 1, *(d.size(2, 5) for _ in range(rank)))}


def _affine_grid(x: np.ndarray, size: Sizes, align_corners: bool) -> Any:
    axes = [(2 * np.arange(n) + 1 - n) / (n - align_corners) for n in size[2:]]
    points = np.stack([*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(size[2:])], -1)
    return np.einsum("...j,nij->n...i", points, x)


def _draw_coordinates(d: Draw) -> dict[str, Any]:
    shape = [d.size(1, 6) for _ in range(d.choice(2, 1, 3))]
    points = (d.size(1, 9), *d.choice((), (), (2,)))
    return {"x": d.tensor(shape), "y": d.tensor((len(shape), *points), Domain(-2, 6, bounds=(-12, 12)))}


def _draw_planes(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor((d.choice(1, 2), d.size(1, 3), 1 + d.size(1, 6), 1 + d.size(1, 6)))}


def _draw_transform(d: Draw) -> dict[str, Any]:
    """Each row of `matrix` gives a source coordinate, the column's first, from the column, the row and 1."""
    shears = d.choice((1.0, 0.0, 0.0, 1.0), (0.75, 0.25, -0.5, 1.25), (0.0, 1.0, 1.0, 0.0), (-1.0, 0.0, 0.0, 2.0))
    shifts = d.choice((0.375, -0.625), (1.0, -2.0), (0.0, 0.0), (9.125, -7.375))
    return _draw_planes(d) | {"matrix": ((*shears[:2], shifts[0]), (*shears[2:], shifts[1]))}


def _source_places(x: np.ndarray, matrix: Any) -> Any:
    rows, columns = np.indices(x.shape[2:])
    return np.tensordot(np.array(matrix)[::-1], [columns, rows, np.ones_like(rows)], 1)


def _transform(x: np.ndarray, matrix: Any, interpolation: str, fill_mode: str, fill_value: float) -> Any:
    return sample(x, _source_places(x, matrix), int(interpolation == "bilinear"), fill_mode, fill_value)


def _transform_is_settled(x: np.ndarray, matrix: Any, interpolation: str, fill_mode: str, **_: Any) -> Any:
    """The modes are documented by whole pixels, which leaves open what lies between a wrapped image's two ends."""
    places = _source_places(x, matrix)
    inside = [(at >= 0) & (at <= n - 1) | (at % 1 == 0) for at, n in zip(places, x.shape[2:], strict=True)]
    return (np.all(inside, 0) | (fill_mode != "wrap")) & (untied(places) | (interpolation == "bilinear"))


def _transform_call(x: np.ndarray, matrix: Any, unbatched: bool = False, **settings: Any) -> Any:
    transform = np.array([*matrix[0], *matrix[1], 0, 0], "float32")
    return arguments(pixels(x, unbatched), transform if unbatched else np.tile(transform, (len(x), 1)), **settings)


def _blur(x: np.ndarray, kernel_size: Sizes, sigma: tuple[float, ...]) -> Any:
    bells = [np.exp(-(((np.arange(n) - n // 2) / s) ** 2) / 2) for n, s in zip(kernel_size, sigma, strict=True)]
    weights = np.outer(*bells).ravel()
    return (
        windows(padded(x, [(n // 2, n // 2) for n in kernel_size]), kernel_size, (1, 1), (1, 1))
        @ weights
        / weights.sum()
    )


def _clear_of_border(x: np.ndarray, kernel_size: Sizes, **_: Any) -> Any:
    """Keras does not say what lies outside the image."""
    rows, columns = (np.minimum(np.arange(n), np.arange(n)[::-1]) for n in x.shape[2:])
    return np.logical_and.outer(rows >= kernel_size[0] // 2, columns >= kernel_size[1] // 2)


def _draw_deformable(d: Draw) -> dict[str, Any]:
    count, channels, stride, padding = d.size(1, 2), d.size(1, 3), d.integer(1, 2), d.integer(0, 1)
    kernel, dilation, groups = (d.choice(2, 3, 1), d.choice(3, 2, 1)), d.choice(1, 1, 2), d.choice(1, 1, 2)
    spare = [d.size(1, 4) for _ in kernel]
    lengths = [(size - 1) * dilation + 1 + extra for size, extra in zip(kernel, spare, strict=True)]
    counts = [(extra + 2 * padding) // stride + 1 for extra in spare]
    return {
        "x": d.tensor((count, channels * groups, *lengths)),
        "offsets": d.tensor((count, 2, kernel[0] * kernel[1], *counts), between(-2, 2)),
        "weight": d.tensor((d.size(1, 3) * groups, channels, *kernel), between(-1, 1)),
        "stride": stride,
        "padding": padding,
        "dilation": dilation,
        "groups": groups,
    }


def _deformable(x: np.ndarray, offsets: np.ndarray, weight: np.ndarray, groups: int, **args: Any) -> Any:
    cells = np.indices(weight.shape[2:]).reshape(2, -1, 1, 1) * args["dilation"]
    regular = cells + np.indices(offsets.shape[3:])[:, None] * args["stride"] - args["padding"]
    patches = np.stack([sample(image, regular + shifts) for image, shifts in zip(x, offsets, strict=True)])
    patches = patches * args["mask"][:, None] if "mask" in args else patches
    parts = zip(np.split(patches, groups, 1), np.split(weight.reshape(*weight.shape[:2], -1), groups), strict=True)
    result = np.concatenate([np.einsum("nckhw,ock->nohw", *part) for part in parts], 1)
    return result + args["bias"][:, None, None] if "bias" in args else result


def _as_channels(offsets: np.ndarray) -> np.ndarray:
    return offsets.reshape(len(offsets), -1, *offsets.shape[3:])


# A rounded coordinate gives a little weight to a neighbour, so the pixels are kept to one scale.
SAMPLING = Family("image", category="image", dtypes=WIDE_FLOATS, domain=between(-4, 4), floor=16)
_ALIGNMENTS = {"align_corners": (True, False)}
_PADDING_MODES = ("zeros", "border", "reflection")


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
        params={"padding_mode": _PADDING_MODES, **_ALIGNMENTS},
        defined=None if order else lambda x, **args: untied(_grid_places(x, **args))[:, None],
        same_kernel_as="" if order else f"grid_sample_linear{rank}d",
        recipes=(
            Recipe(apis, "`mode` chooses the method.", fixed={"mode": ("nearest", "bilinear")[order]}),
            Recipe(
                f"torch.grid_sampler torch.grid_sampler_{rank}d",
                "It takes both modes as numbers.",
                call=lambda x, grid, padding_mode, align_corners: arguments(
                    x, grid, 1 - order, _PADDING_MODES.index(padding_mode), align_corners
                ),
            ),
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
        lambda x, y, mode, fill: sample(x, y, order, mode, fill),
        draw=_draw_coordinates,
        params={"mode": ("constant", "nearest", "wrap", "mirror", "reflect"), "fill": (0.0, 1.5)},
        defined=None if order else lambda x, y, **_: untied(y),
        same_kernel_as="" if order else "map_coordinates_linear",
        recipes=(
            Recipe(
                "jax.scipy.ndimage.map_coordinates keras.ops.image.map_coordinates",
                "`order` chooses the method.",
                call=lambda x, y, mode, fill: arguments(x, y, order, mode, fill),
            ),
        ),
    )


_RECORDS = [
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
        "affine_transform",
        _transform,
        draw=_draw_transform,
        dtypes=("float32",),
        params={
            "interpolation": ("bilinear", "nearest"),
            "fill_mode": ("constant", "nearest", "reflect", "wrap"),
            "fill_value": (0.0, 1.5),
        },
        options=UNBATCHED,
        defined=_transform_is_settled,
        recipes=(
            Recipe(
                "keras.ops.image.affine_transform",
                "It takes channels last, and eight numbers for each image.",
                call=_transform_call,
                outputs=PLANES_FIRST,
            ),
        ),
    ),
    SAMPLING(
        "gaussian_blur",
        _blur,
        draw=lambda d: {"x": d.tensor((d.choice(1, 2), d.size(1, 3), 4 + d.size(1, 6), 4 + d.size(1, 6)))},
        params={"kernel_size": ((3, 3), (5, 5), (3, 5), (1, 3)), "sigma": ((1.0, 1.0), (2.0, 2.0), (0.5, 2.0))},
        options=UNBATCHED,
        defined=_clear_of_border,
        recipes=(
            Recipe(
                "keras.ops.image.gaussian_blur",
                "It takes channels last.",
                call=lambda x, unbatched=False, **settings: arguments(pixels(x, unbatched), **settings),
                outputs=PLANES_FIRST,
            ),
        ),
    ),
    SAMPLING(
        "deformable_conv2d",
        _deformable,
        draw=_draw_deformable,
        neutral={"dilation": 1, "groups": 1},
        spellings={"bias": "b"},
        options={
            "bias": lambda weight, **_: [Slot(weight.shape[:1])],
            "mask": lambda offsets, **_: [Slot((offsets.shape[0], *offsets.shape[2:]), between(0, 1))],
        },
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
                assume={"dilation": 1, "groups": 1},
                call=lambda x, offsets, weight, stride, padding, **_: arguments(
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
OPERATIONS = of_images(_RECORDS)
