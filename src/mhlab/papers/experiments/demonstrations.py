"""Small experiments, for claims C4, W5, W8 and W13."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from mhlab.arrays import Floats
from mhlab.library.rejection import rejection_sample
from mhlab.library.sampling import sample
from mhlab.model.data import as_data
from mhlab.proposals.custom import Proposal
from mhlab.proposals.independence import Independence
from mhlab.proposals.walk import RandomWalk
from mhlab.study.spec import Study
from mhlab.study.user_code import load_module

TOSSES, COIN_REPEATS = 30, 100_000
FRESH_DATA_SETS = 1_000
REPEATS, STEPS = 200, 10_000


class LogitWalkOnTheta(Proposal):
    """The logit walk seen from the natural scale, with the Jacobian in the proposal's density."""

    def __init__(self, reach: float) -> None:
        self.reach = reach

    def noise(self, rng: np.random.Generator, count: int, dimension: int) -> Floats:
        return rng.uniform(-self.reach, self.reach, (count, dimension))

    def propose(self, x: Floats, noise: Floats) -> Any:
        return special.expit(special.logit(x) + noise)

    def log_density(self, candidate: Floats, x: Floats) -> Any:
        return -np.log(2 * self.reach * candidate * (1 - candidate)).sum()


def _coin() -> pd.DataFrame:
    rng, heads, tables = np.random.default_rng(0), np.arange(TOSSES + 1), []
    for theta in (0.5, 0.1):
        tossed = (rng.random((COIN_REPEATS, TOSSES)) < theta).sum(axis=1)
        edges = np.concatenate([[-np.inf], heads[1:] - 0.5, [np.inf]]) / TOSSES
        normal = np.diff(stats.norm.cdf(edges, theta, np.sqrt(theta * (1 - theta) / TOSSES)))
        exact = stats.binom.pmf(heads, TOSSES, theta)
        laws = {
            "simulated": np.bincount(tossed, minlength=heads.size) / COIN_REPEATS,
            "simulated_mcse": np.sqrt(exact * (1 - exact) / COIN_REPEATS),
            "exact": exact,
            "normal": normal,
        }
        tables.append(
            pd.DataFrame({"theta": theta, "tosses": TOSSES, "heads": heads, **laws}).round(8)
        )
    return pd.concat(tables, ignore_index=True)


def _two_views(model: dict[str, Any]) -> pd.DataFrame:
    rows, shared = [], {"start": [0.5], "steps": STEPS, "burn_in": 0, "chains": 8, "threads": 1}
    for reach in (0.01, 1.0, 10.0):
        walk = RandomWalk(stats.uniform(-reach, 2 * reach))
        on_logit = sample(proposal=walk, space="unconstrained", **model, **shared).draws  # type: ignore[arg-type]
        on_theta = sample(proposal=LogitWalkOnTheta(reach), **model, **shared).draws  # type: ignore[arg-type]
        differing = int((np.abs(on_logit - on_theta) > 1e-9).sum())
        rows.append({"reach": reach, "draws": on_logit.size, "differing_draws": differing})
    return pd.DataFrame(rows)


def _fresh_data(module: Any) -> pd.DataFrame:
    samples = [module.draw(np.random.default_rng(seed)) for seed in range(FRESH_DATA_SETS)]
    rows = [(first.sum(), module.posterior_mean(y)) for first, y in samples]
    table = pd.DataFrame(rows, columns=["first_component", "posterior_mean"])
    return table.assign(size=module.SIZE, true_weight=module.TRUE_WEIGHT)


def _rejection(model: dict[str, Any], module: Any) -> pd.DataFrame:
    """One envelope, the prior, serves as both the rejection sampler's and the chain's."""
    envelope, data = stats.beta(1, 1), as_data(model["data"])
    peak = max(module.log_density([theta], data) for theta in np.linspace(0.001, 0.999, 999))
    chains = sample(
        proposal=Independence(envelope),
        start=[0.5],
        steps=STEPS,
        burn_in=100,
        chains=REPEATS,
        threads=1,
        **model,
    )
    kept = round(STEPS * chains.acceptance_rate.mean())
    rejected = rejection_sample(
        envelope=envelope, log_bound=peak + 0.001, size=REPEATS * kept, **model
    )
    samples = {
        "rejection sampling": (list(rejected.draws.reshape(REPEATS, -1)), rejected),
        "M-H": (list(chains.draws[..., 0]), chains),
        "M-H without repeats": (
            [c[np.append(True, np.diff(c) != 0)] for c in chains.draws[..., 0]],
            chains,
        ),
    }
    rows = []
    for method, (repeats, source) in samples.items():
        means, sds = (
            pd.Series(map(np.mean, repeats)),
            pd.Series([draws.std(ddof=1) for draws in repeats]),
        )
        moments = {
            "mean": means.mean(),
            "mean_mcse": means.sem(),
            "sd": sds.mean(),
            "sd_mcse": sds.sem(),
        }
        rows.append({"method": method, "acceptance": source.acceptance_rate.mean(), **moments})
    return pd.DataFrame(rows)


def run(studies: Mapping[str, Study], columns: Mapping[str | None, Any]) -> dict[str, pd.DataFrame]:
    variant = studies["wang2016"].variants["beta_1_1"]
    module = load_module(variant.model)
    model = {
        "log_density": module.log_density,
        "data": columns[variant.data_digest],
        "bounds": variant.bounds,
        "seed": variant.base_seed,
    }
    return {
        "c4_coin": _coin(),
        "w5_two_views": _two_views(model),
        "fresh_data": _fresh_data(module),
        "w13_rejection": _rejection(model, module),
    }
