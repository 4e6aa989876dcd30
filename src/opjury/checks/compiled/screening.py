"""Runs one library's APIs through its compiler, and judges the results wherever the eager ones are right.

Each signature (shapes, dtypes and parameters) is compiled once, and gets many values. A slow compiler gets a bundle of
calls as one program.
"""

import logging
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from opjury.calls import Call, Mode, Outcome, Program, Ref, Tensor
from opjury.calls.printing import named_tensors
from opjury.catalog.cases import Case
from opjury.catalog.operation import Operation
from opjury.catalog.values import canonical_cases
from opjury.checks.cases.coverage import key_of
from opjury.checks.cases.tally import Tally, eager_blocks, expectation_of
from opjury.config import Compiled
from opjury.generate.mode_cases import compiled_blocks, is_kernel
from opjury.matching.binding import Binding
from opjury.matching.discovery import Discovery
from opjury.oracles import dtypes
from opjury.oracles.expectation import Expectation
from opjury.oracles.failures import Failure
from opjury.oracles.judge import judge, right_elements
from opjury.oracles.tolerance import identical
from opjury.runtime.client import COMPILE_SECONDS, Worker

_LOG = logging.getLogger(__name__)
# A compiler that gets no bundles takes a few seconds at most, unless it is folding a constant that never ends.
_QUICK_COMPILE_SECONDS = 20
# Twenty operations in one of torch's graphs take little longer to compile than one.
_BUNDLE = 24
_TRIAL = Call("__add__", (Tensor.of(np.ones(2, "float32")),) * 2, {}, method=True)
_NO_COMPILER = "the library has no compiler"


def compiled_form(code: Program | Call, mode: str = "compiled") -> Program | None:
    """Make a program a compiled function of all its tensors.

    Return None if it has none, or is a layer that is given its weights first, which would be compiled for every case.
    """
    program, tensors = Program.of(code), named_tensors(code)[0]
    if not tensors or any(isinstance(each, Call) and len(each.then) > 1 for each in program.body):
        return None
    return program._replace(mode=Mode(mode, tuple(range(len(tensors)))))


def _has_right_elements(binding: Binding, case: Case, expectation: Expectation, eager: Outcome) -> bool:
    """Tell whether any of the eager result is right, so that a compiled run can be held to something."""
    return expectation.values is not None and bool(right_elements(expectation, binding.answer(eager, case), 0).any())


def judge_compiled(
    binding: Binding, case: Case, expectation: Expectation, eager: Outcome, compiled: Outcome
) -> list[Failure]:
    """List the failures of a compiled result, in the elements that were right eagerly and have changed."""
    if expectation.values is None or compiled.values == eager.values:
        return []
    before, after = binding.answer(eager, case), binding.answer(compiled, case)
    right = [right_elements(expectation, before, output) for output in range(len(expectation.values))]
    if not all(each.any() or not each.size for each in right):
        return []
    for output, (old, new) in enumerate(zip(before.arrays, after.arrays[: len(right)], strict=False)):
        if old.shape == new.shape == right[output].shape:
            right[output] = right[output] & ~identical(old, new)
    names, spec = binding.api.known_as, expectation.spec
    already = {each.symptom for each in judge(expectation, before, names) if each.symptom in ("shape", "dtype")}
    # A compiler may reorder a formula's arithmetic, which costs digits where they cancel.
    verdicts = ("wrong", "inaccurate") if spec.elementwise or spec.robust else ("wrong",)
    found = judge(expectation, after, names, right)
    return [each for each in found if each.verdict in verdicts and each.symptom not in already]


class _Unit(NamedTuple):
    """One API on cases that give the same program, with their eager outcomes."""

    binding: Binding
    tally: Tally
    runs: list[tuple[Case, Outcome, Call]]
    # It refused some integers eagerly. Compiled code may lack that check and die, and take a whole bundle with it.
    is_risky: bool

    def settle(self, outcomes: Sequence[Outcome]) -> None:
        """Judge the compiled outcomes of the cases, and record them in the tally."""
        calls = {case: call for case, _, call in self.runs}
        runs = list(zip(calls, outcomes, strict=False))
        coverage = self.tally.coverage(self.binding, "compiled")
        coverage.add(key_of(calls), runs, lambda case: compiled_form(calls[case]) or calls[case])
        for (case, eager, _), outcome in zip(self.runs, outcomes, strict=False):
            if outcome.status != "ok":
                self.tally.flag_refusal(self.binding, case, outcome, mode="compiled")
                continue
            counts = self.tally.judged[self.binding.api.name]
            if counts or _has_right_elements(self.binding, case, expectation_of(case), eager):
                counts["compiled"] += 1
            if outcome.values != eager.values:
                for failure in judge_compiled(self.binding, case, expectation_of(case), eager, outcome):
                    self.tally.flag(self.binding, case, failure, mode="compiled")


def _cost_of(operation: Operation) -> int:
    """Weigh one signature. An elementwise kernel is cheap to compile, and a distribution only combines such."""
    return 1 if is_kernel(operation) else 6 if operation.category == "distribution" else 3


def _program_of(call: Call) -> object:
    """Return a key that calls share if they differ only in their tensors' values, and so compile alike."""
    tensors, expressions = named_tensors(call)
    return expressions, [tensor[:2] for tensor in tensors.values()]


def _share(outcome: Outcome, member: int) -> Outcome:
    """Extract one call's part of a bundle's outcome."""
    start = f"[{member}]"
    own = [pair for pair in zip(outcome.values, outcome.detail.split(" "), strict=True) if pair[1].startswith(start)]
    return Outcome("ok", tuple(value for value, _ in own), " ".join(path[len(start) :] for _, path in own))


class Compiler:
    """Screens one library. If its dialect can trace without compiling, its compiler is slow and gets bundles."""

    def __init__(self, library: Discovery, worker: Worker, seed: int, settings: Compiled) -> None:
        self._worker, self._seed, self._settings = worker, seed, settings
        self._bundles = "traced" in library.dialect.modes
        self._waiting: list[_Unit] = []
        self._obstacle = self._try_out() if "compiled" in library.dialect.modes else _NO_COMPILER

    def _send(self, calls: Sequence[Program | Call], mode: str = "compiled") -> list[Outcome]:
        """Run calls compiled or traced. Stop if the first is refused, since each other would try to compile again."""
        forms = [form for call in calls if (form := compiled_form(call, mode))]
        outcomes = self._worker.run(forms[:1], seconds=COMPILE_SECONDS if self._bundles else _QUICK_COMPILE_SECONDS)
        if outcomes[0].status != "ok":
            return outcomes
        return outcomes + self._worker.run_until_death(forms[1:])

    def _try_out(self) -> str:
        """Compile a trial call. Return why that fails here, such as a missing C++ compiler, or else nothing."""
        self._worker.ask("warm_compiler")
        (outcome,) = self._send([_TRIAL])
        return "" if outcome.status == "ok" else f"its compiler does not work on this machine: {outcome.gist}"

    def _note_obstacle(self, tally: Tally, bindings: Sequence[Binding]) -> None:
        """Record the broken compiler as a refusal, or a comparison with a working baseline would pass."""
        case, trial = canonical_cases(bindings[0].operation)[0], compiled_form(_TRIAL) or Program.of(_TRIAL)
        for binding in bindings:
            tally.coverage(binding, "compiled").add_lack("", case, trial, self._obstacle)

    def _units(self, binding: Binding, tally: Tally, blocks: Sequence[list[Case]], most: int) -> Iterator[_Unit]:
        """Run blocks of cases eagerly, and make a unit of each of the first `most` that the API returns on."""
        for returned in islice(eager_blocks(binding, blocks, self._worker), most):
            runs = [(case, eager, binding.call(case)) for case, eager in returned]
            if compiled_form(runs[0][2]) is None:
                tally.reasons[binding.api.name] = "it has weights that are set by calls, or takes no tensor"
                return
            # A recipe may turn values into constants, and each of those would be another program.
            first = _program_of(runs[0][2])
            structure = runs[0][0].structure
            offered = sum(case.structure == structure for block in blocks for case in block)
            is_risky = is_kernel(binding.operation) and structure.dtype in dtypes.INTEGERS and len(runs) < offered
            yield _Unit(binding, tally, [run for run in runs if _program_of(run[2]) == first], is_risky)

    def _run_together(self, units: Sequence[_Unit]) -> None:
        """Compile the units' calls as the statements of one program. If that fails, each half is tried by itself."""
        if len(units) == 1:
            units[0].settle(self._send([call for _, _, call in units[0].runs]))
            return
        rounds = range(max(len(unit.runs) for unit in units))
        bodies = [tuple(unit.runs[turn % len(unit.runs)][2] for unit in units) for turn in rounds]
        outcomes = self._send([Program(body, tuple(map(Ref, range(len(body))))) for body in bodies])
        if all(outcome.status == "ok" for outcome in outcomes):
            for member, unit in enumerate(units):
                unit.settle([_share(outcome, member) for outcome in outcomes])
        else:
            failed = next(outcome for outcome in outcomes if outcome.status != "ok")
            _LOG.info("halving %d calls after %s: %s", len(units), failed.status, failed.gist)
            self._run_together(units[: len(units) // 2])
            self._run_together(units[len(units) // 2 :])

    def _take(self, binding: Binding, tally: Tally, blocks: Sequence[list[Case]], most: int) -> bool:
        """Compile or queue an API's units. Return False, and spare it the rest, if its first is refused."""
        accepted = False
        for unit in self._units(binding, tally, blocks, most):
            if unit.is_risky or not self._bundles:
                self._run_together([unit])
                accepted = bool(tally.judged[binding.api.name])
            elif (traced := self._send([unit.runs[0][2]], "traced"))[0].status == "ok":
                self._waiting.append(unit)
                accepted = True
            else:
                unit.settle(traced)
            if not accepted:
                break
        return accepted

    @np.errstate(all="ignore")
    def finish(self) -> None:
        """Compile the units that are waiting. Tallies are complete only after this."""
        if self._waiting:
            self._run_together(self._waiting)
        self._waiting = []

    @np.errstate(all="ignore")
    def submit(self, bindings: Sequence[Binding]) -> Tally:
        """Start screening one operation's APIs, and return their tally."""
        tally, operation = Tally(), bindings[0].operation
        most = self._settings.signatures // _cost_of(operation)
        if self._obstacle or not most:
            reason = self._obstacle or f"it takes `compiled.signatures` of {_cost_of(operation)} or more"
            tally.reasons = {binding.api.name: reason for binding in bindings}
            if self._obstacle not in ("", _NO_COMPILER):
                self._note_obstacle(tally, bindings)
            return tally
        blocks = compiled_blocks(operation, self._seed, most + 2)
        taken = 0
        for binding in bindings:
            if taken < self._settings.apis:
                taken += self._take(binding, tally, blocks, most)
            else:
                tally.reasons[binding.api.name] = "other APIs of the operation used up `compiled.apis`"
        if len(self._waiting) >= _BUNDLE:
            self.finish()
        return tally
