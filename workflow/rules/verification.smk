rule run_scripts:
    input:
        RESULTS / "findings.jsonl",
        expand(DISCOVERY, library=LIBRARIES),
    output:
        WORK / "verification-{part}.jsonl",
    log:
        LOGS / "verify" / "{part}.log",
    params:
        job=job_for("verify", SETTINGS),
    message:
        "Running scripts cold, part {wildcards.part}"
    shell:
        "{STAGE} verify --job {params.job:q} --output {output:q} --part {wildcards.part} --parts {VERIFICATION_PARTS}"
        " {input:q} >{log:q} 2>&1"


rule conclude:
    input:
        expand(rules.run_scripts.output, part=range(VERIFICATION_PARTS)),
    output:
        RESULTS / "verification.jsonl",
    log:
        LOGS / "verify.log",
    message:
        "Counting the scripts that show their finding"
    shell:
        "{STAGE} conclude --output {output:q} {input:q} 2>{log:q}"
