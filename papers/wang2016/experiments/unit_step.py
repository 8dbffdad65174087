"""Claim W11, exactly: a normal step with sd 1, on one mode and on two."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import mhlab
from mhlab.analysis.exact.one_parameter import ExactAnalysis
from mhlab.arrays import Floats
from mhlab.study.results import Results
from papers.exact_runs import analyse, chain_from, mean_passage

MODE = 4.0
STEP_SDS = (1.0, 1.5, 2.0, 4.0, 8.0, 16.0, 32.0)
BEST_STEP = 2.4  # In the target's sds, as claim W9 finds.
_EDGES = np.linspace(-10, 10, 401)


def two_modes(x: Floats) -> float:
    return np.logaddexp(-0.5 * (x[0] + MODE) ** 2, -0.5 * (x[0] - MODE) ** 2)


def one_mode(x: Floats) -> float:
    return -0.5 * x[0] ** 2


def _walk(log_density: Callable[[Floats], float], sd: float) -> ExactAnalysis:
    return mhlab.exact_analysis(log_density, mhlab.RandomWalk(stats.norm(0, sd)), start=[-MODE])


def _crossing(sd: float) -> dict[str, float]:
    """From the top of one mode to within two sds of the other."""
    exact = _walk(two_modes, sd)
    chain, (start,) = chain_from(exact, _EDGES, np.array([-MODE]))
    steps = mean_passage(chain, chain.states > MODE - 2)[start]
    return {"step_sd": sd, "acceptance": exact.acceptance, "steps_to_cross": steps}


def run(results: Results) -> dict[str, pd.DataFrame]:
    def on_mixture(sd: float) -> ExactAnalysis:
        return analyse(results, "wang2016", "walk_a1", step={"distribution": "norm", "scale": sd})

    rows = []
    walks: dict[str, Callable[[float], ExactAnalysis]] = {
        "Standard normal": partial(_walk, one_mode),
        "The paper's posterior": on_mixture,
    }
    for target, walk in walks.items():
        unit = walk(1.0)
        tuned = walk(round(BEST_STEP * unit.sd, 3))
        iats = {"unit_step_iat": unit.iat, "tuned_iat": tuned.iat, "ratio": unit.iat / tuned.iat}
        rows.append({"target": target, "sd": unit.sd, **iats})
    return {"one_mode": pd.DataFrame(rows), "two_modes": pd.DataFrame(map(_crossing, STEP_SDS))}
