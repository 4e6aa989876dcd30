"""Collects the data that the report's script shows on demand. What many rows share is stored once."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import accumulate
from operator import itemgetter
from typing import Any

from more_itertools import map_reduce

from opjury.generate.crashes.seeds import kernel_of
from opjury.matching.apis import ABBREVIATIONS
from opjury.report.api_index import CHECKS, ApiIndex
from opjury.report.reasons import sentence
from opjury.store.findings import Finding
from opjury.store.folder import Results

# The keys of an API in groups.jsonl that the page shows to someone who ports a model.
_PORTING = ("library", "name", "aliases", "dtypes", "example", "parameters", "differing_defaults", "differences")
# The fields of a finding that the list and its filters need, and those that only an open finding shows.
_LISTED = {"id", "title", "verdict", "kind", "library", "operation", "operations", "apis", "dtypes", "why", "flaky"}
_LISTED |= {"occurrences", "scope", "known", "merged_ids", "shortlisted", "grouped_under", "draft"}
_OPENED = {"rank", "score", "expected", "actual", "expected_output", "actual_output", "docs", "answers", "same_as"}
_OPENED |= {"counterparts", "repro"}


class _Table(dict[Hashable, int]):
    """Numbers each distinct value, so that the page holds it once."""

    def __missing__(self, value: Hashable) -> int:
        self[value] = len(self)
        return self[value]


def _compact(value: Any) -> str:
    """Write JSON that the page parses only when it is needed."""
    return json.dumps(value, separators=(",", ":"))


def _draft_around(draft: str, script: str) -> list[Any]:
    """Split a draft into the text before its script, where in the script its copy starts, and the text after it.

    A draft may leave out the script's first lines. The start counts lines, which Python and JavaScript count alike.
    """
    starts = accumulate((len(line) + 1 for line in script.split("\n")), initial=0)
    for number, start in enumerate(starts):
        if (tail := script[start:]) and tail in draft:
            before, _, after = draft.partition(tail)
            return [before, number, after]
    return [draft]


def _findings(results: Results) -> list[dict[str, Any]]:
    """Make each finding's data. Of the findings that share a draft, the lead holds it, or else the first."""
    curves, draws = ({line["id"]: line for line in results.lines(name)} for name in ("curves", "draws"))
    leads_first = sorted(results.findings, key=lambda each: bool(each.grouped_under))
    holders = {each.draft: each for each in reversed(leads_first)}
    ids = {each.id for each in results.findings}

    def data(finding: Finding) -> dict[str, Any]:
        script = results.text_of(finding.repro)
        draft = results.text_of(finding.draft) if holders[finding.draft] is finding else None
        later = finding.model_dump(include=_OPENED, exclude_defaults=True) | {
            "circumstance": finding.circumstance,
            "script": script,
            "draftParts": draft and _draft_around(draft, script or ""),
            "curve": curves.get(finding.id),
            "draws": draws.get(finding.id),
            "call": not script and finding.call,
        }
        listed = finding.model_dump(include=_LISTED, exclude_defaults=True) | {
            "cause": finding.grouped_under not in ids and finding.cause,
            "answered": not finding.library and sorted({each.library for each in finding.answers}),
            "holdsDraft": bool(draft),
            "later": _compact({key: value for key, value in later.items() if value}),
        }
        if finding.verdict == "convention":
            # The page gives the convention's reason in place of its name.
            listed["title"] = finding.title.removeprefix(f"{finding.library}, {finding.symptom}: ")
            listed["convention"] = finding.why.partition(" Source: ")[0]
        return {key: value for key, value in listed.items() if value not in (None, False) or key == "occurrences"}

    return list(map(data, results.findings))


def _porting_rows(results: Results) -> list[dict[str, Any]]:
    """List the operations with their APIs. Those of the `stateful` target show every default, since few are alike."""

    def shown(line: Mapping[str, Any]) -> dict[str, Any]:
        return {key: line[key] for key in _PORTING if line.get(key)}

    def compared(line: Mapping[str, Any]) -> dict[str, Any]:
        return shown(line) | ({"reason": sentence(line["reason"])} if line.get("reason") else {})

    def stateful(line: Mapping[str, Any]) -> dict[str, Any]:
        defaults = [f"{name}={value!r}" for name, value in line.get("defaults", {}).items()]
        return shown(line) | {"name": line["api"], "differing_defaults": defaults}

    rows = [
        ((group["operation"], group["family"]), list(map(compared, group["apis"] + group["suspects"])))
        for group in results.lines("groups")
    ]
    tested = (line for line in results.lines("stateful") if "untested" not in line)
    rows += sorted(map_reduce(tested, itemgetter("operation", "family"), stateful).items())
    return [{"name": name, "family": family, "apis": apis} for (name, family), apis in rows]


def _operations(results: Results, index: ApiIndex, numbers: Mapping[str, int]) -> list[dict[str, Any]]:
    """Give each operation's APIs their findings, and the operation those of `others`, such as its internal kernel.

    Crash fuzzing names an operation for its kernel, so a finding is joined by its APIs. Its operations only settle
    which of an API's several operations it belongs to.
    """
    by_kernel: dict[str, list[Finding]] = defaultdict(list)
    for finding in results.findings:
        for kernel in dict.fromkeys(map(kernel_of, finding.operations)):
            by_kernel[kernel].append(finding)
    rows = _porting_rows(results)
    for row in rows:
        joined: set[str] = set()
        for line in row["apis"]:
            api = index.find(line["library"], line["name"])
            assert api is not None
            own = [
                each.id
                for each in api.findings
                if row["name"] in each.operations or set(api.operations).isdisjoint(each.operations)
            ]
            joined.update(own)
            line |= {"findings": [numbers[each] for each in own]} if own else {}
        if others := [each for each in by_kernel[kernel_of(row["name"])] if each.id not in joined]:
            row["others"] = [numbers[each.id] for each in others]
    return rows


def _apis(index: ApiIndex, numbers: Mapping[str, int]) -> dict[str, Any]:
    """Pack the index, which `report-coverage.js` unpacks. A row has an API's names, the number of its list of results,
    and only if it has any of them, further facts. A name is its module's number, a dot and its last part."""
    modules, results, profiles = _Table(), _Table(), _Table()

    def packed(names: Iterable[str]) -> str:
        return " ".join(f"{modules[module]}.{last}" for module, _, last in (each.rpartition(".") for each in names))

    rows: dict[str, list[Sequence[Any]]] = {library: [] for library in index.reaches}
    for api in index.apis:
        profile = (api.scope, *(results[api.checks[check]] for check in CHECKS))
        facts = {
            "operations": list(dict.fromkeys(api.operations)),
            "findings": [numbers[each.id] for each in api.findings],
            "unconfirmed": api.unconfirmed,
        }
        facts = {key: value for key, value in facts.items() if value}
        rows[api.library].append([packed(api.names), profiles[profile], *([facts] if facts else [])])
    return {
        "checks": list(CHECKS.values()),
        "reaches": {name: [each[check]._asdict() for check in CHECKS] for name, each in index.reaches.items()},
        "modules": list(modules),
        "results": list(results),
        "profiles": list(profiles),
        "rows": rows,
    }


def page_data(results: Results) -> dict[str, Any]:
    index = ApiIndex(results)
    numbers = {each.id: number for number, each in enumerate(results.findings)}
    return {
        "libraries": list(results.versions),
        "abbreviations": ABBREVIATIONS,
        "findings": _findings(results),
        "operations": _operations(results, index, numbers),
        "apis": _apis(index, numbers),
    }
