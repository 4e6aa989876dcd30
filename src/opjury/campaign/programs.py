"""Takes one library's programs from their numbers to findings."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from more_itertools import map_reduce

from opjury.catalog import select
from opjury.checks.program.check import ProgramCheck
from opjury.checks.program.screening import ProgramScreening
from opjury.checks.protocol import Candidate, Context, Identity
from opjury.errors import OpjuryError
from opjury.generate.programs.generator import ProgramGenerator
from opjury.generate.programs.vocabulary import Vocabulary
from opjury.matching.discovery import Discovery
from opjury.oracles.failures import Bucket
from opjury.store.triaged import Triaged
from opjury.triage.publish import triage

# A program that has failed: its number, the backend, the verdict and the symptom.
Failed = tuple[Any, ...]


def _kind_of_failure(row: Failed) -> tuple[str, str, str]:
    """Give a key that failures share if they may be one defect. A wrong input may shrink to a wrong value, and a crash
    may end with another signal."""
    _, backend, verdict, symptom = row
    return backend, verdict, "" if verdict == "crash" or symptom in ("input", "value") else symptom


def alike_failures(screened: Iterable[Mapping[str, Any]]) -> list[list[Failed]]:
    """Group the failures of screened programs, so that those which may be one defect are triaged together."""
    rows = sorted(tuple(row) for each in screened for row in each.get("candidates", ()))
    return list(map_reduce(rows, _kind_of_failure).values())


class ProgramRunner:
    def __init__(self, context: Context, library: Discovery) -> None:
        self._context, self._library = context, library

    @cached_property
    def _generator(self) -> ProgramGenerator:
        settings = self._context.settings
        vocabulary = Vocabulary(self._library, select(settings.only_operations))
        return ProgramGenerator(vocabulary, self._context.pool[self._library.name], settings.seed)

    @cached_property
    def _screening(self) -> ProgramScreening:
        return ProgramScreening(self._library, self._context.pool[self._library.name], self._generator)

    def screen(self, numbers: range) -> dict[str, Any]:
        """Generate and compile some programs. Return their tally, or the obstacle that keeps the compiler from it."""
        obstacle = self._screening.obstacle
        return {"obstacle": obstacle} if obstacle else self._screening.screen(numbers).dump()

    def _candidates(self, rows: Iterable[Failed]) -> Iterator[Candidate]:
        shrunk: set[Identity] = set()
        for number, backend, verdict, symptom in rows:
            if (graph := self._generator.generate(number).graph) is None:
                raise OpjuryError(f"Program {number} is not the one that was screened. Use --forcerun screen_programs.")
            vocabulary = self._generator.vocabulary
            check = ProgramCheck(self._context, vocabulary, backend, graph.pruned(), shrunk, symptom=symptom)
            bucket = Bucket(f"program {number}", "", verdict, symptom, "ordinary", mode=backend)
            yield Candidate(check, bucket, [check.graph])

    def triage(self, alike: Iterable[Failed]) -> Triaged:
        self._context.pool[self._library.name].ask("warm_compiler")
        return triage(self._candidates(alike))
