rule data:
    """Read or generate a table, and let the model file prepare it."""
    input:
        code=plan.code("study.dataset"),
    output:
        plan.path("work", "data", "{source}.pkl"),
    log:
        plan.path("logs", "data.{source}.log"),
    conda:
        "../../environment.yml"
    threads: 1
    resources:
        mem_mb=lambda wildcards: plan.data_mb(wildcards.source),
        runtime=30,
    params:
        source=lambda wildcards: plan.data_sources[wildcards.source],
    script:
        "../../scripts/data.py"
