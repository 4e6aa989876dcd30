rule run_scripts:
    input:
        RESULTS / "findings.jsonl",
        expand(DISCOVERY, library=LIBRARIES),
    output:
        WORK / "verification-{part}.jsonl",
    log:
        LOGS / "verify" / "{part}.log",
    conda:
        CONDA
    threads: 1
    resources:
        **needs("run_scripts"),
    params:
        job=job_for("verify", SETTINGS),
        parts=VERIFICATION_PARTS,
    message:
        "Running scripts cold, part {wildcards.part}"
    shell:
        "stage script_stages verify --job {params.job:q} --output {output:q} --part {wildcards.part} --parts {params.parts}"
        " {input:q} >{log:q} 2>&1"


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
        job=job_for("verify", SETTINGS),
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
