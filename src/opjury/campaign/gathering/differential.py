"""The differential branch's share of the results, from what its shards and triage jobs wrote."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from opjury.campaign.gathering.branch import Branch, library_entry
from opjury.campaign.gathering.coverage import coverage_lines
from opjury.campaign.gathering.porting import porting_notes
from opjury.campaign.jobs.job import Job
from opjury.catalog import named, select
from opjury.catalog.operation import Operation
from opjury.catalog.values import canonical_cases
from opjury.matching.binding import Binding
from opjury.matching.discovery import Discovery, library_of
from opjury.matching.groups import Group, Matching
from opjury.store.archive import read_documents
from opjury.store.findings import LibraryAnswer
from opjury.store.triaged import Triaged
from opjury.triage.scripts import imports


class Coverage:
    """What ran, summed over the sweeps and the search."""

    def __init__(self, screenings: Iterable[Path]) -> None:
        self.counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self.dtypes: dict[tuple[str, str], set[str]] = defaultdict(set)
        self.cases: Counter[str] = Counter()
        self.depths: dict[tuple[str, str], dict[str, Any]] = {}
        self.candidates = self.within_tolerance = 0
        for operation, screened in read_documents(screenings):
            self._add(operation, screened)

    def _add(self, operation: str, screened: Mapping[str, Any]) -> None:
        for api, counts in screened["counts"].items():
            self.counts[operation, api].update(counts)
        for api, found in screened["dtypes"].items():
            self.dtypes[operation, api].update(found)
        self.depths |= {(operation, api): depth for api, depth in screened["depths"].items()}
        self.cases[operation] += screened["distinct_cases"]
        self.candidates += len(screened["candidates"])
        self.within_tolerance += screened["within_tolerance"]


class ModeCoverage:
    """For each operation and API: the cases judged by mode, and for a mode that judged none, the reason."""

    def __init__(self, exercises: Iterable[Path]) -> None:
        self.cases: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        self.reasons: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        self.tested: dict[str, set[tuple[str, str]]] = {}
        for path in exercises:
            mode = path.name.split("-")[1]
            tested = self.tested.setdefault(mode, set())
            for operation, screened in read_documents([path]):
                for api, counts in screened["tested"].items():
                    self.cases[operation, api] |= counts
                    tested.add((operation, api))
                for api, reason in screened["untested"].items():
                    self.reasons[operation, api][mode] = reason

    def entry(self, operation: Operation, api: str) -> dict[str, Any]:
        key = (operation.name, api)
        fallback = "it mirrors a function, or is a suspect" if operation.reference else "there is no reference"
        untested = {
            mode: self.reasons[key].get(mode, fallback) for mode, found in self.tested.items() if key not in found
        }
        return {"modes": self.cases[key], "untested_modes": untested}

    def summary(self, libraries: Iterable[str]) -> dict[str, Any]:
        return {
            mode: {
                "operations": len({operation for operation, _ in found}),
                "apis": len({api for _, api in found}),
                "operations_by_library": {
                    name: len({operation for operation, api in found if library_of(api) == name}) for name in libraries
                },
            }
            for mode, found in self.tested.items()
        }


def _group_line(
    group: Group, libraries: Mapping[str, Discovery], coverage: Coverage, modes: ModeCoverage
) -> dict[str, Any]:
    def entry(name: str) -> dict[str, Any]:
        return {
            "library": library_of(name),
            "name": name,
            "aliases": libraries[library_of(name)].by_name[name].names[1:],
            **porting_notes(Binding(operation, libraries[library_of(name)].by_name[name]), examples),
            "dtypes": sorted(coverage.dtypes[group.operation, name]),
            "outcomes": dict(sorted(coverage.counts[group.operation, name].items())),
            **coverage.depths.get((group.operation, name), {}),
            **modes.entry(named(group.operation), name),
        }

    operation = named(group.operation)
    examples = canonical_cases(operation)
    return {
        "operation": operation.name,
        "family": operation.family,
        "has_reference": operation.reference is not None,
        "distinct_cases": coverage.cases[operation.name],
        "apis": [entry(name) for name in group.members],
        "suspects": [entry(name) | {"reason": reason} for name, reason in group.suspects.items()],
    }


def _library_entry(library: Discovery, matching: Matching) -> dict[str, Any]:
    return library_entry(library) | {
        "imports": imports(library),
        "discovered_apis": len(library.apis),
        "tested_apis": sum(api.name not in matching.untested for api in library.apis),
        "cross_library_apis": sum(library_of(name) == library.name for name in matching.cross_library_apis),
    }


def gather(job: Job) -> None:
    libraries, matching = job.libraries, Matching.model_validate_json(job.files("matching")[0].read_bytes())
    screenings, exercises, only_operations = (
        job.files("compare", "search"),
        job.files("screen"),
        job.settings.only_operations,
    )
    triaged, asked = Triaged.read(job.files("triage")), dict(read_documents(job.files("answers")))
    for finding, *_ in triaged.published:
        finding.answers = [LibraryAnswer(**each) for each in asked[finding.id][0]]
    coverage, modes = Coverage(screenings), ModeCoverage(exercises)
    summary = {
        "covered_libraries": list(libraries),
        "covered_operations": [each.name for each in select(only_operations)] if only_operations else [],
        "funnel": matching.funnel,
        "distinct_cases": coverage.cases.total(),
        "cases_differing_within_tolerance": coverage.within_tolerance,
        "depth": {"apis": len(coverage.depths), "short": sum(bool(d["shortfall"]) for d in coverage.depths.values())},
        "modes": modes.summary(libraries),
        "outcomes": dict(sorted(sum(coverage.counts.values(), Counter()).items())),
        "candidates": {"buckets": coverage.candidates, "dropped": triaged.dropped},
    }
    lines = {
        "groups": [_group_line(each, libraries, coverage, modes) for each in matching.groups if each.members],
        "coverage": coverage_lines(libraries, matching.groups, [*screenings, *exercises]),
        "unconfirmed": triaged.unconfirmed,
        "pairs": [{"operation": name, **pair._asdict()} for name, found in matching.pairs.items() for pair in found],
        "curves": [curve for _, (_, curve) in sorted(asked.items()) if curve],
        "untested": [{"library": library_of(api), "api": api, "reason": why} for api, why in matching.untested.items()],
    }
    entries = {name: _library_entry(each, matching) for name, each in libraries.items()}
    Branch(entries, summary, lines, triaged.published).save(job.output, job.settings.given)
