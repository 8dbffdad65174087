from dataclasses import replace

from mhlab.pipeline.job import job
from mhlab.study.dataset import load_dataset
from mhlab.study.storage import store

with job(globals()) as rule:
    dataset = load_dataset(rule.params.source)
    # A table that was read from a file is not stored a second time.
    store(dataset if rule.params.source.function else replace(dataset, table=None), rule.output[0])
