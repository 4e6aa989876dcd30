"""Tries a library's contained workers on the GPU. It needs only NumPy, so it runs wherever the library does."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opjury.calls import wire
from opjury.calls.model import Call, Outcome, Task, Tensor
from opjury.runtime.gpus import VISIBLE
from opjury.runtime.sandbox import contained, worker_variables
from opjury.worker.launcher import BOOT, Launch

_MEMORY_BYTES = 8 << 30
_SECONDS = 60
_Run = Callable[..., list[Outcome]]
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


class Probe(NamedTuple):
    what: str
    fault: str  # empty if it holds


class _WorkerDied(Exception):
    """Its text is the end of the worker's log."""


@contextmanager
def _worker(adapter: Path, device: str, hidden: bool = False, seeks_crashes: bool = False) -> Iterator[_Run]:
    with tempfile.TemporaryDirectory(prefix="opjury-") as scratch, tempfile.TemporaryFile() as log:
        variables = worker_variables(device, Path(scratch), Path(scratch)) | ({VISIBLE: ""} if hidden else {})
        words, own, _ = contained(Launch(sys.executable, BOOT, [scratch], variables, device))
        pipe = subprocess.PIPE
        process = subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=log, cwd=scratch, env=own)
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
            wire.send(requests, (str(adapter), [], _MEMORY_BYTES, (), (), seeks_crashes, device))
            yield run
        finally:
            process.kill()
            with suppress(ConnectionError):
                process.communicate()


def _fault(outcome: Outcome, device: str, expected: np.ndarray) -> str:
    """Say what is wrong with an outcome, if anything. TF32 keeps 11 bits, and so misses by far more than is allowed."""
    if outcome.status != "ok" or outcome.device != device:
        return f"{outcome.status} on {outcome.device or 'no device'}: {outcome.gist}"
    error = np.abs(outcome.values[0].array() - expected).max() / np.abs(expected).max()
    return "" if error < 1e-5 else f"a relative error of {error:.1e}"


def _checks(adapter: Path, device: str) -> Iterator[Probe]:
    matrix = np.random.RandomState(0).standard_normal((256, 256)).astype("float32")
    product = Call("operator.matmul", (Tensor.of(matrix), Tensor.of(matrix)), {})
    expected = matrix.astype("float64") @ matrix
    with _worker(adapter, device) as run:
        yield Probe(f"a product is computed on {device}, at full precision", _fault(run(product)[0], device, expected))
        yield Probe("so it is in a second fork", _fault(run(product, fresh=True)[0], device, expected))
        for name, script in _PARTICULAR.get(adapter.stem, {}).items() if device == "cuda" else ():
            first, after = run(script, product)
            as_meant = first.status == ("error" if "sticky" in name else "ok")
            yield Probe(name, _fault(after, device, expected) if as_meant else f"{first.status}: {first.gist}")
    with _worker(adapter, device, seeks_crashes=True) as run:
        yield Probe("so it is in a worker for mutants", _fault(run(product)[0], device, expected))
    if device == "cpu":
        return
    with _worker(adapter, "cpu") as run:
        yield Probe("the same build computes on the CPU", _fault(run(product)[0], "cpu", expected))
    with _worker(adapter, "cuda", hidden=True) as run:
        try:
            fault = f"the call ended as {run(product)[0].status}"
        except _WorkerDied as death:
            fault = "" if "no usable GPU" in str(death) else str(death)
        yield Probe("asking for a GPU that is not there is an error", fault)


def worker_checks(adapter: Path, device: str) -> Iterator[Probe]:
    try:
        yield from _checks(adapter, device)
    except _WorkerDied as death:
        yield Probe("its workers start", f"one died:\n{death}")
