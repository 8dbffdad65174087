"""The rival to weibull.py. It answers the same questions, so the report sets them side by side."""

import numpy as np
from scipy import special, stats
from weibull import AGE, HORIZON, MONTHS, prepare  # noqa: F401


def log_prior(median, spread):
    return stats.lognorm.logpdf(median, 1, scale=100) + stats.lognorm.logpdf(spread, 1)


def log_likelihood(median, spread, data):
    life = stats.lognorm(spread, scale=median)
    return np.where(data.failed, life.logpdf(data.months), life.logsf(data.months))


def derived(median, spread):
    life = stats.lognorm(spread, scale=median)
    running = life.sf(AGE)
    return {
        "median_remaining_life": median * np.exp(-spread * special.ndtri(running / 2)) - AGE,
        "chance_to_fail_within_a_year": 1 - life.sf(AGE + HORIZON) / running,
    }


def curves(median, spread, data):
    surviving = stats.lognorm.sf(MONTHS, spread, scale=median)
    return {"survival": {"months": MONTHS, "share running": surviving, "observed": data.survival}}


def simulate(median, spread, data, rng):
    lives = rng.lognormal(np.log(median), spread, len(data.months))
    return {"months": np.minimum(lives, data.watched), "failed": lives < data.watched}
