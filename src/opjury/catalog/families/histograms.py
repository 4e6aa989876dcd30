"""Counts and weights in bins of one or more dimensions, and marks of the classes that occur."""

from typing import Any

import numpy as np

from opjury.catalog.drawing import Domain, Draw, Slot, between, indices
from opjury.catalog.operation import Family, Recipe, arguments, slow, step
from opjury.oracles.dtypes import WIDE_FLOATS

Range = tuple[float, float]
_WEIGHTS = between(0.25, 4)


def _draw_range(d: Draw) -> Range:
    """Every edge of 1, 2, 4 or 8 bins in these ranges is exact in binary."""
    return d.choice((-4.0, 4.0), (-8.0, 8.0), (0.0, 2.0), (-1.0, 3.0))


def _draw_grid(d: Draw, rank: int) -> dict[str, Any]:
    bins, ranges = [d.choice(4, 2, 1) for _ in range(3)], [_draw_range(d) for _ in range(3)]
    return {"bins": bins[:rank], "range": ranges[:rank]}


def _draw_points(d: Draw) -> dict[str, Any]:
    rank = d.choice(2, 3, 1)
    return {"x": d.tensor((*d.shape(1, 1), rank)), **_draw_grid(d, rank)}


def _draw_pairs(d: Draw) -> dict[str, Any]:
    shape = d.shape(1, 1)
    return {"x": d.tensor(shape), "y": d.tensor(shape), **_draw_grid(d, 2)}


def _draw_weighted(d: Draw) -> dict[str, Any]:
    shape = d.shape(1, 1)
    grid = {"bins": d.choice(4, 8, 2, 1), "range": _draw_range(d)}
    return {"x": d.tensor(shape), "weight": d.tensor(shape, _WEIGHTS), **grid, "density": d.flag()}


def _clear_of_quarters(*operands: np.ndarray, **_: Any) -> bool:
    """Rounding may put a value that is beside an edge on its other side. Every edge is a multiple of a quarter."""
    distances = (np.abs(operand - np.rint(operand * 4) / 4) for operand in operands)
    return not any(((distance > 0) & (distance < 1e-5)).any() for distance in distances)


def _counts(x: np.ndarray, bins: list[int], range: list[Range], weight: np.ndarray | None = None) -> np.ndarray:
    return np.histogramdd(
        x.astype("float64"), bins, range, weights=None if weight is None else weight.astype("float64")
    )[0]


def _quarters(x: Slot, **_: Any) -> list[Slot]:
    """List a weight for each point. They are multiples of a quarter, so that their sums are exact."""
    return [Slot(x.shape[:1], between(0.25, 4, repair=lambda weights: np.rint(weights * 4) / 4))]


def _weighted(x: np.ndarray, weight: np.ndarray, bins: int, range: Range, density: bool) -> np.ndarray:
    return np.histogram(x, bins, range, density, weight)[0]


def _flat(range: list[Range], **_: Any) -> list[float]:
    return [end for ends in range for end in ends]


def _draw_edges(d: Draw) -> dict[str, Any]:
    shape = d.shape(1, 2, min_size=2)
    return {"x": d.tensor(shape), "bins": d.size(1, 10), "range": d.choice(None, _draw_range(d), (0.1, 0.7))}


def _bin_edges(x: np.ndarray, bins: int, range: Range | None) -> np.ndarray:
    low, high = range or (x.min(), x.max())
    return np.linspace(low, high, bins + 1)


def _draw_multi_hot(d: Draw) -> dict[str, Any]:
    shape, classes = d.shape(1, 2), d.size(1, 9)
    return {"x": d.tensor(shape, indices(classes, d.dtype)), "num_classes": classes}


_BINS = Family(
    "reduction",
    dtypes=WIDE_FLOATS,
    domain=Domain(edges=(-4, 0, 3, 4)),
    accuracy="exact",
    nonfinite="unspecified",
    keeps_precision=False,
    defined=_clear_of_quarters,
    recipes=(slow("mindspore.numpy.histogram*", "It is composed of hundreds of small operations."),),
)
_CLASSES = Family("reduction", dtypes=("int32", "int64"), accuracy="exact")

OPERATIONS = [
    _BINS(
        "histogramdd",
        _counts,
        draw=_draw_points,
        options={"weight": _quarters},
        spellings={"x": "sample", "range": "ranges"},
        recipes=(Recipe("torch.* paddle.*", "It takes the ends in one flat list.", convert={"range": _flat}),),
    ),
    _BINS(
        "histogram2d",
        lambda x, y, **grid: _counts(np.stack([x, y], 1), **grid),
        draw=_draw_pairs,
        options={"weight": _quarters},
        same_kernel_as="histogramdd",
    ),
    _BINS(
        "weighted_histogram",
        _weighted,
        draw=_draw_weighted,
        accuracy="normwise",
        same_kernel_as="histogram",
        recipes=(
            Recipe(
                "torch.histogram",
                "It sums weights on request.",
                call=lambda x, weight, bins, **rest: arguments(x, bins, weight=weight, **rest),
            ),
            Recipe("jax.numpy.histogram mindspore.numpy.histogram", "It sums weights on request."),
            Recipe(
                "paddle.histogram",
                "It takes the two ends apart.",
                call=lambda x, weight, bins, range, density: arguments(x, bins, *range, weight=weight, density=density),
            ),
        ),
    ),
    _BINS(
        "histogram_bin_edges",
        _bin_edges,
        draw=_draw_edges,
        accuracy="normwise",
        # Each library widens an empty range in its own way.
        defined=lambda x, bins, range: range is not None or np.ptp(x) > 1e-3 * np.abs(x).max(),
        recipes=(
            Recipe(
                "paddle.*",
                "It takes the two ends apart, and two zeros for those of the data.",
                call=lambda x, bins, range: arguments(x, bins, *(range or (0, 0))),
            ),
        ),
    ),
    _CLASSES(
        "multi_hot",
        lambda x, num_classes: np.eye(num_classes)[x].max(-2),
        draw=_draw_multi_hot,
        recipes=(
            Recipe(
                "tensorflow.math.bincount",
                "It marks the classes in each row on request.",
                call=lambda x, num_classes: arguments(x, minlength=num_classes, axis=-1, binary_output=True),
            ),
            Recipe(
                "keras.layers.CategoryEncoding",
                "The classes are its tokens.",
                call=lambda x, num_classes: arguments(num_classes, output_mode="multi_hot"),
                then=lambda x, num_classes: [step("", x)],
            ),
        ),
    ),
]
