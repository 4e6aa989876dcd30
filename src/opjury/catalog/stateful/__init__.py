"""The catalog of the `stateful` target. A `Stateful` record (`steps.py`) describes something that is built and then
stepped, such as an optimizer. A `Sampler` record (`laws.py`) describes something that draws at random."""

import importlib
import pkgutil
from collections.abc import Sequence
from functools import cache
from typing import Any

from opjury.catalog.stateful import families
from opjury.catalog.stateful.laws import Sampler
from opjury.catalog.stateful.steps import Stateful

Record = Stateful | Sampler


@cache
def stateful_records() -> dict[str, Record]:
    modules = (f"{families.__name__}.{each.name}" for each in pkgutil.iter_modules(families.__path__))
    found: dict[str, Record] = {}
    for record in (each for module in modules for each in importlib.import_module(module).RECORDS):
        if found.setdefault(record.name, record) is not record:
            raise ValueError(f"the catalog has two records named {record.name}")
    return dict(sorted(found.items()))


def select_stateful(names: Sequence[str]) -> list[Record]:
    """Return the records that have one of these names, or whose family has; or all if there are no names."""
    return [each for each in stateful_records().values() if not names or each.name in names or each.family in names]


def members_of(record: Record, module: str) -> list[Any]:
    return [each for each in record.members if each.library == module]
