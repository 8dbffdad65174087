"""A normal with unit variances, in which neighbours are strongly correlated."""

from papers.wang2016.models import correlated_normal

CORRELATION = 0.9


def log_density(x):
    return correlated_normal.log_density(x, CORRELATION)
