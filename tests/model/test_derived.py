"""Derived quantities that are infinite, NaN, or matrices."""

import math

import numpy as np
import pytest
from scipy import integrate, stats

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


@pytest.mark.parametrize(
    "derived", [lambda a: {"b": math.sqrt(a)}, lambda a, rng: {"b": a**0.5 + 0 * rng.normal(0, a)}]
)
def test_a_derived_function_that_raises_spoils_only_those_draws(derived):
    model = mhlab.Model(["a"], lambda a: -(a**2), derived=derived)
    with pytest.warns(RuntimeWarning, match="nan where derived fails at a = -.*ValueError"):
        run = mhlab.sample(model, start=[1], seed=1, steps=2_000)
    np.testing.assert_allclose(run["b"] ** 2, np.where(run["a"] < 0, np.nan, run["a"]))


@pytest.mark.parametrize("point", [[0.5, 1.0, 1.5, 2.0], [1.0, 0.3, -1.2, 0.8]])
@pytest.mark.parametrize(
    ("function", "is_per_unit"),
    [
        (lambda mu, a: mu + 5 / a, True),
        (lambda a: a - a.mean(), True),
        (lambda a: a - a[0], True),
        (lambda a: a / a[-1], True),
        (lambda a: np.cumsum(a), True),
        (lambda a: np.exp(a) / np.exp(a).sum(), True),
        (lambda a: a > 0.9, True),
        (lambda a: a > 1e9, True),
        (lambda mu, a: mu + a > 3, True),
        (lambda a: a == a.max(), True),
        (lambda a, rng: rng.normal(a), True),
        (lambda a: a.mean() * np.array([10, 20, 30]), False),
        (lambda a: a.mean() + np.array([10, 20, 30]), False),
        (lambda a: a[-1] * np.array([10, 20, 30]), False),
        (lambda mu: mu * np.array([1, 2, 3]) > 2, False),
        (lambda a: np.sort(a), False),
        (lambda a: np.quantile(a, [0.1, 0.5, 0.9]), False),
        (lambda a: a[[1, 0, 2]], False),
        (lambda a: a[::-1] > 0.9, False),
    ],
)
def test_only_what_has_an_entry_per_unit_takes_their_labels(function, is_per_unit, point):
    model = mhlab.Model({"mu": {}, "a": {"labels": list("pqr")}}, lambda: 0, derived=function)
    (result,) = model.bind().derived(np.array(point)).variables
    assert result.is_labelled == is_per_unit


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


def test_a_contrast_within_each_unit_takes_the_units_labels():
    model = mhlab.Model(
        {"cell": {"labels": [list("pqr"), ["before", "during", "after"]]}},
        lambda: 0,
        derived=lambda cell: {"gain": cell[:, 2] - cell[:, 0], "q_less_p": cell[1] - cell[0]},
    )
    names = model.bind().derived(np.arange(9.0)).names
    assert names[2:4] == ("gain[r]", "q_less_p[before]")


def test_a_quantity_that_solves_an_ode_stays_compiled_within_the_solver_s_tolerance():
    def derived(rate):
        return integrate.odeint(lambda n, _: rate * n * (1 - n), 0.05, [0, 5], rtol=1e-5)[1, 0]

    rates = np.array([[0.5], [1.0]])
    quantity = mhlab.Model(["rate"], lambda: 0, derived=derived).bind().derived(rates[0])
    assert quantity.audit(rates)
    assert quantity.function.compile(rates).compiled
