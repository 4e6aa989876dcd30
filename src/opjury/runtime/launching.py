"""Starts a library's fork server: for one job alone, or once for all the jobs of a run on this machine.

Most jobs of a campaign would otherwise spend longer importing their libraries than using them.
"""

import hashlib
import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from filelock import FileLock

from opjury.calls import wire
from opjury.config import Limits
from opjury.credentials import MASK, VARIABLE
from opjury.errors import OpjuryError
from opjury.runtime.commands import python_command
from opjury.runtime.environments import Environment
from opjury.runtime.gpus import SHARED_FOLDER, granted_gpus
from opjury.runtime.lifetime import clean_up_on_signals, interrupt_when_closed, kill_frozen
from opjury.worker.launcher import BOOT

_LIFELINE = "lifeline"
MAX_SOCKET_PATH = 107


class Link(NamedTuple):
    """The streams to and from a fork server, and the path of its log."""

    requests: IO[bytes]
    replies: IO[bytes]
    log: Path


def _open_lifeline(folder: Path) -> int:
    """Open the lifeline: a pipe that the run holds open for as long as it lives."""
    return os.open(folder / _LIFELINE, os.O_RDONLY | os.O_NONBLOCK)


def end_with_run() -> None:
    """Make this job clean up and end when the run on this machine ends, however that happens."""
    clean_up_on_signals()
    if SHARED_FOLDER in os.environ:
        interrupt_when_closed(_open_lifeline(Path(os.environ[SHARED_FOLDER])))


def _own_variables(environment: Environment) -> dict[str, str]:
    """Return the variables that the config gives a library, with the real values of masked ones."""
    given, credentials = environment.settings.environment, environment.credentials()
    if missing := [name for name, value in given.items() if MASK in value and name not in credentials]:
        raise OpjuryError(
            f"{environment.name}'s variable {missing[0]} is masked. Give its real value in the config, and let a "
            f"cluster's jobs inherit {VARIABLE}."
        )
    return given | credentials


def _start(
    environment: Environment,
    limits: Limits,
    scratch: Path,
    sharing: tuple[int, ...] = (),
    shared_memory: tuple[int, ...] = (),
) -> subprocess.Popen:
    """Start a fork server, and send it its setup. For a shared one, `sharing` has its socket and the lifeline."""
    variables = _own_variables(environment)
    compile_cache = None if environment.seeks_crashes else environment.compile_cache
    with (scratch / "worker.log").open("wb") as log:
        try:
            command = python_command(
                environment, scratch, Path(BOOT), variables, compile_cache=compile_cache, outlives_job=bool(sharing)
            )
            process = subprocess.Popen(
                command.words,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=scratch,
                env=command.variables,
                pass_fds=sharing + shared_memory,
                start_new_session=bool(sharing),  # it must outlive the job that happens to start it
            )
        except OSError as error:
            raise OpjuryError(f"Cannot start {environment.name}'s interpreter: {error}") from error
    assert process.stdin is not None and process.stdout is not None
    wire.widen(process.stdin.fileno())
    wire.widen(process.stdout.fileno())
    with suppress(BrokenPipeError):  # reading its first reply fails too, and shows its log
        library = str(environment.adapter), environment.settings.namespaces
        setup = *library, limits.memory_bytes, sharing, shared_memory, environment.seeks_crashes, environment.device
        wire.send(process.stdin, setup)
    return process


def _private(environment: Environment, limits: Limits, shared_memory: tuple[int, ...], stack: ExitStack) -> Link:
    """Start a server that belongs to this job alone."""
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="opjury-")))
    process = stack.enter_context(_start(environment, limits, scratch, shared_memory=shared_memory))
    if environment.runtime == "venv":  # a container ends when its input is closed, and is waited for
        stack.callback(process.kill)  # its child dies with it
    assert process.stdin is not None and process.stdout is not None
    return Link(process.stdin, process.stdout, scratch / "worker.log")


def _shared(
    environment: Environment, limits: Limits, shared_memory: tuple[int, ...], address: Path, stack: ExitStack
) -> Link:
    """Connect to the run's server at `address`, and start it if no job has yet."""
    scratch = address.with_suffix("")
    connection = stack.enter_context(socket.socket(socket.AF_UNIX))
    with FileLock(address.with_suffix(".lock")):
        if connection.connect_ex(str(address)):  # nobody listens yet, or not any more
            address.unlink(missing_ok=True)
            scratch.mkdir(exist_ok=True)
            with socket.create_server(str(address), family=socket.AF_UNIX, backlog=socket.SOMAXCONN) as listener:
                connection.connect(str(address))
                lifeline = _open_lifeline(address.parent)
                _start(environment, limits, scratch, (listener.fileno(), lifeline))
                os.close(lifeline)
    with suppress(ConnectionError):  # the first request fails too
        socket.send_fds(connection, [b"."], shared_memory)
    requests, replies = stack.enter_context(connection.makefile("wb")), stack.enter_context(connection.makefile("rb"))
    return Link(requests, replies, scratch / "worker.log")


def launch(environment: Environment, limits: Limits, shared_memory: tuple[int, ...], stack: ExitStack) -> Link:
    """Start or join a fork server, and return at once, while the library is imported.

    Closing `stack` ends the server. `shared_memory` has the descriptor of the memory to share, if there is any: a
    contained server could not open it by itself.
    """
    folder = os.environ.get(SHARED_FOLDER)
    if folder and environment.runtime == "venv":  # no container may outlive its job
        gpu = granted_gpus() if environment.device == "cuda" else None
        key = hashlib.sha256(f"{environment.model_dump_json()}{limits.memory_bytes}{gpu}".encode()).hexdigest()[:12]
        address = Path(folder) / f"{key}.socket"
        if len(os.fsencode(address)) <= MAX_SOCKET_PATH:
            return _shared(environment, limits, shared_memory, address, stack)
    return _private(environment, limits, shared_memory, stack)


@contextmanager
def sharing_servers() -> Iterator[Path]:
    """Let processes that start inside the block share their servers. Those end with it, or with this process."""
    folder = Path(tempfile.mkdtemp(prefix="opjury-"))
    os.mkfifo(folder / _LIFELINE)
    # Another process removes the folder, since this one may be killed.
    removal = ["sh", "-c", 'read _; rm -rf -- "$0" 2>/dev/null || { sleep 2; rm -rf -- "$0"; }', str(folder)]
    with (
        subprocess.Popen(removal, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True),
        open(folder / _LIFELINE, "r+b", buffering=0),
    ):
        os.environ[SHARED_FOLDER] = str(folder)
        try:
            yield folder
        finally:
            del os.environ[SHARED_FOLDER]
            kill_frozen(folder)
