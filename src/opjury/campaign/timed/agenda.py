"""The agenda of a timed run: what it is to replay, and its units in the order in which they are taken."""

from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from opjury.campaign.timed.units import WorkUnit
from opjury.store.archive import reading, writing
from opjury.store.reached import Reached
from opjury.store.triaged import Published

TIMED = "timed"  # the name of a timed run's folder under work/, and of its own share of the results
REPLAYED = "replayed.json"


class Script(NamedTuple):
    """A stored finding's script, with its id and `symptom`. Or a call of the baseline, with its operation's name."""

    name: str
    source: str
    symptom: str = ""


class Replays(WorkUnit):
    """Scripts to run on one library. Its results list those that failed; a finding's only if it failed as before."""

    scripts: list[Script]


class Agenda(BaseModel):
    """`lines` has a line for each unit, in the same order, as it stood before this run."""

    replays: list[Replays]
    units: list[WorkUnit]
    lines: list[Reached]
    changed_files: dict[str, list[str]]


class Stored(NamedTuple):
    """An earlier run's findings: those of the present builds, and those that have yet to be `replayed` on them."""

    kept: list[Published]
    to_replay: list[Published]


def save_agenda(path: Path, agenda: Agenda, stored: Stored) -> None:
    with writing(path) as archive:
        archive["agenda"] = agenda.model_dump()
        archive["stored"] = [[each.dump() for each in findings] for findings in stored]


def load_agenda(path: Path) -> Agenda:
    with reading(path) as archive:
        return Agenda.model_validate(archive["agenda"])


def load_stored(path: Path) -> Stored:
    with reading(path) as archive:
        return Stored(*(list(map(Published.load, rows)) for rows in archive["stored"]))


class TimedFolder:
    """The files of timed runs in a work folder."""

    def __init__(self, work: Path) -> None:
        self.work, own = work, work / TIMED
        self.agenda, self.branches, self.units = own / "agenda.h5", own / "branches", own / "units"
        self.claims = own / "claims"  # a file for each unit that a job of this run has begun
        self.started = own / "started"  # when this run began, in seconds since the epoch
        self.waiting = own / "waiting.h5"  # the stored findings that the last run had no time to replay
