"""Runs the mutants of a library's callables, and collects those that die.

A seed is a call that runs, and a mutant is a seed with one or two arguments changed. A family is the callables that
wrap one kernel, and a block is the families that run in one process. A signature says how a call died.
"""

import logging
import random
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, islice
from typing import Any, NamedTuple

from opjury.calls import Attempt, Outcome
from opjury.config import Crashes
from opjury.generate.arguments import apis_of, form_of, value_at
from opjury.generate.crashes.mutants import Mutant, combinations, singles
from opjury.generate.crashes.seeds import CrashingCall, Harvest, Target
from opjury.oracles.crash_signatures import HANG, CrashSignature, signature_of
from opjury.runtime.client import Pool, Worker

_LOG = logging.getLogger(__name__)
_BATCH = 32
# A death costs a new process, and a time-out its whole limit. Past either count, a callable gets only `minimum_for`.
_MAX_DEATHS = 8
_MAX_REPEATED_CRASHES = 2
_EARLIER = 64  # how many of the latest mutants are suspected of having damaged memory when one dies
# A block ends once it has this many mutants. A new process then costs a few percent of the block's time.
_BLOCK_MUTANTS, _COMPILED_BLOCK_MUTANTS = 4000, 100

# The callables that share a kernel's name, each with whether its seeds are all like those of earlier ones.
_Family = list[tuple[Target, bool]]


class MutantBlock(NamedTuple):
    """Families that start in a new process, so that what ran before a mutant does not depend on the split into jobs."""

    families: list[_Family]
    mutants: int


def minimum_for(compiles: bool) -> int:
    """Return how many mutants a callable must have run to count as fuzzed."""
    return 5 if compiles else 20


def _families(targets: Sequence[Target]) -> Iterator[_Family]:
    ordered = sorted(targets, key=lambda each: (each.kernel, each.indirectness))
    for _, members in groupby(ordered, lambda each: each.kernel):
        family, known = [], set[Any]()
        for target in members:
            forms = set(map(form_of, target.seeds))
            family.append((target, forms <= known))
            known |= forms
        yield family


@dataclass
class _Progress:
    """One callable's tally. `spent` has each `Mutant.kind` that has died, and is not tried again. `found` has its
    family's crashes, and `repeats` counts those that it met again. The `harmless` mutants are later paired up."""

    budget: int
    spent: set[str]
    found: set[CrashSignature]
    counts: Counter[str] = field(default_factory=Counter)
    harmless: list[Mutant] = field(default_factory=list)
    deaths: int = 0
    repeats: int = 0


def _may_hang(mutant: Mutant, detail: str) -> bool:
    """Say whether a time-out may be a hang: the call used up its CPU time, though no size in it can have grown."""
    return not mutant.may_enlarge and "limit on CPU time" in detail


def crashing_call_of(mutant: Mutant, signature: CrashSignature, earlier: Iterable[Mutant] = ()) -> CrashingCall:
    former = tuple((path, value_at(mutant.seed, path)) for path in mutant.changes)
    suspects = tuple(crashing_call_of(each, signature) for each in earlier)
    return CrashingCall(mutant.call, signature, mutant.rules, mutant.triggers, former, suspects)


class Fuzzer:
    def __init__(self, harvest: Harvest, pool: Pool, library: str, settings: Crashes, seed: int) -> None:
        self._harvest, self._pool, self._library, self._settings, self._seed = harvest, pool, library, settings, seed
        self._compiles = bool(pool.environments[library].settings.max_signatures)
        self._minimum = minimum_for(self._compiles)
        self._exhaustive = settings.cases_per_api is not None
        self._families = list(_families([each for each in harvest.targets if each.seeds]))
        # Callables that repeat another's seeds get the minimum of mutants, and the others share the rest equally.
        repeating = Counter(repeats for family in self._families for _, repeats in family)
        spare = settings.cases - self._minimum * repeating[True]
        self._share = settings.cases_per_api or max(self._minimum, spare // max(repeating[False], 1))
        self._earlier: deque[Mutant] = deque(maxlen=_EARLIER)
        self._crashes: list[CrashingCall] = []

    @cached_property
    def _worker(self) -> Worker:
        seeds = [seed for target in self._harvest.targets for seed in target.seeds]
        self._pool[self._library].ask("preload", sorted(set(apis_of(seeds))))
        return self._pool[self._library]

    def _note(self, progress: _Progress, mutant: Mutant, outcome: Outcome) -> None:
        progress.counts[outcome.status] += 1
        signature = signature_of(outcome)
        is_new = signature not in progress.found
        if signature and (signature.symptom != HANG or _may_hang(mutant, outcome.detail)):
            suspects = self._earlier if signature.is_memory_fault and is_new else ()
            self._crashes.append(crashing_call_of(mutant, signature, suspects))
            progress.found.add(signature)
        if outcome.status in ("crash", "hang") or outcome.log:
            progress.spent.add(mutant.kind)
            progress.deaths += 1
            progress.repeats += outcome.status == "crash" and not is_new
            self._earlier.clear()
        elif outcome.status != "out_of_memory":
            progress.harmless.append(mutant)
        if outcome.status == "ok":
            self._earlier.append(mutant)

    def _spend(self, progress: _Progress, mutants: Iterator[Mutant], all_of_them: bool = False) -> None:
        """Run mutants in batches until the callable's budget is used up, or with `all_of_them` until none is left."""

        def wanted() -> int:
            costly = progress.deaths >= _MAX_DEATHS or progress.repeats >= _MAX_REPEATED_CRASHES
            left = (self._minimum if costly and not self._exhaustive else progress.budget) - progress.counts.total()
            return _BATCH if all_of_them else max(0, min(_BATCH, left))

        fresh = (each for each in mutants if each.kind not in progress.spent)
        while batch := list(islice(fresh, wanted())):
            attempts, kinds = [Attempt(each.call) for each in batch], [each.kind for each in batch]
            outcomes = self._worker.run(attempts, seconds=self._settings.seconds, kinds=kinds)
            for mutant, outcome in zip(batch, outcomes, strict=True):
                if outcome.status != "skipped":
                    self._note(progress, mutant, outcome)

    def _gets_only_minimum(self, repeats: bool) -> bool:
        return repeats and not self._exhaustive

    def _fuzz(self, family: _Family) -> Iterator[tuple[str, Counter[str]]]:
        spent: set[str] = set()
        found: set[CrashSignature] = set()
        for target, repeats in family:
            _LOG.info(target.name)
            if self._gets_only_minimum(repeats):
                progress = _Progress(self._minimum, set(spent), found)
            else:
                progress = _Progress(self._share, set(), found)
            self._spend(progress, singles(target.seeds, self._harvest.unchecked), self._exhaustive)
            self._spend(progress, combinations(progress.harmless[:], random.Random(f"{self._seed} {target.name}")))
            yield target.name, progress.counts
            spent |= progress.spent

    def blocks(self) -> Iterator[MutantBlock]:
        most = _COMPILED_BLOCK_MUTANTS if self._compiles else _BLOCK_MUTANTS
        families, mutants = [], 0
        for family in self._families:
            families.append(family)
            mutants += sum(self._minimum if self._gets_only_minimum(repeats) else self._share for _, repeats in family)
            if mutants >= most or family is self._families[-1]:
                yield MutantBlock(families, mutants)
                families, mutants = [], 0

    def run(self, block: MutantBlock) -> tuple[dict[str, Counter[str]], list[CrashingCall]]:
        """Run a block in a new process. Return each callable's counts of outcomes, and the calls that died."""
        self._worker.ask("retire_child")
        self._earlier.clear()
        self._crashes = []
        return {name: counts for family in block.families for name, counts in self._fuzz(family)}, self._crashes
