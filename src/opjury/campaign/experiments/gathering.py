"""Adds up what the jobs of the `evaluate` target counted, for every arm (variant of the method), oracle and seed."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from opjury.campaign.experiments.design import ARMS, ORACLES, OURS, Arm
from opjury.campaign.gathering.branch import Branch, library_entry
from opjury.campaign.jobs.job import Job
from opjury.store.archive import read_documents

_COUNTS = ["flagged_inputs", "flagged_groups", "candidates", "real_candidates"]


def _lines_run(stored: Iterable[Mapping[str, bytes]], library: str) -> int:
    """Count the distinct lines of a library that any of the jobs ran."""
    return len(np.unique(np.frombuffer(b"".join(each.get(library, b"") for each in stored), "int64")))


def _arm(arm: Arm, runs: pd.DataFrame, found: pd.Series, lines: Mapping[str, Any], cases: int) -> dict[str, Any]:
    """Sum one arm's `runs` over the jobs, with a value for each seed. `found` has the sets of finding ids."""
    sums = runs.groupby(["oracle", "seed"])[["groups", "inputs", *_COUNTS]].sum()
    traced = [list(each) for _, each in runs[runs.oracle == OURS].groupby("seed").lines if any(each)]
    return {
        "name": arm.name,
        "cases": int(cases * arm.budget),
        "groups": sums.groups.tolist()[0],
        "inputs": sums.inputs[OURS].tolist(),
        "oracles": {
            oracle: sums.loc[oracle, _COUNTS].to_dict("list") | {"findings": found[oracle].map(len).tolist()}
            for oracle in ORACLES
        },
        # A library that is in no group has only been imported.
        "lines_run": {
            name: [max(_lines_run(seed, name), each["imported"]) for seed in traced]
            for name, each in lines.items()
            if traced
        },
    }


def gather(job: Job) -> None:
    """Sum the experiments' counts for each arm and random seed, and save them as a `Branch` for the report."""
    parts = [document for _, document in read_documents(job.files("experiments"))]
    lines, cases = dict(read_documents(job.files("lines"))), job.settings.evaluation.cases
    rows = (
        run | {"oracle": name, **each}
        for part in parts
        for run in part["runs"]
        for name, each in run["oracles"].items()
    )
    runs = pd.DataFrame(rows)
    found = runs.groupby(["arm", "oracle", "seed"]).findings.sum().map(set)
    findings = {key: each for part in parts for key, each in part["findings"].items()}
    evaluation = {
        "seeds": sorted(runs.seed.unique().tolist()),
        "arms": [_arm(arm, runs[runs.arm == arm.name], found[arm.name], lines, cases) for arm in ARMS],
        "lines": lines,
        "findings": [
            {"id": key, **each, "seeds_by_arm": [sum(key in ids for ids in found[arm.name][OURS]) for arm in ARMS]}
            for key, each in sorted(findings.items(), key=lambda pair: pair[1]["title"])
        ],
    }
    entries = {name: library_entry(each) for name, each in job.libraries.items()}
    Branch(entries, {"evaluation": evaluation}, {}, []).save(job.output, job.settings.given)
