"""Warm steps per second, with each sampler's posterior mean checked."""

import multiprocessing
import time
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from samplers import SAMPLERS, Way, emcee_ways, mhlab_ways
from scipy import special, stats
from targets import TARGETS, Target, mixture_terms

import mhlab
from mhlab.analysis.diagnostics import ess_of_mean

SIZES = ((1, 10_000), (4, 250_000), (1_000, 10_000))
MAX_ERRORS = 4.5
_ROUNDS = 7
_Y = np.random.default_rng(0).normal(5, 1, 10)


def mean_and_mcse(draws: Any) -> tuple[float, float]:
    """Of the first parameter, after a tenth is dropped."""
    kept = (draws() if callable(draws) else draws)[..., 0]
    kept = kept[:, kept.shape[1] // 10 :]
    if len(kept) > 30:
        return kept.mean(), kept.mean(axis=1).std(ddof=1) / np.sqrt(len(kept))
    return kept.mean(), kept.std() / np.sqrt(ess_of_mean(kept))


def race(
    entrants: Mapping[str, tuple[list[Way], int]], target: Target, rounds: int = _ROUNDS
) -> dict[str, float]:
    """Millions of steps a second: the best of several rounds, in which the samplers take turns."""
    if len(target.start) == 1:
        exact = mhlab.exact_analysis(
            target.density(np), mhlab.RandomWalk(stats.norm(0, target.step)), target.start
        )
        reference = exact.mean, 0.0
    else:
        long_run = mhlab.sample(
            target.density(np), mhlab.Auto(), target.start, steps=50_000, seed=0
        )
        reference = mean_and_mcse(long_run.draws)
    seconds: dict[tuple[str, int], list[float]] = {}
    for seed in range(rounds + 1):
        for name, (ways, _) in entrants.items():
            for index, way in enumerate(ways if name != "emcee" or seed < 2 else []):
                began = time.perf_counter()
                draws = way(seed)
                seconds.setdefault((name, index), []).append(time.perf_counter() - began)
                if seed == 0:
                    mean, mcse = mean_and_mcse(draws)
                    if not abs(mean - reference[0]) < MAX_ERRORS * np.hypot(mcse, reference[1]):
                        raise AssertionError(f"{name} gives the mean {mean}, not {reference[0]}")
                del draws
    return {
        name: steps / 1e6 / min(min(seconds[name, i][1:]) for i in range(len(ways)))
        for name, (ways, steps) in entrants.items()
    }


def _cell(name: str, chains: int, steps: int) -> dict[str, Any]:
    # emcee's rate does not depend on the length, and the full one would take many minutes.
    lengths = {"emcee": min(steps, max(40_000 // chains, 200))}
    entrants = {
        sampler: (
            make(TARGETS[name], chains, length := lengths.get(sampler, steps)),
            chains * length,
        )
        for sampler, make in SAMPLERS.items()
    }
    rates = race(entrants, TARGETS[name], rounds=31 if chains == 1 else _ROUNDS)
    return {
        "target": name,
        "chains": chains,
        "steps": steps,
        **rates,
        "ratio": rates["mhlab"] / rates["BlackJAX"],
    }


def cells() -> pd.DataFrame:
    """Three targets at every size, and then one of many short chains."""
    grid = [_cell(name, *size) for name in "ABC" for size in SIZES]
    return pd.DataFrame([*grid, _cell("D", 500, 4_000)])


def array_models() -> pd.DataFrame:
    return pd.DataFrame(_cell(name, 4, 25_000) for name in ("linear", "logistic", "Weibull"))


def with_a_rare_family(x: Any) -> Any:
    return stats.jf_skew_t.logpdf(_Y, 4, 4, x[0]).sum() + stats.t.logpdf(x[0], 5)


def with_one_foreign_call(x: Any) -> Any:
    return -0.5 * np.sum((_Y - x[0]) ** 2) + special.airy(x[0] - 7)[0]


def uncompiled() -> pd.DataFrame:
    rows = []
    with (
        multiprocessing.Pool(2) as pool,
        warnings.catch_warnings(action="ignore", category=mhlab.SlowModelWarning),
    ):
        for label, density, steps in (
            ("a rare family of scipy.stats", with_a_rare_family, 4_000),
            ("NumPy and an Airy function", with_one_foreign_call, 25_000),
        ):
            assert not mhlab.sample(density, start=[5.0], steps=20, seed=0).compiled
            target = Target(lambda _, density=density: density, [5.0], 0.7)
            peers = emcee_ways(target, 4, 4_000) + emcee_ways(target, 4, 4_000, pool)
            rates = race(
                {"mhlab": (mhlab_ways(target, 4, steps), 4 * steps), "emcee": (peers, 16_000)},
                target,
                rounds=3,
            )
            rows.append({"density": label, **rates, "ratio": rates["mhlab"] / rates["emcee"]})
    return pd.DataFrame(rows)


class Pull(mhlab.Proposal):
    def propose(self, x: Any, noise: Any) -> Any:
        return 0.9 * x + 0.4 * noise

    def log_density(self, candidate: Any, x: Any) -> Any:
        return -0.5 * np.sum(((candidate - 0.9 * x) / 0.4) ** 2)


def proposals() -> pd.DataFrame:
    target, rows = TARGETS["C"], []
    for label, proposal in {
        "walk, uniform": mhlab.RandomWalk(stats.uniform(-1, 2)),
        "walk, Student-t": mhlab.RandomWalk(stats.t(3, scale=0.3)),
        "walk, ball": mhlab.RandomWalk(mhlab.UniformBall(2)),
        "walk, sphere": mhlab.RandomWalk(mhlab.UniformSphere(1.8)),
        "independence, normal": mhlab.Independence(stats.norm(0, 1.1)),
        "componentwise (a sweep of 10)": mhlab.Componentwise(stats.norm(0, 2)),
        "hit-and-run": mhlab.HitAndRun(),
        "custom": Pull(),
        "hamiltonian": mhlab.Hamiltonian(),
        "auto": mhlab.Auto(),
    }.items():

        def way(seed: int, proposal: Any = proposal) -> Any:
            return mhlab.sample(
                target.density(np), proposal, target.start, steps=250_000, seed=seed, progress=False
            ).draws

        rows.append({"proposal": label, **race({"mhlab": ([way], 10**6)}, target, rounds=3)})
    return pd.DataFrame(rows)


def rejection() -> float:
    first, second = mixture_terms()

    def density(x: Any) -> Any:
        return np.log(x[0] * first + (1 - x[0]) * second).sum()

    bound = max(density([theta]) for theta in np.linspace(0.01, 0.99, 981)) + 0.01
    for size in (10, 200_000):
        began = time.perf_counter()
        run = mhlab.rejection_sample(
            density, stats.uniform(), bound, size=size, bounds=[(0, 1)], seed=0
        )
    return size / run.acceptance_rate[0] / (time.perf_counter() - began) / 1e6
