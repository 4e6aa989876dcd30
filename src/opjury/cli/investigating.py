"""The commands that look into findings: `show`, `replay`, `diff` and `bisect`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer
from packaging.version import InvalidVersion, Version

from opjury.cli.project import ALL_CORES, CoresOption, FileOption, ResultsOption, places
from opjury.errors import OpjuryError
from opjury.releases.bisecting import boundary, onwards_from, source_of, sources, try_release
from opjury.releases.changes import changes
from opjury.releases.gate import INCOMPLETE, NEW_FINDINGS, PASSED, complete_results
from opjury.releases.losses import LOST
from opjury.releases.replaying import Replay, Replayer, library_settings, untestable
from opjury.report.terminal import say, show_changes, show_finding
from opjury.store.findings import Finding
from opjury.store.folder import Results
from opjury.triage.scripts import may_pass_by_luck

Id = Annotated[str, typer.Argument(metavar="ID", help="A finding's id, or the start of one.")]
_LUCK = "This finding depends on how memory lies, so its script may pass on a build that has the defect."
_USUAL_INDEX = "A release that the library's `index` lacks comes from the usual index."


def _release(text: str) -> str:
    try:
        return str(Version(text))
    except InvalidVersion:
        raise typer.BadParameter(f"{text!r} is no version.") from None


def _scripted(typed: str, folder: Path | None, file: Path | None) -> tuple[Replayer, Finding, str]:
    """Look up a finding that must have a script, and print its title. Return a replayer, it, and its library."""
    settings = places(file)
    results = Results(folder or settings.results)
    finding = results.finding(typed)
    if finding.library is None:
        raise OpjuryError(f"{finding.id} blames no library, so it has no script. `opjury show` has its calls.")
    results.text_of(finding.repro)
    say(f"{finding.id}  {finding.title}", "bold")
    if may_pass_by_luck(finding):
        say(_LUCK)
    return Replayer(results, settings.cache), finding, finding.library


def show(typed: Id, results: ResultsOption = None, file: FileOption = None) -> None:
    """Print a finding: every library's answer, the reasoning and the script."""
    run = Results(results or places(file).results)
    lost = [path for path in run.folder.glob(f"{LOST}/*.py") if path.name.startswith(typed.strip().lower())]
    if len(lost) == 1:  # its script's heading says all there is
        say(lost[0].read_text(encoding="utf-8-sig"))
        return
    finding = run.finding(typed)
    show_finding(finding, run.versions.get(finding.library or ""), run.text_of(finding.repro))


def replay(
    typed: Id,
    version: Annotated[str | None, typer.Option(parser=_release, metavar="V", help="A published release.")] = None,
    wheel: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="A wheel file.")] = None,
    python: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="An interpreter.")] = None,
    results: ResultsOption = None,
    file: FileOption = None,
) -> None:
    """Run a finding's script again, on its own build or another. Exits with 1 if it shows, and 3 if untestable."""
    given = {"version": version, "wheel": wheel, "python": python}
    source: Mapping[str, object] = {key: each for key, each in given.items() if each}
    if len(source) > 1:
        raise OpjuryError("Give only one of --version, --wheel and --python.")
    replayer, finding, library = _scripted(typed, results, file)
    entry = replayer.results.summary["libraries"][library]
    try:
        if version and entry.get("index"):
            source = source_of(library_settings(entry), version)
            if source["index"] is None:
                say(_USUAL_INDEX)
        build = replayer.other_build(library, **source) if source else replayer.tested_build(library, as_it_was=False)
        outcome = replayer.replay(finding, build)
    except OpjuryError as error:
        outcome = untestable(error)
    if outcome.log:
        say(outcome.log.strip())
    python = python or (entry["python"] if entry.get("source") == "python" and not source else None)
    say(outcome.sentence(f"{library} {f'in {python}' if python else wheel or version or entry['version']}"), "bold")
    raise typer.Exit({"passes": PASSED, "shows": NEW_FINDINGS, "untestable": INCOMPLETE}[outcome.state])


def diff(
    old: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="The earlier run's folder.")],
    new: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="The later run's folder.")],
    show_all: Annotated[bool, typer.Option("--all", help="List the unchanged ones too.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="A line of JSON for each defect.")] = False,
    file: FileOption = None,
    cores: CoresOption = ALL_CORES,
) -> None:
    """Compare two runs' defects, and what worked in them. A defect that only one found is replayed on the other's
    build."""
    before, after = (Replayer(complete_results(folder), places(file).cache) for folder in (old, new))
    found = changes(before, after, cores)
    if as_json:
        for change in found:
            print(json.dumps({"format": 1, **change._asdict()}))
        return
    show_changes(found, before.results, after.results, show_all)


def bisect(
    typed: Id,
    fix: Annotated[bool, typer.Option("--fix", help="Look for the first later release with the fix.")] = False,
    until: Annotated[str | None, typer.Option(parser=_release, metavar="V", help="The farthest release.")] = None,
    keep: Annotated[bool, typer.Option("--keep", help="Keep the environments that are built.")] = False,
    results: ResultsOption = None,
    file: FileOption = None,
) -> None:
    """Find the first published release with a defect, or with its fix. Exits with 1 if every release tried has it."""
    replayer, finding, library = _scripted(typed, results, file)
    settings = library_settings(replayer.results.summary["libraries"][library])
    if not settings.package:
        raise OpjuryError(f"{library} has no `package` in the config, so it has no releases to try.")
    start = _release(settings.version)
    if until and (Version(until) > Version(start)) != fix:
        raise OpjuryError(f"--until must be {'after' if fix else 'before'} {start}, where the finding was made.")

    def told(version: str, outcome: Replay) -> Replay:
        say(outcome.sentence(f"  {version}"))
        return outcome

    if told(start, replayer.replay(finding, replayer.tested_build(library))).state != "shows":
        say("The script does not show the defect where it was found, so it cannot tell releases apart.", "bold")
        raise typer.Exit(INCOMPLETE)
    if len(sources(settings)) > 1:
        say(_USUAL_INDEX)
    onwards = onwards_from(settings, fix, until)
    found = boundary(start, onwards, lambda version: told(version, try_release(replayer, finding, version, keep)))
    say(found.conclusion(library, fix), "bold")
    raise typer.Exit(PASSED if found.good else NEW_FINDINGS)
