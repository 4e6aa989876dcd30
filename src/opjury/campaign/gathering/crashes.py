"""Puts together the `crashes` target's share of the results, from what the jobs in `jobs/mutants.py` wrote.

A seed is a valid call, and a mutant is a seed with hostile arguments. A `Target` is a callable with its seeds.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from opjury.campaign.gathering.accounting import cost_lines, reached_lines
from opjury.campaign.gathering.branch import Branch, library_entry, seeded_modules
from opjury.campaign.jobs.job import Job
from opjury.generate.crashes.fuzzing import minimum_for
from opjury.generate.crashes.seeds import Harvest, Target, load_crashing_calls
from opjury.matching.discovery import Discovery
from opjury.store.archive import read_documents
from opjury.store.triaged import Triaged
from opjury.triage.merging import distinct_crashes


def _mutants(job: Job) -> pd.DataFrame:
    """Tabulate how many mutants of each callable ended with each status."""
    rows = [
        (path.parent.name, api, status, calls)  # the folder is named for the library
        for path in job.files("mutants")
        for _, block in read_documents([path])
        for api, counts in block["counts"].items()
        for status, calls in counts.items()
    ]
    return pd.DataFrame(rows, columns=["library", "api", "status", "calls"])


def _seeded_line(library: Discovery, target: Target, calls: int) -> dict[str, Any]:
    """Make a callable's line of seeded_apis.jsonl. It counts as fuzzed if it ran enough mutants, which are `calls`."""
    return {
        "library": library.name,
        "api": target.name,
        "aliases": target.names[1:],
        "scope": target.scope,
        "sources": target.sources,
        "seeds": len(target.seeds),
        "calls": calls,
        "fuzzed": calls >= minimum_for(bool(library.environment.settings.max_signatures)),
    }


def failing_in(files: Iterable[Path]) -> set[str]:
    """Name the callables whose mutants died, in those of the files that hold mutants."""
    blocks = read_documents(each for each in files if each.name.startswith("mutants"))
    return {each.call.api for _, block in blocks for each in load_crashing_calls(block["crashes"])}


def branch_of(job: Job) -> Branch:
    """Count each library's seeds and mutants, and merge the findings."""
    mutants, entries, seeded, unseeded, reached = _mutants(job), {}, [], [], []
    calls = mutants.groupby(["library", "api"]).calls.sum().to_dict()
    for library, harvest in zip(job.libraries.values(), map(Harvest.load, job.files("seeds")), strict=True):
        lines = [
            _seeded_line(library, each, calls.get((library.name, each.name), 0))
            for each in harvest.targets
            if each.seeds
        ]
        fuzzed = sum(line["fuzzed"] for line in lines)
        counts = {"seeded_callables": len(lines), "fuzzed_callables": fuzzed}
        entries[library.name] = library_entry(library) | seeded_modules(library) | counts
        seeded += lines
        died = failing_in(job.files_of(library.name)) | {each.call.api for each in harvest.crashing_calls}
        reached += reached_lines("crashes", library.name, failing=died)
        unseeded += [{"library": library.name, **line} for line in harvest.left_out]
    confirmed, replayed, devices = (
        Triaged.read(job.files(kind)).published for kind in ("crashes", "replay", "devices")
    )
    published = [*distinct_crashes(confirmed), *distinct_crashes(replayed), *devices]
    # A finding's counterparts are other libraries' APIs for its operation, each with what it did on the same input.
    for _, stored in read_documents(job.files("replay")):
        for finding, *_ in published:
            finding.counterparts = finding.counterparts | stored["counterparts"].get(finding.id, {})
    # `dropped` counts the failures that became no finding. `unconfirmed` lists those of them that may still be real.
    _, dropped, unconfirmed = Triaged.read(job.files("crashes", "replay", "devices"))
    summary = {
        "callables": sum(line["fuzzed"] for line in seeded),
        "mutants": int(mutants.calls.sum()),
        "outcomes": mutants.groupby("status").calls.sum().to_dict(),
        "dropped": dropped,
        # By the number of the mutation rule (`generate/crashes/rules.py`) that made the input. 0 stands for no rule.
        "by_rule": pd.Series([each.finding.rule or 0 for each in published]).value_counts().sort_index().to_dict(),
    }
    lists = {"seeded_apis": seeded, "unseeded_apis": unseeded, "unconfirmed": unconfirmed}
    return Branch(entries, {"crashes": summary}, lists | {"reached": reached, "costs": cost_lines(job)}, published)


def gather(job: Job) -> None:
    branch_of(job).save(job.output, job.settings.given)
