"""Uniform on whatever the study's bounds and constraints allow."""


def log_density(x):
    return 0.0
