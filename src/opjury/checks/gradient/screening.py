"""Takes one library's APIs for an operation through reverse mode, forward mode and second derivatives.

A block is a list of cases (inputs) with one signature: the same shapes, dtypes and parameters. A `Binding` turns a case
into a call of one API, and `eager` is that plain call's outcome. A target is one derivative to take (`DerivativeOf`).
"""

import math
import re
from collections.abc import Sequence
from functools import partial
from itertools import chain, islice, product
from typing import Any

import numpy as np

from opjury.calls import Outcome
from opjury.catalog.cases import Case, Structure
from opjury.catalog.values import ordinary_case
from opjury.checks.cases.coverage import key_of
from opjury.checks.cases.tally import Tally, eager_blocks, expectation_of
from opjury.checks.gradient.differentiating import DERIVATIVES, DerivativeOf, Differentiation, differentiate
from opjury.checks.gradient.lines import Lines
from opjury.checks.gradient.operand_mapping import operand_places
from opjury.checks.gradient.scripts import assert_gradient
from opjury.checks.gradient.verdicts import judge_absence, judge_derivative
from opjury.generate.mode_cases import boldest_blocks, gradient_blocks, is_kernel, unusual_gradient_blocks
from opjury.generate.patterns import FOR_DERIVATIVES
from opjury.matching.binding import Binding
from opjury.matching.discovery import Discovery
from opjury.matching.parameters import non_default
from opjury.oracles.exceptions import is_backward_fault
from opjury.runtime.client import Worker

_MAX_OUTPUTS = 2  # only an operation's first outputs are differentiated
_SLOW_SIGNATURES = 2  # for an API that the catalog marks as slow
# Forward mode and second derivatives get the first 1 / this of the signatures.
_FURTHER_SHARE = 3
# Those modes cost more than the gradient. With no more signatures than this, only elementwise kernels get them.
_FEW_SIGNATURES = 2


class _Gradients:
    """Screens APIs of one operation, and collects the results in `tally`."""

    def __init__(self, library: Discovery, worker: Worker) -> None:
        self.tally, self._worker, self._dialect = Tally(), worker, library.dialect
        self._layouts = library.layouts
        self._modes = [mode for mode in DERIVATIVES if mode in library.dialect.modes]
        self._lines: dict[tuple[Case, int], Lines] = {}

    def _differentiation(
        self, binding: Binding, case: Case, eager: Outcome, target: DerivativeOf, mode: str
    ) -> Differentiation | None:
        """Make the program for one derivative on a case, or return None if the case has no such derivative."""
        expectation = expectation_of(case)
        if expectation.values is None or target.output >= len(expectation.values):
            return None
        if (case, target.output) not in self._lines:
            self._lines[case, target.output] = Lines(case, expectation, target.output)
        return differentiate(
            binding, self._lines[case, target.output], eager, target, mode, with_weights=bool(self._dialect.variable)
        )

    def _with_gradient(self, binding: Binding, case: Case, eager: Outcome, target: DerivativeOf) -> set[str] | None:
        """Run reverse mode, record it in the tally, and name the operands whose gradient is not zero. Return None if
        the call fails. If a gradient has the wrong size all operands are named, so that `_run` reports it."""
        made = self._differentiation(binding, case, eager, target, "reverse")
        if made is None:
            return set()
        (outcome,) = self._worker.run([made.program])
        self.tally.coverage(binding, "reverse").add(key_of([case], target), [(case, outcome)], lambda _: made.program)
        if outcome.status != "ok":
            self.tally.flag_refusal(binding, case, outcome, **_bucket_fields("reverse", target))
            return None
        if made.misshapen(outcome):
            return set(target.operands)
        names = case.structure.slot_names
        return {names[index] for index, gradient in (made.gradients(outcome) or {}).items() if gradient.any()}

    def _note_operands(
        self, binding: Binding, case: Case, eager: Outcome, target: DerivativeOf, found: set[str]
    ) -> None:
        """Record which operands get a gradient, and flag one that must get one and silently does not."""
        coverage = self.tally.coverage(binding, "reverse")
        for name in target.operands:
            key = key_of([case], target.output, name)
            if name in found:
                coverage.add_property(key, case)
            elif made := self._differentiation(binding, case, eager, DerivativeOf(target.output, (name,)), "reverse"):
                message = f"its gradient in {name} is absent or zero"
                coverage.add_lack(key, case, made.program, message, assert_gradient(self._dialect))
                if not target.output and _is_learnt(binding, name):
                    self._flag_absence(binding, case, eager, DerivativeOf(target.output, (name,)))

    def _flag_absence(self, binding: Binding, case: Case, eager: Outcome, target: DerivativeOf) -> None:
        made = self._differentiation(binding, case, eager, target, "reverse")
        if made and (outcome := self._worker.run([made.program])[0]).status == "ok":
            for failure in judge_absence(binding, made, eager, outcome, target.output):
                self.tally.flag(binding, case, failure, **_bucket_fields("reverse", target))

    def _targets(self, binding: Binding, case: Case, eager: Outcome) -> list[DerivativeOf]:
        """List the derivatives that the API provides. One that raises, or is None or zero, counts as not provided."""
        slots = case.structure.slot_names
        names = tuple(dict.fromkeys(slots[index] for index in operand_places(binding, case.structure)))
        with_gradient, targets = partial(self._with_gradient, binding, case, eager), []
        for output in range(min(_MAX_OUTPUTS, len(expectation_of(case).values or ()))):
            found = with_gradient(DerivativeOf(output, names))
            if found is None and len(names) > 1:  # one operand may have caused the refusal, so try each alone
                found = {name for name in names if with_gradient(DerivativeOf(output, (name,)))}
            if found is not None:
                self._note_operands(binding, case, eager, DerivativeOf(output, names), found)
            if found:
                targets.append(DerivativeOf(output, tuple(name for name in names if name in found)))
        reason = "its gradient is absent or zero on ordinary input" if names else "no operand reaches it as it is"
        if not targets:
            self.tally.reasons.setdefault(binding.api.name, reason)
        return targets

    def _run(self, binding: Binding, returned: list[tuple[Case, Outcome]], target: DerivativeOf, mode: str) -> None:
        """Take one derivative on each of a block's cases, which come with their eager outcomes, and judge it."""
        pairs = [(eager, self._differentiation(binding, case, eager, target, mode)) for case, eager in returned]
        ready = [(eager, made) for eager, made in pairs if made]
        # A refusal is slow, so the first case goes alone.
        outcomes = self._worker.run([made.program for _, made in ready[:1]])
        if outcomes and outcomes[0].status == "ok":
            outcomes += self._worker.run_until_death([made.program for _, made in ready[1:]])
        if calls := {made.lines.case: made.program for _, made in ready}:
            runs = list(zip(calls, outcomes, strict=False))
            self.tally.coverage(binding, mode).add(key_of(calls, target), runs, calls.__getitem__)
        for (eager, made), outcome in zip(ready, outcomes, strict=False):
            case, fields = made.lines.case, _bucket_fields(mode, target)
            if outcome.status != "ok":
                may_be_promised = mode == "reverse" and is_backward_fault(outcome, binding.api.normalised)
                self.tally.flag_refusal(binding, case, outcome, may_be_promised, **fields)
            elif failure := made.misshapen(outcome):
                self.tally.judged[binding.api.name][mode] += 1
                self.tally.flag(binding, case, failure, **fields)
            elif (rejections := judge_derivative(binding, made, eager, outcome, target.output)) is not None:
                self.tally.judged[binding.api.name][mode] += 1
                for rejection in rejections:
                    self.tally.flag(binding, case, rejection.failure, **fields)
            elif mode == "reverse":  # an operand that has a gradient on other input may have none here
                for name in {case.structure.slot_names[index] for index in made.places.keys() - made.paths(outcome)}:
                    self._flag_absence(binding, case, eager, DerivativeOf(target.output, (name,)))
        if ready and self.tally.judged[binding.api.name]:
            self.tally.varied[binding.api.name] |= non_default(binding.api, binding.call(returned[0][0]))

    def exercise(self, binding: Binding, blocks: Sequence[list[Case]], most: int, seed: int) -> None:
        """Screen one API on up to `most` blocks, and then its gradient alone on options, pairs of parameters and
        unusual tensors. Its targets are found once, on ordinary values."""
        most = min(most, _SLOW_SIGNATURES) if binding.is_slow else most
        gets_further_modes = not binding.is_slow and (most > _FEW_SIGNATURES or is_kernel(binding.operation))
        targets, tried = None, []
        for number, returned in enumerate(islice(eager_blocks(binding, blocks, self._worker), most)):
            if targets is None:
                first_case, _ = returned[0]
                example = ordinary_case(first_case.structure, np.random.default_rng(0))
                probes = eager_blocks(binding, [[example]], self._worker)
                case, eager = next(probes, returned)[0]  # the block's own first case, if the example is refused
                targets = self._targets(binding, case, eager)
            if not targets:
                return
            for mode in self._modes if number * _FURTHER_SHARE < most and gets_further_modes else self._modes[:1]:
                for target in targets:
                    self._run(binding, returned, target, mode)
            tried.append(returned[0][0].structure)
        if targets and not binding.is_slow and binding.operation.category != "distribution":
            bold = islice(boldest_blocks(binding, seed, tried, FOR_DERIVATIVES), most // 2 * (1 + len(binding.options)))
            unusual = islice(unusual_gradient_blocks(binding, seed, self._layouts), max(most - _FEW_SIGNATURES, 0))
            for returned, target in product(eager_blocks(binding, chain(bold, unusual), self._worker), targets):
                self._run(binding, returned, target, "reverse")


def _is_learnt(binding: Binding, name: str) -> bool:
    """Tell whether an operand is one that training needs a gradient in, and no label, statistic or setting."""
    operation, is_stopped = binding.operation, re.search("stop_grad|detach", binding.name)
    if operation.family in ("creation", "metric", "distribution") or operation.is_own_reference or is_stopped:
        return False
    if operation.family == "special" and len(Structure.drawn(operation, operation.dtypes[0], plain=0).operands) > 1:
        return False  # the derivative in an order or a shape has no closed form, and libraries leave it out on purpose
    # What a layer's constructor gets is only its weights' first value.
    has_more = operation.family != "loss" and binding.api.form != "class"
    return name == "x" or (has_more and name in ("y", "z", "xs", "weight", "bias", "updates"))


def _bucket_fields(mode: str, target: DerivativeOf) -> dict[str, Any]:
    return {"mode": mode, "output": target.output, "operands": " ".join(target.operands)}


@np.errstate(all="ignore")
def judge_gradients(
    bindings: Sequence[Binding], library: Discovery, worker: Worker, seed: int, signatures: int
) -> Tally:
    """Screen the derivatives of one library's APIs for one operation."""
    run = _Gradients(library, worker)
    if bindings[0].operation.category == "distribution":
        signatures = math.ceil(signatures / 2)  # their derivatives are put together from those of other operations
    blocks = gradient_blocks(bindings[0].operation, seed, signatures)
    for binding in bindings:
        if "reverse" not in library.dialect.modes:
            run.tally.reasons[binding.api.name] = "the library's adapter has no gradients"
        elif not blocks:
            run.tally.reasons[binding.api.name] = "it has no floating operand"
        else:
            run.exercise(binding, blocks, signatures, seed)
    return run.tally
