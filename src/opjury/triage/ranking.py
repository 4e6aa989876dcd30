"""Orders the findings of all libraries, and links those that are another library's underneath."""

from collections.abc import Mapping, Sequence

from opjury.store.findings import Finding


def _tier(finding: Finding) -> float:
    """A wrong answer on ordinary input goes unnoticed and hurts most. A crash at least announces itself."""
    if finding.verdict == "wrong":
        return {"ordinary": 0, "empty": 4}.get(finding.trigger, 1)
    if finding.rule is not None:  # its input is invalid, and may be absurd
        return 4 + 0.25 * (finding.trigger == "large") + 0.5 * (finding.scope == "developer")
    if finding.verdict in ("crash", "hang"):
        return 3 if finding.trigger == "empty" else 2
    return {"inaccurate": 5, "disagreement": 6, "convention": 7}[finding.verdict]


def _link(finding: Finding, findings: Sequence[Finding]) -> str | None:
    beneath = [
        other
        for other in findings
        if other.is_defect
        and finding.underlying_api in other.apis
        and finding.operation in other.operations
        and other.kind == finding.kind
    ]
    alike = [other for other in beneath if other.failure_class == finding.failure_class]
    return next((other.id for other in alike or [each for each in beneath if each.symptom == finding.symptom]), None)


def _same_fault(finding: Finding, findings: Sequence[Finding], base: str | None) -> str | None:
    """The crash of the library underneath that is in the same native function."""
    twins = (each for each in findings if (each.library, each.place) == (base, finding.place))
    return next((each.id for each in twins if each.failure_class == finding.failure_class), None)


def rank(findings: Sequence[Finding], built_on: Mapping[str | None, str | None] | None = None) -> list[Finding]:
    """The most important first, with `rank` counting from 1. `built_on` maps a library to the one underneath."""
    for finding in findings:
        finding.same_as = _link(finding, findings) if finding.underlying_api else None
        if finding.place and built_on:
            finding.same_as = _same_fault(finding, findings, built_on.get(finding.library))

    def importance(each: Finding) -> tuple[object, ...]:
        return (
            not each.is_defect,
            each.flaky,
            _tier(each),
            each.same_as is not None,
            "float32" not in each.dtypes,
            each.id,
        )

    ranked = sorted(findings, key=importance)
    for position, finding in enumerate(ranked, 1):
        finding.rank = position
    return ranked
