"""What the oracles report (`Failure`), and how failures are classed. A trigger is the kind of input that failed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from opjury.calls import Outcome
from opjury.store.findings import Verdict

# The kinds of value, from the most ordinary. An input's trigger is the last kind that any of its values has. An input
# with an empty operand has the trigger "empty" instead, which is not listed here because no value has that kind.
TRIGGERS = ("ordinary", "small", "large", "infinity", "nan")
# The symptoms of a value that is wrong in more than its last digits.
GROSS_SYMPTOMS = ("value", "finite", "nan", "infinite")
ORDINARY_LOW, ORDINARY_HIGH = 1 / 64, 32  # a nonzero magnitude below these is "small", and one above them "large"
# How PyTorch and XLA word an exception that is raised where their authors thought no input could reach, and how
# CUDA words what is a segmentation fault on the CPU. A device-side assert is neither: it is how kernels refuse input.
INTERNAL_ASSERTIONS = ("INTERNAL ASSERT FAILED", "RET_CHECK failure", "an illegal memory access", "misaligned address")


def assertion_in(outcome: Outcome) -> str:
    """Return the words that mark the outcome's exception as an internal assertion, or an empty string."""
    return next((each for each in INTERNAL_ASSERTIONS if outcome.status == "error" and each in outcome.detail), "")


class Failure(NamedTuple):
    """One way in which an answer is off. `symptom` is one of:

    nan, infinite   the answer is that, and should not be
    finite          the answer is finite, and should be NaN or infinite
    value, digits   most digits are wrong; only the last ones are
    shape, dtype    of an output
    inconsistent    the same value gives another answer alone, or in a contiguous tensor
    subgradient     at a kink, a derivative is outside those of the two sides
    saturated       a derivative is lost where its function has levelled off
    absent          a gradient is None or all zeros
    differs         two libraries differ
    hang, internal assertion, or the name of the signal that killed the process
    the start of an exception's text, if the verdict is `raises`
    a `Rule`'s name, if the verdict is `convention`: that rule makes the answer right
    """

    verdict: Verdict
    symptom: str
    trigger: str
    output: int = 0  # which of the reference's outputs, or -1 if the answer has too few
    element: int = 0  # flat index into that output
    expected: Any = None
    actual: Any = None
    allowed: float = 0  # the tolerance at that element, or 0 if none applies
    elements: int = 1  # how many of the output's elements fail in this way
    worst_error: float = 0  # the largest relative error among them that is finite

    @property
    def margin(self) -> float:
        """Return the error in units of what is allowed, or infinity for a failure that is no matter of degree."""
        if self.symptom not in ("value", "digits", "subgradient") or not self.allowed:
            return np.inf
        return float(abs(self.actual - self.expected)) / self.allowed


def measured(failure: Failure, mask: np.ndarray, expected: Any, actual: Any, allowed: Any) -> Failure:
    """Add how many elements fail in this way, which `mask` marks, and by how much."""
    expected, actual, allowed = (np.broadcast_to(each, mask.shape)[mask] for each in (expected, actual, allowed))
    errors = (np.abs(actual - expected) / np.maximum(np.abs(expected), allowed)).astype("float64")
    return failure._replace(elements=len(errors), worst_error=float(errors[np.isfinite(errors)].max(initial=0)))


def trigger_levels(values: np.ndarray) -> np.ndarray:
    """Return each value's kind, as an index in TRIGGERS."""
    size = np.abs(values if values.dtype.kind in "fc" else values.astype("float64"))
    levels = np.array((size < ORDINARY_LOW) & (size > 0), "int64")
    for level, found in enumerate((size > ORDINARY_HIGH, np.isinf(values), np.isnan(values)), 2):
        levels[found] = level
    return levels


def triggers(operands: Sequence[np.ndarray], elementwise: bool) -> Any:
    """Return the index in TRIGGERS of the whole input, or of each element of an elementwise one."""
    level: Any = np.int64(0)
    for operand in operands:
        levels = trigger_levels(operand)
        level = np.maximum(level, levels if elementwise else levels.max(initial=0))
    return level


def trigger_of(operands: Sequence[np.ndarray]) -> str:
    return "empty" if any(operand.size == 0 for operand in operands) else TRIGGERS[triggers(operands, False)]


class Bucket(NamedTuple):
    """One class of failure of one API. Screening keeps one example of each, however many inputs show it.

    `other` is the second API of a disagreement. `mode` is a kind of derivative or "compiled", and empty for a plain
    call. For a derivative, `output` is the index of the differentiated output, and `operands` has the names of the
    arguments that it is differentiated with respect to, separated by spaces.
    """

    api: str
    dtype: str
    verdict: Verdict
    symptom: str
    trigger: str
    other: str = ""
    mode: str = ""
    output: int = 0
    operands: str = ""
