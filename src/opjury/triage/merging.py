"""Merges the crashes that different jobs or targets have published, where they are one fault.

The `differential` target crashes on valid input, and the `crashes` target on mutants, which may be invalid. A crash's
place is the native function that it died in.
"""

from collections.abc import Iterable, Sequence
from operator import attrgetter

from opjury.store.findings import VERDICTS, Finding
from opjury.store.triaged import Published


def _absorb(kept: Finding, same: Finding) -> None:
    kept.apis = list(dict.fromkeys([*kept.apis, *same.apis]))
    kept.operations = sorted({*kept.operations, *same.operations})
    kept.occurrences += same.occurrences
    if same.scope == "public":
        kept.scope = "public"


def distinct_crashes(crashes: Iterable[Published]) -> list[Published]:
    """Merge mutants' crashes that share a place or a kernel. Calls that died differently may prove to be one."""
    by_key: dict[tuple[str | None, str], Published] = {}
    found = []
    for each in sorted(crashes, key=lambda each: (each.notes["order"], each.notes["keys"], each.finding.call)):
        keys = [(each.finding.library, key) for key in (each.finding.id, *each.notes["keys"])]
        first = next((by_key[key] for key in keys if key in by_key), each)
        by_key = dict.fromkeys(keys, first) | by_key
        if first is each:
            found.append(each)
        else:
            _absorb(first.finding, each.finding)
            first.notes["keys"].extend(each.notes["keys"])
    return found


def merge_same_ids(published: Iterable[Published]) -> list[Published]:
    """Merge the findings that were triaged apart, and have one id. Of the gravest, the shortest script stays."""

    def merit(each: Published) -> tuple[object, ...]:
        return each.finding.id, VERDICTS.index(each.finding.verdict), len(each.script or ""), each.script or ""

    by_id: dict[str, Published] = {}
    for each in sorted(published, key=merit):
        if (first := by_id.setdefault(each.finding.id, each)) is not each:
            _absorb(first.finding, each.finding)
            first.finding.dtypes = list(dict.fromkeys([*first.finding.dtypes, *each.finding.dtypes]))
            first.finding.extent |= each.finding.extent
    return list(by_id.values())


def _is_same_crash(valid: Finding, mutant: Finding) -> bool:
    """Tell whether a crash on valid input and a mutant's are one fault: in one API, and in one native function.

    Where neither has a place, as with an assertion or a damaged heap, the kind of input has to agree.
    """
    is_eager_crash = valid.kind == "crash" and valid.rule is None and not valid.mode
    if not is_eager_crash or valid.library != mutant.library or set(valid.apis).isdisjoint(mutant.apis):
        return False
    if valid.place or mutant.place:
        return valid.place == mutant.place and valid.symptom == mutant.symptom
    return (valid.symptom, valid.trigger) == (mutant.symptom, mutant.trigger)


def merge_targets(published: Sequence[Published]) -> list[Published]:
    """Make one finding of a crash that both targets have found. The one on valid input stays, with both ids."""
    findings, remaining = sorted((each.finding for each in published), key=lambda each: each.id), []
    for each in published:
        mutant = each.finding
        is_mutant_crash = mutant.kind == "crash" and mutant.rule is not None
        if is_mutant_crash and (kept := next((valid for valid in findings if _is_same_crash(valid, mutant)), None)):
            _absorb(kept, mutant)
            kept.merged_ids = sorted([*kept.merged_ids, mutant.id])
            kept.dtypes = list(dict.fromkeys([*kept.dtypes, *mutant.dtypes]))
            kept.counterparts = mutant.counterparts | kept.counterparts
        else:
            remaining.append(each)
    return remaining


def merge_single_calls(published: Sequence[Published]) -> list[Published]:
    """Merge a program that has shrunk to one call into the finding that `differential` has for that compiled call."""
    of_calls = sorted(
        (each for each, *_ in published if each.circumstance == "compiled" and not each.backends), key=attrgetter("id")
    )

    def is_same(call: Finding, program: Finding) -> bool:
        signs = [(each.library, each.kind, each.verdict, each.mode) for each in (call, program)]
        return signs[0] == signs[1] and program.operation in call.operations

    remaining = []
    for each in published:
        own = each.finding
        if own.backends and (kept := next((call for call in of_calls if is_same(call, own)), None)):
            _absorb(kept, own)
            kept.merged_ids = sorted([*kept.merged_ids, own.id])
        else:
            remaining.append(each)
    return remaining


def merge_self_checks(catalog: Sequence[Published], own: Iterable[Published]) -> list[Published]:
    """Join the findings of APIs that were held to themselves to those of the catalog. One that is only a wrapper or an
    option of an operation that fails alike in the same library is merged into that finding."""

    def signs(finding: Finding) -> tuple[object, ...]:
        return finding.library, finding.kind, finding.verdict, finding.mode == "second", finding.circumstance

    merged = list(catalog)
    for each in own:
        alike = (kept for kept, *_ in catalog if signs(kept) == signs(each.finding))
        if same := next((kept for kept in alike if each.finding.operation in kept.operations), None):
            _absorb(same, each.finding)
        else:
            merged.append(each)
    return merged
