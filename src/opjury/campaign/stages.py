"""The one table of stages: what each runs, which settings it depends on, and what it needs of a machine.

The workflow makes a rule of each. It adds only the input files, which follow from how the work is split.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from opjury.campaign.digests import code_digest
from opjury.catalog.digests import catalog_digest
from opjury.checks.registry import case_checks
from opjury.config import Crashes, Settings, StageSettings

_BUDGETS = ("sweeps", "search", "gradients", "compiled")
_SUMMARY = ("preset", "seed", "only_operations")
# A marker for `Stage.megabytes`, not a size: the stage's mutants or scripts may fill all the memory that a call gets.
CALL_LIMIT = 0


class Stage(NamedTuple):
    """One kind of job. `function` is a module of opjury and a name in it. `work` names its estimate in `costs`.

    `workers` says which libraries it starts, and `fuzzes` whether they compute on the run's device. Jobs with a higher
    `priority` start first. With a `priority` of None, a slower library's jobs get a higher one.
    """

    function: str
    message: str
    settings: tuple[str, ...] = ()
    work: str = ""
    megabytes: int = 1000
    workers: Literal["none", "own", "underlying", "shard", "all", "all twice", "any"] = "none"
    fuzzes: bool = False
    priority: float | None = 0


def _in(module: str) -> Callable[..., Stage]:
    return lambda name, *rest, **more: Stage(f"{module}:{name}", *rest, **more)


_matching, _cases = _in("campaign.jobs.matching"), _in("campaign.jobs.cases")
_mutants, _experiments = _in("campaign.jobs.mutants"), _in("campaign.jobs.experiments")
_programs = _in("campaign.jobs.programs")
_scripts, _results = _in("releases.jobs"), _in("report.jobs")

# fmt: off
STAGES = {
    # A library that does not import should stop the run before anything long has started.
    "environment": _matching("build", "Preparing the environment of {library}", priority=2),
    "discover": _matching("discover_apis", "Discovering the APIs of {library}", (), "discover", 500, "own", priority=2),
    "record": _matching("record_apis", "Running {library} on the canonical inputs",
        ("limits", "only_operations"), "record", 500, "own", priority=1.5),
    "validate": _matching("validate_apis", "Validating pairs of APIs",
        ("only_operations", "tolerance"), "validation", priority=1.5),
    "groups": _matching("form_groups", "Forming the groups", ("only_operations",), "gather", priority=1.5),

    "sweep": _cases("sweep_apis", "Running {library} on the fixed cases",
        ("limits", "seed", "sweeps"), "sweep", 1000, "own", True, None),
    "compare": _cases("compare", "Judging the fixed cases of {shard}", ("seed", "sweeps", "tolerance"), "shards", 1500),
    "search": _cases("search", "Searching the groups of {shard}",
        ("limits", "seed", "search", "sweeps", "tolerance"), "shards", 1000, "shard", True),
    "screen": _cases("screen", "Running {library} in {check} mode",
        ("limits", "seed", "tolerance"), "screen-{check}", 1000, "own", True, None),
    "triage": _cases("triage_cases", "Confirming and shrinking: {library} in {check} mode",
        ("limits", "tolerance"), "triage-{check}", 1500, "underlying", True, None),
    "triage_agreement": _cases("triage_cases", "Confirming and shrinking: disagreements",
        ("limits", "tolerance"), "triage-agreement", 1500, "all", True, 0.5),
    "self_check": Stage("campaign.jobs.self_checks:check", "Holding the callables of {library} to themselves",
        ("limits", "seed", "tolerance", "modes"), "self-check", CALL_LIMIT, "own", True, None),
    "answer": _cases("answer", "Asking every library about the findings", ("limits",), "answers", 1500, "all"),
    "gather": Stage("campaign.gathering.differential:gather", "Gathering the comparisons",
        (*_SUMMARY, "limits", "tolerance", "modes", "self_checks", *_BUDGETS), "gather", 1500),

    "harvest": _mutants("harvest", "Gathering the seeds of {library}",
        ("limits", "only_operations", "crashes"), "harvest", CALL_LIMIT, "own", priority=1.2),
    "mutate": _mutants("mutate", "Mutating the seeds of {library}",
        ("limits", "seed", "crashes"), "mutants", CALL_LIMIT, "own", True, 0.4),
    "confirm": _mutants("confirm", "Confirming and shrinking the crashes of {library}",
        ("limits",), "crashes", CALL_LIMIT, "own", True, 0.45),
    "replay": _mutants("replay", "Trying the crashes of {source} on {library}",
        ("limits", "crashes"), "replay", CALL_LIMIT, "own", True),
    "compare_devices": _mutants("compare_devices", "Comparing CPU and GPU on the seeds and mutants of {library}",
        ("limits",), "devices", CALL_LIMIT, "own", True),
    "gather_crashes": Stage("campaign.gathering.crashes:gather", "Gathering the crashes",
        (*_SUMMARY, "limits", "crashes"), "gather"),

    "screen_programs": _programs("screen", "Compiling programs with {library}",
        ("limits", "seed", "only_operations", "programs"), "programs", 1000, "own", True, 1.1),
    "triage_programs": _programs("triage_programs", "Confirming and shrinking the programs of {library}",
        ("limits", "seed", "only_operations"), "shrunk-programs", 1000, "own", True, 1.15),
    "gather_programs": Stage("campaign.gathering.programs:gather", "Gathering the programs",
        (*_SUMMARY, "limits", "programs"), "gather"),

    "test_stateful": Stage("campaign.jobs.stateful:test_records", "Testing what has state or is random in {library}",
        ("limits", "seed", "only_operations", "stateful"), "stateful", 1000, "own", True, None),
    "gather_stateful": Stage("campaign.gathering.stateful:gather", "Gathering what has state or is random",
        (*_SUMMARY, "limits", "stateful"), "gather"),

    "plan": Stage("releases.planning:plan", "Ordering the work", ("minutes",), "gather", 1500, "all"),
    "spend": Stage("campaign.timed.spending:spend", "Testing until the time is up",
        ("minutes",), "spend", CALL_LIMIT, "all", True),
    "gather_timed": Stage("campaign.gathering.timed:gather", "Gathering what was reached",
        (*_SUMMARY, "minutes"), "gather", 1500),

    "experiment": _experiments("experiment", "Repeating the paper's experiments",
        ("limits", "seed", "only_operations", "search", "evaluation"), "experiments", 1500, "all twice", True, 1),
    "count_lines": _experiments("count_lines", "Counting the lines of {library}", ("limits",), "lines", 500, "own"),
    "gather_experiments": Stage("campaign.experiments.gathering:gather", "Gathering the experiments",
        (*_SUMMARY, "evaluation"), "gather", 1500),

    "aggregate": _results("aggregate", "Writing the results", ("left_out",)),
    "write_report": _results("report", "Writing the report"),
    "run_scripts": _scripts("verify", "Running scripts cold", (), "verification", CALL_LIMIT, "any", True),
    "conclude": _scripts("conclude", "Counting the scripts that show their finding"),
    "rerun_scripts": _scripts("recheck", "Running the earlier findings of {library}",
        ("limits",), "recheck", CALL_LIMIT, "own", True),
    "recount": _scripts("recount", "Counting the earlier findings that show here"),
}
# fmt: on
# The keys of `crashes` that each stage reads, so that changing another does not rerun it.
_CRASH_KEYS = {
    "harvest": {"sources", "scripts", "script_seconds", "apis"},
    "mutate": {"cases", "cases_per_api", "seconds"},
    "replay": {"seconds"},
}


def stage_settings(stage: str, settings: Settings, library: str = "", check: str = "") -> StageSettings:
    """Pick the settings that a stage's job depends on. One library's job gets only that library's budget."""
    fields = {key: getattr(settings, key) for key in STAGES[stage].settings}
    if stage == "screen":
        budget, kind = case_checks()[check].budget, case_checks()[check].kind
        fields[budget] = (
            settings.budget_of(library, kind) if budget in ("gradients", "compiled") else getattr(settings, budget)
        )
    if stage == "screen_programs":
        fields["programs"] = settings.programs_of(library)
    if stage in _CRASH_KEYS:
        fields["crashes"] = Crashes(**settings.crashes_of(library).model_dump(include=_CRASH_KEYS[stage]))
    return StageSettings(**fields)


def gathering_stage(target: str) -> str:
    return {"differential": "gather", "evaluate": "gather_experiments"}.get(target, f"gather_{target}")


def settings_of_target(target: str, settings: Settings) -> dict[str, Any]:
    """Return the settings that summary.json will list for a target."""
    return stage_settings(gathering_stage(target), settings).given


def job_for(stage: str, settings: Settings, wildcards: Mapping[str, str] = {}, **options: Any) -> str:
    """Describe a job as JSON. Snakemake reruns the job when this text changes."""
    library, check, function = wildcards.get("library", ""), wildcards.get("check", ""), STAGES[stage].function
    job = {
        "stage": stage,
        "function": function,
        "code": "" if stage == "environment" else code_digest(function),  # its plan says all that matters
        "catalog": "" if stage in ("environment", "discover") else catalog_digest(),
        "settings": stage_settings(stage, settings, library, check).given,
        "library": library,
        "check": check,
        "part": [int(wildcards.get(key, 1)) for key in ("part", "parts")],
        "options": options,
    }
    return json.dumps(job, default=str)
