"""Linear algebra on banded matrices, packed factorisations and tensors, and the matrix logarithm."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from opjury.catalog.drawing import Domain, Draw
from opjury.catalog.matrices import (
    FACTORED,
    FINITE,
    LINALG,
    POSITIVE_DEFINITE,
    adjoint,
    batch,
    identities,
    lapack,
    order,
    permutation_of,
    row_swaps,
    well_conditioned,
    with_empty_stack,
)
from opjury.catalog.operation import Recipe, arguments, slow, step
from opjury.oracles.dtypes import COMPLEX, INEXACT, WIDE_FLOATS

_FACTORINGS = (((2, 3), (6,)), ((4,), (2, 2)), ((2, 3), (3, 2)), ((3,), (3,)), ((1, 2), (2, 1)), ((2, 1, 2), (4,)))
_REFLECTED = (
    "[np.linalg.multi_dot([*[np.eye(len(x)) - tau * np.outer(v, v.conj())"
    " for tau, v in zip(out[1], (np.tril(out[0], -1) + np.eye(*x.shape)).T)], np.triu(out[0])]).astype(out[0].dtype)]"
)


def _draw_reflected(d: Draw) -> dict[str, Any]:
    """The witness multiplies by at least one reflector, so the matrix is never empty."""
    return {"x": d.tensor((max(order(d), 1), max(order(d), 1)))}


def _draw_tensorinv(d: Draw) -> dict[str, Any]:
    rows, columns = d.choice(*_FACTORINGS)
    return {"x": d.tensor((*rows, *columns)), "ind": len(rows)}


def _draw_tensorsolve(d: Draw) -> dict[str, Any]:
    rows, columns = d.choice(*_FACTORINGS)
    return {"x": d.tensor((*rows, *columns)), "y": d.tensor(rows)}


def _as_square(x: np.ndarray) -> np.ndarray:
    return x.reshape(math.isqrt(x.size), -1)


@with_empty_stack
def _draw_tridiagonal(d: Draw) -> dict[str, Any]:
    """`x` has the diagonals as rows, the upper first. Each entry stands in the column numbered as its row."""

    def without_corners(x: np.ndarray) -> np.ndarray:
        x = x.copy()
        x[..., 0, -1:] = x[..., 2, :1] = 0
        return x

    n, leading = order(d), batch(d)
    return {"x": d.tensor((*leading, 3, n), Domain(repair=without_corners)), "y": d.tensor((*leading, n, d.size(1, 3)))}


def _dense(x: np.ndarray) -> Any:
    return sum(x[..., row, :, None] * np.eye(x.shape[-1], k=1 - row) for row in range(3))


def _formatted(x: np.ndarray, diagonals_format: str) -> Any:
    if diagonals_format == "sequence":
        return [x[..., row, :].copy() for row in range(3)]
    if diagonals_format == "compact":
        return x
    whole, steps = np.zeros((*x.shape[:-2], x.shape[-1], x.shape[-1]), x.dtype), np.arange(x.shape[-1])
    whole[..., steps, steps] = x[..., 1, :]
    whole[..., steps[:-1], steps[1:]], whole[..., steps[1:], steps[:-1]] = x[..., 0, :-1], x[..., 2, 1:]
    return whole


_FORMATS = {"diagonals_format": ("matrix", "sequence")}
_FORMATTED = Recipe(
    "tensorflow.*",
    "The options say how the diagonals and the right-hand side are laid out.",
    convert={
        "x": lambda x, y, diagonals_format="compact": _formatted(x, diagonals_format),
        "y": lambda x, y, transpose_rhs=False: y.swapaxes(-1, -2) if transpose_rhs else y,
    },
)


def _tridiagonal_solve(x: np.ndarray, y: np.ndarray, conjugate_rhs: bool = False, **_: Any) -> Any:
    return np.linalg.solve(_dense(x), np.conj(y) if conjugate_rhs else y)


def _tridiagonal_eigenvalues(x: np.ndarray, y: np.ndarray, select_range: Any = None) -> Any:
    first, last = select_range or (0, len(x))
    return np.linalg.eigvalsh(np.diag(x) + np.diag(y, -1))[first : last + 1]


def _eigenvalue_arguments(x: np.ndarray, y: np.ndarray, select_range: Any = None) -> Any:
    selection = {"select": "i", "select_range": select_range} if select_range else {}
    return arguments(x, y, eigvals_only=True, **selection)


def _draw_symmetric_tridiagonal(d: Draw) -> dict[str, Any]:
    n = d.size(2, 5)
    return {"x": d.tensor((n,)), "y": d.tensor((n - 1,))}


def _logm(x: np.ndarray) -> Any:
    values, vectors = np.linalg.eigh(x)
    return (vectors * np.log(values)[..., None, :]) @ adjoint(vectors)


@with_empty_stack
def _draw_ormqr(d: Draw) -> dict[str, Any]:
    fewer, rows = sorted((d.size(), d.size()))
    count = d.choice(rows, fewer)
    other, left, leading = d.size(), d.choice(True, False), d.choice((), (), (2,))
    return {
        "x": d.tensor((*leading, rows, count)),
        "y": d.tensor((*leading, count)),
        "z": d.tensor((*leading, *((rows, other) if left else (other, rows)))),
        "left": left,
    }


def _ormqr(x: np.ndarray, y: np.ndarray, z: np.ndarray, left: bool, transpose: bool) -> Any:
    vectors, q = np.tril(x, -1) + np.eye(*x.shape[-2:]), identities(x, x.shape[-2])
    for i in range(y.shape[-1]):
        vector = vectors[..., i : i + 1]
        q = q - y[..., i, None, None] * (q @ vector) @ adjoint(vector)
    q = adjoint(q) if transpose else q
    return q @ z if left else z @ q


@with_empty_stack
def _draw_pivots(d: Draw) -> dict[str, Any]:
    count, rows = sorted((order(d), order(d)))
    return {"x": d.tensor((*batch(d), count), row_swaps(rows, count)), "permutation_size": rows}


@with_empty_stack
def _draw_packed(d: Draw) -> dict[str, Any]:
    rows, other, leading = order(d), order(d), batch(d)
    columns = d.choice(rows, other)
    count = min(rows, columns)
    return {"x": d.tensor((*leading, rows, columns)), "pivots": d.tensor((*leading, count), row_swaps(rows, count))}


def _lu_unpack(x: np.ndarray, pivots: np.ndarray) -> list[np.ndarray]:
    rows, count = x.shape[-2], pivots.shape[-1]
    lower = np.tril(x, -1) + np.eye(*x.shape[-2:])
    return [np.eye(rows)[permutation_of(pivots, rows)].swapaxes(-1, -2), lower[..., :count], np.triu(x)[..., :count, :]]


def _diagonals(rows: int, columns: int, band: tuple[int, int]) -> list[tuple[np.ndarray, np.ndarray]]:
    """The cells of each diagonal in the band, the highest first."""
    cells = []
    for offset in range(band[1], band[0] - 1, -1):
        steps = np.arange(max(-offset, 0), min(rows, columns - offset))
        cells.append((steps, steps + offset))
    return cells


def _packed_shape(rows: int, columns: int, band: tuple[int, int]) -> tuple[int, int]:
    return band[1] - band[0] + 1, max(len(steps) for steps, _ in _diagonals(rows, columns, band))


def _band_cells(rows: int, columns: int, band: tuple[int, int], align: str) -> Iterator[tuple[Any, Any]]:
    """Each diagonal's index in the matrix and in the packed band. `align` gives the side for upper and for lower."""
    width = _packed_shape(rows, columns, band)[1]
    for row, cells in enumerate(_diagonals(rows, columns, band)):
        length, side = len(cells[0]), align.split("_")[row > band[1]]
        yield (..., *cells), (..., row, slice(length) if side == "LEFT" else slice(width - length, None))


def _draw_band(d: Draw, matrix: bool, packed: bool) -> dict[str, Any]:
    rows, columns, leading = d.size(2, 5), d.size(2, 5), batch(d)
    low = max(d.choice(-1, 0, -2, -3), 1 - rows)
    band = (low, min(low + d.choice(2, 1, 3), columns - 1))
    shapes = [(rows, columns)] * matrix + [_packed_shape(rows, columns, band)] * packed
    operands = {name: d.tensor((*leading, *shape)) for name, shape in zip("xy", shapes, strict=False)}
    return operands | {"band": band} | ({} if matrix else {"size": (rows, columns)})


def _pack_band(x: np.ndarray, band: tuple[int, int], align: str, padding_value: int = 0) -> np.ndarray:
    rows, columns = x.shape[-2:]
    packed = np.full((*x.shape[:-2], *_packed_shape(rows, columns, band)), padding_value, x.dtype)
    for in_matrix, in_band in _band_cells(rows, columns, band, align):
        packed[in_band] = x[in_matrix]
    return packed


def _set_band(x: np.ndarray, y: np.ndarray, band: tuple[int, int], align: str) -> np.ndarray:
    x = x.copy()
    for in_matrix, in_band in _band_cells(x.shape[-2], x.shape[-1], band, align):
        x[in_matrix] = y[in_band]
    return x


def _unpack_band(x: np.ndarray, band: tuple[int, int], size: Any, align: str, padding_value: int = 0) -> np.ndarray:
    return _set_band(np.full((*x.shape[:-2], *size), padding_value, x.dtype), x, band, align)


def _band_recipes(tensorflow: str, mindspore: str, fills: bool) -> tuple[Recipe, ...]:
    def call(
        tensors: bool, x: np.ndarray, band: Any, align: str, y: Any = None, size: Any = (), padding_value: int = 0
    ) -> Any:
        settings = {"k": band, **dict(zip(("num_rows", "num_cols"), size, strict=False))}
        if tensors:
            settings = {name: np.array(value, "int32") for name, value in settings.items()}
            settings |= {"padding_value": np.array(padding_value, x.dtype)} if fills else {}
        elif padding_value:
            settings["padding_value"] = padding_value
        return arguments(x, *([] if y is None else [y]), **settings, align=align)

    return (
        Recipe(f"tensorflow.linalg.{tensorflow}", "A pair of offsets selects a band.", call=partial(call, False)),
        Recipe(f"mindspore.ops.{mindspore}", "It takes the offsets and sizes as tensors.", call=partial(call, True)),
    )


COPYING = LINALG.but(dtypes=(*INEXACT, "int32", "int64"), accuracy="exact", nonfinite="specified")
BAND = COPYING.but(params={"align": ("RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT")})

OPERATIONS = [
    FACTORED(
        "tensorinv",
        lapack(np.linalg.tensorinv),
        draw=_draw_tensorinv,
        defined=lambda x, ind: well_conditioned(_as_square(x)),
        same_kernel_as="inv",
    ),
    FACTORED(
        "tensorsolve",
        lapack(lambda x, y, axes=(): np.linalg.tensorsolve(x, y)),
        draw=_draw_tensorsolve,
        options={"axes": ((0,), (1, 0))},
        spellings={"axes": "dims"},
        defined=lambda x, y, **_: well_conditioned(_as_square(x)),
        recipes=(
            Recipe(
                "*",
                "It moves `axes` to the end, so the last axes are first put there.",
                convert={"x": lambda x, y, axes=(): np.moveaxis(x, range(-len(axes), 0), axes)},
            ),
        ),
        same_kernel_as="solve",
    ),
    FACTORED(
        "tridiagonal_solve",
        lapack(_tridiagonal_solve),
        draw=_draw_tridiagonal,
        options=_FORMATS | dict.fromkeys(("transpose_rhs", "conjugate_rhs", "perturb_singular"), (True,)),
        defined=lambda x, y, **_: well_conditioned(_dense(x)),
        recipes=(
            _FORMATTED,
            Recipe(
                "jax.lax.linalg.tridiagonal_solve",
                "It takes the diagonals apart, the lower first.",
                call=lambda x, y: arguments(*(x[..., row, :].copy() for row in (2, 1, 0)), y),
            ),
        ),
    ),
    FACTORED(
        "tridiagonal_matmul",
        lambda x, y, **_: _dense(x) @ y,
        draw=_draw_tridiagonal,
        options=_FORMATS,
        recipes=(
            _FORMATTED,
            Recipe(
                "mindspore.ops.TridiagonalMatMul",
                "It takes the diagonals apart, as rows.",
                call=lambda x, y: arguments(),
                then=lambda x, y: [step("", *(row.copy() for row in np.split(x, 3, -2)), y)],
            ),
        ),
    ),
    FACTORED(
        "geqrf",
        lambda x: x,
        draw=_draw_reflected,
        witness=_REFLECTED,
        same_kernel_as="qr",
    ),
    FACTORED(
        "ormqr",
        _ormqr,
        draw=_draw_ormqr,
        domain=Domain(-1, 1, bounds=(-1, 1)),
        params={"transpose": (False, True)},
        floor=1,
    ),
    COPYING(
        "lu_unpack",
        _lu_unpack,
        draw=_draw_packed,
        dtypes=(*WIDE_FLOATS, *COMPLEX),
        nonfinite="unspecified",
        recipes=(Recipe("*", "Its pivots count from one.", call=lambda x, pivots: arguments(x, pivots + 1)),),
    ),
    COPYING("lu_pivots_to_permutation", permutation_of, draw=_draw_pivots, dtypes=("int32",)),
    BAND(
        "pack_band",
        _pack_band,
        options={"padding_value": (7, -1)},
        draw=with_empty_stack(partial(_draw_band, matrix=True, packed=False)),
        recipes=_band_recipes("diag_part", "matrix_diag_part", fills=True),
    ),
    BAND(
        "unpack_band",
        _unpack_band,
        options={"padding_value": (7, -1)},
        draw=with_empty_stack(partial(_draw_band, matrix=False, packed=True)),
        recipes=_band_recipes("diag", "matrix_diag", fills=True),
    ),
    BAND(
        "set_band",
        _set_band,
        draw=with_empty_stack(partial(_draw_band, matrix=True, packed=True)),
        recipes=_band_recipes("set_diag", "matrix_set_diag", fills=False),
    ),
    FACTORED(
        "eigvalsh_tridiagonal eigh_tridiagonal",
        lapack(_tridiagonal_eigenvalues),
        options={"select_range": lambda x, y: [(0, 0), (1, x.shape[0] - 1)]},
        terms=lambda x, y, **_: np.abs(np.concatenate([x, y])),  # a selected eigenvalue may be far below the largest
        draw=_draw_symmetric_tridiagonal,
        # Bisection takes a step for each bit, and each step is slow outside a compiled graph.
        dtypes=("float32",),
        domain=FINITE,
        recipes=(
            Recipe("*", "It can leave out the eigenvectors.", call=_eigenvalue_arguments),
            slow("tensorflow.*", "It bisects in a Python loop."),
        ),
    ),
    FACTORED(
        "logm",
        lapack(_logm),
        dtypes=COMPLEX,
        domain=POSITIVE_DEFINITE,
        floor=1,
        recipes=(
            Recipe(
                "mindspore.ops.MatrixLogarithm",
                "It is a primitive.",
                call=lambda x: arguments(),
                then=lambda x: [step("", x)],
            ),
        ),
    ),
]
