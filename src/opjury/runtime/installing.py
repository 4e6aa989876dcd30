"""Resolves and installs a library's requirements, with uv."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from uv import find_uv_bin

from opjury.calls.shelf import memory_file
from opjury.config import LibrarySettings
from opjury.credentials import MASK, VARIABLE, masked, revealed
from opjury.errors import OpjuryError
from opjury.runtime.environments import Environment, wanted_by
from opjury.runtime.fingerprints import fingerprint
from opjury.store.archive import write_text

_COMPILE = ("pip", "compile", "--quiet", "--no-header", "--no-annotate")
_AS_VENV = {"base_image": "", "recipes": {}}  # all runtimes share one answer
_NEEDS_CREDENTIAL = "A server wants a credential. Results hold none: give it in the config, or in ~/.netrc.\n"


def _run_uv(library: LibrarySettings, *arguments: str | Path, text: str = "") -> subprocess.CompletedProcess[str]:
    """Its index goes in a variable, since any user can read a command line."""
    variables = {name: value for name, value in os.environ.items() if name != VARIABLE}
    variables["UV_NO_WRAP"] = "1"  # a secret that is split over two lines could not be masked
    if library.index:
        # An index of nightlies has some of the dependencies too, and often not the release that is wanted.
        variables |= {"UV_INDEX": revealed(library.index).replace(" ", "%20"), "UV_INDEX_STRATEGY": "unsafe-best-match"}
    command = [find_uv_bin(), *arguments]
    return subprocess.run(command, input=text, env=variables, capture_output=True, text=True, close_fds=False)


def newest_release(library: LibrarySettings, limits: str = "") -> str | None:
    """Within `limits`, such as `<2.12`, and with a wheel for its Python. uv cannot list releases, but it knows the
    user's index settings."""
    options = ["--no-deps", "--python-version", library.python_version]
    wheels = [] if library.build_constraints else ["--only-binary=:all:"]
    wanted = library.distribution + limits
    done = _run_uv(library, *_COMPILE, "-", *options, *wheels, text=wanted)
    if done.returncode and "No solution found" not in done.stderr:
        raise OpjuryError(f"Cannot look up {wanted}:\n{done.stderr.strip()}")
    return done.stdout.strip().partition("==")[2] or None


def _nearest_releases(library: LibrarySettings) -> str:
    below, newest = (newest_release(library, limits) for limits in (f"<{library.version}", ""))
    if newest is None:
        return ""
    earlier = f"{library.distribution}=={below}" if below else "none"
    return f"\nThe nearest earlier release is {earlier}, and the newest is {library.distribution}=={newest}."


def uv(environment: Environment, *arguments: str | Path) -> None:
    library = environment.settings
    done = _run_uv(library, *arguments)
    if done.returncode:
        wanted = wanted_by(library)
        hint = _nearest_releases(library) if "no version of" in done.stderr else ""
        private = any(MASK in each for each in (*wanted, *library.build_constraints, library.index or ""))
        remedy = _NEEDS_CREDENTIAL if private and re.search(r"\b40[13]\b", done.stderr) else ""
        raise OpjuryError(f"{remedy}Cannot install {environment.name} ({wanted[0]}):\n{done.stderr.strip()}{hint}")


@contextmanager
def _listings(environment: Environment) -> Iterator[tuple[str, str]]:
    """The requirements and the build constraints with their credentials. They are in memory, so that a killed job
    leaves none on a disk."""
    library = environment.settings
    real = library.model_copy(update={"package": revealed(library.package)})
    # A masked line that the config does not have is a dependency's, whose metadata has the real one.
    lines = [line for line in environment.requirements if MASK not in line]
    lines += [wanted_by(real)[0]] if MASK in library.package else []
    lines += [revealed(line) for line in library.requires if MASK in line]
    with memory_file() as listing, memory_file() as constraints:
        listing.write("\n".join(lines).encode())
        constraints.write("\n".join(map(revealed, library.build_constraints)).encode())
        yield f"/proc/self/fd/{listing.fileno()}", f"/proc/self/fd/{constraints.fileno()}"


def resolve(environment: Environment) -> list[str]:
    """Every dependency's release. uv keeps those in its output file that still fit, so an upgrade moves little."""
    with _listings(environment) as (listing, constraints), tempfile.TemporaryDirectory(prefix="opjury-") as scratch:
        pins = Path(scratch) / "pins.txt"
        pins.write_text("\n".join(environment.preferences or ()))
        options = ("--python-version", environment.settings.python_version, "--build-constraints", constraints)
        uv(environment, *_COMPILE, *options, "--output-file", pins, listing)
        return list(map(masked, pins.read_text().splitlines()))


def resolved(environment: Environment) -> Environment:
    """The answer is kept, so that a release is tested with the same dependencies every time."""
    if environment.preferences is None:
        return environment
    kept = environment.cache / "resolved" / f"{environment.model_copy(update=_AS_VENV).key}.txt"
    kept.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(kept.with_suffix(".lock")):
        if not kept.exists():
            write_text(kept, "\n".join(resolve(environment)))
    return environment.model_copy(update={"requirements": kept.read_text().splitlines(), "preferences": None})


def install(environment: Environment, *destination: str | Path) -> None:
    """`destination` is in uv's options. Without bytecode, every worker would take several times as long to start."""
    if (wheel := environment.settings.wheel) and fingerprint("", environment.settings) != environment.build:
        raise OpjuryError(f"{wheel} is no longer the build of {environment.name} that was tested.")
    with _listings(environment) as (listing, constraints):
        options = ("--quiet", "--build-constraints", constraints, "--requirements", listing)
        bytecode = [] if environment.used_once else ["--compile-bytecode"]
        uv(environment, "pip", "install", *options, *bytecode, *destination)
    for record in environment.folder.rglob("*.dist-info/direct_url.json"):  # uv leaves a token of the address there
        origin = json.loads(record.read_bytes())
        if origin["url"] != masked(origin["url"]):
            write_text(record, json.dumps(origin | {"url": masked(origin["url"])}))
