from contextlib import chdir
from dataclasses import replace

from mhlab.pipeline.job import job
from mhlab.study.dataset import load_dataset
from mhlab.study.results import store

with job(snakemake):
    source = snakemake.params.source
    with chdir(snakemake.params.study.folder):
        dataset = load_dataset(source)
    # A table that was read from a file is not stored a second time.
    store(dataset if source.function else replace(dataset, table=None), snakemake.output[0])
