"""Hashes a library that the user has built, to tell two builds with the same version apart."""

import hashlib
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from opjury.config import LibrarySettings
from opjury.errors import OpjuryError
from opjury.runtime.sandbox import contained
from opjury.worker.launcher import BOOT, Launch

_LOCATE_SECONDS = 60


def _locate(python: Path, module: str, adapter: Path | None) -> tuple[list[str], list[str]]:
    """Return the library's folders and the interpreter's search path. It runs contained: packages run at its start."""
    with tempfile.TemporaryDirectory(prefix="opjury-") as scratch:
        asked = {"OPJURY_MAIN": "locating", "MODULE": module, "ADAPTER": str(adapter or "")}
        words, variables, _ = contained(Launch(str(python), BOOT, [scratch], asked))
        try:
            done = subprocess.run(
                words, capture_output=True, cwd=scratch, env=variables, check=True, timeout=_LOCATE_SECONDS
            )
            own, search_path = json.loads(done.stdout.splitlines()[-1])
        except (subprocess.SubprocessError, ValueError, IndexError) as error:
            reason = "it does not run as a Python" if python.exists() else "there is no such file"
            raise OpjuryError(f"Cannot start {module}'s interpreter {python}: {reason}.") from error
    return own, search_path


def _installed_files(python: Path, module: str, adapter: Path | None) -> Iterator[Path]:
    """List the library's files, and the record of each package beside it, which may hold its native code."""
    own, search_path = _locate(python, module, adapter)
    for root in map(Path, own):
        yield from (path for path in (root, *root.rglob("*")) if path.suffix != ".pyc")
    for folder in map(Path, search_path):
        yield from folder.glob("*.dist-info/RECORD")


def wheel_fingerprint(wheel: Path) -> str:
    with wheel.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def fingerprint(module: str, library: LibrarySettings) -> str:
    """Hash a wheel's content, an index's address, or the sizes and times of an interpreter's files. A published
    release has an empty fingerprint."""
    if library.index:
        return hashlib.sha256(library.index.encode()).hexdigest()[:16]
    if library.wheel:
        return wheel_fingerprint(library.wheel)
    if library.python is None:
        return ""
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, _installed_files(library.python, module, library.adapter))):
        digest.update(os.fsencode(f"{path} {path.stat().st_size} {path.stat().st_mtime_ns}\n"))
    return digest.hexdigest()[:16]
