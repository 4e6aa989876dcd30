"""Settles each operation's group, says why every other API is untested, and deals the groups into shards.

A group has the APIs that implement one operation: members, which passed validation, and suspects, which did not but
seem to mean that operation. A shard is the groups of one job. A generic family stands in for a missing record.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Literal

from more_itertools import map_reduce
from pydantic import BaseModel

from opjury.catalog import named, operations
from opjury.catalog.generic import FAMILIES, MARK, is_generic
from opjury.matching.apis import Api, is_stateful
from opjury.matching.candidates import candidates, unrecorded
from opjury.matching.defaults import Default
from opjury.matching.discovery import Discovery, api_named, library_of
from opjury.matching.validation import SOMETIMES_RIGHT, Pair, Validation

NO_RECORD = "no record in the catalog claims it"
NO_FAMILY = f"{NO_RECORD}, and no generic family suits it and another library's"
_DEATHS = ("crash", "hang")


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

    @property
    def is_cross_library(self) -> bool:
        return len(set(map(library_of, self.members))) > 1


class Manifest(BaseModel):
    """All that a shard's jobs know of the groups. It is small, so Snakemake compares it by content."""

    format: Literal[1] = 1
    groups: list[Group]


class Matching(Manifest):
    funnel: dict[str, int]
    pairs: dict[str, list[Pair]]
    untested: dict[str, str]
    defaults: dict[str, dict[str, list[Default]]] = {}  # those that differ, by operation and API

    @property
    def cross_library_apis(self) -> set[str]:
        return {name for group in self.groups if group.is_cross_library for name in group.members}


def _witnesses(apis: Iterable[str], libraries: Mapping[str, Discovery]) -> set[str]:
    """Return the independent libraries among the APIs. Keras on TensorFlow counts as TensorFlow."""
    return {libraries[name].environment.settings.built_on or name for name in map(library_of, apis)}


def _one_family_each(validations: Sequence[Validation], libraries: Mapping[str, Discovery]) -> list[Validation]:
    """Keep, for each name with no record, the generic family on which most APIs agree, if independent ones do."""
    tried: dict[str, list[Validation]] = defaultdict(list)
    for validation in validations:
        if not is_generic(validation.operation) or len(_witnesses(validation.members, libraries)) > 1:
            name, mark, _ = validation.operation.partition(MARK)
            tried[name + mark].append(validation)

    def misfit(validation: Validation) -> tuple[int, int]:
        family = validation.operation.partition(MARK)[2]
        return -len(validation.members), list(FAMILIES).index(family) if family else 0

    return [min(alternatives, key=misfit) for alternatives in tried.values()]


def settle(validations: Sequence[Validation], libraries: Mapping[str, Discovery]) -> list[Group]:
    """Form the groups, and move each suspect or member that cannot be tested to its validation's `excluded`."""
    implements = {name: validation.operation for validation in validations for name in validation.members}
    groups = []
    for validation in validations:
        operation = named(validation.operation)
        for name in [name for name in validation.suspects if name in implements]:
            # One class can implement many operations, each by another method, so it stays if the record names it.
            is_claimed = not set(api_named(libraries, name).names).isdisjoint(operation.claims)
            if not is_claimed and not validation.suspects[name].startswith((SOMETIMES_RIGHT, *_DEATHS)):
                validation.excluded[name] = f"wrong match: it implements {implements[name]}"
                del validation.suspects[name]
        group = Group(operation=validation.operation, members=validation.members, suspects=validation.suspects)
        if operation.reference is None and len(_witnesses(group.apis, libraries)) < 2:
            validation.excluded |= dict.fromkeys(group.apis, "it has no reference and no independent counterpart")
        elif group.apis:
            groups.append(group)
    return groups


def _reasons_from(validations: Sequence[Validation]) -> dict[str, str]:
    """Say why each candidate is no member. Under a generic family, only a crash or a hang is worth telling."""
    reasons: dict[str, str] = {}
    for each in validations:
        if is_generic(each.operation):
            deaths = {name: why for name, why in each.suspects.items() if why.startswith(_DEATHS)}
            reasons |= {name: f"{each.operation}: {why}, on input that may be invalid" for name, why in deaths.items()}
        else:
            reasons |= {name: f"{each.operation}: {why}" for name, why in each.excluded.items()}
            alone = "it was fuzzed as a suspect, but no API validated the group"
            reasons |= {name: f"{each.operation}: {alone}, since {why}" for name, why in each.suspects.items()}
    return reasons


def _untested(
    libraries: Mapping[str, Discovery], validations: Sequence[Validation], groups: Sequence[Group], whole_catalog: bool
) -> dict[str, str]:
    apis = [api for library in libraries.values() for api in library.apis]
    claimed = candidates(apis, list(operations().values())).values()
    reasons = {api.name: "its operation is not in this run" for found in claimed for api in found}
    reasons |= _reasons_from(validations)
    tested = {name for group in groups if group.members for name in group.apis}
    return {
        api.name: reasons.get(api.name) or why_no_candidate(api) or (NO_FAMILY if whole_catalog else NO_RECORD)
        for api in apis
        if api.name not in tested
    }


def why_no_candidate(api: Api) -> str:
    """Say why an API is never tried, or return "" if nothing rules it out."""
    if api.category == "random":
        return "its result is random or undefined"
    if api.form == "class":
        return "it is a layer that no record describes" if api.signatures else "it is a class, and no layer"
    return "it is about state, devices, files or other processes" if is_stateful(api) else ""


def _all_pairs(
    libraries: Mapping[str, Discovery], validations: Sequence[Validation], whole_catalog: bool
) -> dict[str, list[Pair]]:
    """List each operation's pairs. With `whole_catalog`, add shared names that nothing could validate, as SKIP."""
    pairs = {validation.operation: list(validation.pairs) for validation in validations}
    generic_for = {name.partition(MARK)[0]: name for name in pairs if is_generic(name)}
    apis = [api for library in libraries.values() for api in library.apis] if whole_catalog else []
    for key, found in unrecorded(apis, list(operations().values())).items():
        listed = pairs.setdefault(generic_for.get(key, key), [])
        classed = {frozenset((pair.first, pair.second)) for pair in listed}
        across = [(a.name, b.name) for a, b in combinations(found, 2) if a.library != b.library]
        listed += [Pair(*names, "SKIP", NO_FAMILY) for names in across if frozenset(names) not in classed]
    return {name: found for name, found in sorted(pairs.items()) if found}


def match(libraries: Mapping[str, Discovery], validations: Sequence[Validation], whole_catalog: bool) -> Matching:
    chosen = _one_family_each(validations, libraries)
    groups = settle(chosen, libraries)
    pairs = _all_pairs(libraries, chosen, whole_catalog)
    untested = _untested(libraries, validations, groups, whole_catalog)
    outcomes = Counter(pair.outcome for found in pairs.values() for pair in found)
    defaults = {each.operation: each.defaults for each in chosen if each.defaults}
    matching = Matching(groups=groups, funnel={}, pairs=pairs, untested=untested, defaults=defaults)
    across = matching.cross_library_apis
    matching.funnel = {
        "candidates": len(pairs),
        "pairs": outcomes.total(),
        "pass": outcomes["PASS"],
        "skip": outcomes["SKIP"],
        "reject": outcomes["REJECT"],
        "groups": sum(bool(group.members) for group in groups),
        "matched_apis": len({name for group in groups for name in group.members}),
        # As the XAMT paper counts: only groups that span libraries, and each name of a callable.
        "cross_library_groups": sum(group.is_cross_library for group in groups),
        "cross_library_apis": len(across),
        "cross_library_names": sum(len(api_named(libraries, name).names) for name in across),
    }
    return matching


def shards(groups: Sequence[Group], size: int) -> dict[str, Manifest]:
    """Deal the groups into shards of at most `size`. A shard's groups have the same libraries, so that upgrading any
    other library reruns none of them."""
    by_libraries = map_reduce(groups, lambda group: "+".join(group.libraries))
    dealt: dict[str, Manifest] = {}
    for libraries, members in sorted(by_libraries.items()):
        count = math.ceil(len(members) / size)
        dealt |= {f"{libraries}-{index}": Manifest(groups=members[index::count]) for index in range(count)}
    return dealt


def libraries_of_shard(shard: str) -> list[str]:
    return shard.rpartition("-")[0].split("+")
