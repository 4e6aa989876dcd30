"""Records in a results folder which settings, libraries and code it was made from.

Snakemake keeps its own records in `.snakemake`, and takes files of which it has no record to be up to date. So a folder
that was copied or restored from a cache would pass for the results of any build.
"""

import secrets
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from opjury.campaign.digests import code_digest, content_digest
from opjury.campaign.stages import STAGES
from opjury.catalog.digests import catalog_digest
from opjury.config import Settings
from opjury.config.loading import ROOT, load_settings, script_files
from opjury.errors import OpjuryError
from opjury.store.archive import digest_of, write_text
from opjury.store.folder import COMPLETE, MADE_FROM, SCRIPT_FOLDERS
from opjury.store.written import Written

TARGETS = ("all", "differential", "crashes", "programs", "stateful", "evaluate", "verify", "recheck")
# These targets check results, and make none.
CHECKING = frozenset({"verify", "recheck"})


class Sources(BaseModel):
    """All that decides a run's results. Libraries and code are given by digests."""

    settings: dict[str, Any]
    libraries: dict[str, str]
    code: dict[str, str]

    @classmethod
    def of(cls, settings: Settings, plans: Mapping[str, str]) -> "Sources":
        """Collect a run's sources. `plans` are the environments as JSON, with fingerprints of the user's own builds."""

        def digest(name: str) -> str:
            scripts = [file for path in settings.crashes_of(name).scripts[name] for file in script_files(path)]
            return digest_of(plans[name], content_digest([settings.libraries[name].adapter, *scripts]))

        used = {key for stage in STAGES.values() for key in stage.settings}
        return cls(
            settings=settings.model_dump(mode="json", include=used),
            libraries={name: digest(name) for name in plans},
            code={name: code_digest(stage.function) for name, stage in STAGES.items()} | {"catalog": catalog_digest()},
        )


class _Record(BaseModel):
    """The content of made-from.json. `run` is a random name, which Snakemake's folder also holds as long as its records
    describe these results. `finished` are the targets that have been made from `sources`."""

    format: Literal[1] = 1
    run: str
    finished: list[str]
    sources: Sources


class Provenance:
    """Compares what a folder was made from with what this run would make it from, and keeps the record up to date.

    A folder is tracked while Snakemake's own records describe it, and then Snakemake works out what to rerun.
    """

    def __init__(self, folder: Path, mark: Path, sources: Sources, targets: Collection[str]) -> None:
        """`mark` is a file in Snakemake's folder. `targets` are those that this run is to make."""
        self._folder, self._mark, self._sources, self._targets = folder, mark, sources, set(targets)
        self._record: _Record | None = None
        with suppress(FileNotFoundError, ValidationError):
            self._record = _Record.model_validate_json((folder / MADE_FROM).read_bytes())
        record = self._record
        self.is_changed = record is None or record.sources != sources
        self._is_finished = record is not None and self._targets <= set(record.finished)
        self._is_tracked = record is not None and mark.is_file() and mark.read_text() == record.run
        has_files = any(folder.glob("work/*/")) or (folder / "summary.json").exists()
        # Without Snakemake's records, nothing says which files are outdated.
        self.needs_everything = has_files and not self._is_tracked and (self.is_changed or not self._is_finished)

    @property
    def needs_writing(self) -> bool:
        """Whether the result files must be written again, though Snakemake may see no reason."""
        scripts = [name for name in Written(self._folder).checksums if name.startswith(SCRIPT_FOLDERS)]
        has_scripts = all((self._folder / name).exists() for name in scripts)
        return self.is_changed or not (self._is_tracked and self._is_finished and has_scripts)

    @property
    def has_other_builds(self) -> bool:
        before = self._record.sources.libraries if self._record else {}
        return any(before.get(name, digest) != digest for name, digest in self._sources.libraries.items())

    def _clear_work(self) -> None:
        """Empty the work folder. Other targets' results stay, since they record which builds they were made from."""
        for path in self._folder.glob("work/*"):
            if path.is_dir() and path.name != "branches":
                shutil.rmtree(path)
            elif path.is_file() and not path.name.startswith(("config-", "snakemake")):
                path.unlink()
        for target in self._targets:
            (self._folder / "work" / "branches" / f"{target}.h5").unlink(missing_ok=True)

    def _save(self, record: _Record) -> None:
        self._record = record
        write_text(self._folder / MADE_FROM, record.model_dump_json(indent=2) + "\n")

    def begin(self) -> None:
        if self.needs_everything:
            self._clear_work()
        elif self._record and not (self._is_tracked or self.is_changed):
            return  # its files are right, but Snakemake will still have no record of them
        finished = self._record.finished if self._record and not (self.is_changed or self.needs_everything) else []
        run = secrets.token_hex(8)
        self._save(_Record(run=run, finished=sorted(set(finished) - self._targets), sources=self._sources))
        write_text(self._mark, run)

    def finish(self) -> None:
        assert self._record is not None
        self._save(self._record.model_copy(update={"finished": sorted({*self._record.finished, *self._targets})}))


def note_refusal(keys: Mapping[str, Any], targets: Collection[str]) -> None:
    """Mark the results that a refused run was to replace as incomplete, or the gate would take them for that run's."""
    if not targets or not CHECKING.issuperset(targets):
        with suppress(OpjuryError, OSError):  # the refusal's own message matters more
            settings = load_settings(ROOT / "config", {key: keys[key] for key in keys.keys() & {"results"}})
            (settings.results / COMPLETE).unlink(missing_ok=True)


def disown(folder: Path) -> None:
    """Note that something else than the workflow replaces a folder's results, so that the next run writes them anew."""
    (folder / COMPLETE).unlink(missing_ok=True)
    with suppress(FileNotFoundError, ValidationError):
        record = _Record.model_validate_json((folder / MADE_FROM).read_bytes())
        write_text(folder / MADE_FROM, record.model_copy(update={"finished": []}).model_dump_json(indent=2) + "\n")
