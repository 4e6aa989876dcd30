"""Determinants, inverses, ranks and functions of matrices."""

from typing import Any

import mpmath as mp
import numpy as np
import scipy.linalg

from opjury.catalog import matrices
from opjury.catalog.drawing import Domain, Draw
from opjury.catalog.families.linear_systems import clear_of_relative_cutoff, solve_by_cholesky
from opjury.catalog.matrices import (
    AS_HERMITIAN,
    FACTORED,
    FINITE,
    POSITIVE_DEFINITE,
    adjoint,
    batch,
    draw_matrix,
    each_matrix,
    hermitian,
    hermitian_if,
    lapack,
    order,
    singular_values,
    well_conditioned,
    with_empty_stack,
)
from opjury.catalog.operation import Recipe, arguments, different
from opjury.oracles.dtypes import WIDE_FLOATS
from opjury.oracles.rules import Evidence, Rule

_STACKS = Recipe("chainer.functions.batch_*", "It takes one stack of matrices.", when=lambda x: x.ndim == 3)
# Scaling and squaring loses a digit or so with each doubling, and JAX documents NaN past its last.
_MAX_EXPONENT_NORM = 64


@with_empty_stack
def _draw_small_square(d: Draw) -> dict[str, Any]:
    """The product of more pivots than these overflows on the way, even for moderate entries."""
    n = d.size(1, 5)
    return {"x": d.tensor((*batch(d), n, n))}


def _row_products(x: np.ndarray) -> Any:
    """A small determinant may be expanded by cofactors, whose terms have an element of each row."""
    return np.abs(x).max(-1, initial=0).prod(-1)


@with_empty_stack
def _draw_large_square(d: Draw) -> dict[str, Any]:
    """Large enough, at times, for the determinant to leave the range that its logarithm stays in."""
    n, leading = order(d), batch(d)
    return {"x": d.tensor(d.choice((*leading, n, n), (*leading, n, n), (17, 17)))}


def _clearly_singular_or_not(x: np.ndarray, method: str = "lu") -> bool:
    """In between, rounding decides whether a pivot is zero and what its sign is. Reflections fill a row of zeros."""
    return well_conditioned(x) or (method == "lu" and bool((x == 0).all(-1).any(-1).all()))


def _adjoint_if(x: np.ndarray, is_wanted: bool) -> np.ndarray:
    return adjoint(x) if is_wanted else x


def _upper_if(x: np.ndarray, is_wanted: bool) -> np.ndarray:
    return np.triu(x) if is_wanted else x


@with_empty_stack
def _draw_cholesky_inverse(d: Draw) -> dict[str, Any]:
    lower, n = d.choice(True, False), order(d)
    return {"x": d.tensor((*d.choice((), (), (2,)), n, n), matrices.cholesky_factor(lower)), "lower": lower}


def _within_squared_condition(e: Evidence) -> Any:
    assert e.precision is not None
    values = singular_values(e.args["x"])
    loss = 16 * e.precision.eps * np.max(values[..., 0] / values[..., -1]) ** 2
    within = np.abs(e.actual - e.expected) <= loss * np.abs(e.expected).max()
    return within | ((loss > 1) & ~np.isfinite(e.actual))  # the product may round to a singular matrix


def _pinv(x: np.ndarray, rtol: float, hermitian: bool = False, atol: float = 0) -> Any:
    x = hermitian_if(x, hermitian)
    return np.linalg.pinv(x, np.maximum(rtol, atol / singular_values(x).max(-1, initial=1e-300)))


def _pinv_is_decided(x: np.ndarray, rtol: float, hermitian: bool = False, atol: float = 0) -> bool:
    x = hermitian_if(x, hermitian)
    return clear_of_relative_cutoff(x, rtol) and (not atol or _clear_of_cutoff(x, atol))


def _pinv_arguments(x: np.ndarray, rtol: float, hermitian: bool = False) -> Any:
    return arguments(hermitian_if(x, hermitian), rtol=rtol, **({"hermitian": True} if hermitian else {}))


def _clear_of_cutoff(x: np.ndarray, tol: float) -> bool:
    values = singular_values(x)
    return bool((np.abs(values - tol) > 1e-4 * values[..., :1]).all())


def _rank(x: np.ndarray, tol: float, hermitian: bool = False, rtol: float = 0) -> Any:
    values = np.linalg.svd(hermitian_if(x, hermitian), compute_uv=False)
    return (values > np.maximum(tol, rtol * values[..., :1])).sum(-1)


def _rank_is_decided(x: np.ndarray, tol: float, hermitian: bool = False, rtol: float = 0) -> bool:
    x = hermitian_if(x, hermitian)
    return _clear_of_cutoff(x, tol) and (not rtol or clear_of_relative_cutoff(x, rtol))


def _rank_arguments(x: np.ndarray, tol: float, hermitian: bool = False, rtol: float = 0) -> Any:
    tolerances = {"atol": tol, "rtol": rtol} if rtol else {"tol": tol}
    return arguments(hermitian_if(x, hermitian), **tolerances, **({"hermitian": True} if hermitian else {}))


def _largest_singular_value(x: np.ndarray, hermitian: bool) -> float:
    return float(singular_values(hermitian_if(x, hermitian)).max(initial=0))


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
        recipes=(
            _STACKS,
            Recipe("chainer.functions.det", "It is documented for a single matrix.", when=lambda x: x.ndim == 2),
        ),
    ),
    FACTORED(
        "slogdet",
        lapack(lambda x, method=None: list(np.linalg.slogdet(x))),
        draw=_draw_large_square,
        floor=1,
        options={"method": ("qr", "lu")},
        defined=_clearly_singular_or_not,
        recipes=(
            Recipe(
                "paddle.linalg.slogdet",
                "It stacks the sign and the logarithm in one tensor.",
                outputs="[out[0][0], out[0][1]]",
            ),
            Recipe(
                "jax.*",
                "It says that the QR method is not implemented for complex input.",
                when=lambda x, method="lu": method == "lu" or x.dtype.kind != "c",
            ),
        ),
    ),
    # TensorFlow and Keras define it for positive definite matrices only.
    FACTORED(
        "logdet", lapack(lambda x: np.linalg.slogdet(x)[1]), draw=_draw_large_square, domain=POSITIVE_DEFINITE, floor=1
    ),
    FACTORED(
        "inv inverse inv_ex batch_inv",
        lapack(lambda x, adjoint=False: np.linalg.inv(_adjoint_if(x, adjoint))),
        lambda x, adjoint=False: each_matrix(mp.inverse)(_adjoint_if(x, adjoint)),
        options={"adjoint": (True,)},
        recipes=(
            different("mindspore.ops.inv mindspore.Tensor.inv", "It is the reciprocal of each element."),
            Recipe("mindspore.ops.inverse", "Complex input is documented as unsupported.", dtypes=WIDE_FLOATS),
            _STACKS,
        ),
    ),
    FACTORED(
        "pinv pinverse",
        lapack(_pinv),
        draw=draw_matrix,
        domain=FINITE,
        params={"rtol": (0.01, 0.25)},
        spellings={"rtol": "rcond"},
        options={"hermitian": (True,), "atol": (3.0,)},
        defined=_pinv_is_decided,
        recipes=(
            Recipe("*", "The option `hermitian` is a promise about the matrix.", convert=AS_HERMITIAN),
            Recipe(
                "paddle.*",
                "Complex input is documented for Hermitian matrices only.",
                when=lambda x, hermitian=False, **_: hermitian or x.dtype.kind != "c",
            ),
            Recipe(
                "mindspore.*",
                "A stack of Hermitian matrices is documented as unsupported.",
                when=lambda x, hermitian=False, **_: not hermitian or x.ndim == 2,
            ),
            Recipe(
                "torch.linalg.pinv",
                "Only the overload with `rtol` has an absolute tolerance too.",
                call=_pinv_arguments,
            ),
            Recipe("scipy.*", "It adds the two tolerances, where the others take the larger.", assume={"atol": 0}),
        ),
    ),
    FACTORED(
        "cholesky_inverse",
        lapack(lambda x, lower: solve_by_cholesky(x, matrices.identities(x, x.shape[-1]), lower)),
        draw=_draw_cholesky_inverse,
        recipes=(
            Recipe("keras.* paddle.*", "It is documented for real symmetric matrices.", dtypes=WIDE_FLOATS),
            Recipe("paddle.* mindspore.*", "It is documented for one matrix.", when=lambda x, lower: x.ndim == 2),
        ),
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
        "matrix_rank",
        lapack(_rank),
        draw=draw_matrix,
        domain=FINITE,
        # The default tolerance is about one rounding error, so rounding would decide the rank.
        params={"tol": (0.05, 2.5)},
        options={"hermitian": (True,), "rtol": (0.5,)},
        defined=_rank_is_decided,
        recipes=(
            Recipe("*", "The option `hermitian` is a promise about the matrix.", convert=AS_HERMITIAN),
            Recipe(
                "torch.linalg.matrix_rank paddle.linalg.matrix_rank",
                "Beside a relative tolerance, the absolute one is called `atol`.",
                call=_rank_arguments,
            ),
            Recipe(
                "jax.numpy.linalg.matrix_rank",
                "Its tolerance is documented as relative to the largest singular value.",
                rename={"tol": "rtol"},
                convert={"tol": lambda x, tol, hermitian=False: tol / _largest_singular_value(x, hermitian)},
                when=lambda x, tol, hermitian=False: x.ndim == 2 and 1e-6 < _largest_singular_value(x, hermitian) < 1e6,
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
        lapack(lambda x, upper_triangular=False: scipy.linalg.expm(_upper_if(x, upper_triangular))),
        lambda x, upper_triangular=False: each_matrix(mp.expm)(_upper_if(x, upper_triangular)),
        domain=Domain(-2, 2),
        options={"upper_triangular": (True,)},
        defined=lambda x, **_: np.abs(x).sum(-2).max(initial=0) < _MAX_EXPONENT_NORM,
        recipes=(
            Recipe(
                "jax.*",
                "The option `upper_triangular` is a promise about the matrix.",
                convert={"x": lambda x, upper_triangular=False: _upper_if(x, upper_triangular)},
            ),
        ),
    ),
    FACTORED("sqrtm", lapack(_square_root), domain=POSITIVE_DEFINITE),
]
