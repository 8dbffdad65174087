import numpy as np
import pytest
from helpers import ERRORS, worst_error
from scipy import stats

import mhlab

PEAK = np.log(0.2 * 0.8**4)


def beta_2_5(x):
    return np.sum(np.log(x) + 4 * np.log1p(-x))


@pytest.mark.parametrize("dimension", [1, 2])
def test_it_passes_the_common_harness_at_the_known_rate(dimension):
    size, rate = 64_000, (1 / 30 / np.exp(PEAK)) ** dimension
    run = mhlab.rejection_sample(
        beta_2_5, stats.uniform(), dimension * PEAK, size=size, bounds=[(0, 1)] * dimension, seed=1
    )
    assert worst_error(run.draws.reshape(64, -1, dimension), stats.beta(2, 5)) < ERRORS
    assert abs(run.acceptance_rate[0] - rate) < ERRORS * rate * np.sqrt((1 - rate) / size)


def test_it_passes_the_common_harness_in_ten_dimensions():
    log_bound = 10 * np.log(1.2 * np.sqrt(2 * np.pi))
    envelope = stats.multivariate_normal(np.zeros(10), 1.2**2)
    run = mhlab.rejection_sample(lambda x: -0.5 * (x @ x), envelope, log_bound, size=64_000, seed=1)
    assert worst_error(run.draws.reshape(64, -1, 10), stats.norm()) < ERRORS


@pytest.mark.parametrize(
    ("envelope", "log_bound", "message"),
    [
        (stats.uniform(), PEAK - 0.01, r"violated at x\[0\] = 0\.[12]"),
        (stats.uniform(0, 0.5), PEAK, "cannot reach"),
        (stats.uniform(), 100.0, "far too high"),
    ],
)
def test_a_bad_envelope_is_an_error(envelope, log_bound, message):
    with pytest.raises(ValueError, match=message):
        mhlab.rejection_sample(beta_2_5, envelope, log_bound, bounds=[(0, 1)], seed=1)
