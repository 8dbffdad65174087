"""Where a published number falls among the seeds, and whether other seeds could move it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import mstats

from mhlab.reports.tables.published import CENTRAL_SHARE, judge, values_over_seeds
from mhlab.study.spec import Published
from papers.estimates import ERRORS

NUMBER = ["figure", "start", "statistic", "published"]  # With two readings it has two rows.
_EDGES = [(1 - CENTRAL_SHARE) / 2, (1 + CENTRAL_SHARE) / 2]


def place(seeds: pd.DataFrame, entries: Sequence[Published]) -> pd.DataFrame:
    """The usual verdicts, with Maritz and Jarrett's error of each edge of the central range."""
    table = judge(seeds, entries).drop(columns="parameter")
    values = [values_over_seeds(seeds, entry).to_numpy() for entry in entries]
    table[["lower_mcse", "upper_mcse"]] = [mstats.mjci(each, _EDGES) for each in values]
    near = [
        (table["published"] - table[edge]).abs() < ERRORS * table[f"{edge}_mcse"]
        for edge in ("lower", "upper")
    ]
    return table.assign(could_move=np.logical_or(*near), seeds=list(map(len, values)))


def by_number(table: pd.DataFrame) -> pd.DataFrame:
    """A number with two readings counts once, and is consistent only if it is so under both."""
    rows = table.assign(consistent=table["verdict"] == "consistent")
    rules = {"consistent": "all", "could_move": "any", "fitted": "first"}
    present = {name: rule for name, rule in rules.items() if name in rows}
    return rows.groupby(NUMBER, sort=False).agg(present).reset_index()
