"""Runs one library's APIs and their gradients through its compiler, and judges them wherever the eager ones are right.

A block is a list of cases (inputs) with one signature: the same shapes, dtypes and parameters. So it is compiled once,
and gets many values. A `Binding` turns a case into a call of one API.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np

from opjury.calls import Outcome, Program
from opjury.catalog.cases import Case
from opjury.catalog.operation import Operation
from opjury.catalog.values import canonical_cases
from opjury.checks.cases.coverage import key_of
from opjury.checks.cases.tally import Tally, eager_blocks, expectation_of
from opjury.checks.cases.variants import judge_variant
from opjury.checks.compiled.compiler import NO_COMPILER, TRIAL, Compiler, Unit, compiled_form, program_key
from opjury.checks.gradient.differentiating import DerivativeOf, Differentiation, differentiate, through_compiler
from opjury.checks.gradient.lines import Lines
from opjury.checks.gradient.verdicts import judge_derivative
from opjury.config import Compiled
from opjury.generate.fixed_cases import Block
from opjury.generate.mode_cases import boldest_blocks, compiled_blocks, gradient_blocks, is_kernel
from opjury.generate.patterns import FOR_DERIVATIVES
from opjury.matching.binding import Binding
from opjury.matching.discovery import Discovery
from opjury.matching.parameters import non_default
from opjury.oracles import dtypes
from opjury.oracles.exceptions import is_compiler_fault
from opjury.oracles.judge import right_elements
from opjury.runtime.client import Worker

_SPARE_BLOCKS = 2  # made beyond those wanted, since an API may refuse some
# Gradients are compiled from this many `compiled.signatures` on, since each costs two compiles.
_SIGNATURES_FOR_GRADIENTS = 4
_Returned = list[tuple[Case, Outcome]]  # a block's cases with their eager outcomes


def _cost_of(operation: Operation) -> int:
    """Return what one signature costs of `compiled.signatures`. An elementwise kernel is cheap to compile. A
    distribution only combines such kernels, so it gets the fewest signatures."""
    return 1 if is_kernel(operation) else 6 if operation.category == "distribution" else 3


class _Api:
    """Makes the units of one API, and records their outcomes in the tally."""

    def __init__(self, binding: Binding, library: Discovery, worker: Worker, tally: Tally) -> None:
        self._binding, self._library, self._worker, self._tally = binding, library, worker, tally

    def _note_refusal(self, case: Case, outcome: Outcome, **mode: object) -> None:
        is_fault = is_compiler_fault(outcome, self._library.internal_errors)
        self._tally.flag_refusal(self._binding, case, outcome, is_fault, **mode)

    def _judge_values(self, runs: dict[Case, tuple[Outcome, Program]], outcomes: Sequence[Outcome]) -> None:
        binding, tally, ran = self._binding, self._tally, list(zip(runs, outcomes, strict=False))
        tally.coverage(binding, "compiled").add(key_of(runs), ran, lambda case: runs[case][1])
        for case, outcome in ran:
            if outcome.status != "ok":
                self._note_refusal(case, outcome, mode="compiled")
                continue
            # The API counts as tested from its first case with a right eager element. Later cases skip that test.
            (eager, _), judged = runs[case], tally.judged[binding.api.name]
            if judged or self._has_right_elements(case, eager):
                judged["compiled"] += 1
            if outcome.values != eager.values:
                for failure in judge_variant(binding, case, expectation_of(case), eager, outcome):
                    tally.flag(binding, case, failure, mode="compiled")

    def _has_right_elements(self, case: Case, eager: Outcome) -> bool:
        expectation = expectation_of(case)
        return bool(expectation.values and right_elements(expectation, self._binding.answer(eager, case), 0).any())

    def value_units(self, blocks: Iterable[Block]) -> Iterator[Unit]:
        """Run blocks eagerly, and yield a unit for each in which some call succeeds."""
        binding = self._binding
        for block in blocks:
            for returned in eager_blocks(binding, [block], self._worker):
                runs = {case: (eager, form) for case, eager in returned if (form := compiled_form(binding.call(case)))}
                if not runs:
                    self._tally.reasons[binding.api.name] = "it has weights that are set by calls, or takes no tensor"
                    return
                # A recipe may pass a tensor's values as constants, which makes each call another program.
                first = next(iter(runs))
                alike = {case: run for case, run in runs.items() if program_key(run[1]) == program_key(runs[first][1])}
                # Compiled code may lack the check by which the API has refused some integers, and crash.
                is_risky = is_kernel(binding.operation) and first.structure.dtype in dtypes.INTEGERS
                self._tally.varied[binding.api.name] |= non_default(binding.api, binding.call(first))
                programs = [program for _, program in alike.values()]
                yield Unit(programs, partial(self._judge_values, alike), is_risky and len(returned) < len(block))

    def _judge_gradients(
        self,
        runs: Sequence[tuple[Outcome, Differentiation, Outcome]],
        target: DerivativeOf,
        outcomes: Sequence[Outcome],
    ) -> None:
        binding, tally = self._binding, self._tally
        fields = {"mode": "reverse", "operands": " ".join(target.operands)}
        for (eager, made, gradient), outcome in zip(runs, outcomes, strict=False):
            if outcome.status != "ok":
                self._note_refusal(made.lines.case, outcome, **fields)
                continue
            tally.judged[binding.api.name]["compiled_reverse"] += 1
            if outcome.values != gradient.values:
                for rejection in judge_derivative(binding, made, eager, outcome, target.output) or ():
                    if rejection.failure.verdict == "wrong":
                        tally.flag(binding, made.lines.case, rejection.failure, **fields)

    def _gradient_unit(self, returned: _Returned) -> Unit | None:
        """Make the unit of a block's gradients in all operands, on the cases where the eager gradient runs."""
        target, runs = DerivativeOf(0, returned[0][0].structure.operands), []
        for case, eager in returned:
            expectation = expectation_of(case)
            made = expectation.values and differentiate(
                self._binding, Lines(case, expectation, 0), eager, target, "reverse"
            )
            if made and (program := through_compiler(made.program)):
                (gradient,) = self._worker.run([made.program])
                if gradient.status != "ok" or not gradient.values:
                    break
                runs.append((eager, made._replace(program=program), gradient))
        alike = [run for run in runs if program_key(run[1].program) == program_key(runs[0][1].program)]
        programs = [made.program for _, made, _ in alike]
        return Unit(programs, partial(self._judge_gradients, alike, target)) if alike else None

    def gradient_units(self, blocks: Iterable[Block]) -> Iterator[Unit]:
        return filter(None, map(self._gradient_unit, eager_blocks(self._binding, blocks, self._worker)))


class CompiledScreening:
    """Screens one library: `submit` each operation, then `finish`. Tallies are complete only after that."""

    def __init__(self, library: Discovery, worker: Worker, seed: int, settings: Compiled) -> None:
        self._library, self._worker, self._seed, self._settings = library, worker, seed, settings
        self._compiler = Compiler(library, worker)

    def _note_obstacle(self, tally: Tally, bindings: Sequence[Binding]) -> None:
        """Record the broken compiler as a refusal by each API. Otherwise the gate, which compares this run with an
        earlier one (the baseline), would not notice that compiling has stopped working."""
        case, trial = canonical_cases(bindings[0].operation)[0], compiled_form(TRIAL) or Program.of(TRIAL)
        no_block = ""  # the refusal is about no particular block, so it has no block's key
        for binding in bindings:
            tally.coverage(binding, "compiled").add_lack(no_block, case, trial, self._compiler.obstacle)

    def _screen(self, binding: Binding, tally: Tally, blocks: Sequence[Block], most: int) -> bool:
        """Submit an API's units. Return False at once if its first is neither queued nor has had a case judged."""
        api, operation, seed = _Api(binding, self._library, self._worker, tally), binding.operation, self._seed
        units: Iterator[Unit] = islice(api.value_units(blocks), most)
        first = next(units, None)
        if first is None or not (self._compiler.submit(first) or tally.judged[binding.api.name]):
            return False
        # An elementwise kernel's signatures go to dtypes. Any other operation gets as many again with parameters.
        bold = 0 if operation.elementwise else most - 1
        units = chain(units, islice(api.value_units(boldest_blocks(binding, seed, [blocks[0][0].structure])), bold))
        has_gradients = "reverse" in self._library.dialect.modes and operation.category != "distribution"
        if (
            has_gradients
            and operation.dtypes[0] in dtypes.INEXACT
            and self._settings.signatures >= _SIGNATURES_FOR_GRADIENTS
        ):
            plain = gradient_blocks(operation, seed, 1)[:1]
            varied = () if operation.elementwise else boldest_blocks(binding, seed, [], FOR_DERIVATIVES)
            units = chain(units, islice(api.gradient_units(chain(varied, plain) if plain else ()), bold + 1))
        for unit in units:
            self._compiler.submit(unit)
        return True

    @np.errstate(all="ignore")
    def submit(self, bindings: Sequence[Binding]) -> Tally:
        """Start screening one operation's APIs, and return their tally."""
        tally, operation, obstacle = Tally(), bindings[0].operation, self._compiler.obstacle
        most = self._settings.signatures // _cost_of(operation)
        if obstacle or not most:
            reason = obstacle or f"it takes `compiled.signatures` of {_cost_of(operation)} or more"
            tally.reasons = {binding.api.name: reason for binding in bindings}
            if obstacle not in ("", NO_COMPILER):
                self._note_obstacle(tally, bindings)
            return tally
        blocks = compiled_blocks(operation, self._seed, most + _SPARE_BLOCKS)
        accepted_apis = 0
        for binding in bindings:
            if accepted_apis < self._settings.apis:
                accepted_apis += self._screen(binding, tally, blocks, most)
            else:
                tally.reasons[binding.api.name] = "other APIs of the operation used up `compiled.apis`"
        return tally

    @np.errstate(all="ignore")
    def finish(self) -> None:
        self._compiler.finish()
