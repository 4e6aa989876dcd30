"""The job of the `stateful` target. A record is screened and triaged in one go, since its inputs are few."""

from functools import cache

from opjury.campaign.jobs.job import Job
from opjury.campaign.stateful import StatefulRunner
from opjury.catalog.stateful import members_of, select_stateful
from opjury.store.triaged import Triaged


def test_records(job: Job) -> None:
    """Test this job's share of one library's records. The first job also lists what no record has."""
    library, only = job.libraries[job.library], job.settings.only_operations
    module = library.environment.module
    records = [each for each in select_stateful(only) if members_of(each, module)]
    with job.runner() as runner, job.cached_output() as output:
        tester = cache(lambda: StatefulRunner(runner.context, library))
        for record in job.part.of(records, lambda each: len(members_of(each, module))):
            if not output.reuse(record.name, (record.name, job.catalog)):
                output.put(record.name, tester().test(record))
        if job.part.number == 1 and not only and not output.reuse("unrecorded", job.catalog):
            output.put("unrecorded", {"lines": list(tester().unrecorded()), **Triaged([], {}, []).dump()})
