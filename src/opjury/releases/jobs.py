"""The jobs of `verify` and `recheck`, which run findings' scripts cold: each in a new interpreter."""

import functools
import tempfile
from pathlib import Path
from typing import Any

from opjury.campaign.gathering.branch import library_entry
from opjury.campaign.jobs.job import Job
from opjury.config import Limits
from opjury.errors import OpjuryError
from opjury.matching.discovery import Discovery
from opjury.releases.replaying import Replayer
from opjury.releases.verifying import for_device, run_script_of
from opjury.runtime.client import Worker
from opjury.runtime.environments import Environment
from opjury.store.findings import Finding, read_findings
from opjury.store.folder import Results, build_of, read_lines, write_lines
from opjury.triage.scripts import fails_as_expected, may_pass_by_luck


def _check(finding: Finding, script: Path, environment: Environment, limits: Limits) -> dict[str, Any]:
    outcome = run_script_of(finding, script, environment, limits)
    shown = fails_as_expected(finding.symptom, outcome)
    line = {
        "id": finding.id,
        "reproduced": shown,
        "flaky": finding.flaky or (outcome.status == "ok" and may_pass_by_luck(finding)),
        "status": outcome.status,
        "detail": outcome.detail,
    }
    print(line, flush=True)
    return line


def _scripts(job: Job) -> list[tuple[Finding, Path]]:
    listing = job.files("findings")[0]
    findings = read_findings(listing)
    return [(each, listing.parent / each.repro) for each in findings if each.repro and each.library in job.libraries]


def _discovered(results: Results, library: str) -> Environment | None:
    """Find the environment that a library was tested in, which for a container only the work folder describes."""
    file = results.folder / "work" / "libraries" / library / "discovery.json"
    if not file.is_file():
        return None
    found = Discovery.model_validate_json(file.read_bytes())
    discovered, tested = library_entry(found), results.summary["libraries"][library]
    is_same = build_of(discovered) == build_of(tested) and discovered["image"] == tested.get("image")
    return found.environment if is_same else None


def _read(inputs: list[Path]) -> list[dict[str, Any]]:
    return sorted((line for path in inputs for line in read_lines(path)), key=lambda line: line["id"])


def verify(job: Job) -> None:
    """Run a share of the scripts cold, on the builds that the results are of. The job succeeds whatever they do;
    `conclude` gives the verdict."""
    results = Results(job.output.parents[1])
    replayer, lines = Replayer(results, Path(job.options["cache"])), []
    tested = functools.cache(lambda library: _discovered(results, library) or replayer.tested_build(library))
    for finding in job.part.of(each for each in results.findings if each.repro):
        lines.append(_check(finding, results.path_of(finding.repro or ""), tested(finding.library), replayer.limits))
    write_lines(job.output, lines)


def conclude(job: Job) -> None:
    """Join the results of `verify`, and fail if a script that is not flaky did not show its finding."""
    checks = _read(job.inputs)
    missed = [each for each in checks if not each["reproduced"]]
    print(f"{len(checks) - len(missed)} of {len(checks)} scripts show their finding when run cold.")
    if firm := [f"{each['id']}: {each['status']} {each['detail']}" for each in missed if not each["flaky"]]:
        raise OpjuryError("\n".join(["These do not, and are not marked flaky:", *firm]))
    write_lines(job.output, checks)


def recheck(job: Job) -> None:
    """Run one library's scripts from an earlier run, on this run's device."""
    library = job.libraries[job.library]
    environment, lines = library.environment, []
    with Worker(environment, job.settings.limits) as worker:
        worker.run(["pass"])  # without a GPU this stops the job, where every script would merely fail
    for finding, script in job.part.of(_scripts(job)):
        with tempfile.TemporaryDirectory(prefix="opjury-") as folder:
            moved = Path(folder) / "script.py"
            moved.write_text(for_device(script.read_text(encoding="utf-8-sig"), library), encoding="utf-8")
            where = {"library": library.name, "version": library.version, "device": environment.device}
            lines.append({"format": 1, **_check(finding, moved, environment, job.settings.limits), **where})
    write_lines(job.output, lines)


def recount(job: Job) -> None:
    """Join the results of `recheck`, and print how many findings still show."""
    checks = _read(job.inputs)
    print(f"{sum(each['reproduced'] for each in checks)} of {len(checks)} earlier findings show here too: {job.output}")
    write_lines(job.output, checks)
