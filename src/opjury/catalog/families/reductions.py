"""Sums, products, extremes and truth tests over axes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opjury.catalog.axes import (
    draw_axes,
    draw_long_axes,
    listed_axes,
    overloaded_for_all_axes,
    partial_products,
    slices_without_nan,
    wants_listed_axes,
)
from opjury.catalog.defaults import REDUCTION, draw_reduction
from opjury.catalog.drawing import Domain, Draw
from opjury.catalog.operation import Family, Operation, Recipe, arguments, different
from opjury.oracles.dtypes import ANY, BOOL, FLOATS, INEXACT, INTEGERS, REAL, WIDE_FLOATS
from opjury.oracles.rules import Evidence, Rule

SUM = REDUCTION.but(draw=draw_long_axes, recipes=(wants_listed_axes("jax.lax.reduce_*"),))
PRODUCT = SUM.but(draw=draw_axes, domain=Domain(-2.5, 2.5))
SELECTION = SUM.but(draw=draw_axes, dtypes=REAL, accuracy="exact", nonfinite="specified")
TRUTH = SELECTION.but(dtypes=(*BOOL, *REAL), domain=Domain(-1, 1, edges=(0,)))
POSITION = REDUCTION.but(dtypes=REAL, accuracy="exact", nonfinite="specified")
COMPARISON = Family("reduction", accuracy="exact", nonfinite="specified", neutral={"equal_nan": False})


def logsumexp(x: np.ndarray, axis: Any, keepdims: bool, weights: Any = 1) -> Any:
    shift = x.max(axis, keepdims=True, initial=-np.inf, where=np.isfinite(x) & (weights != 0))
    shift = np.where(np.isfinite(shift), shift, 0)
    result = np.log((weights * np.exp(x - shift)).sum(axis, keepdims=True)) + shift
    return result if keepdims else result.squeeze(axis)


def _extreme(name: str, reference: Callable[..., Any]) -> Operation:
    return SELECTION(
        f"{name} a{name} reduce_{name}",
        reference,
        same_kernel_as="max",
        recipes=(
            different(f"jax.lax.{name}", "It compares two tensors element by element."),
            overloaded_for_all_axes(f"torch.{name} mindspore.mint.{name}"),
        ),
    )


def _within_float32(e: Evidence) -> Any:
    size = np.abs(e.args["x"]).max(initial=0)
    return (size > 2**24) & (np.abs(e.actual - e.expected) <= 16 * 2.0**-23 * size)


def _points_at_a_tie(e: Evidence) -> Any:
    x, axis = e.args["x"], e.args["axis"]
    if not x.size:
        return False
    rows = x.reshape(1, -1) if axis is None else np.moveaxis(x, axis, -1).reshape(e.expected.size, x.shape[axis])
    valid = (e.actual >= 0) & (e.actual < rows.shape[1]) & (e.actual != e.expected)
    ours, theirs = (
        rows[np.arange(len(rows)), np.where(valid, index, 0).astype(int).ravel()] for index in (e.expected, e.actual)
    )
    return valid & (ours == theirs).reshape(valid.shape)


_ANY_TIE = Rule(
    "tie-order",
    "The extreme value occurs more than once, and this API does not say which of its indices it returns.",
    "docstrings of argmax and argmin in Paddle, MindSpore, Chainer and Keras",
    _points_at_a_tie,
    apis="paddle.* mindspore.* chainer.* keras.*",
)


def _position(name: str, reference: Callable[..., Any]) -> Operation:
    return POSITION(
        name,
        reference,
        same_kernel_as="argmax",
        defined=slices_without_nan,
        rules=(_ANY_TIE,),
        recipes=(
            Recipe(
                f"tensorflow.math.{name} jax.lax.{name}",
                "It always reduces one axis.",
                when=lambda axis, **_: axis is not None,
            ),
            Recipe(
                f"jax.lax.{name}",
                "It takes a non-negative axis and the dtype of the result.",
                convert={"axis": lambda x, axis, **_: axis % x.ndim},
                fixed={"index_dtype": "int32"},
            ),
        ),
    )


def _beats_nan(filler: float) -> Callable[..., Any]:
    """NumPy's docstring warns that the index cannot be trusted for a slice of only NaNs and that infinity."""
    return lambda x, axis, keepdims: (~np.isnan(x) & (x != filler)).any(axis, keepdims=keepdims)


def _has_a_number(x: np.ndarray, axis: Any, keepdims: bool) -> Any:
    """A slice of only NaNs has no extreme."""
    return (~np.isnan(x)).any(axis, keepdims=keepdims)


def _draw_weighted(d: Draw) -> dict[str, Any]:
    drawn = draw_reduction(d)
    return drawn | {"weights": d.tensor(drawn["x"].shape, Domain(0.1, 3))}


def _draw_pair(d: Draw) -> dict[str, Any]:
    shape = d.choice((1,), (2,), (3,), (2, 2), (17,))  # short, or the answer would always be False
    return {"x": d.tensor(shape), "y": d.tensor(shape)}


def _clear_of_tolerance(x: np.ndarray, y: np.ndarray, rtol: float, atol: float, **_: Any) -> Any:
    """Within rounding of the tolerance, either answer is right."""
    tolerance = atol + rtol * np.abs(y)
    return not (np.abs(np.abs(x - y) - tolerance) < 1e-5 * tolerance).any()


_MEAN_IN_FLOAT32 = Rule(
    "mean-in-float32",
    "A mean of integers is computed in floating point, and has float32's digits even if it is then made an integer.",
    "docstring of numpy.mean, whose float64 is float32 in libraries that default to that",
    _within_float32,
    dtypes=INTEGERS,
)

OPERATIONS = [
    SUM("sum reduce_sum", np.sum, np.sum),
    SUM(
        "nansum",
        np.nansum,
        dtypes=INEXACT,
        same_kernel_as="sum",
        recipes=(
            Recipe(
                "mindspore.mint.*",
                "On CPU it takes its arguments only by position.",
                call=lambda x, axis, keepdims: arguments(x, axis, keepdims),
            ),
        ),
    ),
    SUM("mean reduce_mean", np.mean, np.mean, rules=(_MEAN_IN_FLOAT32,)),
    SUM("nanmean", np.nanmean, dtypes=FLOATS, same_kernel_as="mean"),
    PRODUCT(
        "prod reduce_prod",
        np.prod,
        np.prod,
        rules=(partial_products(np.prod),),
        recipes=(overloaded_for_all_axes("torch.prod"),),
    ),
    PRODUCT("nanprod", np.nanprod, dtypes=FLOATS, rules=(partial_products(np.prod),), same_kernel_as="prod"),
    SUM(
        "logsumexp reduce_logsumexp",
        logsumexp,
        dtypes=FLOATS,
        robust=True,
        floor=1,
        recipes=(wants_listed_axes("torch.* mindspore.*"),),
    ),
    REDUCTION(
        "weighted_logsumexp",
        lambda x, weights, axis, keepdims: logsumexp(x, axis, keepdims, weights),
        draw=_draw_weighted,
        dtypes=FLOATS,
        floor=1,
        nonfinite="unspecified",
        same_kernel_as="logsumexp",
        recipes=(
            Recipe(
                "jax.scipy.special.logsumexp jax.nn.logsumexp", "Its `b` scales each term.", rename={"weights": "b"}
            ),
        ),
    ),
    _extreme("max", np.max),
    _extreme("min", np.min),
    SELECTION("nanmax", np.nanmax, dtypes=FLOATS, defined=_has_a_number),
    SELECTION("nanmin", np.nanmin, dtypes=FLOATS, defined=_has_a_number, same_kernel_as="nanmax"),
    POSITION("aminmax", lambda x, **over: [np.min(x, **over), np.max(x, **over)], same_kernel_as="max"),
    REDUCTION("ptp", np.ptp, dtypes=REAL, same_kernel_as="max"),
    _position("argmax", np.argmax),
    _position("argmin", np.argmin),
    POSITION(
        "nanargmax",
        np.nanargmax,
        dtypes=FLOATS,
        defined=_beats_nan(-np.inf),
        rules=(_ANY_TIE,),
        same_kernel_as="argmax",
    ),
    POSITION(
        "nanargmin", np.nanargmin, dtypes=FLOATS, defined=_beats_nan(np.inf), rules=(_ANY_TIE,), same_kernel_as="argmax"
    ),
    TRUTH("all reduce_all", np.all),
    TRUTH("any reduce_any sometrue", np.any, same_kernel_as="all"),
    TRUTH(
        "count_nonzero",
        np.count_nonzero,
        draw=draw_long_axes,
        dtypes=ANY,
        recipes=(
            Recipe(
                "mindspore.Tensor.count_nonzero",
                "On the CPU only its older overload runs.",
                rename={"axis": "axis", "keepdims": "keep_dims"},
                convert={"axis": listed_axes},
            ),
        ),
    ),
    COMPARISON(
        "allclose",
        np.allclose,
        draw=_draw_pair,
        dtypes=WIDE_FLOATS,
        params={"rtol": (1e-5, 0.5, 0.0), "atol": (1e-8, 5.0, 0.0), "equal_nan": (False, True)},
        defined=_clear_of_tolerance,
        same_kernel_as="isclose",
    ),
    COMPARISON(
        "array_equal equal_all",
        np.array_equal,
        draw=_draw_pair,
        dtypes=(*REAL, *BOOL),
        domain=Domain(0, 1),
        params={"equal_nan": (False, True)},
        same_kernel_as="equal",
    ),
]
