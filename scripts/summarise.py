from mhlab.pipeline.job import job
from mhlab.reports import steps
from mhlab.study.results import store

with job(snakemake) as results:
    variant = snakemake.params.variant
    outcome = results.outcome(snakemake.params.study.name, variant.name)
    store(steps.summarise(variant, outcome, snakemake.threads), snakemake.output[0])
