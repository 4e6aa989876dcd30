"""Gathers one library's seeds from every source, and keeps a few varied ones that run for each callable."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from opjury.calls import Attempt, Call, Outcome, Step, Trace
from opjury.catalog import select
from opjury.catalog.values import canonical_cases
from opjury.config import Crashes
from opjury.config.loading import script_files
from opjury.crashes.arguments import apis_of, arguments_of, changed, form_of, kind_of, sites_of, size_of, tensors_of
from opjury.crashes.examples import statements_of
from opjury.crashes.guesses import Guesser
from opjury.crashes.oracle import ASSERTION, HANG, Signature, signature_of
from opjury.crashes.repair import Repair
from opjury.crashes.rules import NO_RULE
from opjury.crashes.safety import is_safe_example, words_of
from opjury.crashes.schemas import Schema
from opjury.crashes.seeds import Casualty, Harvest
from opjury.crashes.targets import Callee, choose
from opjury.matching.binding import Binding, Unbindable
from opjury.matching.candidates import candidates
from opjury.matching.discovery import Discovery
from opjury.runtime.client import Worker
from opjury.worker.tracing import SPOILT

_LOG = logging.getLogger(__name__)
_MAX_SEEDS = 3
_MAX_TRIED = 6  # of one callable's candidates from one source
_MAX_SEEN = 24  # values of one parameter's name
_SEED_SECONDS, _EXAMPLE_SECONDS, _MODEL_SECONDS, _TESTS_SECONDS = 1, 2, 15, 40
_GUESS_SECONDS = 0.15
_TEST_PARTS = 16
_EXAMPLES_PER_PROCESS = 300
_HANDLE_MAKERS = 8


def _merit(call: Call) -> tuple[Any, ...]:
    """Lower is better. A kernel returns early on an empty tensor, and little can go wrong with a scalar."""
    tensors = tensors_of(call)
    empty, scalars = any(0 in each.shape for each in tensors), all(not each.shape for each in tensors)
    return empty, scalars, size_of(call) > 1024, -min(len(sites_of(call)), 12), size_of(call)


class Harvester:
    def __init__(self, library: Discovery, worker: Worker, settings: Crashes, only_operations: Sequence[str]) -> None:
        self._library, self._worker, self._settings, self._only = library, worker, settings, only_operations
        declared = library.environment.settings
        namespaces = declared.namespaces + declared.crash_namespaces
        self._inventory = worker.ask("inventory", namespaces, declared.developer_modules)
        self._chosen, self._avoided = choose(self._inventory, settings, only_operations)
        self._callees = [each for each in self._chosen if each.target.name not in self._avoided]
        self._by_name = {name: each for each in self._callees for name in each.target.names}
        self._public = {
            name for each in self._inventory["entries"] if each["scope"] == "public" for name in each["names"]
        }
        # Each seed of a library that compiles costs as much as several mutants.
        self._compiles = bool(declared.max_signatures)
        self._seeds: dict[str, list[tuple[str, Call]]] = defaultdict(list)
        self._makers: dict[str, list[Call]] = defaultdict(list)
        self._refusals: dict[str, str] = {}
        self._casualties: dict[tuple[str, Signature], Casualty] = {}

    def _attempt(self, calls: list[Call], seconds: float = _GUESS_SECONDS) -> list[Outcome]:
        outcomes = self._worker.run(list(map(Attempt, calls)), seconds=seconds, kinds=[each.api for each in calls])
        for call, outcome in zip(calls, outcomes, strict=True):
            if outcome.status not in ("ok", "skipped"):
                self._refusals[call.api] = outcome.gist
            if (signature := signature_of(outcome)) and signature.symptom != HANG:
                self._casualties.setdefault((call.api, signature), Casualty(call, signature, (NO_RULE,), "ordinary"))
        return outcomes

    def _first_that_runs(self, *calls: Call) -> Call | None:
        distinct = [call for position, call in enumerate(calls) if call not in calls[:position]]
        return next((call for call in distinct if self._attempt([call], _SEED_SECONDS)[0].status == "ok"), None)

    def _is_seeded(self, callee: Callee) -> bool:
        return bool(self._seeds[callee.target.name])

    def _offer(self, source: str, calls: Iterable[Call]) -> None:
        """Each source may add two seeds to a callable, so that the first leaves room for another."""
        offered: dict[str, dict[Any, Call]] = defaultdict(dict)
        for call in calls:
            callee = self._by_name.get(call.api)
            if (
                callee
                and callee.is_used_by(call)
                and sites_of(call)
                and self._public.issuperset(list(apis_of(call))[1:])
            ):
                offered[callee.target.name].setdefault(form_of(call), callee.target.calling(call))
        for name, by_form in offered.items():
            kept, callee = self._seeds[name], self._by_name[name]
            room = 1 if self._compiles else min(len(kept) + 2, _MAX_SEEDS + (source == "scripts") * 2)
            for call in sorted(by_form.values(), key=_merit)[:_MAX_TRIED]:
                completed = callee.completed(call)
                known = {form_of(seed) for _, seed in kept} & {form_of(call), form_of(completed)}
                if len(kept) < room and not known and (seed := self._first_that_runs(completed, call)):
                    kept.append((source, seed))

    def _trace(self, source: str, programs: Iterable[tuple[str, Trace]], seconds: float) -> None:
        """Tracing changes a process for good, so it gets its own, and seeds are tried in another."""
        calls: list[Call] = []
        fresh = True
        for count, (label, trace) in enumerate(programs, 1):
            (outcome,) = self._worker.run([trace], fresh=fresh, seconds=seconds)
            calls += outcome.traced
            fresh = outcome.detail == SPOILT or trace.kind == "file" or count % _EXAMPLES_PER_PROCESS == 0
            if outcome.status != "ok":
                _LOG.warning("%s, %s: %s %s", source, label, outcome.status, outcome.gist)
        self._worker.ask("retire_child")
        self._offer(source, calls)

    def _catalog_calls(self) -> Iterator[Call]:
        for operation, apis in candidates(self._library.apis, select(self._only)).items():
            wanted = [api for api in apis if api.name in self._by_name]
            cases = canonical_cases(operation)[::2] if wanted else []
            for api in wanted:
                with suppress(Unbindable):
                    binding = Binding(operation, api)
                    yield from (binding.call(case) for case in cases if binding.accepts(case))

    def _examples(self) -> Iterator[tuple[str, Trace]]:
        done = set()
        for callee in self._callees:
            statements = statements_of(callee.entry["docstring"])
            text = "\n".join(statements)
            if text and text not in done and is_safe_example(text) and not (self._compiles and self._is_seeded(callee)):
                done.add(text)
                yield callee.target.name, Trace("statements", statements)

    def _scripts(self) -> Iterator[tuple[str, Trace]]:
        for path in self._settings.scripts.get(self._library.name, ()):
            yield from ((str(file), Trace("file", (str(file), path.is_dir()))) for file in script_files(path))

    def _share_among_namesakes(self) -> None:
        """A wrapper mostly takes what it wraps takes."""
        by_kernel: dict[str, list[tuple[str, Call]]] = defaultdict(list)
        for callee in self._callees:
            by_kernel[callee.target.kernel] += self._seeds[callee.target.name]
        for callee in self._callees:
            offered = by_kernel[callee.target.kernel] if not self._is_seeded(callee) else []
            # The same version of an operator first.
            for source, seed in sorted(offered, key=lambda each: each[1].api[-1] != callee.target.name[-1])[
                :_MAX_TRIED
            ]:
                if not self._is_seeded(callee) and bool(seed.then) == callee.is_class:
                    self._offer(source, callee.target.ways_of_calling(seed, self._by_name[seed.api].target))

    def _seen_values(self) -> dict[str, list[Any]]:
        seen: dict[str, list[Any]] = defaultdict(list)
        for callee in self._callees:
            for _, seed in self._seeds[callee.target.name][:1]:
                for path, value in arguments_of(seed) if size_of(seed) < 1024 else ():
                    values = seen[callee.target.parameter_at(path)]
                    if len(values) < _MAX_SEEN and value is not None:
                        values.append(value)
        return seen

    def _repair(self, jobs: Sequence[tuple[Callee, list[Schema]]]) -> None:
        seen = self._seen_values()
        for callee, schemas in jobs:
            target = callee.target
            for schema in schemas:
                call = next((seed for _, seed in self._seeds[target.name]), None)
                if call is None and (schema.all or schema.makes or schema.error):
                    _LOG.info("%s %s", target.name, schema.error)
                    guesser = Guesser(target.name, seen, self._handles_for(target.name) if schema.takes_handle else {})
                    call = Repair(Call(target.name, (), {}, target.is_method), schema, guesser).run(self._attempt)
                    self._offer("schemas", [call] if call else [])
                if call and schema.makes:
                    first = (Step("__getitem__", (0,), {}),) * schema.makes_several
                    self._makers[schema.makes].append(call._replace(then=first))

    def _handles_for(self, name: str) -> dict[str, list[Call]]:
        """The calls that make a handle: those with most words of the name first, and then the simplest."""
        words = set(words_of(name).split("_"))

        def unlikeness(maker: Call) -> tuple[int, int]:
            return -len(words.intersection(words_of(maker.api).split("_"))), len(list(apis_of(maker)))

        return {kind: sorted(makers, key=unlikeness)[:_HANDLE_MAKERS] for kind, makers in self._makers.items()}

    def _from_schemas(self) -> None:
        declared = [(each, each.schemas[:3]) for each in self._callees if each.schemas]
        # What needs a handle comes after all that may make one.
        self._repair(sorted(declared, key=lambda job: job[1][0].takes_handle))
        self._share_among_namesakes()
        if not self._compiles:
            self._repair([(each, each.schemas_from_signatures()) for each in self._callees if not each.schemas])

    def _add_flipped_flags(self) -> None:
        """A flag selects another path through a kernel, and no rule turns one into its opposite."""
        for kept in self._seeds.values():
            for source, seed in kept[:1]:
                flipped = {path: not value for path, value in sites_of(seed) if kind_of(value) == "bool"}
                if flipped and (variant := self._first_that_runs(changed(seed, flipped))):
                    kept.append((source, variant))

    def run(self) -> Harvest:
        settings, inventory = self._settings, self._inventory
        shares = [(f"part {part}", Trace("tests", (part, _TEST_PARTS))) for part in range(_TEST_PARTS)]
        models = [(source, Trace("statements", [source])) for source in inventory["models"]]
        steps = {
            "scripts": lambda: self._trace("scripts", self._scripts(), settings.script_seconds),
            "catalog": lambda: self._offer("catalog", self._catalog_calls()),
            "tests": lambda: self._trace("tests", shares * inventory["ships_tests"], _TESTS_SECONDS),
            "examples": lambda: self._trace("examples", self._examples(), _EXAMPLE_SECONDS),
            "models": lambda: self._trace("models", models, _MODEL_SECONDS),
            "schemas": self._from_schemas,
        }
        for source, step in steps.items():
            if source in ("scripts", *settings.sources):
                if source == "schemas":
                    self._share_among_namesakes()
                step()
                _LOG.info("after %s, %d callables have a seed", source, sum(map(bool, self._seeds.values())))
        if not self._compiles:
            self._share_among_namesakes()
            self._add_flipped_flags()
        return self._harvest()

    def _harvest(self) -> Harvest:
        targets, left_out = [], []
        for callee in self._chosen:
            target, kept = callee.target, self._seeds[callee.target.name]
            if kept:
                sources = tuple(dict.fromkeys(source for source, _ in kept))
                targets.append(target._replace(seeds=tuple(seed for _, seed in kept), sources=sources))
                continue
            refusal = self._refusals.get(target.name)
            reason = f"no call of it ran: {refusal}" if refusal else "no source gave a call of it with an argument"
            left_out.append(
                {"api": target.name, "scope": target.scope, "reason": self._avoided.get(target.name, reason)}
            )
        seeded = {each.name for each in targets}
        # Where no call runs at all, the callable may just not be meant for use from outside.
        died = [
            each
            for (api, signature), each in self._casualties.items()
            if api in seeded or (api in self._public and signature.symptom != ASSERTION)
        ]
        targets += [self._by_name[name].target for name in sorted({each.call.api for each in died} - seeded)]
        return Harvest(targets, left_out, self._inventory["unchecked"], died)
