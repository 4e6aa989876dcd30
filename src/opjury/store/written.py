"""Writes scripts and drafts into a results folder, and leaves alone what a user has put or changed there."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from opjury.store.archive import write_text

# The checksum of each file as it was written, by its path from the results folder.
CHECKSUMS = "checksums.json"


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


class Written:
    """The files that opjury wrote in a folder. One whose checksum is unknown or has changed belongs to the user."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._fresh = folder, set[str]()
        self.checksums: dict[str, str] = {}
        with suppress(FileNotFoundError, ValueError):  # then every file counts as the user's
            self.checksums = dict(json.loads((folder / CHECKSUMS).read_bytes()))
        self._saved = dict(self.checksums)

    def _is_untouched(self, name: str) -> bool:
        path = self._folder / name
        return path.is_file() and _checksum(path.read_bytes()) == self.checksums.get(name)

    def adopt(self, name: str) -> None:
        """Record an existing file as one that opjury wrote."""
        self.checksums[name] = _checksum((self._folder / name).read_bytes())

    def write(self, name: str, text: str) -> str:
        """Write a file, and return the name that it got, which is `ID.2.md` if `ID.md` is the user's."""
        wanted = Path(name)
        for number in count(1):
            name = str(wanted if number == 1 else wanted.with_suffix(f".{number}{wanted.suffix}"))
            path = self._folder / name
            if not path.exists() or self._is_untouched(name) or (path.is_file() and path.read_bytes() == text.encode()):
                break
        write_text(path, text)
        self.adopt(name)
        self._fresh.add(name)
        return name

    def remove_outdated(self, subfolders: Iterable[str]) -> None:
        """Remove opjury's earlier files in these subfolders, unless they were written again or have been edited."""
        for subfolder in subfolders:
            for path in (self._folder / subfolder).glob("*"):
                if (name := f"{subfolder}/{path.name}") not in self._fresh and self._is_untouched(name):
                    path.unlink()
            outdated = {name for name in self.checksums if name.startswith(f"{subfolder}/")} - self._fresh
            self.checksums = {name: each for name, each in self.checksums.items() if name not in outdated}

    def save(self) -> None:
        if self.checksums != self._saved:  # results that are only read may be on a read-only disk
            write_text(self._folder / CHECKSUMS, json.dumps(self.checksums, indent=0, sort_keys=True) + "\n")


@contextmanager
def rewriting(folder: Path, *subfolders: str) -> Iterator[Written]:
    """Replace opjury's own files in these subfolders with those that are written in this context."""
    written = Written(folder)
    try:
        yield written
        written.remove_outdated(subfolders)
    finally:
        written.save()
