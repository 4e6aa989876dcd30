"""Compares how often something was drawn with its probability. Every bound here holds for any number of draws."""

from bisect import bisect_left
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from opjury.oracles.dtypes import Precision

_QUANTILES = np.array([1e-4, 1e-3, 0.01, 0.04, *np.arange(1, 10) / 10, 0.96, 0.99, 0.999, 0.9999])
_FEW_VALUES = 12
# How many units in the last place a draw may be off by. It is made in several rounded steps.
ULPS = 4


def surprise(count: Any, total: int, least: Any, most: Any) -> Any:
    """Return s such that a count this far outside a probability between `least` and `most` has a chance below exp(-s)
    on its side. This is Chernoff's bound."""
    share = np.divide(count, total)
    nearest = np.clip(share, least, most)
    return total * (special.rel_entr(share, nearest) + special.rel_entr(1 - share, 1 - nearest))


def margin(total: int, least: float, most: float, limit: float) -> tuple[int, int]:
    """Give the lowest and the highest count whose surprise is within `limit`."""
    middle = round(total * (least + most) / 2)
    low = bisect_left(range(middle), True, key=lambda count: surprise(count, total, least, most) <= limit)
    above = bisect_left(
        range(middle + 1, total + 1), True, key=lambda count: surprise(count, total, least, most) > limit
    )
    return low, middle + above


def is_discrete(distribution: Any) -> bool:
    return hasattr(distribution.dist, "pmf")


def _brief(values: np.ndarray, spread: float) -> np.ndarray:
    """Round edges to few digits, for a script to be read, but not so far that they leave their place."""
    with np.errstate(divide="ignore", invalid="ignore"):
        digits = np.clip(np.nan_to_num(np.log10(abs(values) / spread)), 0, 12).astype(int) + 2
    return np.array([float(f"{value:.{count}g}") for value, count in zip(values, digits, strict=True)])


def _edges(distribution: Any) -> np.ndarray:
    """Cut a distribution at its quantiles. A bounded one is cut evenly too, since its mass may be at its ends."""
    low, high = map(float, distribution.support())
    if is_discrete(distribution):
        few = np.arange(low, min(high, low + _FEW_VALUES))
        return np.unique([*few, *distribution.ppf(_QUANTILES)]) + 0.5
    quantiles = distribution.ppf(_QUANTILES)
    even: Any = np.linspace(low, high, 9)[1:-1] if np.isfinite(high - low) else []
    edges = np.array([*quantiles, *even])
    return np.unique(_brief(edges[np.isfinite(edges)], np.ptp(quantiles[4:-4]) / 4))


class Cuts(NamedTuple):
    """The `edges` at which draws are counted, from minus to plus infinity. The chance of a draw up to an edge is
    `exact`, and after rounding between `least` and `most`. A draw beyond `limit` may have overflowed."""

    edges: np.ndarray
    exact: np.ndarray
    least: np.ndarray
    most: np.ndarray
    limit: float

    def chances(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the least and the most chance of a draw above the edge of each row, and up to that of each column."""
        return np.clip(self.least - self.most[:, None], 0, 1), np.clip(self.most - self.least[:, None], 0, 1)


@lru_cache(maxsize=256)
def cuts(distribution: Any, precision: Precision, unit: float) -> Cuts:
    """`unit` is the largest factor by which a draw may have been scaled after it underflowed."""
    limit = precision.max / 4
    if distribution.sf(limit) + distribution.cdf(-limit) > 1e-12:  # a heavy tail, in which a square may overflow
        limit = np.sqrt(precision.max) / 4
    edges = _edges(distribution)
    edges = edges[abs(edges) < limit]
    error = ULPS * precision.eps * abs(edges)
    if not is_discrete(distribution) and distribution.support()[0] >= 0 and np.isinf(distribution.support()[1]):
        error = error * (
            1 + abs(np.log(np.maximum(edges, precision.tiny)))
        )  # it may be the exponential of a rounded number
    if not is_discrete(distribution) and np.isfinite(distribution.support()).all():
        error = ULPS * precision.eps * np.abs(distribution.support()).max()  # it may be a difference from either end
    error = error + 2 * precision.tiny * unit
    exact, least, most = (np.array([0, *distribution.cdf(each), 1]) for each in (edges, edges - error, edges + error))
    return Cuts(np.array([-np.inf, *edges, np.inf]), exact, least, most, limit)
