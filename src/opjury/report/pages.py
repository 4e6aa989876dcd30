"""What people read. It is made from the public result files alone."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from opjury.crashes.rules import RULE_NAMES
from opjury.store.archive import write_text
from opjury.store.findings import VERDICTS, Finding, read_findings

_WORST_SHOWN = 5


def _fenced(text: str, language: str = "") -> str:
    """A Markdown code block that nothing in `text` can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def render(template: str, **context: Any) -> str:
    return _TEMPLATES.get_template(template).render(context)


_TEMPLATES = Environment(
    loader=PackageLoader("opjury.report"),
    autoescape=select_autoescape(["html"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters["fenced"] = _fenced


def _lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def write_report(results: Any, page: Path) -> None:
    results = results.folder
    findings = read_findings(results / "findings.jsonl")
    untested = _lines(results / "untested.jsonl")
    html = render(
        "report.html",
        summary=json.loads((results / "summary.json").read_text()),
        findings=findings,
        verdicts=VERDICTS,
        tally=Counter((finding.library, finding.verdict) for finding in findings),
        scripts={each.id: (results / each.repro).read_text(encoding="utf-8") for each in findings if each.repro},
        rule_names=RULE_NAMES,
        by_rule=Counter((finding.rule, finding.library) for finding in findings if finding.rule is not None),
        groups=_lines(results / "groups.jsonl"),
        untested=Counter(_kind_of_reason(line["reason"]) for line in untested).most_common(),
    )
    write_text(page, html)


def _kind_of_reason(reason: str) -> str:
    """Reasons that belong to an operation start with its name."""
    _, _, particular = reason.partition(": ")
    if not particular:
        return reason
    kinds = {"wrong match": "it is another operation of the same name", "raises": "it raises on the canonical inputs"}
    return next(
        (kind for start, kind in kinds.items() if particular.startswith(start)), "no call of it could be tested"
    )


def closing_message(results: Any) -> str:
    results = results.folder
    summary = json.loads((results / "summary.json").read_text())
    defects: list[Finding] = [each for each in read_findings(results / "findings.jsonl") if each.is_defect]
    funnel, verdicts = summary["funnel"], summary["verdicts"]
    work = [f"tested {funnel['matched_apis']} APIs for {funnel['groups']} operations"] * ("depth" in summary)
    if "crashes" in summary:
        work.append("ran {mutants} mutants of {callables} callables".format(**summary["crashes"]))
    lines = [
        f"In {', '.join(summary['libraries'])}: {' and '.join(work)}.",
        "Findings: " + (", ".join(f"{verdicts[each]} {each}" for each in VERDICTS if each in verdicts) or "none") + ".",
        *(f"  {each.id}  {each.title}" for each in defects[:_WORST_SHOWN]),
        f"Report: {(results / 'report' / 'index.html').absolute()}",
    ]
    return "\n".join(lines)
