"""Triages candidates (failures that screening saw), and makes a finding of each defect that a script shows.
`checks/protocol.py` defines these words, and the methods of a check that are called here."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from opjury.checks.protocol import Candidate, Defect, Dropped, Explanation, Observation
from opjury.checks.traits import DEPRECATED, DISPUTABLE, INTERNAL, PERIPHERAL, SELF_CONTRADICTION, holding
from opjury.generate.arguments import tensors_of
from opjury.store.findings import DEFECTS, Extent, Finding, Unconfirmed
from opjury.store.triaged import Published, Triaged
from opjury.triage.deduplicate import deduplicate
from opjury.triage.scripts import fails_as_expected, log_of, script

_LOG = logging.getLogger(__name__)

# A job logs each defect after this word, with its required fields, for the run's display.
CONFIRMED = " confirmed: "
_REQUIRED = {name for name, field in Finding.model_fields.items() if field.is_required()}
_NO_SCRIPT = Dropped("no script shows it", is_unconfirmed=True)
_MAX_UNCONFIRMED_CHARACTERS = 20_000
# For a kind of input, a pattern of the sentences in a docstring that speak of it.
_TOPICS = {"nan": r"(?i)\bnans?\b", "infinity": r"(?i)\binf(inity|inite)?\b", "empty": r"(?i)\bempty\b"}


class _Script(NamedTuple):
    """A script that has failed in a fresh process. With `is_flaky`, it has to try many times."""

    source: str | None
    is_flaky: bool
    log: str | None = None


def _failing_script(seen: Observation, explanation: Explanation, body: list[str]) -> _Script | None:
    library, failure = seen.check.library, seen.failure
    heading = f"{explanation.title} ({library.name} {library.version}). {explanation.why}"
    # Try the script in the observation's own form, and then, unless it hangs, in the form that tries many times.
    for is_flaky in dict.fromkeys((seen.is_flaky, failure.verdict != "hang")):
        source = script(seen, heading, body, is_flaky)
        (outcome,) = seen.check.worker.run([source], fresh=True, seconds=seen.check.script_seconds())
        if fails_as_expected(failure.symptom, outcome):
            return _Script(source, is_flaky, log_of(outcome))
    _LOG.warning("no script shows this: %s\n%s", explanation.title, source)
    return None


def _extent(defect: Defect[Any]) -> dict[str, Extent]:
    """Sum up, by operation, the APIs, dtypes and elements that a defect affects."""
    found: dict[str, Extent] = defaultdict(Extent)
    for each in defect.members:
        if each.extent:
            found[each.check.operation] |= each.extent
    return found


def _evidence(seen: Observation, defect: Defect[Any], explanation: Explanation) -> dict[str, Any]:
    """Give the fields that tell a maintainer how much a defect matters: its scope, its traits and the docs."""
    check, docs = seen.check, seen.check.documentation
    of_api = {INTERNAL: not check.is_public, DEPRECATED: docs.is_deprecated, PERIPHERAL: docs.is_peripheral}
    traits = check.traits(seen) | explanation.traits | holding(of_api)
    is_public = check.is_public or any(each.check.is_public for each in defect.members)
    return {
        "scope": "public" if is_public else "developer",
        "traits": sorted(traits),
        "docs": docs.quotes(check.parameters_at_issue(seen), _TOPICS.get(seen.failure.trigger, "")),
    }


def _finding(seen: Observation, defect: Defect[Any], explanation: Explanation, scripted: _Script) -> Finding:
    check, failure, identity = seen.check, seen.failure, defect.identity
    verdict = explanation.verdict or failure.verdict
    fields = {
        "id": identity.id,
        "title": explanation.title,
        "why": explanation.why,
        "verdict": verdict,
        "kind": identity.kind,
        "mode": seen.mode or None,
        "library": identity.library or None,
        "operation": check.operation,
        "operations": sorted({each.check.operation for each in defect.members}),
        "apis": list(dict.fromkeys([check.names[0], *defect.apis, *check.names])),
        "dtypes": list(dict.fromkeys(tensor.dtype for tensor in tensors_of(seen.program))),
        "failure_class": identity.failure_class,
        "symptom": failure.symptom,
        "trigger": failure.trigger,
        "call": check.printed(seen.program),
        "expected": "a result or an exception" if seen.has_died else str(failure.expected),
        "actual": str(failure.actual),
        "flaky": scripted.is_flaky,
        "log": scripted.log,
        "occurrences": sum(each.count for each in defect.members),
        "extent": _extent(defect) if verdict in DEFECTS else {},
    }
    fields |= _evidence(seen, defect, explanation) if failure.verdict in DEFECTS else {}
    return Finding.model_validate(fields | check.fields(seen, defect))


def _publish(defect: Defect[Any]) -> Published | None:
    """Make a finding from the first of a defect's examples whose script fails. Return None if none does."""
    _LOG.info("publishing %s", " ".join(defect.identity))
    for seen in defect.ranked[0].check.examples(defect):
        check, explanation = seen.check, seen.check.explain(seen, defect.identity)
        is_defect = seen.failure.verdict in DEFECTS
        if defect.identity.kind == "device" and is_defect:
            explanation = explanation.adding("It is on CUDA; on the CPU the same build is right.", SELF_CONTRADICTION)
        if (explanation.verdict or seen.failure.verdict) == "wrong" and (reason := check.doubt(seen)):
            explanation = explanation.adding(f"It is arguable, since {reason}.", DISPUTABLE)._replace(
                verdict="inaccurate"
            )
        if is_defect and (exclusion := check.ruled_out_by(seen)):
            why = f"{exclusion.reason} Source: {exclusion.source}. {explanation.why}"
            explanation = explanation._replace(why=why, verdict="convention")
        _LOG.info("%s. %s", explanation.title, explanation.why)
        body = check.assertions(seen)  # a finding that blames no library has none, and so needs no script
        if scripted := _failing_script(seen, explanation, body) if body else _Script(None, seen.is_flaky):
            finding = _finding(seen, defect, explanation, scripted)
            return Published(finding, scripted.source, check.tensors(seen), check.notes(seen, defect))
    return None


def _unconfirmed(dropped: Iterable[tuple[Candidate, Dropped]]) -> list[dict[str, Any]]:
    """List the dropped candidates that may still be defects, with one entry for each operation and bucket."""
    lines: dict[object, Unconfirmed] = {}
    for candidate, why in dropped:
        check, bucket = candidate.check, candidate.bucket
        if why.is_unconfirmed and bucket.verdict in DEFECTS:
            call = check.printed(check.lower(candidate.inputs[0]))
            line = Unconfirmed(
                library=check.library.name,
                operation=check.operation,
                api=check.names[0],
                mode=bucket.mode or None,
                dtype=bucket.dtype or None,
                verdict=bucket.verdict,
                symptom=bucket.symptom,
                trigger=bucket.trigger,
                occurrences=0,
                reason=why.reason,
                call=call if len(call) <= _MAX_UNCONFIRMED_CHARACTERS else None,
            )
            lines.setdefault((check.operation, bucket), line).occurrences += candidate.count
    return [each.model_dump() for each in lines.values()]


def _mark_unsafe(findings: Sequence[Finding]) -> None:
    """Mark the wrong results of an operation that faults on memory as flaky, since they depend on how memory lies."""
    unsafe = {each.operation for each in findings if each.kind == "crash" and (each.symptom == "SIGSEGV" or each.flaky)}
    for finding in findings:
        finding.flaky |= finding.verdict == "wrong" and finding.operation in unsafe


@np.errstate(all="ignore")
def triage(candidates: Iterable[Candidate]) -> Triaged:
    """Reduce candidates to defects, and publish each. Candidates that may be one defect must be given together."""
    defects, dropped = deduplicate(candidates)
    published = []
    for defect in defects:
        if found := _publish(defect):
            published.append(found)
            if found.finding.is_defect:
                _LOG.info("defect%s%s", CONFIRMED, found.finding.model_dump_json(include=_REQUIRED))
        elif defect.ranked[0].failure.verdict == "hang":
            dropped.append((defect.members[0], Dropped("slow, but returns")))
        else:
            dropped += [(each, _NO_SCRIPT) for each in defect.members if each.count]
    _mark_unsafe([each.finding for each in published])
    return Triaged(published, Counter(why.reason for _, why in dropped), _unconfirmed(dropped))
