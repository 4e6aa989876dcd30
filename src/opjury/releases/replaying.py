"""Runs a stored finding's script against a build of its library: the one that was tested, or another."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from opjury.config import LibrarySettings, Limits
from opjury.config.builds import completed
from opjury.config.loading import ROOT
from opjury.credentials import MASK, withhold
from opjury.errors import OpjuryError
from opjury.releases.verifying import run_script_of
from opjury.runtime.environments import Environment, plan_environment, wanted_by
from opjury.runtime.installing import resolved
from opjury.store.findings import Finding
from opjury.store.folder import Results
from opjury.triage.scripts import fails_as_expected

_PINS = ROOT / "containers" / "requirements"


class Replay(NamedTuple):
    """What a script did on a build. It is `untestable` if the build is unavailable, or it fails in another way."""

    state: Literal["shows", "passes", "untestable"]
    detail: str = ""
    log: str = ""

    def sentence(self, build: str) -> str:
        words = {"shows": "has the defect", "passes": "passes", "untestable": f"is untestable: {self.detail}"}
        return f"{build} {words[self.state]}"


def library_settings(entry: Mapping[str, Any], **changes: Any) -> LibrarySettings:
    """Rebuild a library's settings from its entry in summary.json, as far as a script needs them.

    A script needs no namespaces, and sets its own variables, unless they are credentials.
    """
    keys = {key: entry[key] for key in ("package", "version", "requires", "build_constraints", "index") if key in entry}
    keys = withhold("", keys)  # older results may hold some
    keys["environment"] = {name: value for name, value in entry.get("environment", {}).items() if MASK in value}
    python_version = ".".join(entry["python_version"].split(".")[:2])
    keys |= {"python_version": python_version, "namespaces": ["none"], "cuda": {}, "module": entry.get("module")}
    if changes.get("python") or changes.get("wheel"):
        keys.pop("index", None)
    return LibrarySettings(**completed("library", {"library": keys | changes}), like=entry.get("like"))


class Replayer:
    """Replays the findings of one run."""

    def __init__(self, results: Results, cache_folder: Path) -> None:
        self.results, self._cache = results, cache_folder
        self.limits = Limits(**results.summary["settings"].get("limits", {}))
        self.tested_build = cache(self._tested_build)

    def other_build(self, library: str, **source: Any) -> Environment:
        """Plan the environment of another build. `source` is a `version`, a `wheel` or a `python`."""
        entry = self.results.summary["libraries"][library]
        if "version" in source and not entry.get("package"):
            raise OpjuryError(f"{library} has no `package` in the config, so it has no releases to install.")
        settings = library_settings(entry, **source)
        return resolved(plan_environment(library, settings, _PINS, self._cache, entry["device"]))

    def _tested_build(self, library: str, as_it_was: bool = True) -> Environment:
        """Plan the environment that was tested. With `as_it_was`, refuse an interpreter that has been rebuilt since."""
        entry = self.results.summary["libraries"][library]
        python = Path(entry["python"])
        if entry.get("source") == "python":
            environment = self.other_build(library, python=python)
            if as_it_was and environment.build != entry["build"]:
                raise OpjuryError(f"{library} has been rebuilt in {python} since {self.results.folder} was written.")
            return environment
        if entry["runtime"] == "venv" and (python.parents[1] / "complete").exists():
            return self.other_build(library, python=python)
        # The results are from an image or from another machine, or the cache has been emptied.
        if entry.get("wheel") and not Path(entry["wheel"]).is_file():
            raise OpjuryError(f"The wheel of {library} that was tested is gone: {entry['wheel']}.")
        settings = library_settings(entry, wheel=entry.get("wheel"))
        requirements = sorted({*wanted_by(settings), *entry["requirements"]})
        recorded = {"requirements": requirements, "build": entry.get("build") or "", "device": entry["device"]}
        return Environment(name=library, settings=settings, cache=self._cache, **recorded)

    def replay(self, finding: Finding, environment: Environment) -> Replay:
        if finding.repro is None:
            raise OpjuryError(f"{finding.id} blames no library, so it has no script.")
        outcome = run_script_of(finding, self.results.path_of(finding.repro), environment, self.limits)
        if outcome.status == "ok":
            return Replay("passes")
        shows = fails_as_expected(finding.symptom, outcome)
        detail = outcome.gist or "it does not return"
        missing = environment.settings.environment.keys() - environment.credentials().keys()
        if missing and not shows:
            detail += f". It may need {', '.join(sorted(missing))}: give that under `environment` in the config"
        return Replay("shows" if shows else "untestable", detail, outcome.log)


def untestable(error: OpjuryError) -> Replay:
    return Replay("untestable", " ".join(str(error).split())[:300])
