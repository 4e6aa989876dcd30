"""Judges a library's derivative by numerical derivatives of the reference.

A line is the set of inputs `point + step * direction`. A gradient, a tangent and a second derivative each make a claim:
a value for the reference's derivative along some line. Testing claims needs no Jacobian, suits operands that must stay
symmetric or normalised, and is the same for real and complex numbers.

A kink is a point where the left and right slopes differ. A neighbour is the point moved slightly, to measure the
derivative's conditioning. `term_size` estimates the terms that may cancel in a derivative, and is the scale of absolute
tolerances. `floor` is `AccuracySpec.floor`.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations, product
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

_PAST_A_TIE = 2.0**-11  # the neighbours' distance where operand elements are equal, as in a tied maximum
_CONDITION_FACTOR = 8  # a derivative may be off by this many times its change at the neighbours
# A finite difference's estimated error is multiplied by this.
_SAFETY = 4
# A finite difference decides nothing if its error exceeds this share of max(|derivative|, _MIN_SLOPE * term_size).
_MAX_UNCERTAINTY = 0.02
_MIN_SLOPE = 1e-3
_KINK_JUMP = 1e-7  # two slopes count as different only if they are this far apart, relatively, beyond their errors
_JOINT_KINK_JUMP = 0.25  # the same, for the slopes on the several sides of a tie
_MAX_TIED = 3  # operands, of which every order is tried
_TERM_ULPS = 64  # of the terms that may cancel in a derivative
_NOISE = np.random.default_rng(2).uniform(-1, 1, 1021)


def tolerance(precision: Precision) -> float:
    """Return the relative tolerance: half the digits, as a derivative takes several times its function's arithmetic."""
    return 0.05 if precision.is_half else 2e-3 if precision.eps > 1e-10 else 1e-6  # half, single or double precision


def _neighbour_distance(precision: Precision) -> float:
    """Return a relative distance of two ULP, but no less than in float32, since differences cannot resolve that."""
    return 2 * max(precision.eps, precision_of("float32").eps)


class Claim(NamedTuple):
    """A library's derivative `value` of the given `order` along `direction`. Without `weights` it is that of each
    output element. With them it is that of Re(conj(weights) * output), summed unless the function is elementwise.
    `size` is the sum of the magnitudes of the terms that were added up to give `value`."""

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


def _has_kink(found: Slopes, term_size: Any) -> Any:
    """Find where the left and right slopes differ by more than their errors explain."""
    size = np.abs(found.left) + np.abs(found.right)
    return np.abs(found.left - found.right) > 2 * _SAFETY * found.error + _KINK_JUMP * size + 1e-12 * term_size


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
                    x + side * _neighbour_distance(self.precision) * np.where(x == 0, 1, np.abs(x)) if side else x
                    for x, side in zip(point, corner, strict=True)
                ]
                for corner in product(*sides)
            ]
            joined = [np.concatenate(each) for each in zip(*corners, strict=True)]
            tiled = [d if d is None else np.tile(d, len(corners)) for d in direction]
            found = pointwise_slopes(self.function, joined, tiled, claim.order, self._floor)
            here = self._along(claim.direction, claim.order)
            # A neighbour's slope that is within its own error of the slope here is replaced by the slope here.
            middle = np.tile((here.left + here.right)[where] / 2, len(corners))
            same = np.abs(found.right - middle) <= _SAFETY * found.error
            slope = np.where(np.isfinite(found.error), np.where(same, middle, found.right), np.nan)
            self._nearby[key] = slope.reshape(len(corners), -1)
        return self._nearby[key]

    def _is_at_joint_kink(self, claim: Claim, where: np.ndarray) -> np.ndarray:
        """Find, among the points at `where`, those at which operands tie, and the slope depends on how the tie is
        broken. A clamp with equal limits is flat along its input, and yet has subgradients up to 1 there."""
        point, direction = [x[where] for x in self.point], [d if d is None else d[where] for d in claim.direction]
        real = [at for at, x in enumerate(point) if x.dtype.kind == "f"][:_MAX_TIED]
        is_tied = np.any([point[a] == point[b] for a, b in combinations(real, 2)] or [np.zeros(len(point[0]), bool)], 0)
        if not is_tied.any():
            return np.asarray(is_tied)
        found = []
        for order in permutations(real):
            steps = {
                at: _PAST_A_TIE * place * np.where(point[at] == 0, 1, np.abs(point[at]))
                for place, at in enumerate(order)
            }
            apart = [x + steps.get(at, 0) for at, x in enumerate(point)]
            found.append(pointwise_slopes(self.function, apart, direction, claim.order, self._floor).right)
        spread = np.fmax.reduce(np.abs(np.array(found) - found[0]))
        return np.asarray(is_tied & (spread > _JOINT_KINK_JUMP * np.maximum(np.fmax.reduce(np.abs(found)), _MIN_SLOPE)))

    def rule(self, claim: Claim, judged: np.ndarray) -> Ruling:
        """Work out which values of the claim are right, at the `judged` elements."""
        found = self._along(claim.direction, claim.order)
        weight = 1 if claim.weights is None else np.abs(claim.weights)

        def weighted(slope: np.ndarray, where: Any = ...) -> np.ndarray:
            return slope if claim.weights is None else (np.conj(claim.weights[where]) * slope).real

        moving = [np.abs(x) for x, d in zip(self.point, claim.direction, strict=True) if d is not None]
        operand_size = np.max(moving, 0, initial=1)
        term_size = (np.abs(self._base) + self._floor) / operand_size**claim.order
        left, right = weighted(found.left), weighted(found.right)
        size = weight * np.maximum(np.abs(found.left), np.abs(found.right))
        error = _SAFETY * weight * found.error
        kink = _has_kink(found, term_size)
        decided = judged & (error <= _MAX_UNCERTAINTY * np.maximum(size, _MIN_SLOPE * weight * term_size))
        decided &= size < self.precision.max / 4
        if claim.order == 2:  # decided only where the first derivative is smooth and accurately known
            first = self._along(claim.direction, 1)
            decided &= ~kink & ~_has_kink(first, term_size) & (first.error <= 1e-4 * (np.abs(first.right) + term_size))
        allowed = tolerance(self.precision) * (size + _finite(claim.size)) + error + np.abs(left - right) / 2
        allowed += self.precision.tiny / self.precision.eps  # subnormal terms may be flushed
        negligible = _TERM_ULPS * self.precision.eps * weight * term_size
        ruling = Ruling((left + right) / 2, allowed, negligible, kink, decided)
        if (off := ruling.rejects(claim.value)).any():
            spread = np.abs(weighted(self._neighbours(claim, off), off) - ruling.expected[off]).max(0)
            # At a kink the neighbours' slopes are the subgradients themselves. Elsewhere they show the conditioning.
            beyond = np.maximum(spread - np.abs(left - right)[off] / 2, 0)
            allowed[off] += np.where(kink[off], beyond, _CONDITION_FACTOR * spread)
            # If the slope changes much between neighbours, a kink or a pole is within rounding: decide nothing.
            decided[off] &= kink[off] | (spread <= _MAX_UNCERTAINTY * np.maximum(size, weight * term_size)[off] + 1e-5)
            decided[off] &= kink[off] | ~self._is_at_joint_kink(claim, off)
        return ruling._replace(decided=decided & np.isfinite(allowed) & (~kink | np.isfinite(claim.value)))


class Whole:
    """The derivatives of any function at one point. `lines` are random directions that keep the input valid."""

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

    def _term_size(self, direction: Direction, order: int) -> float:
        """Estimate the size of a derivative's terms, from the function's value and the direction's length."""
        reach = max(np.abs(d).max(initial=0) for d in direction if d is not None)
        return float(np.abs(self._base).max(initial=0) + self._floor + reach**order)

    def _is_sure(self, found: Slopes, term_size: float) -> bool:
        """Say whether the finite differences are accurate enough to decide anything."""
        size = np.maximum(np.abs(found.left), np.abs(found.right)).max(initial=0)
        return bool(_SAFETY * found.error.max(initial=0) <= _MAX_UNCERTAINTY * max(size, _MIN_SLOPE * term_size))

    def _differ(self, first: np.ndarray, second: np.ndarray, error: np.ndarray, term_size: float) -> bool:
        size = max(np.abs(first).max(initial=0), np.abs(second).max(initial=0))
        return bool((np.abs(first - second) > 2 * _SAFETY * error + _KINK_JUMP * size + 1e-11 * term_size).any())

    @property
    def is_continuous(self) -> bool:
        """Say whether there is a derivative from each side, on every line."""
        return all(self._is_sure(self._along(line, 1), self._term_size(line, 1)) for line in self._lines)

    @property
    def is_flat(self) -> bool:
        """Say whether the function stays the same along the first line."""
        return not self._along(self._lines[0], 1).right.any()

    def is_smooth(self, order: int) -> bool:
        """Say whether both sides agree on every line and slopes add up, which they do not at a median's ties."""
        for line, degree in product(self._lines, range(1, order + 1)):
            found, term_size = self._along(line, degree), self._term_size(line, degree)
            if not self._is_sure(found, term_size) or self._differ(*found, term_size):
                return False
        return all(self._adds_up(*parts) for parts in self._splits())

    def _splits(self) -> Iterator[tuple[Direction, Direction]]:
        """Yield pairs of directions whose slopes must add up: two lines, then each line's elements in two sets."""
        yield self._lines[0], self._lines[1]
        for run, line in enumerate(self._lines, 1):
            chosen = [d if d is None else d * np.resize([1] * run + [0] * run, d.shape) for d in line]
            yield chosen, [d if d is None else d - part for d, part in zip(line, chosen, strict=True)]

    def _adds_up(self, first: Direction, second: Direction) -> bool:
        """Say whether slope(first + second) = slope(first) + slope(second), as it is for a differentiable function."""
        joint = [a if a is None or b is None else a + b for a, b in zip(first, second, strict=True)]
        one, other, both = (self._along(each, 1) for each in (first, second, joint))
        error = one.error + other.error + both.error
        return not self._differ(both.right, one.right + other.right, error, self._term_size(joint, 1))

    def _ruling(self, claim: Claim, slope: np.ndarray, error: np.ndarray) -> Ruling:
        """Make the ruling for a claim from the reference's `slope` and its `error`. It leaves out conditioning."""
        term_size = self._term_size(claim.direction, claim.order)
        if claim.weights is None:
            expected, size, error = slope, np.abs(slope).max(initial=0), error.max(initial=0)
        else:
            weights = np.abs(claim.weights)
            expected, size = (np.conj(claim.weights) * slope).real.sum(), (weights * np.abs(slope)).sum()
            error, term_size = (weights * error).sum(), term_size * weights.sum()
        negligible = _TERM_ULPS * self.precision.eps * term_size
        allowed = tolerance(self.precision) * (size + _finite(claim.size)) + _SAFETY * error + negligible
        sure = (
            _SAFETY * error <= _MAX_UNCERTAINTY * max(size, _MIN_SLOPE * term_size) and size < self.precision.max**0.5
        )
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
        """Work out which values of the claim are right, allowing for conditioning. Nothing is decided if the reference
        has a kink on the claim's own line. With `at_tie`, the neighbours lie beyond the finite differences' steps, so
        that they show the slopes of the smooth pieces that meet at the tie."""
        found = self._along(claim.direction, claim.order)
        ruling = self._ruling(claim, (found.left + found.right) / 2, found.error)
        if self._differ(*found, self._term_size(claim.direction, claim.order)):
            return ruling._replace(decided=np.zeros_like(ruling.decided))
        if not ruling.rejects(claim.value).any():
            return ruling
        spread: Any = 0
        for nearby in self._neighbours(max(_PAST_A_TIE if at_tie else 0, _neighbour_distance(self.precision))):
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
