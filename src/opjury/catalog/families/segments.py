"""Reductions over the rows that share an id. Those rows are a segment, and a row with a negative id is in none."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.axes import HALF_PARTIAL_SUMS, partial_products
from opjury.catalog.drawing import Domain, Draw, Slot, between, indices
from opjury.catalog.operation import Family, Operation, Recipe, arguments
from opjury.oracles.dtypes import FLOATS, NUMBERS, REAL


def _draw_segments(d: Draw) -> dict[str, Any]:
    shape, count = d.shape(1, 2), d.size(1, 4)

    def ascending(ids: np.ndarray) -> np.ndarray:
        ids = np.sort(ids)
        ids[-1:] = count - 1
        return ids

    in_order, unordered, dropping = (
        indices(count, repair=ascending),
        indices(count),
        between(-1, count - 1, dtype="int32"),
    )
    rows = shape[:1]
    ids = d.choice(
        *[Slot(rows, each) for each in (in_order, in_order, unordered, unordered, dropping)], Slot(shape, unordered)
    )
    return {"x": d.tensor(shape), "indices": ids, "num_segments": d.choice(count, count, None)}


def _count(indices: np.ndarray, num_segments: int | None) -> int:
    if num_segments is None and indices.max() < 0:
        raise ValueError("no id gives the number of segments")
    return int(indices.max()) + 1 if num_segments is None else num_segments


def _by_segment(reduce: Callable[..., Any]) -> Callable[..., Any]:
    def reference(x: np.ndarray, indices: np.ndarray, num_segments: int | None, **_: Any) -> np.ndarray:
        if not indices.ndim:
            raise ValueError("a scalar has no rows")
        return np.stack([reduce(x[indices == segment], axis=0) for segment in range(_count(indices, num_segments))])

    return reference


def _occupied(x: np.ndarray, indices: np.ndarray, num_segments: int | None, **_: Any) -> Any:
    """Each library has a filler of its own for the extreme or the mean of an empty segment."""
    return np.isin(np.arange(_count(indices, num_segments)), indices).reshape(-1, *[1] * (x.ndim - indices.ndim))


def _are_in_order(indices: np.ndarray, **_: Any) -> bool:
    return indices.ndim == 1 and indices.size > 0 and bool((np.diff(indices, prepend=0) >= 0).all())


def _segments(name: str, reduce: Callable[..., Any], **fields: Any) -> Operation:
    in_order = Recipe(
        f"tensorflow.math.segment_{name} paddle.geometric.segment_{name}",
        "It needs sorted ids, and takes the number of segments from the last.",
        call=lambda x, indices, **_: arguments(x, indices),
        when=lambda indices, num_segments, **_: _are_in_order(indices) and num_segments in (None, indices[-1] + 1),
    )
    by_lengths = Recipe(
        "torch.segment_reduce",
        "It takes the length of each segment.",
        call=lambda x, indices, num_segments: arguments(x, name, lengths=np.bincount(indices, None, num_segments or 0)),
        when=_are_in_order,
        dtypes=FLOATS,
    )
    return SEGMENTS(
        f"segment_{name} unsorted_segment_{name}", _by_segment(reduce), recipes=(in_order, by_lengths), **fields
    )


SEGMENTS = Family(
    "reduction",
    draw=_draw_segments,
    dtypes=REAL,
    # Neither changes the result. Only the sorted ids have a `repair`.
    options={"sorted": lambda indices, **_: [True] if indices.domain.repair else [], "bucket_size": (2, 1, 64)},
    spellings={"indices": "segment_ids", "sorted": "indices_are_sorted"},
    recipes=(
        Recipe(
            "*.unsorted_*", "It needs the number of segments.", when=lambda num_segments, **_: num_segments is not None
        ),
        Recipe("jax.*", "It takes one id for each row.", when=lambda indices, **_: indices.ndim == 1),
        Recipe("keras.* mindspore.*", "It documents no negative ids.", when=lambda indices, **_: (indices >= 0).all()),
        Recipe(
            "keras.*",
            "On TensorFlow it refuses a number of segments for sorted ids, on purpose.",
            when=lambda num_segments, sorted=False, **_: num_segments is None or not sorted,
        ),
    ),
)

OPERATIONS = [
    _segments("sum", np.sum, dtypes=NUMBERS, rules=(HALF_PARTIAL_SUMS,)),
    _segments(
        "mean",
        lambda x, axis: x.sum(axis) / len(x),
        dtypes=FLOATS,
        defined=_occupied,
        rules=(HALF_PARTIAL_SUMS,),
        same_kernel_as="segment_sum",
    ),
    SEGMENTS(
        "segment_sqrt_n unsorted_segment_sqrt_n",
        _by_segment(lambda x, axis: x.sum(axis) / np.sqrt(np.longdouble(max(len(x), 1)))),
        dtypes=FLOATS,
        rules=(HALF_PARTIAL_SUMS,),
        same_kernel_as="segment_sum",
    ),
    _segments("prod", np.prod, domain=Domain(-2.5, 2.5), rules=(partial_products(_by_segment(np.prod)),)),
    _segments("max", partial(np.max, initial=-np.inf), accuracy="exact", defined=_occupied),
    _segments(
        "min", partial(np.min, initial=np.inf), accuracy="exact", defined=_occupied, same_kernel_as="segment_max"
    ),
]
