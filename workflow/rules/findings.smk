rule triage:
    input:
        triage_inputs,
    output:
        TRIAGE,
    log:
        LOGS / "triage" / "{blamed}.log",
    priority: lambda wildcards: slowest_first(wildcards.blamed)
    conda:
        CONDA
    threads: 1
    resources:
        **needs("triage"),
    params:
        job=job_for("triage", SETTINGS),
    message:
        "Confirming and minimising: {wildcards.blamed}"
    shell:
        "stage stages triage --job {params.job:q} --output {output:q} --blamed {wildcards.blamed}"
        " {input:q} >{log:q} 2>&1"


rule answer:
    input:
        rules.groups.output.matching,
        expand(DISCOVERY, library=LIBRARIES),
        triaged(),
    output:
        WORK / "answers-{part}.h5",
    log:
        LOGS / "answer" / "{part}.log",
    conda:
        CONDA
    threads: 1
    resources:
        **needs("answer"),
    params:
        job=job_for("answer", SETTINGS),
        parts=SETTINGS.sweeps.parts,
    message:
        "Asking every library about the findings, part {wildcards.part}"
    shell:
        "stage result_stages answer --job {params.job:q} --output {output:q} --part {wildcards.part}"
        " --parts {params.parts} {input:q} >{log:q} 2>&1"


rule gather:
    input:
        rules.groups.output.matching,
        expand(rules.answer.output, part=range(SETTINGS.sweeps.parts)),
        triaged(),
        expand(DISCOVERY, library=LIBRARIES),
        screened,
    output:
        expand(BRANCH, branch="differential"),
    log:
        LOGS / "gather" / "differential.log",
    conda:
        CONDA
    threads: 1
    resources:
        **needs("gather"),
    params:
        job=job_for("gather", SETTINGS),
    message:
        "Gathering the comparisons"
    shell:
        "stage result_stages gather --job {params.job:q} --output {output:q} {input:q} >{log:q} 2>&1"


# It also writes repro/ and drafts/. They are no outputs, since Snakemake would delete the user's files in them.
rule aggregate:
    input:
        branches=lambda wildcards: expand(BRANCH, branch=wanted_branches()),
    output:
        report(RESULTS / "summary.json", caption="../report/summary.rst", category="Campaign"),
        RESULTS / "campaign.h5",
        expand(RESULTS / "{name}.jsonl", name=["findings", *LISTS]),
    log:
        LOGS / "aggregate.log",
    localrule: True  # a job on a cluster would not see the command line's targets
    conda:
        CONDA
    params:
        job=job_for("aggregate", SETTINGS),
        known=lambda wildcards: SETTINGS.known_file or "",
        known_content=lambda wildcards: content_digest([SETTINGS.known_file]),
        folder=lambda wildcards, output: Path(output[0]).parent,
    message:
        "Writing the results"
    shell:
        "stage result_stages aggregate --job {params.job:q} --output {params.folder:q} --known={params.known:q}"
        " {input.branches:q} >{log:q} 2>&1"


rule write_report:
    input:
        rules.aggregate.output,
    output:
        page=report(RESULTS / "report" / "index.html", caption="../report/findings.rst", category="Campaign"),
        complete=touch(RESULTS / COMPLETE),
    log:
        LOGS / "report.log",
    localrule: True
    conda:
        CONDA
    params:
        job=job_for("report", SETTINGS),
    message:
        "Writing the report"
    shell:
        "stage result_stages report --job {params.job:q} --output {output.page:q} {input:q} >{log:q} 2>&1"
