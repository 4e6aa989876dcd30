"""Counts which of the tested APIs' optional parameters took another value than their default."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from opjury.matching.apis import Api
from opjury.matching.parameters import inert_reason, optional_parameters
from opjury.store.archive import read_documents


class ParameterCoverage:
    """`screened` are the archives of the checks with a reference, and `self_checked` the lines of those without."""

    def __init__(self, screened: Iterable[Path], self_checked: Iterable[Mapping[str, Any]]) -> None:
        self._varied: dict[str, set[str]] = defaultdict(set)
        for _, each in read_documents(screened):
            for api, names in each["varied"].items():
                self._varied[api].update(names)
        self._own = defaultdict(lambda: {"varied": [], "at_default": {}}, {line["api"]: line for line in self_checked})

    def entry(self, api: Api) -> dict[str, Any]:
        """Give an API's fields in groups.jsonl."""
        own, left = self._own[api.name], optional_parameters(api).keys() - self._varied[api.name]
        reasons = {
            name: inert_reason(each) or own["at_default"].get(name, "no call with another value of it returned")
            for name, each in optional_parameters(api).items()
            if name in left and name not in own["varied"]
        }
        return {"at_default": reasons, "without_reference": sorted(left.intersection(own["varied"]))}

    def summary(self, apis: Iterable[Api]) -> dict[str, int]:
        counts = dict.fromkeys(("inert", "with_reference", "without_reference", "at_default"), 0)
        for api in apis:
            entry = self.entry(api)
            for name, each in optional_parameters(api).items():
                kinds = (kind for kind in ("without_reference", "at_default") if name in entry[kind])
                counts["inert" if inert_reason(each) else next(kinds, "with_reference")] += 1
        return counts
