"""Uses Python's audit hooks to forbid what this kernel cannot. The hooks do not see what native code does."""

from __future__ import annotations

import os
import runpy
import sys
from collections.abc import Sequence
from typing import Any

from opjury.worker.containment import SCOPE_VERSION, landlock_version

_NETWORK_EVENTS = ("socket.connect", "socket.bind", "socket.send", "socket.getaddrinfo")
_PROGRAM_EVENTS = ("subprocess.", "os.exec", "os.posix_spawn", "os.system")
_CHANGING_EVENTS = {
    "shutil.rmtree",
    *(f"os.{name}" for name in ["remove", "rename", "mkdir", "rmdir", "truncate", "link", "symlink"]),
}


def _refuse(events: tuple[str, ...]) -> None:
    def audit(event: str, _: tuple[Any, ...]) -> None:
        if event.startswith(events):
            raise PermissionError(f"{event} is not allowed here")

    sys.addaudithook(audit)


def _refuse_changes_outside(folders: Sequence[str]) -> None:
    allowed = ("/memfd:", *(os.path.join(os.path.realpath(each), "") for each in (*folders, os.devnull)))

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        # The arguments of `open` are a path, a mode and flags. The other events start with one or two paths.
        if event in _CHANGING_EVENTS or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            for path in arguments[: 1 if event == "open" else 2]:
                if isinstance(path, (str, bytes, os.PathLike)):
                    real = os.path.realpath(os.fsdecode(path))
                    if not os.path.join(real, "").startswith(allowed):
                        raise PermissionError(f"changing {real} is not allowed here")

    sys.addaudithook(audit)


def guard_mutants(device: str) -> None:
    """Refuse sockets, signals and new programs, as far as the kernel does not contain them.

    Only examples and mutants get this guard, because a valid call may need to start its compiler.
    """
    version = landlock_version()
    events: tuple[str, ...] = _NETWORK_EVENTS if device == "cuda" else ()  # there the kernel allows Unix sockets
    if version < SCOPE_VERSION:
        events += ("os.kill",)
    if not version:
        events += _PROGRAM_EVENTS
    if events:
        _refuse(events)


def main(script: str, *folders: str) -> None:
    """Run `script` off the network, and writing only in `folders`."""
    _refuse(_NETWORK_EVENTS)
    _refuse_changes_outside(folders)
    runpy.run_path(script, run_name="__main__")
