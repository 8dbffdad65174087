"""A study's tables that come from its chains alone. Samplers are ranked within one posterior."""

from collections.abc import Mapping

import pandas as pd

from mhlab.reports.tables.published import judge
from mhlab.reports.tables.summarising import VariantSummary
from mhlab.study.results import Results
from mhlab.study.spec import Study

_POSTERIOR_COLUMNS = (
    "variant parameter kind mean sd mcse_mean q2.5 q5 q50 q95 q97.5 ess_bulk ess_tail r_hat model"
)


def summaries_of(study: Study, results: Results) -> dict[str, VariantSummary]:
    return {name: results.summary(study.name, name) for name in study.variants}


def rank(study: Study, posterior: str, results: Results) -> pd.DataFrame:
    """The variants of one posterior, best first. Those that have not converged get no rank."""
    variants = study.posteriors[posterior]
    table = pd.DataFrame([results.summary(study.name, v.name).standing for v in variants])
    scores = table["ess_per_cost"].where(table["converged"])
    table.insert(1, "rank", scores.rank(ascending=False, method="first").astype("Int64"))
    return table.assign(model=posterior).sort_values("rank", kind="stable", ignore_index=True)


def seeds_table(study: Study, results: Results) -> pd.DataFrame:
    parts = [summary.seeds for summary in summaries_of(study, results).values()]
    return pd.concat(parts, ignore_index=True)


def study_tables(study: Study, results: Results) -> dict[str, pd.DataFrame]:
    summaries = summaries_of(study, results).values()
    ranking = pd.concat([rank(study, name, results) for name in study.posteriors])
    trusted = ranking.loc[ranking["converged"], ["variant", "model"]]
    estimates = pd.concat([summary.estimates for summary in summaries])
    return {
        "summary": pd.concat([summary.starts for summary in summaries]),
        "published": judge(seeds_table(study, results), study.published),
        "ranking": ranking,
        "posterior": trusted.merge(estimates)[_POSTERIOR_COLUMNS.split()],
    }


def stack(tables: Mapping[str, pd.DataFrame], column: str) -> pd.DataFrame:
    """One table, with the keys in a new first column."""
    filled = {key: table for key, table in tables.items() if len(table)} or tables
    return pd.concat(filled, names=[column]).reset_index(level=0).reset_index(drop=True)
