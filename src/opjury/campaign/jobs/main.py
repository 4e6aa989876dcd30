"""Runs one job of the workflow: `python -m opjury.campaign.jobs.main JOB OUTPUT INPUT...`."""

import io
import json
import logging
import pkgutil
import sys

from opjury.calls.text import printable
from opjury.calls.wire import tune_memory
from opjury.campaign.jobs.job import Job
from opjury.credentials import scrubbed
from opjury.errors import OpjuryError
from opjury.runtime import cpu_profile
from opjury.runtime.launching import end_with_run


class _Log(io.TextIOWrapper):
    """A job's standard stream. Logs are published, and Snakemake shows those of failed jobs in the terminal."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(io.FileIO(descriptor, "w", closefd=False), "utf-8", write_through=True)

    def write(self, text: str) -> int:
        super().write(printable(scrubbed(text)))
        return len(text)


def clean_output() -> None:
    """Keep credentials and control characters out of all that this process prints, tracebacks too."""
    sys.stdout, sys.stderr = _Log(1), _Log(2)


def run(described: str, output: str, *inputs: str) -> None:
    """Run the job that `job_for` has described."""
    clean_output()
    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.INFO)
    end_with_run()
    tune_memory()
    job = Job.model_validate(json.loads(described) | {"output": output, "inputs": inputs})
    try:
        with cpu_profile.kept(f"{job.stage} {job.check}".strip()):
            pkgutil.resolve_name(f"opjury.{job.function}")(job)
    except OpjuryError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    run(*sys.argv[1:])
