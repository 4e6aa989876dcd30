"""Runs a case again differentiated or compiled, beside its eager run."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from opjury.calls import Outcome
from opjury.catalog.cases import Case
from opjury.catalog.values import make_case
from opjury.differential.screening import death
from opjury.modes.compiling import COMPILE_SECONDS, compiled_form
from opjury.modes.differentiating import Target, differentiate
from opjury.modes.lines import Lines
from opjury.modes.plans import DIFFERENTIATED
from opjury.modes.verdicts import judge_compiled, judge_derivative
from opjury.oracles.differences import moved
from opjury.oracles.expectation import Expectation
from opjury.oracles.judge import widened
from opjury.triage.observing import Observation, Subject, known_expectation

_BESIDE = 2.0**-9


@dataclass(frozen=True)
class ModeSubject(Subject):
    """An API that is suspected when it is compiled, or when `target` is differentiated."""

    mode: str = "compiled"
    target: Target = Target(0, ())  # noqa: RUF009
    staged: bool = True

    @property
    def compiles(self) -> int | None:
        return 3 if self.mode == "compiled" else super().compiles and 4

    def _observations(
        self, case: Case, eager: Outcome, expectation: Expectation, fresh: bool, seconds: float | None
    ) -> Iterator[Observation]:
        binding, made = self.binding, None
        if self.mode == "compiled":
            call = compiled_form(binding.call(case))
        elif self.target.output < len(expectation.values or ()) and case.structure.dtype in DIFFERENTIATED:
            made = differentiate(binding, Lines(case, expectation, self.target.output), eager, self.target, self.mode)
            call = (
                made.call._replace(mode=made.call.mode._replace(staged=self.staged))
                if made and made.call.mode
                else None
            )
        else:
            return
        if call is None:
            return
        (outcome,) = self.pool[binding.api.library].run(
            [call], fresh=fresh, seconds=seconds if made else COMPILE_SECONDS
        )
        if outcome.status != "ok":
            if failure := death(outcome, case):
                yield Observation(case, failure, outcome, expectation, call=call)
        elif made and (failure := made.misshapen(outcome)):
            yield Observation(case, failure, outcome, expectation, call=call)
        elif made:
            for each in judge_derivative(binding, made, eager, outcome, self.target.output) or ():
                yield Observation(case, each.failure, outcome, expectation, call=call, derivative=(made, each))
        else:
            for failure in judge_compiled(binding, case, expectation, eager, outcome):
                yield Observation(case, failure, outcome, expectation, call=call)

    def is_right(self, case: Case) -> bool:
        """Whether its derivative can be judged on a case that it returns on, and passes."""
        binding, eager = self.binding, self.run(self.binding, case)
        lines = Lines(case, known_expectation(case, True), self.target.output)
        if eager.status != "ok" or (made := differentiate(binding, lines, eager, self.target, self.mode)) is None:
            return False
        (outcome,) = self.pool[binding.api.library].run([made.call])
        finite = outcome.status == "ok" and all(np.isfinite(value.array()).all() for value in outcome.values)
        return finite and judge_derivative(binding, made, eager, outcome, self.target.output) == []

    def observe(
        self, case: Case, *, confirm: bool = True, fresh: bool = False, seconds: float | None = None
    ) -> Observation | None:
        if not self.binding.accepts(case) or (eager := self.run(self.binding, case, False, seconds)).status != "ok":
            return None
        found = self._observations(case, eager, known_expectation(case, confirm), fresh, seconds)
        shown = [each for each in found if each.failure.symptom == self.symptom]
        seen = max(shown, key=lambda each: each.failure.verdict == "wrong", default=None)
        return None if seen and seen.derivative and self._follows_its_own_values(seen, eager) else seen

    def _follows_its_own_values(self, seen: Observation, eager: Outcome) -> bool:
        """An API may meet the reference at the input and part from it just beside, where it clips or adds an epsilon.
        Its derivative may then be right for its own function."""
        assert seen.derivative
        made, (failure, claim, _) = seen.derivative
        lines, output = made.lines, self.target.output
        gap = abs(failure.actual - failure.expected)
        if claim.order == 2 or not np.isfinite(gap):
            return False

        def deviation(case: Case, outcome: Outcome) -> tuple[Any, Any]:
            """From the reference, in the claim's terms, with the size of the values."""
            wanted = known_expectation(case, False).values
            if outcome.status != "ok" or wanted is None or wanted[output].shape != lines.shape:
                return 0, 0
            off = widened(self.binding.answer(outcome, case), output).reshape(lines.shape) - wanted[output]
            pair = [
                (off if claim.weights is None else np.conj(made.weights) * off).ravel(),
                np.abs(wanted[output]).ravel(),
            ]
            summed = claim.weights is not None and not lines.pointwise
            return (pair[0].sum(), pair[1].sum()) if summed else (pair[0][failure.element], pair[1][failure.element])

        here, size = deviation(seen.case, eager)
        for step in (_BESIDE, -_BESIDE):
            arrays = zip(moved(lines.point, claim.direction, step), seen.case.arrays, strict=True)
            beside = make_case(seen.case.structure, [new.reshape(old.shape) for new, old in arrays])
            if self.binding.accepts(beside):
                there, other_size = deviation(beside, self.run(self.binding, beside))
                if abs(there - here) > gap * _BESIDE / 4 + 16 * lines.precision.eps * (size + other_size):
                    return True
        return False
