"""A run's public files, as the commands and the report read them."""

import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from opjury.errors import OpjuryError
from opjury.store.archive import write_text
from opjury.store.findings import Finding, Unconfirmed, read_findings
from opjury.store.reached import TimedReach

FORMAT = 1
# This file marks a finished run: a run removes it first, and writes it last.
COMPLETE = "complete"
MADE_FROM = "made-from.json"
SCRIPT_FOLDERS = ("repro", "drafts")


def build_of(library: Mapping[str, Any]) -> tuple[Any, ...]:
    """Return what tells one build of a library from another, from its entry in summary.json."""
    return tuple(library.get(key) for key in ("version", "device", "build", "requirements", "environment"))


def read_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def write_lines(path: Path, lines: list[Any]) -> None:
    write_text(path, "".join(json.dumps(line) + "\n" for line in lines))


class Results:
    """The summary and findings of a results folder. Reading raises an `OpjuryError` if they are missing or damaged."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (folder / "summary.json").is_file():
            raise OpjuryError(f"There are no results in {folder}: it has no summary.json.")
        try:
            self.summary: dict[str, Any] = json.loads((folder / "summary.json").read_bytes())
            if (found := self.summary.get("format")) != FORMAT:
                raise OpjuryError(f"The results in {folder} have format {found}, and this release reads {FORMAT}.")
            self.findings = read_findings(folder / "findings.jsonl")
            if len(self.findings) != (counted := sum(self.summary["verdicts"].values())):
                raise ValueError(f"findings.jsonl has {len(self.findings)} of {counted} findings.")
        except (OSError, ValueError) as error:
            raise OpjuryError(f"The results in {folder} are damaged: {error}") from error

    @cached_property
    def versions(self) -> dict[str, str]:
        return {name: library["version"] for name, library in self.summary["libraries"].items()}

    @property
    def defects(self) -> list[Finding]:
        return [each for each in self.findings if each.is_defect]

    def lines(self, name: str) -> list[Any]:
        path = self.folder / f"{name}.jsonl"
        try:
            return read_lines(path) if path.exists() else []
        except ValueError as error:
            raise OpjuryError(f"The results in {self.folder} are damaged: {path.name}: {error}") from error

    @cached_property
    def unconfirmed(self) -> list[Unconfirmed]:
        return [Unconfirmed(**line) for line in self.lines("unconfirmed")]

    @cached_property
    def reach(self) -> TimedReach | None:
        """How much a timed run has reached, or None for any other run."""
        return TimedReach(**self.summary["reach"]) if "reach" in self.summary else None

    def finding(self, typed: str) -> Finding:
        """Find a finding by one of its ids, or by a start of an id that no other finding has."""
        found = [each for each in self.findings if any(key.startswith(typed.strip().lower()) for key in each.ids)]
        if len(found) != 1:
            what = f"{len(found)} findings have an id that starts with" if found else "No finding has the id"
            raise OpjuryError(f"{what} {typed!r} in {self.folder}.")
        return found[0]

    def path_of(self, name: str) -> Path:
        """Return the path of a finding's `repro` or `draft`, and raise if the file is missing."""
        path = self.folder / name
        if not path.is_file():
            raise OpjuryError(f"The results in {self.folder} lack {name}.")
        return path

    def text_of(self, name: str | None) -> str | None:
        return self.path_of(name).read_text(encoding="utf-8-sig") if name else None
