"""Jobs that are forked from one import."""

import os
import subprocess
import sys

import psutil
from planted import environment
from processes import reader_of, wait_until

from opjury.campaign.forking import sharing_imports
from opjury.campaign.jobs import start
from opjury.campaign.stages import job_for
from opjury.catalog import named
from opjury.config import Limits, Sweeps, load_settings
from opjury.config.loading import ROOT
from opjury.generate.fixed_cases import SweepPlan
from opjury.generate.sweep import sweep
from opjury.matching.binding import Binding
from opjury.matching.discovery import discover
from opjury.runtime.client import Worker


def test_a_forked_job_fails_with_its_message_and_ends_with_the_process_that_asked_for_it(tmp_path, monkeypatch):
    # So that no library's server is shared, and a worker descends from its job.
    monkeypatch.setattr("opjury.runtime.launching.SHARED_FOLDER", "OPJURY_TEST_SHARED")

    def started(name, source):
        (tmp_path / name).write_text(environment(tmp_path, name, source).model_dump_json())
        words = [job_for("discover", load_settings(ROOT / "config", {})), "discovery.json", name]
        return subprocess.Popen([sys.executable, start.__file__, *words], cwd=tmp_path, stderr=subprocess.PIPE)

    with sharing_imports(fork_jobs=True):
        failing = started("broken", "import no_such_module")
        assert b"Error: broken failed to import" in failing.communicate()[1]
        assert failing.returncode == 1

        mark = tmp_path / "mark"
        mark.touch()
        with started("stuck", f"held = open({str(mark)!r}); time.sleep(600)") as asking:
            worker = wait_until(lambda: reader_of(mark))
            job = next(each for each in worker.parents() if each.name() != "bwrap")
            assert job.pid not in (asking.pid, os.getpid())
            asking.kill()
        assert psutil.wait_procs([job, worker], timeout=60)[1] == []


def test_a_library_that_compiles_gets_fewer_shapes_that_follow_from_values(tmp_path):
    def result_shapes(max_signatures):
        planned = environment(tmp_path, "lib", "def argwhere(x): return np.argwhere(x)")
        planned.settings = planned.settings.model_copy(update={"max_signatures": max_signatures})
        with Worker(planned, Limits()) as worker:
            binding = Binding(named("argwhere"), discover(worker).by_name["lib.argwhere"])
            plan = SweepPlan(binding.operation, 0, Sweeps(signatures=12, min_cases=0))
            outcomes = sweep(plan, [binding], worker, ["contiguous"])["lib.argwhere"].outcomes
        cases = plan.cases(outcomes)
        return {
            (cases[index].structure.signature, each.values[0].shape) for index, each in outcomes.items() if each.values
        }

    capped, free = result_shapes(1000), result_shapes(None)
    assert capped < free
    assert {signature for signature, _ in capped} == {signature for signature, _ in free}
