"""Records where a run's CPU time goes. Jobs keep a profile by activity only while `scripts/profile` asks for it."""

import json
import os
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

FOLDER = "OPJURY_CPU_PROFILE"
_SAMPLE_SECONDS = 0.02
# A job's own time belongs to the first of these that is anywhere on its stack.
_PARTS = {
    "references": ("oracles.exact.", "oracles.differences.", "oracles.expectation._evaluate", "checks.gradient.lines."),
    "transport": ("runtime.client.", "matching.binding.call"),
    "storage": ("store.",),
    "oracles": ("oracles.", "checks.gradient.verdicts.", "checks.value.screening.examine"),
    "generation": (
        "catalog.",
        "generate.fixed_cases.",
        "generate.mutation.",
        "generate.mode_cases.",
        "generate.crashes.mutants.",
    ),
}
_spent: dict[str, float] = defaultdict(float)


class Stopwatch:
    """Measures the CPU time of this process and of its workers, whose total so far `of_workers` gives."""

    def __init__(self, of_workers: Callable[[], float]) -> None:
        self._now = lambda: time.process_time() + of_workers()
        self._start = self._now()

    def seconds(self) -> float:
        return self._now() - self._start


def is_kept() -> bool:
    return FOLDER in os.environ


def add(library: str, seconds: Mapping[str, float]) -> None:
    """Add the seconds that a library's worker has spent, by part."""
    for part, each in seconds.items():
        _spent[f"{part}/{library}"] += each


def _part_of(frame: FrameType | None) -> str:
    places = []
    while frame:
        places.append(f"{frame.f_globals.get('__name__', '').removeprefix('opjury.')}.{frame.f_code.co_name}")
        frame = frame.f_back
    return next((part for part, starts in _PARTS.items() if any(each.startswith(starts) for each in places)), "other")


@contextmanager
def kept(stage: str) -> Iterator[None]:
    """Sample this process's stack while the block runs, if a profile is asked for, and then write the profile."""
    if not is_kept():
        yield
        return
    last = 0.0

    def sample(_: int, frame: FrameType | None) -> None:
        nonlocal last
        before, last = last, time.process_time()
        _spent[_part_of(frame)] += last - before

    signal.signal(signal.SIGPROF, sample)
    signal.setitimer(signal.ITIMER_PROF, _SAMPLE_SECONDS, _SAMPLE_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        sample(0, None)
        (Path(os.environ[FOLDER]) / f"{time.time_ns()}-{os.getpid()}").write_text(json.dumps([stage, _spent]))
