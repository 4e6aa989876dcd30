"""The jobs of the `programs` target. A program follows from its number, so only the numbers of failures are stored."""

import logging

from opjury.campaign.jobs.job import Job
from opjury.campaign.programs import ProgramRunner, alike_failures
from opjury.checks.compiled.compiler import NO_COMPILER
from opjury.checks.program.screening import BLOCK
from opjury.store.archive import read_documents

_LOG = logging.getLogger(__name__)


def screen(job: Job) -> None:
    """Generate and compile this job's blocks of one library's programs."""
    library, count = job.libraries[job.library], job.settings.programs.cases
    with job.runner() as runner, job.cached_output() as output:
        if not library.dialect.compilers:
            output.put("0", {"obstacle": NO_COMPILER})
            return
        programs = ProgramRunner(runner.context, library)
        for start in job.part.of(range(0, count, BLOCK)):
            numbers = range(start, min(start + BLOCK, count))
            if not output.reuse(str(start), (numbers, job.catalog, job.settings.only_operations)):
                _LOG.info("programs %d to %d", numbers[0], numbers[-1])
                output.put(str(start), programs.screen(numbers))


def triage_programs(job: Job) -> None:
    """Reproduce, shrink and publish this job's share of one library's failures."""
    alike = alike_failures(block for _, block in read_documents(job.files("programs")))
    with job.runner() as runner, job.cached_output() as output:
        programs = ProgramRunner(runner.context, job.libraries[job.library])
        for number, rows in enumerate(job.part.of(alike, len)):
            if not output.reuse(str(number), (rows, job.catalog, job.settings.only_operations)):
                output.put(str(number), programs.triage(rows).dump())
