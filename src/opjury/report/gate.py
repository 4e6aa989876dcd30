"""Shows the gate's result: as JUnit XML, as Markdown, and in the terminal."""

from pathlib import Path

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from opjury.calls.text import printable
from opjury.releases.gate import GateResult
from opjury.report.pages import brief_warnings
from opjury.report.terminal import say, table
from opjury.report.text import render
from opjury.store.archive import replacing, write_text

# CI servers cut a summary off at a megabyte.
_MAX_LISTED = 100
_MAX_PRINTED = 20


def _case(name: str, library: str, result: Failure | Skipped) -> TestCase:
    case = TestCase(printable(name), classname=f"opjury.{library}")
    case.result = [result]
    return case


def write_junit(result: GateResult, path: Path) -> None:
    suite, whole = TestSuite("opjury"), TestCase("the run is complete", classname="opjury")
    whole.result = [Error(printable(result.problem))] if result.problem else []
    whole.system_out = printable("\n".join([*result.gaps, *result.warnings]))
    cases = [whole]
    for item in result.failed:
        failure = Failure(printable(item.title), item.state)
        failure.text = printable(f"{item.why}\n\n{item.script}")
        cases.append(_case(item.name, item.library, failure))
    cases += [_case(item.name, item.library, Skipped(printable(excuse))) for item, excuse in result.passed]
    for each in result.results.unconfirmed if result.results else ():
        cases.append(_case(each.title, each.library, Skipped(f"unconfirmed: {each.reason}")))
    suite.add_testcases(cases)
    document = JUnitXml()
    document.add_testsuite(suite)
    document.update_statistics()
    with replacing(path) as partial:
        document.write(str(partial))


def write_markdown(result: GateResult, path: Path) -> None:
    write_text(path, render("gate.md", result=result, most=_MAX_LISTED))


def print_gate(result: GateResult, folder: Path) -> None:
    if result.failed:
        rows = ([each.id, each.state, each.title, str(folder / each.repro)] for each in result.failed[:_MAX_PRINTED])
        table(("Id", "Verdict", "Finding", "Script"), rows)
    unconfirmed = result.results.unconfirmed if result.results else []
    for line in (*brief_warnings([f"Seen, and not confirmed: {each.title}" for each in unconfirmed]), *result.gaps):
        say(line, "yellow")
    for warning in brief_warnings(result.warnings):
        say(warning, "yellow")
    say(result.headline, "bold")
