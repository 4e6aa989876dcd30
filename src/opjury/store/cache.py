"""Lets a job reuse the documents (stored results) that earlier jobs made from the same code, settings and input.

Snakemake deletes a job's output before it runs the job again. So each output also has a hard link in a cache folder,
which takes no further room, and which is removed once a run has succeeded without it.
"""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from opjury.errors import OpjuryError
from opjury.store.archive import Archive, digest_of, reading, writing


class CachedArchive:
    """A job's output. `common` is a hash of what all its documents depend on: code, settings and libraries."""

    def __init__(self, archive: Archive, folder: Path, common: str) -> None:
        self._archive, self._common = archive, common
        self._earlier: dict[str, tuple[Path, str]] = {}
        for path in folder.glob("*"):
            with suppress(OpjuryError), reading(path) as earlier:  # a damaged file only has to be made again
                self._earlier |= {key: (path, name) for key, name in earlier.keys.items()}
        self.keys: dict[str, str] = {}
        self.reused = 0
        self.seconds = 0.0  # of CPU time. A reused document brings its share of what its file cost.

    def reuse(self, name: str, sources: object) -> bool:
        """Copy in the earlier document that was made from `sources`, and return True. On False, the caller must `put`
        it. `sources` is hashed by its `repr`, and must hold all that the document depends on besides `common`, or a
        stale document is reused. `name` is not part of the hash."""
        key = digest_of(self._common, sources)
        self.keys[key] = name
        if key in self._earlier:
            path, earlier_name = self._earlier[key]
            with reading(path) as earlier:
                self._archive.copy(earlier, earlier_name, name)
                self.seconds += earlier.seconds / len(earlier)
            self.reused += 1
        return key in self._earlier

    def put(self, name: str, document: Any) -> None:
        self._archive[name] = document


@contextmanager
def writing_cached(path: Path, folder: Path, common: str) -> Iterator[CachedArchive]:
    with writing(path) as archive:
        yield (cached := CachedArchive(archive, folder, common))
        archive.seconds = cached.seconds
        archive.keys = made = {key: name for key, name in cached.keys.items() if name in archive}
    print(f"Made {len(made) - cached.reused}, and took {cached.reused} from earlier runs.", flush=True)
    folder.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):  # on a filesystem without hard links, nothing is cached
        os.link(path, folder / secrets.token_hex(8))


def prune(cache: Path) -> None:
    """Remove the files that are no longer any job's output."""
    for path in cache.glob("*/*"):
        if path.stat().st_nlink == 1:
            path.unlink()
