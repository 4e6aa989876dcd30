"""Matrix factorisations. Factors that are not unique are judged by their product and their orthogonality."""

from typing import Any

import numpy as np

from opjury.catalog.drawing import Domain, Draw
from opjury.catalog.matrices import (
    AS_HERMITIAN,
    FACTORED,
    FINITE,
    HERMITIAN,
    POSITIVE_DEFINITE,
    adjoint,
    batch,
    draw_matrix,
    hermitian,
    hermitian_if,
    identities,
    lapack,
    order,
    with_empty_stack,
)
from opjury.catalog.operation import Recipe, different

_SIDES = {"lower": (True, False)}
_SIZES = {"full_matrices": (False, True)}
# JAX first averages a matrix with its adjoint, unless this is set. The input is Hermitian, so nothing may change.
_UNSYMMETRISED = {"symmetrize_input": (False,)}
_PACKED_LU = "tensorflow.linalg.lu paddle.linalg.lu jax.lax.linalg.lu torch.lu torch.Tensor.lu"
# Real and imaginary parts are sorted apart, because no order of complex eigenvalues survives rounding.
_SPECTRUM = "np.sort(np.stack([out[0].real, out[0].imag, np.abs(out[0])]))"
_LOWER_FACTOR = "(np.tril(out[0], -1) + np.eye(*x.shape[-2:], dtype=out[0].dtype))[..., : min(x.shape[-2:])]"
_UPPER_FACTOR = "np.triu(out[0])[..., : min(x.shape[-2:]), :]"


def _cholesky(x: np.ndarray, lower: bool, **_: Any) -> Any:
    factor = np.linalg.cholesky(hermitian(x))
    return factor if lower else adjoint(factor)


def _qr(x: np.ndarray, full_matrices: bool) -> list[np.ndarray]:
    inner = x.shape[-2] if full_matrices else min(x.shape[-2:])
    return [x, identities(x, inner), np.zeros((*x.shape[:-2], inner, x.shape[-1]))]


def _qr_mode(apis: str, full: str, reduced: str) -> Recipe:
    return Recipe(
        apis,
        "A mode names the size of the factors.",
        rename={"full_matrices": "mode"},
        convert={"full_matrices": lambda x, full_matrices: full if full_matrices else reduced},
    )


def _some(apis: str) -> Recipe:
    return Recipe(
        apis,
        "`some` asks for the reduced factors.",
        rename={"full_matrices": "some"},
        convert={"full_matrices": lambda x, full_matrices: not full_matrices},
    )


def _svd(x: np.ndarray, full_matrices: bool, hermitian: bool = False) -> list[np.ndarray]:
    x = hermitian_if(x, hermitian)
    sizes = x.shape[-2:] if full_matrices else [min(x.shape[-2:])] * 2
    return [np.linalg.svd(x, compute_uv=False), x, *(identities(x, n) for n in sizes)]


def _eigh(x: np.ndarray, lower: bool, **_: Any) -> list[np.ndarray]:
    return [np.linalg.eigvalsh(x), x, identities(x, x.shape[-1])]


def _spectrum(x: np.ndarray) -> Any:
    values = np.linalg.eigvals(x)
    return np.sort(np.stack([values.real, values.imag, np.abs(values)]))


def _evenly_scaled(x: np.ndarray) -> bool:
    """LAPACK balances a matrix first, which can cost the eigenvectors of a badly scaled one their accuracy."""
    sizes = np.abs(x)
    return bool(((sizes == 0) | (sizes > 1e-4 * sizes.max(initial=0))).all())


def _lu(x: np.ndarray) -> list[np.ndarray]:
    *leading, rows, columns = x.shape
    inner = min(rows, columns)
    return [x, np.broadcast_to(np.eye(rows, inner), (*leading, rows, inner)), np.zeros((*leading, inner, columns))]


@with_empty_stack
def _draw_usually_square(d: Draw) -> dict[str, Any]:
    """Several libraries factor only square matrices."""
    rows, columns = order(d), order(d)
    return {"x": d.tensor((*batch(d), rows, d.choice(rows, rows, columns)))}


@with_empty_stack
def _draw_reflectors(d: Draw) -> dict[str, Any]:
    count, columns, rows = sorted(d.size() for _ in range(3))
    leading = batch(d)
    return {"x": d.tensor((*leading, rows, columns)), "y": d.tensor((*leading, count))}


def _householder_product(x: np.ndarray, y: np.ndarray) -> Any:
    vectors = np.tril(x, -1) + np.eye(*x.shape[-2:])
    product = identities(x, x.shape[-2])
    for i in range(y.shape[-1]):
        vector = vectors[..., i : i + 1]
        product = product - y[..., i, None, None] * (product @ vector) @ adjoint(vector)
    return product[..., : x.shape[-1]]


OPERATIONS = [
    FACTORED(
        "cholesky cholesky_ex cho_factor",
        lapack(_cholesky),
        domain=POSITIVE_DEFINITE,
        params=_SIDES,
        options=_UNSYMMETRISED,
        neutral={"lower": True},
        recipes=(
            Recipe(
                "*.cho_factor",
                "The other triangle may hold anything.",
                outputs="[np.tril(out[0]) if lower else np.triu(out[0])]",
            ),
        ),
    ),
    FACTORED(
        "qr",
        _qr,
        draw=draw_matrix,
        params=_SIZES,
        witness="[out[0] @ out[1], out[0].conj().swapaxes(-1, -2) @ out[0], np.tril(out[1], -1)]",
        recipes=(
            _qr_mode(
                "torch.linalg.* keras.* jax.numpy.* paddle.* mindspore.*",
                "complete",
                "reduced",
            ),
            _qr_mode("jax.scipy.linalg.qr", "full", "economic"),
            _some("torch.qr torch.Tensor.qr mindspore.Tensor.qr"),
        ),
    ),
    FACTORED(
        "svd",
        lapack(_svd),
        draw=draw_matrix,
        params=_SIZES,
        options={"hermitian": (True,)},
        witness="[out[1], (out[0][..., : out[1].shape[-1]] * out[1][..., None, :])"
        " @ out[2][..., : out[1].shape[-1], :],"
        " out[0].conj().swapaxes(-1, -2) @ out[0], out[2] @ out[2].conj().swapaxes(-1, -2)]",
        recipes=(
            Recipe(
                "tensorflow.linalg.svd mindspore.ops.svd mindspore.Tensor.svd",
                "It returns S, U and V.",
                outputs="[out[1], out[0], out[2].conj().swapaxes(-1, -2)]",
            ),
            Recipe("jax.numpy.*", "The option `hermitian` is a promise about the matrix.", convert=AS_HERMITIAN),
            Recipe("mlx.core.linalg.svd", "Its factors are always full.", assume={"full_matrices": True}),
            _some("torch.svd torch.Tensor.svd"),
            Recipe(
                "torch.svd torch.Tensor.svd",
                "It returns V, not its adjoint.",
                outputs="[out[0], out[1], out[2].conj().swapaxes(-1, -2)]",
            ),
        ),
    ),
    FACTORED(
        "svdvals",
        lapack(lambda x, hermitian=False: np.linalg.svd(hermitian_if(x, hermitian), compute_uv=False)),
        draw=draw_matrix,
        domain=FINITE,
        options={"hermitian": (True,)},
        recipes=(
            Recipe(
                "tensorflow.linalg.svd keras.ops.svd mindspore.ops.svd mlx.core.linalg.svd torch.svd "
                "jax.numpy.linalg.svd jax.scipy.linalg.svd jax.lax.linalg.svd",
                "It can leave out the singular vectors.",
                fixed={"compute_uv": False},
            ),
            Recipe("torch.svd", "It still returns three tensors.", outputs="[out[1]]"),
            Recipe("jax.numpy.*", "The option `hermitian` is a promise about the matrix.", convert=AS_HERMITIAN),
        ),
        same_kernel_as="svd",
    ),
    FACTORED(
        "eigh",
        lapack(_eigh),
        domain=HERMITIAN,
        params=_SIDES,
        options=_UNSYMMETRISED,
        neutral={"lower": True},
        witness="[out[0], (out[1] * out[0][..., None, :]) @ out[1].conj().swapaxes(-1, -2),"
        " out[1].conj().swapaxes(-1, -2) @ out[1]]",
        recipes=(Recipe("jax.lax.linalg.eigh", "The eigenvectors come first.", outputs="[out[1], out[0]]"),),
    ),
    FACTORED(
        "eigvalsh",
        lapack(lambda x, lower, **_: np.linalg.eigvalsh(x)),
        domain=HERMITIAN,
        params=_SIDES,
        options=_UNSYMMETRISED,
        neutral={"lower": True},
        recipes=(
            Recipe(
                "jax.scipy.linalg.eigh mindspore.scipy.linalg.eigh",
                "It can leave out the eigenvectors.",
                fixed={"eigvals_only": True},
            ),
        ),
        same_kernel_as="eigh",
    ),
    FACTORED(
        "eig",
        lapack(lambda x: [_spectrum(x), x]),
        # The residual is added to the matrix so that it is judged on the matrix's scale.
        witness=f"[{_SPECTRUM}, x + (x @ out[1] - out[1] * out[0][..., None, :])"
        " / np.linalg.norm(out[1], axis=-2, keepdims=True)]",
        defined=_evenly_scaled,
        recipes=(
            Recipe(
                "jax.lax.linalg.eig",
                "By default it returns the left eigenvectors too.",
                fixed={"compute_left_eigenvectors": False},
            ),
        ),
    ),
    FACTORED(
        "eigvals",
        lapack(_spectrum),
        witness=f"[{_SPECTRUM}]",
        recipes=(
            Recipe(
                "jax.lax.linalg.eig",
                "It can leave out the eigenvectors.",
                fixed={"compute_left_eigenvectors": False, "compute_right_eigenvectors": False},
            ),
        ),
        same_kernel_as="eig",
    ),
    FACTORED(
        "lu",
        _lu,
        draw=draw_matrix,
        witness="[out[0] @ out[1] @ out[2], np.triu(out[1]), np.tril(out[2], -1)]",
        recipes=(different(_PACKED_LU, "It returns the packed factors, as lu_factor does."),),
        same_kernel_as="lu_factor",
    ),
    FACTORED(
        "lu_factor lu_factor_ex",
        lambda x, get_infos=False: adjoint(x) @ x,
        draw=_draw_usually_square,
        options={"get_infos": (True,)},
        # Libraries encode pivots in three ways and may break ties as they like. This product does not see row order.
        witness=f"[rows.conj().swapaxes(-1, -2) @ rows for rows in [{_LOWER_FACTOR} @ {_UPPER_FACTOR}]]",
        recipes=(
            Recipe(_PACKED_LU, "It returns the packed factors."),
            Recipe(
                "tensorflow.* keras.* mindspore.scipy.*",
                "It is documented for square matrices.",
                when=lambda x: x.shape[-2] == x.shape[-1],
            ),
        ),
    ),
    FACTORED("householder_product orgqr", _householder_product, draw=_draw_reflectors, domain=Domain(-1, 1), floor=1),
    FACTORED(
        "schur",
        lambda x: [x, identities(x, x.shape[-1]), np.zeros(x.shape)],
        domain=FINITE,
        # A real form has blocks of two rows for complex eigenvalues, so one diagonal below the main one may be used.
        witness="[out[1] @ out[0] @ out[1].conj().swapaxes(-1, -2), out[1].conj().swapaxes(-1, -2) @ out[1],"
        " np.tril(out[0], -1 if np.iscomplexobj(x) else -2)]",
        recipes=(Recipe("*.scipy.linalg.schur", "It is documented for one matrix.", when=lambda x: x.ndim == 2),),
    ),
    FACTORED(
        "hessenberg",
        lambda x: [x, identities(x, x.shape[-1]), np.zeros(x.shape)],
        domain=FINITE,
        witness="[out[1] @ out[0] @ out[1].conj().swapaxes(-1, -2), out[1].conj().swapaxes(-1, -2) @ out[1],"
        " np.tril(out[0], -2)]",
        recipes=(
            Recipe("*", "It returns the unitary factor on request.", fixed={"calc_q": True}),
            different("jax.lax.linalg.hessenberg", "It returns the reflectors in packed form."),
        ),
    ),
]
