"""Says what a target's jobs have covered and cost: its lines of reached.jsonl and costs.jsonl."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from more_itertools import map_reduce

from opjury.campaign.jobs.job import Job
from opjury.store.archive import reading
from opjury.store.reached import EVERYTHING, Reached

# How the names of the files that hold findings start.
TRIAGED = ("triage", "self-check", "crashes", "replay", "devices", "shrunk-programs", "stateful")
# The kind of work that a job's file belongs to, by how its name starts. Any other is named for its check.
_WORK = {
    "record": "matching",
    "sweep|compare|search|triage-value|triage-agreement": "value",
    "answers": "answers",
    "triage-all": "differential",
    "self-check": "self-check",
    "seeds": "seeds",
    "mutants|crashes|replay|devices": "crashes",
    "programs|shrunk-programs": "programs",
    "stateful": "stateful",
}


def _work_of(path: Path) -> str:
    return next((work for start, work in _WORK.items() if re.match(start, path.name)), "") or path.stem.split("-")[1]


def cost_lines(job: Job) -> list[dict[str, Any]]:
    """Add up the CPU time and the findings of the job's input files, for each kind of work and library. The library is
    empty for work that all share."""

    def place(path: Path) -> tuple[str, str]:
        return _work_of(path), path.parent.name if path.parent.name in job.libraries else ""

    lines = []
    for (work, library), paths in sorted(
        map_reduce({each for each in job.inputs if each.suffix == ".h5"}, place).items()
    ):
        seconds, ids = 0.0, set()
        for path in paths:
            with reading(path) as archive:
                seconds += archive.seconds
                if path.name.startswith(TRIAGED):
                    ids |= {finding["id"] for name in archive for finding, *_ in archive[name]["published"]}
        lines.append({"work": work, "library": library, "seconds": round(seconds, 1), "findings": sorted(ids)})
    return [each for each in lines if each["seconds"] or each["findings"]]


def reached_lines(target: str, library: str, names: Collection[str] = (), failing: Iterable[str] = ()) -> list[Any]:
    """Say that a run has tested these units of a target, or without `names`, all of them."""
    lines = (
        Reached(target=target, library=library, name=name, failing=sorted(failing)) for name in names or [EVERYTHING]
    )
    return [each.model_dump() for each in lines]
