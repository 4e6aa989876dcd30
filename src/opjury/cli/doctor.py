"""`opjury doctor`: what would stop or weaken a campaign on this machine."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import psutil
import typer
from uv import find_uv_bin

from opjury.catalog import select
from opjury.cli.project import CONFIG_FILE, FileOption, known_entries, own_keys, settings_of
from opjury.config import Settings
from opjury.errors import OpjuryError
from opjury.matching.discovery import description_of
from opjury.report.terminal import table
from opjury.runtime.client import Worker
from opjury.runtime.environments import environment_for
from opjury.runtime.installing import newest_release, resolved
from opjury.runtime.sandbox import containment_gap

Check = tuple[str, str, str]  # ok, note or problem; what was checked; what was found
_GIB = 2**30
_GIB_FOR_A_LIBRARY = 1.5  # on average; torch takes 5
_GIB_FOR_A_RUN = 5
_PROBE_SECONDS = 60


def _works(*command: str) -> bool:
    try:
        return subprocess.run(command, capture_output=True, timeout=_PROBE_SECONDS, check=False).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


def _either(holds: object, what: str, found: str, state: str, remedy: str) -> Check:
    return ("ok", what, found) if holds else (state, what, remedy)


def _nearest(folder: Path) -> Path:
    return next(each for each in (folder.absolute(), *folder.absolute().parents) if each.exists())


def _machine(settings: Settings) -> Iterator[Check]:
    for name, folder in (("results", settings.results), ("cache", settings.cache)):
        writable = _nearest(folder).is_dir() and os.access(_nearest(folder), os.W_OK)
        yield _either(writable, name, str(folder), "problem", f"{folder} cannot be written to.")
    free, wanted = shutil.disk_usage(_nearest(settings.cache)).free / _GIB, _GIB_FOR_A_LIBRARY * len(settings.selected)
    found = f"{free:.0f} GiB free for the cache"
    yield _either(free > wanted, "disk", found, "note", f"{found}, and new environments take about {wanted:.0f}.")
    memory = psutil.virtual_memory().total / _GIB
    found = f"{memory:.0f} GiB"
    yield _either(memory > _GIB_FOR_A_RUN, "memory", found, "note", f"{found}; seven libraries take {_GIB_FOR_A_RUN}.")
    if settings.runtime == "venv":
        gap = containment_gap()
        yield _either(not gap, "sandbox", "the kernel contains workers", "note", gap)
        yield _either(shutil.which("g++"), "C++", "g++ is there", "note", "Without g++, torch.compile goes untested.")
    else:
        works = _works(settings.runtime, "version")
        yield _either(works, settings.runtime, "it answers", "problem", f"`{settings.runtime} version` fails.")
    if settings.device == "cuda":
        yield _either(_works("nvidia-smi"), "GPU", "nvidia-smi works", "note", "nvidia-smi fails on this machine.")


def _library(name: str, settings: Settings) -> Check:
    """One that is installed is imported, and has to survive a fork."""
    library, environment = settings.libraries[name], environment_for(name, settings)
    if library.python is None:
        if not library.wheel and newest_release(library, f"=={library.version}") is None:
            wanted = f"{library.distribution} {library.version} for Python {library.python_version}"
            return "problem", name, f"The index has no wheel of {wanted}."
        environment = resolved(environment)
        if not (environment.folder / "complete").exists():
            has_python = _works(find_uv_bin(), "python", "find", "--no-project", library.python_version)
            downloads = f", and downloads Python {library.python_version}" * (not has_python)
            return "note", name, f"The first run installs {library.version}{downloads}."
    with Worker(environment.on_cpu(), settings.limits) as worker:
        version = description_of(worker)["version"]
        worker.run(["pass"])
    return "ok", name, f"{version} imports in {environment.image or environment.python}"


def _checks(file: Path | None) -> Iterator[Check]:
    try:
        settings = settings_of(own_keys(file))
        select(settings.only_operations)
        known = known_entries(settings)
    except OpjuryError as error:
        yield "problem", "config", str(error)
        return
    yield (
        "ok",
        "config",
        f"{file or CONFIG_FILE}" if file or CONFIG_FILE.exists() else "the defaults; see `opjury init`",
    )
    yield "ok", "known findings", f"{len(known)} in {settings.known_file}" if known else "none"
    yield from _machine(settings)
    for name in settings.selected:
        try:
            yield _library(name, settings)
        except OpjuryError as error:
            yield "problem", name, str(error)


def doctor(file: FileOption = None) -> None:
    """Check the config, the machine and each library. Exits with 1 if a campaign would fail."""
    checks = list(_checks(file))
    table(("State", "Check", "Found"), checks)
    raise typer.Exit(any(state == "problem" for state, _, _ in checks))
