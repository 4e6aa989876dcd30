"""Sends batches of calls to fork servers."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any, Self

from opjury.calls import Call, Outcome, Task, wire
from opjury.config import Limits
from opjury.errors import OpjuryError
from opjury.runtime.building import ensure_built
from opjury.runtime.environments import Environment
from opjury.runtime.launching import launch

LOG_TAIL_CHARACTERS = 4000
_MAX_CRASHES_PER_BATCH = 3


class Worker:
    """One library's fork server. The library is imported while the caller goes on."""

    def __init__(self, environment: Environment, limits: Limits) -> None:
        ensure_built(environment)
        self.environment = environment
        self._limits = limits
        self._ready = False
        self.deaths: Counter[str] = Counter()
        with ExitStack() as stack:
            self._link = launch(environment, limits, stack)
            self._resources = stack.pop_all()

    def _failure(self, cause: Exception) -> OpjuryError:
        what = "lost its fork server" if self._ready else "failed to import"
        log = self._link.log.read_text(errors="replace")[-LOG_TAIL_CHARACTERS:]
        where = self.environment.image or self.environment.python
        reason = f" ({cause})" if isinstance(cause, wire.WireError) else ""
        return OpjuryError(f"{self.environment.name} {what} in {where}{reason}. Its log:\n{log}")

    def ask(self, request: str, *arguments: Any) -> Any:
        try:
            wire.send(self._link.requests, (request, arguments))
            if not self._ready:
                self._ready = wire.receive(self._link.replies) == "ready"
            return wire.receive(self._link.replies)
        except (EOFError, ConnectionError, wire.WireError) as error:
            raise self._failure(error) from error

    def run(
        self, tasks: Sequence[Task], *, fresh: bool = False, seconds: float | None = None, kinds: Sequence[str] = ()
    ) -> list[Outcome]:
        """One outcome for each task. `fresh` starts from a process that has run nothing. With `kinds`, a death skips
        the later tasks of its kind; without, an API's are skipped after a few deaths."""
        if not tasks:
            return []
        names = list(kinds) or [task.api if isinstance(task, Call) else "" for task in tasks]
        lives = 1 if kinds else _MAX_CRASHES_PER_BATCH
        replies = self.ask("run", wire.encode(list(tasks)), names, seconds or self._limits.seconds, fresh, lives)
        outcomes: list[Outcome] = [wire.decode(reply) for reply in replies]
        self.deaths.update(outcome.status for outcome in outcomes if outcome.status in ("crash", "hang"))
        return outcomes

    def close(self) -> None:
        with suppress(ConnectionError):  # from flushing to a server that is gone
            self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Pool(dict[str, Worker]):
    """Workers by library name, each started at its first use."""

    def __init__(self, environments: Iterable[Environment], limits: Limits) -> None:
        self.environments: Mapping[str, Environment] = {each.name: each for each in environments}
        self.limits = limits

    @cached_property
    def on_cpu(self) -> "Pool":
        """The same libraries, kept off the GPU."""
        return Pool((each.on_cpu() for each in self.environments.values()), self.limits)

    def __missing__(self, name: str) -> Worker:
        self[name] = Worker(self.environments[name], self.limits)
        return self[name]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in (*self.values(), *self.on_cpu.values()):
            worker.close()
