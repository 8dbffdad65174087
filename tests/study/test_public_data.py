"""`auto`, untuned and from dispersed starts, against published reference posteriors."""

import numpy as np
import pandas as pd
import pytest
from public_posteriors import POSTERIORS
from reports.studying import Studied
from scipy import stats

import mhlab

pytestmark = pytest.mark.long
COMBINED_ERRORS = 4


def sample(name, folder, proposal=None, **options):
    posterior = POSTERIORS[name]
    options = {
        "steps": 20_000,
        "bounds": posterior.bounds,
        "names": posterior.names,
        "seed": 0,
    } | options
    return mhlab.sample(
        posterior.log_density,
        proposal,
        posterior.starts * 8,
        data=pd.read_csv(folder / f"{name}.csv"),
        **options,
    )


def assert_matches(summary, means, mcse=0.0):
    assert summary["converged"].all()
    errors = np.abs(summary["mean"].to_numpy() - means) / np.hypot(
        summary["mcse_mean"].to_numpy(), mcse
    )
    assert errors.max() < COMBINED_ERRORS


def reference(folder, prefix):
    table = pd.read_csv(folder / "posteriordb_reference.csv")
    rows = table[table["posterior"].str.startswith(prefix)]
    return rows["mean"].to_numpy(), rows["mcse_mean"].to_numpy()


def test_mixture(public_data):
    assert_matches(sample("mixture", public_data).summary(), 0.69667)


def test_the_logit_walk_has_its_jacobian_on_the_textbook_data(public_data):
    summary = sample(
        "mixture", public_data, mhlab.RandomWalk(stats.uniform(-1, 2)), space="unconstrained"
    ).summary()
    assert_matches(summary, 0.69667)
    assert abs(summary["mean"].item() - 0.70062) > 4 * COMBINED_ERRORS * summary["mcse_mean"].item()


def test_pumps(public_data):
    assert_matches(sample("pumps", public_data).summary().loc[["alpha", "beta"]], [0.6972, 0.9268])


def test_kidiq(public_data):
    assert_matches(sample("kidiq", public_data).summary(), *reference(public_data, "kidiq"))


def test_eight_schools(public_data):
    run = sample("eight_schools", public_data)
    run.draws[..., :8] = run.draws[..., 8:9] + run.draws[..., 9:] * run.draws[..., :8]
    assert_matches(run.summary(), *reference(public_data, "eight_schools"))


def run_study(write, folder, data, model, settings):
    write("model.py", model)
    return Studied(write("study.yaml", f"{{model: model.py, data: '{folder / data}', {settings}}}"))


def test_gaas_laser_gives_a_sensible_remaining_life(write, public_data):
    model = """
        import numpy as np

        def prepare(table):
            rises = table.groupby("unit")[["increase", "hours"]].diff().dropna()
            unit = table.unit[rises.index].factorize()[0]
            last = table.groupby("unit").increase.last()
            return {"rise": rises.increase, "time": rises.hours / 1000, "unit": unit, "last": last}

        def log_density(x, data):
            rates, centre, spread, noise = x[:15], x[15], x[16], x[17]
            errors = (data.rise - rates[data.unit] * data.time) / (noise * np.sqrt(data.time))
            units = -0.5 * np.sum(((np.log(rates) - centre) / spread) ** 2) - np.log(rates).sum()
            return units - 0.5 * errors @ errors - errors.size * np.log(noise) - 15 * np.log(spread)

        def derived(x, data):
            return {"hours_left": 1000 * np.maximum(10 - data.last, 0) / x[:15]}
    """
    settings = """
        parameters: {rate: {size: 15, lower: 0}, centre: {}, spread: {lower: 0}, noise: {lower: 0}},
        starts: {a: {rate: 1, centre: -1, spread: 1, noise: 2},
                 b: {rate: 4, centre: 3, spread: 2, noise: 0.1}}
    """
    posterior = run_study(write, public_data, "gaas_laser.csv", model, settings).tables["posterior"]
    left = posterior.loc[posterior["kind"] == "derived", "mean"].to_numpy()
    assert np.flatnonzero(left == 0).tolist() == [0, 5, 9]  # Units 101, 106 and 110 have failed.
    last = pd.read_csv(public_data / "gaas_laser.csv").groupby("unit")["increase"].last().to_numpy()
    straight_line = np.maximum(4_000 * (10 / last - 1), 0)
    np.testing.assert_allclose(left, straight_line, rtol=0.1)


def test_faithful_gives_both_labellings_equal_weight(write, public_data):
    """By symmetry w has the mean 1/2. In one labelling alone it would be 0.35 or 0.65."""
    model = """
        import numpy as np

        def log_density(x, data):
            weights, means, sds = np.array([x[0], 1 - x[0]]), x[1:3], x[3:]
            z = (data.eruptions[:, None] - means) / sds
            parts = np.log(weights / sds) - 0.5 * z**2
            return np.logaddexp(parts[:, 0], parts[:, 1]).sum() - sds.sum() - means @ means / 200
    """
    settings = """
        parameters: {w: {lower: 0, upper: 1}, mean: {size: 2}, sd: {size: 2, lower: 0}},
        steps: 4000,
        starts: {a: {w: 0.5, mean: [1.5, 5], sd: 1}, b: {w: 0.5, mean: [5, 1.5], sd: 1}}
    """
    tables = run_study(write, public_data, "faithful.csv", model, settings).tables
    assert tables["ranking"]["converged"].all()
    weight = tables["posterior"].set_index("parameter").loc["w"]
    assert abs(weight["mean"] - 0.5) < COMBINED_ERRORS * weight["mcse_mean"] < 0.05
