"""The search for infinite mass, from draws that stay on the peak as a chain's may."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats
from scipy.integrate import solve_ivp

import mhlab
from mhlab.analysis.convergence.propriety import find_improper
from mhlab.compiler.routine import Sizes, interpreted
from mhlab.model.support import Block, make_support
from mhlab.sampler.setup import set_up

FREE, POSITIVE, UNIT = (None, None), (0, None), (0, 1)
NOISE = np.random.default_rng(0).normal(size=(2, 500, 3))
DOSES = np.array([-2.0, -1.2, -0.5, 0.3, 0.9, 1.5, 2.2, 3.0])
COUNTS = np.array([0.0, 0, 1, 1, 2, 2, 2, 3, 4, 4, 5, 6, 7, 9, 11])  # Each out of 20.

CENTRED, ABOVE_ZERO, IN_UNIT = NOISE[..., :1], np.exp(NOISE[..., :1]), special.expit(NOISE[..., :1])
ALONG_RIDGE = NOISE[..., :2] @ np.array([[1.0, 1.7], [0.1, -0.2]])
FAR_ALONG_RIDGE = NOISE[..., :2] @ np.array([[1e12, 1.7e12], [0.0, 0.37]])
SHAPES = np.exp(np.array([0.2, 1.7]) + NOISE[..., :2] @ np.array([[0.45, 0.45], [0.12, -0.12]]))


def found(density, draws, bounds=None, **options):
    support = make_support(draws.shape[2], bounds, **options)
    return find_improper(set_up(density, None, mhlab.Auto(), support, draws[0, :1]).target, draws)


def ridge(along):
    return lambda x: along(x[0]) - 0.5 * ((x[1] - 1.7 * x[0]) / 0.37) ** 2


def beta_binomial(power):
    """With the prior (a + b) ** power, which Gelman et al. show needs a power below -2."""

    def density(x):
        terms = special.betaln(x[0] + COUNTS, x[1] + 20 - COUNTS) - special.betaln(x[0], x[1])
        return terms.sum() + power * np.log(x[0] + x[1])

    return density


def naive_logistic(outcomes, prior_sd=np.inf):
    def density(x):
        score = x[0] + x[1] * DOSES
        return np.sum(outcomes * score - np.log(1 + np.exp(score))) - 0.5 * x @ x / prior_sd**2

    return density


def hierarchy(power):
    """Centred, with three groups far apart, and the prior sd ** power."""

    def density(x):
        misfits = ((x[2:] - x[0]) / x[1]) ** 2 + (x[2:] - GROUPS) ** 2
        return (power - 3) * np.log(x[1]) - 0.5 * misfits.sum() - x[1] / 10

    return density


GROUPS = np.array([-3.0, 0.5, 4.0])
POOLED = np.random.default_rng(1).normal([0.5, 1.4, *GROUPS], [2, 0.4, 1, 1, 1], (2, 500, 5))
POOLED[..., 1] = np.exp(POOLED[..., 1])
SEPARATED = np.exp(0.5 * NOISE[..., :1]) * 60 * (np.array([-0.6, 1]) + NOISE[..., 1:] * [0.05, 0])
IMPROPER = {
    "flat": (lambda x: 0.0, CENTRED, FREE, "goes to inf"),
    "flat, far out": (lambda x: 0.0, 1e270 * CENTRED, FREE, "goes to inf"),
    "tail of 1 / x": (lambda x: -0.5 * np.log1p(x[0] ** 2), CENTRED, FREE, "goes to inf"),
    "1 / (x log x)": (
        lambda x: -np.log((2 + x[0]) * np.log(2 + x[0])),
        ABOVE_ZERO,
        POSITIVE,
        "inf",
    ),
    "one flat side": (lambda x: -np.logaddexp(0, x[0]), CENTRED, FREE, "goes to -inf"),
    "low flat tail": (lambda x: np.logaddexp(-0.5 * x[0] ** 2, -200), CENTRED, FREE, "goes to inf"),
    "pole at 0": (lambda x: -np.log(x[0]) - x[0], ABOVE_ZERO, POSITIVE, "goes to 0"),
    "steep pole": (lambda x: -2 * np.log(x[0]) - x[0], ABOVE_ZERO, POSITIVE, "goes to 0"),
    "pole at 1": (lambda x: 9 * np.log(x[0]) - np.log(1 - x[0]), IN_UNIT, UNIT, "goes to 1"),
    "piled on a pole": (lambda x: -2 * np.log1p(-x[0]), 1 - 1e-15 * (1 + IN_UNIT), UNIT, "to 1"),
    "mostly past floats": (lambda x: -0.97 * np.log1p(-x[0]), IN_UNIT, UNIT, "goes to 1"),
    "pole at 50": (lambda x: -np.log(x[0] - 50) - x[0], 50 + ABOVE_ZERO, (50, None), "goes to 50"),
    "flat ridge": (ridge(lambda u: 0.0), ALONG_RIDGE, FREE, "and x[1] goes to"),
    "far along it": (ridge(lambda u: 0.0), FAR_ALONG_RIDGE, FREE, "and x[1] goes to"),
    "ridge of 1 / x": (ridge(lambda u: -0.5 * np.log1p(u**2)), ALONG_RIDGE, FREE, "and"),
    "low ridge": (ridge(lambda u: np.logaddexp(-0.5 * u**2, -15)), ALONG_RIDGE, FREE, "and"),
    "flat shapes": (beta_binomial(0), SHAPES, POSITIVE, "x[0] goes to inf and x[1] goes to inf"),
    "log-flat shapes": (beta_binomial(-2), SHAPES, POSITIVE, "x[0] goes to inf and"),
    "separation, to an overflow": (
        naive_logistic(DOSES > 0.6),
        SEPARATED,
        FREE,
        "x[1] goes to inf",
    ),
}
PROPER = {
    "Cauchy": (lambda x: -np.log1p(x[0] ** 2), CENTRED, FREE),
    "t(0.1)": (lambda x: -0.55 * np.log1p(x[0] ** 2 / 0.1), CENTRED, FREE),
    "joint Cauchy": (lambda x: -2 * np.log1p(x @ x), NOISE, FREE),
    "vague normal": (lambda x: -0.5 * (x[0] / 1e20) ** 2, CENTRED, FREE),
    "uniform by a test": (lambda x: 0.0 if abs(x[0]) < 1e9 else -np.inf, CENTRED, FREE),
    "log-uniform": (lambda x: -np.log(x[0]), ABOVE_ZERO, (1e-20, 1e20)),
    "pole": (lambda x: -0.99 * np.log(x[0]) - x[0], ABOVE_ZERO, POSITIVE),
    "a pole over many decades": (
        lambda x: -0.96 * np.log(x[0]) - x[0] - x[1],
        np.dstack([stats.gamma(0.04).ppf(special.ndtr(NOISE[..., 0])), np.exp(NOISE[..., 1])]),
        POSITIVE,
    ),
    "poles": (lambda x: -0.85 * np.log(x[0] * (1 - x[0])), IN_UNIT, UNIT),
    "guarded": (lambda x: np.log(np.exp(-0.5 * x[0] ** 2) + 1e-300), CENTRED, FREE),
    "overflow": (lambda x: -np.exp(x[0]) - 0.5 * (x[0] / 1e6) ** 2, 1e6 * (IN_UNIT - 1), FREE),
    "one point": (lambda x: 0.0 if x[0] == 0.3 else -np.inf, 0.3 + 0 * CENTRED, FREE),
    "close to a bound": (lambda x: -1e9 * (1 - x[0]), 1 - 1e-9 * IN_UNIT, UNIT),
    "Cauchy, to an overflow": (
        lambda x: 3 * x[0] - np.log(1 + np.exp(3 * x[0])) - np.log1p(x[0] ** 2 / 9),
        ABOVE_ZERO,
        FREE,
    ),
    "stuck at two points": (lambda x: -0.5 * x @ x, np.sign(CENTRED) * [3.0, -3], FREE),
    "stuck in one coordinate": (lambda x: -0.5 * x @ x, CENTRED * [1, 0] + 0.3, FREE),
    "tiny steps": (lambda x: -0.5 * x @ x, 2 + 1e-14 * NOISE, FREE),
    "tiny steps, far from zero": (lambda x: -np.sum((x - 1e9) ** 2), 1e9 + 1e-5 * NOISE, FREE),
    "tiny steps, on a log scale": (lambda x: -x.sum(), 2 + 1e-9 * NOISE, POSITIVE),
    "far from the bulk": (lambda x: -0.5 * x @ x, 1e6 + NOISE, FREE),
    "low on a log scale": (lambda x: -np.log1p(x**2).sum(), 1e-4 * np.exp(NOISE), POSITIVE),
    "Cauchy ridge": (ridge(lambda u: -np.log1p(u**2)), ALONG_RIDGE, FREE),
    "funnel": (
        lambda x: -(x[0] ** 2) / 18 - x[0] - 0.5 * x[1:] @ x[1:] / np.exp(x[0]),
        NOISE,
        FREE,
    ),
    "shapes": (beta_binomial(-2.5), SHAPES, POSITIVE),
    "separation with a prior": (naive_logistic(DOSES > 0.6, 30), SEPARATED / 2, FREE),
}


@pytest.mark.parametrize("name", IMPROPER)
def test_infinite_mass_is_found_and_placed(name):
    density, draws, bounds, place = IMPROPER[name]
    assert place in found(density, draws, [bounds] * draws.shape[2])


@pytest.mark.parametrize("name", PROPER)
def test_a_proper_posterior_is_not_condemned(name):
    density, draws, bounds = PROPER[name]
    assert found(density, draws, [bounds] * draws.shape[2]) == ""


def test_a_pole_is_found_however_near_to_it_the_draws_are():
    for gap in np.geomspace(1e-2, 1e-15, 40):
        assert found(lambda x: -np.log1p(-x[0]), 1 - gap * (1 + IN_UNIT), [UNIT]), gap


@pytest.mark.parametrize(("power", "improper"), [(-1, True), (-0.5, False), (0, False)])
def test_a_centred_hierarchy_whose_spread_may_vanish(power, improper):
    finding = found(hierarchy(power), POOLED, [FREE, POSITIVE, FREE, FREE, FREE])
    assert finding.endswith("x[1] goes to 0") == improper


def test_a_long_curved_ridge_of_little_mass_is_not_condemned():
    """Pumps' failure rates under a gamma law, whose shape and rate may both go towards zero."""
    failures = np.array([5, 1, 5, 14, 3, 19, 1, 1, 4, 22])
    hours = np.array([94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5])

    def density(x):
        a, b, rates = x[0], x[1], x[2:]
        units = stats.gamma.logpdf(rates, a, scale=1 / b) + failures * np.log(rates) - rates * hours
        return units.sum() - a - 0.9 * np.log(b) - b

    support = make_support(12, [POSITIVE] * 12)
    target = set_up(density, None, mhlab.Auto(), support, np.ones((1, 12))).target
    draws = mhlab.sample(density, bounds=[POSITIVE] * 12, seed=0).draws
    assert not any(find_improper(target, draws[:, first:]) for first in range(0, 1_400, 7))


@pytest.mark.parametrize(("prior", "improper"), [(0.0, True), (0.25, False)])
def test_a_simplex_with_an_empty_category(prior, improper):
    powers = np.array([9.0, 4, 0]) + prior - 1
    draws = stats.dirichlet([9, 4, 1]).rvs((2, 500), random_state=0)
    finding = found(lambda x: powers @ np.log(x), draws, blocks=[Block("simplex", 0, 3)])
    assert ("x[2] goes to" in finding) == improper


@pytest.mark.parametrize(("power", "improper"), [(-1, True), (-2, False)])
def test_a_count_with_no_upper_bound(power, improper):
    draws, whole = np.ceil(3 * ABOVE_ZERO), [Block("integer", 0, 1)]
    assert bool(found(lambda x: power * np.log(x[0]), draws, [(1, None)], blocks=whole)) == improper


@pytest.mark.filterwarnings("ignore::mhlab.errors.SlowModelWarning")
def test_a_slow_model_is_asked_little_and_not_far_out():
    asked = []

    def density(x):
        asked.append(x.copy())
        return -0.5 * x @ x

    assert found(density, NOISE) == ""
    assert np.abs(asked).max() < 20
    assert len(asked) < 200


def test_scipy_s_solver_is_not_sent_far_out_where_it_might_never_return():
    times = np.linspace(0, 3, 12)

    def density(x):
        def slope(t, y):
            return -np.arcsinh(np.exp(x[0]) * y)

        path = solve_ivp(slope, (0, 3), np.exp(x[1:]), t_eval=times).y[0]
        return -50 * np.sum((path - np.exp(-times)) ** 2) - np.log1p(x**2).sum()

    draws = 0.1 * NOISE[..., :2]
    target = set_up(density, None, mhlab.Auto(), make_support(2), draws[0, :1]).target
    assert target.code.compiled
    asked = []
    plain = interpreted(lambda x, _noise: (asked.append(x) or 0.0, None), Sizes(2))
    target.code = replace(target.code, plain=plain)
    assert find_improper(target, draws) == ""
    assert not asked


def test_an_integer_between_bounds_is_never_taken_for_a_ridge():
    counts, times = np.random.default_rng(0).poisson(np.repeat([3.0, 1.5], 25)), np.arange(50)

    def log_density(change, rates):
        means = np.where(times < change, rates[0], rates[1])
        return np.sum(counts * np.log(means) - means) - rates.sum()

    change = {"kind": "integer", "lower": 1, "upper": 49}
    model = mhlab.Model(
        {"change": change, "rates": {"size": 2, "lower": 0}}, log_density=log_density
    )
    assert all(mhlab.sample(model, seed=seed).converged for seed in range(20))


def test_a_slow_climb_back_to_a_ridge_is_not_taken_for_growing_mass():
    ordered = {"v": {"kind": "ordered", "size": 3, "lower": -1}}
    prior = mhlab.Model(ordered, lambda v: -((v - [0, 1, 0]) ** 2) / 8).bind()
    target = set_up(
        prior.log_density, None, mhlab.Auto(), prior.support, np.arange(3.0)[None]
    ).target
    for seed in range(60):
        draws = np.sort(np.abs(np.random.default_rng(seed).normal(size=(1, 256, 3)))) - 1
        assert find_improper(target, draws) == ""


def test_a_flat_ridge_is_found_beside_an_integer():
    def log_density(k, a, b):
        return -0.5 * (a + b) ** 2 - k

    parameters = {"k": {"kind": "integer", "lower": 0, "upper": 3}, "a": {}, "b": {}}
    run = mhlab.sample(mhlab.Model(parameters, log_density=log_density), seed=1)
    assert run.verdict.reason == "improper"
