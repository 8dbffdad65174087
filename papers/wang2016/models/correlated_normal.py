"""A normal with unit variances, in which neighbours are correlated."""


def log_density(x, correlation=0.5):
    innovations = x[1:] - correlation * x[:-1]
    return -0.5 * (x[0] ** 2 + (innovations**2).sum() / (1 - correlation**2))
