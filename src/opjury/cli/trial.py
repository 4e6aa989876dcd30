"""Tries catalog records on the real libraries, without Snakemake: `python -m opjury.cli.trial --help`."""

import time
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from opjury.catalog import family_operations, select
from opjury.catalog.operation import Operation
from opjury.cli.commands import clean_output
from opjury.config import Settings, load_settings
from opjury.differential.buckets import Candidate
from opjury.differential.screening import Screen
from opjury.differential.sweeping import sweep_live
from opjury.differential.sweeps import Plan
from opjury.errors import OpjuryError, unknown
from opjury.matching.apis import Api
from opjury.matching.binding import Binding
from opjury.matching.candidates import candidates
from opjury.matching.discovery import Discovery, discover, library_of
from opjury.matching.groups import Group
from opjury.matching.recording import Recording, record
from opjury.matching.validation import validate
from opjury.modes.exercising import exercise
from opjury.oracles.rules import matches
from opjury.runtime.client import Pool
from opjury.runtime.environments import environment_for
from opjury.runtime.installing import resolved
from opjury.triage import wording
from opjury.triage.findings import Triage


def _match(operation: Operation, found: list[Api], pool: Pool, settings: Settings) -> Group:
    apis = {api.name: api for api in found}
    recordings: dict[str, Recording] = {}
    for name, api in apis.items():
        recordings |= record(operation, [api], pool[library_of(name)])
    validation = validate(operation, apis, recordings, settings.tolerance)
    print(f"\n== {operation.name}: {' '.join(validation.members) or 'NO MEMBERS'}")
    for name, reason in validation.suspects.items():
        print(f"  SUSPECT {name}: {reason}")
    for name, reason in validation.excluded.items():
        if not recordings[name].different:
            declared = (
                ", ".join(p.name + (f"={p.default}" if p.default else "") for p in s) for s in apis[name].signatures
            )
            print(f"  excluded {name}({' | '.join(declared)[:200]}): {reason}")
    return Group(operation=operation.name, members=validation.members, suspects=validation.suspects)


def _sweep(
    operation: Operation, group: Group, libraries: dict[str, Discovery], pool: Pool, settings: Settings
) -> list[Candidate]:
    bindings = [Binding(operation, libraries[library_of(name)].by_name[name]) for name in group.apis]
    screen = Screen(bindings, settings.tolerance)
    sweep_live(screen, Plan(operation, settings.seed, settings.sweeps), libraries, pool)
    for name, depth in screen.depths.items():
        if shortfall := depth.shortfall():
            print(f"  shallow {name}: {shortfall}")
    return [each for each in screen.candidates.values() if each.bucket.verdict not in ("convention", "disagreement")]


def _exercise(
    mode: str, operation: Operation, group: Group, libraries: dict[str, Discovery], pool: Pool, settings: Settings
) -> list[Candidate]:
    found: list[Candidate] = []
    for name, library in libraries.items():
        bindings = [Binding(operation, library.by_name[api]) for api in group.members if library_of(api) == name]
        budget = settings.budget_of(name, mode)
        for document in exercise([bindings], library, pool[name], settings.seed, budget).values():
            for api, reason in document["untested"].items():
                print(f"  untested {api}: {reason}")
            found += (Candidate.load(operation.name, row) for row in document["candidates"])
    return found


def main(
    operations: Annotated[list[str] | None, typer.Argument(help="Names of operations; none means all.")] = None,
    family: Annotated[str, typer.Option(help="Modules of catalog/families, comma-separated.")] = "",
    libraries: Annotated[str, typer.Option(help="Comma-separated; empty means all.")] = "",
    apis: Annotated[str, typer.Option(help="Only these: shell-style patterns, separated by spaces.")] = "*",
    signatures: Annotated[int, typer.Option(help="Of the sweeps; 0 stops after matching.")] = 12,
    mode: Annotated[str, typer.Option(help="value, gradient or compiled.")] = "value",
) -> None:
    """Print each operation's group, the APIs left out and why, and the minimised defects that its sweeps find."""
    clean_output()
    overrides = {
        "preset": "full",
        "only_libraries": libraries,
        "modes": [mode],
        "sweeps": {"signatures": signatures, "values": 4096},
    }
    settings = load_settings(Path("config"), overrides)
    modules = family.split(",") if family else []
    chosen = [each for module in modules for each in family_operations(module)] or select(operations or [])
    if family and operations:
        by_name = {each.name: each for each in chosen}
        if missing := [name for name in operations if name not in by_name]:
            raise unknown("operation", missing[0], by_name)
        chosen = [by_name[name] for name in operations]
    environments = [resolved(environment_for(name, settings)) for name in settings.selected]
    with Pool(environments, settings.limits) as pool:
        found = {worker.environment.name: discover(worker) for worker in [pool[name] for name in settings.selected]}
        wanted = [api for library in found.values() for api in library.apis if matches(apis, (api.name,))]
        for operation, members in candidates(wanted, chosen).items():
            if not members and apis != "*":
                continue
            start = time.monotonic()
            group = _match(operation, members, pool, settings)
            if signatures and group.apis:
                screening = _sweep if settings.modes == ["value"] else partial(_exercise, settings.modes[0])
                suspected = screening(operation, group, found, pool, settings)
                for defect in Triage(found, [group], pool, settings.tolerance).reduce(suspected):
                    verdict, affected = defect.seen.failure.verdict.upper(), " ".join(sorted(defect.dtypes))
                    print(f"  {verdict} {wording.title(defect)} [{affected}]")
                    print(f"      {wording.brief_call(defect)[:400]}")
                print(f"  ({time.monotonic() - start:.1f} s)")


if __name__ == "__main__":
    try:
        app = typer.Typer(pretty_exceptions_enable=False, add_completion=False)
        app.command()(main)
        app()
    except OpjuryError as error:
        raise SystemExit(str(error)) from None
