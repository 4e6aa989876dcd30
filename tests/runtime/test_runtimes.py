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
from namespaces import forbid_network_namespaces
from planted import AS_THE_DRIVER, ROOT, finish, on_cuda, plant_two_devices, read_lines, snakemake, start_snakemake
from processes import child_of, wait_until

from opjury.config import Limits, load_settings
from opjury.errors import OpjuryError
from opjury.releases.verifying import run_cold
from opjury.runtime import commands, docker_engine
from opjury.runtime.building import ensure_built
from opjury.runtime.client import Worker
from opjury.runtime.environments import environment_for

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


def run_campaign(folder, config):
    done = snakemake(folder, "differential", config=CAMPAIGN | config)
    assert done.returncode == 0, done.stdout
    return folder


def findings_in(folder, libraries):
    findings = read_lines(folder / "results" / "findings.jsonl")
    assert set(libraries) <= {each["library"] for each in findings}
    return [each["id"] for each in findings if each["library"] in libraries]


@pytest.fixture(scope="module")
def in_venvs(tmp_path_factory):
    return run_campaign(tmp_path_factory.mktemp("venvs"), {})


def test_containers_give_the_findings_of_venvs(in_container, in_venvs, tmp_path):
    libraries = ["jax", "chainer"] if in_container["runtime"] == "docker" else ["chainer"]  # JAX's image takes a minute
    run_campaign(tmp_path, in_container | {"only_libraries": libraries})
    assert findings_in(tmp_path, libraries) == findings_in(in_venvs, libraries)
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


@pytest.mark.parametrize("in_container", ["apptainer"], indirect=True)
def test_apptainer_runs_off_the_network_without_network_namespaces(chainer, tmp_path, monkeypatch):
    forbid_network_namespaces("apptainer", tmp_path, monkeypatch)
    monkeypatch.setattr(commands, "_apptainer_has_own_network", commands._apptainer_has_own_network.__wrapped__)
    with socket.create_server(("127.0.0.1", 0)) as listener, Worker(chainer, Limits()) as worker:
        connects = f"import socket; socket.create_connection({listener.getsockname()!r}, 1)"
        outcomes = worker.run(["open('here', 'w')", "open('/opt/library/there', 'w')", connects])
    assert [each.status for each in outcomes] == ["ok", "error", "error"]


def test_a_container_has_its_own_network_and_lets_the_driver_name_its_threads(chainer, tmp_path, monkeypatch):
    docker = commands._docker
    monkeypatch.setattr(commands, "_docker", lambda on, scratch: docker(on.on_cpu(), scratch))  # there is no GPU
    script = tmp_path / "script.py"
    script.write_text(f"{AS_THE_DRIVER}assert os.readlink('/proc/self/ns/net') != {os.readlink('/proc/self/ns/net')!r}")
    assert run_cold(script, on_cuda(chainer), Limits())[:3:2] == ("ok", "")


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


@pytest.fixture
def tiny(tmp_path):
    """An image for Docker that is quick to build."""
    in_container = {"runtime": "docker", "base_image": from_testbed("OPJURY_TEST_DOCKER_BASE")}
    libraries = {"tiny": {"package": "six", "version": "1.16.0", "adapter": __file__, "namespaces": ["six"]}}
    settings = load_settings(ROOT / "config", in_container | {"libraries": libraries, "cache": tmp_path})
    docker_engine.user_options.cache_clear()
    yield environment_for("tiny", settings, ROOT / "containers")
    docker_engine.user_options.cache_clear()


@pytest.mark.parametrize("engine", ["rootless", "remapped"])
def test_an_engine_that_maps_users_and_is_chosen_by_a_context_runs_a_script(tiny, engine, tmp_path, monkeypatch):
    host = from_testbed(f"OPJURY_TEST_{engine.upper()}_DOCKER")
    monkeypatch.delenv("DOCKER_HOST")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))
    subprocess.run(["docker", "context", "create", engine, f"--docker=host={host}"], check=True)
    subprocess.run(["docker", "context", "use", engine], check=True)
    if not docker_engine.image_id(tiny.base_image):
        base = from_testbed("OPJURY_TEST_APPTAINER_BASE").removeprefix("docker-archive:")
        subprocess.run(["docker", "load", "--input", base], check=True)
    if engine == "rootless":  # the test bed's belongs to root, the only user whose id is the same inside
        monkeypatch.setattr(os, "getuid", lambda: 1000)
    script = tmp_path / "script.py"
    script.write_text("import six; open('here', 'w')")
    assert run_cold(script, tiny, Limits())[:3:2] == ("ok", "")


def test_an_engine_that_is_down_or_unknown_is_named(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/nothing")
    with pytest.raises(OpjuryError, match="Does `docker info` work"):
        ensure_built(tiny)
    monkeypatch.delenv("DOCKER_HOST")
    monkeypatch.setenv("DOCKER_CONTEXT", "misspelt")
    with pytest.raises(OpjuryError, match="context was not found"):
        ensure_built(tiny)


def test_a_base_without_the_right_python_is_named(tiny):
    recipes = {name: text.replace('"python$(', '"nopython$(') for name, text in tiny.recipes.items()}
    with pytest.raises(OpjuryError, match=r"The base image has no nopython3\.11"):
        ensure_built(tiny.model_copy(update={"recipes": recipes}))


class Cluster:
    """The test bed's SLURM, which has no network and no accounting, and the jobs that were started in `folder`."""

    def __init__(self, folder):
        self.folder, self.through = folder, ("ip", "netns", "exec", from_testbed("OPJURY_TEST_SLURM_NAMESPACE"))

    def __call__(self, *command):
        return subprocess.check_output([*self.through, *command], text=True, cwd="/")

    def jobs(self):
        fields = ("jobid", "state", "restartcnt", "tres-per-job", "comment", "workdir")
        table = self("squeue", "--noheader", "--states=all", "--sort=i", f"--Format={':300|,'.join(fields)}:300")
        rows = [dict(zip(fields, map(str.strip, line.split("|")), strict=True)) for line in table.splitlines()]
        return [row for row in rows if row["workdir"] == str(self.folder)]

    def wait_for_job(self, library, restarts=0):
        """Return the id of a running job of that library."""

        def is_wanted(job):
            return library in job["comment"] and (job["state"], job["restartcnt"]) == ("RUNNING", str(restarts))

        return wait_until(lambda: time.sleep(0.5) or list(filter(is_wanted, self.jobs())))[0]["jobid"]

    def preempt(self):
        self("sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true")


def test_slurm_gives_the_findings_of_venvs_though_a_job_is_requeued_cancelled_and_preempted(in_venvs, tmp_path):
    """The GPU is fake, so a planted library takes it. One campaign serves for all, as jobs are slow to start."""
    cluster, hold = Cluster(tmp_path), tmp_path / "hold"
    source = f"while os.path.exists({str(hold)!r}): time.sleep(0.1)\n"
    source += "def softplus(x): return _real(lambda x: np.logaddexp(0, x), x)"
    libraries = {"dual": plant_two_devices(tmp_path, source=source)}
    config = CAMPAIGN | {"libraries": libraries, "only_libraries": ["chainer", "dual"], "device": "cuda"}
    arguments = ["--profile", ROOT / "profiles" / "slurm", "--jobs", "2"]
    arguments += ["--slurm-init-seconds-before-status-checks", "1", "--seconds-between-status-checks", "1"]
    hold.touch()
    with start_snakemake(tmp_path, "differential", *arguments, config=config, through=cluster.through) as run:
        try:
            first = cluster.wait_for_job("dual")
            cluster.preempt()
            assert cluster.wait_for_job("dual", restarts=1) == first
            cluster("scancel", first)
            second = cluster.wait_for_job("dual")
            cluster("scontrol", "update", f"jobid={second}", "requeue=0")
            cluster.preempt()
            wait_until(lambda: time.sleep(0.5) or cluster.wait_for_job("dual") != second)
            hold.unlink()
            done = finish(run)
        finally:
            run.send_signal(signal.SIGINT)  # which cancels its jobs
    assert done.returncode == 0, done.stdout
    assert findings_in(tmp_path, ["chainer"]) == findings_in(in_venvs, ["chainer"])
    jobs = cluster.jobs()
    (disturbed,) = [job["comment"] for job in jobs if job["jobid"] == first]
    assert [job["state"] for job in jobs if job["comment"] == disturbed] == ["CANCELLED", "PREEMPTED", "COMPLETED"]
    assert not any("environment" in job["comment"] for job in jobs)
    on_gpu = [job["comment"] for job in jobs if "gpu" in job["tres-per-job"]]
    assert {comment.split("_")[1] for comment in on_gpu} == {"search", "sweep", "triage"}
    assert all("dual" in comment for comment in on_gpu if "chainer" in comment)
