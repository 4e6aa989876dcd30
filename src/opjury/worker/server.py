"""The fork server: it imports the library once, and forks the children that run a job's tasks.

It runs no operation itself, because most libraries hang if forked after one. A request from `runtime/client.py` names a
method of `Server`.
"""

from __future__ import annotations

import faulthandler
import gc
import importlib.metadata
import os
import platform
import select
import shutil
import signal
import socket
import sys
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pickle import PickleBuffer
from typing import IO, Any, NoReturn

import numpy as np

from opjury.calls import wire
from opjury.calls.shared_memory import SharedMemory
from opjury.worker import definitions
from opjury.worker.child import Child, Returned
from opjury.worker.containment import die_with_parent
from opjury.worker.executor import Setup
from opjury.worker.guard import guard_mutants
from opjury.worker.inventory import all_callables, describe_inventory
from opjury.worker.library import Library
from opjury.worker.lines import LineTracer
from opjury.worker.reflection import discover
from opjury.worker.tracing import Tracer

# Compilers keep all that they compile, so a child that has grown by this much is replaced.
MAX_GROWTH_BYTES = 1 << 30
# Ample for a cold network filesystem. An import that takes longer has hung, and the log shows where.
MAX_IMPORT_SECONDS = 900
# A signal such as SIGKILL may come from another process, so a call is blamed only if it dies of one this many times.
_TRIES = 3


def _import_lazy_modules(library: Library) -> None:
    for module in library.adapter.lazy_imports:
        with suppress(ImportError):
            importlib.import_module(module)


class Server:
    def __init__(
        self, setup: Setup, lines: LineTracer | None, streams: list[IO[bytes]], shared_memory: SharedMemory | None
    ) -> None:
        self._setup, self._library, self._tracer = (
            setup._replace(shared_memory=shared_memory),
            setup.library,
            setup.tracer,
        )
        self._lines, self._streams = lines, streams
        self._child: Child | None = None
        self.seconds: dict[str, float] = defaultdict(float)

    def retire_child(self) -> None:
        if self._child is not None:
            self._child.close()
            for part, each in self._child.spent.items():
                self.seconds[part] += each
            self._child = None

    def run(self, payload: bytes, names: list[str], seconds: float, fresh: bool, lives: int) -> list[tuple[Any, ...]]:
        """Run the tasks in `payload`, and return pairs of positions and their encoded outcomes.

        `names` has a name for each task, such as its API. Once the tasks of one name have crashed `lives` times, or
        hung once, the rest of them are skipped: they would spend the budget on one defect. `fresh` starts a new child.
        """
        if fresh:
            self.retire_child()
        parts: list[Returned] = []
        pending = list(range(len(names)))
        deaths: Counter[tuple[str, bool]] = Counter()  # by name, and by whether it was a hang
        tries: Counter[int] = Counter()
        while pending:
            child = self._child = self._child or Child(self._setup, self._streams)
            returned, death = child.run(payload, pending, seconds)
            parts += returned
            pending = pending[sum(len(part.positions) for part in returned) :]
            if not child.pid or child.is_spoilt or child.has_grown_by(MAX_GROWTH_BYTES):
                self.retire_child()
            if death is None:
                continue
            culprit, outcome = death
            tries[culprit] += 1
            if not child.may_be_innocent or tries[culprit] >= _TRIES:
                parts.append(Returned([culprit], wire.encode_outcomes([outcome])))
                name, hung = names[culprit], outcome.status == "hang"
                deaths[name, hung] += 1
                spent = deaths[name, hung] >= (1 if hung else lives)
                # Tasks before the culprit run again if their outcomes were lost with the child.
                pending = [at for at in pending if at < culprit or (at > culprit and not (spent and names[at] == name))]
        return [(part.positions, PickleBuffer(part.encoded_outcomes)) for part in parts]

    def spent(self) -> dict[str, float]:
        """Return the CPU seconds of this server and its children, by activity."""
        self.retire_child()
        return dict(self.seconds)

    def count_lines(self) -> dict[str, int]:
        assert self._lines is not None
        return self._lines.count()

    def describe(self, name: str, package: str) -> dict[str, Any]:
        """Describe the library. Its version is that of `package`, or if that is empty, that of the module `name`."""
        declared = None if package else getattr(sys.modules[name], "__version__", None)
        return {
            "version": str(declared or importlib.metadata.version(package or name)),
            "python_version": platform.python_version(),
            "numpy_version": np.__version__,
            "dialect": tuple(self._library.dialect),
            "narrowed_dtypes": sorted(self._library.adapter.narrowed_dtypes),
            "internal_errors": self._library.adapter.internal_errors,
            "submodules": [module for module in self._library.imported if "." in module],
        }

    def describe_adapter(self) -> tuple[list[str], dict[str, str]]:
        """Return the optional fields that the adapter defines, and its misspelt names."""
        return self._library.adapter.defined, self._library.misspelt_names

    def discover(self, namespaces: list[str]) -> list[dict[str, Any]]:
        return discover(self._library, namespaces)

    def digests_of(self, module: str) -> str:
        return definitions.digests_of(module)

    def changes_since(self, module: str, earlier: str) -> tuple[list[str], dict[str, float]]:
        return definitions.changes_since(module, earlier)

    def inventory(self, namespaces: list[str], developer_modules: list[str]) -> dict[str, Any]:
        """Describe what crash fuzzing can call. From now on, tracing records the calls of these callables."""
        self.preload([])
        self._tracer.callables = all_callables(self._library, namespaces, developer_modules)
        return describe_inventory(self._library, self._tracer.callables)

    def warm_compiler(self) -> None:
        """Set the compiler up once for all children. An error is ignored, since the first compile then reports it."""
        with suppress(Exception):
            self._library.adapter.warm_compiler()
        self.preload([])

    def preload(self, names: list[str]) -> None:
        """Import the library's lazy modules, and those that `names` need, once for all children."""
        self.retire_child()
        _import_lazy_modules(self._library)
        for name in names:
            self._library.resolve(name)
        gc.freeze()


_MakeServer = Callable[[list[IO[bytes]], "SharedMemory | None"], Server]


def _serve(
    make: _MakeServer, requests: IO[bytes], replies: IO[bytes], shared_memory: Sequence[int], imported: float = 0
) -> NoReturn:
    """Answer the requests of one job.

    `shared_memory` has the descriptor of the memory that the job shares, or is empty. `imported` is the CPU time of a
    shared server's import, which is charged to its first job.
    """
    die_with_parent()
    server = make([requests, replies], SharedMemory.of(shared_memory[0]) if shared_memory else None)
    try:
        wire.send(replies, "ready")
        used = -imported
        while True:
            request, arguments = wire.receive(requests)
            wire.send(replies, getattr(server, request)(*arguments))
            before, used = used, time.process_time()
            server.seconds["transport" if request == "run" else "imports"] += used - before
    except (EOFError, ConnectionError):
        server.retire_child()
        os._exit(0)  # some libraries take seconds to shut down


def _has_writer(pipe: int) -> bool:
    """Say whether a pipe's write end is open. `select` alone would wait for ever on a named pipe whose writer left
    before it was opened."""
    try:
        return bool(os.read(pipe, 1))
    except BlockingIOError:
        return True


def _serve_many(make: _MakeServer, listening: int, lifeline: int) -> NoReturn:
    """Fork a server for each job that connects, until the run closes the other end of `lifeline`."""
    listener = socket.socket(fileno=listening)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for them
    imported = time.process_time()
    while _has_writer(lifeline):
        if listening not in select.select([listening, lifeline], [], [])[0]:
            continue
        with listener.accept()[0] as connection:
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                listener.close()
                shared_memory = socket.recv_fds(connection, 1, 1)[1]
                descriptor = connection.detach()
                _serve(make, os.fdopen(os.dup(descriptor), "rb"), os.fdopen(descriptor, "wb"), shared_memory, imported)
        imported = 0
    shutil.rmtree(os.getcwd(), ignore_errors=True)  # its scratch folder, which outlives the job that made it
    os._exit(0)


def _reopen(standard: tuple[int, ...]) -> None:
    """Point descriptors 0, 1 and 2 at those in `standard`, and replace Python's streams if they were closed."""
    for number, descriptor in enumerate(standard):
        os.dup2(descriptor, number)
    if sys.stdout.closed or sys.stderr.closed:
        sys.stdout = sys.stderr = open(2, "w", buffering=1, errors="replace", closefd=False)  # noqa: SIM115


def main() -> None:
    # Libraries print to stdout, so the protocol moves to descriptors of its own.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    standard = (os.open(os.devnull, os.O_RDONLY), *[os.dup(2)] * 2)
    _reopen(standard)

    # `sharing` has a shared server's listening socket and lifeline, and is empty for a private server.
    adapter, namespaces, memory_bytes, sharing, shared_memory, seeks_crashes, device = wire.receive(requests)
    guard = partial(guard_mutants, device) if seeks_crashes else None
    if not seeks_crashes:  # crashes depend on the heap's layout, so crash fuzzing keeps a script's allocator settings
        wire.tune_memory()
    if not sharing:
        die_with_parent()
    faulthandler.dump_traceback_later(MAX_IMPORT_SECONDS, exit=True)
    lines = LineTracer.if_asked_for()
    library = Library(adapter, device)
    library.expand(namespaces)
    if sharing:  # some job of the run will need them, and each child of that job would import them again
        _import_lazy_modules(library)
    faulthandler.cancel_dump_traceback_later()
    _reopen(standard)  # in case the import has closed them
    warnings.simplefilter("ignore")
    gc.freeze()  # else each child's first collection copies the whole heap
    make = partial(Server, Setup(library, Tracer(library), memory_bytes, guard), lines)
    if sharing:
        _serve_many(make, *sharing)
    _serve(make, requests, replies, shared_memory)
