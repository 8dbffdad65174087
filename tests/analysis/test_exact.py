"""The exact analysis against closed forms."""

import math

import numpy as np
import pytest
from helpers import ERRORS, errors_off
from scipy import stats

import mhlab
from mhlab.analysis.exact.quadrature import posterior
from mhlab.model.support import make_support
from mhlab.sampler.setup import set_up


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


WALK, FREE, UNIT = mhlab.RandomWalk(stats.norm(0, 2.4)), (None, None), (0, 1)


def moments(density, bounds=FREE, start=0.5):
    """The quadrature alone, which is much quicker than the chain's analysis."""
    starts = np.array([[start]])
    return posterior(set_up(density, None, WALK, make_support(1, [bounds]), starts).target, starts)


def two_normals(far, sd):
    return lambda x: np.logaddexp(normal(x), normal((x - far) / sd) - np.log(sd))


@pytest.mark.parametrize(
    ("density", "bounds", "mean", "variance"),
    [
        (lambda x: -0.9 * np.log(x[0]) - 0.9 * np.log1p(-x[0]), UNIT, 0.5, 1 / 4.8),
        (lambda x: x[0] - 0.8 * np.log(5 - x[0]), (None, 5), 4.8, 0.2),
        (lambda x: -0.9 * np.log(x[0]) - x[0] if x[0] > 0 else -np.inf, FREE, 0.1, 0.1),
        (lambda x: -2 * np.log1p(x[0] ** 2 / 3), FREE, 0, 3),
        (lambda x: -1.6 * np.log1p(x[0] ** 2 / 2.2), FREE, 0, 11),
        (lambda x: -4 * np.log1p(x[0]), (0, None), 0.5, 0.75),
        (two_normals(1e4, 1.0), FREE, 5e3, 1 + 25e6),
        (two_normals(2.0, 1e-3), FREE, 1, 1.5000005),
        (lambda x: np.log(3) * (x[0] > 1 / 3), UNIT, 25 / 42, 79 / 189 - (25 / 42) ** 2),
        (lambda x: x[0] - math.exp(x[0]), FREE, -np.euler_gamma, np.pi**2 / 6),
    ],
    ids="poles pole_above undeclared_pole t3 t2.2 lomax far_mode spike jump overflow".split(),
)
def test_moments_are_within_their_small_error(density, bounds, mean, variance):
    found = moments(density, bounds)
    assert max(abs(found.mean - mean), abs(found.sd - variance**0.5)) <= found.error < 1e-5


@pytest.mark.parametrize("mean", [2e30, 2e-30])
def test_any_unit_will_do(mean):
    found = moments(lambda x: normal(200 * (x / mean - 1)), start=0.95 * mean)
    assert (found.mean / mean, found.sd / mean) == pytest.approx((1, 0.005))


def test_a_pole_that_floats_cannot_resolve_shows_in_the_error():
    found = moments(lambda x: -0.9 * np.log(abs(x[0] - 0.3)) - abs(x[0] - 0.3))
    assert abs(found.sd - 0.11**0.5) <= found.error < 0.05


def test_a_mean_is_given_where_the_sd_is_infinite():
    found = moments(lambda x: -1.5 * np.log1p((x[0] - 1) ** 2 / 2))
    assert found.mean == pytest.approx(1)
    assert np.isnan(found.sd)


@pytest.mark.filterwarnings("ignore::mhlab.errors.SlowModelWarning")
@pytest.mark.parametrize(
    ("density", "bounds", "cause"),
    [
        (lambda x: x[1] if x[0] > 1 else normal(x), FREE, "IndexError"),
        (lambda x: np.nan if 1 < x[0] < 1.01 else normal(x), FREE, "is nan at x.0. = 1.00"),
        (lambda x: np.inf if x[0] < -2 else normal(x), FREE, "is inf"),
        (lambda x: 0.0, FREE, "improper"),
        (lambda x: x[0], FREE, "improper"),
        (lambda x: -np.log(x[0]) - x[0], (0, None), "improper"),
        (lambda x: -np.log(abs(x[0])) - abs(x[0]), FREE, "improper"),
        (lambda x: -np.log(abs(x[0] - 0.3)) - abs(x[0]), FREE, "improper"),
    ],
)
def test_a_model_with_no_posterior_is_refused(density, bounds, cause):
    with pytest.raises(mhlab.InputError, match=cause):
        mhlab.exact_analysis(density, WALK, [0.5], bounds=[bounds])


class Langevin(mhlab.Proposal):
    """Its density lacks a factor: a constant, unless it is tilted."""

    def __init__(self, tilt=0.0):
        self.tilt = tilt

    def propose(self, x, noise):
        return 0.28 * x + 1.2 * noise

    def log_density(self, candidate, x):
        return -0.5 * np.sum(((candidate - 0.28 * x) / 1.2) ** 2) + self.tilt * x[0]


def test_a_custom_density_needs_no_constant():
    exact = mhlab.exact_analysis(normal, Langevin(), [0.0])
    # The closed form for a Langevin step h on a standard normal.
    error = abs(exact.acceptance - (1 - 2 / np.pi * np.arctan(1.2**3 / 8)))
    assert error <= exact.acceptance_error < 1e-4


class Reflected(mhlab.Proposal):
    """Its density is right for the sampler, whatever its scale and wherever it is cut off."""

    def __init__(self, scale=1.0, least=0.0):
        self.scale, self.least = scale, least

    def propose(self, x, noise):
        return np.abs(x + self.scale * noise)

    def log_density(self, candidate, x):
        folded = np.logaddexp(-0.5 * (candidate - x) ** 2, -0.5 * (candidate + x) ** 2)
        return np.where(candidate >= self.least, folded, -np.inf)


def test_a_reflected_walk_accepts_as_the_walk_that_it_folds():
    exact = mhlab.exact_analysis(normal, Reflected(), [1.0], bounds=[(0, None)])
    assert abs(exact.acceptance - 2 / np.pi * np.arctan(2)) <= exact.acceptance_error < 1e-2


@pytest.mark.parametrize("proposal", [Reflected(least=-np.inf), Reflected(scale=1.5)])
def test_a_custom_density_that_only_gets_the_hastings_ratio_right_is_refused(proposal):
    with pytest.raises(mhlab.InputError, match="of them lie below"):
        mhlab.exact_analysis(normal, proposal, [1.0], bounds=[(0, None)])


def test_a_walk_asks_a_slow_distribution_function_once_for_each_increment():
    asked = []

    class Counted(type(stats.norm)):
        def _cdf(self, x):
            asked.append(x.size)
            return super()._cdf(x)

    exact = mhlab.exact_analysis(normal, mhlab.RandomWalk(Counted()(0, 2)), [0.0])
    assert abs(exact.acceptance - 0.5) <= exact.acceptance_error < 1e-4
    assert sum(asked) < exact.cells**2


def test_a_custom_density_whose_total_depends_on_the_state_is_refused():
    with pytest.raises(mhlab.InputError, match="not the density of its candidates"):
        mhlab.exact_analysis(normal, Langevin(tilt=0.1), [0.0])


@pytest.mark.parametrize(
    ("density", "proposal"),
    [
        (lambda x: -2 * np.log1p(x[0] ** 2 / 3), WALK),
        (normal, mhlab.Independence(stats.norm(0, 0.68))),
    ],
)
def test_an_infinite_iat_gets_an_error_larger_than_itself(density, proposal):
    exact = mhlab.exact_analysis(density, proposal, [0.0])
    assert exact.iat_error >= exact.iat


def test_cells_that_cannot_hold_a_pole_say_so():
    model = {"log_density": lambda x: -0.7 * np.log(x[0]), "start": [0.5], "bounds": [UNIT]}
    exact = mhlab.exact_analysis(proposal=mhlab.Independence(stats.uniform()), **model)
    assert abs(exact.acceptance - 0.6 / 1.3) <= exact.acceptance_error  # 2 P(candidate < state).
    assert exact.iat_error == np.inf
