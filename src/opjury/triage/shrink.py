"""The shrinker. It simplifies a failing input for as long as the same failure holds, and the budget lasts."""

from itertools import takewhile
from typing import Generic

from opjury.checks.protocol import Seen, Shrinking

# Many proposals are turned down without being run, but making them takes time too.
_PROPOSALS_PER_ATTEMPT = 6


class _Shrinker(Generic[Seen]):
    def __init__(self, shrinking: Shrinking[Seen]) -> None:
        self._shrinking, self._budget, self.best = shrinking, shrinking.budget, shrinking.start
        self._tried = {shrinking.fingerprint(self.best.input)}
        self._proposals = self._successes = 0
        self._deaths = self.best.check.worker.deaths
        self._deaths_before = self._deaths.copy()

    def _has_budget(self, _: object) -> bool:
        self._proposals += 1
        budget, deaths = self._budget, self._deaths - self._deaths_before
        return (
            deaths["crash"] < budget.crashes
            and deaths["hang"] < budget.hangs
            and self._successes < budget.successes
            and len(self._tried) < budget.attempts
            and self._proposals < _PROPOSALS_PER_ATTEMPT * budget.attempts
        )

    def _improves(self, proposal: object) -> bool:
        fingerprint = self._shrinking.fingerprint(proposal)
        if fingerprint in self._tried or not self._shrinking.is_worth_trying(proposal, self.best):
            return False
        self._tried.add(fingerprint)
        if seen := self._shrinking.attempt(proposal, self.best):
            self.best, self._successes = seen, self._successes + 1
        return seen is not None

    def run(self) -> Seen:
        before = None
        while before is not self.best:
            before = self.best
            for proposals in self._shrinking.passes():
                while any(map(self._improves, takewhile(self._has_budget, proposals(self.best)))):
                    pass
        return self.best


def shrink(shrinking: Shrinking[Seen]) -> Seen:
    """Repeat each pass until it gains nothing, and all passes until none does. Return the simplest failure found."""
    return _Shrinker(shrinking).run() if shrinking.budget.attempts else shrinking.start
