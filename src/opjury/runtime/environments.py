"""Builds each library's own virtual environment, in a cache that checkouts share."""

import hashlib
import shutil
import subprocess
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel
from uv import find_uv_bin

from opjury.config import LibrarySettings
from opjury.config.loading import ADAPTERS
from opjury.errors import OpjuryError


class Environment(BaseModel):
    """All that it takes to start a library's worker."""

    name: str
    settings: LibrarySettings
    requirements: list[str]
    python: Path
    compile_cache: Path
    contained: bool = False  # for untrusted calls: no network, and no writing outside a scratch folder

    def in_containment(self) -> "Environment":
        return self.model_copy(update={"contained": True})

    @property
    def adapter(self) -> Path:
        return self.settings.adapter or ADAPTERS / f"{self.name}.py"


def _requirements(name: str, library: LibrarySettings, pins: Path) -> list[str]:
    """The shipped pins if they are for the configured release; otherwise uv resolves the rest afresh."""
    if library.python is not None:
        return []
    wanted = [f"{library.package}=={library.version}", *library.requires]
    pinned_file = pins / f"{name}.txt"
    pinned = pinned_file.read_text(encoding="utf-8-sig").splitlines() if pinned_file.exists() else []
    covered = all(line in pinned for line in wanted if "==" in line)
    return sorted({*wanted, *pinned} - {""}) if covered else wanted


def _nearest_releases(library: LibrarySettings) -> str:
    command = [find_uv_bin(), "pip", "compile", "-", "--quiet", "--no-deps", "--no-header", "--no-annotate"]
    command += ["--python-version", library.python_version]
    wanted = (f"{library.package}<{library.version}", library.package)
    found = [subprocess.run(command, input=each, capture_output=True, text=True, check=False).stdout for each in wanted]
    below, newest = (text.strip() for text in found)
    return f"\nThe nearest earlier release is {below or 'none'}, and the newest is {newest}." if newest else ""


def _uv(environment: Environment, *arguments: str | Path) -> None:
    done = subprocess.run([find_uv_bin(), *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        wanted = f"{environment.settings.package}=={environment.settings.version}"
        hint = _nearest_releases(environment.settings) if "no version of" in done.stderr else ""
        raise OpjuryError(f"Cannot install {environment.name} ({wanted}):\n{done.stderr.strip()}{hint}")


def _build(environment: Environment, folder: Path) -> None:
    settings = environment.settings
    shutil.rmtree(folder, ignore_errors=True)  # what an interrupted build left
    _uv(environment, "venv", "--quiet", "--no-project", "--python", settings.python_version, folder)
    listing, constraints = folder / "requirements.txt", folder / "build-constraints.txt"
    listing.write_text("\n".join(environment.requirements))
    constraints.write_text("\n".join(settings.build_constraints))
    # Without bytecode, every worker would take several times as long to start.
    options = ("--quiet", "--compile-bytecode", "--python", folder, "--build-constraints", constraints)
    _uv(environment, "pip", "install", *options, "--requirements", listing)


def ensure_built(environment: Environment) -> None:
    """Quick when it is. Every job asks, because a cache may be emptied between two runs."""
    folder = environment.python.parents[1]

    def is_built() -> bool:
        return (folder / "complete").exists() and environment.python.exists()

    if environment.settings.python is None and not is_built():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not is_built():
                _build(environment, folder)
                (folder / "complete").touch()


def plan_environment(name: str, library: LibrarySettings, pins: Path, cache: Path) -> Environment:
    """Its place in the cache follows from what is installed, so equal environments are built once."""
    wanted = _requirements(name, library, pins)
    recipe = repr((wanted, library.build_constraints, library.python_version, library.python))
    key = f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    python = library.python or cache / "environments" / key / "bin" / "python"
    return Environment(
        name=name, settings=library, requirements=wanted, python=python, compile_cache=cache / "compiled" / key
    )
