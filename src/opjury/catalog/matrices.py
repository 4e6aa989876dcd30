"""Shapes, domains and input checks that the records of linear algebra operations (see `operation.py`) share.

A `Domain` (`drawing.py`) describes a tensor's values, and its `repair` turns any values into valid ones. A convention
is a `Rule` (`oracles/rules.py`): on the output elements that it `covers`, the answers that it `allows` are right too.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import mpmath as mp
import numpy as np

from opjury.catalog.drawing import Domain, Draw, Slot, indices
from opjury.catalog.operation import Family, Recipe
from opjury.oracles.accuracy import no_hidden_terms
from opjury.oracles.dtypes import COMPLEX, INEXACT, WIDE_FLOATS
from opjury.oracles.rules import Evidence, Rule, of_the_input

# Past this, float32 keeps under half its digits, and default cutoffs for small singular values begin to act.
MAX_CONDITION = 1e3
# Dense matrices shrink slowly, so the largest is just past the usual vector width.
_ORDERS = (1, 2, 3, 4, 5, 6, 9)
# Repairs add entries together, so they need room below float32's largest number.
_FINITE = (-1e15, 1e15)


def batch(d: Draw) -> tuple[int, ...]:
    return d.choice((), (2,), (), (1,), (2, 3), (2, 1, 2))


def order(d: Draw) -> int:
    """Draw a number of rows or columns. It is 0 only at an edge."""
    return (0, *_ORDERS)[d.size(1, len(_ORDERS))]


def with_empty_stack(draw: Callable[[Draw], dict[str, Any]]) -> Callable[[Draw], dict[str, Any]]:
    """Give a draw one more edge, at which every tensor has a first batch axis of length 0."""

    @wraps(draw)
    def stacked(d: Draw) -> dict[str, Any]:
        drawn = draw(d)
        if d.size(1, 1):
            return drawn
        slots = {name: each for name, each in drawn.items() if isinstance(each, Slot)}
        return drawn | {name: d.tensor((0, *each.shape), each.domain) for name, each in slots.items()}

    return stacked


def length(d: Draw, *, empty: bool = False) -> int:
    """Draw a vector's length, which may reach past the processor's vector widths."""
    return d.shape(1, 1, empty=empty)[0]


@with_empty_stack
def draw_square(d: Draw) -> dict[str, Any]:
    n = order(d)
    return {"x": d.tensor((*batch(d), n, n))}


@with_empty_stack
def draw_matrix(d: Draw) -> dict[str, Any]:
    return {"x": d.tensor((*batch(d), order(d), order(d)))}


def adjoint(x: np.ndarray) -> np.ndarray:
    return np.conj(x.swapaxes(-1, -2))


def diagonal(x: np.ndarray) -> np.ndarray:
    return np.diagonal(x, axis1=-2, axis2=-1)


def with_diagonal(x: np.ndarray, values: Any) -> np.ndarray:
    changed, steps = x.copy(), np.arange(min(x.shape[-2:]))
    changed[..., steps, steps] = values
    return changed


def identities(like: np.ndarray, n: int) -> np.ndarray:
    return np.broadcast_to(np.eye(n), (*like.shape[:-2], n, n))


def triangle(x: np.ndarray, lower: bool) -> np.ndarray:
    return np.tril(x) if lower else np.triu(x)


def hermitian(x: np.ndarray) -> np.ndarray:
    """Return the Hermitian matrix with this lower triangle."""
    below = np.tril(x, -1)
    return with_diagonal(below + adjoint(below), diagonal(x).real)


def hermitian_if(x: np.ndarray, is_wanted: bool) -> np.ndarray:
    """Return the matrix that an API gets: with the option `hermitian`, one made of the leading square of `x`."""
    n = min(x.shape[-2:])
    return hermitian(x[..., :n, :n]) if is_wanted else x


def substituted(x: np.ndarray, y: np.ndarray, lower: bool) -> np.ndarray:
    """Solve a system with one triangle of `x`. Unlike SciPy's solver, this takes stacks that are empty."""
    stack = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    solution = np.broadcast_to(y, (*stack, *y.shape[-2:])).astype(np.result_type(x, y))
    for i in range(x.shape[-1])[:: 1 if lower else -1]:
        row, known = slice(i, i + 1), slice(i) if lower else slice(i + 1, None)
        solution[..., row, :] -= x[..., row, known] @ solution[..., known, :]
        solution[..., row, :] /= x[..., row, row]
    return solution


def unit_lower(x: np.ndarray) -> np.ndarray:
    """Return the part below the diagonal with ones on the diagonal, as a packed factorisation implies it."""
    return np.tril(x, -1) + np.eye(*x.shape[-2:])


def row_swaps(rows: int, count: int) -> Domain:
    """Make the domain of pivots. Step i exchanges row i with itself or a later one."""
    return indices(rows, repair=lambda chosen: np.maximum(chosen, np.arange(count)))


def _positive_definite(x: np.ndarray) -> np.ndarray:
    """Make a matrix Hermitian, and raise its diagonal if it is not positive definite and well conditioned."""
    x = hermitian(x)
    values = np.linalg.eigvalsh(x)
    least, size = values[..., :1], np.abs(values).max(-1, keepdims=True, initial=0)
    size = np.where(size < 1e-15, 1, size)
    # The shift makes the least eigenvalue a quarter of what was the largest magnitude.
    return with_diagonal(x, diagonal(x) + np.where(least > size / MAX_CONDITION, 0, size / 4 - least))


def _nonzero_diagonal(x: np.ndarray) -> np.ndarray:
    return with_diagonal(x, np.where(diagonal(x) == 0, 1, diagonal(x)))


def triangular(lower: bool) -> Domain:
    return Domain(repair=lambda x: _nonzero_diagonal(triangle(x, lower)))


def cholesky_factor(lower: bool) -> Domain:
    def repair(x: np.ndarray) -> np.ndarray:
        return _nonzero_diagonal(with_diagonal(triangle(x, lower), np.abs(diagonal(x).real)))

    return Domain(repair=repair)


# For operations built on the SVD, which can loop for ever on an infinity. The tests of `svd` itself show that.
FINITE = Domain(bounds=_FINITE)
HERMITIAN = Domain(repair=hermitian)
POSITIVE_DEFINITE = Domain(bounds=_FINITE, repair=_positive_definite)
NONZERO_DIAGONAL = Domain(repair=_nonzero_diagonal)


def lapack(reference: Callable[..., Any]) -> Callable[..., Any]:
    """Guard a reference from input that LAPACK can loop on for ever, and from long double, which SciPy narrows."""

    def guarded(*operands: np.ndarray, **parameters: Any) -> Any:
        if not all(np.isfinite(operand).all() for operand in operands):
            raise ValueError("a factorisation needs finite input")
        # These are real and complex long double. After a `TypeError`, a reference is called again in float64.
        if any(operand.dtype.char in "gG" for operand in operands):
            raise TypeError("LAPACK has no long double")
        return reference(*operands, **parameters)

    return guarded


def singular_values(x: np.ndarray) -> np.ndarray:
    """Return the singular values, or NaN for non-finite input. It must not raise: a record's `defined` function, which
    says where the reference decides, calls it on every input."""
    double = x.astype("complex128")
    if not np.isfinite(double).all():
        return np.full((*x.shape[:-2], min(x.shape[-2:])), np.nan)
    return np.linalg.svd(double, compute_uv=False)


def well_conditioned(x: np.ndarray, *_: Any, **__: Any) -> bool:
    values = singular_values(x)
    return bool((values[..., -1:] > values[..., :1] / MAX_CONDITION).all())


def each_matrix(function: Callable[[Any], Any]) -> Callable[[np.ndarray], np.ndarray]:
    """Make an mpmath function of one matrix apply to a stack of them."""

    def stacked(x: np.ndarray) -> np.ndarray:
        if not x.size:
            raise ValueError("mpmath has no empty matrices")
        results = [function(mp.matrix(x[index].tolist())) for index in np.ndindex(x.shape[:-2])]
        boxed = np.array([each.tolist() if isinstance(each, mp.matrix) else each for each in results], object)
        return boxed.reshape(x.shape[:-2] + boxed.shape[1:])

    return stacked


def _quotients_underflow(e: Evidence) -> bool:
    """Say whether a whole row or column is tiny beside the largest element. One tiny element does no harm."""
    magnitudes = [np.atleast_2d(np.where(np.isfinite(x), np.abs(x), 0)) for x in e.operands]
    sizes = np.concatenate([each.max(axis, initial=0).ravel() for each in magnitudes for axis in (-1, -2)])
    sizes = sizes[sizes > 0]
    # The factor is for a quotient by a norm, which is larger than any one element.
    return bool(e.precision and sizes.size and sizes.min() < 16 * e.precision.tiny**0.5 * sizes.max())


def _lost_terms(e: Evidence) -> Any:
    """Find where the error is at most the largest finite element of the right result, plus the tolerance."""
    return np.abs(e.actual - e.expected) <= np.abs(e.expected).max(initial=0, where=np.isfinite(e.expected)) + e.allowed


_SCALED_UNDERFLOW = Rule(
    "scaled-underflow",
    "A factorisation divides by its largest element or pivot. Rows or columns here are so unlike that the square of "
    "such a quotient underflows, so terms are lost and the answer may be off by as much as its own size.",
    "PyTorch's note on numerical accuracy, under 'Extremal values'",
    of_the_input(_quotients_underflow),
    allows=_lost_terms,
)
# The converter of `x` for an operation with the option `hermitian`.
AS_HERMITIAN = {"x": lambda x, hermitian=False, **_: hermitian_if(x, hermitian)}
_ONE_MATRIX = Recipe(
    "mindspore.scipy.*.cho* mindspore.scipy.*.eigh mindspore.scipy.*.lu*",
    "It is documented for one matrix.",
    when=lambda x, **_: x.ndim == 2,
)
LINALG = Family("linalg", category="linalg", dtypes=INEXACT)
FACTORED = LINALG.but(
    draw=draw_square,
    dtypes=(*WIDE_FLOATS, *COMPLEX),
    accuracy="normwise",
    recipes=(_ONE_MATRIX,),
    rules=(_SCALED_UNDERFLOW,),
    nonfinite="unspecified",  # what comes of NaN and infinity depends on the LAPACK behind it
    terms=no_hidden_terms,  # its algorithms are backward stable
)


def permutation_of(x: np.ndarray, permutation_size: int) -> np.ndarray:
    """Return the order of the rows after the swaps that the pivots `x` list."""
    rows = np.tile(np.arange(permutation_size), (*x.shape[:-1], 1))
    for *at, i in np.ndindex(x.shape):
        other = int(x[(*at, i)])
        rows[(*at, [i, other])] = rows[(*at, [other, i])]
    return rows
