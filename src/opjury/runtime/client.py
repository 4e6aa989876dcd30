"""Starts fork servers and sends them batches of calls."""

import os
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from opjury.calls import Call, Outcome, wire
from opjury.config import Limits
from opjury.errors import OpjuryError
from opjury.runtime.environments import Environment, ensure_built

BOOT = Path(__file__).parents[1] / "worker" / "boot.py"
LOG_TAIL_CHARACTERS = 4000
# A job has one core, and a sum split among threads would round differently from machine to machine.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"),
    "1",
)


def process_environment(environment: Environment, scratch: str) -> dict[str, str]:
    """Code under test sees a scratch folder as its home, and none of the user's variables but the search paths."""
    kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH", "LANG") if name in os.environ}
    private = {"HOME": scratch, "TMPDIR": scratch, "OPJURY_COMPILE_CACHE": str(environment.compile_cache)}
    return kept | private | ONE_THREAD | environment.settings.environment


class Worker:
    """One library's fork server. The library is imported while the caller goes on."""

    def __init__(self, environment: Environment, limits: Limits) -> None:
        ensure_built(environment)
        self.environment = environment
        self._limits = limits
        self._scratch = tempfile.TemporaryDirectory(prefix="opjury-")
        self._log = Path(self._scratch.name) / "worker.log"
        self._ready = False
        self.deaths: Counter[str] = Counter()
        with self._log.open("wb") as log:
            try:
                self.process = subprocess.Popen(
                    [environment.python, "-I", "-B", BOOT],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    cwd=self._scratch.name,
                    env=process_environment(environment, self._scratch.name),
                )
            except OSError as error:
                raise OpjuryError(f"Cannot start {environment.name}'s interpreter: {error}") from error
        self._send((str(environment.adapter), environment.settings.namespaces, limits.memory_bytes))

    def _failure(self, cause: Exception) -> OpjuryError:
        self.process.kill()
        what = "lost its fork server" if self._ready else "failed to import"
        log = self._log.read_text(errors="replace")[-LOG_TAIL_CHARACTERS:]
        reason = f" ({cause})" if isinstance(cause, wire.WireError) else ""
        return OpjuryError(f"{self.environment.name} {what} in {self.environment.python}{reason}. Its log:\n{log}")

    def _send(self, message: Any) -> None:
        assert self.process.stdin is not None
        try:
            wire.send(self.process.stdin, message)
        except BrokenPipeError as error:
            raise self._failure(error) from error

    def _receive(self) -> Any:
        assert self.process.stdout is not None
        try:
            if not self._ready:
                self._ready = wire.receive(self.process.stdout) == "ready"
            return wire.receive(self.process.stdout)
        except (EOFError, wire.WireError) as error:
            raise self._failure(error) from error

    def ask(self, request: str, *arguments: Any) -> Any:
        self._send((request, arguments))
        return self._receive()

    def run(self, tasks: Sequence[Call | str], *, fresh: bool = False, seconds: float | None = None) -> list[Outcome]:
        """One outcome for each call or script. `fresh` starts from a process that has run nothing."""
        if not tasks:
            return []
        names = [task.api if isinstance(task, Call) else "" for task in tasks]
        replies = self.ask("run", wire.encode(list(tasks)), names, seconds or self._limits.seconds, fresh)
        outcomes: list[Outcome] = [wire.decode(reply) for reply in replies]
        self.deaths.update(outcome.status for outcome in outcomes if outcome.status in ("crash", "hang"))
        return outcomes

    def close(self) -> None:
        self.process.kill()  # its child dies with it
        with suppress(BrokenPipeError):
            self.process.__exit__(None, None, None)
        self._scratch.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Pool(dict[str, Worker]):
    """Workers by library name, each started at its first use."""

    def __init__(self, environments: Iterable[Environment], limits: Limits) -> None:
        self.environments: Mapping[str, Environment] = {each.name: each for each in environments}
        self.limits = limits

    def __missing__(self, name: str) -> Worker:
        self[name] = Worker(self.environments[name], self.limits)
        return self[name]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self.values():
            worker.close()
