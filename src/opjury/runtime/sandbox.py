"""Runs untrusted calls inside bubblewrap, where the machine has it. `worker/containment.py` guards them either way."""

import shutil
import subprocess
from functools import cache
from pathlib import Path

from opjury.runtime.environments import Environment
from opjury.worker.containment import gpu_files

_ISOLATION = (
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    *("--unshare-net", "--unshare-ipc", "--unshare-pid", "--cap-drop", "ALL", "--new-session"),
)
NO_BUBBLEWRAP = (
    "Bubblewrap (`bwrap`) is missing or cannot make namespaces here. Crash fuzzing will run without it: its workers "
    "block the network, and writing outside their scratch folders, by themselves."
)


@cache
def bubblewrap() -> str | None:
    """Its path, if it works. Many containers and clusters forbid the namespaces that it needs."""
    path = shutil.which("bwrap")
    works = path and subprocess.run([path, *_ISOLATION, path, "--version"], capture_output=True).returncode == 0
    return path if works else None


def wrapper(environment: Environment, scratch: Path, outlives_job: bool = False) -> list[str]:
    """What goes before the interpreter's command."""
    program = bubblewrap() if environment.contained else None
    if program is None:
        return []
    folder = str(scratch.resolve())
    lifetime = [] if outlives_job else ["--die-with-parent"]
    gpus = [word for path in gpu_files(environment.device) for word in ("--dev-bind", path, path)]
    return [program, *_ISOLATION, *lifetime, *gpus, "--bind", folder, folder, "--chdir", folder]
