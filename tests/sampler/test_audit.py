"""The compiler is made wrong on purpose, far from the start, and the audit must notice."""

import dataclasses

import numpy as np
import pytest
from helpers import ERRORS, errors_off
from scipy import stats

import mhlab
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
    monkeypatch.setattr(driving, "find_mismatch", lambda *_: None)
    assert errors_off(sample(WALK, 1).draws[..., -1].mean(axis=1), 5) > 2 * ERRORS


def test_it_takes_under_fifty_plain_calls_of_a_short_run(monkeypatch):
    calls, find = [], driving.find_mismatch

    def counting(target, witnesses, _seconds):
        plain = target.code.plain
        spy = lambda rows: calls.append(len(rows)) or plain(rows)  # noqa: E731
        spy.errors = []
        target.code = dataclasses.replace(target.code, plain=spy)
        try:
            return find(target, witnesses, 0.0)
        finally:
            target.code = dataclasses.replace(target.code, plain=plain)

    monkeypatch.setattr(driving, "find_mismatch", counting)
    assert mhlab.sample(lambda x: -0.5 * x @ x, start=np.zeros(100), seed=1).compiled
    assert 0 < sum(calls) <= 50
