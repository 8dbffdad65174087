"""Posterior predictive checks: do data simulated from the fit look like the real ones?"""

from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from mhlab.analysis.checks.bands import band
from mhlab.arrays import Floats
from mhlab.errors import InputError
from mhlab.model.over_draws import OverDraws
from mhlab.model.replicates import Replicates, is_binary

_GRID = 100
_CALIBRATED_ROWS = 400  # Enough to see a tenth become a sixth.
_OUTSIDE = 0.1  # The share that a 90% interval leaves out.
_REFERENCE_DRAWS = 4_000  # Of that share by chance. They place its 2.5% tail to within 0.25%.
_TAIL = 0.025  # A statistic fits if it lies in the replicates' middle 95%.


class _Outcome:
    """A data column, and summaries of its replicates, which are not kept."""

    def __init__(self, observed: Any) -> None:
        self.present = np.flatnonzero(~np.isnan(observed.ravel() * 1.0))
        self.values = observed.ravel()[self.present] * 1.0
        self.statistics: dict[str, Any] = {"mean": np.mean}
        if not is_binary(self.values):
            self.statistics |= {"sd": _sd, "smallest": np.min, "largest": np.max}
            if (self.values == 0).sum() > 1:
                self.statistics["share of zeros"] = lambda values: np.mean(values == 0)
        # The data's own steps, and even ones between them, where only the replicates rise.
        steps = np.quantile(self.values, np.linspace(0, 1, _GRID), method="inverted_cdf")
        least, greatest = np.nan_to_num(steps[[0, -1]])
        even = np.linspace(least, greatest, _GRID)
        self.grid = np.union1d(steps, even if (steps % 1).any() else even.round())
        self.some = np.unique(np.linspace(0, self.present.size - 1, _CALIBRATED_ROWS).astype(int))
        self.seen: dict[str, list[Any]] = defaultdict(list)

    def summarise(self, values: Floats) -> dict[str, Any]:
        return {
            "statistics": [statistic(values) for statistic in self.statistics.values()],
            "cdf": np.searchsorted(np.sort(values), self.grid, side="right") / values.size,
            "some": values[self.some],
        }


def _sd(values: Floats) -> float:
    """NumPy's is NaN if a value is infinite, and would count as below the data's."""
    return float(np.std(values)) if np.isfinite(values).all() else np.inf


def check(
    replicates: Replicates, likelihood: OverDraws | None, rows: Floats, rng: np.random.Generator
) -> dict[str, Any]:
    """The tables `checks` and `predictive` of an Assessment."""
    outcomes = {name: _Outcome(column) for name, column in replicates.observed.items()}
    for row in rows:
        for name, replicate in replicates(row, rng).items():
            values = replicate.ravel()[outcomes[name].present]
            if np.isnan(values).any():
                where = replicates.support.describe(row)
                raise InputError(f"simulate gives NaN in {name!r} at {where}.")
            with np.errstate(all="ignore"):
                for key, summary in outcomes[name].summarise(values).items():
                    outcomes[name].seen[key].append(summary)
    checks, cdfs = [], []
    for name, outcome in outcomes.items():
        observed, simulated = outcome.summarise(outcome.values), outcome.seen["statistics"]
        for statistic, value, values in zip(
            outcome.statistics, observed["statistics"], np.transpose(simulated), strict=True
        ):
            checks.append(_row(name, statistic, value, values))
        # Each value of the likelihood must be that of one value of the outcome.
        if len(outcomes) == 1 and likelihood and likelihood.width == replicates.observed[name].size:
            checks.append(_calibration(name, outcome, likelihood, rows, rng))
        cdf = {"outcome": name, "value": outcome.grid, "observed": observed["cdf"]}
        cdfs.append(pd.DataFrame(cdf | band(np.array(outcome.seen["cdf"]))))
    return {"checks": pd.DataFrame(checks), "predictive": pd.concat(cdfs, ignore_index=True)}


def _row(outcome: str, statistic: str, observed: float, simulated: Floats) -> dict[str, Any]:
    """`p` is the share of replicates above the data, with ties counting half."""
    p = np.mean(simulated > observed) + np.mean(simulated == observed) / 2
    quantiles = {key: value for key, value in band(simulated).items() if key not in ("q25", "q75")}
    row = {"outcome": outcome, "statistic": statistic, "observed": observed}
    return row | quantiles | {"p": p, "fits": bool(_TAIL <= p <= 1 - _TAIL)}


def _calibration(
    name: str, outcome: _Outcome, likelihood: OverDraws, rows: Floats, rng: np.random.Generator
) -> dict[str, Any]:
    """The share of observations outside the 90% interval that all the others predict for them."""
    log_likelihoods = likelihood(rows, outcome.present[outcome.some]).T
    log_weights = -log_likelihoods
    for i, values in enumerate(log_likelihoods):
        with suppress(ValueError), np.errstate(all="ignore"):  # Equal weights need no smoothing.
            smoothed, _ = array_stats.psislw(values)
            log_weights[i] = np.where(np.isfinite(smoothed).all(), smoothed, log_weights[i])
    simulated = np.transpose(outcome.seen["some"])
    places = array_stats.loo_pit(
        simulated[:, None], outcome.values[outcome.some], log_weights[:, None], random_state=rng
    )
    outside = np.mean(np.abs(places - 0.5) > (1 - _OUTSIDE) / 2)
    expected = rng.binomial(places.size, _OUTSIDE, _REFERENCE_DRAWS) / places.size
    row = _row(name, "share outside their 90% intervals", outside, expected)
    # Too few outside is no misfit: a series that is simulated step by step has wider intervals.
    return row | {"fits": bool(row["p"] >= _TAIL)}
