"""The conventions of a user's kernel, besides those of a campaign. Nothing is known of how it computes, so these allow
for what any sound formula may do. `oracles/rules.py` defines a `Rule` and its `Evidence`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opjury.oracles import dtypes
from opjury.oracles.accuracy import Answer
from opjury.oracles.expectation import largest_finite
from opjury.oracles.rules import Evidence, Rule

_SOURCE = "docs/kernels.md"
_TERM_ULPS = 8
_MANY_ELEMENTS = 256
_JUMP_ULPS, _HALF_JUMP_ULPS = 16, 4
# Two formulas in one precision differ by a few times the error of either.
REFERENCE_MARGIN = 4


def _is_lost_beside_terms(e: Evidence) -> Any:
    if e.precision is None or e.result_dtype not in dtypes.INEXACT:
        return False
    first, second, *_ = *sorted((max(float(largest_finite(each)), 1) for each in e.operands), reverse=True), 1, 1
    terms = first * second
    # Many ordinary numbers that all give small results are no accident of cancelling: think of a long softmax.
    if e.precision.is_half and e.expected.size >= _MANY_ELEMENTS and 1 < terms < 1000:
        terms = min(terms, 4 * largest_finite(e.expected))
    return np.abs(e.actual - e.expected) <= _TERM_ULPS * e.precision.eps * terms


def _is_near_jump(e: Evidence) -> Any:
    if e.precision is None:
        return False
    spread = e.expectation.spread((_HALF_JUMP_ULPS if e.precision.is_half else _JUMP_ULPS) * e.precision.eps)
    return np.abs(e.actual - e.expected) <= 1.5 * spread[e.output]


def _is_tie_of_zeros(e: Evidence) -> Any:
    is_index = e.result_dtype in ("int32", "int64") and all(e.expected.size < each.size for each in e.operands)
    return is_index and e.precision is not None and e.touches(lambda x: x == 0)


CANCELLING_TERMS = Rule(
    "cancelling-terms",
    "The error is a few roundings of 1, of an operand or of a product of two, as in 1 + erf(x) or 2 sigmoid(2x) - 1.",
    _SOURCE,
    _is_lost_beside_terms,
)
NEAR_JUMP = Rule(
    "near-a-jump",
    "The input is within a few roundings of a tie or a step, where the reference itself jumps by as much.",
    _SOURCE,
    _is_near_jump,
)
TIED_ZEROS = Rule(
    "tied-zeros",
    "The result may be an index among equal zeros, which a relative step cannot tell apart.",
    _SOURCE,
    _is_tie_of_zeros,
)
SHORT_CONSTANTS = Rule(
    "short-constants",
    "A float64 result has eight digits, as when a formula's constants are written with ten.",
    _SOURCE,
    lambda e: np.abs(e.actual - e.expected) <= 1e-8 * np.maximum(np.abs(e.expected), 1),
    dtypes=("float64", "complex128"),
)
HALF_OVERFLOW = Rule(
    "half-overflow",
    "A long sum overflows float16, as the libraries' own do, in a kernel that was written for another dtype.",
    _SOURCE,
    lambda e: ~np.isfinite(e.actual) & (max(each.size for each in e.operands) > _MANY_ELEMENTS),
    dtypes=("float16",),
)


def as_bad_as_reference(narrow: Callable[[], Answer | None]) -> Rule:
    """Make the rule for one input. `narrow` gives the reference's answer in the kernel's own precision."""

    def covers(e: Evidence) -> Any:
        answer = narrow()
        if answer is None or e.output >= len(answer.arrays) or answer.arrays[e.output].shape != e.expected.shape:
            return False
        own = answer.arrays[e.output].astype(e.expected.dtype)
        return ~np.isfinite(own) | (
            np.abs(e.actual - e.expected) <= REFERENCE_MARGIN * largest_finite(own - e.expected)
        )

    reason = "The reference does no better when it runs in the kernel's precision."
    return Rule("as-bad-as-reference", reason, _SOURCE, covers)
