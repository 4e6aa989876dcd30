"""`opjury check`: a campaign on one operation, in this process, and its answers as tables."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import typer
from more_itertools import consume, map_reduce

from opjury.campaign.directory import Directory, is_api, is_pattern, matching_apis
from opjury.campaign.earlier import keep_earlier
from opjury.campaign.gathering.timed import gather_units
from opjury.campaign.installation import require_numpy_2
from opjury.campaign.jobs.job import Job
from opjury.campaign.provenance import disown
from opjury.campaign.runner import Runner
from opjury.campaign.stages import settings_of_target
from opjury.campaign.timed.performing import Performer
from opjury.campaign.timed.units import units_of
from opjury.catalog import select
from opjury.catalog.stateful import select_stateful
from opjury.cli.project import (
    ALL_CORES,
    CoresOption,
    FileOption,
    known_entries,
    own_keys,
    places,
    settings_of,
    with_assignments,
)
from opjury.config import Settings
from opjury.errors import OpjuryError
from opjury.releases.gate import INCOMPLETE, NEW_FINDINGS, PASSED
from opjury.report.comparison import show_check
from opjury.report.pages import write_report
from opjury.report.results import write_results
from opjury.report.terminal import say
from opjury.runtime.building import ensure_built, is_built
from opjury.runtime.environments import environment_for
from opjury.runtime.lifetime import clean_up_on_signals
from opjury.store.archive import write_text
from opjury.store.folder import COMPLETE, Results


def _start(directory: Directory, settings: Settings, cores: int) -> None:
    """Install the libraries that are missing, and begin to import them all."""
    if missing := [name for name in settings.selected if not is_built(environment_for(name, settings))]:
        typer.echo(f"Installing {', '.join(missing)}. `only_libraries` would name fewer.", err=True)
        with ThreadPoolExecutor(cores) as threads:
            consume(threads.map(lambda name: ensure_built(directory.environment(name)), missing))
    directory.start(settings.selected)


def _campaign(directory: Directory, settings: Settings, work: Path) -> list[Path]:
    """Test the settings' operations, and return the file of each target's results."""
    libraries, only = {name: directory.discovery(name) for name in settings.selected}, settings.only_operations
    discoveries = [work / "libraries" / name / "discovery.json" for name in libraries]
    for path, library in zip(discoveries, libraries.values(), strict=True):
        write_text(path, library.model_dump_json())
    targets = ["differential"] if select(only) else []
    units = units_of([*targets, "stateful"] if select_stateful(only) else targets, settings, libraries)
    if not units:
        raise OpjuryError(f"No API of {' or '.join(libraries)} is tested as {' or '.join(only)}.")
    performer = Performer(Runner(libraries, directory.pool, settings), settings, work, work / "units")
    consume(map(performer.perform, units))
    job, branches = Job(stage="check", function="", output=work, inputs=discoveries), []
    for target, own in map_reduce(units, lambda each: each.target).items():
        branches.append(work / "branches" / f"{target}.h5")
        gather_units(target, own, job, settings, work / "units").save(
            branches[-1], settings_of_target(target, settings)
        )
    return branches


def _write(settings: Settings, branches: list[Path], is_own_folder: bool) -> Results:
    folder = settings.results
    targets = {each.stem: settings_of_target(each.stem, settings) for each in branches}
    # Each check replaces the last, which is too small to be worth a copy.
    if not is_own_folder and (copy := keep_earlier(folder, targets, settings.selected, other_builds=True)):
        say(f"The results that this check replaces are kept in {copy}.", "yellow")
    disown(folder)
    write_results(folder, branches, known_entries(settings), settings.left_out)
    write_report(results := Results(folder), folder / "report" / "index.html")
    (folder / COMPLETE).touch()
    return results


def check(
    name: Annotated[str, typer.Argument(help="An API, such as torch.special.i0, or an operation, such as softmax.")],
    settings: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="Such as only_libraries=torch or modes=gradient."),
    ] = None,
    file: FileOption = None,
    cores: CoresOption = ALL_CORES,
) -> None:
    """Fuzz one API or operation now, and print the libraries' answers. Exits with 1 if it has a defect."""
    require_numpy_2()
    clean_up_on_signals()
    keys = own_keys(file) | {"preset": "quick", "modes": ["value"], "search": {"cases": 64}, "sweeps": {}}
    own_folder = places(file).results / "check"
    chosen = settings_of(with_assignments(keys | {"results": own_folder, "minutes": None}, settings or ()))
    known_entries(chosen)
    directory, work = Directory(chosen), chosen.results / "work" / "check"
    with directory.pool:
        chosen = chosen.model_copy(update={"only_operations": directory.operations_for(name)})
        typer.echo(f"Fuzzing {', '.join(chosen.only_operations)} in {', '.join(chosen.selected)}.", err=True)
        shutil.rmtree(work, ignore_errors=True)
        try:
            _start(directory, chosen, cores)
            branches = _campaign(directory, chosen, work)
        except OpjuryError as error:
            say(f"Error: {error}")
            raise typer.Exit(INCOMPLETE) from error
        libraries = directory.libraries_of(name) if is_api(name) and not is_pattern(name) else []
        asked = matching_apis(name, (api for library in libraries for api in directory.apis(library)))
    results = _write(chosen, branches, chosen.results == own_folder)
    defects = show_check(results, work, name, [each for api in asked for each in api.names])
    raise typer.Exit(NEW_FINDINGS if defects else PASSED)
