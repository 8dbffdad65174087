"""Effective draws per density evaluation: `auto` beside emcee's default move and PyMC's Metropolis.

python benchmarks/efficiency.py FOLDER    # holding pumps.csv, eight_schools.csv and kidiq.csv
"""

import logging
import sys
from pathlib import Path
from typing import Any

import emcee
import numpy as np
import pandas as pd
import pymc as pm
from posteriors import POSTERIORS, Posterior
from publishing import publish

import mhlab
from mhlab.analysis.diagnostics import summarise
from mhlab.model.data import as_data

STEPS, BURN_IN, CHAINS = 20_000, 2_000, 4


def worst_ess(draws: Any) -> float:
    return summarise(draws, list(map(str, range(draws.shape[2]))))["ess_bulk"].min()


def with_emcee(posterior: Posterior, table: pd.DataFrame, typical: Any) -> float:
    """Given every advantage: the log scale, and walkers that start inside the posterior."""
    positive, data = np.array([lower == 0 for lower, _ in posterior.bounds]), as_data(table)

    def density(z: Any) -> float:
        return posterior.log_density(np.where(positive, np.exp(z), z), data) + z[positive].sum()

    walkers = np.where(positive, np.log(np.abs(typical[:32])), typical[:32])
    sampler = emcee.EnsembleSampler(*walkers.shape, density)
    sampler.run_mcmc(emcee.State(walkers, random_state=np.random.RandomState(0).get_state()), STEPS)
    return worst_ess(sampler.get_chain(discard=BURN_IN).transpose(1, 0, 2)) / (len(walkers) * STEPS)


def pymc_model(name: str, table: pd.DataFrame) -> Any:
    data = as_data(table)
    with pm.Model() as model:
        if name == "pumps":
            alpha, beta = pm.Exponential("alpha", 1), pm.Gamma("beta", 0.1, 1)
            pm.Poisson(
                "y", pm.Gamma("rate", alpha, beta, shape=10) * data.khours, observed=data.failures
            )
        elif name == "eight_schools":
            effects = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=8)
            pm.Normal("y", effects, data.sigma, observed=data.y)
        else:
            line = pm.Flat("beta1") + pm.Flat("beta2") * data.mom_iq
            pm.Normal("y", line, pm.HalfCauchy("sigma", 2.5), observed=data.kid_score)
    return model


def with_pymc(name: str, table: pd.DataFrame) -> float:
    """It updates one coordinate at a time. Each update is counted as one evaluation."""
    with pymc_model(name, table):
        options = {
            "chains": CHAINS,
            "cores": 1,
            "progressbar": False,
            "compute_convergence_checks": False,
        }
        trace = pm.sample(
            STEPS - BURN_IN, tune=BURN_IN, step=pm.Metropolis(), random_seed=0, **options
        )
    draws = np.dstack([trace.posterior[key].to_numpy() for key in trace.posterior.data_vars])
    return worst_ess(draws) / (CHAINS * STEPS * draws.shape[2])


def compare(name: str, folder: Path) -> dict[str, Any]:
    posterior, table = POSTERIORS[name], pd.read_csv(folder / f"{name}.csv")
    options = {"data": table, "bounds": posterior.bounds, "steps": STEPS, "burn_in": BURN_IN}
    runs = [
        mhlab.sample(
            posterior.log_density, mhlab.Auto(), posterior.starts * 2, seed=seed, **options
        )
        for seed in range(5)
    ]
    ours = [worst_ess(run.draws) / run.evaluations.sum() for run in runs]
    peers = {
        "emcee": with_emcee(posterior, table, runs[0].draws[0, ::500]),
        "PyMC": with_pymc(name, table),
    }
    row = {"posterior": name, "auto, median": np.median(ours), "auto, least": min(ours), **peers}
    return row | {"least ratio": min(ours) / max(peers.values())}


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.ERROR)
    names = ("pumps", "eight_schools", "kidiq")
    publish("efficiency", pd.DataFrame(compare(name, Path(sys.argv[1])) for name in names))
