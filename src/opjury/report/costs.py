"""Sets a run's defects against its CPU time, for the report: what each kind of work has yielded in each library."""

import math
from collections import Counter
from itertools import accumulate
from operator import itemgetter
from typing import NamedTuple

from more_itertools import unique_everseen

from opjury.store.folder import Results

# Each kind of work with its title, and the config key that sets its budget.
_WORK = {
    "matching": ("Matching APIs", ""),
    "seeds": ("Gathering valid calls", "crashes.sources"),
    "answers": ("Asking the other libraries", ""),
    "value": ("Values", "sweeps.signatures"),
    "gradient": ("Gradients", "gradients.by_library"),
    "compiled": ("Compiled calls", "compiled.by_library"),
    "forms": ("Calling forms", "modes"),
    "differential": ("Operations, in all modes", "modes"),
    "self-check": ("Self-checks", "self_checks"),
    "crashes": ("Crash fuzzing", "crashes.cases_by_library"),
    "programs": ("Programs", "programs.cases_by_library"),
    "stateful": ("State and sampling", "stateful"),
}
_SHARED_VALUES = ("Judging and searching values", "search.cases")
_SUPPORTING = ("matching", "seeds", "answers")


class Spending(NamedTuple):
    """One kind of work in one library. Work that `is_shared` finds nothing by itself, and the rest depends on it."""

    title: str
    library: str
    key: str
    seconds: float
    defects: int
    is_shared: bool

    @property
    def seconds_each(self) -> float:
        return self.seconds / self.defects if self.defects else math.inf


class Yield(NamedTuple):
    """The work, the shared first and then the most fruitful. `curve` has the seconds and defects up to each."""

    rows: list[Spending]
    curve: list[tuple[float, int]]


def yield_of(results: Results) -> Yield:
    """Count each defect once, for the first work in costs.jsonl that found it."""
    uncounted, rows, shared = {each.id for each in results.defects}, [], Counter[tuple[str, str]]()
    # Two targets may share a library's seeds, and then each lists them.
    for line in unique_everseen(results.lines("costs"), itemgetter("work", "library")):
        work, found = line["work"], uncounted.intersection(line["findings"])
        uncounted -= found
        if work in _SUPPORTING or (work == "value" and not line["library"]):
            shared[_SHARED_VALUES if work == "value" else _WORK[work]] += line["seconds"]
        else:
            title, key = _WORK.get(work, (work, ""))
            rows.append(Spending(title, line["library"], key, line["seconds"], len(found), is_shared=False))
    rows += [Spending(title, "", key, seconds, 0, is_shared=True) for (title, key), seconds in shared.items()]
    rows.sort(key=lambda each: (not each.is_shared, each.seconds_each, -each.seconds))
    sums = accumulate(each.seconds for each in rows), accumulate(each.defects for each in rows)
    return Yield(rows, list(zip(*sums, strict=True)))
