"""Keeps a few varied seeds for each callable. A seed is a call that has been seen to run, which fuzzing then mutates.
Namesakes are callables that wrap one kernel, such as `MaxPool3D` and `max_pool3d`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from opjury.calls import Attempt, Call, Outcome
from opjury.generate.arguments import apis_of, changed, form_of, sites_of, size_of, tensors_of
from opjury.generate.crashes.rules import NO_RULE
from opjury.generate.crashes.seeds import CrashingCall, Harvest
from opjury.generate.crashes.targets import Callee, Selection
from opjury.oracles.crash_signatures import ASSERTION, HANG, CrashSignature, signature_of
from opjury.runtime.client import Worker

_MAX_SEEDS = 3  # of one callable
_MORE_SEEDS = {"scripts": 2, "schemas": 1}  # what these sources may add beyond that
_MAX_TRIED = 6  # of one callable's candidates from one source
_SEED_SECONDS = 1


def _merit(call: Call) -> tuple[Any, ...]:
    """Give a seed's sort key, best first. Empty tensors come last, since a kernel returns early on them; then single
    elements, on which little goes wrong; then large calls. Of the rest, those with most arguments to mutate lead."""
    tensors = tensors_of(call)
    empty, scalars = any(0 in each.shape for each in tensors), all(set(each.shape) <= {1} for each in tensors)
    return empty, scalars, size_of(call) > 1024, -min(len(sites_of(call)), 12), size_of(call)


class Corpus:
    """One library's seeds, while they are gathered. A source is where a call came from (see `harvesting.py`)."""

    def __init__(self, selection: Selection, worker: Worker) -> None:
        self._selection, self._worker = selection, worker
        self.callees = [each for each in selection.chosen if each.target.name not in selection.avoided]
        self.by_name = {name: each for each in self.callees for name in each.target.names}
        # Whether the library compiles for each new shape. A seed then costs as much as several mutants.
        self.compiles = bool(worker.environment.settings.max_signatures)
        self._seeds: dict[str, list[tuple[str, Call]]] = defaultdict(list)  # with their sources
        self._refusals: dict[str, str] = {}
        self._crashing_calls: dict[tuple[str, CrashSignature], CrashingCall] = {}

    def __len__(self) -> int:
        return sum(map(bool, self._seeds.values()))

    def first_seed(self, callee: Callee) -> Call | None:
        return next((seed for _, seed in self._seeds[callee.target.name]), None)

    def attempt(self, calls: Sequence[Call], seconds: float) -> list[Outcome]:
        """Run calls, and note their refusals and crashes."""
        outcomes = self._worker.run(list(map(Attempt, calls)), seconds=seconds, kinds=[each.api for each in calls])
        for call, outcome in zip(calls, outcomes, strict=True):
            if outcome.status not in ("ok", "skipped"):
                self._refusals[call.api] = outcome.gist
            if (signature := signature_of(outcome)) and signature.symptom != HANG:
                crashing = CrashingCall(call, signature, (NO_RULE,), ("ordinary",))
                self._crashing_calls.setdefault((call.api, signature), crashing)
        return outcomes

    def _first_that_runs(self, *calls: Call) -> Call | None:
        distinct = [call for position, call in enumerate(calls) if call not in calls[:position]]  # calls have no hash
        return next((call for call in distinct if self.attempt([call], _SEED_SECONDS)[0].status == "ok"), None)

    def offer(self, source: str, calls: Iterable[Call]) -> None:
        """Keep the best calls that run as seeds. A source adds at most two to a callable, to leave room for others."""
        offered: dict[str, dict[Any, Call]] = defaultdict(dict)  # by callable and form: types and ranks, but no sizes
        for call in calls:
            callee, (_, *nested) = self.by_name.get(call.api), apis_of(call)
            if callee and callee.is_used_by(call) and sites_of(call) and self._selection.makers.issuperset(nested):
                offered[callee.target.name].setdefault(form_of(call), callee.target.calling(call))
        for name, by_form in offered.items():
            kept, callee = self._seeds[name], self.by_name[name]
            room = 1 if self.compiles else min(len(kept) + 2, _MAX_SEEDS + _MORE_SEEDS.get(source, 0))
            for call in sorted(by_form.values(), key=_merit)[:_MAX_TRIED]:
                completed = callee.completed(call)
                known = {form_of(seed) for _, seed in kept} & {form_of(call), form_of(completed)}
                if len(kept) < room and not known and (seed := self._first_that_runs(completed, call)):
                    kept.append((source, seed))

    def share_among_namesakes(self) -> None:
        """Offer each callable with no seed those of its namesakes: a wrapper mostly takes the same arguments."""
        by_kernel: dict[str, list[tuple[str, Call]]] = defaultdict(list)
        for callee in self.callees:
            by_kernel[callee.target.kernel] += self._seeds[callee.target.name]
        for callee in self.callees:
            target = callee.target
            # The last character of a name is its version, as in `MaxPoolV2`.
            same_version_first = sorted(by_kernel[target.kernel], key=lambda each: each[1].api[-1] != target.name[-1])
            for source, seed in same_version_first[:_MAX_TRIED]:
                if not self.first_seed(callee) and bool(seed.then) == callee.is_class:
                    self.offer(source, target.ways_of_calling(seed, self.by_name[seed.api].target))

    def add_flipped_flags(self) -> None:
        """Add seeds with all booleans reversed. A flag selects another path in a kernel, and no mutation flips one."""
        for kept in self._seeds.values():
            for source, seed in kept[:1]:
                flipped = {path: not value for path, value in sites_of(seed) if type(value) is bool}
                if flipped and (variant := self._first_that_runs(changed(seed, flipped))):
                    kept.append((source, variant))

    def _reason(self, name: str) -> str:
        if name in self._selection.avoided:
            return self._selection.avoided[name]
        refusal = self._refusals.get(name)
        return f"no call of it ran: {refusal}" if refusal else "no source gave a call of it with an argument"

    def harvest(self) -> Harvest:
        # If a callable has no seed, it may not be meant for use from outside. Its crashes then count only if it is
        # public, and they are no mere assertions.
        died = [
            each
            for (api, signature), each in self._crashing_calls.items()
            if self._seeds[api] or (self.by_name[api].target.scope == "public" and signature.symptom != ASSERTION)
        ]
        blamed = {each.call.api for each in died}
        targets, left_out = [], []
        for target in (callee.target for callee in self._selection.chosen):
            kept = self._seeds[target.name]
            if kept or target.name in blamed:
                sources = tuple(dict.fromkeys(source for source, _ in kept))
                targets.append(target._replace(seeds=tuple(seed for _, seed in kept), sources=sources))
            if not kept:
                names = {"api": target.name, "aliases": list(target.names[1:])}
                left_out.append(names | {"scope": target.scope, "reason": self._reason(target.name)})
        return Harvest(targets, left_out, self._selection.unchecked, died)
