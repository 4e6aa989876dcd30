"""What changed between two runs. A finding that only one has is replayed on the other's build, since a search may
simply have missed it."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, NamedTuple, get_args

from opjury.errors import OpjuryError
from opjury.store.findings import Finding
from opjury.triage.crashes import MEMORY_FAULT
from opjury.triage.replaying import Replay, Replayer, untestable

State = Literal["regressed", "new", "fixed", "unverified", "unchanged"]
STATES: tuple[State, ...] = get_args(State)


class Change(NamedTuple):
    state: State
    finding: Finding
    note: str = ""


def _build(run: Replayer, library: str) -> list[Any] | None:
    entry = run.results.summary["libraries"].get(library)
    return entry and [entry.get(key) for key in ("version", "build", "requirements", "environment")]


def _on_other(finding: Finding, own: Replayer, other: Replayer) -> Replay:
    library = finding.library or ""
    if _build(other, library) is None:
        return Replay("untestable", f"that run has no {library}")
    if len({each.results.summary["libraries"][library]["device"] for each in (own, other)}) > 1:
        return Replay("untestable", "that run is on another device")
    if _build(other, library) == _build(own, library):
        return Replay("shows")
    try:
        return own.replay(finding, other.tested_build(library))
    except OpjuryError as error:
        return untestable(error)


def may_pass_by_luck(finding: Finding) -> bool:
    return finding.flaky or finding.failure_class == MEMORY_FAULT


def _only_in_old(finding: Finding, old: Replayer, new: Replayer) -> Change:
    replay = _on_other(finding, old, new)
    if replay.state == "shows":
        return Change("unchanged", finding, "the new run missed it, but the new build has it")
    if replay.state == "untestable":
        return Change("unverified", finding, f"it cannot be replayed on the new build: {replay.detail}")
    if may_pass_by_luck(finding) and _on_own(finding, old) != "shows":
        return Change("unverified", finding, "its script passes, but does not fail reliably on the old build either")
    return Change("fixed", finding, "its script passes on the new build")


def _on_own(finding: Finding, run: Replayer) -> str:
    try:
        return run.replay(finding, run.tested_build(finding.library or "")).state
    except OpjuryError:
        return "untestable"


def _only_in_new(finding: Finding, old: Replayer, new: Replayer) -> Change:
    replay = _on_other(finding, new, old)
    if replay.state == "shows":
        return Change("new", finding, "the old build has it too, and the old run missed it")
    if replay.state == "untestable":
        return Change("new", finding, f"it cannot be replayed on the old build: {replay.detail}")
    if may_pass_by_luck(finding) and _on_own(finding, new) != "shows":
        return Change("new", finding, "its script passes on the old build, but does not fail reliably on the new")
    return Change("regressed", finding, "its script passes on the old build")


def changes(old: Replayer, new: Replayer, cores: int) -> list[Change]:
    """Of defects, in the order of `STATES` and then of rank."""
    before, after = ({each.id: each for each in run.results.defects} for run in (old, new))
    with ThreadPoolExecutor(cores) as pool:
        asked = [pool.submit(_only_in_old, each, old, new) for key, each in before.items() if key not in after]
        asked += [pool.submit(_only_in_new, each, old, new) for key, each in after.items() if key not in before]
        try:
            found = [each.result() for each in asked]
        finally:
            pool.shutdown(cancel_futures=True)
    found += [Change("unchanged", each) for key, each in after.items() if key in before]
    return sorted(found, key=lambda each: (STATES.index(each.state), each.finding.rank))
