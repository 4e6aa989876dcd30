"""Puts together the `programs` target's share of the results, from what the jobs in `jobs/programs.py` wrote."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from opjury.campaign.gathering.accounting import cost_lines, reached_lines
from opjury.campaign.gathering.branch import Branch, library_entry
from opjury.campaign.jobs.job import Job
from opjury.store.archive import read_documents
from opjury.store.triaged import Triaged
from opjury.triage.merging import merge_same_ids

_JUDGED = ("right", "undecided", "failed")


def _blocks(files: Iterable[Path]) -> list[Any]:
    return [each for _, each in read_documents(path for path in files if path.name.startswith("programs"))]


def failing_in(files: Iterable[Path]) -> set[str]:
    """Name the programs that failed, with their backend and verdict, in those of the files that hold programs."""
    return {" ".join(map(str, row[:3])) for each in _blocks(files) for row in each.get("candidates", ())}


def _of_library(job: Job, library: str) -> dict[str, Any]:
    """Add up the tallies of one library's blocks, or say why it compiled nothing."""
    blocks = _blocks(job.files_of(library))
    if obstacle := next((each["obstacle"] for each in blocks if "obstacle" in each), ""):
        return {"untested": obstacle}

    def total(name: str) -> dict[str, int]:
        return dict(sorted(sum((Counter(each[name]) for each in blocks), Counter()).items()))

    counts = {name: total(name) for name in ("outcomes", "operations", "refusals", "rejections")}
    return {"statements": sum(each["statements"] for each in blocks), **counts}


def branch_of(job: Job) -> Branch:
    by_library = {name: _of_library(job, name) for name in job.libraries}
    published, dropped, unconfirmed = Triaged.read(job.files("shrunk-programs"))
    judged = sum(each.get("outcomes", {}).get(outcome, 0) for each in by_library.values() for outcome in _JUDGED)
    summary = {"programs": {"judged": judged, "libraries": by_library, "dropped": dropped}}
    entries = {name: library_entry(each) for name, each in job.libraries.items()}
    reached = [
        x for name in job.libraries for x in reached_lines("programs", name, failing=failing_in(job.files_of(name)))
    ]
    lists = {"unconfirmed": unconfirmed, "reached": reached, "costs": cost_lines(job)}
    return Branch(entries, summary, lists, merge_same_ids(published))


def gather(job: Job) -> None:
    branch_of(job).save(job.output, job.settings.given)
