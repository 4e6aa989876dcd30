"""`scripts/check-cuda`. It starts contained workers and imports only what they do, so it runs where a library does."""

from __future__ import annotations

import importlib.util
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from opjury.calls import wire
from opjury.calls.model import Call, Outcome, Task, Tensor
from opjury.worker.launcher import BOOT, Launch

_FOLDER = Path(__file__).parent
_MEMORY_BYTES = 8 << 30
_SECONDS = 60
_Run = Callable[..., "list[Outcome]"]
# Scripts that only one library can run.
_PARTICULAR = {
    "torch": {
        "memory is not taken up front": "import torch; assert torch.cuda.memory_reserved() < 1 << 30",
        "a sticky error spoils no later call": "import torch; torch.ones(2)[torch.tensor([9])].cpu()",
    },
    "jax": {
        "memory is not taken up front": "import jax; assert jax.devices()[0].memory_stats()['pool_bytes'] < 1 << 30",
    },
}


class _WorkerDied(Exception):
    """Its text is the end of the worker's log."""


@contextmanager
def _worker(adapter: Path, device: str, hidden: bool = False) -> Iterator[_Run]:
    with tempfile.TemporaryDirectory(prefix="opjury-") as scratch, tempfile.TemporaryFile() as log:
        variables = dict.fromkeys(("HOME", "TMPDIR", "OPJURY_COMPILE_CACHE"), scratch)
        variables["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
        variables.update({"CUDA_VISIBLE_DEVICES": ""} if hidden else {})
        command = Launch(sys.executable, BOOT, [scratch], variables, device).command(sys.executable)
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, cwd=scratch)
        requests, replies = process.stdin, process.stdout
        assert requests and replies

        def run(*tasks: Task, fresh: bool = False) -> list[Outcome]:
            try:
                wire.send(requests, ("run", (wire.encode(list(tasks)), [""] * len(tasks), _SECONDS, fresh, 1)))
                while (reply := wire.receive(replies)) == "ready":
                    pass
            except (EOFError, ConnectionError):
                log.seek(0)
                raise _WorkerDied(log.read().decode(errors="replace").strip()[-600:]) from None
            return wire.decode_outcomes(reply, len(tasks))

        try:
            wire.send(requests, (str(adapter), [], _MEMORY_BYTES, (), (), False, device))
            yield run
        finally:
            process.kill()
            with suppress(ConnectionError):
                process.communicate()


def _fault(outcome: Outcome, device: str, expected: np.ndarray) -> str:
    """TF32 keeps 11 bits, and so misses by far more than is allowed here."""
    if outcome.status != "ok" or outcome.device != device:
        return f"{outcome.status} on {outcome.device or 'no device'}: {outcome.gist}"
    error = np.abs(outcome.values[0].array() - expected).max() / np.abs(expected).max()
    return "" if error < 1e-5 else f"a relative error of {error:.1e}"


def _checks(adapter: Path) -> Iterator[tuple[str, str]]:
    """Each check, and what is wrong, if anything is."""
    matrix = np.random.RandomState(0).standard_normal((256, 256)).astype("float32")
    product = Call("operator.matmul", (Tensor.of(matrix), Tensor.of(matrix)), {})
    expected = matrix.astype("float64") @ matrix
    with _worker(adapter, "cuda") as run:
        yield "a product is computed on the GPU, at full precision", _fault(run(product)[0], "cuda", expected)
        yield "a second fork has the GPU too", _fault(run(product, fresh=True)[0], "cuda", expected)
        for name, script in _PARTICULAR.get(adapter.stem, {}).items():
            first, after = run(script, product)
            as_meant = first.status == ("error" if "sticky" in name else "ok")
            yield name, _fault(after, "cuda", expected) if as_meant else f"{first.status}: {first.gist}"
    with _worker(adapter, "cpu", hidden=True) as run:
        yield "the same build computes on the CPU", _fault(run(product)[0], "cpu", expected)
    with _worker(adapter, "cuda", hidden=True) as run:
        try:
            fault = f"the call ended as {run(product)[0].status}"
        except _WorkerDied as death:
            fault = "" if "no usable GPU" in str(death) else str(death)
        yield "asking for a GPU that is not there is an error", fault


def main(arguments: list[str]) -> int:
    installed = [_FOLDER / "adapters" / f"{name}.py" for name in _PARTICULAR if importlib.util.find_spec(name)]
    adapters = [Path(each).absolute() for each in arguments] or installed
    if not adapters:
        print(f"{sys.executable} has neither torch nor JAX.")
    faults = []
    for adapter in adapters:
        try:
            for name, fault in _checks(adapter):
                print(f"{adapter.stem}: {name}: {f'FAILED, {fault}' if fault else 'yes'}", flush=True)
                faults.append(fault)
        except _WorkerDied as death:
            print(f"{adapter.stem}: FAILED, its worker died:\n{death}", flush=True)
            faults.append("died")
    return int(not adapters or any(faults))
