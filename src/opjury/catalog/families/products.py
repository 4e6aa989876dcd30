"""Products of vectors, matrices and tensors."""

from functools import reduce
from typing import Any

import numpy as np

from opjury.catalog.drawing import Draw, Slot
from opjury.catalog.matrices import LINALG, batch, length, with_empty_stack
from opjury.catalog.operation import Recipe, different
from opjury.catalog.stand_ins import keras_merge
from opjury.oracles.dtypes import INEXACT

# Narrower integers overflow on nearly every product.
PRODUCT = LINALG.but(dtypes=(*INEXACT, "int32", "int64"))


def lengths(d: Draw, rank: int, most: int = 3) -> tuple[int, ...]:
    return tuple(d.size(1, 5) for _ in range(most))[:rank]


def mm_shapes(d: Draw, leading: tuple[int, ...] = ()) -> tuple[tuple[int, ...], tuple[int, ...]]:
    rows, inner, columns = d.size(1, 9), length(d, empty=True), d.size(1, 9)
    return (*leading, rows, inner), (*leading, inner, columns)


def pair(d: Draw, first: tuple[int, ...], second: tuple[int, ...]) -> dict[str, Any]:
    return {"x": d.tensor(first), "y": d.tensor(second)}


@with_empty_stack
def _draw_matmul(d: Draw) -> dict[str, Any]:
    left, right = mm_shapes(d)
    leading = batch(d)
    stacked = ((*leading, *left), (*d.broadcastable(leading), *right))
    mirrored = ((*stacked[1][:-2], *left), (*leading, *right))
    vectors = ((stacked[0], right[:1]), (left[1:], mirrored[1]), (left[1:], right[:1]))
    crossed = ((2, 1, *left), (3, *right))
    return pair(d, *d.choice(stacked, stacked, mirrored, *vectors, crossed))


def _matmul(x: np.ndarray, y: np.ndarray, adjoint_a: bool = False, adjoint_b: bool = False) -> Any:
    """An API that is to take an operand's adjoint gets its transpose, so only the conjugate is left to do."""
    return (np.conj(x) if adjoint_a else x) @ (np.conj(y) if adjoint_b else y)


def _only(apis: str, what: str, *ranks: int) -> Recipe:
    return Recipe(apis, f"It is documented for {what}.", when=lambda x, y, **_: (x.ndim, y.ndim) == ranks)


@with_empty_stack
def _draw_transposed(d: Draw) -> dict[str, Any]:
    left, right = mm_shapes(d)
    leading, first, second = batch(d), d.flag(), d.choice(True, False)
    operands = pair(d, (*leading, *left[:: -1 if first else 1]), (*leading, *right[:: -1 if second else 1]))
    return operands | {"transpose_a": first, "transpose_b": second}


def _matmul_transposed(x: np.ndarray, y: np.ndarray, transpose_a: bool, transpose_b: bool) -> Any:
    return (x.swapaxes(-1, -2) if transpose_a else x) @ (y.swapaxes(-1, -2) if transpose_b else y)


def _draw_dot(d: Draw) -> dict[str, Any]:
    first, second = d.choice((1, 1), (2, 2), (1, 1), (2, 1), (1, 2), (3, 2), (2, 3), (3, 3), (0, 2), (1, 0), (0, 0))
    inner, left, right = length(d), lengths(d, first - 1, 2), lengths(d, second - 1, 2)
    return pair(d, (*left, inner)[:first], (*right[:-1], inner, *right[-1:])[:second])


def _draw_inner(d: Draw) -> dict[str, Any]:
    inner = length(d)
    left, right = ((*lengths(d, d.integer(0, 2), 2), inner) for _ in range(2))
    return pair(d, *d.choice(*[(left, right)] * 6, ((), right), (left, ())))


def _draw_vdot(d: Draw) -> dict[str, Any]:
    shape = (*d.choice((), (), (2,)), length(d, empty=True))
    return pair(d, shape, shape)


def _vectors_along(d: Draw, shape: tuple[int, ...], axis: int) -> dict[str, Any]:
    """Draw two batches of vectors. At times one of them is a single vector, which broadcasts."""
    single = tuple(n if at == axis % len(shape) else 1 for at, n in enumerate(shape))
    return pair(d, *d.choice(*[(shape, shape)] * 4, (single, shape), (shape, single))) | {"axis": axis}


def _draw_vecdot(d: Draw) -> dict[str, Any]:
    shape = d.shape()
    return _vectors_along(d, shape, d.axis(len(shape)))


def _vecdot(x: np.ndarray, y: np.ndarray, axis: int) -> Any:
    return (np.conj(x) * y).sum(axis)


@with_empty_stack
def _draw_matvec(d: Draw) -> dict[str, Any]:
    rows, inner, leading = d.size(1, 9), length(d), d.choice((), (), (2,))
    return pair(d, (*leading, rows, inner), (*d.choice(leading, leading, ()), inner))


def _matvec(x: np.ndarray, y: np.ndarray, transpose_a: bool = False, adjoint_a: bool = False) -> Any:
    return _matmul(x, y[..., None], adjoint_a)[..., 0]


def _draw_cross(d: Draw) -> dict[str, Any]:
    shape = list(lengths(d, d.choice(1, 2, 3)))
    axis = d.axis(len(shape))
    shape[axis] = 3
    return _vectors_along(d, tuple(shape), axis)


def _cross(x: np.ndarray, y: np.ndarray, axis: int, axisc: int | None = None, **_: Any) -> Any:
    product = np.cross(x, y, axis=axis)
    return product if axisc is None else np.moveaxis(product, -1, axisc)


def _first_axis(x: Slot, axis: int, **_: Any) -> list[int]:
    """Offer the first axis for the vectors of one operand or of the result, where the others have them last."""
    return [0] if len(x.shape) > 1 and axis in (-1, len(x.shape) - 1) else []


_OWN_AXES = Recipe(
    "keras.* *.numpy.cross",
    "Each operand and the result may have its own axis, but `axis` overrides those.",
    convert={
        "x": lambda x, axisa=-1, **_: np.moveaxis(x, -1, axisa),
        "y": lambda y, axisb=-1, **_: np.moveaxis(y, -1, axisb),
        "axis": lambda axis, axisa=-1, axisb=-1, axisc=-1, **_: None if 0 in (axisa, axisb, axisc) else axis,
    },
)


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
    shape = lengths(d, d.choice(2, 3))
    axis1, axis2 = d.choice((-2, -1), (-2, -1), (-2, -1), (0, 1), (1, 0), (0, -1))
    return {"x": d.tensor(shape), "offset": d.choice(0, 0, 1, -1, 2, -3), "axis1": axis1, "axis2": axis2}


def bmm_shapes(d: Draw) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return mm_shapes(d, (d.size(1, 3),))


def outer_shapes(d: Draw) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return (d.size(),), (length(d),)


def all_finite(xs: list[np.ndarray]) -> bool:
    return all(np.isfinite(x).all() for x in xs)


OPERATIONS = [
    PRODUCT(
        "matmul",
        _matmul,
        _matmul,
        draw=_draw_matmul,
        options={"adjoint_a": (True,), "adjoint_b": (True,)},
        recipes=(
            Recipe(
                "tensorflow.linalg.matmul tensorflow.Tensor.*",
                "It is documented for matrices and their stacks, and can take their adjoints.",
                convert={
                    "x": lambda x, y, adjoint_a=False: x.swapaxes(-1, -2) if adjoint_a else x,
                    "y": lambda x, y, adjoint_b=False: y.swapaxes(-1, -2) if adjoint_b else y,
                },
                when=lambda x, y: min(x.ndim, y.ndim) > 1,
            ),
        ),
    ),
    PRODUCT("mm", np.matmul, np.matmul, draw=lambda d: pair(d, *mm_shapes(d)), same_kernel_as="matmul"),
    PRODUCT(
        "bmm batch_matmul",
        np.matmul,
        np.matmul,
        draw=lambda d: pair(d, *bmm_shapes(d)),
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
            _only("chainer.functions.batch_matmul", "one stack of matrices", 3, 3),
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
                when=lambda x, y: {x.ndim, y.ndim} <= {1, 2},
            ),
            Recipe("mindspore.ops.dot", "It takes no vectors.", when=lambda x, y: min(x.ndim, y.ndim) >= 2),
            _only("torch.*", "two vectors", 1, 1),
            different("keras.layers.*", "It multiplies sample by sample, as bmm does."),
        ),
        same_kernel_as="matmul",
    ),
    PRODUCT(
        "vdot",
        np.vdot,
        lambda x, y: (np.conj(x) * y).sum(),
        draw=_draw_vdot,
        recipes=(_only("torch.*", "two vectors", 1, 1),),
        same_kernel_as="matmul",
    ),
    PRODUCT("vecdot", _vecdot, _vecdot, draw=_draw_vecdot, same_kernel_as="matmul"),
    PRODUCT(
        "inner",
        np.inner,
        np.inner,
        draw=_draw_inner,
        recipes=(
            Recipe("keras.*", "It is documented for operands with a last axis.", when=lambda x, y: x.ndim and y.ndim),
        ),
        same_kernel_as="matmul",
    ),
    PRODUCT("outer ger", np.outer, np.outer, draw=lambda d: pair(d, *outer_shapes(d))),
    PRODUCT(
        "matvec mv",
        _matvec,
        _matvec,
        draw=_draw_matvec,
        options={"transpose_a": (True,), "adjoint_a": (True,)},
        recipes=(
            _only("*.mv", "one matrix and one vector", 2, 1),
            Recipe(
                "tensorflow.*",
                "It can take either the matrix's transpose or its adjoint, so it gets the transpose.",
                convert={
                    "x": lambda x, y, transpose_a=False, adjoint_a=False: (
                        x.swapaxes(-1, -2) if transpose_a or adjoint_a else x
                    )
                },
                when=lambda x, y, transpose_a=False, adjoint_a=False: not (transpose_a and adjoint_a),
            ),
        ),
        same_kernel_as="matmul",
    ),
    PRODUCT(
        "kron",
        np.kron,
        np.kron,
        draw=lambda d: pair(d, lengths(d, d.choice(2, 1, 3, 0)), lengths(d, d.choice(2, 1, 3, 0))),
    ),
    PRODUCT(
        "cross",
        _cross,
        _cross,
        draw=_draw_cross,
        neutral={"axis": -1},
        options=dict.fromkeys(("axisa", "axisb", "axisc"), _first_axis),
        recipes=(
            _OWN_AXES,
            Recipe(
                "tensorflow.linalg.cross paddle.* mindspore.ops.* mindspore.mint.* mindspore.Tensor.*",
                "It is documented for operands of one shape.",
                when=lambda x, y, axis: x.shape == y.shape,
            ),
        ),
    ),
    # The order of the products is the library's to choose, and it decides where infinities cancel.
    PRODUCT(
        "multi_dot chain_matmul",
        _chain,
        _chain,
        draw=_draw_chain,
        recipes=(
            Recipe(
                "torch.chain_matmul", "It is documented for matrices.", when=lambda xs: all(x.ndim == 2 for x in xs)
            ),
        ),
        nonfinite="unspecified",
        same_kernel_as="matmul",
    ),
    PRODUCT(
        "trace",
        np.trace,
        np.trace,
        draw=_draw_trace,
        neutral={"offset": 0, "axis1": -2, "axis2": -1},
        recipes=(
            Recipe("torch.* mindspore.ops.*", "It is documented for one matrix.", when=lambda x, **_: x.ndim == 2),
        ),
    ),
]
