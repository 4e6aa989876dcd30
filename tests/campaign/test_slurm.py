"""The real plugin's status check, with answers that the test bed's SLURM, which has no accounting, cannot give."""

import asyncio
import os
from unittest.mock import MagicMock

import pytest
import snakemake_executor_plugin_slurm as plugin
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo

from opjury.campaign.slurm import notice_ended_jobs

DOWN, NO_ROW = "exit 1", "true"


def state(name):
    return f"echo '7|{name}'"


@pytest.fixture
def executor(monkeypatch):
    monkeypatch.setattr(plugin.Executor, "check_active_jobs", plugin.Executor.check_active_jobs)
    monkeypatch.setattr(plugin, "query_job_status", plugin.query_job_status)
    notice_ended_jobs()
    executor = MagicMock(run_uuid="run", next_seconds_between_status_checks=170, _submitted_job_clusters=set())
    executor.configure_mock(_status_query_calls=0, _status_query_min_seconds=0, _status_query_max_seconds=0)
    executor._status_query_total_seconds = 0
    executor.get_status_command.return_value = "sacct"
    executor.workflow.executor_settings = plugin.ExecutorSettings(keep_successful_logs=True)
    return executor


@pytest.mark.parametrize(
    ("squeue", "sacct", "expected"),
    [
        (state("PREEMPTED"), state("PREEMPTED"), "failed"),
        (state("CANCELLED"), state("CANCELLED by 1000"), "failed"),
        (NO_ROW, state("CANCELLED by 1000"), "failed"),
        (NO_ROW, state("PREEMPTED"), "failed"),
        (NO_ROW, NO_ROW, "failed"),
        (NO_ROW, DOWN, "failed"),
        (NO_ROW, state("COMPLETED"), "done"),
        (state("COMPLETED"), DOWN, "done"),
        # These may still write their files, so a second job must not start.
        (state("PENDING"), state("PREEMPTED"), "awaited"),
        (state("PENDING"), state("NODE_FAIL"), "awaited"),
        (state("COMPLETING"), state("CANCELLED by 1000"), "awaited"),
        (state("SUSPENDED"), NO_ROW, "awaited"),
        (NO_ROW, state("RUNNING"), "awaited"),
        (DOWN, DOWN, "awaited"),
    ],
)
def test_a_job_is_awaited_only_while_it_may_still_run(executor, tmp_path, monkeypatch, squeue, sacct, expected):
    for name, body in {"squeue": squeue, "sacct": sacct, "scontrol": DOWN}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    async def check():
        jobs = [SubmittedJobInfo(MagicMock(), external_jobid="7", aux={})]
        return [job async for job in plugin.Executor.check_active_jobs(executor, jobs)]

    awaited = asyncio.run(check())
    seen = {"awaited": awaited, "failed": executor.report_job_error.called, "done": executor.report_job_success.called}
    assert [name for name in seen if seen[name]] == [expected]
    assert executor.next_seconds_between_status_checks == 40
