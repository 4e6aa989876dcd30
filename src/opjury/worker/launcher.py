"""Restricts its own process, and then executes a library's interpreter, which is thus contained from its start.

It needs only the standard library. `containment.py` has the restrictions.
"""

from __future__ import annotations

import glob
import json
import os
import resource
import subprocess
import sys
from collections.abc import Sequence
from typing import NamedTuple

from opjury.worker.containment import confine_to, driver_paths, memory_limit_kind

BOOT = os.path.join(os.path.dirname(__file__), "boot.py")


class Launch(NamedTuple):
    """`python` is to run `script`, and may write in `folders`, of which the first is its scratch folder."""

    python: str
    script: str
    folders: Sequence[str]
    variables: dict[str, str]
    device: str = "cpu"
    memory_bytes: int | None = None
    isolated: bool = False  # bubblewrap or a container has made all else read-only
    own_network: bool = False  # and has given it an empty network namespace

    def command(self, own_python: str) -> list[str]:
        """Save this launch to a file, and return the command line that performs it.

        The file is private, whereas any user can read the variables on a command line.
        """
        path = os.path.join(self.folders[0], f".launch-{os.urandom(8).hex()}")
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as file:
            json.dump(self, file)
        return [own_python, "-I", "-S", "-B", BOOT, "launcher", path]


def _with_nvidia_wheels(launch: Launch) -> dict[str, str]:
    """Return the variables, with the folders of NVIDIA's wheels on the library path. Without cuSOLVER's, TensorFlow
    2.21 sees no GPU. They come before the machine's own CUDA, which may be another release."""
    ask = [launch.python, "-I", "-B", "-c", "import json, site; print(); print(json.dumps(site.getsitepackages()))"]
    sites = json.loads(subprocess.check_output(ask, stdin=subprocess.DEVNULL).splitlines()[-1])
    wheels = sorted(each for site in sites for each in glob.glob(os.path.join(glob.escape(site), "nvidia/*/lib")))
    path = [launch.variables.get("LD_LIBRARY_PATH"), *wheels, os.environ.get("LD_LIBRARY_PATH")]
    return launch.variables | {"LD_LIBRARY_PATH": ":".join(filter(None, path))}


def main(path: str) -> None:
    with open(path, encoding="utf-8") as file:
        launch = Launch(*json.load(file))
    os.remove(path)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if launch.memory_bytes:
        resource.setrlimit(memory_limit_kind(launch.device), (launch.memory_bytes, launch.memory_bytes))
    enforced = confine_to(launch.folders, launch.device, launch.isolated, launch.own_network)
    guarded = [BOOT, "guard", launch.script, *launch.folders, *driver_paths(launch.device)]
    program = [launch.script] if enforced else guarded
    try:
        variables = _with_nvidia_wheels(launch) if launch.device == "cuda" else launch.variables
        os.execve(launch.python, [launch.python, "-I", "-B", *program], os.environ | variables)
    except OSError as error:
        sys.exit(f"Cannot start {launch.python}: {error.strerror}.")
