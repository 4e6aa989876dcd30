"""Cuts a campaign into units: pieces of a few seconds that each go all the way from inputs to findings.

A unit gets the very inputs that a whole campaign gives it, so its results can be held to a whole campaign's baseline.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from pydantic import BaseModel

from opjury.campaign.costs import StageKey, estimate
from opjury.campaign.stages import settings_of_target
from opjury.catalog import select
from opjury.catalog.stateful import members_of, select_stateful
from opjury.config import Settings
from opjury.matching.candidates import candidates
from opjury.matching.discovery import Discovery
from opjury.store.archive import digest_of

PROGRAMS_PER_UNIT = 8
_MUTATING_SECONDS = 10  # the estimate for one unit of mutants


class WorkUnit(BaseModel):
    """One operation in all libraries, or of one `library`, a stateful record, some programs or some mutants.

    `key` hashes all that its results depend on, and `apis` are the names by which a change of source may concern it.
    """

    target: str
    library: str = ""
    name: str
    part: tuple[int, int] = (1, 1)
    apis: dict[str, list[str]] = {}  # by library
    key: str = ""

    @property
    def place(self) -> tuple[str, str, str]:
        """What tells it from the other units, on any build."""
        return self.target, self.library, self.name

    def shared_folder(self, parent: Path) -> Path:
        """Name the folder that it shares with the units of its target, library and key."""
        return parent / f"{self.target}-{self.library}-{self.key}"

    def folder(self, parent: Path) -> Path:
        """Name the folder of its results, which exists only once it is done."""
        return self.shared_folder(parent) / digest_of(self.key, self.place, self.part)


def _operations(settings: Settings, libraries: Mapping[str, Discovery], also: Collection[str]) -> Iterator[WorkUnit]:
    apis = [api for library in libraries.values() for api in library.apis]
    for operation, found in candidates(apis, select(settings.only_operations)).items():
        names: dict[str, list[str]] = {}
        for api in found:
            names.setdefault(api.library, [operation.name, *operation.aliases]).extend(api.names)
        if found or operation.name in also:
            yield WorkUnit(target="differential", name=operation.name, apis=names)


def _of_library(target: str, settings: Settings, library: Discovery) -> Iterator[WorkUnit]:
    name = library.name
    if target == "stateful":
        for record in select_stateful(settings.only_operations):
            if members := members_of(record, library.environment.module):
                apis = {name: [record.name, *(each.api for each in members)]}
                yield WorkUnit(target=target, library=name, name=record.name, apis=apis)
    elif target == "programs":
        count = settings.programs_of(name).cases if library.dialect.compilers else 0
        for start in range(0, count, PROGRAMS_PER_UNIT):
            stop = min(start + PROGRAMS_PER_UNIT, count)
            yield WorkUnit(target=target, library=name, name=f"{start} to {stop - 1}", part=(start, stop))
    else:
        total = math.ceil(estimate(settings)[StageKey("mutants", name)].seconds / _MUTATING_SECONDS)
        for number in range(1, total + 1):
            yield WorkUnit(target=target, library=name, name=f"{number} of {total}", part=(number, total))


def build_digest(library: Discovery) -> str:
    return digest_of(library.model_dump_json(), library.environment.adapter.read_bytes())


def units_of(
    targets: Collection[str],
    settings: Settings,
    libraries: Mapping[str, Discovery],
    code: str = "",
    also: Collection[str] = (),
) -> list[WorkUnit]:
    """List the units of some targets. `code` hashes the source that performs them. An operation that no library has
    is left out, unless it is in `also`."""
    builds, units = {name: build_digest(each) for name, each in libraries.items()}, []
    for target in targets:
        if target == "differential":
            own = list(_operations(settings, libraries, also))
        else:
            own = [unit for each in libraries.values() for unit in _of_library(target, settings, each)]
        given = settings_of_target(target, settings)
        if target in ("differential", "stateful"):  # their units do not depend on which others were chosen
            del given["only_operations"]
        common = code, given
        units += [each.model_copy(update={"key": digest_of(common, builds.get(each.library, builds))}) for each in own]
    return units
