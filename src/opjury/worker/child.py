"""The forked process that runs code under test, and the parent's handle on it."""

from __future__ import annotations

import ctypes
import io
import os
import resource
import select
import signal
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import IO, NoReturn

from opjury.calls import wire
from opjury.calls.model import Attempt, Call, Outcome, Task, Trace
from opjury.worker.faults import FaultRecorder
from opjury.worker.library import Library, describe_exception, is_allocation_failure
from opjury.worker.modes import load_source, new_module
from opjury.worker.tracing import Tracer

# The time limit counts CPU time, so that a busy machine makes no hangs. A deadlock uses none, so a call also
# hangs if it gets less than this share of a core for that long.
IDLE_SHARE = 0.02
MIN_IDLE_SECONDS = 2
LOG_TAIL_BYTES = 2000
MAX_FILE_BYTES = 1 << 30
_PR_SET_PDEATHSIG = 1
_DONE, _SPOILT = b".", b"!"


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def memory_limit_kind(device: str) -> int:
    """CUDA reserves far more address space than there is memory, so there only what can be written counts."""
    return resource.RLIMIT_DATA if device == "cuda" else resource.RLIMIT_AS


def _run_script(source: str) -> Outcome:
    try:
        code = load_source(source)
        exec(code, new_module(code, {}))
    except Exception as error:
        return describe_exception(error)
    return Outcome("ok")


def _resident_bytes(pid: int) -> int:
    with open(f"/proc/{pid}/statm") as statm:
        return int(statm.read().split()[1]) * resource.getpagesize()


def _cpu_seconds(pid: int) -> float:
    with open(f"/proc/{pid}/stat") as stat:
        fields = stat.read().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Child:
    """Each outcome is appended to a file as it is known. So the first call without one is the call that died,
    and the parent sleeps through a batch."""

    def __init__(
        self,
        library: Library,
        memory_bytes: int,
        inherited: list[IO[bytes]],
        tracer: Tracer,
        guard: Callable[[], None] | None,
    ) -> None:
        """With a `guard` it runs untrusted calls, and records where they fault."""
        self._guard = guard
        self.is_spoilt = False  # after a sticky error of CUDA's, every later call would fail too
        self._library, self._tracer = library, tracer
        self._faults = FaultRecorder(library.adapter.get("HELPER_FRAMES", "")) if guard else None
        self._outcomes = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        request_read, request_write = os.pipe()
        self._done, done_write = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            for descriptor in (request_write, self._done, *(stream.fileno() for stream in inherited)):
                os.close(descriptor)
            self._serve(memory_bytes, os.fdopen(request_read, "rb"), done_write)
        os.close(request_read)
        os.close(done_write)
        self._requests = os.fdopen(request_write, "wb")
        if not os.read(self._done, 1):  # or every call would seem to crash
            raise RuntimeError(f"a forked process could not be set up:\n{self._reap().log}")

    def _forget_output(self) -> None:
        """What an earlier call printed says nothing of the next one's death."""
        if self._log.tell():
            self._log.seek(0)
            self._log.truncate()

    def _perform(self, task: Task, seconds: float) -> Outcome:
        if isinstance(task, Call):
            return self._library.run(task)
        if isinstance(task, Attempt):
            if self._faults:
                self._faults.arm()
            return self._library.attempt(task.call)
        return self._tracer.run(task, seconds) if isinstance(task, Trace) else _run_script(task)

    def _serve(self, memory_bytes: int, requests: IO[bytes], done: int) -> NoReturn:
        try:
            die_with_parent()
            os.dup2(self._log.fileno(), 1)
            os.dup2(self._log.fileno(), 2)
            resource.setrlimit(memory_limit_kind(self._library.device), (memory_bytes, memory_bytes))
            resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, MAX_FILE_BYTES))
            signal.signal(signal.SIGPROF, signal.SIG_DFL)
            self._library.wake()
            if self._guard:
                self._guard()
            os.write(done, _DONE)
            while True:
                payload, positions, seconds = wire.receive(requests)
                tasks = wire.decode(payload)
                report = _DONE
                for position in positions:
                    signal.setitimer(signal.ITIMER_PROF, seconds)
                    self._forget_output()
                    outcome = self._perform(tasks[position], seconds)
                    self._outcomes.write(wire.frame(wire.encode(outcome)))
                    if self._library.device == "cuda" and outcome.status != "ok" and not self._library.is_sound():
                        report = _SPOILT
                        break
                signal.setitimer(signal.ITIMER_PROF, 0)
                os.write(done, report)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)

    def run(self, payload: bytes, positions: list[int], seconds: float) -> tuple[list[bytes], Outcome | None]:
        """The encoded outcomes of the tasks that returned, and how the child died, if it did."""
        self._outcomes.seek(0)  # the child shares the offset
        self._outcomes.truncate()
        try:
            wire.send(self._requests, (payload, positions, seconds))
            death = self._wait(max(seconds, MIN_IDLE_SECONDS))
        except BrokenPipeError:
            death = self._reap()
        self._outcomes.seek(0)
        written = io.BytesIO(self._outcomes.read())
        return list(iter(lambda: wire.read_frame(written), None)), death

    def _wait(self, seconds: float) -> Outcome | None:
        used, size = _cpu_seconds(self.pid), 0
        while not select.select([self._done], [], [], seconds)[0]:
            used_before, size_before = used, size
            used, size = _cpu_seconds(self.pid), os.fstat(self._outcomes.fileno()).st_size
            if size == size_before and used - used_before < IDLE_SHARE * seconds:
                self._reap()
                return Outcome("hang", (), "no answer, and little use of the CPU")
        report = os.read(self._done, 1)
        self.is_spoilt = report == _SPOILT
        return None if report else self._reap()

    def _reap(self) -> Outcome:
        os.kill(self.pid, signal.SIGKILL)  # a process that is already dying keeps its own status
        code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        self.pid = 0
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - LOG_TAIL_BYTES))
        log = self._log.read().decode(errors="replace")
        if code == -signal.SIGPROF:
            return Outcome("hang", (), "no answer within the limit on CPU time")
        cause = signal.Signals(-code).name if code < 0 else f"exit status {code}"
        # No library sends itself SIGKILL; the kernel's out-of-memory killer does.
        if code == -signal.SIGKILL:
            return Outcome("out_of_memory", (), cause, log)
        place, starved = self._faults.read() if self._faults else ("", False)
        return Outcome("out_of_memory" if starved or is_allocation_failure(log) else "crash", (), cause, log, place)

    def growth_bytes(self) -> int:
        return _resident_bytes(self.pid) - _resident_bytes(os.getpid())

    def close(self) -> None:
        if self.pid:
            self._reap()
        os.close(self._done)
        self._outcomes.close()
        self._log.close()
        if self._faults:
            self._faults.close()
        with suppress(BrokenPipeError):
            self._requests.close()
