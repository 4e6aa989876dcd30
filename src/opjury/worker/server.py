"""The fork server. It imports the library and runs no operation, because most libraries hang if forked after one."""

from __future__ import annotations

import faulthandler
import gc
import importlib.metadata
import os
import platform
import resource
import select
import shutil
import signal
import socket
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import IO, Any, NoReturn

import numpy as np

from opjury.calls import wire
from opjury.calls.model import Outcome
from opjury.worker.child import Child, die_with_parent
from opjury.worker.containment import confine_to
from opjury.worker.inventory import all_callables, describe_inventory
from opjury.worker.library import Library
from opjury.worker.reflection import discover
from opjury.worker.tracing import Tracer

# Compilers keep all that they compile, so a child that has grown by this much is replaced.
MAX_GROWTH_BYTES = 1 << 30
# Ample for a cold network filesystem. An import that takes longer has hung, and the log shows where.
MAX_IMPORT_SECONDS = 900


def _import_lazy_modules(library: Library) -> None:
    for module in library.adapter.get("LAZY_IMPORTS", ()):
        with suppress(ImportError):
            importlib.import_module(module)


class Server:
    def __init__(
        self, library: Library, memory_bytes: int, streams: list[IO[bytes]], guard: Callable[[], None] | None
    ) -> None:
        self._guard = guard
        self._tracer = Tracer(library)
        self._library = library
        self._memory_bytes = memory_bytes
        self._streams = streams
        self._child: Child | None = None

    def retire_child(self) -> None:
        if self._child is not None:
            self._child.close()
            self._child = None

    def run(self, payload: bytes, names: list[str], seconds: float, fresh: bool, lives: int) -> list[bytes]:
        """One encoded outcome for each task in `payload`. Once the tasks of one of `names` have crashed `lives`
        times, or hung once, the rest of them are skipped: they would spend the budget on one defect."""
        if fresh:
            self.retire_child()
        outcomes = [wire.encode(Outcome("skipped"))] * len(names)
        pending = list(range(len(names)))
        deaths: Counter[tuple[str, bool]] = Counter()
        while pending:
            if self._child is None:
                self._child = Child(self._library, self._memory_bytes, self._streams, self._tracer, self._guard)
            returned, death = self._child.run(payload, pending, seconds)
            for position, outcome in zip(pending, returned):
                outcomes[position] = outcome
            pending = pending[len(returned) :]
            if death is not None or self._child.is_spoilt or self._child.growth_bytes() > MAX_GROWTH_BYTES:
                self.retire_child()
            if death is not None and pending:
                culprit = pending.pop(0)
                outcomes[culprit] = wire.encode(death)
                name, hung = names[culprit], death.status == "hang"
                deaths[name, hung] += 1
                if deaths[name, hung] >= (1 if hung else lives):
                    pending = [position for position in pending if names[position] != name]
        return outcomes

    def describe(self, name: str, package: str) -> dict[str, Any]:
        return {
            "version": importlib.metadata.version(package) if package else str(sys.modules[name].__version__),
            "python_version": platform.python_version(),
            "numpy_version": np.__version__,
            "dialect": tuple(self._library.dialect),
            "submodules": [module for module in self._library.imported if "." in module],
        }

    def discover(self, namespaces: list[str]) -> list[dict[str, Any]]:
        return discover(self._library, namespaces)

    def inventory(self, namespaces: list[str], developer_modules: list[str]) -> dict[str, Any]:
        """From now on, a traced program's calls of these callables are recorded."""
        self.preload([])
        self._tracer.callables = all_callables(self._library, namespaces, developer_modules)
        return describe_inventory(self._library, self._tracer.callables)

    def warm_compiler(self) -> None:
        """Here, once, and not in every child. If it fails, so does the first compile, which says why."""
        with suppress(Exception):
            self._library.adapter.get("warm_compiler", lambda: None)()
        self.preload([])

    def preload(self, names: list[str]) -> None:
        """Import what these need here, once, and not in every child."""
        self.retire_child()
        _import_lazy_modules(self._library)
        for name in names:
            self._library.resolve(name)
        gc.freeze()


_MakeServer = Callable[[list[IO[bytes]]], Server]


def _serve(make: _MakeServer, requests: IO[bytes], replies: IO[bytes]) -> NoReturn:
    die_with_parent()
    server = make([requests, replies])
    try:
        wire.send(replies, "ready")
        while True:
            request, arguments = wire.receive(requests)
            wire.send(replies, getattr(server, request)(*arguments))
    except (EOFError, ConnectionError):
        server.retire_child()
        os._exit(0)  # some libraries take seconds to shut down


def _has_writer(pipe: int) -> bool:
    """`select` alone would wait for ever on a named pipe whose writer left before it was opened."""
    try:
        return bool(os.read(pipe, 1))
    except BlockingIOError:
        return True


def _serve_many(make: _MakeServer, listening: int, lifeline: int) -> NoReturn:
    """Fork a server for each job that connects, until the run closes the other end of `lifeline`."""
    listener = socket.socket(fileno=listening)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for them
    while _has_writer(lifeline):
        if listening not in select.select([listening, lifeline], [], [])[0]:
            continue
        with listener.accept()[0] as connection:
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                listener.close()
                descriptor = connection.detach()
                _serve(make, os.fdopen(os.dup(descriptor), "rb"), os.fdopen(descriptor, "wb"))
    shutil.rmtree(os.getcwd(), ignore_errors=True)  # its scratch folder, which outlives the job that made it
    os._exit(0)


def main() -> None:
    # Libraries print to stdout, so the protocol moves to descriptors of its own.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    adapter, namespaces, memory_bytes, sharing, contained, device = wire.receive(requests)
    guard = confine_to(os.getcwd(), device) if contained else None
    if not sharing:
        die_with_parent()
    faulthandler.dump_traceback_later(MAX_IMPORT_SECONDS, exit=True)
    library = Library(adapter, device)
    library.expand(namespaces)
    if sharing:  # some job of the run will need them, and each child of that job would import them again
        _import_lazy_modules(library)
    faulthandler.cancel_dump_traceback_later()
    warnings.simplefilter("ignore")
    gc.freeze()  # else each child's first collection copies the whole heap
    make = partial(Server, library, memory_bytes, guard=guard)
    if sharing:
        _serve_many(make, *sharing)
    _serve(make, requests, replies)
