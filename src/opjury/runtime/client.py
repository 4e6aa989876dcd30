"""Sends batches of calls to fork servers. Each has imported one library, and runs the calls in forked children."""

import errno
import logging
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from pickle import PickleBuffer
from threading import Event, Thread
from typing import Any, Self

from opjury.calls import Call, Outcome, Program, Task, wire
from opjury.calls.model import Procedure
from opjury.calls.shared_memory import SharedMemory, memory_file
from opjury.calls.text import map_text
from opjury.config import Limits
from opjury.credentials import DISTINCT_LENGTH, without_secrets
from opjury.errors import OpjuryError
from opjury.runtime import cpu_profile
from opjury.runtime.building import ensure_built
from opjury.runtime.environments import Environment
from opjury.runtime.launching import launch
from opjury.runtime.lifetime import kill_frozen
from opjury.store.archive import FULL_DISK_BYTES

_LOG = logging.getLogger(__name__)
# The time limit of a program that is compiled. It also limits idle time, as when torch waits for g++.
COMPILE_SECONDS = 180
_LOG_TAIL_BYTES = 4000
_MAX_CRASHES_PER_BATCH = 3
_TRIES = 3
_WATCH_SECONDS = 3
# These requests change a server's state, so they are repeated for its replacement.
_LASTING = ("preload", "warm_compiler", "inventory")
# For replies that hold names. A short secret might be one of those, and so is left alone there.
_without_distinct_secrets = partial(without_secrets, shortest=DISTINCT_LENGTH)


def _without_secrets_in(outcome: Outcome) -> Outcome:
    """Mask the credentials that a library has quoted, or has passed to a traced call."""
    traced = map_text(_without_distinct_secrets, outcome.traced)
    return outcome._replace(detail=without_secrets(outcome.detail), log=without_secrets(outcome.log), traced=traced)


def _api_of(task: Any) -> str:
    """Name the API that a task's death counts against. For a program, it is that of the last call."""
    call = task[0] if type(task) is tuple else task.body[-1] if type(task) is Program else task
    return call.api if type(call) is Call else ""


class Worker:
    """One library's fork server. The library is imported while the caller goes on. A server that is killed or frozen
    is replaced, and asked again."""

    def __init__(self, environment: Environment, limits: Limits) -> None:
        ensure_built(environment)
        self.environment = environment
        self._limits = limits
        self._knows_secrets = bool(environment.credentials())
        self._lasting: list[tuple[str, tuple[Any, ...]]] = []
        self._asking: object = None  # the request that awaits its reply, if any
        self.deaths: Counter[str] = Counter()
        self._shared_file = memory_file()
        # Shared memory cannot be handed to a container, and a mutant could damage it.
        shares = environment.runtime == "venv" and not environment.seeks_crashes
        self._shared_memory = SharedMemory(self._shared_file) if shares else None
        self._launch()

    def _launch(self) -> None:
        self._ready = False
        with ExitStack() as stack:
            shared_memory = (self._shared_file.fileno(),) if self._shared_memory else ()
            self._link = launch(self.environment, self._limits, shared_memory, stack)
            closed = Event()
            stack.callback(closed.set)
            Thread(target=self._watch, args=(closed, self._link.log.parent), daemon=True).start()
            self._resources = stack.pop_all()

    def _watch(self, closed: Event, scratch: Path) -> None:
        """Kill the server if it has been stopped by a signal while one request stays unanswered."""
        before = None
        while not closed.wait(_WATCH_SECONDS):
            if self._asking is not None and self._asking is before:
                kill_frozen(scratch)
            before = self._asking

    def _failure(self, cause: Exception) -> OpjuryError:
        """Make the error for a server that is lost or never started, with the end of its log."""
        what = "lost its fork server" if self._ready else "failed to import"
        tail = b""
        with suppress(FileNotFoundError), self._link.log.open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
            tail = log.read()
        where = self.environment.image or self.environment.python
        reason = f" ({cause})" if isinstance(cause, wire.WireError) else ""
        text = without_secrets(tail.decode(errors="replace"))  # by itself, since it may start inside one
        return OpjuryError(f"{self.environment.name} {what} in {where}{reason}. Its log:\n{text}")

    def _exchange(self, message: tuple[str, tuple[Any, ...]]) -> Any:
        self._asking = message
        wire.send(self._link.requests, message)
        if not self._ready:
            self._ready = wire.receive(self._link.replies) == "ready"
        reply, self._asking = wire.receive(self._link.replies), None
        return reply

    def ask(self, request: str, *arguments: Any) -> Any:
        """Call the server's method `request`, and return its reply. Replace a server that is gone, and ask again."""
        for tried in count(1):
            try:
                for earlier in self._lasting if tried > 1 else ():
                    self._exchange(earlier)
                reply = self._exchange((request, arguments))
                break
            except (EOFError, ConnectionError, wire.WireError) as error:
                if tried == _TRIES or isinstance(error, wire.WireError):
                    raise self._failure(error) from error
            _LOG.warning("%s's fork server is gone; starting another", self.environment.name)
            self._end()
            self._launch()
        if request in _LASTING:
            self._lasting.append((request, arguments))
        return map_text(_without_distinct_secrets, reply) if self._knows_secrets else reply

    def _refuse_full_disk(self, outcome: Outcome) -> None:
        """Raise if an error comes from a full disk, or a compiler's failure to write would count as a refusal."""
        if os.strerror(errno.ENOSPC) in outcome.detail:
            for folder in (self._link.log.parent, self.environment.compile_cache):
                if folder.exists() and shutil.disk_usage(folder).free < FULL_DISK_BYTES:
                    raise OpjuryError(f"The disk of {folder} is full.")

    def run(
        self, tasks: Sequence[Task], *, fresh: bool = False, seconds: float | None = None, kinds: Sequence[str] = ()
    ) -> list[Outcome]:
        """Run tasks, and return an outcome for each. `fresh` starts from a process that has run nothing. With `kinds`,
        a death skips the later tasks of its kind; without, an API's are skipped after a few deaths."""
        if not tasks:
            return []
        names = list(kinds) or list(map(_api_of, tasks))
        lives = 1 if kinds else _MAX_CRASHES_PER_BATCH
        payload = wire.encode(self._shared_memory.put_arguments(tasks) if self._shared_memory else list(tasks))
        replies = self.ask("run", PickleBuffer(payload), names, seconds or self._limits.seconds, fresh, lives)
        try:
            outcomes = wire.decode_outcomes(replies, len(tasks), self._shared_memory)
        except wire.WireError as error:
            raise self._failure(error) from error
        if self._knows_secrets:
            outcomes = list(map(_without_secrets_in, outcomes))
        for outcome in outcomes:
            if outcome.status in ("crash", "hang"):
                self.deaths[outcome.status] += 1
            elif outcome.status == "error":
                self._refuse_full_disk(outcome)
        return outcomes

    def run_until_death(
        self, tasks: Sequence[Task], *, fresh: bool = False, seconds: float | None = None
    ) -> list[Outcome]:
        """Run tasks all in one process, and skip those after a death."""
        return self.run(tasks, fresh=fresh, seconds=seconds, kinds=[""] * len(tasks))

    def perform(
        self, procedure: Procedure, *, fresh: bool = False, seconds: float | None = None
    ) -> tuple[Outcome, Any]:
        """Run a procedure. Return its outcome, and what it returned, which is None unless the outcome is "ok"."""
        (outcome,) = self.run([procedure], fresh=fresh, seconds=seconds)
        return outcome._replace(values=()), wire.decode(outcome.values[0].data) if outcome.values else None

    def _end(self) -> None:
        if self.environment.runtime != "venv":  # a container is waited for
            kill_frozen(self._link.log.parent)
        with suppress(ConnectionError):  # from flushing to a server that is gone
            self._resources.close()

    def seconds(self) -> float:
        """Return the CPU time of the server and its children so far."""
        return float(sum(self.ask("spent").values())) if self._ready else 0

    def close(self) -> None:
        if cpu_profile.is_kept() and self._ready and self._asking is None:
            cpu_profile.add(self.environment.name, self.ask("spent"))
        self._end()
        self._shared_file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Pool(dict[str, Worker]):
    """Workers by library name, each started at its first use."""

    def __init__(self, environments: Iterable[Environment], limits: Limits) -> None:
        self.environments = {each.name: each for each in environments}
        self.limits = limits

    @cached_property
    def on_cpu(self) -> "Pool":
        """The same libraries, kept off the GPU."""
        return Pool((each.on_cpu() for each in self.environments.values()), self.limits)

    @property
    def without_gpu(self) -> "Pool":
        """This pool, unless a library is on the GPU. Then it is `on_cpu`."""
        return self.on_cpu if any(each.device == "cuda" for each in self.environments.values()) else self

    def seconds(self) -> float:
        return sum(worker.seconds() for worker in self.values())

    def __missing__(self, name: str) -> Worker:
        self[name] = Worker(self.environments[name], self.limits)
        return self[name]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in (*self.values(), *self.on_cpu.values()):
            worker.close()
