"""chen2018: the mean of normal data with variance 1, under a Student-t(5) prior."""

from typing import Any

import numpy as np


def generate(size, sample_mean):
    """The sample mean is sufficient, so any draws shifted onto it give the paper's posterior."""
    draws = np.random.default_rng(0).normal(5.0, 1.0, size)
    return {"y": draws - draws.mean() + sample_mean}


def prepare(table):
    return {"size": len(table), "mean": table["y"].mean()}


def log_density(x: Any, data: Any, prior_location: float = 0.0) -> float:
    mu = x[0]
    log_prior = -3.0 * np.log1p((mu - prior_location) ** 2 / 5.0)
    return log_prior - 0.5 * data.size * (mu - data.mean) ** 2
