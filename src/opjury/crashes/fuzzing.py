"""Runs the mutants of one share of a library's callables."""

import logging
import random
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice
from typing import Any

from opjury.calls import Attempt
from opjury.config import Crashes
from opjury.crashes.arguments import apis_of, form_of, value_at
from opjury.crashes.mutants import Mutant, combinations, singles
from opjury.crashes.oracle import HANG, Signature, signature_of
from opjury.crashes.seeds import Casualty, Harvest, Target
from opjury.matching.groups import part_of
from opjury.runtime.client import Worker

_LOG = logging.getLogger(__name__)
_BATCH = 32
# Each costs a new process, and a time-out its whole limit. Past either, a callable gets only its minimum.
_MAX_DEATHS = 6
_MAX_REPEATED_CRASHES = 2
_EARLIER = 64


def minimum_for(compiles: bool) -> int:
    """The mutants that a callable must have run to count as fuzzed."""
    return 5 if compiles else 20


def _families(targets: Sequence[Target]) -> Iterator[list[tuple[Target, bool]]]:
    """The callables that share a kernel's name, each with whether it only repeats an earlier one's seeds."""
    ordered = sorted(targets, key=lambda each: (each.kernel, each.scope != "public", each.is_method, len(each.name)))
    for _, members in groupby(ordered, lambda each: each.kernel):
        family, known = [], set[Any]()
        for target in members:
            forms = set(map(form_of, target.seeds))
            family.append((target, forms <= known))
            known |= forms
        yield family


class Fuzzer:
    def __init__(self, harvest: Harvest, worker: Worker, settings: Crashes, seed: int) -> None:
        self._harvest, self._worker, self._settings, self._seed = harvest, worker, settings, seed
        self._minimum = minimum_for(bool(worker.environment.settings.max_signatures))
        self._earlier: deque[Mutant] = deque(maxlen=_EARLIER)
        self.casualties: list[Casualty] = []
        self.counts: dict[str, Counter[str]] = {}

    def _casualty(self, mutant: Mutant, signature: Signature, earlier: Sequence[Mutant] = ()) -> Casualty:
        suspects = tuple(self._casualty(each, signature) for each in earlier)
        former = tuple((path, value_at(mutant.seed, path)) for path in mutant.changes)
        return Casualty(mutant.call, signature, mutant.rules, mutant.trigger, former, suspects)

    def _fuzz(self, target: Target, budget: int, spent: set[str], found: set[Signature]) -> None:
        """`spent` are the kinds of mutant that have died in the family, and `found` its crashes."""
        counts = self.counts[target.name] = Counter()
        harmless: list[Mutant] = []
        exhaustive = self._settings.cases_per_api is not None
        deaths = repeats = 0

        def wanted(single: bool) -> int:
            if not exhaustive and (deaths >= _MAX_DEATHS or repeats >= _MAX_REPEATED_CRASHES):
                return self._minimum - counts.total()
            return _BATCH if exhaustive and single else budget - counts.total()

        rng = random.Random(f"{self._seed} {target.name}")
        for single in (True, False):
            source = singles(target.seeds, self._harvest.unchecked) if single else combinations(harmless[:], rng)
            fresh = (each for each in source if each.kind not in spent)
            while batch := list(islice(fresh, max(0, min(_BATCH, wanted(single))))):
                kinds = [each.kind for each in batch]
                attempts = [Attempt(each.call) for each in batch]
                outcomes = self._worker.run(attempts, seconds=self._settings.seconds, kinds=kinds)
                for mutant, kind, outcome in zip(batch, kinds, outcomes, strict=True):
                    if outcome.status == "skipped":
                        continue
                    counts[outcome.status] += 1
                    signature = signature_of(outcome)
                    if signature and (signature.symptom != HANG or _may_hang(mutant, outcome.detail)):
                        suspects = self._earlier if signature.is_memory_fault and signature not in found else ()
                        self.casualties.append(self._casualty(mutant, signature, list(suspects)))
                    if outcome.status in ("crash", "hang") or outcome.log:
                        spent.add(kind)
                        deaths += 1
                        repeats += outcome.status == "crash" and signature in found
                        self._earlier.clear()
                    elif outcome.status == "out_of_memory":
                        continue
                    elif single:
                        harmless.append(mutant)
                    if outcome.status == "ok":
                        self._earlier.append(mutant)
                    if signature:
                        found.add(signature)

    def run(self, part: int) -> None:
        families = list(_families([each for each in self._harvest.targets if each.seeds]))
        repeating = Counter(repeats for family in families for _, repeats in family)
        spare = self._settings.cases - self._minimum * repeating[True]
        share = self._settings.cases_per_api or max(self._minimum, spare // max(repeating[False], 1))
        mine = [each for each in families if part_of(each[0][0].kernel, self._settings.parts) == part]
        seeds = chain.from_iterable(target.seeds for family in mine for target, _ in family)
        self._worker.ask("preload", sorted({api for seed in seeds for api in apis_of(seed)}))
        for family in mine:
            spent: set[str] = set()
            found: set[Signature] = set()
            for target, repeats in family:
                _LOG.info(target.name)
                only_minimum = repeats and self._settings.cases_per_api is None
                own = set(spent) if only_minimum else set()
                self._fuzz(target, self._minimum if only_minimum else share, own, found)
                spent |= own


def _may_hang(mutant: Mutant, detail: str) -> bool:
    """Running long is no hang if a size may have grown, and nor is waiting for another thread."""
    return not mutant.may_enlarge and "limit on CPU time" in detail
