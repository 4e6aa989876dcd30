"""Samplers of real numbers. `laws.py` explains the lines."""

from typing import Any

import numpy as np
from scipy import stats

from opjury.catalog.stateful.laws import Excuse, Law, Sampler, scalar

_LOC, _SCALE = (0.5, -64.0), (2.0, 2**-10, 2.0**10)
_PLACED = {"loc": _LOC, "scale": _SCALE}
_RATE = (2.0, 2**-10, 2.0**10)
# Methods change at 1, underflow far below it, and cancel far above.
_CONCENTRATION = (2.5, 1.0, 0.25, 2**-6, 2**-10, 256.0, 2.0**20)
_DEGREES = (5.0, 1.0, 0.25, 1024.0)
_V1, _MINDSPORE = "tensorflow.compat.v1.distributions", "mindspore.nn.probability.distribution"


def _uniform(low: float = 0, high: float = 1) -> Law:
    """Elsewhere rounding may reach the upper end, as the docs of TensorFlow and NumPy say."""
    violations = {"1, which is outside [0, 1)": "x == 1"} if (low, high) == (0, 1) else {}
    return Law({"x": stats.uniform(low, high - low)}, violations)


def _truncated(loc: float = 0, scale: float = 1, ends: Any = (-2, 2)) -> Any:
    return stats.truncnorm(*ends, loc, scale)


def _von_mises(loc: float, concentration: float) -> Law:
    angle = f"(x - {loc} + np.pi) % (2 * np.pi) - np.pi"
    return Law({angle: stats.vonmises_line(concentration)}, {"an angle beyond pi": "abs(x) > np.pi * (1 + eps)"})


def _kumaraswamy(a: float, b: float) -> Any:
    class Kumaraswamy(stats.rv_continuous):
        def _cdf(self, x: Any) -> Any:
            return -np.expm1(b * np.log1p(-(x**a)))

        def _ppf(self, q: Any) -> Any:
            return (-np.expm1(np.log1p(-q) / b)) ** (1 / a)

    return Kumaraswamy(a=0, b=1)()


def _continuous_bernoulli(p: float) -> Law:
    slope = np.log(p / (1 - p))
    if not slope:
        return Law({"x": stats.uniform()})
    return Law({"1 - x" if slope > 0 else "x": stats.truncexpon(abs(slope), scale=1 / abs(slope))})


def _relaxed(logit: float, temperature: float) -> Any:
    class Relaxed(stats.rv_continuous):
        def _cdf(self, x: Any) -> Any:
            return stats.logistic.cdf(temperature * stats.logistic.ppf(x) - logit)

        def _ppf(self, q: Any) -> Any:
            return stats.logistic.cdf((stats.logistic.ppf(q) + logit) / temperature)

    return Relaxed(a=0, b=1)()


def _mixture(p: float) -> Any:
    return stats.rv_histogram(([p, 1 - p], [0, 1, 2]), density=True)()


def _two_sided_maxwell(loc: float, scale: float) -> Any:
    class TwoSided(stats.rv_continuous):
        def _cdf(self, x: Any) -> Any:
            return (1 + np.sign(x) * stats.maxwell.cdf(abs(x))) / 2

    return TwoSided()(loc, scale)


_OF_ONE_LIBRARY: list[tuple[str, Any, dict[str, Any], str]] = [
    (
        "half_normal",
        lambda scale: stats.halfnorm(0, scale),
        {"scale": _SCALE},
        "torch.distributions.HalfNormal(tensor(scale)).sample(size)",
    ),
    (
        "half_cauchy",
        lambda scale: stats.halfcauchy(0, scale),
        {"scale": _SCALE},
        "torch.distributions.HalfCauchy(tensor(scale)).sample(size)",
    ),
    (
        "inverse_gamma",
        lambda a, scale: stats.invgamma(a, scale=scale),
        {"a": _CONCENTRATION, "scale": _SCALE},
        "torch.distributions.InverseGamma(tensor(a), tensor(scale)).sample(size)",
    ),
    (
        "generalized_pareto",
        lambda c, loc, scale: stats.genpareto(c, loc, scale),
        {"c": (0.25, 0.0, -0.5, 2**-14)} | _PLACED,
        "torch.distributions.GeneralizedPareto(tensor(loc), tensor(scale), tensor(c)).sample(size)",
    ),
    (
        "kumaraswamy",
        _kumaraswamy,
        {"a": _CONCENTRATION, "b": _CONCENTRATION},
        "torch.distributions.Kumaraswamy(tensor(a), tensor(b)).sample(size)",
    ),
    (
        "relaxed_bernoulli",
        _relaxed,
        {"logit": (0.5, -8.0, 24.0), "temperature": (0.5, 2**-6, 16.0)},
        "torch.distributions.RelaxedBernoulli(tensor(temperature), logits=tensor(logit)).sample(size)",
    ),
    (
        "log_gamma",
        lambda a: stats.loggamma(a),
        {"a": _CONCENTRATION},
        "jax.random.loggamma(key, tensor(a), shape, dtype)",
    ),
    (
        "mixture",
        _mixture,
        {"p": (0.25, 0.0, 2**-10)},
        "torch.distributions.MixtureSameFamily(torch.distributions.Categorical(tensor([p, 1 - p])), "
        "torch.distributions.Uniform(single([0, 1]), single([1, 2]))).sample(size)",
    ),
    (
        "two_sided_maxwell",
        _two_sided_maxwell,
        _PLACED,
        "jax.random.double_sided_maxwell(key, single(loc), single(scale), shape, dtype)",
    ),
    ("maxwell", stats.maxwell, {}, "jax.random.maxwell(key, shape, dtype)"),
    (
        "generalized_normal",
        lambda p: stats.gennorm(p),
        {"p": (2.5, 0.25, 256.0)},
        "jax.random.generalized_normal(key, tensor(p), shape, dtype)",
    ),
]
RECORDS = [
    Sampler(
        "random_uniform",
        _uniform,
        {"low": (0.0, -1.0, -1024.0, 0.9375), "high": (1.0, 2.0**15)},
        f"""
        torch.rand(shape, dtype=dtype)
        torch.rand_like(full(0))
        torch: full(0).uniform_(low, high)
        torch.nn.init.uniform_(full(0), low, high)
        torch.distributions.Uniform(tensor(low), tensor(high)).sample(size)
        tensorflow.random.uniform(shape, low, high, dtype)
        tensorflow.random.stateless_uniform(shape, seed, low, high, dtype)
        tensorflow: generator.uniform(shape, low, high, dtype)
        tensorflow.experimental.numpy.random.uniform(low, high, shape)
        tensorflow.experimental.numpy.random.random(shape)
        tensorflow.experimental.numpy.random.rand(*shape)
        tensorflow.random_uniform_initializer(low, high)(shape, dtype)
        {_V1}.Uniform(tensor(low), tensor(high)).sample(size)
        keras.random.uniform(shape, low, high, dtype)
        keras.initializers.RandomUniform(low, high)(shape, dtype)
        jax.random.uniform(key, shape, dtype, tensor(low), tensor(high))
        jax.nn.initializers.uniform(1.0)(key, shape, dtype)
        paddle.rand(shape, dtype)
        paddle.rand_like(full(0))
        paddle.uniform(shape, dtype, low, high)
        paddle: full(0).uniform_(low, high)
        initialised(paddle.nn.initializer.Uniform(low, high), shape)
        paddle.distribution.Uniform(tensor(low), tensor(high)).sample(size)
        mindspore.ops.rand(shape, dtype=dtype)
        mindspore.ops.rand_like(full(0))
        mindspore.ops.uniform(shape, tensor(low), tensor(high))
        mindspore.mint.rand(*shape, dtype=dtype)
        {_MINDSPORE}.Uniform(tensor(low), tensor(high)).sample(size)
        chainer.distributions.Uniform(low=tensor(low), high=tensor(high)).sample(size)
        mlx.core.random.uniform(tensor(low), tensor(high), shape, dtype)
        numpy: generator.uniform(tensor(low), tensor(high), shape)
        numpy: generator.random(shape, dtype)
        """,
    ),
    Sampler(
        "random_normal",
        scalar(lambda loc=0, scale=1: stats.norm(loc, scale)),
        _PLACED,
        f"""
        torch.randn(shape, dtype=dtype)
        torch.randn_like(full(0))
        torch.normal(full(loc), tensor(scale))
        torch: full(0).normal_(loc, scale)
        torch.nn.init.normal_(full(0), loc, scale)
        torch.distributions.Normal(tensor(loc), tensor(scale)).sample(size)
        tensorflow.random.normal(shape, tensor(loc), tensor(scale), dtype)
        tensorflow.random.stateless_normal(shape, seed, tensor(loc), tensor(scale), dtype)
        tensorflow: generator.normal(shape, loc, scale, dtype)
        tensorflow.experimental.numpy.random.standard_normal(shape)
        tensorflow.experimental.numpy.random.randn(*shape)
        tensorflow.compat.v1.initializers.random_normal(loc, scale)(shape, dtype)
        tensorflow.random_normal_initializer(loc, scale)(shape, dtype)
        {_V1}.Normal(tensor(loc), tensor(scale)).sample(size)
        keras.random.normal(shape, loc, scale, dtype, seed=generator)
        keras.initializers.RandomNormal(loc, scale)(shape, dtype)
        keras.layers.GaussianNoise(1.0, dtype=dtype)(full(loc), training=True)
        jax.random.normal(key, shape, dtype)
        jax.nn.initializers.normal(scale)(key, shape, dtype)
        paddle.randn(shape, dtype)
        paddle.randn_like(full(0))
        paddle.standard_normal(shape, dtype)
        paddle.normal(full(loc), scale)
        paddle: full(0).normal_(loc, scale)
        initialised(paddle.nn.initializer.Normal(loc, scale), shape)
        paddle.distribution.Normal(tensor(loc), tensor(scale)).sample(size)
        mindspore.ops.randn(shape, dtype=dtype)
        mindspore.ops.randn_like(full(0))
        mindspore.ops.standard_normal(shape)
        mindspore.ops.normal(shape, tensor(loc), tensor(scale))
        mindspore.mint.randn(*shape, dtype=dtype)
        initialised(mindspore.common.initializer.Normal(scale, loc), shape)
        {_MINDSPORE}.Normal(tensor(loc), tensor(scale)).sample(size)
        chainer.functions.gaussian(full(loc), full(2 * np.log(scale)))
        chainer.distributions.Normal(tensor(loc), tensor(scale)).sample(size)
        initialised(chainer.initializers.Normal(scale), shape)
        mlx.core.random.normal(shape, dtype, tensor(loc), tensor(scale))
        mlx.nn.init.normal(loc, scale, dtype)(full(0))
        numpy: generator.normal(tensor(loc), tensor(scale), shape)
        numpy: generator.standard_normal(shape, dtype)
        """,
    ),
    Sampler(
        "random_truncated_normal",
        scalar(_truncated),
        {
            "loc": (0.5, -4.0),
            "scale": (2.0, 2**-6),
            "ends": ((-2.0, 2.0), (0.5, 0.75), (3.0, 4.0), (-9.0, -7.0), (-128.0, 128.0)),
        },
        """
        torch.nn.init.trunc_normal_(full(0), loc, scale, *cut(loc, scale, ends))
        tensorflow.random.truncated_normal(shape, loc, scale, dtype)
        tensorflow.random.stateless_truncated_normal(shape, seed, loc, scale, dtype)
        tensorflow.random.stateless_parameterized_truncated_normal(shape, seed, tensor(0), tensor(1), *single(ends))
        tensorflow: generator.truncated_normal(shape, loc, scale, dtype)
        keras.random.truncated_normal(shape, loc, scale, dtype)
        keras.initializers.TruncatedNormal(loc, scale)(shape, dtype)
        jax.random.truncated_normal(key, tensor(ends[0]), tensor(ends[1]), shape, dtype)
        jax.nn.initializers.truncated_normal(scale, dtype, ends[0], ends[1])(key, shape)
        initialised(paddle.nn.initializer.TruncatedNormal(loc, scale, *cut(loc, scale, ends)), shape)
        initialised(mindspore.common.initializer.TruncatedNormal(scale, loc, *cut(loc, scale, ends)), shape)
        mlx.core.random.truncated_normal(tensor(ends[0]), tensor(ends[1]), shape, dtype)
        """,
        excuses=(
            Excuse(
                "paddle.*",
                "Its docs say that the values may be wrong if the interval is over two deviations from the mean.",
                lambda dtype, ends, **others: ends[0] > 2 or ends[1] < -2,
            ),
        ),
    ),
    Sampler(
        "random_log_normal",
        scalar(lambda sigma, mu=0: stats.lognorm(sigma, scale=np.exp(mu))),
        {"mu": (0.5, -4.0), "sigma": (0.5, 2.0, 2**-6)},
        f"""
        torch: full(0).log_normal_(mu, sigma)
        torch.distributions.LogNormal(tensor(mu), tensor(sigma)).sample(size)
        jax.random.lognormal(key, tensor(sigma), shape, dtype)
        paddle.log_normal(mu, sigma, shape)
        paddle: full(0).log_normal_(mu, sigma)
        paddle.distribution.LogNormal(tensor(mu), tensor(sigma)).sample(size)
        {_MINDSPORE}.LogNormal(tensor(mu), tensor(sigma)).sample(size)
        chainer.distributions.LogNormal(tensor(mu), tensor(sigma)).sample(size)
        numpy: generator.lognormal(tensor(mu), tensor(sigma), shape)
        """,
    ),
    Sampler(
        "random_exponential",
        scalar(lambda rate=1: stats.expon(scale=1 / rate)),
        {"rate": _RATE},
        f"""
        torch: full(0).exponential_(rate)
        torch.distributions.Exponential(tensor(rate)).sample(size)
        {_V1}.Exponential(tensor(rate)).sample(size)
        jax.random.exponential(key, shape, dtype)
        paddle: full(0).exponential_(rate)
        paddle.distribution.Exponential(tensor(rate)).sample(size)
        {_MINDSPORE}.Exponential(tensor(rate)).sample(size)
        chainer.distributions.Exponential(tensor(rate)).sample(size)
        numpy: generator.exponential(tensor(1 / rate), shape)
        numpy: generator.standard_exponential(shape, dtype)
        """,
    ),
    Sampler(
        "random_gamma",
        scalar(lambda a, rate=1: stats.gamma(a, scale=1 / rate)),
        {"a": _CONCENTRATION, "rate": _RATE},
        f"""
        torch.distributions.Gamma(tensor(a), tensor(rate)).sample(size)
        tensorflow.random.gamma(size, tensor(a), tensor(rate), dtype)
        tensorflow.random.stateless_gamma(shape, seed, tensor(a), tensor(rate), dtype)
        {_V1}.Gamma(tensor(a), tensor(rate)).sample(size)
        keras.random.gamma(shape, tensor(a), dtype)
        jax.random.gamma(key, tensor(a), shape, dtype)
        paddle.standard_gamma(full(a))
        paddle.distribution.Gamma(tensor(a), tensor(rate)).sample(size)
        mindspore.ops.random_gamma(mindspore.Tensor(size, mindspore.int32), tensor(a))
        {_MINDSPORE}.Gamma(tensor(a), tensor(rate)).sample(size)
        chainer.distributions.Gamma(tensor(a), tensor(1 / rate)).sample(size)
        numpy: generator.gamma(tensor(a), tensor(1 / rate), shape)
        numpy: generator.standard_gamma(tensor(a), shape, dtype)
        """,
    ),
    Sampler(
        "random_chi_squared",
        scalar(lambda df: stats.chi2(df)),
        {"df": _CONCENTRATION},
        """
        torch.distributions.Chi2(tensor(df)).sample(size)
        jax.random.chisquare(key, tensor(df), shape, dtype)
        paddle.distribution.Chi2(tensor(df)).sample(size)
        chainer.distributions.Chisquare(tensor(df)).sample(size)
        numpy: generator.chisquare(tensor(df), shape)
        """,
    ),
    Sampler(
        "random_beta",
        scalar(lambda a, ratio: stats.beta(a, a * ratio)),
        {"a": _CONCENTRATION, "ratio": (2.0, 2**-8)},
        f"""
        torch.distributions.Beta(tensor(a), tensor(a * ratio)).sample(size)
        {_V1}.Beta(tensor(a), tensor(a * ratio)).sample(size)
        keras.random.beta(shape, tensor(a), tensor(a * ratio), dtype)
        jax.random.beta(key, tensor(a), tensor(a * ratio), shape, dtype)
        paddle.distribution.Beta(tensor(a), tensor(a * ratio)).sample(size)
        {_MINDSPORE}.Beta(tensor(a), tensor(a * ratio)).sample(size)
        chainer.distributions.Beta(tensor(a), tensor(a * ratio)).sample(size)
        numpy: generator.beta(tensor(a), tensor(a * ratio), shape)
        """,
    ),
    Sampler(
        "random_student_t",
        scalar(lambda df, loc=0, scale=1: stats.t(df, loc, scale)),
        {"df": _DEGREES} | _PLACED,
        f"""
        torch.distributions.StudentT(tensor(df), tensor(loc), tensor(scale)).sample(size)
        {_V1}.StudentT(tensor(df), tensor(loc), tensor(scale)).sample(size)
        jax.random.t(key, tensor(df), shape, dtype)
        paddle.distribution.StudentT(tensor(df), tensor(loc), tensor(scale)).sample(size)
        numpy: generator.standard_t(tensor(df), shape)
        """,
    ),
    Sampler(
        "random_f",
        scalar(lambda first, second: stats.f(first, second)),
        {"first": _DEGREES, "second": _DEGREES},
        """
        torch.distributions.FisherSnedecor(tensor(first), tensor(second)).sample(size)
        jax.random.f(key, tensor(first), tensor(second), shape, dtype)
        numpy: generator.f(tensor(first), tensor(second), shape)
        """,
    ),
    Sampler(
        "random_cauchy",
        scalar(lambda loc=0, scale=1: stats.cauchy(loc, scale)),
        _PLACED,
        f"""
        torch: full(0).cauchy_(loc, scale)
        torch.distributions.Cauchy(tensor(loc), tensor(scale)).sample(size)
        jax.random.cauchy(key, shape, dtype)
        paddle: full(0).cauchy_(loc, scale)
        paddle.distribution.Cauchy(tensor(loc), tensor(scale)).sample(size)
        {_MINDSPORE}.Cauchy(tensor(loc), tensor(scale)).sample(size)
        chainer.distributions.Cauchy(tensor(loc), tensor(scale)).sample(size)
        numpy: generator.standard_cauchy(shape)
        """,
    ),
    Sampler(
        "random_laplace",
        scalar(lambda loc=0, scale=1: stats.laplace(loc, scale)),
        _PLACED,
        f"""
        torch.distributions.Laplace(tensor(loc), tensor(scale)).sample(size)
        {_V1}.Laplace(tensor(loc), tensor(scale)).sample(size)
        jax.random.laplace(key, shape, dtype)
        paddle.distribution.Laplace(tensor(loc), tensor(scale)).sample(size)
        mindspore.ops.standard_laplace(shape)
        mindspore.ops.laplace(shape, tensor(loc), tensor(scale))
        chainer.distributions.Laplace(tensor(loc), tensor(scale)).sample(size)
        mlx.core.random.laplace(shape, dtype, loc, scale)
        numpy: generator.laplace(tensor(loc), tensor(scale), shape)
        """,
    ),
    Sampler(
        "random_gumbel",
        scalar(lambda loc=0, scale=1: stats.gumbel_r(loc, scale)),
        _PLACED,
        f"""
        torch.distributions.Gumbel(tensor(loc), tensor(scale)).sample(size)
        jax.random.gumbel(key, shape, dtype)
        paddle.distribution.Gumbel(tensor(loc), tensor(scale)).sample(size)
        {_MINDSPORE}.Gumbel(tensor(loc), tensor(scale)).sample(size)
        chainer.distributions.Gumbel(tensor(loc), tensor(scale)).sample(size)
        mlx.core.random.gumbel(shape, dtype)
        numpy: generator.gumbel(tensor(loc), tensor(scale), shape)
        """,
    ),
    Sampler(
        "random_logistic",
        scalar(lambda loc=0, scale=1: stats.logistic(loc, scale)),
        _PLACED,
        f"""
        jax.random.logistic(key, shape, dtype)
        {_MINDSPORE}.Logistic(tensor(loc), tensor(scale)).sample(size)
        numpy: generator.logistic(tensor(loc), tensor(scale), shape)
        """,
    ),
    Sampler(
        "random_pareto",
        scalar(lambda a, scale=1: stats.pareto(a, scale=scale)),
        {"a": (2.5, 0.25, 256.0), "scale": _SCALE},
        """
        torch.distributions.Pareto(tensor(scale), tensor(a)).sample(size)
        jax.random.pareto(key, tensor(a), shape, dtype)
        chainer.distributions.Pareto(tensor(scale), tensor(a)).sample(size)
        numpy: generator.pareto(tensor(a), shape) + 1
        """,
    ),
    Sampler(
        "random_weibull",
        scalar(lambda a, scale=1: stats.weibull_min(a, scale=scale)),
        {"a": (2.5, 0.25, 256.0), "scale": _SCALE},
        """
        torch.distributions.Weibull(tensor(scale), tensor(a)).sample(size)
        jax.random.weibull_min(key, tensor(scale), tensor(a), shape, dtype)
        numpy: generator.weibull(tensor(a), shape)
        """,
    ),
    Sampler(
        "random_rayleigh",
        scalar(lambda scale: stats.rayleigh(0, scale)),
        {"scale": _SCALE},
        """
        jax.random.rayleigh(key, tensor(scale), shape, dtype)
        numpy: generator.rayleigh(tensor(scale), shape)
        """,
    ),
    Sampler(
        "random_wald",
        scalar(lambda mean: stats.invgauss(mean)),
        {"mean": (2.0, 2**-10, 2.0**10)},
        """
        jax.random.wald(key, tensor(mean), shape, dtype)
        numpy: generator.wald(tensor(mean), 1, shape)
        """,
    ),
    Sampler(
        "random_triangular",
        scalar(lambda mode: stats.triang((mode + 1) / 4, -1, 4)),
        {"mode": (0.5, -1.0, 3.0)},
        """
        jax.random.triangular(key, -1, tensor(mode), 3, shape, dtype)
        numpy: generator.triangular(-1, tensor(mode), 3, shape)
        """,
    ),
    Sampler(
        "random_von_mises",
        _von_mises,
        {"loc": (0.5, -3.0), "concentration": (2.5, 2**-10, 2**-20, 1024.0, 2.0**20)},
        """
        torch.distributions.VonMises(tensor(loc), tensor(concentration)).sample(size)
        numpy: generator.vonmises(tensor(loc), tensor(concentration), shape)
        """,
    ),
    Sampler(
        "random_continuous_bernoulli",
        _continuous_bernoulli,
        {"p": (0.25, 0.5, 0.50390625, 2**-10, 0.984375)},
        """
        torch.distributions.ContinuousBernoulli(tensor(p)).sample(size)
        paddle.distribution.ContinuousBernoulli(tensor(p)).sample(size)
        """,
    ),
    *(Sampler(f"random_{name}", scalar(law), parameters, line) for name, law, parameters, line in _OF_ONE_LIBRARY),
]
