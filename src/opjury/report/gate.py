"""Whether a run lets a release pass, as JUnit XML and as Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from opjury.errors import OpjuryError
from opjury.report.results import EVALUATE
from opjury.report.text import printable, render
from opjury.store.archive import replacing, write_text
from opjury.store.findings import Finding
from opjury.store.folder import COMPLETE, Results
from opjury.triage.known import Entry, mark

PASSED, NEW_FINDINGS, BAD_USAGE, INCOMPLETE = 0, 1, 2, 3
# CI servers cut a summary off at a megabyte.
_MAX_LISTED = 100


@dataclass
class Ruling:
    """Without `results`, `problem` says why the run is incomplete. `passed` are the defects that do not count, with
    the reason."""

    results: Results | None = None
    problem: str = ""
    new: list[Finding] = field(default_factory=list)
    passed: list[tuple[Finding, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def status(self) -> int:
        return INCOMPLETE if self.problem else NEW_FINDINGS if self.new else PASSED

    @property
    def headline(self) -> str:
        if self.problem:
            return f"The run is incomplete. {self.problem}"
        known = sum(bool(finding.known) for finding, _ in self.passed)
        others = f", {len(self.passed) - known} not counted" * (len(self.passed) > known)
        new = f"{len(self.new)} new finding{'s' * (len(self.new) > 1)}" if self.new else "Nothing new"
        return f"{new} ({known} known{others})."


def complete_results(folder: Path) -> Results:
    if not (folder / COMPLETE).exists():
        raise OpjuryError(f"The last run into {folder} failed, was stopped or is still going. Run it again.")
    results = Results(folder)
    if results.summary["targets"].keys() == {EVALUATE}:
        raise OpjuryError(f"{folder} has only experiments. Run a campaign into it.")
    return results


def _excuse(finding: Finding, verdicts: Sequence[str], count_flaky: bool) -> str:
    if finding.known:
        return f"known: {finding.known.reason} {finding.known.upstream or ''}".strip()
    if finding.verdict not in verdicts:
        return f"the verdict {finding.verdict} is not counted"
    return "flaky findings are not counted" if finding.flaky and not count_flaky else ""


def rule(folder: Path, known: Sequence[Entry], verdicts: Sequence[str], count_flaky: bool) -> Ruling:
    try:
        results = complete_results(folder)
        for finding in results.defects:
            results.text_of(finding.repro)
    except OpjuryError as error:
        return Ruling(problem=str(error))
    ruling = Ruling(results, warnings=mark(results.findings, known, results.versions))
    for finding in results.defects:
        if excuse := _excuse(finding, verdicts, count_flaky):
            ruling.passed.append((finding, excuse))
        else:
            ruling.new.append(finding)
    return ruling


def _case(finding: Finding, result: Failure | Skipped) -> TestCase:
    """Its name has no input in it, so that a CI server follows it from run to run."""
    case = TestCase(f"{finding.operation} {finding.kind} {finding.id}", classname=f"opjury.{finding.library}")
    case.result = [result]
    return case


def write_junit(ruling: Ruling, path: Path) -> None:
    suite, whole = TestSuite("opjury"), TestCase("the run is complete", classname="opjury")
    whole.result = [Error(printable(ruling.problem))] if ruling.problem else []
    whole.system_out = printable("\n".join(ruling.warnings))
    cases = [whole]
    for finding in ruling.new:
        assert ruling.results is not None
        failure = Failure(printable(finding.title), finding.verdict)
        failure.text = printable(f"{finding.why}\n\n{ruling.results.text_of(finding.repro)}")
        cases.append(_case(finding, failure))
    cases += [_case(finding, Skipped(printable(excuse))) for finding, excuse in ruling.passed]
    suite.add_testcases(cases)
    document = JUnitXml()
    document.add_testsuite(suite)
    document.update_statistics()
    with replacing(path) as partial:
        document.write(str(partial))


def write_markdown(ruling: Ruling, path: Path) -> None:
    write_text(path, render("gate.md", ruling=ruling, most=_MAX_LISTED))
