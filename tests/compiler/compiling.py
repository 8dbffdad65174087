"""Shared by the compiler's tests: small data, and the comparisons with NumPy."""

import re

import numpy as np

from mhlab.compiler.lowering import compile_traced
from mhlab.compiler.routine import Sizes
from mhlab.model.data import as_data

_rng = np.random.default_rng(0)
COLUMNS = {
    "y": _rng.normal(size=37),
    "t": _rng.gamma(2, size=37),
    "group": _rng.integers(0, 3, 37),
    "event": _rng.choice(["Failed", "Running"], 37),
    "design": _rng.normal(size=(37, 4)),
    "wide": _rng.normal(size=(5, 20)),
    "grid": _rng.normal(size=(19, 23)),
    "long": _rng.gamma(2, size=2_500) * 1e-150,
    "sorted_group": np.sort(_rng.integers(0, 4, 131)),
    "n": 37,
}
DATA = as_data(COLUMNS)
POINTS = _rng.normal(size=(21, 4))


def body(model, data, x, _noise):
    return model(x, data), None


def in_python(model, points=POINTS, data=DATA):
    """NaN stands where the model raises."""

    def value(point):
        try:
            return np.asarray(model(point.copy(), data), dtype=float).item()
        except (ArithmeticError, ValueError, LookupError, NameError, TypeError):
            return np.nan

    with np.errstate(all="ignore"):
        return np.array([value(point) for point in points])


def traced(model, size=4, data=DATA, gradient=False):
    """Raises if the model does not trace, so plain Python cannot take over."""
    return compile_traced(body, (model, data), Sizes(size), gradient)


def loops_in(routine):
    """How many loop nodes it has."""
    return len(re.findall(r"^steps\d+:", routine.owner[1].source, re.M))


def check_values(model, points=POINTS, data=DATA, tolerance=1e-11):
    found = traced(model, points.shape[1], data)(points)[:, 0]
    np.testing.assert_allclose(found, in_python(model, points, data), tolerance, tolerance)


def check_gradient(model, points=POINTS[:5], data=DATA):
    size = points.shape[1]
    found = traced(model, size, data, gradient=True)(points, vector_size=size)
    np.testing.assert_allclose(found[:, -1], in_python(model, points, data), 1e-11, 1e-11)
    for point, row in zip(points, found, strict=True):
        if np.isfinite(row[-1]):
            above, below = (in_python(model, point + h * np.eye(size), data) for h in (1e-6, -1e-6))
            noise = 1e-8 * (1 + abs(row[-1]))
            np.testing.assert_allclose(row[:-1], (above - below) / 2e-6, 1e-5, noise)
