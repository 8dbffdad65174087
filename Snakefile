# Replicates the papers under papers/. With `--config study=FILE`, runs that study instead.

from snakemake.utils import min_version

from mhlab.pipeline.plan import code_digest
from mhlab.pipeline.settings import results_path
from mhlab.pipeline.snakemake_hooks import plan_run

min_version("9.27")


pathvars:
    results=str(results_path(config)),


# A row for each variant, with the files that its model turned out to import and open.
plan = plan_run(workflow, config)


report: "workflow/report/workflow.rst"


wildcard_constraints:
    study="[^/]+",
    variant="[^/]+",
    batch=r"\d+-\d+",
    paper="[^/]+",


include: "workflow/rules/common.smk"
include: "workflow/rules/sampling.smk"
include: "workflow/rules/analysis.smk"
include: "workflow/rules/report.smk"


rule all:
    default_target: True
    input:
        "<results>/README.md",
        "<results>/report.html",
        "<results>/provenance.json",
        "<results>/work/verdict.json",
        every("<results>/seeds/{study}.csv", side_studies=False),
        every(DRAWS, side_studies=False),
        tables_and_figures,
