"""Simulation-based calibration (Talts et al. 2018) of the default settings.

Parameters are drawn from the prior, and data given them. If the sampler is right, the share of
its draws that lie below each true value is uniform.
"""

import numpy as np
import pytest
from scipy import special, stats

import mhlab

FITS = 120
LEVEL = 1e-3  # For all of a model's quantities together.


class Hierarchy:
    """Centred, with data so weak that the posterior is a funnel."""

    model = mhlab.Model(
        {"mean": {}, "spread": {"lower": 0}, "effect": {"size": 8}},
        lambda mean, spread: stats.norm.logpdf(mean, 0, 2) + stats.norm.logpdf(spread),
        lambda effect, data: stats.norm.logpdf(data.y, effect),
        log_population=lambda mean, spread, effect: stats.norm.logpdf(effect, mean, spread),
    )

    @staticmethod
    def simulate(rng):
        mean, spread = rng.normal(0, 2), abs(rng.normal())
        effects = rng.normal(mean, spread, 8)
        return np.array([mean, spread, *effects]), rng.normal(effects)


class Mixture:
    """Its labels can switch, and its weights are unequal, so that the two modes' are too."""

    model = mhlab.Model(
        {"share": {"lower": 0, "upper": 1}, "centre": {"size": 2}},
        lambda share, centre: (
            stats.beta.logpdf(share, 3, 2) + stats.norm.logpdf(centre, 0, 4).sum()
        ),
        lambda share, centre, data: special.logsumexp(
            np.log([share, 1 - share]) + stats.norm.logpdf(data.y[:, None], centre), axis=1
        ),
    )

    @staticmethod
    def simulate(rng):
        share, centres = rng.beta(3, 2), rng.normal(0, 4, 2)
        return np.array([share, *centres]), rng.normal(centres[(rng.random(40) > share) * 1])


def is_uniform(shares):
    least = min(stats.kstest(column, "uniform").pvalue for column in np.transpose(shares))
    return least > LEVEL / len(shares[0])


@pytest.mark.long
@pytest.mark.parametrize(
    ("kind", "a_faulty_sampler_reaches"),
    [
        (Hierarchy, lambda draws: draws[:, 1] >= np.median(draws[:, 1])),  # Not the neck.
        (Mixture, lambda draws: draws[:, 1] <= draws[:, 2]),  # One mode.
    ],
    ids=["hierarchy", "mixture"],
)
def test_the_true_values_have_uniform_ranks(kind, a_faulty_sampler_reaches):
    rng, shares, faulty_shares, converged = np.random.default_rng(0), [], [], 0
    for seed in range(FITS):
        truth, y = kind.simulate(rng)
        run = mhlab.sample(kind.model, data={"y": y}, seed=seed, progress=False)
        draws = run.draws.reshape(-1, truth.size)
        converged += run.converged
        shares.append((draws < truth).mean(axis=0))
        faulty_shares.append((draws[a_faulty_sampler_reaches(draws)] < truth).mean(axis=0))
    assert converged >= 0.95 * FITS
    assert is_uniform(shares)
    assert not is_uniform(faulty_shares)
