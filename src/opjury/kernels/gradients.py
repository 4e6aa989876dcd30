"""Judges a kernel's gradients: by the reference's own where it has them, and else by finite differences of it.

The reference's own come first, since they may be meant to differ from the derivative, as a straight-through one does.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from opjury.kernels.contract import Contract
from opjury.kernels.example import KernelExample
from opjury.kernels.excuses import REFERENCE_MARGIN
from opjury.kernels.faults import AnswerPair, Backward, Fault
from opjury.kernels.inputs import KernelInput, laid_out
from opjury.kernels.references import KernelReference, NoAnswer, in_double
from opjury.kernels.remote import RemoteKernel, Reply
from opjury.oracles import dtypes
from opjury.oracles.accuracy import Answer
from opjury.oracles.derivatives import tolerance
from opjury.oracles.differences import COARSE_STEP, Direction, Point, one_side, slopes
from opjury.oracles.expectation import largest_finite
from opjury.oracles.failures import ORDINARY_HIGH, ORDINARY_LOW

# By custom these arguments are constants, for which a backward pass returns nothing.
_CONSTANTS = re.compile(r"(?:^|_)(cos|sin|freqs?|mask|targets?|labels?|y_true)(?:$|_|\[)", re.IGNORECASE)
_ON_PURPOSE = ("AssertionError", "NotImplementedError", "ValueError", "NoGradient")
_NEIGHBOURS, _NEIGHBOUR_ULPS = 8, 8
_SAMPLED, _SAMPLED_IF_LONG, _LONG = 24, 6, 1024  # elements of an operand that get finite differences
_LONGEST_LINE = 4  # as an exponent of two
# Large terms within a formula make more noise than a difference can tell, so lines of several lengths must agree.
_LINE_FACTORS = (1, 0.375, 5)
_DIFFERENCES_MARGIN = 3  # by which a gradient must miss a finite difference, in units of what is allowed
# Along an axis of one or two elements a normalisation's gradient is about 0, but its terms are about 1 / sqrt(eps).
_DEGENERATE_TERMS = 100
# Gives the right gradient in one operand at a point. It is NaN where that is not known.
_Expected = Callable[[Point], np.ndarray]


class _Claim(NamedTuple):
    """The kernel's gradient number `order`, at an input whose tensors are `point` in float64."""

    input: KernelInput
    backward: Backward
    order: int
    point: Point
    actual: np.ndarray
    precision: dtypes.Precision


class GradientJudge:
    """`judged` counts inputs. `absent` says why there are no gradients, and `unjudged` names operands without one."""

    def __init__(
        self, remote: RemoteKernel, reference: KernelReference, example: KernelExample, contract: Contract
    ) -> None:
        self._remote, self._reference, self._example, self._contract = remote, reference, example, contract
        self.judged = self.refused = 0
        self.absent = "" if contract.differentiated else "none was asked for, or no tensor is floating"
        self.unjudged: set[str] = set()
        self._has_worked = False

    def _backward(self, input: KernelInput, answer: Answer) -> Backward | None:
        output = next((at for at, each in enumerate(answer.dtypes) if each in dtypes.FLOATS), None)
        if output is None:
            self.absent = "it has no floating result"
            return None
        shape, rng = answer.arrays[output].shape, np.random.default_rng(0)
        w = np.asarray(rng.integers(1, 5, shape) * rng.choice([-0.5, 0.5], shape))
        if w.size > _LONG // 16:  # a period keeps the failure's message short
            w = np.resize(w.ravel()[:13], shape)
        if input.cotangent_layout == "expanded" and shape:
            w = np.repeat(w[:1], len(w), 0)
        cotangent = laid_out(w.astype(answer.dtypes[output]), input.cotangent_layout)
        return Backward(output, self._contract.differentiated, cotangent)

    def examine(self, input: KernelInput, answer: Answer, dtype: str) -> None:
        """Judge the gradients at an input on which the kernel's `answer` is right."""
        if self.absent or (backward := self._backward(input, answer)) is None:
            return
        fault = partial(Fault, input, backward=backward)
        reply = self._remote.kernel_gradient(input, backward.output, backward.positions, backward.cotangent)
        if "refusal" in reply:
            if self._is_defect(input, reply):
                raise fault("gradient", f"cannot be differentiated: {reply['refusal']}", log=reply["traceback"])
            self.refused += 1
            self.absent = "" if self._has_worked else reply["refusal"].removeprefix("NoGradient: ")
            return
        self._has_worked = True
        for stray in reply["strays"]:
            raise fault("memory", f"is missing a mask in its backward pass: {stray}")
        for at in sorted(set(reply["written"]) - set(self._contract.writable)):
            written = "the incoming gradient" if at < 0 else f"its input `{self._example.operands[at].name}`"
            before = backward.cotangent.array() if at < 0 else input.arrays[at]
            raise fault("write", f"writes to {written} in its backward pass", AnswerPair(at, before, before, 0, 0))
        precision = dtypes.working_precision(dtype, answer.dtypes[backward.output])
        assert precision is not None
        # Near the end of the range, a backward pass may rightly overflow.
        if float(largest_finite(answer.arrays[backward.output])) < precision.max**0.5:
            self._compare(input, backward, reply, precision)

    def _is_defect(self, input: KernelInput, reply: Reply) -> bool:
        """Tell a backward pass that is broken from one that does not exist, or that refuses on purpose."""
        if reply["is_malformed"]:
            return True
        if not self._has_worked:
            return bool(self._contract.is_gradient_demanded)
        return input.dtype == self._example.dtype and not reply["refusal"].startswith(_ON_PURPOSE)

    def _compare(self, input: KernelInput, backward: Backward, reply: Reply, precision: dtypes.Precision) -> None:
        point = list(map(in_double, input.arrays))

        def by_rules(order: int, point: Point) -> np.ndarray:
            found = self._reference.gradients(input, point, backward)
            return np.asarray(np.nan if found is None or found[order] is None else found[order])

        known = self._reference.gradients(input, point, backward)
        names = [*(self._example.operands[at].name for at in backward.positions), *self._remote.weights]
        is_judged = False
        for order, (name, tensor) in enumerate(zip(names, reply["gradients"], strict=True)):
            at = backward.positions[order] if order < len(backward.positions) else None  # a weight has no position
            actual = np.zeros(()) if tensor is None else in_double(tensor.array())
            if tensor is not None and at is not None and actual.shape != point[at].shape:
                what = f"gives `{name}` a gradient of the shape {actual.shape}, and not {point[at].shape}"
                raise Fault(input, "gradient", what, backward=backward)
            claim = _Claim(input, backward, order, point, actual, precision)
            is_owed = actual.any() or self._must_have(at, name, reply, tensor is None)
            if is_owed and known is not None and (expected := known[order]) is not None:
                difference = self._difference(claim, expected, partial(by_rules, order), has_narrow=True)
            elif is_owed and known is None and at is not None and self._reference.has_double:
                difference = self._by_differences(claim, at)
            else:
                self.unjudged |= set() if self.judged else {name}
                continue
            is_judged = True
            if difference:
                what = f"has a wrong gradient in `{name}`"
                if not actual.any():
                    what = f"has no gradient in `{name}` (if that is on purpose, name the others in `gradients=`)"
                raise Fault(input, "gradient", what, difference, backward, is_absent=tensor is None)
        self.judged += is_judged

    def _by_differences(self, claim: _Claim, position: int) -> AnswerPair | None:
        x, estimate = claim.point[position], _Differences(self._reference, claim.input, claim.backward, position)
        actual = np.broadcast_to(claim.actual, x.shape)
        expected = estimate.quickly(claim.point, _sample(x, actual))
        allowed = self._allowed(claim, expected)
        wide = _DIFFERENCES_MARGIN * allowed
        surely = partial(estimate.surely, elements=_worst(actual, expected, wide), allowed=allowed)
        sure = surely(claim.point)
        return self._difference(claim, np.where(np.abs(actual - sure) <= wide, np.nan, sure), surely, has_narrow=False)

    def _judged_elements(self, claim: _Claim, expected: np.ndarray) -> np.ndarray:
        """Mark where a gradient is held to the right one, which is far from overflow there."""
        numbers, is_finite = self._numbers(claim.point), np.isfinite(claim.actual)
        judged = np.isfinite(expected) & (largest_finite(expected) < claim.precision.max**0.5)
        if any((each == 0).any() for each in numbers):
            # Zero is the kink of abs and max, whose subgradients need not add up to the derivative of a formula.
            judged = judged & ~is_finite & all(each.any() for each in numbers)
        if claim.precision.is_half:  # the libraries' own backward passes overflow it, and take long sums in it
            is_ordinary = all(ORDINARY_LOW < np.abs(each).mean() < ORDINARY_HIGH for each in numbers)
            judged = judged & (is_finite | is_ordinary) & (claim.input.size < _LONG)
        return np.asarray(judged)

    def _difference(
        self, claim: _Claim, expected: np.ndarray, evaluate: _Expected, has_narrow: bool
    ) -> AnswerPair | None:
        """Compare a gradient with the right one. The costlier allowances are worked out only if it seems wrong.

        With `has_narrow`, `evaluate` gives the reference's gradient in the kernel's precision for an empty point."""
        actual = np.broadcast_to(claim.actual, expected.shape)
        error = np.nan_to_num(np.abs(actual - expected), nan=np.inf, posinf=np.inf)
        judged, allowed = self._judged_elements(claim, expected), self._allowed(claim, expected)
        if (judged & (error > allowed)).any():
            allowed = allowed + _spread(evaluate, claim, expected)
        if has_narrow and (judged & (error > allowed)).any() and (narrow := evaluate(())).shape == expected.shape:
            judged, allowed = (
                judged & np.isfinite(narrow),
                allowed + REFERENCE_MARGIN * largest_finite(narrow - expected),
            )
        if not (off := judged & (error > allowed)).any():
            return None
        element = int(np.where(off, error, -1).argmax())
        return AnswerPair(claim.order, actual, expected, element, float(np.asarray(allowed).flat[element]))

    def _numbers(self, point: Point) -> list[np.ndarray]:
        return [point[at] for at in self._contract.differentiated]

    def _must_have(self, at: int | None, name: str, reply: Reply, is_none: bool) -> bool:
        """Say whether a gradient that is None or all zeros is held to the reference's."""
        if at in self._contract.needs_gradient:
            return True
        is_constant = bool(_CONSTANTS.search(name) or (at is not None and self._contract.needs_gradient))
        return not is_constant and (reply["is_complete"] or not is_none)

    def _allowed(self, claim: _Claim, expected: np.ndarray) -> np.ndarray:
        """Allow half the digits of each element, a share of that of the largest, and rounding in terms that cancel."""
        input, backward, precision = claim.input, claim.backward, claim.precision
        sizes = (max(1, float(np.abs(each).mean())) for each in self._numbers(claim.point))
        first, second, *_ = *sorted(sizes, reverse=True), 1
        summed = max(1, max(math.prod(backward.cotangent.shape), input.size) / expected.size)
        is_degenerate = any(new <= 2 and new != old for old, new in input.lengths.items())
        terms = first * second * summed**0.5 * (_DEGENERATE_TERMS if is_degenerate and not precision.is_half else 1)
        relative = tolerance(precision) * (np.nan_to_num(np.abs(expected)) + largest_finite(expected) / 8)
        return np.asarray(relative + precision.ulps * precision.eps * terms)


def _spread(evaluate: _Expected, claim: _Claim, expected: np.ndarray) -> float:
    """Return a multiple of the most that the right gradient changes when the input is rounded a few times."""
    rng, spread = np.random.default_rng(0), 0.0
    step = (_NEIGHBOUR_ULPS // 4 if claim.precision.is_half else _NEIGHBOUR_ULPS) * claim.precision.eps
    for _ in range(_NEIGHBOURS):
        nearby = [x * (1 + step * rng.uniform(-1, 1, x.shape)) if x.dtype.kind == "f" else x for x in claim.point]
        spread = max(spread, largest_finite(evaluate(list(map(np.asarray, nearby))) - expected))
    return REFERENCE_MARGIN * spread


def _sample(x: np.ndarray, gradient: np.ndarray) -> list[int]:
    """Choose the elements of an operand that get finite differences: the ends, the extremes, and some at random."""
    odd = np.nan_to_num(np.abs(gradient), nan=np.inf).argmax()
    chosen = [odd, x.size - 1, 0, x.argmax(), x.argmin(), *np.random.default_rng(0).permutation(x.size)[:_SAMPLED]]
    return list(dict.fromkeys(map(int, chosen)))[: _SAMPLED if x.size < _LONG else _SAMPLED_IF_LONG]


def _worst(actual: np.ndarray, expected: np.ndarray, allowed: np.ndarray) -> list[int]:
    """List a few of the elements at which a gradient seems wrong, the worst first."""
    margins = np.where(np.isnan(expected), 0, np.nan_to_num(np.abs(actual - expected) / allowed, nan=np.inf)).ravel()
    return [int(each) for each in np.argsort(-margins)[:3] if margins[each] > 1]


class _Differences:
    """Finite differences of the reference, for some elements of one operand. The other elements get NaN."""

    def __init__(self, reference: KernelReference, input: KernelInput, backward: Backward, position: int) -> None:
        self._reference, self._input, self._output, self._position = reference, input, backward.output, position
        self._w = in_double(backward.cotangent.array()).ravel()

    def _function(self, point: Point) -> np.ndarray:
        try:
            values = self._reference.wide(self._input, list(map(np.asarray, point)))[self._output].ravel()
        except (NoAnswer, IndexError):
            return np.full(self._w.shape, np.nan)
        return values.astype("float64") if values.shape == self._w.shape else np.full(self._w.shape, np.nan)

    def _lines(self, point: Point, elements: Sequence[int]) -> Iterator[tuple[int, float, Direction]]:
        """Yield each element with the line that moves it alone. The line's length is a power of two near the element's
        size, so that steps are exact and stay clear of a pole at zero. It is limited, or they could pass a period."""
        x = point[self._position]
        for element in elements:
            line, size = np.zeros_like(x), abs(x.flat[element]) or 1
            line.flat[element] = length = 2.0 ** min(np.rint(np.log2(size)), _LONGEST_LINE)
            yield element, length, [line if at == self._position else None for at in range(len(point))]

    def quickly(self, point: Point, elements: Sequence[int]) -> np.ndarray:
        """Take one difference from one side, which is enough to show that a gradient is right."""
        found, base = np.full(point[self._position].shape, np.nan), self._function(point)
        for element, length, line in self._lines(point, elements):
            found.flat[element] = self._w @ one_side(self._function, point, base, line, 1, [COARSE_STEP])[0] / length
        return found

    def surely(self, point: Point, elements: Sequence[int], allowed: np.ndarray) -> np.ndarray:
        """Take several from both sides. The result is NaN at a kink, and where their error is not well within what is
        `allowed` to the kernel."""
        found = np.full(point[self._position].shape, np.nan)
        base = self._function(point) if elements else found
        for element, length, line in self._lines(point, elements):
            lines = ([each if each is None else factor * each for each in line] for factor in _LINE_FACTORS)
            sides = [slopes(self._function, point, base, each, 1) for each in lines]
            estimates = [self._w @ x.right / (factor * length) for x, factor in zip(sides, _LINE_FACTORS, strict=True)]
            left, right, error = sides[0]
            doubt = np.abs(self._w) @ (np.abs(left - right) + 4 * error) / length
            is_sure = doubt + 2 * np.ptp(estimates) <= allowed.flat[element] / 2
            found.flat[element] = estimates[0] if is_sure else np.nan
        return found
