"""The job that holds callables to themselves (`campaign/self_checks.py`). It screens and triages in one, since its
records are made of live calls and cannot be stored."""

import logging
from collections import defaultdict

from opjury.campaign import self_checks
from opjury.campaign.jobs.job import Job
from opjury.catalog import named
from opjury.catalog.digests import record_digest
from opjury.checks.mutants.check import with_imports
from opjury.generate.crashes.seeds import Harvest, Target
from opjury.generate.own_reference import root_of
from opjury.matching.binding import Binding
from opjury.matching.recording import reading_records
from opjury.runtime.environments import Environment

_LOG = logging.getLogger(__name__)


def check(job: Job) -> None:
    """Check this job's share of one library's callables. Those with one `root_of` share a document."""
    with job.runner(Environment.for_crash_fuzzing) as runner, job.cached_output() as output:
        tested: dict[str, dict[str, list[Binding]]] = defaultdict(lambda: defaultdict(list))  # by root, then by API
        with reading_records(job.files("record")) as records:
            for operation in (each for each in map(named, records) if each.reference):
                for binding in runner.bindings(operation, runner.validate(operation, records[operation.name]).members):
                    tested[root_of(binding.api.names[0])][binding.api.name].append(binding)
        recorded = {name for apis in tested.values() for each in apis.values() for name in each[0].api.names}
        seeded: dict[str, list[Target]] = defaultdict(list)
        for target in Harvest.load(job.files("seeds")[0]).targets:
            if target.seeds and recorded.isdisjoint(target.names):
                seeded[root_of(target.name)].append(target)
        outdated = []
        for root in job.part.of(sorted({*tested, *seeded}), lambda root: len(seeded[root]) + len(tested[root])):
            records_used = [(api, record_digest(each.operation)) for api, own in tested[root].items() for each in own]
            if not output.reuse(root, (seeded[root], records_used)):
                outdated.append(root)
        if not outdated:
            return
        seeds = (seed for root in outdated for target in seeded[root] for seed in target.seeds)
        context = with_imports(runner.context, job.library, seeds)
        library, worker, checks = context.libraries[job.library], runner.pool[job.library], {}
        for root in outdated:
            _LOG.info(root)
            checks[root] = [self_checks.of_target(each, library, worker) for each in seeded[root]]
            checks[root] += filter(None, (self_checks.of_tested(each, worker) for each in tested[root].values()))
        self_checks.screen(context, library, [each for own in checks.values() for each in own])
        for root, own in checks.items():
            output.put(root, self_checks.conclude(own))
