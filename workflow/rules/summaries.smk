for stem, study in plan.by_slug.items():

    rule:
        """Aggregate a study over its seeds, and diagnose its kept draws."""
        name:
            f"summarise_{stem}"
        input:
            code=plan.code(
                "reports.tables.summarising", "reports.tables.formats", "analysis.export"
            ),
            chains=plan.chain_files(study),
        output:
            summary=plan.summary_file(study),
            seeds=plan.seeds_file(study),
            draws=list(plan.draws_files(study).values()),
        log:
            plan.path("logs", f"summarise.{stem}.log"),
        priority: 2
        conda:
            "../../environment.yml"
        threads: 2 if plan.papers else 4
        resources:
            mem_mb=plan.summary_mb(study),
            runtime=60,
        params:
            study=study,
        script:
            "../../scripts/summarise.py"


rule exact:
    """Analyse a study's one-parameter variants by quadrature and transition matrix."""
    input:
        code=plan.code("reports.tables.exact_rows"),
        data=lambda wildcards: plan.data_files(plan.exact_jobs[wildcards.job][1]),
    output:
        plan.path("work", "exact", "{job}.pkl"),
    log:
        plan.path("logs", "exact.{job}.log"),
    conda:
        "../../environment.yml"
    threads: 1
    resources:
        mem_mb=1000,
        runtime=60,
    params:
        job=lambda wildcards: plan.exact_jobs[wildcards.job],
    script:
        "../../scripts/exact.py"
