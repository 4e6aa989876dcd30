"""Moments, order statistics, counts in bins, and reductions over segments."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.axes import (
    HALF_PARTIAL_SUMS,
    draw_axes,
    draw_long_axes,
    overloaded_for_all_axes,
    partial_products,
    wants_listed_axes,
)
from opjury.catalog.defaults import REDUCTION
from opjury.catalog.drawing import Domain, Draw, between, indices
from opjury.catalog.operation import Family, Operation, Recipe, arguments, different, slow
from opjury.oracles.dtypes import COMPLEX, FLOATS, INEXACT, REAL, WIDE_FLOATS
from opjury.oracles.rules import Evidence, Rule


def _has_freedom(x: np.ndarray, axis: Any, keepdims: bool, ddof: int) -> Any:
    """With no degree of freedom left, the variance is a division by zero or less."""
    return np.ones(x.shape).sum(axis, keepdims=keepdims) > ddof


def _numbers_have_freedom(x: np.ndarray, axis: Any, keepdims: bool, ddof: int) -> Any:
    return (~np.isnan(x)).sum(axis, keepdims=keepdims) > ddof


def _with_mean(spread: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, ddof, **over: [spread(x, ddof=ddof, **over), np.mean(x, **over)]


def _finite_with_freedom(x: np.ndarray, ddof: int, **over: Any) -> Any:
    """A one-pass algorithm subtracts the running mean, so an infinity may turn the mean into NaN."""
    return _has_freedom(x, ddof=ddof, **over) & _no_infinity(x, **over)


def _squares_leave_float16(e: Evidence) -> Any:
    overflows = np.isinf(e.actual) & e.touches(lambda x: np.abs(x) >= 2**7)
    return (e.dtype == "float16") & (overflows | ((np.abs(e.expected) < 2**-7) & (np.abs(e.actual) < 2**-7)))


_HALF_SQUARES = Rule(
    "float16-squares",
    "The squared deviations overflow or underflow in float16, as they do in NumPy.",
    "docstring of numpy.var: the variance is computed in the precision of the input",
    _squares_leave_float16,
)
_CLIPPED_MOMENTS = Rule(
    "clipped-moments",
    "Keras clips float16 moments to the largest finite number on purpose.",
    "source of keras.ops.moments",
    lambda e: (e.dtype == "float16") & (np.abs(e.actual) == 65504) & (np.abs(e.expected) > 65504),
    apis="keras.*",
)

SPREAD = REDUCTION.but(
    draw=draw_long_axes,
    dtypes=INEXACT,
    params={"ddof": (0, 1, 0, 2)},
    neutral={"ddof": 0},
    spellings={"ddof": "correction"},
    defined=_has_freedom,
    same_kernel_as="var",
    recipes=(
        Recipe("torch.*", "`correction` is the general form.", rename={"ddof": "correction"}),
        Recipe("paddle.*", "It is documented for real floats only.", dtypes=FLOATS),
    ),
    rules=(_HALF_SQUARES,),
)
WITH_MEAN = SPREAD.but(draw=draw_axes, dtypes=FLOATS, defined=_finite_with_freedom)
ORDER = REDUCTION.but(dtypes=REAL, same_kernel_as="median")
# Not in half precision, where products of ordinary deviations leave the range.
MATRIX = Family(
    "reduction",
    dtypes=WIDE_FLOATS,
    accuracy="normwise",
    nonfinite="unspecified",
    same_kernel_as="cov",
    recipes=(Recipe("mindspore.numpy.*", "Its result is documented to have float32 precision.", dtypes=("float32",)),),
)


def _lower_median(x: np.ndarray, axis: Any, keepdims: bool, quantile: Callable[..., Any] = np.quantile) -> Any:
    if x.size == 0:
        raise ValueError("nothing has no median")
    return quantile(x, 0.5, axis=axis, keepdims=keepdims, method="lower")


_ROW_BY_ROW = slow("keras.*nanmedian keras.*nanquantile", "It loops over the rows in Python.")


def _medians(name: str, mean: Callable[..., Any], quantile: Callable[..., Any], **fields: Any) -> list[Operation]:
    lower = f"torch.{name} mindspore.*"
    return [
        ORDER(
            name,
            mean,
            recipes=(different(lower, "It returns the lower of the two middle values."), _ROW_BY_ROW),
            **fields,
        ),
        ORDER(
            f"{name}_low {name}",
            partial(_lower_median, quantile=quantile),
            accuracy="exact",
            recipes=(
                different("jax.* keras.* mlx.*", "It returns the mean of the two middle values."),
                overloaded_for_all_axes(f"torch.{name}"),
                Recipe("paddle.*", "`mode` selects the lower of the two middle values.", fixed={"mode": "min"}),
            ),
            **fields,
        ),
    ]


def _no_infinity(x: np.ndarray, axis: Any, keepdims: bool, **_: Any) -> Any:
    """Interpolating next to an infinity gives NaN or not, as the formula is arranged. NumPy's gives NaN."""
    return ~np.isinf(x).any(axis, keepdims=keepdims)


def _quantile(name: str, reference: Callable[..., Any], percentile: str) -> Operation:
    return ORDER(
        name,
        reference,
        dtypes=FLOATS,
        # These fractions are exact in binary, so rounding cannot move the rank across an integer.
        params={"q": (0.25, 0.625, 0.5, 0.0, 1.0), "method": ("linear", "linear", "lower", "higher", "midpoint")},
        neutral={"method": "linear"},
        spellings={"method": "interpolation"},
        defined=_no_infinity,
        recipes=(Recipe(percentile, "It takes `q` in percent.", convert={"q": lambda q, **_: 100 * q}), _ROW_BY_ROW),
    )


def _draw_average(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    axis = d.axis(len(shape))
    return {"x": d.tensor(shape), "weight": d.tensor((shape[axis],), between(0.125, 4)), "axis": axis}


def _draw_observations(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor((d.size(2, 5), d.size(3, 20)))}


def _draw_bincount(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor(d.shape(1, 1))}


def _draw_weighted_bincount(d: Draw) -> dict[str, Any]:
    shape = d.shape(1, 1)
    return {"x": d.tensor(shape, indices(4)), "weight": d.tensor(shape)}


def _weighted_bincount(x: np.ndarray, weight: np.ndarray, minlength: int) -> np.ndarray:
    totals = np.zeros(max(x.max() + 1, minlength), weight.dtype)
    np.add.at(totals, x, weight)
    return totals


def _draw_histogram(d: Draw) -> dict[str, Any]:
    # Every edge of these bins is exact in binary.
    low, high = d.choice((-4.0, 4.0), (-8.0, 8.0), (0.0, 2.0), (-1.0, 3.0))
    return {"x": d.tensor(d.shape(1, 1)), "bins": d.choice(4, 8, 2, 1), "min": low, "max": high}


def _clear_of_edges(x: np.ndarray, bins: int, min: float, max: float) -> Any:
    """Rounding may put a value that is beside an edge on its other side."""
    distance = np.abs(x[:, None] - np.linspace(min, max, bins + 1))
    return not ((distance > 0) & (distance < 1e-5)).any()


def _draw_segments(d: Draw) -> dict[str, Any]:
    shape, count = d.shape(1, 2), d.size(1, 4)

    def ascending(ids: np.ndarray) -> np.ndarray:
        return np.append(np.sort(ids)[:-1], count - 1)

    ids = indices(count, repair=d.choice(ascending, ascending, None, None))
    return {"x": d.tensor(shape), "indices": d.tensor(shape[:1], ids), "num_segments": count}


def _by_segment(reduce: Callable[..., Any]) -> Callable[..., Any]:
    def reference(x: np.ndarray, indices: np.ndarray, num_segments: int) -> np.ndarray:
        return np.stack([reduce(x[indices == segment], axis=0) for segment in range(num_segments)])

    return reference


def _occupied(x: np.ndarray, indices: np.ndarray, num_segments: int) -> Any:
    """Each library has a filler of its own for the extreme or the mean of an empty segment."""
    return np.isin(np.arange(num_segments), indices).reshape(-1, *[1] * (x.ndim - 1))


def _segments(name: str, reduce: Callable[..., Any], **fields: Any) -> Operation:
    in_order = Recipe(
        f"tensorflow.math.segment_{name} paddle.geometric.segment_{name}",
        "It needs sorted ids, and takes the number of segments from the last.",
        call=lambda x, indices, **_: arguments(x, indices),
        when=lambda indices, num_segments, **_: (np.diff(indices) >= 0).all() and indices[-1] == num_segments - 1,
    )
    return Family("reduction", draw=_draw_segments, dtypes=REAL, spellings={"indices": "segment_ids"})(
        f"segment_{name} unsorted_segment_{name}", _by_segment(reduce), recipes=(in_order,), **fields
    )


OPERATIONS = [
    SPREAD("var reduce_variance", np.var),
    SPREAD("std reduce_std", np.std),
    SPREAD("nanvar", np.nanvar, dtypes=FLOATS, defined=_numbers_have_freedom),
    SPREAD("nanstd", np.nanstd, dtypes=FLOATS, defined=_numbers_have_freedom),
    WITH_MEAN(
        "var_mean moments",
        _with_mean(np.var),
        rules=(_CLIPPED_MOMENTS,),
        recipes=(
            Recipe("*.moments *.Moments", "It returns the mean first.", outputs="out[::-1]"),
            wants_listed_axes("*.moments"),
        ),
    ),
    WITH_MEAN("std_mean", _with_mean(np.std)),
    Family("reduction")(
        "average",
        lambda x, weight, axis: np.average(x, axis, weight),
        draw=_draw_average,
        dtypes=FLOATS,
        recipes=(different("keras.layers.*", "It averages a list of tensors element by element."),),
        rules=(HALF_PARTIAL_SUMS,),
    ),
    *_medians("median", np.median, np.quantile),
    *_medians("nanmedian", np.nanmedian, np.nanquantile, dtypes=FLOATS),
    _quantile("quantile", np.quantile, "jax.numpy.percentile"),
    _quantile("nanquantile", np.nanquantile, "jax.numpy.nanpercentile"),
    MATRIX(
        "cov",
        np.cov,
        draw=_draw_observations,
        dtypes=(*WIDE_FLOATS, *COMPLEX),
        params={"ddof": (1, 0)},
        recipes=(Recipe("paddle.*", "Its `ddof` is a flag.", convert={"ddof": lambda ddof, **_: bool(ddof)}),),
    ),
    MATRIX("corrcoef", np.corrcoef, draw=_draw_observations),
    Family("reduction")(
        "bincount",
        np.bincount,
        draw=_draw_bincount,
        dtypes=("int32", "int64", "uint8"),
        domain=between(0, 5),
        params={"minlength": (0, 8, 3)},
        accuracy="exact",
        widen=False,
    ),
    Family("reduction")(
        "weighted_bincount bincount",
        _weighted_bincount,
        draw=_draw_weighted_bincount,
        dtypes=(*WIDE_FLOATS, "int32"),
        params={"minlength": (0, 8)},
        same_kernel_as="bincount",
    ),
    Family("reduction")(
        "histogram histc",
        lambda x, bins, min, max: np.histogram(x, bins, (min, max))[0],
        draw=_draw_histogram,
        dtypes=(*WIDE_FLOATS, "int32"),
        domain=Domain(edges=(-4, 0, 3, 4)),
        accuracy="exact",
        nonfinite="unspecified",
        keeps_precision=False,
        defined=_clear_of_edges,
        recipes=(
            Recipe(
                "torch.histogram keras.ops.histogram jax.numpy.histogram mindspore.numpy.histogram",
                "It takes the two ends as one range.",
                call=lambda x, bins, min, max: arguments(x, bins=bins, range=(min, max)),
            ),
            Recipe(
                "tensorflow.histogram_fixed_width",
                "It counts values outside the range in the outer bins.",
                call=lambda x, bins, min, max: arguments(x, np.array([min, max], x.dtype), nbins=bins),
                when=lambda x, min, max, **_: ((x >= min) & (x <= max)).all(),
            ),
        ),
    ),
    _segments("sum", np.sum, rules=(HALF_PARTIAL_SUMS,)),
    _segments(
        "mean",
        lambda x, axis: x.sum(axis) / len(x),
        dtypes=FLOATS,
        defined=_occupied,
        rules=(HALF_PARTIAL_SUMS,),
        same_kernel_as="segment_sum",
    ),
    _segments("prod", np.prod, domain=Domain(-2.5, 2.5), rules=(partial_products(_by_segment(np.prod)),)),
    _segments("max", partial(np.max, initial=-np.inf), accuracy="exact", defined=_occupied),
    _segments(
        "min", partial(np.min, initial=np.inf), accuracy="exact", defined=_occupied, same_kernel_as="segment_max"
    ),
]
