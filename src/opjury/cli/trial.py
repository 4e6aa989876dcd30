"""Tries catalog records on the real libraries, without Snakemake: `python -m opjury.cli.trial --help`."""

from typing import Annotated

import typer

from opjury.campaign.jobs.main import clean_output
from opjury.campaign.runner import Runner
from opjury.catalog import family_operations, select
from opjury.config import load_settings
from opjury.config.loading import ROOT
from opjury.errors import OpjuryError
from opjury.matching.candidates import candidates
from opjury.oracles.rules import matches
from opjury.report.terminal import show_tested
from opjury.runtime.environments import environment_for
from opjury.runtime.installing import resolved


def main(
    operations: Annotated[list[str] | None, typer.Argument(help="Names of operations; none means all.")] = None,
    family: Annotated[str, typer.Option(help="Modules of catalog/families, comma-separated.")] = "",
    libraries: Annotated[str, typer.Option(help="Comma-separated; empty means all.")] = "",
    apis: Annotated[str, typer.Option(help="Only these: shell-style patterns, separated by spaces.")] = "*",
    signatures: Annotated[int, typer.Option(help="Of the sweeps; 0 tries only the canonical inputs.")] = 12,
    mode: Annotated[str, typer.Option(help="value, gradient, compiled or forms.")] = "value",
) -> None:
    """Print each operation's group, the APIs left out and why, and the shrunk defects that its sweeps find."""
    clean_output()
    budgets = {"sweeps": {"signatures": signatures, "values": 4096}, "search": {"cases": 0}}
    settings = load_settings(
        ROOT / "config", {"preset": "full", "only_libraries": libraries, "modes": [mode], **budgets}
    )
    in_family = {each for module in filter(None, family.split(",")) for each in family_operations(module)}
    chosen = [each for each in select(operations or []) if not family or each in in_family]
    with Runner.start((resolved(environment_for(name, settings)) for name in settings.selected), settings) as runner:
        wanted = [api for each in runner.libraries.values() for api in each.apis if matches(apis, (api.name,))]
        for operation, found in candidates(wanted, chosen).items():
            if found or apis == "*":
                show_tested(runner.test(operation, found), runner.libraries)


if __name__ == "__main__":
    try:
        typer.run(main)
    except OpjuryError as error:
        raise SystemExit(str(error)) from None
