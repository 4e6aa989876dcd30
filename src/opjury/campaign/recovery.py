"""Clears away what a killed run, or a damaged disk, has left in a results folder."""

import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from opjury.campaign.timed.agenda import TimedFolder
from opjury.errors import OpjuryError
from opjury.store.archive import FULL_DISK_BYTES, PARTIAL, Damaged, reading

_ON_CLUSTER = b"cluster"


class Owner:
    """A lock that shows whether a run into a results folder is alive. Every Snakemake process holds it until it ends,
    and the kernel releases it however that happens."""

    def __init__(self, state: Path, results: Path) -> None:
        """`state` is Snakemake's own folder."""
        self._state, self._results = state, results
        file = state / "opjury" / hashlib.sha256(os.fsencode(results.resolve())).hexdigest()[:12]
        self.mark = file.with_suffix(".run")  # names the last run that Snakemake has records of
        file.parent.mkdir(parents=True, exist_ok=True)
        self._descriptor = os.open(file, os.O_RDWR | os.O_CREAT, 0o666)

    def note_executor(self, on_cluster: bool) -> None:
        os.ftruncate(self._descriptor, 0)
        os.pwrite(self._descriptor, _ON_CLUSTER if on_cluster else b"", 0)

    def _locks(self) -> list[Path]:
        """Find Snakemake's locks on these results. Each lock lists a run's files, which tells it from other runs'."""
        ours = f"{self._results / 'work'}{os.sep}"
        listed = {file: file.read_text().splitlines() for file in (self._state / "locks").glob("*.lock")}
        return [file for file, paths in listed.items() if any(path.startswith(ours) for path in paths)]

    def _damaged(self) -> Iterator[Path]:
        for path in [*self._results.glob("campaign.h5"), *self._results.glob("work/**/*.h5")]:
            try:
                with reading(path):
                    pass
            except Damaged:
                yield path
            except OpjuryError:
                continue  # it has another release's format, which the job that reads it will report

    def take_over(self) -> list[str]:
        """Remove stale locks and damaged files, and return messages for the user. Remove nothing while another run is
        alive, or may have jobs on a cluster."""
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            fcntl.flock(self._descriptor, fcntl.LOCK_SH)
            return []
        except OSError:  # a filesystem without locks cannot tell
            return []
        try:
            locks = self._locks()
            if locks and os.pread(self._descriptor, len(_ON_CLUSTER), 0) == _ON_CLUSTER:
                return ["The last run was killed on a cluster. Cancel its jobs, and then run once with --unlock."]
            damaged = list(self._damaged())
            for path in (*locks, *damaged, *self._results.glob(f"**/.*{PARTIAL}")):
                path.unlink()
            units = TimedFolder(self._results / "work").units
            for path in (each for each in damaged if each.is_relative_to(units)):  # a unit is whole, or not there
                shutil.rmtree(path.parents[1], ignore_errors=True)
            lifted = ["The last run was killed, so its lock is lifted."] if locks else []
            return lifted + [f"{path} is damaged, and is made again where it is needed." for path in damaged]
        finally:
            fcntl.flock(self._descriptor, fcntl.LOCK_SH)


def full_disks(folders: Iterable[Path]) -> list[str]:
    """Return a message for each folder whose disk is full. A job cannot report that in a log on the same disk."""
    present = (folder for folder in (*folders, Path(tempfile.gettempdir())) if folder.exists())
    full = (folder for folder in present if shutil.disk_usage(folder).free < FULL_DISK_BYTES)
    return [f"The disk of {folder} is full. Make room, and the same command goes on." for folder in full]
