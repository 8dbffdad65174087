"""Saved runs. The files in saved/ are what `save` once wrote, and must never be written anew."""

import json
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats

import mhlab
from mhlab.analysis import export
from mhlab.library import records, saving

SAVED = Path(__file__).with_name("saved")
DATA = {"unit": list("ppqqrr"), "y": [0.3, 0.9, 2.1, 1.6, -0.4, 0.2]}
PARAMETERS = {"level": {"labels": "unit"}, "sigma": {"lower": 0}}
FUNCTIONS = {
    "log_prior": lambda level, sigma: -0.5 * level @ level - sigma,
    "log_likelihood": lambda level, sigma, data: stats.norm.logpdf(
        data.y, level[data.unit_index], sigma
    ),
    "derived": lambda level, sigma, rng: {"next": rng.normal(level, sigma)},
}
MODEL = mhlab.Model(PARAMETERS, **FUNCTIONS)
OPTIONS = {"seed": 1, "burn_in": 300, "chains": 2}
EVERY_KIND = mhlab.Model(
    PARAMETERS | {"sigma": {"value": 2.0}, "R": {"size": 2, "kind": "correlation"}},
    **FUNCTIONS | {"derived": lambda level, sigma: {"scaled": level * sigma}},
)


class Shuffle(mhlab.Proposal):
    symmetric = True

    def propose(self, x, noise):
        return x + 0.3 * noise


def assert_same(one, other):
    for name in ("draws", "log_density", "acceptance_rate", "cost", "steps", "choice"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name))
    assert one.summary().equals(other.summary())
    assert repr(one) == repr(other)
    assert one.to_arviz()["sample_stats"].equals(other.to_arviz()["sample_stats"])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    run = mhlab.sample(MODEL, data=DATA, steps=503, **OPTIONS)
    run.save(path := tmp_path_factory.mktemp("saved") / "run.nc")
    return run, path


def test_without_its_model_a_run_has_its_results(saved):
    run, path = saved
    assert_same(loaded := mhlab.load(path), run)
    np.testing.assert_array_equal(loaded["next[q]"], run["next[q]"])
    with pytest.raises(mhlab.InputError, match=r"load\(path, model"):
        loaded.extend(10)


def test_a_run_goes_on_in_another_process(saved, tmp_path):
    run, path = saved
    script = (
        "import mhlab, runpy, sys; names = runpy.run_path(sys.argv[1]);"
        "mhlab.load(sys.argv[2], names['MODEL'], data=names['DATA']).extend(200).save(sys.argv[3])"
    )
    subprocess.run([sys.executable, "-c", script, __file__, path, tmp_path / "on.nc"], check=True)
    assert_same(mhlab.load(tmp_path / "on.nc"), run.extend(200))


@pytest.mark.parametrize(
    "proposal",
    [
        mhlab.Hamiltonian(),
        mhlab.RandomWalk(stats.multivariate_t(np.zeros(4), 0.1 * np.eye(4), df=5)),
        mhlab.RandomWalk(mhlab.UniformBall(0.5)),
        mhlab.Componentwise([stats.t(3, scale=0.4)] * 4),
        mhlab.Independence(stats.norm(0, 1)),
        Shuffle(),
    ],
    ids=lambda proposal: type(proposal).__name__,
)
def test_every_proposal_goes_on_draw_for_draw(proposal, tmp_path):
    options = OPTIONS | {"thin": 3, "space": "unconstrained", "constraints": ([1, 0, 0, 0], 1)}
    run = mhlab.sample(MODEL, proposal, data=DATA, steps=503, **options)
    run.save(tmp_path / "run.nc")
    own = {"proposal": proposal} if isinstance(proposal, Shuffle) else {}
    loaded = mhlab.load(tmp_path / "run.nc", MODEL, data=DATA, **own)
    assert_same(loaded.extend(2_100), run.extend(2_100))


def two_modes(x):
    return np.logaddexp(-0.5 * np.sum((x - 9) ** 2), -0.5 * np.sum((x + 9) ** 2))


HIERARCHY = mhlab.Model(
    {"tau": {"lower": 0}, "effect": {"size": 15}, "R": {"size": 2, "kind": "correlation"}},
    lambda tau, effect: -tau + stats.norm.logpdf(effect, 0, tau).sum(),
)
COUNTS = mhlab.Model(
    {"n": {"kind": "integer", "size": 14, "lower": 0}, "mean": {"value": 0.7}},
    lambda n, mean: stats.poisson.logpmf(n, mean),
)


@pytest.mark.parametrize(
    ("model", "options", "choice"),
    [
        (two_modes, {"bounds": [(-15, 15)] * 3, "names": ["z[0]", "a/b", "z[1]"]}, "mixture"),
        (HIERARCHY, {}, "hamiltonian"),
        (COUNTS, {}, "componentwise"),
    ],
)
def test_each_of_auto_s_moves_goes_on_draw_for_draw(model, options, choice, tmp_path):
    run = mhlab.sample(model, seed=1, chains=2, steps=1_100, burn_in=1_000, **options)
    assert choice in run.choice
    run.save(tmp_path / "run.nc")
    assert_same(mhlab.load(tmp_path / "run.nc"), run)
    assert_same(mhlab.load(tmp_path / "run.nc", model).extend(100), run.extend(100))


def test_a_run_of_the_prior_stays_one(tmp_path):
    prior = mhlab.sample_prior(MODEL, data=DATA, steps=400, **OPTIONS)
    prior.save(tmp_path / "prior.nc")
    assert_same(mhlab.load(tmp_path / "prior.nc", MODEL, data=DATA).extend(9), prior.extend(9))


@pytest.mark.parametrize(
    ("changes", "data", "message"),
    [
        ({}, DATA | {"y": DATA["y"][::-1]}, "other data: the column 'y' differs"),
        ({}, DATA | {"unit": list("pqqqrr")}, "other data"),
        ({}, {"unit": DATA["unit"]}, "had a column 'y'"),
        ({}, None, "had a column"),
        ({"log_prior": lambda level, sigma: -level @ level - sigma}, DATA, "log-density was"),
        ({"parameters": PARAMETERS | {"shift": {}}}, DATA, "it has shift"),
        ({"parameters": PARAMETERS | {"sigma": {"lower": -1}}}, DATA, r"sigma \(real, from -1"),
        ({"parameters": dict(reversed(PARAMETERS.items()))}, DATA, "another order"),
    ],
)
def test_another_model_or_other_data_is_refused(saved, changes, data, message):
    model = mhlab.Model(**{"parameters": PARAMETERS} | FUNCTIONS | changes)
    with pytest.raises(mhlab.InputError, match=message):
        mhlab.load(saved[1], model, data=data)


def test_a_damaged_draw_is_refused(saved, tmp_path):
    run, path = saved
    content, draw = path.read_bytes(), run["sigma"][0, 0].tobytes()
    assert draw in content
    (tmp_path / "damaged.nc").write_bytes(content.replace(draw, np.float64(1).tobytes()))
    with pytest.raises(mhlab.InputError, match="damaged"):
        mhlab.load(tmp_path / "damaged.nc")


def test_a_file_that_is_no_run_is_refused(saved, tmp_path):
    (tmp_path / "cut.nc").write_bytes(saved[1].read_bytes()[:5_000])
    for name, message in {"cut.nc": "cannot be read as netCDF", "none.nc": "no such file"}.items():
        with pytest.raises(mhlab.InputError, match=message):
            mhlab.load(tmp_path / name)


@pytest.mark.parametrize(
    "part",
    [
        {"record": ["fractions", "Fraction", None]},
        {"record": ["mhlab.library.run", "Path", None]},
        {"scipy": ["describe", None, None]},
    ],
)
def test_only_mhlab_s_own_records_are_read(part):
    with pytest.raises(ValueError, match="damaged: mhlab does not write"):
        records.decode(zlib.compress(json.dumps([part]).encode()))


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_an_older_file_has_its_draws_whole(version):
    expected = json.loads((SAVED / f"{version}.json").read_text())
    run = mhlab.load(SAVED / f"{version}.nc")
    assert list(run.summary().index) == list(expected)
    for name, draws in expected.items():
        np.testing.assert_array_equal(run[name], draws)
    assert "only the draws were judged" in repr(run)


def test_an_older_file_predicts_with_its_own_model_alone():
    run = mhlab.load(SAVED / "0.2.0.nc", MODEL, data=DATA)
    assert run.names == ("level[p]", "level[q]", "level[r]", "sigma")
    np.testing.assert_array_equal(run["next"], mhlab.load(SAVED / "0.2.0.nc")["next"])
    np.testing.assert_allclose(run.predict(lambda sigma: {"v": sigma**2})["v"], run["sigma"] ** 2)
    with pytest.raises(mhlab.InputError, match="this version"):
        run.extend(10)
    with pytest.raises(mhlab.InputError, match="other data"):
        mhlab.load(SAVED / "0.2.0.nc", MODEL, data=DATA | {"y": np.zeros(6)})


def test_a_file_of_format_1_opens_whole_in_any_later_version(monkeypatch):
    monkeypatch.setattr(saving, "__version__", "later")
    for given in ({}, {"model": EVERY_KIND, "data": DATA}):
        run = mhlab.load(SAVED / "format_1.nc", **given)
        assert (run.seed, run.steps, run.compiled) == (7, range(303, 331, 3), True)
        assert run.verdict.message == (SAVED / "format_1.txt").read_text()
        assert run.choice == ["hamiltonian"] * 2
        assert run.names == ("level[p]", "level[q]", "level[r]", "R[0, 1]")
        np.testing.assert_array_equal(run["R"][..., 1, 0], run.draws[..., 3])
        np.testing.assert_allclose(run["scaled[q]"], run["level[q]"] * run["sigma"])
    np.testing.assert_array_equal(run._model.support.constraints, [[1, 0, 0, 0, 9]])
    with pytest.raises(mhlab.InputError, match="this version"):
        run.extend(10)


def test_a_study_s_draws_load(saved, tmp_path):
    run = saved[0]
    draws, names = np.dstack([run.draws, run["next"]]), list(run.summary().index)
    export.save(export.to_datatree(draws, names, {"start": "ab"}, 4), tmp_path / "auto.nc")
    for given in ({}, {"model": MODEL, "data": DATA}):
        np.testing.assert_array_equal(mhlab.load(tmp_path / "auto.nc", **given).draws, run.draws)


def test_an_ode_s_run_is_the_same_model_within_its_solver_s_tolerance(tmp_path):
    times = np.linspace(0, 10, 30)

    def log_likelihood(rate):
        path = integrate.odeint(lambda n, _: rate * n * (1 - n), 0.05, times, rtol=1e-4)
        return stats.norm.logpdf(1 / (1 + 19 * np.exp(-times)), path[:, 0], 0.01)

    model = mhlab.Model({"rate": {"lower": 0}}, lambda rate: -rate, log_likelihood)
    run = mhlab.sample(model, start=[1], seed=1, steps=1_000)
    assert run.compiled
    run.save(tmp_path / "run.nc")
    np.testing.assert_array_equal(mhlab.load(tmp_path / "run.nc", model).draws, run.draws)
    other = mhlab.Model({"rate": {"lower": 0}}, lambda rate: -20 * rate, log_likelihood)
    with pytest.raises(mhlab.InputError, match="another model"):
        mhlab.load(tmp_path / "run.nc", other)


def test_another_prior_is_noticed_beside_a_large_log_likelihood(tmp_path):
    def model(weight):
        return mhlab.Model(["mu"], lambda mu: -weight * mu**2, lambda mu: -1e7 - mu**2)

    mhlab.sample(model(1), seed=1, steps=1_000).save(tmp_path / "run.nc")
    with pytest.raises(mhlab.InputError, match="another model"):
        mhlab.load(tmp_path / "run.nc", model(2))


def test_a_run_that_is_loaded_alone_and_saved_again_loses_nothing(saved, tmp_path):
    _, path = saved
    mhlab.load(path).save(tmp_path / "again.nc")
    assert export.read(tmp_path / "again.nc").identical(export.read(path))


def test_a_run_is_saved_whole_after_its_data_were_edited(tmp_path):
    y = np.zeros(200_000)  # Too large to be copied.
    model = mhlab.Model(["mu"], log_likelihood=lambda mu, data: -0.5 * (data.y - mu) ** 2)
    run = mhlab.sample(model, data={"y": y}, steps=400, **OPTIONS)
    y += 1
    with pytest.warns(RuntimeWarning, match="left out.*its data have changed"):
        run.save(tmp_path / "run.nc")
    with pytest.raises(mhlab.InputError, match="other data"):
        mhlab.load(tmp_path / "run.nc", model, data={"y": y})
    loaded = mhlab.load(tmp_path / "run.nc", model, data={"y": y - 1})
    np.testing.assert_array_equal(loaded.draws, run.draws)


def test_random_derived_quantities_are_those_of_the_model_that_is_given(saved):
    run, path = saved
    np.testing.assert_array_equal(mhlab.load(path, MODEL, data=DATA)["next"], run["next"])
    edit = {"derived": lambda level, sigma, rng: {"next": 10 * rng.normal(level, sigma)}}
    edited = mhlab.Model(PARAMETERS, **FUNCTIONS | edit)
    np.testing.assert_array_equal(mhlab.load(path, edited, data=DATA)["next"], 10 * run["next"])


def test_a_quantity_has_the_same_labels_in_every_table_and_after_loading(tmp_path):
    model = mhlab.Model(
        {"level": {"labels": ["p", "q"]}},
        lambda level: -(level**2),
        lambda level: -(level**2),
        # The entries follow the units at the start, and not where the draws lie.
        derived=lambda level: {"shown": np.where(level.sum() > 50, level, level[::-1])},
    )
    run = mhlab.sample(model, start=[50, 50], steps=2_000, **OPTIONS)
    run.save(tmp_path / "run.nc")
    names = list(run.summary().index)
    assert list(run.sensitivity().index) == names
    assert list(mhlab.load(tmp_path / "run.nc", model).summary().index) == names
