"""Finds the checks whose input is a case of a catalog operation, wherever in this package they are defined."""

import importlib
import inspect
import pkgutil
from collections.abc import Collection
from functools import cache
from typing import Any

from opjury import checks
from opjury.checks.cases.check import CaseCheck
from opjury.checks.protocol import Candidate, Context
from opjury.checks.raises.check import RaisesCheck
from opjury.matching.binding import Binding
from opjury.oracles.failures import Bucket

# These are screened on several libraries at once, by the sweeps and the search. Each other has one library to itself.
ACROSS_LIBRARIES = ("value", "agreement")


@cache
def case_checks() -> dict[str, type[CaseCheck]]:
    """Map each check's `name` to its class."""
    found: dict[str, type[CaseCheck]] = {}
    for module in pkgutil.walk_packages(checks.__path__, f"{checks.__name__}."):
        for _, each in inspect.getmembers(importlib.import_module(module.name), inspect.isclass):
            if issubclass(each, CaseCheck) and "name" in vars(each) and found.setdefault(each.name, each) is not each:
                raise ValueError(f"two checks are named {each.name}")
    return dict(sorted(found.items()))


def library_checks(modes: Collection[str]) -> list[str]:
    """Name the checks that each library is screened with by itself, given the config's `modes`."""
    return [
        name for name, each in case_checks().items() if each.config_mode() in modes and name not in ACROSS_LIBRARIES
    ]


def candidate_of(check: str, context: Context, binding: Binding, row: list[Any]) -> Candidate:
    """Make a candidate from a row that a check's screening gave. If its bucket names an `other` API, the two merely
    disagree. An exception is triaged alike for all checks."""
    bucket = Bucket(*row[0])
    found = case_checks()["agreement" if bucket.other else check].candidate(context, binding, row)
    return RaisesCheck.taking(found) if bucket.verdict == "raises" else found
