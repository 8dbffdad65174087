"""A round multivariate Student-t, scaled so that each coordinate has sd 1."""

import numpy as np

FREEDOM = 7  # With much fewer, the error of a mean square is too wild to measure over seeds.
KURTOSIS = 3 + 6 / (FREEDOM - 4)


def log_density(x):
    return -0.5 * (FREEDOM + x.size) * np.log1p((x**2).sum() / (FREEDOM - 2))
