"""Keeps this process and its children off the network, and from writing outside their own folders.

The kernel enforces both where it can, since a library's native code never passes through Python. A seccomp filter,
which is a small BPF program that sees every system call, forbids sockets. Landlock, Linux's unprivileged sandbox,
forbids writing. The fallbacks are in `mounts.py` and `guard.py`.
"""

from __future__ import annotations

import ctypes
import errno
import glob
import os
import resource
import signal
import struct
from collections.abc import Sequence

from opjury.worker.mounts import read_only_but

_LIBC = ctypes.CDLL(None)
_PR_SET_PDEATHSIG, _PR_SET_NAME, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _SECCOMP_MODE_FILTER = 1, 15, 22, 38, 2
_AF_UNIX, _SOCK_DGRAM = 1, 2
# BPF's opcodes, and the offsets in `struct seccomp_data` of what a filter can load.
_LOAD, _JUMP_IF_EQUAL, _JUMP_IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_CALL_NUMBER, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 16, 24
# A filter's results. `_FAIL | errno` skips the call and reports that error, or success if the errno is 0.
_FAIL, _ALLOW = 0x00050000, 0x7FFF0000
# The numbers of system calls, by processor.
_SOCKET_CALL = {"x86_64": 41, "aarch64": 198}
_CONNECT_CALL = {"x86_64": 42, "aarch64": 203}
_TRUNCATE_CALL = {"x86_64": 76, "aarch64": 45}
_IO_URING_SETUP = 425  # on both; io_uring can make sockets too
# Those that change a file's metadata, which Landlock does not cover.
_METADATA_CALLS = {
    "x86_64": (
        *(90, 91, 92, 93, 94, 132),  # chmod, fchmod, chown, fchown, lchown, utime
        *(188, 189, 190, 197, 198, 199),  # setxattr and removexattr, each with its l- and f- form
        *(235, 260, 261, 268, 280),  # utimes, fchownat, futimesat, fchmodat, utimensat
        *(452, 463, 466),  # fchmodat2, setxattrat, removexattrat
    ),
    "aarch64": (
        *(5, 6, 7, 14, 15, 16),  # setxattr and removexattr, each with its l- and f- form
        *(52, 53, 54, 55, 88),  # fchmod, fchmodat, fchownat, fchown, utimensat
        *(452, 463, 466),  # fchmodat2, setxattrat, removexattrat
    ),
}
# Landlock's system calls, and from linux/landlock.h, their options and the rights to change files.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _RULE_PATH_BENEATH = 1, 1
_WRITE_FILE, _REFER, _TRUNCATE = 1 << 1, 1 << 13, 1 << 14  # to refer is to link or move into another folder
_CHANGE_FOLDERS = sum(1 << bit for bit in range(4, 13))  # every REMOVE_* and MAKE_* right
_TRUNCATE_VERSION = 3
_LATER_RIGHTS = {2: _REFER, _TRUNCATE_VERSION: _TRUNCATE}  # by the version of Landlock that added them
# From this version on, Landlock can block abstract Unix sockets and signals that lead out of the sandbox.
SCOPE_VERSION, _ABSTRACT_SOCKET_SCOPE, _SIGNAL_SCOPE = 6, 1 << 0, 1 << 1


def die_with_parent() -> None:
    _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def name_process(name: str) -> None:
    _LIBC.prctl(_PR_SET_NAME, name.encode())


def memory_limit_kind(device: str) -> int:
    """Return the rlimit that caps memory. CUDA reserves far more address space than there is memory, so with CUDA only
    writable memory counts."""
    return resource.RLIMIT_DATA if device == "cuda" else resource.RLIMIT_AS


def gpu_files(device: str) -> list[str]:
    return sorted(glob.glob("/dev/nvidia*")) if device == "cuda" else []


def driver_paths(device: str) -> list[str]:
    """List the paths that the device's driver writes to. CUDA's must be able to name its threads under /proc."""
    return [*gpu_files(device), "/proc"] if device == "cuda" else []


def _syscall(*arguments: int | bytes | None) -> int:
    return int(_LIBC.syscall(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)))


def landlock_version() -> int:
    """Return the version of the kernel's Landlock, or 0 if it has none, as before Linux 5.13."""
    return max(0, _syscall(_CREATE_RULESET, None, 0, _ASK_VERSION))


def _bpf(opcode: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    """Encode one BPF instruction. A jump skips the given number of the instructions after it."""
    return struct.pack("HBBI", opcode, skip_if_true, skip_if_false, operand)


def _filter_calls(unix_sockets: bool, isolated: bool, own_network: bool) -> bool:
    """Install a seccomp filter that forbids new sockets, and return whether the kernel took it.

    Unless `unix_sockets` is set, it forbids those too, since a read-only filesystem still lets a process connect.
    """
    machine = os.uname().machine
    if machine not in _SOCKET_CALL:
        return False
    errors = {_IO_URING_SETUP: errno.ENOSYS}  # the errno that each blocked system call reports
    if not isolated:
        # Seccomp cannot tell one file from another. These calls succeed and do nothing, so that a linker still works.
        errors.update(dict.fromkeys(_METADATA_CALLS[machine], 0))
        if landlock_version() < _TRUNCATE_VERSION:
            errors[_TRUNCATE_CALL[machine]] = errno.EACCES
    # In the machine's network namespace, other programs' abstract Unix sockets are in reach. If Landlock cannot block
    # them, every `connect` fails with ENOENT. CUDA's driver tolerates that error: it gets it when its daemon is off.
    forbid_connect = unix_sockets and not own_network and landlock_version() < SCOPE_VERSION
    if forbid_connect:
        errors[_CONNECT_CALL[machine]] = errno.ENOENT
    instructions = [_bpf(_LOAD, _CALL_NUMBER)]
    for call, error in errors.items():
        instructions += [_bpf(_JUMP_IF_EQUAL, call, skip_if_false=1), _bpf(_RETURN, _FAIL | error)]
    instructions += [
        _bpf(_JUMP_IF_EQUAL, _SOCKET_CALL[machine], skip_if_false=5),  # any call but `socket`: go to "allow"
        _bpf(_LOAD, _SECOND_ARGUMENT),  # the socket's type. A datagram socket can send without `connect`
        _bpf(_JUMP_IF_ANY_BIT, _SOCK_DGRAM, skip_if_true=2 if forbid_connect else 0),  # go to "deny"
        _bpf(_LOAD, _FIRST_ARGUMENT),  # the socket's family
        _bpf(_JUMP_IF_EQUAL, _AF_UNIX, skip_if_true=1 if unix_sockets else 0),  # go to "allow"
        _bpf(_RETURN, _FAIL | errno.EACCES),  # "deny"
        _bpf(_RETURN, _ALLOW),  # "allow"
    ]
    code = ctypes.create_string_buffer(b"".join(instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))  # struct sock_fprog
    return bool(_LIBC.prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_SECCOMP_MODE_FILTER), program) == 0)


def _forbid_writing(folders: Sequence[str], writable_files: list[str]) -> bool:
    """Use Landlock to forbid writing outside `folders` and `writable_files`. Return whether the kernel could."""
    version = landlock_version()
    if not version:
        return False
    rights = _WRITE_FILE | _CHANGE_FOLDERS | sum(right for since, right in _LATER_RIGHTS.items() if version >= since)
    scopes = (_ABSTRACT_SOCKET_SCOPE | _SIGNAL_SCOPE) if version >= SCOPE_VERSION else 0
    handled = struct.pack("QQQ", rights, 0, scopes)  # what is denied by default: of files, of TCP, and by scope
    ruleset = _syscall(_CREATE_RULESET, handled, len(handled), 0)
    file_rights = rights & (_WRITE_FILE | _TRUNCATE)  # `fopen(path, "w")` needs both
    allowances = dict.fromkeys(folders, rights) | dict.fromkeys((os.devnull, *writable_files), file_rights)
    for path, allowed in allowances.items():
        descriptor = os.open(path, os.O_PATH)
        _syscall(_ADD_RULE, ruleset, _RULE_PATH_BENEATH, struct.pack("=Qi", allowed, descriptor), 0)
        os.close(descriptor)
    restricted = _syscall(_RESTRICT_SELF, ruleset, 0) == 0
    os.close(ruleset)
    return restricted


def confine_to(folders: Sequence[str], device: str, isolated: bool, own_network: bool) -> bool:
    """Forbid the network, and writing outside `folders`. Return whether the kernel enforces both.

    Only the calling thread is restricted, and whatever it starts. `isolated` means that bubblewrap or a container has
    made the filesystem read-only. `own_network` means that it has also given the process an empty network namespace,
    which some sites forbid.
    """
    _LIBC.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    # CUDA's driver does not start without a Unix socket.
    no_sockets = _filter_calls(device == "cuda", isolated, own_network)
    no_writing = _forbid_writing(folders, driver_paths(device))
    read_only = no_writing or isolated or read_only_but([*folders, *driver_paths(device)])
    return read_only and (no_sockets or own_network)
