"""Groups the defects that share a cause, so that a maintainer gets one report of it. Each keeps its id and script."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from scipy.cluster.hierarchy import DisjointSet

from opjury.checks.value.classes import NARROWED
from opjury.store.findings import Finding

# A number with this many digits is not given by two operations by chance, unless it is the largest of its dtype.
_DISTINCTIVE = re.compile(r"-?(?!3\.40282|1\.79769)\d+\.\d{5}")
# A few results with float32's precision are each a rough approximation. This many are a habit of the library's.
_HABIT_FROM = 8


def _causes(finding: Finding, narrowed: Counter[str | None]) -> Iterator[tuple[Hashable, str]]:
    """Yield keys that a library's defects share if they have one cause, each with a sentence that states it.
    `narrowed` counts each library's results that have only float32's precision."""
    symptom, failure_class = finding.symptom, finding.failure_class
    if finding.verdict == "crash" and finding.scope == "developer":
        yield "unchecked", "Internal and raw operators do not check their arguments, and die on those that do not fit."
    elif finding.verdict == "crash" and finding.place and "+0x" not in finding.place:
        yield (finding.place, symptom), f"They die in the same function, {finding.place}."
    if failure_class == NARROWED and narrowed[finding.library] >= _HABIT_FROM:
        yield NARROWED, "Input in double precision is computed in single precision."
    if finding.verdict == "raises":
        yield (symptom, finding.trigger), "They raise the same exception on the same kind of input."
    if finding.kind == "state" and symptom == "differs":
        namespace = finding.apis[0].rpartition(".")[0]
        yield (namespace, failure_class), f"They fail under the same conditions: {failure_class.partition(', ')[2]}."
    if finding.kind in ("value", "gradient") and _DISTINCTIVE.match(finding.actual) and finding.verdict != "raises":
        yield (finding.actual, finding.expected), "They give the same wrong number, so they probably share a kernel."


def group(ranked: Sequence[Finding]) -> None:
    """Set `grouped_under` and `cause`. A group is reported under the first of its findings that repeats no other."""
    defects = {each.id: each for each in ranked if each.is_defect}
    sets, firsts, causes = DisjointSet(defects), dict[Hashable, str](), dict[str, str]()
    narrowed = Counter(each.library for each in defects.values() if each.failure_class == NARROWED)
    for finding in defects.values():
        if finding.same_as in defects:
            sets.merge(finding.id, finding.same_as)
            causes[finding.id] = f"{finding.library} runs the same code as {defects[finding.same_as].library}."
            continue
        # Only the first key counts, or a chain of likenesses would join unlike findings.
        if found := next(_causes(finding, narrowed), None):
            key, sentence = found
            if (first := firsts.setdefault((finding.library, key), finding.id)) != finding.id:
                sets.merge(finding.id, first)
                causes[finding.id] = causes[first] = sentence
    leads: dict[str, Finding] = {}
    for finding in sorted(defects.values(), key=lambda each: each.same_as in defects):
        lead = leads.setdefault(sets[finding.id], finding)
        finding.grouped_under, finding.cause = None if lead is finding else lead.id, causes.get(finding.id)
        lead.cause = lead.cause or finding.cause
