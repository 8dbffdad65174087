import re

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from mhlab.analysis.convergence.mixing import standardised
from mhlab.analysis.convergence.verdict import judge
from mhlab.analysis.diagnostics import ess_of_mean, summarise
from mhlab.analysis.moments import Moments

# AR(1) with coefficient 0.8, whose IAT is 9.
DRAWS = signal.lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(4, 5_000, 1)), axis=1)


@pytest.mark.parametrize("shape", [(4, 2_000), (3, 1_001), (2, 8), (2, 9), (4, 13), (9, 54)])
def test_the_figures_are_those_of_arviz(shape):
    rng = np.random.default_rng(1)
    series = [signal.lfilter([1], [1, -rho], rng.normal(size=shape)) for rho in (-0.6, 0, 0.9, 1)]
    series += [rng.poisson(2, shape), np.repeat(rng.normal(size=shape), 3, axis=1)[:, : shape[1]]]
    table = summarise(np.dstack(series), list("abcdef"))
    for chains, (_, row) in zip(series, table.iterrows(), strict=True):
        expected = {
            "ess_mean": array_stats.ess(chains, method="mean"),
            "ess_bulk": array_stats.ess(chains, method="bulk"),
            "ess_tail": array_stats.ess(chains, method="tail", prob=(0.05, 0.95)),
            "mcse_mean": array_stats.mcse(chains),
            "q2.5": np.quantile(chains, 0.025),
        }
        np.testing.assert_allclose(row[list(expected)].tolist(), list(expected.values()), 1e-9)
        # Rounding decides whether the two draws beside the median tie, once folded.
        assert row["r_hat"] == pytest.approx(array_stats.rhat(standardised(chains[None])[0][0]))
        assert ess_of_mean(chains) == pytest.approx(expected["ess_mean"])


@pytest.mark.parametrize("seed", range(8))
def test_whole_numbers_tie_on_both_sides_of_their_median(seed):
    counts = np.random.default_rng(seed).poisson([[6.0], [6], [6], [7]], (4, 500)).astype(float)
    counts[3] = np.round(6 + 1.5 * (counts[3] - 7))
    r_hat = summarise(counts[..., None], ["n"])["r_hat"].item()
    assert r_hat == pytest.approx(array_stats.rhat(counts), rel=1e-12)


def test_a_printed_summary_shows_r_hat_and_ess():
    table = summarise(DRAWS * 1234.5678, ["a_parameter_with_a_long_name"])
    with pd.option_context("display.max_columns", 6, "display.width", 80):
        heading, row, _ = str(table).splitlines()
    assert heading.split()[-4:] == ["ess_bulk", "ess_tail", "r_hat", "converged"]
    assert row.split()[-2] == f"{table['r_hat'].item():.3f}"


def test_the_interval_that_is_asked_for_is_printed():
    table = summarise(DRAWS, ["x"], interval=0.89)
    expected = np.quantile(DRAWS, [0.055, 0.945])
    np.testing.assert_allclose(table.loc["x", ["q5.5", "q94.5"]].tolist(), expected)
    assert str(table).split()[:4] == ["mean", "sd", "q5.5", "q94.5"]
    with pytest.raises(ValueError, match="between 0 and 1"):
        summarise(DRAWS, ["x"], interval=90)


def test_infinity_has_quantiles_and_a_nan_spoils_only_its_own_row():
    high = np.quantile(DRAWS, 0.9) < DRAWS
    columns = [DRAWS, np.where(high, np.inf, DRAWS), np.where(high, -np.inf, -DRAWS)]
    columns += [np.where(high, np.nan, DRAWS), np.full_like(DRAWS, np.inf)]
    table = summarise(np.dstack(columns), list("abcde"), verdict=judge(DRAWS, ["a"]))
    median = np.median(DRAWS)
    np.testing.assert_allclose(table["q50"], [median, median, -median, np.nan, np.inf])
    assert table.loc["b", ["mean", "q95"]].tolist() == [np.inf, np.inf]
    assert table.loc["c", ["mean", "q5"]].tolist() == [-np.inf, -np.inf]
    assert table["sd"].notna().tolist() == [True, False, False, False, False]
    assert table["ess_bulk"]["b"] == pytest.approx(table["ess_bulk"]["a"], rel=0.1)


def test_notes_are_shown_as_text():
    table = summarise(DRAWS, ["x"])
    table.attrs["notes"] = ["<b> is stuck."]
    assert str(table).endswith("\n<b> is stuck.")
    assert table._repr_html_().endswith("<p>&lt;b&gt; is stuck.</p>")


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


def test_a_printed_summary_shows_the_digits_that_the_sd_calls_for():
    draws = np.random.default_rng(0).normal([2459412.346, 1.5], [0.004, 3], (4, 1_000, 2))
    assert re.search(r"t0 +2459412.346\d? ", repr(summarise(draws, ["t0", "wide"])))
