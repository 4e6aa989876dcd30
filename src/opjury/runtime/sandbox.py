"""Starts an interpreter that is kept off the network and from changing the user's files.

`worker/launcher.py` restricts it, inside bubblewrap (`bwrap`, which makes Linux namespaces) where the machine has that.
"""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from opjury.runtime.gpus import VISIBLE, granted_gpus
from opjury.worker.containment import gpu_files, landlock_version
from opjury.worker.launcher import BOOT, Launch

_ISOLATION = (
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    *("--unshare-ipc", "--unshare-pid", "--cap-drop", "ALL", "--new-session"),
)
_OWN_NETWORK = "--unshare-net"
# A job has one core, and a sum split among threads would round differently from machine to machine.
ONE_THREAD = dict.fromkeys(
    (
        *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
        *("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "PJRT_NPROC", "TORCHINDUCTOR_COMPILE_THREADS"),
    ),
    "1",
)
# glibc gives each thread an arena of 64 MiB, up to eight a core. They would fill `limits.memory_gib` on a big machine.
_FEW_ARENAS = {"MALLOC_ARENA_MAX": "2"}


class Command(NamedTuple):
    """A command line. If `indirect`, its process wraps the interpreter, and reports a signal as a shell does."""

    words: list[str]
    variables: dict[str, str]
    indirect: bool


@cache
def _works(program: str, *options: str) -> bool:
    return subprocess.run([program, *_ISOLATION, *options, program, "--version"], capture_output=True).returncode == 0


def bubblewrap() -> str | None:
    """Return the path of `bwrap`, or None if it is missing or the machine forbids its namespaces, as many containers
    and clusters do. If only the network namespace is forbidden, it is used without that one."""
    path = shutil.which("bwrap")
    return path if path and (_works(path, _OWN_NETWORK) or _works(path)) else None


def containment_gap() -> str:
    """Return a warning if the kernel cannot keep a library from writing outside its folders, and otherwise ""."""
    # The last test runs `worker/mounts.py`, which tries to make the filesystem read-only in a user namespace.
    if landlock_version() or bubblewrap() or subprocess.call([sys.executable, "-I", "-S", BOOT, "mounts"]) == 0:
        return ""
    return (
        "This kernel allows neither Landlock nor user namespaces. Workers have no network, and Python keeps them from "
        "writing outside their folders, but nothing keeps a library's native code from it. Try `runtime=docker`."
    )


def home_in(scratch: Path) -> dict[str, str]:
    """Return the variables that make `scratch` a process's home."""
    # Compilers ask for the user's name, and an image may have no entry for this one.
    return {"HOME": str(scratch), "TMPDIR": str(scratch), "USER": "opjury"}


def worker_variables(device: str, scratch: Path, compiled: Path, runtime: str = "venv") -> dict[str, str]:
    """Return the variables of code under test. It sees a scratch folder as its home, and none of the user's."""
    private = home_in(scratch) | _FEW_ARENAS | {"OPJURY_COMPILE_CACHE": str(compiled)}
    if device == "cpu":  # or a CUDA build would take a GPU that nobody asked for
        return private | ONE_THREAD | {VISIBLE: ""}
    gpus = granted_gpus()  # None means all, and "" none
    chosen_by_docker = bool(gpus) and runtime == "docker"  # it passes on only these GPUs, and renumbers them
    granted = {} if gpus is None or chosen_by_docker else {VISIBLE: gpus}
    # With NVML, torch can count GPUs before a fork.
    return private | ONE_THREAD | granted | {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}


def contained(launch: Launch, outlives_job: bool = False) -> Command:
    """Make the command for an interpreter of this machine. Of the user's variables, it sees only the search paths and
    LANG. With `outlives_job`, as for a shared server, it is not killed when the job that started it ends."""
    program = bubblewrap()
    own_network = program is not None and _works(program, _OWN_NETWORK)
    words = launch._replace(isolated=program is not None, own_network=own_network).command(sys.executable)
    kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH", "LANG") if name in os.environ}
    variables = kept | home_in(Path(launch.folders[0]))
    if program is None:
        return Command(words, variables, False)
    folders = [os.path.realpath(each) for each in launch.folders]
    options = [] if outlives_job else ["--die-with-parent"]
    options += [_OWN_NETWORK] if own_network else []
    options += [word for path in gpu_files(launch.device) for word in ("--dev-bind", path, path)]
    options += [word for path in folders for word in ("--bind", path, path)]
    return Command([program, *_ISOLATION, *options, "--chdir", folders[0], *words], variables, True)
