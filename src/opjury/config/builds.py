"""Fills in the entries of libraries that are the user's own builds, or second versions of another."""

from collections.abc import Mapping
from glob import glob
from pathlib import Path
from typing import Any

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from opjury.config.fields import library_name
from opjury.errors import OpjuryError, unknown

SOURCES = ("python", "wheel", "index")  # the keys that say where a user's own build is


def with_own_names(entries: Mapping[Any, Any]) -> dict[str, Any]:
    """Key the entries by opjury's names for the libraries, such as `torch` for `PyTorch`."""
    renamed: dict[str, Any] = {}
    for typed, entry in entries.items():
        if (name := library_name(str(typed))) in renamed:
            raise OpjuryError(f"Config key 'libraries' names {name!r} twice, once as {typed!r}.")
        renamed[name] = {} if entry is None else entry
    return renamed


def _from_wheel(name: str, pattern: object) -> dict[str, str]:
    """Return the keys that a wheel's file name implies. It may be a pattern, as a nightly's name changes daily."""
    key, path = f"Config key 'libraries.{name}.wheel'", Path(str(pattern)).expanduser()
    found = [path] if path.is_file() else sorted(map(Path, glob(str(path))))
    if len(found) != 1:
        listing = f"{len(found)} files match {path}: {', '.join(each.name for each in found)}"
        raise OpjuryError(f"{key}: {listing if found else f'there is no file {path}'}.")
    try:
        package, version, _, _ = parse_wheel_filename(found[0].name)
    except InvalidWheelFilename as error:
        raise OpjuryError(f"{key}: {error}") from error
    return {"wheel": str(found[0]), "package": package, "version": str(version)}


def completed(name: str, entries: Mapping[str, Any]) -> Any:
    """Return a library's entry, with the keys that `like` and `wheel` imply. A malformed one is left to validation."""
    entry = entries[name]
    if not isinstance(entry, Mapping):
        return entry
    if len(sources := [key for key in SOURCES if entry.get(key)]) > 1:
        raise OpjuryError(f"Library {name!r} has both `{sources[0]}` and `{sources[1]}`. Give one.")
    if entry.get("like"):
        firsts = {key: each for key, each in entries.items() if isinstance(each, Mapping) and not each.get("like")}
        if (first := library_name(str(entry["like"]))) not in firsts:
            raise unknown(f"library under libraries.{name}.like:", first, firsts)
        own = SOURCES if sources else ("python", "wheel")  # not inherited; an index may serve both versions
        entry = {key: value for key, value in firsts[first].items() if key not in own} | dict(entry)
    if entry.get("wheel"):
        # `package` stays that of the releases, for `bisect`. A nightly's often has another name.
        found = _from_wheel(name, entry["wheel"])
        entry = {**entry, **found, "package": entry.get("package") or found["package"]}
    return entry
