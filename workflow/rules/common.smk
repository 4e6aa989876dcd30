# The settings, paths and helpers that all rules share. A branch is one target's share of the results.
import atexit
import math
import shlex
import shutil
import sys
from contextlib import ExitStack
from functools import cache
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

from snakemake.settings.types import DeploymentMethod

from opjury.campaign.costs import StageKey, estimate, of_scripts
from opjury.campaign.digests import code_digest, content_digest
from opjury.campaign.directory import with_plain_operations
from opjury.campaign.earlier import keep_earlier
from opjury.campaign.forking import sharing_imports
from opjury.campaign.gathering.branch import BRANCHES, EVALUATE, LISTS
from opjury.campaign.hiding import hide_from_snakemake
from opjury.campaign.installation import require_numpy_2
from opjury.campaign.jobs import start
from opjury.campaign.jobs.job import CACHE
from opjury.campaign.paths import without_braces
from opjury.campaign.provenance import TARGETS, Provenance, Sources, note_refusal
from opjury.campaign.recovery import Owner, full_disks
from opjury.campaign.split import Split, part_file
from opjury.campaign.stages import STAGES, job_for, settings_of_target
from opjury.campaign.timed.agenda import TIMED, TimedFolder
from opjury.catalog import select
from opjury.catalog.digests import catalog_digest
from opjury.catalog.stateful import select_stateful
from opjury.checks.registry import library_checks
from opjury.config import load_settings
from opjury.config.loading import PACKAGE, script_files
from opjury.errors import OpjuryError
from opjury.matching.groups import Manifest, libraries_of_shard
from opjury.releases.known import read_known
from opjury.report.pages import closing_message
from opjury.runtime.building import is_built
from opjury.runtime.environments import Environment, environment_for
from opjury.runtime.sandbox import containment_gap
from opjury.store.cache import prune
from opjury.store.folder import COMPLETE, Results

ROOT = Path(workflow.current_basedir.get_path_or_uri(secret_free=True)).parents[1]


@cache  # a user's own build is read to fingerprint it
def environment_plan(library):
    return environment_for(library, SETTINGS, ROOT / "containers").model_dump_json()


hide_from_snakemake(workflow, logger)

try:
    require_numpy_2()
    SETTINGS = with_plain_operations(load_settings(ROOT / "config", config))
    ESTIMATES = estimate(SETTINGS)
    if workflow.is_main_process:  # so that a bad file or interpreter stops the run before any job
        if SETTINGS.known_file:
            read_known(SETTINGS.known_file)
        for name in SETTINGS.selected:
            environment_plan(name)
except (OpjuryError, OSError) as error:
    if workflow.is_main_process and not workflow.output_settings.dryrun:
        # Snakemake gives the targets only after it has read this file.
        note_refusal(config, [word for word in sys.argv if word in TARGETS])
    sys.exit(f"Error: {error}")

LIBRARIES = list(SETTINGS.selected)
BRANCHES_WITH_WORK = [
    name for name in BRANCHES if (select_stateful if name == "stateful" else select)(SETTINGS.only_operations)
]
ON_CUDA = [name for name in LIBRARIES if SETTINGS.device == "cuda" and SETTINGS.libraries[name].cuda]
CHECKS = library_checks(SETTINGS.modes)
JUDGES_VALUES = "value" in SETTINGS.modes
RESULTS = without_braces(SETTINGS.results)
WORK = RESULTS / "work"
LOGS = RESULTS / "logs"
ENVIRONMENT = WORK / "libraries" / "{library}" / "environment.json"
MATCHING = WORK / "matching.json"
LINES = WORK / "libraries" / "{library}" / "lines.h5"
DISCOVERY = WORK / "libraries" / "{library}" / "discovery.json"
DEFINITIONS = WORK / "libraries" / "{library}" / "definitions.json"
MANIFEST = WORK / "manifests" / "{shard}" / "manifest.json"
COMPARE = WORK / "shards" / "{shard}" / "compare.h5"
SEARCH = WORK / "shards" / "{shard}" / "search.h5"
SEEDS = WORK / "libraries" / "{library}" / "seeds.h5"
REPLAY = WORK / "libraries" / "{library}" / "replay-{source}.h5"
BRANCH = WORK / "branches" / "{branch}.h5"
TIMED_FOLDER = TimedFolder(WORK)
TIMED_BRANCH = TIMED_FOLDER.branches / f"{TIMED}.h5"

CONDA = str(ROOT / "workflow" / "envs" / "opjury.yaml").replace("{", "{{").replace("}", "}}")
IN_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
PYTHON = f"PYTHONPATH={shlex.quote(str(PACKAGE.parent))} python" if IN_CONDA else shlex.quote(sys.executable)
# Rules run `stage JOB OUTPUT INPUT...`. A job has one core, and BLAS would start a thread for each of the machine's.
# Without bytecode, every job would compile the package again.
START = f"{PYTHON} -I -S {shlex.quote(start.__file__)}"
STAGE = f'stage() {{ OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= {START} "$@"; }}'
shell.prefix("set -euo pipefail; {STAGE}; ")


wildcard_constraints:
    library="[a-z0-9_]+",
    source="[a-z0-9_]+",
    shard=r"[a-z0-9_+]+-\d+",
    check="[a-z0-9_]+",
    part=r"\d+",
    parts=r"\d+",


def share_servers_until_exit():
    stack = ExitStack()
    stack.enter_context(sharing_imports(fork_jobs=not IN_CONDA))
    atexit.register(stack.close)


def targets():
    """Return the command line's targets, which are known only once the rules have been read."""
    return set(workflow.dag_settings.targets)


def wanted_branches():
    """List the branches that the command line asks for. All end in the same files, so Snakemake cannot tell."""
    for name in sorted(targets() & {*BRANCHES, EVALUATE}):
        if ("differential" if name == EVALUATE else name) not in BRANCHES_WITH_WORK:
            sys.exit(f"Error: `only_operations` names nothing that the target `{name}` tests.")
    if SETTINGS.minutes and EVALUATE in targets():
        sys.exit("Error: The experiments have fixed budgets, so `evaluate` does not take `minutes`.")
    named = [name for name in BRANCHES_WITH_WORK if {name, "all"} & targets()]
    return [*named, EVALUATE] if EVALUATE in targets() else named or BRANCHES_WITH_WORK


def branch_files(*names):
    """List the files that some targets end in. In a timed run, one job gathers all targets."""
    return [TIMED_BRANCH] if SETTINGS.minutes else expand(BRANCH, branch=names)


def earlier_findings(wildcards):
    """Return the findings for `recheck`. In this run's own folder, Snakemake would make them anew."""
    earlier = SETTINGS.earlier
    if earlier is None or earlier.resolve() == RESULTS.resolve():
        sys.exit("Error: `recheck` needs `earlier`, the folder of an earlier run, and another folder as `results`.")
    if not (earlier / "findings.jsonl").is_file():
        sys.exit(f"Error: Config key 'earlier': there is no findings.jsonl in {earlier}.")
    return without_braces(earlier) / "findings.jsonl"
