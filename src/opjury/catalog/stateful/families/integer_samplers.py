"""Samplers of integers, counts and categories, and shuffles. `laws.py` explains the lines."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special, stats

from opjury.catalog.stateful.laws import Excuse, Law, Sampler, scalar
from opjury.oracles.dtypes import integer_range

_PROBABILITY = (0.3125, 0.0, 1.0, 2**-10, 1 - 2**-8, 2**-30)
_LOGIT = (0.5, -7.0, 7.0, -100.0)
# One is impossible in each place, and in the last one is rare.
_PROBABILITIES = (
    (0.125, 0.5, 0.125, 0.25),
    (0.0, 0.5, 0.5, 0.0),
    (0.0, 0.0, 0.0, 1.0),
    (0.5, 0.25, 0.25 - 2**-10, 2**-10),
)
# The large ones are not for half precision, in which adding noise to them would round it away.
_LOGITS = (
    (0.5, -1.0, 0.0, 1.5),
    (-np.inf, 0.0, 1.0, -np.inf),
    (200 + 2**-5, 201.0, -200.0, 200.0),
    (0.0, -7.0, 0.0, -4.0),
)
_V1, _MINDSPORE = "tensorflow.compat.v1.distributions", "mindspore.nn.probability.distribution"
_ROWS_LAST = "x.swapaxes(1, 2)"


def _categories(p: Any) -> Any:
    return stats.rv_discrete(values=(range(len(p)), np.divide(p, np.sum(p))))()


def _probabilities(p: Any = None, logits: Any = None) -> np.ndarray:
    return np.divide(p, np.sum(p)) if logits is None else special.softmax(logits)


def _integers(ends: tuple[int, int]) -> Law:
    """Its last digits are tested too, which a draw made of a float lacks."""
    low, high = ends
    if high - low < 2**20:
        return Law({"x": stats.randint(low, high)})
    outside = {"a value outside its range": f"(x < {low}) | (x > {high - 1})"}
    return Law({"x": stats.uniform(float(low), float(high - low)), "x % 4": stats.randint(0, 4)}, outside)


def _category(p: Any = None, logits: Any = None) -> Law:
    chances = _probabilities(p, logits)
    never = np.flatnonzero(np.equal(p, 0) if logits is None else np.isneginf(logits)).tolist()
    return Law({"x": _categories(chances)}, {"a category of probability zero": f"np.isin(x, {never})"} if never else {})


def _counts(count: int = 1, p: Any = None, logits: Any = None) -> Law:
    chances = _probabilities(p, logits)
    margins = {f"x[:, {at}]": stats.binom(count, chances[at]) for at in (0, -1)}
    return Law(margins, {"counts with another sum": f"abs(x.sum(1) - {count}) > {count} * eps"}, (len(chances),))


def _relaxed(logits: Any, temperature: float) -> Law:
    """Whatever the temperature, the largest share is a draw of the category."""
    chances, summing = _probabilities(logits=logits), {"shares whose sum is not 1": "abs(x.sum(1) - 1) > 1e-4"}
    return Law({"x.argmax(1)": _categories(chances)}, summing, (len(chances),))


def _two_distinct(p: Any = None, logits: Any = None) -> Law:
    """Two draws without replacement. Their order is not promised everywhere, so only who is among them is tested."""
    chances = _probabilities(p, logits)
    if np.count_nonzero(chances) < 2:
        return Law({})
    among = chances * (1 + (chances / (1 - chances)).sum() - chances / (1 - chances))
    margins = {f"(x == {at}).any(1)": stats.bernoulli(min(among[at], 1)) for at in range(len(chances))}
    return Law(margins, {"a repeat without replacement": "x[:, 0] == x[:, 1]"}, (2,))


def _permutation(length: int) -> Law:
    margins = {f"x[:, {at}]": stats.randint(0, length) for at in (0, -1)}
    margins["x[:, 0] < x[:, -1]"] = stats.bernoulli(0.5)
    return Law(margins, {"no permutation": f"(np.sort(x) != np.arange({length})).any(1)"}, (length,))


def _log_uniform(limit: int) -> Any:
    return _categories([math.log((at + 2) / (at + 1)) for at in range(limit)])


def _dirichlet_counts(count: int, a: Sequence[float]) -> Law:
    return _counts(count, a)._replace(margins={"x[:, 0]": stats.betabinom(count, a[0], sum(a[1:]))})


_COUNT = (8, 1, 100, 2**12, 2**30)
RECORDS = [
    Sampler(
        "random_integer",
        _integers,
        {
            "ends": (
                (2, 9),
                (-3, 4),
                (5, 6),
                (0, 100),
                (-128, 127),
                (0, 3 * 2**26),
                (0, 3 * 2**29),
                (-(2**31), 2**31 - 1),
                (0, 3 * 2**61),
            )
        },
        """
        torch.randint(ends[0], ends[1], shape, dtype=dtype)
        torch.randint_like(full(0), ends[0], ends[1])
        torch: full(0).random_(ends[0], ends[1])
        tensorflow.random.uniform(shape, ends[0], ends[1], dtype)
        tensorflow.random.stateless_uniform(shape, seed, ends[0], ends[1], dtype)
        tensorflow: generator.uniform(shape, ends[0], ends[1], dtype)
        tensorflow.experimental.numpy.random.randint(ends[0], ends[1], shape, dtype)
        keras.random.randint(shape, ends[0], ends[1], dtype)
        jax.random.randint(key, shape, ends[0], ends[1], dtype)
        paddle.randint(ends[0], ends[1], shape, dtype)
        paddle.randint_like(full(0), ends[0], ends[1])
        paddle: full(0).random_(ends[0], ends[1])
        mindspore.ops.randint(ends[0], ends[1], shape, dtype=dtype)
        mindspore.ops.randint_like(full(0), ends[0], ends[1])
        mindspore.mint.randint(ends[0], ends[1], shape, dtype=dtype)
        mlx.core.random.randint(ends[0], ends[1], shape, dtype)
        numpy: generator.integers(ends[0], ends[1], shape, dtype)
        """,
        ("int64", "int32", "uint8", "int8"),
        excuses=(
            Excuse(
                "tensorflow.* keras.* jax.*",
                "The docs of TensorFlow and JAX say that a range near the dtype's is drawn with a bias.",
                lambda dtype, ends: 2**10 * (ends[1] - ends[0]) > max(integer_range(dtype)[1], 2**31),
            ),
        ),
    ),
    Sampler(
        "random_bernoulli",
        scalar(lambda p=0.5, logit=None: stats.bernoulli(p if logit is None else special.expit(logit))),
        {"p": _PROBABILITY, "logit": _LOGIT},
        f"""
        torch.bernoulli(full(p))
        torch: full(0).bernoulli_(p)
        torch.distributions.Bernoulli(tensor(p)).sample(size)
        torch.distributions.Bernoulli(logits=tensor(logit)).sample(size)
        {_V1}.Bernoulli(probs=tensor(p)).sample(size)
        jax.random.bernoulli(key, tensor(p), shape)
        jax.random.rademacher(key, shape) -> (x + 1) / 2
        paddle.bernoulli(full(p))
        paddle: full(0).bernoulli_(p)
        paddle.distribution.Bernoulli(tensor(p)).sample(size)
        mindspore.ops.bernoulli(full(0), p)
        {_MINDSPORE}.Bernoulli(tensor(p)).sample(size)
        chainer.distributions.Bernoulli(tensor(p)).sample(size)
        chainer.distributions.Bernoulli(logit=tensor(logit)).sample(size)
        mlx.core.random.bernoulli(tensor(p), shape)
        """,
    ),
    Sampler(
        "random_binomial",
        scalar(lambda count, p: stats.binom(count, p)),
        {"count": (*_COUNT, 0), "p": _PROBABILITY},
        """
        torch.binomial(full(count), full(p))
        torch.distributions.Binomial(tensor(count), tensor(p)).sample(size)
        tensorflow.random.stateless_binomial(shape, seed, tensor(count), tensor(p))
        tensorflow: generator.binomial(shape, tensor(count), tensor(p))
        keras.random.binomial(shape, tensor(count), tensor(p), dtype)
        jax.random.binomial(key, tensor(count), tensor(p), shape, dtype)
        paddle.binomial(full(count), full(p))
        paddle.distribution.Binomial(count, tensor(p)).sample(size)
        numpy: generator.binomial(count, tensor(p), shape)
        """,
    ),
    Sampler(
        "random_poisson",
        scalar(lambda mean: stats.poisson(mean)),
        {"mean": (3.0, 0.0, 2**-10, 10.0, 100.0, 2.0**14, 2.0**24, 2.0**30)},
        f"""
        torch.poisson(full(mean))
        torch.distributions.Poisson(tensor(mean)).sample(size)
        tensorflow.random.poisson(size, tensor(mean), dtype)
        tensorflow.random.stateless_poisson(shape, seed, tensor(mean))
        tensorflow.experimental.numpy.random.poisson(mean, shape)
        jax.random.poisson(key, tensor(mean), shape)
        paddle.poisson(full(mean))
        paddle.distribution.Poisson(tensor(mean)).sample(size)
        mindspore.ops.random_poisson(mindspore.Tensor(size, mindspore.int32), tensor(mean), dtype=dtype)
        {_MINDSPORE}.Poisson(tensor(mean)).sample(size)
        chainer.distributions.Poisson(tensor(mean)).sample(size)
        numpy: generator.poisson(tensor(mean), shape)
        """,
    ),
    Sampler(
        "random_trials",
        scalar(lambda p: stats.geom(p)),
        {"p": (0.3125, 2**-10, 1 - 2**-8, 1.0, 2**-26)},
        """
        torch: full(0).geometric_(p)
        jax.random.geometric(key, tensor(p), shape)
        paddle: full(0).geometric_(p)
        chainer.distributions.Geometric(tensor(p)).sample(size)
        numpy: generator.geometric(tensor(p), shape)
        """,
    ),
    Sampler(
        "random_failures",
        scalar(lambda p, count=1: stats.nbinom(count, p)),
        {"p": (0.3125, 2**-10, 1 - 2**-8, 1.0), "count": (8.0, 0.25, 1024.0)},
        f"""
        torch.distributions.Geometric(tensor(p)).sample(size)
        torch.distributions.NegativeBinomial(tensor(count), tensor(1 - p)).sample(size)
        paddle.distribution.Geometric(tensor(p)).sample(size)
        {_MINDSPORE}.Geometric(tensor(p)).sample(size)
        numpy: generator.negative_binomial(count, tensor(p), shape)
        """,
    ),
    Sampler(
        "random_category",
        _category,
        {
            "p": (*_PROBABILITIES, (2**-12,) * 2**12),  # a running sum of these stalls in half precision
            "logits": _LOGITS,
        },
        f"""
        torch.multinomial(rows(np.multiply(p, 4)), n, replacement=True) -> {_ROWS_LAST}
        torch.distributions.Categorical(tensor(p)).sample(size)
        torch.distributions.Categorical(logits=tensor(logits)).sample(size)
        np.reshape(list(torch.utils.data.WeightedRandomSampler(p, 3 * n)), shape)
        tensorflow.random.categorical(rows(logits), n) -> {_ROWS_LAST}
        tensorflow.random.stateless_categorical(rows(logits), n, seed) -> {_ROWS_LAST}
        {_V1}.Categorical(tensor(logits)).sample(size)
        keras.random.categorical(rows(logits), n) -> {_ROWS_LAST}
        jax.random.categorical(key, tensor(logits), shape=shape)
        jax.random.choice(key, len(p), shape, p=single(p))
        paddle.multinomial(rows(np.multiply(p, 4)), n, replacement=True) -> {_ROWS_LAST}
        paddle.distribution.Categorical(tensor(logits)).sample(size)
        np.reshape(list(paddle.io.WeightedRandomSampler(np.array(p), 3 * n)), shape)
        mindspore.ops.multinomial(rows(np.multiply(p, 4)), n) -> {_ROWS_LAST}
        mindspore.ops.random_categorical(rows(logits), n) -> {_ROWS_LAST}
        {_MINDSPORE}.Categorical(tensor(p)).sample(size)
        chainer.distributions.Categorical(tensor(p)).sample(size)
        chainer.distributions.Categorical(logit=tensor(logits)).sample(size)
        mlx.core.random.categorical(full(logits))
        numpy: generator.choice(len(p), shape, p=p)
        """,
    ),
    Sampler(
        "random_counts",
        _counts,
        {"count": _COUNT[:3], "p": _PROBABILITIES, "logits": _LOGITS},
        f"""
        torch.distributions.Multinomial(count, tensor(p)).sample(size)
        torch.distributions.OneHotCategorical(tensor(p)).sample(size)
        torch.distributions.OneHotCategoricalStraightThrough(logits=tensor(logits)).rsample(size)
        torch.nn.functional.gumbel_softmax(full(logits), hard=True)
        {_V1}.Multinomial(tensor(count), tensor(logits)).sample(size)
        jax.random.multinomial(key, count, full(p), dtype=dtype)
        paddle.distribution.Multinomial(count, tensor(p)).sample(size)
        paddle.nn.functional.gumbel_softmax(full(logits), hard=True)
        mindspore.ops.gumbel_softmax(full(logits), hard=True)
        chainer.distributions.OneHotCategorical(tensor(p)).sample(size)
        numpy: generator.multinomial(count, p, shape)
        """,
    ),
    Sampler(
        "random_relaxed_category",
        _relaxed,
        {"logits": _LOGITS, "temperature": (0.5, 2**-6)},
        """
        torch.nn.functional.gumbel_softmax(full(logits), temperature)
        torch.distributions.RelaxedOneHotCategorical(single(temperature), logits=tensor(logits)).sample(size)
        paddle.nn.functional.gumbel_softmax(full(logits), temperature)
        chainer.functions.gumbel_softmax(full(logits), temperature, 2)
        """,
        ("float32", "float64"),
    ),
    Sampler(
        "random_dirichlet_counts",
        _dirichlet_counts,
        {"count": _COUNT[:2], "a": ((0.5, 1.0, 2.0), (2**-10, 2**-10, 2**-9))},
        f"{_V1}.DirichletMultinomial(tensor(count), tensor(a)).sample(size)",
    ),
    Sampler(
        "random_without_replacement",
        _two_distinct,
        {"p": _PROBABILITIES, "logits": _LOGITS},
        """
        torch.multinomial(full(p).flatten(0, 1), 2).reshape(n, 3, 2)
        jax.random.categorical(key, full(logits), shape=(2, n, 3), replace=False) -> np.moveaxis(x, 1, -1)
        jax.random.choice(key, 4, (2,), replace=False, p=single(p))
        paddle.multinomial(full(p).flatten(0, 1), 2).reshape([n, 3, 2])
        mindspore.ops.multinomial(single(p), 2, replacement=False)
        numpy: generator.choice(4, 2, replace=False, p=p)
        """,
    ),
    Sampler(
        "random_permutation",
        _permutation,
        {"length": (3, 2, 40)},
        """
        torch.randperm(length)
        np.array(list(torch.utils.data.RandomSampler(range(length))))
        np.array(list(torch.utils.data.SubsetRandomSampler(range(length))))
        tensorflow.random.shuffle(np.arange(length))
        tensorflow.random.experimental.stateless_shuffle(np.arange(length), seed)
        keras.random.shuffle(keras.ops.arange(length))
        np.array(torch.utils.data.random_split(range(length), [length, 0])[0].indices)
        jax.random.permutation(key, length)
        jax.random.permutation(key, jax.numpy.broadcast_to(np.arange(length), (n, 3, length)), -1, independent=True)
        jax.random.choice(key, length, (length,), replace=False)
        paddle.randperm(length)
        np.array(list(paddle.io.RandomSampler(range(length))))
        mindspore.ops.shuffle(mindspore.Tensor(np.arange(length)))
        mindspore.ops.randperm(length, seed=-1)
        mlx.core.random.permutation(length)
        numpy: generator.permutation(length)
        """,
    ),
    Sampler(
        "random_candidate",
        scalar(lambda limit, uniform=0: stats.randint(0, limit) if uniform else _log_uniform(limit)),
        {"limit": (7, 2, 1000), "uniform": (1,)},
        """
        tensorflow.random.log_uniform_candidate_sampler([[0]], 1, 3 * n, False, limit)[0] -> x.reshape(len(x), -1, 3)
        tensorflow.random.uniform_candidate_sampler([[0]], uniform, 3 * n, False, limit)[0] -> x.reshape(len(x), -1, 3)
        """,
    ),
]
