"""Gathers one library's seeds, which are calls that run: by tracing scripts, tests, docstring examples and models, from
the catalog, and by guessing arguments from schemas (declared parameter types) and signatures."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from opjury.calls import Call, Trace
from opjury.catalog import select
from opjury.catalog.values import canonical_cases
from opjury.config import Crashes
from opjury.config.loading import script_files
from opjury.generate.crashes.building import build_seeds
from opjury.generate.crashes.corpus import Corpus
from opjury.generate.crashes.examples import statements_of
from opjury.generate.crashes.safety import is_safe_example
from opjury.generate.crashes.seeds import Harvest
from opjury.generate.crashes.targets import choose
from opjury.matching.binding import Binding, Unbindable
from opjury.matching.candidates import candidates
from opjury.matching.discovery import Discovery
from opjury.runtime.client import Worker
from opjury.worker.tracing import SPOILT

_LOG = logging.getLogger(__name__)
_EXAMPLE_SECONDS, _MODEL_SECONDS, _TESTS_SECONDS = 2, 15, 40
_TEST_PARTS = 16
_EXAMPLES_PER_PROCESS = 300


# Programs to trace, each with a label for the log.
_Programs = Iterable[tuple[str, Trace]]


def _traced(worker: Worker, programs: _Programs, seconds: float) -> list[Call]:
    """Run programs and return the calls they make. Tracing alters a process for good, so that one is then retired."""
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


def catalog_calls(library: Discovery, only_operations: Sequence[str]) -> Iterator[Call]:
    """List the calls of the library that the catalog's records give on their canonical inputs."""
    for operation, apis in candidates(library.apis, select(only_operations)).items():
        cases = canonical_cases(operation)[::2] if apis else []  # one of the two for each structure
        for api in apis:
            with suppress(Unbindable):
                binding = Binding(operation, api)
                yield from (binding.call(case) for case in cases if binding.accepts(case))


def _examples(corpus: Corpus) -> _Programs:
    done = set()
    for callee in corpus.callees:
        statements = statements_of(callee.entry["docstring"])
        text = "\n".join(statements)
        if text and text not in done and is_safe_example(text) and not (corpus.compiles and corpus.first_seed(callee)):
            done.add(text)
            yield f"the example of {callee.target.name}", Trace("statements", statements)


def gather_seeds(library: Discovery, worker: Worker, settings: Crashes, only_operations: Sequence[str]) -> Harvest:
    """Offer each enabled source's calls to a `Corpus`, which keeps a few that run, and return what it has kept."""
    declared = library.environment.settings
    inventory = worker.ask("inventory", declared.namespaces + declared.crash_namespaces, declared.developer_modules)
    corpus = Corpus(choose(inventory, settings, only_operations), worker)
    paths = settings.scripts.get(library.name, ())
    scripts = [(str(file), Trace("file", (str(file), path.is_dir()))) for path in paths for file in script_files(path)]
    tests = [(f"tests, part {part}", Trace("tests", (part, _TEST_PARTS))) for part in range(_TEST_PARTS)]
    models = [(source, Trace("statements", [source])) for source in inventory["models"]]
    sources = {
        "scripts": lambda: _traced(worker, scripts, settings.script_seconds),
        "catalog": lambda: catalog_calls(library, only_operations),
        "tests": lambda: _traced(worker, tests if inventory["ships_tests"] else [], _TESTS_SECONDS),
        "examples": lambda: _traced(worker, _examples(corpus), _EXAMPLE_SECONDS),
        "models": lambda: _traced(worker, models, _MODEL_SECONDS),
    }
    for source, calls in sources.items():
        if source in ("scripts", *settings.sources):
            corpus.offer(source, calls())
            _LOG.info("after %s, %d callables have a seed", source, len(corpus))
    if "schemas" in settings.sources:
        build_seeds(corpus)
    if not corpus.compiles:
        corpus.share_among_namesakes()
        corpus.add_flipped_flags()
    _LOG.info("in the end, %d callables have a seed", len(corpus))
    return corpus.harvest()
