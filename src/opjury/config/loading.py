"""Merges the user's config over its preset, validates it, and turns what is wrong with it into one message."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from opjury.config.builds import completed, with_own_names
from opjury.config.fields import library_name
from opjury.config.model import CudaBuild, LibrarySettings, Settings
from opjury.config.reading import read_keys
from opjury.credentials import withhold
from opjury.errors import OpjuryError, unknown

PACKAGE = Path(__file__).parents[1]
ADAPTERS = PACKAGE / "worker" / "adapters"
# Where the Snakefile and its folders are: inside an installed package, or around the source in a checkout.
ROOT = PACKAGE / "bundle" if (PACKAGE / "bundle").is_dir() else PACKAGE.parents[1]
# For each section, the key of its budget and the key of its exceptions by library.
_BUDGETS = {
    "crashes": ("cases", "cases_by_library"),
    "programs": ("cases", "cases_by_library"),
    "gradients": ("signatures", "by_library"),
    "compiled": ("signatures", "by_library"),
}


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in over.items():
        both = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both else value
    return result


def _explain(problem: Mapping[str, Any]) -> str:
    """Word one of pydantic's errors. For an unknown key, suggest the keys of its section."""
    location = [str(part) for part in problem["loc"]]
    if problem["type"] != "extra_forbidden":
        return f"Config key {'.'.join(location)!r}: {problem['msg'].removeprefix('Value error, ')}."
    section: type[BaseModel] = Settings
    if len(location) > 1:
        section = LibrarySettings if location[0] == "libraries" else type(Settings.model_fields[location[0]].default)
    if location[0] == "libraries" and len(location) > 3:  # libraries.NAME.cuda.KEY
        section = CudaBuild
    kind = f"config key under {'.'.join(location[:-1])}:" if len(location) > 1 else "config key"
    return str(unknown(kind, location[-1], section.model_fields))


def _check_libraries(entries: Any) -> None:
    """Reject a library with no adapter. Its name is probably misspelt, which says more than its missing keys would."""
    shipped = [path.stem for path in ADAPTERS.glob("[a-z]*.py")]
    for name, entry in entries.items() if isinstance(entries, Mapping) else ():
        if name not in shipped and not (isinstance(entry, Mapping) and (entry.get("adapter") or entry.get("like"))):
            remedy = "A new library needs an `adapter` file, and a second version of one needs `like`."
            raise OpjuryError(f"{unknown('library', str(name), shipped)} {remedy}")


def script_files(path: Path) -> list[Path]:
    """List the file `path`, or the test files in that folder. The list is empty if there are none."""
    if path.is_dir():
        return sorted({*path.rglob("test_*.py"), *path.rglob("*_test.py")})
    return [path] if path.is_file() else []


def _check_selection(settings: Settings) -> None:
    exceptions = (*settings.crashes.cases_by_library, *settings.gradients.by_library, *settings.compiled.by_library)
    for name in (*settings.only_libraries, *settings.crashes.scripts, *exceptions):
        if name not in settings.libraries:
            raise unknown("library", name, settings.libraries)
    if settings.known and not settings.known.is_file():
        raise OpjuryError(f"Config key 'known': there is no file {settings.known}.")
    for name, library in settings.selected.items():
        for script in settings.crashes.scripts.get(name, ()):
            if not script_files(script):
                what = "it holds no test_*.py or *_test.py" if script.is_dir() else "there is no such file"
                raise OpjuryError(f"Config key 'crashes.scripts.{name}': {script}: {what}.")
        if library.built_on is not None and library.built_on not in settings.libraries:
            raise unknown("library", library.built_on, settings.libraries)
        if library.python is None and not (library.package and library.version):
            raise OpjuryError(f"Library {name!r} needs `package` and `version`, or `python`.")
        if library.missing_build:
            remedy = "Give another `version`, or your own `wheel`, `python` or `index`."
            raise OpjuryError(f"Library {name!r} cannot be tested here: {library.missing_build}. {remedy}")
        if library.python is not None and settings.runtime != "venv":
            raise OpjuryError(f"Library {name!r} has its own `python`, which `runtime={settings.runtime}` cannot use.")
        for key, path in (("python", library.python), ("adapter", library.adapter)):
            if path is not None and not path.is_file():
                raise OpjuryError(f"Config key 'libraries.{name}.{key}': there is no file {path}.")


def _check_device(settings: Settings) -> None:
    if settings.device == "cuda" and not any(library.cuda for library in settings.selected.values()):
        raise OpjuryError(f"`device=cuda`, but there is no CUDA build of {' or '.join(settings.selected)}.")


def with_library_names(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Normalise the libraries' names, so that `PyTorch` overrides `torch`. Also drop each section that is None, as one
    is whose lines are all commented out."""
    sections = {name for name, field in Settings.model_fields.items() if isinstance(field.default, BaseModel)}
    keys = {
        key: value for key, value in keys.items() if value is not None or key not in (*sections, "libraries", "preset")
    }
    entries = keys.get("libraries")
    return keys | ({"libraries": with_own_names(entries)} if isinstance(entries, Mapping) else {})


def without_credentials(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Mask the libraries' credentials in the keys. The real values stay available to this process and its children."""
    entries = keys.get("libraries")
    if not isinstance(entries, Mapping):
        return dict(keys)
    return {**keys, "libraries": {name: withhold(library_name(str(name)), entries[name]) for name in entries}}


def _laid_over(shipped: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Merge the user's keys into the shipped ones. A library that the user defines replaces an opt-in namesake."""
    entries = own.get("libraries")
    for name, entry in entries.items() if isinstance(entries, Mapping) else ():
        is_own = isinstance(entry, Mapping) and (
            entry.get("like") or (entry.get("adapter") and entry.get("namespaces"))
        )
        if is_own and shipped.get("libraries", {}).get(name, {}).get("opt_in"):
            del shipped["libraries"][name]
    return merged(shipped, own)


def load_settings(folder: Path, overrides: Mapping[str, Any]) -> Settings:
    """Load and validate the settings. `overrides` win over `folder`/config.yaml, which wins over the preset."""
    given = _laid_over(with_library_names(read_keys(folder / "config.yaml")), with_library_names(overrides))
    given = without_credentials(given)
    presets = {path.stem: path for path in (folder / "presets").glob("*.yaml")}
    preset = str(given.get("preset", "quick")).strip().lower()
    if preset not in presets:
        raise unknown("preset", preset, presets)
    _check_libraries(given.get("libraries"))
    if isinstance(entries := given.get("libraries"), Mapping):
        given["libraries"] = {name: completed(name, entries) for name in entries}
    base = read_keys(presets[preset])
    for section, (budget, exceptions) in _BUDGETS.items():
        if isinstance(given.get(section), Mapping) and budget in given[section]:
            base.get(section, {}).pop(exceptions, None)  # or they would overrule the user's budget
    try:
        settings = Settings.model_validate(merged(base, given))
    except ValidationError as error:
        raise OpjuryError("\n".join(map(_explain, error.errors()))) from error
    _check_selection(settings)
    _check_device(settings)
    return settings
