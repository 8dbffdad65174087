"""Matrices, the kinds of parameter, fixed values and `mhlab.lkj`, as a user meets them."""

from functools import lru_cache

import numpy as np
import pandas as pd
import pytest
from helpers import ERRORS, errors_off
from scipy import stats

import mhlab
from mhlab.model import support
from mhlab.model.binding import indexed
from mhlab.model.data import as_data
from mhlab.model.kinds import Correlation, Covariance
from mhlab.model.target import Target
from mhlab.model.variables import variables_of

CHAINS = 32
ALPHA = np.array([[1.0, 2, 3], [6, 0.5, 1]])
SCALE = np.array([[2.0, 0.6, 0], [0.6, 1, -0.3], [0, -0.3, 0.5]])
SHOPS = {"shop": ["west", "east", "west", "north"], "day": [2, 1, 1, 2]}


def draws_of(settings, log_prior):
    """By a random walk, so that the test is of the kind and not of any tuning."""
    model = mhlab.Model({"p": settings}, log_prior)
    walk = mhlab.RandomWalk(stats.norm(0, 1))
    run = mhlab.sample(model, walk, steps=12_000, chains=CHAINS, thin=4, seed=1)
    assert run.compiled
    assert run.converged
    return run["p"]


def worst_error(values, expected):
    return errors_off(values.mean(axis=1), expected).max()


def lkj_error():
    """Each correlation of a 4 x 4 LKJ(2) has the variance 1 / 7."""
    matrices = draws_of({"size": 4, "kind": "correlation"}, lambda p: mhlab.lkj.logpdf(p, 2))
    assert (matrices == matrices.swapaxes(2, 3)).all()
    assert (np.diagonal(matrices, 0, 2, 3) == 1).all()
    return worst_error(matrices[:, :, *np.triu_indices(4, 1)] ** 2, 1 / 7)


def wishart_error():
    matrices = draws_of(
        {"size": 3, "kind": "covariance"}, lambda p: stats.wishart.logpdf(p, 6, SCALE)
    )
    return worst_error(matrices, 6 * SCALE)


@pytest.mark.parametrize(("error", "kind"), [(lkj_error, Correlation), (wishart_error, Covariance)])
def test_a_matrix_has_its_known_moments_and_only_with_its_jacobian(error, kind, monkeypatch):
    assert error() < ERRORS
    forward = kind.forward

    def wrong(z, *bounds):
        x, log_jacobian = forward(z)
        return x, 0.7 * log_jacobian

    monkeypatch.setattr(kind, "forward", staticmethod(wrong))
    for cached in ("_layout", "_placing"):
        monkeypatch.setattr(support, cached, lru_cache(getattr(support, cached).__wrapped__))
    assert error() > 2 * ERRORS


def test_each_row_of_a_simplex_matrix_is_a_dirichlet():
    rows = draws_of({"size": (2, 3), "kind": "simplex"}, lambda p: (ALPHA - 1) * np.log(p))
    assert worst_error(rows, ALPHA / ALPHA.sum(axis=1, keepdims=True)) < ERRORS


def test_entries_that_sum_to_zero_are_alike():
    vectors = draws_of({"size": 5, "kind": "sum_to_zero"}, lambda p: stats.norm.logpdf(p))
    np.testing.assert_allclose(vectors.sum(axis=2), 0, atol=1e-12)
    products = vectors[..., None] * vectors[..., None, :]
    assert worst_error(products, np.eye(5) - 1 / 5) < ERRORS


@pytest.mark.parametrize("eta", [1.0, 2.5])
def test_lkj_is_normalised(eta):
    r = 0.3
    pair = np.array([[1, r], [r, 1]])
    assert mhlab.lkj.pdf(pair, eta) == pytest.approx(stats.beta.pdf(r, eta, eta, -1, 2))
    entries = np.random.default_rng(0).uniform(-1, 1, (3_000, 3))
    heights = [8 * mhlab.lkj.pdf([[1, a, b], [a, 1, c], [b, c, 1]], eta) for a, b, c in entries]
    assert errors_off(np.array(heights), 1) < ERRORS
    assert mhlab.lkj.pdf(np.eye(4)) == pytest.approx(27 / (32 * np.pi**2))  # 1 / the volume.


def test_lkj_has_no_density_off_its_support():
    for matrix in (SCALE, [[1, 0.5], [0.2, 1]], [[1, 2], [2, 1]]):
        assert mhlab.lkj.logpdf(matrix, 2) == -np.inf
    assert np.isnan(mhlab.lkj.logpdf(np.eye(2), 0))
    with pytest.raises(mhlab.InputError, match=r"square matrix, not the shape \(3,\)"):
        mhlab.lkj.logpdf(np.ones(3))


def test_every_kind_together_has_a_gradient_and_converges_with_no_constant_column():
    parameters = {
        "noise": {"value": 0.5, "lower": 0},
        "effects": {"labels": ["shop", ["level", "slope"]]},
        "R": {"labels": ["level", "slope"], "kind": "correlation"},
        "S": {"size": 2, "kind": "covariance"},
        "season": {"size": 3, "kind": "sum_to_zero"},
        "eta": {"lower": 1, "upper": 3},
    }

    def log_prior(effects, R, S, season, eta, noise):  # noqa: N803
        total = mhlab.lkj.logpdf(R, eta) + stats.invwishart.logpdf(S, 9, np.eye(2))
        total += stats.multivariate_normal.logpdf(effects, cov=R).sum()
        return total + stats.norm.logpdf(season, 0, noise).sum()

    model = mhlab.Model(parameters, log_prior)
    bound = model.bind(SHOPS)
    start = bound.start({}, np.random.default_rng(0))
    assert Target(bound.log_density, bound.data, bound.support, [start]).gradient is not None
    run = mhlab.sample(model, data=SHOPS, steps=3_000, seed=1)
    assert run.converged
    assert run["effects"].shape == (4, 2_700, 3, 2)
    assert (run["noise"] == 0.5).all()
    assert (run["effects[east, slope]"] == run["effects"][:, :, 1, 1]).all()
    assert list(run.summary().index[6:10]) == ["R[level, slope]", "S[0, 0]", "S[0, 1]", "S[1, 1]"]
    assert run.summary()["r_hat"].notna().all()


def test_a_fixed_value_is_a_plain_number_and_keeps_its_place_in_x():
    parameters = {"a": {}, "count": {"value": 3}, "w": {"value": [[1, 2], [3, 4]]}, "b": {}}
    by_name = mhlab.Model(
        parameters, lambda a, count, w, b: sum(range(int(count))) * a + w[1, 0] * b
    )
    on_x = mhlab.Model(parameters, log_density=lambda x: x[1] * x[0] + x[4] * x[6])
    for model in (by_name, on_x):
        bound = model.bind()
        assert bound.names == ("a", "b")
        assert bound.log_density(np.array([1.0, 10.0])) == 33


def test_a_start_may_be_a_matrix_or_go_by_labels():
    parameters = {
        "R": {"size": 2, "kind": "correlation"},
        "e": {"labels": ["shop", "day"], "size": (3, 2)},
    }
    start = {"R": [[1, 0.5], [0.5, 1]], "e": {"north": [5, 6], "west": [1, 2], "east": [3, 4]}}
    bound = mhlab.Model(parameters, lambda e: 0.0).bind(SHOPS)
    assert bound.start(start, np.random.default_rng(0)).tolist() == [0.5, 1, 2, 3, 4, 5, 6]
    assert bound.names[1:3] == ("e[west, 1]", "e[west, 2]")


BY_SHOP = pd.DataFrame([[4, 3], [6, 5], [2, 1]], ["east", "north", "west"], [2, 1])


@pytest.mark.parametrize(
    "value",
    [
        BY_SHOP,
        BY_SHOP.to_dict("index"),
        BY_SHOP.loc[["west", "east", "north"]].reset_index(drop=True),
        pd.DataFrame([[1, 2], [3, 4], [5, 6]], list("pqr")),
    ],
)
def test_a_value_from_pandas_goes_by_its_labels_if_it_has_the_parameter_s(value):
    parameters = {"a": {}, "e": {"labels": ["shop", "day"], "size": (3, 2), "value": value}}
    _, fixed = mhlab.Model(parameters, lambda a: 0.0).bind(SHOPS).variables
    assert fixed.take(np.zeros(1)).tolist() == [[1, 2], [3, 4], [5, 6]]


def test_a_computed_matrix_may_be_symmetric_only_to_within_rounding():
    parameters = {"a": {}, "S": {"kind": "covariance", "value": [[1, 1e-17], [0, 1]]}}
    assert mhlab.Model(parameters, lambda a: 0.0).bind().names == ("a",)


def test_random_starts_of_a_large_correlation_matrix_are_regular():
    bound = mhlab.Model({"R": {"size": 20, "kind": "correlation"}}, lambda x: 0.0).bind()
    (matrix,) = bound.variables
    assert np.linalg.cond(matrix.take(bound.start({}, np.random.default_rng(0)))) < 1e6


@pytest.mark.parametrize(
    ("settings", "start", "message"),
    [
        ({"size": (3, 2), "kind": "correlation"}, None, "one square matrix"),
        ({"size": 1, "kind": "sum_to_zero"}, None, "size of 2 or more"),
        ({"size": 3, "kind": "covariance", "lower": 0}, None, "its own bounds"),
        ({"size": (3, 2), "labels": "shop"}, None, "2 axes, but labels has items for 1"),
        ({"size": (4, 2), "labels": ["shop", None]}, None, "'shop' has 3 labels for a size of 4"),
        ({"labels": ["shop", None]}, None, "each axis needs a size"),
        ({"size": (2, 2)}, [1, 2, 3, 4], r"shape \(4,\), but needs .* \(2, 2\)"),
        ({"labels": "shop"}, {"wets": 1}, "unknown label 'wets'. Did you mean 'west'"),
        ({"labels": "shop"}, {"west": 1, "east": 2}, "lacks the label 'north'"),
        ({"labels": "shop"}, pd.Series(1, ["west", "east", "nort"]), "unknown label 'nort'"),
        ({"labels": "shop"}, pd.Series(1, SHOPS["shop"]), "a label more than once"),
        ({"labels": [["a", "b"], ["c", "d"]]}, pd.DataFrame(1, ["c", "d"], ["a", "b"]), "'c'"),
        ({"size": 2, "kind": "correlation"}, [[2, 0], [0, 1]], r"p\[0, 0\] is 2, not 1"),
        ({"size": 2, "kind": "covariance"}, [[1, 0], [0.5, 1]], "must be symmetric"),
        ({"size": 3, "kind": "correlation"}, -0.9, "not positive definite in p"),
        ({"size": 2, "kind": "sum_to_zero"}, [1, 2], "sums to 3 over p"),
        ({"size": (2, 2), "kind": "simplex"}, [[0.5, 0.5], [0.5, 0.6]], "sums to 1.1 over p"),
        ({"value": -1, "lower": 0}, None, "parameters.p: the value is outside the bounds"),
        ({"value": [0.5, 0.6], "kind": "simplex"}, None, "value sums to 1.1"),
        ({"value": [1, 2], "size": 3}, None, r"value has the shape \(2,\)"),
        ({"value": 1}, None, "nothing to sample"),
    ],
)
def test_a_mistake_is_named(settings, start, message):
    start = None if start is None else {"p": start}
    with pytest.raises(mhlab.InputError, match=message):
        mhlab.sample(mhlab.Model({"p": settings}, lambda p: 0.0), start=start, data=SHOPS)


def test_other_data_are_indexed_by_the_labels_of_the_fit():
    model = mhlab.Model({"e": {"size": (None, None), "labels": ["shop", "day"]}}, lambda e: 0.0)
    variables = model.bind(SHOPS).variables
    other = indexed(as_data({"shop": ["north", "west"], "day": [2.0, 2.0]}), variables)
    assert (other.shop_index.tolist(), other.day_index.tolist()) == ([2, 0], [1, 1])
    with pytest.raises(mhlab.InputError, match="'shop' has the label 'south'"):
        indexed(as_data({"shop": ["south"]}), variables)


@pytest.mark.parametrize(
    ("names", "shape"),
    [
        (["B[0, a]", "B[0, b]", "B[1, a]", "B[1, b]"], (2, 2)),
        (["B[0, 0]", "B[1, 0]"], (2, 1)),
        (["R[0, 1]", "R[0, 2]", "R[1, 2]"], (3,)),
        (["z[Paris, Texas]", "z[Paris, France]"], (2,)),
        (["z[Paris, Texas]", "z[Rome]"], (2,)),
    ],
)
def test_only_a_whole_grid_of_names_is_read_as_a_matrix(names, shape):
    (variable,) = variables_of(names)
    assert (variable.shape, variable.names) == (shape, names)
