"""Weibull lifetimes, some of them censored: those bearings were still running when last seen.

The data are synthetic: 40 draws with shape 2.2 and scale 80, each watched for 40 to 110 months.
"""

import numpy as np
from scipy import stats

AGE, HORIZON = 60.0, 12.0  # In months.
MONTHS = np.linspace(0, 150, 61)

# Each function takes the parameters that it needs by name. Only the first two are required.


def log_prior(shape, scale):
    return stats.lognorm.logpdf(shape, 1, scale=2) + stats.lognorm.logpdf(scale, 1, scale=100)


def log_likelihood(shape, scale, data):
    """One value for each bearing."""
    life = stats.weibull_min(shape, scale=scale)
    return np.where(data.failed, life.logpdf(data.months), life.logsf(data.months))


def derived(shape, scale):
    """What we want to know: the outlook for a bearing that has reached AGE."""
    used = (AGE / scale) ** shape
    return {
        "median_remaining_life": scale * (used + np.log(2)) ** (1 / shape) - AGE,
        "chance_to_fail_within_a_year": 1 - np.exp(used - ((AGE + HORIZON) / scale) ** shape),
    }


def curves(shape, scale, data):
    surviving = stats.weibull_min.sf(MONTHS, shape, scale=scale)
    return {"survival": {"months": MONTHS, "share running": surviving, "observed": data.survival}}


def simulate(shape, scale, data, rng):
    """Data as they might have been, to set beside the real ones."""
    lives = scale * rng.weibull(shape, len(data.months))
    return {"months": np.minimum(lives, data.watched), "failed": lives < data.watched}


def prepare(table):
    """Runs once, in pandas. What it returns becomes `data`."""
    months, failed = table["months"], table["status"] == "Failed"
    kaplan_meier = stats.ecdf(stats.CensoredData.right_censored(months, ~failed)).sf
    survival = np.array([months[failed], kaplan_meier.evaluate(months[failed])])
    return {"months": months, "failed": failed, "watched": table["watched"], "survival": survival}
