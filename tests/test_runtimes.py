"""Real Docker, Apptainer and SLURM. `scripts/testbed run scripts/test` provides them."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest
from planted import ROOT, plant_two_devices, read_lines, snakemake
from processes import child_of

from opjury.config import Limits, load_settings
from opjury.errors import OpjuryError
from opjury.runtime.building import ensure_built
from opjury.runtime.client import Worker
from opjury.runtime.environments import environment_for
from opjury.triage.verifying import run_cold

pytestmark = pytest.mark.real
CAMPAIGN = {
    "only_libraries": ["jax", "chainer"],
    "only_operations": ["toeplitz", "softplus"],
    "modes": ["value"],
    "sweeps": {"signatures": 6, "values": 512, "min_cases": 0},
    "search": {"cases": 16},
}
JOB_THAT_WAITS = """
import sys
from opjury.config import Limits
from opjury.runtime.client import Worker
from opjury.runtime.environments import Environment
worker = Worker(Environment.model_validate_json(sys.argv[1]), Limits())
worker.run([f"import subprocess; subprocess.Popen(['sleep', '{sys.argv[2]}'], start_new_session=True)"])
print(flush=True)
worker.run(["while True: pass"], seconds=600)
"""


def from_testbed(variable):
    return os.environ.get(variable) or pytest.skip(f"{variable} is not set: run under `scripts/testbed run`")


@pytest.fixture(params=["docker", "apptainer"])
def in_container(request):
    return {"runtime": request.param, "base_image": from_testbed(f"OPJURY_TEST_{request.param.upper()}_BASE")}


@pytest.fixture
def chainer(in_container):
    environment = environment_for("chainer", load_settings(ROOT / "config", in_container), ROOT / "containers")
    ensure_built(environment)
    return environment


def finding_ids(folder, *arguments, config=None, **options):
    done = snakemake(folder, "differential", *arguments, config=CAMPAIGN | (config or {}), **options)
    assert done.returncode == 0, done.stdout
    return [each["id"] for each in read_lines(folder / "results" / "findings.jsonl") if each["library"] != "dual"]


@pytest.fixture(scope="module")
def in_venvs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venvs")
    found = finding_ids(folder)
    assert {"jax", "chainer"} <= {each["library"] for each in read_lines(folder / "results" / "findings.jsonl")}
    return found


def test_containers_give_the_findings_of_venvs(in_container, in_venvs, tmp_path):
    assert finding_ids(tmp_path, config=in_container) == in_venvs
    for library in json.loads((tmp_path / "results" / "summary.json").read_text())["libraries"].values():
        assert library["runtime"] == in_container["runtime"]
        assert re.fullmatch(r"sha256:[0-9a-f]{64}", library["image_digest"])


def test_a_container_has_no_network_and_writes_only_to_its_scratch_folder(chainer, tmp_path):
    (tmp_path / "private").touch()
    with socket.create_server(("127.0.0.1", 0)) as listener, Worker(chainer, Limits()) as worker:
        scripts = [
            "open('here', 'w')",
            "open('/opt/library/there', 'w')",
            f"open({str(tmp_path / 'private')!r})",
            f"import socket; socket.create_connection({listener.getsockname()!r}, 1)",
            "import os; os.abort()",
        ]
        outcomes = worker.run(scripts)
    assert [each.status for each in outcomes] == ["ok", "error", "error", "error", "crash"]
    assert "Read-only file system" in outcomes[1].detail
    assert outcomes[4].detail == "SIGABRT"


def test_a_cold_script_in_a_container_has_its_limit_and_its_signal(chainer, tmp_path):
    script = tmp_path / 'a, "b".py'
    script.write_text("import os\ntry:\n    bytearray(3 << 30)\nexcept MemoryError:\n    os.abort()")
    assert run_cold(script, chainer, Limits(memory_gib=2))[:3:2] == ("crash", "SIGABRT")


def test_no_container_outlives_a_killed_job(chainer):
    mark = f"600.{os.getpid()}"

    def sleepers():
        return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", mark]]

    command = [sys.executable, "-c", JOB_THAT_WAITS, chainer.model_dump_json(), mark]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as job:
        job.stdout.readline()
        time.sleep(1)
        inside = sleepers()
        os.killpg(job.pid, signal.SIGKILL)  # the engine's client too, as a scheduler does
    assert inside
    assert psutil.wait_procs(inside, timeout=60)[1] == []


def test_a_frozen_server_in_a_container_is_replaced(chainer):
    with Worker(chainer, Limits()) as worker:
        child = child_of(worker)
        inside = [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == child.cwd()]
        server = child.parent()
        server.suspend()
        assert worker.run(["pass"])[0].status == "ok"
    assert psutil.wait_procs(inside, timeout=60)[1] == []


def test_a_base_without_the_right_python_is_named(tmp_path):
    in_container = {"runtime": "docker", "base_image": from_testbed("OPJURY_TEST_DOCKER_BASE")}
    libraries = {"chainer": {"python_version": "3.11", "package": "six", "version": "1.16.0", "requires": []}}
    settings = load_settings(ROOT / "config", in_container | {"libraries": libraries, "cache": tmp_path})
    environment = environment_for("chainer", settings, ROOT / "containers")
    recipes = {name: text.replace('"python$(', '"nopython$(') for name, text in environment.recipes.items()}
    with pytest.raises(OpjuryError, match=r"The base image has no nopython3\.11"):
        ensure_built(environment.model_copy(update={"recipes": recipes}))


@pytest.fixture
def on_slurm():
    """The cluster has no network, and no accounting."""
    through = ("ip", "netns", "exec", from_testbed("OPJURY_TEST_SLURM_NAMESPACE"))
    arguments = ["--profile", ROOT / "profiles" / "slurm", "--slurm-status-command", "squeue"]
    arguments += ["--slurm-init-seconds-before-status-checks", "1", "--seconds-between-status-checks", "1"]
    return through, arguments


def submitted(through, folder):
    """The rule and the generic resources of each job that ran in `folder`."""
    command = [*through, "squeue", "--noheader", "--states=all", "--Format=workdir:300|,comment:300|,tres-per-job"]
    rows = [map(str.strip, line.split("|")) for line in subprocess.check_output(command, text=True).splitlines()]
    return [(comment, gres) for workdir, comment, gres in rows if workdir == str(folder)]


def test_slurm_gives_the_findings_of_venvs_and_only_fuzzing_asks_for_a_gpu(on_slurm, in_venvs, tmp_path):
    """The GPU is fake, so a planted library takes it. One campaign serves both, as jobs are slow to start."""
    through, arguments = on_slurm
    softplus = "def softplus(x): return _real(lambda x: np.logaddexp(0, x), x)"
    libraries = {"dual": plant_two_devices(tmp_path, source=softplus), "jax": {"cuda": None}}
    config = {"libraries": libraries, "only_libraries": [*CAMPAIGN["only_libraries"], "dual"], "device": "cuda"}
    assert finding_ids(tmp_path, *arguments, config=config, through=through) == in_venvs
    jobs = submitted(through, tmp_path)
    assert len(jobs) > 15
    assert not any("environment" in comment for comment, _ in jobs)
    assert sorted(comment for comment, gres in jobs if "gpu" in gres) == [
        "rule_search_wildcards_chainer+dual+jax-0",
        "rule_sweep_wildcards_dual_0",
        "rule_triage_wildcards_disagreements",
        "rule_triage_wildcards_dual",
    ]
