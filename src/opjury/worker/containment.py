"""Limits this process and its children: above all, it keeps them off the network, and writing in one folder.

The kernel enforces both where it can, since a library's native code never passes through Python.
"""

from __future__ import annotations

import ctypes
import errno
import glob
import os
import platform
import resource
import signal
import socket
import struct
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

_LIBC = ctypes.CDLL(None)
_PR_SET_PDEATHSIG, _PR_SET_NAME, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _SECCOMP_MODE_FILTER = 1, 15, 22, 38, 2
_SOCKET_CALL = {"x86_64": 41, "aarch64": 198}
# From linux/landlock.h. The rights to change files, and the versions of Landlock that added more.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE = 1 << 1
_CHANGE_FOLDERS = sum(1 << bit for bit in range(4, 13))
_LATER_RIGHTS = {2: 1 << 13, 3: 1 << 14}
_SIGNAL_SCOPE_VERSION, _SIGNAL_SCOPE = 6, 1 << 1

_OUTWARD_EVENTS = ("socket.connect", "socket.bind", "socket.send", "socket.getaddrinfo", "os.kill")
_PROGRAM_EVENTS = ("subprocess.", "os.exec", "os.posix_spawn", "os.system")
_CHANGING_EVENTS = {
    "shutil.rmtree",
    *(f"os.{name}" for name in ["remove", "rename", "mkdir", "rmdir", "truncate", "link", "symlink"]),
}


def die_with_parent() -> None:
    _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def name_process(name: str) -> None:
    _LIBC.prctl(_PR_SET_NAME, name.encode())


def memory_limit_kind(device: str) -> int:
    """CUDA reserves far more address space than there is memory, so there only what can be written counts."""
    return resource.RLIMIT_DATA if device == "cuda" else resource.RLIMIT_AS


def gpu_files(device: str) -> list[str]:
    return sorted(glob.glob("/dev/nvidia*")) if device == "cuda" else []


def _forbid_sockets(but_unix: bool) -> bool:
    """With seccomp. This covers Unix sockets too, which a read-only filesystem leaves open."""
    if platform.machine() not in _SOCKET_CALL:
        return False
    instructions = [
        (0x20, 0, 0, 0),  # load the number of the system call
        (0x15, 0, 3, _SOCKET_CALL[platform.machine()]),  # if it is `socket`
        (0x20, 0, 0, 16),  # load the family
        (0x15, int(but_unix), 0, socket.AF_UNIX),
        (0x06, 0, 0, 0x00050000 | errno.EACCES),  # fail
        (0x06, 0, 0, 0x7FFF0000),  # else allow
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    return bool(_LIBC.prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_SECCOMP_MODE_FILTER), program) == 0)


def _syscall(*arguments: int | bytes | None) -> int:
    return int(_LIBC.syscall(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)))


def _forbid_writing(folder: str, writable_files: list[str]) -> int:
    """With Landlock, which Linux has had since 5.13. Returns its version, or 0."""
    version = _syscall(_CREATE_RULESET, None, 0, 1)
    if version < 1:
        return 0
    rights = _WRITE_FILE | _CHANGE_FOLDERS | sum(right for since, right in _LATER_RIGHTS.items() if version >= since)
    handled = struct.pack("QQQ", rights, 0, _SIGNAL_SCOPE * (version >= _SIGNAL_SCOPE_VERSION))
    ruleset = _syscall(_CREATE_RULESET, handled, len(handled), 0)
    for path, allowed in ((folder, rights), *((each, _WRITE_FILE) for each in (os.devnull, *writable_files))):
        descriptor = os.open(path, os.O_PATH)
        _syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, descriptor), 0)
        os.close(descriptor)
    restricted = _syscall(_RESTRICT_SELF, ruleset, 0) == 0
    os.close(ruleset)
    return version if restricted else 0


def guard_python(folder: str, allow_programs: bool = False) -> None:
    """For an older kernel. It sees only what goes through Python, and nothing that another program does."""
    inside = os.path.join(os.path.realpath(folder), "")
    refused = _OUTWARD_EVENTS + (() if allow_programs else _PROGRAM_EVENTS)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event.startswith(refused):
            raise PermissionError(f"{event} is not allowed here")
        elif event in _CHANGING_EVENTS or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            for path in arguments[: 1 if event == "open" else 2]:
                real = os.path.realpath(os.fsdecode(path)) if isinstance(path, (str, bytes, os.PathLike)) else inside
                if real != os.devnull and not os.path.join(real, "").startswith(inside):
                    raise PermissionError(f"changing {real} is not allowed here")

    sys.addaudithook(audit)


def confine_to(folder: str, device: str = "cpu") -> Callable[[], None]:
    """Before any thread starts, because the kernel restricts only the calling one and those that it makes.

    Returns what a process that runs untrusted code must call first, to make up for what the kernel lacks.
    """
    _LIBC.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    # CUDA's driver does not start unless it can open a Unix socket, and name its threads under /proc.
    cuda = device == "cuda"
    no_sockets, version = _forbid_sockets(cuda), _forbid_writing(folder, [*gpu_files(device), *["/proc"] * cuda])
    if no_sockets and version >= _SIGNAL_SCOPE_VERSION and not cuda:
        return lambda: None
    return partial(guard_python, folder, allow_programs=no_sockets and version > 0)
