"""The jobs of crash fuzzing, which changes valid calls (seeds) into hostile ones (mutants), and triages the crashes.

They run in the order `harvest`, `mutate`, `confirm`, `replay`. `compare_devices` needs only `harvest`. The input files
of each are set in `workflow/rules/files.smk`. A kernel is the native routine that several callables (wrappers) share.

`output.reuse(name, sources)` takes a result from an earlier run. So `sources` must hold all that the result depends on
besides code, settings and libraries. That includes `seeds.unchecked`, which matches the constructors whose arguments
are not mutated.
"""

import logging
import shutil
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path
from typing import Any

from opjury.campaign.jobs.job import Job
from opjury.campaign.parts import linked
from opjury.catalog import select
from opjury.checks.mutants.check import Callables, with_imports
from opjury.checks.mutants.crash import CrashCheck, keys_of
from opjury.checks.mutants.device import DeviceCheck
from opjury.checks.protocol import Context
from opjury.config.loading import script_files
from opjury.generate.crashes.counterparts import Counterparts, PortableInput, operation_of, replay_mutants
from opjury.generate.crashes.fuzzing import Fuzzer
from opjury.generate.crashes.harvesting import catalog_calls, gather_seeds
from opjury.generate.crashes.seeds import CrashingCall, Harvest, dump_crashing_calls, load_crashing_calls
from opjury.oracles.crash_signatures import HANG
from opjury.runtime.environments import Environment
from opjury.store.archive import digest_of, read_documents, replacing
from opjury.store.triaged import Triaged
from opjury.triage.merging import distinct_crashes
from opjury.triage.publish import triage

_LOG = logging.getLogger(__name__)
_COST_OF_A_HANG = 100  # times an ordinary crash's, for sharing out the work: its script runs to the time limit


def _seeds(job: Job) -> Harvest:
    return Harvest.load(job.files("seeds")[0])


def _names_digest(seeds: Harvest) -> str:
    """Hash what triage reads besides the crashes: the callables without their seeds, and their operations' names."""
    return digest_of([(each._replace(seeds=(), sources=()), operation_of(each.name)) for each in seeds.targets])


def stored_seeds(job: Job) -> Path:
    """Return the seeds' path in the shared cache. Its name hashes everything that decides them, which includes
    `settings.given`, the settings that this stage depends on."""
    library, settings = job.libraries[job.library], job.settings
    scripts = [file for path in settings.crashes.scripts.get(job.library, ()) for file in script_files(path)]
    # Of an operation's record in the catalog, only the names and the canonical (plain, valid) calls affect seeds.
    names = [(each.name, each.aliases) for each in select(settings.only_operations)]
    catalog = [names, *catalog_calls(library, settings.only_operations)]
    files = (path.read_bytes() for path in (library.environment.adapter, *scripts))
    key = digest_of(job.code, library.environment.model_dump_json(), settings.given, *catalog, *files)
    return Path(job.options["cache"]) / "seeds" / f"{library.name}-{library.version}-{key}.h5"


def _copy(source: Path, destination: Path) -> None:
    with replacing(destination) as partial:
        shutil.copyfile(source, partial)


def harvest(job: Job) -> None:
    """Collect one library's seeds, or copy them from the cache that all runs share."""
    library, settings, stored = job.libraries[job.library], job.settings, stored_seeds(job)
    if stored.exists():
        _LOG.info("taken from %s", stored)
        _copy(stored, job.output)
        return
    folders = [path if path.is_dir() else path.parent for path in settings.crashes.scripts.get(job.library, ())]
    # A valid call is valid on any device, so this needs no GPU.
    with job.runner(lambda each: each.on_cpu().for_crash_fuzzing().reading(folders)) as runner:
        seeds = gather_seeds(library, runner.pool[job.library], settings.crashes, settings.only_operations)
        seeds.save(job.output, job.seconds())
    if library.environment.settings.python is None:  # a user's own build can change under the same version
        _copy(job.output, stored)


def mutate(job: Job) -> None:
    """Run this job's blocks of mutants, each in a new process. Store the counts of outcomes and the calls that died."""
    seeds = _seeds(job)
    with job.runner(Environment.for_crash_fuzzing) as runner, job.cached_output() as output:
        fuzzer = Fuzzer(seeds, runner.pool, job.library, job.settings.crashes, job.settings.seed)
        for number, block in enumerate(job.part.of(fuzzer.blocks(), lambda block: block.mutants)):
            if not output.reuse(str(number), (block, seeds.unchecked)):
                counts, crashes = fuzzer.run(block)
                output.put(str(number), {"counts": counts, "crashes": dump_crashing_calls(crashes)})


def _triage(
    context: Context, callables: Callables, crashes: Iterable[CrashingCall], reported: Collection[str] = ()
) -> dict[str, Any]:
    """Triage crashes into a document to store. `reported` are the `keys_of` crashes that are findings already."""
    return triage(CrashCheck(context, callables, each, reported).as_candidate() for each in crashes).dump()


def confirm(job: Job) -> None:
    """Reproduce, shrink and publish the crashes of one library's seeds and mutants."""
    seeds = _seeds(job)
    callables, names = Callables(job.library, seeds.targets), _names_digest(seeds)
    crashes = list(seeds.crashing_calls)  # those that died while seeds were sought
    blocks = read_documents(job.files("mutants"))
    fuzzed = (each for _, block in blocks for each in load_crashing_calls(block["crashes"]))
    crashes += sorted(fuzzed, key=lambda each: each.call.api)  # so that the split into jobs changes no order
    # Crashes that share a key (a native place or a kernel) are `alike`. They may be one defect, so one job takes them.
    own = job.part.of(
        linked(crashes, keys_of), lambda alike: _COST_OF_A_HANG if alike[0].signature.symptom == HANG else 1
    )
    with job.runner(Environment.for_crash_fuzzing) as runner, job.cached_output() as output:
        context = cache(lambda: with_imports(runner.context, job.library, (each.call for each in crashes)))
        for number, alike in enumerate(own):
            if not output.reuse(str(number), (names, alike)):
                output.put(str(number), _triage(context(), callables, alike))


def replay(job: Job) -> None:
    """Try another library's crashing inputs on their counterparts: this library's APIs for the same operation.

    The workflow passes the crashes of just this library and one other, so upgrading a third does not rerun the job.
    """
    published, seeds = distinct_crashes(Triaged.read(job.files("crashes")).published), _seeds(job)
    sources = [
        (each.finding, PortableInput.load(each.notes["input"]))
        for each in published
        if each.finding.library != job.library
    ]
    reported = {key for each in published if each.finding.library == job.library for key in each.notes["keys"]}
    counterparts = Counterparts(seeds.targets)
    calls = [each for finding, source in sources for each in counterparts.mutants_for(finding, source)]
    with job.runner(Environment.for_crash_fuzzing) as runner, job.cached_output() as output:
        if calls and not output.reuse("replayed", (_names_digest(seeds), calls, sorted(reported))):
            answers, crashes = replay_mutants(calls, runner.pool[job.library], job.settings.crashes.seconds)
            context = with_imports(runner.context, job.library, (each.call for each in crashes))
            triaged = _triage(context, Callables(job.library, seeds.targets), crashes, reported)
            output.put("replayed", triaged | {"counterparts": answers})


def compare_devices(job: Job) -> None:
    """Run each kernel's seeds and mutants on both CPU and GPU, and triage the differences into findings."""
    seeds = _seeds(job)
    callables, calls = Callables(job.library, seeds.targets), [seed for each in seeds.targets for seed in each.seeds]
    with job.runner(Environment.for_crash_fuzzing) as runner, job.cached_output() as output:
        context = cache(lambda: with_imports(runner.context, job.library, calls))
        for kernel, wrappers in job.part.of(sorted(callables.by_kernel.items()), lambda pair: len(pair[1])):
            if not output.reuse(f"kernel {kernel}", (wrappers, seeds.unchecked, operation_of(wrappers[0].name))):
                seeded = [each for each in wrappers if each.seeds]
                found = DeviceCheck.screen(context(), callables, seeded, seeds.unchecked)
                output.put(f"kernel {kernel}", triage(found).dump())
