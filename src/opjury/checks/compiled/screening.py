"""Runs one library's APIs through its compiler, and judges the results wherever the eager ones are right.

A block is a list of cases (inputs) with one signature: the same shapes, dtypes and parameters. So it is compiled once,
and gets many values. A `Binding` turns a case into a call of one API, and a `_Unit` is one API's calls on one block.
A slow compiler gets a bundle: the calls of many units as one program.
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
_SPARE_BLOCKS = 2  # made beyond those wanted, since an API may refuse some
_TRIAL = Call("__add__", (Tensor.of(np.ones(2, "float32")),) * 2, {}, method=True)
_NO_COMPILER = "the library has no compiler"


def compiled_form(code: Program | Call, mode: str = "compiled") -> Program | None:
    """Make a program a compiled function of all its tensors.

    Return None if it has no tensors, or if a call has steps before the one that gives its result (`Call.then`). Such
    steps set a layer's weights or mode, and the layer would be compiled again for every case.
    """
    program, tensors = Program.of(code), named_tensors(code)[0]
    if not tensors or any(isinstance(each, Call) and len(each.then) > 1 for each in program.body):
        return None
    return program._replace(mode=Mode(mode, tuple(range(len(tensors)))))


def _has_right_elements(binding: Binding, case: Case, expectation: Expectation, eager: Outcome) -> bool:
    """Tell whether any of the eager result is right, since only those elements are judged when compiled."""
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
    wrong_eagerly_too = {
        each.symptom for each in judge(expectation, before, names) if each.symptom in ("shape", "dtype")
    }
    # A compiler may reorder a formula's arithmetic, which costs digits where they cancel.
    verdicts = ("wrong", "inaccurate") if spec.elementwise or spec.robust else ("wrong",)
    found = judge(expectation, after, names, right)
    return [each for each in found if each.verdict in verdicts and each.symptom not in wrong_eagerly_too]


class _Unit(NamedTuple):
    """One API on cases that give the same program. `runs` has each case with its eager outcome and its call."""

    binding: Binding
    tally: Tally
    runs: list[tuple[Case, Outcome, Call]]
    # The API refused some of these integer cases eagerly. Compiled code may lack that check and crash, which would
    # lose a whole bundle, so the unit is compiled alone.
    is_risky: bool

    def judge_outcomes(self, outcomes: Sequence[Outcome]) -> None:
        """Record the cases' compiled outcomes in the tally: coverage, failures, and the count in `tally.judged`."""
        calls = {case: call for case, _, call in self.runs}
        runs = list(zip(calls, outcomes, strict=False))
        coverage = self.tally.coverage(self.binding, "compiled")
        coverage.add(key_of(calls), runs, lambda case: compiled_form(calls[case]) or calls[case])
        for (case, eager, _), outcome in zip(self.runs, outcomes, strict=False):
            if outcome.status != "ok":
                self.tally.flag_refusal(self.binding, case, outcome, mode="compiled")
                continue
            # The API counts as tested from its first case with a right eager element. Later cases skip that test.
            judged_so_far = self.tally.judged[self.binding.api.name]
            if judged_so_far or _has_right_elements(self.binding, case, expectation_of(case), eager):
                judged_so_far["compiled"] += 1
            if outcome.values != eager.values:
                for failure in judge_compiled(self.binding, case, expectation_of(case), eager, outcome):
                    self.tally.flag(self.binding, case, failure, mode="compiled")


def _cost_of(operation: Operation) -> int:
    """Return what one signature costs of `compiled.signatures`. An elementwise kernel is cheap to compile. A
    distribution only combines such kernels, so it gets the fewest signatures."""
    return 1 if is_kernel(operation) else 6 if operation.category == "distribution" else 3


def _program_key(call: Call) -> object:
    """Return a key that calls share if they differ only in their tensors' values, and so compile alike."""
    tensors, expressions = named_tensors(call)
    return expressions, [(tensor.dtype, tensor.shape) for tensor in tensors.values()]


def _member_outcome(outcome: Outcome, member: int) -> Outcome:
    """Extract one call's part of a bundle's outcome. `detail` has each value's path in the result, separated by spaces.
    For "[0] [1][0] [1][1]", member 1 gets the last two values, with the paths "[0] [1]"."""
    start = f"[{member}]"
    located = zip(outcome.values, outcome.detail.split(" "), strict=True)
    own = [(value, path) for value, path in located if path.startswith(start)]
    return Outcome("ok", tuple(value for value, _ in own), " ".join(path[len(start) :] for _, path in own))


class Compiler:
    """Screens one library: `submit` each operation, then `finish`. A library with a "traced" mode, which traces without
    compiling, has a slow compiler and gets bundles. `_obstacle` says why nothing can be compiled, or is empty."""

    def __init__(self, library: Discovery, worker: Worker, seed: int, settings: Compiled) -> None:
        self._worker, self._seed, self._settings = worker, seed, settings
        self._uses_bundles = "traced" in library.dialect.modes
        self._waiting: list[_Unit] = []
        self._obstacle = self._try_out() if "compiled" in library.dialect.modes else _NO_COMPILER

    def _send(self, calls: Sequence[Program | Call], mode: str = "compiled") -> list[Outcome]:
        """Run calls compiled or traced. If the first fails, return only its outcome: the rest would compile again."""
        forms = [form for call in calls if (form := compiled_form(call, mode))]
        seconds = COMPILE_SECONDS if self._uses_bundles else _QUICK_COMPILE_SECONDS
        outcomes = self._worker.run(forms[:1], seconds=seconds)
        if outcomes[0].status != "ok":
            return outcomes
        return outcomes + self._worker.run_until_death(forms[1:])

    def _try_out(self) -> str:
        """Compile a trial call. Return why that fails here, such as a missing C++ compiler, or "" if it works."""
        self._worker.ask("warm_compiler")
        (outcome,) = self._send([_TRIAL])
        return "" if outcome.status == "ok" else f"its compiler does not work on this machine: {outcome.gist}"

    def _note_obstacle(self, tally: Tally, bindings: Sequence[Binding]) -> None:
        """Record the broken compiler as a refusal by each API. Otherwise the gate, which compares this run with an
        earlier one (the baseline), would not notice that compiling has stopped working."""
        case, trial = canonical_cases(bindings[0].operation)[0], compiled_form(_TRIAL) or Program.of(_TRIAL)
        no_block = ""  # the refusal is about no particular block, so it has no block's key
        for binding in bindings:
            tally.coverage(binding, "compiled").add_lack(no_block, case, trial, self._obstacle)

    def _units(self, binding: Binding, tally: Tally, blocks: Sequence[list[Case]], most: int) -> Iterator[_Unit]:
        """Run blocks eagerly, and yield up to `most` units: one for each block in which some call succeeds."""
        for returned in islice(eager_blocks(binding, blocks, self._worker), most):
            runs = [(case, eager, binding.call(case)) for case, eager in returned]
            first_case, _, first_call = runs[0]
            if compiled_form(first_call) is None:
                tally.reasons[binding.api.name] = "it has weights that are set by calls, or takes no tensor"
                return
            # The catalog's recipe for calling an API may pass a tensor's values as constants. Each such call is another
            # program, so only those like the first are kept.
            key = _program_key(first_call)
            structure = first_case.structure
            offered = sum(case.structure == structure for block in blocks for case in block)
            is_risky = is_kernel(binding.operation) and structure.dtype in dtypes.INTEGERS and len(runs) < offered
            alike = [(case, eager, call) for case, eager, call in runs if _program_key(call) == key]
            yield _Unit(binding, tally, alike, is_risky)

    def _run_together(self, units: Sequence[_Unit]) -> None:
        """Compile the units' calls as the statements of one program. If that fails, each half is tried by itself."""
        if len(units) == 1:
            units[0].judge_outcomes(self._send([call for _, _, call in units[0].runs]))
            return
        # One program for each round, with one call from each unit. A unit with fewer cases repeats them.
        rounds = range(max(len(unit.runs) for unit in units))
        bodies = [tuple(unit.runs[turn % len(unit.runs)][2] for unit in units) for turn in rounds]
        outcomes = self._send([Program(body, tuple(map(Ref, range(len(body))))) for body in bodies])
        if all(outcome.status == "ok" for outcome in outcomes):
            for member, unit in enumerate(units):
                unit.judge_outcomes([_member_outcome(outcome, member) for outcome in outcomes])
        else:
            failed = next(outcome for outcome in outcomes if outcome.status != "ok")
            _LOG.info("halving %d calls after %s: %s", len(units), failed.status, failed.gist)
            self._run_together(units[: len(units) // 2])
            self._run_together(units[len(units) // 2 :])

    def _compile_or_queue(self, binding: Binding, tally: Tally, blocks: Sequence[list[Case]], most: int) -> bool:
        """Compile each of an API's units now, or queue it for a bundle once it is known to trace. Return whether the
        API is accepted: its first unit was queued, or had a case judged. If not, its other units are skipped."""
        accepted = False
        for unit in self._units(binding, tally, blocks, most):
            if unit.is_risky or not self._uses_bundles:
                self._run_together([unit])
                accepted = bool(tally.judged[binding.api.name])  # `_Unit.judge_outcomes` has just counted the cases
            elif (traced := self._send([unit.runs[0][2]], "traced"))[0].status == "ok":
                self._waiting.append(unit)
                accepted = True
            else:
                unit.judge_outcomes(traced)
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
        blocks = compiled_blocks(operation, self._seed, most + _SPARE_BLOCKS)
        accepted_apis = 0
        for binding in bindings:
            if accepted_apis < self._settings.apis:
                accepted_apis += self._compile_or_queue(binding, tally, blocks, most)
            else:
                tally.reasons[binding.api.name] = "other APIs of the operation used up `compiled.apis`"
        if len(self._waiting) >= _BUNDLE:
            self.finish()
        return tally
