"""Where a published number falls among the seeds, and whether other seeds could move it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from mhlab.reports.tables.published import CENTRAL_SHARE, judge, values_over_seeds
from mhlab.study.spec import Published
from papers.estimates import ERRORS

NUMBER = ["figure", "start", "statistic", "published"]  # With two readings it has two rows.


def place(seeds: pd.DataFrame, entries: Sequence[Published]) -> pd.DataFrame:
    """The usual verdicts, with the Monte Carlo error of the central range's edges.

    It is that of a normal sample's quantile. An estimate from the few seeds beyond the edge would
    be mostly noise.
    """
    table = judge(seeds, entries).drop(columns="parameter")
    values = [values_over_seeds(seeds, entry) for entry in entries]
    tail = (1 - CENTRAL_SHARE) / 2
    over_the_means = np.sqrt(tail * (1 - tail)) / stats.norm.pdf(stats.norm.ppf(tail))
    error = over_the_means * np.array([each.sem() for each in values])
    gap = table[["lower", "upper"]].sub(table["published"], axis=0).abs().min(axis=1)
    return table.assign(
        lower_mcse=error,
        upper_mcse=error,
        could_move=gap < ERRORS * error,
        seeds=list(map(len, values)),
    )


def by_number(table: pd.DataFrame) -> pd.DataFrame:
    """A number with two readings counts once, and is consistent only if it is so under both."""
    rows = table.assign(consistent=table["verdict"] == "consistent")
    rules = {"consistent": "all", "could_move": "any", "fitted": "first"}
    present = {name: rule for name, rule in rules.items() if name in rows}
    return rows.groupby(NUMBER, sort=False).agg(present).reset_index()
