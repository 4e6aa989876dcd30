"""Makes the HTML report and a run's closing message, from the public result files alone."""

import base64
import hashlib
import json
from collections import Counter, defaultdict
from operator import itemgetter
from pathlib import Path
from typing import Any

from more_itertools import map_reduce

from opjury.calls.text import printable
from opjury.generate.crashes.rules import RULE_NAMES
from opjury.report.text import render
from opjury.store.archive import write_text
from opjury.store.findings import VERDICTS, Finding
from opjury.store.folder import Results

WORST_SHOWN = 5
_TEMPLATES = Path(__file__).parent / "templates"
_NOT_DONE = {"compiled": "Not compiled", "gradient": "Not differentiated", "forms": "Not called in other forms"}
# The keys of an API in groups.jsonl that the page shows to someone who ports a model.
_PORTING = (
    "library",
    "name",
    "aliases",
    "dtypes",
    "example",
    "parameters",
    "differing_defaults",
    "differences",
    "shortfall",
    "reason",
)


def _worst(results: Results) -> list[Finding]:
    return [each for each in results.defects if not each.known][:WORST_SHOWN]


def _kind_of_reason(reason: str) -> str:
    """Classify why an API was not tested. A reason that belongs to an operation starts with that one's name."""
    _, _, particular = reason.partition(": ")
    if not particular:
        return reason
    kinds = {"wrong match": "it is another operation of the same name", "raises": "it raises on the canonical inputs"}
    matching = (kind for start, kind in kinds.items() if particular.startswith(start))
    return next(matching, "no call of it could be tested")


def _left_out(results: Results, groups: list[Any]) -> dict[str, list[tuple[str, list[list[str]]]]]:
    """Group the untested APIs by kind of testing, and then by kind of reason, the commonest first."""
    found: dict[str, dict[str, list[list[str]]]] = defaultdict(lambda: defaultdict(list))
    for line in results.lines("untested"):
        found["Not compared"][_kind_of_reason(line["reason"])].append([line["api"], line["reason"]])
    for api in (api for group in groups for api in group["apis"] + group["suspects"]):
        if api.get("shortfall"):
            kind = "too few cases, shapes or values"
            found["Compared, but not in depth"][kind].append([api["name"], api["shortfall"]])
        for mode, reason in api["untested_modes"].items():
            kind = "the call is refused or dies" if reason.startswith(("raises", "crash", "hang", "out of")) else reason
            found[_NOT_DONE.get(mode, f"Not checked for {mode}")][kind].append([api["name"], reason])
    for line in (each for each in results.lines("stateful") if "untested" in each):
        found["With state or random, and not tested"][line["untested"].partition(":")[0]].append(
            [line["api"], line["untested"]]
        )
    for line in results.lines("unseeded_apis"):
        found["Not mutated"][line["reason"].partition(":")[0]].append([line["api"], line["reason"]])
    return {what: sorted(kinds.items(), key=lambda each: -len(each[1])) for what, kinds in found.items()}


def _finding(results: Results, finding: Finding, curve: Any, draws: Any) -> dict[str, Any]:
    """Make a finding's data for the page, which parses `later` only on opening it. The draft omits the script."""
    script, draft = results.text_of(finding.repro), results.text_of(finding.draft)
    later = {
        "script": script,
        "draft": draft and draft.split(script),
        "curve": curve,
        "draws": draws,
        "call": not script and finding.call,
    }
    listed = finding.model_dump(exclude_none=True, exclude={"call"})
    return listed | {
        "isDefect": finding.is_defect,
        "circumstance": finding.circumstance,
        "later": json.dumps(later, separators=(",", ":")),
    }


def _stateful_operations(results: Results) -> list[dict[str, Any]]:
    """Give the porting guide its rows for the `stateful` target. These show every default, since few are alike."""

    def api(line: dict[str, Any]) -> dict[str, Any]:
        defaults = [f"{name}={value!r}" for name, value in line.get("defaults", {}).items()]
        shown = {key: line[key] for key in _PORTING if line.get(key)}
        return shown | {"name": line["api"], "differing_defaults": defaults}

    tested = (line for line in results.lines("stateful") if "untested" not in line)
    rows = map_reduce(tested, itemgetter("operation", "family"), api)
    return [{"name": name, "family": family, "apis": apis} for (name, family), apis in sorted(rows.items())]


def _data(results: Results, groups: list[Any]) -> dict[str, Any]:
    """Collect the data that the page's script shows on demand."""
    curves, draws = ({line["id"]: line for line in results.lines(name)} for name in ("curves", "draws"))
    return {
        "libraries": list(results.versions),
        "findings": [_finding(results, each, curves.get(each.id), draws.get(each.id)) for each in results.findings],
        "operations": [
            {
                "name": group["operation"],
                "family": group["family"],
                "apis": [
                    {key: api[key] for key in _PORTING if api.get(key)} for api in group["apis"] + group["suspects"]
                ],
            }
            for group in groups
        ]
        + _stateful_operations(results),
        "leftOut": _left_out(results, groups),
    }


def write_report(results: Results, page: Path) -> None:
    findings, groups = results.findings, results.lines("groups")
    script, style = ((_TEMPLATES / name).read_text(encoding="utf-8") for name in ("report.js", "report.css"))
    html = render(
        "report.html",
        summary=results.summary,
        evaluation=results.summary.get("evaluation"),
        defects=results.defects,
        worst=_worst(results),
        unconfirmed=results.unconfirmed,
        verdicts=VERDICTS,
        tally=Counter((finding.library, finding.verdict) for finding in findings),
        rule_names=RULE_NAMES,
        by_rule=Counter((finding.rule, finding.library) for finding in findings if finding.rule is not None),
        combinations=Counter(frozenset(api["library"] for api in group["apis"]) for group in groups).most_common(),
        data=_data(results, groups),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_text(page, html)


def closing_message(results: Results) -> str:
    """Sum up a run for the terminal: what was tested, the worst new defects, and where the report is."""
    summary = results.summary
    funnel, verdicts = summary["funnel"], summary["verdicts"]
    work = [f"tested {funnel['matched_apis']} APIs for {funnel['groups']} operations"] if "depth" in summary else []
    if "crashes" in summary:
        work.append("ran {mutants} mutants of {callables} callables".format(**summary["crashes"]))
    if "programs" in summary:
        work.append("compiled {judged} programs".format(**summary["programs"]))
    if "stateful" in summary:
        work.append("tested {apis} APIs that have state or are random".format(**summary["stateful"]))
    page = f"Report: {(results.folder / 'report' / 'index.html').absolute()}"
    if not work:
        return printable(f"The experiments confirmed {len(summary['evaluation']['findings'])} defects.\n{page}")
    known = sum(bool(each.known) for each in results.defects)
    counts = ", ".join(f"{verdicts[each]} {each}" for each in VERDICTS if each in verdicts) or "none"
    lines = [
        f"In {', '.join(summary['libraries'])}: {' and '.join(work)}.",
        f"Findings: {counts}." + (f" Known: {known}." if known else ""),
        *(f"  {each.id}  {each.title}" for each in _worst(results)),
        *brief_warnings(summary.get("warnings", [])),
    ]
    if results.unconfirmed:
        lines.append(f"Failures that were seen and could not be confirmed: {len(results.unconfirmed)}.")
    return printable("\n".join([*lines, page]))


def brief_warnings(warnings: list[str]) -> list[str]:
    """Format the first few warnings and count the rest, since a small run leaves hundreds of entries unmatched."""
    rest = len(warnings) - WORST_SHOWN
    return [f"Warning: {each}" for each in warnings[:WORST_SHOWN]] + (
        [f"Warning: and {rest} more."] if rest > 0 else []
    )
