from contextlib import chdir

from mhlab.pipeline.job import job
from mhlab.reports import steps
from mhlab.study.results import store

with job(snakemake) as results:
    study = snakemake.params.study
    with chdir(study.folder):
        assessment = steps.assess(study, snakemake.params.posterior, results)
    store(assessment, snakemake.output[0])
