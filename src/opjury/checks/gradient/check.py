"""Differentiates an API on one case (input), and judges the derivative. `screening.py` does that for many at once.
`checks/protocol.py` and `checks/cases/check.py` define the hooks, and `oracles/failures.py` the symptoms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, ClassVar

import numpy as np

from opjury.calls import Outcome, Program, Tensor
from opjury.calls.printing import print_result
from opjury.catalog.cases import Case
from opjury.catalog.values import canonical_cases, make_case, ordinary_case
from opjury.checks.cases.check import CaseCheck
from opjury.checks.cases.observation import CaseObservation, Promise, known_expectation
from opjury.checks.cases.tally import Tally, death
from opjury.checks.cases.wording import with_reach
from opjury.checks.gradient.differentiating import DerivativeOf, Differentiation, differentiate
from opjury.checks.gradient.lines import Lines
from opjury.checks.gradient.screening import judge_gradients
from opjury.checks.gradient.scripts import assert_gradient, derivative_assertions
from opjury.checks.gradient.verdicts import ABSENT, UNNOTICED, Rejection, judge_absence, judge_derivative
from opjury.checks.gradient.wording import absence_explanation, derivative_explanation
from opjury.checks.protocol import Budget, Conditions, Context, Defect, Exclusion, Explanation, Identity
from opjury.checks.traits import SELF_CONTRADICTION
from opjury.checks.value.check import ValueCheck
from opjury.generate.mode_cases import DIFFERENTIATED, HALF
from opjury.matching.binding import Binding
from opjury.matching.discovery import Discovery
from opjury.oracles import dtypes
from opjury.oracles.differences import moved
from opjury.oracles.exceptions import is_backward_fault
from opjury.oracles.failures import Bucket
from opjury.oracles.judge import widened
from opjury.store.findings import Kind

SATURATED = "saturated"  # the symptom of a tiny derivative that is lost where a function has levelled off
_BESIDE = 2.0**-9  # the step to the neighbouring inputs in `_follows_its_own_values`
_SAME_CLASS = {"nan": "not-finite", "infinite": "not-finite", "digits": "value"}  # symptoms that are filed together
_OTHER_MODE = {"reverse": "forward", "forward": "reverse"}
_TAIL_SLOPE = 1e-4  # the most that a function may still rise in a tail
# The operand from which a tail starts: for a slope that is merely lost, and for one that an overflow has spoilt.
_TAIL_FROM, _OVERFLOW_FROM = 2, 10
_LOST_TAIL = Exclusion(
    "Where a function has levelled off, its tiny derivative may be lost, as when it is worked out from the result.",
    "PyTorch's derivatives.yaml, which does so for tanh, sigmoid and expm1",
)


def _is_in_a_tail(seen: CaseObservation) -> bool:
    if seen.derivative is None or not (lines := seen.derivative.made.lines).pointwise:
        return False
    largest = max(abs(lines.point[index][seen.failure.element]) for index in lines.operands)
    start = _TAIL_FROM if np.isfinite(seen.failure.actual) else _OVERFLOW_FROM
    return bool(largest > start and abs(seen.failure.expected) < _TAIL_SLOPE)


@dataclass(frozen=True)
class GradientCheck(ValueCheck):
    """Holds the derivative `target`, taken in reverse, forward or second `mode`, to the reference's. `staged` is
    whether the derivative is compiled whole, where the library's dialect does that."""

    mode: str = "reverse"
    target: DerivativeOf = DerivativeOf(0, ())  # noqa: RUF009
    staged: bool = True

    name = "gradient"
    kind: ClassVar[Kind] = "gradient"
    budget = "gradients"

    @classmethod
    def screen(cls, context: Context, library: Discovery, groups: Sequence[Sequence[Binding]]) -> list[Tally]:
        worker, signatures = context.pool[library.name], context.settings.budget_of(library.name, cls.kind).signatures
        return [judge_gradients(group, library, worker, context.settings.seed, signatures) for group in groups]

    @classmethod
    def of_bucket(cls, context: Context, binding: Binding, bucket: Bucket) -> CaseCheck:
        target = DerivativeOf(bucket.output, tuple(bucket.operands.split()))
        return cls(context, binding, bucket.mode, target, symptom=bucket.symptom)

    def warm_up(self) -> None:
        self.worker.ask("preload", [])

    @property
    def manner(self) -> str:
        return ", differentiated twice," if self.mode == "second" else ", differentiated,"

    def run_derivative(self, made: Differentiation, conditions: Conditions) -> tuple[Differentiation, Outcome] | None:
        """Run a derivative. Return what ran and its outcome, or None if this check does not apply to it."""
        return made, self.worker.run([made.program], fresh=conditions.fresh, seconds=conditions.seconds)[0]

    def _differentiated(self, case: Case, conditions: Conditions) -> tuple[Outcome, Differentiation, Outcome] | None:
        """Run a case plainly, then differentiated. Return the first outcome, the derivative's program and its outcome,
        or None if the case has no such derivative."""
        if (eager := self.run(case, conditions._replace(fresh=False))).status != "ok":
            return None
        expectation = known_expectation(case, conditions.precise)
        if self.target.output >= len(expectation.values or ()) or case.structure.dtype not in (*DIFFERENTIATED, HALF):
            return None
        lines, with_weights = Lines(case, expectation, self.target.output), bool(self.library.dialect.variable)
        made = differentiate(self.binding, lines, eager, self.target, self.mode, self.staged, with_weights)
        ran = made and self.run_derivative(made, conditions)
        return ran and (eager, *ran)

    def attempt(self, case: Case, conditions: Conditions) -> tuple[Program, Outcome] | None:
        ran = self._differentiated(case, conditions._replace(precise=False))
        return ran and (ran[1].program, ran[2])

    def promise(self, case: Case, raised: Outcome) -> Promise | None:
        """Promise a gradient if the API has one on a canonical input, and the values are not at fault."""
        if not is_backward_fault(raised, self.binding.api.normalised):
            return None
        again = self.attempt(ordinary_case(case.structure, np.random.default_rng(1)), Conditions())
        for plain in filter(self.binding.accepts, canonical_cases(self.binding.operation)[::2]):
            if (
                again
                and again[1].status == "error"
                and (ran := self.attempt(plain, Conditions()))
                and ran[1].status == "ok"
            ):
                reason = "The call itself returns, and its backward pass works on other shapes or parameters."
                return Promise(ran[0], "backward", reason)
        return None

    def examine(self, input: Case, conditions: Conditions) -> Iterator[CaseObservation]:
        if (ran := self._differentiated(input, conditions)) is None:
            return
        eager, made, outcome = ran
        failed = partial(self.failed, input, outcome=outcome, conditions=conditions, program=made.program, beside=eager)
        if failure := made.misshapen(outcome) if outcome.status == "ok" else death(outcome, input):
            yield failed(failure)
        elif outcome.status == "ok" and self.symptom == ABSENT:
            yield from map(failed, judge_absence(self.binding, made, eager, outcome, self.target.output))
        elif outcome.status == "ok":
            rejections = judge_derivative(self.binding, made, eager, outcome, self.target.output) or ()
            yield from (failed(each.failure, derivative=each) for each in rejections)

    def observe(self, input: Case, **conditions: Any) -> CaseObservation | None:
        seen = super().observe(input, **conditions)
        if seen and seen.derivative and seen.beside and self._follows_its_own_values(seen.derivative, seen.beside):
            return None
        return seen

    def _follows_its_own_values(self, rejection: Rejection, eager: Outcome) -> bool:
        """Tell whether the derivative may be right for the API's own function.

        An API may meet the reference at the input and part from it just beside, where it clips or adds an epsilon.
        """
        made, failure, claim, _ = rejection
        lines, output = made.lines, self.target.output
        gap = abs(failure.actual - failure.expected)
        if claim.order == 2 or not np.isfinite(gap):
            return False

        def deviation(case: Case, outcome: Outcome) -> tuple[Any, Any]:
            """Return how far the value is from the reference, in the claim's terms, and how large it is."""
            wanted = known_expectation(case, False).values
            if outcome.status != "ok" or wanted is None or wanted[output].shape != lines.shape:
                return 0, 0
            off = widened(self.binding.answer(outcome, case), output).reshape(lines.shape) - wanted[output]
            off, sizes = (off if claim.weights is None else np.conj(made.weights) * off), np.abs(wanted[output])
            if claim.weights is not None and not lines.pointwise:
                return off.ravel().sum(), sizes.ravel().sum()
            return off.flat[failure.element], sizes.flat[failure.element]

        here, size = deviation(lines.case, eager)
        for step in (_BESIDE, -_BESIDE):
            arrays = zip(moved(lines.point, claim.direction, step), lines.case.arrays, strict=True)
            beside = make_case(lines.case.structure, [new.reshape(old.shape) for new, old in arrays])
            if self.binding.accepts(beside):
                there, other_size = deviation(beside, self.run(beside))
                # The API drifts from the reference by over a quarter of the derivative's error, beyond rounding.
                if abs(there - here) > gap * _BESIDE / 4 + 16 * lines.precision.eps * (size + other_size):
                    return True
        return False

    def is_right(self, case: Case) -> bool:
        """Tell whether the derivative can be judged on a case, and passes."""
        if self.mode not in self.library.dialect.modes or (ran := self._differentiated(case, Conditions())) is None:
            return False
        eager, made, outcome = ran
        finite = outcome.status == "ok" and all(np.isfinite(value.array()).all() for value in outcome.values)
        return finite and judge_derivative(self.binding, made, eager, outcome, self.target.output) == []

    def ruled_out_by(self, seen: CaseObservation) -> Exclusion | None:
        is_lost = abs(seen.failure.actual - seen.failure.expected) < UNNOTICED if _is_in_a_tail(seen) else False
        return _LOST_TAIL if is_lost or seen.failure.symptom == SATURATED else super().ruled_out_by(seen)

    def explain(self, seen: CaseObservation, identity: Identity) -> Explanation:
        if seen.failure.symptom == ABSENT:
            return with_reach(absence_explanation(seen, self.target.operands[0]), seen)
        if seen.has_died:
            return super().explain(seen, identity)
        if seen.derivative is None:
            what = f"a gradient of shape {seen.failure.actual} for an operand of shape {seen.failure.expected}"
            return Explanation(
                f"{self.binding.label(seen.case)} gives {what}", "A gradient has the shape of its operand."
            )
        found, other = derivative_explanation(seen, seen.derivative), _OTHER_MODE.get(self.mode, "")
        if seen.failure.symptom != "subgradient" and replace(self, mode=other).is_right(seen.case):
            found = found.adding(f"The library's own {other} mode is right.", SELF_CONTRADICTION)
        found = with_reach(found, seen)
        if _is_in_a_tail(seen) and not _TAIL_SLOPE <= abs(seen.failure.actual) < np.inf:
            found = found.adding("It is far out in a tail, where the function is flat.")._replace(verdict="inaccurate")
        return found.adding("It shows only when the derivative is compiled.") if self._is_staged else found

    def assertions(self, seen: CaseObservation) -> list[str]:
        if seen.failure.symptom == ABSENT:
            return [*print_result(seen.program, self.library.dialect), assert_gradient(self.library.dialect)]
        if seen.derivative is None:
            return super().assertions(seen)
        return derivative_assertions(seen, seen.derivative, self.library.dialect)

    def failure_class(self, seen: CaseObservation) -> str:
        """Name the failure's class. Forward and reverse mode have the same, since they mostly share their formulas."""
        failure = seen.failure
        if failure.symptom in (SATURATED, ABSENT):
            return failure.symptom
        if seen.derivative is None:
            return super().failure_class(seen)
        unary = seen.expectation.spec.elementwise and len(seen.case.arrays) == 1
        symptom = _SAME_CLASS.get(failure.symptom, failure.symptom)
        order, numbers = "second" if seen.mode == "second" else "first", dtypes.kind(seen.case.structure.dtype)
        return f"{order}/{numbers}/{failure.trigger if unary else 'any'}/{symptom}"

    def likely_causes(self, seen: CaseObservation) -> list[str]:
        """List the classes of failure that would cause this one: those with any of its four parts replaced by the most
        basic. So a wrong first derivative explains a wrong second, and a real one a complex one."""
        if (own := self.failure_class(seen)) in (SATURATED, ABSENT):
            return []
        if seen.derivative is None:
            return super().likely_causes(seen)
        options = zip(("first", "real", "ordinary", "value"), own.split("/"), strict=True)
        return [cause for parts in product(*options) if (cause := "/".join(parts)) != own]

    def spans_operations(self, verdict: str, symptom: str) -> bool:
        return symptom == SATURATED  # it comes from the library's habit of working out derivatives from results

    def subject(self, seen: CaseObservation) -> str:
        # A crash in autodiff, or a backward kernel with no derivative, affects the operation's whole catalog family.
        is_shared = seen.has_died or self.failure_class(seen) == "second/real/any/value"
        return self.binding.operation.family if is_shared else super().subject(seen)

    def links(self, bucket: Bucket) -> list[str]:
        may_be_shared = bucket.verdict == "crash" or (bucket.mode == "second" and bucket.symptom != SATURATED)
        return [*super().links(bucket), *([self.binding.operation.family] if may_be_shared else [])]

    def case_to_confirm(self, seen: CaseObservation) -> Case:
        """Keep only the failing element, since mpmath would first work out the value of every one."""
        is_pointwise = seen.derivative and seen.derivative.made.lines.pointwise
        return seen.case.element(seen.failure.element) if is_pointwise else seen.case

    def max_compiles(self) -> int | None:
        return super().max_compiles() and 4  # None, for a library that does not compile, stays None

    def shrinking_budget(self, start: CaseObservation) -> Budget:
        if start.derivative is None and start.failure.symptom != ABSENT:
            return Budget()
        return Budget(attempts=8 if self.binding.is_slow else 60)  # each evaluates the reference some hundred times

    @property
    def _is_staged(self) -> bool:
        return self.staged and "stage" in self.library.dialect.modes

    def revisit(self, seen: CaseObservation) -> CaseObservation | None:
        """Prefer the plainer script, if a derivative that was screened compiled is wrong without that too."""
        unstaged = replace(self, staged=False)
        if seen.derivative and self._is_staged and (plain := unstaged.observe(seen.case, seconds=self.patience)):
            return unstaged.revisit(plain)
        return super().revisit(seen)

    def notes(self, seen: CaseObservation, defect: Defect[CaseObservation]) -> dict[str, Any]:
        """Note the derivative too, as `Slope` in triage/cross_check.py reads it."""
        notes = super().notes(seen, defect)
        if seen.derivative:
            made, failure, claim, _ = seen.derivative
            direction = [d if d is None else Tensor.of(np.asarray(d)) for d in claim.direction]
            expected = Tensor.of(np.asarray(failure.expected))
            notes["slope"] = [made.mode, self.target.operands, list(made.places), direction, expected, failure.allowed]
        return notes
