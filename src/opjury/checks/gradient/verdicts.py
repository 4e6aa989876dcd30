"""Judges a derivative, wherever the function's own value is right.

A claim is the library's slope along one direction, and a ruling is what finite differences of the reference expect and
allow there (both in `oracles/derivatives.py`). An elementwise operation is judged point by point, and any other as a
whole. `made` is the `Differentiation` that was run, and `eager` the outcome of the plain call.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from opjury.calls import Outcome, Tensor
from opjury.checks.gradient.differentiating import Differentiation
from opjury.checks.gradient.lines import Lines
from opjury.matching.binding import Binding
from opjury.oracles.conventions import SUBNORMALS
from opjury.oracles.derivatives import Claim, Ruling
from opjury.oracles.exact import exact_slopes
from opjury.oracles.explaining import evidence_of
from opjury.oracles.failures import TRIGGERS, Failure, measured, triggers
from opjury.oracles.judge import representative, right_elements, widened
from opjury.oracles.rules import matches
from opjury.store.findings import Verdict

ABSENT = "absent"  # the symptom of a gradient that is None or all zeros
_GROSS_ERROR = 0.25  # the relative error from which most digits count as lost
UNNOTICED = 1e-6  # a smaller absolute error would not show beside an ordinary gradient, so it is only `inaccurate`
_MAX_COORDINATES = 24  # up to this many input elements, each is tried alone to find the simplest wrong claim
_MAX_RATIO = 4096  # between operands' sizes; past it, a step that suits one may pass over periods of another
_SATURATED_FROM = 2  # a function of one operand may have levelled off where |x| exceeds this
# Past this every float is an integer, so differences see a step function or a period as flat.
_PLATEAU_FROM = 2.0**20
_SYMPTOMS = ("nan", "infinite", "subgradient", "saturated", "value", "digits")  # defined at `Failure`
_NO_FINDING, _NAN, _INFINITE, _SUBGRADIENT, _SATURATED, _VALUE, _DIGITS = range(-1, len(_SYMPTOMS))


class Rejection(NamedTuple):
    """A claim that is wrong. `basis` says where the expected derivative is from."""

    made: Differentiation
    failure: Failure
    claim: Claim
    basis: str


def _judged(binding: Binding, lines: Lines, eager: Outcome, output: int) -> np.ndarray:
    """Mark the elements whose derivative is judged: their value is right and far from overflow, and no convention or
    caveat covers them. Unless `lines.pointwise`, the result is one bool for the whole output."""
    expectation, answer = lines.expectation, binding.answer(eager, lines.case)
    assert expectation.values is not None
    expected = expectation.values[output]
    judged = right_elements(expectation, answer, output) & (np.abs(expected) < lines.precision.max / 4)
    if judged.any():
        actual = widened(answer, output).reshape(expected.shape)
        evidence = evidence_of(expectation, output, answer.dtypes[output], expected, actual)
        for rule in expectation.spec.rules_for(binding.api.known_as, evidence.dtype):
            # A rule says which other value is right, but not which other derivative, so what it covers is skipped.
            covered = np.asarray(rule.covers(evidence), bool)
            judged = judged & ~(covered & ((rule is not SUBNORMALS) | (expected != 0)))  # a true zero was not flushed
        for caveat in lines.case.structure.operation.caveats:
            if matches(caveat.apis, binding.api.known_as):
                judged = judged & ~np.asarray(caveat.covers(**expectation.wide))
    return np.asarray(judged.ravel() if lines.pointwise else judged.all())


def _symptoms(lines: Lines, claim: Claim, ruling: Ruling) -> tuple[Any, Any]:
    """Return each element's index in _SYMPTOMS, or _NO_FINDING, and whether it is grossly wrong."""
    value, precision = claim.value, lines.precision
    error, size = np.abs(value - ruling.expected), np.abs(ruling.expected)
    lost = error > np.maximum(_GROSS_ERROR * size, 2 * ruling.allowed)
    negligible = error <= ruling.negligible
    extreme = saturated = np.False_
    if lines.pointwise:
        sizes = np.abs([lines.point[index] for index in lines.operands])
        extreme = ((sizes > precision.max**0.3) | ((sizes < precision.max**-0.3) & (sizes > 0))).any(0)
        may_saturate = (len(sizes) == claim.order == 1) & (sizes[0] > _SATURATED_FROM)
        saturated = may_saturate & negligible & lost & (size > ruling.allowed)
        negligible |= (sizes.max(0) > _PLATEAU_FROM) & (size <= 4 * ruling.allowed) & np.isfinite(value)
        # Powers of the operand leave the range sooner with each derivative.
        negligible |= (claim.order == 2) & ((error < 64 * precision.eps) | ~lost & np.isfinite(value))
        unlike = sizes.max(0) > _MAX_RATIO * np.where(sizes > 0, sizes, np.inf).min(0)
        negligible |= unlike & np.isfinite(value)
    elif lines.expectation.trigger == "large" and precision.eps > 1e-10 and not lines.expectation.spec.robust:
        # In single precision, products of large terms cancel. A wrong formula still shows in the float64 cases.
        negligible = np.isfinite(value)
    kinds = [np.isnan(value), np.isinf(value), saturated, negligible, ruling.kink, lost]
    symptoms = np.select(kinds, [_NAN, _INFINITE, _SATURATED, _NO_FINDING, _SUBGRADIENT, _VALUE], _DIGITS)
    symptoms = np.where(extreme & (claim.order == 2), _NO_FINDING, symptoms)
    # A second derivative that is finite but off, far out or near zero, has lost its digits to cancellation.
    is_unusual = triggers([lines.point[index] for index in lines.operands], lines.pointwise) > 0
    cancelled = (claim.order == 2) & (symptoms == _VALUE) & is_unusual
    return symptoms, (symptoms != _DIGITS) & (symptoms != _SATURATED) & ~extreme & ~cancelled & ~(error < UNNOTICED)


def _confirmed(made: Differentiation, claim: Claim, failure: Failure) -> Rejection | None:
    """Confirm a failure with mpmath, if the operation has a formula for it. Return None if mpmath does not."""
    lines, spec, element = made.lines, made.lines.expectation.spec, failure.element
    basis = "finite differences of " + ("the API itself" if spec.is_own_reference else "a NumPy reference")
    if not (lines.pointwise and lines.expectation.confirm and spec.exact):
        return Rejection(made, failure, claim, basis)
    kind = complex if lines.point[0].dtype.kind == "c" else float
    point = [kind(x[element]) if x.dtype.kind in "fc" else x[element].item() for x in lines.point]
    direction = [0 if d is None else kind(d[element]) for d in claim.direction]
    sides = exact_slopes(spec, lines.case.filled, point, direction, claim.order)
    if sides is None:
        return None
    slope = (sides[0] + sides[1]) / 2
    expected = slope if claim.weights is None else (np.conj(claim.weights[element]) * slope).real
    if not abs(expected - failure.expected) <= failure.allowed:
        return None
    # A finite difference gives a tiny number for a derivative of zero, so round that to zero.
    expected = 0 * expected if abs(expected) < 1e-9 * failure.allowed else expected
    return Rejection(made, failure._replace(expected=expected), claim, "finite differences in mpmath")


def _rejections(made: Differentiation, claim: Claim, ruling: Ruling, output: int) -> Iterator[Rejection]:
    """Yield one rejection for each combination of symptom, kind of input and verdict among the wrong elements."""
    lines, off = made.lines, ruling.rejects(claim.value)
    if not off.any():
        return
    symptoms, gross = _symptoms(lines, claim, ruling)
    off = off & (symptoms >= 0)
    operands = [lines.point[index] for index in lines.operands]
    # One integer for each combination of symptom, kind of input and severity.
    codes = np.broadcast_to((symptoms * len(TRIGGERS) + triggers(operands, lines.pointwise)) * 2 + gross, off.shape)
    for code in np.unique(codes[off]):
        symptom, level = divmod(code // 2, len(TRIGGERS))
        mask = off & (codes == code)
        index = representative(mask.reshape(lines.shape), lines.expectation) if lines.pointwise else int(mask.argmax())
        verdict: Verdict = "wrong" if code % 2 else "inaccurate"
        if lines.precision.is_half and (verdict != "wrong" or TRIGGERS[level] != "ordinary" or symptom == _SUBGRADIENT):
            continue  # half precision has too few digits and too little range to tell anything less from rounding
        expected, actual, allowed = ruling.expected.flat[index], claim.value.flat[index], ruling.allowed.flat[index]
        failure = Failure(verdict, _SYMPTOMS[symptom], TRIGGERS[level], output, index, expected, actual, float(allowed))
        failure = measured(failure, mask, ruling.expected, claim.value, ruling.allowed)
        if rejection := _confirmed(made, claim, failure):
            yield rejection


def _per_unit(claim: Claim, ruling: Ruling) -> tuple[Claim, Ruling]:
    """Rescale a claim to a direction of length 1, so that a finding shows the gradient itself."""
    length = max(np.abs(d).max() for d in claim.direction if d is not None)
    length = 2.0 ** np.ceil(np.log2(length))
    direction = [d if d is None else np.asarray(d / length) for d in claim.direction]
    scaled = ruling.expected, ruling.allowed, ruling.negligible
    expected, allowed, negligible = (np.asarray(each / length) for each in scaled)
    shortened = claim._replace(direction=direction, value=np.asarray(claim.value / length))
    return shortened, ruling._replace(expected=expected, allowed=allowed, negligible=negligible)


def _whole_rulings(
    made: Differentiation, first: Claim, gradients: dict[int, np.ndarray]
) -> Iterator[tuple[Claim, Ruling]]:
    """Yield claims with their rulings, the simplest first, since a script shows the first that is rejected.

    If the reference is smooth and the claim `first` is wrong, they move one element, then one operand, then all. At a
    kink they move only in directions that keep equal values equal.
    """
    lines, whole = made.lines, made.lines.whole
    if whole.is_smooth(first.order):
        if not (ruling := whole.rule(first)).rejects(first.value).any():
            return
        directions = [lines.only(made.line, [index]) for index in gradients] if made.mode == "reverse" else []
        if directions and lines.expectation.confirm and lines.case.size <= _MAX_COORDINATES:
            directions = [line for index in gradients for line in lines.coordinates(index)] + directions
        for claim in (made.claim(gradients, direction) for direction in directions):
            yield _per_unit(claim, whole.rule(claim))
        yield first, ruling
    elif made.mode == "reverse" and np.isfinite(first.value) and whole.is_continuous:
        for claim in (made.claim(gradients, direction) for direction in lines.tie_keeping(gradients)):
            yield _per_unit(claim, whole.rule(claim, at_tie=True)._replace(kink=np.asarray(True)))


def _pointwise_rejections(
    made: Differentiation, claims: list[Claim], judged: np.ndarray, output: int
) -> list[Rejection] | None:
    """Judge an elementwise operation's claims at the `judged` elements. Return as `judge_derivative` does."""
    lines = made.lines
    for index in made.places:  # skip the elements that a small step takes out of their domain
        judged = judged & lines.stays_valid(index, np.maximum(np.abs(lines.point[index]), 1e-3) * 2.0**-14)
        if len(lines.operands) > 1 and lines.point[index].dtype.kind == "c":
            judged = judged & (lines.point[index] != 0)  # a branch point of powers and logarithms
    rejections: list[Rejection] = []
    accepted = False
    for claim in claims:
        ruling = lines.points.rule(claim, judged)
        rejections += _rejections(made, claim, ruling, output)
        accepted |= bool((ruling.decided & ~ruling.rejects(claim.value)).any())
        # A later claim is made of the same gradients, so it says nothing new where they are off or not finite.
        judged = judged & ~ruling.rejects(claim.value) & np.isfinite(claim.value)
    return rejections if rejections or accepted else None


def judge_derivative(
    binding: Binding, made: Differentiation, eager: Outcome, outcome: Outcome, output: int
) -> list[Rejection] | None:
    """List a derivative's rejections, which are none if it is right. Return None if it could not be judged."""
    lines, gradients = made.lines, {}
    judged = _judged(binding, lines, eager, output)
    if made.mode == "forward":
        first = made.tangent_claim(outcome)
    else:
        gradients = made.gradients(outcome) or {}
        first = made.claim(gradients, made.line) if gradients else None
    # A library may leave out a derivative that is zero, or one that it does not know.
    if first is None or not judged.any() or (made.mode != "forward" and len(gradients) < len(made.places)):
        return None
    if lines.pointwise:
        claims = [*made.pointwise_claims(gradients)] if made.mode == "reverse" else [first]
        return _pointwise_rejections(made, claims, judged, output)
    if lines.whole.accepts_quickly(first):
        return []
    # No record says whether such an API passes a gradient through its steps on purpose, or is outside its domain.
    if lines.expectation.spec.is_own_reference and lines.whole.is_flat:
        return None
    for claim, ruling in _whole_rulings(made, first, gradients):
        if found := list(_rejections(made, claim, ruling, output)):
            return found
    return None


def judge_absence(
    binding: Binding, made: Differentiation, eager: Outcome, outcome: Outcome, output: int
) -> list[Failure]:
    """Return a failure if the gradient in a single operand is None or all zeros, and the right one is far from that."""
    gradients = made.gradients(outcome)
    if gradients is None or len(made.places) != 1 or any(each.any() for each in gradients.values()):
        return []
    (place,) = made.places.values()
    zeros = Outcome("ok", (Tensor.of(np.zeros(place.source.shape, made.lines.case.structure.dtype)),), "[0]")
    rejected = [each.failure for each in judge_derivative(binding, made, eager, zeros, output) or ()]
    gross = (each for each in rejected if (each.verdict, each.symptom) == ("wrong", "value"))
    return [
        each._replace(symptom=ABSENT, actual="zeros" if gradients else "None", expected="a gradient")
        for each in islice(gross, 1)
    ]
