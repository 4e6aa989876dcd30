"""Prints findings, and the changes between runs, in a terminal."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from textwrap import indent

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from opjury.calls.text import printable
from opjury.campaign.runner import Tested
from opjury.matching.discovery import Discovery, api_named, library_of
from opjury.matching.parameters import inert_reason, optional_parameters
from opjury.releases.baseline import Run
from opjury.releases.changes import STATES, Change
from opjury.store.findings import Finding
from opjury.store.folder import Results

_COLOURS = dict.fromkeys(
    ("wrong", "crash", "hang", "raises", "differs", "regressed", "lost", "grown", "new", "shows", "problem"), "red"
)
_COLOURS |= dict.fromkeys(("inaccurate", "unverified", "untestable", "note"), "yellow")
_COLOURS |= dict.fromkeys(("right", "fixed", "passes", "ok"), "green")


def _console() -> Console:
    """Make a console. In a pipe or a log it is wide, so that a row stays on one line."""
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
    apart = f" ({finding.circumstance})" if finding.circumstance else ""
    rows = [["expected", "", finding.expected, ""]] if finding.library else []
    if finding.library and (apart or not finding.answers):
        rows.append([finding.library, finding.apis[0] + apart, finding.actual, finding.verdict])
    rows += [[each.library, each.api, each.answer, each.verdict] for each in finding.answers]
    rows += [[library_of(api), api, what, ""] for api, what in finding.counterparts.items()]
    say(f"{finding.id}  {finding.title}", "bold")
    table(("Library", "API", "Answer", "Verdict"), rows)


def show_finding(finding: Finding, version: str | None, script: str | None) -> None:
    show_answers(finding)
    points = ", ".join(f"{reason} {worth:+}" for reason, worth in finding.score.items())
    facts = {
        "Verdict": f"{finding.verdict} ({finding.kind}{', flaky' if finding.flaky else ''})",
        "Found in": finding.library and f"{finding.library} {version}",
        "APIs": ", ".join(finding.apis),
        "dtypes": ", ".join(finding.dtypes),
        "Same as": finding.same_as,
        "Reported under": finding.grouped_under and f"{finding.grouped_under}. {finding.cause}",
        "Rank": finding.score and f"{finding.rank}{', shortlisted' if finding.shortlisted else ''} ({points})",
        "Known": finding.known and f"{finding.known.reason} {finding.known.upstream or ''}",
    }
    say("\n".join(["", finding.why, "", *(f"{name}: {fact}" for name, fact in facts.items() if fact), ""]))
    say(script or finding.call)


def show_tested(tested: Tested, libraries: Mapping[str, Discovery]) -> None:
    """Print what the author of a catalog record needs: the APIs tested, those left out and why, and the defects."""
    validation = tested.validation
    say(f"\n== {validation.operation}: {' '.join(validation.members) or 'NO MEMBERS'}")
    lines = [f"SUSPECT {name}: {reason}" for name, reason in validation.suspects.items()]
    for name, reason in validation.excluded.items():
        signatures = api_named(libraries, name).signatures
        declared = (", ".join(f"{p.name}={p.default}" if p.default else p.name for p in each) for each in signatures)
        lines.append(f"excluded {name}({' | '.join(declared)[:200]}): {reason}")
    for each in tested.screenings.values():
        lines += [f"shallow {name}: {d['shortfall']}" for name, d in each.get("depths", {}).items() if d["shortfall"]]
        lines += [f"untested {name}: {reason}" for name, reason in each.get("untested", {}).items()]
    for name in validation.members:
        varied = {parameter for each in tested.screenings.values() for parameter in each["varied"].get(name, ())}
        optional = optional_parameters(api_named(libraries, name)).values()
        left = [
            f"{each.name}={each.default}" for each in optional if each.name not in varied and not inert_reason(each)
        ]
        lines += [f"at its default {name}: {', '.join(left)}"] if left else []
    for finding in (each.finding for each in tested.published if each.finding.is_defect):
        lines += [
            f"{finding.verdict.upper()} {finding.title} [{' '.join(finding.dtypes)}]",
            indent(finding.call[:400], "    "),
        ]
    say(indent("\n".join(lines), "  "))


def show_changes(found: Sequence[Change], before: Results, after: Results, show_all: bool) -> None:
    for name, version in after.versions.items():
        if (former := before.versions.get(name, "absent")) != version:
            say(f"{name}: {former} -> {version}")
    if listed := [each for each in found if show_all or each.state != "unchanged"]:
        rows = ([each.state, each.id, each.title, each.note, each.script] for each in listed)
        table(("Change", "Id", "Finding", "Evidence", "Script"), rows)
    if not (Run(before).has_coverage and Run(after).has_coverage):
        say("One of the runs holds no coverage, so nothing is known of what was lost or has grown.", "yellow")
    counts = Counter(each.state for each in found)
    say(", ".join(f"{counts[state]} {state}" for state in STATES if counts[state] or state != "unverified"), "bold")
