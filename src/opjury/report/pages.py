"""Makes the HTML report and a run's closing message, from the public result files alone."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from markupsafe import Markup, escape
from more_itertools import interleave_longest, map_reduce

from opjury.calls.text import printable
from opjury.generate.crashes.rules import RULE_NAMES
from opjury.report.costs import yield_of
from opjury.report.page_data import page_data
from opjury.report.reasons import counted, listed, plain_reason
from opjury.report.text import render
from opjury.store.archive import write_text
from opjury.store.findings import DEFECTS, VERDICTS, Finding
from opjury.store.folder import Results

_FINDINGS_SHOWN = 7
_WARNINGS_SHOWN = 5
_TEMPLATES = Path(__file__).parent / "templates"
# They are joined into one script, in this order.
_SCRIPTS = [f"report-{part}.js" for part in ("common", "plots", "findings", "operations", "coverage", "address")]
_MEANINGS = {
    "wrong": "Far from the right answer, or at odds with itself.",
    "crash": "The process died, or failed an internal assertion.",
    "hang": "No answer came on a small input.",
    "raises": "An exception on input that is valid for the API.",
    "inaccurate": "Off by more than rounding explains, but arguable: lost digits, or what no promise settles.",
    "disagreement": "Libraries differ, and nothing decides which is right. No defect.",
    "convention": "A cited rule or the API's documentation allows the difference. No defect.",
    "right": "It agrees with the reference, within rounding.",
    "tolerated": "Off by more than rounding, but the input is so ill-conditioned that this is allowed.",
    "undecided": "Nothing says whether this answer is right.",
    "refused": "The library does not take this input, or has no such derivative.",
    "differs": "Its derivative is not the expected one. That alone does not make it a finding.",
}


def _prose(text: str) -> Markup:
    """Escape a text for the page, and set what it has in backticks as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(printable(text)))))


def _compared_apis(summary: Mapping[str, Any]) -> int:
    """Count the APIs whose values were compared, including those that already failed on simple inputs."""
    return sum(library.get("tested_apis", 0) for library in summary["libraries"].values())


def _entry_count(findings: Sequence[Finding]) -> int:
    """Count the findings as the report lists them, where those with one cause are one entry."""
    return len({each.grouped_under or each.id for each in findings})


def write_report(results: Results, page: Path) -> None:
    findings, groups = results.findings, results.lines("groups")
    script = "\n".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    html = render(
        "report.html",
        summary=results.summary,
        evaluation=results.summary.get("evaluation"),
        reach=results.reach,
        spending=yield_of(results),
        defects=results.defects,
        entries=_entry_count(results.defects),
        compared_apis=_compared_apis(results.summary),
        shortlisted=Counter(each.library for each in findings if each.shortlisted),
        unconfirmed=results.unconfirmed,
        verdicts=VERDICTS,
        blaming=DEFECTS,
        meanings=_MEANINGS,
        tally=Counter((finding.library, finding.verdict) for finding in findings),
        rule_names=RULE_NAMES,
        by_rule=Counter((finding.rule, finding.library) for finding in findings if finding.rule is not None),
        combinations=Counter(frozenset(api["library"] for api in group["apis"]) for group in groups).most_common(),
        data=page_data(results) | {"meanings": _MEANINGS, "defects": DEFECTS},
        prose=_prose,
        plain_reason=plain_reason,
        counted=counted,
        style=(_TEMPLATES / "report.css").read_text(encoding="utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_text(page, html)


def _work_done(summary: Mapping[str, Any]) -> list[str]:
    work = []
    if "depth" in summary:
        operations = counted(summary["funnel"]["groups"], "operation")
        work.append(f"compared {counted(_compared_apis(summary), 'API')} for {operations}")
    if crashes := summary.get("crashes"):
        work.append(f"ran {counted(crashes['mutants'], 'mutant')} of {counted(crashes['callables'], 'callable')}")
    if "programs" in summary:
        work.append(f"compiled {counted(summary['programs']['judged'], 'program')}")
    if "stateful" in summary:
        work.append(f"tested {counted(summary['stateful']['apis'], 'stateful or random API')}")
    return work


def _where_to_start(results: Results) -> list[str]:
    """Count the shortlist, and name its best few. The libraries take turns, so that none fills the list."""
    if chosen := [each for each in results.findings if each.shortlisted]:
        counts = Counter(each.library for each in chosen)
        by_library = ", ".join(f"{name} {counts[name]}" for name in results.versions)
        heading = f"Shortlisted as most likely to be fixed: {by_library}. Start with:"
    elif chosen := [each for each in results.defects if not each.known]:
        heading = "Nothing is shortlisted. The first of all new defects:"
    else:
        return []
    ids = {each.id for each in chosen}
    entries = (each for each in chosen if each.grouped_under not in ids)
    in_turns = list(interleave_longest(*map_reduce(entries, lambda each: each.library).values()))
    return [heading, *(f"  {each.id}  {each.title}" for each in in_turns[:_FINDINGS_SHOWN])]


def closing_message(results: Results) -> str:
    """Sum up a run for the terminal: what was tested, which defects to start with, and where the report is."""
    summary, defects = results.summary, results.defects
    page = f"Report: {(results.folder / 'report' / 'index.html').absolute()}"
    reach = results.reach.sentences() if results.reach else []
    if not (work := _work_done(summary) or (["finished nothing in the time"] if reach else [])):
        return printable(f"The experiments confirmed {len(summary['evaluation']['findings'])} defects.\n{page}")
    verdicts = summary["verdicts"]
    found = f"Findings: {', '.join(f'{verdicts[each]} {each}' for each in VERDICTS if each in verdicts) or 'none'}."
    if known := sum(bool(each.known) for each in defects):
        found += f" Known: {known}."
    if (entries := _entry_count(defects)) < len(defects):
        found += f" Grouped by cause, the {len(defects):,} defects make {counted(entries, 'entry', 'entries')}."
    lines = [
        f"In {listed(list(summary['libraries']))}, opjury {listed(work)}.",
        *reach,
        found,
        *_where_to_start(results),
        *brief_warnings(summary.get("warnings", [])),
    ]
    if results.unconfirmed:
        lines.append(f"Failures that were seen and could not be confirmed: {len(results.unconfirmed)}.")
    return printable("\n".join([*lines, page]))


def brief_warnings(warnings: list[str]) -> list[str]:
    """Format the first few warnings and count the rest, since a small run leaves hundreds of entries unmatched."""
    rest = len(warnings) - _WARNINGS_SHOWN
    return [f"Warning: {each}" for each in warnings[:_WARNINGS_SHOWN]] + (
        [f"Warning: and {rest} more."] if rest > 0 else []
    )
