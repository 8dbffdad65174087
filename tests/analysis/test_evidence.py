"""The evidence, against models for which it is known."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import integrate, special, stats

import mhlab
from mhlab.analysis.evidence import marginal_likelihood, prior

RNG = np.random.default_rng(0)
X = np.column_stack([np.ones(30), RNG.normal(size=(30, 3))])
Y = X @ [1, 2, 0, -1] + RNG.normal(size=30)
SCHOOLS, ERRORS = np.array([[28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18.0]])
FAILURES = np.array([5, 1, 5, 14, 3, 19, 1, 1, 4, 22])
HOURS = np.array([94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5])
POSITIVE, SHARE = {"lower": 0}, {"lower": 0, "upper": 1}


class Case(NamedTuple):
    model: mhlab.Model
    exact: float
    needs_chains: bool = False  # For the prior's mass.
    constraints: object = None


def regression():
    """A normal-inverse-gamma prior, under which the data are a multivariate t."""
    model = mhlab.Model(
        {"b": {"size": 4}, "variance": POSITIVE},
        lambda b, variance: (
            stats.invgamma.logpdf(variance, 3, scale=2)
            + stats.norm.logpdf(b, 0, 3 * np.sqrt(variance)).sum()
        ),
        lambda b, variance: stats.norm.logpdf(Y, X @ b, np.sqrt(variance)),
    )
    shape = 2 / 3 * (np.eye(30) + 9 * X @ X.T)
    return Case(model, stats.multivariate_t.logpdf(Y, shape=shape, df=6), needs_chains=True)


def two_modes():
    def log_likelihood(mu):
        near, far = (stats.norm.logpdf(mu, centre, 0.3).sum() for centre in (4, -6))
        return np.logaddexp(np.log(0.3) + near, np.log(0.7) + far)

    model = mhlab.Model({"mu": {"size": 3}}, lambda mu: stats.norm.logpdf(mu, 0, 5), log_likelihood)
    return Case(model, np.log([0.3, 0.7] @ stats.norm.pdf([4, -6], 0, np.hypot(5, 0.3)) ** 3))


def hierarchy():
    model = mhlab.Model(
        {"mu": {}, "tau": POSITIVE, "effect": {"size": 8}},
        lambda mu, tau: stats.norm.logpdf(mu, 0, 5) + stats.cauchy.logpdf(tau, 0, 5),
        lambda effect: stats.norm.logpdf(SCHOOLS, effect, ERRORS),
        log_population=lambda mu, tau, effect: stats.norm.logpdf(effect, mu, tau),
    )

    def given(tau):
        joint = stats.multivariate_normal.pdf(SCHOOLS, cov=25 + np.diag(tau**2 + ERRORS**2))
        return joint * stats.halfcauchy.pdf(tau, scale=5)

    return Case(model, np.log(integrate.quad(given, 0, 300, epsabs=0)[0]))


def pumps():
    """Its prior spreads the rates over hundreds of powers of ten."""
    model = mhlab.Model(
        {"a": POSITIVE, "b": POSITIVE, "rate": {"size": 10, "lower": 0}},
        lambda a, b: -a + stats.gamma.logpdf(b, 0.1),
        lambda rate: stats.poisson.logpmf(FAILURES, rate * HOURS),
        log_population=lambda a, b, rate: stats.gamma.logpdf(rate, a, scale=1 / b),
    )
    logs, step = np.linspace(-10, 4, 200, retstep=True)
    a, b = np.exp(np.meshgrid(logs, logs))[..., None]
    given = stats.nbinom.logpmf(FAILURES, a, b / (b + HOURS)).sum(axis=2, keepdims=True)
    weights = -a + stats.gamma.logpdf(b, 0.1) + np.log(a * b * step**2)
    return Case(model, special.logsumexp(given + weights))


def cut_by_a_bound():
    model = mhlab.Model(
        {"mu": {"lower": 1}},
        lambda mu: stats.norm.logpdf(mu),
        lambda mu: stats.norm.logpdf(1.5, mu),
    )
    kept = stats.norm.sf(1, 0.75, 0.5**0.5) / stats.norm.sf(1)
    return Case(model, stats.norm.logpdf(1.5, 0, 2**0.5) + np.log(kept))


def cut_by_an_order(kind="ordered", constraints=None):
    y = np.array([0.5, 0.0])
    model = mhlab.Model(
        {"mu": {"size": 2, "kind": kind}},
        lambda mu: -0.5 * mu**2,
        lambda mu: stats.norm.logpdf(y, mu),
    )
    exact = stats.norm.logpdf(y, 0, 2**0.5).sum() + np.log(2 * stats.norm.cdf(-0.25))
    return Case(model, exact, True, constraints)


def cut_by_a_constraint():
    return cut_by_an_order("real", ([1, -1], 0))


def cut_by_the_prior_itself():
    """Flat on a triangle, so that on any box inside it the parameters are independent."""
    model = mhlab.Model(
        {"a": SHARE, "b": SHARE},
        lambda a, b: 0.0 if a + b < 1 else -np.inf,
        lambda a, b: np.log(a**8 * b),
    )
    return Case(model, np.log(2 * special.factorial(8) / special.factorial(11)), needs_chains=True)


def cut_population():
    """The bound cuts the units' density by more at some centres than at others."""
    y = np.array([4.0, 4.5])
    model = mhlab.Model(
        {"mu": {}, "level": {"size": 2, "lower": 0}},
        lambda mu: stats.norm.logpdf(mu, 1, 2),
        lambda level: stats.norm.logpdf(y, level, 0.3),
        log_population=lambda mu, level: stats.norm.logpdf(level, mu),
    )
    mass = stats.norm(1, 2).expect(lambda mu: special.ndtr(mu) ** 2)
    whole = stats.multivariate_normal.logpdf(y, [1, 1], 4 + 1.09 * np.eye(2))
    return Case(model, whole - np.log(mass), needs_chains=True)


def counts_and_shares():
    seen = np.array([3, 0, 5])
    model = mhlab.Model(
        {"n": {"kind": "integer", "lower": 0}, "p": {"kind": "simplex", "size": 3}, "u": {}},
        lambda n, u: stats.poisson.logpmf(n, 6) + stats.uniform.logpdf(u, -1, 3),
        lambda n, p: stats.binom.logpmf(2, n, 0.5) + np.sum(seen * np.log(p)),
    )
    shares = np.log(2) + special.gammaln(seen + 1).sum() - special.gammaln(11)
    return Case(model, stats.poisson.logpmf(2, 3) + shares)


def spike_and_slab():
    sds = np.array([1e-5, 5])
    model = mhlab.Model(
        ["mu"],
        lambda mu: special.logsumexp(stats.norm.logpdf(mu, 0, sds)),
        lambda mu: stats.norm.logpdf(3, mu, 0.5),
    )
    return Case(model, np.log(stats.norm.pdf(3, 0, np.hypot(sds, 0.5)).mean()))


def prior_with_a_far_mode():
    """Near the posterior its coordinates seem independent, and half of its mass is elsewhere."""
    model = mhlab.Model(
        {"mu": {"size": 2}},
        lambda mu: np.logaddexp(-0.5 * np.sum((mu - 6) ** 2), -0.5 * np.sum((mu + 6) ** 2)),
        lambda mu: stats.norm.logpdf(5, mu, 0.5),
    )
    return Case(model, np.log(stats.norm.pdf(5, 6, np.hypot(1, 0.5)) ** 2 / 2), needs_chains=True)


def narrow_far_part(centre=50.0, sd=1e-6, size=1, needs_chains=False):
    """Half of the prior lies where the other half has no mass, and the likelihood none either."""

    def log_prior(mu):
        return np.logaddexp(stats.norm.logpdf(mu).sum(), stats.norm.logpdf(mu, centre, sd).sum())

    model = mhlab.Model({"mu": {"size": size}}, log_prior, lambda mu: stats.norm.logpdf(1, mu))
    return Case(model, size * stats.norm.logpdf(1, 0, 2**0.5) - np.log(2), needs_chains)


def far_part_at_no_round_number():
    return narrow_far_part(-100 * np.pi, 0.02)


def far_part_of_a_whole_vector():
    return narrow_far_part(700.0, 0.01, 3, needs_chains=True)


def narrow_part_of_a_positive_parameter():
    def log_prior(rate):
        return np.logaddexp(-rate, stats.norm.logpdf(rate, 250, 1e-3))

    model = mhlab.Model({"rate": POSITIVE}, log_prior, lambda rate: stats.poisson.logpmf(2, rate))
    return Case(model, np.log(1 / 8 / 2))


def spikes_beside_a_bound():
    """One is at a positive parameter's zero, where another's density is highest too."""

    def log_prior(mu, rate, other):
        spiked = special.logsumexp(stats.norm.logpdf(mu, 0, [1e-7, 1]))
        return spiked + special.logsumexp(stats.expon.logpdf(rate, 0, [1e-20, 1])) - other

    def log_likelihood(mu, rate):
        return stats.norm.logpdf(3, mu, 0.2) + stats.poisson.logpmf(20, 20 * rate)

    model = mhlab.Model({"mu": {}, "rate": POSITIVE, "other": POSITIVE}, log_prior, log_likelihood)
    return Case(model, stats.norm.logpdf(3, 0, 1.04**0.5) + np.log((20 / 21) ** 20 / 21 / 4))


def vague_centre_of_a_tight_population():
    """At most of the centres, the log density of the posterior's units is about -1e12."""
    y = np.array([0.3, -0.2, 0.6])
    model = mhlab.Model(
        {"mu": {}, "level": {"size": 3}},
        lambda mu: stats.norm.logpdf(mu, 0, 1e6),
        lambda level: stats.norm.logpdf(y, level),
        log_population=lambda mu, level: stats.norm.logpdf(level, mu),
    )
    spread = stats.norm.logpdf(y, y.mean(), 2**0.5).sum() + np.log(2 * np.pi * 2 / 3) / 2
    return Case(model, spread + stats.norm.logpdf(0, 0, 1e6))


MIXTURES = [spike_and_slab, prior_with_a_far_mode, narrow_far_part, far_part_at_no_round_number]
MIXTURES += [far_part_of_a_whole_vector, narrow_part_of_a_positive_parameter, spikes_beside_a_bound]
MAIN = [regression, two_modes, hierarchy, cut_by_a_bound]
OTHERS = [pumps, cut_by_an_order, cut_by_a_constraint, cut_population, counts_and_shares]
OTHERS += [vague_centre_of_a_tight_population, cut_by_the_prior_itself]


def estimate(case, seed):
    return mhlab.sample(case.model, constraints=case.constraints, seed=seed).evidence()


@pytest.mark.parametrize("make", MAIN + OTHERS + MIXTURES)
def test_the_evidence_is_the_exact_one(make, monkeypatch):
    calls, run = [], prior.PriorSampler.run
    monkeypatch.setattr(prior.PriorSampler, "run", lambda self: calls.append(1) or run(self))
    found = estimate(case := make(), seed=1)
    assert abs(found.log - case.exact) < 4.5 * found.se
    assert found.se < 0.05  # So a forgotten half of a prior would fail.
    assert bool(calls) == case.needs_chains


@pytest.mark.parametrize(
    ("allowed", "is_a_box"),
    [
        (lambda a, b: b < a, False),
        (lambda a, b: a + b < 0.5, False),
        (lambda a, b: a * b > 0, False),
        (lambda a, b: a > 0 and b < 0.5, True),
    ],
)
def test_quadrature_takes_a_prior_s_support_only_if_it_is_a_box(allowed, is_a_box):
    model = mhlab.Model(
        ["a", "b"], lambda a, b: -abs(a - 1) - abs(b - 2) if allowed(a, b) else -np.inf, lambda: 0.0
    ).bind()
    for seed in range(8):
        rng = np.random.default_rng(seed)
        draws = rng.normal([0.3, 0.1], 0.01, (1, 50, 2))
        mass = marginal_likelihood._by_quadrature(model, prior.PriorSampler(model, draws, 1), rng)
        assert (mass is not None) == is_a_box


@pytest.mark.long
@pytest.mark.parametrize("make", MAIN)
def test_the_standard_error_is_honest(make):
    case = make()
    errors = [
        (found.log - case.exact) / found.se for found in (estimate(case, s) for s in range(20))
    ]
    assert np.sum(np.abs(errors) < 3) >= 19
    assert np.sum(np.square(errors)) > stats.chi2.ppf(1e-4, 20)  # Nor is it far too large.


@pytest.mark.parametrize(
    ("functions", "steps", "message"),
    [
        ({"log_likelihood": lambda mu: -(mu**2)}, 3_000, "prior is improper.* mu "),
        ({"log_density": lambda mu: -(mu**2)}, 3_000, "log_density does not say"),
        ({"log_prior": lambda mu: -(mu**2)}, 3_000, "no log_likelihood"),
        ({"log_prior": lambda mu: -(mu**2), "log_likelihood": lambda mu: mu}, 50, "Not converged"),
    ],
)
def test_an_evidence_that_would_mean_nothing_is_refused(functions, steps, message):
    run = mhlab.sample(mhlab.Model(["mu"], **functions), seed=1, steps=steps)
    with pytest.raises(mhlab.InputError, match=message):
        run.evidence()


@pytest.mark.parametrize("seed", [1, 5, 10])
@pytest.mark.parametrize("jointly", [False, True])
def test_a_spike_in_a_prior_is_weighed_or_else_refused(jointly, seed):
    def log_prior(b, sd):
        spike, slab = stats.norm.logpdf(b, 0, 1e-7 * sd), stats.norm.logpdf(b, 0, sd)
        mixture = np.logaddexp(spike.sum(), slab.sum()) if jointly else np.logaddexp(spike, slab)
        return np.sum(mixture) + stats.gamma.logpdf(sd, 10, scale=0.3)

    parameters = {"b": {"size": 2}, "sd": POSITIVE}
    model = mhlab.Model(parameters, log_prior, lambda b: stats.norm.logpdf(3, b, 0.2))
    run = mhlab.sample(model, start={"b": 3}, seed=seed)
    if jointly:
        with pytest.raises(mhlab.InputError, match=r"narrow part at b\[0\] = 0,"):
            run.evidence()
        return
    in_slab = stats.gamma(10, scale=0.3).expect(
        lambda sd: stats.norm.pdf(3, 0, np.hypot(sd, 0.2)) ** 2
    )
    found = run.evidence()
    assert abs(found.log - np.log(in_slab / 4)) < 4.5 * found.se
