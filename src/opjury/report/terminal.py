"""Findings in a terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from opjury.calls.text import printable
from opjury.matching.discovery import library_of
from opjury.store.findings import Finding

_COLOURS = dict.fromkeys(
    ("wrong", "crash", "hang", "differs", "regressed", "lost", "grown", "new", "shows", "problem"), "red"
)
_COLOURS |= dict.fromkeys(("inaccurate", "unverified", "untestable", "note"), "yellow")
_COLOURS |= dict.fromkeys(("right", "fixed", "passes", "ok"), "green")


def _console() -> Console:
    """In a pipe or a log, a row stays on one line."""
    return Console() if Console().is_terminal else Console(width=400)


def say(text: str, style: str = "") -> None:
    _console().print(Text(printable(text), style), soft_wrap=True)


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for head in heads:
        grid.add_column(Text(head), overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(cell), _COLOURS.get(cell, "")) for cell in row))
    console = _console()
    with console.capture() as captured:
        console.print(grid)
    print(*map(str.rstrip, captured.get().splitlines()), sep="\n", flush=True)


def show_answers(finding: Finding) -> None:
    apart = " (compiled)" if finding.mode == "compiled" else " (on CUDA)" if finding.kind == "device" else ""
    rows = [["expected", "", finding.expected, ""]] if finding.library else []
    if finding.library and (apart or not finding.answers):
        rows.append([finding.library, finding.apis[0] + apart, finding.actual, finding.verdict])
    rows += [[each.library, each.api, each.answer, each.verdict] for each in finding.answers]
    rows += [[library_of(api), api, what, ""] for api, what in finding.counterparts.items()]
    say(f"{finding.id}  {finding.title}", "bold")
    table(("Library", "API", "Answer", "Verdict"), rows)


def show_finding(finding: Finding, version: str | None, script: str | None) -> None:
    show_answers(finding)
    facts = {
        "Verdict": f"{finding.verdict} ({finding.kind}{', flaky' * finding.flaky})",
        "Found in": finding.library and f"{finding.library} {version}",
        "APIs": ", ".join(finding.apis),
        "dtypes": ", ".join(finding.dtypes),
        "Same as": finding.same_as,
        "Known": finding.known and f"{finding.known.reason} {finding.known.upstream or ''}",
    }
    say("\n".join(["", finding.why, "", *(f"{name}: {fact}" for name, fact in facts.items() if fact), ""]))
    say(script or finding.call)
