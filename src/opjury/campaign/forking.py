"""The job server: imports the package once and forks a run's local jobs, since importing takes longer than most
jobs."""

import gc
import json
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from opjury.campaign.jobs.main import run
from opjury.campaign.jobs.start import ADDRESS
from opjury.campaign.stages import STAGES
from opjury.catalog import operations
from opjury.checks.registry import case_checks
from opjury.runtime.launching import MAX_SOCKET_PATH, sharing_servers
from opjury.runtime.lifetime import interrupt_when_closed


def _status_of(arguments: list[str]) -> int:
    try:
        run(*arguments)
        return 0
    except SystemExit as end:
        print(end.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    return 1


def _do_job(connection: socket.socket) -> NoReturn:
    """Take over the streams, folder and variables of the `start.py` that has connected, and run its job."""
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        connection.sendall(b".")
        for own, given in enumerate(socket.recv_fds(connection, 1, 3)[1]):
            os.dup2(given, own)
            os.close(given)
        arguments, folder, variables = json.loads(connection.makefile("rb").readline())
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(variables)
        tempfile.tempdir = None  # a job may have a TMPDIR of its own
        interrupt_when_closed(connection.fileno())  # however Snakemake ends the process that it started
        status = _status_of(arguments)
        sys.stdout.flush()
        connection.sendall(bytes([status]))
    finally:
        os._exit(0)


def _serve(listener: socket.socket) -> None:
    """Fork a process for each job that connects, until standard input is closed."""
    for stage in STAGES.values():
        pkgutil.resolve_name(f"opjury.{stage.function}")
    case_checks()
    operations()
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for them
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as connection:
            if os.fork() == 0:
                listener.close()
                _do_job(connection)


@contextmanager
def sharing_imports(fork_jobs: bool) -> Iterator[None]:
    """Let the jobs that start in this context share their libraries' imports, and with `fork_jobs` the package's."""
    with sharing_servers() as folder:
        address = str(folder / "jobs.socket")
        if not fork_jobs or len(os.fsencode(address)) > MAX_SOCKET_PATH:
            yield
            return
        with socket.create_server(address, family=socket.AF_UNIX, backlog=socket.SOMAXCONN) as listener:
            server = subprocess.Popen(
                [sys.executable, "-m", __name__, str(listener.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""},
                pass_fds=[listener.fileno()],
                start_new_session=True,  # or Ctrl-C would interrupt a job twice, the second time in its clean-up
            )
        os.environ[ADDRESS] = address
        with server:
            try:
                yield
            finally:
                del os.environ[ADDRESS]
                server.kill()  # it may be frozen


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
