"""Finds out what would stop or weaken a campaign on this machine, for `opjury doctor`."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
from uv import find_uv_bin

from opjury.calls import Call, Tensor
from opjury.config import Limits, Settings
from opjury.errors import OpjuryError
from opjury.matching.conformance import check_adapter
from opjury.matching.discovery import description_of
from opjury.runtime.client import Worker
from opjury.runtime.environments import Environment, environment_for
from opjury.runtime.installing import newest_release, resolved
from opjury.runtime.sandbox import containment_gap

Diagnosis = tuple[str, str, str]  # ok, note or problem; what was checked; what was found
_GIB = 2**30
_GIB_FOR_A_LIBRARY = 1.5  # on average; torch takes 5
_GIB_FOR_A_RUN = 5
_PROBE_SECONDS = 60


def _works(*command: str) -> bool:
    try:
        return subprocess.run(command, capture_output=True, timeout=_PROBE_SECONDS, check=False).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


def _either(holds: object, what: str, found: str, state: str, remedy: str) -> Diagnosis:
    """Report what was `found` as ok if a condition `holds`, and else the `remedy` with that `state`."""
    return ("ok", what, found) if holds else (state, what, remedy)


def _nearest(folder: Path) -> Path:
    """Return the folder, or its nearest parent that exists."""
    return next(each for each in (folder.absolute(), *folder.absolute().parents) if each.exists())


def _machine(settings: Settings) -> Iterator[Diagnosis]:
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


def _tried(environment: Environment, limits: Limits) -> list[Diagnosis]:
    """Add two tensors in a worker of each kind, contained as in a run, and test the adapter in the ordinary one."""
    name, one = environment.name, Tensor.of(np.ones(1, "float32"))
    remarks: list[Diagnosis] = []
    for each in (environment, environment.for_crash_fuzzing()):
        with Worker(each, limits) as worker:
            version = description_of(worker)["version"]
            (outcome,) = worker.run([Call("operator.add", (one, one), {})])
            if each is environment:
                remarks = [(state, name, text) for state, text in check_adapter(worker)]
        if outcome.status != "ok":  # a user's own library need not have operators
            state = "note" if outcome.status == "error" else "problem"
            found = f"{version} imports, but a sum of two tensors ends as {outcome.status}: {outcome.gist}"
            return [(state, name, found), *remarks]
    found = f"{version} imports in {environment.image or environment.python}, and runs on {environment.device}"
    return [("ok", name, found), *remarks]


def _cause(error: OpjuryError) -> str:
    """Cut a message that quotes a worker's log down to its first line and the last exception."""
    first, _, log = str(error).partition(" Its log:\n")
    parts = re.split(r"Traceback \(most recent call last\):\n(?:  .*\n)+", log)
    return f"{first} {parts[-1].strip()}" if len(parts) > 1 else str(error)


def _library(name: str, settings: Settings, install: bool) -> list[Diagnosis]:
    library, environment = settings.libraries[name], resolved(environment_for(name, settings))
    if library.python is None and not (environment.folder / "complete").exists():
        if not library.wheel and newest_release(library, f"=={library.version}") is None:
            wanted = f"{library.distribution} {library.version} for Python {library.python_version}"
            return [("problem", name, f"The index has no wheel of {wanted}.")]
        if not install:
            has_python = _works(find_uv_bin(), "python", "find", "--no-project", library.python_version)
            downloads = "" if has_python else f", and downloads Python {library.python_version}"
            return [("note", name, f"It was not tried. The first run installs {library.version}{downloads}.")]
        print(f"Installing {name}, as the first run would.", file=sys.stderr)
    return _tried(environment, settings.limits)


def diagnose(settings: Settings, install: bool) -> Iterator[Diagnosis]:
    """Examine the machine, and try each library. With `install`, those that are missing are installed for that."""
    machine = list(_machine(settings))
    yield from machine
    yield from (("note", name, sentence) for name, sentence in settings.left_out.items())
    # Gigabytes are not installed where they may not fit, or could not be used.
    install = install and not any(state == "problem" or (state, what) == ("note", "disk") for state, what, _ in machine)
    for name in settings.selected:
        try:
            yield from _library(name, settings, install)
        except OpjuryError as error:
            yield "problem", name, _cause(error)
