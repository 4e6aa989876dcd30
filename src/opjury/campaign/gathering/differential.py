"""Puts together the `differential` target's share of the results, from what its jobs wrote.

A group is the APIs of all libraries for one operation. Its members passed validation, and its suspects are tested
although they did not. A bucket is the failures that share an API, a dtype, a symptom and a kind of input.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from opjury.campaign.gathering.accounting import cost_lines, reached_lines
from opjury.campaign.gathering.branch import Branch, library_entry, seeded_modules
from opjury.campaign.gathering.coverage import coverage_lines
from opjury.campaign.gathering.parameters import ParameterCoverage
from opjury.campaign.gathering.porting import porting_notes
from opjury.campaign.jobs.job import Job
from opjury.catalog import named, select
from opjury.catalog.operation import Operation
from opjury.catalog.values import canonical_cases
from opjury.matching.binding import Binding
from opjury.matching.defaults import Default
from opjury.matching.discovery import Discovery, api_named, library_of
from opjury.matching.groups import Group, Matching
from opjury.store.archive import read_documents
from opjury.store.findings import LibraryAnswer
from opjury.store.triaged import Triaged
from opjury.triage.cross_check import answers_name
from opjury.triage.merging import merge_same_ids, merge_self_checks
from opjury.triage.scripts import imports

_API = ["operation", "api"]


class _Values:
    """What the sweeps and the search ran, summed for each operation and API."""

    def __init__(self, paths: Iterable[Path]) -> None:
        totals, calls = [], []
        self.dtypes: dict[tuple[str, str], set[str]] = defaultdict(set)
        self.depths: dict[tuple[str, str], dict[str, Any]] = {}
        for operation, each in read_documents(paths):
            totals.append((operation, each["distinct_cases"], len(each["candidates"]), each["within_tolerance"]))
            calls += [(operation, api, *pair) for api, counts in each["counts"].items() for pair in counts.items()]
            self.depths |= {(operation, api): depth for api, depth in each["depths"].items()}
            for api, found in each["dtypes"].items():
                self.dtypes[operation, api].update(found)
        table = pd.DataFrame(totals, columns=["operation", "cases", "buckets", "close"])
        self.totals = table.groupby("operation").sum()
        self.calls = pd.DataFrame(calls, columns=[*_API, "status", "calls"]).groupby([*_API, "status"]).calls.sum()
        self.outcomes = {key: own.droplevel(_API).to_dict() for key, own in self.calls.groupby(_API)}

    def summary(self) -> dict[str, Any]:
        return {
            "distinct_cases": int(self.totals.cases.sum()),
            "cases_differing_within_tolerance": int(self.totals.close.sum()),
            "depth": {"apis": len(self.depths), "short": sum(bool(d["shortfall"]) for d in self.depths.values())},
            "outcomes": self.calls.groupby("status").sum().to_dict(),
        }


class _OtherChecks:
    """What the checks other than that of values, such as the gradient check, tested of each operation's APIs."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._screened: dict[str, dict[str, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
        for path in paths:
            check = path.name.split("-")[1]  # the name is screen-CHECK-PART-of-PARTS.h5
            by_operation = self._screened[check]
            for operation, each in read_documents([path]):
                by_operation[operation] |= each["tested"] | each["untested"]  # counts of cases by mode, or a reason

    def entry(self, operation: Operation, api: str) -> dict[str, Any]:
        fallback = "it mirrors a function, or is a suspect" if operation.reference else "there is no reference"
        found = {check: each[operation.name].get(api, fallback) for check, each in self._screened.items()}
        return {
            "modes": {mode: n for each in found.values() if isinstance(each, dict) for mode, n in each.items()},
            "untested_modes": {check: each for check, each in found.items() if isinstance(each, str)},
        }

    def summary(self, libraries: Iterable[str]) -> dict[str, Any]:
        summary = {}
        for check, screened in self._screened.items():
            rows = [(name, api) for name, apis in screened.items() for api in apis if isinstance(apis[api], dict)]
            tested = pd.DataFrame(rows, columns=_API)
            by_library = tested.groupby(tested.api.map(library_of)).operation.nunique().reindex(libraries, fill_value=0)
            summary[check] = {
                "operations": tested.operation.nunique(),
                "apis": tested.api.nunique(),
                "operations_by_library": by_library.to_dict(),
            }
        return summary


def _group_line(
    group: Group,
    libraries: Mapping[str, Discovery],
    values: _Values,
    others: _OtherChecks,
    parameters: ParameterCoverage,
    defaults: Mapping[str, Sequence[Default]],
) -> dict[str, Any]:
    """Make a group's line of groups.jsonl."""
    operation = named(group.operation)
    examples = canonical_cases(operation)

    def entry(name: str) -> dict[str, Any]:
        api, key = api_named(libraries, name), (group.operation, name)
        return {
            "library": api.library,
            "name": name,
            "aliases": api.names[1:],
            **porting_notes(Binding(operation, api), examples),
            "differing_defaults": list(map(str, defaults.get(name, ()))),
            "dtypes": sorted(values.dtypes[key]),
            "outcomes": values.outcomes.get(key, {}),
            **values.depths.get(key, {}),
            **others.entry(operation, name),
            **parameters.entry(api),
        }

    return {
        "operation": operation.name,
        "family": operation.family,
        "has_reference": operation.reference is not None,
        "distinct_cases": int(values.totals.cases.get(operation.name, 0)),
        "apis": [entry(name) for name in group.members],
        "suspects": [entry(name) | {"reason": reason} for name, reason in group.suspects.items()],
    }


def _library_entry(library: Discovery, matching: Matching) -> dict[str, Any]:
    return {
        **library_entry(library),
        **seeded_modules(library),
        "imports": imports(library),
        "compared_modules": library.environment.settings.namespaces,
        "discovered_apis": len(library.apis),
        "tested_apis": sum(api.name not in matching.untested for api in library.apis),
        "cross_library_apis": sum(library_of(name) == library.name for name in matching.cross_library_apis),
    }


def _self_check_summary(lines: Iterable[Mapping[str, Any]]) -> dict[str, int]:
    """Count the callables without a record: all that have a seed, and those on which each kind of check was judged."""
    modes = [set(line["modes"]) for line in lines if not line["has_record"]]
    kinds = {"gradient": {"reverse"}, "compiled": {"compiled"}, "gradient_or_compiled": {"reverse", "compiled"}}
    counts = {name: sum(bool(each & wanted) for each in modes) for name, wanted in kinds.items()}
    return {"seeded": len(modes), **counts, "any": sum(map(bool, modes))}


def branch_of(job: Job) -> Branch:
    """Sum up what was tested, and add every library's answer to each finding."""
    libraries, matching = job.libraries, Matching.model_validate_json(job.files("matching")[0].read_bytes())
    compared, screens = job.files("compare", "search"), job.files("screen")
    only_operations = job.settings.only_operations
    covered = [each.name for each in select(only_operations)] if only_operations else []
    triaged, asked = Triaged.read(job.files("triage")), dict(read_documents(job.files("answers")))
    published, curves = merge_same_ids(triaged.published), []
    for finding, *_ in published:
        answers, curve = asked[answers_name(finding)]
        finding.answers = [LibraryAnswer(**each) for each in answers]
        curves += [curve] if curve else []
    values, others = _Values(compared), _OtherChecks(screens)
    own = Triaged.read(job.files("self-check"))
    self_checked = [line for _, each in read_documents(job.files("self-check")) for line in each["lines"]]
    self_checked.sort(key=lambda line: line["api"])
    parameters = ParameterCoverage([*compared, *screens], self_checked)
    members = {name for group in matching.groups for name in group.members}
    dropped = dict(sorted((Counter(triaged.dropped) + Counter(own.dropped)).items()))
    summary = {
        "covered_libraries": list(libraries),
        "covered_operations": covered,
        "funnel": matching.funnel,
        **values.summary(),
        "modes": others.summary(list(libraries)),
        "candidates": {"buckets": int(values.totals.buckets.sum()), "dropped": dropped},
        "parameters": parameters.summary(api_named(libraries, name) for name in members),
        "self_checks": _self_check_summary(self_checked),
    }
    lines = {
        "groups": [
            _group_line(each, libraries, values, others, parameters, matching.defaults.get(each.operation, {}))
            for each in matching.groups
            if each.members
        ],
        "coverage": coverage_lines(libraries, matching.groups, [*compared, *screens]),
        "unconfirmed": triaged.unconfirmed + own.unconfirmed,
        "self_checked": self_checked,
        "pairs": [{"operation": name, **pair._asdict()} for name, found in matching.pairs.items() for pair in found],
        "curves": curves,
        "reached": reached_lines("differential", "", covered),
        "costs": cost_lines(job),
        "untested": [
            {"library": library_of(api), "api": api, "aliases": api_named(libraries, api).names[1:], "reason": why}
            for api, why in matching.untested.items()
        ],
    }
    entries = {name: _library_entry(each, matching) for name, each in libraries.items()}
    return Branch(entries, summary, lines, merge_self_checks(published, own.published))


def gather(job: Job) -> None:
    branch_of(job).save(job.output, job.settings.given)
