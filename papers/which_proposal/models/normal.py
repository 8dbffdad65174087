"""N(0, I), in as many dimensions as the study declares."""


def log_density(x):
    return -0.5 * (x**2).sum()
