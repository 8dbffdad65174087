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


def log_prior(capacity, volume, spread, correlation, absorption, saturation, noise):
    return (
        stats.lognorm.logpdf(capacity, 1, scale=50)
        + stats.lognorm.logpdf(volume, 1, scale=50)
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


def levels(effects, dose, hours, capacity, volume, absorption, saturation):
    """In the blood, as (hour, patient). `effects` has a row per patient. `hours` starts at 0."""
    own_capacity, own_volume = capacity * np.exp(effects[:, 0]), volume * np.exp(effects[:, 1])

    def change(level, hour):
        absorbed = absorption * dose * np.exp(-absorption * hour)
        return (absorbed - own_capacity * level / (saturation + level)) / own_volume

    return integrate.odeint(change, np.zeros(len(effects)), hours)


def expected(effects, data, *kinetics):
    """At each reading."""
    return levels(effects, data.doses, data.times, *kinetics)[data.time_index, data.patient_index]


def log_likelihood(effects, capacity, volume, absorption, saturation, noise, data):
    level = expected(effects, data, capacity, volume, absorption, saturation)
    return stats.lognorm.logpdf(data.level, noise, scale=level)


def derived(new_effects, capacity, volume, absorption, saturation):
    kinetics = capacity, volume, absorption, saturation
    level = levels(new_effects[None, :], NEW_DOSE, np.array([0.0, 6.0]), *kinetics)[1, 0]
    return {"new_level": level, "on_target": level > TARGET}


def curves(effects, new_effects, capacity, volume, absorption, saturation, data):
    kinetics = capacity, volume, absorption, saturation
    new = levels(new_effects[None, :], NEW_DOSE, HOURS, *kinetics)
    each = levels(effects, data.doses, HOURS, *kinetics)
    return {
        "new_patient": {"hours": HOURS, "predicted": new[:, 0]},
        "patients": {"hours": HOURS, "level": each.T},
    }


def simulate(effects, capacity, volume, absorption, saturation, noise, data, rng):
    level = expected(effects, data, capacity, volume, absorption, saturation)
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
