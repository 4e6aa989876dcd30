"""Keeps Snakemake's SLURM plugin from waiting for ever on a job that has ended.

Release 2.8.0 does so on `PREEMPTED`, on sacct's `CANCELLED by UID`, on a job that SLURM has purged, and on all jobs
once a query has failed five times. It also takes sacct's word for a failure while SLURM is requeueing the job. So the
plugin gets its states from here. SLURM's controller is asked first, since only it knows whether a job may still run.
"""

from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import snakemake_executor_plugin_slurm as plugin
from snakemake_executor_plugin_slurm.job_status_query import query_job_status, query_job_status_squeue

_NO_RECORD = "SLURM has no record of it"
_check_active_jobs = plugin.Executor.check_active_jobs


async def _states(executor: Any, ids: list[str], command: str, logger: Any) -> tuple[dict[str, str], float]:
    """Return the jobs' states and the query's seconds. `command` is the plugin's own query, usually of sacct."""
    squeue = f"{query_job_status_squeue(executor.run_uuid)} --all --array"
    if executor._submitted_job_clusters:
        squeue += " --clusters=all"
    queued, seconds = await query_job_status(squeue, logger)
    if queued is None:
        logger.warning("SLURM's controller does not answer squeue. It will be asked again.")
        return {}, 0.0
    states = {job: queued[job] for job in ids if job in queued}
    if purged := [job for job in ids if job not in queued]:
        recorded = (await query_job_status(command, logger))[0] or {}
        states |= {job: recorded.get(job, _NO_RECORD) for job in purged}
    # The plugin expects SLURM to requeue these. If it had, they would be COMPLETING or PENDING.
    stranded = ("PREEMPTED", "NODE_FAIL") if executor.workflow.executor_settings.requeue else ("PREEMPTED",)
    for job, state in states.items():
        if state in (*stranded, _NO_RECORD) or state.startswith("CANCELLED by"):
            logger.warning(f"SLURM job {job} has ended ({state}), and counts as failed.")
            states[job] = "FAILED"
    return states, seconds


async def _check_jobs(executor: Any, jobs: list[Any]) -> AsyncIterator[Any]:
    plugin.query_job_status = partial(_states, executor, [job.external_jobid for job in jobs])
    async for job in _check_active_jobs(executor, jobs):
        yield job
    # The plugin would slow down to one check in three minutes.
    executor.next_seconds_between_status_checks = executor.workflow.executor_settings.init_seconds_before_status_checks


def notice_ended_jobs() -> None:
    """Make the plugin fail, and so retry, every job that has ended without success."""
    plugin.Executor.check_active_jobs = _check_jobs
