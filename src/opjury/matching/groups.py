"""Settles the groups across operations, accounts for every API, and deals the groups into shards."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Literal

from pydantic import BaseModel

from opjury.catalog import operations
from opjury.matching.candidates import candidates, unrecorded
from opjury.matching.discovery import Discovery, library_of
from opjury.matching.validation import Pair, Validation

NO_RECORD = "the catalog has no operation of this name"


class Group(BaseModel):
    operation: str
    members: list[str]
    suspects: dict[str, str] = {}

    @property
    def apis(self) -> list[str]:
        return [*self.members, *self.suspects]

    @property
    def libraries(self) -> list[str]:
        return sorted(set(map(library_of, self.apis)))


class Manifest(BaseModel):
    """All that a shard's jobs know of the groups. It is small, so Snakemake compares it by content."""

    format: Literal[1] = 1
    groups: list[Group]


class Matching(Manifest):
    funnel: dict[str, int]
    pairs: dict[str, list[Pair]]
    untested: dict[str, str]


def part_of(operation: str, parts: int) -> int:
    return zlib.crc32(operation.encode()) % parts


def _settle(validations: Sequence[Validation], libraries: Mapping[str, Discovery]) -> list[Group]:
    """Moves each suspect or member that cannot be tested to its validation's `excluded`."""
    implements = {name: validation.operation for validation in validations for name in validation.members}
    groups = []
    for validation in validations:
        for name in [name for name in validation.suspects if name in implements]:
            if not validation.suspects[name].startswith(("it is right on some", "crash", "hang")):
                validation.excluded[name] = f"wrong match: it implements {implements[name]}"
                del validation.suspects[name]
        group = Group(operation=validation.operation, members=validation.members, suspects=validation.suspects)
        witnesses = {libraries[name].environment.settings.built_on or name for name in group.libraries}
        if operations()[group.operation].reference is None and len(witnesses) < 2:
            validation.excluded |= dict.fromkeys(group.apis, "it has no reference and no independent counterpart")
        elif group.apis:
            groups.append(group)
    return groups


def _untested(
    libraries: Mapping[str, Discovery], validations: Sequence[Validation], groups: Sequence[Group]
) -> dict[str, str]:
    apis = [api for library in libraries.values() for api in library.apis]
    reasons = {
        api.name: "its operation is not in this run"
        for found in candidates(apis, list(operations().values())).values()
        for api in found
    }
    reasons |= {name: f"{each.operation}: {why}" for each in validations for name, why in each.excluded.items()}
    tested = {name for group in groups for name in group.apis}
    by_kind = {"class": "it is a class, and its state is not aligned", "random": "its result is random or undefined"}
    return {
        api.name: reasons.get(api.name) or by_kind.get(api.form) or by_kind.get(api.category) or NO_RECORD
        for api in apis
        if api.name not in tested
    }


def match(libraries: Mapping[str, Discovery], validations: Sequence[Validation], whole_catalog: bool) -> Matching:
    """With `whole_catalog`, names that libraries share but the catalog lacks count as candidates too."""
    groups = _settle(validations, libraries)
    pairs = {validation.operation: validation.pairs for validation in validations}
    if whole_catalog:
        apis = [api for library in libraries.values() for api in library.apis]
        for name, found in unrecorded(apis, list(operations().values())).items():
            across = [
                Pair(a.name, b.name, "SKIP", NO_RECORD) for a, b in combinations(found, 2) if a.library != b.library
            ]
            pairs.setdefault(name, []).extend(across)
    pairs = {name: found for name, found in sorted(pairs.items()) if found}
    outcomes = Counter(pair.outcome for found in pairs.values() for pair in found)
    validated = [group for group in groups if group.members]
    funnel = {
        "candidates": len(pairs),
        "pairs": outcomes.total(),
        "pass": outcomes["PASS"],
        "skip": outcomes["SKIP"],
        "reject": outcomes["REJECT"],
        "groups": len(validated),
        "cross_library_groups": sum(len(set(map(library_of, group.members))) > 1 for group in validated),
        "matched_apis": len({name for group in validated for name in group.members}),
    }
    return Matching(groups=groups, funnel=funnel, pairs=pairs, untested=_untested(libraries, validations, groups))


def shards(groups: Sequence[Group], parts: int, library_count: int) -> dict[str, Manifest]:
    """A shard's groups have the same libraries, so that upgrading any other reruns none of them.

    Every shard pays for importing its libraries. Most groups have most libraries, so only those sets are split.
    """
    dealt: dict[str, list[Group]] = defaultdict(list)
    for group in groups:
        part = part_of(group.operation, parts) if 2 * len(group.libraries) > library_count else 0
        dealt[f"{'+'.join(group.libraries)}-{part}"].append(group)
    return {name: Manifest(groups=members) for name, members in sorted(dealt.items())}


def libraries_of_shard(shard: str) -> list[str]:
    return shard.rpartition("-")[0].split("+")
