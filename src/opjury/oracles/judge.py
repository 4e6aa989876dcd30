"""Compares one API's answer with the reference, and gives each kind of difference its verdict: `wrong`, `inaccurate`,
or `convention` where a `Rule` makes the answer right. `names` are the API's names, which select its rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opjury.oracles import conventions, dtypes
from opjury.oracles.accuracy import Answer
from opjury.oracles.dtypes import is_narrower, working_precision
from opjury.oracles.expectation import Expectation
from opjury.oracles.explaining import evidence_of, explanations, rule_for_dtype, rule_for_shape
from opjury.oracles.failures import TRIGGERS, Failure, measured
from opjury.oracles.rules import Evidence
from opjury.oracles.tolerance import as_good_as_infinity, beyond_tolerance
from opjury.store.findings import Verdict

_SYMPTOMS = ("nan", "infinite", "finite", "value", "digits")  # defined at `Failure`; the first that fits is taken
_DIGITS = _SYMPTOMS.index("digits")
# For choosing an example: distances from 1, in powers of two, that put zeros and infinities late and NaN last.
_MAX_DISTANCE, _NAN_DISTANCE = 1500, 2000
# An overflow is only `inaccurate` if the right answer is above max ** this, in the top 15% of the exponent range.
_NEAR_OVERFLOW_EXPONENT = 0.85
# A grossly wrong answer must also be this many times past the tolerance.
_GROSS_MARGIN = 8
# Any element this many times past the tolerance will do as the example of lost digits.
_CONVINCING_MARGIN = 30
# If the reference is no wider than a float64 answer, lost digits count only from this many times the tolerance.
_DOUBLE_MARGIN = 1000


def widened(answer: Answer, output: int) -> np.ndarray:
    return answer.arrays[output].astype(dtypes.wider(answer.dtypes[output]))


def representative(mask: np.ndarray, expectation: Expectation) -> int:
    """Return the index in `mask` whose input is nearest to 1 in magnitude, since that example shrinks best."""
    positions = np.flatnonzero(mask)
    if len(positions) == 1 or not expectation.spec.elementwise:
        return int(positions[0])
    distance = np.zeros(len(positions))
    for operand in expectation.operands:
        size = np.abs(np.broadcast_to(operand, mask.shape)[mask]).astype("float64")
        distance += np.where(size == size, np.minimum(np.abs(np.log2(size)), _MAX_DISTANCE), _NAN_DISTANCE)
    return int(positions[distance.argmin()])


class _OutputJudge:
    """Judges one output of an answer. `within` masks the elements whose values count, and True means all."""

    def __init__(
        self, expectation: Expectation, answer: Answer, output: int, names: tuple[str, ...], within: Any = True
    ) -> None:
        assert expectation.values is not None
        self.within = within
        self.expectation, self.output, self.names = expectation, output, names
        self.expected, self.actual = expectation.values[output], widened(answer, output)
        self.dtype = answer.dtypes[output]
        self.precision = working_precision(expectation.inputs.dtype, self.dtype)
        self.allowed: Any = 0  # the tolerance, once `_beyond_tolerance` has set it

    def _whole_failure(self, verdict: Verdict, symptom: str, expected: Any, actual: Any) -> list[Failure]:
        """Report a failure of the output as a whole, unless the reference decides none of it."""
        expectation = self.expectation
        if np.all(expectation.undecided(self.output)) and self.expected.size:
            return []
        return [Failure(verdict, symptom, expectation.trigger, self.output, 0, expected, actual)]

    def _evidence(self) -> Evidence:
        return evidence_of(self.expectation, self.output, self.dtype, self.expected, self.actual, self.allowed)

    def failures(self) -> list[Failure]:
        """List the failures of the shape, the dtype and then the values. An unexplained shape or dtype ends it."""
        expected, actual, inputs = self.expected, self.actual, self.expectation.inputs
        found = []
        if actual.shape != expected.shape:
            if (expected.shape, actual.shape) != ((), (1,)):
                if rule := rule_for_shape(self._evidence(), self.names):
                    return self._whole_failure("convention", rule.name, expected.shape, actual.shape)
                return self._whole_failure("wrong", "shape", expected.shape, actual.shape)
            found = self._whole_failure("convention", conventions.SCALAR_AS_VECTOR.name, expected.shape, actual.shape)
            self.actual = actual.reshape(expected.shape)
        if is_narrower(self.dtype, inputs.dtype) and self.expectation.spec.keeps_precision:
            kept = inputs.dtype if self.dtype in dtypes.COMPLEX else dtypes.real_of(inputs.dtype)
            if not (rule := rule_for_dtype(self._evidence(), self.names)):
                return self._whole_failure("inaccurate", "dtype", kept, self.dtype)
            found = self._whole_failure("convention", rule.name, kept, self.dtype)
        off = self._beyond_tolerance()
        return found if off is None else found + self._classify(off & self.within)

    def right(self) -> np.ndarray:
        expected = self.expected
        if self.actual.shape != expected.shape and (expected.shape, self.actual.shape) != ((), (1,)):
            return np.zeros(expected.shape, bool)
        self.actual = self.actual.reshape(expected.shape)
        off = self._beyond_tolerance()
        wrong = self.expectation.undecided(self.output) | (False if off is None else off)
        return np.broadcast_to(~wrong if self.expectation.spec.elementwise else ~np.any(wrong), expected.shape)

    def _beyond_tolerance(self) -> np.ndarray | None:
        """Return a mask of the elements past the tolerance, or None if there are none. Set `allowed` as well."""
        off, self.allowed = beyond_tolerance(self.expectation, self.output, self.actual, self.dtype)
        return off

    def _classify(self, off: np.ndarray) -> list[Failure]:
        """Group the `off` elements into failures: one for each convention, then one for each symptom, kind of input
        and verdict. Undecided elements and accepted non-finite ones are left out."""
        expectation = self.expectation
        off = np.asarray(off & ~expectation.undecided(self.output))
        if not np.isfinite(self.actual[off]).all():
            off = np.asarray(off & ~as_good_as_infinity(expectation, self.output, self.actual, self.precision))
        found: list[Failure] = []
        if not off.any():
            return found
        for rule, explained in explanations(self._evidence(), self.names, off):
            found.append(self._failure_at(explained, "convention", rule.name, "ordinary"))
            off = np.asarray(off & ~explained)
        if not off.any():
            return found
        symptoms, gross = self._symptoms()
        # One integer for each combination of symptom, kind of input and severity.
        codes = (symptoms * len(TRIGGERS) + expectation.levels) * 2 + gross
        empty = any(operand.size == 0 for operand in expectation.operands)
        for code in np.bincount(np.broadcast_to(codes, off.shape)[off]).nonzero()[0]:
            symptom, level = divmod(code // 2, len(TRIGGERS))
            verdict: Verdict = "wrong" if code % 2 else "inaccurate"
            found.append(
                self._failure_at(
                    off & (codes == code), verdict, _SYMPTOMS[symptom], "empty" if empty else TRIGGERS[level]
                )
            )
        return found

    def _symptoms(self) -> tuple[Any, Any]:
        """Return each element's index in _SYMPTOMS, and whether it is grossly wrong or only arguably so."""
        expectation, expected, actual, precision = self.expectation, self.expected, self.actual, self.precision
        size, error = np.abs(expected), np.abs(actual - expected)
        lost_most: Any = np.True_
        arguable: Any = np.False_
        if precision is not None and self.dtype in dtypes.INEXACT:
            if expectation.spec.accuracy != "exact":
                scale = expectation.scale(self.output)
                lost_most = error > np.maximum(scale * precision.eps**0.25, _GROSS_MARGIN * self.allowed)
                # A tail too small to show beside 1, such as erfc far out.
                arguable = error < precision.eps
            arguable = arguable | (
                np.isinf(actual) & np.isfinite(expected) & (size > precision.max**_NEAR_OVERFLOW_EXPONENT)
            )
            if precision.is_half and not (expectation.spec.elementwise or expectation.spec.accuracy == "exact"):
                # Computing in half precision throughout is poor, but is what the dtype asks for.
                arguable = arguable | ~expectation.touches(lambda x: ~np.isfinite(x))
            size = np.where(size > precision.max, np.inf, size)
        symptoms = np.select([np.isnan(actual), np.isinf(actual), ~np.isfinite(size), lost_most], [0, 1, 2, 3], 4)
        return symptoms, (symptoms != _DIGITS) & ~arguable

    def _failure_at(self, mask: np.ndarray, verdict: Verdict, symptom: str, trigger: str) -> Failure:
        """Build one failure for the elements in `mask`, with one of them as its example."""
        failing = mask
        if symptom == "digits":
            margins = np.abs(self.actual - self.expected) / self.allowed
            mask = mask & (margins >= min(np.max(margins, initial=0, where=mask), _CONVINCING_MARGIN))
        index = representative(np.asarray(mask), self.expectation)
        allowed = np.asarray(self.allowed)
        allowed = (allowed if allowed.shape == mask.shape else np.broadcast_to(allowed, mask.shape)).flat[index]
        expected, actual = self.expected.flat[index], self.actual.flat[index]
        if self.precision and self.dtype in dtypes.FLOATS and abs(expected) > self.precision.max:
            expected = expected * np.inf  # what the right answer rounds to
        failure = Failure(
            verdict, symptom, trigger, self.output, index, expected, actual, float(allowed) if allowed < np.inf else 0
        )
        if verdict == "convention":
            return failure
        return measured(failure, failing, self.expected, self.actual, self.allowed)


def right_elements(expectation: Expectation, answer: Answer, output: int) -> np.ndarray:
    """Find where the reference decides and the answer agrees: all or none, unless the operation is elementwise."""
    assert expectation.values is not None
    if output >= len(answer.arrays):
        return np.zeros(expectation.values[output].shape, bool)
    return _OutputJudge(expectation, answer, output, ()).right()


def _suspicious(expectation: Expectation, answer: Answer) -> np.ndarray | None:
    """Return the indices of a long elementwise answer that need judging, or None if all of it does."""
    bounds = expectation.bounds
    if bounds is None or answer.dtypes != (expectation.inputs.dtype,) or answer.arrays[0].shape != bounds[0].shape:
        return None
    low, high, is_nan = bounds
    actual = answer.arrays[0].astype(low.dtype, copy=False)
    return ((actual < low) | (actual > high) | (np.isnan(actual) != is_nan)).nonzero()[0]


def judge(
    expectation: Expectation, answer: Answer, names: tuple[str, ...], within: Sequence[np.ndarray] = ()
) -> list[Failure]:
    """Return one failure for each class of difference that the reference decides. Outputs past the reference's are
    ignored. `within` masks each output's elements whose values count."""
    if expectation.values is None:
        return []
    if not answer.arrays and not expectation.decides_everything:
        return []  # the outputs could not be rewritten (`Binding.answer`), which is no fault on undecided input
    if len(answer.arrays) < len(expectation.values):
        return [Failure("wrong", "shape", expectation.trigger, -1, 0, len(expectation.values), len(answer.arrays))]
    suspicious = None if within else _suspicious(expectation, answer)
    if suspicious is not None and len(suspicious) < expectation.values[0].size // 2:
        part = Answer((answer.arrays[0][suspicious],), answer.dtypes)
        found = judge(expectation.narrowed(suspicious.tobytes()), part, names) if len(suspicious) else []
        return [failure._replace(element=int(suspicious[failure.element])) for failure in found]
    found = []
    for output in range(len(expectation.values)):
        found += _OutputJudge(expectation, answer, output, names, within[output] if within else True).failures()
    is_double = expectation.inputs.dtype in ("float64", "complex128")
    if is_double and expectation.confirm and not expectation.has_extra_precision:
        return [f for f in found if f.symptom != "digits" or abs(f.actual - f.expected) > _DOUBLE_MARGIN * f.allowed]
    return found
