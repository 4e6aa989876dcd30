"""Assembles the `opjury` command, and defines its `init` and `run`."""

import io
import os
import sys
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any

import typer

from opjury import __version__
from opjury.calls.text import printable
from opjury.campaign.installation import require_executor
from opjury.campaign.provenance import TARGETS, note_refusal
from opjury.cli import checking, doctor, gating, investigating, listing, porting
from opjury.cli.project import ALL_CORES, CONFIG_FILE, FileOption, own_keys, with_assignments, workflow_command
from opjury.config.loading import ROOT
from opjury.errors import OpjuryError, unknown
from opjury.releases.gate import BAD_USAGE

_DRY_RUN = {"-n", "--dry-run", "--dryrun", "-h", "--help"}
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


def _check_options(options: list[str]) -> None:
    """Check Snakemake's options now, while a refusal can still mark the results as incomplete."""
    if any(word.startswith("--configfile") for word in options):
        raise OpjuryError("Name the config with --file.")
    require_executor(options)
    if options:
        from snakemake.cli import parse_args  # which takes a second

        parse_args(options)


def _readable_keys(file: Path | None, assignments: list[str]) -> dict[str, Any]:
    """Gather what can be read of a config that was refused."""
    keys: dict[str, Any] = {}
    for each in (None, file):
        with suppress(OpjuryError, OSError):
            keys = own_keys(each)
    for word in assignments:
        with suppress(OpjuryError):
            keys = with_assignments(keys, [word])
    return keys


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
    verbose: Annotated[bool, typer.Option("--verbose", help="Show Snakemake's own lines, and no progress.")] = False,
) -> None:
    """Run a campaign, or what a change has outdated of the last one."""
    given = [word for word in words or () if word != "--config"]  # as Snakemake's users will type it
    own = list(takewhile(lambda word: not word.startswith("-"), given))
    targets, options = [word for word in own if "=" not in word], given[len(own) :]
    assignments = [word for word in own if "=" in word]
    if profile:
        options += ["--profile", str(ROOT / "profiles" / "slurm") if profile == "slurm" else profile]
    try:
        if others := [word for word in targets if word not in TARGETS]:
            raise unknown("target", others[0], TARGETS)
        _check_options(options)
        if cores or not profile:  # on a cluster it caps all jobs together
            options += ["--cores", str(cores or ALL_CORES)]
        options += [] if verbose else ["--logger", "opjury"]
        command = workflow_command(with_assignments(own_keys(file), assignments), [*targets, *options])
    except (Exception, SystemExit):
        if not _DRY_RUN.intersection(options):
            note_refusal(_readable_keys(file, assignments), targets)
        raise
    os.execv(command[0], command)  # so that signals reach Snakemake itself


for _command in (
    doctor.doctor,
    checking.check,
    porting.port,
    investigating.show,
    investigating.replay,
    investigating.diff,
    investigating.bisect,
    gating.accept,
    gating.gate,
):
    app.command()(_command)
app.command("list")(listing.list_operations)


def run_command() -> int:
    """Run the command line, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a library's message may not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (OpjuryError, OSError) as error:
        print(printable(f"Error: {error}"), file=sys.stderr)
        return BAD_USAGE
    except SystemExit as end:
        # Typer and Rich exit with 1 by themselves, as on a closed pipe. A command's own status comes by `typer.Exit`.
        is_own = isinstance(end.__context__, typer.Exit) or not end.code
        return int(end.code or 0) if is_own else BAD_USAGE
    return 0
