rule write_report:
    """Write README.md, and the few lines that a command prints when it ends."""
    input:
        code=plan.code(plan.report_module, "pipeline.results"),
        texts=plan.report_texts,
        summaries=plan.summary_files,
        exact=plan.exact_files,
        data=plan.data_files(plan.variants) if plan.papers else [],
        claims=plan.claims_files,
    output:
        report=plan.path("README.md"),
        verdict=plan.path("work", "verdict.txt"),
    log:
        plan.path("logs", "report.log"),
    conda:
        "../../environment.yml"
    threads: 1
    resources:
        mem_mb=1000,
        runtime=15,
    params:
        module=plan.report_module,
    script:
        "../../scripts/report.py"


rule provenance:
    """Record the package versions and the seeds."""
    input:
        plan.summary_files,
    output:
        plan.path("provenance.json"),
    log:
        plan.path("logs", "provenance.log"),
    conda:
        "../../environment.yml"
    threads: 1
    resources:
        mem_mb=500,
        runtime=5,
    params:
        studies=plan.studies + plan.side_studies,
    script:
        "../../scripts/provenance.py"


onsuccess:
    announce(plan)
