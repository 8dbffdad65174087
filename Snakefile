# Replicates both papers. With `--config study=FILE`, runs that study instead.

from snakemake.utils import min_version

from mhlab.pipeline.lifecycle import announce, begin, make_plan

min_version("9.0")

plan = make_plan(config, workflow.is_main_process)


report: "workflow/report/workflow.rst"


include: "workflow/rules/data.smk"
include: "workflow/rules/chains.smk"
include: "workflow/rules/summaries.smk"
include: "workflow/rules/claims.smk"
include: "workflow/rules/tables.smk"
include: "workflow/rules/figures.smk"
include: "workflow/rules/report.smk"


rule all:
    default_target: True
    input:
        plan.outputs(),


onstart:
    begin(plan)
