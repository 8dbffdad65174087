"""Posterior summaries, with R-hat, ESS and MCSE from arviz-stats."""

import os
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from mhlab.analysis.thresholds import MAX_R_HAT, MIN_ESS
from mhlab.arrays import Floats

QUANTILES = {"q2.5": 0.025, "q5": 0.05, "q50": 0.5, "q95": 0.95, "q97.5": 0.975}
_DIAGNOSTICS = ("mcse_mean", "ess_mean", "ess_bulk", "ess_tail", "r_hat")


def _standardised(chains: Floats) -> tuple[Floats, float]:
    """arviz-stats takes any chain that spans less than 1e-15 for a constant."""
    offsets = chains - np.median(chains[:, -1])
    scale = float(np.abs(offsets).max())
    return offsets / scale, scale


def ess_of_mean(chains: Floats) -> float:
    """For draws of shape (chain, draw). NaN where no chain moves, which arviz-stats rates best."""
    if not np.ptp(chains, axis=1).any():
        return np.nan
    return float(array_stats.ess(_standardised(chains)[0], method="mean"))


def autocorrelation(chain: Floats) -> Floats:
    if not np.ptp(chain):
        return np.ones_like(chain)
    return np.asarray(array_stats.autocorr(_standardised(chain[None])[0][0]))


def _describe(chains: Floats) -> dict[str, float]:
    chains = np.ascontiguousarray(chains)
    row = {"mean": chains.mean(), "sd": 0.0, **dict.fromkeys(_DIAGNOSTICS, np.nan)}
    if np.ptp(chains):
        values, scale = _standardised(chains)
        row["sd"] = values.std(ddof=1) * scale
    if np.ptp(chains, axis=1).any() and chains.shape[1] >= 8:
        row["ess_mean"] = ess_of_mean(chains)
        row["mcse_mean"] = row["sd"] / np.sqrt(row["ess_mean"])
        row["ess_bulk"] = array_stats.ess(values, method="bulk")
        row["ess_tail"] = array_stats.ess(values, method="tail", prob=(0.05, 0.95))
        # arviz-stats wants two chains. One chain is compared with itself, half against half.
        halves = values if len(values) > 1 else values[0, : values.size // 2 * 2].reshape(2, -1)
        row["r_hat"] = array_stats.rhat(halves)
    row |= zip(QUANTILES, np.quantile(chains, list(QUANTILES.values())), strict=True)
    return {key: float(value) for key, value in row.items()}


def summarise(draws: Floats, names: Sequence[str], threads: int | None = None) -> pd.DataFrame:
    """A row per parameter, from draws of shape (chain, draw, parameter)."""
    with (
        warnings.catch_warnings(action="ignore", category=RuntimeWarning),
        ThreadPoolExecutor(threads or min(4, os.cpu_count() or 1)) as pool,
    ):
        rows = list(pool.map(_describe, np.moveaxis(draws, 2, 0)))
    table = pd.DataFrame(rows, index=pd.Index(names, name="parameter"))
    table["stuck"] = (draws == draws[:, :1]).all(axis=1).any(axis=0)
    # An improper posterior piles up against the limits of a float, where it seems to mix well.
    table["runaway"] = (table["q50"] != 0) & ~table["q50"].abs().between(1e-290, 1e290)
    enough = (table["ess_bulk"] >= MIN_ESS) & (table["ess_tail"] >= MIN_ESS)
    table["converged"] = (
        (table["r_hat"] <= MAX_R_HAT) & enough & ~(table["stuck"] | table["runaway"])
    )
    return table
