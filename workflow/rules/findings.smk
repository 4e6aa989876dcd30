rule triage:
    input:
        triage_inputs,
    output:
        WORK / "triage-{blamed}.h5",
    log:
        LOGS / "triage" / "{blamed}.log",
    priority: lambda wildcards: slowest_first(wildcards.blamed)
    params:
        job=job_for("triage", SETTINGS),
    message:
        "Confirming and minimising: {wildcards.blamed}"
    shell:
        "{STAGE} triage --job {params.job:q} --output {output:q} --blamed {wildcards.blamed}" " {input:q} >{log:q} 2>&1"


rule gather:
    input:
        rules.groups.output.matching,
        expand(DISCOVERY, library=LIBRARIES),
        judged,
    output:
        expand(BRANCH, branch="differential"),
    log:
        LOGS / "gather" / "differential.log",
    params:
        job=job_for("gather", SETTINGS),
    message:
        "Gathering the comparisons"
    shell:
        "{STAGE} gather --job {params.job:q} --output {output:q} {input:q} >{log:q} 2>&1"


rule aggregate:
    input:
        lambda wildcards: expand(BRANCH, branch=wanted_branches()),
    output:
        RESULTS / "summary.json",
        RESULTS / "campaign.h5",
        expand(RESULTS / "{name}.jsonl", name=["findings", *LISTS]),
        directory(RESULTS / "repro"),
        directory(RESULTS / "drafts"),
    log:
        LOGS / "aggregate.log",
    localrule: True  # a job on a cluster would not see the command line's targets
    params:
        job=job_for("aggregate", SETTINGS),
    message:
        "Writing the results"
    shell:
        "{STAGE} aggregate --job {params.job:q} --output {RESULTS:q} {input:q} >{log:q} 2>&1"


rule write_report:
    input:
        rules.aggregate.output,
    output:
        RESULTS / "report" / "index.html",
    log:
        LOGS / "report.log",
    params:
        job=job_for("report", SETTINGS),
    message:
        "Writing the report"
    shell:
        "{STAGE} report --job {params.job:q} --output {output:q} {input:q} >{log:q} 2>&1"
