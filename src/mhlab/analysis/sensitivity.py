"""How much each result leans on the prior, by power scaling (Kallioinen et al. 2024)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from mhlab.arrays import Floats

# The paper's, and ArviZ's.
_POWERS = (0.99, 1.01)
_THRESHOLD = 0.05


def sensitivity(
    rows: Floats, names: Sequence[str], log_prior: Floats, log_likelihood: Floats
) -> pd.DataFrame:
    """`rows` is (draw, quantity), and each log density has a value per draw."""
    prior, likelihood = _shift(rows, log_prior), _shift(rows, log_likelihood)
    leans = prior >= _THRESHOLD
    cause = np.where(
        likelihood >= _THRESHOLD, "prior and data may conflict", "prior outweighs data"
    )
    return pd.DataFrame(
        {
            "parameter": names,
            "prior": prior,
            "likelihood": likelihood,
            "leans_on_prior": leans,
            "diagnosis": np.where(leans, cause, ""),
        }
    )


def _shift(rows: Floats, log_density: Floats) -> Floats:
    """How fast each quantity's distribution moves as this density is raised to a power."""
    shifts, varies = np.zeros(rows.shape[1]), np.ptp(rows, axis=0) > 0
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
