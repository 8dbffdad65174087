from mhlab.pipeline.job import job, store
from mhlab.study.dataset import load_dataset

with job(globals()) as rule:
    source = rule.params.source
    dataset = load_dataset(source)
    # Plain arrays, so that a chains job need not import pandas. The user has their own CSV file.
    generated = dataset.table.to_dict("list") if source.function else None
    store({"columns": dataset.columns, "table": generated}, rule.output[0])
