"""The exact analysis against closed forms."""

import numpy as np
import pytest
from helpers import ERRORS, errors_off
from scipy import stats

import mhlab


def normal(x):
    return -0.5 * x[0] ** 2


def beta_3_2(x):
    return 2 * np.log(x[0]) + np.log1p(-x[0])


class Pull(mhlab.Proposal):
    """Leaves N(0, 1) invariant, so every move is accepted and the IAT is (1 + 0.6) / (1 - 0.6)."""

    def propose(self, x, noise):
        return 0.6 * x + 0.8 * noise

    def log_density(self, candidate, x):
        return -0.5 * ((candidate[0] - 0.6 * x[0]) / 0.8) ** 2 - np.log(0.8 * np.sqrt(2 * np.pi))


@pytest.mark.parametrize("sigma", [0.2, 1, 2.4, 20])
def test_the_acceptance_of_a_normal_walk(sigma):
    exact = mhlab.exact_analysis(normal, mhlab.RandomWalk(stats.norm(0, sigma)), [0.0])
    error = abs(exact.acceptance - 2 / np.pi * np.arctan(2 / sigma))
    assert error <= exact.acceptance_error < 1e-4


def test_the_second_eigenvalue_of_an_independence_sampler():
    exact = mhlab.exact_analysis(normal, mhlab.Independence(stats.norm(0, 3)), [0.0])
    assert exact.second_eigenvalue() == pytest.approx(1 - 1 / 3, abs=1e-4)  # max(pi / q) is 3.


def test_the_distance_from_the_stickiest_start_falls_by_that_eigenvalue():
    exact = mhlab.exact_analysis(normal, mhlab.Independence(stats.norm(0, 3)), [0.0])
    steps = np.array([0, 1, 5, 12])
    np.testing.assert_allclose(exact.approach(steps).distance[:, 0], (2 / 3) ** steps, atol=1e-4)


def test_a_custom_proposal():
    exact = mhlab.exact_analysis(normal, Pull(), [0.0])
    assert (exact.acceptance, exact.iat) == pytest.approx((1, 4), rel=1e-3)


@pytest.mark.parametrize("space", ["natural", "unconstrained"])
def test_the_matrix_has_the_posterior_as_its_stationary_law(space):
    exact = mhlab.exact_analysis(
        beta_3_2, mhlab.RandomWalk(stats.norm(0.1, 0.5)), [0.5], bounds=[(0, 1)], space=space
    )
    grid = np.linspace(0.01, 0.99, 50)
    np.testing.assert_allclose(exact.posterior.pdf(grid), stats.beta.pdf(grid, 3, 2), rtol=1e-3)
    values, law = exact.stationary_law()
    assert (exact.mean, exact.sd, law @ values) == pytest.approx((0.6, 0.2, 0.6), rel=1e-7)


@pytest.mark.parametrize(
    ("density", "bounds", "law"),
    [
        (lambda x: -0.5 * np.log(x[0] * (1 - x[0])), (0, 1), stats.beta(0.5, 0.5)),
        (lambda x: -3 * np.log1p(x[0] ** 2 / 5), (None, None), stats.t(5)),
        (lambda x: -x[0] if x[0] > 0 else -np.inf, (None, None), stats.expon()),
        (lambda x: -0.5 * ((x[0] - 1e4) / 1e-3) ** 2, (None, None), stats.norm(1e4, 1e-3)),
        (lambda x: -np.log1p(x[0] ** 2), (None, None), stats.cauchy()),
    ],
)
def test_quadrature_on_awkward_posteriors(density, bounds, law):
    exact = mhlab.exact_analysis(density, mhlab.RandomWalk(stats.norm()), [0.5], bounds=[bounds])
    np.testing.assert_allclose(
        [exact.mean, exact.sd], [law.mean(), law.std()], rtol=1e-6, atol=1e-8
    )


@pytest.mark.parametrize(
    "proposal",
    [
        mhlab.HitAndRun(),
        mhlab.Componentwise(stats.gumbel_r(0, 0.3)),
        mhlab.RandomWalk(mhlab.UniformBall(0.3)),
        mhlab.Independence(stats.beta(1, 2)),
    ],
)
def test_chains_do_what_the_matrix_says(proposal):
    model = {"log_density": beta_3_2, "proposal": proposal, "start": [0.5], "bounds": [(0, 1)]}
    exact, run = mhlab.exact_analysis(**model), mhlab.sample(**model, chains=500, seed=1)
    assert errors_off(run.acceptance_rate, exact.acceptance) < ERRORS
    iats = run.draws.shape[1] * ((run.draws.mean(axis=1) - exact.mean) / exact.sd) ** 2
    assert errors_off(iats, exact.iat) < ERRORS


def test_it_refuses_what_it_cannot_analyse():
    with pytest.raises(ValueError, match="fixed proposal"):
        mhlab.exact_analysis(normal, mhlab.Auto(), [0.0])
    with pytest.raises(ValueError, match="one parameter"):
        mhlab.exact_analysis(normal, mhlab.HitAndRun(), [0.0, 0.0])
