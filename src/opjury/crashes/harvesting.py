"""Gathers one library's seeds from every source."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from opjury.calls import Call, Trace
from opjury.catalog import select
from opjury.catalog.values import canonical_cases
from opjury.config import Crashes
from opjury.config.loading import script_files
from opjury.crashes.bank import Bank
from opjury.crashes.building import build_seeds
from opjury.crashes.examples import statements_of
from opjury.crashes.safety import is_safe_example
from opjury.crashes.seeds import Harvest
from opjury.crashes.targets import choose
from opjury.matching.binding import Binding, Unbindable
from opjury.matching.candidates import candidates
from opjury.matching.discovery import Discovery
from opjury.runtime.client import Worker
from opjury.worker.tracing import SPOILT

_LOG = logging.getLogger(__name__)
_EXAMPLE_SECONDS, _MODEL_SECONDS, _TESTS_SECONDS = 2, 15, 40
_TEST_PARTS = 16
_EXAMPLES_PER_PROCESS = 300

# Each with a label for the log.
_Programs = Iterable[tuple[str, Trace]]


def _traced(worker: Worker, programs: _Programs, seconds: float) -> list[Call]:
    """Tracing changes a process for good, so it gets its own, and seeds are tried in another."""
    calls: list[Call] = []
    fresh = True
    for count, (label, trace) in enumerate(programs, 1):
        (outcome,) = worker.run([trace], fresh=fresh, seconds=seconds)
        calls += outcome.traced
        fresh = outcome.detail == SPOILT or trace.kind == "file" or count % _EXAMPLES_PER_PROCESS == 0
        if outcome.status != "ok":
            _LOG.warning("%s: %s %s", label, outcome.status, outcome.gist)
    worker.ask("retire_child")
    return calls


def _catalog_calls(library: Discovery, bank: Bank, only_operations: Sequence[str]) -> Iterator[Call]:
    for operation, apis in candidates(library.apis, select(only_operations)).items():
        wanted = [api for api in apis if api.names[0] in bank.by_name]
        cases = canonical_cases(operation)[::2] if wanted else []
        for api in wanted:
            with suppress(Unbindable):
                binding = Binding(operation, api)
                yield from (binding.call(case) for case in cases if binding.accepts(case))


def _examples(bank: Bank) -> _Programs:
    done = set()
    for callee in bank.callees:
        statements = statements_of(callee.entry["docstring"])
        text = "\n".join(statements)
        if text and text not in done and is_safe_example(text) and not (bank.compiles and bank.first_seed(callee)):
            done.add(text)
            yield f"the example of {callee.target.name}", Trace("statements", statements)


def gather_seeds(library: Discovery, worker: Worker, settings: Crashes, only_operations: Sequence[str]) -> Harvest:
    declared = library.environment.settings
    inventory = worker.ask("inventory", declared.namespaces + declared.crash_namespaces, declared.developer_modules)
    bank = Bank(choose(inventory, settings, only_operations), worker)
    paths = settings.scripts.get(library.name, ())
    scripts = [(str(file), Trace("file", (str(file), path.is_dir()))) for path in paths for file in script_files(path)]
    tests = [(f"tests, part {part}", Trace("tests", (part, _TEST_PARTS))) for part in range(_TEST_PARTS)]
    models = [(source, Trace("statements", [source])) for source in inventory["models"]]
    sources = {
        "scripts": lambda: _traced(worker, scripts, settings.script_seconds),
        "catalog": lambda: _catalog_calls(library, bank, only_operations),
        "tests": lambda: _traced(worker, tests * inventory["ships_tests"], _TESTS_SECONDS),
        "examples": lambda: _traced(worker, _examples(bank), _EXAMPLE_SECONDS),
        "models": lambda: _traced(worker, models, _MODEL_SECONDS),
    }
    for source, calls in sources.items():
        if source in ("scripts", *settings.sources):
            bank.offer(source, calls())
            _LOG.info("after %s, %d callables have a seed", source, len(bank))
    if "schemas" in settings.sources:
        build_seeds(bank)
    if not bank.compiles:
        bank.share_among_namesakes()
        bank.add_flipped_flags()
    _LOG.info("in the end, %d callables have a seed", len(bank))
    return bank.harvest()
