"""`opjury check`: a campaign on one operation, and its answers as tables."""

import subprocess
from typing import Annotated, Any

import typer

from opjury.catalog import select
from opjury.cli.project import (
    ALL_CORES,
    CoresOption,
    FileOption,
    own_keys,
    places,
    settings_of,
    with_assignments,
    workflow_command,
)
from opjury.config import Settings
from opjury.config.fields import library_name
from opjury.errors import OpjuryError, unknown
from opjury.matching.apis import describe_api
from opjury.matching.candidates import candidates
from opjury.releases.gate import INCOMPLETE, NEW_FINDINGS, PASSED
from opjury.report.comparison import show_check
from opjury.report.terminal import say
from opjury.store.folder import Results

_ABBREVIATIONS = {"jnp": "jax.numpy", "lax": "jax.lax", "ms": "mindspore"}
_LOG_LINES = 30


def _in_full(api: str) -> str:
    first, _, rest = api.partition(".")
    return f"{_ABBREVIATIONS.get(first) or library_name(first)}.{rest}"


def _operations_of(api: str, settings: Settings) -> list[str]:
    """Find an API's operations by its name alone, since its library's APIs have not been discovered yet."""
    library = api.partition(".")[0]
    modules = {each.module or each.like or name for name, each in settings.selected.items()}
    if library not in modules:
        raise unknown("library", library, modules)
    entry: dict[str, Any] = {"form": "function", "signatures": []}
    apis = [describe_api(library, entry | {"names": [name]}) for name in {api, api.removesuffix("Loss")}]
    found = [operation.name for operation, members in candidates(apis, select([])).items() if members]
    if not found:
        hint = unknown("operation", api.rpartition(".")[2], (each.name for each in select([])))
        raise OpjuryError(f"No operation in the catalog claims {api}. {hint}")
    return found


def check(
    name: Annotated[str, typer.Argument(help="An API, such as torch.special.i0, or an operation, such as softmax.")],
    settings: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Such as modes=gradient.")
    ] = None,
    file: FileOption = None,
    cores: CoresOption = ALL_CORES,
) -> None:
    """Fuzz one API or operation now, and print the libraries' answers. Exits with 1 if it has a defect."""
    keys = own_keys(file) | {"preset": "quick", "modes": ["value"], "search": {"cases": 64}, "sweeps": {}}
    own_folder = places(file).results / "check"
    keys = with_assignments(keys | {"results": own_folder}, settings or ())
    api, chosen = _in_full(name) if "." in name else "", settings_of(keys)
    operations = _operations_of(api, chosen) if api else [each.name for each in select([name.lower()])]
    if not operations:
        raise OpjuryError(f"{name!r} has state or is random. Use `opjury run stateful only_operations={name.lower()}`.")
    command = workflow_command(keys | {"only_operations": operations}, ["differential", "--cores", str(cores)])
    if chosen.results == own_folder:  # each check replaces the last, which is too small to be worth a copy
        (own_folder / "summary.json").unlink(missing_ok=True)
    log = chosen.results / "work" / "snakemake.log"
    typer.echo(f"Fuzzing {', '.join(operations)} in {', '.join(chosen.selected)}. The log is {log}.", err=True)
    with log.open("w") as stream:
        failed = subprocess.call(command, stdout=stream, stderr=stream)
    if failed:
        say("\n".join(log.read_text(errors="replace").splitlines()[-_LOG_LINES:]))
        raise typer.Exit(INCOMPLETE)
    raise typer.Exit(NEW_FINDINGS if show_check(Results(chosen.results), name, api) else PASSED)
