"""The catalog: operations as data. A record (`Operation`) has an operation's names, valid inputs and reference. Each
module of `families` lists its records in `OPERATIONS`."""

import importlib
import pkgutil
from collections.abc import Sequence
from functools import cache

from opjury.catalog import families
from opjury.catalog.generic import generic, is_generic
from opjury.catalog.operation import Operation
from opjury.catalog.stateful import select_stateful, stateful_records
from opjury.errors import OpjuryError, unknown


def family_operations(module: str) -> list[Operation]:
    return importlib.import_module(f"{families.__name__}.{module}").OPERATIONS


@cache
def operations() -> dict[str, Operation]:
    found: dict[str, Operation] = {}
    for module in pkgutil.iter_modules(families.__path__):
        for operation in family_operations(module.name):
            if found.setdefault(operation.name, operation) is not operation:
                raise ValueError(f"the catalog has two records named {operation.name}")
    return dict(sorted(found.items()))


def named(name: str) -> Operation:
    """Return the record with this name, or the generic stand-in for a name such as `softsign@unary`."""
    return generic(name) if is_generic(name) else operations()[name]


def select(names: Sequence[str]) -> list[Operation]:
    """Return the operations with these names or aliases, or all of them if there are no names. A name of the
    `stateful` target is valid, and chooses none."""
    by_name = {alias: each for each in operations().values() for alias in each.aliases} | operations()
    for name in names:
        if is_generic(name):
            raise OpjuryError(f"{name!r} has no record in the catalog, so it is tested only without `only_operations`.")
        if name not in by_name and not select_stateful([name]):
            raise unknown("operation", name, [*by_name, *stateful_records()])
    chosen = {by_name.get(name) for name in names}
    return [each for each in operations().values() if not names or each in chosen]
