"""The crash branch's share of the results."""

from collections import Counter
from typing import Any

from opjury.campaign.gathering.branch import Branch, library_entry
from opjury.campaign.jobs.job import Job
from opjury.generate.crashes.fuzzing import minimum_for
from opjury.generate.crashes.seeds import Harvest
from opjury.store.archive import read_documents
from opjury.store.triaged import Triaged
from opjury.triage.merging import distinct_crashes


def gather(job: Job) -> None:
    counts = {
        (path.parent.name, api): Counter(each)
        for path in job.files("mutants")
        for _, block in read_documents([path])
        for api, each in block["counts"].items()
    }
    entries, seeded, unseeded = {}, [], []
    for library, harvest in zip(job.libraries.values(), map(Harvest.load, job.files("seeds")), strict=True):
        minimum = minimum_for(bool(library.environment.settings.max_signatures))
        lines = [
            {
                "library": library.name,
                "api": target.name,
                "aliases": target.names[1:],
                "scope": target.scope,
                "sources": target.sources,
                "seeds": len(target.seeds),
                "calls": counts[library.name, target.name].total(),
                "fuzzed": counts[library.name, target.name].total() >= minimum,
            }
            for target in harvest.targets
            if target.seeds
        ]
        fuzzed = sum(bool(line["fuzzed"]) for line in lines)
        entries[library.name] = library_entry(library) | {"seeded_callables": len(lines), "fuzzed_callables": fuzzed}
        seeded += lines
        unseeded += [{"library": library.name, **line} for line in harvest.left_out]
    confirmed, replayed, devices = (
        Triaged.read(job.files(kind)).published for kind in ("crashes", "replay", "devices")
    )
    published = [*distinct_crashes(confirmed), *distinct_crashes(replayed), *devices]
    for _, (*_, answers) in read_documents(job.files("replay")):
        for finding, *_ in published:
            finding.counterparts = finding.counterparts | answers.get(finding.id, {})
    _, dropped, unconfirmed = Triaged.read(job.files("crashes", "replay", "devices"))
    outcomes = sum(counts.values(), Counter())
    summary = {
        "callables": sum(entry["fuzzed_callables"] for entry in entries.values()),
        "mutants": outcomes.total(),
        "outcomes": dict(sorted(outcomes.items())),
        "dropped": dropped,
        "by_rule": dict(sorted(Counter(each.finding.rule or 0 for each in published).items())),
    }
    lists: dict[str, list[Any]] = {"seeded_apis": seeded, "unseeded_apis": unseeded, "unconfirmed": unconfirmed}
    Branch(entries, {"crashes": summary}, lists, published).save(job.output, job.settings.given)
