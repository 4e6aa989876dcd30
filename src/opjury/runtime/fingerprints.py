"""Tells two builds of the user's own apart, when their version is the same."""

import hashlib
import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from opjury.config import LibrarySettings
from opjury.errors import OpjuryError

# It finds the library without importing it.
_LOCATE = """
import importlib.util, json, sys
spec = importlib.util.find_spec(sys.argv[1])
print(json.dumps([list(spec.submodule_search_locations or [spec.origin]) if spec else [], sys.path]))
"""
_LOCATE_SECONDS = 60


def _installed_files(python: Path, module: str) -> Iterator[Path]:
    """The library's own, and the record of each package beside it, since its native code may be in another."""
    try:
        done = subprocess.run(
            [python, "-I", "-B", "-c", _LOCATE, module], capture_output=True, check=True, timeout=_LOCATE_SECONDS
        )
        own, search_path = json.loads(done.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it does not run as a Python"
        raise OpjuryError(f"Cannot start {module}'s interpreter {python}: {reason}.") from error
    for root in map(Path, own):
        yield from (path for path in (root, *root.rglob("*")) if path.suffix != ".pyc")
    for folder in map(Path, search_path):
        yield from folder.glob("*.dist-info/RECORD")


def wheel_fingerprint(wheel: Path) -> str:
    with wheel.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def fingerprint(module: str, library: LibrarySettings) -> str:
    """Of a wheel's content, or of the sizes and times of an interpreter's files. Empty for a published release."""
    if library.wheel:
        return wheel_fingerprint(library.wheel)
    if library.python is None:
        return ""
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, _installed_files(library.python, module))):
        digest.update(os.fsencode(f"{path} {path.stat().st_size} {path.stat().st_mtime_ns}\n"))
    return digest.hexdigest()[:16]
