"""Gathers one library's seeds, which are calls that run: by tracing scripts, tests, docstring examples and models, from
the catalog, and by guessing arguments from schemas (declared parameter types) and signatures."""

import logging
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from opjury.calls import Call, Step, Trace
from opjury.catalog import select
from opjury.catalog.values import canonical_cases
from opjury.config import Crashes
from opjury.config.loading import script_files
from opjury.generate.arguments import apis_of, arguments_of, size_of
from opjury.generate.crashes.corpus import Corpus
from opjury.generate.crashes.guesses import Guesser
from opjury.generate.crashes.repair import Repair
from opjury.generate.crashes.safety import is_safe_example, words_of
from opjury.generate.crashes.schemas import Schema
from opjury.generate.crashes.seeds import Harvest
from opjury.generate.crashes.targets import Callee, choose
from opjury.matching.binding import Binding, Unbindable
from opjury.matching.candidates import candidates
from opjury.matching.discovery import Discovery
from opjury.runtime.client import Worker
from opjury.worker.tracing import SPOILT

_LOG = logging.getLogger(__name__)
_EXAMPLE_SECONDS, _MODEL_SECONDS, _TESTS_SECONDS = 2, 15, 40
_TEST_PARTS = 16
_EXAMPLES_PER_PROCESS = 300
_PROMPTED = re.compile(r"^[ \t]*>>> ?(.*(?:\n[ \t]*\.\.\.(?: .*)?$)*)", re.MULTILINE)
_FENCED = re.compile(r"^[ \t]*```(?:python|py)?\n(.*?)^[ \t]*```", re.MULTILINE | re.DOTALL)
_GUESS_SECONDS = 0.15
_MAX_OVERLOADS = 3
_MAX_SEEN = 24  # values of one parameter's name
_MAX_SEEN_SIZE = 1024
_MAX_MAKERS = 8

# The calls that return a handle (a resource, such as a TensorFlow table), by what it is a handle of.
_Makers = dict[str, list[Call]]

# Programs to trace, each with a label for the log.
_Programs = Iterable[tuple[str, Trace]]


def _traced(worker: Worker, programs: _Programs, seconds: float) -> list[Call]:
    """Run programs and return the calls they make. Tracing changes a process for good, so it gets its own."""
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
        cases = canonical_cases(operation)[::2] if apis else []
        for api in apis:
            with suppress(Unbindable):
                binding = Binding(operation, api)
                yield from (binding.call(case) for case in cases if binding.accepts(case))


def _split(block: str) -> list[str]:
    """Split code into statements, at the lines that start in the first column and continue nothing."""
    return re.split(r"\n(?=[\w@])(?!else\b|elif\b|except\b|finally\b)", textwrap.dedent(block))


def statements_of(docstring: str) -> list[str]:
    """Extract a docstring's examples. `doctest` refuses a whole docstring for one badly indented line, as many have."""
    prompted = [re.sub(r"\n[ \t]*\.\.\. ?", "\n", text) for text in _PROMPTED.findall(docstring)]
    statements: list[str] = []
    for text in prompted or [each for block in _FENCED.findall(docstring) for each in _split(block)]:
        unfinished = statements and sum(map(statements[-1].count, "([{")) > sum(map(statements[-1].count, ")]}"))
        if statements and (unfinished or text[:1].isspace() or statements[-1].startswith("@")):
            statements[-1] += "\n" + text  # a continuation, written with the first prompt
        elif text.strip() and not text.startswith("#"):
            statements.append(text)
    return statements


def _examples(corpus: Corpus) -> _Programs:
    done = set()
    for callee in corpus.callees:
        statements = statements_of(callee.entry["docstring"])
        text = "\n".join(statements)
        if text and text not in done and is_safe_example(text) and not (corpus.compiles and corpus.first_seed(callee)):
            done.add(text)
            yield f"the example of {callee.target.name}", Trace("statements", statements)


def _seen_values(corpus: Corpus) -> dict[str, list[Any]]:
    """Collect the values that the seeds so far give to parameters of each name."""
    seen: dict[str, list[Any]] = defaultdict(list)
    for callee in corpus.callees:
        seed = corpus.first_seed(callee)
        for path, value in arguments_of(seed) if seed and size_of(seed) < _MAX_SEEN_SIZE else ():
            values = seen[callee.target.parameter_at(path)]
            if len(values) < _MAX_SEEN and value is not None:
                values.append(value)
    return seen


def _likeliest(makers: _Makers, name: str) -> _Makers:
    """Keep the likeliest makers of each handle: those that share most words with `name`, and then the simplest."""
    words = set(words_of(name).split("_"))

    def unlikeness(maker: Call) -> tuple[int, int]:
        return -len(words.intersection(words_of(maker.api).split("_"))), len(list(apis_of(maker)))

    return {kind: sorted(calls, key=unlikeness)[:_MAX_MAKERS] for kind, calls in makers.items()}


def _repair(corpus: Corpus, jobs: Sequence[tuple[Callee, list[Schema]]]) -> None:
    """Guess and repair a seed for each callable from its schemas, and note which seeds make handles."""
    seen = _seen_values(corpus)
    makers: _Makers = defaultdict(list)
    for callee, schemas in jobs:
        target = callee.target
        # A traced seed may leave out optional tensors, or give a list for one. A declared schema gives them all.
        call = None if callee.schemas and not corpus.compiles else corpus.first_seed(callee)
        for schema in schemas:
            if schema.error:
                _LOG.warning("the schema of %s cannot be read: %s", target.name, schema.error)
            elif call is None and (schema.all or schema.makes):
                _LOG.info(target.name)
                guesser = Guesser(target.name, seen, _likeliest(makers, target.name) if schema.takes_handle else {})
                repair = Repair(Call(target.name, (), {}, target.is_method), schema, guesser)
                call = repair.run(partial(corpus.attempt, seconds=_GUESS_SECONDS))
                corpus.offer("schemas", [call] if call else [])
            if schema.makes and (maker := call or corpus.first_seed(callee)):
                take_first = (Step("__getitem__", (0,), {}),) if schema.makes_several else ()
                makers[schema.makes].append(maker._replace(then=take_first))


def _build_seeds(corpus: Corpus) -> None:
    corpus.share_among_namesakes()
    declared = [(each, each.schemas[:_MAX_OVERLOADS]) for each in corpus.callees if each.schemas]
    # What needs a handle comes after all that may make one.
    _repair(corpus, sorted(declared, key=lambda job: job[1][0].takes_handle))
    corpus.share_among_namesakes()
    if not corpus.compiles:
        _repair(corpus, [(each, each.schemas_from_signatures()) for each in corpus.callees if not each.schemas])


def gather_seeds(library: Discovery, worker: Worker, settings: Crashes, only_operations: Sequence[str]) -> Harvest:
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
        _build_seeds(corpus)
    if not corpus.compiles:
        corpus.share_among_namesakes()
        corpus.add_flipped_flags()
    _LOG.info("in the end, %d callables have a seed", len(corpus))
    return corpus.harvest()
