"""Finds the native function in which a child crashed. The dying child records its stack, and the parent reads it."""

from __future__ import annotations

import bisect
import ctypes
import errno
import os
import re
import signal
from collections.abc import Iterator
from typing import Any

from opjury.calls.shared_memory import memory_file
from opjury.worker.symbols import function_at

_LIBC = ctypes.CDLL(None)
FATAL_SIGNALS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT, signal.SIGTRAP)
_MAX_FRAMES = 64
# A crash in these system libraries is blamed on their caller.
_SYSTEM_FILES = re.compile(
    r"lib(c|m|ffi|gcc_s|stdc\+\+|[gi]omp\d*|pthread)[.-]|(lib)?python|_ctypes|ld-|lib\w*(blas|lapack|mkl)"
)
# So is one in these C++ namespaces, or in a plain C function (`\w+$`), such as one of a BLAS that is linked in.
_COMMON_HELPERS = r"(std|__gnu_cxx|Eigen|absl|google|tsl|pybind11|nanobind|dnnl|Xbyak)::|\w+$"


class FaultRecorder:
    """Records a crash. `helpers` matches the library's utility functions, in which many kernels' faults surface."""

    def __init__(self, helpers: str) -> None:
        self._helpers = re.compile("|".join(filter(None, (_COMMON_HELPERS, helpers))))
        self._file = memory_file()
        self._handler: Any = None

    def arm(self) -> None:
        """Install the signal handler if need be, and clear errno. The child calls this before each call."""
        if self._handler is None:
            self._stack = (ctypes.c_void_p * _MAX_FRAMES)()
            self._buffer = memoryview(bytearray(1 << 16))
            _LIBC.backtrace(self._stack, 1)  # its first use loads a library
            self._handler = ctypes.CFUNCTYPE(None, ctypes.c_int, use_errno=True)(self._record)
            locate_errno = _LIBC["__errno_location"]
            locate_errno.restype = ctypes.POINTER(ctypes.c_int)
            self._errno = locate_errno()
            for number in FATAL_SIGNALS:
                _LIBC.sysv_signal(number, self._handler)  # it fires once, and the next such signal kills
        self._errno[0] = 0

    def _record(self, number: int) -> None:
        """Write errno, the stack's addresses and the memory map to the file, and raise the signal again.

        The heap may be corrupt and its lock held, so this makes only small objects, which Python's own pools hold.
        """
        out = self._file.fileno()
        os.write(out, b"%d" % ctypes.get_errno())
        for position in range(_LIBC.backtrace(self._stack, _MAX_FRAMES)):
            os.write(out, b" %d" % (self._stack[position] or 0))
        os.write(out, b"\n")
        maps = os.open(b"/proc/self/maps", os.O_RDONLY)
        while count := os.readv(maps, [self._buffer]):
            os.write(out, self._buffer[:count])
        _LIBC["raise"](number)

    def _frames(self, addresses: list[int], maps: list[str]) -> Iterator[tuple[str, int]]:
        """Yield the file and the offset of each address outside the system's libraries, the innermost first."""
        rows = [line.split(None, 5) for line in maps]  # range, rights, offset, device, inode, and any path
        starts = [int(row[0].partition("-")[0], 16) for row in rows]
        bases = {row[5]: start for row, start in zip(reversed(rows), reversed(starts)) if len(row) == 6}
        for address in addresses:
            row = rows[bisect.bisect(starts, address) - 1]
            if len(row) == 6 and row[5].startswith("/") and not _SYSTEM_FILES.match(os.path.basename(row[5])):
                yield row[5], address - bases[row[5]]

    def read(self) -> tuple[str, bool]:
        """In the parent, return the function that crashed, or "", and whether an allocation had just failed."""
        self._file.seek(0)
        first, *maps = self._file.read().decode(errors="replace").split("\n")
        maps = [line for line in maps[:-1] if re.match(r"[0-9a-f]+-", line)]
        if not maps or not re.fullmatch(r"[\d ]+", first):  # the handler did not finish, or two threads ran it at once
            return "", False
        error, *addresses = map(int, first.split())
        names = (
            # A return address is that of the instruction after the call.
            function_at(path, offset - 1) or f"{os.path.basename(path)}+{offset:#x}"
            for path, offset in self._frames(addresses, maps)
        )
        return next((name for name in names if not self._helpers.match(name)), ""), error == errno.ENOMEM

    def close(self) -> None:
        self._file.close()
