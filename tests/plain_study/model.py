"""Weibull lifetimes, some of them censored: those bearings were still running when last seen.

lifetimes.csv is synthetic: 40 draws with shape 2.2 and scale 80, each watched for 40 to 110 months.
"""

import numpy as np

AGE, HORIZON = 60.0, 12.0  # In months.


def prepare(table):
    """Optional. Runs once, in pandas. What it returns becomes `data`."""
    if unknown := set(table["status"]) - {"Failed", "Running"}:
        raise ValueError(f"status must be Failed or Running, not {unknown}")
    return {"months": table["months"], "failed": table["status"] == "Failed"}


def log_density(x, data):
    shape, scale = x
    ratio = data.months / scale
    log_hazard = np.log(shape / scale) + (shape - 1) * np.log(ratio)
    log_likelihood = np.sum(data.failed * log_hazard - ratio**shape)
    return log_likelihood + log_normal(shape, 2.0, 1.0) + log_normal(scale, 100.0, 1.0)


def log_normal(value, median, spread):
    return -np.log(value) - 0.5 * (np.log(value / median) / spread) ** 2


def derived(x, data):
    """Optional. Functions of each draw: here, the outlook for a bearing that has reached AGE."""
    shape, scale = x
    used = (AGE / scale) ** shape
    return {
        "median_remaining_life": scale * (used + np.log(2)) ** (1 / shape) - AGE,
        "chance_to_fail_within_a_year": 1 - np.exp(used - ((AGE + HORIZON) / scale) ** shape),
    }
