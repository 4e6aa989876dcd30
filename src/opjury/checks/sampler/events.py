"""Counts events among draws, and finds the one that is least like its law. An event is an expression in the draws `x`,
so a script counts exactly what was counted here."""

import ast
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from opjury.calls.printing import print_number
from opjury.catalog.stateful.laws import Law
from opjury.oracles.dtypes import Precision
from opjury.oracles.frequencies import ULPS, cuts, is_discrete, margin, surprise

DISTRIBUTION, COARSE, OUTSIDE = "distribution", "coarse", "a value outside its support"
# A uniform number in the dtype has only so many values, and so a probability may be off by this many of its epsilons.
_PROBABILITY_ULPS = 2
_COARSE_FACTOR = 2  # within that, it is reported only if something happens this many times too often or too seldom


class Event(NamedTuple):
    """`test` held for `count` of `total` draws, and has the probability `chance`. A right sampler's count is within
    `allowed`. `histogram` is for the report."""

    symptom: str
    test: str
    count_drawn: int
    total: int
    chance: float = 0
    allowed: tuple[int, int] = (0, 0)
    histogram: dict[str, Any] | None = None


def values_of(expression: str, x: np.ndarray, eps: float = 0) -> np.ndarray:
    """Work out an expression of the catalog on the draws."""
    return np.asarray(eval(expression, {"np": np, "x": x, "eps": eps}))


def _operand(expression: str) -> str:
    return (
        f"({expression})"
        if isinstance(ast.parse(expression, mode="eval").body, ast.Compare | ast.BinOp)
        else expression
    )


def _impossible(law: Law, eps: float) -> Iterator[tuple[str, str]]:
    """Yield what no draw may be, each with its test."""
    yield "NaN", "np.isnan(x)"
    yield from law.violations.items()
    for expression, distribution in law.margins.items():
        (low, high), value = map(float, distribution.support()), _operand(expression)
        is_exact = is_discrete(distribution) or (expression == "x" and 0 in (low, high) and np.isinf(high - low))
        slack = 0 if is_exact else ULPS * eps * max([abs(each) for each in (low, high) if np.isfinite(each)], default=0)
        ends = [f"({value} < {low - slack!r})"] if np.isfinite(low) else []
        ends += [f"({value} > {high + slack!r})"] if np.isfinite(high) else []
        yield OUTSIDE, " | ".join(ends)
        if is_discrete(distribution) and expression == "x":
            yield "a fraction", "np.floor(x) != x"


def impossible_event(law: Law, x: np.ndarray, eps: float) -> Event | None:
    for symptom, test in _impossible(law, eps):
        if test and (found := values_of(test, x, eps)).any():
            return Event(symptom, test, int(found.sum()), found.size)
    return None


def _interval(expression: str, distribution: Any, low: float, high: float, is_inside: bool) -> str:
    """Print the test for a value above `low` and up to `high`, or else for the opposite."""
    value = _operand(expression)
    if is_discrete(distribution):
        first, last = np.clip([np.ceil(low), np.floor(high)], *distribution.support())
        if first == last and distribution.dist.name == "bernoulli" and expression != "x":
            return expression if bool(first) == is_inside else f"~{value}"
        if first == last:
            return f"{value} {'==' if is_inside else '!='} {int(first)}"
    above, below, joint = (">", "<=", " & ") if is_inside else ("<=", ">", " | ")
    ends = [f"{value} {sign} {print_number(end)}" for sign, end in ((above, low), (below, high)) if np.isfinite(end)]
    return ends[0] if len(ends) == 1 else joint.join(f"({each})" for each in ends)


def unlikely_event(
    expression: str, distribution: Any, x: np.ndarray, precision: Precision, unit: float, level: float
) -> Event | None:
    """Count the draws between every two edges, and the infinite ones. A right sampler gives an event here with a chance
    below `level`."""
    values, table = np.sort(values_of(expression, x).astype("float64")), cuts(distribution, precision, unit)
    total, edges = len(values), table.edges
    limit = math.log(2 * len(edges) ** 2 / level)
    overflowing = float(distribution.sf(table.limit) + distribution.cdf(-table.limit))
    if surprise(infinite := int(np.isinf(values).sum()), total, 0, overflowing) > limit:
        allowed = margin(total, 0, overflowing, limit)
        return Event("infinity", f"np.isinf({expression})", infinite, total, overflowing, allowed)
    below = np.array([0, *np.searchsorted(values, edges[1:], "right")])
    counts, (least, most) = np.triu(below - below[:, None], 1), table.chances()
    is_interval, blur = np.triu(np.ones_like(counts, bool), 1), _PROBABILITY_ULPS * precision.eps
    bounds = {DISTRIBUTION: (np.maximum(least - blur, 0), np.minimum(most + blur, 1))}
    if precision.is_half:
        bounds[COARSE] = least / _COARSE_FACTOR, np.minimum(most * _COARSE_FACTOR + 1e-12, 1)
    for symptom, (lower, upper) in bounds.items():
        surprises = np.where(is_interval, surprise(counts, total, lower, upper), 0)
        at = np.unravel_index(np.nanargmax(surprises), surprises.shape)
        if surprises[at] > limit:
            histogram = {
                "of": expression,
                "edges": edges[1:-1].tolist(),
                "drawn": (np.diff(below) / total).tolist(),
                "expected": np.diff(table.exact).tolist(),
            }
            chance, (low, high) = table.exact[at[1]] - table.exact[at[0]], margin(total, lower[at], upper[at], limit)
            test = _interval(expression, distribution, edges[at[0]], edges[at[1]], chance <= 0.5)
            if chance <= 0.5:
                return Event(symptom, test, int(counts[at]), total, float(chance), (low, high), histogram)
            # The rarer of an event and its opposite is the easier to read.
            return Event(
                symptom, test, total - int(counts[at]), total, float(1 - chance), (total - high, total - low), histogram
            )
    return None
