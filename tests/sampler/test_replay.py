"""Every step of a chain, replayed by naive code that shares only the random numbers."""

import numpy as np
from scipy import special, stats

import mhlab
from mhlab.sampler.chain import generator

STEPS, BLOCK = 1_500, 10_000
TARGET = stats.beta(3, 6)


def sample(proposal, **options):
    def density(x):
        return 2 * np.log(x[0]) + 5 * np.log1p(-x[0])

    return mhlab.sample(
        density,
        proposal,
        [0.9],
        bounds=[(0, 1)],
        steps=STEPS,
        burn_in=0,
        chains=3,
        seed=7,
        **options,
    )


def normals(rng):
    first, second = rng.random((2, BLOCK // 2))
    radius, angle = np.sqrt(-2 * np.log(1 - first)), 2 * np.pi * second - np.pi
    return np.concatenate([radius * np.cos(angle), radius * np.sin(angle)])


def replay(rng, candidate_at, ratio):
    uniforms = np.exp(-rng.standard_exponential(BLOCK))
    x, path = 0.9, []
    for step in range(STEPS):
        y = candidate_at(x, step)
        if uniforms[step] <= ratio(x, y):
            x = y
        path.append(x)
    return np.array(path)


def test_a_lopsided_walk_on_the_logit_scale():
    run, step, rng = (
        sample(mhlab.RandomWalk(stats.norm(0.2, 1.5)), space="unconstrained"),
        stats.norm(0.2, 1.5),
        generator(7, index=2),
    )
    steps = 0.2 + 1.5 * normals(rng)

    def proposal_density(y, x):
        return step.pdf(special.logit(y) - special.logit(x)) / (y * (1 - y))

    path = replay(
        rng,
        lambda x, t: special.expit(special.logit(x) + steps[t]),
        lambda x, y: (
            TARGET.pdf(y) * proposal_density(x, y) / (TARGET.pdf(x) * proposal_density(y, x))
        ),
    )
    np.testing.assert_allclose(run.draws[2, :, 0], path, rtol=1e-10)
    assert run.acceptance_rate[2] == np.count_nonzero(np.diff([0.9, *path])) / STEPS


def test_an_independence_sampler_whose_candidates_leave_the_bounds():
    candidate, rng = stats.norm(0.5, 0.4), generator(7, index=1)
    values = 0.5 + 0.4 * normals(rng)
    path = replay(
        rng,
        lambda x, t: values[t],
        lambda x, y: TARGET.pdf(y) * candidate.pdf(x) / (TARGET.pdf(x) * candidate.pdf(y)),
    )
    run = sample(mhlab.Independence(candidate))
    np.testing.assert_allclose(run.draws[1, :, 0], path, rtol=1e-10)
    assert run.evaluations[1] == 1 + ((values >= 0) & (values <= 1))[:STEPS].sum()
