"""What the commands behind the workflow's rules share."""

import io
import logging
import sys
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import typer

from opjury.calls.text import printable
from opjury.calls.wire import tune_memory
from opjury.cli.jobs import Job
from opjury.credentials import scrubbed
from opjury.errors import OpjuryError
from opjury.matching.discovery import Discovery
from opjury.matching.groups import Matching
from opjury.runtime import ledger
from opjury.runtime.launching import end_with_run

JobOption = Annotated[Job, typer.Option(parser=Job.model_validate_json)]
Output = Annotated[Path, typer.Option()]
Inputs = Annotated[list[Path], typer.Argument()]


def files_named(inputs: Sequence[Path], start: str) -> list[Path]:
    """A job gets all its input files as one list, and knows them by name."""
    return [path for path in inputs if path.name.startswith(start)]


def libraries_of(inputs: Sequence[Path]) -> dict[str, Discovery]:
    found = (Discovery.model_validate_json(path.read_bytes()) for path in files_named(inputs, "discovery"))
    return {library.name: library for library in found}


def matching_of(inputs: Sequence[Path]) -> Matching:
    return Matching.model_validate_json(files_named(inputs, "matching")[0].read_bytes())


def new_app() -> typer.Typer:
    return typer.Typer(pretty_exceptions_enable=False, add_completion=False)


def _stage_name() -> str:
    return " ".join([*sys.argv[1:2], *(mode for flag, mode in pairwise(sys.argv) if flag == "--mode")])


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


def run(app: typer.Typer) -> None:
    clean_output()
    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.INFO)
    end_with_run()
    tune_memory()
    try:
        with ledger.kept(_stage_name()):
            app()
    except OpjuryError as error:
        sys.exit(f"Error: {error}")
