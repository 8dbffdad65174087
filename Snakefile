# Replicates the papers under papers/. With `--config study=FILE`, runs that study instead.
#
# Every rule has two lines in common:
#   params.job      holds the digest of the job's settings and of mhlab's code. The job writes it
#                   to a receipt, with the content of every file that it opened or imported.
#   input.outdated  is empty while that receipt holds, and otherwise makes the job run.

from snakemake.utils import min_version

from mhlab.pipeline.lifecycle import Lifecycle, each

min_version("9.27")

lifecycle = Lifecycle(config, workflow)
plan, job, if_outdated = lifecycle.plan, lifecycle.job, lifecycle.if_outdated


pathvars:
    results=lifecycle.results,


report: "workflow/report/workflow.rst"


wildcard_constraints:
    study="[^/]+",
    variant="[^/]+",
    batch=r"\d+-\d+",
    paper="[^/]+",


# These take less time than a cluster takes to start a job.
localrules:
    aggregate,
    compare,
    contents,
    provenance,
    seeds,
    table,
    write_report,


include: "workflow/rules/common.smk"
include: "workflow/rules/sampling.smk"
include: "workflow/rules/analysis.smk"
include: "workflow/rules/papers.smk"
include: "workflow/rules/report.smk"


rule all:
    default_target: True
    input:
        rules.write_report.output,
        rules.provenance.output,
        expand(rules.seeds.output, study=plan.studies),
        each(rules.draws.output, plan.variants(plan.studies)),
        listed,


onstart:
    lifecycle.run.begin()


onsuccess:
    lifecycle.run.end(succeeded=True)


onerror:
    lifecycle.run.end(succeeded=False)
