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
    python: Path
    compile_cache: Path

    @property
    def adapter(self) -> Path:
        return self.settings.adapter or ADAPTERS / f"{self.name}.py"


def requirements(name: str, library: LibrarySettings, pins: Path) -> list[str]:
    """The shipped pins if they are for the configured release; otherwise uv resolves the rest afresh."""
    if library.python is not None:
        return []
    wanted = [f"{library.package}=={library.version}", *library.requires]
    pinned_file = pins / f"{name}.txt"
    pinned = pinned_file.read_text(encoding="utf-8-sig").splitlines() if pinned_file.exists() else []
    covered = all(line in pinned for line in wanted if "==" in line)
    return sorted({*wanted, *pinned} - {""}) if covered else wanted


def _uv(name: str, library: LibrarySettings, *arguments: str | Path) -> None:
    done = subprocess.run([find_uv_bin(), *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise OpjuryError(f"Cannot install {name} ({library.package}=={library.version}):\n{done.stderr.strip()}")


def _build(name: str, library: LibrarySettings, wanted: list[str], folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)  # what an interrupted build left
    _uv(name, library, "venv", "--quiet", "--no-project", "--python", library.python_version, folder)
    listing, constraints = folder / "requirements.txt", folder / "build-constraints.txt"
    listing.write_text("\n".join(wanted))
    constraints.write_text("\n".join(library.build_constraints))
    # Without bytecode, every worker would take several times as long to start.
    options = ("--quiet", "--compile-bytecode", "--python", folder, "--build-constraints", constraints)
    _uv(name, library, "pip", "install", *options, "--requirements", listing)


def prepare(name: str, library: LibrarySettings, wanted: list[str], cache: Path) -> Environment:
    recipe = repr((wanted, library.build_constraints, library.python_version, library.python))
    key = f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    python = library.python
    if python is None:
        folder = cache / "environments" / key
        folder.parent.mkdir(parents=True, exist_ok=True)
        python = folder / "bin" / "python"
        with FileLock(f"{folder}.lock"):
            if not ((folder / "complete").exists() and python.exists()):
                _build(name, library, wanted, folder)
                (folder / "complete").touch()
    return Environment(name=name, settings=library, python=python, compile_cache=cache / "compiled" / key)
