"""A failure of one input of a catalog operation, with the right answer (`expectation`) that it was held to."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from opjury.calls import Outcome, Program
from opjury.catalog.cases import Case
from opjury.catalog.operation import Operation
from opjury.checks.gradient.differentiating import DERIVATIVES
from opjury.checks.gradient.verdicts import Rejection
from opjury.checks.protocol import Observation
from opjury.generate.forms.table import FORMS
from opjury.matching.binding import Binding
from opjury.matching.parameters import arguments_by_name
from opjury.oracles.crash_signatures import CrashSignature, signature_of
from opjury.oracles.expectation import Expectation


class Promise(NamedTuple):
    """Why an API must not raise on an input. `working` is a program beside the failing one that returns, and `cause`
    tells this defect from the operation's others. It is part of the finding's id."""

    working: Program
    cause: str
    reason: str


class Contrast(NamedTuple):
    """An argument that a failure needs, described as it is `given`, and as it is `instead` in a call that works."""

    parameter: str
    given: str
    instead: str
    is_shape: bool


@dataclass(frozen=True)
class CaseObservation(Observation):
    """`beside` is the outcome that it was compared with: another library's, the eager one, or that of the case's twin
    (the same values alone or in a contiguous tensor). `derivative` is set if a derivative is wrong."""

    check: Any  # a `CaseCheck`
    input: Case
    expectation: Expectation
    beside: Outcome | None = None
    derivative: Rejection | None = None
    form: str = ""  # the calling form, if it has one
    rewrite: str = ""  # an expression that undoes what the form does to the outputs
    promise: Promise | None = None  # for an exception
    # These are known only of an example that is being published.
    is_typical: bool = False  # random, ordinary values fail too
    needs_zero: bool = False  # it is gone once the zeros in its operands are replaced
    contrasts: tuple[Contrast, ...] = ()
    ignored: tuple[str, ...] = ()  # the options without which the result is the same

    @property
    def mode(self) -> str:
        return self.form or super().mode

    @property
    def case(self) -> Case:
        return self.input

    @property
    def binding(self) -> Binding:
        return self.check.binding.rewriting(self.rewrite)

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments of the plain call, by the API's names for them."""
        return arguments_by_name(self.check.binding.api, self.check.binding.call(self.case))

    @property
    def form_kind(self) -> str:
        return FORMS[self.form].kind if self.form else ""

    @property
    def signature(self) -> CrashSignature:
        """The signature of a crash or a hang. Any other failure has only its symptom."""
        return signature_of(self.outcome) or CrashSignature(self.failure.symptom)

    @property
    def result_dtype(self) -> str:
        """The dtype of the number that failed."""
        if self.mode in DERIVATIVES:
            return self.case.structure.dtype
        found = self.binding.answer(self.outcome, self.case).dtypes if self.outcome.status == "ok" else ()
        return found[self.failure.output] if 0 <= self.failure.output < len(found) else "float64"


@lru_cache(maxsize=1)
def _known_expectations(operation: Operation) -> dict[tuple[bytes, bool], Expectation]:
    """Return an operation's cache. Candidates come in the order of their operations, so only one is kept."""
    return {}


def known_expectation(case: Case, confirm: bool) -> Expectation:
    """Work out a case's right answer once. An operation's APIs mostly fail on the same inputs, and mpmath is slow."""
    operation = case.structure.operation
    known, key = _known_expectations(operation), (case.fingerprint, confirm)
    if key not in known:
        known[key] = Expectation(operation, case.inputs, confirm)
    return known[key]
