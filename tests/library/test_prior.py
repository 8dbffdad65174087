import numpy as np
import pytest
from scipy import stats

import mhlab

DATA = {"y": [90.0, 110.0, 95.0], "serial": [7.0, 8.0, 9.0]}


def log_likelihood(mu, sd, data):
    return stats.norm.logpdf(data.y, mu, sd)


def test_the_draws_are_the_prior_s_within_its_bounds_and_can_be_checked():
    model = mhlab.Model(
        {"mu": {"lower": 0}, "sd": {"lower": 1, "upper": 3}},
        lambda mu: stats.norm.logpdf(mu),
        log_likelihood,
        derived=lambda mu: {"square": mu**2},
        simulate=lambda mu, sd, rng: rng.normal(mu, sd, 3),
    )
    prior = mhlab.sample_prior(model, data=DATA, seed=1)
    summary = prior.summary()
    assert prior.converged
    assert (abs(summary["mean"] - [np.sqrt(2 / np.pi), 2, 1]) < 4.5 * summary["mcse_mean"]).all()
    checks = prior.checks().set_index("statistic")
    assert not checks["fits"]["mean"]
    assert set(checks["outcome"]) == {"y"}


def test_a_prior_too_wide_to_simulate_from_says_so_and_can_still_be_saved(tmp_path):
    broken = []  # Once it is, simulate fails at every draw, the last included.
    model = mhlab.Model(
        ["mu"],
        lambda mu: stats.norm.logpdf(mu, 0, 30),
        lambda mu, data: stats.poisson.logpmf(data.y, np.exp(mu)),
        simulate=lambda mu, rng: {"y": rng.poisson(np.inf if broken else np.exp(mu), 3)},
    )
    prior = mhlab.sample_prior(model, data=DATA, seed=1)
    with pytest.raises(mhlab.InputError, match=r"make it narrower.*mu = .*lam value too large"):
        prior.checks()
    broken.append(True)
    with pytest.warns(RuntimeWarning, match=r"left out\. simulate fails"):
        prior.save(tmp_path / "prior.nc")
    assert np.array_equal(mhlab.load(tmp_path / "prior.nc").draws, prior.draws)


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ({"log_prior": lambda sd: -sd}, "prior is improper.* mu "),
        ({"log_prior": lambda mu, sd: -(mu**2) - np.log(sd)}, "prior is improper.* sd "),
        ({}, "prior is improper"),
        ({"log_density": lambda mu, sd: -sd, "log_likelihood": None}, "which part.* is the prior"),
    ],
)
def test_a_model_without_a_proper_prior_is_refused(functions, message):
    functions = {"log_likelihood": log_likelihood} | functions
    model = mhlab.Model({"mu": {}, "sd": {"lower": 0}}, **functions)
    with pytest.raises(mhlab.InputError, match=message):
        mhlab.sample_prior(model, data=DATA, seed=1)


def test_fits_are_compared_under_any_names_and_a_prior_s_run_is_not():
    model = mhlab.Model(
        {"mu": {}, "sd": {"value": 30}}, lambda mu: stats.norm.logpdf(mu, 100, 10), log_likelihood
    )
    run, prior = (f(model, data=DATA, seed=1) for f in (mhlab.sample, mhlab.sample_prior))
    ranking = mhlab.compare({(1, 0): run, (1, 1): run})
    assert ranking["elpd_diff"].to_dict() == {(1, 0): 0, (1, 1): 0}
    with pytest.raises(mhlab.InputError, match="prior alone"):
        mhlab.compare({"fit": run, "prior": prior})
