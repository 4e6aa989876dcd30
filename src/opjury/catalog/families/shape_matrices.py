"""Triangles, diagonals and structured matrices."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from opjury.catalog.copying import SHAPE, draw_offset, small_shape, two_axes
from opjury.catalog.drawing import Draw
from opjury.catalog.operation import Recipe, arguments, different, step
from opjury.oracles.dtypes import NUMBERS, REAL


def draw_triangle(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor(d.shape(2, 4, empty=True)), "offset": draw_offset(d)}


def draw_diag(d: Draw) -> dict[str, Any]:
    shape = (d.size(1, 9), d.size(1, 9))
    return {"x": d.tensor(shape[: d.choice(1, 2)]), "offset": draw_offset(d)}


def draw_diagflat(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor(small_shape(d, 1, 2)), "offset": draw_offset(d)}


def draw_diagonal(d: Draw) -> dict[str, Any]:
    shape = d.shape(2, 4)
    axis1, axis2 = two_axes(d, len(shape))
    return {"x": d.tensor(shape), "offset": draw_offset(d), "axis1": axis1, "axis2": axis2}


def draw_diag_embed(d: Draw) -> dict[str, Any]:
    shape = small_shape(d)
    axis1, axis2 = two_axes(d, len(shape) + 1)
    return {"x": d.tensor(shape), "offset": draw_offset(d), "axis1": axis1, "axis2": axis2}


def _diag(x: np.ndarray, offset: int, padding_value: int = 0) -> np.ndarray:
    return diag_embed(x, offset, 0, 1, padding_value) if x.ndim == 1 else np.diag(x, offset)


def diag_embed(x: np.ndarray, offset: int, axis1: int, axis2: int, padding_value: int = 0) -> np.ndarray:
    places, side = np.arange(x.shape[-1]), x.shape[-1] + abs(offset)
    result = np.full((*x.shape[:-1], side, side), padding_value, x.dtype)
    result[..., places + max(-offset, 0), places + max(offset, 0)] = x
    return np.moveaxis(result, (-2, -1), (axis1, axis2))


def draw_blocks(d: Draw) -> dict[str, Any]:
    blocks = [d.tensor((d.size(1, 4), d.size(1, 4))[: d.choice(2, 2, 2, 1)]) for _ in range(3)]
    return {"xs": blocks[: d.choice(2, 3, 1)]}


def draw_vector(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor((d.size(1, 9),))}


def draw_column_and_row(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor((d.size(1, 9),)), "y": d.tensor((d.size(1, 9),))}


def _from_column_and_row(build: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    def reference(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        if not x.size or not y.size:
            raise ValueError("the column and the row share an element")
        return build(x, y)

    return reference


def _square_toeplitz(x: np.ndarray, y: np.ndarray) -> Any:
    column, row = np.zeros((2, max(len(x), len(y))), x.dtype)
    column[: len(x)], row[: len(y)] = x, y
    row[0] = x[0]  # which of the two gives the diagonal is not promised
    return arguments(column, row)


def draw_leslie(d: Draw) -> dict[str, Any]:
    length = d.size(2, 9)
    return {"x": d.tensor((length,)), "y": d.tensor((length - 1,))}


def draw_vander(d: Draw) -> dict[str, Any]:
    return draw_vector(d) | {"n": d.choice(3, 4, 2, 1, 6, None), "increasing": d.flag()}


def vander(x: np.ndarray, n: int | None, increasing: bool) -> np.ndarray:
    return np.vander(x, n, increasing)


def fiedler(x: np.ndarray) -> np.ndarray:
    return np.abs(x[:, None] - x)


_DIAGONALS = SHAPE.but(spellings={"offset": "k"}, neutral={"offset": 0})
_LAST_TWO = {"axis1": -2, "axis2": -1}
_STRUCTURED = SHAPE.but(spellings={"x": "c f", "y": "r s"})

OPERATIONS = [
    _DIAGONALS("tril", lambda x, offset: np.tril(x, offset), draw=draw_triangle),
    _DIAGONALS("triu", lambda x, offset: np.triu(x, offset), draw=draw_triangle, same_kernel_as="tril"),
    _DIAGONALS(
        "diag",
        _diag,
        options={"padding_value": (1,)},
        draw=draw_diag,
        recipes=(
            different("tensorflow.linalg.diag", "It makes a batch of matrices, as diag_embed does."),
            Recipe(
                "mindspore.ops.diag",
                "It doubles the axes of a matrix.",
                when=lambda x, **_: x.ndim == 1,
            ),
        ),
    ),
    _DIAGONALS("diagflat", lambda x, offset: np.diagflat(x, offset), draw=draw_diagflat, same_kernel_as="diag"),
    _DIAGONALS(
        "diagonal diag_part diagonal_copy",
        np.diagonal,
        draw=draw_diagonal,
        recipes=(
            Recipe(
                "tensorflow.linalg.diag_part jax.numpy.linalg.diagonal", "It uses the last two axes.", assume=_LAST_TWO
            ),
            Recipe(
                "tensorflow.linalg.diag_part",
                "Its offset must name a diagonal of the matrix.",
                when=lambda x, offset, **_: -x.shape[-2] < offset < x.shape[-1],
            ),
        ),
    ),
    _DIAGONALS(
        "diag_embed",
        diag_embed,
        options={"padding_value": (1,)},
        draw=draw_diag_embed,
        recipes=(
            Recipe("tensorflow.linalg.diag", "It uses the last two axes.", rename={"x": "diagonal"}, assume=_LAST_TWO),
        ),
    ),
    SHAPE("block_diag", lambda xs: scipy.linalg.block_diag(*xs), draw=draw_blocks),
    _STRUCTURED(
        "toeplitz",
        _from_column_and_row(scipy.linalg.toeplitz),
        draw=draw_column_and_row,
        recipes=(
            Recipe(
                "tensorflow.linalg.LinearOperatorToeplitz",
                "It is square, so the shorter side is filled with zeros and cut off again.",
                call=_square_toeplitz,
                then=lambda x, y: [step("to_dense")],
                outputs="[out[0][: len(x), : len(y)]]",
            ),
        ),
    ),
    _STRUCTURED("hankel", _from_column_and_row(scipy.linalg.hankel), draw=draw_column_and_row),
    _STRUCTURED("circulant", scipy.linalg.circulant, draw=draw_vector),
    _STRUCTURED("leslie", scipy.linalg.leslie, draw=draw_leslie),
    SHAPE("fiedler", fiedler, fiedler, draw=draw_vector, dtypes=REAL, accuracy="componentwise", nonfinite="propagates"),
    SHAPE(
        "vander",
        vander,
        vander,
        draw=draw_vander,
        dtypes=NUMBERS,
        accuracy="componentwise",
        nonfinite="unspecified",
        recipes=(
            Recipe(
                "torch.linalg.vander",
                "Its powers always increase, and it needs two of them.",
                assume={"increasing": True},
                when=lambda x, n, **_: (len(x) if n is None else n) > 1,
            ),
            Recipe("mindspore.ops.vander", "Its powers always decrease.", assume={"increasing": False}),
        ),
    ),
]
