"""Writes the public result files from the branches, each of which holds one target's share of the results."""

import json
import platform
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
from more_itertools import map_reduce

from opjury import __version__
from opjury.campaign.gathering.branch import BRANCHES, EVALUATE, LISTS, Branch
from opjury.releases.known import Entry, mark
from opjury.report.drafts import draft
from opjury.store.archive import replacing, write_text
from opjury.store.folder import FORMAT, SCRIPT_FOLDERS, build_of, write_lines
from opjury.store.triaged import Published
from opjury.store.written import rewriting
from opjury.triage.merging import merge_single_calls, merge_targets
from opjury.triage.ranking import rank, shortlist

# The funnel counts what is left after each step of matching APIs. A run without the `differential` target has zeros.
_NO_FUNNEL = dict.fromkeys(("candidates", "pairs", "pass", "skip", "reject", "groups", "matched_apis"), 0)


def _write_campaign(path: Path, summary: Mapping[str, Any], published: Sequence[Published]) -> None:
    with replacing(path) as partial, h5py.File(partial, "w") as file:
        file.attrs.update(format=FORMAT, summary=json.dumps(summary))
        findings = file.create_group("findings")
        for finding, _, tensors, _ in published:
            group = findings.create_group(finding.id)
            group.attrs["finding"] = finding.model_dump_json()
            for name, tensor in tensors.items():
                group.create_dataset(name, data=tensor.array()).attrs.update(dtype=tensor.dtype, layout=tensor.layout)


def _write_scripts(folder: Path, published: Sequence[Published], summary: Mapping[str, Any]) -> None:
    for name in SCRIPT_FOLDERS:
        (folder / name).mkdir(parents=True, exist_ok=True)
    findings = sorted((each.finding for each in published), key=lambda each: each.rank)
    members = map_reduce(findings, lambda each: each.grouped_under)
    with rewriting(folder, *SCRIPT_FOLDERS) as written:
        for finding, script, *_ in published:
            if script is None:
                continue
            finding.repro = written.write(f"repro/{finding.id}.py", script)
            if finding.is_defect and not finding.grouped_under:
                group = members.get(finding.id, [])
                path = written.write(f"drafts/{finding.id}.md", draft(finding, script, group, summary))
                for each in (finding, *group):
                    each.draft = path


def _processor() -> str:
    """Return the processor's name. Libraries choose kernels by processor, so a maintainer needs to know it."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())


def _branches(asked: Sequence[Path]) -> dict[str, tuple[Branch, dict[str, Any]]]:
    """Load the `asked` branches, and those that earlier runs of other targets made with the same builds and device."""
    branches = {path.stem: Branch.load(path) for path in asked}
    builds = {name: build_of(each) for branch, _ in branches.values() for name, each in branch.libraries.items()}
    for path in (asked[0].with_stem(name) for name in (*BRANCHES, EVALUATE) if name not in branches):
        if path.exists():
            earlier, settings = Branch.load(path)
            if all(builds.get(name, build_of(each)) == build_of(each) for name, each in earlier.libraries.items()):
                branches[path.stem] = earlier, settings
    return branches


def write_results(
    folder: Path,
    asked: Sequence[Path],
    known: Sequence[Entry],
    left_out: Mapping[str, str] = {},
    definitions: Sequence[Any] = (),
) -> None:
    """Merge the branches, rank the findings, mark the `known` ones, and write the scripts and the result files."""
    branches = _branches(asked)
    summary: dict[str, Any] = {
        "format": FORMAT,
        "opjury": __version__,
        "machine": {
            "system": f"{platform.system()} {platform.machine()}",
            "platform": platform.platform(),
            "processor": _processor(),
        },
        "settings": {},
        "targets": {name: settings for name, (_, settings) in branches.items()},
        "libraries": {},
        "left_out": dict(left_out),
        "funnel": _NO_FUNNEL,
    }
    published: list[Published] = []
    lines: dict[str, list[Any]] = {name: [] for name in LISTS} | {"definitions": list(definitions)}
    for branch, settings in branches.values():
        summary |= branch.summary | {"settings": settings | summary["settings"]}
        for name, entry in branch.libraries.items():
            summary["libraries"][name] = entry | summary["libraries"].get(name, {})
        for name, found in branch.lines.items():
            lines[name] += found
        published += branch.published
    published = merge_single_calls(merge_targets(published))
    built_on = {name: entry["built_on"] for name, entry in summary["libraries"].items()}
    like = {name: entry.get("like") for name, entry in summary["libraries"].items()}
    findings = rank([each.finding for each in published], built_on, like)
    versions = {name: each["version"] for name, each in summary["libraries"].items()}
    unmatched = mark(findings, known, versions)
    summary["warnings"] = [*left_out.values(), *([] if "reach" in summary else unmatched)]  # a timed run misses most
    shortlist(findings)
    summary["verdicts"] = dict(Counter(finding.verdict for finding in findings))
    _write_scripts(folder, published, summary)
    _write_campaign(folder / "campaign.h5", summary, published)
    for name, content in (lines | {"findings": [finding.model_dump() for finding in findings]}).items():
        write_lines(folder / f"{name}.jsonl", content)
    write_text(folder / "summary.json", json.dumps(summary, indent=2) + "\n")
