"""A proposal's density is that of its draws, or it is refused with the cause."""

import subprocess
import sys

import numpy as np
import pytest
from helpers import ERRORS, worst_error
from scipy import stats

import mhlab
from mhlab.compiler.rules.stats.families import COMMON_FAMILIES
from mhlab.proposals.distributions.checks import Trial
from mhlab.proposals.distributions.from_scipy import as_distribution


def flat(x):
    return 0.0


def run(density, proposal, start, **options):
    return mhlab.sample(density, proposal, [start], steps=4_000, chains=32, seed=1, **options)


def custom(pdf, rvs=None, cdf=None, **options):
    hooks = {"_pdf": lambda _, x: pdf(x)}
    hooks |= {"_rvs": lambda _, size, random_state: rvs(random_state, size)} if rvs else {}
    hooks |= {"_cdf": lambda _, x: cdf(x)} if cdf else {}
    return type("Mine", (stats.rv_continuous,), hooks)(name="norm", **options)()


def bell(x):
    return np.exp(-0.5 * x**2)


@pytest.mark.parametrize(
    ("candidate", "cause"),
    [
        (stats.vonmises(1, loc=3), r"covers \[-3.14159, 3.14159\]"),
        (stats.vonmises(1, scale=2), "do not follow its own density"),
        (stats.vonmises_line(1, loc=3), "where its own density is zero"),
        (stats.wrapcauchy(0.5, loc=1), "where its own density is zero"),
        (stats.pearson3(2), r"covers \[-1, inf\]"),
        (stats.pearson3(-1), r"covers \[-inf, 2\]"),
        (stats.Binomial(n=10, p=0.3), "discrete"),
        (custom(bell, lambda rng, size: rng.normal(0, 1.2, size)), "do not follow"),
        (custom(bell, lambda rng, size: np.abs(rng.normal(size=size))), "stop where"),
        (custom(bell, cdf=lambda x: 2.5 * stats.norm._cdf(x)), "stop where"),
        (stats.truncate(stats.Normal(), 0, 1), r"covers \[0, 1\]"),
    ],
)
def test_a_candidate_that_would_bias_the_chain_is_refused(candidate, cause):
    with pytest.raises(mhlab.InputError, match=cause):
        run(flat, mhlab.Independence(candidate), 0.5, bounds=[(-2, 2 * np.pi)])


@pytest.mark.parametrize(
    ("candidate", "lower", "upper"),
    [
        (stats.vonmises(1, loc=3), -np.pi, np.pi),
        (stats.pearson3(2), -1, 1),
        (stats.truncate(stats.Normal(), 0, 1), 0, 1),
        (custom(bell, lambda rng, size: rng.normal(size=size)), -1, 2),
    ],
)
def test_within_what_they_truly_cover_they_are_right(candidate, lower, upper):
    draws = run(flat, mhlab.Independence(candidate), 0.5, bounds=[(lower, upper)]).draws
    assert worst_error(draws, stats.uniform(lower, upper - lower)) < ERRORS


def test_a_wrapped_step_gets_its_hastings_term_and_its_exact_acceptance():
    def normal(x):
        return -0.5 * x[0] ** 2

    walk = mhlab.RandomWalk(stats.vonmises(1, loc=0.5))
    chains = run(normal, walk, 0.0)
    assert worst_error(chains.draws, stats.norm()) < ERRORS
    gap = chains.acceptance_rate.mean() - mhlab.exact_analysis(normal, walk, [0.0]).acceptance
    assert abs(gap) < ERRORS * stats.sem(chains.acceptance_rate)


def test_the_gaps_in_a_distribution_are_found():
    apart = stats.Mixture([stats.Uniform(a=-2, b=-1), stats.Uniform(a=1, b=2)])
    (gap,) = as_distribution([stats.norm(), apart], 2).gaps
    assert gap == pytest.approx((1, -1, 1), abs=0.01)


@pytest.mark.parametrize(
    "name", [n for n in COMMON_FAMILIES if isinstance(getattr(stats, n), stats.rv_continuous)]
)
def test_the_families_that_skip_the_trial_would_pass_it(name):
    frozen = getattr(stats, name)(*[0.7, 2.5][: getattr(stats, name).numargs], 1, 1)
    made = as_distribution(frozen, 1)
    draws = np.sort(made.draw(np.random.default_rng(1), 8_000), axis=0)
    with np.errstate(all="ignore"):
        assert Trial(draws, made.log_terms).objection() == ""
    np.testing.assert_allclose(made.logpdf(draws), frozen.logpdf(draws[:, 0]), 1e-12, 1e-12)


def test_the_papers_proposals_import_neither_scipy_stats_nor_scipy_special():
    script = """
import sys
import numpy as np
from mhlab.proposals.distributions.from_scipy import Named
for name, given in [("norm", {"loc": 5}), ("uniform", {}), ("beta", {"a": 2, "b": 10})]:
    made = Named(name, given).for_dimension(1)
    made.logpdf(made.draw(np.random.default_rng(0), 5))
print(sorted({"scipy.stats", "scipy.special"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize("df", [3, np.inf])
def test_a_multivariate_density_keeps_its_short_axes(df):
    centre, shape, units = np.array([1.0, -2.0]), np.array([[2, 1], [1, 3]]), np.array([1e4, 1e-3])
    scaled = stats.multivariate_t(
        centre * units, shape * np.outer(units, units), df, allow_singular=True
    )
    points = np.random.default_rng(0).normal(0, 3, (20, 2))
    expected = stats.multivariate_t(centre, shape, df).logpdf(points) - np.log(units).sum()
    np.testing.assert_allclose(as_distribution(scaled, 2).logpdf(points * units), expected)


def test_a_ball_beside_a_lopsided_step_is_refused_as_such():
    with pytest.raises(mhlab.InputError, match="beside a lopsided one"):
        run(flat, mhlab.RandomWalk([mhlab.UniformBall(), stats.gumbel_r()]), [0.0, 0.0])
