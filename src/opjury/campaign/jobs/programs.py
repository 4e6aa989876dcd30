"""The jobs of the `programs` target. A program follows from its number, so only the numbers of failures are stored."""

import logging
from collections.abc import Iterator
from functools import cache
from typing import Any

from more_itertools import map_reduce

from opjury.campaign.jobs.job import Job
from opjury.campaign.runner import Runner
from opjury.catalog import select
from opjury.checks.compiled.compiler import NO_COMPILER
from opjury.checks.program.check import ProgramCheck
from opjury.checks.program.screening import BLOCK, ProgramScreening
from opjury.checks.protocol import Candidate, Identity
from opjury.errors import OpjuryError
from opjury.generate.programs.generator import ProgramGenerator
from opjury.generate.programs.vocabulary import Vocabulary
from opjury.oracles.failures import Bucket
from opjury.store.archive import read_documents
from opjury.triage.publish import triage

_LOG = logging.getLogger(__name__)


def _generator(job: Job, runner: Runner) -> ProgramGenerator:
    vocabulary = Vocabulary(job.libraries[job.library], select(job.settings.only_operations))
    return ProgramGenerator(vocabulary, runner.pool[job.library], job.settings.seed)


def screen(job: Job) -> None:
    """Generate and compile this job's blocks of one library's programs."""
    library, count = job.libraries[job.library], job.settings.programs.cases
    with job.runner() as runner, job.cached_output() as output:
        if not library.dialect.compilers:
            output.put("0", {"obstacle": NO_COMPILER})
            return
        screening = cache(lambda: ProgramScreening(library, runner.pool[job.library], _generator(job, runner)))
        for start in job.part.of(range(0, count, BLOCK)):
            numbers = range(start, min(start + BLOCK, count))
            if not output.reuse(str(start), (numbers, job.catalog, job.settings.only_operations)):
                _LOG.info("programs %d to %d", numbers[0], numbers[-1])
                obstacle = screening().obstacle
                output.put(str(start), {"obstacle": obstacle} if obstacle else screening().screen(numbers).dump())


def _candidates(rows: list[tuple[Any, ...]], generator: ProgramGenerator, runner: Runner) -> Iterator[Candidate]:
    shrunk: set[Identity] = set()
    for number, backend, verdict, symptom in rows:
        if (graph := generator.generate(number).graph) is None:
            raise OpjuryError(f"Program {number} is not the one that was screened. Use --forcerun screen_programs.")
        check = ProgramCheck(runner.context, generator.vocabulary, backend, graph.pruned(), shrunk, symptom=symptom)
        yield Candidate(
            check, Bucket(f"program {number}", "", verdict, symptom, "ordinary", mode=backend), [check.graph]
        )


def _kind_of_failure(row: tuple[Any, ...]) -> tuple[str, str, str]:
    """Give a key that failures share if they may be one defect. A wrong input may shrink to a wrong value, and a crash
    may end with another signal."""
    _, backend, verdict, symptom = row
    return backend, verdict, "" if verdict == "crash" or symptom in ("input", "value") else symptom


def triage_programs(job: Job) -> None:
    """Reproduce, shrink and publish this job's share of one library's failures."""
    blocks = (block for _, block in read_documents(job.files("programs")))
    alike = map_reduce(sorted(tuple(row) for each in blocks for row in each.get("candidates", ())), _kind_of_failure)
    with job.runner() as runner, job.cached_output() as output:
        generator = cache(lambda: _generator(job, runner))
        for number, rows in enumerate(job.part.of(alike.values(), len)):
            if not output.reuse(str(number), (rows, job.catalog, job.settings.only_operations)):
                runner.pool[job.library].ask("warm_compiler")
                output.put(str(number), triage(_candidates(rows, generator(), runner)).dump())
