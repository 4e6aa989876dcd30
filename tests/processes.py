"""Finds a worker's processes. Inside bubblewrap they have other numbers, and they can leave no marker outside."""

import time
from contextlib import suppress

import psutil

from opjury.worker.executor import PROCESS_NAME

PATIENCE = 120


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def reader_of(path):
    """The worker's process that holds `path` open."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            is_worker = any(word.endswith("boot.py") for word in process.cmdline())
            if is_worker and any(file.path == str(path) for file in process.open_files()):
                return process
    return None


def child_of(worker):
    """The process that runs its calls."""
    scratch = worker.run(["import os; raise ValueError(os.getcwd())"])[0].detail.split()[1]
    (child,) = [
        each for each in psutil.process_iter(["cwd", "name"]) if each.info == {"cwd": scratch, "name": PROCESS_NAME}
    ]
    return child
