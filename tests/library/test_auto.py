import numpy as np
import pytest
from helpers import ERRORS, errors_off

import mhlab
from mhlab.analysis.diagnostics import ess_of_mean
from mhlab.proposals.adaptation import Adaptation


@pytest.mark.parametrize(
    ("density", "starts", "bounds"),
    [
        (lambda x: -5 * (x[0] - 5.0981) ** 2 - 3 * np.log1p(x[0] ** 2 / 5), [0, 10], (None, None)),
        (lambda x: 65 * np.log(x[0]) + 35 * np.log1p(-x[0]), [1e-9, 1 - 1e-9], (0, 1)),
    ],
    ids=["chen2018", "wang2016"],
)
def test_it_is_nearly_independent_on_the_papers_targets(density, starts, bounds):
    run = mhlab.sample(density, mhlab.Auto(), np.tile(starts, 32)[:, None], bounds=[bounds], seed=1)
    iats = [chain.size / ess_of_mean(chain.T) for chain in run.draws]
    assert np.median(iats) <= 1.5


def test_it_learns_only_during_burn_in(monkeypatch):
    learnt, learn = [], Adaptation.learn

    def counting(self, state, noise, trail, last):
        learnt.append(len(trail))
        learn(self, state, noise, trail, last)

    monkeypatch.setattr(Adaptation, "learn", counting)
    mhlab.sample(
        lambda x: -(x @ x), mhlab.Auto(), [3.0, 3.0], steps=30_000, burn_in=1_234, chains=1, seed=1
    )
    assert sum(learnt) == 1_234


def test_scales_that_differ_by_many_orders_and_distant_starts():
    centre, sd = np.array([1e6, 0, 0]), np.array([1e-2, 1e-9, 1e7])
    run = mhlab.sample(
        lambda x: -0.5 * np.sum(((x - centre) / sd) ** 2),
        start=[[0, 0, 0], [2e6, 1, 1]] * 32,
        seed=1,
    )
    assert errors_off((((run.draws - centre) / sd) ** 2).mean(axis=1), 1).max() < ERRORS


def test_a_wall_that_the_bounds_do_not_declare():
    run = mhlab.sample(
        lambda x: -50 * x[0] if x[0] > 0 else -np.inf, start=[3.0], chains=64, seed=1
    )
    assert errors_off(run.draws.mean(axis=1), 1 / 50) < ERRORS


@pytest.mark.parametrize("burn_in", [0, 1, 7])
def test_it_works_with_hardly_any_burn_in(burn_in):
    run = mhlab.sample(lambda x: -0.5 * x[0] ** 2, start=[1.0], burn_in=burn_in, chains=64, seed=1)
    assert errors_off((run.draws**2).mean(axis=1), 1) < ERRORS


def test_starts_in_different_modes_stay_apart_and_are_flagged():
    run = mhlab.sample(lambda x: -0.5 * (abs(x[0]) - 100) ** 2, start=[[-130], [70]] * 2, seed=1)
    assert not run.summary()["converged"].any()


def test_an_improper_posterior_is_flagged():
    summary = mhlab.sample(lambda x: 0.0, start=[1.0], bounds=[(0, None)], seed=1).summary()
    assert summary[["runaway", "converged"]].iloc[0].tolist() == [True, False]
