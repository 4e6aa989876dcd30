"""`scripts/check-cuda`: tries contained workers and a small campaign on the libraries that this Python already has."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from opjury.calls.text import printable
from tools.cuda_workers import Probe, worker_checks

_ADAPTERS = Path(__file__).parents[1] / "src" / "opjury" / "worker" / "adapters"
# The libraries with a CUDA build, and what each needs to have installed.
_LIBRARIES = {"torch": "torch", "jax": "jax", "tensorflow": "tensorflow", "keras": "tensorflow"}
_LIMIT_SECONDS = 570
_LOG_LINES = 30
# Elementwise kernels, reductions, cuBLAS, cuSOLVER, cuFFT and cuDNN. Compiling for a GPU takes seconds a case.
_CAMPAIGN = {
    "only_operations": ["tanh", "sum", "matmul", "inv", "fft", "conv2d", "adagrad", "random_exponential"],
    "sweeps": {"signatures": 3, "values": 512},
    "search": {"cases": 16},
    "gradients": {"signatures": 1, "by_library": {"jax": 1}},
    "compiled": {"signatures": 1, "by_library": {"torch": 1, "tensorflow": 1}},
    "programs": {"cases": 2},
    "stateful": {"sequences": 8, "samplings": 4},
    "crashes": {"sources": ["catalog"], "cases": 300, "cases_by_library": {"jax": 30}},
}


def _installed() -> dict[str, Path]:
    names = [name for name, needed in _LIBRARIES.items() if find_spec(name) and find_spec(needed)]
    return {name: _ADAPTERS / f"{name}.py" for name in names}


def _entry(name: str, adapter: Path) -> dict[str, Any]:
    """Make a library's entry in the config. A library that opjury does not ship takes its adapter's name."""
    own = {} if name in _LIBRARIES else {"namespaces": [name], "cuda": {}}
    return {"python": sys.executable, "adapter": str(adapter), **own}


def _run_workflow(command: list[str], log: Path, seconds: float) -> str:
    """Run Snakemake, and return what went wrong, or an empty text."""
    with (
        log.open("w") as stream,
        subprocess.Popen(command, cwd=log.parent, stdout=stream, stderr=stream) as process,
    ):
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired:
            process.kill()  # its jobs end with it
            return f"it has not ended within the ten minutes. Its log is {log}"
    tail = log.read_text(errors="replace").splitlines()[-_LOG_LINES:]
    return "\n".join([f"its log, {log}, ends:", *tail]) if process.returncode else ""


def _tested(results: Path, device: str) -> Iterator[tuple[str, Probe]]:
    """Check that each library was really tested. On CUDA, a result of the CPU's does not count as an answer."""
    summary = json.loads((results / "summary.json").read_bytes())
    groups = map(json.loads, (results / "groups.jsonl").read_bytes().splitlines())
    apis = [(group["operation"], api) for group in groups for api in group["apis"] + group["suspects"]]
    for name, library in summary["libraries"].items():
        own = [(operation, api) for operation, api in apis if api["library"] == name]
        answered = {operation for operation, api in own if library["device"] == device and "ok" in api["outcomes"]}
        silent = sorted({operation for operation, _ in own} - answered) if own else ["any operation"]
        fault = f"it has no answer for {', '.join(silent)}" if silent else ""
        yield name, Probe(f"the campaign has its answers for {len(answered)} operations, on {device}", fault)
    mutants = summary["crashes"]["mutants"]
    yield "campaign", Probe(f"it ran {mutants} mutants", "" if mutants else "no callable had a seed")


def _campaign(root: Path, adapters: Mapping[str, Path], device: str, seconds: float) -> Iterator[tuple[str, Probe]]:
    python, what = root / ".venv" / "bin" / "python", "it completes, and each finding's script shows it"
    if not python.exists():
        yield "campaign", Probe(what, "it needs the workflow, which `scripts/setup` installs")
        return
    folder = Path(tempfile.mkdtemp(prefix="opjury-check-cuda-"))
    libraries = {name: _entry(name, adapter) for name, adapter in adapters.items()}
    config = _CAMPAIGN | {"libraries": libraries, "only_libraries": list(libraries), "device": device, "cache": "cache"}
    (folder / "config.json").write_text(json.dumps(config))
    command = [str(python), "-m", "snakemake", "all", "verify", "--snakefile", str(root / "Snakefile")]
    options = ["--cores", "all", "--resources", "gpu=4", "--configfile", "config.json"]
    print(f"The campaign runs in {folder}.", flush=True)
    fault = _run_workflow([*command, *options], folder / "snakemake.log", seconds)
    yield "campaign", Probe(what, fault)
    if not fault:
        yield from _tested(folder / "results", device)


def _checks(root: Path, adapters: Mapping[str, Path], device: str) -> Iterator[tuple[str, Probe]]:
    deadline, sound = time.monotonic() + _LIMIT_SECONDS, dict(adapters)
    for name, adapter in adapters.items():
        for check in worker_checks(adapter, device):
            yield name, check
            if check.fault:  # it would stop the campaign for the others too
                sound.pop(name, None)
    if sound:
        yield from _campaign(root, sound, device, deadline - time.monotonic())


def main(root: Path, description: str) -> int:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("adapters", nargs="*", type=Path, metavar="ADAPTER", help="a file named after its library")
    parser.add_argument("--cpu", action="store_true", help="rehearse on the CPU, which proves nothing about a GPU")
    arguments = parser.parse_args()
    adapters = {each.stem.removesuffix("_adapter"): each.absolute() for each in arguments.adapters} or _installed()
    if not adapters:
        parser.error(f"{sys.executable} has none of {', '.join(_LIBRARIES)}.")
    failed = False
    for name, (what, fault) in _checks(root, adapters, "cpu" if arguments.cpu else "cuda"):
        print(f"{name}: {what}: {printable(f'FAILED, {fault}') if fault else 'yes'}", flush=True)
        failed |= bool(fault)
    return int(failed)
