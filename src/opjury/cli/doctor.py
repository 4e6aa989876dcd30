"""The `opjury doctor` command."""

from typing import Annotated

import typer

from opjury.campaign.directory import is_api, with_plain_operations
from opjury.cli.project import CONFIG_FILE, FileOption, known_entries, own_keys, settings_of, with_assignments
from opjury.errors import OpjuryError
from opjury.report.doctor import diagnose
from opjury.report.terminal import table


def doctor(
    settings: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Such as device=cuda.")] = None,
    install: Annotated[
        bool, typer.Option(help="Whether to install the libraries that are missing, to try them.")
    ] = True,
    file: FileOption = None,
) -> None:
    """Check the config and the machine, and try each library as a run would. Exits with 1 if a campaign would fail."""
    try:
        chosen = settings_of(with_assignments(own_keys(file), settings or ()))
        words = [each for each in chosen.only_operations if install or not is_api(each)]  # an API needs its library
        chosen = with_plain_operations(chosen.model_copy(update={"only_operations": words}))
        known = known_entries(chosen)
    except OpjuryError as error:
        checks = [("problem", "config", str(error))]
    else:
        source = f"{file or CONFIG_FILE}" if file or CONFIG_FILE.exists() else "the defaults; see `opjury init`"
        listed = f"{len(known)} in {chosen.known_file}" if known else "none"
        checks = [("ok", "config", source), ("ok", "known findings", listed), *diagnose(chosen, install)]
    table(("State", "Check", "Found"), checks)
    raise typer.Exit(any(state == "problem" for state, _, _ in checks))
