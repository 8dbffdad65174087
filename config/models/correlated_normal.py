"""A normal with unit variances, in which neighbours have correlation 0.5."""

CORRELATION = 0.5


def log_density(x):
    innovations = x[1:] - CORRELATION * x[:-1]
    return -0.5 * (x[0] ** 2 + (innovations**2).sum() / (1 - CORRELATION**2))
