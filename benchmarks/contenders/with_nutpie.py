"""The real posteriors in PyMC, sampled by nutpie. Variables are in the order of the references."""

import arviz as az
import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt
from protocol import CHAINS, DRAWS, Job

ONLY_SETTING = {"prophet": ("low-rank",), "hier_2pl": ("diagonal",)}  # The other takes minutes.


def kilpisjarvi(data):
    line = pm.Normal("intercept", 9.3129, 100) + pm.Normal("slope", 0, 1 / 30) * data.year
    pm.Normal("y", line, pm.HalfFlat("sigma"), observed=data.y)


def earnings(data):
    design = np.column_stack([data.height**0, data.height, data.male, data.height * data.male])
    mean = pt.dot(design.astype(float), pm.Flat("beta", shape=4))
    pm.Normal("y", mean, pm.HalfFlat("sigma"), observed=data.log_earn)


def nes(data):
    pm.Normal("y", pt.dot(data.X, pm.Flat("beta", shape=9)), pm.HalfFlat("sigma"), observed=data.y)


def ar5(data):
    mean = pm.Normal("level", 0, 10) + pt.dot(data.lags, pm.Normal("beta", 0, 10, shape=5))
    pm.Normal("y", mean, pm.HalfCauchy("sigma", 2.5), observed=data.y)


def dugongs(data):
    limit, gap = pm.Normal("limit", 0, 1000), pm.Normal("gap", 0, 1000)
    mean = limit - gap * pm.Uniform("decay", 0.5, 1) ** data.age
    pm.Normal("y", mean, tau=pm.Gamma("precision", 1e-4, 1e-4), observed=data.length)


def wells(data):
    score = pm.Flat("level") + pt.dot(data.X, pm.Flat("beta", shape=6))
    pm.Bernoulli("y", logit_p=score, observed=data.switched)


def eight_schools(data):
    raw = pm.Normal("raw", shape=8)
    effects = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * raw
    pm.Normal("y", effects, data.sigma, observed=data.y)


def garch(data):
    mu, floor = pm.Flat("mu"), pm.HalfFlat("floor")
    shock, share = pm.Beta("shock", 1, 2), pm.Uniform("share")
    later = pytensor.scan(
        lambda push, variance, memory: push + memory * variance,
        sequences=floor + shock * (data.y[:-1] - mu) ** 2,
        outputs_info=pt.constant(0.25, dtype="float64"),
        non_sequences=share * (1 - shock),
        return_updates=False,
    )
    pm.Normal("y", mu, pt.sqrt(pt.concatenate([[0.25], later])), observed=data.y)


def gaussian_process(data):
    length, height = pm.Gamma("length", 25, 4), pm.HalfNormal("height", 2)
    covariance = height**2 * pt.exp(-0.5 * data.squared_gaps / length**2)
    covariance += pm.HalfNormal("nugget") * np.eye(len(data.y))
    pm.MvNormal("y", np.zeros(len(data.y)), covariance, observed=data.y)


def hidden_markov(data):
    stay, drop = pm.Uniform("stay"), pm.Uniform("drop")
    low, gap = pm.HalfFlat("low"), pm.HalfFlat("gap")
    if_low, if_high = (pt.exp(-0.5 * (data.y - mean) ** 2) for mean in (low, low + gap))

    def forward(a, b, in_low, stay, drop):
        a, b = a * in_low, b * (1 - in_low)
        return (a * stay + b * drop) / (a + b + 1e-300)

    half = pt.constant(0.5, dtype="float64")
    later = pytensor.scan(
        forward, [if_low[:-1], if_high[:-1]], half, [stay, drop], return_updates=False
    )
    in_low = pt.concatenate([[0.5], later])
    evidence = pt.log(in_low * if_low + (1 - in_low) * if_high + 1e-300).sum()
    pm.Potential("y", evidence - 0.5 * (low - 3) ** 2 - 0.5 * (low + gap - 10) ** 2)


def seeds(data):
    effects, precision = pm.Normal("effects", 0, 1000, shape=4), pm.Gamma("precision", 1e-3, 1e-3)
    score = pt.dot(data.X, effects) + pm.Normal("plates", 0, tau=precision, shape=21)
    pm.Binomial("y", data.sown, logit_p=score, observed=data.germinated)


def rats(data):
    means, noise = pm.Normal("means", 0, 100, shape=2), pm.HalfFlat("noise")
    spreads = pm.HalfFlat("spreads", shape=2)
    weight = pm.Normal("weight", means[0], spreads[0], shape=30)
    growth = pm.Normal("growth", means[1], spreads[1], shape=30)
    pm.Normal("y", weight[data.rat] + growth[data.rat] * (data.day - 22.0), noise, observed=data.y)
    return ["weight", "growth", "means", "noise", "spreads"]


def radon(data):
    raw, slopes = pm.Normal("raw", shape=85), pm.Normal("slopes", 0, 10, shape=2)
    counties = pm.Normal("level", 0, 10) + pm.HalfNormal("spread") * raw
    mean = counties[data.county] + slopes[0] * data.log_uranium + slopes[1] * data.floor
    pm.Normal("y", mean, pm.HalfNormal("noise"), observed=data.log_radon)


def item_response(data):
    ability = pm.Normal("ability", 0, pm.HalfCauchy("ability_sd", 2), shape=100)
    sharpness = pm.LogNormal("sharpness", 0, pm.HalfCauchy("sharpness_sd", 2), shape=20)
    level, spread = pm.Normal("level", 0, 5), pm.HalfCauchy("spread", 2)
    difficulty = pm.Normal("difficulty", level, spread, shape=20)
    score = sharpness[:, None] * (ability - difficulty[:, None])
    pm.Bernoulli("y", logit_p=score, observed=data.correct)


def prophet(data):
    slope, offset = pm.Normal("slope", 0, 5), pm.Normal("offset", 0, 5)
    change = pm.Laplace("change", 0, data.tau, shape=data.S)
    beta = pm.Normal("beta", 0, data.sigmas)
    trend = offset + slope * data.t + pt.dot(np.maximum(data.t[:, None] - data.t_change, 0), change)
    mean = trend * (1 + pt.dot(data.X, beta * data.s_m)) + pt.dot(data.X, beta * data.s_a)
    pm.Normal("y", mean, pm.HalfNormal("sigma", 0.5), observed=data.y)


def hier_2pl(data):
    mu, tau = pm.Normal("mu", 0, [1, 5], shape=2), pm.Exponential("tau", 0.1, shape=2)
    rho = pm.Uniform("rho", -1, 1)
    pm.Potential("lkj", 3 * pt.log1p(-(rho**2)))
    log_slope = pm.Normal("log_slope", mu[0], tau[0], shape=data.I)
    expected = mu[1] + rho * tau[1] * (log_slope - mu[0]) / tau[0]
    difficulty = pm.Normal("difficulty", expected, tau[1] * pt.sqrt(1 - rho**2))
    lead = pm.Normal("ability", shape=data.J)[data.jj - 1] - difficulty[data.ii - 1]
    pm.Bernoulli("y", logit_p=pt.exp(log_slope)[data.ii - 1] * lead, observed=data.y)


def main():
    job = Job()
    if job.posterior not in globals():
        return
    with pm.Model() as model:
        order = globals()[job.posterior](job.data) or [v.name for v in model.free_RVs]
    compiled = nutpie.compile_pymc_model(model)
    job.shared_work_is_done()
    for setting in ONLY_SETTING.get(job.posterior, ("diagonal", "low-rank")):
        with job.attempt(f"nutpie, {setting}") as attempt:
            with attempt.sampling():
                trace = nutpie.sample(
                    compiled,
                    draws=DRAWS,
                    chains=CHAINS,
                    cores=1,
                    seed=1,
                    low_rank_modified_mass_matrix=setting == "low-rank",
                    save_warmup=False,
                    progress_bar=False,
                )
            print(az.summary(trace, var_names=order))
            attempt.variables = {name: trace.posterior[name].to_numpy() for name in order}


if __name__ == "__main__":
    main()
