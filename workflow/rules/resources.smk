# Minutes and megabytes on a cluster, from the largest job of `preset=full`. docs/running.md has the measurements.
# `workers` says whose fork servers a job holds, and `fuzzes` whether they compute on the run's device.
class Need(NamedTuple):
    minutes: int
    megabytes: int
    workers: Callable = lambda wildcards: []
    fuzzes: bool = False


def own_library(wildcards):
    return [wildcards.library]


def shard_libraries(wildcards):
    return libraries_of_shard(wildcards.shard)


def blamed_libraries(wildcards):
    blamed = wildcards.get("blamed") or wildcards.library
    return LIBRARIES if blamed == NOBODY else with_underlying(blamed)


WORKER_MEGABYTES = 2000
# A mutant may fill all the memory that a call is allowed.
MUTANT_MEGABYTES = SETTINGS.limits.memory_bytes >> 20
# With a budget in seconds, one shard may hold the whole catalog's groups.
TIMED_SEARCH_MINUTES = (
    len(select(SETTINGS.only_operations)) * (SETTINGS.search.seconds or 0) / 60 / SETTINGS.search.parts
)
# A group takes up to 50 ms an input, over all the settings.
EXPERIMENT_MINUTES = (
    len(select(SETTINGS.only_operations)) * SETTINGS.evaluation.cases * SETTINGS.evaluation.seeds * 0.05 / 60
) / SETTINGS.evaluation.parts
NEEDS = {
    "discover": Need(10, 500, own_library),
    "record": Need(15, 500, own_library),
    "validate": Need(10, 1000),
    "groups": Need(10, 1000),
    "sweep": Need(45, 1000, own_library, True),
    "compare": Need(15, 1500),
    "search": Need(20 + int(1.5 * TIMED_SEARCH_MINUTES), 1000, shard_libraries, True),
    "triage": Need(30, 1500, blamed_libraries, True),
    "exercise": Need(70, 1000, own_library, True),
    "triage_mode": Need(35, 1000, blamed_libraries, True),
    "answer": Need(20, 1500, lambda wildcards: LIBRARIES),
    "gather": Need(10, 1500),
    "harvest": Need(30, MUTANT_MEGABYTES, own_library),
    "mutate": Need(30, MUTANT_MEGABYTES, own_library, True),
    "confirm": Need(20, MUTANT_MEGABYTES, own_library, True),
    "replay": Need(10, MUTANT_MEGABYTES, own_library, True),
    "compare_devices": Need(60, MUTANT_MEGABYTES, own_library, True),
    "gather_crashes": Need(10, 1000),
    "experiment": Need(30 + int(3 * EXPERIMENT_MINUTES), 1500, lambda wildcards: LIBRARIES * 2, True),
    "count_lines": Need(15, 500, own_library),
    "run_scripts": Need(30, MUTANT_MEGABYTES, lambda wildcards: (ON_CUDA or LIBRARIES)[:1], True),
    "rerun_scripts": Need(60, MUTANT_MEGABYTES, own_library, True),
}


def needs(rule):
    """Each retry gets twice the time, and half as much memory again."""
    need = NEEDS[rule]

    def megabytes(wildcards, attempt):
        return int((need.megabytes + WORKER_MEGABYTES * len(need.workers(wildcards))) * 1.5 ** (attempt - 1))

    def gpus(wildcards):
        return int(need.fuzzes and any(name in ON_CUDA for name in need.workers(wildcards)))

    return {"mem_mb": megabytes, "runtime": lambda wildcards, attempt: need.minutes << (attempt - 1), "gpu": gpus}
