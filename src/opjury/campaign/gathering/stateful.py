"""Puts together the `stateful` target's share of the results, from what the jobs in `jobs/stateful.py` wrote."""

from collections import Counter
from typing import Any

from opjury.campaign.gathering.accounting import cost_lines, reached_lines
from opjury.campaign.gathering.branch import Branch, library_entry
from opjury.campaign.jobs.job import Job
from opjury.catalog.stateful import select_stateful
from opjury.catalog.stateful.scope import NAMESPACES
from opjury.store.archive import read_documents
from opjury.store.triaged import Triaged
from opjury.triage.merging import merge_same_ids


def _of_library(lines: list[dict[str, Any]]) -> dict[str, Any]:
    """Count one library's APIs. One that has several lines counts once."""
    tested = {line["api"]: line["family"] for line in lines if "untested" not in line}
    outcomes = sum((Counter(line.get("outcomes", {})) for line in lines), Counter[str]())
    return {
        "apis": dict(sorted(Counter(tested.values()).items())),
        "untested": len({line["api"] for line in lines} - tested.keys()),
        "outcomes": dict(sorted(outcomes.items())),
    }


def branch_of(job: Job) -> Branch:
    files = job.files("stateful")
    lines = [line for _, document in read_documents(files) for line in document["lines"]]
    lines.sort(key=lambda line: (line["library"], line["api"], line.get("operation", "")))
    published, dropped, unconfirmed = Triaged.read(files)
    published = merge_same_ids(published)
    by_library = {name: _of_library([line for line in lines if line["library"] == name]) for name in job.libraries}
    apis = sum(sum(each["apis"].values()) for each in by_library.values())
    draws = [{"id": each.finding.id, **each.notes["histogram"]} for each in published if "histogram" in each.notes]
    summary = {"stateful": {"apis": apis, "libraries": by_library, "dropped": dropped}}
    entries = {
        name: library_entry(each) | {"stateful_modules": list(NAMESPACES.get(each.environment.module, ()))}
        for name, each in job.libraries.items()
    }
    only = job.settings.only_operations
    names = [each.name for each in select_stateful(only)] if only else []
    reached = [line for library in job.libraries for line in reached_lines("stateful", library, names)]
    lists = {
        "stateful": lines,
        "draws": draws,
        "unconfirmed": unconfirmed,
        "reached": reached,
        "costs": cost_lines(job),
    }
    return Branch(entries, summary, lists, published)


def gather(job: Job) -> None:
    branch_of(job).save(job.output, job.settings.given)
