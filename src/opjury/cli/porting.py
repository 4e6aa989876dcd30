"""`opjury port`: compares a port with its original, or lists the original's calls in another library."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from opjury.cli.project import FileOption, ResultsOption, own_keys, settings_of
from opjury.config import Settings
from opjury.config.fields import library_name
from opjury.errors import OpjuryError, unknown
from opjury.ports.reports import compare_port, list_counterparts
from opjury.ports.sides import NUMPY, Side, environment_of, library_in
from opjury.releases.gate import NEW_FINDINGS, PASSED
from opjury.report.terminal import say
from opjury.runtime.client import Worker


def _library(stated: str | None, file: Path | None, settings: Settings) -> str:
    if not stated:
        assert file is not None
        return library_in(file, settings)
    if (name := library_name(stated)) not in (*settings.libraries, NUMPY):
        raise unknown("library", name, (*settings.libraries, NUMPY))
    return str(name)


def port(
    original: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="Defines `function` and `example()`.")],
    port: Annotated[Path | None, typer.Argument(exists=True, dir_okay=False, help="Defines `function`.")] = None,
    to: Annotated[str | None, typer.Option(help="The port's library. By default, what the file imports.")] = None,
    source: Annotated[str | None, typer.Option("--from", help="The original's library.")] = None,
    file: FileOption = None,
    results: ResultsOption = None,
) -> None:
    """Compare a port with its original, and exit with 1 if it differs. With only --to, list each call's counterpart."""
    if not (port or to):
        raise OpjuryError("Name the port's file, or with --to the library to port to.")
    settings = settings_of(own_keys(file))
    libraries = _library(source, original, settings), _library(to, port, settings)
    folders = [Path.cwd(), *(each.absolute().parent for each in (original, port) if each)]
    with ExitStack() as stack:
        environments = (environment_of(each, settings).reading(folders) for each in libraries)
        first, second = (stack.enter_context(Worker(each, settings.limits)) for each in environments)
        if port:
            agrees, lines = compare_port(Side(original, first), Side(port, second), settings.seed)
        else:
            agrees, lines = True, list_counterparts(Side(original, first), second, results or settings.results)
    say("\n".join(lines))
    raise typer.Exit(PASSED if agrees else NEW_FINDINGS)
