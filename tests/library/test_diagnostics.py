import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from mhlab.analysis.diagnostics import summarise
from mhlab.analysis.moments import Moments

# AR(1) with coefficient 0.8, whose IAT is 9.
DRAWS = signal.lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(4, 5_000, 1)), axis=1)


@pytest.mark.parametrize("scale", [1e-18, 1e-200, 1e200])
def test_scale_changes_neither_ess_nor_r_hat(scale):
    plain, scaled = (summarise(DRAWS * factor, ["x"]).iloc[0] for factor in (1, scale))
    for name in ("ess_mean", "ess_bulk", "ess_tail", "r_hat"):
        assert scaled[name] == pytest.approx(plain[name])
    assert scaled["mcse_mean"] / scale == pytest.approx(plain["mcse_mean"])
    assert plain["converged"]


def test_one_stuck_chain_among_good_ones_is_not_converged():
    draws = np.concatenate([np.tile(DRAWS, (20, 1, 1)), np.zeros((1, 5_000, 1))])
    assert summarise(draws, ["x"])[["stuck", "converged"]].iloc[0].tolist() == [True, False]


def test_one_chain_is_judged_by_its_halves():
    drifting = DRAWS[:1] + np.linspace(0, 5, 5_000)[:, None]
    assert summarise(drifting, ["x"])["r_hat"].item() > 1.1


@given(st.lists(st.integers(1, 4_999), unique=True, max_size=5), st.sampled_from([0, 1e9]))
def test_moments_do_not_depend_on_the_blocks(cuts, offset):
    moments = Moments()
    for block in np.split(DRAWS + offset, sorted(cuts), axis=1):
        moments.add(block)
    np.testing.assert_allclose(moments.mean - offset, DRAWS.mean(axis=1), atol=1e-6)
    np.testing.assert_allclose(moments.sd, DRAWS.std(axis=1, ddof=1), rtol=1e-6)
