"""Determinants, inverses, linear systems and functions of matrices."""

from typing import Any

import mpmath as mp
import numpy as np
import scipy.linalg

from opjury.catalog import matrices
from opjury.catalog.drawing import Domain, Draw, indices
from opjury.catalog.matrices import (
    FACTORED,
    FINITE,
    POSITIVE_DEFINITE,
    adjoint,
    batch,
    draw_matrix,
    each_matrix,
    hermitian,
    lapack,
    order,
    singular_values,
    triangle,
    well_conditioned,
    with_diagonal,
)
from opjury.catalog.operation import Recipe, arguments, different
from opjury.oracles.dtypes import WIDE_FLOATS
from opjury.oracles.rules import Evidence, Rule

_RIGHT_SIDE_FIRST = {"x": lambda y, **_: y, "y": lambda x, **_: x}
_STACKS = Recipe("chainer.functions.batch_*", "It takes one stack of matrices.", when=lambda x: x.ndim == 3)
# Scaling and squaring loses a digit or so with each doubling, and JAX documents NaN past its last.
_MAX_EXPONENT_NORM = 64


def _draw_small_square(d: Draw) -> dict[str, Any]:
    """The product of more pivots than these overflows on the way, even for moderate entries."""
    n = d.size(1, 5)
    return {"x": d.tensor((*batch(d), n, n))}


def _row_products(x: np.ndarray) -> Any:
    """A small determinant may be expanded by cofactors, whose terms have an element of each row."""
    return np.abs(x).max(-1, initial=0).prod(-1)


def _draw_large_square(d: Draw) -> dict[str, Any]:
    """Large enough, at times, for the determinant to leave the range that its logarithm stays in."""
    n, leading = order(d), batch(d)
    return {"x": d.tensor(d.choice((*leading, n, n), (*leading, n, n), (17, 17)))}


def _clearly_singular_or_not(x: np.ndarray) -> bool:
    """In between, rounding decides whether a pivot is zero and what its sign is."""
    return well_conditioned(x) or bool((x == 0).all(-1).any(-1).all())


def _system(d: Draw, domain: Domain | None = None) -> dict[str, Any]:
    n, leading = order(d), batch(d)
    return {"x": d.tensor((*leading, n, n), domain), "y": d.tensor((*leading, n, d.size(1, 4)))}


def _draw_solve(d: Draw) -> dict[str, Any]:
    system = _system(d)
    shape = system["x"].shape
    vector = d.choice(False, False, True) and len(shape) == 2
    return system | {"y": d.tensor(shape[:1])} if vector else system


def _draw_triangular(d: Draw) -> dict[str, Any]:
    lower = d.choice(True, False)
    return _system(d, matrices.triangular(lower)) | {"lower": lower}


def _solve_triangular(x: np.ndarray, y: np.ndarray, lower: bool, unit_diagonal: bool, transpose: bool) -> Any:
    x = triangle(with_diagonal(x, 1) if unit_diagonal else x, lower)
    return scipy.linalg.solve_triangular(x, y, trans=int(transpose), lower=lower)


def _draw_cholesky_solve(d: Draw) -> dict[str, Any]:
    lower = d.choice(True, False)
    return _system(d, matrices.cholesky_factor(lower)) | {"lower": lower}


def _cholesky_solve(x: np.ndarray, y: np.ndarray, lower: bool) -> Any:
    factor = np.tril(x) if lower else adjoint(np.triu(x))
    halfway = scipy.linalg.solve_triangular(factor, y, lower=True)
    return scipy.linalg.solve_triangular(adjoint(factor), halfway)


def _draw_cholesky_inverse(d: Draw) -> dict[str, Any]:
    lower, n = d.choice(True, False), order(d)
    return {"x": d.tensor((*d.choice((), (), (2,)), n, n), matrices.cholesky_factor(lower)), "lower": lower}


def _within_squared_condition(e: Evidence) -> Any:
    assert e.precision is not None
    values = singular_values(e.args["x"])
    loss = 16 * e.precision.eps * np.max(values[..., 0] / values[..., -1]) ** 2
    within = np.abs(e.actual - e.expected) <= loss * np.abs(e.expected).max()
    return within | ((loss > 1) & ~np.isfinite(e.actual))  # the product may round to a singular matrix


def _draw_lu_solve(d: Draw) -> dict[str, Any]:
    n = order(d)
    # Step i exchanges row i with itself or a later one.
    pivots = indices(n, repair=lambda rows: np.maximum(rows, np.arange(n)))
    return {
        "x": d.tensor((n, n), matrices.NONZERO_DIAGONAL),
        "y": d.tensor((n, d.size(1, 4))),
        "pivots": d.tensor((n,), pivots),
    }


def _draw_lstsq(d: Draw) -> dict[str, Any]:
    columns, rows, leading = order(d), order(d), d.choice((), (), (2,))
    return {"x": d.tensor((*leading, rows, columns), FINITE), "y": d.tensor((*leading, rows, d.size(1, 4)))}


def _clear_of_relative_cutoff(x: np.ndarray, rtol: float) -> bool:
    values = singular_values(x)
    return bool((np.abs(values - rtol * values[..., :1]) >= 1e-3 * values[..., :1]).all())


def _clear_of_cutoff(x: np.ndarray, tol: float) -> bool:
    values = singular_values(x)
    return bool((np.abs(values - tol) > 1e-4 * values[..., :1]).all())


def _square_root(x: np.ndarray) -> Any:
    values, vectors = np.linalg.eigh(hermitian(x))
    return (vectors * np.sqrt(values)[..., None, :]) @ adjoint(vectors)


OPERATIONS = [
    FACTORED(
        "det batch_det",
        lapack(np.linalg.det),
        each_matrix(mp.det),
        draw=_draw_small_square,
        terms=_row_products,
        recipes=(_STACKS,),
    ),
    FACTORED(
        "slogdet",
        lapack(lambda x: list(np.linalg.slogdet(x))),
        draw=_draw_large_square,
        floor=1,
        defined=_clearly_singular_or_not,
        recipes=(
            Recipe(
                "paddle.linalg.slogdet",
                "It stacks the sign and the logarithm in one tensor.",
                outputs="[out[0][0], out[0][1]]",
            ),
        ),
    ),
    # TensorFlow and Keras define it for positive definite matrices only.
    FACTORED(
        "logdet", lapack(lambda x: np.linalg.slogdet(x)[1]), draw=_draw_large_square, domain=POSITIVE_DEFINITE, floor=1
    ),
    FACTORED(
        "inv inverse inv_ex batch_inv",
        lapack(np.linalg.inv),
        each_matrix(mp.inverse),
        recipes=(
            different("mindspore.ops.inv mindspore.Tensor.inv", "It is the reciprocal of each element."),
            Recipe("mindspore.ops.inverse", "Complex input is documented as unsupported.", dtypes=WIDE_FLOATS),
            _STACKS,
        ),
    ),
    FACTORED(
        "pinv pinverse",
        lapack(np.linalg.pinv),
        draw=draw_matrix,
        domain=FINITE,
        params={"rtol": (0.01, 0.25)},
        spellings={"rtol": "rcond"},
        defined=_clear_of_relative_cutoff,
        recipes=(Recipe("paddle.*", "Complex input is documented for Hermitian matrices only.", dtypes=WIDE_FLOATS),),
    ),
    FACTORED("solve solve_ex matrix_solve", lapack(np.linalg.solve), draw=_draw_solve),
    FACTORED(
        "solve_triangular triangular_solve",
        lapack(_solve_triangular),
        draw=_draw_triangular,
        params={"unit_diagonal": (False, False, True), "transpose": (False, False, True)},
        neutral={"unit_diagonal": False, "transpose": False},
        spellings={"unit_diagonal": "unitriangular", "transpose": "trans transpose_a"},
        recipes=(
            Recipe(
                "torch.triangular_solve torch.Tensor.triangular_solve mindspore.mint.triangular_solve",
                "The right-hand side comes first.",
                convert=_RIGHT_SIDE_FIRST,
            ),
            Recipe("jax.lax.linalg.triangular_solve", "By default it solves X A = B.", fixed={"left_side": True}),
            Recipe(
                "*.scipy.linalg.solve_triangular",
                "`trans` is a code, not a flag.",
                convert={"transpose": lambda transpose, **_: int(transpose)},
            ),
        ),
    ),
    FACTORED(
        "cholesky_solve cho_solve",
        lapack(_cholesky_solve),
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
        ),
    ),
    FACTORED(
        "cholesky_inverse",
        lapack(lambda x, lower: _cholesky_solve(x, matrices.identities(x, x.shape[-1]), lower)),
        draw=_draw_cholesky_inverse,
        recipes=(Recipe("keras.* paddle.*", "It is documented for real symmetric matrices.", dtypes=WIDE_FLOATS),),
        rules=(
            Rule(
                "inverse-of-the-product",
                "Multiplying the factors out before inverting, as the formula reads, squares the condition number.",
                "docstrings of paddle.linalg.cholesky_inverse and mindspore.ops.cholesky_inverse",
                _within_squared_condition,
                "paddle.* mindspore.*",
            ),
        ),
    ),
    FACTORED(
        "lu_solve",
        lapack(lambda x, y, pivots: scipy.linalg.lu_solve((x, pivots.copy()), y)),
        draw=_draw_lu_solve,
        recipes=(
            Recipe(
                "*",
                "The right-hand side comes first, and pivots count from one.",
                call=lambda x, y, pivots: arguments(y, x, pivots + 1),
            ),
            Recipe(
                "torch.linalg.lu_solve",
                "Here the right-hand side comes last.",
                call=lambda x, y, pivots: arguments(x, pivots + 1, y),
            ),
            Recipe(
                "*.scipy.linalg.lu_solve",
                "Here the factors come in a pair with pivots that count from zero.",
                call=lambda x, y, pivots: arguments((x, pivots), y),
            ),
            Recipe(
                "tensorflow.linalg.lu_solve",
                "Here a permutation stands for the pivots.",
                call=lambda x, y, pivots: arguments(x, matrices.permutation_of(pivots, len(pivots)).astype("int32"), y),
            ),
        ),
    ),
    FACTORED(
        "lstsq",
        lapack(lambda x, y: np.linalg.pinv(x) @ y),
        draw=_draw_lstsq,
        # Drivers and default cutoffs differ on matrices of deficient rank.
        defined=well_conditioned,
        recipes=(
            Recipe(
                "tensorflow.linalg.lstsq",
                "Its default solves the normal equations, and is documented to be less robust.",
                fixed={"fast": False},
            ),
        ),
    ),
    FACTORED(
        "matrix_rank",
        lapack(np.linalg.matrix_rank),
        draw=draw_matrix,
        domain=FINITE,
        # The default tolerance is about one rounding error, so rounding would decide the rank.
        params={"tol": (0.05, 2.5)},
        defined=_clear_of_cutoff,
        recipes=(
            Recipe(
                "jax.numpy.linalg.matrix_rank",
                "Its tolerance is documented as relative to the largest singular value.",
                rename={"tol": "rtol"},
                convert={"tol": lambda x, tol: float(tol / singular_values(x)[0])},
                when=lambda x, tol: x.ndim == 2 and 1e-6 < singular_values(x)[0] < 1e6,
            ),
        ),
    ),
    FACTORED(
        "matrix_power",
        lapack(lambda x, n: np.linalg.matrix_power(x, n)),
        params={"n": (2, 3, 1, 0, -1, -2, 4, 5)},
        defined=lambda x, n: n >= 0 or well_conditioned(x),
        recipes=(Recipe("mindspore.ops.*", "It is documented for float16 and float32.", dtypes=("float32",)),),
    ),
    FACTORED(
        "expm matrix_exp",
        lapack(scipy.linalg.expm),
        each_matrix(mp.expm),
        domain=Domain(-2, 2),
        defined=lambda x: np.abs(x).sum(-2).max() < _MAX_EXPONENT_NORM,
    ),
    FACTORED("sqrtm", lapack(_square_root), domain=POSITIVE_DEFINITE),
]
