"""Finds which APIs might implement which catalog operation, by name, alias and category, without running them. An API
that fits no record is tried under generic families, which say only what kind of input it takes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from more_itertools import map_reduce

from opjury.catalog.generic import FAMILIES, MARK, generic
from opjury.catalog.operation import Operation
from opjury.matching.apis import Api, compatible, is_stateful, match_key, normalise
from opjury.matching.binding import Binding, Unbindable


def candidates(apis: Iterable[Api], operations: Sequence[Operation]) -> dict[Operation, list[Api]]:
    """List each operation's candidates. An API may be one for several: `gelu` has two formulas, `max` two meanings."""
    by_key: dict[str, list[Operation]] = defaultdict(list)
    by_claim: dict[str, list[Operation]] = defaultdict(list)
    for operation in operations:
        for key in {match_key(normalise(name)) for name in (operation.name, *operation.aliases)}:
            by_key[key].append(operation)
        for name in operation.claims:
            by_claim[name].append(operation)
    found: dict[Operation, list[Api]] = {operation: [] for operation in operations}
    for api in apis:
        # A class that is no layer has no signature, and is called only as a recipe says.
        names = api.normalised if api.form != "class" or api.signatures else ()
        named = [each for name in names for each in by_key.get(match_key(name), ())]
        # An operator has none of the settings by which its function stands for other operations.
        inherits = names and not api.name.endswith("__")
        claimed = [each for name in (api.known_as if inherits else api.names) for each in by_claim.get(name, ())]
        if api.form == "class" and names:  # `BCELoss` and `CrossEntropyLoss` add a word to their function's name
            named += [each for name in api.mirrors for each in by_key.get(match_key(normalise(name)), ())]
        for operation in dict.fromkeys([each for each in named if compatible(api.category, each.category)] + claimed):
            found[operation].append(api)
    return found


def unrecorded(apis: Sequence[Api], catalog: Sequence[Operation]) -> dict[str, list[Api]]:
    """Group by name the functions and methods that no record claims and that are safe to try."""
    claimed = {api.name for members in candidates(apis, catalog).values() for api in members}
    safe = (api for api in apis if api.category != "random" and api.form != "class" and not is_stateful(api))
    return map_reduce((api for api in safe if api.name not in claimed), lambda api: match_key(api.normalised[0]))


def _takes(operation: Operation, api: Api) -> bool:
    try:
        return Binding(operation, api).is_plain
    except Unbindable:
        return False


def generic_candidates(apis: Sequence[Api], catalog: Sequence[Operation]) -> dict[Operation, list[Api]]:
    """List each unrecorded API under every generic family that its parameters fit."""
    found = {
        operation: [api for api in members if _takes(operation, api)]
        for key, members in unrecorded(apis, catalog).items()
        for operation in (generic(f"{key}{MARK}{family}") for family in FAMILIES)
    }
    return {operation: members for operation, members in found.items() if members}
