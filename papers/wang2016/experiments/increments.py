"""Claim W14: walks on a standard normal, with each law of increment that the paper recommends."""

import warnings
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import mhlab
from mhlab.study.results import Results
from papers.estimates import Estimate, average
from papers.which_proposal.models.normal import log_density

FREEDOM = 5
DIMENSIONS = (2, 10)
LENGTHS = (1.6, 2.4, 3.6)  # The increment's root mean square length, about the known best of 2.4.
CHAINS, STEPS = 400, 1_000  # That is over 30 times the slowest tuned walk's IAT.
LAWS: dict[str, Callable[[float, int], Any]] = {
    "normal": lambda length, dimension: stats.norm(0, length / dimension**0.5),
    "scaled t": lambda length, dimension: stats.t(
        FREEDOM, 0, length / dimension**0.5 / stats.t.std(FREEDOM)
    ),
    "sphere": lambda length, _: mhlab.UniformSphere(length),
}


def _walk(law: str, dimension: int, length: float, rng: np.random.Generator) -> dict[str, Any]:
    # The errors of the chains' means are the measure, so a short run's verdict does not matter.
    with warnings.catch_warnings(action="ignore", category=mhlab.ConvergenceWarning):
        chains = mhlab.sample(
            log_density,
            mhlab.RandomWalk(LAWS[law](length, dimension)),
            start=rng.normal(size=(CHAINS, dimension)),
            steps=STEPS,
            burn_in=0,
            seed=int(rng.integers(2**32)),
            threads=1,
            progress=False,
        )
    squared_errors = (chains.draws.mean(axis=1) ** 2).mean(axis=1)
    return (
        {"increment": law, "dimension": dimension, "length": length}
        | average(chains.acceptance_rate).columns("acceptance")
        | (Estimate(1 / STEPS) / average(squared_errors)).columns("efficiency")
    )


def run(results: Results) -> pd.DataFrame:
    rng = np.random.default_rng(results.studies["wang2016"].variants["walk_a1"].base_seed)
    cases = product(LAWS, DIMENSIONS, LENGTHS)
    return pd.DataFrame(_walk(law, dimension, length, rng) for law, dimension, length in cases)
