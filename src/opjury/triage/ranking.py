"""Orders the findings of all libraries by how likely they are to be fixed, and shortlists the likeliest."""

from collections import Counter
from collections.abc import Sequence

from opjury.store.findings import VERDICTS, Finding
from opjury.triage.grouping import group
from opjury.triage.linking import Relation, link
from opjury.triage.scoring import score

MAX_SHORTLISTED = 20  # for each library
MIN_SHORTLISTED_POINTS = 9
_MAX_OF_AN_OPERATION = 2  # in one library's shortlist


def _merit(finding: Finding) -> tuple[object, ...]:
    """Return the key that sorts the best first. Among equal points, more witnesses and a shorter example win."""
    right = sum(each.verdict == "right" for each in finding.answers)
    return -sum(finding.score.values()), VERDICTS.index(finding.verdict), -right, len(finding.call), finding.id


def rank(findings: Sequence[Finding], built_on: Relation | None = None, like: Relation | None = None) -> list[Finding]:
    """Score, group and sort the findings, with `rank` counting from 1. `built_on` maps a library to the one
    underneath, and `like` to the one that it is another version of."""
    built_on, like = built_on or {}, like or {}
    link(findings, built_on, like)
    for finding in findings:
        finding.score = score(finding, built_on, like)
    by_merit = sorted(findings, key=_merit)
    group(by_merit)
    ranked = sorted(by_merit, key=lambda each: (not each.is_defect, each.grouped_under is not None))
    for position, finding in enumerate(ranked, 1):
        finding.rank = position
    return ranked


def shortlist(ranked: Sequence[Finding]) -> None:
    """Mark each library's best reports among those that are not known yet. A weak one never fills a free place."""
    taken: Counter[object] = Counter()
    for finding in ranked:
        places = {finding.library: MAX_SHORTLISTED, (finding.library, finding.operation): _MAX_OF_AN_OPERATION}
        is_strong = sum(finding.score.values()) >= MIN_SHORTLISTED_POINTS
        is_new = not finding.known and not finding.grouped_under
        finding.shortlisted = is_strong and is_new and all(taken[key] < most for key, most in places.items())
        taken.update(places.keys() if finding.shortlisted else ())
