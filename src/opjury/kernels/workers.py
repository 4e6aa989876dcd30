"""Starts fork servers in the user's own interpreter. Each is kept for the later checks of this process."""

import atexit
import os
import re
import sys
from pathlib import Path

from opjury.config import LibrarySettings, Limits, Settings
from opjury.config.model import Device
from opjury.credentials import MASK
from opjury.runtime.client import Worker
from opjury.runtime.environments import Environment
from opjury.runtime.sandbox import worker_variables
from opjury.worker.user_code import numpy_adapter
from opjury.worker.user_code.support import Support

# Set in a worker. Importing the user's module there must not start the checks that it makes at its top level.
IN_WORKER = "OPJURY_PATH"
# A worker has its own folders for caches. pytest's variable changes with each test, and would need a new server.
_LEFT_OUT = re.compile(r"CACHE|TE?MP(DIR)?$|EXTENSIONS_DIR|^PYTEST_CURRENT_TEST$|^COV|^OPJURY_")
_workers: dict[str, Worker] = {}


def own_environment(library: str, modules: list[str], device: Device = "cpu") -> Environment:
    """Describe this process's interpreter, with its path and its variables. The server imports `modules` as well."""
    fixed = worker_variables(device, Path(), Path())
    variables = {name: value for name, value in os.environ.items() if not (name in fixed or _LEFT_OUT.search(name))}
    variables = {name: value for name, value in variables.items() if MASK not in value}  # it marks a config's secret
    settings = LibrarySettings(
        python=Path(sys.executable),
        adapter=Path(numpy_adapter.__file__) if library == Support.name else None,
        namespaces=[library, *modules],
        environment=variables | {IN_WORKER: os.pathsep.join(map(os.path.abspath, sys.path))},
    )
    cache = Settings(libraries={}).cache
    return Environment(name=library, settings=settings, cache=cache, requirements=[], device=device)


def worker_for(support: Support, device: Device) -> Worker:
    environment = own_environment(support.name, support.preloads(), device)
    if (kept := _workers.get(support.name)) and kept.environment != environment:
        _workers.pop(support.name).close()
    if support.name not in _workers:
        _workers[support.name] = Worker(environment, Limits())
    return _workers[support.name]


@atexit.register
def close_workers() -> None:
    while _workers:
        _workers.popitem()[1].close()


os.register_at_fork(after_in_child=_workers.clear)  # two processes cannot share a server's pipes
