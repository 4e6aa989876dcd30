include: "workflow/Snakefile"


rule all:
    default_target: True
    input:
        rules.differential.input,
        rules.crashes.input,
        rules.programs.input,
        rules.stateful.input,
