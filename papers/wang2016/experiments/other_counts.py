"""We fitted the number of points in the first component. Repeat the paper's runs with others."""

from dataclasses import replace

import pandas as pd

from mhlab.reports.tables.seeds import per_seed
from mhlab.study.dataset import load_dataset
from mhlab.study.results import Results
from mhlab.study.simulation import simulate
from papers.lookup import data_source

COUNTS = (63, 64, 66, 67)
SEEDS = 150  # A wrong count moves the sharpest means by several times their range.


def run(results: Results) -> pd.DataFrame:
    study, tables = results.studies["wang2016"], []
    source = data_source(study.variants["beta_1_1"])
    for count in COUNTS:
        arguments = source.arguments | {"first_component": count}
        columns = load_dataset(replace(source, arguments=arguments)).columns
        for name, start in dict.fromkeys((entry.variant, entry.start) for entry in study.published):
            variant = study.variants[name]
            variant = replace(variant, starts={start: variant.starts[start]})
            seeds = per_seed(variant, simulate(variant, columns, range(SEEDS), threads=1))
            tables.append(
                seeds[["variant", "start", "parameter", "mean", "sd"]].assign(count=count)
            )
    return pd.concat(tables, ignore_index=True)
