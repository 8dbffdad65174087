"""What share of a cheap call the verdict takes, on random walks that barely converge."""

import time
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import stats

import mhlab
from mhlab.analysis.running.job import Progress

CHAINS, SEEDS = 4, 100
GOAL_SHARE, GOAL_SECONDS = 0.25, 0.002  # Either will do.


def banana(x: Any) -> Any:
    return -0.5 * (x[0] ** 2 / 4 + (x[1] - 0.5 * x[0] ** 2) ** 2)


def normal(x: Any) -> Any:
    return -0.5 * np.sum(x**2)


class Walk(NamedTuple):
    density: Any
    parameters: int
    sd: float
    steps: int


WALKS = [
    Walk(banana, 2, 0.2, 100_000),
    Walk(banana, 2, 0.35, 100_000),
    Walk(normal, 1, 0.25, 10_000),
    Walk(normal, 1, 0.08, 100_000),
    Walk(normal, 10, 0.15, 50_000),
]


def timed(walk: Walk, seed: int) -> dict[str, float]:
    proposal, start = mhlab.RandomWalk(stats.norm(0, walk.sd)), np.zeros((CHAINS, walk.parameters))
    seconds = {}

    def timing(name: str, function: Any) -> Any:
        def call(*args: Any, **options: Any) -> Any:
            began = time.process_time()
            result = function(*args, **options)
            seconds[name] = time.process_time() - began
            return result

        return call

    sample = timing("call", mhlab.sample)
    with patch.object(Progress, "verdict", timing("verdict", Progress.verdict)):
        run = sample(walk.density, proposal, start, steps=walk.steps, seed=seed, progress=False)
    return seconds | {"converged": run.converged}


def row(walk: Walk) -> dict[str, Any]:
    timed(walk, seed=0)  # It compiles.
    runs = pd.DataFrame(timed(walk, seed) for seed in range(1, SEEDS + 1))
    shares = runs["verdict"] / runs["call"]
    return {
        "target": f"{walk.density.__name__}, {walk.parameters}",
        "step's sd": walk.sd,
        "steps": walk.steps,
        "converged": runs["converged"].sum(),
        "call, ms": 1000 * runs["call"].median(),
        "verdict, ms": 1000 * runs["verdict"].median(),
        "within the goal": ((shares <= GOAL_SHARE) | (runs["verdict"] <= GOAL_SECONDS)).sum(),
        "largest share": shares.max(),
    }


def near_its_limits() -> pd.DataFrame:
    return pd.DataFrame(map(row, WALKS))
