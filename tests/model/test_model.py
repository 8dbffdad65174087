"""`mhlab.Model`: parameters by name, their kinds and labels, starts, and gaps in the data."""

import functools
import math
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import mhlab
from mhlab.model.binding import bind_function
from mhlab.model.support import make_support

pytestmark = pytest.mark.filterwarnings("ignore::mhlab.ConvergenceWarning")

POSITIVE = {"lower": 0}
NORMAL = {"mu": {}, "sigma": POSITIVE}
DATA = {"y": np.array([4.2, 5.1, 5.9, 4.7, 5.5])}
WALK = mhlab.RandomWalk(stats.norm(0, 0.4))


def log_prior(sigma):
    return -sigma


def log_likelihood(mu, sigma, data):
    return -0.5 * ((data.y - mu) / sigma) ** 2 - np.log(sigma)


def short(model, **options):
    return mhlab.sample(model, WALK, **{"data": DATA, "steps": 60, "seed": 1} | options)


def normal(**functions):
    return mhlab.Model(NORMAL, log_prior, log_likelihood, **functions)


def assert_means(run, expected, prefix=""):
    summary = run.summary().filter(regex=f"^{prefix}", axis=0)
    assert run.converged
    assert (np.abs(summary["mean"] - expected) < 4.5 * summary["mcse_mean"]).all()
    return summary


def in_a_loop(mu, sigma, data):
    logs, rest = 0.0, sigma
    while rest > 1:
        logs, rest = logs + math.log(2), rest / 2
    return -0.5 * ((data.y - mu) / sigma) ** 2 - logs - math.log(rest)


def with_a_side_effect(mu, sigma, data):
    CALLS.append(mu)
    return log_likelihood(mu, sigma, data)


CALLS = []


@pytest.mark.filterwarnings("ignore::mhlab.SlowModelWarning")
@pytest.mark.parametrize(
    ("likelihood", "compiled"),
    [(log_likelihood, True), (in_a_loop, True), (with_a_side_effect, False)],
)
def test_a_model_by_name_gives_the_chain_of_the_same_one_on_x(likelihood, compiled):
    def on_x(x, data):
        return log_prior(x[1]) + np.sum(log_likelihood(x[0], x[1], data))

    named = short(mhlab.Model(NORMAL, log_prior, likelihood), start={"mu": 5, "sigma": 1})
    plain = short(on_x, start=[5, 1], bounds=[(None, None), (0, None)])
    assert named.compiled == compiled
    np.testing.assert_array_equal(named.draws, plain.draws)
    np.testing.assert_allclose(named.log_density, plain.log_density)


@pytest.mark.parametrize(
    ("parameters", "density"),
    [
        (["a", "b"], lambda b, a: -(a**2) - 2 * b**2),
        (["a", "b"], lambda x: -(x[0] ** 2) - 2 * x[1] ** 2),
        (["a", "b"], lambda theta: -(theta[0] ** 2) - 2 * theta[1] ** 2),
        (["theta", "b"], lambda theta: -(theta[0] ** 2) - 2 * theta[1] ** 2),
        (["a", "b"], lambda x, *, b, weight=2: -(x[0] ** 2) - weight * b**2),
        (["a", "b"], lambda **p: -(p["a"] ** 2) - 2 * p["b"] ** 2),
        (["x", "y"], lambda x, y: -(x**2) - 2 * y**2),
        (["lambda", "\N{MICRO SIGN}"], lambda lambda_, μ: -(lambda_**2) - 2 * μ**2),
        ({"v": {"size": 2}}, lambda v: -(v[0] ** 2) - 2 * v[1] ** 2),
        (["a", "b"], lambda *given: -(given[0][0] ** 2) - 2 * given[0][1] ** 2),
        (["a", "b"], lambda a, weight=2, b=0: -(a**2) - weight * b**2),
        (["a"], lambda a: -math.pow(a, 2) - 8),
        (["a"], lambda a: -(a[0] ** 2) - 8),
    ],
)
def test_arguments_are_found_however_they_are_written(parameters, density):
    bound = mhlab.Model(parameters, log_density=density).bind()
    assert bound.log_density(np.array([1.0, 2.0])[: len(bound.names)]) == -9


def test_a_decorator_gets_parameters_by_name_and_the_vector_by_position():
    def by_name(function):
        return functools.wraps(function)(lambda **given: function(**given))

    def by_position(function):
        return functools.wraps(function)(lambda *given: function(*given))

    for density in (by_name(lambda b, a: a - b), by_position(lambda x: x[0] - x[1])):
        bound = mhlab.Model(["a", "b"], log_density=density).bind()
        assert bound.log_density(np.array([1.0, 3.0])) == -2


def test_a_parameter_s_name_is_not_taken_for_the_vector_where_it_can_be_the_parameter():
    point = np.array([1.0, 2, 3, 4])
    square = mhlab.Model({"x": {"size": (2, 2)}}, lambda x: np.trace(x))
    assert square.bind().log_density(point) == 5
    beside = mhlab.Model(["a", "b"], log_density=lambda x: 0.0, derived=lambda b: {"c": b})
    assert beside.bind().derived(point[:2]).names == ("c",)
    unclear = mhlab.Model(["a", "b"], log_density=lambda a: np.sum(a), derived=lambda b: b)
    with pytest.raises(mhlab.InputError, match="only 'a', which may be that parameter or the"):
        unclear.bind()


def test_beside_a_density_on_x_other_functions_keep_their_names_and_their_defaults():
    model = mhlab.Model(
        ["x", "y"],
        log_density=lambda x, table: -x @ x - table.y[0],
        derived=lambda x, factor=3: {"c": factor * x[1]},
    )
    run = short(model)
    np.testing.assert_allclose(run["c"], 3 * run["y"])
    np.testing.assert_allclose(run.predict(lambda x, y: {"d": x - y})["d"], run["x"] - run["y"])


@pytest.mark.parametrize("default", [None, {"y": [99.0]}, pd.DataFrame({"y": [99.0]})])
def test_a_table_as_a_default_gives_way_to_the_data(default):
    model = mhlab.Model(["a"], log_density=lambda x, table=default: x[0] + table["y"][0])
    assert model.bind(DATA).density_call(np.zeros(1)) == DATA["y"][0]


def test_a_parameter_called_x_is_the_same_in_the_prior_alone():
    parameters = {"x": {}, "y": {"lower": 0, "upper": 4}}
    model = mhlab.Model(parameters, lambda x: -0.5 * x**2, lambda x, y: -((x - y) ** 2))
    assert_means(mhlab.sample_prior(model, seed=1), [0, 2])


def test_the_likelihood_is_not_asked_where_the_prior_is_zero():
    model = mhlab.Model(
        ["s"], lambda s: 0.0 if s > 0 else -np.inf, lambda s: np.array([math.log(s) - s, 0])
    )
    assert_means(mhlab.sample(model, seed=1), 2.0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"log_prior": lambda sigam: 0}, "'sigam', which is no parameter. Did you mean 'sigma'"),
        ({"log_likelihood": lambda mu, y: 0}, r"read data\.y"),
        ({"log_prior": lambda mu, rng: 0}, "cannot take rng"),
        ({"log_density": lambda x: 0}, "not both"),
        ({"log_prior": None, "log_likelihood": None}, "must define"),
        ({"curves": 3}, "must be a function"),
        ({"log_prior": lambda mu: mu.nothing}, r"test_model.py, line \d+: AttributeError"),
        ({"derived": lambda mu: {"sigma": mu}}, "name of a parameter"),
        ({"derived": lambda mu: {"word": "text"}}, "dict of numbers"),
        ({"parameters": {"mu": (0, 1)}}, "parameters.mu: write settings"),
        ({"parameters": {"mu": {"lowr": 0}}}, "Did you mean 'lower'"),
        ({"parameters": {"mu": {"kind": "simplex"}}}, "size or its labels"),
        ({"parameters": {"mu": {"size": 3, "labels": ["a", "b"]}}}, "2 labels for a size of 3"),
        ({"parameters": {"mu": {"labels": ["a", "a"]}}}, "'a' comes 2 times"),
        ({"parameters": {"mu": {"labels": "unit"}}}, "no column 'unit'"),
        ({"parameters": {"mu": {"size": 10**9}}}, "past the limit"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    right = {"parameters": NORMAL, "log_prior": log_prior, "log_likelihood": log_likelihood}
    with pytest.raises(mhlab.InputError, match=message):
        short(mhlab.Model(**right | arguments))


def test_habits_from_emcee_are_shown_our_way():
    with pytest.raises(mhlab.InputError, match=r"takes no args.*data=\{"):
        mhlab.sample(lambda x, t, y: 0.0, start=[0], args=(1, 2))
    with pytest.raises(mhlab.InputError, match=r"function of \(x\).*data=\{"):
        mhlab.sample(lambda x, t, y: 0.0, start=[0])
    with pytest.raises(mhlab.InputError, match=r"tuple.*derived="):
        mhlab.sample(lambda x: (-(x[0] ** 2), x[0]), start=[0])


def test_a_density_that_draws_random_numbers_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(mhlab.InputError, match=r"is random: at x\[0\] = 1 it gave"):
        mhlab.sample(lambda x: -((rng.normal(x[0], 1, 50).mean() - 2) ** 2), start=[1.0])


@pytest.mark.filterwarnings("ignore::mhlab.SlowModelWarning")
def test_so_is_one_that_is_random_only_beside_the_start():
    rng = np.random.default_rng(0)
    with pytest.raises(mhlab.InputError, match="is random"):
        mhlab.sample(lambda x: -((x[0] * rng.normal() - 2) ** 2), start=[0.0])


def test_a_sparse_simplex_has_the_dirichlet_means():
    counts = np.array([9, 4, 2, 0])
    model = mhlab.Model(
        {"p": {"kind": "simplex", "labels": list("abcd")}},
        log_prior=lambda p: -0.75 * np.log(p).sum(),
        log_likelihood=lambda p: counts * np.log(p),
    )
    run = mhlab.sample(model, seed=1)
    summary = assert_means(run, (counts + 0.25) / 16)
    assert list(summary.index) == ["p[a]", "p[b]", "p[c]", "p[d]"]
    np.testing.assert_allclose(run["p"].sum(axis=2), 1)
    without_jacobian = (counts[:3] - 0.75) / (counts[:3] - 0.75).sum()
    assert abs(summary["mean"].iloc[0] - without_jacobian[0]) > 10 * summary["mcse_mean"].iloc[0]


def test_an_ordered_vector_has_the_order_statistics():
    model = mhlab.Model({"v": {"kind": "ordered", "size": 3}}, lambda v: -0.5 * v**2)
    assert_means(mhlab.sample(model, seed=1), 1.5 / np.sqrt(np.pi) * np.array([-1, 0, 1]))


def test_a_binomial_s_unknown_n_matches_the_exact_sum():
    y, n = np.array([16, 18, 22, 25, 27]), np.arange(27, 201)
    ways = np.log(special.comb(n[:, None], y)).sum(axis=1)
    exact = special.softmax(ways + special.betaln(y.sum() + 4, 5 * n - y.sum() + 4))
    model = mhlab.Model(
        {"n": {"kind": "integer", "lower": 1, "upper": 200}, "p": {"lower": 0, "upper": 1}},
        lambda p: stats.beta.logpdf(p, 4, 4),
        lambda n, p, data: stats.binom.logpmf(data.y, n, p),
    )
    run = mhlab.sample(model, data={"y": y}, seed=1, steps=40_000)
    assert_means(run, exact @ n, "n")
    assert not (run["n"] % 1).any()


def test_a_change_point_matches_the_exact_sum():
    t = np.arange(40)
    y, k = np.random.default_rng(0).poisson(np.where(t < 15, 6, 2)), t[1:]
    before, after = np.cumsum(y)[:-1] + 1, y.sum() - np.cumsum(y)[:-1] + 1
    evidence = special.gammaln([before, after]) - [before, after] * np.log([k + 1, 41 - k])
    model = mhlab.Model(
        {"k": {"kind": "integer", "lower": 1, "upper": 39}, "rate": {"lower": 0, "size": 2}},
        lambda rate: -rate,
        lambda k, rate, data: stats.poisson.logpmf(data.y, np.where(data.t < k, rate[0], rate[1])),
    )
    run = mhlab.sample(model, data={"t": t, "y": y}, seed=1, steps=20_000)
    assert_means(run, special.softmax(evidence.sum(axis=0)) @ k, "k")


@pytest.mark.parametrize(
    ("units", "labels"),
    [
        (["west", "east", "west", "north"], ["west", "east", "north"]),
        ([110, 101, 110, 106], [101, 106, 110]),
        ([7, 3, 5, 4], [7, 3, 5, 4]),
        (pd.Categorical(["b", "a", "b", "c"]), ["b", "a", "c"]),
        (pd.Categorical(["b", "a", "b", "c"], ["c", "d", "b", "a"], ordered=True), ["c", "b", "a"]),
        ([date(2021, m, 1) for m in (3, 2, 3, 1)], ["2021-01-01", "2021-02-01", "2021-03-01"]),
    ],
)
def test_a_column_labels_a_vector_and_what_is_derived_from_it(units, labels):
    table = pd.DataFrame({"unit": units, "y": [10.0, 20, 10, 30]})
    model = mhlab.Model(
        {"level": {"labels": "unit"}},
        log_likelihood=lambda level, data: -50 * (data.y - level[data.unit_index]) ** 2,
        derived=lambda level: {"twice": 2 * level, "powers": level[0] ** np.arange(1, 4)},
    )
    run = mhlab.sample(model, data=table, seed=1, steps=1_000)
    for unit, y in zip(units, table["y"], strict=True):
        assert abs(run[f"twice[{unit}]"].mean() - 2 * y) < 0.2  # One posterior sd.
    assert list(run.names) == [f"level[{label}]" for label in labels]
    assert "powers[0]" in run.summary().index  # It is as long by chance alone.


def test_timestamps_label_a_series_in_time_though_a_unit_begins_late():
    table = pd.DataFrame({"year": pd.to_datetime(["2021", "2022", "2020", "2021", "2022"])})
    model = mhlab.Model({"level": {"labels": "year"}}, lambda level: -(level**2))
    assert model.bind(table).data.year_index.tolist() == [1, 2, 0, 1, 2]


def test_a_column_whose_name_occurs_twice_cannot_be_read_and_does_no_other_harm():
    table = pd.DataFrame([[1.0, 2.0, 3.0]], columns=["y", "x", "y"])
    assert short(lambda x, data: -((x - data.x) ** 2).sum(), data=table, names=["a"])["a"].size
    with pytest.raises(mhlab.InputError, match=r"'y \(column 1\)', 'x', 'y \(column 3\)'"):
        short(lambda x, data: -((x - data.y) ** 2).sum(), data=table, names=["a"])


def test_round_starts_do_not_label_what_is_as_long_by_chance():
    model = mhlab.Model(
        {"a": {"labels": ["p", "q"]}},
        lambda a: 0.0,
        derived=lambda a: {"powers": a[0] ** np.arange(1, 3), "high": a > 5},
    )
    assert model.bind().derived(np.ones(2)).names == (
        "powers[0]",
        "powers[1]",
        "high[p]",
        "high[q]",
    )


def test_indexing_by_the_labels_themselves_is_shown_the_index():
    model = mhlab.Model({"a": {"labels": "unit"}}, log_likelihood=lambda a, data: a[data.unit])
    with pytest.raises(mhlab.InputError, match=r"use data\.unit_index"):
        mhlab.sample(model, data={"unit": ["p", "q"]})


class Pair(NamedTuple):
    ratio: float


@pytest.mark.parametrize(
    ("derived", "name"),
    [
        (lambda mu, sigma: {"ratio": mu / sigma}, "ratio"),
        (lambda x: Pair(x[0] / x[1]), "ratio"),
        ({"ratio": lambda mu, sigma: mu / sigma}, "ratio"),
        (lambda mu, sigma: mu / sigma, "derived"),
        (lambda mu, sigma: {"ratio": {"up": mu / sigma, "down": sigma / mu}}, "ratio[up]"),
        (lambda x: {"table": np.outer(x, 1 / x)}, "table[0, 1]"),
    ],
)
def test_derived_may_take_any_usual_form(derived, name):
    run = short(normal(derived=derived))
    np.testing.assert_allclose(run[name], run["mu"] / run["sigma"])


def test_derived_may_draw_from_a_seeded_generator():
    model = normal(derived=lambda mu, rng: {"noise": rng.normal()})
    first, again, other = (short(model, seed=seed)["noise"] for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert np.unique([first, other]).size == 2 * first.size


def test_starts_are_seeded_apart_and_may_be_given_in_part():
    bound = normal().bind(DATA)
    first, again, other = (bound.start({}, np.random.default_rng(seed)) for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).all()
    assert bound.start({"mu": 70}, np.random.default_rng(1))[0] == 70
    np.testing.assert_array_equal(short(normal(), chains=6).draws[:4], short(normal()).draws)
    assert short(lambda x: -x @ x, data=None, names=["a", "b"])["b"].shape == (4, 54)


@pytest.mark.parametrize("unit", [1e-17, 1e-30])
def test_a_start_is_found_for_parameters_in_tiny_units(unit):
    def log_density(level, flux, width):
        return stats.norm.logpdf([level / unit, flux / unit, width], [2, 50, 10]).sum()

    model = mhlab.Model({"level": {}, "flux": POSITIVE, "width": {}}, log_density=log_density)
    assert_means(mhlab.sample(model, seed=1), [2 * unit, 50 * unit, 10])


@pytest.mark.parametrize("unit", [1e17, 1e30])
def test_a_start_is_found_for_data_in_huge_units(unit):
    masses = unit * np.random.default_rng(0).normal(2, 0.5, 50)

    def log_density(mean, sd):
        return stats.norm.logpdf(masses, mean, sd).sum() - np.log(sd)

    run = mhlab.sample(mhlab.Model({"mean": {}, "sd": POSITIVE}, log_density=log_density), seed=1)
    mean_sd = masses.std(ddof=1) * math.sqrt(49 / 2) * math.gamma(24) / math.gamma(24.5)
    assert_means(run, [masses.mean(), mean_sd])


@pytest.mark.parametrize(
    ("parameters", "allowed"),
    [
        ({"top": POSITIVE}, lambda top: top > 50_000),
        ({"top": {}}, lambda top: 900 < top < 1_100),
        ({"top": {"size": 60}}, lambda top: (top > 3).all()),
        ({"top": {"size": 2}}, lambda top: math.log(top[0] - 10) < 9),
    ],
)
def test_a_start_is_found_past_zero_density(parameters, allowed):
    bound = mhlab.Model(parameters, lambda top: 0.0 if allowed(top) else -np.inf).bind()
    for seed in range(3):
        assert bound.log_density(bound.start({}, np.random.default_rng(seed))) == 0


def test_a_start_is_found_past_a_penalty_that_stands_for_zero_density():
    parameters = {"share": {"size": 6, "lower": 0, "upper": 1}}
    bound = mhlab.Model(parameters, lambda share: -1e100 if share.sum() > 1 else -share).bind()
    for seed in range(3):
        assert bound.start({}, np.random.default_rng(seed)).sum() < 1


def test_no_start_is_taken_where_an_ode_s_solver_fails():
    def log_prior(a):  # Where a > 0 the solver fails, and the density is the highest.
        integrate.odeint(lambda _, t: np.cos(1e4 * (a > 0) * t), 0.0, [0, 10])
        return a

    bound = mhlab.Model(["a"], log_prior).bind()
    assert all(bound.start({}, np.random.default_rng(seed)) < 0 for seed in range(3))


def test_with_no_density_anywhere_a_start_is_asked_for():
    with pytest.raises(mhlab.InputError, match=r"random starts.*give a start"):
        mhlab.sample(mhlab.Model(["a"], lambda a: -np.inf))


def regression(x, data):
    return -0.5 * np.sum(np.where(data.use, data.y - x[0] * data.t, 0) ** 2)


@pytest.mark.parametrize("start", [[0.5], None])
@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("y", [1.0, 2.0, np.nan, 4.0]),
        ("y", [1, 2, None, 4]),
        ("t", pd.array([1, 2, None, 4], dtype="Int64")),
        ("t", [1.0, 2.0, np.inf, 4.0]),
        ("use", [1.0, 0.0, np.nan, 1.0]),  # NumPy takes NaN for true.
    ],
)
def test_a_gap_in_the_data_is_named_with_its_row(name, column, start):
    data = {"idle": [np.nan] * 4, "y": [1.0, 2, 3, 5], "t": [1, 2, 3, 4], "use": [True] * 4}
    with pytest.raises(mhlab.InputError, match=f"column '{name}' has .* in row 2"):
        short(regression, data=data | {name: column}, start=start, names=["slope"])


def test_a_missing_label_is_not_taken_for_another():
    table = pd.DataFrame({"status": ["Failed", None, "Running"]})
    with pytest.raises(mhlab.InputError, match="'status' has no value in row 1"):
        short(lambda x, data: -np.sum((x - (data.status == "Failed")) ** 2), data=table, start=[3])


def test_a_model_may_handle_gaps_itself():
    def density(x, data):
        return -np.nansum((data.y - x[0]) ** 2)

    gappy = short(density, data={"y": [1, np.nan, 3]}, start=[0])
    np.testing.assert_array_equal(gappy.draws, short(density, data={"y": [1, 3]}, start=[0]).draws)


def test_a_column_is_found_whatever_its_letter_case():
    np.testing.assert_array_equal(
        short(normal(), data={"Y": DATA["y"]}).draws, short(normal()).draws
    )


MASKED = np.ma.masked_values([4.0, -999, 6, 5.5, -999], -999)


def test_masked_rows_count_for_nothing():
    def log_likelihood(mu, sigma, data):
        return -np.log(sigma) - 0.5 * ((data.y - mu) / sigma) ** 2

    model = mhlab.Model({"mu": {}, "sigma": POSITIVE}, lambda sigma: -sigma, log_likelihood)
    masked, clean = (model.bind({"y": y}) for y in (MASKED, MASKED.compressed()))
    point = np.array([5.0, 2.0])
    assert masked.density_call(point) == pytest.approx(clean.density_call(point))
    terms = masked.term("log_likelihood", point).plain(point)
    np.testing.assert_allclose(
        terms, np.array([-1 / 8, 0, -1 / 8, -1 / 32, 0]) - np.log(2) * ~MASKED.mask
    )


def test_a_mask_that_scipy_ignores_is_a_gap():
    with pytest.raises(mhlab.InputError, match="'y' has no value in row 1"):
        short(lambda x, data: stats.norm.logpdf(data.y, x).sum(), data={"y": MASKED}, start=[0])


def test_a_table_of_numbers_and_dummies_is_a_matrix_that_compiles():
    table = pd.get_dummies(pd.DataFrame({"x": [0.5, 2, 3], "g": ["a", "b", "a"]}))
    run = short(lambda b, data: -np.sum(np.exp(data.X @ b)), data={"X": table}, start=[0, 0, 0])
    assert run.compiled


def test_a_curve_over_dates_is_refused():
    days = pd.date_range("2020-01-01", periods=3)
    model = mhlab.Model(["a"], lambda a: -a * a, curves=lambda a: {"day": days, "y": np.full(3, a)})
    with pytest.raises(mhlab.InputError, match="days from a start, not dates"):
        short(model, data=None)


def test_a_plain_density_s_array_takes_a_start_by_name():
    bound = bind_function(lambda x: -x @ x, None, make_support(3, names=["z[0]", "a", "z[1]"]))
    assert bound.start({"z": [3, 4], "a": 5}, np.random.default_rng(0)).tolist() == [3, 5, 4]
