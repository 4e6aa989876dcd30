"""Small libraries with planted defects, and campaigns on them through the real Snakemake."""

import json
import os
import re
import subprocess
import sys
import textwrap
import zipfile
from contextlib import contextmanager
from pathlib import Path

import yaml

from opjury.config import LibrarySettings
from opjury.runtime.environments import plan_environment

ROOT = Path(__file__).parents[1]

CLEAN = """
import ctypes, os, signal, sys, time
import numpy as np

__version__ = "1.0"


def _real(function, x, **settings):
    if x.dtype.kind != "f":
        raise TypeError("only floats are supported")
    return np.asarray(function(x.astype("longdouble"), **settings)).astype(x.dtype)


def exp(x):
    return _real(np.exp, x)


def log(x):
    return _real(np.log, x)


def tanh(input):
    return _real(np.tanh, input)


def sum(x, dim=None, keepdim=False, name=None):
    return _real(np.sum, x, axis=dim, keepdims=keepdim)


def cumsum(x, axis):
    return _real(np.cumsum, x, axis=axis)
"""
OPERATIONS = ["exp", "log", "tanh", "sum", "cumsum"]

ADAPTER = """
from opjury.calls.printing import Dialect

DIALECT = Dialect(
    prelude=("import sys; sys.path.insert(0, {folder!r})", "import {name}"),
    tensor="{{0}}",
    dtype='"{{0}}"',
    to_bfloat16='{{0}}.astype("no bfloat16 here")',
    to_float32='{{0}}.astype("float32")',
    to_numpy="np.asarray({{0}})",
    swap_axes="{{0}}.swapaxes(-1, -2)",
)
"""

TWO_DEVICES = """
_state = {"device": "cpu", "importer": os.getpid(), "spoilt": False}


class _Tensor:
    def __init__(self, values, device=None):
        if _state["spoilt"]:
            raise RuntimeError("CUDA error: an earlier error is still there")
        self.values, self.device = np.asarray(values), device or _state["device"]
        self.dtype, self.shape = self.values.dtype, self.values.shape

    def __add__(self, other):
        return _Tensor(self.values + other.values)

    def __matmul__(self, other):
        return _Tensor(self.values @ other.values)


def _use_gpu():
    if os.environ.get("CUDA_VISIBLE_DEVICES") != "" and os.path.exists(os.path.dirname(__file__) + "/gpu"):
        _state.update(device="cuda", starter=os.getpid())


_on_arrays = _real


def _real(function, x, **settings):
    return _Tensor(_on_arrays(function, x.values, **settings))
"""
TWO_DEVICE_ADAPTER = """
DIALECT = DIALECT._replace(
    tensor="{name}._Tensor({{0}})",
    to_bfloat16='{{0}}.values.astype("no bfloat16 here")',
    to_numpy="{{0}}.values",
    swap_axes="",
    cuda=("{name}._use_gpu()",),
)

def device_of(tensor):
    return tensor.device

def is_readable(tensor):
    return hasattr(tensor, "values")
"""


# For `through`. Planted libraries have too little work to be split, however many cores there are.
IN_THREE_PARTS = (
    sys.executable,
    "-c",
    "import sys, snakemake.cli, opjury.campaign.split as split; "
    "split.Split.count_for = lambda self, work: min(3, work.pieces); "
    "del sys.argv[:3]; snakemake.cli.main()",
)


def plant(folder, name, source=""):
    """Write a library that is clean but for the definitions in `source`. Returns its config entry."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.py").write_text(CLEAN + textwrap.dedent(source))
    adapter = folder / f"{name}_adapter.py"
    if not adapter.exists():
        adapter.write_text(ADAPTER.format(folder=str(folder), name=name))
    return {"python": sys.executable, "adapter": str(adapter), "namespaces": [name]}


@contextmanager
def restoring(*files):
    """Afterwards they are as they were, down to their times, so that no run takes the library for rebuilt."""
    before = [(file, file.read_bytes(), file.stat()) for file in files]
    try:
        yield
    finally:
        for file, content, status in before:
            file.write_bytes(content)
            os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def plant_two_devices(folder, name="dual", source=""):
    """A library whose tensors are on the CPU or on a make-believe GPU, which is there while the file `gpu` is."""
    entry = plant(folder, name, TWO_DEVICES + textwrap.dedent(source))
    Path(entry["adapter"]).write_text((ADAPTER + TWO_DEVICE_ADAPTER).format(folder=str(folder), name=name))
    (folder / "gpu").touch()
    return entry | {"cuda": {}}


def build_wheel(folder, version, source, files=()):
    """With no `source`, it needs a package that does not exist."""
    name, needs = f"demo_opjury_test-{version}", "Requires-Dist: demo-opjury-test-missing\n" * (source is None)
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("demo.py", CLEAN + (source or ""))
        for path in files:
            wheel.writestr(path, files[path])
        metadata = f"Metadata-Version: 2.1\nName: demo-opjury-test\nVersion: {version}\n{needs}"
        wheel.writestr(f"{name}.dist-info/METADATA", metadata)
        wheel.writestr(f"{name}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{name}.dist-info/RECORD", "")
    return Path(wheel.filename)


def environment(folder, name, source=""):
    return plan_environment(name, LibrarySettings(**plant(folder, name, source)), folder, folder)


def start_snakemake(folder, *arguments, config=None, cores=2, through=(), root=ROOT, **options):
    """The workflow, with `folder` as its working directory. `through` is a command that goes before it."""
    command = [*through, sys.executable, "-m", "snakemake", "--snakefile", root / "Snakefile"]
    command += ["--cores", str(cores), *arguments]
    if config is not None:
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        command += ["--configfile", "config.yaml"]
    variables = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    return subprocess.Popen(
        command, cwd=folder, env=variables, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
    )


def finish(process):
    output = process.communicate()[0]
    return subprocess.CompletedProcess(process.args, process.returncode, output)


def snakemake(folder, *arguments, **options):
    return finish(start_snakemake(folder, *arguments, **options))


def campaign_config(libraries, **settings):
    return {
        "libraries": libraries,
        "only_libraries": list(libraries),
        "only_operations": OPERATIONS,
        "modes": ["value"],
        "limits": {"seconds": 1},
        "sweeps": {"signatures": 8, "values": 512},
        "search": {"cases": 64},
        **settings,
    }


def jobs_of(output):
    """Without their estimates, nor the part of a job that is the only one."""
    messages = re.findall(r"^Job \d+: (.*)", output, re.MULTILINE)
    return sorted(re.sub(r", part 1 of 1\b| \([a-z ]+ \d+ s\)", "", each) for each in messages)


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


class Project:
    def __init__(self, folder, command):
        self.folder, self._command = folder, command

    def __call__(self, *words, status=0):
        variables = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
        done = subprocess.run([self._command, *words], cwd=self.folder, env=variables, text=True, capture_output=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def ids(self, results):
        findings = read_lines(self.folder / results / "findings.jsonl")
        return {each["operation"]: each["id"] for each in findings if each["verdict"] == "wrong"}

    def changes(self, old, new):
        return {each["id"]: each["state"] for each in map(json.loads, self("diff", old, new, "--json").splitlines())}


# CUDA's driver names its threads, and opens its devices, with `fopen(path, "w")`.
AS_THE_DRIVER = """
import glob, os, threading
for path in (f"/proc/self/task/{threading.get_native_id()}/comm", os.devnull, *glob.glob("/dev/nvidiactl")):
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666))
"""


def on_cuda(library):
    return library.model_copy(update={"device": "cuda"})
