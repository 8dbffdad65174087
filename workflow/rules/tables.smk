from mhlab.pipeline.plan import EXACT_TABLES, SIMULATION_TABLES


rule tables:
    """Write the tables that come from the chains alone."""
    input:
        code=plan.code("reports.tables.study_summary", "reports.tables.formats"),
        summaries=plan.summary_files,
    output:
        [report(path, category="Tables") for path in plan.tables(*SIMULATION_TABLES)],
    log:
        plan.path("logs", "tables.log"),
    conda:
        "../../environment.yml"
    threads: 1
    resources:
        mem_mb=1000,
        runtime=15,
    script:
        "../../scripts/tables.py"


rule exact_tables:
    """Write the exact values, and set the simulated ones beside them."""
    input:
        code=plan.code("reports.tables.comparison", "reports.tables.formats"),
        summaries=plan.summary_files,
        exact=plan.exact_files,
    output:
        [report(path, category="Tables") for path in plan.tables(*EXACT_TABLES)],
    log:
        plan.path("logs", "exact_tables.log"),
    conda:
        "../../environment.yml"
    threads: 1
    resources:
        mem_mb=1000,
        runtime=15,
    script:
        "../../scripts/exact_tables.py"
