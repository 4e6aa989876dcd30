"""Norms of vectors and matrices, and the distances that they give."""

from math import inf, prod
from typing import Any

import numpy as np

from opjury.catalog.drawing import Draw
from opjury.catalog.matrices import (
    FACTORED,
    FINITE,
    LINALG,
    batch,
    lapack,
    length,
    order,
    well_conditioned,
    with_empty_stack,
)
from opjury.catalog.operation import Recipe
from opjury.oracles.accuracy import no_hidden_terms
from opjury.oracles.dtypes import FLOATS, WIDE_FLOATS
from opjury.oracles.rules import Evidence, Rule

_SPECTRAL = (2, -2, "nuc")
_MATRIX_ORDERS = ("fro", 1, inf, 2, "nuc", -1, -inf, -2)
_BY_PRODUCT = "use_mm_for_euclid_dist"
_REAL_ONLY = Recipe("mindspore.ops.norm", "Complex input is documented as unsupported.", dtypes=FLOATS)
DISTANCE = LINALG.but(
    dtypes=FLOATS,
    category="general",
    same_kernel_as="cdist",
    params={"ord": (2.0, 1.0, 3.0, inf, 0.0, 0.5, 1.5)},
    terms=no_hidden_terms,
)


def _within_rounding_of_squares(e: Evidence) -> Any:
    """The squared distance is the sum of two squared norms less twice a product, and has their rounding errors."""
    assert e.precision is not None
    x, y = (np.sum(each**2, -1) for each in e.operands)
    squares = x[..., :, None] + y[..., None, :]
    cancelled = np.abs(e.actual**2 - e.expected**2) <= 16 * e.precision.eps * squares
    return cancelled | (e.collapsed & ~(2 * squares < e.precision.max))


def _draw_vector_norm(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    axis, keepdims = d.axis(len(shape), none=True), d.flag()
    several = [(0, -1), tuple(range(len(shape)))[::-1]] if len(shape) > 1 else [axis, axis]
    return {"x": d.tensor(shape), "axis": d.choice(*[axis] * 6, *several), "keepdims": keepdims}


def _vector_norm(x: np.ndarray, ord: float, axis: Any, keepdims: bool = False) -> Any:
    if not x.size and not 0 <= ord < inf:
        raise ValueError("libraries differ on the largest or the smallest of no elements")
    if isinstance(axis, int):
        return np.linalg.norm(x, ord, axis, keepdims)
    # Given several axes, `np.linalg.norm` would take a matrix's norm. So they are made into one.
    axes = tuple(range(x.ndim)) if axis is None else axis
    moved = np.moveaxis(x, axes, range(len(axes)))
    norms = np.linalg.norm(moved.reshape(prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :]), ord, 0)
    return np.expand_dims(norms, axes) if keepdims else norms


@with_empty_stack
def _draw_matrix_norm(d: Draw) -> dict[str, Any]:
    shape = (*batch(d), d.size(), d.size())
    axis = d.choice((-2, -1), (-2, -1), (-2, -1), (0, 1), (-1, -2), (-1, 0))
    keepdims, ord = d.flag(), d.choice(*_MATRIX_ORDERS)
    return {"x": d.tensor(shape, FINITE if ord in _SPECTRAL else None), "axis": axis, "keepdims": keepdims, "ord": ord}


def _matrix_norm(x: np.ndarray, **parameters: Any) -> Any:
    if not x.size and parameters["ord"] != "fro":
        raise ValueError("libraries differ on the largest or the smallest of no elements")
    return (lapack(np.linalg.norm) if parameters["ord"] in _SPECTRAL else np.linalg.norm)(x, **parameters)


def _distance(x: np.ndarray, y: np.ndarray, ord: float, axis: int | None = -1) -> Any:
    return _vector_norm(x - y, ord, axis=axis)


@with_empty_stack
def _draw_cond(d: Draw) -> dict[str, Any]:
    """A ratio of singular values needs no square matrix."""
    n, leading, ord = order(d), batch(d), d.choice(None, *_MATRIX_ORDERS)
    return {"x": d.tensor((*leading, n + d.choice(0, 0, 2) * (ord in (None, 2, -2)), n)), "ord": ord}


def _uses_matrix_product(e: Evidence) -> bool:
    is_long = max(e.args["x"].shape[-2], e.args["y"].shape[-2]) > 25
    mode = e.args.get("compute_mode")
    return bool(e.args["ord"] == 2 and (mode == _BY_PRODUCT if mode else is_long))


@with_empty_stack
def _draw_cdist(d: Draw) -> dict[str, Any]:
    leading, width = d.choice((), (2,)), d.size(1, 9)
    return {"x": d.tensor((*leading, length(d), width)), "y": d.tensor((*leading, d.size(), width))}


def _pdist(x: np.ndarray, ord: float) -> Any:
    first, second = np.triu_indices(len(x), 1)
    return _distance(x[first], x[second], ord)


def _draw_dist(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    return {"x": d.tensor(shape), "y": d.tensor(d.broadcastable(shape))}


def _counts_no_nan(*operands: np.ndarray, ord: float, **_: Any) -> bool:
    """Order 0 counts the nonzero elements, and nothing says whether a NaN is counted or spreads."""
    return ord != 0 or all(np.isfinite(operand).all() for operand in operands)


OPERATIONS = [
    LINALG(
        "vector_norm norm",
        _vector_norm,
        draw=_draw_vector_norm,
        params={"ord": (2, 1, inf, 3, -inf, 0, 0.5, -1, -2)},
        defined=_counts_no_nan,
        recipes=(
            Recipe(
                "torch.linalg.norm keras*.norm jax*.norm paddle*.norm mindspore*.norm mlx*.norm scipy*.norm",
                "With two axes, or none of a matrix, it may take a matrix norm.",
                when=lambda x, axis, **_: isinstance(axis, int) or x.ndim == 1,
            ),
            Recipe(
                "tensorflow*.norm",
                "With two axes it takes a matrix norm, and it is documented for positive orders.",
                when=lambda axis, ord, **_: not isinstance(axis, tuple) and ord > 0,
            ),
            Recipe("tensorflow.math.reduce_euclidean_norm", "It has only this order.", assume={"ord": 2}),
            _REAL_ONLY,
        ),
    ),
    LINALG(
        "matrix_norm norm",
        _matrix_norm,
        draw=_draw_matrix_norm,
        neutral={"axis": (-2, -1)},
        accuracy="normwise",
        recipes=(
            Recipe(
                "torch.norm torch.Tensor.norm mindspore.mint.norm",
                "A numeric order gives a vector norm over both axes.",
                when=lambda ord, **_: isinstance(ord, str),
            ),
            Recipe(
                "tensorflow.*", "It is documented for these orders.", when=lambda ord, **_: ord in ("fro", 1, 2, inf)
            ),
            _REAL_ONLY,
        ),
    ),
    FACTORED(
        "cond",
        lapack(lambda x, ord: np.linalg.cond(x, ord).real),  # NumPy 1 gives a complex number for a complex matrix
        domain=FINITE,
        draw=_draw_cond,
        defined=well_conditioned,
        recipes=(
            Recipe("torch.cond tensorflow.cond keras.ops.cond jax.lax.cond", "It is control flow.", different=True),
            Recipe("mindspore.ops.cond", "Complex input is documented as unsupported.", dtypes=WIDE_FLOATS),
        ),
    ),
    DISTANCE(
        "cdist",
        lambda x, y, ord, **_: _distance(x[..., :, None, :], y[..., None, :, :], ord),
        draw=_draw_cdist,
        options={"compute_mode": (_BY_PRODUCT, f"donot_{_BY_PRODUCT}")},
        recipes=(
            Recipe("mindspore.*", "On the CPU it is documented for these dtypes.", dtypes=("float32", "float16")),
        ),
        defined=_counts_no_nan,
        rules=(
            Rule(
                "distance-by-matrix-product",
                "On request or above 25 rows, Euclidean distances come from a matrix product, whose terms cancel.",
                "docstrings of torch.cdist and paddle.cdist, under compute_mode",
                _uses_matrix_product,
                "torch.cdist paddle.cdist mindspore.mint.cdist",
                allows=_within_rounding_of_squares,
            ),
        ),
    ),
    DISTANCE("pdist", _pdist, draw=lambda d: {"x": d.tensor((d.size(2, 7), length(d)))}, defined=_counts_no_nan),
    DISTANCE(
        "dist",
        lambda x, y, ord: _distance(x, y, ord, None),
        draw=_draw_dist,
        params={"ord": (2, 1, 3, inf, 0, 0.5, -inf)},
        defined=_counts_no_nan,
    ),
]
