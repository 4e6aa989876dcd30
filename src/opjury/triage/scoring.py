"""Scores a defect by how likely its library's maintainers are to fix it.

They fix an ignored option, a wrong shape, an exception on a valid call, and a disagreement with NumPy or with eager
execution on ordinary input. They close rounding, ill-conditioned or non-finite input, gradients where there is none,
and crashes of operators that were never meant to be called alone. docs/ranking.md has the table of points.
"""

from opjury.checks import traits
from opjury.store.findings import Finding
from opjury.triage.linking import Relation

_BY_VERDICT = {
    "wrong": ("a wrong answer, and no warning", 6),
    "crash": ("a crash", 5),
    "raises": ("an exception on valid input", 4),
    "hang": ("no answer", 2),
    "inaccurate": ("lost accuracy, or an arguable answer", 0),
}
_BY_TRAIT = {
    traits.TYPICAL: ("random values fail too", 3),
    traits.IGNORED_OPTION: ("an option is ignored", 3),
    traits.SELF_CONTRADICTION: ("the library contradicts itself", 3),
    traits.ACCIDENT: ("the exception is none of its checks", 2),
    traits.LONG: ("it needs a long input", -1),
    traits.RARE_DTYPE: ("it needs a rare dtype", -2),
    traits.HALF_PRECISION: ("it needs half precision", -2),
    traits.SEVERAL_CONDITIONS: ("it needs several things at once", -2),
    traits.PERIPHERAL: ("the API is experimental or old", -2),
    traits.NEGATIVE_ZERO: ("it needs a negative zero", -3),
    traits.LIMITATION: ("the exception states a limitation", -4),
    traits.NON_FINITE: ("it needs a NaN or an infinity", -3),
    traits.SMALL_ERROR: ("the error is small", -3),
    traits.DEGENERATE: ("it needs a degenerate parameter", -4),
    traits.TIE: ("it needs a tie", -4),
    traits.EXTREME: ("it needs extreme values", -4),
    traits.ILL_CONDITIONED: ("the input is ill-conditioned", -5),
    traits.DEPRECATED: ("the API is deprecated", -5),
    traits.INTERNAL: ("the API is internal", -6),
}
_COMMON_FROM = 4  # libraries that have an operation


def _witnesses(finding: Finding, built_on: Relation, like: Relation) -> list[str]:
    """List the verdicts of the independent libraries that answered. Keras on TensorFlow counts as TensorFlow, and so
    does another version of TensorFlow."""

    def origin(library: str | None) -> str | None:
        return built_on.get(library) or like.get(library) or library

    by_origin = {origin(each.library): each.verdict for each in reversed(finding.answers)}
    others = (verdict for library, verdict in by_origin.items() if library != origin(finding.library))
    return [each for each in others if each not in ("refused", "undecided")]


def score(finding: Finding, built_on: Relation, like: Relation) -> dict[str, int]:
    """Give a finding's points, by their reasons. The relations are those of `linking.link`."""
    if not finding.is_defect:
        return {}
    witnesses = _witnesses(finding, built_on, like)
    right = witnesses.count("right")
    # A wrapper takes its derivatives and most of its exceptions from the library underneath.
    is_passed_on = finding.kind == "gradient" or (finding.verdict == "raises" and traits.ACCIDENT not in finding.traits)
    is_inherited = bool(built_on.get(finding.library)) and (is_passed_on or bool(finding.underlying_api))
    is_public = traits.INTERNAL not in finding.traits
    reasons = [
        (finding.verdict == "crash" and finding.rule is not None and is_public, "one argument kills a public API", 4),
        (right > 0, "another library is right", 2),
        (len(finding.answers) >= _COMMON_FROM, "most libraries have the operation", 1),
        (0 < right < len(witnesses) / 2, "most other libraries err too", -2),
        (len(witnesses) > 0 == right, "no library is right", -4),
        (finding.trigger in ("small", "large") and traits.EXTREME not in finding.traits, "it needs unusual values", -1),
        (finding.trigger == "empty", "it needs an empty tensor", -3),
        (finding.mode == "second", "it needs a second derivative", -3),
        (is_inherited, "the back end may be to blame", -2),
        (finding.flaky, "it does not happen every time", -4),
    ]
    points = dict([_BY_VERDICT[finding.verdict], *(_BY_TRAIT[each] for each in _BY_TRAIT if each in finding.traits)])
    return points | {reason: worth for holds, reason, worth in reasons if holds}
