"""The kinds of values that a kernel gets. Each is there for a mistake that `rand` does not show."""

from collections.abc import Callable

import numpy as np

from opjury.oracles import dtypes

# It takes standard normal numbers, and the generator for further ones.
Values = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def scaled(factor: float, mean: float = 0) -> Values:
    return lambda normal, _: mean + factor * normal


def one_sign(factor: float, least: float = 0) -> Values:
    return lambda normal, _: least + factor * np.abs(normal)


SIGNED = scaled(2)
NEGATIVE = one_sign(-2, -1)  # a maximum that starts from zero, or padding with zeros, shows only here
TINY = scaled(1e-3)  # about the root of a usual epsilon
STALLING = scaled(0.05, 0.7)  # in float16, a running sum of these stops growing at 2,048


def extreme_values(dtype: str) -> list[Values]:
    """List the kinds of values for a dtype that the kernel promises to handle, the more ordinary first."""
    if dtype not in dtypes.INEXACT:  # far enough from the limit that a product or a short sum fits
        return [one_sign(4, 1), scaled(10), NEGATIVE, scaled(dtypes.integer_range(dtype)[1] ** 0.4)]
    precision = dtypes.precision(dtype)
    largest = min(1e4, precision.max / 200)
    least = max(1e-6, 16 * precision.tiny)
    # From a mean of 1 / sqrt(eps) on, a variance that is taken as E[x²] - E[x]² has no digit.
    cancelling = precision.eps**-0.5
    return [
        SIGNED,
        NEGATIVE,
        one_sign(4),
        *map(scaled, (8, 40, 200, largest)),  # exp overflows float16 from 11, float32 from 89 and float64 from 710
        one_sign(100, 100),
        *(scaled(1, mean) for mean in (100, -120, -1000, cancelling / 3, 4 * cancelling, -8 * cancelling)),
        TINY,
        scaled(least),
        one_sign(least),
        lambda normal, rng: np.sign(normal) * 10 ** rng.uniform(np.log10(least), np.log10(largest) - 1, normal.shape),
        lambda normal, _: np.round(4 * normal) / 2,  # zeros, ones, ties and halves
        lambda normal, _: np.round(np.abs(normal)) / 4,
        scaled(0, 3),
        scaled(0),
    ]
