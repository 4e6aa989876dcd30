"""Reduces candidates (failures that screening saw) to distinct defects. Each joins one, starts one, or is dropped."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from opjury.checks.protocol import Candidate, Defect, Dropped, History, Identity, Observation
from opjury.triage.shrink import shrink

_LOG = logging.getLogger(__name__)


def _decide(candidate: Candidate, history: History[Any]) -> tuple[Observation | None, Defect[Any] | Dropped | None]:
    """Rerun and shrink a candidate as far as is needed. Return its last observation, and the known defect that it
    joins or the reason to drop it. With neither, the observation is a new example."""
    if decision := candidate.check.recognise(candidate, None, history):
        return None, decision
    if isinstance(start := candidate.check.reproduce(candidate), Dropped):
        return None, start
    if decision := candidate.check.recognise(candidate, start, history):
        return start, decision
    shrinking = start.check.shrinking(start)
    seen = shrinking.start.check.confirm(candidate, shrinking.start, shrink(shrinking))
    return (None, seen) if isinstance(seen, Dropped) else (seen, None)


def deduplicate(candidates: Iterable[Candidate]) -> tuple[list[Defect[Any]], list[tuple[Candidate, Dropped]]]:
    """Return the distinct defects, and the candidates that were dropped, each with its reason."""
    history: History[Any] = History()
    defects: dict[Identity, Defect[Any]] = {}
    for candidate in sorted(candidates, key=lambda each: each.check.order(each)):
        _LOG.info("%s: %s", candidate.check.operation, " ".join(str(each) for each in candidate.bucket if each))
        seen, decision = _decide(candidate, history)
        if isinstance(decision, Dropped):
            history.dropped.append((candidate, decision))
            continue
        if decision is None:
            assert seen is not None
            identity = seen.check.identity(seen)
            decision = defects.setdefault(identity, Defect(identity))
            decision.examples.append(seen)
            history.shrunk.append((candidate, seen, decision))
        # What failed again may have another symptom than the candidate, or be an earlier call that damaged memory.
        decision.members.append(replace(candidate, check=seen.check) if seen else candidate)
    for defect in list(defects.values()):
        if cause := defect.ranked[0].check.cause_of(defect, defects):
            del defects[defect.identity]
            cause.members += defect.members
            cause.absorbed += [*defect.examples, *defect.absorbed]
    return list(defects.values()), history.dropped
