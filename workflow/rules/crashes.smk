rule harvest:
    input:
        discovery=DISCOVERY,
        scripts=own_scripts,
    output:
        SEEDS,
    log:
        LOGS / "harvest" / "{library}.log",
    priority: 1.2
    params:
        job=library_job("harvest"),
        store=SETTINGS.cache / "seeds",
    message:
        "Gathering the seeds of {wildcards.library}"
    shell:
        "{CRASH_STAGE} harvest --job {params.job:q} --output {output:q} --store {params.store:q}"
        " {input.discovery:q} >{log:q} 2>&1"


rule mutate:
    input:
        DISCOVERY,
        SEEDS,
    output:
        MUTANTS,
    log:
        LOGS / "mutate" / "{library}-{part}.log",
    priority: 0.4
    params:
        job=library_job("mutate"),
    message:
        "Mutating the seeds of {wildcards.library}, part {wildcards.part}"
    shell:
        "{CRASH_STAGE} mutate --job {params.job:q} --output {output:q} --part {wildcards.part}"
        " {input:q} >{log:q} 2>&1"


rule confirm:
    input:
        DISCOVERY,
        SEEDS,
        expand(MUTANTS, part=range(SETTINGS.crashes.parts), allow_missing=True),
    output:
        CRASHES,
    log:
        LOGS / "confirm" / "{library}.log",
    priority: 0.45
    params:
        job=library_job("confirm"),
    message:
        "Confirming and minimising the crashes of {wildcards.library}"
    shell:
        "{CRASH_STAGE} confirm --job {params.job:q} --output {output:q} {input:q} >{log:q} 2>&1"


rule replay:
    input:
        DISCOVERY,
        SEEDS,
        expand(CRASHES, library=LIBRARIES),
    output:
        REPLAY,
    log:
        LOGS / "replay" / "{library}.log",
    params:
        job=library_job("confirm"),
    message:
        "Trying the other libraries' crashes on {wildcards.library}"
    shell:
        "{CRASH_STAGE} replay --job {params.job:q} --output {output:q} {input:q} >{log:q} 2>&1"


rule gather_crashes:
    input:
        expand([DISCOVERY, SEEDS, CRASHES, REPLAY], library=LIBRARIES),
        expand(MUTANTS, library=LIBRARIES, part=range(SETTINGS.crashes.parts)),
    output:
        expand(BRANCH, branch="crashes"),
    log:
        LOGS / "gather" / "crashes.log",
    params:
        job=job_for("gather_crashes", SETTINGS),
    message:
        "Gathering the crashes"
    shell:
        "{CRASH_STAGE} gather --job {params.job:q} --output {output:q} {input:q} >{log:q} 2>&1"
