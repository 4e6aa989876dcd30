"""Resolves and installs a library's requirements, with uv."""

import subprocess
import tempfile
from pathlib import Path

from filelock import FileLock
from uv import find_uv_bin

from opjury.config import LibrarySettings
from opjury.errors import OpjuryError
from opjury.runtime.environments import Environment, wanted_by
from opjury.runtime.fingerprints import fingerprint
from opjury.store.archive import write_text

_COMPILE = ("pip", "compile", "--quiet", "--no-header", "--no-annotate")
_AS_VENV = {"base_image": "", "recipes": {}}  # all runtimes share one answer


def _index_options(library: LibrarySettings) -> list[str]:
    """An index of nightlies has some of the dependencies too, and often not the release that is wanted."""
    return [f"--index={library.index}", "--index-strategy=unsafe-best-match"] if library.index else []


def newest_release(library: LibrarySettings, limits: str = "") -> str | None:
    """Within `limits`, such as `<2.12`, and with a wheel for its Python. uv cannot list releases, but it knows the
    user's index settings."""
    options = ["--no-deps", "--python-version", library.python_version, *_index_options(library)]
    wheels = [] if library.build_constraints else ["--only-binary=:all:"]
    command, wanted = [find_uv_bin(), *_COMPILE, "-", *options, *wheels], library.distribution + limits
    done = subprocess.run(command, input=wanted, capture_output=True, text=True, check=False)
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
    index = _index_options(environment.settings)
    done = subprocess.run([find_uv_bin(), *arguments, *index], capture_output=True, text=True, close_fds=False)
    if done.returncode:
        wanted = wanted_by(environment.settings)[0]
        hint = _nearest_releases(environment.settings) if "no version of" in done.stderr else ""
        raise OpjuryError(f"Cannot install {environment.name} ({wanted}):\n{done.stderr.strip()}{hint}")


def _listings(environment: Environment, folder: Path) -> tuple[Path, Path]:
    listing, constraints = folder / "requirements.txt", folder / "build-constraints.txt"
    listing.write_text("\n".join(environment.requirements))
    constraints.write_text("\n".join(environment.settings.build_constraints))
    return listing, constraints


def resolve(environment: Environment) -> list[str]:
    """Every dependency's release. uv keeps those in its output file that still fit, so an upgrade moves little."""
    with tempfile.TemporaryDirectory(prefix="opjury-") as scratch:
        listing, constraints = _listings(environment, Path(scratch))
        pins = Path(scratch) / "pins.txt"
        pins.write_text("\n".join(environment.preferences or ()))
        options = ("--python-version", environment.settings.python_version, "--build-constraints", constraints)
        uv(environment, *_COMPILE, *options, "--output-file", pins, listing)
        return pins.read_text().splitlines()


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
    listing, constraints = _listings(environment, environment.folder)
    options = ("--quiet", "--build-constraints", constraints, "--requirements", listing)
    uv(environment, "pip", "install", *options, *["--compile-bytecode"] * (not environment.used_once), *destination)
