"""The jobs of the `evaluate` target."""

from opjury.campaign.experiments.running import Experiments, traced
from opjury.campaign.jobs.job import Job
from opjury.catalog import select
from opjury.store.archive import writing


def experiment(job: Job) -> None:
    """Run the experiments on this job's operations. Those with one root may share a finding, so they stay together."""
    own = job.part.of_linked(select(job.settings.only_operations), lambda each: [each.root])
    with job.runner() as runner, job.runner(traced) as tracing, writing(job.output) as archive:
        archive["experiments"] = Experiments(runner, job.groups, own).run(tracing.pool)


def count_lines(job: Job) -> None:
    """Count one library's lines, against which the experiments' line coverage is measured."""
    with job.runner(lambda each: traced(each.on_cpu())) as runner, writing(job.output) as archive:
        archive[job.library] = runner.pool[job.library].ask("count_lines")
