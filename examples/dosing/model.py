"""A drug is swallowed, absorbed from the gut, and cleared by an enzyme that can be saturated.

Each patient has their own capacity to clear it and their own volume to spread it over. The two are
correlated, since larger patients have more of both. A new patient is one more draw from that
population, with no readings.

The data are synthetic: eight patients with a typical capacity of 60 mg/h and volume of 30 L,
spreads of 0.3 and 0.25 in their logs, a correlation of 0.6, absorption at 1.2 an hour, half
saturation at 5 mg/L, and errors of 10%.
"""

import numpy as np
from scipy import integrate, stats

import mhlab

NEW_DOSE, TARGET = 400.0, 4.0  # In mg and mg/L. The level should be above the target at 6 hours.
HOURS = np.linspace(0, 12, 49)


def log_prior(typical, spread, correlation, absorption, saturation, noise):
    return (
        stats.lognorm.logpdf(typical, 1, scale=50).sum()
        + stats.halfnorm.logpdf(spread, scale=0.5).sum()
        + mhlab.lkj.logpdf(correlation, 2)
        + stats.lognorm.logpdf(absorption, 0.7)
        + stats.lognorm.logpdf(saturation, 0.7, scale=5)
        + stats.halfnorm.logpdf(noise, scale=0.3)
    )


def log_population(effects, new_effects, spread, correlation):
    """An effect is the log of a patient's capacity or volume over the typical one."""
    everyone = np.vstack([effects, new_effects])
    return stats.multivariate_normal.logpdf(everyone, cov=correlation * np.outer(spread, spread))


def levels(own, dose, absorption, saturation, hours):
    """In the blood, as (hour, patient). `own` has a row per patient, and `hours` starts at 0."""
    capacity, volume = own.T

    def change(level, hour):
        absorbed = absorption * dose * np.exp(-absorption * hour)
        return (absorbed - capacity * level / (saturation + level)) / volume

    return integrate.odeint(change, np.zeros(len(own)), hours)


def expected(effects, typical, absorption, saturation, data):
    """At each reading."""
    found = levels(typical * np.exp(effects), data.doses, absorption, saturation, data.times)
    return found[data.time_index, data.patient_index]


def log_likelihood(effects, typical, absorption, saturation, noise, data):
    level = expected(effects, typical, absorption, saturation, data)
    return stats.lognorm.logpdf(data.level, noise, scale=level)


def derived(new_effects, typical, absorption, saturation):
    own = typical * np.exp(new_effects[None, :])
    level = levels(own, NEW_DOSE, absorption, saturation, np.array([0.0, 6.0]))[1, 0]
    return {"new_level": level, "on_target": level > TARGET}


def curves(effects, new_effects, typical, absorption, saturation, data):
    new = levels(typical * np.exp([new_effects]), NEW_DOSE, absorption, saturation, HOURS)
    each = levels(typical * np.exp(effects), data.doses, absorption, saturation, HOURS)
    return {
        "new_patient": {"hours": HOURS, "predicted": new[:, 0]},
        "patients": {"hours": HOURS, "level": each.T},
    }


def simulate(effects, typical, absorption, saturation, noise, data, rng):
    level = expected(effects, typical, absorption, saturation, data)
    return {"level": rng.lognormal(np.log(level), noise)}


def prepare(table):
    """Adds the times at which to solve, and a dose per patient, in the order of the labels."""
    times = np.union1d(0, table["hours"])
    doses = table.groupby("patient", sort=False)["dose"].first()
    return {
        **table,
        "times": times,
        "time_index": times.searchsorted(table["hours"]),
        "doses": doses,
    }
