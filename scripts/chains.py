from contextlib import chdir
from dataclasses import replace

import numpy as np

from mhlab.errors import located
from mhlab.files import replacing
from mhlab.pipeline.job import job
from mhlab.study.results import store
from mhlab.study.simulation import simulate

with job(snakemake) as results:
    study, variant = snakemake.params.study, snakemake.params.variant
    dataset = results.data(study.name, variant.name)
    columns = dataset.columns if dataset else None
    with chdir(study.folder), located(f"variant {variant.name}"):
        outcome = simulate(variant, columns, snakemake.params.seeds, snakemake.threads)
    store(replace(outcome, kept=outcome.kept[:, :0]), snakemake.output.chains)
    with replacing(snakemake.output.kept) as partial:
        np.save(partial, outcome.kept)
