"""Finds the published release at which a defect came or went."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from packaging.version import Version

from opjury.config import LibrarySettings
from opjury.errors import OpjuryError
from opjury.runtime.installing import newest_release
from opjury.store.findings import Finding
from opjury.triage.replaying import Replay, Replayer, untestable

# Far enough back, no release works with today's Python and NumPy.
MAX_UNTESTABLE = 8


class Boundary(NamedTuple):
    """`bad` is the last release that shows the defect, and `good` the next that does not, if there is one. `unknown`
    are those that could not be tested, between them or else past `bad`."""

    bad: str
    good: str | None
    unknown: list[str]


def releases(library: LibrarySettings, below: str | None, limits: str) -> Iterator[str]:
    """The newest first."""
    while below := newest_release(library, ",".join(filter(None, [limits, below and f"<{below}"]))):
        yield below


def boundary(start: str, onwards: Iterator[str], test: Callable[[str], Replay]) -> Boundary:
    """`start` shows the defect, and `onwards` leads away from it. The steps double until one passes, then halve."""
    order, pending, unknown = [start], list[str](), set[str]()
    bad, good, step = start, None, 1
    while len(unknown) < MAX_UNTESTABLE or good:
        further = [] if good else list(islice(onwards, max(step - len(pending), 0)))
        order, pending = order + further, pending + further
        if not pending:
            break
        index = len(pending) // 2 if good else min(step, len(pending)) - 1
        state = test(pending[index]).state
        if state == "untestable":
            unknown.add(pending.pop(index))
            step = max(step // 2, 1)
        elif state == "shows":
            bad, pending, step = pending[index], pending[index + 1 :], 2 * step
        else:
            good, pending = pending[index], pending[:index]
    return Boundary(bad, good, order[order.index(bad) + 1 : order.index(good) if good else None])


def try_release(replayer: Replayer, finding: Finding, version: str, keep: bool) -> Replay:
    """An environment takes up to gigabytes, so one that is built for this is removed again, unless it is to `keep`."""
    try:
        environment = replayer.other_build(finding.library or "", version=version)
        if keep or environment.folder.exists():
            return replayer.replay(finding, environment)
        environment.cache.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix="bisect-", dir=environment.cache) as cache:
            return replayer.replay(finding, environment.model_copy(update={"cache": Path(cache), "used_once": True}))
    except OpjuryError as error:
        return untestable(error)


def onwards_from(library: LibrarySettings, fix: bool, until: str | None) -> Iterator[str]:
    """The releases after the library's for a `fix`, or else those before it, as far as `until`."""
    start = Version(library.version).public
    if fix:
        return reversed(list(releases(library, None, f">{start}" + f",<={until}" * bool(until))))
    return releases(library, start, f">={until}" * bool(until))
