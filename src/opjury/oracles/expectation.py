"""The right answer to one input, which of its elements are decided, and how far from it an answer may fall.

The reference is the operation in NumPy or SciPy, on operands widened to a higher precision. A neighbour is the input
moved by about one rounding error (a relative step of `eps`), and `spread` is how far that moves the reference.
`tolerance.py` accepts an element if |answer - reference| <= rounding + conditioning, where, in the usual case,

    rounding     = (ulps * eps + the error of summing) * max(|reference|, spec.floor)
    conditioning = sensitivity + TERM_ULPS * eps * the largest term that may cancel
    sensitivity  = CONDITION_FACTOR * sqrt(length of the longest sum) * spread, or less if elementwise

`spec` is the operation's `AccuracySpec`, whose fields `accuracy.py` defines. `output` indexes the reference's outputs.
"""

import warnings
from functools import cached_property, reduce
from itertools import count
from typing import Any

import numpy as np

from opjury.calls.model import dtype_name
from opjury.oracles import dtypes
from opjury.oracles.accuracy import AccuracySpec, Inputs, apply
from opjury.oracles.dtypes import Precision
from opjury.oracles.exact import evaluate_exactly
from opjury.oracles.failures import trigger_of, triggers
from opjury.oracles.probes import remembered

# An answer may be off by this many times `spread`.
CONDITION_FACTOR = 16
HALF_CONDITION_FACTOR = 4
# An elementwise answer is allowed at least this many times `spread`, even where `_largest_change` finds less.
MIN_CONDITION_FACTOR = 2
TERM_ULPS = 4  # of the largest term that may cancel
# Half precision may be summed in its own dtype up to this length; past it, float32 is the norm.
MAX_HALF_SUM = 64
SCREEN_NEIGHBOURS = 4  # tried on every input that needs its conditioning
CONFIRM_NEIGHBOURS = 24  # tried before a finding is made
_LONG = 2048  # elements from which a result is first compared with `bounds`
_POLE_STEP = 1e-9  # the relative step at which `near_finite` looks beside an input
# Below this, floats are so coarse that any input is treated as a negative integer, where gamma and others have poles.
_INTEGERS_BELOW = -(2.0**22)
_HUGE = np.float64(1e100)  # a few multiplications away from the end of float64
_FLOAT32_EPS = dtypes.precision("float32").eps
# What a reference raises on an input with no answer, such as the maximum of nothing or a singular system.
_NO_ANSWER = (ArithmeticError, ValueError, IndexError)
# Steps of either sign for neighbours. Each neighbour and operand reads them from its own offset.
_NOISE = np.random.default_rng(0).uniform(0.5, 1, 4099) * np.random.default_rng(1).choice([-1, 1], 4099)
# `np.errstate` does not reach these, which NumPy issues for the mean of nothing and the like.
warnings.filterwarnings("ignore", "(Mean of empty|All-NaN|Degrees of freedom)", RuntimeWarning)


def _noise(shape: tuple[int, ...], size: int, offset: int) -> np.ndarray:
    if offset + size <= len(_NOISE):
        return _NOISE[offset : offset + size].reshape(shape)
    return _NOISE.take(np.arange(offset, offset + size), mode="wrap").reshape(shape)


def largest_finite(values: np.ndarray) -> Any:
    """Return the largest finite magnitude, or 0 if there is none."""
    magnitudes = np.abs(values)
    largest = np.maximum.reduce(magnitudes, None, initial=0)
    return largest if largest < np.inf else magnitudes.max(initial=0, where=np.isfinite(magnitudes))


def _as_double(array: np.ndarray) -> np.ndarray:
    """Narrow real or complex long double to double precision, and leave other dtypes alone."""
    return array.astype({"g": "float64", "G": "complex128"}.get(array.dtype.char, array.dtype), copy=False)


class Expectation:
    """The reference's answer to one input, and the tolerances around it.

    `values` are the reference's outputs, or None where there is no reference or it has no answer. With `confirm`,
    mpmath checks them and more neighbours are tried. `wide` are the widened arguments, and `basis` names the source of
    `values` for a finding. Callers silence NumPy's floating-point warnings: overflow and NaN are the subject here.
    """

    def __init__(self, spec: AccuracySpec, inputs: Inputs, confirm: bool = False) -> None:
        self.spec, self.inputs, self.confirm = spec, inputs, confirm
        self.wide = inputs.mapped(self._widen)
        self.operands = list(inputs.arrays(self.wide))
        self.basis = "the API's own plain call" if spec.is_own_reference else "a NumPy reference"
        self.has_extra_precision = self._takes_long_double = True
        self.unconfirmed: Any = False  # where mpmath was asked and gave no value: a mask, or one bool for all elements
        self.memory: dict[tuple[Any, ...], Any] = {}  # caches what depends only on this input; see `probes.remembered`
        self.values = self._evaluate(self.wide) if spec.reference else None
        if self.values is not None:
            if confirm and spec.exact:
                self._confirm(self.values)
            if spec.special_values and inputs.dtype in dtypes.FLOATS:
                self._apply_special_values(self.values)

    def _widen(self, array: np.ndarray) -> np.ndarray:
        name = dtype_name(array.dtype)
        return array.astype(dtypes.wider(name)) if self.spec.widen or name in dtypes.INEXACT else array

    def _evaluate(self, args: dict[str, Any]) -> list[np.ndarray] | None:
        """Evaluate the reference, or return None if it has no answer. If it refuses long double, switch to float64 for
        this and all later calls, and record that in `basis` and `has_extra_precision`."""
        assert self.spec.reference is not None
        try:
            try:
                result = apply(
                    self.spec.reference, args if self._takes_long_double else self.inputs.mapped(_as_double, args)
                )
            except TypeError:  # most of SciPy, and LAPACK, have no long double
                result = apply(self.spec.reference, self.inputs.mapped(_as_double, args))
                self.has_extra_precision = self._takes_long_double = False
                self.basis = "a SciPy or NumPy reference in float64"
        except _NO_ANSWER:
            return None
        outputs = [np.asarray(each) for each in (result if isinstance(result, list | tuple) else [result])]
        return [each if each.dtype.kind in "fc" else each.astype("longdouble") for each in outputs]

    def at(self, args: dict[str, Any]) -> list[np.ndarray] | None:
        """Evaluate the reference on other arguments, whose floating operands are wide already."""
        return self._evaluate(self.inputs.mapped(lambda x: x if x.dtype.kind in "fc" else self._widen(x), args))

    @remembered
    def computed_in(self, dtype: str) -> list[np.ndarray] | None:
        """Evaluate the reference on operands of a narrow dtype, so that it overflows or wraps as a library may."""
        if self.spec.reference is None:
            return None
        args = self.inputs.mapped(lambda x: x.astype(dtype) if dtype_name(x.dtype) == self.inputs.dtype else x)
        try:
            result = apply(self.spec.reference, args)
        except (*_NO_ANSWER, TypeError):  # LAPACK has no float16, and much of NumPy no integers
            return None
        return [np.asarray(each) for each in (result if isinstance(result, list | tuple) else [result])] or None

    @remembered
    def narrowed(self, positions: bytes) -> "Expectation":
        """Return the expectation for some elements of an elementwise input. `positions` are indices, as bytes."""
        index = np.frombuffer(positions, "intp")
        args = {name: each[index] if isinstance(each, np.ndarray) else each for name, each in self.inputs.args.items()}
        return Expectation(self.spec, self.inputs._replace(args=args), self.confirm)

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """Return `(low, high, is_nan)` for a long vector of real elementwise results, and None for any other result.

        Between `low` and `high`, which lie a little inside `rounding`, an element is surely right. They are float32 or
        float64, which compare far more quickly than long double.
        """
        spec, values = self.spec, self.values
        if not (spec.elementwise and values and values[0].size >= _LONG) or self.confirm:
            return None
        is_one_real_output = self.inputs.dtype in dtypes.FLOATS and len(values) == 1 and values[0].dtype.kind == "f"
        shapes = {np.shape(each) for each in (values[0], *self.inputs.args.values())} - {()}
        if not is_one_real_output or spec.accuracy != "componentwise" or shapes != {(values[0].size,)}:
            return None
        precision, expected = dtypes.precision(self.inputs.dtype), values[0].astype("float64", copy=False)
        size = np.clip(np.abs(expected), max(spec.floor, precision.tiny), precision.max)
        size *= (precision.ulps - 2) * precision.eps
        dtype = "float64" if precision.eps < _FLOAT32_EPS else "float32"
        low, high = ((expected + side).astype(dtype, copy=False) for side in (-size, size))
        return low, high, np.isnan(expected)

    def _confirm(self, values: list[np.ndarray]) -> None:
        """Overwrite `values` in place with mpmath's, and mark in `unconfirmed` the elements for which it has none."""
        if not self.spec.elementwise and not all(np.isfinite(operand).all() for operand in self.operands):
            return
        exact = evaluate_exactly(self.spec, self.inputs, [each.dtype.kind != "c" for each in values])
        if exact is None:
            # SciPy's special functions have their own defects at the extremes, so without mpmath they decide nothing.
            self.unconfirmed = self.spec.elementwise and self._finite_input
            return
        self.unconfirmed = (
            np.isnan(exact[0]) & np.isfinite(values[0]) & self._finite_input if len(exact) == 1 else False
        )
        if not all(np.isnan(each).all() for each in exact):
            self.basis, self.has_extra_precision = "mpmath", True
        # Where NumPy makes a NaN of finite input, that input is outside the domain, even if mpmath has a value.
        values[:] = [np.where(np.isnan(e) | np.isnan(v), v, e) for e, v in zip(exact, values, strict=True)]

    def _apply_special_values(self, values: list[np.ndarray]) -> None:
        """Overwrite the reference wherever a standard fixes the result."""
        values[0] = values[0].copy()
        for point, result in self.spec.special_values.items():
            pairs = zip(self.inputs.arrays(), point, strict=True)  # not widened: every dtype holds these points
            here = reduce(np.logical_and, [np.isnan(x) if value != value else x == value for x, value in pairs])
            if here.any():
                np.copyto(values[0], result, where=here)
                self.basis = "C99 Annex F and IEEE 754" if here.all() else self.basis

    def touches(self, predicate: Any) -> Any:
        """Find the output elements whose input has an element for which `predicate` holds. This and the other "find"
        methods return a mask, or one NumPy bool for all elements. Here it is a mask if the operation is elementwise."""
        found: Any = np.False_
        for operand in self.operands:
            found = found | (predicate(operand) if self.spec.elementwise else predicate(operand).any())
        return found

    @cached_property
    def trigger(self) -> str:
        return trigger_of(self.operands)

    @cached_property
    def levels(self) -> Any:
        """Return the kind of input as an index in TRIGGERS: of each element if elementwise, else of the whole."""
        return triggers(self.operands, self.spec.elementwise)

    @cached_property
    def _finite_input(self) -> Any:
        return ~self.touches(lambda x: ~np.isfinite(x))

    def _may_have_overflowed(self, expected: np.ndarray) -> bool:
        """Tell whether an infinity may come from a step of a reference in float64, which then spoils other elements.
        A step overflows on large operands, on dividing by tiny ones, or on growing from ordinary ones."""
        if self.has_extra_precision or self.spec.elementwise or not np.isinf(expected).any():
            return False
        if self.trigger in ("infinity", "nan"):  # the input itself may explain the infinity
            return False
        if self.trigger == "large":
            return True
        has_tiny_operand = np.any(self.touches(lambda x: (x != 0) & (np.abs(x) < 1 / _HUGE)))
        return bool(has_tiny_operand or largest_finite(expected) > _HUGE)

    @remembered
    def undecided(self, output: int) -> Any:
        """Find the elements for which neither mathematics nor a standard says what the answer is."""
        assert self.values is not None
        spec, expected = self.spec, self.values[output]
        mask = np.False_ | self.unconfirmed
        if spec.defined is not None:
            mask = mask | ~np.asarray(apply(spec.defined, self.wide))
        if expected.dtype.kind == "c" or self.inputs.dtype in dtypes.COMPLEX:
            only_copies = spec.accuracy == "exact" and spec.nonfinite == "specified" and not spec.elementwise
            # Complex arithmetic on NaN and infinity is C99 Annex G, which is optional and which no library claims.
            return mask if only_copies else mask | ~self._finite_input | ~np.isfinite(expected)
        if self._may_have_overflowed(expected):
            return np.True_
        if spec.nonfinite == "specified":
            return mask
        if spec.nonfinite == "unspecified":
            return mask | ~self._finite_input | np.isnan(expected)
        reference_made_nan = np.isnan(expected) & (self.touches(np.isinf) | ~self.touches(np.isnan))
        if spec.elementwise:
            return mask | reference_made_nan
        # A rearranged formula may compute inf - inf in any element, so one such NaN leaves them all undecided.
        return mask | reference_made_nan | (reference_made_nan.any() & self.touches(np.isinf))

    @property
    def decides_everything(self) -> bool:
        return self.values is not None and not any(self.undecided(output).any() for output in range(len(self.values)))

    @cached_property
    def _step_scales(self) -> list[Any]:
        """Return, for each operand, the size that a neighbour's step is relative to, or 0 where it is not finite."""
        normwise = self.spec.accuracy == "normwise"
        return [np.where(np.isfinite(x), largest_finite(x) if normwise else x, 0) for x in self.operands]

    def _neighbour(self, eps: float, turn: int) -> dict[str, Any]:
        """Return the arguments with each floating operand moved by a relative step of about `eps`. `turn` numbers the
        neighbour, and so selects the steps' directions."""
        positions = count()

        def moved(array: np.ndarray) -> np.ndarray:
            position = next(positions)
            if array.dtype.kind not in "fc":
                return array
            if self.spec.elementwise:  # the bits of `turn` choose each operand's side
                step: Any = 1 if turn >> (position % 2) & 1 else -1
            else:
                step = _noise(array.shape, array.size, 613 * turn + 211 * position)
            if array.dtype.kind == "c":  # also crosses a branch cut, on which either side is right
                step = step * (1 + 1j)
            return np.asarray(array + self._step_scales[position] * (eps * step))

        return self.inputs.mapped(moved, self.wide)

    @remembered
    def near_finite(self, output: int) -> Any:
        """Find where the reference is finite beside the input, so that an infinity is a pole and no overflow."""
        at_zero = self.touches(lambda x: x == 0)  # a relative step cannot move zero, so a pole is assumed
        nearby = (self._evaluate(self._neighbour(_POLE_STEP, turn)) for turn in (0, 3))  # all operands down, all up
        finite = [np.isfinite(values[output]) for values in nearby if values is not None]
        negative_integer = self.touches(lambda x: x.real < _INTEGERS_BELOW)  # its neighbours may be poles too
        return self._finite_input & reduce(np.logical_or, finite, at_zero | negative_integer)

    @remembered
    def _nearby(self, eps: float, turn: int) -> list[np.ndarray] | None:
        return self._evaluate(self._neighbour(eps, turn))

    @remembered
    def spread(self, eps: float, most: int = CONFIRM_NEIGHBOURS) -> list[np.ndarray]:
        """Return, for each output, the largest |reference(neighbour) - reference(input)|. At most `most` neighbours are
        tried, and fewer give a lower bound."""
        assert self.values is not None
        turns = CONFIRM_NEIGHBOURS if self.confirm else SCREEN_NEIGHBOURS
        wanted = min(most, min(2 ** len(self.operands), 4) if self.spec.elementwise else turns)
        neighbours = [nearby for turn in range(wanted) if (nearby := self._nearby(eps, turn)) is not None]
        if len(neighbours) < wanted:  # the input is on the edge of having no answer
            return [np.full(each.shape, np.inf, each.real.dtype) for each in self.values]
        # A real neighbour with no finite value lies past the domain's edge, and is ignored. For complex input it means
        # that the result is extremely ill-conditioned, so the spread is infinite.
        if_not_finite = np.inf if self.inputs.dtype in dtypes.COMPLEX else 0
        spreads = []
        for output, here in enumerate(self.values):
            there = [each[output] for each in neighbours if output < len(each) and each[output].shape == here.shape]
            moved = np.abs(np.array(there or [here]) - here)
            spreads.append(np.maximum.reduce(np.where(np.isfinite(moved), moved, if_not_finite if there else 0)))
        return spreads

    @remembered
    def _largest_change(self, eps: float, ulps: int, output: int) -> np.ndarray:
        """Return the most that an elementwise reference changes for steps of 2, 4, ... `ulps` rounding errors.

        Beside a pole or the domain's edge, the linear estimate `ulps * spread` is far larger than this. The steps end
        when one side has no finite value, since a kernel that erred so much would return NaN for valid input.
        """
        assert self.values is not None
        here = self.values[output]
        farthest, inside = np.zeros(here.shape, here.real.dtype), np.True_
        for step in (2**power for power in range(1, ulps.bit_length())):
            sides = [self._nearby(step * eps, turn) for turn in range(min(2 ** len(self.operands), 4))]
            moved = np.maximum.reduce([np.abs((side[output] if side else np.nan) - here) for side in sides])
            inside = inside & np.isfinite(moved)
            farthest = np.where(inside, np.maximum(farthest, moved), farthest)
        return farthest

    @cached_property
    def _longest_sum(self) -> int:
        """Return an upper bound on the length of any sum in the operation."""
        return 1 if self.spec.elementwise else max((operand.size for operand in self.operands), default=1)

    @remembered
    def scale(self, output: int) -> Any:
        """Return the size that an output's errors are relative to."""
        assert self.values is not None
        expected = self.values[output]
        size = largest_finite(expected) if self.spec.accuracy == "normwise" else np.abs(expected)
        return np.maximum(size, self.spec.floor)

    @remembered
    def rounding(self, output: int, precision: Precision) -> Any:
        """Return the error that rounding explains on a well-conditioned input: the first part of the tolerance."""
        assert self.values is not None
        expected = self.values[output]
        if self.spec.accuracy == "exact":
            # An integer may come back as a float, and a complex number may be selected by multiplying.
            return 0 if self.inputs.dtype in dtypes.FLOATS else 4 * precision.eps * np.abs(expected)
        summing = self._longest_sum * min(precision.eps, _FLOAT32_EPS)
        if precision.is_half:
            summing += min(self._longest_sum, MAX_HALF_SUM) / 2 * precision.eps
        return (precision.ulps * precision.eps + summing) * np.maximum(self.scale(output), precision.tiny)

    @remembered
    def conditioning(self, output: int, precision: Precision, neighbours: int = CONFIRM_NEIGHBOURS) -> Any:
        """Return the error that is allowed on top of `rounding`. Fewer `neighbours` give a lower bound."""
        return self._sensitivity(output, precision, neighbours) + self.cancelling(precision)

    def has_no_digit(self, output: int, precision: Precision) -> Any:
        """Find where sensitivity > |reference| > 0, so that no digit is determined. Zero has no digits to lose."""
        size = self._size(output, self.values)
        return (size > 0) & (self._sensitivity(output, precision, CONFIRM_NEIGHBOURS) > size)

    @remembered
    def at_pole(self, output: int, precision: Precision) -> Any:
        """Find where the input may be a rounding error from a pole, as a nearly singular matrix is. There no digit is
        determined, and most steps of sqrt(eps) shrink the result by over half. A result that merely cancelled grows."""
        size = self._size(output, self.values)
        farther = [self._size(output, self._nearby(precision.eps**0.5, turn)) for turn in range(SCREEN_NEIGHBOURS)]
        shrinks = [each < size / 2 for each in farther if np.shape(each) == np.shape(size)]
        return self.has_no_digit(output, precision) & (sum(shrinks) > SCREEN_NEIGHBOURS // 2)

    def _size(self, output: int, values: list[np.ndarray] | None) -> Any:
        size = np.abs(values[output]) if values else np.array(np.nan)
        return size.max(initial=0) if self.spec.accuracy == "normwise" else size

    @remembered
    def _sensitivity(self, output: int, precision: Precision, neighbours: int) -> Any:
        """Return the multiple of `spread` that an answer may be off by."""
        if self.spec.accuracy == "exact":
            return 0
        spread = self.spread(precision.eps, neighbours)[output]
        if self.spec.accuracy == "normwise":
            spread = spread.max(initial=0)
        factor = HALF_CONDITION_FACTOR if precision.is_half else CONDITION_FACTOR
        if self.spec.elementwise and self.spec.accuracy == "componentwise":
            farthest = self._largest_change(precision.eps, factor, output) if neighbours == CONFIRM_NEIGHBOURS else 0
            return np.clip(farthest, MIN_CONDITION_FACTOR * spread, factor * spread)
        terms = min(self._longest_sum, MAX_HALF_SUM if precision.is_half else np.inf)
        return factor * terms**0.5 * spread

    def cancelling(self, precision: Precision) -> Any:
        """Return the part of `conditioning` that is due to cancellation. It needs no evaluation at a neighbour."""
        return 0 if self.spec.accuracy == "exact" else TERM_ULPS * precision.eps * self._largest_term

    @cached_property
    def _largest_term(self) -> Any:
        """Estimate the largest term that may cancel. A library may rearrange a formula, as by multiplying out a
        difference. Terms as large as an operand or a product of two then cancel, unseen by the reference."""
        if self.spec.terms:
            return largest_finite(np.asarray(apply(self.spec.terms, self.wide)))
        if self.spec.robust or not self.operands:  # a robust operation exists to be numerically stable
            return 0
        if self.spec.elementwise:  # a complex product mixes the parts of its factors
            mixes = self.inputs.dtype in dtypes.COMPLEX and len(self.operands) > 2
            return reduce(np.maximum, map(np.abs, self.operands)) if mixes else 0
        first, second, *_ = *sorted(map(largest_finite, self.operands), reverse=True), 1  # the 1 pads a lone operand
        return first * max(second, 1)
