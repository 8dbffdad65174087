"""Small simulations on the paper's own model, for claims W5, W8 and W13."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

import mhlab
from mhlab.arrays import Floats
from mhlab.errors import ConvergenceWarning
from mhlab.model.data import as_data
from mhlab.study.results import Results
from papers.estimates import average
from papers.lookup import dataset
from papers.wang2016.models import wang2016

FRESH_DATA_SETS = 1_000
REPEATS, STEPS = 50, 10_000
REACHES = (0.01, 1.0, 10.0)


class LogitWalkOnTheta(mhlab.Proposal):
    """The logit walk seen from the natural scale, with the Jacobian in the proposal's density."""

    def __init__(self, reach: float) -> None:
        self.reach = reach

    def noise(self, rng: np.random.Generator, count: int, dimension: int) -> Floats:
        return rng.uniform(-self.reach, self.reach, (count, dimension))

    def propose(self, x: Floats, noise: Floats) -> Floats:
        return special.expit(special.logit(x) + noise)

    def log_density(self, candidate: Floats, x: Floats) -> float:
        return -np.log(2 * self.reach * candidate * (1 - candidate)).sum()


def _sample(proposal: Any, **settings: Any) -> mhlab.Run:
    return mhlab.sample(proposal=proposal, start=[0.5], steps=STEPS, threads=1, **settings)


def _two_views(model: dict[str, Any]) -> pd.DataFrame:
    rows = []
    for reach in REACHES:
        walk = mhlab.RandomWalk(stats.uniform(-reach, 2 * reach))
        on_logit = _sample(walk, space="unconstrained", burn_in=0, **model).draws
        on_theta = _sample(LogitWalkOnTheta(reach), burn_in=0, **model).draws
        differing = int((np.abs(on_logit - on_theta) > 1e-9).sum())
        rows.append({"reach": reach, "draws": on_logit.size, "differing_draws": differing})
    return pd.DataFrame(rows)


def _fresh_means(seed: int) -> Floats:
    rng = np.random.default_rng(seed)
    samples = (wang2016.draw(rng) for _ in range(FRESH_DATA_SETS))
    return np.array([wang2016.posterior_mean(y) for _, y in samples])


def _rejection(model: dict[str, Any]) -> pd.DataFrame:
    """One envelope, the prior, serves as both the rejection sampler's and the chain's."""
    envelope, data = stats.beta(1, 1), as_data(model["data"])
    peak = max(wang2016.log_density([theta], data) for theta in np.linspace(0.001, 0.999, 999))
    chains = _sample(mhlab.Independence(envelope), burn_in=100, chains=REPEATS, **model)
    size = REPEATS * round(STEPS * chains.acceptance_rate.mean())
    rejected = mhlab.rejection_sample(envelope=envelope, log_bound=peak + 0.001, size=size, **model)
    draws = chains.draws[..., 0]
    samples: dict[str, tuple[Any, Any]] = {
        "Rejection sampling": (rejected.draws.reshape(REPEATS, -1), rejected),
        "M-H": (draws, chains),
        "M-H without repeats": ([c[np.append(True, np.diff(c) != 0)] for c in draws], chains),
    }
    return pd.DataFrame(
        {"method": method, "acceptance": source.acceptance_rate.mean()}
        | average([np.mean(repeat) for repeat in repeats]).columns("mean")
        | average([np.std(repeat, ddof=1) for repeat in repeats]).columns("sd")
        for method, (repeats, source) in samples.items()
    )


def run(results: Results) -> dict[str, Any]:
    seed = results.studies["wang2016"].variants["beta_1_1"].base_seed
    model = {
        "log_density": wang2016.log_density,
        "data": dataset(results, "wang2016").columns,
        "bounds": [(0, 1)],
        "seed": seed,
    }
    # The paper's tiny and huge steps are meant to mix badly.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        two_views = _two_views(model)
    return {
        "two_views": two_views,
        "fresh_means": _fresh_means(seed),
        "rejection": _rejection(model),
    }
