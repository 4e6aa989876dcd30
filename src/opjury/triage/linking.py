"""Links a finding to the same defect in the library that its own is built on, or is another version of."""

from collections.abc import Mapping, Sequence

from opjury.matching.apis import unqualified
from opjury.matching.discovery import library_of
from opjury.store.findings import Finding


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
    """Find the id of a program or a sampler of the library underneath (`base`) that fails alike for its operation."""
    twins = (each for each in findings if (each.library, each.failure_class) == (base, finding.failure_class))
    return next((each.id for each in twins if finding.operation in each.operations), None)


def _in_version(finding: Finding, findings: Sequence[Finding], library: str) -> str | None:
    """Find the id of the same defect in `library`, which is another version of the finding's."""
    wanted = library, finding.kind, finding.failure_class
    alike = (each for each in findings if (each.library, each.kind, each.failure_class) == wanted)
    return next((each.id for each in alike if not set(each.apis).isdisjoint(finding.apis)), None)


Relation = Mapping[str | None, str | None]


def link(findings: Sequence[Finding], built_on: Relation, like: Relation) -> None:
    """Set `same_as`. `built_on` maps a library to the one underneath, and `like` to its other version."""
    for finding in findings:
        base = built_on.get(finding.library)
        finding.same_as = _in_underlying_api(finding, findings) if finding.underlying_api else None
        if finding.place:
            finding.same_as = finding.same_as or _same_fault(finding, findings, base)
        if finding.backends or finding.kind == "random":
            finding.same_as = _same_pattern(finding, findings, base)
        if first := like.get(finding.library):
            finding.same_as = _in_version(finding, findings, first) or finding.same_as
