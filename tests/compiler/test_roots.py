"""`brentq` is traced as it is written, and finds the root that SciPy finds."""

import math

import numpy as np
import pytest
from compiler.compiling import check_gradient, check_values, in_python, loops_in, traced
from scipy import integrate, optimize, stats

import mhlab

POINTS = np.random.default_rng(0).uniform(0.6, 1.4, (3, 4))


def final_size(x, d):
    share = optimize.brentq(lambda z: 1 - z - math.exp(-(1 + x[0]) * z), 1e-6, 1)
    return stats.binom.logpmf(70, 100, share)


def kepler(x, d):
    def gap(anomaly, mean):
        return anomaly - x[0] / 2 * np.sin(anomaly) - mean

    anomalies = [optimize.brentq(gap, -9, 9, args=(x[1] * t / 3,)) for t in d.t]
    return np.cos(anomalies) @ d.y


def by_root_scalar(x, d):
    found = optimize.root_scalar(lambda z, c: z**3 + z - c, args=(x[0],), bracket=[0, 2 * x[1]])
    return found.root if found.converged else -np.inf


def with_a_branch(x, d):
    return optimize.brentq(lambda z: z * x[0] - 1 if z < 1 else z**2 * x[0] - 1, 0, 9)


def with_a_loop(x, d):
    def present_value(rate):
        return sum(x[0] * t / (1 + rate) ** year for year, t in enumerate(d.t)) - 20 * x[1]

    return optimize.brentq(present_value, 0, 5)


def inside_an_ode(x, d):
    def change(t, total):
        return -x[0] * optimize.brentq(lambda c: c + c / (x[1] + c) - total[0], 0, 9)

    return integrate.solve_ivp(change, (0, 2), [x[2]], rtol=1e-11, atol=1e-11).y[0, -1]


def around_an_ode(x, d):
    def level(time):
        solved = integrate.solve_ivp(lambda t, y: x[0] * y, (0, time), [1], rtol=1e-11, atol=1e-11)
        return solved.y[0, -1] - 2 * x[1]

    return optimize.brentq(level, 0.01, 3)


@pytest.mark.parametrize(
    "model",
    [final_size, kepler, by_root_scalar, with_a_branch, with_a_loop, inside_an_ode, around_an_ode],
)
def test_the_root_has_a_gradient(model):
    assert loops_in(traced(model)) > 0
    check_gradient(model, POINTS)


@pytest.mark.parametrize(
    "options", [{}, {"xtol": 1e-2}, {"rtol": 1e-3}, {"xtol": 1e-3, "maxiter": 9}]
)
def test_among_several_roots_it_finds_scipys_and_fails_where_scipy_does(options):
    def model(x, d):
        return optimize.brentq(
            lambda z: np.sin(x[0] * z + x[1]) + x[2] * z / 9, -4, x[3], **options
        )

    def or_nan(x, d):
        try:
            return model(x, d)
        except RuntimeError:
            return np.nan

    points = np.random.default_rng(1).uniform(-9, 9, (1_000, 4))
    expected = in_python(or_nan, points)
    assert 200 < np.isnan(expected).sum() < 800
    np.testing.assert_allclose(traced(model)(points)[:, 0], expected, atol=1e-9)


def test_a_root_at_an_end_is_that_end():
    ends = np.array([[0.0, 1.0], [1.0, 0.0], [0.0, 0.5], [0.5, 1.0]])
    check_values(lambda x, d: optimize.brentq(lambda z: z * (z - 1), x[0], x[1]), ends)


def test_a_root_of_the_data_alone_is_a_constant():
    def model(x, d):
        return x[0] * optimize.brentq(lambda z: stats.gamma.cdf(z, d.t[0]) - 0.5, 0, 99)

    assert loops_in(traced(model)) == 0
    check_gradient(model, POINTS)


def test_python_handles_a_bracket_with_no_root():
    def log_density(x):
        try:
            return -optimize.brentq(lambda z: z - x[0], 0, 1)
        except ValueError:
            return -np.inf

    run = mhlab.sample(log_density, mhlab.RandomWalk(stats.norm(0, 0.5)), [0.5], seed=1)
    row = run.summary().iloc[0]
    assert run.compiled
    assert abs(row["mean"] - stats.truncexpon(1).mean()) < 4.5 * row["mcse_mean"]


def test_a_function_that_is_constant_at_one_end_still_depends_on_the_parameters():
    def model(x, d):
        return optimize.brentq(lambda z: np.exp(x[0]) * z**2 - 1 if z > 0 else -1.0, 0, 50)

    check_gradient(model)


def test_python_gives_a_root_at_which_the_function_is_flat():
    def log_density(x):
        return -(optimize.brentq(lambda z: min(z - x[0], 0) + max(z - 2 * x[0], 0), -99, 98) ** 2)

    walk = mhlab.RandomWalk(stats.norm(0, 1))
    run = mhlab.sample(log_density, walk, [-1.0], bounds=[(-3, 3)], seed=1)
    assert run.compiled
    assert (run.draws > 0).any()
    sloping, flat = traced(lambda x, d: log_density(x), 1)(np.array([[-1.0], [1.0]]))[:, 0]
    assert sloping == pytest.approx(log_density([-1.0]))
    assert np.isnan(flat)  # That is how machine code asks Python.
    expected = [log_density(x) for x in run.draws[0, ::20]]
    np.testing.assert_allclose(run.log_density[0, ::20], expected, atol=1e-9)
