rule environment:
    output:
        WORK / "libraries" / "{library}" / "environment.json",
    log:
        LOGS / "environment" / "{library}.log",
    priority: 2
    params:
        plan=environment_plan,
    message:
        "Preparing the environment of {wildcards.library}"
    shell:
        "{STAGE} environment --plan {params.plan:q} --output {output:q} >{log:q} 2>&1"


rule discover:
    input:
        rules.environment.output,
        own_adapter,
    output:
        DISCOVERY,
    log:
        LOGS / "discover" / "{library}.log",
    # A library that does not import should stop the run before anything long has started.
    priority: 2
    params:
        job=job_for("discover", SETTINGS),
    message:
        "Discovering the APIs of {wildcards.library}"
    shell:
        "{STAGE} discover --job {params.job:q} --output {output:q} {input:q} >{log:q} 2>&1"
