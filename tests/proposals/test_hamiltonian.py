import numpy as np
import pytest
from helpers import ERRORS, errors_off, worst_error
from scipy import stats

import mhlab
from mhlab.model.support import make_support
from mhlab.proposals.hamiltonian import hierarchy
from mhlab.proposals.hamiltonian.skew import fit_skew
from mhlab.sampler.chain import Chains, Control, generator
from mhlab.sampler.setup import set_up

BEND = 2.0


def banana(x):
    return -0.5 * (x[0] ** 2 + (x[1] - BEND * x[0] ** 2) ** 2)


def banana_gradient(x):
    gap = x[1] - BEND * x[0] ** 2
    return np.array([2 * BEND * x[0] * gap - x[0], -gap])


@pytest.fixture
def as_written(monkeypatch):
    """A banana is a hierarchy too, and would be straightened."""
    monkeypatch.setattr(hierarchy, "_find", lambda target, gradient: None)


@pytest.mark.parametrize("leapfrogs", [None, 1])
def test_naive_code_replays_every_step(leapfrogs, as_written):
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
    scales, directions, stretches = kernel.mass
    covariance = np.diag(scales**2) + directions.T * (stretches - 1) @ directions

    def trajectory(x, momentum, step, count):
        """The end, and the energy at each step."""
        energies = [0.5 * momentum @ covariance @ momentum - banana(x)]
        for _ in range(count):
            momentum = momentum + step / 2 * banana_gradient(x)
            x = x + step * covariance @ momentum
            momentum = momentum + step / 2 * banana_gradient(x)
            energies.append(0.5 * momentum @ covariance @ momentum - banana(x))
        return x, momentum, energies

    def smooth(*start):
        with np.errstate(all="ignore"):
            return np.ptp(trajectory(*start)[2]) < (5 if leapfrogs is None else 1000)

    refined = 0
    for (*momentum, jitter, duration), uniform, draw in zip(noise, uniforms, draws, strict=False):
        step = kernel.tuning.state["step_size"][0] * jitter
        count = leapfrogs or max(round(duration / step), 1)
        levels = [(step / 2**k, count * 2**k) for k in range(7 if leapfrogs is None else 1)]
        for k, level in enumerate(levels):
            if smooth(x, np.array(momentum), *level):
                end, last_momentum, energies = trajectory(x, np.array(momentum), *level)
                reversible = not any(
                    smooth(end, -last_momentum, *coarser) for coarser in levels[:k]
                )
                if reversible and uniform <= np.exp(energies[0] - energies[-1]):
                    x, refined = end, refined + (k > 0)
                break
        np.testing.assert_allclose(draw, x, rtol=1e-7, atol=1e-9)
        x = draw  # Rounding errors would grow from step to step.
    assert (refined > 0) == (leapfrogs is None)


def test_a_curved_target_is_right_in_its_tails(as_written):
    run = mhlab.sample(banana, mhlab.Hamiltonian(), [0.0, 0.0], chains=64, seed=1)
    assert worst_error(run.draws[..., :1], stats.norm()) < ERRORS
    assert errors_off((np.abs(run.draws[..., 0]) > 2.5).mean(axis=1), 0.012419) < ERRORS


def skews_of(run):
    return [mark.tuned.kernel.skew for mark in run._progress.bookmarks.values()]


def test_a_skewed_scale_is_evened_out_and_keeps_its_law():
    """On the log scale a half-normal has a long left tail, and its inverse a long right one."""

    def log_density(x):
        return -0.5 * x[0] ** 2 - 0.5 / x[1] ** 2 - 2 * np.log(x[1]) - 0.5 * x[2] ** 2

    bounds = [(0, None), (0, None), (None, None)]
    options = {"bounds": bounds, "chains": 64, "steps": 3_000, "burn_in": 1_000, "seed": 1}
    run = mhlab.sample(log_density, mhlab.Hamiltonian(), [1.0, 1.0, 0.0], **options)
    for skew in skews_of(run):
        assert skew.axes.tolist() == [0, 1]
        assert np.sign(skew.tilts).tolist() == [1, -1]
    assert worst_error(run.draws[..., :2] ** [1, -1], stats.halfnorm()) < ERRORS
    # Without its Jacobian, the transform would give each draw this weight.
    skew, offsets = skews_of(run)[0], np.log(run.draws[..., 0])
    offsets = (offsets - skew.centres[0]) / skew.widths[0]
    weights = np.cosh(np.arcsinh(offsets) + np.arcsinh(skew.tilts[0])) / np.hypot(1, offsets)
    biased = np.average(run.draws[..., 0], axis=1, weights=weights)
    assert errors_off(biased, stats.halfnorm.mean()) > ERRORS


@pytest.mark.parametrize("correlation", [0.0, 0.999])
def test_a_normal_coordinate_is_seldom_taken_for_skewed(correlation):
    factor = np.linalg.cholesky([[1, correlation], [correlation, 1]])
    units = np.random.default_rng(0).standard_normal((150, 1_000, 2))
    states, gradients = units @ factor.T, -units @ np.linalg.inv(factor)
    skew = fit_skew(states.reshape(150, -1), gradients.reshape(150, -1), np.arange(2_000))
    assert skew.axes.size < 20


def test_the_energy_has_the_law_of_the_hamiltonian():
    run = mhlab.sample(lambda x: -0.5 * x @ x, mhlab.Hamiltonian(), np.zeros(3), chains=32, seed=1)
    energy = run._progress.recording.energy
    assert worst_error(energy[..., None], stats.gamma(3)) < ERRORS


def test_a_zero_density_boundary_is_counted_and_rejects_the_trajectory():
    def half_normal(x):
        return -0.5 * x @ x if (x > 0).all() else -np.inf

    run = mhlab.sample(half_normal, mhlab.Hamiltonian(), [1.0, 1.0], chains=64, seed=1)
    assert (run.divergences > 0).all()
    assert worst_error(run.draws, stats.halfnorm()) < ERRORS


def test_a_huge_penalty_is_a_boundary_and_no_divergence():
    def half_normal(x):
        return -0.5 * x @ x if (x > 0).all() else -1e100

    run = mhlab.sample(half_normal, mhlab.Hamiltonian(), [1.0, 1.0], steps=20_000, seed=1)
    assert (run.divergences > 0).all()
    assert run.converged


def test_a_chain_that_starts_on_a_huge_penalty_is_told_so():
    def density(x):
        return -1e100 if abs(x[0] - 0.123) > 1e-9 else 0.0

    run = mhlab.sample(
        density, mhlab.Hamiltonian(), [0.5, 0.5], bounds=[(0, 1)] * 2, steps=200, seed=1
    )
    assert run.verdict.reason == "stuck"
    assert "return -inf" in run.verdict.advice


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


def test_a_gradient_counts_for_three_in_the_cost(as_written):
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
