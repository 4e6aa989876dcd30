"""Reduces candidates to distinct defects. Each candidate joins a defect, starts one, or is dropped for a reason."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from opjury.checks.protocol import Candidate, Defect, Dropped, History, Identity, Observation
from opjury.triage.shrink import shrink

_LOG = logging.getLogger(__name__)


class Deduplicator:
    def __init__(self) -> None:
        self.history: History[Any] = History()
        self._defects: dict[Identity, Defect[Any]] = {}

    def _decide(self, candidate: Candidate) -> tuple[Observation | None, Defect[Any] | Dropped | None]:
        """Return what the candidate was last seen to do, and its defect or its reason unless it is a new example."""
        if decided := candidate.check.recognise(candidate, None, self.history):
            return None, decided
        if isinstance(start := candidate.check.reproduce(candidate), Dropped):
            return None, start
        if decided := candidate.check.recognise(candidate, start, self.history):
            return start, decided
        shrinking = start.check.shrinking(start)
        seen = shrinking.start.check.confirm(candidate, shrinking.start, shrink(shrinking))
        return (None, seen) if isinstance(seen, Dropped) else (seen, None)

    def _file(self, candidate: Candidate) -> None:
        seen, decided = self._decide(candidate)
        if isinstance(decided, Dropped):
            self.history.dropped.append((candidate, decided))
            return
        if decided is None:
            assert seen is not None
            identity = seen.check.identity(seen)
            decided = self._defects.setdefault(identity, Defect(identity))
            decided.examples.append(seen)
            self.history.shrunk.append((candidate, seen, decided))
        # What failed again may have another symptom than the candidate, or be an earlier call that damaged memory.
        decided.members.append(replace(candidate, check=seen.check) if seen else candidate)

    def run(self, candidates: Iterable[Candidate]) -> list[Defect[Any]]:
        for candidate in sorted(candidates, key=lambda each: each.check.order(each)):
            _LOG.info("%s: %s", candidate.check.operation, " ".join(map(str, candidate.bucket)))
            self._file(candidate)
        for defect in list(self._defects.values()):
            if cause := defect.ranked[0].check.cause_of(defect, self._defects):
                del self._defects[defect.identity]
                cause.members += defect.members
                cause.absorbed += [*defect.examples, *defect.absorbed]
        return list(self._defects.values())
