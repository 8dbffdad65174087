"""SciPy's curves through the data can be read at points that depend on the parameters."""

import numpy as np
import pytest
from compiler.compiling import check_gradient, check_values, traced
from scipy import integrate, interpolate

from mhlab.compiler.graph import Untraceable

KNOTS = np.cumsum(np.random.default_rng(0).uniform(0.2, 1, 24)) - 3
VALUES = np.append(np.sin(KNOTS[:-1]), np.sin(KNOTS[0]))
POINTS = np.concatenate([KNOTS, np.linspace(-20, 20, 81)])[:, None]

CURVES = {
    "cubic spline": interpolate.CubicSpline(KNOTS, VALUES),
    "periodic": interpolate.CubicSpline(KNOTS, VALUES, bc_type="periodic"),
    "two columns": interpolate.CubicSpline(KNOTS, np.c_[VALUES, KNOTS**2]),
    "two knots": interpolate.CubicSpline(KNOTS[:2], VALUES[:2]),
    "integral": interpolate.CubicSpline(KNOTS, VALUES).antiderivative(),
    "monotone": interpolate.PchipInterpolator(KNOTS, VALUES),
    "Akima": interpolate.Akima1DInterpolator(KNOTS, VALUES),
    "B-spline": interpolate.make_interp_spline(KNOTS, VALUES, k=2),
    "smoothing": interpolate.make_smoothing_spline(KNOTS, VALUES),
    "lines": interpolate.interp1d(KNOTS, VALUES),
    "unsorted": interpolate.interp1d(KNOTS[::-1], VALUES, fill_value="extrapolate"),
    "integers": interpolate.interp1d(np.arange(9), np.arange(9) ** 2, bounds_error=False),
    "filled": interpolate.interp1d(KNOTS, VALUES, "quadratic", bounds_error=False, fill_value=2),
    "ends": interpolate.interp1d(KNOTS, VALUES, "cubic", bounds_error=False, fill_value=(1, 2)),
}


@pytest.mark.parametrize("curve", CURVES.values(), ids=CURVES)
def test_a_curve_is_scipys_at_its_knots_between_them_and_beyond(curve):
    check_values(lambda x, d: np.sum(curve(x[0])), POINTS, tolerance=1e-9)
    check_gradient(lambda x, d: np.sum(curve(x[0] + np.abs(d.wide)) ** 2), np.array([[0.3]]))


@pytest.mark.parametrize("name", ["periodic", "B-spline"])
def test_its_derivative(name):
    check_values(lambda x, d: CURVES[name](x[0], 1), POINTS, tolerance=1e-9)


@pytest.mark.parametrize("make", [interpolate.interp1d, interpolate.CubicSpline])
def test_it_can_force_an_ode(make):
    def model(x, d):
        outside = make(KNOTS, VALUES)
        solved = integrate.solve_ivp(lambda t, y: x[0] * (outside(t) - y), (0, 5), [x[1]])
        return solved.y[0, -1]

    check_values(model, np.array([[0.5, 1.0], [2.0, -1.0]]), tolerance=1e-9)


@pytest.mark.parametrize(
    "curve",
    [
        interpolate.interp1d(KNOTS, VALUES, "previous"),
        interpolate.interp1d(KNOTS, VALUES, "zero"),
        interpolate.interp1d([0, 1, 1, 2], [0, 0, 1, 1]),
        interpolate.interp1d([0, 1, 2], [0, np.nan, 1]),
        interpolate.BPoly([[1.0], [2.0]], [0, 1]),
        interpolate.BarycentricInterpolator(KNOTS, VALUES),
    ],
)
def test_other_curves_are_named(curve):
    with pytest.raises(Untraceable, match=f"{type(curve).__name__}|degree 0"):
        traced(lambda x, d: curve(x[0]))
