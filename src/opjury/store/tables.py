"""A run's public files as pandas DataFrames, which `opjury.load` returns."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from opjury.store.coverage import Tried
from opjury.store.findings import Finding, Unconfirmed
from opjury.store.folder import Results

_GROUP_COLUMNS = """library operation api family has_reference suspect aliases example parameters differences dtypes
    outcomes distinct_cases shapes shortfall modes untested_modes at_default without_reference"""
_STATEFUL_COLUMNS = "library api operation family untested held_to outcomes refusals dtypes defaults differences"
_COVERAGE_COLUMNS = "library operation api device mode dtype dtype_parameters returned result_dtypes refusals"
_TEXT = pd.StringDtype(na_value=np.nan)  # pandas 3's "str". In pandas 2, that name turns None into "None"
# These are set, and not inferred, so that a filter or a sum also works on an empty table or with missing values.
_COLUMNS_BY_TYPE = {
    "bool": "flaky shortlisted is_defect has_reference returned",
    "Int64": "rank occurrences rule statements distinct_cases shapes",
    _TEXT: "id title verdict kind library operation api mode dtype symptom trigger scope family reason suspect",
}


def _table(rows: Iterable[dict[str, Any]], columns: Iterable[str]) -> pd.DataFrame:
    table = pd.DataFrame(list(rows), columns=list(columns))
    return table.astype({key: kind for kind, keys in _COLUMNS_BY_TYPE.items() for key in keys.split() if key in table})


def _group_rows(group: dict[str, Any]) -> Iterator[dict[str, Any]]:
    shared = {key: group[key] for key in ("operation", "family", "has_reference")}
    for api in group["apis"] + group["suspects"]:
        yield shared | api | {"api": api["name"], "suspect": api.get("reason")}


def _coverage_rows(api: Tried) -> Iterator[dict[str, Any]]:
    returned = {(mode, label): results for mode, each in api.modes.items() for label, results in each.calls.items()}
    for mode, label in sorted({*returned, *((each.mode, each.dtype) for each in api.refusals)}):
        dtype, _, parameters = label.partition(" with ")
        yield dict(api, mode=mode, dtype=dtype, dtype_parameters=parameters) | {
            "returned": (mode, label) in returned,
            "result_dtypes": sorted(set(" ".join(returned.get((mode, label), ())).split())),
            "refusals": sorted({each.message for each in api.refusals if (each.mode, each.dtype) == (mode, label)}),
        }


class Tables:
    """The results of one run. A list that the run or its release did not write gives an empty table."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        results = Results(Path(folder).expanduser())
        findings = (each.model_dump() | {"is_defect": each.is_defect} for each in results.findings)
        groups = (row for line in results.lines("groups") for row in _group_rows(line))
        coverage = (row for line in results.lines("coverage") for row in _coverage_rows(Tried(**line)))
        self.summary = results.summary
        self.findings = _table(findings, [*Finding.model_fields, "is_defect"])
        self.groups = _table(groups, _GROUP_COLUMNS.split())
        self.coverage = _table(coverage, _COVERAGE_COLUMNS.split())
        self.unconfirmed = _table(map(dict, results.unconfirmed), Unconfirmed.model_fields)
        self.stateful = _table(results.lines("stateful"), _STATEFUL_COLUMNS.split())
        self.untested = _table(results.lines("untested"), ["library", "api", "reason"])
