"""Wrong on purpose: the likelihood is used outside [0, 1], where its factors can be negative."""

import numpy as np

from papers.wang2016.models import wang2016

prepare = wang2016.prepare


def log_density(x, data):
    factors = x[0] * data.first + (1 - x[0]) * data.second
    if (factors < 0).sum() % 2 == 1:
        return -np.inf  # A negative likelihood gives a negative ratio, which is never accepted.
    return np.log(np.abs(factors)).sum()
