"""The commands of a release gate: `gate`, and `accept`, which makes its baseline."""

from pathlib import Path
from typing import Annotated

import typer

from opjury.cli.project import FileOption, ResultsOption, own_keys, places
from opjury.config.model import KNOWN_FINDINGS
from opjury.errors import OpjuryError, unknown
from opjury.releases import known as known_findings
from opjury.releases.baseline import Baseline, Run
from opjury.releases.growth import growth
from opjury.releases.losses import LOST, losses
from opjury.releases.wheels import untested_wheel
from opjury.report.gate import GateResult, complete_results, rule, write_junit, write_markdown
from opjury.report.pages import brief_warnings
from opjury.report.terminal import say, table
from opjury.store.findings import DEFECTS

KnownOption = Annotated[
    Path | None, typer.Option(help=f"The known findings; by default the config's, or {KNOWN_FINDINGS}.")
]
_MAX_PRINTED = 20
_COUNTED = (*DEFECTS, LOST)


def _accepted(known: Path | None) -> tuple[list[known_findings.Entry], Baseline]:
    """Read the known findings, and the baseline that they name."""
    if known is None:
        return [], Baseline()
    content = known_findings.read_known_file(known)
    if not content.baseline:
        return content.findings, Baseline()
    path = known.resolve().parent / content.baseline
    if not path.is_file():
        raise OpjuryError(f"{known} names the baseline {path}, which is not there. The two are committed together.")
    return content.findings, Baseline.read(path)


def _print(ruling: GateResult, folder: Path) -> None:
    if ruling.failed:
        rows = ([each.id, each.state, each.title, str(folder / each.repro)] for each in ruling.failed[:_MAX_PRINTED])
        table(("Id", "Verdict", "Finding", "Script"), rows)
    unconfirmed = ruling.results.unconfirmed if ruling.results else []
    for line in (*brief_warnings([f"Seen, and not confirmed: {each.title}" for each in unconfirmed]), *ruling.gaps):
        say(line, "yellow")
    for warning in brief_warnings(ruling.warnings):
        say(warning, "yellow")
    say(ruling.headline, "bold")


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
    entries, baseline = _accepted(known or places(file, "known").known_file)
    ruling = rule(folder, entries, baseline, verdicts, flaky)
    if ruling.results and not results and (wheel := untested_wheel(ruling.results, own_keys(file))):
        ruling = GateResult(problem=f"{wheel} is not the wheel that {folder} was made from. Run it again.")
    write_junit(ruling, junit)
    write_markdown(ruling, markdown)
    _print(ruling, folder)
    raise typer.Exit(ruling.status)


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
    content = known_findings.read_known_file(path) if path.exists() else known_findings.KnownFile()
    known_findings.mark(found.findings, content.findings, found.versions)
    named = content.baseline
    baseline_path = path.resolve().parent / named if named else path.resolve().with_suffix(".baseline.jsonl")
    run, baseline = Run(found), Baseline.read(baseline_path) if baseline_path.exists() else Baseline()
    lost, grown = losses(baseline, run).found, growth(baseline, run)
    findings, kept = found.defects, set()
    if ids:
        typed = {each: [loss for loss in lost if loss.id.startswith(each.strip().lower())] for each in ids}
        findings = [found.finding(each) for each, matching in typed.items() if len(matching) != 1]
        kept = baseline.apis.keys() - {matching[0].place for matching in typed.values() if len(matching) == 1}
    unmeasured = [each for each in found.defects if each.known and each.id not in baseline.severities]
    baseline.take_coverage(run, kept)
    baseline.take_severities(run, [each for each in (*findings, *unmeasured) if each.is_defect])
    if not ids:
        baseline.take_unsteady(run)
    baseline.write(baseline_path)
    new = list({each.id: each for each in findings if not each.known}.values())
    if new or not named:
        blamed = {each.library for each in new}
        versions = ", ".join(f"{name} {version}" for name, version in found.versions.items() if name in blamed)
        reason = reason.strip() or f"In the baseline of {versions}."
        known_findings.accept(path, new, reason, "" if named else baseline_path.name)
    for finding in (each for each in findings if each.id in grown):
        say(f"Accepted that {finding.id} has grown: {grown[finding.id]}.", "yellow")
    for loss in (each for each in lost if each.place not in kept):
        say(f"Accepted the loss {loss.id}: {loss.title}.", "yellow")
    say(f"Added {len(new)} to {path}. {baseline_path.name} has what worked in {len(baseline.apis)} APIs. Commit both.")
