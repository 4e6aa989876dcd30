"""Sorting, selection and searching. Where ties leave indices free, the values that they point at are judged."""

from typing import Any

import numpy as np

from opjury.catalog.axes import slices_without_nan, values_and_indexed
from opjury.catalog.defaults import draw_along_axis
from opjury.catalog.drawing import Domain, Draw
from opjury.catalog.operation import Family, Recipe
from opjury.oracles.dtypes import COMMON_INTEGERS, REAL
from opjury.oracles.rules import Rule

SORTING = Family("sorting", dtypes=REAL, accuracy="exact", nonfinite="specified")
ALONG_AXIS = SORTING.but(draw=draw_along_axis, defined=slices_without_nan, neutral={"axis": -1})
_LISTED_DTYPES = Recipe(
    "mindspore.ops.* mindspore.Tensor.*",
    "The docstring of `sort` lists these dtypes.",
    dtypes=("float32", "float16", *COMMON_INTEGERS),
)
SORT = ALONG_AXIS.but(
    recipes=(_LISTED_DTYPES,),
    params={"descending": (False, True)},
    neutral={"descending": False},
    same_kernel_as="sort",
)
PARTITION = ALONG_AXIS.but(same_kernel_as="partition")
_ASCENDING = Domain(repair=np.sort)


def _sorted(x: np.ndarray, axis: int, descending: bool = False, **_: Any) -> np.ndarray:
    return -np.sort(-x, axis) if descending else np.sort(x, axis)


def _draw_k(d: Draw) -> dict[str, Any]:
    drawn = draw_along_axis(d)
    return drawn | {"k": d.size(1, drawn["x"].shape[drawn["axis"]])}


def _draw_kth(d: Draw) -> dict[str, Any]:
    drawn = _draw_k(d)
    return {"x": drawn["x"], "kth": drawn["k"] - 1, "axis": drawn["axis"]}


def _top_k(x: np.ndarray, axis: int, k: int, largest: bool) -> list[np.ndarray]:
    return [_sorted(x, axis, largest).take(np.arange(k), axis)] * 2


def _parts_sorted(partitioned: str) -> str:
    """A witness: sorting each side of a partition sorts the whole."""
    return f"[np.concatenate([np.sort(part, axis) for part in np.split({partitioned}, [kth, kth + 1], axis)], axis)]"


def _draw_search(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor(d.shape(1, 1), _ASCENDING), "y": d.tensor(d.shape(1, 1))}


def _draw_bins(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor(d.shape(1, 2)), "y": d.tensor((d.size(1, 5),), _ASCENDING)}


def _strict_bins(x: np.ndarray, y: np.ndarray, **_: Any) -> Any:
    """PyTorch leaves the result undefined unless the boundaries increase strictly, and NaN is in no bin."""
    return ~np.isnan(x) & (y[1:] > y[:-1]).all() & ~np.isnan(y).any()


def _no_nan(x: np.ndarray) -> Any:
    """Libraries differ, on purpose, on whether NaNs are one value or many."""
    return not np.isnan(x).any()


UNIQUE = SORTING.but(
    draw=lambda d: {"x": d.tensor((d.size(1, 12),))},
    domain=Domain(-2, 2),
    defined=_no_nan,
    same_kernel_as="unique",
)
_UNSORTED = "It does not promise to sort the values."


def _infinity_goes_last(sequence: str) -> Rule:
    return Rule(
        "infinity-goes-last",
        "With an infinity, the result is documented to be the length of the sequence.",
        "docstrings of paddle.searchsorted and paddle.bucketize",
        lambda e: e.touches(np.isinf),
        "paddle.*",
        allows=lambda e: e.actual == e.args[sequence].shape[-1],
    )


OPERATIONS = [
    SORT("sort", lambda x, **order: [_sorted(x, **order)] * 2, witness=values_and_indexed()),
    SORT("argsort", _sorted, witness="[np.take_along_axis(x, out[0], axis)]"),
    SORT(
        "stable_argsort",
        lambda x, axis, descending: np.argsort(-x if descending else x, axis, kind="stable"),
        recipes=(
            Recipe(
                "torch.argsort tensorflow.argsort jax.numpy.argsort paddle.argsort mindspore.mint.argsort",
                "`stable` keeps equal elements in their order.",
                fixed={"stable": True},
            ),
        ),
    ),
    SORTING(
        "msort",
        lambda x: np.sort(x, 0),
        draw=lambda d: {"x": d.tensor(d.shape())},
        defined=lambda x: slices_without_nan(x, 0),
        recipes=(_LISTED_DTYPES,),
        same_kernel_as="sort",
    ),
    ALONG_AXIS(
        "top_k",
        _top_k,
        draw=_draw_k,
        params={"largest": (True, False, True)},
        neutral={"largest": True},
        witness=values_and_indexed(),
        recipes=(Recipe("mlx.*", "Its results come in any order.", outputs="[np.flip(np.sort(out[0], axis), axis)]"),),
    ),
    ALONG_AXIS(
        "kthvalue",
        lambda x, axis, k: [np.sort(x, axis).take(k - 1, axis)] * 2,
        draw=_draw_k,
        defined=lambda x, axis, k: slices_without_nan(x, axis, keepdims=False),
        witness="[out[0], np.take_along_axis(x, np.expand_dims(out[1], axis), axis).squeeze(axis)]",
    ),
    PARTITION("partition", _sorted, draw=_draw_kth, witness=_parts_sorted("out[0]")),
    PARTITION("argpartition", _sorted, draw=_draw_kth, witness=_parts_sorted("np.take_along_axis(x, out[0], axis)")),
    SORTING(
        "searchsorted",
        np.searchsorted,
        draw=_draw_search,
        params={"side": ("left", "right")},
        defined=lambda x, y, side: ~np.isnan(y) & ~np.isnan(x).any(),  # NaN has no place in an order
        rules=(_infinity_goes_last("x"),),
    ),
    SORTING(
        "digitize bucketize",
        lambda x, y, right: np.searchsorted(y, x, "left" if right else "right"),
        draw=_draw_bins,
        params={"right": (False, True)},
        neutral={"right": False},
        defined=_strict_bins,
        same_kernel_as="searchsorted",
        rules=(_infinity_goes_last("y"),),
        recipes=(
            Recipe(
                "*.bucketize",
                "Its `right` names the side to search from, not the closed end of a bin.",
                convert={"right": lambda right, **_: not right},
            ),
            Recipe(
                "mindspore.ops.bucketize",
                "It takes the boundaries as a list.",
                convert={"y": lambda y, **_: y.astype("float64").tolist()},
            ),
        ),
    ),
    SORTING(
        "isin in1d",
        np.isin,
        draw=lambda d: {"x": d.tensor(d.shape(1, 1)), "y": d.tensor(d.shape(1, 1))},
        params={"invert": (False, True)},
    ),
    UNIQUE(
        "unique unique_values",
        np.unique,
        recipes=(
            Recipe(
                "tensorflow.unique mindspore.ops.unique mindspore.numpy.unique jax.numpy.unique_values",
                _UNSORTED,
                outputs="[np.sort(out[0])]",
            ),
        ),
    ),
    UNIQUE(
        "unique_counts unique_with_counts",
        lambda x: np.unique(x, return_counts=True),
        recipes=(
            Recipe(
                "torch.unique paddle.unique mindspore.mint.unique",
                "It counts on request.",
                fixed={"return_counts": True},
            ),
            Recipe(
                "tensorflow.unique_with_counts",
                _UNSORTED,
                outputs="[np.sort(out[0]), out[2][np.argsort(out[0])]]",
            ),
        ),
    ),
    UNIQUE("unique_consecutive", lambda x: x[np.append(True, x[1:] != x[:-1])]),
]
