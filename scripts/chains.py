from dataclasses import replace

import numpy as np

from mhlab.errors import located
from mhlab.files import replacing
from mhlab.pipeline.job import job
from mhlab.study.simulation import simulate
from mhlab.study.storage import store

with job(globals()) as rule:
    variant = rule.params.variant
    dataset = rule.results.data(rule.study.name, variant.name)
    columns = dataset.columns if dataset else None
    with located(f"variant {variant.name}"):
        outcome = simulate(variant, columns, rule.params.seeds, rule.threads)
    seeds, kept = rule.output
    store(replace(outcome, kept=outcome.kept[:, :0]), seeds)
    with replacing(kept) as partial:
        np.save(partial, outcome.kept)
