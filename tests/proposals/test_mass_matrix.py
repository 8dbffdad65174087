import numpy as np
import pytest
from scipy import stats

from mhlab.proposals.hamiltonian.mass_matrix import MassMatrix, fit_mass_matrix

DRAWS = 400


def inverse_of(mass):
    return np.diag(mass.scales**2) + mass.directions.T * (mass.stretches - 1) @ mass.directions


def fitted(states, gradients):
    return fit_mass_matrix(states, gradients, MassMatrix.diagonal(np.ones(states.shape[1])))


def normal_draws(dimension):
    """The last two coordinates are strongly correlated, so the fit needs directions."""
    covariance = np.eye(dimension)
    covariance[-1, -2] = covariance[-2, -1] = 0.95
    rng = np.random.default_rng(1)
    states = rng.multivariate_normal(np.zeros(dimension), covariance, DRAWS)
    return covariance, states, -states @ np.linalg.inv(covariance)


def with_a_switch(dimension, gap):
    """The first coordinate is an equal mixture of two unit normals, at `-gap` and `gap`."""
    _, states, gradients = normal_draws(dimension)
    states[:, 0] += gap * np.resize([-1, 1], DRAWS)
    gradients[:, 0] = gap * np.tanh(gap * states[:, 0]) - states[:, 0]
    return states, gradients


def test_a_normal_posterior_gives_its_covariance():
    covariance, states, gradients = normal_draws(2)
    assert inverse_of(fitted(states, gradients)) == pytest.approx(covariance, rel=1e-3)


def test_a_switch_among_many_coordinates_gets_its_whole_variance():
    states, gradients = with_a_switch(100, gap=2.5)
    geometric_mean = states[:, 0].std() / gradients[:, 0].std()
    assert states[:, 0].var() > 1.8 * geometric_mean
    assert inverse_of(fitted(states, gradients))[0, 0] == pytest.approx(states[:, 0].var())


def test_a_switch_among_few_coordinates_does_not_ruin_the_step_size():
    states, gradients = with_a_switch(4, gap=10)
    geometric_mean = states[:, 0].std() / gradients[:, 0].std()
    assert geometric_mean < inverse_of(fitted(states, gradients))[0, 0] < 1.2 * geometric_mean


def test_momenta_have_the_mass_matrix_as_their_covariance_beside_a_switch():
    states, gradients = with_a_switch(5, gap=3)
    mixed = stats.ortho_group.rvs(5, random_state=1) * 0.2 + np.eye(5)
    mass = fitted(states @ mixed, gradients @ np.linalg.inv(mixed).T)
    assert mass.stretches.size
    factor = mass.momenta(np.eye(5))
    assert factor.T @ factor @ inverse_of(mass) == pytest.approx(np.eye(5), abs=1e-9)


@pytest.mark.parametrize("steepness", [1e12, 1e40, 1e140])
def test_a_chain_on_its_way_down_a_steep_slope_gives_a_usable_mass(steepness):
    states = np.outer(np.arange(DRAWS), [1.0, 1.0, 1.0]) * steepness**0.5
    with np.errstate(all="ignore"):
        mass = fitted(states, -states * steepness**0.5)
    assert all(np.isfinite(part).all() for part in mass)
    assert (mass.scales > 0).all()
    assert (mass.stretches > 0).all()
