"""CUDA's logic, on a planted library with two devices. No real GPU is involved."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from planted import ROOT, Project, campaign_config, plant, plant_two_devices, read_lines, snakemake

from opjury.calls import Call, Outcome, Tensor
from opjury.config import LibrarySettings, Limits, load_settings
from opjury.errors import OpjuryError
from opjury.oracles.devices import mismatch
from opjury.releases.verifying import run_cold
from opjury.runtime.client import Worker
from opjury.runtime.commands import python_command
from opjury.runtime.environments import environment_for, plan_environment
from opjury.runtime.gpus import VISIBLE, granted_gpus
from opjury.runtime.installing import resolve
from opjury.runtime.launching import sharing_servers

DEFECTS = '''
def tanh(input):
    result = _real(np.tanh, input)
    return _Tensor(np.where(input.values > 1e3, np.nan, result.values)) if input.device == "cuda" else result

def log(x):
    # On both devices.
    return _Tensor(np.where(np.isnan(x.values), 0, _real(np.log, x).values).astype(x.dtype))

def cumsum(x, axis):
    # It has no GPU kernel.
    return _Tensor(_real(np.cumsum, x, axis=axis).values, "cpu")

def shift(x, by):
    """>>> dual.shift(dual._Tensor(np.arange(6.0)), 1)"""
    return _Tensor(np.roll(x.values, abs(by) if x.device == "cuda" else by))

def noise(x):
    """>>> dual.noise(dual._Tensor(np.arange(6.0)))"""
    return _Tensor(np.random.default_rng().random(x.shape))

def take(x, index):
    """>>> dual.take(dual._Tensor(np.arange(6.0)), 1)"""
    if x.device == "cuda" and type(index) is int and not 0 <= index < x.values.size:
        _state["spoilt"] = True
        what = "an illegal memory access was encountered" if index < 0 else "device-side assert triggered"
        raise RuntimeError(f"CUDA error: {what}")
    return _Tensor(x.values[index])

def _started_after_the_fork():
    return _state["starter"] != _state["importer"]
'''
ONES = Tensor.of(np.ones(3, "float32"))


def on_gpu(folder):
    settings = LibrarySettings(**plant_two_devices(folder, source=DEFECTS))
    return plan_environment("dual", settings, folder, folder, "cuda")


@pytest.fixture(autouse=True)
def forget_gpus():
    granted_gpus.cache_clear()
    yield
    granted_gpus.cache_clear()


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    folder = tmp_path_factory.mktemp("devices")
    libraries = {"dual": plant_two_devices(folder, source=DEFECTS), "able": plant(folder, "able")}
    config = campaign_config(libraries, device="cuda")
    done = snakemake(folder, "differential", "verify", config=config)
    assert done.returncode == 0, done.stdout
    return folder, config, done.stdout


def test_a_defect_of_the_gpu_alone_is_of_kind_device(campaign):
    findings = read_lines(campaign[0] / "results" / "findings.jsonl")
    defects = [(each["apis"], each["kind"]) for each in findings if each["verdict"] != "convention"]
    assert sorted(defects) == [(["dual.log"], "value"), (["dual.tanh"], "device")]
    assert all(each["reproduced"] for each in read_lines(campaign[0] / "results" / "verification.jsonl"))


def test_the_results_say_who_stayed_on_the_cpu(campaign):
    folder, _, output = campaign
    libraries = json.loads((folder / "results" / "summary.json").read_text())["libraries"]
    assert {name: each["device"] for name, each in libraries.items()} == {"dual": "cuda", "able": "cpu"}
    assert "stay on the CPU: able." in output
    (cumsum,) = [each for each in read_lines(folder / "results" / "groups.jsonl") if each["operation"] == "cumsum"]
    assert {api["name"]: "ok" in api["outcomes"] for api in cumsum["apis"]} == {
        "able.cumsum": True,
        "dual.cumsum": False,
    }


def test_findings_are_replayed_on_the_other_device(campaign):
    folder, config, _ = campaign
    done = snakemake(folder, "recheck", config=config | {"device": "cpu", "earlier": "results", "results": "cpu"})
    assert done.returncode == 0, done.stdout
    names = {each["id"]: each["apis"][0] for each in read_lines(folder / "results" / "findings.jsonl")}
    shown = {names[each["id"]]: each["reproduced"] for each in read_lines(folder / "cpu" / "recheck.jsonl")}
    assert (shown["dual.tanh"], shown["dual.log"]) == (False, True)


def test_a_replay_never_overwrites_the_run_that_it_reads(campaign):
    folder, config, _ = campaign
    done = snakemake(folder, "recheck", config=config | {"device": "cpu", "earlier": "results"})
    assert done.returncode != 0
    assert "another folder as `results`" in done.stdout


def test_mutants_are_compared_between_the_devices(tmp_path):
    libraries = {"dual": plant_two_devices(tmp_path, source=DEFECTS)}
    crashes = {"sources": ["examples"], "cases": 300, "apis": ["dual.shift", "dual.noise", "dual.take"]}
    config = campaign_config(libraries, device="cuda", only_operations=[], crashes=crashes)
    done = snakemake(tmp_path, "crashes", "verify", config=config)
    assert done.returncode == 0, done.stdout
    findings = read_lines(tmp_path / "results" / "findings.jsonl")
    assert [(each["apis"], each["kind"], each["verdict"]) for each in findings] == [
        (["dual.take"], "crash", "crash"),
        (["dual.shift"], "device", "disagreement"),
    ]
    assert "illegal memory access" in findings[0]["actual"]
    assert "when `by` is -" in findings[1]["title"]


def test_cuda_starts_after_the_fork_and_a_sticky_error_costs_one_child(tmp_path):
    calls = [
        Call("dual.take", (ONES, 9), {}),
        Call("dual.exp", (ONES,), {}),
        Call("dual._started_after_the_fork", (), {}),
    ]
    with Worker(on_gpu(tmp_path), Limits()) as worker:
        spoiling, later, late = worker.run(calls)
    assert "device-side assert" in spoiling.detail
    assert (later.status, later.device) == ("ok", "cuda")
    assert late.values[0].array()


def test_cuda_without_a_gpu_is_an_error(tmp_path):
    environment = on_gpu(tmp_path)
    (tmp_path / "gpu").unlink()
    with Worker(environment, Limits()) as worker, pytest.raises(OpjuryError, match="found no usable GPU"):
        worker.run([Call("dual.exp", (ONES,), {})])


def test_the_check_for_gpu_machines_can_pass_and_fail(tmp_path):
    def check(source=""):
        adapter = plant_two_devices(tmp_path, source=source)["adapter"]
        command = [sys.executable, "-B", ROOT / "scripts" / "check-cuda", adapter]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TMPDIR": str(tmp_path)})

    # Its sum has no GPU kernel.
    fallback = check("def sum(x, dim=None): return _Tensor(_real(np.sum, x, axis=dim).values, 'cpu')")
    assert fallback.returncode == 1
    assert "each finding's script shows it: yes" in fallback.stdout
    assert re.findall("FAILED.*", fallback.stdout) == ["FAILED, it has no answer for sum"]
    sound = check()
    assert (sound.returncode, sound.stdout.count(": yes")) == (0, 8), sound.stdout
    coarse = check("_Tensor.__matmul__ = lambda a, b: _Tensor(a.values.astype('float16').astype('float32') @ b.values)")
    assert coarse.returncode == 1
    assert "at full precision: FAILED, a relative error" in coarse.stdout


def test_the_doctor_tries_the_configured_device(tmp_path):
    config = campaign_config({"dual": plant_two_devices(tmp_path)}, cache=str(tmp_path))
    (tmp_path / "opjury.yaml").write_text(json.dumps(config))
    opjury = Project(tmp_path, Path(sys.executable).with_name("opjury"))
    assert "runs on cuda" in " ".join(opjury("doctor", "device=cuda").split())
    (tmp_path / "gpu").unlink()
    assert "no usable GPU" in " ".join(opjury("doctor", "device=cuda", status=1).split())


JOB = """
import json, sys
from pathlib import Path
from opjury.config import LibrarySettings, Limits
from opjury.runtime.client import Worker
from opjury.runtime.environments import plan_environment
environment = plan_environment("dual", LibrarySettings(**json.loads(sys.argv[1])), Path("."), Path(sys.argv[2]), "cuda")
with Worker(environment, Limits()) as worker:
    print(worker.run(["import os; raise KeyError(os.environ['CUDA_VISIBLE_DEVICES'])"])[0].detail, flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("granted", [True, False])
def test_jobs_on_one_machine_get_a_card_each_while_there_are_enough(tmp_path, monkeypatch, granted):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU-a; echo GPU-b\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv(VISIBLE, "5,3") if granted else monkeypatch.delenv(VISIBLE, raising=False)
    first, second = ("5", "3") if granted else ("GPU-a", "GPU-b")
    command = [sys.executable, "-c", JOB, json.dumps(plant_two_devices(tmp_path)), tmp_path]
    with sharing_servers(), ExitStack() as stack:

        def start():
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            job = stack.enter_context(subprocess.Popen(command, **pipes))
            return job, job.stdout.readline().split("'")[1]

        jobs, cards = zip(start(), start(), start(), strict=True)
        assert cards == (first, second, first)
        jobs[1].kill()
        jobs[1].wait()
        assert start()[1] == second


@pytest.mark.real
def test_every_library_of_nvidias_wheels_is_found_on_cuda(tmp_path):
    """TensorFlow opens cuSOLVER by its name alone. torch's environment has the same wheel, and is there anyway."""
    torch = environment_for("torch", load_settings(ROOT / "config", {"device": "cuda"}))
    (tmp_path / "script.py").write_text("import ctypes; ctypes.CDLL('libcusolver.so.12')")
    assert run_cold(tmp_path / "script.py", torch, Limits()).status == "ok"
    (tmp_path / "script.py").write_text("import os; assert 'nvidia/cu' not in os.environ.get('LD_LIBRARY_PATH', '')")
    assert run_cold(tmp_path / "script.py", torch.on_cpu(), Limits()).status == "ok"


@pytest.mark.parametrize(
    ("cpu", "gpu", "differ"),
    [
        ([[1.0, 1e-9]], [[1.0 + 1e-6, 3e-9]], False),
        ([[1.0, np.nan]], [[1.0, np.nan]], False),
        ([[1.0, np.nan]], [[1.0, 0.0]], True),
        ([[1.0]], [[-1.0]], True),
        ([[1.0], [2.0]], [[-1.0], [2.0]], False),  # as the vectors of a decomposition may
        ([[1.0]], [[1.0, 1.0]], True),
    ],
)
def test_what_counts_as_a_mismatch(cpu, gpu, differ):
    first, second = (Outcome("ok", tuple(Tensor.of(np.float32(each)) for each in side)) for side in (cpu, gpu))
    assert (mismatch(first, second) is not None) == differ


@pytest.mark.parametrize(("runtime", "flag"), [("docker", '--gpus="device=2,3"'), ("apptainer", "--nv")])
def test_a_container_gets_the_gpu_only_on_cuda(tmp_path, monkeypatch, runtime, flag):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    settings = load_settings(ROOT / "config", {"device": "cuda", "runtime": runtime, "cache": tmp_path})
    torch = environment_for("torch", settings, ROOT / "containers")
    assert flag in python_command(torch, tmp_path, tmp_path / "script.py", {}).words
    assert flag not in python_command(torch.on_cpu(), tmp_path, tmp_path / "script.py", {}).words


@pytest.mark.real
@pytest.mark.parametrize("name", ["torch", "tensorflow", "keras", "jax"])
def test_each_cuda_build_resolves_to_its_pins(name):
    environment = environment_for(name, load_settings(ROOT / "config", {"device": "cuda"}), ROOT / "containers")
    pins = resolve(environment)
    assert set(pins) <= set(environment.requirements)
    assert any(line.startswith("nvidia-cudnn") for line in pins)
