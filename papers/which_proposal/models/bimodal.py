"""Two equal, round normal modes on the diagonal. Every coordinate has mean 0 and sd 1."""

import numpy as np

DIMENSION, GAP = 5, 8.0  # The gap is in sds of one mode.
MODE_SD = (1 + GAP**2 / (4 * DIMENSION)) ** -0.5
CENTRE = (1 - MODE_SD**2) ** 0.5


def log_density(x):
    upper, lower = ((x - CENTRE) ** 2).sum(), ((x + CENTRE) ** 2).sum()
    return np.logaddexp(-0.5 * upper / MODE_SD**2, -0.5 * lower / MODE_SD**2)
