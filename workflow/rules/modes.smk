rule exercise:
    input:
        DISCOVERY,
        RECORD,
    output:
        EXERCISE,
    log:
        LOGS / "{mode}" / "{library}-{part}.log",
    priority: lambda wildcards: slowest_first(wildcards.library)
    conda:
        CONDA
    threads: 1
    resources:
        **needs("exercise"),
    params:
        job=lambda wildcards: job_for(wildcards.mode, SETTINGS, wildcards.library),
    message:
        "Running {wildcards.library} in {wildcards.mode} mode, part {wildcards.part}"
    shell:
        "stage mode_stages exercise --job {params.job:q} --output {output:q} --mode {wildcards.mode} --part {wildcards.part}"
        " {input:q} >{log:q} 2>&1"


rule triage_mode:
    input:
        mode_triage_inputs,
    output:
        MODE_TRIAGE,
    log:
        LOGS / "triage" / "{library}-{mode}.log",
    priority: lambda wildcards: slowest_first(wildcards.library)
    conda:
        CONDA
    threads: 1
    resources:
        **needs("triage_mode"),
    params:
        job=job_for("triage_mode", SETTINGS),
    message:
        "Confirming and minimising: {wildcards.library} in {wildcards.mode} mode"
    shell:
        "stage mode_stages triage --job {params.job:q} --output {output:q} --blamed {wildcards.library}"
        " {input:q} >{log:q} 2>&1"
