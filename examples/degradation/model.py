"""Each seal wears at its own rate, and the rates come from one population.

A young seal with two readings thus borrows from the older ones. Wear grows as a power of age, and a
seal's life ends at 2.5 mm. The data are synthetic, with a typical rate of 0.12, a spread of 0.25, a
power of 1.2 and noise of 0.06 mm.
"""

import numpy as np
from scipy import stats

LIMIT = 2.5  # Millimetres of wear, at which a seal has failed.
KHOURS = np.linspace(0, 15, 31)


def log_prior(typical_rate, spread, power, noise):
    return (
        stats.lognorm.logpdf(typical_rate, 2, scale=0.1)
        + stats.halfnorm.logpdf(spread)
        + stats.lognorm.logpdf(power, 0.5)
        + stats.halfnorm.logpdf(noise, scale=0.5)
    )


def log_population(rate, typical_rate, spread):
    return stats.lognorm.logpdf(rate, spread, scale=typical_rate)


def wear(rate, power, data):
    """At each reading. `labels: pump` gives the data the column `pump_index`."""
    return rate[data.pump_index] * data.khours**power


def log_likelihood(rate, power, noise, data):
    return stats.norm.logpdf(data.wear_mm, wear(rate, power, data), noise)


def derived(rate, power, data):
    """A value per pump, which takes its label."""
    return {"remaining_life": (LIMIT / rate) ** (1 / power) - data.age}


def curves(rate, power):
    """A row per pump. Both keys are columns, so each pump's readings are drawn too."""
    return {"wear": {"khours": KHOURS, "wear_mm": np.outer(rate, KHOURS**power)}}


def simulate(rate, power, noise, data, rng):
    return {"wear_mm": rng.normal(wear(rate, power, data), noise)}


def prepare(table):
    """Adds each pump's age. Like the labels, the pumps come in the order of their first rows."""
    return {**table, "age": table.groupby("pump", sort=False)["khours"].max()}
