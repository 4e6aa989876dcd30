"""The variants of the XAMT paper's method that are compared (arms), and the oracles that judge each execution."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from opjury.calls import Outcome
from opjury.catalog.cases import Case
from opjury.checks.value.screening import Screen
from opjury.config import Search
from opjury.generate.guidance import Examined
from opjury.oracles.accuracy import Answer
from opjury.oracles.judge import widened
from opjury.oracles.tolerance import identical

TOLERANCES = (1e-4, 1e-3, 1e-2)
OURS = "reference"
ORACLES = (*map(str, TOLERANCES), OURS)


class Arm(NamedTuple):
    """The paper's method with one thing changed. `budget` is a multiple of the configured one."""

    name: str
    changes: Mapping[str, Any] = {}
    budget: float = 1
    validated: bool = True

    def search(self, base: Search, cases: int) -> Search:
        """Return this arm's search settings. The budget is in cases, since tracing lines would eat into seconds."""
        own = {"strategy": "guided", "seconds": None, "cases": int(cases * self.budget), **self.changes}
        return base.model_copy(update=own)


ARMS = (
    Arm("the paper's method"),
    Arm("no validation", validated=False),
    Arm("ordinary inputs only", {"boundary_every": 0, "nonfinite_every": 0}),
    Arm("random search", {"strategy": "random"}),
    Arm("guided by the reference", {"strategy": "reference"}),
    Arm("half the budget", budget=0.5),
    Arm("twice the budget", budget=2),
)


def largest_gap(answers: list[Answer]) -> float:
    """Return the largest difference between two answers: infinite if shapes, NaNs or infinities differ (paper,
    II-D)."""
    if len(answers) < 2:
        return 0
    count = min(len(each.arrays) for each in answers)
    gap = 0.0 if count or not any(each.arrays for each in answers) else np.inf
    for output in range(count):
        arrays = [widened(each, output) for each in answers]
        if len({each.shape if each.size != 1 else () for each in arrays}) > 1:
            return np.inf
        rows = np.array([each.ravel() for each in arrays])
        for position in range(1, len(rows)):
            gaps = np.abs(rows[:position] - rows[position])
            largest = gaps.max(initial=0, where=~identical(rows[:position], rows[position]))
            gap = max(gap, float(largest)) if largest == largest else np.inf
    return gap


def flagging(screen: Screen, case: Case, outcomes: Mapping[str, Outcome], examined: Examined) -> tuple[str, ...]:
    """List the oracles that flag an input. The paper's oracles, one for each of `TOLERANCES`, make no allowance for
    libraries' conventions, and flag a crash only if another API has returned."""
    returned = {name: each for name, each in outcomes.items() if each.status == "ok"}
    distinct = {(each.values, *screen.bindings[name].expressions): name for name, each in returned.items()}
    gap = largest_gap([screen.bindings[name].answer(returned[name], case) for name in distinct.values()])
    crashed = returned and any(each.verdict == "crash" for each in examined.buckets)
    ours = [OURS] if any(each.verdict != "convention" for each in examined.buckets) else []
    return (*(str(each) for each in TOLERANCES if crashed or gap > each), *ours)
