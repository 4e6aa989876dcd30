"""Runs a sweep: one API goes through an operation's fixed cases, and then a reserve until it is tested in depth.

A case is one input, and its structure is all of it but the tensors' values. A block is a list of cases with one
signature (dtype, shapes and parameters). Libraries that compile each signature get only a few of them.
"""

import sys
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from more_itertools import chunked

from opjury.calls import Outcome
from opjury.calls.shared_memory import CAPACITY
from opjury.catalog.cases import Case, Structure
from opjury.generate.depth import Depth, settings_of
from opjury.generate.fixed_cases import CANONICAL_STRUCTURES, Block, SweepPlan
from opjury.matching.binding import Binding
from opjury.oracles import dtypes
from opjury.runtime.client import Worker
from opjury.store.archive import load_outcomes

# An API that refuses this many blocks of the reserve has shown what it takes.
_MAX_RESERVE_REFUSALS = 24
# Blocks for parameter values that only refused dtypes had. A parameter such as a shape has too many to give them all.
_MAX_MISSED_BLOCKS = 6
# A method or a layer runs the kernel of its function, which gets every case. This many reach each common dtype.
_MIRROR_SIGNATURES = 12
_SLOW_SIGNATURES = 5  # for an API that the catalog marks as slow
# The signatures that a compiled elementwise API gets beyond the canonical ones and a long tensor of each dtype.
_ELEMENTWISE_SHAPES = 2
# A distribution's quantity is a formula in operations that have sweeps of their own. Half as many if it is compiled.
_FORMULA_SIGNATURES = 12
# Where the result's shape follows from the values, each new shape is compiled too. A block ends after this many.
_NEW_RESULT_SHAPES = 3
# A request costs as much as dozens of small calls.
_BLOCKS_TOGETHER = 16


def hang_seconds(case: Case) -> float:
    """Give the short time limit that applies once a hang is known. A finding gets the full time again."""
    return 0.25 if case.size <= 1024 else 1


class Swept(NamedTuple):
    """One API's `outcomes`, by the case's index in the plan, and its `gaps`: the dtypes that it refuses or hangs on."""

    outcomes: dict[int, Outcome]
    gaps: list[str]

    @classmethod
    def load(cls, row: list[Any]) -> "Swept":
        return cls(load_outcomes(row[0]), row[1])


class Allowance:
    """Decides which cases an API gets: only layouts that its library has, and signatures it can afford to compile."""

    def __init__(self, max_signatures: int | None, has_layouts: bool) -> None:
        self._most, self._has_layouts = max_signatures, has_layouts
        self._signatures: set[str] = set()

    @property
    def left(self) -> int:
        return sys.maxsize if self._most is None else self._most - len(self._signatures)

    def admits(self, structure: Structure) -> bool:
        if structure.layout != "contiguous" and not self._has_layouts:
            return False
        return self._most is None or len(self._signatures) < self._most or structure.signature in self._signatures

    def spend(self, structure: Structure) -> None:
        self._signatures.add(structure.signature)

    def refund(self, structure: Structure) -> None:
        """Take back a signature that the API refused, since a refusal compiles nothing."""
        self._signatures.discard(structure.signature)


def _max_signatures(plan: SweepPlan, binding: Binding, compiled: int | None) -> int | None:
    if binding.is_slow:
        return _SLOW_SIGNATURES
    if plan.operation.category == "distribution":
        return _FORMULA_SIGNATURES // (2 if compiled else 1)
    if compiled and plan.operation.elementwise and not plan.varied:
        return min(compiled, CANONICAL_STRUCTURES + len(plan.operation.dtypes) + _ELEMENTWISE_SHAPES)
    return compiled or (_MIRROR_SIGNATURES if binding.api.mirrors else None)


class _Sweep:
    def __init__(self, plan: SweepPlan, binding: Binding, worker: Worker, has_layouts: bool, hangs: bool) -> None:
        self._plan, self._binding, self._worker = plan, binding, worker
        compiled = worker.environment.settings.max_signatures
        self._allowance = Allowance(_max_signatures(plan, binding, compiled), has_layouts)
        self._compiles_results = bool(compiled) and not plan.operation.elementwise
        self._result_shapes: set[tuple[object, ...]] = set()
        self._depth = Depth(plan.min_cases)
        self._supported: dict[str, bool] = {}
        self._variant = 0  # a canonical structure that the API takes
        self.hangs = hangs  # after one hang, other dtypes and the operation's other APIs are likely to hang too
        self._dies = False
        self._done: set[int] = set()
        self.outcomes: dict[int, Outcome] = {}

    def _send_in_turns(self, block: Block, seconds: float | None) -> list[Outcome]:
        """Run a block a few cases at a time, until it hangs or has given too many new shapes of result."""
        outcomes: list[Outcome] = []
        most = len(self._result_shapes) + _NEW_RESULT_SHAPES
        for batch in chunked(self._binding.tasks(block), _NEW_RESULT_SHAPES):
            ran = self._worker.run(batch, seconds=seconds)
            outcomes += ran
            signature = block[0].structure.signature
            self._result_shapes |= {(signature, *(value.shape for value in each.values)) for each in ran if each.values}
            if len(self._result_shapes) >= most or any(each.status == "hang" for each in ran):
                break
        return outcomes

    def _send(self, blocks: Mapping[int, Block]) -> dict[int, list[Outcome]]:
        """Run blocks in one request. Leave out a block that was cut short, if deaths in another may be why."""
        cases = [case for block in blocks.values() for case in block]
        seconds = max(map(hang_seconds, cases)) if self.hangs and cases else None
        if self._compiles_results:
            return {number: self._send_in_turns(block, seconds) for number, block in blocks.items()}
        outcomes = iter(self._worker.run(self._binding.tasks(cases), seconds=seconds))
        ran, died = {}, False
        for number, block in blocks.items():
            own = list(islice(outcomes, len(block)))
            statuses = {each.status for each in own}
            if not died or "skipped" not in statuses:
                ran[number] = own
            died = died or not statuses <= {"ok", "error"}
            self.hangs |= "hang" in statuses
        self._dies |= died
        return ran

    def _note(self, indexed: Mapping[int, Case], outcomes: Sequence[Outcome]) -> None:
        structure = next(iter(indexed.values())).structure
        if outcomes[0].status == "ok":
            self._allowance.spend(structure)
            self._supported[structure.dtype] = True
        for (index, case), outcome in zip(indexed.items(), outcomes, strict=False):
            self.outcomes[index] = outcome
            self._depth.add(case, outcome)
            if outcome.status == "hang":  # each costs the whole time limit, so one for a dtype is enough
                self._supported[structure.dtype] = False
                self.hangs = True

    def _run_together(self, numbers: Sequence[int]) -> dict[int, str]:
        """Run blocks, and return for each the status of the first case that the API accepts, or "" if it accepts none.
        A block that is missing from the result must run again."""
        shared = {
            number: {index: case for index, case in self._plan.indexed(number) if self._binding.accepts(case)}
            for number in numbers
            if number not in self._done
        }
        blocks = {number: list(indexed.values()) for number, indexed in shared.items() if indexed}
        statuses = {number: "" for number in numbers if number not in blocks}
        # Until a dtype is known to work, its first case goes alone, so that a refusal spares the others.
        leaders = {n: block[:1] for n, block in blocks.items() if not self._supported.get(block[0].structure.dtype)}
        led = self._send(leaders)
        refused = {number: outcomes for number, outcomes in led.items() if outcomes[0].status != "ok"}
        going_on = [number for number in blocks if number not in leaders or number in led.keys() - refused.keys()]
        rest = self._send({n: blocks[n][1:] if n in leaders else blocks[n] for n in going_on})
        for number, outcomes in sorted((refused | {n: led.get(n, []) + each for n, each in rest.items()}).items()):
            self._note(shared[number], outcomes)
            self._done.add(number)
            statuses[number] = outcomes[0].status
        return statuses

    def _run(self, number: int) -> str:
        return self._run_together([number])[number]

    def _next_blocks(self, waiting: deque[int]) -> list[int]:
        """Take as many waiting blocks as can run together: none may depend on how another of them ends."""
        alone = self.hangs or self._dies or self._compiles_results
        most = 1 if alone else max(min(_BLOCKS_TOGETHER, self._allowance.left), 1)
        numbers: list[int] = []
        tried: set[str] = set()
        size = 0
        while waiting and len(numbers) < most:
            block = self._plan.fixed[waiting[0]]
            structure = block[0].structure
            if self._affords(structure):
                size += sum(map(len, block[0].contents)) * len(block)
                if numbers and (size > CAPACITY or structure.dtype in tried - self._supported.keys()):
                    break
                numbers.append(waiting[0])
                tried.add(structure.dtype)
            waiting.popleft()
        return numbers

    def _probe(self, dtype: str) -> None:
        """Find out whether a dtype is supported. On a structure that the API takes, a refusal is about the dtype."""
        if dtype not in self._supported and self._run(self._plan.probe(dtype, self._variant)) == "error":
            self._supported[dtype] = False

    def _affords(self, structure: Structure) -> bool:
        return self._supported.get(structure.dtype, True) and self._allowance.admits(structure)

    def _top_up(self) -> None:
        """Run what adds a missing kind of number, shape or parameter value, even past the allowance of signatures."""
        plan, depth = self._plan, self._depth
        for dtype in plan.operation.dtypes:
            # An API that shares few structures with its operation may not have been offered this dtype yet.
            if dtypes.kind(dtype) not in depth.kinds or self._allowance.left > 0:
                self._probe(dtype)
        parameters = plan.varied - self._binding.assumed
        refusals = 0
        for number, structure in plan.reserve():
            lacking = depth.lacks_cases or depth.lacks_shapes or any(map(depth.lacks_values, parameters))
            if not lacking or refusals >= _MAX_RESERVE_REFUSALS or not self._supported.get(structure.dtype):
                return
            if depth.is_widened_by(structure, parameters) or (depth.lacks_cases and self._affords(structure)):
                refusals += self._binding.accepts(plan.example(number)) and self._run(number) != "ok"

    def _offer_missed_values(self) -> None:
        """Try in the first dtype the parameter values that the fixed cases have only in dtypes that are refused."""
        plan, offered, missed = self._plan, set[tuple[str, str]](), set[tuple[str, str]]()
        for block in plan.fixed:
            if self._binding.accepts(block[0]):
                is_refused = self._supported.get(block[0].structure.dtype) is False
                (missed if is_refused else offered).update(settings_of(block[0].structure).items())
        missed -= offered
        runs = 0
        for number, structure in plan.reserve() if missed else ():
            wanted = missed.intersection(settings_of(structure).items())
            if wanted and self._affords(structure) and self._binding.accepts(plan.example(number)):
                self._run(number)
                missed, runs = missed - wanted, runs + 1
            if not missed or runs >= _MAX_MISSED_BLOCKS:
                return

    def run(self) -> Swept:
        canonical = range(CANONICAL_STRUCTURES)
        statuses = {} if self.hangs else self._run_together(canonical)
        taken = [number for number in canonical if (statuses.get(number) or self._run(number)) == "ok"]
        self._variant = taken[0] if taken else 0
        waiting = deque(range(len(self._plan.fixed)))
        while numbers := self._next_blocks(waiting):
            known = set(self._supported)
            statuses = self._run_together(numbers)
            waiting.extendleft(number for number in reversed(numbers) if number not in statuses)
            for number, status in statuses.items():
                dtype = self._plan.fixed[number][0].structure.dtype
                if status == "error" and taken and dtype not in known:
                    self._probe(dtype)
                    if self._supported.get(dtype):  # so the refusal was about that one case, and the others may run
                        self._done.remove(number)
                        self._run(number)
        if self._plan.min_cases:
            self._top_up()
        self._offer_missed_values()
        return Swept(self.outcomes, [dtype for dtype, supported in self._supported.items() if not supported])


def sweep(plan: SweepPlan, bindings: Sequence[Binding], worker: Worker, has_layouts: bool) -> dict[str, Swept]:
    """Sweep one library's APIs for the operation, and return the results by API."""
    swept, hangs = {}, False
    for binding in bindings:
        run = _Sweep(plan, binding, worker, has_layouts, hangs)
        swept[binding.api.name], hangs = run.run(), run.hangs
    return swept
