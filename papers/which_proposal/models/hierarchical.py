"""y_j ~ N(theta_j, 1) and theta_j ~ N(mu, tau^2), with a flat mu and log tau ~ N(0, 0.5^2).

The chain sees mu, log tau and each theta_j less its posterior mean and over its posterior sd.
Given tau the model is normal, so those moments are integrals over tau alone.
"""

import numpy as np
from scipy import special

GROUPS, PRIOR_SD = 30, 0.5
Y = np.sqrt(2) * special.ndtri((np.arange(GROUPS) + 0.5) / GROUPS)  # A typical sample at tau = 1.


def _moments():
    log_tau = np.linspace(-4, 3, 1401)[:, None]
    variance = 1 + np.exp(2 * log_tau)  # Of y_j about mu.
    own = 1 - 1 / variance  # The weight of a group's own observation. Y averages 0.
    likelihood = variance ** ((1 - GROUPS) / 2) * np.exp(-0.5 * (Y**2).sum() / variance)
    weights = (likelihood * np.exp(-0.5 * (log_tau / PRIOR_SD) ** 2)).ravel()
    theta_variance = own + (1 - own) ** 2 * variance / GROUPS
    means = np.hstack([0 * log_tau, log_tau, own * Y])
    squares = means**2 + np.hstack([variance / GROUPS, 0 * log_tau, theta_variance + 0 * Y])
    mean, square = (np.average(each, axis=0, weights=weights) for each in (means, squares))
    return mean, np.sqrt(square - mean**2)


MEAN, SD = _moments()


def log_density(x):
    values = MEAN + SD * x
    mu, log_tau, theta = values[0], values[1], values[2:]
    population = -0.5 * ((theta - mu) ** 2).sum() * np.exp(-2 * log_tau) - GROUPS * log_tau
    return population - 0.5 * ((Y - theta) ** 2).sum() - 0.5 * (log_tau / PRIOR_SD) ** 2
