"""Runs a sweep: one API goes through an operation's fixed cases, and then through spare ones (the reserve) until it has
returned on enough cases, shapes and parameter values (see `Depth`).

A case is one input, and its structure is all of it but the tensors' values. A block is a list of cases with one
signature (dtype, shapes and parameters), and has a number in the `SweepPlan`. The first blocks have the canonical
structures, which are small and ordinary. `effort.py` says how many signatures an API gets.
"""

import sys
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from itertools import count, islice
from typing import Any, NamedTuple

from more_itertools import chunked, consume

from opjury.calls import Outcome
from opjury.calls.shared_memory import CAPACITY
from opjury.catalog.cases import Case, Structure
from opjury.generate.combinations import adding_features
from opjury.generate.depth import Depth
from opjury.generate.effort import effort_for
from opjury.generate.fixed_cases import CANONICAL_STRUCTURES, Block, SweepPlan
from opjury.matching.binding import Binding
from opjury.oracles import dtypes
from opjury.runtime.client import Worker
from opjury.store.archive import load_outcomes

# After this many refused blocks of the reserve, an API gets no more. Further blocks then count against its budget.
_MAX_REFUSALS = 24
# Where the result's shape follows from the values, each new shape is compiled too. A block ends after this many.
_NEW_RESULT_SHAPES = 3
# The most blocks in one request to a worker, since a request costs as much as dozens of small calls.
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

    def __init__(self, max_signatures: int | None, layouts: Collection[str]) -> None:
        self._most, self._layouts = max_signatures, layouts
        self._signatures: set[str] = set()

    @property
    def left(self) -> int:
        return sys.maxsize if self._most is None else self._most - len(self._signatures)

    def admits(self, structure: Structure) -> bool:
        if structure.layout not in self._layouts:
            return False
        return self._most is None or len(self._signatures) < self._most or structure.signature in self._signatures

    def spend(self, structure: Structure) -> None:
        self._signatures.add(structure.signature)

    def refund(self, structure: Structure) -> None:
        """Take back a signature that the API refused, since a refusal compiles nothing."""
        self._signatures.discard(structure.signature)


class _Sweep:
    """One API's sweep. `binding` turns a case into a call of that API."""

    def __init__(
        self, plan: SweepPlan, binding: Binding, worker: Worker, layouts: Collection[str], hangs: bool
    ) -> None:
        self._plan, self._binding, self._worker = plan, binding, worker
        self._effort = effort_for(plan, binding, worker, hangs)
        self._allowance = Allowance(self._effort.signatures, layouts)
        self._returned: list[Structure] = []
        self._compiles_results = bool(worker.environment.settings.max_signatures) and not plan.operation.elementwise
        self._result_shapes: set[tuple[object, ...]] = set()
        self._depth = Depth(plan.min_cases)
        self._supported: dict[str, bool] = {}  # by dtype; one that is missing is not known yet
        self._probe_structure = 0  # the number of a canonical structure that the API takes
        self.hangs = hangs  # after one hang, other dtypes and the operation's other APIs are likely to hang too
        self._dies = False  # a call has neither returned nor raised, so blocks now run one at a time
        self._done: set[int] = set()  # the numbers of the blocks that have run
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
        """Run blocks, and return their outcomes by number. A block is left out if some of its calls were skipped after
        a crash or hang in an earlier block. Such an event also sets `_dies`, and a hang sets `hangs`."""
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
        """Record one block's outcomes, and what they show about its dtype. `indexed` has its cases by their index."""
        structure = next(iter(indexed.values())).structure
        if outcomes[0].status == "ok":
            self._allowance.spend(structure)
            self._supported[structure.dtype] = True
            self._returned.append(structure)
        for (index, case), outcome in zip(indexed.items(), outcomes, strict=False):
            self.outcomes[index] = outcome
            self._depth.add(case, outcome)
            if outcome.status == "hang":  # each costs the whole time limit, so one for a dtype is enough
                self._supported[structure.dtype] = False
                self.hangs = True

    def _run_together(self, numbers: Sequence[int]) -> dict[int, str]:
        """Run blocks, and return for each the status of its first case that the binding can make a call of. The status
        is "" if there is no such case, or the block has run before. A block missing from the result must run again."""
        callable_cases = {
            number: {index: case for index, case in self._plan.indexed(number) if self._binding.accepts(case)}
            for number in numbers
            if number not in self._done
        }
        blocks = {number: list(indexed.values()) for number, indexed in callable_cases.items() if indexed}
        statuses = {number: "" for number in numbers if number not in blocks}
        # Until a dtype is known to work, its first case goes alone, so that a refusal spares the others.
        first_cases = {n: block[:1] for n, block in blocks.items() if not self._supported.get(block[0].structure.dtype)}
        tried = self._send(first_cases)
        refused = {number: outcomes for number, outcomes in tried.items() if outcomes[0].status != "ok"}
        going_on = [n for n in blocks if n not in first_cases or n in tried.keys() - refused.keys()]
        rest = self._send({n: blocks[n][1:] if n in first_cases else blocks[n] for n in going_on})
        completed = {n: tried.get(n, []) + outcomes for n, outcomes in rest.items()}
        for number, outcomes in sorted((refused | completed).items()):
            self._note(callable_cases[number], outcomes)
            self._done.add(number)
            statuses[number] = outcomes[0].status
        return statuses

    def _run(self, number: int) -> str:
        return self._run_together([number])[number]

    def _next_blocks(self, waiting: deque[int]) -> list[int]:
        """Pop as many waiting blocks as can run together, and drop those that the API cannot afford. The batch must
        fit in shared memory, and may hold only one block of a dtype whose support is not known yet."""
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
        if dtype not in self._supported and self._run(self._plan.probe(dtype, self._probe_structure)) == "error":
            self._supported[dtype] = False

    def _affords(self, structure: Structure) -> bool:
        """Say whether the structure's dtype is not known to be unsupported, and the allowance admits it."""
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
            if not lacking or refusals >= _MAX_REFUSALS or not self._supported.get(structure.dtype):
                return
            if depth.is_widened_by(structure, parameters) or (depth.lacks_cases and self._affords(structure)):
                refusals += self._binding.accepts(plan.example(number)) and self._run(number) != "ok"

    def _run_further(self) -> None:
        """Run the options and pairs of parameters that the API has not returned on, the edges, and the long counts."""
        plan, binding, effort, refusals = self._plan, self._binding, self._effort, count(1)

        def returns(number: int) -> bool:
            case = plan.example(number)
            if not self._supported.get(case.structure.dtype, True) or not binding.accepts(case):
                return False
            # A refusal compiles nothing and covers nothing, so the first ones do not count.
            return self._run(number) != "error" or next(refusals) > _MAX_REFUSALS

        consume(adding_features(plan.further("options"), self._returned, returns), effort.options)
        consume(adding_features(plan.further("pairs"), self._returned, returns), effort.pairs)
        refusals = count(1)
        consume(filter(returns, dict(plan.further("edges"))), effort.edges)
        if not (binding.api.mirrors or binding.is_slow):
            consume(filter(returns, dict(plan.further("counting"))), effort.options)

    def run(self) -> Swept:
        """Run the canonical blocks, the other fixed ones, the reserve, and then the further ones."""
        canonical = range(CANONICAL_STRUCTURES)
        statuses = {} if self.hangs else self._run_together(canonical)
        taken = [number for number in canonical if (statuses.get(number) or self._run(number)) == "ok"]
        self._probe_structure = taken[0] if taken else 0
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
        if self._plan.signatures and taken:
            self._run_further()
        return Swept(self.outcomes, [dtype for dtype, supported in self._supported.items() if not supported])


def sweep(plan: SweepPlan, bindings: Sequence[Binding], worker: Worker, layouts: Collection[str]) -> dict[str, Swept]:
    """Sweep one library's APIs for the operation, and return the results by API."""
    swept, hangs = {}, False
    for binding in bindings:
        run = _Sweep(plan, binding, worker, layouts, hangs)
        swept[binding.api.name], hangs = run.run(), run.hangs
    return swept
