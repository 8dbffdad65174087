"""How much each result leans on the prior, by power scaling (Kallioinen et al. 2024)."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from mhlab.analysis.diagnostics import clipped
from mhlab.arrays import Floats

# The paper's, and ArviZ's.
_POWERS = (0.99, 1.01)
_THRESHOLD = 0.05
_TAIL = 0.025  # Of the prior, on each side.


def sensitivity(
    rows: Floats,
    names: Sequence[str],
    log_prior: Floats,
    log_likelihood: Floats,
    prior_rows: Callable[[], Floats | None],
) -> pd.DataFrame:
    """`rows` is (draw, quantity), and each log density has a value per draw.

    `prior_rows` gives the same quantities under the prior, if it can. Weak data move a quantity
    both ways too, so it takes a posterior in the prior's tail to show a conflict.
    """
    prior, likelihood = _shift(rows, log_prior), _shift(rows, log_likelihood)
    leans, both_count = prior >= _THRESHOLD, likelihood >= _THRESHOLD
    in_tail = np.zeros(len(names), dtype=bool)
    beforehand = prior_rows() if leans.any() else None
    if beforehand is not None:
        low, high = np.quantile(beforehand, [_TAIL, 1 - _TAIL], axis=0, method="inverted_cdf")
        median = np.median(rows, axis=0)
        in_tail = (median < low) | (median > high)
    diagnosis = np.select(
        [~leans, in_tail, both_count],
        ["", "prior and data may conflict", "prior and data both count"],
        "prior outweighs data",
    )
    columns = {"prior": prior, "likelihood": likelihood, "leans_on_prior": leans}
    return pd.DataFrame({"parameter": names, **columns, "diagnosis": diagnosis})


def _shift(rows: Floats, log_density: Floats) -> Floats:
    """How fast each quantity's distribution moves as this density is raised to a power."""
    shifts, rows = np.where(np.isnan(rows).any(axis=0), np.nan, 0.0), clipped(rows, axis=0)
    varies = (np.ptp(rows, axis=0) > 0) & (shifts == 0)
    if np.ptp(log_density) and varies.any():
        quantities = rows.T[varies, None]
        weights = (np.broadcast_to(_weights(log_density, p), quantities.shape) for p in _POWERS)
        shifts[varies] = array_stats.power_scale_sense(quantities, *weights, *_POWERS)
    return shifts


def _weights(log_density: Floats, power: float) -> Floats:
    log_weights = (power - 1) * log_density
    try:
        with np.errstate(all="ignore"):
            smoothed = array_stats.power_scale_lw(log_density, alpha=power)
        log_weights = smoothed if np.isfinite(smoothed).all() else log_weights
    except ValueError:  # The largest weights are all equal, so they have no tail to smooth.
        pass
    return np.asarray(np.exp(log_weights - log_weights.max()))
