"""A heavy-tailed target, and the chance of its tails."""

import numpy as np

DEGREES_OF_FREEDOM, TAIL = 5.0, 4.0


def log_density(x):
    return -(DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(x[0] ** 2 / DEGREES_OF_FREEDOM)


def derived(x):
    return {"in_tail": np.abs(x[0]) > TAIL}
