"""Claim W10, exactly: independence proposals with light and heavy tails, on a Student-t target.

Simulation is of little use here. With light tails the error comes from rare, long stays in the
tail, so its estimate from a few hundred seeds can be off by a factor of several.
"""

import numpy as np
import pandas as pd
from scipy import stats

import mhlab
from mhlab.arrays import Floats
from mhlab.study.results import Results
from papers.exact_runs import chain_from, mean_wait, run_error

FREEDOM, TAIL, FAR_OUT = 5.0, 4.0, 8.0
BURN_IN, STEPS = 1_000, 10_000
PROPOSALS = {
    "Normal, sd 1": ("light", stats.norm()),
    "Normal, the target's sd": ("light", stats.norm(0, stats.t.std(FREEDOM))),
    "Student-t, 3 degrees": ("heavy", stats.t(3)),
    "Cauchy": ("heavy", stats.cauchy()),
}
# Even where the normal proposals reach, and then wider.
_RIGHT = np.concatenate([np.arange(1, 81) / 10, np.geomspace(8, 500, 16)[1:]])
EDGES = np.concatenate([-_RIGHT[::-1], [0.0], _RIGHT])


def log_density(x: Floats) -> float:
    return -(FREEDOM + 1) / 2 * np.log1p(x[0] ** 2 / FREEDOM)


def run(results: Results) -> pd.DataFrame:
    rows = []
    for name, (tails, candidate) in PROPOSALS.items():
        exact = mhlab.exact_analysis(log_density, mhlab.Independence(candidate), start=[0.0])
        chain, (centre, far_out) = chain_from(exact, EDGES, np.array([0.0, FAR_OUT]))
        in_tail = (np.abs(chain.states) > TAIL).astype(float)
        error, truth = run_error(chain, in_tail, BURN_IN, STEPS), chain.masses @ in_tail
        rows.append(
            {
                "proposal": name,
                "tails": tails,
                "acceptance": exact.acceptance,
                "tail_probability": truth,
                "expected_estimate": truth + error.bias[centre],
                "rmse": error.rmse[centre],
                "wait_far_out": float(mean_wait(chain, far_out)),
            }
        )
    return pd.DataFrame(rows)
