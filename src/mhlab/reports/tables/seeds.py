"""Per-seed summaries, and their aggregates over seeds."""

import numpy as np
import pandas as pd

from mhlab.study.outcome import Outcome
from mhlab.study.spec import Variant

KEYS = ["variant", "start", "parameter"]


def per_seed(variant: Variant, outcome: Outcome) -> pd.DataFrame:
    """A row per start, seed and quantity."""
    seeds = range(outcome.mean.shape[1])
    levels = [[variant.name], list(variant.starts), seeds, outcome.quantities]
    index = pd.MultiIndex.from_product(levels, names=["variant", "start", "seed", "parameter"])
    columns = {name: getattr(outcome, name).ravel() for name in ("mean", "sd", "last")}
    for name in ("acceptance", "evaluations", "stuck"):
        columns[name] = getattr(outcome, name).repeat(len(outcome.quantities))
    table = pd.DataFrame(columns, index).reset_index()
    known = (table["parameter"] == outcome.quantities[0]) & (outcome.posterior is not None)
    for moment in ("mean", "sd"):
        exact = getattr(outcome.posterior, moment, np.nan)
        table[f"exact_{moment}"] = np.where(known, exact, np.nan)
    return table


def over_seeds(seeds: pd.DataFrame) -> pd.DataFrame:
    """A row per variant, start and quantity. Each `_mcse` is the standard error over seeds."""
    undefined = seeds["mean"].isna().groupby([seeds[key] for key in KEYS]).transform("any")
    # Else pandas would average the chains that happened to meet no NaN.
    seeds = seeds.assign(mean=seeds["mean"].mask(undefined), sd=seeds["sd"].mask(undefined))
    error = seeds["mean"] - seeds["exact_mean"]
    table = (
        seeds.assign(error=error, squared=error**2)
        .groupby(KEYS, sort=False)
        .agg(
            seeds=("seed", "size"),
            mean=("mean", "mean"),
            sd=("sd", "mean"),
            mean_spread=("mean", "std"),
            acceptance=("acceptance", "mean"),
            mean_mcse=("mean", "sem"),
            sd_mcse=("sd", "sem"),
            acceptance_mcse=("acceptance", "sem"),
            stuck_fraction=("stuck", "mean"),
            exact_mean=("exact_mean", "first"),
            exact_sd=("exact_sd", "first"),
            bias=("error", "mean"),
            bias_mcse=("error", "sem"),
            rmse=("squared", "mean"),
            rmse_mcse=("squared", "sem"),
        )
    )
    table["rmse"] = np.sqrt(table["rmse"])
    table["rmse_mcse"] /= 2 * table["rmse"]
    return table.reset_index()
