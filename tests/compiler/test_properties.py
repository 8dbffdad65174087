"""Random programs agree with NumPy, and their gradients with finite differences."""

import dataclasses
import math  # noqa: F401

import numpy as np
import pytest
from compiler.compiling import POINTS, check_gradient, check_values, in_python, traced
from hypothesis import Phase, assume, given, reject, settings
from hypothesis import strategies as st

from mhlab.compiler.graph import Untraceable
from mhlab.compiler.graph.primitives import PRIMITIVES
from mhlab.compiler.lowering import compile_traced
from mhlab.compiler.routine import Sizes

# Each is a vector of 37, or broadcasts to one.
LEAVES = ["x[0]", "x[3]", "x[d.group]", "d.y", "(d.design @ x)", "0.7", "d.t[::-1]"]
SMOOTH = [
    *(f"({{0}} {sign} {{1}})" for sign in "+-*"),
    "({0} / (2 + np.sin({1})))",
    "np.logaddexp({0}, {1})",
    "np.sum(np.tanh({0}) * d.t - {1})",
    "np.mean(np.log(1 + np.square({0} - d.y)))",
    "np.roll({0} + d.y, 2)",
    "np.cumsum({0} * d.y / 9)",
    "np.sin(({0} + d.y)[:, None] - x).prod(1)",
    "(np.cos(np.outer({0} * d.t, d.y[:19])) @ ({1} - d.t)[3:22] / 9)",
    "np.concatenate([({0} + d.t)[:30], ({1} * d.y)[d.group[:7]]])",
    "np.stack([{0} + d.y, {1} - d.t]).var(0)",
]
KINKED = [
    "np.maximum({0}, {1} + 0.1)",
    "np.where({0} > 0.3, np.sqrt(np.subtract({0}, 0.29)), -{1})",
    "np.max({0} * d.y)",
    "({0} if x[1] > 0 else {1})",
    "np.floor({0} + 0.01)",
]
PROGRAMS = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.builds(str.format, st.sampled_from(SMOOTH + KINKED), inner, inner),
    max_leaves=8,
).map("lambda x, d: np.sum({} - x[2] * d.y)".format)
NUMBERS = ["x[0]", "float(x[1])", "int(x[2])", "np.int64(x[3])", "(x[0] > 0)", "(float(x[1]) > 0)"]
ON_NUMBERS = [
    *(f"({{0}} {sign} {{1}})" for sign in "+ - * / // % ** < == & | and or".split()),
    *(f"{name}({{0}})" for name in "- abs round int bool math.floor math.sqrt np.floor".split()),
    *(f"{name}({{0}}, {{1}})" for name in "min max np.maximum math.pow math.fmod".split()),
    "isinstance({0}, (int, float))",
]
SCALAR_PROGRAMS = st.recursive(
    st.sampled_from([*NUMBERS, "2", "-1", "0.5", "True"]),
    lambda inner: st.builds(str.format, st.sampled_from(ON_NUMBERS), inner, inner),
    max_leaves=5,
).map("lambda x, d: {}".format)
UFUNCS = [
    function
    for function in PRIMITIVES
    if isinstance(function, np.ufunc) and getattr(np, function.__name__, None) is function
]
_sizes = np.concatenate(
    [10.0 ** np.arange(-300, 301, 20), [0, 0.3, 0.5, 1, 2, 2.5, 7, 720, np.inf]]
)
EXTREMES = np.concatenate([_sizes, -_sizes, [np.nan]])


@settings(max_examples=40)
@given(PROGRAMS)
def test_values_agree_with_numpy(source):
    check_values(eval(source), tolerance=1e-10)


@settings(max_examples=40)
@given(PROGRAMS)
def test_gradients_agree_with_finite_differences(source):
    check_gradient(eval(source), POINTS[:2])


@settings(max_examples=150)
@given(SCALAR_PROGRAMS)
def test_mixed_kinds_of_number_give_what_python_gives_or_ask_it(source):
    model, points = eval(source), np.vstack([POINTS * 2, np.round(POINTS * 2) + 0.0])
    expected = in_python(model, points)
    assume(not np.isnan(expected).all())
    try:
        found = traced(model)(points)[:, 0]
    except (Untraceable, TypeError):
        reject()
    answered = ~np.isnan(found)
    np.testing.assert_allclose(found[answered], expected[answered], 1e-12)


@pytest.mark.parametrize("function", UFUNCS, ids=lambda function: function.__name__)
@pytest.mark.parametrize("width", [1, 81], ids=["across rows", "along an array"])
def test_each_primitive_agrees_far_into_the_tails(function, width):
    grids = np.meshgrid(*[EXTREMES] * function.nin)
    points = np.hstack([grid.reshape(-1, width) for grid in grids])

    def body(x, _noise):
        return 0.0, function(*np.split(x, function.nin))

    found = traced_vector(body, points, width)
    with np.errstate(all="ignore"):
        expected = function(*grids).reshape(-1, width).astype(float)
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-307)


def traced_vector(body, points, width):
    routine = compile_traced(body, (), Sizes(points.shape[1], 0, width))
    return routine(points, vector_size=width)[:, :-1]


@pytest.mark.parametrize("function", UFUNCS, ids=lambda function: function.__name__)
def test_each_derivative_agrees_with_finite_differences(function):
    points = np.array([[0.3, 0.8], [1.7, -0.6], [-0.4, 1.3], [2.6, 0.45]])
    check_gradient(lambda x, d: function(*x[: function.nin]) * 1.0, points)


@pytest.mark.parametrize("log", [np.log, np.log1p])
@pytest.mark.parametrize("odd", [0.0, -1.0, -2.0, 1e-320, 1e300, np.inf, np.nan])
def test_a_sum_of_logs_takes_any_factor_in_any_position(log, odd):
    points = (
        np.random.default_rng(0).uniform(0.5, 2, (70, 70)) * 10.0 ** np.arange(-35, 35)[:, None]
    )
    np.fill_diagonal(points, odd)
    check_values(lambda x, d: log(x).sum(), points, tolerance=1e-13)


@pytest.mark.parametrize("log", [np.log, np.log1p])
@pytest.mark.parametrize("length", [20, 72])
def test_a_sum_of_logs_keeps_its_digits_where_lanes_are_far_apart(log, length):
    """Multiplied in the wrong order, they would pass through a denormal or through -1."""
    rng, points = np.random.default_rng(0), np.ones((200, length))
    points[:, :8] = rng.choice([1e-161, 1e-30, 0.3, 1e30, 1e150], (200, 8))
    if log is np.log1p:
        points = np.maximum(points - 1, -0.98)
    check_values(lambda x, d: log(x).sum(), points, tolerance=1e-12)


def test_a_row_does_not_depend_on_its_neighbours():
    routine = traced(lambda x, d: np.exp(x[0]) * np.log1p(x[1] ** 2) + np.sin(x).sum())
    alone = np.vstack([routine(point[None]) for point in POINTS])
    np.testing.assert_array_equal(routine(POINTS), alone)


@pytest.mark.parametrize(
    ("check", "function", "fault"),
    [
        (check_values, np.subtract, {"code": PRIMITIVES[np.add].code}),
        (check_gradient, np.subtract, {"derivatives": PRIMITIVES[np.add].derivatives}),
    ],
    ids=["code", "derivative"],
)
def test_a_wrong_subtract_fails_these_tests(monkeypatch, check, function, fault):
    monkeypatch.setitem(PRIMITIVES, function, dataclasses.replace(PRIMITIVES[function], **fault))

    @settings(phases=[Phase.generate])
    @given(PROGRAMS)
    def same_property(source):
        check(eval(source))

    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        same_property()
