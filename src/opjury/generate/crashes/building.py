"""Builds seeds, which are calls that run, by guessing arguments from a callable's declared types or its signature.

A schema (`schemas.py`) lists a callable's parameters, and `repair.py` varies the guesses until a call runs. A handle
is a resource, such as a queue, that another call (its maker) has to return first.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from opjury.calls import Call, Step
from opjury.generate.arguments import apis_of, arguments_of, size_of
from opjury.generate.crashes.corpus import Corpus
from opjury.generate.crashes.guesses import Guesser
from opjury.generate.crashes.repair import Repair
from opjury.generate.crashes.safety import words_of
from opjury.generate.crashes.schemas import Schema
from opjury.generate.crashes.targets import Callee

_LOG = logging.getLogger(__name__)
_GUESS_SECONDS = 0.15
_MAX_OVERLOADS = 3
_MAX_SEEN = 24  # values kept from earlier seeds, for each parameter name
_MAX_SEEN_SIZE = 1024  # a seed of this size or more lends no values
_MAX_MAKERS = 8
# The calls that return a handle (a resource, such as a TensorFlow table), by what it is a handle of.
_Makers = dict[str, list[Call]]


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


def build_seeds(corpus: Corpus) -> None:
    """Add guessed seeds to the corpus: from declared schemas, and then from signatures unless the library compiles."""
    corpus.share_among_namesakes()
    declared = [(each, each.schemas[:_MAX_OVERLOADS]) for each in corpus.callees if each.schemas]
    # A callable whose first schema takes a handle comes after all that may make one.
    _repair(corpus, sorted(declared, key=lambda job: job[1][0].takes_handle))
    corpus.share_among_namesakes()
    if not corpus.compiles:
        _repair(corpus, [(each, each.schemas_from_signatures()) for each in corpus.callees if not each.schemas])
