"""Makes the filesystem read-only for this process, on a machine that has neither Landlock nor bubblewrap."""

from __future__ import annotations

import ctypes
import os
import re
import sys
from collections.abc import Sequence

_LIBC = ctypes.CDLL(None)
_NEW_MOUNTS, _NEW_USERS = 1 << 17, 1 << 28
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE = 1, 1 << 5, 1 << 12, 1 << 14
# A remount must repeat these flags. `statvfs` and `mount` use the same values for them.
_LOCKED_FLAGS = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC


def _mount(path: bytes, flags: int) -> bool:
    return bool(_LIBC.mount(path, path, None, ctypes.c_ulong(flags), None) == 0)


def _mount_points() -> list[bytes]:
    with open("/proc/self/mountinfo", "rb") as table:
        escaped = [line.split()[4] for line in table]  # the mount point, with octal escapes
    return [re.sub(rb"\\([0-7]{3})", lambda found: bytes([int(found[1], 8)]), each) for each in escaped]


def _enter_own_namespace() -> bool:
    """Enter new user and mount namespaces as the same user, and return whether that worked.

    Some systems allow `unshare`, and then refuse everything inside the namespace.
    """
    maps = {
        "setgroups": "deny",
        "uid_map": f"{os.getuid()} {os.getuid()} 1",
        "gid_map": f"{os.getgid()} {os.getgid()} 1",
    }
    if _LIBC.unshare(_NEW_USERS | _NEW_MOUNTS):
        return False
    try:
        for name, content in maps.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(content)
    except OSError:
        return False
    return True


def _make_read_only(point: bytes) -> bool:
    """Remount a mount point read-only, and return whether it is safe now. One that this user cannot reach is."""
    try:
        flags = os.statvfs(point).f_flag
    except OSError:
        return True
    return bool(flags & os.ST_RDONLY) or _mount(point, _REMOUNT | _BIND | _READ_ONLY | (flags & _LOCKED_FLAGS))


def read_only_but(folders: Sequence[str]) -> bool:
    """Leave only `folders` writable, in a namespace of this process's own. Returns whether the kernel allowed it."""
    writable = {os.fsencode(os.path.realpath(each)) for each in folders}
    if not (_enter_own_namespace() and all(_mount(each, _BIND | _RECURSIVE) for each in writable)):
        return False
    os.chdir(os.getcwd())  # onto the new mount
    failed = [point for point in _mount_points() if point not in writable and not _make_read_only(point)]
    return not failed


def main() -> None:
    """Exit with 0 if this machine lets a process make its filesystem read-only."""
    sys.exit(not read_only_but([]))
