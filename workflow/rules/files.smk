# The files that each stage reads and writes. campaign/stages.py says all else about it.
# A shard is a batch of groups (the APIs of one operation) that have the same libraries.


class Files(NamedTuple):
    """A stage's files. `inputs` are paths or functions of the wildcards; `options` gives what else it depends on."""

    inputs: list
    output: object
    options: object = lambda wildcards: {}


def shards_with(library=None):
    names = sorted(path.name for path in Path(checkpoints.groups.get().output[1]).glob("*-*"))
    return [name for name in names if library is None or library in libraries_of_shard(name)]


def shard_inputs(wildcards):
    checkpoints.groups.get()
    return expand([MANIFEST], shard=wildcards.shard) + expand(DISCOVERY, library=libraries_of_shard(wildcards.shard))


def compared(library=None):
    return expand([MANIFEST, COMPARE, SEARCH], shard=shards_with(library))


def triage_inputs(wildcards):
    libraries = with_underlying(wildcards.library)
    found = compared(wildcards.library) if wildcards.check == "value" else parts(f"screen-{wildcards.check}", libraries)
    return expand(DISCOVERY, library=libraries) + found


def screened(wildcards):
    files = [path for check in CHECKS for path in parts(f"screen-{check}", LIBRARIES)]
    return files + (expand([COMPARE, SEARCH], shard=shards_with()) if JUDGES_VALUES else [])


# A user's files are no inputs, since Snakemake would take a brace in their paths for a wildcard.
def own_adapter(wildcards):
    return {"adapter": content_digest([SETTINGS.libraries[wildcards.library].adapter])}


def own_scripts(wildcards):
    paths = SETTINGS.crashes_of(wildcards.library).scripts[wildcards.library]
    return {"cache": SETTINGS.cache, "scripts": content_digest(file for path in paths for file in script_files(path))}


def timed_options(wildcards):
    """A timed run's jobs do the work of every stage, so they get all the settings."""
    code = [code_digest(STAGES["spend"].function), catalog_digest()]
    return {"config": SETTINGS.model_dump(mode="json"), "code": code}


DISCOVERIES = expand(DISCOVERY, library=LIBRARIES)
TRIAGED = [path for check in CHECKS for path in parts(f"triage-{check}", LIBRARIES)]
TRIAGED += parts("triage-value", LIBRARIES) + parts("triage-agreement") if JUDGES_VALUES else []
# Only jobs after the checkpoint read the sweeps. `gather` names them too, so that they need not wait for it.
SWEEPS = parts("sweep", LIBRARIES if JUDGES_VALUES else [])
SELF_CHECKS = parts("self-check", LIBRARIES if SETTINGS.self_checks else [])
REPLAYS = [path for one, other in permutations(LIBRARIES, 2) for path in expand(REPLAY, library=one, source=other)]
# `aggregate` also writes repro/ and drafts/. They are no outputs, since Snakemake would delete the user's files there.
SUMMARY = report(RESULTS / "summary.json", caption="../report/summary.rst", category="Campaign")
RESULT_FILES = [SUMMARY, RESULTS / "campaign.h5", *expand(RESULTS / "{name}.jsonl", name=["findings", *LISTS])]
REPORT = report(RESULTS / "report" / "index.html", caption="../report/findings.rst", category="Campaign")

FILES = {
    "environment": Files([force_outdated_rules], ENVIRONMENT, lambda w: {"plan": environment_plan(w.library)}),
    "discover": Files([ENVIRONMENT], [DISCOVERY, DEFINITIONS], own_adapter),
    "record": Files([DISCOVERY], part("record")),
    "validate": Files([DISCOVERIES, parts("record", LIBRARIES)], part("validation", "")),
    "groups": Files(
        [DISCOVERIES, parts("validation")],
        [MATCHING, directory(WORK / "manifests")],
        lambda w: {"shard_size": SHARD_SIZE},
    ),
    "sweep": Files([DISCOVERY, own_parts("record")], part("sweep")),
    "compare": Files([shard_inputs, lambda w: parts("sweep", libraries_of_shard(w.shard))], COMPARE),
    "search": Files([shard_inputs, COMPARE], SEARCH),
    "screen": Files([DISCOVERY, own_parts("record")], part("screen-{check}")),
    "triage": Files([triage_inputs], part("triage-{check}")),
    "triage_agreement": Files([DISCOVERIES, lambda w: compared()], part("triage-agreement", "")),
    "self_check": Files([DISCOVERY, SEEDS, own_parts("record")], part("self-check")),
    "answer": Files([MATCHING, DISCOVERIES, TRIAGED], part("answers", "")),
    "gather": Files(
        [MATCHING, DISCOVERIES, TRIAGED, parts("answers"), screened, parts("record", LIBRARIES), SWEEPS, SELF_CHECKS],
        expand(BRANCH, branch="differential"),
    ),
    "harvest": Files([DISCOVERY], SEEDS, own_scripts),
    "mutate": Files([DISCOVERY, SEEDS], part("mutants")),
    "confirm": Files([DISCOVERY, SEEDS, own_parts("mutants")], part("crashes")),
    "replay": Files([DISCOVERY, SEEDS, lambda w: parts("crashes", [w.library, w.source])], REPLAY),
    "compare_devices": Files([DISCOVERY, SEEDS], part("devices")),
    "gather_crashes": Files(
        [
            expand([DISCOVERY, SEEDS], library=LIBRARIES),
            parts("crashes", LIBRARIES) + REPLAYS + parts("devices", ON_CUDA) + parts("mutants", LIBRARIES),
        ],
        expand(BRANCH, branch="crashes"),
    ),
    "screen_programs": Files([DISCOVERY], part("programs")),
    "triage_programs": Files([DISCOVERY, own_parts("programs")], part("shrunk-programs")),
    "gather_programs": Files(
        [DISCOVERIES, parts("programs", LIBRARIES), parts("shrunk-programs", LIBRARIES)],
        expand(BRANCH, branch="programs"),
    ),
    "test_stateful": Files([DISCOVERY], part("stateful")),
    "gather_stateful": Files([DISCOVERIES, parts("stateful", LIBRARIES)], expand(BRANCH, branch="stateful")),
    "plan": Files([DISCOVERIES], TIMED_FOLDER.agenda, timed_options),
    "spend": Files([DISCOVERIES, TIMED_FOLDER.agenda], part("spend", ""), timed_options),
    "gather_timed": Files([DISCOVERIES, parts("spend")], TIMED_BRANCH, timed_options),
    "experiment": Files([MATCHING, DISCOVERIES], part("experiments", "")),
    "count_lines": Files([DISCOVERY], LINES),
    "gather_experiments": Files(
        [
            DISCOVERIES,
            parts("experiments"),
            expand(LINES, library=LIBRARIES if SETTINGS.evaluation.traced_seeds else []),
        ],
        expand(BRANCH, branch=EVALUATE),
    ),
    "aggregate": Files(
        [lambda w: branch_files(*wanted_branches()), expand(DEFINITIONS, library=LIBRARIES)],
        RESULT_FILES,
        lambda w: {"known": SETTINGS.known_file, "content": content_digest([SETTINGS.known_file])},
    ),
    "write_report": Files([str(path) for path in RESULT_FILES], [REPORT, touch(RESULTS / COMPLETE)]),
    "run_scripts": Files([findings_to_verify], part("verification", ""), lambda w: {"cache": SETTINGS.cache}),
    "conclude": Files([verifications], RESULTS / "verification.jsonl"),
    "rerun_scripts": Files([earlier_findings, DISCOVERY], part("recheck")),
    "recount": Files([parts("recheck", LIBRARIES)], RESULTS / "recheck.jsonl"),
}
