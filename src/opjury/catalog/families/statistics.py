"""Moments, order statistics, and counts in bins."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.axes import (
    HALF_PARTIAL_SUMS,
    draw_axes,
    draw_long_axes,
    masks,
    one_axis_at_most,
    overloaded_for_all_axes,
    wants_listed_axes,
)
from opjury.catalog.defaults import REDUCTION
from opjury.catalog.drawing import Domain, Draw, Slot, between, indices
from opjury.catalog.operation import Family, Operation, Recipe, arguments, different, slow
from opjury.oracles.dtypes import COMPLEX, FLOATS, INEXACT, REAL, WIDE_FLOATS
from opjury.oracles.rules import Evidence, Rule


def _has_freedom(x: np.ndarray, axis: Any, keepdims: bool, ddof: int, where: Any = True) -> Any:
    """With no degree of freedom left, the variance is a division by zero or less."""
    return np.ones(x.shape).sum(axis, keepdims=keepdims, where=where) > ddof


def _numbers_have_freedom(x: np.ndarray, axis: Any, keepdims: bool, ddof: int, where: Any = True) -> Any:
    return (~np.isnan(x)).sum(axis, keepdims=keepdims, where=where) > ddof


def _with_mean(spread: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, ddof, **over: [spread(x, ddof=ddof, **over), np.mean(x, **over)]


def _finite_with_freedom(x: np.ndarray, ddof: int, **over: Any) -> Any:
    """A one-pass algorithm subtracts the running mean, so an infinity may turn the mean into NaN."""
    return _has_freedom(x, ddof=ddof, **over) & _no_infinity(x, **over)


def _squares_leave_float16(e: Evidence) -> Any:
    overflows = np.isinf(e.actual) & ~np.isnan(e.expected) & e.touches(lambda x: np.abs(x) >= 2**7)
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
MASKED_SPREAD = SPREAD.but(options={"where": masks})
ORDER = REDUCTION.but(
    draw=draw_axes,
    dtypes=REAL,
    same_kernel_as="median",
    recipes=(one_axis_at_most("torch.* mindspore.* paddle.median paddle.compat.*"),),
)
# Not in half precision, where products of ordinary deviations leave the range.
MATRIX = Family(
    "reduction",
    dtypes=WIDE_FLOATS,
    accuracy="normwise",
    options={"y": lambda x, **_: [Slot(x.shape)], "rowvar": lambda x, **_: [False] * (len(x.shape) - 1)},
    spellings={"y": "y"},
    same_kernel_as="cov",
    recipes=(Recipe("mindspore.numpy.*", "Its result is documented to have float32 precision.", dtypes=("float32",)),),
)


def _of_something(statistic: Callable[..., Any]) -> Callable[..., Any]:
    """Make a reference refuse several quantiles of an empty tensor, for which NumPy leaves out their axis."""

    def reference(x: np.ndarray, **settings: Any) -> Any:
        if x.size == 0 and np.ndim(settings.get("q", 0)):
            raise ValueError("an empty tensor has no order statistics")
        return statistic(x, **settings)

    return reference


_ROW_BY_ROW = slow("keras.*nanmedian keras.*nanquantile", "It loops over the rows in Python.")


def _medians(name: str, mean: Callable[..., Any], quantile: Callable[..., Any], **fields: Any) -> list[Operation]:
    lower = f"torch.{name} mindspore.*"
    return [
        ORDER(
            name,
            _of_something(mean),
            recipes=(different(lower, "It returns the lower of the two middle values."), _ROW_BY_ROW),
            **fields,
        ),
        ORDER(
            f"{name}_low {name}",
            _of_something(partial(quantile, q=0.5, method="lower")),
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


def _quantile_is_defined(x: np.ndarray, axis: Any, keepdims: bool, q: Any, method: str) -> Any:
    if method == "nearest":  # no library says which of two equally near values it takes
        ranks = np.multiply.outer(q, (~np.isnan(x)).sum(axis, keepdims=keepdims) - 1)
        return ranks % 1 != 0.5
    return method in ("lower", "higher") or _no_infinity(x, axis, keepdims)


def _fractions(scale: int) -> Callable[..., Any]:
    """Make the function that scales `q`, and turns several into a tensor."""

    def convert(x: np.ndarray, q: Any, **_: Any) -> Any:
        return scale * (np.array(q, "float64" if x.dtype == "float64" else "float32") if isinstance(q, tuple) else q)

    return convert


def _quantile(name: str, reference: Callable[..., Any], percentile: str) -> Operation:
    return ORDER(
        name,
        _of_something(reference),
        dtypes=FLOATS,
        params={
            # These fractions are exact in binary, so rounding cannot move the rank across an integer.
            "q": (0.25, 0.625, 0.5, 0.0, 1.0, (0.75, 0.0, 0.375)),
            "method": ("linear", "linear", "lower", "higher", "midpoint", "nearest"),
        },
        neutral={"method": "linear"},
        spellings={"method": "interpolation"},
        defined=_quantile_is_defined,
        recipes=(
            Recipe(
                "torch.* jax.* mindspore.*", "It takes several fractions as a tensor.", convert={"q": _fractions(1)}
            ),
            Recipe(percentile, "It takes `q` in percent.", convert={"q": _fractions(100)}),
            _ROW_BY_ROW,
        ),
    )


def _draw_average(d: Draw) -> dict[str, Any]:
    """The weights lie along the axis, or there is one for each element."""
    shape = d.shape()
    along = d.axis(len(shape))
    weights, axis = d.choice(*[((shape[along],), along)] * 2, (shape, along), (shape, None))
    return {"x": d.tensor(shape), "weight": d.tensor(weights, between(0.125, 4)), "axis": axis}


def _draw_observations(d: Draw) -> dict[str, Any]:
    shape = (d.size(2, 5), d.size(3, 20))
    return {"x": d.tensor(d.choice(shape, shape, shape, shape[1:]))}


def _all_vary(*observations: np.ndarray, **layout: Any) -> bool:
    """A constant has no correlation with anything."""
    covariance: Callable[..., np.ndarray] = np.cov
    return bool(np.atleast_2d(covariance(*observations, **layout)).diagonal().all())


def _draw_bincount(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor(d.shape(1, 1))}


def _draw_weighted_bincount(d: Draw) -> dict[str, Any]:
    shape = d.shape(1, 1)
    return {"x": d.tensor(shape, indices(4)), "weight": d.tensor(shape)}


def _bincount(
    x: np.ndarray, minlength: int, weight: Any = 1, maxlength: int | None = None, length: int | None = None
) -> np.ndarray:
    totals = np.zeros(max(int(x.max()) + 1 if x.size else 0, minlength, length or 0), np.result_type(weight))
    np.add.at(totals, x, weight)
    return totals[:maxlength][:length]


def _draw_histogram(d: Draw) -> dict[str, Any]:
    # Every edge of these bins is exact in binary. Two zeros stand for the least and the greatest of the data.
    low, high = d.choice((-4.0, 4.0), (-8.0, 8.0), (0.0, 2.0), (-1.0, 3.0), (0.0, 0.0), (6.0, 6.0))
    shape, bins = d.shape(1, 1), d.choice(4, 8, 2, 1)
    return {"x": d.tensor(d.choice(shape, shape, (2, *shape))), "bins": bins, "min": low, "max": high}


def _ends(min: float, max: float) -> tuple[float, float] | None:
    return (min, max) if min or max else None


def _clear_of_edges(x: np.ndarray, bins: int, min: float, max: float) -> Any:
    """Rounding may put a value that is beside an edge on its other side, or one on an edge that was computed."""
    if min < max:
        distance = np.abs(x[..., None] - np.linspace(min, max, bins + 1))
        is_half = (x.astype("float16") == x).all()
        return not ((distance > 0) & (distance < (1e-2 if is_half else 1e-5))).any()
    if min:  # each library widens equal limits in its own way, by up to 1
        return not (np.abs(x - min) <= 1).any()
    size = np.abs(x).max(initial=1)
    # Each library widens an empty range in its own way.
    if not (x.size and size < 1e6 and np.ptp(x) > 1e-2 * size) or (x.astype("float16") == x).all():
        return False
    return (np.abs(x[..., None] - np.linspace(x.min(), x.max(), bins + 1)[1:-1]) > 1e-5 * size).all()


_COUNTED_NAN = Rule(
    "bin-of-nan",
    "This API does not say that it leaves out a NaN, as NumPy and torch.histc do.",
    "docstrings of torch.histogram, paddle.histogram and mindspore.ops.histc",
    lambda e: e.touches(np.isnan),
    "torch.histogram paddle.* mindspore.ops.* mindspore.mint.* mindspore.Tensor.*",
    allows=lambda e: (e.actual >= e.expected) & (e.actual <= e.expected + np.isnan(e.args["x"]).sum()),
)
COUNTS = Family("reduction", options={"maxlength": (3, 9), "length": (3, 9)})

OPERATIONS = [
    MASKED_SPREAD("var reduce_variance", np.var),
    MASKED_SPREAD("std reduce_std", np.std),
    MASKED_SPREAD("nanvar", np.nanvar, dtypes=FLOATS, defined=_numbers_have_freedom),
    MASKED_SPREAD("nanstd", np.nanstd, dtypes=FLOATS, defined=_numbers_have_freedom),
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
        lambda x, weight, axis, **options: np.average(x, axis, weight, **options),
        draw=_draw_average,
        dtypes=FLOATS,
        options={"keepdims": (True,), "returned": (True,)},
        recipes=(
            different("keras.layers.*", "It averages a list of tensors element by element."),
            Recipe(
                "chainer.*",
                "Its weights lie along one axis.",
                when=lambda weight, axis, **_: weight.ndim == 1 and axis is not None,
            ),
        ),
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
    MATRIX("corrcoef", np.corrcoef, draw=_draw_observations, defined=_all_vary),
    COUNTS(
        "bincount",
        _bincount,
        draw=_draw_bincount,
        dtypes=("int32", "int64", "uint8"),
        domain=between(0, 5),
        params={"minlength": (0, 8, 3)},
        accuracy="exact",
        widen=False,
    ),
    COUNTS(
        "weighted_bincount bincount",
        _bincount,
        draw=_draw_weighted_bincount,
        dtypes=(*WIDE_FLOATS, "int32"),
        params={"minlength": (0, 8)},
        same_kernel_as="bincount",
    ),
    Family("reduction")(
        "histogram histc",
        lambda x, bins, min, max: np.histogram(x, bins, _ends(min, max))[0],
        draw=_draw_histogram,
        dtypes=(*WIDE_FLOATS, "int32", "float16"),
        domain=Domain(edges=(-4, 0, 3, 4)),
        accuracy="exact",
        nonfinite="specified",
        rules=(_COUNTED_NAN,),
        keeps_precision=False,
        defined=_clear_of_edges,
        recipes=(
            Recipe(
                "torch.histogram keras.ops.histogram jax.numpy.histogram mindspore.numpy.histogram",
                "It takes the two ends as one range.",
                call=lambda x, bins, min, max: arguments(x, bins=bins, range=_ends(min, max)),
            ),
            Recipe(
                "tensorflow.histogram_fixed_width",
                "It counts values outside the range in the outer bins.",
                call=lambda x, bins, min, max: arguments(x, np.array([min, max], x.dtype), nbins=bins),
                when=lambda x, min, max, **_: min < max and ((x >= min) & (x <= max)).all(),
            ),
        ),
    ),
]
