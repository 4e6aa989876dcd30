"""Keeps a copy of results that the next run would replace with narrower ones."""

import hashlib
import shutil
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from opjury.campaign.gathering.branch import LISTS
from opjury.campaign.timed.agenda import TIMED
from opjury.errors import OpjuryError
from opjury.store.folder import COMPLETE, MADE_FROM, SCRIPT_FOLDERS, Results
from opjury.store.written import CHECKSUMS, Written

EARLIER = "earlier"
_FILES = ("summary.json", "campaign.h5", MADE_FROM, CHECKSUMS)
_LINES = ("findings", "verification", *LISTS)


def _covers(new: Mapping[str, Any], old: Mapping[str, Any]) -> bool:
    """Tell whether a target with the `new` settings tries all that it did with the `old`. Another seed or budget gives
    other inputs, which may miss a defect."""

    def covers(key: str) -> bool:
        if key == "only_operations" and not (new[key] and old[key]):
            return not new[key]
        return set(old[key]) <= set(new[key]) if key in ("only_operations", "modes") else old[key] == new[key]

    return all(covers(key) for key in old.keys() & new.keys() - {"preset"})


def _would_lose(
    results: Results, targets: Mapping[str, Mapping[str, Any]], libraries: Collection[str], other_builds: bool
) -> bool:
    """Tell whether the run drops a library, narrows a target, or omits a target whose stored results cannot stay."""
    before = {name: each for name, each in results.summary["targets"].items() if name != TIMED}
    if TIMED in targets and TIMED not in results.summary["targets"]:
        return True
    if before.keys() & targets.keys() and not results.versions.keys() <= set(libraries):
        return True
    stays = {path.stem for path in results.folder.glob("work/branches/*.h5") if not other_builds}
    kept = (_covers(targets[name], old) if name in targets else name in stays for name, old in before.items())
    return not all(kept)


def _copy(results: Results) -> Path:
    folder = results.folder
    content = b"".join((folder / name).read_bytes() for name in ("summary.json", "findings.jsonl"))
    digest = hashlib.sha256(content).hexdigest()[:6]
    if kept := next((folder / EARLIER).glob(f"*-{digest}/{COMPLETE}"), None):  # a stopped run has copied them
        return kept.parent
    made = datetime.fromtimestamp((folder / "summary.json").stat().st_mtime, UTC)
    copy = folder / EARLIER / f"{made:%Y-%m-%d}-{digest}"
    copy.mkdir(parents=True, exist_ok=True)
    for name in (*_FILES, *(f"{each}.jsonl" for each in _LINES), *SCRIPT_FOLDERS, "report"):
        if (folder / name).is_dir():
            shutil.copytree(folder / name, copy / name, symlinks=True, dirs_exist_ok=True)
        elif (folder / name).exists():
            shutil.copy2(folder / name, copy / name)
    (copy / COMPLETE).touch()
    return copy


def _adopt_scripts(results: Results) -> None:
    """Record checksums for results that have none. A script newer than the summary counts as edited by the user."""
    written, last = Written(results.folder), (results.folder / "summary.json").stat().st_mtime
    for name in (name for each in results.findings for name in (each.repro, each.draft) if name):
        if (results.folder / name).is_file() and (results.folder / name).stat().st_mtime <= last:
            written.adopt(name)
    written.save()


def keep_earlier(
    folder: Path, targets: Mapping[str, Mapping[str, Any]], libraries: Collection[str], other_builds: bool
) -> Path | None:
    """Copy the results in `folder` if a run of these targets, each with its settings, would lose some. Return where the
    copy is. If only a library's build has changed, the results are meant to be replaced."""
    try:
        results = Results(folder)
    except OpjuryError:
        return None
    if not (folder / CHECKSUMS).exists() and any(each.repro for each in results.findings):
        copy = _copy(results)
        _adopt_scripts(results)
        return copy
    return _copy(results) if _would_lose(results, targets, libraries, other_builds) else None
