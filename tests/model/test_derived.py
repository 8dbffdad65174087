"""Derived quantities that are infinite, NaN, or matrices."""

import numpy as np
import pytest
from scipy import stats

import mhlab


def test_infinity_is_a_value_and_a_nan_spoils_only_its_own_quantity():
    model = mhlab.Model(
        {"wear": {}},
        lambda wear: -0.5 * (wear - 2) ** 2,
        lambda wear: -0.01 * (wear - np.full(2, 2.0)) ** 2,
        derived=lambda wear: {"life": np.where(wear > 0, 10 / wear, np.inf), "root": wear**0.5},
    )
    with pytest.warns(RuntimeWarning, match="'root' is nan at wear = -"):
        run = mhlab.sample(model, seed=1)
    np.testing.assert_array_equal(np.isinf(run["life"]), run["wear"] <= 0)
    summary = run.summary()
    error = 10 / 2**2 * np.sqrt(np.pi / 2) * summary["mcse_mean"]["wear"]
    assert abs(summary["q50"]["life"] - 5) < 4.5 * error
    assert summary["q50"].isna().tolist() == [False, False, True]
    assert run.sensitivity()["prior"].isna().tolist() == [False, False, True]


def test_a_derived_function_that_raises_does_not_lose_the_draws():
    model = mhlab.Model(["a"], lambda a: -(a**2), derived=lambda a, rng: rng.normal(0, a))
    with pytest.warns(RuntimeWarning, match="no derived quantities.*scale < 0"):
        run = mhlab.sample(model, start=[1], seed=1, steps=200)
    assert list(run) == ["a"]


def test_each_axis_of_a_derived_matrix_takes_the_labels_that_it_follows():
    model = mhlab.Model(
        {"B": {"labels": [["p", "q"], ["low", "high"]]}},
        lambda B: stats.norm.logpdf(B),  # noqa: N803
        derived=lambda x: {
            "turned": x.reshape(2, 2).T,
            "of_q": x[2:],
            "lows": np.outer(x[::2], [1, 2, 3]),
        },
    )
    derived = model.bind().derived(np.array([1.0, 2, 3, 4]))
    assert derived.names[:8] == (
        *("turned[low, p]", "turned[low, q]", "turned[high, p]", "turned[high, q]"),
        *("of_q[low]", "of_q[high]", "lows[p, 0]", "lows[p, 1]"),
    )
