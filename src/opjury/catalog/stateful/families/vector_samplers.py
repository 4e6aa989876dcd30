"""Samplers of vectors and matrices, each tested by numbers whose law is known. `laws.py` explains the lines."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from opjury.catalog.stateful.laws import Law, Sampler

_COVARIANCES = (((4.0, -1.0), (-1.0, 1.0)), ((1.0, 0.984375), (0.984375, 1.0)), ((2.0**10, 0.0), (0.0, 2**-10)))


def _dirichlet(a: float) -> Law:
    margins = {"x[:, 0]": stats.beta(a, 3 * a), "x[:, -1]": stats.beta(2 * a, 2 * a)}
    return Law(margins, {"a point whose sum is not 1": "abs(x.sum(1) - 1) > 8 * eps"}, (3,))


def _normal(loc: Sequence[float], covariance: Any) -> Law:
    directions = {"x[:, 0]": (1, 0), "x[:, 1]": (0, 1), "x[:, 0] + x[:, 1]": (1, 1)}
    laws = {name: stats.norm(np.dot(loc, v), np.sqrt(np.dot(covariance, v) @ v)) for name, v in directions.items()}
    return Law(laws, event=(2,))


def _wishart(df: float, covariance: Any) -> Law:
    return Law({f"x[:, {at}, {at}]": stats.chi2(df, scale=covariance[at][at]) for at in (0, 1)}, event=(2, 2))


def _lkj(dim: int, eta: float) -> Law:
    """A draw is the Cholesky factor of a correlation matrix, all of whose correlations have one law."""
    a = eta - 1 + dim / 2
    margins = {
        f"(x[:, {row}] * x[:, {other}]).sum(1)": stats.beta(a, a, -1, 2) for row, other in ((1, 0), (-1, 0), (-1, -2))
    }
    return Law(margins, {"a row whose norm is not 1": "(abs((x**2).sum(2) - 1) > 16 * eps).any(1)"}, (dim, dim))


def _ball(dim: int, p: float) -> Law:
    margins = {f"(abs(x) ** {p}).sum(1)": stats.beta(dim / p, 1), "x[:, 0] > 0": stats.bernoulli(0.5)}
    return Law(margins, event=(dim,))


def _orthogonal(dims: tuple[int, int], gain: float = 1) -> Law:
    """It is drawn uniformly, so an entry is one coordinate of a point on the sphere."""
    a, product = (max(dims) - 1) / 2, "x @ x.swapaxes(1, 2)" if dims[0] <= dims[1] else "x.swapaxes(1, 2) @ x"
    skewed = f"(abs({product} / {gain**2} - np.eye({min(dims)})) > 64 * eps).any((1, 2))"
    margins = {f"x[:, {at}, {at}]": stats.beta(a, a, -gain, 2 * gain) for at in (0, -1)}
    return Law(margins, {"a matrix that is not orthogonal": skewed}, dims)


RECORDS = [
    Sampler(
        "random_dirichlet",
        _dirichlet,
        {"a": (2.5, 0.25, 2**-6, 2**-12, 1024.0)},
        """
        torch.distributions.Dirichlet(tensor([a, a, 2 * a])).sample(size)
        tensorflow.compat.v1.distributions.Dirichlet(tensor([a, a, 2 * a])).sample(size)
        jax.random.dirichlet(key, tensor([a, a, 2 * a]), shape, dtype)
        paddle.distribution.Dirichlet(tensor([a, a, 2 * a])).sample(size)
        chainer.distributions.Dirichlet(tensor([a, a, 2 * a])).sample(size)
        numpy: generator.dirichlet([a, a, 2 * a], shape)
        """,
    ),
    Sampler(
        "random_multivariate_normal",
        _normal,
        {"loc": ((0.5, -1.0), (8.0, 0.0)), "covariance": _COVARIANCES},
        """
        torch.distributions.MultivariateNormal(tensor(loc), tensor(covariance)).sample(size)
        torch.distributions.MultivariateNormal(tensor(loc), None, tensor(np.linalg.inv(covariance))).sample(size)
        jax.random.multivariate_normal(key, tensor(loc), tensor(covariance), shape, dtype)
        jax.random.multivariate_normal(key, tensor(loc), tensor(covariance), shape, dtype, "svd")
        jax.random.multivariate_normal(key, tensor(loc), tensor(covariance), shape, dtype, "eigh")
        paddle.distribution.MultivariateNormal(tensor(loc), tensor(covariance)).sample(size)
        paddle.distribution.MultivariateNormal(tensor(loc), None, tensor(np.linalg.inv(covariance))).sample(size)
        chainer.distributions.MultivariateNormal(single(loc), scale_tril=single(cholesky(covariance))).sample(size)
        mlx.core.random.multivariate_normal(tensor(loc), tensor(covariance), size, stream=mlx.core.cpu)
        numpy: generator.multivariate_normal(loc, covariance, shape)
        """,
        ("float32", "float64"),
    ),
    Sampler(
        "random_low_rank_normal",
        lambda factor, diagonal: _normal((0, 1), np.outer(factor, factor) + np.diag(diagonal)),
        {"factor": (((2.0,), (-1.0,)), ((0.0,), (8.0,))), "diagonal": ((0.25, 4.0), (2**-6, 2**-6))},
        "torch.distributions.LowRankMultivariateNormal(tensor([0, 1]), tensor(factor), tensor(diagonal)).sample(size)",
        ("float32", "float64"),
    ),
    Sampler(
        "random_wishart",
        _wishart,
        {"df": (4.0, 2.0, 256.0), "covariance": _COVARIANCES},
        "torch.distributions.Wishart(tensor(df), tensor(covariance)).sample(size)",
        ("float32", "float64"),
    ),
    Sampler(
        "random_correlation",
        _lkj,
        {"dim": (3, 2, 5), "eta": (2.0, 0.5, 256.0)},
        """
        torch.distributions.LKJCholesky(dim, tensor(eta)).sample(size)
        paddle.distribution.LKJCholesky(dim, single(eta)).sample(size)
        paddle.distribution.LKJCholesky(dim, single(eta), "cvine").sample(size)
        """,
        ("float32", "float64"),
    ),
    Sampler(
        "random_ball",
        _ball,
        {"dim": (3,), "p": (2.0, 1.0, 64.0)},
        "jax.random.ball(key, dim, p, shape, dtype)",
        ("float32",),
    ),
    Sampler(
        "orthogonal_initialiser",
        _orthogonal,
        {"dims": ((3, 3), (2, 4), (4, 2)), "gain": (2.0,)},
        """
        torch.nn.init.orthogonal_(zeros(dims), gain)
        tensorflow.compat.v1.initializers.orthogonal(gain)(dims, dtype)
        keras.initializers.Orthogonal(gain)(dims, dtype)
        jax.random.orthogonal(key, dims[0], shape, dtype, dims[1])
        jax.nn.initializers.orthogonal(gain)(key, dims, dtype)
        initialised(paddle.nn.initializer.Orthogonal(gain), dims)
        initialised(mindspore.common.initializer.Orthogonal(gain), dims)
        initialised(chainer.initializers.Orthogonal(gain), dims)
        mlx.nn.init.orthogonal(gain, dtype)(zeros(dims))
        """,
        ("float32",),
        family="initialiser",
    ),
]
