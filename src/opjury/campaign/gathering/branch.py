"""A branch: the results of one target (a kind of campaign, such as `crashes`), until the report merges them all."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from opjury.config.builds import SOURCES
from opjury.matching.discovery import Discovery
from opjury.store.archive import reading, writing
from opjury.store.triaged import Published

BRANCHES = ("differential", "crashes", "programs", "stateful")
EVALUATE = "evaluate"  # a target that adds to the summary, and has no findings of its own
# The result files NAME.jsonl to which a branch may add `lines`.
LISTS = (
    "groups",
    "pairs",
    "untested",
    "seeded_apis",
    "unseeded_apis",
    "curves",
    "unconfirmed",
    "coverage",
    "self_checked",
    "stateful",
    "draws",
    "reached",
    "costs",
    "definitions",
)


class Branch(NamedTuple):
    """One target's share of summary.json, of the files in `LISTS`, and of the findings."""

    libraries: dict[str, dict[str, Any]]
    summary: dict[str, Any]
    lines: Mapping[str, list[dict[str, Any]]]
    published: list[Published]

    def save(self, path: Path, settings: Mapping[str, Any]) -> None:
        with writing(path) as archive:
            archive["branch"] = [self.libraries, self.summary, self.lines, [each.dump() for each in self.published]]
            archive["settings"] = settings

    @classmethod
    def load(cls, path: Path) -> tuple["Branch", dict[str, Any]]:
        with reading(path) as archive:
            libraries, summary, lines, rows = archive["branch"]
            return cls(libraries, summary, lines, list(map(Published.load, rows))), archive["settings"]


def seeded_modules(library: Discovery) -> dict[str, list[str]]:
    """Say where crash fuzzing and the self-checks seek seeds, for a library's entry in summary.json."""
    settings = library.environment.settings
    return {
        "seeded_modules": [*settings.namespaces, *settings.crash_namespaces],
        "developer_modules": settings.developer_modules,
    }


def library_entry(library: Discovery) -> dict[str, Any]:
    """Describe a library's build and environment for summary.json."""
    settings = library.environment.settings
    return {
        "version": library.version,
        "package": settings.package,
        "source": next((key for key in SOURCES if getattr(settings, key)), "release"),
        "build": library.environment.build or None,
        "wheel": settings.wheel and str(settings.wheel),
        "index": settings.index,
        "from_index": library.environment.from_index,
        "like": settings.like,
        "module": settings.module,
        "python": str(library.environment.python),
        "device": library.environment.device,
        "runtime": library.environment.runtime,
        "image": library.environment.image or None,
        "image_digest": library.environment.image_digest or None,
        "requirements": [line for line in library.environment.requirements if "==" in line],
        "requires": settings.requires,
        "build_constraints": settings.build_constraints,
        "python_version": library.python_version,
        "numpy_version": library.numpy_version,
        "environment": settings.environment,
        "built_on": settings.built_on,
    }
