"""Claim W6, exactly: the walk's IAT over a sweep of step sizes, on both scales."""

import pandas as pd

from mhlab.study.results import Results
from papers.exact_runs import analyse

SWEEPS = {
    "natural": ("walk_a1", (0.03, 0.05, 0.08, 0.12, 0.15, 0.18, 0.22, 0.3, 0.5, 1.0, 3.0, 8.0)),
    "logit": ("logit_b1", (0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 1.0, 1.4, 2.5, 5.0, 10.0)),
}


def run(results: Results) -> pd.DataFrame:
    rows = []
    for scale, (variant, reaches) in SWEEPS.items():
        for reach in reaches:
            step = {"distribution": "uniform", "loc": -reach, "scale": 2 * reach}
            exact = analyse(results, "wang2016", variant, step=step)
            rows.append(
                {"scale": scale, "reach": reach, "acceptance": exact.acceptance, "iat": exact.iat}
            )
    return pd.DataFrame(rows)
