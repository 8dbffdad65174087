"""Models by name on public data, against quadrature and a long NUTS run."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import ERRORS, errors_off
from scipy import special, stats

import mhlab

SHAPE_AND_SCALE = {"shape": {"lower": 0}, "scale": {"lower": 0}}


def lifetimes(family, parameters):
    return mhlab.Model(
        parameters,
        log_prior=lambda x: -np.log(x),
        log_likelihood=lambda x, data: family.logpdf(data.megacycles, *x[:-1], scale=x[-1]),
    )


def test_ball_bearings_have_the_lives_and_elpds_of_quadrature(public_data):
    data = pd.read_csv(public_data / "ball_bearings.csv")
    rivals = {
        "weibull": (stats.weibull_min, SHAPE_AND_SCALE, [15.2, 27.0, 39.9], -115.91),
        "lognormal": (stats.lognorm, SHAPE_AND_SCALE, [21.8, 31.7, 41.1], -115.27),
        "exponential": (stats.expon, {"scale": {"lower": 0}}, [5.3, 7.7, 12.0], -122.09),
    }
    runs, levels = {}, np.array([0.025, 0.5, 0.975])
    for name, (family, parameters, lives, elpd) in rivals.items():
        run = runs[name] = mhlab.sample(lifetimes(family, parameters), data=data, seed=1)
        *shape, scale = np.moveaxis(run.draws, 2, 0)
        b10 = family.ppf(0.1, *shape, scale=scale).reshape(-1, 1)
        error = 4.5 * np.sqrt(levels * (1 - levels) / run.summary()["ess_tail"].min())
        assert ((b10 < np.subtract(lives, 0.05)).mean(axis=0) < levels + error).all()
        assert ((b10 < np.add(lives, 0.05)).mean(axis=0) > levels - error).all()
        # The log likelihood's variance is about 1, and the weights' tails double the error.
        assert abs(run.loo()["elpd"].sum() - elpd) < 4.5 * 2 / np.sqrt(4_000)
    verdicts = mhlab.compare(runs)["verdict"].to_dict()
    assert verdicts == {"weibull": "tie", "lognormal": "tie", "exponential": "worse"}


def test_the_bearing_cage_s_scale_leans_on_the_prior(public_data):
    def log_prior(shape, scale):
        return stats.lognorm.logpdf(shape, 1, scale=2) + stats.lognorm.logpdf(scale, 2, scale=1e4)

    def log_likelihood(shape, scale, data):
        life = stats.weibull_min(shape, scale=scale)
        failed = data.event == "Failed"
        return data.count * np.where(failed, life.logpdf(data.hours), life.logsf(data.hours))

    data = pd.read_csv(public_data / "bearing_cage.csv")
    run = mhlab.sample(mhlab.Model(SHAPE_AND_SCALE, log_prior, log_likelihood), data=data, seed=1)
    shape = run.summary().loc["shape"]
    assert abs(shape["mean"] - 1.9407) < 4.5 * shape["mcse_mean"]
    assert run.sensitivity().loc["scale", "leans_on_prior"]


@pytest.mark.long
def test_cracks_need_no_index_arithmetic_and_no_starts(public_data):
    def log_prior(mean, spread, noise):
        scales = stats.norm.logpdf(spread, 0, [2, 1]).sum() + stats.norm.logpdf(noise, 0, 0.1)
        return stats.norm.logpdf(mean, [4, 1.5], [5, 2]).sum() + scales

    def log_population(mean, spread, correlation, rate, exponent):
        given_rate = mean[1] + correlation * spread[1] * (rate - mean[0]) / spread[0]
        rest = spread[1] * np.sqrt(1 - correlation**2)
        return stats.norm.logpdf(rate, mean[0], spread[0]) + stats.norm.logpdf(
            exponent, given_rate, rest
        )

    def left(rate, exponent, megacycles):
        return 1 - 0.9**exponent * rate * exponent * megacycles

    def log_likelihood(rate, exponent, noise, data):
        rate, exponent = rate[data.specimen_index], exponent[data.specimen_index]
        if np.any((room := left(rate, exponent, data.megacycles)) <= 0):
            return -np.inf
        return stats.norm.logpdf(np.log(data.inches / 0.9), -np.log(room) / exponent, noise)

    def derived(rate, exponent):
        return {"life": (1 - (0.9 / 1.6) ** exponent) / (0.9**exponent * rate * exponent)}

    def curves(rate, exponent):
        grid, rate, exponent = np.linspace(0, 0.12, 25), rate[:, None], exponent[:, None]
        inches = 0.9 * left(rate, exponent, grid) ** (-1 / exponent)
        return {"growth": {"megacycles": grid, "inches": inches}}

    reference = json.loads((public_data.parent / "posteriors/cracks.json").read_text())
    parameters = {
        "mean": {"size": 2},
        "spread": {"size": 2, "lower": 0},
        "correlation": {"lower": -1, "upper": 1},
        "noise": {"lower": 0},
        "rate": {"labels": "specimen"},
        "exponent": {"labels": "specimen"},
    }
    functions = {"log_population": log_population, "derived": derived, "curves": curves}
    model = mhlab.Model(parameters, log_prior, log_likelihood, **functions)
    run = mhlab.sample(model, data=reference["data"], seed=1)
    summary = run.summary().iloc[:48]
    errors = np.hypot(summary["mcse_mean"], reference["sd"] / np.sqrt(reference["ess"]))
    assert run.converged
    assert (np.abs(summary["mean"] - reference["mean"]) < 4.5 * errors).all()
    assert run["life"].shape == (4, 9_000, 21)
    assert run.curves()["group"].nunique() == 21


def test_a_centred_hierarchy_reaches_the_neck_of_its_funnel(public_data):
    """Crowder's seeds. The plates are integrated out by quadrature, and the four effects by
    importance sampling."""
    stored = json.loads((public_data.parent / "posteriors/seeds.json").read_text())
    design, sown, germinated = (np.array(stored["data"][k]) for k in ("X", "sown", "germinated"))
    spread = np.linalg.inv(design.T @ (design / (4 / sown + 0.1)[:, None]))
    guess = stats.multivariate_t(stored["mean"][:4], spread, df=6)
    effects = guess.rvs(1_500, random_state=0)
    nodes, weights = np.polynomial.hermite_e.hermegauss(20)
    precisions, log_masses = np.exp(np.linspace(0, 9.5, 24)), []
    for precision in precisions:
        scores = (effects @ design.T)[..., None] + nodes / np.sqrt(precision)
        terms = germinated[:, None] * scores - sown[:, None] * np.logaddexp(0, scores)
        likelihoods = special.logsumexp(terms, b=weights, axis=2).sum(axis=1)
        log_prior = 1e-3 * (np.log(precision) - precision)
        log_masses.append(special.logsumexp(likelihoods - guess.logpdf(effects)) + log_prior)

    def density(x):
        prior = stats.gamma.logpdf(x[4], 1e-3, scale=1e3) + stats.norm.logpdf(x[:4], 0, 1e3).sum()
        fit = stats.binom.logpmf(germinated, sown, special.expit(design @ x[:4] + x[5:])).sum()
        return prior + stats.norm.logpdf(x[5:], 0, x[4] ** -0.5).sum() + fit

    bounds = [(None, None)] * 4 + [(0, None)] + [(None, None)] * 21
    means = mhlab.sample(density, bounds=bounds, chains=16, seed=1).draws[..., 4].mean(axis=1)
    assert errors_off(means, special.softmax(log_masses) @ precisions) < ERRORS
