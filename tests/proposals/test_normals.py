import numpy as np
import pytest
from helpers import ERRORS, errors_off, worst_error
from scipy import stats

from mhlab.proposals.distributions.normals import fill_with_normals, standard_normals


def test_the_draws_are_normal_to_the_tails_and_a_pair_is_independent():
    rng = np.random.default_rng(0)
    draws = np.array([standard_normals(rng, (20_001, 1)) for _ in range(64)])
    assert worst_error(draws, stats.norm()) < ERRORS
    assert errors_off((np.abs(draws) > 3.5).mean(axis=1), 2 * stats.norm.sf(3.5)) < ERRORS
    first, second = draws[:, :10_000], draws[:, 10_001:]
    assert errors_off((first * second).mean(axis=1), 0) < ERRORS
    assert errors_off(((first * second) ** 2).mean(axis=1), 1) < ERRORS


@pytest.mark.parametrize("shape", [(1, 3), (80, 3), (0, 2)])
def test_a_chain_draws_the_same_in_a_group_as_alone(shape):
    together = np.empty((3, *shape))
    fill_with_normals([np.random.default_rng(seed) for seed in range(3)], together)
    alone = [standard_normals(np.random.default_rng(seed), shape) for seed in range(3)]
    np.testing.assert_array_equal(together, alone)
