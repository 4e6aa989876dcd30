"""Triages candidates (failures that screening saw), and makes a finding of each defect that a script shows.
`checks/protocol.py` defines these words, and the methods of a check that are called here."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from opjury.checks.protocol import Candidate, Defect, Dropped, Explanation, Observation
from opjury.generate.arguments import tensors_of
from opjury.store.findings import DEFECTS, Extent, Finding, Unconfirmed
from opjury.store.triaged import Published, Triaged
from opjury.triage.deduplicate import deduplicate
from opjury.triage.scripts import fails_as_expected, script

_LOG = logging.getLogger(__name__)

_NO_SCRIPT = Dropped("no script shows it", is_unconfirmed=True)
_MAX_UNCONFIRMED_CHARACTERS = 20_000


def _failing_script(seen: Observation, explanation: Explanation, body: list[str]) -> tuple[str, bool] | None:
    """Find a script that fails in a fresh process. Return it, and whether it has to try many times."""
    library, failure = seen.check.library, seen.failure
    heading = f"{explanation.title} ({library.name} {library.version}). {explanation.why}"
    # Try the script in the observation's own form, and then, unless it hangs, in the form that tries many times.
    for is_flaky in dict.fromkeys((seen.is_flaky, failure.verdict != "hang")):
        source = script(seen, heading, body, is_flaky)
        (outcome,) = seen.check.worker.run([source], fresh=True, seconds=seen.check.script_seconds())
        if fails_as_expected(failure.verdict, failure.symptom, outcome):
            return source, is_flaky
    _LOG.warning("no script shows this: %s\n%s", explanation.title, source)
    return None


def _extent(defect: Defect[Any]) -> dict[str, Extent]:
    """Sum up, by operation, the APIs, dtypes and elements that a defect affects."""
    found: dict[str, Extent] = defaultdict(Extent)
    for each in defect.members:
        if each.extent:
            found[each.check.operation] |= each.extent
    return found


def _finding(seen: Observation, defect: Defect[Any], explanation: Explanation, is_flaky: bool) -> Finding:
    check, failure, identity = seen.check, seen.failure, defect.identity
    fields = {
        "id": identity.id,
        "title": explanation.title,
        "why": explanation.why,
        "verdict": explanation.verdict or failure.verdict,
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
        "flaky": is_flaky,
        "occurrences": sum(each.count for each in defect.members),
        "extent": _extent(defect) if failure.verdict in DEFECTS else {},
    }
    return Finding.model_validate(fields | check.fields(seen, defect))


def _publish(defect: Defect[Any]) -> Published | None:
    """Make a finding from the first of a defect's examples whose script fails. Return None if none does."""
    _LOG.info("publishing %s", " ".join(defect.identity))
    for seen in defect.ranked[0].check.examples(defect):
        check, explanation = seen.check, seen.check.explain(seen, defect.identity)
        if defect.identity.kind == "device" and seen.failure.verdict in DEFECTS:
            explanation = explanation.adding("It is on CUDA; on the CPU the same build is right.")
        _LOG.info("%s. %s", explanation.title, explanation.why)
        body = check.assertions(seen)
        if scripted := _failing_script(seen, explanation, body) if body else (None, seen.is_flaky):
            source, is_flaky = scripted  # a finding that blames no library has no body, and so needs no script
            finding = _finding(seen, defect, explanation, is_flaky)
            return Published(finding, source, check.tensors(seen), check.notes(seen, defect))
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
        elif defect.ranked[0].failure.verdict == "hang":
            dropped.append((defect.members[0], Dropped("slow, but returns")))
        else:
            dropped += [(each, _NO_SCRIPT) for each in defect.members if each.count]
    _mark_unsafe([each.finding for each in published])
    return Triaged(published, Counter(why.reason for _, why in dropped), _unconfirmed(dropped))
