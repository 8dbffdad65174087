rule chains:
    """Run a range of one variant's seeds from every start."""
    input:
        code=plan.code("study.simulation"),
        data=lambda wildcards: plan.data_files(plan.chain_jobs[wildcards.job].variants),
    output:
        plan.path("work", "chains", "{job}.pkl"),
    log:
        plan.path("logs", "chains.{job}.log"),
    conda:
        "../../environment.yml"
    threads: plan.threads(workflow.resource_settings.cores)
    resources:
        mem_mb=lambda wildcards: plan.chain_jobs[wildcards.job].mem_mb,
        runtime=lambda wildcards: plan.chain_jobs[wildcards.job].minutes,
    params:
        job=lambda wildcards: plan.chain_jobs[wildcards.job],
    script:
        "../../scripts/chains.py"
