"""The jobs that build the libraries' environments, and find out which APIs implement which operation."""

import shutil

from pydantic import TypeAdapter

from opjury.campaign.jobs.job import Job
from opjury.catalog import named, select
from opjury.catalog.digests import record_digest
from opjury.catalog.generic import is_generic
from opjury.errors import OpjuryError
from opjury.matching.candidates import candidates, generic_candidates
from opjury.matching.discovery import discover
from opjury.matching.groups import match, shards
from opjury.matching.recording import reading_records
from opjury.matching.validation import Validation
from opjury.runtime.building import ensure_built
from opjury.runtime.client import Worker
from opjury.runtime.environments import Environment
from opjury.runtime.installing import resolved
from opjury.store.archive import write_text
from opjury.store.coverage import Definitions

_VALIDATIONS = TypeAdapter(list[Validation])
_MAX_REASONS = 20  # listed in the error when no API works


def build(job: Job) -> None:
    """Build one library's environment, and write its description."""
    planned = resolved(Environment.model_validate_json(job.options["plan"]))
    write_text(job.output, planned.model_copy(update={"image_digest": ensure_built(planned)}).model_dump_json())


def discover_apis(job: Job) -> None:
    """List the APIs of one library, and beside them the digests of its Python definitions."""
    built = Environment.model_validate_json(job.inputs[0].read_bytes())
    with Worker(built.on_cpu(), job.settings.limits) as worker:
        write_text(job.output, discover(worker, built.device).model_dump_json())
        digests = Definitions(library=built.name, digests=worker.ask("digests_of", built.module))
        write_text(job.output.with_name("definitions.json"), digests.model_dump_json())


def record_apis(job: Job) -> None:
    """Run the APIs that may implement each operation on its canonical (plain, valid) inputs, and store the outcomes."""
    apis, only = job.libraries[job.library].apis, job.settings.only_operations
    batches = [{operation: found} for operation, found in candidates(apis, select(only)).items()]
    # Functions that the catalog lacks may change the library's state, so they run after all others and in one job.
    batches.append({} if only else generic_candidates(apis, select(only)))
    # Which APIs match does not depend on the device, so this needs no GPU.
    with job.runner(Environment.on_cpu) as runner, job.cached_output() as output:
        for batch in job.part.of(batches, lambda each: sum(map(len, each.values()))):
            for operation, found in batch.items():
                if found and not output.reuse(operation.name, (record_digest(operation), [api.name for api in found])):
                    output.put(operation.name, runner.record(operation, found))


def validate_apis(job: Job) -> None:
    """Decide from the outcomes that `record_apis` stored which APIs really implement each operation."""
    with job.runner() as runner, reading_records(job.files("record")) as records:
        operations = [*select(job.settings.only_operations), *map(named, filter(is_generic, records))]
        validations = [runner.validate(each, records[each.name]) for each in job.part.of(operations)]
    write_text(job.output, _VALIDATIONS.dump_json(validations).decode())


def form_groups(job: Job) -> None:
    """Form each operation's group of APIs, and write a manifest for each shard: the groups that one job takes."""
    validations = [each for path in job.files("validation") for each in _VALIDATIONS.validate_json(path.read_bytes())]
    validations.sort(key=lambda each: each.operation)
    matching = match(job.libraries, validations, not job.settings.only_operations)
    folder = job.output.parent / "manifests"
    if not matching.groups:
        reasons = [f"{name}: {why}" for each in validations for name, why in each.excluded.items()][:_MAX_REASONS]
        raise OpjuryError("\n".join(["The chosen libraries have no working API for the chosen operations.", *reasons]))
    shutil.rmtree(folder, ignore_errors=True)
    for name, manifest in shards(matching.groups, job.options["shard_size"]).items():
        write_text(folder / name / "manifest.json", manifest.model_dump_json())
    write_text(job.output, matching.model_dump_json())
