"""The `opjury` command."""

import io
import os
import sys
from itertools import takewhile
from pathlib import Path
from typing import Annotated

import typer

from opjury import __version__
from opjury.cli import checking, doctor, gating, investigating
from opjury.cli.project import (
    ALL_CORES,
    CONFIG_FILE,
    FileOption,
    own_keys,
    with_assignments,
    workflow_command,
)
from opjury.config.loading import ROOT
from opjury.errors import OpjuryError, unknown
from opjury.report.gate import BAD_USAGE
from opjury.report.text import printable

TARGETS = ("all", "differential", "crashes", "evaluate", "verify", "recheck")
app = typer.Typer(
    help="Finds defects in deep-learning libraries.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"opjury {__version__}")
        raise typer.Exit


@app.callback()
def _options(_: Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True)] = False) -> None:
    pass


@app.command()
def init(
    file: Annotated[Path, typer.Argument(dir_okay=False)] = CONFIG_FILE,
    newest: Annotated[bool, typer.Option("--newest", help="The newest releases, in place of the paper's.")] = False,
) -> None:
    """Write a commented config."""
    if file.exists():
        raise OpjuryError(f"{file} is there already.")
    text, releases = ((ROOT / "config" / name).read_text(encoding="utf-8") for name in ("starter.yaml", "newest.yaml"))
    file.write_text(text.replace("\nlibraries:\n", f"\n{releases}") if newest else text, encoding="utf-8")
    print(f"Wrote {file}. Next: `opjury doctor`, and `opjury run`.")


@app.command(context_settings={"ignore_unknown_options": True})
def run(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TARGET]... [KEY=VALUE]... [SNAKEMAKE'S OPTIONS]", help=f"Targets: {', '.join(TARGETS)}."
        ),
    ] = None,
    profile: Annotated[str | None, typer.Option(help="`slurm`, or a Snakemake profile of your own.")] = None,
    file: FileOption = None,
    cores: Annotated[int | None, typer.Option(min=1, help="By default all, or what the profile says.")] = None,
) -> None:
    """Run a campaign, or what a change has outdated of the last one."""
    given = [word for word in words or () if word != "--config"]  # as Snakemake's users will type it
    own = list(takewhile(lambda word: not word.startswith("-"), given))
    targets, options = [word for word in own if "=" not in word], given[len(own) :]
    if others := [word for word in targets if word not in TARGETS]:
        raise unknown("target", others[0], TARGETS)
    if any(word.startswith("--configfile") for word in options):
        raise OpjuryError("Name the config with --file.")
    if profile:
        options += ["--profile", str(ROOT / "profiles" / "slurm") if profile == "slurm" else profile]
    keys = with_assignments(own_keys(file), [word for word in own if "=" in word])
    if cores or not profile:  # on a cluster it caps all jobs together
        options += ["--cores", str(cores or ALL_CORES)]
    command = workflow_command(keys, [*targets, *options])
    os.execv(command[0], command)  # so that signals reach Snakemake itself


for _command in (
    doctor.doctor,
    checking.check,
    investigating.show,
    investigating.replay,
    investigating.diff,
    investigating.bisect,
    gating.accept,
    gating.gate,
):
    app.command()(_command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a library's message may not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (OpjuryError, OSError) as error:
        print(printable(f"Error: {error}"), file=sys.stderr)
        sys.exit(BAD_USAGE)


if __name__ == "__main__":
    main()
