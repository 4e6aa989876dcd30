"""Scores a defect by how likely its library's maintainers are to fix it.

They fix an ignored option, a wrong shape, an exception on a valid call, and a disagreement with NumPy or with eager
execution on ordinary input. They close rounding, ill-conditioned or non-finite input, gradients where there is none,
and crashes of operators that were never meant to be called alone. docs/results.md has the table of points.
"""

from collections.abc import Mapping

from opjury.checks import traits
from opjury.store.findings import Finding

_BY_VERDICT = {
    "wrong": ("a wrong answer, and no warning", 6),
    "crash": ("a crash", 5),
    "raises": ("an exception on valid input", 4),
    "hang": ("no answer", 2),
    "inaccurate": ("lost accuracy", 0),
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


def _witnesses(finding: Finding, built_on: Mapping[str | None, str | None]) -> list[str]:
    """List the verdicts of the independent libraries that answered. Keras on TensorFlow counts as TensorFlow."""
    own = built_on.get(finding.library) or finding.library
    by_base = {built_on.get(each.library) or each.library: each.verdict for each in reversed(finding.answers)}
    return [verdict for base, verdict in by_base.items() if base != own and verdict not in ("refused", "undecided")]


def score(finding: Finding, built_on: Mapping[str | None, str | None]) -> dict[str, int]:
    """Give a finding's points, by their reasons. `built_on` maps a library to the one underneath."""
    if not finding.is_defect:
        return {}
    witnesses = _witnesses(finding, built_on)
    right = witnesses.count("right")
    reasons = [
        (right > 0, "another library is right", 2),
        (len(finding.answers) >= _COMMON_FROM, "most libraries have the operation", 1),
        (0 < right < len(witnesses) / 2, "most other libraries err too", -2),
        (len(witnesses) > 0 == right, "no library is right", -4),
        (finding.trigger in ("small", "large") and traits.EXTREME not in finding.traits, "it needs unusual values", -1),
        (finding.trigger == "empty", "it needs an empty tensor", -3),
        (finding.mode == "second", "it needs a second derivative", -3),
        (finding.flaky, "it does not happen every time", -4),
    ]
    points = dict([_BY_VERDICT[finding.verdict], *(_BY_TRAIT[each] for each in _BY_TRAIT if each in finding.traits)])
    return points | {reason: worth for holds, reason, worth in reasons if holds}
