"""Sums, products, extremes and truth tests over axes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.axes import (
    draw_axes,
    draw_long_axes,
    listed_axes,
    masks,
    overloaded_for_all_axes,
    partial_products,
    slices_without_nan,
    wants_listed_axes,
)
from opjury.catalog.defaults import REDUCTION
from opjury.catalog.drawing import Domain, Draw
from opjury.catalog.operation import Family, Operation, Recipe, arguments, different
from opjury.oracles.dtypes import ANY, BOOL, FLOATS, INEXACT, INTEGERS, NUMBERS, REAL, WIDE_FLOATS
from opjury.oracles.rules import Evidence, Rule

MASKED = REDUCTION.but(draw=draw_long_axes, options={"where": masks}, recipes=(wants_listed_axes("jax.lax.reduce_*"),))
SUM = MASKED.but(dtypes=(*NUMBERS, *BOOL), options={"initial": (2, 0)})
PRODUCT = SUM.but(draw=draw_axes, domain=Domain(-2.5, 2.5))
EXACT = MASKED.but(draw=draw_axes, accuracy="exact", nonfinite="specified")
SELECTION = EXACT.but(
    dtypes=(*REAL, *BOOL),
    options={"initial": (1, 0)},  # every dtype holds these
    recipes=(
        Recipe(
            "jax.* mindspore.*",
            "A mask may leave nothing to compare, so it needs an initial value.",
            when=lambda where=None, initial=None, **_: where is None or initial is not None,
        ),
    ),
)
TRUTH = EXACT.but(dtypes=(*BOOL, *REAL), domain=Domain(-1, 1, edges=(0,)))
POSITION = REDUCTION.but(dtypes=REAL, accuracy="exact", nonfinite="specified")
COMPARISON = Family("reduction", accuracy="exact", nonfinite="specified", neutral={"equal_nan": False})


def logsumexp(x: np.ndarray, axis: Any, keepdims: bool, weights: Any = 1, where: Any = True) -> Any:
    x = np.where(where, x, -np.inf)
    shift = x.max(axis, keepdims=True, initial=-np.inf, where=np.isfinite(x) & (weights != 0))
    shift = np.where(np.isfinite(shift), shift, 0)
    result = np.log((weights * np.exp(x - shift)).sum(axis, keepdims=True)) + shift
    return result if keepdims else result.squeeze(axis)


def _logmeanexp(x: np.ndarray, axis: Any, keepdims: bool, where: Any = True) -> Any:
    return logsumexp(x, axis, keepdims, where=where) - np.log(np.ones_like(x).sum(axis, keepdims=keepdims, where=where))


# NumPy masks an array of mpmath's numbers only if it is given an initial value.
def _exact_mean(x: np.ndarray, **over: Any) -> Any:
    return np.sum(x, initial=0, **over) / np.sum(np.ones(x.shape, int), **over)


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
    return valid & ((ours == theirs) | (np.isnan(ours) & np.isnan(theirs))).reshape(valid.shape)


_ANY_TIE = Rule(
    "tie-order",
    "The extreme value occurs more than once, and this API does not say which of its indices it returns.",
    "docstrings of argmax and argmin in Paddle, MindSpore, Chainer and Keras",
    _points_at_a_tie,
    apis="paddle.* mindspore.* chainer.* keras.*",
)


def _is_an_index(e: Evidence) -> Any:
    x, axis = e.args["x"], e.args["axis"]
    return (e.actual >= 0) & (e.actual < (x.size if axis is None else x.shape[axis]))


_UNORDERED_NAN = Rule(
    "position-of-nan",
    "NaN has no place in an order. NumPy points at the first one, but this API does not claim to follow NumPy.",
    "docstrings of argmax and argmin in these libraries, none of which mentions NaN",
    lambda e: ~slices_without_nan(**e.args),
    "torch.* tensorflow.math.* paddle.* chainer.* jax.lax.* mlx.* mindspore.ops.* mindspore.mint.* mindspore.Tensor.*",
    allows=_is_an_index,
)


def _position(name: str, reference: Callable[..., Any]) -> Operation:
    return POSITION(
        name,
        reference,
        same_kernel_as="argmax",
        dtypes=(*REAL, *BOOL),
        rules=(_ANY_TIE, _UNORDERED_NAN),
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


def _draw_weighted(d: Draw) -> dict[str, Any]:
    drawn = draw_axes(d)
    return drawn | {"weights": d.tensor(d.broadcastable(drawn["x"].shape), Domain(0.1, 3))}


def _on_bools(name: str) -> Recipe:
    return Recipe(f"jax.lax.reduce_{name}", "It works bit by bit, which is logical only for bools.", dtypes=BOOL)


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

_ONLY_NANS = Rule(
    "extreme-of-nans",
    "MindSpore gives a number at the far end of the range for a slice of only NaNs.",
    "docstrings of mindspore.numpy.nanmax and nanmin",
    lambda e: np.isnan(e.expected),
    "mindspore.*",
    allows=lambda e: np.abs(e.actual) > 6e4,
)

OPERATIONS = [
    SUM("sum reduce_sum", np.sum, partial(np.sum, initial=0)),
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
    MASKED("mean reduce_mean", np.mean, _exact_mean, rules=(_MEAN_IN_FLOAT32,)),
    MASKED("nanmean", np.nanmean, dtypes=FLOATS, same_kernel_as="mean"),
    PRODUCT(
        "prod reduce_prod",
        np.prod,
        partial(np.prod, initial=1),
        rules=(partial_products(np.prod),),
        recipes=(overloaded_for_all_axes("torch.prod"),),
    ),
    PRODUCT("nanprod", np.nanprod, dtypes=FLOATS, rules=(partial_products(np.prod),), same_kernel_as="prod"),
    MASKED(
        "logsumexp reduce_logsumexp",
        logsumexp,
        dtypes=FLOATS,
        robust=True,
        floor=1,
        recipes=(wants_listed_axes("torch.* mindspore.*"),),
    ),
    MASKED("logmeanexp", _logmeanexp, dtypes=FLOATS, robust=True, floor=8, same_kernel_as="logsumexp"),
    MASKED(
        "weighted_logsumexp",
        logsumexp,
        draw=_draw_weighted,
        dtypes=FLOATS,
        floor=1,
        # SciPy drops a term whose weight is zero, even if it is not finite.
        defined=lambda x, weights, **_: np.isfinite(weights).all() and (weights.all() or np.isfinite(x).all()),
        same_kernel_as="logsumexp",
        recipes=(
            Recipe(
                "jax.scipy.special.logsumexp jax.nn.logsumexp", "Its `b` scales each term.", rename={"weights": "b"}
            ),
        ),
    ),
    _extreme("max", np.max),
    _extreme("min", np.min),
    SELECTION("nanmax", np.nanmax, dtypes=FLOATS, rules=(_ONLY_NANS,)),
    SELECTION("nanmin", np.nanmin, dtypes=FLOATS, rules=(_ONLY_NANS,), same_kernel_as="nanmax"),
    POSITION("aminmax", lambda x, **over: [np.min(x, **over), np.max(x, **over)], same_kernel_as="max"),
    REDUCTION("ptp", np.ptp, draw=draw_axes, dtypes=REAL, same_kernel_as="max"),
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
    TRUTH("all reduce_all", np.all, recipes=(_on_bools("and"),)),
    TRUTH("any reduce_any sometrue", np.any, recipes=(_on_bools("or"),), same_kernel_as="all"),
    REDUCTION(
        "count_nonzero",
        np.count_nonzero,
        draw=draw_long_axes,
        dtypes=ANY,
        domain=Domain(-1, 1, edges=(0,)),
        accuracy="exact",
        nonfinite="specified",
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
