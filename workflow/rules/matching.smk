rule record:
    input:
        DISCOVERY,
    output:
        RECORD,
    log:
        LOGS / "record" / "{library}.log",
    priority: 1.5
    conda:
        CONDA
    threads: 1
    resources:
        **needs("record"),
    params:
        job=job_for("record", SETTINGS),
    message:
        "Running {wildcards.library} on the canonical inputs"
    shell:
        "stage stages record --job {params.job:q} --output {output:q} {input:q} >{log:q} 2>&1"


rule validate:
    input:
        expand(DISCOVERY, library=LIBRARIES),
        expand(RECORD, library=LIBRARIES),
    output:
        WORK / "validation-{part}.json",
    log:
        LOGS / "validate" / "{part}.log",
    priority: 1.5
    conda:
        CONDA
    threads: 1
    resources:
        **needs("validate"),
    params:
        job=job_for("validate", SETTINGS),
        parts=VALIDATION_PARTS,
    message:
        "Validating pairs of APIs, part {wildcards.part}"
    shell:
        "stage stages validate --job {params.job:q} --output {output:q} --part {wildcards.part} --parts {params.parts}"
        " {input:q} >{log:q} 2>&1"


checkpoint groups:
    input:
        expand(DISCOVERY, library=LIBRARIES),
        expand(rules.validate.output, part=range(VALIDATION_PARTS)),
    output:
        matching=WORK / "matching.json",
        manifests=directory(WORK / "manifests"),
    log:
        LOGS / "groups.log",
    priority: 1.5
    conda:
        CONDA
    threads: 1
    resources:
        **needs("groups"),
    params:
        job=job_for("groups", SETTINGS),
        parts=SETTINGS.search.parts,
    message:
        "Forming the groups"
    shell:
        "stage stages groups --job {params.job:q} --output {output.matching:q} --shards {output.manifests:q} --parts {params.parts}"
        " {input:q} >{log:q} 2>&1"
