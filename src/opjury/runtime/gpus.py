"""Says which GPUs a job's workers may use. A cluster grants them, and on one machine jobs share them out."""

import fcntl
import os
import subprocess
from functools import cache
from itertools import count
from pathlib import Path

VISIBLE = "CUDA_VISIBLE_DEVICES"
# The variable that names a folder which the jobs of a run on one machine share.
SHARED_FOLDER = "OPJURY_SHARED_SERVERS"


def _cards() -> list[str]:
    """List the GPUs that the run may use. CUDA numbers them in another order than nvidia-smi, but their UUIDs agree."""
    if VISIBLE in os.environ:
        return os.environ[VISIBLE].replace(",", " ").split()
    try:
        return subprocess.check_output(["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], text=True).split()
    except (OSError, subprocess.CalledProcessError):  # if there is no GPU, the worker says so
        return []


def _take_free_slot(folder: Path) -> int:
    """Lock the lowest number that no other job holds, for as long as this process lives."""
    for slot in count():
        descriptor = os.open(folder / f"gpu-{slot}.lock", os.O_CREAT | os.O_WRONLY, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            os.close(descriptor)
    return slot


@cache
def granted_gpus() -> str | None:
    """Return this job's value of CUDA_VISIBLE_DEVICES, which is "" for no GPU, or None for all of the machine's."""
    cards = _cards() if SHARED_FOLDER in os.environ else []
    if len(cards) < 2:
        return os.environ.get(VISIBLE)
    return cards[_take_free_slot(Path(os.environ[SHARED_FOLDER])) % len(cards)]
