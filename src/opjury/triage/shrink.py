"""The shrinker. It simplifies a failing input for as long as the same failure holds, and the budget lasts. A check's
`Shrinking` supplies the passes, each of which proposes simpler inputs of one kind."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import count, takewhile
from typing import Any, Protocol, TypeVar

from more_itertools import first_true

from opjury.checks.protocol import Budget

# Many proposals are turned down without being run, but making them takes time too.
_PROPOSALS_PER_ATTEMPT = 6


class _Failing(Protocol):
    @property
    def input(self) -> Any: ...


Seen = TypeVar("Seen", bound=_Failing)


class Shrinkable(Protocol[Seen]):
    """What the shrinker asks for. `Shrinking`, in `checks/protocol.py`, describes the members."""

    start: Seen
    budget: Budget

    @property
    def deaths(self) -> Counter[str]: ...

    def passes(self) -> Sequence[Callable[[Any], Iterable[Any]]]: ...

    def fingerprint(self, input: Any) -> Hashable: ...

    def is_worth_trying(self, input: Any, best: Seen) -> bool: ...

    def attempt(self, input: Any, best: Seen) -> Seen | None: ...


def shrink(shrinking: Shrinkable[Seen]) -> Seen:
    """Repeat each pass until it gains nothing, and all passes until none does. Return the simplest failure found."""
    best, budget = shrinking.start, shrinking.budget
    if not budget.attempts:
        return best
    tried, deaths_before = {shrinking.fingerprint(best.input)}, shrinking.deaths.copy()
    proposals, successes = count(1), 0

    def has_budget(_: object) -> bool:
        deaths = shrinking.deaths - deaths_before
        return (
            next(proposals) < _PROPOSALS_PER_ATTEMPT * budget.attempts
            and len(tried) < budget.attempts
            and successes < budget.successes
            and deaths["crash"] < budget.crashes
            and deaths["hang"] < budget.hangs
        )

    def attempt(proposal: object) -> Seen | None:
        fingerprint = shrinking.fingerprint(proposal)
        if fingerprint in tried or not shrinking.is_worth_trying(proposal, best):
            return None
        tried.add(fingerprint)
        return shrinking.attempt(proposal, best)

    before = None
    while before is not best:
        before = best
        for propose in shrinking.passes():
            while simpler := first_true(map(attempt, takewhile(has_budget, propose(best)))):
                best, successes = simpler, successes + 1
    return best
