"""The exact results that replace simulation, against naive chains that share no code with them."""

import numpy as np
import pytest
from helpers import ERRORS
from scipy import stats

import mhlab
from papers.exact_runs import chain_from, mean_passage, mean_wait, run_error
from papers.wang2016.experiments import tails, unit_step
from papers.wang2016.experiments.acceptance import normal_walk

CHAINS = 20_000


def naive_chains(log_ratio, propose, start, steps):
    """Yields the states of many chains, step by step."""
    rng, x = np.random.default_rng(0), np.asarray(start, dtype=float)
    for _ in range(steps):
        candidate = propose(rng, x)
        accepted = np.log(rng.random(CHAINS)) < log_ratio(candidate) - log_ratio(x)
        x = np.where(accepted, candidate, x)
        yield x


def errors_apart(values, expected):
    return abs(np.mean(values) - expected) / stats.sem(values)


def test_a_short_runs_bias_and_rmse_are_those_of_naive_chains():
    exact = mhlab.exact_analysis(tails.log_density, mhlab.Independence(stats.norm()), start=[0.0])
    chain, (cell,) = chain_from(exact, tails.EDGES, np.array([3.5]))
    found = run_error(chain, chain.values, burn_in=10, steps=60)
    states = list(
        naive_chains(
            lambda x: -3 * np.log1p(x**2 / 5) + x**2 / 2,
            lambda rng, x: rng.normal(size=CHAINS),
            np.full(CHAINS, 3.5),
            60,
        )
    )
    means = np.mean(states[10:], axis=0)
    assert errors_apart(means, found.bias[cell]) < ERRORS
    assert errors_apart(means**2, found.rmse[cell] ** 2) < ERRORS
    assert errors_apart(states[0] != 3.5, 1 / mean_wait(chain, cell)) < ERRORS
    assert errors_apart(np.mean(states, axis=0), found.bias[cell]) > ERRORS  # With burn-in kept.


def test_the_tails_errors_do_not_depend_on_the_grid(monkeypatch):
    light = "Normal, the target's sd"
    monkeypatch.setattr(tails, "PROPOSALS", {light: tails.PROPOSALS[light]})
    usual = tails.run(None)
    monkeypatch.setattr(tails, "EDGES", np.union1d(tails.EDGES, np.arange(-7.95, 8, 0.1)))
    columns = ["expected_estimate", "rmse", "wait_far_out"]
    np.testing.assert_allclose(usual[columns], tails.run(None)[columns], rtol=0.005)


def test_the_time_to_cross_is_that_of_naive_chains():
    walk = mhlab.RandomWalk(stats.norm(0, 8))
    exact = mhlab.exact_analysis(unit_step.two_modes, walk, start=[-4.0])
    chain, (cell,) = chain_from(exact, np.linspace(-10, 10, 401), np.array([-4.0]))
    states = naive_chains(
        lambda x: np.logaddexp(-((x + 4) ** 2) / 2, -((x - 4) ** 2) / 2),
        lambda rng, x: x + rng.normal(0, 8, CHAINS),
        np.full(CHAINS, -4.0),
        200,
    )
    steps = 1 + np.argmax([x > 2 for x in states], axis=0)
    assert errors_apart(steps, mean_passage(chain, chain.states > 2)[cell]) < ERRORS


@pytest.mark.parametrize("sd", [0.7, 2.4, 10.0])
def test_the_radial_analysis_is_the_usual_one_in_one_dimension(sd):
    walk = mhlab.RandomWalk(stats.norm(0, sd))
    exact = mhlab.exact_analysis(unit_step.one_mode, walk, start=[0.0])
    expected = [2 / np.pi * np.arctan(2 / sd), exact.iat]
    np.testing.assert_allclose(normal_walk(1, sd), expected, rtol=1e-3)


def test_the_radial_analysis_agrees_with_naive_chains_in_six_dimensions():
    steps, (acceptance, iat) = 150, normal_walk(6, 1.0)
    start = np.random.default_rng(1).normal(size=(6, CHAINS))
    chains = naive_chains(
        lambda x: -(x**2).sum(axis=0) / 2, lambda rng, x: x + rng.normal(size=x.shape), start, steps
    )
    first = next(chains)
    assert errors_apart(first[0] != start[0], acceptance) < ERRORS
    # Each chain's own sum of autocovariances, over many times the IAT.
    sums = (start * (start + 2 * first + 2 * sum(chains))).mean(axis=0)
    assert errors_apart(sums, iat) < ERRORS
    assert errors_apart(sums, 1.15 * iat) > ERRORS


def test_many_dimensions_near_the_known_limit():
    """Roberts, Gelman and Gilks (1997): acceptance 0.234, and efficiency 0.331 / d."""
    acceptance, iat = normal_walk(400, 2.38 / 20)
    np.testing.assert_allclose([acceptance, 400 / iat], [0.234, 0.331], rtol=0.01)
