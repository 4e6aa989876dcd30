"""Finds losses: APIs and calls that worked in the baseline, the record of an accepted build, and work no more."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from opjury.matching.apis import qualified, unqualified
from opjury.releases.baseline import Baseline, Run, place_of
from opjury.store.coverage import Covered, Refusal, Tried, Worked
from opjury.store.written import rewriting
from opjury.triage.scripts import comment

LOST = "lost"
_MAX_NAMED = 4
_IN_MODE = {
    "value": "",
    "reverse": "The gradient of ",
    "forward": "The forward-mode derivative of ",
    "second": "The second derivative of ",
    "compiled": "Compiled ",
}
# The end of a loss's script. It takes each dtype's last word, as `float32` of `torch.float32`, and compares those.
_SAME_DTYPES = """\
import re
names = dict.fromkeys(re.findall("[a-z]+[0-9]*", str(each).lower())[-1] for each in dtypes)
assert list(names) == {0!r}, dtypes"""


class Loss(NamedTuple):
    """One thing that has stopped working. `place` is the key of its API's line in the baseline."""

    id: str
    place: tuple[str, ...]
    library: str
    operation: str
    title: str
    why: str
    script: str
    repro: str = ""  # the script's path from the results folder, once it is written


@dataclass
class Losses:
    """The losses that were found, and counts of what could be compared only roughly or not at all."""

    found: list[Loss] = field(default_factory=list)
    on_other_inputs: int = 0
    not_asked_for: int = 0
    modes_not_run: int = 0


class _Difference(NamedTuple):
    aspect: str
    title: str
    why: str
    body: str


def _listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    rest = len(distinct) - _MAX_NAMED
    return ", ".join(distinct[:_MAX_NAMED]) + (f" and {rest} more" if rest > 0 else "")


def _lost_values(refusal: Refusal, before: Worked) -> list[str]:
    """List the parameter values that explain a refusal, if all else about its input always worked."""
    if all(value in before.values.get(name, ()) for name, value in refusal.settings.items()):
        return [f"{name}={refusal.settings[name]}" for name in refusal.never_taken]
    return []


def _raises(api: str, mode: str, before: Worked, now: Worked, refusals: list[Refusal]) -> Iterator[_Difference]:
    """Yield a difference if calls that returned in the baseline now raise. Other inputs, as another seed gives, show
    only what never works now: a whole mode, a dtype, or a parameter's value."""
    returned = before.results
    refusals = [each for each in refusals if each.dtype in before.calls]
    same = [each for each in refusals if not returned.keys().isdisjoint(each.keys)]
    whole = [each for each in refusals if each.dtype not in now.calls and (mode == "value" or not now.calls)]
    values = {value: each for each in refusals if each.dtype in now.calls for value in _lost_values(each, before)}
    if not (lost := [*same, *whole, *values.values()]):
        return
    causes = [*(each.dtype for each in whole), *values]
    scope = f"for {_listed(causes)}" if causes else f"on some inputs of {_listed(each.dtype for each in same)}"
    title = f"{_IN_MODE[mode]}{api} now fails {scope if now.calls else 'on every input'}"
    yield _Difference(f"fails {mode}", title, f"That worked in the baseline. Now: {lost[0].message}", lost[0].script)


def _other_dtypes(api: str, mode: str, before: Worked, line: Tried) -> Iterator[_Difference]:
    """Yield a difference if the same input now gives a result of another dtype than in the baseline."""
    now, earlier = line.modes[mode], before.results
    changed = {each: earlier[key][1] for key, each in now.results.items() if earlier.get(key, each) != each}
    for dtype, by_result in now.calls.items() if mode == "value" else ():
        if dtype in before.calls and by_result.keys().isdisjoint(before.calls[dtype]):
            changed.setdefault((dtype, next(iter(by_result))), next(iter(before.calls[dtype])))
    samples = [each for each in line.samples if each.mode == mode and (each.dtype, each.result) in changed]
    if samples:
        first = samples[0]
        was = changed[first.dtype, first.result]
        title = f"{_IN_MODE[mode]}{api} now returns {first.result or 'nothing'} for {first.dtype}, and not {was}"
        why = f"Its result's dtype is another than in the baseline for {_listed(each.dtype for each in samples)}."
        yield _Difference(f"dtype {mode}", title, why, f"{first.script}\n{_SAME_DTYPES.format(was.split())}")


class _Comparison:
    def __init__(self, run: Run) -> None:
        self._run, self.losses = run, Losses()
        self._lines = {(each.library, each.operation, name): each for each in run.tried for name in each.names}
        self._operations = {(library, name): operation for library, operation, name in self._lines}
        self._untested = {line["api"]: line["reason"] for line in run.results.lines("untested")}

    def _absent(self, before: Covered, missing: list[str]) -> _Difference:
        reasons = [
            self._untested[key] for name in missing if (key := qualified(before.library, name)) in self._untested
        ]
        reasons += [
            f"it now matches {self._operations[before.library, name]}"
            for name in missing
            if (before.library, name) in self._operations
        ]
        if reasons:
            title = f"{_listed(missing)} can no longer be tested as {before.operation}"
            return _Difference("absent", title, f"It was in the baseline. Now: {reasons[0]}", before.example)
        body = before.example if missing == before.names else "\n".join(missing)
        return _Difference("absent", f"{_listed(missing)} is gone", "It worked in the baseline.", body)

    def _in_modes(self, before: Covered, line: Tried) -> Iterator[_Difference]:
        api, refusals = unqualified(line.api), defaultdict(list)
        for refusal in line.refusals:
            refusals[refusal.mode].append(refusal)
        if dropped := [name for name in line.lacks if name not in before.lacks]:
            title = f"{api} no longer has a parameter for {_listed(dropped)}"
            yield _Difference("parameters", title, "It had one in the baseline.", before.example)
        on_other_inputs = False
        for mode, worked in before.modes.items():
            if not (refusals[mode] or line.modes.get(mode, Worked()).calls):
                self.losses.modes_not_run += 1
                continue
            yield from _raises(api, mode, worked, line.modes[mode], refusals[mode])
            yield from _other_dtypes(api, mode, worked, line)
            ran = {*line.modes[mode].results, *(key for each in refusals[mode] for key in each.keys)}
            ran_under_half = 2 * len(worked.results.keys() & ran) < len(worked.results)  # of the baseline's inputs
            if line.modes[mode].calls and ran_under_half:
                on_other_inputs = True
        self.losses.on_other_inputs += on_other_inputs

    def _differences(self, before: Covered) -> Iterator[_Difference]:
        """Yield what an API has lost. Look it up by each of its names, since a new alias may change the first."""
        found = {name: self._lines.get((before.library, before.operation, name)) for name in before.names}
        if missing := [name for name, line in found.items() if line is None]:
            yield self._absent(before, missing)
        for line in {line.api: line for line in found.values() if line}.values():
            for each in self._in_modes(before, line):
                yield each._replace(aspect=f"{each.aspect} {line.api}")

    def add(self, before: Covered) -> None:
        if not self._run.asked_for(before):
            self.losses.not_asked_for += 1
            return
        library, place = self._run.results.summary["libraries"][before.library], place_of(before)
        for aspect, title, why, body in self._differences(before):
            heading = comment(f"{title} ({before.library} {library['version']}). {why}")
            script = "\n".join([*heading, *library["imports"], *before.imports, "", body, ""])
            name = hashlib.sha256("\n".join([*place, aspect]).encode()).hexdigest()[:12]
            self.losses.found.append(Loss(name, place, before.library, before.operation, title, why, script))


def losses(baseline: Baseline, run: Run) -> Losses:
    """Compare each API of the baseline with what it did in the run."""
    comparison = _Comparison(run)
    for _, line in sorted(baseline.apis.items()):
        comparison.add(line)
    return comparison.losses


def write_scripts(folder: Path, found: Iterable[Loss]) -> list[Loss]:
    """Write each loss's script into a results folder, and return the losses with their `repro`."""
    with rewriting(folder, LOST) as written:
        return [each._replace(repro=written.write(f"{LOST}/{each.id}.py", each.script)) for each in found]
