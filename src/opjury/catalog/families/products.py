"""Products of vectors, matrices and tensors."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from opjury.catalog.drawing import Draw
from opjury.catalog.matrices import LINALG, batch, length
from opjury.catalog.operation import Operation, Recipe, arguments, different
from opjury.catalog.stand_ins import keras_merge
from opjury.oracles.dtypes import INEXACT

# Narrower integers overflow on nearly every product.
PRODUCT = LINALG.but(dtypes=(*INEXACT, "int32", "int64"))

_EQUATIONS = (
    "ij,jk->ik",
    "ij->ji",
    "i,i->",
    "ij->",
    "ij->j",
    "ii->",
    "ii->i",
    "ij,ij->i",
    "ij,kj",
    "ji",
    "i,j->ij",
    "bij,bjk->bik",
    "bij,bkj->kbi",
    "ijk,kj->i",
    "iij->ji",
    "iji,j->i",
    "ij,k->i",
    "ij,jk,kl->il",
    "bi,ijk,bk->bj",
    "...ij,...jk->...ik",
    "i...,i...->...",
    "...ii->...i",
    "i...j->j...i",
)


def _lengths(d: Draw, rank: int, most: int = 3) -> tuple[int, ...]:
    return tuple(d.size(1, 5) for _ in range(most))[:rank]


def _mm_shapes(d: Draw, leading: tuple[int, ...] = ()) -> tuple[tuple[int, ...], tuple[int, ...]]:
    rows, inner, columns = d.size(1, 9), length(d, empty=True), d.size(1, 9)
    return (*leading, rows, inner), (*leading, inner, columns)


def _pair(d: Draw, first: tuple[int, ...], second: tuple[int, ...]) -> dict[str, Any]:
    return {"x": d.tensor(first), "y": d.tensor(second)}


def _draw_matmul(d: Draw) -> dict[str, Any]:
    left, right = _mm_shapes(d)
    leading = batch(d)
    stacked = ((*leading, *left), (*d.broadcastable(leading), *right))
    mirrored = ((*stacked[1][:-2], *left), (*leading, *right))
    vectors = ((stacked[0], right[:1]), (left[1:], mirrored[1]), (left[1:], right[:1]))
    return _pair(d, *d.choice(stacked, stacked, mirrored, *vectors))


def _draw_transposed(d: Draw) -> dict[str, Any]:
    left, right = _mm_shapes(d)
    leading, first, second = batch(d), d.flag(), d.choice(True, False)
    operands = _pair(d, (*leading, *left[:: -1 if first else 1]), (*leading, *right[:: -1 if second else 1]))
    return operands | {"transpose_a": first, "transpose_b": second}


def _matmul_transposed(x: np.ndarray, y: np.ndarray, transpose_a: bool, transpose_b: bool) -> Any:
    return (x.mT if transpose_a else x) @ (y.mT if transpose_b else y)


def _draw_dot(d: Draw) -> dict[str, Any]:
    first, second = d.choice((1, 1), (2, 2), (1, 1), (2, 1), (1, 2), (3, 2), (2, 3), (3, 3))
    inner, left, right = length(d), _lengths(d, first - 1, 2), _lengths(d, second - 1, 2)
    return _pair(d, (*left, inner), (*right[:-1], inner, *right[-1:]))


def _draw_inner(d: Draw) -> dict[str, Any]:
    inner = length(d)
    return _pair(d, (*_lengths(d, d.integer(0, 2), 2), inner), (*_lengths(d, d.integer(0, 2), 2), inner))


def _draw_vdot(d: Draw) -> dict[str, Any]:
    shape = (*d.choice((), (), (2,)), length(d, empty=True))
    return _pair(d, shape, shape)


def _draw_vecdot(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    return _pair(d, shape, shape) | {"axis": d.axis(len(shape))}


def _vecdot(x: np.ndarray, y: np.ndarray, axis: int) -> Any:
    return (np.conj(x) * y).sum(axis)


def _draw_matvec(d: Draw) -> dict[str, Any]:
    rows, inner, leading = d.size(1, 9), length(d), d.choice((), (), (2,))
    return _pair(d, (*leading, rows, inner), (*leading, inner))


def _matvec(x: np.ndarray, y: np.ndarray) -> Any:
    return (x @ y[..., None])[..., 0]


def _draw_tensordot(d: Draw) -> dict[str, Any]:
    count = d.choice(1, 2, 0)
    shared, left, right = _lengths(d, count, 2), _lengths(d, d.choice(1, 0, 2), 2), _lengths(d, d.choice(1, 0, 2), 2)
    first, second = (*left, *shared) or (2,), (*shared, *right) or (2,)
    if not d.flag() or not count:
        return _pair(d, first, second) | {"axes": count}
    moved, also_moved = d.permutation(len(first)), d.permutation(len(second))
    axes = [[moved.index(len(left) + i) for i in range(count)], [also_moved.index(i) for i in range(count)]]
    return _pair(d, tuple(first[i] for i in moved), tuple(second[i] for i in also_moved)) | {"axes": axes}


def _draw_einsum(d: Draw) -> dict[str, Any]:
    equation = d.choice(*_EQUATIONS)
    sizes = {letter: (d.size(1, 5),) for letter in "ijklb"} | {".": batch(d)}
    terms = equation.replace("...", ".").partition("->")[0].split(",")
    return {"xs": [d.tensor([n for letter in term for n in sizes[letter]]) for term in terms], "equation": equation}


def _einsum(xs: list[np.ndarray], equation: str) -> Any:
    return np.einsum(equation, *xs)


def _sums_before_multiplying(xs: list[np.ndarray], equation: str) -> bool:
    """Whether an operand may be reduced alone first, which gives another mix of infinities and NaNs."""
    return len(xs) > 2 or equation in ("ij,k->i", "iji,j->i")


def _draw_cross(d: Draw) -> dict[str, Any]:
    shape = list(_lengths(d, d.choice(1, 2, 3)))
    axis = d.axis(len(shape))
    shape[axis] = 3
    return _pair(d, tuple(shape), tuple(shape)) | {"axis": axis}


def _draw_chain(d: Draw) -> dict[str, Any]:
    count, sizes = d.choice(2, 3, 4), [d.size() for _ in range(5)]
    shapes = [tuple(sizes[i : i + 2]) for i in range(count)]
    # The first may be a row vector, and the last a column vector.
    row, column = d.choice((0, 0), (0, 0), (1, 0), (0, 1), (1, 1))
    shapes[0], shapes[-1] = shapes[0][row:], shapes[-1][: 2 - column]
    return {"xs": [d.tensor(shape) for shape in shapes]}


def _chain(xs: list[np.ndarray]) -> Any:
    return reduce(np.matmul, xs)


def _draw_trace(d: Draw) -> dict[str, Any]:
    shape = _lengths(d, d.choice(2, 3))
    axis1, axis2 = d.choice((-2, -1), (-2, -1), (-2, -1), (0, 1), (1, 0), (0, -1))
    return {"x": d.tensor(shape), "offset": d.choice(0, 0, 1, -1, 2, -3), "axis1": axis1, "axis2": axis2}


def _accumulating(name: str, product: Callable[..., Any], shapes: Callable[[Draw], Any], **fields: Any) -> Operation:
    """beta * x + alpha * product(y, z)."""

    def draw(d: Draw) -> dict[str, Any]:
        left, right = shapes(d)
        result = product(np.zeros(left), np.zeros(right)).shape
        half = 0.5 if d.dtype in INEXACT else 3
        return {
            "x": d.tensor(d.choice(result, result, result[-1:], (*result[:-1], 1))),
            "y": d.tensor(left),
            "z": d.tensor(right),
            "beta": d.choice(1, 2, 0, half, -1),
            "alpha": d.choice(1, 2, half, -1),
        }

    def reference(x: np.ndarray, y: np.ndarray, z: np.ndarray, beta: float, alpha: float) -> Any:
        return beta * x + alpha * product(y, z)

    def defined(x: np.ndarray, *_: Any, beta: float, alpha: float) -> Any:
        """BLAS does not read x when beta is zero, while the formula makes NaN of its infinities."""
        return beta != 0 or np.isfinite(x).all()

    return PRODUCT(name, reference, reference, draw=draw, defined=defined, **fields)


def _bmm_shapes(d: Draw) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return _mm_shapes(d, (d.size(1, 3),))


def _mv_shapes(d: Draw) -> tuple[tuple[int, ...], tuple[int, ...]]:
    left, right = _mm_shapes(d)
    return left, right[:1]


def _outer_shapes(d: Draw) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return (d.size(),), (length(d),)


def _all_finite(xs: list[np.ndarray]) -> bool:
    return all(np.isfinite(x).all() for x in xs)


OPERATIONS = [
    PRODUCT("matmul", np.matmul, np.matmul, draw=_draw_matmul),
    PRODUCT("mm", np.matmul, np.matmul, draw=lambda d: _pair(d, *_mm_shapes(d)), same_kernel_as="matmul"),
    PRODUCT(
        "bmm batch_matmul",
        np.matmul,
        np.matmul,
        draw=lambda d: _pair(d, *_bmm_shapes(d)),
        recipes=keras_merge("dot", axes=(2, 1)),
        same_kernel_as="matmul",
    ),
    PRODUCT(
        "matmul_transposed",
        _matmul_transposed,
        _matmul_transposed,
        draw=_draw_transposed,
        spellings={"transpose_a": "transpose_x transa", "transpose_b": "transpose_y transb"},
        recipes=(
            Recipe(
                "tensorflow.linalg.matmul paddle.matmul chainer.functions.matmul",
                "These can transpose their operands.",
            ),
        ),
        same_kernel_as="matmul",
    ),
    PRODUCT(
        "dot",
        np.dot,
        np.dot,
        draw=_draw_dot,
        recipes=(
            Recipe(
                "paddle.dot paddle.Tensor.dot",
                "It takes matrices as batches of vectors.",
                when=lambda x, y: x.ndim == y.ndim == 1,
            ),
            Recipe(
                "jax.lax.dot",
                "Without dimension numbers it takes vectors and matrices.",
                when=lambda x, y: max(x.ndim, y.ndim) <= 2,
            ),
            Recipe("mindspore.ops.dot", "It takes no vectors.", when=lambda x, y: min(x.ndim, y.ndim) >= 2),
            different("keras.layers.*", "It multiplies sample by sample, as bmm does."),
        ),
        same_kernel_as="matmul",
    ),
    PRODUCT("vdot", np.vdot, lambda x, y: (np.conj(x) * y).sum(), draw=_draw_vdot, same_kernel_as="matmul"),
    PRODUCT("vecdot", _vecdot, _vecdot, draw=_draw_vecdot, same_kernel_as="matmul"),
    PRODUCT("inner", np.inner, np.inner, draw=_draw_inner, same_kernel_as="matmul"),
    PRODUCT("outer ger", np.outer, np.outer, draw=lambda d: _pair(d, *_outer_shapes(d))),
    PRODUCT("matvec mv", _matvec, _matvec, draw=_draw_matvec, same_kernel_as="matmul"),
    PRODUCT(
        "tensordot",
        np.tensordot,
        np.tensordot,
        draw=_draw_tensordot,
        same_kernel_as="matmul",
        spellings={"axes": "dims"},
    ),
    PRODUCT(
        "einsum",
        _einsum,
        _einsum,
        draw=_draw_einsum,
        defined=lambda xs, equation: _all_finite(xs) or not _sums_before_multiplying(xs, equation),
        recipes=(Recipe("*", "The equation comes first.", call=lambda xs, equation: arguments(equation, *xs)),),
        same_kernel_as="matmul",
    ),
    PRODUCT(
        "kron",
        np.kron,
        np.kron,
        draw=lambda d: _pair(d, _lengths(d, d.choice(2, 1, 3)), _lengths(d, d.choice(2, 1, 3))),
    ),
    PRODUCT("cross", np.cross, np.cross, draw=_draw_cross, neutral={"axis": -1}),
    # The order of the products is the library's to choose, and it decides where infinities cancel.
    PRODUCT(
        "multi_dot chain_matmul", _chain, _chain, draw=_draw_chain, nonfinite="unspecified", same_kernel_as="matmul"
    ),
    PRODUCT("trace", np.trace, np.trace, draw=_draw_trace, neutral={"offset": 0, "axis1": -2, "axis2": -1}),
    _accumulating("addmm", np.matmul, _mm_shapes, same_kernel_as="matmul"),
    _accumulating("baddbmm", np.matmul, _bmm_shapes, same_kernel_as="matmul"),
    _accumulating("addbmm", lambda y, z: (y @ z).sum(0), _bmm_shapes, same_kernel_as="matmul"),
    _accumulating("addmv", np.matmul, _mv_shapes, same_kernel_as="matmul"),
    _accumulating("addr", np.outer, _outer_shapes),
]
