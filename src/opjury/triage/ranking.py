"""Orders the findings of all libraries, and links those that are the same defect."""

from collections.abc import Mapping, Sequence

from opjury.matching.apis import unqualified
from opjury.matching.discovery import library_of
from opjury.store.findings import Finding


def _tier(finding: Finding) -> float:
    """Return a finding's place in the order of severity, lowest first; only the numbers' order matters. A wrong answer
    on ordinary input comes first, since it goes unnoticed and a crash does not."""
    if finding.verdict == "wrong":  # far fewer programs take a second derivative
        return {"ordinary": 0, "empty": 4}.get(finding.trigger, 1) + (1.25 if finding.mode == "second" else 0)
    if finding.rule is not None:  # it is from crash fuzzing, so its input may be invalid or absurd
        return 4 + (0.25 if finding.trigger == "large" else 0) + (0.5 if finding.scope == "developer" else 0)
    if finding.verdict in ("crash", "hang"):
        return 3 if finding.trigger == "empty" else 2
    return {"raises": 3.5, "inaccurate": 5, "disagreement": 6, "convention": 7}[finding.verdict]


def _importance(each: Finding) -> tuple[object, ...]:
    return not each.is_defect, each.flaky, _tier(each), each.same_as is not None, "float32" not in each.dtypes, each.id


def _in_underlying_api(finding: Finding, findings: Sequence[Finding]) -> str | None:
    """Find the id of the same defect in the API of another library that this finding's is built on."""
    api = finding.underlying_api or ""
    beneath = [
        other
        for other in findings
        if other.is_defect
        and other.library == library_of(api)
        and unqualified(api) in other.apis
        and finding.operation in other.operations
        and other.kind == finding.kind
    ]
    alike = [other for other in beneath if other.failure_class == finding.failure_class]
    return next((other.id for other in alike or [each for each in beneath if each.symptom == finding.symptom]), None)


def _same_fault(finding: Finding, findings: Sequence[Finding], base: str | None) -> str | None:
    """Find the id of a crash of the library underneath (`base`) that is in the same native function."""
    twins = (each for each in findings if (each.library, each.place) == (base, finding.place))
    return next((each.id for each in twins if each.failure_class == finding.failure_class), None)


def _same_pattern(finding: Finding, findings: Sequence[Finding], base: str | None) -> str | None:
    """Find the id of a program of the library underneath (`base`) that fails alike around the same operation."""
    twins = (each for each in findings if (each.library, each.failure_class) == (base, finding.failure_class))
    return next((each.id for each in twins if finding.operation in each.operations), None)


def _in_version(finding: Finding, findings: Sequence[Finding], library: str) -> str | None:
    """Find the id of the same defect in `library`, which is another version of the finding's."""
    wanted = library, finding.kind, finding.failure_class
    alike = (each for each in findings if (each.library, each.kind, each.failure_class) == wanted)
    return next((each.id for each in alike if not set(each.apis).isdisjoint(finding.apis)), None)


Relation = Mapping[str | None, str | None]


def rank(findings: Sequence[Finding], built_on: Relation | None = None, like: Relation | None = None) -> list[Finding]:
    """Link the findings, and sort them with the most important first and `rank` counting from 1. `built_on` maps a
    library to the one underneath, and `like` to the one that it is another version of."""
    for finding in findings:
        finding.same_as = _in_underlying_api(finding, findings) if finding.underlying_api else None
        if finding.place and built_on:
            finding.same_as = finding.same_as or _same_fault(finding, findings, built_on.get(finding.library))
        if finding.backends and built_on:
            finding.same_as = _same_pattern(finding, findings, built_on.get(finding.library))
        if like and (first := like.get(finding.library)):
            finding.same_as = _in_version(finding, findings, first) or finding.same_as
    ranked = sorted(findings, key=_importance)
    for position, finding in enumerate(ranked, 1):
        finding.rank = position
    return ranked
