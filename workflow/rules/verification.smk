rule run_scripts:
    input:
        findings_to_verify,
    output:
        WORK / "verification-{part}.jsonl",
    log:
        LOGS / "verify" / "{part}.log",
    conda:
        CONDA
    threads: 1
    resources:
        **(needs("run_scripts") | {"gpu": gpus_to_verify}),
    params:
        job=job_for("verify", SETTINGS),
        parts=VERIFICATION_PARTS,
        folder=lambda wildcards, output: Path(output[0]).parents[1],
        cache=lambda wildcards: SETTINGS.cache,
    message:
        "Running scripts cold, part {wildcards.part}"
    shell:
        "stage script_stages verify --job {params.job:q} --output {output:q} --part {wildcards.part} --parts {params.parts}"
        " --cache {params.cache:q} {params.folder:q} >{log:q} 2>&1"


rule conclude:
    input:
        expand(rules.run_scripts.output, part=range(VERIFICATION_PARTS)),
    output:
        RESULTS / "verification.jsonl",
    log:
        LOGS / "verify.log",
    localrule: True
    conda:
        CONDA
    message:
        "Counting the scripts that show their finding"
    shell:
        "stage script_stages conclude --output {output:q} {input:q} 2>{log:q}"


rule rerun_scripts:
    input:
        earlier_findings,
        DISCOVERY,
    output:
        WORK / "libraries" / "{library}" / "recheck.jsonl",
    log:
        LOGS / "recheck" / "{library}.log",
    conda:
        CONDA
    threads: 1
    resources:
        **needs("rerun_scripts"),
    params:
        job=job_for("recheck", SETTINGS),
    message:
        "Running the earlier findings of {wildcards.library}"
    shell:
        "stage script_stages recheck --job {params.job:q} --output {output:q} {input:q} >{log:q} 2>&1"


rule recount:
    input:
        expand(rules.rerun_scripts.output, library=LIBRARIES),
    output:
        RESULTS / "recheck.jsonl",
    log:
        LOGS / "recheck.log",
    localrule: True
    conda:
        CONDA
    message:
        "Counting the earlier findings that show here"
    shell:
        "stage script_stages recount --output {output:q} {input:q} 2>{log:q}"
