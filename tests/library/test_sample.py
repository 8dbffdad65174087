"""Faults that other samplers have had, and bad input."""

import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import ERRORS, errors_off
from scipy import stats

import mhlab


class Jitter(mhlab.Proposal):
    symmetric = True

    def propose(self, x, noise):
        return x + noise


WALK = mhlab.RandomWalk(stats.norm(0, 1))
PROPOSALS = [
    WALK,
    mhlab.Independence(stats.t(4, 0, 2)),
    mhlab.Componentwise(stats.norm(0, 1)),
    mhlab.HitAndRun(),
    mhlab.Auto(),
    Jitter(),
]
every_proposal = pytest.mark.parametrize("proposal", PROPOSALS, ids=lambda p: type(p).__name__)


def normal(x):
    return -0.5 * np.sum(x**2)


@every_proposal
def test_a_start_with_no_density_is_named(proposal):
    with pytest.raises(ValueError, match=r"-inf at the start \(x\[0\] = -1\)"):
        mhlab.sample(lambda x: -x[0] if x[0] >= 0 else -np.inf, proposal, [-1])
    with pytest.raises(ValueError, match=r"start \(rate = -1\) is outside the bounds"):
        mhlab.sample(lambda x: -x[0], proposal, [-1], bounds=[(0, None)], names=["rate"])


@every_proposal
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_broken_density_shows_the_point(proposal, value):
    with pytest.raises(ValueError, match=rf"is {value} at x\[0\] = [\d.]+") as caught:
        mhlab.sample(lambda x: value if x[0] > 2 else normal(x), proposal, [0.0], seed=1)
    assert float(str(caught.value).split("= ")[1].split(". ")[0]) > 2


@every_proposal
def test_a_constant_in_the_log_density_changes_nothing(proposal):
    def skewed(x):
        return np.sum(x - np.exp(x))

    plain, shifted = (
        mhlab.sample(f, proposal, [1.0, -2.0], steps=3_000, seed=1)
        for f in (skewed, lambda x: skewed(x) - 10_000)
    )
    np.testing.assert_array_equal(plain.draws, shifted.draws)


@every_proposal
def test_a_chain_depends_on_its_seed_and_index_alone(proposal):
    def draws(**options):
        return mhlab.sample(
            normal, proposal, [0.0, 1.0], **{"steps": 900, "burn_in": 400, "seed": 1} | options
        ).draws

    four = draws(chains=4, threads=1)
    np.testing.assert_array_equal(four, draws(chains=4, threads=4))
    np.testing.assert_array_equal(four, draws(chains=100)[:4])
    np.testing.assert_array_equal(four, draws(chains=4, steps=12_000)[:, :500])
    assert not np.array_equal(four[0], four[1])
    assert not np.array_equal(four, draws(chains=4, seed=2))


@pytest.mark.parametrize("proposal", [WALK, *PROPOSALS[2:4], Jitter()])
def test_a_flat_target_accepts_exactly_everything(proposal):
    run = mhlab.sample(lambda x: 0.0, proposal, [0.0, 0.0], steps=1_000, burn_in=100, seed=1)
    assert run.draws.shape == (4, 900, 2)
    assert (run.acceptance_rate == 1).all()


def test_candidates_outside_the_bounds_are_rejected_and_not_redrawn():
    run = mhlab.sample(
        lambda x: 0.0,
        mhlab.RandomWalk(stats.norm(0, 0.3)),
        [0.5],
        bounds=[(0, 1)],
        chains=64,
        seed=1,
    )
    assert errors_off((run.draws < 0.1).mean(axis=1), 0.1) < ERRORS


def test_an_infeasible_candidate_is_not_evaluated_and_evaluations_are_counted():
    seen = []

    def recording(x):
        seen.append(x[0])
        return 0.0

    def run(steps):
        seen.clear()
        with pytest.warns(mhlab.SlowModelWarning, match="changes an object"):
            result = mhlab.sample(recording, WALK, [0.5], bounds=[(0, 1)], steps=steps, seed=1)
        return len(seen) - result.evaluations.sum()

    assert run(100) == run(1_000)
    assert min(seen) >= 0
    assert max(seen) <= 1


@every_proposal
def test_a_chain_that_rejects_everything_is_flagged(proposal):
    with pytest.warns(mhlab.StuckChainWarning, match="4 of 4"):
        run = mhlab.sample(
            lambda x: 0.0 if x[0] == 0.3 else -np.inf, proposal, [0.3], steps=500, seed=1
        )
    assert (run.draws == 0.3).all()
    row = run.summary().iloc[0]
    assert row["stuck"]
    assert not row["converged"]
    assert np.isnan(row["ess_bulk"])


def test_an_integer_start_is_a_float_and_is_left_alone():
    start = np.array([0])
    whole, real = (mhlab.sample(normal, WALK, s, steps=100, seed=1) for s in (start, [0.0]))
    np.testing.assert_array_equal(whole.draws, real.draws)
    assert whole.draws.dtype == np.float64
    assert start.tolist() == [0]


def test_each_chain_may_have_a_start_of_its_own():
    run = mhlab.sample(
        normal, mhlab.RandomWalk(stats.norm(0, 1e-6)), [[-3], [0], [3]], steps=10, seed=1
    )
    np.testing.assert_allclose(run.draws[:, 0, 0], [-3, 0, 3], atol=1e-4)


def test_without_a_seed_the_run_records_the_one_that_it_used():
    first, second = (mhlab.sample(normal, WALK, [0.0], steps=50) for _ in range(2))
    assert first.seed != second.seed
    np.testing.assert_array_equal(
        first.draws, mhlab.sample(normal, WALK, [0.0], steps=50, seed=first.seed).draws
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"proposal": mhlab.Independence(stats.beta(2, 10)), "bounds": [(0, 1)]},
            r"beta\(a=2.0, b=10.0\) has no density at the start \(x\[0\] = 0\)",
        ),
        ({"proposal": mhlab.Independence(stats.uniform(0, 1))}, "cannot reach all of the declared"),
        ({"proposal": mhlab.RandomWalk(stats.uniform(-0.5, 0.5))}, r"covers \[-0.5, 0\]"),
        ({"proposal": mhlab.Componentwise(stats.expon())}, r"covers \[0, inf\]"),
        ({"proposal": mhlab.RandomWalk(stats.norm(0, -1))}, "invalid parameters"),
        ({"proposal": mhlab.RandomWalk(stats.t(-1))}, "invalid parameters"),
        ({"proposal": mhlab.RandomWalk(stats.poisson(1))}, "discrete"),
        ({"proposal": mhlab.RandomWalk(0.5)}, "continuous SciPy distribution"),
        ({"proposal": mhlab.RandomWalk(stats.multivariate_normal([0, 0]))}, "2 dimensions"),
        ({"proposal": mhlab.Auto(), "bounds": [(0, 1)], "names": ["p"]}, "on a bound of p"),
        ({"proposal": stats.norm()}, "proposal must be"),
        ({"steps": 100, "burn_in": 100}, "less than steps"),
        ({"steps": 10.5}, "whole number"),
        ({"steps": 10**10}, r"past the limit.*GB"),
        ({"steps": 10**8, "chains": 10**4}, r"7,200.0 GB"),
        ({"start": [[0], [1]], "chains": 3}, "2 rows"),
        ({"start": [np.nan]}, "start"),
        ({"start": "a"}, "must be numbers"),
        ({"bounds": (0, 1)}, "pairs"),
        ({"bounds": [(1, 0)]}, "no room"),
        ({"constraints": ([[1]], [-1])}, "breaks constraint 0"),
        ({"constraints": ([[1, 1]], [1])}, "1 columns"),
        ({"space": "log"}, "natural"),
        ({"names": ["a", "b"]}, "1 different names"),
        ({"data": [1, 2]}, "mapping"),
        ({"data": {"y": [1]}}, r"function of \(x, data\)"),
        ({"log_density": lambda x: np.zeros(3)}, "one number"),
        ({"log_density": lambda x: None}, "one number"),
        ({"log_density": lambda x, data: data.yy, "data": {"y": [1]}}, "no column 'yy'"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        mhlab.sample(**{"log_density": normal, "proposal": WALK, "start": [0.0]} | options)


def test_a_frame_and_a_mapping_give_the_same_chain():
    def density(x, data):
        return -0.5 * np.sum(data.count * (data["the values"] - x[0]) ** 2)

    columns = {"count": [1, 2], "the values": [0.5, 1.5], "unused": ["a", None]}
    runs = [
        mhlab.sample(density, WALK, [0], data=d, steps=200, seed=1)
        for d in (columns, pd.DataFrame(columns))
    ]
    np.testing.assert_array_equal(runs[0].draws, runs[1].draws)


def test_saved_draws_have_the_layout_of_arviz(tmp_path):
    run = mhlab.sample(normal, WALK, [0, 0, 0], names=["z[0]", "z[1]", "mu"], steps=100, seed=1)
    run.save(tmp_path / "draws.nc")
    with xr.open_datatree(tmp_path / "draws.nc") as tree:
        assert tree["posterior"]["mu"].dims == ("chain", "draw")
        np.testing.assert_array_equal(tree["posterior"]["z"], run.draws[..., :2])


@pytest.mark.parametrize("density", ["np.sum(np.cos(x[0] * y))", "stats.norm.logpdf(x[0])"])
def test_ctrl_c_stops_a_run_that_would_take_hours(density):
    program = (
        "import mhlab, numpy as np; from scipy import stats; y = np.linspace(0, 1, 10**6)\n"
        f"def run(n): mhlab.sample(lambda x: {density}, start=[0.0], steps=n, burn_in=n - 1)\n"
        "run(2); print(flush=True); run(10**9)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as child:
        child.stdout.readline()
        time.sleep(1)
        child.send_signal(signal.SIGINT)
        try:
            assert "KeyboardInterrupt" in child.communicate(timeout=30)[1]
        finally:
            child.kill()
