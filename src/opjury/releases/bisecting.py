"""Finds the published release at which a defect came or went."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import Version

from opjury.config import LibrarySettings
from opjury.config.loading import ROOT
from opjury.errors import OpjuryError
from opjury.releases.replaying import Replay, Replayer, library_settings, untestable
from opjury.runtime.installing import ServerError, newest_release
from opjury.store.findings import Finding

# Give up after this many untestable releases, since far enough back none works with today's Python and NumPy.
MAX_UNTESTABLE = 8


class Boundary(NamedTuple):
    """Where a defect ends. `bad` is the last release that shows it, and `good` the next that does not, if there is one.
    `unknown` are those that could not be tested, between the two or else past `bad`."""

    bad: str
    good: str | None
    unknown: list[str]

    def conclusion(self, library: str, fix: bool) -> str:
        bad, good, unknown = self.bad, self.good, ", ".join(self.unknown)
        if good is None:
            reach = f"No release up to {bad} has the fix." if fix else f"The defect is as old as {library} {bad}."
            return f"{reach} Untestable: {unknown}." if unknown else f"{reach} No further release is left to try."
        first = "the first testable release" if unknown else "the first release"
        between = f" Untestable between them: {unknown}." if unknown else ""
        if fix:
            return f"{library} {good} is {first} with the fix, and {bad} has the defect.{between}"
        return f"{library} {bad} is {first} with the defect, and {good} passes.{between}"


def sources(library: LibrarySettings) -> list[LibrarySettings]:
    """Return the library's settings for each index that may have its releases. An index of nightlies has no earlier
    ones, so the usual index is next, but only for a name that opjury's own pins show to be public."""
    if not library.index:
        return [library]
    pins = (ROOT / "containers" / "requirements").rglob("*.txt")
    public = {line.partition("==")[0] for file in pins for line in file.read_text(encoding="utf-8-sig").split()}
    is_public = canonicalize_name(library.distribution) in public
    return [library, library.model_copy(update={"index": None})] if is_public else [library]


def source_of(library: LibrarySettings, version: str) -> dict[str, str | None]:
    """Return the keys that ask for a release, from the first source that has it."""
    *own, last = sources(library)
    found = next((each for each in own if newest_release(each, f"=={version}")), last)
    return {"version": version, "index": found.index}


def _newest(library: LibrarySettings, limits: str) -> str | None:
    """Return the newest final release. Of builds such as `+cpu` and `+cu130`, prefer the kind that was tested."""
    found, local = newest_release(library, limits, final=True), Version(library.version).local
    if found and local and Version(found).local not in (None, local):
        return newest_release(library, f"=={Version(found).public}+{local}") or found
    return found


def releases(library: LibrarySettings, below: str | None, limits: str) -> Iterator[str]:
    """Yield the releases, newest first. A limit may not have a local part such as `+cpu`."""
    places = sources(library)
    while True:
        wanted = ",".join(filter(None, [limits, below and f"<{Version(below).public}"]))
        found = [version for each in places if (version := _newest(each, wanted))]
        if not found:
            return
        yield (below := max(found, key=lambda version: Version(Version(version).public)))


def boundary(start: str, onwards: Iterator[str], test: Callable[[str], Replay]) -> Boundary:
    """Find where the defect ends. `start` shows it, and `onwards` lists the releases that lead away from there.

    The steps double until a release passes, and then halve.
    """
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
    """Replay a finding on a release. Unless `keep` is set, remove an environment that was built for this."""
    library = finding.library or ""
    try:
        settings = library_settings(replayer.results.summary["libraries"][library])
        environment = replayer.other_build(library, **source_of(settings, version))
        if keep or environment.folder.exists():
            return replayer.replay(finding, environment)
        environment.cache.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix="bisect-", dir=environment.cache) as cache:
            return replayer.replay(finding, environment.model_copy(update={"cache": Path(cache), "used_once": True}))
    except ServerError:
        raise
    except OpjuryError as error:
        return untestable(error)


def onwards_from(library: LibrarySettings, fix: bool, until: str | None) -> Iterator[str]:
    """List the releases after the library's for a `fix`, or else those before it, as far as `until`."""
    if not any(map(newest_release, sources(library))):  # some indexes hide a package from one who may not see it
        raise OpjuryError(f"The index has no wheel of {library.distribution} for Python {library.python_version}.")
    start, until = Version(library.version).public, until and Version(until).public
    if fix:
        return reversed(list(releases(library, None, f">={start},!={start}" + (f",<={until}" if until else ""))))
    return releases(library, start, f">={until}" if until else "")
