from importlib import import_module

from mhlab.pipeline.job import job
from mhlab.study.results import store

with job(snakemake) as results:
    name = f"papers.{snakemake.wildcards.paper}.experiments.{snakemake.wildcards.experiment}"
    store(import_module(name).run(results), snakemake.output[0])
