"""Performs units. Each leaves a folder of the same files that the stages' jobs write, so the same code gathers both."""

import json
import logging
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from opjury.campaign.jobs import mutants
from opjury.campaign.jobs.job import Job
from opjury.campaign.programs import ProgramRunner, alike_failures
from opjury.campaign.runner import Runner
from opjury.campaign.stages import job_for
from opjury.campaign.stateful import StatefulRunner
from opjury.campaign.timed.units import WorkUnit
from opjury.catalog import named
from opjury.catalog.stateful import stateful_records
from opjury.config import Settings
from opjury.matching.candidates import candidates
from opjury.runtime.cpu_profile import Stopwatch
from opjury.store.archive import PARTIAL, write_text, writing
from opjury.triage.cross_check import CrossCheck, answers_name

_LOG = logging.getLogger(__name__)
ALL_LIBRARIES = "all"  # the folder of an operation's files
SEEDS = "seeds.h5"


@contextmanager
def finishing(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder that becomes `folder` on success, so that a unit that is cut short leaves nothing."""
    partial = folder.with_name(f"{secrets.token_hex(4)}{PARTIAL}")
    partial.mkdir(parents=True)
    try:
        yield partial
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _store(path: Path, documents: Mapping[str, Any], seconds: float = 0) -> None:
    with writing(path) as archive:
        archive.seconds = seconds
        for name, document in documents.items():
            archive[name] = document


class Performer:
    """Performs units on one runner's libraries. `work` is the results' work folder, and `parent` holds the units'."""

    def __init__(self, runner: Runner, settings: Settings, work: Path, parent: Path) -> None:
        self._runner, self._settings, self._work, self._parent = runner, settings, work, parent
        self._stateful = cache(lambda name: StatefulRunner(runner.context, runner.libraries[name]))
        self._programs = cache(lambda name: ProgramRunner(runner.context, runner.libraries[name]))

    def _test_operation(self, unit: WorkUnit, folder: Path) -> None:
        runner, operation, watch = self._runner, named(unit.name), Stopwatch(self._runner.pool.seconds)
        apis = candidates((api for each in runner.libraries.values() for api in each.apis), [operation])[operation]
        tested = runner.test(operation, apis)
        cross_check = CrossCheck(runner.libraries, [tested.group], runner.on_cpu.pool)
        answers = {answers_name(each.finding): cross_check.dump(each) for each in tested.published}
        write_text(folder / "validation.json", tested.validation.model_dump_json())
        _store(folder / "record.h5", {unit.name: tested.recordings})
        for stage, screened in tested.screenings.items():
            _store(folder / f"{stage}.h5", {unit.name: screened})
        _store(folder / "answers.h5", answers)
        _store(folder / "triage-all.h5", {unit.name: tested.triaged.dump()}, watch.seconds())

    def _test_record(self, unit: WorkUnit, folder: Path) -> None:
        watch = Stopwatch(self._runner.pool.seconds)
        tested = self._stateful(unit.library).test(stateful_records()[unit.name])
        _store(folder / "stateful.h5", {unit.name: tested}, watch.seconds())

    def _test_programs(self, unit: WorkUnit, folder: Path) -> None:
        watch, programs = Stopwatch(self._runner.pool.seconds), self._programs(unit.library)
        screened = programs.screen(range(*unit.part))
        _store(folder / "programs.h5", {"0": screened})
        triaged = {str(number): programs.triage(each).dump() for number, each in enumerate(alike_failures([screened]))}
        _store(folder / "shrunk-programs.h5", triaged, watch.seconds())

    def _job(self, stage: str, library: str, output: Path, *inputs: Path, part: tuple[int, int] = (1, 1)) -> Job:
        """Make the job that the workflow would. Mutants need workers of their own, so those stages run as they are."""
        wildcards = {"library": library, "part": str(part[0]), "parts": str(part[1])}
        described = json.loads(job_for(stage, self._settings, wildcards, cache=self._settings.cache))
        discovery = self._work / "libraries" / library / "discovery.json"
        return Job.model_validate(described | {"output": output, "inputs": [discovery, *inputs]})

    def _harvesting(self, library: str, folder: Path) -> Job:
        return self._job("harvest", library, folder / SEEDS)

    def has_seeds(self, library: str) -> bool:
        return mutants.stored_seeds(self._harvesting(library, self._parent)).exists()

    def _test_mutants(self, unit: WorkUnit, folder: Path) -> None:
        library, shared = unit.library, seeds_folder(unit, self._parent)
        if not (shared / SEEDS).exists():
            mutants.harvest(self._harvesting(library, shared))
        mutants.mutate(self._job("mutate", library, folder / "mutants.h5", shared / SEEDS, part=unit.part))
        mutants.confirm(self._job("confirm", library, folder / "crashes.h5", shared / SEEDS, folder / "mutants.h5"))

    def perform(self, unit: WorkUnit) -> None:
        _LOG.info(" ".join(filter(None, unit.place)))
        test = {
            "differential": self._test_operation,
            "stateful": self._test_record,
            "programs": self._test_programs,
            "crashes": self._test_mutants,
        }[unit.target]
        with finishing(unit.folder(self._parent)) as folder:
            test(unit, folder / (unit.library or ALL_LIBRARIES))


def seeds_folder(unit: WorkUnit, parent: Path) -> Path:
    """Name the folder of the seeds that a library's units of mutants share."""
    return unit.shared_folder(parent) / "seeds" / unit.library
