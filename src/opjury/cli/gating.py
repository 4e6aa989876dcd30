"""The commands of a release gate: `gate`, and `accept`, which makes its baseline."""

from pathlib import Path
from typing import Annotated

import typer

from opjury.cli.project import FileOption, ResultsOption, own_keys, places
from opjury.config.model import KNOWN_FINDINGS
from opjury.errors import OpjuryError, unknown
from opjury.releases.accepting import accept_run, read_accepted
from opjury.releases.gate import GateResult, complete_results, judge_run
from opjury.releases.losses import LOST
from opjury.releases.wheels import untested_wheel
from opjury.report.gate import print_gate, write_junit, write_markdown
from opjury.report.terminal import say
from opjury.store.findings import DEFECTS

KnownOption = Annotated[
    Path | None, typer.Option(help=f"The known findings; by default the config's, or {KNOWN_FINDINGS}.")
]
_COUNTED = (*DEFECTS, LOST)


def gate(
    results: ResultsOption = None,
    known: KnownOption = None,
    junit: Annotated[Path | None, typer.Option(dir_okay=False, help="By default gate.xml in the results.")] = None,
    markdown: Annotated[Path | None, typer.Option(dir_okay=False, help="By default gate.md in the results.")] = None,
    fail_on: Annotated[str, typer.Option(help="The verdicts that count, and `lost`.")] = ",".join(_COUNTED),
    flaky: Annotated[bool, typer.Option(help="Whether flaky findings count.")] = True,
    file: FileOption = None,
) -> None:
    """Exit with 0 if all is well, 1 if something is new, has grown or is lost, 2 for bad usage or a fault of opjury's,
    and 3 for an incomplete run."""
    folder = results or places(file).results
    junit, markdown = junit or folder / "gate.xml", markdown or folder / "gate.md"
    for path in (junit, markdown):  # if this call fails, a CI server must not show the last one's verdict
        if path.is_file():
            path.unlink()
    if not folder.is_dir():
        raise OpjuryError(f"There is no folder {folder}. `opjury run` makes it.")
    verdicts = [each.strip().lower() for each in fail_on.split(",")]
    if others := [each for each in verdicts if each not in _COUNTED]:
        raise unknown("verdict", others[0], _COUNTED)
    entries, baseline = read_accepted(known or places(file, "known").known_file)
    result = judge_run(folder, entries, baseline, verdicts, flaky)
    if result.results and not results and (wheel := untested_wheel(result.results, own_keys(file))):
        result = GateResult(problem=f"{wheel} is not the wheel that {folder} was made from. Run it again.")
    write_junit(result, junit)
    write_markdown(result, markdown)
    print_gate(result, folder)
    raise typer.Exit(result.status)


def accept(
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="None means all that is new, has grown or is lost.")
    ] = None,
    reason: Annotated[str, typer.Option(help="By default, the version that they are the baseline of.")] = "",
    results: ResultsOption = None,
    known: KnownOption = None,
    file: FileOption = None,
) -> None:
    """Add a run's defects to the known findings, and record what worked in it as the baseline."""
    found = complete_results(results or places(file).results)
    path = known or Path(str(own_keys(file).get("known") or KNOWN_FINDINGS)).expanduser()
    *warnings, summary = accept_run(found, path, ids or (), reason)
    for warning in warnings:
        say(warning, "yellow")
    say(summary)
