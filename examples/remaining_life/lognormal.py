"""Lognormal lifetimes, censored in the same way: the rival to the Weibull model."""

import numpy as np
from scipy import special, stats
from weibull import AGE, HORIZON, MONTHS, prepare  # noqa: F401


def log_prior(typical_life, spread):
    return stats.lognorm.logpdf(typical_life, 1, scale=100) + stats.lognorm.logpdf(spread, 1)


def log_likelihood(typical_life, spread, data):
    life = stats.lognorm(spread, scale=typical_life)
    return np.where(data.failed, life.logpdf(data.months), life.logsf(data.months))


def derived(typical_life, spread):
    life = stats.lognorm(spread, scale=typical_life)
    running = life.sf(AGE)
    return {
        "median_remaining_life": typical_life * np.exp(-spread * special.ndtri(running / 2)) - AGE,
        "chance_to_fail_within_a_year": 1 - life.sf(AGE + HORIZON) / running,
    }


def curves(typical_life, spread, data):
    surviving = stats.lognorm.sf(MONTHS, spread, scale=typical_life)
    return {"survival": {"months": MONTHS, "share running": surviving, "observed": data.survival}}


def simulate(typical_life, spread, data, rng):
    lives = rng.lognormal(np.log(typical_life), spread, len(data.months))
    return {"months": np.minimum(lives, data.watched), "failed": lives < data.watched}
