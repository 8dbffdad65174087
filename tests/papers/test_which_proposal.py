"""What the closing study takes for granted: its targets' moments, and its tuning."""

import numpy as np
import pytest
from helpers import ERRORS
from scipy import stats

import mhlab
from papers.which_proposal import tuning
from papers.which_proposal.measuring import tuned_setting
from papers.which_proposal.models import bimodal, correlated, curved, heavy_tailed, hierarchical


def test_the_correlated_target_has_unit_variances():
    points = np.random.default_rng(0).normal(size=(5, 10))
    lags = np.abs(np.subtract.outer(range(10), range(10)))
    expected = stats.multivariate_normal(cov=0.9**lags).logpdf(points)
    assert np.ptp([correlated.log_density(x) for x in points] - expected) < 1e-9


def test_the_bimodal_target_has_unit_variances_and_the_stated_gap():
    sd, centre = bimodal.MODE_SD, bimodal.CENTRE
    assert (sd**2 + centre**2, 2 * centre * 5**0.5 / sd) == pytest.approx((1, 8))
    points = np.random.default_rng(0).normal(size=(5, 5))
    expected = np.log(sum(stats.norm.pdf(points, c, sd).prod(axis=1) for c in (centre, -centre)))
    assert np.ptp([bimodal.log_density(x) for x in points] - expected) < 1e-9


def test_the_curved_target_is_standardised_and_has_the_stated_kurtosis():
    along, across = np.meshgrid(np.linspace(-9, 9, 601), np.linspace(-6, 50, 1_401))
    weights = np.exp(curved.log_density(along, across))
    moments = [np.average(across**power, weights=weights) for power in (1, 2, 4)]
    assert moments == pytest.approx([0, 1, curved.KURTOSIS], abs=1e-6)


def test_the_heavy_tailed_target_is_standardised_and_has_the_stated_kurtosis():
    marginal = stats.t(heavy_tailed.FREEDOM, scale=1 / stats.t.std(heavy_tailed.FREEDOM))
    assert marginal.moment(4) == pytest.approx(heavy_tailed.KURTOSIS)
    points = np.random.default_rng(0).normal(size=(5, 10))
    joint = stats.multivariate_t(np.zeros(10), marginal.kwds["scale"] ** 2, heavy_tailed.FREEDOM)
    assert np.ptp([heavy_tailed.log_density(x) for x in points] - joint.logpdf(points)) < 1e-9


def test_the_hierarchy_is_standardised():
    run = mhlab.sample(
        hierarchical.log_density, mhlab.Hamiltonian(), np.zeros(32), chains=48, steps=3_000, seed=0
    )
    for moment, expected in ((run.draws, 0), (run.draws**2, 1)):
        for columns in ([0], [1], [2], [16], slice(2, None)):
            by_chain = moment[..., columns].mean(axis=(1, 2))
            assert abs(by_chain.mean() - expected) < ERRORS * stats.sem(by_chain)


def is_beaten(variant, factor=1.0):
    """Whether a smaller or a larger scale is clearly better."""
    apart = {"step": 2.0, "candidate": 1.2}[tuned_setting(variant)]
    own = tuning.rescaled(variant, factor, variant.seeds)
    gains = (tuning.rescaled(variant, factor * f, variant.seeds) / own for f in (1 / apart, apart))
    return any(gain.log().value > ERRORS * gain.log().mcse for gain in gains)


@pytest.mark.long
@pytest.mark.parametrize("name", tuning.tuned_variants())
def test_each_of_the_papers_proposals_is_at_its_best(name):
    assert not is_beaten(tuning.tuned_variants()[name])


def test_a_badly_tuned_proposal_is_found_out():
    variant = tuning.tuned_variants()["normal_30.componentwise"]
    assert (is_beaten(variant), is_beaten(variant, factor=0.3)) == (False, True)
