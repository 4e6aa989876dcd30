"""The fork server's handle on the child that runs code under test: sends it batches, and reports how it died.

The child's side of the protocol is in `executor.py`.
"""

from __future__ import annotations

import io
import mmap
import os
import resource
import select
import signal
import time
from contextlib import suppress
from typing import IO, NamedTuple

from opjury.calls import wire
from opjury.calls.model import Outcome
from opjury.calls.shared_memory import memory_file
from opjury.worker.executor import MAX_FILE_BYTES, REPORT, REQUEST, RUNNING, WRITTEN, Executor, Setup, empty
from opjury.worker.faults import FATAL_SIGNALS, FaultRecorder
from opjury.worker.library import is_allocation_failure

# The time limit counts CPU time, so that a busy machine makes no hangs. A deadlock uses none, so a call also
# hangs if it gets less than this share of a core for that long.
IDLE_SHARE = 0.02
MIN_IDLE_SECONDS = 2
LOG_TAIL_BYTES = 2000
_MAX_KEPT_BYTES = 1 << 22  # an in-memory file that grows past this is emptied
_TICK_SECONDS = 0.05


class Returned(NamedTuple):
    positions: list[int]  # the indices of these tasks in the request
    encoded_outcomes: bytes


class Death(NamedTuple):
    position: int
    outcome: Outcome


def _resident_bytes(pid: int) -> int:
    with open(f"/proc/{pid}/statm") as statm:
        return int(statm.read().split()[1]) * resource.getpagesize()


def _state_and_cpu_seconds(pid: int) -> tuple[str, float]:
    with open(f"/proc/{pid}/stat") as stat:
        fields = stat.read().rpartition(")")[2].split()
    state, user_ticks, system_ticks = fields[0], int(fields[11]), int(fields[12])
    return state, (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")


class Child:
    """One forked child. Its `pid` is 0 once it has been reaped.

    It appends outcomes to a file, so that they outlast its death, and the parent can sleep through a batch. Tasks go in
    a file too, which is quicker than a pipe, and never fills while the child is stopped.
    """

    def __init__(self, setup: Setup, inherited: list[IO[bytes]]) -> None:
        self.is_spoilt = False  # the child is alive, but has reported that it cannot run further calls
        self._next_memory_check = 0.0
        self.may_be_innocent = False  # it was stopped or killed by a signal that may have come from another process
        self.spent = dict.fromkeys(("starts", "compiles", "calls"), 0.0)  # CPU seconds
        self._faults = FaultRecorder(setup.library.adapter.helper_frames)
        self._spins = setup.library.adapter.spins_when_idle
        self._idle_seconds = max(MIN_IDLE_SECONDS, setup.library.adapter.idle_seconds)
        self._batch, self._outcomes, self._log = self._files = memory_file(), memory_file(), memory_file()
        self._progress = memoryview(mmap.mmap(-1, 16)).cast("Q")
        request_read, request_write = os.pipe()
        self._reports, report_write = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            for descriptor in (request_write, self._reports, *(stream.fileno() for stream in inherited)):
                os.close(descriptor)
            batch, outcomes, log = (file.fileno() for file in self._files)
            Executor(setup, batch, outcomes, log, self._progress, self._faults).serve(request_read, report_write)
        os.close(request_read)
        os.close(report_write)
        self._requests = request_write
        if death := self._wait(float("inf")):  # raise here, or every call would seem to crash
            raise RuntimeError(f"a forked process could not be set up ({death.detail}):\n{death.log}")

    def run(self, payload: bytes, positions: list[int], seconds: float) -> tuple[list[Returned], Death | None]:
        """Run the tasks at `positions` in `payload`. Return the outcomes so far, and the child's death or None."""
        self._progress[RUNNING] = self._progress[WRITTEN] = 0
        if self._spins:
            os.kill(self.pid, signal.SIGCONT)
        chosen = wire.encode(positions)
        os.pwritev(self._batch.fileno(), [payload, chosen], 0)
        with suppress(BrokenPipeError):  # it has died, which the wait will show
            os.write(self._requests, REQUEST.pack(len(payload), len(chosen), seconds))
        death = self._wait(max(seconds, self._idle_seconds))
        if len(payload) > _MAX_KEPT_BYTES:
            empty(self._batch.fileno())
        if self._spins and self.pid:
            os.kill(self.pid, signal.SIGSTOP)
        size = min(self._progress[WRITTEN], MAX_FILE_BYTES)
        written, parts, done = io.BytesIO(os.pread(self._outcomes.fileno(), size, 0)), [], 0
        if size > _MAX_KEPT_BYTES:
            empty(self._outcomes.fileno())
        with suppress(EOFError):
            while True:
                count, encoded = wire.receive(written)
                parts.append(Returned(positions[done : done + count], encoded))
                done += count
        if death is None or done >= len(positions):
            return parts, None
        running = self._progress[RUNNING]
        return parts, Death(positions[running if done <= running < len(positions) else done], death)

    def _wait(self, idle_seconds: float) -> Outcome | None:
        """Wait for the child's report and return None, or return the outcome of its crash or hang.

        Idle time is counted in ticks, not by the clock, so that suspending the whole run causes no false hang.
        """
        watched, tick = [self._reports], _TICK_SECONDS
        waited, progress = 0.0, None  # `progress` is the task's index and the CPU time when the child was last active
        while True:
            if select.select(watched, [], [], tick)[0]:
                if report := os.read(self._reports, REPORT.size):
                    self.is_spoilt, self.spent["starts"], self.spent["compiles"] = REPORT.unpack(report)
                    return None
                watched, tick = [], _TICK_SECONDS / 50  # it is dying, or has closed its descriptors
            state, used = _state_and_cpu_seconds(self.pid)
            if state == "Z":  # a zombie: it has exited
                return self._reap()
            if state == "T":  # stopped by a signal
                self._reap()
                return Outcome("hang", (), "the process is stopped")
            if self._log.tell() > _MAX_KEPT_BYTES:
                empty(self._log.fileno())
            waited += tick
            done = self._progress[RUNNING]
            if progress is None or done != progress[0] or used - progress[1] >= IDLE_SHARE * idle_seconds:
                waited, progress = 0, (done, used)
            elif waited >= idle_seconds:
                self._reap()
                self.may_be_innocent = False
                return Outcome("hang", (), "no answer, and little use of the CPU")

    def _reap(self) -> Outcome:
        """Kill the child, collect its exit status, and classify its death."""
        os.kill(self.pid, signal.SIGKILL)  # a process that is already dying keeps its own status
        _, status, usage = os.wait4(self.pid, 0)
        code, self.pid = os.waitstatus_to_exitcode(status), 0
        self.spent["calls"] = usage.ru_utime + usage.ru_stime - self.spent["starts"] - self.spent["compiles"]
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - LOG_TAIL_BYTES))
        log = self._log.read().decode(errors="replace")
        if code == -signal.SIGPROF:
            return Outcome("hang", (), "no answer within the limit on CPU time")
        # SIGALRM is the watchdog of a script that hangs.
        self.may_be_innocent = code < 0 and -code not in (*FATAL_SIGNALS, signal.SIGALRM)
        cause = signal.Signals(-code).name if code < 0 else f"exit status {code}"
        # No library sends itself SIGKILL; the kernel's out-of-memory killer does.
        if code == -signal.SIGKILL:
            return Outcome("out_of_memory", (), cause, log)
        place, starved = self._faults.read()
        return Outcome("out_of_memory" if starved or is_allocation_failure(log) else "crash", (), cause, log, place)

    def has_grown_by(self, size: int) -> bool:
        """Say whether the child has `size` more resident bytes than the server. Between checks, which are at least a
        tick apart because one takes longer than a small batch, the answer is False."""
        if time.monotonic() < self._next_memory_check:
            return False
        self._next_memory_check = time.monotonic() + _TICK_SECONDS
        return _resident_bytes(self.pid) - _resident_bytes(os.getpid()) > size

    def close(self) -> None:
        if self.pid:
            self._reap()
        os.close(self._reports)
        os.close(self._requests)
        for file in self._files:
            file.close()
        self._faults.close()
