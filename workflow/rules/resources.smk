# Turns a stage of campaign/stages.py into the parts of its rule. docs/running.md has the measurements behind the resources.

WORKER_MEGABYTES = 2000
INSTALL_SECONDS = 30  # for one library, from a near index


def with_underlying(library):
    return [name for name in LIBRARIES if name in (library, SETTINGS.libraries[library].built_on)]


def workers_of(stage, wildcards):
    """List the libraries whose fork servers a job holds."""
    return {
        "none": lambda: [],
        "own": lambda: [wildcards.library],
        "underlying": lambda: with_underlying(wildcards.library),
        "shard": lambda: libraries_of_shard(wildcards.shard),
        "all": lambda: LIBRARIES,
        "all twice": lambda: LIBRARIES * 2,
        "any": lambda: (ON_CUDA or LIBRARIES)[:1],
    }[stage.workers]()


def seconds_of(name, wildcards):
    """Estimate one job. A shard has two, which share its part of the work."""
    if name == "environment":
        return 0 if is_built(Environment.model_validate_json(environment_plan(wildcards.library))) else INSTALL_SECONDS
    if not STAGES[name].work:
        return 0
    key = StageKey(STAGES[name].work.format(**wildcards), wildcards.get("library") or "")
    if shard := wildcards.get("shard"):
        share = len(groups_of_shard(shard)) / ESTIMATES[key].pieces / 2
        return SPLIT.job_seconds(ESTIMATES[key]._replace(seconds=ESTIMATES[key].seconds * share), 1)
    return SPLIT.job_seconds(work_of(key), int(wildcards.get("parts") or SPLIT.counts[key]))


def groups_of_shard(shard):
    path = Path(expand(MANIFEST, shard=shard)[0])
    return Manifest.model_validate_json(path.read_bytes()).groups if path.exists() else []


def needs(name):
    """Say what a job asks a cluster for. Each retry gets three times the time, and half as much memory again."""
    stage = STAGES[name]

    def seconds(wildcards):
        return seconds_of(name, wildcards)

    def minutes(wildcards, attempt):
        """Return a time limit far above the estimate, which knows neither the machine nor the number of hangs."""
        return (15 + math.ceil(10 * seconds(wildcards) / 60)) * 3 ** (attempt - 1)

    def megabytes(wildcards, attempt):
        own = stage.megabytes or SETTINGS.limits.memory_bytes >> 20
        return int((own + WORKER_MEGABYTES * len(workers_of(stage, wildcards))) * 1.5 ** (attempt - 1))

    def gpus(wildcards):
        if name == "run_scripts" and only_verifies():
            return int(any(each["device"] == "cuda" for each in Results(RESULTS).summary["libraries"].values()))
        return int(stage.fuzzes and any(each in ON_CUDA for each in workers_of(stage, wildcards)))

    return (
        {"seconds": seconds, "runtime": minutes, "mem_mb": megabytes, "gpu": gpus}
        if stage.work
        else {"seconds": seconds}
    )


def priority_of(name):
    """Return a stage's priority. A library that compiles takes longest, so its jobs must not be the last to start."""
    if STAGES[name].priority is None:
        return lambda wildcards: 1 if SETTINGS.libraries[wildcards.library].max_signatures else 0.5
    return STAGES[name].priority


def job_of(name):
    return lambda wildcards: job_for(name, SETTINGS, dict(wildcards.items()), **FILES[name].options(wildcards))


def wildcards_of(name):
    return [
        each for each in ("library", "source", "shard", "check", "parts") if "{%s}" % each in str(FILES[name].output)
    ]


def log_of(name):
    """Name a job's log, as in `sweep/jax-2-of-8.log`."""
    words = ["{part}-of-{parts}" if each == "parts" else "{%s}" % each for each in wildcards_of(name)]
    return LOGS / name / ("%s.log" % "-".join(words)) if words else LOGS / f"{name}.log"


def message_of(name):
    message, wildcards = STAGES[name].message.replace("{", "{wildcards."), wildcards_of(name)
    if "parts" in wildcards:
        message += ", part {wildcards.part} of {wildcards.parts}"
    return "%s (about {resources.seconds} s)" % message if STAGES[name].work else message


def first_output(wildcards, output):
    """Return the one output that a job is told. It writes any others beside that one."""
    return output[0]
