"""The job that spends a timed run's minutes. Each core has one, which takes the next unit that none has begun."""

import json
import logging
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from opjury.campaign.costs import StageKey, estimate
from opjury.campaign.jobs.job import Job
from opjury.campaign.runner import Runner
from opjury.campaign.timed.agenda import SURPRISES, Agenda, Replays, TimedFolder, load_agenda
from opjury.campaign.timed.performing import SEEDS, Performer, finishing, seeds_folder
from opjury.campaign.timed.units import WorkUnit
from opjury.config import Settings
from opjury.runtime.client import COMPILE_SECONDS
from opjury.store.archive import write_text
from opjury.triage.scripts import fails_as_expected

_LOG = logging.getLogger(__name__)
# Installing counts against the minutes, but leaves at least this share of them. So does the wait in a cluster's queue.
_LEAST_SHARE = 0.5
_REPLAY_SHARE = 0.25  # after this share of a job's time, what is left to replay waits for the next run
_LAST_START_SHARE = 0.96  # a unit that began later would seldom finish


class _OutOfTime(BaseException):
    """The deadline has come. This is no `Exception`, so that nothing takes it for a failure of the code under test."""


@contextmanager
def _until(deadline: float) -> Iterator[None]:
    def interrupt(*_: object) -> None:
        raise _OutOfTime

    signal.signal(signal.SIGALRM, interrupt)
    with suppress(_OutOfTime):
        signal.setitimer(signal.ITIMER_REAL, max(deadline - time.time(), 1e-3))
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


class _Spender:
    def __init__(self, runner: Runner, settings: Settings, folder: TimedFolder, deadline: float) -> None:
        self._runner, self._folder = runner, folder
        self._performer = Performer(runner, settings, folder.work, folder.units)
        self._start, self._deadline = time.time(), deadline
        self._may_harvest = True
        self._estimates, self._has_seeds = estimate(settings), cache(self._performer.has_seeds)

    @property
    def _spent_share(self) -> float:
        return (time.time() - self._start) / (self._deadline - self._start)

    def _claim(self, name: str) -> bool:
        """Tell whether this job is the first of the run to ask for something."""
        try:
            (self._folder.claims / name).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def _takes(self, unit: WorkUnit) -> bool:
        done = unit.folder(self._folder.units)
        return not done.exists() and self._claim(done.name)

    def _gets_seeds(self, unit: WorkUnit) -> bool:
        """Tell whether a unit of mutants has its seeds, or may gather them. That takes a minute or more, so a job does
        it for one library at most, and only with twice the time left."""
        shared = seeds_folder(unit, self._folder.units)
        if (shared / SEEDS).exists() or self._has_seeds(unit.library):
            return True
        seconds = self._estimates[StageKey("harvest", unit.library)].seconds
        gathers = (
            self._may_harvest
            and time.time() + 2 * seconds < self._deadline
            and self._claim(unit.shared_folder(Path()).name)
        )
        self._may_harvest &= not gathers
        return gathers

    def _replay(self, replays: Replays) -> None:
        worker, surprises = self._runner.pool[replays.library], []
        _LOG.info("replaying %d scripts of %s", len(replays.scripts), replays.library)
        for position, (_, source, _, symptom) in enumerate(replays.scripts):
            # A finding's script may damage its process, or compile.
            (outcome,) = worker.run([source], fresh=bool(symptom), seconds=COMPILE_SECONDS if symptom else None)
            if not (fails_as_expected(symptom, outcome) if symptom else outcome.status == "ok"):
                surprises.append(position)
        worker.ask("retire_child")
        with finishing(replays.folder(self._folder.units)) as folder:
            write_text(folder / SURPRISES, json.dumps(surprises))

    def _perform(self, unit: WorkUnit) -> None:
        if self._spent_share >= _LAST_START_SHARE or (unit.target == "crashes" and not self._gets_seeds(unit)):
            return
        if self._takes(unit):
            self._performer.perform(unit)

    def spend(self, agenda: Agenda) -> None:
        for replays in agenda.replays:
            if self._spent_share < _REPLAY_SHARE and self._takes(replays):
                self._replay(replays)
                # Something has become better or worse there, which cannot wait for the operation's turn.
                names = {each.operation for each in replays.surprises(self._folder.units) or ()}
                for unit in agenda.units:
                    if unit.name in names and unit.library in ("", replays.library):
                        self._perform(unit)
        # The second round is for the mutants whose seeds another job was still gathering.
        for unit in agenda.units * 2:
            self._perform(unit)


def spend(job: Job) -> None:
    """Replay and perform what the agenda lists, until it is all done or the time is up."""
    settings, folder = Settings.model_validate(job.options["config"]), TimedFolder(job.work)
    seconds = 60 * (settings.minutes or 0)
    deadline = max(folder.start.time + seconds, time.time() + _LEAST_SHARE * seconds)
    with job.runner(settings=settings) as runner, _until(deadline):
        _Spender(runner, settings, folder, deadline).spend(load_agenda(folder.agenda))
    write_text(job.output, "")
