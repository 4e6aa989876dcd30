"""Finds the convention (`Rule`), if any, that makes an answer right although it is not the reference's.

A reading is an altered input that a rule lets the library compute on instead, such as the input with its subnormals as
zeros. `names` are the API's names, which select the rules that apply. `off` masks the elements that need an excuse. An
element is undecided if neither mathematics nor a standard fixes its value. To "find" is to return a mask of output
elements, or one bool for all of them.

`e` is the `Evidence` (`oracles/rules.py`) for one output of a call: `e.actual` is the library's answer, and
`e.expected` the reference's. `e.dtype` is the input's dtype, and `e.result_dtype` the answer's. `e.near(v)` finds where
the answer is `v` within the tolerance. `e.collapsed` finds where the answer is NaN, infinite or zero.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opjury.oracles import dtypes
from opjury.oracles.expectation import Expectation
from opjury.oracles.probes import output_like, with_zeros_as
from opjury.oracles.rules import Evidence, Rule
from opjury.oracles.tolerance import as_good_as_infinity, beyond_tolerance, identical


def evidence_of(
    expectation: Expectation, output: int, result_dtype: str, expected: np.ndarray, actual: np.ndarray, allowed: Any = 0
) -> Evidence:
    spec, dtype = expectation.spec, expectation.inputs.dtype
    return Evidence(
        expectation.wide,
        expectation.operands,
        dtype,
        result_dtype,
        expected,
        actual,
        dtypes.working_precision(dtype, result_dtype),
        spec.elementwise,
        spec.robust or spec.accuracy == "exact",
        expectation.memory,
        expectation,
        output,
        allowed,
    )


def _rules(e: Evidence, names: tuple[str, ...]) -> tuple[Rule, ...]:
    return e.expectation.spec.rules_for(names, e.dtype)


def _readings(rule: Rule, e: Evidence) -> list[Expectation]:
    """Return the expectations for the other inputs that a rule reads this one as. Repeats are left out."""
    if rule.reads is None:
        return []
    key, own = (rule.reads, e.result_dtype), e.expectation
    if key not in e.memory:
        distinct = {(each.dtype, *(x.tobytes() for x in each.arrays())): each for each in rule.reads(e)}
        distinct.pop((e.dtype, *(x.tobytes() for x in own.inputs.arrays())), None)
        e.memory[key] = [Expectation(own.spec, inputs, own.confirm) for inputs in distinct.values()]
    return e.memory[key]


def _is_altered(reading: Expectation, e: Evidence) -> Any:
    """Find the output elements whose input a reading changes by more than rounding."""
    eps = dtypes.precision(reading.inputs.dtype).eps if reading.inputs.dtype in dtypes.INEXACT else 0
    found = np.False_
    for old, new in zip(e.operands, reading.operands, strict=True):
        for part in (np.real, np.imag):
            altered = np.abs(part(new) - part(old)) > eps * np.abs(part(old))
            found = found | (altered if e.elementwise else altered.any())
    return found


def _is_right_for(reading: Expectation, rule: Rule, e: Evidence, names: tuple[str, ...], wanted: Any) -> Any:
    """Find where the answer is right for the input as `rule` reads it, or a convention on that input makes it so.

    Where the reading has no right answer, as 0 / 0 has none, NaN, an infinity and zero are accepted. So is the answer
    with the reading's zeros moved slightly either way, since zero may be a threshold or a branch point. Other
    conventions are tried only on the `wanted` elements.
    """
    if reading.values is None:  # a wrapped integer is an unrelated number, so its result is not comparable at all
        return _is_altered(reading, e) & (e.collapsed | (e.dtype in dtypes.INTEGERS))
    expected = output_like(reading.values, e.output, e.actual)
    if expected is None:
        return np.False_
    far, allowed = beyond_tolerance(reading, e.output, e.actual, e.result_dtype)
    other = evidence_of(reading, e.output, e.result_dtype, expected, e.actual, allowed)
    right = np.True_ if far is None else ~far | as_good_as_infinity(reading, e.output, e.actual, other.precision)
    if reading.inputs.dtype != e.dtype:
        rules = _rules(other, names)
    else:  # general rules are tried on the original input anyway, and a reading gets no further reading in its dtype
        own = (each for each in _rules(other, names) if each in reading.spec.rules and not each.reads)
        rules = (*own, replace(rule, reads=None)) if rule.allows else tuple(own)
    undecided = reading.undecided(e.output)
    for _, explained in _explanations(rules, other, names, wanted & ~right & ~undecided):
        right = right | explained
    if not np.any(undecided):
        return right
    affected = _is_altered(reading, e) & (e.elementwise | ~identical(expected, e.expected))
    tiny = e.precision.tiny if e.precision else 0
    accepted = affected & (e.collapsed | (np.abs(e.actual) < tiny))
    without_tolerance = other._replace(allowed=0)
    for values in (expected, *(with_zeros_as(reading, e.output, side * tiny) for side in (-1, 1))):
        if values is not None:
            accepted = accepted | (
                _is_altered(reading, e) & (affected | np.isfinite(values)) & without_tolerance.near(values)
            )
    return np.where(undecided, accepted | reading.unconfirmed, right)


def _allowed_by(rule: Rule, e: Evidence, names: tuple[str, ...], wanted: Any) -> Any:
    """Find those of the `wanted` elements at which the answer is one that the rule makes right."""
    if rule.allows is None and rule.reads is None:
        return wanted
    unexplained = wanted & ~np.asarray(rule.allows(e), bool) if rule.allows else wanted
    for reading in _readings(rule, e) if unexplained.any() else ():
        unexplained = unexplained & ~_is_right_for(reading, rule, e, names, unexplained)
        if not unexplained.any():
            break
    return wanted & ~unexplained


def _explanations(
    rules: Sequence[Rule], e: Evidence, names: tuple[str, ...], off: Any
) -> Iterator[tuple[Rule, np.ndarray]]:
    for rule in rules:
        if not off.any():
            return
        covered = off & np.asarray(rule.covers(e), bool)
        if covered.any() and (explained := _allowed_by(rule, e, names, covered)).any():
            yield rule, np.asarray(explained)
            off = off & ~explained


def explanations(e: Evidence, names: tuple[str, ...], off: Any) -> Iterator[tuple[Rule, np.ndarray]]:
    """Yield each rule that explains some of the `off` elements for an API with these names, and which ones."""
    return _explanations(_rules(e, names), e, names, off)


def rule_for_shape(e: Evidence, names: tuple[str, ...]) -> Rule | None:
    """Return a rule under which an answer of another shape is right, as when `nonzero` skips flushed elements."""
    for rule in _rules(e, names):
        for reading in _readings(rule, e):
            if (expected := output_like(reading.values, e.output, e.actual)) is not None:
                everywhere = np.ones(expected.shape, bool)
                if np.all(_is_right_for(reading, rule, e._replace(expected=expected), names, everywhere)):
                    return rule
    return None


def rule_for_dtype(e: Evidence, names: tuple[str, ...]) -> Rule | None:
    """Return a rule that reads the input in a dtype which is no wider than the result's."""
    for rule in _rules(e, names):
        if any(not dtypes.is_narrower(e.result_dtype, reading.inputs.dtype) for reading in _readings(rule, e)):
            return rule
    return None


def explained_difference(
    expectation: Expectation,
    output: int,
    sides: Sequence[tuple[np.ndarray, str]],
    names: tuple[str, ...],
    off: np.ndarray,
) -> Any:
    """Find the `off` elements at which two answers, each given with its dtype, may differ.

    A rule must make one of them right. Where the reference decides, the other must be right too.
    """
    known = output_like(expectation.values, output, off)
    if known is None and expectation.values is not None:
        return np.False_
    explained, acceptable = np.False_, np.True_
    for (actual, dtype), (other, _) in zip(sides, reversed(sides), strict=True):
        e = evidence_of(expectation, output, dtype, other if known is None else known, actual)
        right: Any = np.True_
        wanted = off
        if known is not None:
            far, allowed = beyond_tolerance(expectation, output, actual, dtype)
            # Rules are tried only where this answer is off. A right answer does not excuse the other library's.
            e, wanted = e._replace(allowed=allowed), off & (False if far is None else far)
            right = (
                ~wanted | expectation.undecided(output) | as_good_as_infinity(expectation, output, actual, e.precision)
            )
        for _, mask in explanations(e, names, wanted):
            explained, right = explained | mask, right | mask
        acceptable = acceptable & right
    return explained & acceptable
