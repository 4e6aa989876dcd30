include: "workflow/Snakefile"


rule all:
    default_target: True
    input:
        [getattr(rules, name).input for name in BRANCHES_WITH_WORK],
