"""Equal parts of N(-4, 1) and N(4, 1)."""

import numpy as np

MODE = 4.0


def log_density(x):
    return np.logaddexp(-0.5 * (x[0] + MODE) ** 2, -0.5 * (x[0] - MODE) ** 2)
