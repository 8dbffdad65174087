from mhlab.pipeline.plan import CHAIN_TABLES

TABLES = [
    *rules.aggregate.output,
    *rules.compare.output,
    *expand(rules.claims.output, paper=plan.catalogue.having("claims")),
]
EVERYTHING = {**ANALYSES, "experiments": EXPERIMENTS, "tables": TABLES}


checkpoint contents:
    """List the tables and figures. Which there are depends on the results."""
    input:
        **EVERYTHING,
        outdated=if_outdated("contents"),
    output:
        "<results>/work/contents.json",
    log:
        "<results>/logs/contents.log",
    conda:
        "../../environment.yml"
    threads: 1
    resources:
        mem_mb=memory_for_inputs,
        runtime=15,
    params:
        job=job("contents"),
        modules=plan.drawing_modules,
    script:
        "../../scripts/contents.py"


rule table:
    """Write a table as CSV, Markdown and LaTeX."""
    input:
        tables=lambda wildcards: (
            rules.aggregate.output if wildcards.table in CHAIN_TABLES else TABLES
        ),
        outdated=if_outdated("table"),
    output:
        report("<results>/tables/{table}.csv", category="Tables"),
        "<results>/tables/{table}.md",
        "<results>/tables/{table}.tex",
    log:
        "<results>/logs/table/{table}.log",
    conda:
        "../../environment.yml"
    threads: 1
    resources:
        mem_mb=1000,
        runtime=15,
    params:
        job=job("table"),
    script:
        "../../scripts/table.py"


rule figure:
    """Draw a figure as PNG and PDF."""
    input:
        **EVERYTHING,
        contents=rules.contents.output,
        outdated=if_outdated("figure"),
    output:
        report("<results>/figures/{figure}.png", caption="../report/figure.rst", category="Figures"),
        "<results>/figures/{figure}.pdf",
    log:
        "<results>/logs/figure/{figure}.log",
    conda:
        "../../environment.yml"
    threads: 1
    resources:
        mem_mb=memory_for_inputs,
        runtime=15,
    params:
        job=job("figure"),
        entry=figure_entry,
    script:
        "../../scripts/figure.py"


rule provenance:
    """Record what made the results, and refuse them if a file changed between two jobs."""
    input:
        contents=rules.contents.output,
        outdated=if_outdated("provenance"),
    output:
        "<results>/provenance.json",
    log:
        "<results>/logs/provenance.log",
    conda:
        "../../environment.yml"
    threads: 1
    resources:
        mem_mb=1000,
        runtime=15,
    params:
        job=job("provenance"),
        receipts=lambda wildcards: plan.computing_receipts(),
    script:
        "../../scripts/provenance.py"


rule write_report:
    """Write the report in both forms, and the verdict that the command prints."""
    input:
        **EVERYTHING,
        listed=listed,
        seeds=expand(rules.seeds.output, study=plan.studies),
        provenance=rules.provenance.output,
        outdated=if_outdated("write_report"),
    output:
        "<results>/README.md",
        "<results>/report.html",
        "<results>/work/verdict.json",
    log:
        "<results>/logs/write_report.log",
    conda:
        "../../environment.yml"
    threads: 1
    resources:
        mem_mb=memory_for_inputs,
        runtime=15,
    params:
        job=job("write_report"),
    script:
        "../../scripts/report.py"
