"""Ends what a run started: jobs when their run ends, and workers that somebody has frozen."""

import fcntl
import os
import signal
from contextlib import suppress
from pathlib import Path

import psutil

from opjury.worker.executor import PROCESS_NAME

_ENDINGS = (signal.SIGIO, signal.SIGTERM, signal.SIGINT)


def _interrupt_once(*_: object) -> None:
    """Raise KeyboardInterrupt, and ignore further signals, which would interrupt the clean-up."""
    for number in _ENDINGS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def clean_up_on_signals() -> None:
    for number in _ENDINGS:
        signal.signal(number, _interrupt_once)


def interrupt_when_closed(descriptor: int) -> None:
    """Interrupt this process when the other end of a pipe or socket closes, as it does however its holder ends. Nothing
    may ever be sent on it."""
    clean_up_on_signals()
    fcntl.fcntl(descriptor, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    with suppress(BlockingIOError):
        os.read(descriptor, 1)
        _interrupt_once()


def kill_frozen(scratch: Path) -> None:
    """Kill the stopped fork servers that work in `scratch`. That folder is private, and the same inside a container.
    Servers look after their own children."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            stopped = process.status() == psutil.STATUS_STOPPED and process.name() != PROCESS_NAME
            if stopped and Path(process.cwd()).is_relative_to(scratch.resolve()):
                process.kill()
