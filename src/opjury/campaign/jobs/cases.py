"""The jobs that screen cases (inputs) of the catalog's operations for failures, and triage those into findings.

A group is the APIs of one operation, and a generic operation is a function that the catalog lacks. `record_digest`
hashes an operation's entry in the catalog, whereas `records` are the outcomes that matching recorded for each API.

`output.reuse(name, sources)` takes a result from an earlier run. So `sources` must hold all that the result depends on
besides code, settings and libraries.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, cast

from opjury.campaign.jobs.job import Job
from opjury.campaign.parts import linked
from opjury.campaign.runner import without_extent
from opjury.catalog import named
from opjury.catalog.digests import record_digest
from opjury.catalog.generic import is_generic
from opjury.checks.cases.check import CaseCheck
from opjury.checks.value.screening import Screen
from opjury.errors import OpjuryError
from opjury.generate.sweep import Swept
from opjury.matching.discovery import library_of
from opjury.matching.recording import reading_records
from opjury.oracles.failures import Bucket
from opjury.runtime.environments import Environment
from opjury.store.archive import digest_of, read_documents, reading
from opjury.store.triaged import Triaged
from opjury.triage.cross_check import CrossCheck, answers_name
from opjury.triage.publish import triage

_LOG = logging.getLogger(__name__)
_COST_OF_A_HANG = 20  # times an ordinary candidate's, for sharing out the work: each try runs to the time limit


def sweep_apis(job: Job) -> None:
    """Run one library's APIs on the fixed cases, and store the outcomes unjudged."""
    with job.runner() as runner, reading_records(job.files("record")) as records, job.cached_output() as output:
        for operation in job.part.of(named(name) for name in records if not is_generic(name)):
            apis = [name for name, each in records[operation.name].items() if each.runs or each.died]
            if apis and not output.reuse(operation.name, (record_digest(operation), apis)):
                _LOG.info(operation.name)
                plan = runner.sweep_plan(operation)
                output.put(operation.name, {"checksum": plan.checksum, "swept": runner.sweep(plan, apis)})


def compare(job: Job) -> None:
    """Judge the swept outcomes of each group, which is the APIs of one operation."""
    with ExitStack() as stack, job.runner() as runner, job.cached_output() as output:
        archives = [stack.enter_context(reading(path)) for path in job.files("sweep")]
        for group in (each for each in job.groups if not is_generic(each.operation)):
            name, own = group.operation, [each for each in archives if group.operation in each]
            if output.reuse(name, (record_digest(named(name)), group.apis, [each.digest(name) for each in own])):
                continue
            _LOG.info(name)
            plan, documents = runner.sweep_plan(named(name)), [each[name] for each in own]
            if {document["checksum"] for document in documents} != {plan.checksum}:
                raise OpjuryError(
                    f"The sweeps of {name} ran on other inputs than this job makes. Use --forcerun sweep."
                )
            rows = {api: row for document in documents for api, row in document["swept"].items()}
            swept = {api: Swept.load(rows[api]) for api in group.apis}
            gaps = {api: each.gaps for api, each in swept.items()}
            output.put(name, runner.compare(plan, swept).dump(job.libraries) | {"gaps": gaps})


def search(job: Job) -> None:
    """Search each group for failures beyond the fixed cases."""
    with job.runner() as runner, reading(job.files("compare")[0]) as compared, job.cached_output() as output:
        for group in job.groups:
            name, operation = group.operation, named(group.operation)
            before: Any = {"gaps": {}, "fingerprints": b""} if is_generic(name) else compared[name]
            if output.reuse(name, (record_digest(operation), group.apis, before["gaps"], before["fingerprints"])):
                continue
            _LOG.info(name)
            if is_generic(name):  # not swept yet: one library's job cannot know that another library has it too
                plan = runner.sweep_plan(operation)
                screen = runner.compare(plan, runner.sweep(plan, group.apis))
            else:
                screen = Screen(runner.bindings(operation, group.apis), job.settings.tolerance)
            runner.search(screen, before["gaps"])
            output.put(name, screen.dump(job.libraries, before["fingerprints"]))


def screen(job: Job) -> None:
    """Screen one library with one check. The reference validates its APIs, so the job waits for no other library."""
    with job.runner() as runner, reading_records(job.files("record")) as records, job.cached_output() as output:
        outdated = {}
        for operation in job.part.of(each for each in map(named, records) if each.reference):
            members = runner.validate(operation, records[operation.name]).members
            if members and not output.reuse(operation.name, (record_digest(operation), members)):
                outdated[operation] = members
        for name, screened in runner.screen(job.check, job.library, outdated).items():
            output.put(name, screened)


def _own_rows(job: Job) -> Iterator[tuple[str, list[Any]]]:
    """List the screening's rows that blame the job's library, or without a library, those that blame none."""
    for path in job.files("compare", "search", "screen"):
        for operation, screened in read_documents([path]):
            for row in screened["candidates"]:
                bucket = Bucket(*row[0])
                blamed = "" if bucket.other else library_of(bucket.api)  # `other` is an API that it only disagrees with
                if job.library == blamed:
                    yield operation, without_extent(row) if path.name.startswith("search") else row


def triage_cases(job: Job) -> None:
    """Reproduce, shrink and publish failures. Those that may be one defect are `alike`, and stay in one job."""
    tested = {group.operation: group.apis for group in job.groups}
    for operation, screened in read_documents(job.files("screen")):
        tested.setdefault(operation, []).extend(screened["tested"])
    with job.runner() as runner, job.cached_output() as output:
        rows = list(_own_rows(job))
        pairs = list(zip(runner.candidates(job.check, rows, tested), rows, strict=True))
        sets = linked(pairs, lambda pair: cast(CaseCheck, pair[0].check).links(pair[0].bucket))
        own = job.part.of(sets, lambda each: sum(_COST_OF_A_HANG if c.bucket.verdict == "hang" else 1 for c, _ in each))
        warmed_up = False
        for number, alike in enumerate(own):
            sources = sorted(digest_of(record_digest(named(name)), tested[name], row) for _, (name, row) in alike)
            if not output.reuse(str(number), sources):
                if not warmed_up:
                    first_candidate, _ = alike[0]
                    cast(CaseCheck, first_candidate.check).warm_up()
                warmed_up = True
                output.put(str(number), triage(candidate for candidate, _ in alike).dump())


def answer(job: Job) -> None:
    """Ask every library about each finding's input."""
    published = Triaged.read(job.files("triage")).published
    members = {each.operation: each.members for each in job.groups}
    with job.runner(Environment.on_cpu) as runner, job.cached_output() as output:
        cross_check = CrossCheck(job.libraries, job.groups, runner.pool)
        for each in job.part.of_linked(published, lambda each: [each.finding.operation]):
            finding = each.finding
            sources = (record_digest(named(finding.operation)), members.get(finding.operation), each.dump())
            if not output.reuse(answers_name(finding), sources):
                _LOG.info("%s: %s", finding.operation, finding.id)
                output.put(answers_name(finding), cross_check.dump(each))
