# What happens to a results folder before and after the jobs.
import os
import time

from opjury.campaign.installation import has_slurm_plugin
from opjury.campaign.progress import Forecast
from opjury.campaign.timed.agenda import Start

HAS_DISPLAY = "opjury" in workflow.output_settings.log_handler_settings
KEPT = []
STARTED = time.time()

if workflow.is_main_process:
    if has_slurm_plugin():
        from opjury.campaign.slurm import notice_ended_jobs

        notice_ended_jobs()
    OWNER = Owner(Path(".snakemake"), RESULTS)
    for message in OWNER.take_over():
        logger.warning(message)


@cache
def only_verifies():
    """Tell whether the run only verifies existing results, whatever the config. Without any, `verify` makes them."""
    return targets() in ({"verify"}, {str(RESULTS / "verification.jsonl")}) and (RESULTS / "summary.json").exists()


def findings_to_verify(wildcards):
    if not only_verifies():
        return RESULTS / "findings.jsonl"
    workflow.dag.forcerules.add(workflow.get_rule("run_scripts"))  # with no input, nothing else would outdate it
    return []


@cache
def provenance():
    sources = Sources.of(SETTINGS, {name: environment_plan(name) for name in LIBRARIES})
    return Provenance(SETTINGS.results, OWNER.mark, sources, [] if targets() == {"recheck"} else wanted_branches())


def force_outdated_rules(wildcards):
    """Force the rules that the folder's provenance shows to be outdated. This is an input function with no files,
    because only those run after the targets are known and before Snakemake decides which jobs are needed."""
    if workflow.is_main_process and provenance().needs_everything:
        workflow.dag.forcerules.update(workflow.rules)
    elif workflow.is_main_process and provenance().needs_writing:
        workflow.dag.forcerules.add(workflow.get_rule("aggregate"))
    if workflow.is_main_process and SETTINGS.minutes:  # each such run spends its minutes anew
        workflow.dag.forcerules.add(workflow.get_rule("plan"))
    return []


def begin_run():
    writes = any(job.rule.name == "write_report" for job in workflow.dag.needrun_jobs())
    if writes:
        settings = {name: settings_of_target(name, SETTINGS) for name in wanted_branches()}
        settings |= {TIMED: {}} if SETTINGS.minutes else {}
        if copy := keep_earlier(SETTINGS.results, settings, LIBRARIES, provenance().has_other_builds):
            KEPT.append(f"The results that this run replaces are kept in {copy}.")
            logger.warning(KEPT[0])
    # Mark the results incomplete, or `gate` would take a run that fails or is cut short by --until for the last one.
    if writes or (provenance().is_changed and targets() != {"recheck"}):
        (RESULTS / COMPLETE).unlink(missing_ok=True)
    if provenance().needs_everything:
        logger.warning(f"{SETTINGS.results} was made elsewhere and from something else, so every job runs again.")
    provenance().begin()
    if SETTINGS.minutes:
        TIMED_FOLDER.begin(Start(time=STARTED, targets=wanted_branches()))
    forced = {job.rule.name for job in workflow.dag.needrun_jobs() if workflow.dag.reason(job).forced}
    forced |= set(STAGES) if workflow.dag_settings.forceall else {each.name for each in workflow.dag.forcerules}
    for folder in (WORK / CACHE).glob("*"):
        if folder.name.partition("-")[0] in forced:  # the user wants that stage's work done again
            shutil.rmtree(folder)


def end_run():
    if not only_verifies():
        provenance().finish()
    closing = "\n".join(["", closing_message(Results(SETTINGS.results)), *KEPT, ""])
    if HAS_DISPLAY:
        logger.info(closing, extra={"closing": True})
    else:
        print(closing)


def begin_display(logs):
    """Tell `--logger opjury` what the run expects to do. The shards' jobs may not be known before the checkpoint."""
    jobs = [job for job in workflow.dag.needrun_jobs() if job.rule.name in STAGES]
    seconds = sum(seconds_of(job.rule.name, job.wildcards) for job in jobs if "shard" not in job.wildcards.keys())
    if any(job.rule.name in ("groups", "compare", "search") for job in jobs) and JUDGES_VALUES:
        seconds += ESTIMATES[StageKey("shards")].seconds
    minutes = SETTINGS.minutes if any(job.rule.name == "spend" for job in jobs) else None
    known = read_known(SETTINGS.known_file) if SETTINGS.known_file else []
    where = "".join(f" Snakemake's log is {os.path.relpath(each)}." for each in logs)
    logger.info(
        f"Testing {', '.join(LIBRARIES)}.{where}",
        extra={"forecast": Forecast(seconds, CORES, minutes), "known": known},
    )
