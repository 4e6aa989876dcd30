"""The commands of a release gate: `gate`, and `accept`, which makes its baseline."""

from pathlib import Path
from typing import Annotated

import typer

from opjury.cli.project import FileOption, ResultsOption, known_entries, own_keys, places
from opjury.config.model import KNOWN_FINDINGS
from opjury.errors import OpjuryError, unknown
from opjury.report.gate import complete_results, rule, write_junit, write_markdown
from opjury.report.pages import brief_warnings
from opjury.report.terminal import say, table
from opjury.store.findings import DEFECTS
from opjury.triage import known as known_findings

KnownOption = Annotated[
    Path | None, typer.Option(help=f"The known findings; by default the config's, or {KNOWN_FINDINGS}.")
]
_MAX_PRINTED = 20


def gate(
    results: ResultsOption = None,
    known: KnownOption = None,
    junit: Annotated[Path | None, typer.Option(dir_okay=False, help="By default gate.xml in the results.")] = None,
    markdown: Annotated[Path | None, typer.Option(dir_okay=False, help="By default gate.md in the results.")] = None,
    fail_on: Annotated[str, typer.Option(help="The verdicts that count.")] = ",".join(DEFECTS),
    flaky: Annotated[bool, typer.Option(help="Whether flaky findings count.")] = True,
    file: FileOption = None,
) -> None:
    """Exit with 0 for nothing new, 1 for new findings, 2 for bad usage and 3 for an incomplete run."""
    settings, verdicts = places(file, *["known"] * (not known)), [each.strip().lower() for each in fail_on.split(",")]
    folder = results or settings.results
    if not folder.is_dir():
        raise OpjuryError(f"There is no folder {folder}. `opjury run` makes it.")
    if others := [each for each in verdicts if each not in DEFECTS]:
        raise unknown("verdict", others[0], DEFECTS)
    ruling = rule(folder, known_findings.read_known(known) if known else known_entries(settings), verdicts, flaky)
    write_junit(ruling, junit or folder / "gate.xml")
    write_markdown(ruling, markdown or folder / "gate.md")
    if ruling.new:
        table(("Id", "Verdict", "Finding"), ([each.id, each.verdict, each.title] for each in ruling.new[:_MAX_PRINTED]))
    for warning in brief_warnings(ruling.warnings):
        say(warning, "yellow")
    say(ruling.headline, "bold")
    raise typer.Exit(ruling.status)


def accept(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="None means all new defects.")] = None,
    reason: Annotated[str, typer.Option(help="By default, the version that they are the baseline of.")] = "",
    results: ResultsOption = None,
    known: KnownOption = None,
    file: FileOption = None,
) -> None:
    """Add a run's defects to the known findings."""
    run = complete_results(results or places(file).results)
    path = known or Path(str(own_keys(file).get("known") or KNOWN_FINDINGS)).expanduser()
    known_findings.mark(run.findings, known_findings.read_known(path) if path.exists() else [], run.versions)
    chosen = {each.id: each for each in (map(run.finding, ids) if ids else run.defects) if not each.known}
    if chosen:
        versions = ", ".join(
            f"{name} {version}"
            for name, version in run.versions.items()
            if any(each.library == name for each in chosen.values())
        )
        known_findings.accept(path, list(chosen.values()), reason.strip() or f"In the baseline of {versions}.")
    say(f"Added {len(chosen)} to {path}.")
