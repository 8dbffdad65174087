"""Claim W3: on how many fresh samples does the unchecked walk leave [0, 1]?

Each chain has data of its own, which no study can express, so NumPy steps them all at once.
"""

import numpy as np
import pandas as pd

from mhlab.arrays import Floats
from mhlab.study.results import Results
from papers.estimates import share
from papers.wang2016.models import wang2016

SAMPLES, STEPS, REACH = 400, 1_000, 1.0
COUNTS = (65, 70)  # Of points in the first component: our data's, and the likeliest.
ANY_COUNT = "any"


def last_states(samples: Floats, start: float, rng: np.random.Generator) -> Floats:
    """Of a walk on each row of `samples`. A negative likelihood rejects."""
    first, second = wang2016.components(samples)

    def log_likelihood(theta: Floats) -> Floats:
        factors = second + theta[:, None] * (first - second)
        is_negative = (factors < 0).sum(axis=1) % 2 == 1
        return np.where(is_negative, -np.inf, np.log(np.abs(factors)).sum(axis=1))

    theta = np.full(len(samples), start)
    current = log_likelihood(theta)
    for _ in range(STEPS):
        candidate = theta + rng.uniform(-REACH, REACH, theta.size)
        offered = log_likelihood(candidate)
        accepted = np.log(rng.random(theta.size)) < offered - current
        theta[accepted], current[accepted] = candidate[accepted], offered[accepted]
    return theta


def run(results: Results) -> pd.DataFrame:
    walk = results.studies["wang2016"].variants["walk_a1"]
    rng = np.random.default_rng(walk.base_seed)
    counts = {str(count): np.full(SAMPLES, count) for count in COUNTS}
    counts[ANY_COUNT] = rng.binomial(wang2016.SIZE, wang2016.TRUE_WEIGHT, SAMPLES)
    rows = []
    for name, count in counts.items():
        in_first = np.arange(wang2016.SIZE) < count[:, None]
        samples = rng.normal(np.where(in_first, *wang2016.MEANS), wang2016.SD)
        last = last_states(samples, walk.starts["0"]["theta"], rng)
        escaped = share((last < 0) | (last > 1))
        rows.append({"count": name, "samples": SAMPLES, **escaped.columns("ends_outside")})
    return pd.DataFrame(rows)
