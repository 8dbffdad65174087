"""A model means what it means in plain NumPy, however it is run."""

import functools
import math
import os
import sys
import types
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import mhlab
from mhlab.model.data import as_data
from mhlab.model.support import make_support
from mhlab.model.target import Target
from mhlab.sampler import workers

RNG = np.random.default_rng(0)
DATA = {
    "y": RNG.normal(size=37),
    "t": RNG.gamma(2, size=37),
    "group": RNG.integers(0, 3, 37),
    "event": RNG.choice(["Failed", "Running"], 37),
    "design": RNG.normal(size=(37, 4)),
    "wide": RNG.normal(size=(5, 20)),
    "long": RNG.gamma(2, size=2_500) * 1e-150,
    "n": 37,
}
POINTS = RNG.normal(size=(50, 4))
WALK = mhlab.RandomWalk(stats.norm(0, 1))
CENTRE = 0.0


def helper(value, power=2):
    return abs(value) ** power


def branches(x, d):
    if x[0] < -1 or any(x[1:] > 2):
        return -math.inf
    return max(x[0], x[1]) + (math.log(x[2]) if x[2] > 0 else float(x[3]))


def in_place(x, d):
    eta = x[0] * d.y
    eta += x[1]
    total = np.zeros(d.n)
    total -= eta**2
    return total.sum()


def aliased(x, d):
    total = np.zeros(d.n)
    same = total
    total += x[0]
    return same.sum()


def changed_through_a_view(x, d):
    eta = x[0] * d.y
    head = eta[:3]
    eta += x[1]
    return head.sum()


def row_loop(x, d):
    total = 0.0
    for i in range(d.long.size):
        total -= helper(math.log(d.long[i]) - x[0]) / d.n
    return total


def filled_in(x, d):
    values = np.empty(3)
    for i in range(3):
        values[i] = x[i] * x[i + 1]
    return np.cumsum(values).sum()


def caught(x, d):
    try:
        return math.log(x[0])
    except ValueError:
        return -math.inf


class Model:
    scale = 2.0

    def __call__(self, x, d):
        return self.penalty(x) + d.y @ d.y * x[0]

    def penalty(self, x):
        return -np.linalg.norm(x) / self.scale


MODELS = [
    lambda x, d: -0.5 * np.sum(((d.y - d.design @ x) / np.exp(x[0])) ** 2),
    lambda x, d: np.sum((d.event == "Failed") * x[0] - np.logaddexp(0, x[1] * d.y)),
    lambda x, d: np.sum(np.where(d.event == "Failed", x[0], x[1] * d.t)[d.y > 0]),
    lambda x, d: -np.sum((d.t / np.exp(x[0])) ** np.exp(x[1])),
    lambda x, d: np.sum((d.y - x[1:][d.group]) ** 2) + np.mean(x[::-1] * [1, 2, 3, 4]),
    lambda x, d: special.logsumexp(-((d.y[:, None] - x) ** 2), axis=1).sum(),
    lambda x, d: np.logaddexp.reduce(np.array([x[0] * d.y, x[1] + d.t])).sum(),
    lambda x, d: np.log(np.exp(x[0]) * d.long).sum(),
    lambda x, d: np.log(x[0] + d.t).sum(),
    lambda x, d: np.log(d.long * d.long * 1e-12 * np.exp(x[0])).sum(),
    lambda x, d: np.sum(special.gammaln(d.t + x[0] ** 2) + special.log_ndtr(30 * x[1] * d.y)),
    lambda x, d: np.sum(
        special.xlogy(d.group, special.expit(x[0] * d.y)) + special.log_expit(x[1])
    ),
    lambda x, d: special.betaln(x[0] ** 2, 2.0) + math.lgamma(abs(x[1])) + special.ndtr(x[2]),
    lambda x, d: np.sum(np.tanh(d.wide @ np.tile(x, 5))) + x @ d.design.T @ d.design @ x,
    lambda x, d: (x.reshape(2, 2) @ x.reshape(2, 2).T).max() + np.outer(x, x[:2]).sum(0)[1],
    lambda x, d: np.sum(np.diff(np.concatenate([[0.0], x, np.append(x[:1], 2)])) ** 3),
    lambda x, d: (
        np.std(x, ddof=1) + np.prod(np.clip(x, -0.5, None)) + np.log1p(1e-12 * x[0]) * 1e12
    ),
    lambda x, d: np.sum((x > 0) + (x > 1)) + np.sum(~(x > 0) & (x < -1)) + np.all(x < 1),
    lambda x, d: sum(helper(v, 1.5) for v in np.asarray(x)) + len(x) + x[-1] % 2,
    lambda x, d: -0.5 * x[:1] ** 2,
    lambda x, d: 1 / (x[0] - x[0] + (x[1] > 0)) if x[1] > 0 else -1 / (x[0] - x[0]),
    lambda x, d: np.sum([x[0] * t for t in (1, 2)]) + np.mean([x[1], 3.0]),
    branches,
    in_place,
    aliased,
    changed_through_a_view,
    row_loop,
    filled_in,
    caught,
    Model(),
    functools.partial(lambda x, d, k: k * x[0], k=3),
]


def check_agreement(model):
    data = as_data(DATA)
    target = Target(model, data, make_support(4), [np.full(4, 0.5)])
    with np.errstate(all="ignore"):
        expected = [np.asarray(model(point, data), dtype=float).item() for point in POINTS]
    np.testing.assert_allclose(target.probe(POINTS)[0], expected, rtol=1e-11, atol=1e-11)
    return target.code.compiled


@pytest.mark.parametrize("model", MODELS, ids=range(len(MODELS)))
def test_models_compile_and_agree_with_numpy(model):
    if model is caught:  # Compiled code has no exceptions, so it may stay in Python.
        warnings.simplefilter("ignore", mhlab.SlowModelWarning)
    assert check_agreement(model) or model is caught


EXPRESSIONS = st.recursive(
    st.sampled_from(["x[0]", "x[3]", "x[d.group]", "d.y", "(d.design @ x)", "0.7", "d.t[::-1]"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                *(f"({{}} {sign} {{}})" for sign in "+-*"),
                "np.maximum({}, {})",
                "np.where({0} > 0.3, {1}, -{0})",
                "np.sum(np.tanh({}) * d.t)",
                "np.log(1 + np.square({}))",
                "np.roll({} + d.y, 2)",
                "np.max({} * d.y)",
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=10,
)


@settings(max_examples=30)
@given(EXPRESSIONS)
def test_random_expressions_agree_with_numpy(expression):
    assert check_agreement(eval(f"lambda x, d: np.sum({expression})"))


@pytest.mark.parametrize("loop", [False, True], ids=["traced", "as written"])
def test_changed_globals_and_data_are_used(monkeypatch, loop):
    settings_module, weights = types.ModuleType("my_settings"), np.zeros(1)
    settings_module.shift = 0.0

    def density(x, data):
        centre = CENTRE + weights[0] + settings_module.shift + data.offset[0]
        for _ in range(1_000 * loop):
            centre += 0.0 * x[0]
        return -0.5 * (x[0] - centre) ** 2

    def centre(offset=0.0):
        return round(
            mhlab.sample(density, WALK, [0.0], data={"offset": [offset]}, seed=1).draws.mean()
        )

    assert centre() == 0
    monkeypatch.setitem(globals(), "CENTRE", 5.0)
    assert centre() == 5
    weights[0] = 2.0
    assert centre() == 7
    settings_module.shift = 1.0
    assert centre() == 8
    assert centre(offset=-3.0) == 5


def late_overrun(x, d):
    total = -0.5 * x[0] ** 2
    for i in range(d.n + int(x[0] > 3)):
        total += 0.0 * d.y[i] * int(x[0])
    return total


def overwrites(x, d):
    x[0] = 0.0
    return 0.0


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda x, d: x[1], "IndexError"),
        (lambda x, d: x[1] if x[0] > 3 else -0.5 * x[0] ** 2, "IndexError"),
        (late_overrun, r"x\[0\] = [3-9].*IndexError"),
        (overwrites, "read-only"),
    ],
)
def test_stray_reads_and_writes_are_errors(model, message):
    with pytest.raises(ValueError, match=message):
        mhlab.sample(model, WALK, [0.0], data=DATA, seed=1)


def test_a_text_comparison_in_a_loop_is_not_silently_false():
    def density(x, d):
        return -0.5 * (x[0] - np.sum(d.event == "Failed") + 0 * int(x[0])) ** 2

    with pytest.warns(mhlab.SlowModelWarning):
        run = mhlab.sample(density, WALK, [10.0], data=DATA, steps=3_000, seed=1)
    assert round(run.draws.mean()) == np.sum(DATA["event"] == "Failed")


def test_a_scipy_model_gives_the_same_chain_and_its_slow_line_is_named_once():
    def density(x):
        prior = -0.5 * x[0] ** 2
        return prior + stats.norm.logpdf(1.0, x[0])

    with pytest.warns(mhlab.SlowModelWarning, match=r"line \d+: return prior \+ stats") as caught:
        slow = mhlab.sample(density, WALK, [0.0], steps=300, seed=1)
    fast = mhlab.sample(
        lambda x: -0.5 * x[0] ** 2 - 0.5 * (1 - x[0]) ** 2, WALK, [0.0], steps=300, seed=1
    )
    assert (len(caught), slow.compiled, fast.compiled) == (1, False, True)
    np.testing.assert_array_equal(slow.draws, fast.draws)


@pytest.mark.filterwarnings("ignore::mhlab.SlowModelWarning")
def test_a_slow_model_uses_processes_unless_it_has_side_effects(monkeypatch):
    seen, forks, fork = [], [], os.fork
    monkeypatch.setattr(os, "fork", lambda: forks.append(1) or fork())
    monkeypatch.setattr(workers, "_BRIEF_SECONDS", 0)

    def pure(x):
        return stats.norm(0, 1).logpdf(x[0]) if x[0] < 1e9 else np.nan

    def recording(x):
        value = pure(x)
        seen.append(value)
        return value

    options = {"proposal": WALK, "start": [0.0], "steps": 100, "seed": 1, "threads": 2}
    recorded = mhlab.sample(recording, **options)
    assert (len(forks), len(seen) >= 400) == (0, True)
    np.testing.assert_array_equal(mhlab.sample(pure, **options).draws, recorded.draws)
    assert len(forks) == 2 * (sys.platform == "linux")
    with pytest.raises(ValueError, match=r"is nan at x\[0\]"):
        mhlab.sample(lambda x: stats.norm.logpdf(x[0]) + np.log(1.5 - x[0]), **options)


def test_a_model_that_counts_its_calls_is_really_called():
    calls = 0

    def density(x):
        nonlocal calls
        calls += 1
        return -0.5 * x[0] ** 2

    with pytest.warns(mhlab.SlowModelWarning, match="assigns to the outer variable calls"):
        mhlab.sample(density, WALK, [0.0], steps=100, chains=2, seed=1)
    assert calls >= 200


def test_an_unwritable_cache_costs_only_time(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MHLAB_CACHE", str(tmp_path / "file"))
    assert check_agreement(lambda x, d: np.sin(x[0]) - np.cosh(x[1]) * np.arctan(x[2]))
