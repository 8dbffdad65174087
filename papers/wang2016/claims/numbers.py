"""The numbers that wang2016 prints, with what we fitted to them and how much that matters."""

import pandas as pd

from mhlab.reports.steps import seeds_table
from mhlab.study.results import Results
from papers.lookup import data_source
from papers.published import place

# The means that we used in reading the paper, by variant. They cannot count as successes.
FITTED = {
    "beta_1_1": "the data",
    "logit_b1": "the data",
    "logit_b10": "the data",
    "logit_b001": "the starts",
}


def _mark_fitted(table: pd.DataFrame) -> pd.DataFrame:
    chose = table["variant"].map(FITTED).where(table["statistic"] == "mean")
    return table.assign(fitted=chose.fillna(""))


def tables(results: Results) -> dict[str, pd.DataFrame]:
    study = results.studies["wang2016"]
    ours = place(seeds_table(study, results), study.published)
    variant = study.variants["beta_1_1"]

    def beside_ours(experiment: str, column: str, value: int) -> pd.DataFrame:
        others = results.experiment("wang2016", experiment).groupby(column)
        parts = {key: place(seeds, study.published) for key, seeds in others} | {value: ours}
        table = pd.concat(dict(sorted(parts.items())), names=[column]).reset_index(level=0)
        return _mark_fitted(table.reset_index(drop=True))

    return {
        "published_numbers": _mark_fitted(ours).assign(study="wang2016"),
        "sensitivity_count": beside_ours(
            "other_counts", "count", data_source(variant).arguments["first_component"]
        ),
        "sensitivity_chain_length": beside_ours("chain_length", "steps", variant.steps),
    }
