"""Lists what changed between two runs. A finding that only one has is replayed on the other's build, since a search may
simply have missed it."""

from concurrent.futures import ThreadPoolExecutor
from typing import Literal, NamedTuple, get_args

from opjury.errors import OpjuryError
from opjury.releases.baseline import Baseline, Run
from opjury.releases.growth import growth
from opjury.releases.losses import LOST, losses, write_scripts
from opjury.releases.replaying import Replay, Replayer, untestable
from opjury.store.findings import Finding
from opjury.store.folder import build_of
from opjury.triage.scripts import may_pass_by_luck

State = Literal["regressed", "lost", "grown", "new", "fixed", "unverified", "unchanged"]
STATES: tuple[State, ...] = get_args(State)
# By the build that a script is replayed on, and what it does there.
_STATES: dict[str, dict[str, State]] = {
    "new": {"passes": "fixed", "shows": "unchanged", "untestable": "unverified"},
    "old": {"passes": "regressed", "shows": "new", "untestable": "new"},
}


class Change(NamedTuple):
    """How one defect or loss differs between two runs. `script` is the path of the script that shows it."""

    state: State
    id: str
    library: str | None
    verdict: str
    title: str
    note: str
    script: str

    @classmethod
    def of(cls, state: State, finding: Finding, run: Replayer, note: str = "") -> "Change":
        script = str(run.results.folder / (finding.repro or ""))
        return cls(state, finding.id, finding.library, finding.verdict, finding.title, note, script)


def _on_build(finding: Finding, own: Replayer, tested: Replayer) -> Replay:
    try:
        return own.replay(finding, tested.tested_build(finding.library or ""))
    except OpjuryError as error:
        return untestable(error)


def _on_other(finding: Finding, own: Replayer, other: Replayer) -> Replay:
    library = finding.library or ""
    here, there = (run.results.summary["libraries"].get(library) for run in (own, other))
    if there is None:
        return Replay("untestable", f"that run has no {library}")
    if here["device"] != there["device"]:
        return Replay("untestable", "that run is on another device")
    if build_of(here) == build_of(there):
        return Replay("shows")
    return _on_build(finding, own, other)


def _change(finding: Finding, own: Replayer, other: Replayer, other_age: str) -> Change:
    """Classify a finding that the `other` run lacks. `other_age` says whether that run is the "old" or the "new"."""
    replay = _on_other(finding, own, other)
    if replay.state == "passes" and may_pass_by_luck(finding) and _on_build(finding, own, own).state != "shows":
        replay = Replay("untestable", "it passes, but does not fail reliably where it was found")
    notes = {
        "passes": f"its script passes on the {other_age} build",
        "shows": f"the {other_age} build has it too, and that run missed it",
        "untestable": f"the {other_age} build does not tell: {replay.detail}",
    }
    return Change.of(_STATES[other_age][replay.state], finding, own, notes[replay.state])


def changes(old: Replayer, new: Replayer, cores: int) -> list[Change]:
    """List the defects and the losses, in the order of `STATES` and then of rank."""
    before, after = ({each.id: each for each in run.results.defects} for run in (old, new))
    old_ids, new_ids = ({key for each in run.values() for key in each.ids} for run in (before, after))
    shared = [key for key, each in after.items() if old_ids.intersection(each.ids)]
    with ThreadPoolExecutor(cores) as pool:
        asked = [
            pool.submit(_change, each, old, new, "new") for each in before.values() if new_ids.isdisjoint(each.ids)
        ]
        asked += [pool.submit(_change, each, new, old, "old") for key, each in after.items() if key not in shared]
        try:
            found = [each.result() for each in asked]
        finally:
            pool.shutdown(cancel_futures=True)
    baseline, run = Baseline.of(Run(old.results)), Run(new.results)
    grown = growth(baseline, run)
    for key in shared:
        found.append(Change.of("grown" if key in grown else "unchanged", after[key], new, grown.get(key, "")))
    for each in write_scripts(new.results.folder, losses(baseline, run).found):
        script = str(new.results.folder / each.repro)
        found.append(Change("lost", each.id, each.library, LOST, each.title, each.why, script))
    ranks = {key: each.rank for key, each in (before | after).items()}
    return sorted(found, key=lambda each: (STATES.index(each.state), ranks.get(each.id, 0)))
