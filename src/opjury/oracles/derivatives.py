"""Judges a library's derivative by numerical derivatives of the reference.

A line is the set of inputs `point + step * direction`. A gradient, a tangent and a second derivative each make a claim:
a value for the reference's derivative along some line. Testing claims needs no Jacobian, suits operands that must stay
symmetric or normalised, and is the same for real and complex numbers.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from opjury.oracles.differences import (
    COARSE_STEP,
    Direction,
    Function,
    Point,
    Slopes,
    one_side,
    pointwise_slopes,
    slopes,
)
from opjury.oracles.dtypes import Precision
from opjury.oracles.dtypes import precision as precision_of

# Neighbours lie this far away in every dtype, since differences cannot resolve one ULP of float64.
_NEIGHBOUR = 2 * precision_of("float32").eps
_PAST_A_TIE = 2.0**-11  # how far away they lie at a tie
_CONDITION_FACTOR = 8  # a derivative may be off by this many times its change at the neighbours
# How many times its estimate the error of a difference is taken to be.
_SAFETY = 4
# Differences that are less sure than this share of the derivative decide nothing.
_DECISIVE = 0.02
_TERM_ULPS = 64  # of the terms that may cancel in a derivative
_NOISE = np.random.default_rng(2).uniform(-1, 1, 1021)


def tolerance(precision: Precision) -> float:
    """Return the relative tolerance: half the digits, as a derivative takes several times its function's arithmetic."""
    return 2e-3 if precision.eps > 1e-10 else 1e-6


class Claim(NamedTuple):
    """`value` is a library's derivative along `direction`: of each output element, or with `weights` of
    Re(conj(weights) * output), which is summed unless the function is pointwise. `size` is that of its own terms."""

    direction: Direction
    order: int
    value: np.ndarray
    weights: np.ndarray | None = None
    size: Any = 0


class Ruling(NamedTuple):
    """Which values of a claim are right, as arrays in the claim's shape. A right value is within `allowed` of
    `expected`, which at a `kink` is the middle of the subgradients. `negligible` is the error that cancellation among
    ordinary terms gives. Only `decided` elements are judged."""

    expected: np.ndarray
    allowed: np.ndarray
    negligible: np.ndarray
    kink: np.ndarray
    decided: np.ndarray

    def rejects(self, value: np.ndarray) -> np.ndarray:
        return np.asarray(self.decided & ~(np.abs(value - self.expected) <= self.allowed))


def _finite(size: Any) -> Any:
    return np.nan_to_num(size, nan=0, posinf=0)


def _has_kink(found: Slopes, natural: Any) -> Any:
    size = np.abs(found.left) + np.abs(found.right)
    return np.abs(found.left - found.right) > 2 * _SAFETY * found.error + 1e-7 * size + 1e-12 * natural


def _key(direction: Direction, order: int) -> tuple[Any, ...]:
    return order, *(d if d is None else d.tobytes() for d in direction)


class Pointwise:
    """The derivatives of an elementwise function at a vector of points."""

    def __init__(self, function: Function, point: Point, precision: Precision, floor: float) -> None:
        self.function, self.point, self.precision, self._floor = function, point, precision, floor
        self._base = function(point)
        self._slopes: dict[tuple[Any, ...], Slopes] = {}
        self._nearby: dict[tuple[Any, ...], np.ndarray] = {}

    def _along(self, direction: Direction, order: int) -> Slopes:
        key = _key(direction, order)
        if key not in self._slopes:
            self._slopes[key] = pointwise_slopes(self.function, self.point, direction, order, self._floor)
        return self._slopes[key]

    def _neighbours(self, claim: Claim, where: np.ndarray) -> np.ndarray:
        """Return the derivative at each corner of a small box around the points at `where`, or NaN for none."""
        key = (*_key(claim.direction, claim.order), where.tobytes())
        if key not in self._nearby:
            point, direction = [x[where] for x in self.point], [d if d is None else d[where] for d in claim.direction]
            sides = [
                (1 + 1j, -1 - 1j) if x.dtype.kind == "c" else (1, -1) if x.dtype.kind == "f" else (0,) for x in point
            ]
            corners = [
                [
                    x + side * _NEIGHBOUR * np.where(x == 0, 1, np.abs(x)) if side else x
                    for x, side in zip(point, corner, strict=True)
                ]
                for corner in product(*sides)
            ]
            joined = [np.concatenate(each) for each in zip(*corners, strict=True)]
            tiled = [d if d is None else np.tile(d, len(corners)) for d in direction]
            found = pointwise_slopes(self.function, joined, tiled, claim.order, self._floor)
            here = self._along(claim.direction, claim.order)
            # What a neighbour's own error explains is no difference.
            middle = np.tile((here.left + here.right)[where] / 2, len(corners))
            same = np.abs(found.right - middle) <= _SAFETY * found.error
            slope = np.where(np.isfinite(found.error), np.where(same, middle, found.right), np.nan)
            self._nearby[key] = slope.reshape(len(corners), -1)
        return self._nearby[key]

    def rule(self, claim: Claim, judged: np.ndarray) -> Ruling:
        """Work out which values of the claim are right, at the `judged` elements."""
        found = self._along(claim.direction, claim.order)
        weight = 1 if claim.weights is None else np.abs(claim.weights)

        def weighted(slope: np.ndarray, where: Any = ...) -> np.ndarray:
            return slope if claim.weights is None else (np.conj(claim.weights[where]) * slope).real

        moving = [np.abs(x) for x, d in zip(self.point, claim.direction, strict=True) if d is not None]
        reach = np.max(moving, 0, initial=1)
        natural = (np.abs(self._base) + self._floor) / reach**claim.order
        left, right = weighted(found.left), weighted(found.right)
        size = weight * np.maximum(np.abs(found.left), np.abs(found.right))
        error = _SAFETY * weight * found.error
        kink = _has_kink(found, natural)
        decided = judged & (error <= _DECISIVE * np.maximum(size, 1e-3 * weight * natural))
        decided &= size < self.precision.max / 4
        if claim.order == 2:
            first = self._along(claim.direction, 1)
            decided &= ~kink & ~_has_kink(first, natural) & (first.error <= 1e-4 * (np.abs(first.right) + natural))
        allowed = tolerance(self.precision) * (size + _finite(claim.size)) + error + np.abs(left - right) / 2
        allowed += self.precision.tiny / self.precision.eps  # subnormal terms may be flushed
        negligible = _TERM_ULPS * self.precision.eps * weight * natural
        ruling = Ruling((left + right) / 2, allowed, negligible, kink, decided)
        if (off := ruling.rejects(claim.value)).any():
            spread = np.abs(weighted(self._neighbours(claim, off), off) - ruling.expected[off]).max(0)
            # At a kink the neighbours' slopes are the subgradients themselves. Elsewhere they show the conditioning.
            beyond = np.maximum(spread - np.abs(left - right)[off] / 2, 0)
            allowed[off] += np.where(kink[off], beyond, _CONDITION_FACTOR * spread)
            # A slope that changes wholly within rounding of the input is one beside a kink or a pole.
            decided[off] &= kink[off] | (spread <= _DECISIVE * np.maximum(size, weight * natural)[off] + 1e-5)
        return ruling._replace(decided=decided & np.isfinite(allowed) & (~kink | np.isfinite(claim.value)))


class Whole:
    """The derivatives of any function at one point. `lines` are generic directions that keep the input valid."""

    def __init__(
        self, function: Function, point: Point, precision: Precision, floor: float, lines: Sequence[Direction]
    ) -> None:
        self.function, self.point, self.precision, self._floor, self._lines = function, point, precision, floor, lines
        self._base = function(point)
        self._known: dict[tuple[Any, ...], Any] = {}

    def _along(self, direction: Direction, order: int) -> Slopes:
        key = _key(direction, order)
        if key not in self._known:
            self._known[key] = slopes(self.function, self.point, self._base, direction, order)
        return self._known[key]

    def _natural(self, direction: Direction, order: int) -> float:
        """Estimate the size of the terms that a derivative is made of, as far as it shows from outside."""
        reach = max(np.abs(d).max(initial=0) for d in direction if d is not None)
        return float(np.abs(self._base).max(initial=0) + self._floor + reach**order)

    def _is_sure(self, found: Slopes, natural: float) -> bool:
        size = np.maximum(np.abs(found.left), np.abs(found.right)).max(initial=0)
        return bool(_SAFETY * found.error.max(initial=0) <= _DECISIVE * max(size, 1e-3 * natural))

    def _differ(self, first: np.ndarray, second: np.ndarray, error: np.ndarray, natural: float) -> bool:
        size = max(np.abs(first).max(initial=0), np.abs(second).max(initial=0))
        return bool((np.abs(first - second) > 2 * _SAFETY * error + 1e-7 * size + 1e-11 * natural).any())

    @property
    def is_continuous(self) -> bool:
        """Say whether there is a derivative from each side, on every line."""
        return all(self._is_sure(self._along(line, 1), self._natural(line, 1)) for line in self._lines)

    def is_smooth(self, order: int) -> bool:
        """Say whether both sides agree on every line and slopes add up, which they do not at a median's ties."""
        for line, degree in product(self._lines, range(1, order + 1)):
            found, natural = self._along(line, degree), self._natural(line, degree)
            if not self._is_sure(found, natural) or self._differ(*found, natural):
                return False
        return all(self._adds_up(*parts) for parts in self._splits())

    def _splits(self) -> Iterator[tuple[Direction, Direction]]:
        """Yield pairs of directions whose slopes must add up: two lines, then each line's elements in two sets."""
        yield self._lines[0], self._lines[1]
        for run, line in enumerate(self._lines, 1):
            chosen = [d if d is None else d * np.resize([1] * run + [0] * run, d.shape) for d in line]
            yield chosen, [d if d is None else d - part for d, part in zip(line, chosen, strict=True)]

    def _adds_up(self, first: Direction, second: Direction) -> bool:
        joint = [a if a is None or b is None else a + b for a, b in zip(first, second, strict=True)]
        one, other, both = (self._along(each, 1) for each in (first, second, joint))
        error = one.error + other.error + both.error
        return not self._differ(both.right, one.right + other.right, error, self._natural(joint, 1))

    def _ruling(self, claim: Claim, slope: np.ndarray, error: np.ndarray) -> Ruling:
        natural = self._natural(claim.direction, claim.order)
        if claim.weights is None:
            expected, size, error = slope, np.abs(slope).max(initial=0), error.max(initial=0)
        else:
            weights = np.abs(claim.weights)
            expected, size = (np.conj(claim.weights) * slope).real.sum(), (weights * np.abs(slope)).sum()
            error, natural = (weights * error).sum(), natural * weights.sum()
        negligible = _TERM_ULPS * self.precision.eps * natural
        allowed = tolerance(self.precision) * (size + _finite(claim.size)) + _SAFETY * error + negligible
        sure = _SAFETY * error <= _DECISIVE * max(size, 1e-3 * natural) and size < self.precision.max**0.5
        return Ruling(
            *(np.broadcast_to(each, np.shape(expected)) for each in (expected, allowed, negligible, False, sure))
        )

    def accepts_quickly(self, claim: Claim) -> bool:
        """Say whether a single one-sided difference shows the claim to be right, as it does for nearly every claim."""
        key = (*_key(claim.direction, claim.order), "quick")
        if key not in self._known:
            self._known[key] = one_side(
                self.function, self.point, self._base, claim.direction, claim.order, [COARSE_STEP]
            )
        ruling = self._ruling(claim, *self._known[key])
        return bool(ruling.decided.all() and not ruling.rejects(claim.value).any())

    def _neighbours(self, distance: float) -> Iterator[Point]:
        for turn in (0, 1):
            yield [
                x + distance * (np.abs(x).max(initial=0) or 1) * np.resize(np.roll(_NOISE, 97 * turn + x.size), x.shape)
                if d is not None
                else x
                for x, d in zip(self.point, self._lines[0], strict=True)
            ]

    def rule(self, claim: Claim, at_tie: bool = False) -> Ruling:
        """Work out which values of the claim are right. Nothing is decided if the reference has a kink on the claim's
        own line. At a tie, the neighbours lie farther off than the differences reach, so that they show the slopes of
        the pieces that meet there."""
        found = self._along(claim.direction, claim.order)
        ruling = self._ruling(claim, (found.left + found.right) / 2, found.error)
        if self._differ(*found, self._natural(claim.direction, claim.order)):
            return ruling._replace(decided=np.zeros_like(ruling.decided))
        if not ruling.rejects(claim.value).any():
            return ruling
        spread: Any = 0
        for nearby in self._neighbours(_PAST_A_TIE if at_tie else _NEIGHBOUR):
            base = self.function(nearby)
            if base.shape != self._base.shape:
                return ruling._replace(decided=np.zeros_like(ruling.decided))
            there = self._ruling(
                claim, *one_side(self.function, nearby, base, claim.direction, claim.order, [COARSE_STEP])
            )
            spread = np.maximum(spread, np.abs(there.expected - ruling.expected).max(initial=0))
        factor = _CONDITION_FACTOR * (1 if at_tie else sum(x.size for x in self.point) ** 0.5)
        # Where conditioning leaves no digit, a NaN is as good as any answer.
        has_digits = factor * spread <= np.abs(ruling.expected).max(initial=0) + 8 * ruling.allowed.max(initial=0)
        return ruling._replace(allowed=ruling.allowed + factor * spread, decided=ruling.decided & has_digits)
