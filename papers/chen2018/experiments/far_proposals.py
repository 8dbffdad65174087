"""Claim C2, exactly: the error of a whole run, and proposals that miss the posterior."""

import numpy as np
import pandas as pd

from mhlab.study.results import Results
from papers.exact_runs import analyse, chain_from, mean_wait, run_error

EDGES = np.linspace(0, 10, 251)  # The paper's trace axis, in eighths of a posterior sd.
CENTRES = (4.5, 4.0, 3.5, 3.0)  # For the matched proposal, moved off the sample mean.
MATCHED, UNIFORM = "independence_normal", "independence_uniform"


def run(results: Results) -> dict[str, pd.DataFrame]:
    matched = results.studies["chen2018"].variants[MATCHED]
    names = list(matched.starts)
    starts = np.array(names, dtype=float)  # Each is named by its value.

    errors = []
    for variant in (MATCHED, UNIFORM):
        chain, cells = chain_from(analyse(results, "chen2018", variant), EDGES, starts)
        rmse = run_error(chain, chain.values, matched.burn_in, matched.steps).rmse
        columns = {"exact_rmse": rmse[cells], "first_move": mean_wait(chain, cells)}
        errors.append(pd.DataFrame({"variant": variant, "start": names, **columns}))

    missed = []
    for centre in CENTRES:
        candidate = matched.proposal["candidate"] | {"loc": centre}
        exact = analyse(results, "chen2018", MATCHED, candidate=candidate)
        distances = exact.approach([matched.steps]).distance
        missed.append(
            {
                "centre": centre,
                "sds_away": (exact.mean - centre) / exact.sd,
                "least_distance": distances.min().round(3),
                "greatest_distance": distances.max().round(3),
            }
        )
    return {"errors": pd.concat(errors, ignore_index=True), "missed": pd.DataFrame(missed)}
