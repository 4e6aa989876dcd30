"""The agenda of a timed run: what it is to replay, and its units in the order in which they are taken."""

import json
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from opjury.campaign.timed.units import WorkUnit
from opjury.store.archive import Archive, reading, write_text, writing
from opjury.store.reached import Reached
from opjury.store.triaged import Published

TIMED = "timed"  # the name of a timed run's folder under work/, and of its own share of the results
SURPRISES = "surprises.json"
UNREPLAYED = "unreplayed.h5"  # in the results folder: the stored findings that a run had no time to replay


class Script(NamedTuple):
    """A call of the baseline, or a stored finding's script, which also has the finding's `id` and `symptom`."""

    operation: str
    source: str
    id: str = ""
    symptom: str = ""


class Replays(WorkUnit):
    """Scripts to run on one library. A call should return, and a finding's script should fail as it did before."""

    scripts: list[Script]

    def surprises(self, parent: Path) -> list[Script] | None:
        """List the scripts that did not do as they should, or return None if they have not been run."""
        path = self.folder(parent) / SURPRISES
        return [self.scripts[each] for each in json.loads(path.read_bytes())] if path.exists() else None


class Start(BaseModel):
    """When a run began, in seconds since the epoch, and its targets, which a cluster's job cannot see otherwise."""

    time: float
    targets: list[str]


class Agenda(BaseModel):
    """`lines` has a line for each unit, in the same order, as it stood before this run. `other_lines` are those of
    earlier runs' units that this run does not have."""

    replays: list[Replays]
    units: list[WorkUnit]
    lines: list[Reached]
    other_lines: list[Reached]
    changed_files: dict[str, list[str]]


class Stored(NamedTuple):
    """An earlier run's findings: those of the present builds, those that are to be replayed on them, and
    those that await a replay in a run with other libraries or operations."""

    kept: list[Published]
    to_replay: list[Published]
    aside: list[Published]


def save_stored(archive: Archive, stored: Stored) -> None:
    archive["stored"] = [[each.dump() for each in findings] for findings in stored]


def load_stored(path: Path) -> Stored:
    with reading(path) as archive:
        return Stored(*(list(map(Published.load, rows)) for rows in archive["stored"]))


def save_agenda(path: Path, agenda: Agenda, stored: Stored) -> None:
    with writing(path) as archive:
        archive["agenda"] = agenda.model_dump()
        save_stored(archive, stored)


def load_agenda(path: Path) -> Agenda:
    with reading(path) as archive:
        return Agenda.model_validate(archive["agenda"])


class TimedFolder:
    """The files of timed runs in a work folder."""

    def __init__(self, work: Path) -> None:
        self.work, own = work, work / TIMED
        self.agenda, self.branches, self.units = own / "agenda.h5", own / "branches", own / "units"
        self.claims = own / "claims"  # a file for each unit that a job of this run has begun
        self._start = own / "start.json"

    def begin(self, start: Start) -> None:
        write_text(self._start, start.model_dump_json())

    @property
    def start(self) -> Start:
        return Start.model_validate_json(self._start.read_bytes())
