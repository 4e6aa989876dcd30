"""Puts together the `programs` target's share of the results, from what the jobs in `jobs/programs.py` wrote."""

from collections import Counter
from typing import Any

from opjury.campaign.gathering.branch import Branch, library_entry
from opjury.campaign.jobs.job import Job
from opjury.store.archive import read_documents
from opjury.store.triaged import Triaged

_JUDGED = ("right", "undecided", "failed")


def _of_library(job: Job, library: str) -> dict[str, Any]:
    """Add up the tallies of one library's blocks, or say why it compiled nothing."""
    blocks = [each for _, each in read_documents(path for path in job.files("programs") if path.parent.name == library)]
    if obstacle := next((each["obstacle"] for each in blocks if "obstacle" in each), ""):
        return {"untested": obstacle}

    def total(name: str) -> dict[str, int]:
        return dict(sorted(sum((Counter(each[name]) for each in blocks), Counter()).items()))

    counts = {name: total(name) for name in ("outcomes", "operations", "refusals", "rejections")}
    return {"statements": sum(each["statements"] for each in blocks), **counts}


def gather(job: Job) -> None:
    by_library = {name: _of_library(job, name) for name in job.libraries}
    published, dropped, unconfirmed = Triaged.read(job.files("shrunk-programs"))
    judged = sum(each.get("outcomes", {}).get(outcome, 0) for each in by_library.values() for outcome in _JUDGED)
    summary = {"programs": {"judged": judged, "libraries": by_library, "dropped": dropped}}
    entries = {name: library_entry(each) for name, each in job.libraries.items()}
    Branch(entries, summary, {"unconfirmed": unconfirmed}, published).save(job.output, job.settings.given)
