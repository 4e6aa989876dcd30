"""Runs the search: batches of mutated cases (inputs) go through a group, which is all the APIs of one operation, until
the budget is spent. It follows the sweeps, which run fixed cases."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from opjury.calls import Outcome
from opjury.catalog.cases import Case, Structure
from opjury.catalog.operation import Operation
from opjury.catalog.values import Randomness
from opjury.config import Search
from opjury.generate.covering import structures
from opjury.generate.guidance import GUIDES, Examined
from opjury.generate.mutation import FAVOURED_STRUCTURES, Mutator
from opjury.generate.sweep import Allowance, hang_seconds
from opjury.matching.binding import Binding, without_mirrors
from opjury.matching.discovery import Discovery
from opjury.oracles import dtypes
from opjury.runtime.client import Pool

_SEED_STRUCTURES = 24
_LONG = (256,)  # the shape of every second seed of an elementwise operation
# An API that has failed this often on a dtype, and never returned on it, is taken not to support it.
_MAX_FAILURES = 8
_MAX_CRASHES = 6  # of one API on one dtype, after which it gets that dtype no more

# Judges cases, each with its outcomes by API.
Examine = Callable[[Sequence[Case], Sequence[Mapping[str, Outcome]]], list[Examined]]
Batch = list[tuple[Case, Mapping[str, Outcome], Examined]]


class BatchRunner:
    """Runs batches of cases through every API of a group, and learns what is not worth running.

    A library that compiles gets only a few signatures (dtype, shapes and parameters). It spends them on the `favoured`
    cases, most of which the sweeps compile too.
    """

    def __init__(
        self, bindings: Sequence[Binding], libraries: Mapping[str, Discovery], pool: Pool, favoured: Sequence[Case] = ()
    ) -> None:
        self._pool = pool
        self._members: dict[str, list[tuple[Binding, Allowance]]] = defaultdict(list)
        for binding in bindings:
            library = libraries[binding.api.library]
            most = library.environment.settings.max_signatures
            allowance = Allowance(most and min(most, FAVOURED_STRUCTURES), library.layouts)
            for case in filter(binding.accepts, favoured):
                allowance.spend(case.structure)
            self._members[library.name].append((binding, allowance))
        self._history: dict[tuple[Binding, str], Counter[str]] = defaultdict(Counter)
        self.has_hung = False  # after one hang the other APIs are likely to hang too, so they get less time
        self._working: dict[Binding, set[str]] = defaultdict(set)
        self._given_up: set[tuple[Binding, str]] = set()

    def avoid(self, binding: Binding, gaps: Iterable[str]) -> None:
        """Stop giving the API the dtypes that the sweeps found it to refuse or to hang on."""
        self._given_up.update((binding, dtype) for dtype in gaps)

    def _learn(self, binding: Binding, allowance: Allowance, structure: Structure, status: str) -> None:
        """Note a call that did not return, and give up on its dtype if that keeps happening."""
        key = (binding, structure.dtype)
        history, works = self._history[key], structure.dtype in self._working[binding]
        history[status] += 1
        if not works:
            allowance.refund(structure)
        if history["crash"] >= _MAX_CRASHES or (history["error"] >= _MAX_FAILURES and not works):
            self._given_up.add(key)
        if status == "hang":  # each costs the whole time limit, and dtypes of one kind share the code that hung
            self.has_hung, kind = True, dtypes.kind(structure.dtype)
            self._given_up.update((binding, dtype) for dtype in dtypes.ALL if dtypes.kind(dtype) == kind)

    def _admitted(self, binding: Binding, allowance: Allowance, cases: Sequence[Case]) -> list[int]:
        """List the positions of the cases that the API gets. Cases that differ only in values are decided once."""
        verdicts: dict[Structure, bool] = {}
        positions = []
        for position, case in enumerate(cases):
            structure = case.structure
            verdict = verdicts.get(structure)
            if verdict is None:
                wanted = (binding, structure.dtype) not in self._given_up and allowance.admits(structure)
                verdict = wanted and binding.accepts(case)
                if verdict:
                    allowance.spend(structure)
                if binding.recipe.when is None:  # `when` alone looks at values, so without it the structure decides
                    verdicts[structure] = verdict
            if verdict:
                positions.append(position)
        return positions

    def run(self, cases: Sequence[Case]) -> list[dict[str, Outcome]]:
        results: list[dict[str, Outcome]] = [{} for _ in cases]
        for library, members in self._members.items():
            sent = [(binding, allowance, self._admitted(binding, allowance, cases)) for binding, allowance in members]
            calls = [task for binding, _, at in sent for task in binding.tasks(map(cases.__getitem__, at))]
            seconds = max(map(hang_seconds, cases)) if self.has_hung else None
            outcomes = iter(self._pool[library].run(calls, seconds=seconds))
            for binding, allowance, positions in sent:
                name, working = binding.api.name, self._working[binding]
                for position, outcome in zip(positions, outcomes, strict=False):
                    results[position][name] = outcome
                    if outcome.status == "ok":
                        working.add(cases[position].structure.dtype)
                    else:
                        self._learn(binding, allowance, cases[position].structure, outcome.status)
        return results


def worth_searching(bindings: Sequence[Binding]) -> list[Binding]:
    """Leave out slow APIs, and the methods and layers whose function is searched."""
    return [each for each in without_mirrors(bindings) if not each.is_slow]


def mutator_for(operation: Operation, seed: int, search: Search) -> Mutator:
    pool = structures(operation, seed, _SEED_STRUCTURES)
    if operation.elementwise:  # long tensors carry many values at once
        lengthened = [each.but(shape=_LONG) if position % 2 == 0 else each for position, each in enumerate(pool)]
        pool = [pool[0], *lengthened]
    return Mutator(pool, Randomness(seed, operation, "search"), search)


@np.errstate(all="ignore")
def search_group(
    examine: Examine,
    runner: BatchRunner,
    mutator: Mutator,
    search: Search,
    observe: Callable[[Batch], None] | None = None,
) -> int:
    """Spend the whole budget, whatever is found on the way. Return the number of cases run."""
    guide = GUIDES[search.strategy](mutator, search)
    deadline = search.seconds and time.monotonic() + search.seconds
    done = 0
    while time.monotonic() < deadline if deadline else done < search.cases:
        cases = guide.propose()[: None if deadline else search.cases - done]
        outcomes = runner.run(cases)
        examined = examine(cases, outcomes)
        guide.learn(cases, examined)
        done += len(cases)
        if observe:
            observe(list(zip(cases, outcomes, examined, strict=True)))
    return done
