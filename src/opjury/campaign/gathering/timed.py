"""Puts together the results of the units that are done, with the same code that gathers each target's jobs."""

import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from more_itertools import map_reduce

from opjury.campaign.gathering import crashes, differential, programs, stateful
from opjury.campaign.gathering.accounting import TRIAGED
from opjury.campaign.gathering.branch import Branch, library_entry
from opjury.campaign.jobs.job import Job
from opjury.campaign.stages import gathering_stage, settings_of_target, stage_settings
from opjury.campaign.timed.agenda import UNREPLAYED, Agenda, Stored, TimedFolder, load_agenda, load_stored, save_stored
from opjury.campaign.timed.performing import SEEDS, seeds_folder
from opjury.campaign.timed.units import WorkUnit
from opjury.config import Settings
from opjury.matching.groups import match
from opjury.matching.validation import Validation
from opjury.store.archive import write_text, writing
from opjury.store.reached import Reached, Share, TimedReach
from opjury.store.triaged import Published, Triaged

_BRANCHES: Mapping[str, Callable[[Job], Branch]] = {
    "differential": differential.branch_of,
    "crashes": crashes.branch_of,
    "programs": programs.branch_of,
    "stateful": stateful.branch_of,
}


def _files_of(units: Iterable[WorkUnit], parent: Path) -> list[Path]:
    return [path for unit in units for path in sorted(unit.folder(parent).glob("*/*"))]


def gather_units(target: str, units: Sequence[WorkUnit], job: Job, settings: Settings, parent: Path) -> Branch:
    """Make a target's branch from some of its units. `job` has the libraries' discoveries, and `parent` the units."""
    libraries = [name for name in job.libraries if any(each.library in ("", name) for each in units)]
    files = [path for path in job.files("discovery") if path.parent.name in libraries] + _files_of(units, parent)
    own = stage_settings(gathering_stage(target), settings)
    if target == "crashes":
        one_of_each = {each.library: each for each in units}
        files += [seeds_folder(one_of_each[name], parent) / SEEDS for name in libraries]
    if target == "differential":
        validations = [Validation.model_validate_json(x.read_bytes()) for x in files if x.stem == "validation"]
        files.append(parent.with_name("matching.json"))
        write_text(files[-1], match(job.libraries, validations, whole_catalog=False).model_dump_json())
        own = own.model_copy(update={"only_operations": [each.name for each in units]})
    return _BRANCHES[target](Job(stage=job.stage, function=job.function, settings=own, output=job.output, inputs=files))


def _line_now(unit: WorkUnit, before: Reached, folder: TimedFolder) -> Reached:
    files, is_begun = _files_of([unit], folder.units), (folder.claims / unit.folder(folder.units).name).exists()
    line = before.model_copy(update={"is_tested": bool(files), "times": before.times + is_begun})
    if files:
        triaged = Triaged.read(each for each in files if each.name.startswith(TRIAGED))
        line.failing = sorted({*programs.failing_in(files), *crashes.failing_in(files)})
        line.findings = sorted({each.finding.id for each in triaged.published})
    return line


class _Replayed:
    """What has come of the replays, whose targets are `baseline` and `findings`."""

    def __init__(self, agenda: Agenda, folder: TimedFolder) -> None:
        self.shares = {"baseline": Share(), "findings": Share()}
        self.ran: set[str] = set()  # the ids of findings
        self.gone: set[str] = set()
        self.failing_calls: set[str] = set()  # the names of their operations
        for each in agenda.replays:
            self.shares[each.target].total += len(each.scripts)
            if (surprises := each.surprises(folder.units)) is not None:
                self.shares[each.target].done += len(each.scripts)
                self.ran.update(script.id for script in each.scripts)
                self.gone.update(script.id for script in surprises if script.id)
                self.failing_calls.update(script.operation for script in surprises if not script.id)


def _carried_over(stored: Stored, replayed: _Replayed, settled: set[str]) -> list[Published]:
    """List the stored findings that hold for the present builds, but for those that a unit has `settled` anew."""
    still_failing = replayed.ran - replayed.gone
    showing = [each for each in stored.to_replay if each.finding.id in still_failing]
    return [each for each in (*stored.kept, *showing) if settled.isdisjoint(each.finding.ids)]


def _share(lines: Sequence[Reached]) -> Share:
    return Share(done=sum(each.is_tested for each in lines), total=len(lines))


def _remove_outdated(agenda: Agenda, parent: Path) -> None:
    """Remove what this run's targets and libraries have left with other builds or settings."""
    for current in {each.shared_folder(parent) for each in (*agenda.units, *agenda.replays)}:
        for other in set(parent.glob(f"{current.name.rpartition('-')[0]}-*")) - {current}:
            shutil.rmtree(other)


def gather(job: Job) -> None:
    """Save a branch for each target that has a unit done, and one that says how much was reached."""
    settings, folder = Settings.model_validate(job.options["config"]), TimedFolder(job.work)
    agenda, stored = load_agenda(folder.agenda), load_stored(folder.agenda)
    shutil.rmtree(folder.branches, ignore_errors=True)
    done = sorted((each for each in agenda.units if each.folder(folder.units).exists()), key=lambda each: each.place)
    for target, units in map_reduce(done, lambda each: each.target).items():
        branch = gather_units(target, units, job, settings, folder.units)
        branch = branch._replace(lines={**branch.lines, "reached": []})
        branch.save(folder.branches / f"{target}.h5", settings_of_target(target, settings))
    lines = [_line_now(*each, folder) for each in zip(agenda.units, agenda.lines, strict=True)]
    found = {id_ for each in lines if each.is_tested for id_ in each.findings}
    retested = {
        id_ for now, before in zip(lines, agenda.lines, strict=True) if now.is_tested for id_ in before.findings
    }
    replayed = _Replayed(agenda, folder)
    failing = [each for each in lines if each.target == "differential" and each.name in replayed.failing_calls]
    for line in failing:
        line.is_changed = True
    reach = TimedReach(
        minutes=settings.minutes or 0,
        units={target: _share([each for each in lines if each.target == target]) for target in folder.start.targets},
        changed=_share([each for each in lines if each.is_changed]),
        changed_files=agenda.changed_files,
        baseline_calls=replayed.shares["baseline"],
        unexplained=sorted(each.name for each in failing if not each.is_tested),
        stored_findings=replayed.shares["findings"],
        no_longer_showing=sorted(replayed.gone - found),
    )
    entries = {name: library_entry(each) for name, each in job.libraries.items()}
    listed = sorted([*lines, *agenda.other_lines], key=lambda each: each.place)
    carried = _carried_over(stored, replayed, found | retested)
    own = Branch(entries, {"reach": reach.model_dump()}, {"reached": [each.model_dump() for each in listed]}, carried)
    decided = replayed.ran | found | retested
    waiting = [each for each in stored.to_replay if each.finding.id not in decided]
    with writing(job.work.with_name(UNREPLAYED)) as archive:
        save_stored(archive, Stored([], [*waiting, *stored.aside], []))
    own.save(job.output, job.settings.given)
    _remove_outdated(agenda, folder.units)
