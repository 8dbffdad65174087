"""New questions, new data and new units, after the fit."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mhlab

DATA = {"unit": list("AABBCC"), "hours": [1, 2] * 3, "mm": [0.9, 2.1, 1.4, 3.1, 0.6, 1.3]}
MODEL = mhlab.Model(
    {"typical": {}, "rate": {"labels": "unit"}, "spread": {"value": 0.5}},
    log_prior=lambda typical: stats.norm.logpdf(typical, 1, 2),
    log_population=lambda typical, rate, spread: stats.norm.logpdf(rate, typical, spread),
    log_likelihood=lambda rate, data: stats.norm.logpdf(data.mm, wear(rate, data)["mm"], 0.1),
)


def wear(rate, data):
    return {"mm": rate[data.unit_index] * data.hours}


@pytest.fixture(scope="module")
def run():
    return mhlab.sample(MODEL, data=DATA, seed=1, steps=2_000)


def test_a_new_question_is_answered_at_every_draw_with_the_labels(run):
    new = run.predict(lambda rate: {"life": 5 / rate})
    np.testing.assert_allclose(new["life"], 5 / run["rate"])
    assert list(new.summary().index) == ["life[A]", "life[B]", "life[C]"]
    np.testing.assert_allclose(run.predict(wear)["mm"][..., 3], 2 * run["rate[B]"])


def test_labels_in_new_data_mean_the_units_of_the_fit(run):
    new = run.predict(wear, data={"unit": ["B", "A", "C"], "hours": [10, 20, 30]})
    np.testing.assert_allclose(new["mm"], run["rate"][..., [1, 0, 2]] * [10, 20, 30])
    assert list(new.summary().index) == ["mm[0]", "mm[1]", "mm[2]"]  # Rows, and not units.
    with pytest.raises(mhlab.InputError, match="'unit' has the label 'Z'"):
        run.predict(wear, data={"unit": ["A", "Z"], "hours": [1, 1]})


@pytest.mark.parametrize(
    ("column", "message"),
    [([1, np.nan, 0], "'wet' has no value in row 1"), (["yes", "no"], "'wet' holds text")],
)
def test_a_gap_or_text_in_new_data_is_not_taken_for_true(run, column, message):
    with pytest.raises(mhlab.InputError, match=message):
        run.predict(lambda typical, data: np.where(data.wet, typical, 0), data={"wet": column})


def test_a_gap_that_gives_nan_spoils_only_its_own_row(run):
    with pytest.warns(RuntimeWarning, match=r"'mm\[0\]' is nan"):
        new = run.predict(wear, data={"unit": ["A", "B"], "hours": [np.nan, 2]})
    np.testing.assert_allclose(new["mm[1]"], 2 * run["rate[B]"])


def test_rng_draws_a_new_unit_from_the_population(run):
    def new_unit(typical, spread, rng):
        return {"rate": rng.normal(typical, spread)}

    rates = run.predict(new_unit)["rate"]
    offsets = (rates - run["typical"]) / 0.5
    assert abs(offsets.var() - 1) < 4.5 * np.sqrt(2 / offsets.size)
    np.testing.assert_array_equal(run.predict(new_unit)["rate"], rates)
    assert (run.predict(new_unit, seed=2)["rate"] != rates).all()


def test_a_plain_density_s_run_predicts_and_passes_its_verdict_on():
    with warnings.catch_warnings(action="ignore"):
        run = mhlab.sample(lambda x: -x @ x, names=["a", "b"], seed=1, steps=50)
    new = run.predict(lambda x, b: {"gap": x[0] - b})
    np.testing.assert_allclose(new["gap"], run["a"] - run["b"])
    assert not new.summary()["converged"].any()
    assert "Not converged" in repr(new)


@pytest.mark.parametrize(
    "function",
    [wear, lambda rate, data, rng: {"mm": rng.normal(wear(rate, data)["mm"])}],
    ids=["exact", "random"],
)
def test_a_prediction_takes_little_more_memory_than_its_result(run, function):
    data = {"unit": ["A", "C"] * 500, "hours": np.arange(1_000.0)}
    tracemalloc.start()
    result = run.predict(function, data=data)["mm"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * result.nbytes


@pytest.mark.parametrize(
    ("fitted", "later"),
    [
        ([2.0, 0.5, 1.0], [1, 2]),
        ([20200101312.0, 20200101112.0, 20200101212.0], [20200101212, 20200101312]),
        (np.array(["2020-03", "2020-01", "2020-02"], "M8[ns]"), ["2020-02-01", "2020-03-01"]),
        (["2020-03-01", "2020-01-01", "2020-02-01"], pd.to_datetime(["2020-02", "2020-03"])),
    ],
)
def test_a_number_or_a_date_is_the_same_label_in_any_type(fitted, later):
    known = pd.Series([10, 20, 30], fitted)
    parameters = {"mu": {}, "size": {"labels": "unit", "value": known.sort_index()}}
    model = mhlab.Model(parameters, lambda mu: -(mu**2))
    run = mhlab.sample(model, data={"unit": fitted}, seed=1, steps=2_000)
    assert run["size"][0, 0].tolist() == [10, 20, 30]
    new = run.predict(lambda size, data: {"size": size[data.unit_index]}, data={"unit": later})
    assert new["size"][0, 0].tolist() == [30, 10]


def test_a_series_whose_index_repeats_is_numbered(run):
    hours = pd.Series(DATA["hours"], DATA["unit"])
    new = run.predict(lambda typical, rng: {"mm": typical * hours})
    np.testing.assert_allclose(new["mm"], run["typical"][..., None] * DATA["hours"])
