"""The compiler is made wrong on purpose, far from the start, and the audit must notice."""

import copy
import dataclasses

import numpy as np
import pytest
from helpers import ERRORS, errors_off
from scipy import integrate, stats

import mhlab
from mhlab.compiler.compiling import agree
from mhlab.compiler.graph.primitives import PRIMITIVES, Formula
from mhlab.sampler import driving

WALK = mhlab.RandomWalk(stats.norm(0, 2))
FAULTS = {
    "too high": lambda v: np.where(v > 5.5, v - 1.0, v),
    "too low": lambda v: np.where(v > 5.5, v + 30.0, v),
    "no density": lambda v: np.where(v > 5.5, np.inf, v),
}


def density(x):
    """Normal, with the mean 5 for the last parameter. The start, 0, is far from the fault."""
    return -0.5 * np.sum(x[:-1] ** 2) - 0.5 * (np.arcsinh(np.sinh(x[-1])) - 5) ** 2


@pytest.fixture
def break_compiler(monkeypatch):
    def with_fault(fault):
        code = Formula(lambda v: FAULTS[fault](np.log(v + np.sqrt(v * v + 1))))
        wrong = dataclasses.replace(PRIMITIVES[np.arcsinh], code=code)
        monkeypatch.setitem(PRIMITIVES, np.arcsinh, wrong)

    return with_fault


def sample(proposal, dimension):
    return mhlab.sample(density, proposal, np.zeros(dimension), steps=2_000, chains=32, seed=1)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("proposal", "dimension"), [(WALK, 1), (mhlab.Auto(), 4)])
def test_a_mismatch_is_reported_and_the_run_is_redone(break_compiler, fault, proposal, dimension):
    break_compiler(fault)
    with pytest.warns(mhlab.SlowModelWarning, match=r"redone.*x\[0\] = .*but in Python"):
        run = sample(proposal, dimension)
    assert errors_off(run.draws[..., -1].mean(axis=1), 5) < ERRORS


@pytest.mark.parametrize("fault", FAULTS)
def test_without_the_audit_those_faults_give_a_wrong_answer(break_compiler, monkeypatch, fault):
    break_compiler(fault)
    monkeypatch.setattr(driving, "audit", lambda *_: None)
    assert errors_off(sample(WALK, 1).draws[..., -1].mean(axis=1), 5) > 2 * ERRORS


def count_plain_calls(monkeypatch, seconds_per_evaluation):
    calls, audit = [], driving.audit

    def counting(setup, witnesses, _seconds):
        target, plain = copy.copy(setup.target), setup.target.code.plain
        spy = lambda rows, *rest: calls.append(len(rows)) or plain(rows, *rest)  # noqa: E731
        spy.errors = []
        target.code = dataclasses.replace(target.code, plain=spy)
        target.seconds_per_evaluation = seconds_per_evaluation
        return audit(dataclasses.replace(setup, target=target), witnesses, 0.0)

    monkeypatch.setattr(driving, "audit", counting)
    assert mhlab.sample(lambda x: -0.5 * x @ x, WALK, np.zeros(100), steps=500, seed=1).compiled
    return sum(calls)


@pytest.mark.parametrize(("seconds", "calls"), [(1e-4, 20), (7.0, 3)])
def test_a_short_run_pays_for_few_plain_calls(monkeypatch, seconds, calls):
    assert count_plain_calls(monkeypatch, seconds) == calls


def test_a_wrong_gradient_is_reported_and_differences_take_over(monkeypatch):
    wrong = (lambda out, v: np.where(v > 200, 1.2, 1.0) / np.sqrt(v * v + 1),)
    primitive = dataclasses.replace(PRIMITIVES[np.arcsinh], derivatives=wrong)
    monkeypatch.setitem(PRIMITIVES, np.arcsinh, primitive)
    with pytest.warns(mhlab.SlowModelWarning, match="redone.*gradient.*but differences give"):
        run = sample(mhlab.Hamiltonian(), 3)
    assert run.compiled
    assert errors_off(run.draws[..., -1].mean(axis=1), 5) < ERRORS


def decay(solve):
    times = np.linspace(0, 3, 12)

    def density(x):
        levels = solve(lambda t, y: -np.arcsinh(np.exp(x[0]) * y), times, np.exp(x[1:]))
        return -50 * np.sum((levels - np.exp(-times)) ** 2) - x @ x

    options = {"bounds": [(-2, 2)] * 2, "steps": 200, "seed": 1}
    return mhlab.sample(density, mhlab.Hamiltonian(), [0.0, 0.0], **options)


SOLVERS = {
    "odeint": lambda f, t, y: integrate.odeint(f, y, t, tfirst=True)[:, 0],
    "loose": lambda f, t, y: integrate.solve_ivp(f, (0, 3), y, t_eval=t).y[0],
    "tight": lambda f, t, y: integrate.solve_ivp(f, (0, 3), y, t_eval=t, rtol=1e-6).y[0],
}


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_right_gradient_of_an_ode_passes(solver):
    assert decay(SOLVERS[solver]).compiled


@pytest.mark.parametrize("solver", ["odeint", "tight"])
def test_a_wrong_gradient_of_an_ode_is_reported(monkeypatch, solver):
    wrong = (lambda out, v: 1.2 / np.sqrt(v * v + 1),)
    primitive = dataclasses.replace(PRIMITIVES[np.arcsinh], derivatives=wrong)
    monkeypatch.setitem(PRIMITIVES, np.arcsinh, primitive)
    with pytest.warns(mhlab.SlowModelWarning, match="redone.*gradient.*but differences give"):
        decay(SOLVERS[solver])


def test_a_solver_that_fails_only_where_no_chain_went_gives_the_user_no_warning(recwarn):
    def swinging(x):
        pace = np.where(abs(x[0]) > 5, 3e3, 1.0)  # Only candidates that are turned down go so far.
        return -0.5 * x[0] ** 2 - integrate.odeint(lambda _, t: np.cos(pace * t), 0, [0, 3])[1, 0]

    assert mhlab.sample(
        swinging, mhlab.RandomWalk(stats.norm(0, 20)), [0.0], steps=200, seed=1
    ).compiled
    assert not [each for each in recwarn if each.category is integrate.ODEintWarning]


def nearly_singular(x):
    """A Gaussian process with a long length scale. Rounding alone moves it by about 0.001."""
    places = np.arange(11.0)
    kernel = np.exp(-((places[:, None] - places) ** 2) / (50 + x[0]))
    return density(x) - np.log(np.diag(np.linalg.cholesky(kernel + 1e-12 * np.eye(11)))).sum()


def test_a_density_that_magnifies_rounding_stays_compiled():
    run = mhlab.sample(nearly_singular, mhlab.Hamiltonian(), np.zeros(3), steps=400, seed=1)
    code, points = run._progress.setup.target.code, run.draws[0]
    assert run.compiled
    assert not agree(code.fast(points), code.plain(points)).all()


def test_a_fault_in_such_a_density_is_still_caught(break_compiler):
    break_compiler("too high")
    with pytest.warns(mhlab.SlowModelWarning, match="redone.*but in Python"):
        mhlab.sample(
            nearly_singular, mhlab.Componentwise(stats.norm()), [0, 0, 0], steps=200, seed=1
        )


ROWS = np.random.default_rng(0).normal(size=2_000)


@pytest.mark.parametrize(
    "rough",
    [
        lambda x: -np.sum(np.abs(ROWS - x[0])) - x[1] ** 2,
        lambda x: -np.sum(x**2) + np.floor(40 * x[0]) / 40,
        lambda x: -np.sum(x**2) + np.sum(x[0] > ROWS) / 2_000,
        lambda x: 1e11 - np.sum((x / [1e-6, 1e6]) ** 2),
        lambda x: -np.sum(x**2) if x[0] > -0.1 else -1e100,
    ],
    ids=["kinks", "jumps", "fine jumps", "rounding", "a penalty"],
)
def test_a_right_gradient_passes_where_differences_mislead(rough):
    """A warning would be an error here."""
    assert mhlab.sample(rough, mhlab.Hamiltonian(), np.zeros(2), steps=400, seed=1).compiled


class Drifting(mhlab.Proposal):
    symmetric = True

    def propose(self, x, noise):
        return np.arcsinh(np.sinh(x)) + 2 * noise


def test_a_custom_move_is_audited_too(break_compiler):
    break_compiler("too high")
    with pytest.warns(mhlab.SlowModelWarning, match="redone.*compiled proposal"):
        run = mhlab.sample(
            lambda x: -0.5 * (x[0] - 5) ** 2, Drifting(), [0.0], steps=1_000, chains=32, seed=1
        )
    assert errors_off(run.draws[..., 0].mean(axis=1), 5) < ERRORS


@pytest.mark.parametrize("scale", [100, 1e6])
def test_a_posterior_that_reaches_the_smallest_floats_stays_compiled(scale):
    model = mhlab.Model(
        {"rate": {"lower": 0}},
        lambda rate: stats.gamma.logpdf(rate, 0.01, scale=scale),
        lambda rate: stats.poisson.logpmf(np.zeros(5), rate),
    )
    run = mhlab.sample(model, mhlab.RandomWalk(stats.norm(0, 200)), space="unconstrained", seed=1)
    assert run.compiled
    assert run["rate"].min() < 1e-300


def unequal_sds(log_sd, u):
    """SciPy calls the matrix singular if log_sd is below -11.1, which it is in 13% of the mass."""
    sds = np.array([1.0, np.exp(log_sd)])
    covariance = np.array([[1, 0.5], [0.5, 1]]) * np.outer(sds, sds)
    density = stats.multivariate_normal.logpdf(u * sds, cov=covariance) + log_sd
    return density + stats.norm.logpdf(log_sd, -10)


def test_a_covariance_with_very_unequal_sds_keeps_its_tail_and_its_compiled_code(tmp_path):
    model = mhlab.Model({"log_sd": {}, "u": {"size": 2}}, log_density=unequal_sds)
    run = mhlab.sample(model, start={"log_sd": -9}, seed=1)
    assert (run.converged, run.compiled) == (True, True)
    summary = run.summary().loc["log_sd"]
    assert abs(summary["mean"] + 10) < ERRORS * summary["mcse_mean"]
    with pytest.raises(np.linalg.LinAlgError):
        unequal_sds(run["log_sd"].min(), np.zeros(2))
    run.save(tmp_path / "run.nc")
    np.testing.assert_array_equal(mhlab.load(tmp_path / "run.nc", model).draws, run.draws)


def test_a_model_that_catches_scipy_s_error_keeps_its_own_answer_there():
    def guarded(log_sd, u):
        try:
            return unequal_sds(log_sd, u)
        except np.linalg.LinAlgError:
            return -np.inf

    model = mhlab.Model({"log_sd": {}, "u": {"size": 2}}, log_density=guarded)
    run = mhlab.sample(model, start={"log_sd": -9}, steps=2_000, seed=1)
    assert run.compiled
    assert -11.2 < run["log_sd"].min() < -10.8
