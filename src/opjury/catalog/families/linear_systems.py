"""Linear systems, with their matrix given whole or as factors.

With the option `left=False` the system is X A = B. Its B is the transpose of `y`, so that `y` has one shape either way.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from opjury.catalog import matrices
from opjury.catalog.drawing import Domain, Draw, between
from opjury.catalog.matrices import (
    FACTORED,
    FINITE,
    LINALG,
    NONZERO_DIAGONAL,
    POSITIVE_DEFINITE,
    adjoint,
    batch,
    identities,
    lapack,
    order,
    permutation_of,
    row_swaps,
    singular_values,
    substituted,
    triangle,
    unit_lower,
    well_conditioned,
    with_diagonal,
    with_empty_stack,
)
from opjury.catalog.operation import Caveat, Recipe, arguments
from opjury.oracles.dtypes import COMPLEX, WIDE_FLOATS

_RIGHT_SIDE_FIRST = {"x": lambda y, **_: y, "y": lambda x, **_: x}
_SIDES = {"left": (False,), "adjoint": (True,)}


def _right_side(y: np.ndarray, left: bool = True, **_: Any) -> np.ndarray:
    return y if left else y.swapaxes(-1, -2)


def _either_side(apis: str, **fields: Any) -> Recipe:
    return Recipe(apis, "It solves X A = B too, where B has rows for columns.", convert={"y": _right_side}, **fields)


def _equal_stacks(more: str = "") -> Recipe:
    return Recipe(
        f"keras.* jax.lax.* jax.scipy.* paddle.* mindspore.* {more}",
        "Both operands are documented with the same batch axes.",
        when=lambda x, y, **_: x.shape[:-2] == y.shape[:-2],
    )


def _system(d: Draw, domain: Domain | None = None) -> dict[str, Any]:
    """The stacks may broadcast. `y` never has one axis fewer than `x`, since some would then take it for vectors."""
    n, leading, columns = order(d), batch(d), d.size(1, 4)
    first, second = d.choice(*[(leading, leading)] * 4, ((), leading), (leading, (1,) * len(leading)))
    return {"x": d.tensor((*first, n, n), domain), "y": d.tensor((*second, n, columns))}


def _oriented(solve: Callable[..., Any], x: np.ndarray, transpose: bool, conjugate: bool, left: bool) -> Any:
    """Reduce every form of a system to `solve(matrix, is_transposed)`. X A = B is the system of A's transpose."""
    solution = solve(np.conj(x) if conjugate else x, transpose == left)
    return solution if left else solution.swapaxes(-1, -2)


@with_empty_stack
def _draw_solve(d: Draw) -> dict[str, Any]:
    system = _system(d)
    shape = system["x"].shape
    vector = d.choice(False, False, True) and len(shape) == 2
    return system | {"y": d.tensor(shape[:1])} if vector else system


def _solve(x: np.ndarray, y: np.ndarray, left: bool = True, adjoint: bool = False) -> Any:
    return _oriented(
        lambda a, is_transposed: np.linalg.solve(a.swapaxes(-1, -2) if is_transposed else a, y),
        x,
        adjoint,
        adjoint,
        left,
    )


@with_empty_stack
def _draw_triangular(d: Draw) -> dict[str, Any]:
    """At times the other triangle holds numbers too, which must be ignored."""
    lower = d.choice(True, False)
    return _system(d, d.choice(*[matrices.triangular(lower)] * 3, NONZERO_DIAGONAL)) | {"lower": lower}


def _solve_triangular(
    x: np.ndarray,
    y: np.ndarray,
    lower: bool,
    unit_diagonal: bool,
    transpose: bool,
    left: bool = True,
    adjoint: bool = False,
    conjugate_a: bool = False,
) -> Any:
    def solve(a: np.ndarray, is_transposed: bool) -> Any:
        return substituted(a.swapaxes(-1, -2) if is_transposed else a, y, lower != is_transposed)

    x = with_diagonal(x, 1) if unit_diagonal else x
    return _oriented(solve, x, transpose or adjoint, conjugate_a or adjoint, left)


@with_empty_stack
def _draw_cholesky_solve(d: Draw) -> dict[str, Any]:
    lower = d.choice(True, False)
    return _system(d, matrices.cholesky_factor(lower)) | {"lower": lower}


def solve_by_cholesky(x: np.ndarray, y: np.ndarray, lower: bool) -> Any:
    factor = x if lower else adjoint(x)
    return substituted(adjoint(factor), substituted(factor, y, lower=True), lower=False)


@with_empty_stack
def _draw_lu_solve(d: Draw) -> dict[str, Any]:
    n, columns, leading = order(d), d.size(1, 4), d.choice((), (), (2,), (2, 3))
    return {
        "x": d.tensor((*leading, n, n), NONZERO_DIAGONAL),
        "y": d.tensor((*leading, n, columns)),
        "pivots": d.tensor((*leading, n), row_swaps(n, n)),
    }


def _draw_lu(d: Draw) -> dict[str, Any]:
    return {name: each for name, each in _draw_lu_solve(d).items() if name != "y"}


def _rows(pivots: np.ndarray) -> np.ndarray:
    return permutation_of(pivots, pivots.shape[-1]).astype("int32")


def _unpermuted(x: np.ndarray, pivots: np.ndarray) -> np.ndarray:
    return np.take_along_axis(x, np.argsort(_rows(pivots))[..., None], -2)


def _lu_product(x: np.ndarray, pivots: np.ndarray) -> np.ndarray:
    return _unpermuted(unit_lower(x) @ np.triu(x), pivots)


_PERMUTATION = Recipe("*", "A permutation stands for the pivots.", call=lambda x, pivots: arguments(x, _rows(pivots)))


def _lu_solve(
    x: np.ndarray, y: np.ndarray, pivots: np.ndarray, trans: int = 0, left: bool = True, adjoint: bool = False
) -> Any:
    """`trans` is 1 for the system of the transpose, and 2 for that of the adjoint."""

    def solve(packed: np.ndarray, is_transposed: bool) -> Any:
        if is_transposed:
            halfway = substituted(packed.swapaxes(-1, -2), y, lower=True)
            return _unpermuted(substituted(unit_lower(packed).swapaxes(-1, -2), halfway, lower=False), pivots)
        permuted = np.take_along_axis(y, _rows(pivots)[..., None], -2)
        return substituted(packed, substituted(unit_lower(packed), permuted, lower=True), lower=False)

    return _oriented(solve, x, adjoint or trans > 0, adjoint or trans == 2, left)


def _torch_lu_solve(x: np.ndarray, y: np.ndarray, pivots: np.ndarray, left: bool = True) -> Any:
    return arguments(x, pivots + 1, y) if left else arguments(x, pivots + 1, y.swapaxes(-1, -2), left=False)


@with_empty_stack
def _draw_lstsq(d: Draw) -> dict[str, Any]:
    columns, rows, leading = order(d), order(d), d.choice((), (), (2,))
    several = (*leading, rows, d.size(1, 4))
    right_side = d.choice(several, several, several if leading else (rows,))
    return {"x": d.tensor((*leading, rows, columns), FINITE), "y": d.tensor(right_side)}


def _lstsq(x: np.ndarray, y: np.ndarray, rcond: float = 1e-15, driver: str = "") -> Any:
    if x.ndim > 2 and x.ndim != y.ndim:
        raise ValueError("a stack of matrices needs a stack of right-hand sides")
    return np.linalg.pinv(x, rcond) @ y


def clear_of_relative_cutoff(x: np.ndarray, rtol: float) -> bool:
    values = singular_values(x)
    return bool((np.abs(values - rtol * values[..., :1]) >= 1e-3 * values[..., :1]).all())


def _draw_ridge(d: Draw) -> dict[str, Any]:
    rows, columns, leading = order(d), order(d), batch(d)
    return {"x": d.tensor((*leading, rows, columns)), "y": d.tensor((*leading, rows, d.size(1, 4)))}


def _ridge(x: np.ndarray, y: np.ndarray, l2_regularizer: float) -> Any:
    return np.linalg.solve(x.swapaxes(-1, -2) @ x + l2_regularizer * np.eye(x.shape[-1]), x.swapaxes(-1, -2) @ y)


def _draw_sylvester(d: Draw) -> dict[str, Any]:
    rows, columns = d.size(1, 4), d.size(1, 4)
    return {"x": d.tensor((rows, rows)), "y": d.tensor((columns, columns)), "z": d.tensor((rows, columns))}


def _sylvester_matrix(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the matrix that takes the elements of X to those of x X + X y."""
    return np.kron(x, np.eye(len(y))) + np.kron(np.eye(len(x)), y.T)


def _sylvester_is_decided(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> bool:
    """JAX documents NaN where two eigenvalues sum to less than an absolute tolerance."""
    matrix = _sylvester_matrix(x, y)
    return well_conditioned(matrix) and bool((singular_values(matrix) > 1e-6).all())


OPERATIONS = [
    FACTORED(
        "solve solve_ex matrix_solve",
        lapack(_solve),
        draw=_draw_solve,
        options=_SIDES | {"left": lambda y, **_: [False] if len(y.shape) > 1 else []},
        recipes=(
            _either_side("torch.* paddle.*"),
            _equal_stacks("tensorflow.*"),
            Recipe(
                "tensorflow.* mindspore.ops.*",
                "Its right-hand side is documented as a matrix.",
                when=lambda x, y: y.ndim > 1,
            ),
        ),
    ),
    FACTORED(
        "solve_positive_definite",
        lapack(lambda x, y, lower: np.linalg.solve(x, y)),
        draw=lambda d: _system(d, POSITIVE_DEFINITE),
        params={"lower": (False, True)},
        recipes=(
            Recipe("jax.scipy.linalg.solve", "It can use a Cholesky factorisation.", fixed={"assume_a": "pos"}),
            _equal_stacks(),
        ),
        same_kernel_as="cholesky_solve",
    ),
    FACTORED(
        "solve_triangular triangular_solve",
        lapack(_solve_triangular),
        draw=_draw_triangular,
        params={"unit_diagonal": (False, False, True), "transpose": (False, False, True)},
        options=_SIDES | {"conjugate_a": (True,)},
        neutral={"unit_diagonal": False, "transpose": False},
        spellings={"unit_diagonal": "unitriangular", "transpose": "trans transpose_a"},
        recipes=(
            Recipe(
                "torch.triangular_solve torch.Tensor.triangular_solve mindspore.mint.triangular_solve",
                "The right-hand side comes first.",
                convert=_RIGHT_SIDE_FIRST,
            ),
            _either_side("torch.linalg.solve_triangular"),
            _either_side("jax.lax.linalg.triangular_solve", rename={"left": "left_side"}),
            Recipe("jax.lax.linalg.triangular_solve", "By default it solves X A = B.", fixed={"left_side": True}),
            Recipe(
                "*.scipy.linalg.solve_triangular",
                "`trans` is a code, not a flag.",
                convert={"transpose": lambda transpose, **_: int(transpose)},
            ),
            Recipe(
                "keras.* paddle.* mindspore.* torch.triangular_solve torch.Tensor.triangular_solve",
                "It does not promise to ignore the other triangle.",
                when=lambda x, lower, **_: not triangle(with_diagonal(x, 0), not lower).any(),
            ),
            _equal_stacks(),
        ),
    ),
    FACTORED(
        "cholesky_solve cho_solve",
        lapack(solve_by_cholesky),
        draw=_draw_cholesky_solve,
        neutral={"lower": True},
        recipes=(
            Recipe(
                "torch.* paddle.* mindspore.ops.* mindspore.Tensor.*",
                "The right-hand side comes first.",
                convert=_RIGHT_SIDE_FIRST,
            ),
            Recipe(
                "*.cho_solve",
                "The factor comes in a pair with its side.",
                call=lambda x, y, lower: arguments((x, lower), y),
            ),
            _equal_stacks("tensorflow.*"),
        ),
    ),
    FACTORED(
        "lu_solve",
        lapack(_lu_solve),
        draw=_draw_lu_solve,
        options=_SIDES | {"trans": (1, 2)},
        recipes=(
            Recipe(
                "*",
                "The right-hand side comes first, and pivots count from one.",
                call=lambda x, y, pivots: arguments(y, x, pivots + 1),
            ),
            Recipe("torch.linalg.lu_solve", "Here the right-hand side comes last.", call=_torch_lu_solve),
            Recipe(
                "*.scipy.linalg.lu_solve",
                "Here the factors come in a pair with pivots that count from zero.",
                call=lambda x, y, pivots: arguments((x, pivots), y),
            ),
            Recipe(
                "tensorflow.linalg.lu_solve",
                "Here a permutation stands for the pivots.",
                call=lambda x, y, pivots: arguments(x, _rows(pivots), y),
            ),
            Recipe("paddle.*", "`trans` is a letter.", convert={"trans": lambda trans, **_: "NTC"[trans]}),
        ),
    ),
    FACTORED(
        "lu_matrix_inverse",
        lapack(lambda x, pivots: _lu_solve(x, identities(x, x.shape[-1]), pivots)),
        draw=_draw_lu,
        defined=lambda x, pivots: well_conditioned(_lu_product(x, pivots)),
        recipes=(_PERMUTATION,),
    ),
    LINALG(
        "lu_reconstruct",
        _lu_product,
        draw=_draw_lu,
        dtypes=(*WIDE_FLOATS, *COMPLEX),
        nonfinite="unspecified",  # the zeros of a triangle may or may not be multiplied
        recipes=(_PERMUTATION,),
    ),
    FACTORED(
        "lstsq",
        lapack(_lstsq),
        draw=_draw_lstsq,
        options={"rcond": (0.5,), "driver": ("gels", "gelsd", "gelss")},
        # Drivers and default cutoffs differ on matrices of deficient rank.
        defined=lambda x, y, rcond=0, **_: clear_of_relative_cutoff(x, rcond) if rcond else well_conditioned(x),
        recipes=(
            Recipe(
                "tensorflow.linalg.lstsq",
                "Its default solves the normal equations, and is documented to be less robust.",
                fixed={"fast": False},
            ),
            Recipe("keras.* jax.*", "It is documented for one matrix.", when=lambda x, y: x.ndim == 2),
            Recipe(
                "torch.* tensorflow.* paddle.* mindspore.*",
                "Its right-hand side is documented as a matrix, and only the drivers that compute the singular values "
                "can compare them with `rcond`.",
                when=lambda x, y, rcond=0, driver="": y.ndim > 1 and (not rcond or driver in ("gelsd", "gelss")),
            ),
            Recipe("mindspore.*", "`rcond` is documented as not implemented.", assume={"rcond": None}),
        ),
        caveats=(
            Caveat(
                "torch.* paddle.*",
                "The derivative is that of a pseudoinverse, in which the discarded singular values are exactly zero.",
                "the docstring of torch.linalg.lstsq, which says that they are rounded down to zero",
                lambda rcond=0, **_: rcond > 0,
            ),
        ),
    ),
    FACTORED(
        "regularised_lstsq",
        lapack(_ridge),
        draw=_draw_ridge,
        dtypes=WIDE_FLOATS,
        domain=between(-2, 2),  # which keeps the normal equations well conditioned
        params={"l2_regularizer": (1.0, 4.0)},
        terms=lambda x, y, l2_regularizer: (x**2).sum((-2, -1)) * np.abs(y).max(initial=0),
        recipes=(Recipe("tensorflow.linalg.lstsq", "Its default method takes a penalty on the solution's norm."),),
    ),
    FACTORED(
        "solve_sylvester",
        lapack(lambda x, y, z: np.linalg.solve(_sylvester_matrix(x, y), z.ravel()).reshape(z.shape)),
        draw=_draw_sylvester,
        domain=FINITE,
        defined=_sylvester_is_decided,
    ),
]
