import numpy as np
from helpers import ERRORS, errors_off, worst_error
from scipy import stats

from mhlab.proposals.distributions.normals import standard_normals


def test_the_draws_are_normal_to_the_tails_and_a_pair_is_independent():
    rng = np.random.default_rng(0)
    draws = np.array([standard_normals(rng, (20_001, 1)) for _ in range(64)])
    assert worst_error(draws, stats.norm()) < ERRORS
    assert errors_off((np.abs(draws) > 3.5).mean(axis=1), 2 * stats.norm.sf(3.5)) < ERRORS
    first, second = draws[:, :10_000], draws[:, 10_001:]
    assert errors_off((first * second).mean(axis=1), 0) < ERRORS
    assert errors_off(((first * second) ** 2).mean(axis=1), 1) < ERRORS
