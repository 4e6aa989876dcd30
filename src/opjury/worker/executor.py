"""What a forked child does: it runs batches of tasks, and writes down their outcomes as it goes.

The parent's side is in `child.py`. If this process dies, the parent blames the task at `progress[RUNNING]` and keeps
only the outcomes written so far. So `RUNNING` must be set before any library code runs for a task.

For speed, small calls are prepared (see `Library.prepare`) and run in stretches: consecutive calls whose tensors are
made together, and whose outcomes are written together. Any other task runs alone.
"""

from __future__ import annotations

import io
import os
import pkgutil
import re
import resource
import signal
import struct
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stdout
from pickle import PickleBuffer
from typing import NamedTuple, NoReturn

import numpy as np

from opjury.calls import Program, wire
from opjury.calls.model import (
    Attempt,
    Brief,
    Call,
    Metered,
    Outcome,
    Procedure,
    Task,
    Tensor,
    Trace,
    dtype_name,
    refilled,
)
from opjury.calls.shared_memory import SharedMemory, Span
from opjury.worker.containment import die_with_parent, memory_limit_kind, name_process
from opjury.worker.faults import FATAL_SIGNALS, FaultRecorder
from opjury.worker.library import Library, Prepared, describe_exception
from opjury.worker.modes import load_source, new_module
from opjury.worker.tracing import Tracer

_PACKAGES = "/site-packages/"
_MAX_FRAMES = 8
_MAX_LOG_CHARACTERS = 1500
PROCESS_NAME = "opjury-calls"
MAX_FILE_BYTES = 1 << 30
# Before each batch: the sizes of the encoded tasks and of the positions to run, which follow them; and the time limit.
REQUEST = struct.Struct("<QQd")
# After each batch: whether the child is unfit for more, and its CPU seconds so far on starting and on compiling.
REPORT = struct.Struct("<?dd")
RUNNING, WRITTEN = 0, 1  # in `progress`: the task's place in the batch, and the bytes of outcomes so far
# The limits of a stretch. If the child dies, no more work than this is lost.
_STRETCH_SECONDS = 0.02
_STRETCH_CALLS = 256
_STRETCH_BYTES = 1 << 19  # of arguments, so that they are still in the CPU's cache when they are used


class Setup(NamedTuple):
    """What every child of a server is given. Only crash fuzzing has a `guard`: a function that the child calls once, at
    its start, to restrict what hostile calls can do."""

    library: Library
    tracer: Tracer
    memory_bytes: int
    guard: Callable[[], None] | None
    shared_memory: SharedMemory | None = None


def _failure_of_script(error: BaseException) -> str:
    """Print the exception that a script failed for, with the frames in installed packages unless it is an assertion."""
    cause = error.__cause__ if isinstance(error, AssertionError) and error.__cause__ else error
    frames = [each for each in traceback.extract_tb(cause.__traceback__) if _PACKAGES in each.filename]
    lines = traceback.format_list(frames[-_MAX_FRAMES:]) if cause is not error else []
    text = "".join(["Traceback (most recent call last):\n"] * bool(lines) + lines)
    text += "".join(traceback.format_exception_only(type(cause), cause))
    return re.sub(rf"/[^\s\"']*{_PACKAGES}", "", text)  # where the packages lie is the user's own business


def _run_script(source: str) -> Outcome:
    """Run a script. If it fails, the outcome's log has what it printed, and its exception."""
    with redirect_stdout(io.StringIO()) as printed:
        try:
            code = load_source(source)
            exec(code, new_module(code, {}))
        except Exception as error:
            log = printed.getvalue()[-_MAX_LOG_CHARACTERS:] + _failure_of_script(error)[: 2 * _MAX_LOG_CHARACTERS]
            return describe_exception(error)._replace(log=log)
    return Outcome("ok")


def _count_functions(call: Call, library: Library) -> Outcome:
    events: Counter[str] = Counter()

    def note(_frame: object, event: str, _argument: object) -> None:
        events[event] += 1

    library.run(call)
    sys.setprofile(note)
    library.run(call)
    sys.setprofile(None)
    return Outcome("ok", (Tensor.of(np.array(events["call"])),))


def _run_procedure(procedure: Procedure, library: Library) -> Outcome:
    try:
        function = pkgutil.resolve_name(f"opjury.worker.user_code.{procedure.name}")
        reply = wire.encode(function(library, *procedure.arguments))
    except Exception as error:
        return describe_exception(error)._replace(log=traceback.format_exc())
    return Outcome("ok", (Tensor("uint8", (len(reply),), reply),))


class Executor:
    """The child's main loop. `batch`, `outcomes` and `log` are descriptors of files that the parent has open under the
    same numbers. `progress` is memory that both share."""

    def __init__(
        self, setup: Setup, batch: int, outcomes: int, log: int, progress: memoryview, faults: FaultRecorder
    ) -> None:
        self._setup, self._library, self._batch = setup, setup.library, batch
        self._outcomes, self._log, self._progress, self._faults = outcomes, log, progress, faults
        self._is_new = True  # this process has finished no task yet

    def _perform(self, task: Task, seconds: float) -> Outcome:
        """Run one task that is not part of a stretch."""
        if isinstance(task, (Program, Call)):
            return self._library.run(task)
        if type(task) is tuple:  # a `Refill`: a call, and new bytes for its tensors
            return self._library.run(refilled(*task))
        if isinstance(task, Procedure):
            return _run_procedure(task, self._library)
        if isinstance(task, Metered):
            return _count_functions(task.call, self._library)
        if isinstance(task, Attempt):
            self._faults.arm()
            return self._library.attempt(task.program)
        return self._setup.tracer.run(task, seconds) if isinstance(task, Trace) else _run_script(str(task))

    def _can_print(self) -> bool:
        """Say whether both standard streams are still open on one file. A call under test may close or replace them."""
        try:
            return os.path.sameopenfile(1, 2) and not (sys.stdout.closed or sys.stderr.closed)
        except OSError:
            return False

    def _load(self, prepared: list[Prepared | None], start: int) -> int:
        """Make the tensors for a stretch of calls from `start`, and return the index after the last of them.

        It stops after a short time, because the first call's time limit is already running.
        """
        end, size = time.perf_counter() + _STRETCH_SECONDS, 0
        for position, ready in enumerate(prepared[start : start + _STRETCH_CALLS], start):
            self._progress[RUNNING] = position
            if ready is None:  # this task must run alone
                return position
            _, _, _, unmade_tensors = ready
            for _, _, array in unmade_tensors:
                size += array.nbytes
            load_error = self._library.load(ready)  # it only ends the stretch: `perform` tries again and reports it
            if load_error or size > _STRETCH_BYTES or time.perf_counter() > end:
                break
        return position + 1

    def _may_be_spoilt(self, outcome: Outcome) -> bool:
        """Say whether a call may have damaged the process. An ordinary exception on the CPU does not."""
        if outcome.status == "error":
            return self._library.device == "cuda" or not self._can_print()
        return outcome.status != "ok"

    def _run_stretch(
        self, prepared: list[Prepared | None], rooms: dict[int, Span], start: int, stop: int
    ) -> list[Outcome | Brief]:
        """Run the loaded calls from `start` to `stop`. `rooms` has the shared memory for each one's result.

        It ends early at a call that prints or may have damaged the process, so that no later call is blamed for that.
        """
        library, progress, log, performed = self._library, self._progress, self._log, []
        end = time.perf_counter() + _STRETCH_SECONDS
        for position in range(start, stop):
            ready, prepared[position] = prepared[position], None
            assert ready is not None
            progress[RUNNING] = position
            result = library.perform(ready)
            performed.append(result)
            spoilt = type(result) is Outcome and self._may_be_spoilt(result)
            if spoilt or time.perf_counter() > end or _has_output(log):
                break
        for position, result in enumerate(performed):
            progress[RUNNING] = start + position
            performed[position] = library.fetch(result)
        return list(map(self._brief, performed, map(rooms.get, range(start, stop))))

    def _brief(self, fetched: np.ndarray | Outcome, room: Span | None) -> Outcome | Brief:
        """Reduce an array to its dtype, shape and data. The data goes into `room` in shared memory, if it has one."""
        if isinstance(fetched, Outcome):
            return fetched
        shared_memory = self._setup.shared_memory
        data = shared_memory.put_result(fetched, room) if shared_memory and room else fetched.tobytes()
        return dtype_name(fetched.dtype), fetched.shape, data

    def _write(self, outcomes: list[Outcome | Brief]) -> None:
        """Append outcomes to the file that the parent reads, even after this process has died."""
        message = wire.framed((len(outcomes), PickleBuffer(wire.encode_outcomes(outcomes, self._library.device))))
        start = self._progress[WRITTEN]
        try:
            self._progress[WRITTEN] += os.pwritev(self._outcomes, message, start)
        except OSError:  # a call has closed our descriptor, so reopen the file through the parent's
            again = os.open(f"/proc/{os.getppid()}/fd/{self._outcomes}", os.O_WRONLY)
            self._progress[WRITTEN] += os.pwritev(again, message, start)
            signal.raise_signal(signal.SIGKILL)  # the parent takes this for an outside kill, and blames no later call

    def _run_batch(self, tasks: list[Task], seconds: float) -> bool:
        """Run the tasks, and return whether this process is still usable. If not, another child runs the rest."""
        library, position, loaded = self._library, 0, 0  # the tasks before `loaded` have their tensors
        rooms = self._setup.shared_memory.take_arguments(tasks) if self._setup.shared_memory else {}
        prepared = library.prepare(tasks)
        while position < len(tasks):
            self._progress[RUNNING] = position
            signal.setitimer(signal.ITIMER_PROF, seconds)  # SIGPROF then kills us, which the parent reads as a hang
            if _has_output(self._log):  # the parent reports the log with a death, so drop earlier calls' output
                empty(self._log)
            if loaded <= position:
                loaded = self._load(prepared, position)
            # The stretch is empty if this task is not a prepared call.
            outcomes = self._run_stretch(prepared, rooms, position, loaded) or [self._perform(tasks[position], seconds)]
            failed = isinstance(last := outcomes[-1], Outcome) and last.status != "ok"
            follows_other_calls = not self._is_new or len(outcomes) != 1
            if failed and follows_other_calls and not self._can_print():
                # The last call may have failed only because an earlier one closed the streams. A new child reruns it.
                self._write(outcomes[:-1])
                return False
            self._is_new = False
            self._write(outcomes)
            position += len(outcomes)
            if failed and library.device == "cuda" and not library.is_sound():
                return False  # some CUDA errors persist, and would fail every later call in this process
        return True

    def serve(self, requests: int, reports: int) -> NoReturn:
        """Set this process up, and run batches until it is killed. Each is announced by a `REQUEST` on the pipe
        `requests`. A `REPORT` goes to the pipe `reports` after the set-up and after each batch."""
        try:
            die_with_parent()
            name_process(PROCESS_NAME)
            os.dup2(self._log, 1)
            os.dup2(self._log, 2)
            resource.setrlimit(memory_limit_kind(self._library.device), (self._setup.memory_bytes,) * 2)
            resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, MAX_FILE_BYTES))
            # A signal handler would hide the cause of death, and Paddle's handler waits for ever on a damaged heap.
            for number in (signal.SIGPROF, signal.SIGINT, signal.SIGTERM, *FATAL_SIGNALS):
                signal.signal(number, signal.SIG_DFL)
            self._library.wake()
            if self._setup.guard:
                self._setup.guard()
            compiling = self._library.adapter.compile_seconds
            fit, starting = True, time.process_time() - compiling()
            while True:
                os.write(reports, REPORT.pack(not fit, starting, compiling()))
                task_bytes, position_bytes, seconds = REQUEST.unpack(os.read(requests, REQUEST.size))
                tasks = wire.decode(os.pread(self._batch, task_bytes, 0))
                positions = wire.decode(os.pread(self._batch, position_bytes, task_bytes))
                fit = self._run_batch([tasks[position] for position in positions], seconds)
                signal.setitimer(signal.ITIMER_PROF, 0)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)


def _has_output(log: int) -> bool:
    try:
        return bool(os.lseek(log, 0, os.SEEK_CUR))
    except OSError:  # the library has closed it
        return False


def empty(descriptor: int) -> None:
    """Truncate a file and rewind it. Parent and child share the offset, so that is rewound for both."""
    os.lseek(descriptor, 0, os.SEEK_SET)
    os.ftruncate(descriptor, 0)
