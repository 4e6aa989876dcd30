"""Writes the public result files, from the targets' shares."""

import json
import platform
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py

from opjury import __version__
from opjury.config.builds import SOURCES
from opjury.matching.discovery import Discovery
from opjury.report.text import render
from opjury.store.archive import read_document, reading, replacing, write_text, writing
from opjury.store.folder import FORMAT, SCRIPT_FOLDERS, build_of, write_lines
from opjury.store.written import rewriting
from opjury.triage.findings import Triaged
from opjury.triage.known import Entry, mark
from opjury.triage.ranking import rank

BRANCHES = ("differential", "crashes")
EVALUATE = "evaluate"  # a target that adds to the summary, and has no findings of its own
LISTS = ("groups", "pairs", "untested", "seeded_apis", "unseeded_apis", "curves", "unconfirmed", "coverage")
_NO_FUNNEL = dict.fromkeys(("candidates", "pairs", "pass", "skip", "reject", "groups", "matched_apis"), 0)


class Branch(NamedTuple):
    """One target's share of summary.json, of the files in `LISTS`, and of the findings."""

    libraries: dict[str, dict[str, Any]]
    summary: dict[str, Any]
    lines: Mapping[str, list[dict[str, Any]]]
    triaged: list[Triaged]

    def save(self, path: Path, settings: Mapping[str, Any]) -> None:
        with writing(path) as archive:
            archive["branch"] = [self.libraries, self.summary, self.lines, [each.dump() for each in self.triaged]]
            archive["settings"] = settings

    @classmethod
    def load(cls, path: Path) -> tuple["Branch", dict[str, Any]]:
        with reading(path) as archive:
            libraries, summary, lines, rows = archive["branch"]
            return cls(libraries, summary, lines, list(map(Triaged.load, rows))), archive["settings"]


def library_entry(library: Discovery) -> dict[str, Any]:
    settings = library.environment.settings
    return {
        "version": library.version,
        "package": settings.package,
        "source": next((key for key in SOURCES if getattr(settings, key)), "release"),
        "build": library.environment.build or None,
        "wheel": settings.wheel and str(settings.wheel),
        "index": settings.index,
        "from_index": library.environment.from_index,
        "like": settings.like,
        "module": settings.module,
        "python": str(library.environment.python),
        "device": library.environment.device,
        "runtime": library.environment.runtime,
        "image": library.environment.image or None,
        "image_digest": library.environment.image_digest or None,
        "requirements": [line for line in library.environment.requirements if "==" in line],
        "requires": settings.requires,
        "build_constraints": settings.build_constraints,
        "python_version": library.python_version,
        "numpy_version": library.numpy_version,
        "environment": settings.environment,
        "built_on": settings.built_on,
    }


def read_unconfirmed(paths: Iterable[Path]) -> list[dict[str, Any]]:
    """Sorted, so that the order does not depend on how the jobs were split."""
    lines = (line for path in paths for line in read_document(path, "unconfirmed"))
    return sorted(lines, key=lambda line: json.dumps(line, sort_keys=True))


def count_dropped(paths: Iterable[Path]) -> dict[str, int]:
    """The candidates that became no finding, by reason."""
    counts: Counter[str] = sum((Counter(read_document(path, "dropped")) for path in paths), Counter())
    return dict(sorted(counts.items()))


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
    for name in SCRIPT_FOLDERS:
        (folder / name).mkdir(parents=True, exist_ok=True)
    with rewriting(folder, *SCRIPT_FOLDERS) as written:
        for finding, script, _ in triaged:
            if script is None:
                continue
            finding.repro = written.write(f"repro/{finding.id}.py", script)
            if finding.is_defect:
                draft = render("draft.md", finding=finding, script=script, summary=summary)
                finding.draft = written.write(f"drafts/{finding.id}.md", draft)


def _processor() -> str:
    """Kernels are chosen by processor, so a maintainer needs to know it."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())


def _branches(asked: Sequence[Path]) -> dict[str, tuple[Branch, dict[str, Any]]]:
    """Those asked for, and what an earlier run of another target found, unless in other builds or on
    another device."""
    branches = {path.stem: Branch.load(path) for path in asked}
    builds = {name: build_of(each) for branch, _ in branches.values() for name, each in branch.libraries.items()}
    for path in (asked[0].with_stem(name) for name in (*BRANCHES, EVALUATE) if name not in branches):
        if path.exists():
            earlier = Branch.load(path)
            if all(builds.get(name, build_of(each)) == build_of(each) for name, each in earlier[0].libraries.items()):
                branches[path.stem] = earlier
    return branches


def aggregate(folder: Path, asked: Sequence[Path], known: Sequence[Entry], left_out: Mapping[str, str] = {}) -> None:
    branches = _branches(asked)
    summary: dict[str, Any] = {
        "format": FORMAT,
        "opjury": __version__,
        "machine": {"system": f"{platform.system()} {platform.machine()}", "processor": _processor()},
        "settings": {},
        "targets": {name: settings for name, (_, settings) in branches.items()},
        "libraries": {},
        "left_out": dict(left_out),
        "funnel": _NO_FUNNEL,
    }
    triaged: list[Triaged] = []
    lines: dict[str, list[Any]] = {name: [] for name in LISTS}
    for branch, settings in branches.values():
        summary |= branch.summary | {"settings": settings | summary["settings"]}
        for name, entry in branch.libraries.items():
            summary["libraries"][name] = entry | summary["libraries"].get(name, {})
        for name, found in branch.lines.items():
            lines[name] += found
        triaged += branch.triaged
    built_on = {name: entry["built_on"] for name, entry in summary["libraries"].items()}
    like = {name: entry.get("like") for name, entry in summary["libraries"].items()}
    findings = rank([each.finding for each in triaged], built_on, like)
    versions = {name: each["version"] for name, each in summary["libraries"].items()}
    summary["warnings"] = [*left_out.values(), *mark(findings, known, versions)]
    summary["verdicts"] = dict(Counter(finding.verdict for finding in findings))
    _write_scripts(folder, triaged, summary)
    _write_campaign(folder / "campaign.h5", summary, triaged)
    for name, content in (lines | {"findings": [finding.model_dump() for finding in findings]}).items():
        write_lines(folder / f"{name}.jsonl", content)
    write_text(folder / "summary.json", json.dumps(summary, indent=2) + "\n")
