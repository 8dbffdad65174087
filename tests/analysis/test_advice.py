"""Each piece of advice, followed on a run that earns it."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hard_targets import TARGETS, Hard, heavy_tailed_funnel, outcome
from scipy import stats

import mhlab
from mhlab.analysis.convergence.verdict import Sampling, judge

NORMAL = Hard(lambda x: -0.5 * x @ x, [[-3.0, 3.0], [3.0, -3.0]] * 2, [0, 0])
FUNNEL = heavy_tailed_funnel(5, 2.0)
BOLD = mhlab.Hamiltonian(acceptance=0.4)
TWO_MODES = Hard(lambda x: -0.5 * (abs(x[0]) - 20) ** 2, [[-20.0], [20.0]] * 2, [0])


def verdict_on(target, **options):
    with pytest.warns(mhlab.ConvergenceWarning) as caught:
        run = mhlab.sample(
            target.log_density, start=target.start, bounds=target.bounds, seed=1, **options
        )
    assert [str(warning.message) for warning in caught] == [run.verdict.message]
    assert not run.converged
    assert not run.summary()["converged"].all()
    return run.verdict


def walk(sd):
    return mhlab.RandomWalk(stats.norm(0, sd))


@pytest.mark.parametrize(
    ("proposal", "steps"), [(mhlab.Auto(), 20), (mhlab.Hamiltonian(), 60), (walk(1.5), 600)]
)
def test_the_longer_run_converges(proposal, steps):
    advice = verdict_on(NORMAL, proposal=proposal, steps=steps).advice
    counts = re.search(r"([\d,]+) steps with a burn_in of ([\d,]+)", advice).groups()
    steps, burn_in = (int(count.replace(",", "")) for count in counts)
    assert outcome(NORMAL, 1, proposal=proposal, steps=steps, burn_in=burn_in) == "right"


def test_a_few_draws_on_the_way_in_fail_a_run_that_mixes():
    far = replace(NORMAL, start=[[0.0, 0.0]] * 3 + [[0.0, 60.0]])
    verdict = verdict_on(far, proposal=walk(1.7), steps=20_000, burn_in=10)
    assert verdict.reason == "short burn-in"
    assert re.match(r"1 of 4 chains .* variance of x\[1\]", verdict.finding)
    assert "29,995 steps with a burn_in of 10,005" in verdict.advice
    assert outcome(far, 1, proposal=walk(1.7), steps=29_995, burn_in=10_005) == "right"


def test_a_way_in_that_distorts_nothing_passes():
    near = replace(NORMAL, start=[[0.0, 7.0]] * 4)
    assert outcome(near, 1, proposal=walk(1.7), steps=20_000, burn_in=0) == "right"


@pytest.mark.parametrize(
    ("proposal", "words", "mended"),
    [
        (walk(0.01), "larger steps", walk(1)),
        (walk(30), "smaller steps", walk(3)),
        (
            mhlab.Independence(stats.norm(1, 0.5)),
            "heavier tails",
            mhlab.Independence(stats.t(4)),
        ),
    ],
)
def test_a_poor_proposal_is_mended_or_replaced(proposal, words, mended):
    advice = verdict_on(NORMAL, proposal=proposal).advice
    assert words in advice
    assert "mhlab.Auto()" in advice
    assert outcome(NORMAL, 1, proposal=mended) == outcome(NORMAL, 1) == "right"


def test_auto_joins_the_modes_that_a_walk_cannot():
    verdict = verdict_on(TWO_MODES, proposal=walk(2))
    assert verdict.reason == "different modes"
    assert "mhlab.Auto()" in verdict.advice
    assert outcome(TWO_MODES, 1) == "right"


def test_the_non_centred_form_cures_a_hierarchy():
    verdict = verdict_on(FUNNEL, proposal=BOLD)
    assert verdict.reason == "divergences"
    assert "mean + scale * z" in verdict.advice

    def log_density(x):
        return stats.norm.logpdf(x[0], 0, 2) + stats.t.logpdf(x[1:], 10).sum()

    assert outcome(replace(FUNNEL, log_density=log_density), 1, proposal=BOLD) == "right"


def test_careful_trajectories_cure_divergences():
    assert "mhlab.Hamiltonian(acceptance=0.99)" in verdict_on(FUNNEL, proposal=BOLD).advice
    assert outcome(FUNNEL, 1, proposal=mhlab.Hamiltonian(acceptance=0.99)) == "right"


@pytest.mark.parametrize(
    "name", ["improper scale", "pole", "flat ridge", "separation in one group"]
)
def test_an_improper_posterior_is_named(name):
    verdict = verdict_on(TARGETS[name], steps=1_000)
    assert verdict.reason == "improper"
    assert "proper prior" in verdict.advice


def test_chains_that_diverge_at_different_depths_are_told_of_the_non_centred_form():
    draws = np.random.default_rng(0).normal(size=(2, 1_000, 10))
    sampling = Sampling(divergences=500, log_densities=(0.0, -80.0))
    advice = judge(draws, list("abcdefghij"), sampling).advice
    assert "Chain 1 lies 80 below chain 0" in advice
    assert "mean + scale * z" in advice
