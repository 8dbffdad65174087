"""Judges a published number by where it falls among the seeds."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from mhlab.study.spec import Published

CENTRAL_SHARE = 0.99
COLUMNS = [
    *"figure variant start statistic published median lower upper".split(),
    *"percentile verdict parameter".split(),
]


def values_over_seeds(seeds: pd.DataFrame, entry: Published) -> pd.Series:
    wanted = {"variant": entry.variant, "start": entry.start, "parameter": entry.parameter}
    return seeds.loc[(seeds[list(wanted)] == pd.Series(wanted)).all(axis=1), entry.statistic]


def judge(seeds: pd.DataFrame, entries: Iterable[Published]) -> pd.DataFrame:
    rows = []
    for entry in entries:
        values, tail = values_over_seeds(seeds, entry), (1 - CENTRAL_SHARE) / 2
        lower, median, upper = np.quantile(values, [tail, 0.5, 1 - tail])
        rows.append(
            vars(entry)
            | {
                "published": entry.value,
                "median": median,
                "lower": lower,
                "upper": upper,
                "percentile": 100 * (values < entry.value).mean(),
                "verdict": "consistent" if lower <= entry.value <= upper else "outside",
            }
        )
    return pd.DataFrame(rows, columns=COLUMNS)
