import numpy as np
import pytest
from scipy import stats
from threadpoolctl import threadpool_info, threadpool_limits

import mhlab
from mhlab.errors import SlowModelWarning
from mhlab.sampler.blas import one_blas_thread


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_chains_see_one_thread_and_the_users_setting_comes_back():
    seen = []

    def log_density(x):
        seen.append(blas_threads() if len(seen) == 30 else None)
        return -0.5 * x @ x

    with threadpool_limits(2, "blas"):
        with pytest.warns(SlowModelWarning):
            mhlab.sample(log_density, mhlab.RandomWalk(stats.norm()), [0.0], steps=20, seed=1)
        assert (seen[30], blas_threads()) == ({1}, {2})


def test_runs_that_overlap_keep_the_limit_until_the_last_ends():
    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2, "blas"):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}


def test_the_threads_of_blas_change_no_draw():
    design = np.random.default_rng(0).normal(size=(200, 150))

    def draws(threads):
        def log_density(x):
            return -0.5 * np.sum((design @ x) ** 2)

        with threadpool_limits(threads, "blas"):
            options = {"steps": 320, "burn_in": 300, "chains": 1, "seed": 1}
            return mhlab.sample(log_density, mhlab.Hamiltonian(), np.ones(150), **options).draws

    np.testing.assert_array_equal(draws(1), draws(2))
