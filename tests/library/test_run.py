"""The Run in a notebook: thinning, extending, printing, plotting, pickling and ArviZ."""

import pickle
import warnings

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import mhlab
from mhlab.analysis import export

pytestmark = pytest.mark.filterwarnings("ignore::mhlab.ConvergenceWarning")

DATA = {"unit": list("ppqqrr"), "y": [0.3, 0.9, 2.1, 1.6, -0.4, 0.2], "t": [0, 1] * 3}
MODEL = mhlab.Model(
    {"level": {"labels": "unit"}, "sigma": {"lower": 0}},
    log_prior=lambda level, sigma: -0.5 * level @ level - sigma,
    log_likelihood=lambda level, sigma, data: stats.norm.logpdf(
        data.y, level[data.unit_index], sigma
    ),
    derived=lambda level, sigma, rng: {"next": rng.normal(level, sigma)},
    simulate=lambda level, sigma, data, rng: rng.normal(level[data.unit_index], sigma),
    curves=lambda level: {"flat": {"t": [0, 1], "y": np.outer(level, [1, 1])}},
)
STEP = stats.norm(0, 0.4)


def sample(proposal=None, **options):
    return mhlab.sample(MODEL, proposal, **{"data": DATA, "seed": 1, "steps": 1_000} | options)


@pytest.fixture(scope="module")
def run():
    with warnings.catch_warnings(action="ignore"):
        return sample()


@pytest.mark.parametrize("thin", [1, 7])
@pytest.mark.parametrize(
    "proposal",
    [mhlab.Auto(), mhlab.Hamiltonian(), mhlab.RandomWalk(STEP), mhlab.Componentwise(STEP)],
    ids=lambda proposal: type(proposal).__name__,
)
def test_an_extended_run_equals_one_long_run(proposal, thin):
    first = sample(proposal, steps=503, burn_in=200, thin=thin)
    before = first.draws.copy()
    extended = first.extend(2_100).extend(3)
    long = sample(proposal, steps=2_606, burn_in=200, thin=thin)
    for name in ("draws", "log_density", "acceptance_rate", "evaluations", "cost", "steps"):
        np.testing.assert_array_equal(getattr(extended, name), getattr(long, name))
    np.testing.assert_array_equal(extended["next"], long["next"])
    np.testing.assert_array_equal(first.draws, before)
    np.testing.assert_array_equal(first.extend(2_103).draws, long.draws)


def test_thinning_keeps_every_so_many_steps(run):
    np.testing.assert_array_equal(sample(thin=4).draws, run.draws[:, 3::4])
    with pytest.raises(mhlab.InputError, match="would keep none"):
        sample(thin=901)


def test_the_log_density_is_the_model_s_own(run):
    bound = MODEL.bind(DATA)
    expected = [bound.log_density(x, bound.data) for x in run.draws[2, :20]]
    np.testing.assert_allclose(run.log_density[2, :20], expected)


def test_quantities_are_found_by_name(run):
    assert list(run) == ["level", "sigma", "next"]
    assert run["next"].shape == run["level"].shape == (4, 900, 3)
    np.testing.assert_array_equal(run["level[q]"], run.draws[..., 1])
    with pytest.raises(KeyError, match="Did you mean 'sigma'"):
        run["sigm"]


def test_a_run_warns_just_when_it_has_not_converged():
    with warnings.catch_warnings(action="error"):
        good = mhlab.sample(lambda x: -x @ x, start=[0.0], seed=1)
    with pytest.warns(mhlab.ConvergenceWarning, match="Try") as caught:
        poor = mhlab.sample(lambda x: -x @ x, mhlab.RandomWalk(STEP), [0.0], seed=1, steps=300)
    assert caught[0].filename == __file__
    assert good.converged is True
    assert poor.converged is False
    assert "Not converged" in repr(poor)
    assert poor.extend(30_000).converged


def test_printing_tells_of_auto_s_choice_and_of_the_modes():
    def two_modes(x):
        return np.logaddexp(-0.5 * (x[0] - 9) ** 2, -0.5 * (x[0] + 9) ** 2)

    run = mhlab.sample(two_modes, bounds=[(-15, 15)], names=["a"], seed=1)
    for text in (repr(run), str(run.summary())):
        assert "4 of 4 chains use the mixture move" in text
        assert "2 modes" in text
    assert {"r_hat", "ess_bulk"} <= set(str(run.summary()).split())


def test_the_plot_has_the_estimates_the_curves_and_the_check(run):
    from matplotlib import pyplot
    from matplotlib.text import Text

    figure = run.plot()
    texts = " ".join(text.get_text() for text in figure.findobj(Text))
    pyplot.close(figure)
    assert all(word in texts for word in ("sigma", "next", "model", "Predictive"))


def test_the_corner_plot_marks_the_divergences():
    from matplotlib import pyplot

    def funnel(x):  # Its units' tails are not normal, so nothing straightens it.
        return -(x[0] ** 2) / 18 - np.sum(x[0] + np.abs(x[1:] / np.exp(x[0])) ** 4)

    proposal = mhlab.Hamiltonian(leapfrogs=10, acceptance=0.5)
    run = mhlab.sample(funnel, proposal, np.zeros(8), seed=1, steps=600)
    stats = run.to_arviz()["sample_stats"]
    diverging = stats["diverging"].values
    np.testing.assert_array_equal(diverging.sum(axis=1), run.divergences)
    assert diverging.any()
    whole, chosen = run.plot_pairs(), run.plot_pairs(["x[0]", "x[7]"])
    assert (len(whole.axes), whole.get_suptitle()) == (21, "6 of 8 parameters")
    marks = chosen.axes[1].lines[1].get_xydata()
    np.testing.assert_array_equal(marks, run.draws[diverging][:, [0, 7]])
    pyplot.close("all")


def test_a_pickled_run_keeps_its_results(run):
    copy = pickle.loads(pickle.dumps(run))
    assert copy.summary().equals(run.summary())
    with pytest.raises(mhlab.InputError, match="pickled"):
        copy.extend(10)


def test_a_run_whose_model_has_changed_is_not_extended():
    centre = np.zeros(1)
    run = mhlab.sample(lambda x: -np.sum((x - centre) ** 2), start=[0.0], seed=1, steps=200)
    centre += 3
    with pytest.raises(mhlab.InputError, match="have changed"):
        run.extend(100)


def test_saved_draws_have_every_group_and_the_labels(run, tmp_path):
    run.save(tmp_path / "run.nc")
    with xr.open_datatree(tmp_path / "run.nc") as tree:
        posterior = tree["posterior"]
        np.testing.assert_array_equal(posterior["next"].sel(unit="q"), run["next[q]"])
        np.testing.assert_array_equal(tree["sample_stats"]["lp"], run.log_density)
        np.testing.assert_array_equal(tree["observed_data"]["y"], DATA["y"])
        means = run["level"][..., [0, 0, 1, 1, 2, 2]]
        expected = stats.norm.logpdf(DATA["y"], means, run["sigma"][..., None])
        np.testing.assert_allclose(tree["log_likelihood"]["y"], expected)
        errors = (tree["posterior_predictive"]["y"].values - means) / run["sigma"][..., None]
        assert abs(errors.var() - 1) < 4.5 * np.sqrt(2 / errors.size)


def test_large_pointwise_groups_are_thinned_and_the_posterior_is_not(run, monkeypatch):
    monkeypatch.setattr(export, "_MOST_POINTWISE_VALUES", 4 * 300 * 6)
    tree = run.to_arviz()
    assert list(tree["log_likelihood"]["draw"]) == list(range(0, 900, 3))
    assert tree["posterior"].sizes["draw"] == 900


def test_a_file_is_near_the_size_of_the_draws(tmp_path):
    rows = {"unit": DATA["unit"] * 40, "y": DATA["y"] * 40, "t": DATA["t"] * 40}
    run = sample(data=rows, steps=10_000)
    run.save(tmp_path / "run.nc")
    assert (tmp_path / "run.nc").stat().st_size < 4 * (run.draws.nbytes + run["next"].nbytes)


@pytest.mark.parametrize("names", [["a/b", "a_b", "a_b_", "chain"], ["z[0]", "a", "z[1]", "z[x]"]])
def test_no_column_is_lost_or_moved_in_a_file(names, tmp_path):
    draws = np.arange(24.0).reshape(2, 3, 4)
    export.save(export.to_datatree(draws, names), tmp_path / "draws.nc")
    with xr.open_datatree(tmp_path / "draws.nc") as tree:
        variables = tree["posterior"].data_vars.values()
        assert [v.attrs.get("long_name", v.name) for v in variables] == names
        np.testing.assert_array_equal(np.dstack(list(variables)), draws)


def test_the_arviz_that_is_installed_takes_the_run(run, tmp_path):
    arviz = pytest.importorskip("arviz")
    run.save(tmp_path / "run.nc")
    for given in (run.to_arviz(), arviz.from_netcdf(tmp_path / "run.nc")):
        assert "level[q]" in arviz.summary(given).index
        loo = arviz.loo(given)
        elpd = loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo
        assert elpd == pytest.approx(run.loo()["elpd"].sum(), abs=0.1)  # Tail lengths differ.
        plot = arviz.plot_ppc if hasattr(arviz, "plot_ppc") else arviz.plot_ppc_dist
        assert plot(given, **{"num_pp_samples" if hasattr(arviz, "plot_ppc") else "num_samples": 5})


def test_editing_an_export_does_not_change_the_run():
    model = mhlab.Model({"a": {"size": 2}}, lambda a: -(a**2))
    run = mhlab.sample(model, seed=1, steps=2_000)
    before = run.draws.copy()
    run.to_arviz()["posterior"]["a"].values[:] = 0
    np.testing.assert_array_equal(run["a"], before)
