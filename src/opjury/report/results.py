"""Gathers what the shards and the triage jobs wrote into the public result files."""

import json
import platform
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py

from opjury.catalog import named
from opjury.matching.discovery import Discovery, library_of
from opjury.matching.groups import Group, Matching
from opjury.report.pages import render
from opjury.store.archive import reading, replacing, write_text
from opjury.triage.findings import Triaged
from opjury.triage.ranking import rank

FORMAT = 1
_FINGERPRINT_BYTES = 8


class Coverage:
    """What ran, summed over the sweeps and the search."""

    def __init__(self, screenings: Iterable[Path]) -> None:
        self.counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self.dtypes: dict[tuple[str, str], set[str]] = defaultdict(set)
        self.cases: dict[str, set[bytes]] = defaultdict(set)
        self.depths: dict[tuple[str, str], dict[str, Any]] = {}
        self.candidates = self.within_tolerance = 0
        for path in screenings:
            with reading(path) as archive:
                for operation in archive:
                    self._add(operation, archive[operation])

    def _add(self, operation: str, screened: Mapping[str, Any]) -> None:
        for api, counts in screened["counts"].items():
            self.counts[operation, api].update(counts)
        for api, found in screened["dtypes"].items():
            self.dtypes[operation, api].update(found)
        self.depths |= {(operation, api): depth for api, depth in screened["depths"].items()}
        prints = screened["fingerprints"]
        self.cases[operation].update(
            prints[i : i + _FINGERPRINT_BYTES] for i in range(0, len(prints), _FINGERPRINT_BYTES)
        )
        self.candidates += len(screened["candidates"])
        self.within_tolerance += screened["within_tolerance"]


def _group_line(group: Group, libraries: Mapping[str, Discovery], coverage: Coverage) -> dict[str, Any]:
    def entry(name: str) -> dict[str, Any]:
        return {
            "library": library_of(name),
            "name": name,
            "aliases": libraries[library_of(name)].by_name[name].names[1:],
            "dtypes": sorted(coverage.dtypes[group.operation, name]),
            "outcomes": dict(sorted(coverage.counts[group.operation, name].items())),
            **coverage.depths[group.operation, name],
        }

    operation = named(group.operation)
    return {
        "operation": operation.name,
        "family": operation.family,
        "has_reference": operation.reference is not None,
        "distinct_cases": len(coverage.cases[operation.name]),
        "apis": [entry(name) for name in group.members],
        "suspects": [entry(name) | {"reason": reason} for name, reason in group.suspects.items()],
    }


def _library_entry(library: Discovery, matching: Matching) -> dict[str, Any]:
    return {
        "version": library.version,
        "python": str(library.environment.python),
        "device": "cpu",
        "python_version": library.python_version,
        "numpy_version": library.numpy_version,
        "environment": library.environment.settings.environment,
        "discovered_apis": len(library.apis),
        "tested_apis": sum(api.name not in matching.untested for api in library.apis),
        "cross_library_apis": sum(library_of(name) == library.name for name in matching.cross_library_apis),
    }


def _write_lines(path: Path, lines: Iterable[Any]) -> None:
    write_text(path, "".join(json.dumps(line) + "\n" for line in lines))


def _write_campaign(path: Path, summary: Mapping[str, Any], triaged: Sequence[Triaged]) -> None:
    with replacing(path) as partial, h5py.File(partial, "w") as file:
        file.attrs.update(format=FORMAT, summary=json.dumps(summary))
        findings = file.create_group("findings")
        for finding, _, tensors in triaged:
            group = findings.create_group(finding.id)
            group.attrs["finding"] = finding.model_dump_json()
            for name, tensor in tensors.items():
                group.create_dataset(name, data=tensor.array()).attrs.update(dtype=tensor.dtype, layout=tensor.layout)


def _write_scripts(folder: Path, triaged: Sequence[Triaged], summary: Mapping[str, Any]) -> None:
    for name in ("repro", "drafts"):
        shutil.rmtree(folder / name, ignore_errors=True)
        (folder / name).mkdir(parents=True)
    for finding, script, _ in triaged:
        if script is None:
            continue
        finding.repro = f"repro/{finding.id}.py"
        write_text(folder / finding.repro, script)
        if finding.is_defect:
            finding.draft = f"drafts/{finding.id}.md"
            write_text(folder / finding.draft, render("draft.md", finding=finding, script=script, summary=summary))


def _processor() -> str:
    """Kernels are chosen by processor, so a maintainer needs to know it."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())


def aggregate(
    folder: Path,
    settings: Mapping[str, Any],
    libraries: Mapping[str, Discovery],
    matching: Matching,
    screenings: Sequence[Path],
    triages: Sequence[Path],
) -> None:
    triaged: list[Triaged] = []
    dropped: Counter[str] = Counter()
    for path in triages:
        with reading(path) as archive:
            triaged += map(Triaged.load, archive["findings"])
            dropped.update(archive["dropped"])
    findings = rank([each.finding for each in triaged])
    coverage = Coverage(screenings)
    outcomes = sum(coverage.counts.values(), Counter())
    summary = {
        "format": FORMAT,
        "opjury": version("opjury"),
        "machine": {"system": f"{platform.system()} {platform.machine()}", "processor": _processor()},
        "settings": settings,
        "libraries": {name: _library_entry(library, matching) for name, library in libraries.items()},
        "funnel": matching.funnel,
        "distinct_cases": sum(map(len, coverage.cases.values())),
        "cases_differing_within_tolerance": coverage.within_tolerance,
        "depth": {"apis": len(coverage.depths), "short": sum(bool(d["shortfall"]) for d in coverage.depths.values())},
        "outcomes": dict(sorted(outcomes.items())),
        "candidates": {"buckets": coverage.candidates, "dropped": dict(sorted(dropped.items()))},
        "verdicts": dict(Counter(finding.verdict for finding in findings)),
    }
    _write_scripts(folder, triaged, summary)
    _write_campaign(folder / "campaign.h5", summary, triaged)
    _write_lines(folder / "findings.jsonl", (finding.model_dump() for finding in findings))
    _write_lines(
        folder / "groups.jsonl", (_group_line(each, libraries, coverage) for each in matching.groups if each.members)
    )
    pairs = ({"operation": name, **pair._asdict()} for name, found in matching.pairs.items() for pair in found)
    _write_lines(folder / "pairs.jsonl", pairs)
    untested = ({"library": library_of(api), "api": api, "reason": why} for api, why in matching.untested.items())
    _write_lines(folder / "untested.jsonl", untested)
    write_text(folder / "summary.json", json.dumps(summary, indent=2) + "\n")
