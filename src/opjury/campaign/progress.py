"""Works out how far a run has come from its jobs' estimates, and reads the defects that they confirm."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from opjury.store.findings import Finding
from opjury.triage.publish import CONFIRMED

# Until this many estimated seconds are done, the estimates count more than the machine's own pace.
_TRUSTED_SECONDS = 120
_MOST_CREDIT = 0.9  # the share of its estimate that a job counts for until it has ended


class Forecast(NamedTuple):
    """What a run expects to do: jobs of so many `seconds` in all, on so many `cores`. A timed run has its `minutes`."""

    seconds: float
    cores: int
    minutes: float | None = None


@dataclass
class RunningJob:
    message: str
    seconds: float  # its estimate
    logs: Sequence[Path]
    start: float = field(default_factory=lambda: monotonic())
    _read: int = 0  # bytes of its log

    def confirmed(self) -> Iterator[Finding]:
        """Yield the defects that the job has logged since the last call."""
        for path in self.logs[:1]:
            with suppress(FileNotFoundError), path.open("rb") as log:
                log.seek(self._read)
                whole, end, _ = log.read().rpartition(b"\n")
                self._read += len(whole + end)
                for line in whole.decode(errors="replace").split("\n"):
                    with suppress(ValueError):  # any other line
                        yield Finding.model_validate_json(line.partition(CONFIRMED)[2])


class Progress:
    """The time left is the estimate of what is left, scaled by how the estimates have held so far."""

    def __init__(self, forecast: Forecast) -> None:
        self._forecast, self._start = forecast, monotonic()
        self.running: dict[int, RunningJob] = {}
        self._estimated = self._taken = 0.0  # of the jobs that have ended

    def finish(self, number: int) -> None:
        job = self.running.pop(number)
        self._estimated += job.seconds
        self._taken += monotonic() - job.start

    @property
    def elapsed(self) -> float:
        return monotonic() - self._start

    @property
    def seconds_left(self) -> float:
        if self._forecast.minutes:
            return max(60 * self._forecast.minutes - self.elapsed, 0)
        pace = (self._taken + _TRUSTED_SECONDS) / (self._estimated + _TRUSTED_SECONDS)
        credits = [(each.seconds * pace, monotonic() - each.start) for each in self.running.values()]
        own = [whole - min(spent, _MOST_CREDIT * whole) for whole, spent in credits]
        waiting = max(self._forecast.seconds - self._estimated - sum(x.seconds for x in self.running.values()), 0)
        return max([(waiting * pace + sum(own)) / self._forecast.cores, *own])

    @property
    def share(self) -> float:
        """The share of the run's time that has passed. It is never quite 1."""
        return min(self.elapsed / (self.elapsed + self.seconds_left + 1e-9), 0.99)
