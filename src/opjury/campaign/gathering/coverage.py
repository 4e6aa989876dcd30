"""Puts together each API's line of coverage.jsonl: the calls that worked and those that it refused, in each mode."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from opjury.catalog import named
from opjury.matching.binding import Binding
from opjury.matching.discovery import Discovery, library_of
from opjury.matching.groups import Group
from opjury.store.archive import read_documents
from opjury.store.coverage import Tried
from opjury.triage.scripts import imports


def _line(group: Group, name: str, library: Discovery, by_mode: Mapping[str, Any]) -> Tried:
    operation, api = named(group.operation), library.by_name[name]
    common = imports(library)
    return Tried(
        library=library.name,
        device=library.environment.device,
        operation=operation.name,
        api=name,
        names=list(api.names),
        partners=[] if operation.reference else [each for each in group.libraries if each != library.name],
        lacks=sorted(Binding(operation, api).assumed),
        modes={mode: each["worked"] for mode, each in sorted(by_mode.items())},
        imports=[line for line in imports(library, *api.names) if line not in common],
        example=next((each["example"] for each in by_mode.values() if each["example"]), ""),
        refusals=[refusal for each in by_mode.values() for refusal in each["refusals"]],
        samples=[sample for each in by_mode.values() for sample in each["samples"]],
    )


def coverage_lines(
    libraries: Mapping[str, Discovery], groups: Sequence[Group], archives: Iterable[Path]
) -> list[dict[str, Any]]:
    """Make a line for each API. The sweeps' archives must come first, so that its example is a plain call."""
    recorded: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
    for operation, screened in read_documents(archives):
        for api, by_mode in screened["coverage"].items():
            recorded[operation, api] |= by_mode
    return [
        _line(group, name, libraries[library_of(name)], recorded[group.operation, name]).model_dump()
        for group in groups
        for name in group.apis
    ]
