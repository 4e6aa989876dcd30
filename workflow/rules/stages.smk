# One rule for each stage of the table in campaign/stages.py.
#
# A stage with no estimate of its work runs where Snakemake does. Compute nodes may have no network to build an
# environment with, and do not see the command line's targets, which say what the results are written from.

COMMAND = "stage {params.job:q} {params.output:q} {input:q} 2>{log:q} >&{params.stdout}"

for stage in [each for each in STAGES if each != "groups"]:

    rule:
        name:
            stage
        input:
            *FILES[stage].inputs,
        output:
            FILES[stage].output,
        log:
            log_of(stage),
        priority: priority_of(stage)
        conda:
            CONDA
        resources:
            **needs(stage),
        params:
            job=job_of(stage),
            output=first_output,
            stdout=1 if stage in ("conclude", "recount") else 2,  # their counts are for the terminal
        message:
            message_of(stage)
        shell:
            COMMAND

    if not STAGES[stage].work:
        workflow.localrules(stage)


# `groups` is a checkpoint, since it decides which shards (batches of operations) the later jobs work on.
checkpoint groups:
    input:
        *FILES["groups"].inputs,
    output:
        FILES["groups"].output,
    log:
        log_of("groups"),
    priority: priority_of("groups")
    conda:
        CONDA
    resources:
        **needs("groups"),
    params:
        job=job_of("groups"),
        output=first_output,
        stdout=2,
    message:
        message_of("groups")
    shell:
        COMMAND
