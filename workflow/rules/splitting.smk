# How many jobs share each stage. docs/scale.md explains it.
ON_CLUSTER = workflow.resource_settings.nodes is not None
CORES = workflow.resource_settings.nodes or workflow.resource_settings.cores or 1
SPLIT = Split(WORK, ESTIMATES, CORES, ON_CLUSTER, is_job=not workflow.is_main_process)
SHARD_SIZE = math.ceil(ESTIMATES[StageKey("shards")].pieces / SPLIT.counts[StageKey("shards")])

if workflow.is_main_process and workflow.output_settings.dryrun:  # which lists no job after the checkpoint
    logger.info(f"The longest job of a campaign is estimated at {SPLIT.longest_seconds} s.")


def part(stage, library="{library}"):
    """Return the output pattern of a stage that several jobs share."""
    return part_file(WORK, StageKey(stage, library))


def parts(stage, libraries=("",)):
    return [path for library in libraries for path in SPLIT.files(StageKey(stage, library))]


def own_parts(stage):
    return lambda wildcards: parts(stage, [wildcards.library])


@cache
def work_of(key):
    """Return a stage's estimate. `verify` alone runs the scripts that are there, whatever the config would find."""
    if key.stage == "verification" and only_verifies():
        return of_scripts(sum(bool(each.repro) for each in Results(RESULTS).findings))
    return ESTIMATES[key]


def verifications(wildcards):
    key = StageKey("verification")
    return SPLIT.files(key, SPLIT.count_for(work_of(key)) if only_verifies() else None)
