"""One harness for every proposal, and samplers that are wrong on purpose to show that it bites."""

import numpy as np
import pytest
from helpers import ERRORS, errors_off, worst_error
from scipy import stats

import mhlab
from mhlab.proposals import walk
from mhlab.proposals.hamiltonian.mass_matrix import MassMatrix

# A density, its bounds, each coordinate's exact law, and a start.
TARGETS = {
    "normal": (lambda x: -0.5 * np.sum(x**2), (None, None), stats.norm(), 0.0),
    "gamma": (lambda x: np.sum(2 * np.log(x) - x), (0, None), stats.gamma(3), 2.0),
    "beta": (lambda x: np.sum(np.log(x) + 4 * np.log1p(-x)), (0, 1), stats.beta(2, 5), 0.3),
    "negative": (
        lambda x: np.sum(2 * np.log(1 - x) + x),
        (None, 1),
        stats.pearson3(-2 / 3**0.5, -2, 3**0.5),
        -1.0,
    ),
}


class Shrinking(mhlab.Proposal):
    """State-dependent and asymmetric: it pulls towards a centre."""

    def __init__(self, centre, scale):
        self.centre, self.scale = centre, scale

    def middle(self, x):
        return self.centre + 0.8 * (x - self.centre)

    def propose(self, x, noise):
        return self.middle(x) + self.scale * noise

    def log_density(self, candidate, x):
        return -0.5 * np.sum(((candidate - self.middle(x)) / self.scale) ** 2)


class ShrinkingWithoutHastings(Shrinking):
    symmetric = True


# Each is made from the target's centre and sd, a step size and the dimension.
PROPOSALS = {
    "normal": lambda c, s, h, d: mhlab.RandomWalk(stats.norm(0, h)),
    "uniform": lambda c, s, h, d: mhlab.RandomWalk(stats.uniform(-2 * h, 4 * h)),
    "t": lambda c, s, h, d: mhlab.RandomWalk(stats.t(3, scale=h / 2)),
    "joint_t": lambda c, s, h, d: mhlab.RandomWalk(
        stats.multivariate_t(np.zeros(d), h**2 * np.eye(d), df=4)
    ),
    "lopsided": lambda c, s, h, d: mhlab.RandomWalk(stats.norm(0.15 * h, h)),
    "skewed": lambda c, s, h, d: mhlab.RandomWalk(stats.gumbel_r(-0.4 * h, 0.7 * h)),
    "ball": lambda c, s, h, d: mhlab.RandomWalk(mhlab.UniformBall(3 * s)),
    "sphere": lambda c, s, h, d: mhlab.RandomWalk(mhlab.UniformSphere(2 * s)),
    "independence": lambda c, s, h, d: mhlab.Independence(stats.t(5, c, s * (1 + 0.5 / d**2))),
    "componentwise": lambda c, s, h, d: mhlab.Componentwise(stats.norm(0.4 * s, 2 * s)),
    "hit_and_run": lambda c, s, h, d: mhlab.HitAndRun(stats.norm(0, 2 * s)),
    "custom": lambda c, s, h, d: Shrinking(c, 0.6 * s),
    "hamiltonian": lambda c, s, h, d: mhlab.Hamiltonian(),
    "langevin": lambda c, s, h, d: mhlab.Hamiltonian(leapfrogs=1),
    "auto": lambda c, s, h, d: mhlab.Auto(),
}


def run_on(target, proposal, dimension=1, space="natural"):
    density, bounds, law, start = TARGETS[target]
    free = space == "unconstrained" and target != "normal"
    centre, sd = (
        {"gamma": (0.9, 0.65), "beta": (-1.1, 0.95), "negative": (0.9, 0.65)}[target]
        if free
        else (law.mean(), law.std())
    )
    if isinstance(proposal, str):
        proposal = PROPOSALS[proposal](centre, sd, 2 * sd / dimension**0.5, dimension)
    options = {"bounds": [bounds] * dimension, "space": space, "steps": 5_000, "burn_in": 1_500}
    return mhlab.sample(density, proposal, [start] * dimension, chains=64, seed=1, **options), law


@pytest.mark.parametrize("dimension", [1, 2, 10])
@pytest.mark.parametrize("proposal", PROPOSALS)
@pytest.mark.parametrize(
    ("target", "space"), [("normal", "natural"), ("beta", "natural"), ("gamma", "unconstrained")]
)
def test_every_proposal_samples_known_targets(target, space, proposal, dimension):
    if proposal == "sphere" and dimension == 1:
        with pytest.raises(ValueError, match="cannot reach the whole line"):
            run_on(target, proposal, dimension, space)
        return
    run, law = run_on(
        target, proposal, dimension, "natural" if proposal == "hit_and_run" else space
    )
    assert worst_error(run.draws, law) < ERRORS


@pytest.mark.parametrize("target", ["beta", "negative"])
@pytest.mark.parametrize("proposal", ["normal", "independence", "hamiltonian", "auto"])
def test_the_other_transforms(target, proposal):
    run, law = run_on(target, proposal, 2, "unconstrained")
    assert worst_error(run.draws, law) < ERRORS


@pytest.mark.parametrize(
    "proposal",
    [
        mhlab.Independence(stats.norm(1, 2)),
        mhlab.Independence(stats.Normal(mu=1, sigma=2)),
        mhlab.Independence(stats.multivariate_normal([1, 0], [[4, 1], [1, 3]])),
        mhlab.Independence([stats.cauchy(), stats.laplace(1, 2)]),
        mhlab.RandomWalk(stats.norm(0, [1, 2])),
        mhlab.RandomWalk(stats.uniform(-1.5, 4)),
        mhlab.RandomWalk(stats.beta(2, 3, loc=-2, scale=4.5)),
        mhlab.Componentwise([stats.logistic(), stats.skewnorm(2, -1, 2)]),
    ],
)
def test_any_scipy_distribution_serves(proposal):
    run, law = run_on("normal", proposal, 2)
    assert worst_error(run.draws, law) < ERRORS


def test_the_harness_fails_a_custom_proposal_without_its_hastings_term():
    run, law = run_on("normal", ShrinkingWithoutHastings(0.0, 0.6))
    assert worst_error(run.draws, law) > 2 * ERRORS


def test_the_harness_fails_a_walk_without_its_hastings_term(monkeypatch):
    monkeypatch.setattr(walk, "log_hastings", lambda _, steps: np.zeros(len(steps)))
    run, law = run_on("normal", "lopsided")
    assert worst_error(run.draws, law) > 2 * ERRORS


def test_the_harness_fails_trajectories_whose_momenta_have_another_law(monkeypatch):
    momenta = MassMatrix.momenta
    monkeypatch.setattr(MassMatrix, "momenta", lambda self, normals: 1.1 * momenta(self, normals))
    run, law = run_on("normal", "hamiltonian", 2)
    assert worst_error(run.draws, law) > 2 * ERRORS


@pytest.mark.parametrize(
    ("target", "back", "wrong_mean"),
    [("gamma", np.exp, 2.0), ("beta", lambda z: 1 / (1 + np.exp(-z)), 0.2)],
)
def test_the_harness_fails_a_transform_without_its_jacobian(target, back, wrong_mean):
    density, _, law, _ = TARGETS[target]
    step = mhlab.RandomWalk(stats.norm(0, 2))
    draws = back(mhlab.sample(lambda z: density(back(z)), step, [0.0], chains=64, seed=1).draws)
    assert worst_error(draws, law) > 2 * ERRORS
    assert errors_off(draws.mean(axis=1), wrong_mean) < ERRORS


def test_hit_and_run_is_uniform_on_a_thin_rotated_box():
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    half_widths = np.array([1.0, 0.3, 0.05])
    box = (np.vstack([axes, -axes]), np.tile(half_widths, 2))
    run = mhlab.sample(
        lambda x: 0.0,
        mhlab.HitAndRun(),
        [0, 0, 0],
        constraints=box,
        steps=20_000,
        chains=64,
        seed=1,
    )
    assert (run.acceptance_rate == 1).all()
    assert worst_error(run.draws @ axes.T / half_widths, stats.uniform(-1, 2)) < ERRORS


@pytest.mark.parametrize("dimension", [2, 10])
@pytest.mark.parametrize(
    "proposal", [mhlab.HitAndRun(), mhlab.Auto(), mhlab.Componentwise(stats.norm(0, 0.2))]
)
def test_uniform_on_a_simplex(proposal, dimension):
    simplex = {"bounds": [(0, None)] * dimension, "constraints": ([[1] * dimension], [1])}
    run = mhlab.sample(
        lambda x: 0.0, proposal, [0.05] * dimension, steps=20_000, chains=64, seed=1, **simplex
    )
    assert worst_error(run.draws, stats.beta(1, dimension)) < ERRORS


def test_a_proposal_must_give_a_density_or_declare_symmetry():
    class Silent(mhlab.Proposal):
        def propose(self, x, noise):
            return x + noise

    with pytest.raises(ValueError, match="symmetric = True"):
        mhlab.sample(lambda x: 0.0, Silent(), [0.0])


class Jitter(mhlab.Proposal):
    symmetric = True

    def propose(self, x, noise):
        return x + noise


class Stretch(Jitter):
    def propose(self, x, noise):
        return x * np.exp(noise)


def test_a_density_overrules_inherited_symmetry():
    class WithDensity(Stretch):
        def log_density(self, candidate, x):
            return -np.sum(np.log(candidate) + 0.5 * np.log(candidate / x) ** 2)

    run, law = run_on("gamma", WithDensity())
    assert worst_error(run.draws, law) < ERRORS


def test_another_move_does_not_inherit_symmetry_or_a_density():
    class Bolder(Shrinking):
        def propose(self, x, noise):
            return super().propose(x, 2 * noise)

    class Longer(Jitter):
        def propose(self, x, noise):
            return x + 2 * noise

    for proposal, claim in ((Stretch(), "symmetric"), (Bolder(0.0, 1.0), "log_density")):
        with pytest.raises(mhlab.InputError, match=f"inherits its {claim}"):
            run_on("gamma", proposal)
    run, law = run_on("gamma", Longer())
    assert worst_error(run.draws, law) < ERRORS


def test_a_proposal_may_not_draw_its_own_random_numbers():
    class Unrepeatable(mhlab.Proposal):
        symmetric = True

        def propose(self, x, noise):
            return x + np.random.default_rng().normal()

    with pytest.raises(ValueError, match="not repeatable"):
        mhlab.sample(lambda x: 0.0, Unrepeatable(), [0.0])


def test_an_uncompiled_proposal_gives_the_same_chain():
    class WithSideEffect(Shrinking):
        def log_density(self, candidate, x):
            self.last = candidate
            return super().log_density(candidate, x)

    options = {"start": [0.0, 1.0], "steps": 200, "chains": 2, "seed": 1}
    with pytest.warns(mhlab.SlowModelWarning):
        slow = mhlab.sample(TARGETS["normal"][0], WithSideEffect(0.0, 0.6), **options)
    fast = mhlab.sample(TARGETS["normal"][0], Shrinking(0.0, 0.6), **options)
    np.testing.assert_allclose(slow.draws, fast.draws, rtol=1e-12)


def sample_a_triangle_of_integers(proposal):
    """The ten points with a + b <= 3, all as likely."""
    counts = {"kind": "integer", "lower": 0, "size": 2}
    model = mhlab.Model({"counts": counts}, log_density=lambda counts: 0.0)
    return mhlab.sample(
        model, proposal, [1, 1], constraints=([[1, 1]], [3]), steps=4_000, chains=32, seed=1
    )


@pytest.mark.parametrize(
    "proposal", [mhlab.HitAndRun(), mhlab.Independence(stats.uniform(-0.5, 4))]
)
def test_integers_on_a_constraint_get_their_full_weight(proposal):
    totals = sample_a_triangle_of_integers(proposal).draws.sum(axis=2)
    assert errors_off((totals == 3).mean(axis=1), 0.4) < ERRORS


def test_a_candidate_must_cover_all_that_rounds_to_a_constrained_integer():
    with pytest.raises(mhlab.InputError, match=r"support of counts\[0\], \[-0.5, 3.5\]"):
        sample_a_triangle_of_integers(mhlab.Independence(stats.uniform(-0.5, 3.6)))
