import numpy as np
import pytest
from helpers import ERRORS, errors_off, worst_error
from scipy import stats

import mhlab
from mhlab.model.support import make_support
from mhlab.sampler.chain import Chains, Control, generator
from mhlab.sampler.setup import set_up

BEND = 2.0


def banana(x):
    return -0.5 * (x[0] ** 2 + (x[1] - BEND * x[0] ** 2) ** 2)


def banana_gradient(x):
    gap = x[1] - BEND * x[0] ** 2
    return np.array([2 * BEND * x[0] * gap - x[0], -gap])


def funnel(x):
    return stats.norm.logpdf(x[0], 0, 3) + stats.norm.logpdf(x[1:], 0, np.exp(x[0] / 2)).sum()


@pytest.mark.parametrize("leapfrogs", [None, 1])
def test_naive_code_replays_every_step(leapfrogs):
    """It shares the random numbers and what burn-in has tuned, and nothing else."""
    proposal, steps = mhlab.Hamiltonian(leapfrogs), 400
    setup = set_up(banana, None, proposal, make_support(2), np.zeros((1, 2)))
    rng = generator(3)
    chains = Chains(setup, setup.starts, [rng], Control(np.zeros(1), np.zeros(1)))
    with np.errstate(all="ignore"):
        chains.burn_in(300)
    mark = chains.bookmark()
    kernel, x, before = mark.tuned.kernel, mark.current.at.state[0].copy(), rng.bit_generator.state
    (draws,) = next(chains.blocks(steps))
    rng.bit_generator.state = before
    noise, uniforms = kernel.draw_noise(rng, 2_000), np.exp(-rng.standard_exponential(2_000))
    scales, directions, stretches = kernel.metric
    covariance = np.diag(scales**2) + directions.T * (stretches - 1) @ directions
    assert not kernel.pooling.groups.size

    def path(x, push, step, count):
        """The end, and the energy at each step."""
        energies = [0.5 * push @ covariance @ push - banana(x)]
        for _ in range(count):
            push = push + step / 2 * banana_gradient(x)
            x = x + step * covariance @ push
            push = push + step / 2 * banana_gradient(x)
            energies.append(0.5 * push @ covariance @ push - banana(x))
        return x, push, energies

    def smooth(*start):
        with np.errstate(all="ignore"):
            return np.ptp(path(*start)[2]) < (5 if leapfrogs is None else 1000)

    refined = 0
    for (*push, jitter, duration), uniform, draw in zip(noise, uniforms, draws, strict=False):
        step = kernel.pace["step"][0] * jitter
        count = leapfrogs or max(round(duration / step), 1)
        levels = [(step / 2**k, count * 2**k) for k in range(7 if leapfrogs is None else 1)]
        for k, level in enumerate(levels):
            if smooth(x, np.array(push), *level):
                end, last_push, energies = path(x, np.array(push), *level)
                reversible = not any(smooth(end, -last_push, *coarser) for coarser in levels[:k])
                if reversible and uniform <= np.exp(energies[0] - energies[-1]):
                    x, refined = end, refined + (k > 0)
                break
        np.testing.assert_allclose(draw, x, rtol=1e-7, atol=1e-9)
        x = draw  # Rounding errors would grow from path to path.
    assert (refined > 0) == (leapfrogs is None)


def test_a_curved_target_is_right_in_its_tails():
    run = mhlab.sample(banana, mhlab.Hamiltonian(), [0.0, 0.0], chains=64, seed=1)
    assert worst_error(run.draws[..., :1], stats.norm()) < ERRORS
    assert errors_off((np.abs(run.draws[..., 0]) > 2.5).mean(axis=1), 0.012419) < ERRORS


def test_a_funnel_is_straightened():
    run = mhlab.sample(funnel, start=np.ones(12), steps=4_000, burn_in=1_000, chains=64, seed=1)
    assert all("straighten a hierarchy of 11 effects" in reason for reason in run.reason)
    assert worst_error(run.draws[..., :1], stats.norm(0, 3)) < ERRORS
    assert worst_error(run.draws[..., 1:] / np.exp(run.draws[..., :1] / 2), stats.norm()) < ERRORS


def test_two_levels_with_their_means_are_straightened_exactly():
    """With no data, each level's standardised effects are known to be standard normal."""
    group = np.arange(9) // 3

    def nested(x):
        mean, spreads, upper, lower = x[0], np.exp(x[1:3]), x[3:6], x[6:]
        levels = stats.norm.logpdf(upper, mean, spreads[0]).sum()
        levels += stats.norm.logpdf(lower, 1 + 0.5 * upper[group], spreads[1]).sum()
        return stats.norm.logpdf(x[:3]).sum() + levels

    run = mhlab.sample(nested, mhlab.Hamiltonian(), np.zeros(15), chains=32, seed=1)
    x = run.draws
    lower = (x[..., 6:] - 1 - 0.5 * x[..., 3:6][..., group]) / np.exp(x[..., 2:3])
    assert worst_error(np.dstack([x[..., :3], lower]), stats.norm()) < ERRORS


def test_a_far_start_does_not_end_in_the_spike_of_a_centred_hierarchy():
    rng, group = np.random.default_rng(0), np.arange(100) // 5
    y = rng.normal(250, 15, 20)[group] + rng.normal(0, 5, 100)

    def density(x):
        prior = stats.norm.logpdf(x[3:], x[0], x[1]).sum() + stats.norm.logpdf(x[0], 0, 500)
        return prior + stats.norm.logpdf(y, x[3:][group], x[2]).sum()

    bounds = [(None, None)] + [(0, None)] * 2 + [(None, None)] * 20
    run = mhlab.sample(density, bounds=bounds, steps=2_000, burn_in=1_000, chains=32, seed=1)
    assert run.converged
    assert not run.modes


def test_a_wall_is_counted_and_rejects_the_path():
    def half_normal(x):
        return -0.5 * x @ x if (x > 0).all() else -np.inf

    run = mhlab.sample(half_normal, mhlab.Hamiltonian(), [1.0, 1.0], chains=64, seed=1)
    assert (run.divergences > 0).all()
    assert worst_error(run.draws, stats.halfnorm()) < ERRORS


def test_an_overflow_is_a_divergence_and_no_error():
    def cliff(x):
        return -0.5 * x[0] ** 2 - np.exp(np.exp(1e4 * (x[0] - 1))) + np.exp(1e4 * (x[0] - 1))

    run = mhlab.sample(cliff, mhlab.Hamiltonian(), [0.0], steps=2_000, chains=64, seed=1)
    assert run.divergences.sum() > 0
    assert worst_error(run.draws, stats.truncnorm(-np.inf, 1)) < ERRORS


def test_without_a_gradient_it_takes_differences():
    calls = []

    def opaque(x):
        calls.append(None)
        return -0.5 * x @ x

    with pytest.warns(mhlab.SlowModelWarning):
        run = mhlab.sample(opaque, mhlab.Hamiltonian(), [0.0, 0.0], steps=400, chains=32, seed=1)
    assert "differences" in run.reason[0]
    assert errors_off((run.draws**2).mean(axis=1), 1).max() < ERRORS


def test_a_gradient_counts_for_three_in_the_cost():
    run = mhlab.sample(banana, mhlab.Hamiltonian(1), [0.0, 0.0], steps=1_000, chains=1, seed=1)
    gradients = (run.cost - run.evaluations) / 2
    assert 1_000 <= gradients[0] < 1_100


@pytest.mark.parametrize(
    ("options", "message"), [({"leapfrogs": 0}, "whole number"), ({"acceptance": 1}, "between")]
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(mhlab.InputError, match=message):
        mhlab.sample(banana, mhlab.Hamiltonian(**options), [0.0, 0.0])


@pytest.mark.long
def test_the_most_parameters():
    sds = np.geomspace(0.01, 100, 20_000)
    options = {"steps": 700, "burn_in": 300, "chains": 2, "seed": 1}
    run = mhlab.sample(lambda x: -0.5 * np.sum((x / sds) ** 2), start=sds, **options)
    assert run.choice == ["hamiltonian"] * 2
    assert errors_off(((run.draws / sds) ** 2).mean(axis=(0, 1)), 1) < 2 * ERRORS
