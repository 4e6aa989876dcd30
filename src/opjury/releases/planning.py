"""The job that makes a timed run's agenda, from the baseline and from what earlier runs have left."""

import math
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

import h5py
from more_itertools import chunked, interleave_longest, substrings

from opjury.calls import Tensor
from opjury.campaign.gathering.branch import library_entry
from opjury.campaign.jobs.job import Job
from opjury.campaign.timed.agenda import (
    UNREPLAYED,
    Agenda,
    Replays,
    Script,
    Stored,
    TimedFolder,
    load_stored,
    save_agenda,
)
from opjury.campaign.timed.units import WorkUnit, build_digest, units_of
from opjury.catalog import select
from opjury.catalog.stateful import select_stateful
from opjury.config import Settings
from opjury.errors import OpjuryError
from opjury.matching.apis import match_key, normalise
from opjury.matching.discovery import Discovery
from opjury.releases.accepting import read_accepted
from opjury.releases.baseline import Baseline, Run
from opjury.releases.verifying import for_device
from opjury.store.archive import digest_of
from opjury.store.findings import Finding
from opjury.store.folder import Results, build_of
from opjury.store.reached import Reached
from opjury.store.triaged import Published
from opjury.triage.scripts import imports

_CALLS_PER_UNIT, _FINDINGS_PER_UNIT = 40, 5
_MAX_WORDS = 8  # of a definition's name, among which an API's name is sought
# What the report works out anew for each finding.
_OF_THE_REPORT = {"repro", "draft", "rank", "shortlisted", "score", "grouped_under", "cause", "same_as", "known"}


def _by_key(distances: Mapping[str, float]) -> dict[str, float]:
    """Index definitions' distances by the names of the APIs that they may belong to. Each further word adds one, so
    `_SoftplusGrad` concerns `softplus`, but less than a `softplus` does."""
    keyed: dict[str, float] = {}
    for name, distance in distances.items():
        words = [each for each in normalise(name).split("_") if each][:_MAX_WORDS]
        for part in substrings(words):
            key = "".join(part)
            keyed[key] = min(keyed.get(key, math.inf), distance + len(words) - len(part))
    return keyed


def _distance(unit: WorkUnit, keyed: Mapping[str, Mapping[str, float]]) -> float:
    """Say how directly a change of source concerns a unit. It is infinite if none does."""
    keys = ((library, match_key(normalise(name))) for library, names in unit.apis.items() for name in names)
    return min((keyed.get(library, {}).get(key, math.inf) for library, key in keys), default=math.inf)


def _earlier_results(settings: Settings) -> Results | None:
    for folder in filter(None, (settings.results, settings.earlier)):
        with suppress(OpjuryError):
            return Results(folder)
    return None


def _published(results: Results, findings: Sequence[Finding]) -> Iterator[Published]:
    """Read findings back from the public files. One whose script the user has deleted is left out."""
    with h5py.File(results.folder / "campaign.h5", locking=False) as file:
        for finding in findings:
            if finding.repro and (results.folder / finding.repro).is_file():
                group, names = file["findings"][finding.id], list[str]()
                group.visit(names.append)
                tensors = {
                    name: Tensor(each.attrs["dtype"], each.shape, each[()].tobytes(), each.attrs["layout"])
                    for name in names
                    if isinstance(each := group[name], h5py.Dataset)
                }
                plain = Finding(**finding.model_dump(exclude=_OF_THE_REPORT))
                yield Published(plain, results.text_of(finding.repro), tensors)


def _stored(results: Results | None, settings: Settings, libraries: Mapping[str, Discovery]) -> Stored:
    """Collect the earlier defects of this run's libraries and operations."""
    only = settings.only_operations
    chosen = {each.name for each in select(only)} | {each.name for each in select_stateful(only)}

    def is_wanted(finding: Finding) -> bool:
        return finding.library in libraries and not (only and chosen.isdisjoint(finding.operations))

    stored, tolerance = Stored([], [], []), settings.tolerance.model_dump()
    # With another tolerance, they may be no defects.
    if results is None or results.summary["settings"].get("tolerance", tolerance) != tolerance:
        return stored
    if (results.folder / "campaign.h5").exists():
        for each in _published(results, list(filter(is_wanted, results.defects))):
            library = libraries[each.finding.library or ""]
            if build_of(results.summary["libraries"][library.name]) == build_of(library_entry(library)):
                stored.kept.append(each)
            else:
                each.finding.extent = {}  # it was measured on the other build
                stored.to_replay.append(each)
    known = {each.finding.id for findings in stored for each in findings}
    waiting = results.folder / UNREPLAYED
    for each in load_stored(waiting).to_replay if results.reach and waiting.exists() else ():
        if each.finding.id not in known:
            (stored.to_replay if is_wanted(each.finding) else stored.aside).append(each)
    return stored


def _replays(target: str, library: Discovery, scripts: Sequence[Script], size: int) -> list[Replays]:
    build = build_digest(library)
    return [
        Replays(target=target, library=library.name, name=digest_of(batch), key=build, scripts=batch)
        for batch in chunked(scripts, size)
    ]


def _replays_of(library: Discovery, baseline: Baseline, operations: Collection[str], stored: Stored) -> list[Replays]:
    """List a library's replays. The baseline's calls and the stored findings take turns, and a hang comes last."""
    calls = [
        Script(line.operation, "\n".join([*imports(library), *line.imports, line.example, ""]))
        for line in baseline.apis.values()
        if (line.library, line.device) == (library.name, library.environment.device)
        and line.operation in operations
        and line.example
    ]
    own = (each for each in stored.to_replay if each.finding.library == library.name)
    findings = [
        Script(finding.operation, for_device(script or "", library), finding.id, finding.symptom)
        for finding, script, *_ in sorted(own, key=lambda each: each.finding.verdict == "hang")
    ]
    return list(
        interleave_longest(
            _replays("findings", library, findings, _FINDINGS_PER_UNIT),
            _replays("baseline", library, calls, _CALLS_PER_UNIT),
        )
    )


def _changes(job: Job, baseline: Baseline) -> tuple[dict[str, list[str]], dict[str, dict[str, float]]]:
    """Compare each library's Python files with the baseline's. Return the changed files, and the distances by key."""
    files, keyed = {}, {}
    with job.runner(lambda each: each.on_cpu()) as runner:
        for name in (each for each in job.libraries if each in baseline.definitions):
            module = job.libraries[name].environment.module
            files[name], distances = runner.pool[name].ask("changes_since", module, baseline.definitions[name].digests)
            keyed[name] = _by_key(distances)
    return files, keyed


def plan(job: Job) -> None:
    """Order the units: those nearest to a change first, and then those that have been begun least often."""
    settings, folder = Settings.model_validate(job.options["config"]), TimedFolder(job.work)
    baseline, results = read_accepted(settings.known_file)[1], _earlier_results(settings)
    # An operation whose last API is gone must still be tested, or the gate would not see the loss.
    accepted = {line.operation for line in baseline.apis.values() if line.library in job.libraries}
    units = units_of(folder.start.targets, settings, job.libraries, digest_of(*job.options["code"]), accepted)
    operations = {each.name for each in units if each.target == "differential"}
    stored = _stored(results, settings, job.libraries)
    replays = list(
        interleave_longest(*(_replays_of(each, baseline, operations, stored) for each in job.libraries.values()))
    )
    failed = {x.operation for each in replays if each.target == "baseline" for x in each.surprises(folder.units) or ()}
    files, keyed = _changes(job, baseline)
    distances = {
        each.place: -1 if each.target == "differential" and each.name in failed else _distance(each, keyed)
        for each in units
    }
    earlier = {each.place: each for each in (Run(results).reached if results and results.reach else ())}

    def line(unit: WorkUnit) -> Reached:
        before = earlier.get(unit.place) or Reached(target=unit.target, library=unit.library, name=unit.name, times=0)
        return before.model_copy(update={"is_changed": distances[unit.place] < math.inf})

    # The digest mixes the targets and the libraries evenly.
    units.sort(key=lambda each: (distances[each.place], line(each).times, digest_of(each.place)))
    shutil.rmtree(folder.claims, ignore_errors=True)
    folder.claims.mkdir(parents=True)
    untested = {"is_tested": False, "is_changed": False}
    others = [each.model_copy(update=untested) for place, each in earlier.items() if place not in distances]
    agenda = Agenda(replays=replays, units=units, lines=list(map(line, units)), other_lines=others, changed_files=files)
    save_agenda(job.output, agenda, stored)
