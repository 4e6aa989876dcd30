"""The experiments' share of the results: the parts of each run added up, with a value for every seed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opjury.campaign.experiments.design import ARMS, ORACLES, OURS, Arm
from opjury.campaign.gathering.branch import Branch, library_entry
from opjury.campaign.jobs.job import Job
from opjury.store.archive import read_documents

_COUNTS = ("flagged_inputs", "flagged_groups", "candidates", "real_candidates")
Runs = Sequence[Mapping[str, Any]]


def _found(runs: Runs, oracle: str) -> set[str]:
    return {key for run in runs for key in run["oracles"][oracle]["findings"]}


def _lines_run(runs: Runs, library: str, imported: int) -> int:
    """A library that is in no group has only been imported."""
    numbers = np.frombuffer(b"".join(run["lines"].get(library, b"") for run in runs), "int64")
    return max(len(np.unique(numbers)), imported)


def _arm(arm: Arm, seeds: Sequence[Runs], lines: Mapping[str, Mapping[str, int]], cases: int) -> dict[str, Any]:
    traced = [runs for runs in seeds if any(run["lines"] for run in runs)]
    return {
        "name": arm.name,
        "cases": int(cases * arm.budget),
        "groups": sum(run["groups"] for run in seeds[0]),
        "inputs": [sum(run["inputs"] for run in runs) for runs in seeds],
        "oracles": {
            oracle: {key: [sum(run["oracles"][oracle][key] for run in runs) for runs in seeds] for key in _COUNTS}
            | {"findings": [len(_found(runs, oracle)) for runs in seeds]}
            for oracle in ORACLES
        },
        "lines_run": {
            name: [_lines_run(runs, name, each["imported"]) for runs in traced] for name, each in lines.items()
        }
        if traced
        else {},
    }


def gather(job: Job) -> None:
    parts = [document for _, document in read_documents(job.files("experiments"))]
    lines, cases = dict(read_documents(job.files("lines"))), job.settings.evaluation.cases
    by_arm: dict[str, dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for run in (run for part in parts for run in part["runs"]):
        by_arm[run["arm"]][run["seed"]].append(run)
    reached = {name: [_found(runs, OURS) for runs in seeds.values()] for name, seeds in by_arm.items()}
    findings = {key: each for part in parts for key, each in part["findings"].items()}
    evaluation = {
        "seeds": list(by_arm[ARMS[0].name]),
        "arms": [_arm(arm, list(by_arm[arm.name].values()), lines, cases) for arm in ARMS],
        "lines": lines,
        "findings": [
            {"id": key, **each, "seeds_by_arm": [sum(key in found for found in reached[arm.name]) for arm in ARMS]}
            for key, each in sorted(findings.items(), key=lambda pair: pair[1]["title"])
        ],
    }
    entries = {name: library_entry(each) for name, each in job.libraries.items()}
    Branch(entries, {"evaluation": evaluation}, {}, []).save(job.output, job.settings.given)
