"""A curve through the data, read at a point that depends on the parameters or on an ODE's time."""

from typing import Any

import numpy as np
from scipy import interpolate

from mhlab.compiler.graph import FLOAT, Untraceable
from mhlab.compiler.rules.numpy import symbol_of
from mhlab.compiler.rules.scipy.insides import spline_of
from mhlab.compiler.tracing.registry import replaces
from mhlab.compiler.tracing.symbol import cast, defer_if, lift


@replaces(interpolate.PPoly.__call__)
def _piecewise(curve: Any, x: Any, nu: int = 0) -> Any:
    """`CubicSpline`, `PchipInterpolator` and `Akima1DInterpolator` are such polynomials."""
    if not isinstance(curve, interpolate.PPoly) or curve.axis or curve.x[-1] < curve.x[0]:
        raise _refusal(curve)
    curve, x, (low, high) = curve.derivative(nu), cast(symbol_of(x), FLOAT), curve.x[[0, -1]]
    if curve.extrapolate == "periodic":
        x = low + (x - low) % (high - low)
    elif not curve.extrapolate:
        defer_if((x < low) | (x > high))
    piece = np.searchsorted(curve.x[1:-1], x, "right")
    offset = np.reshape(x - lift(curve.x)[piece], x.shape + (1,) * (curve.c.ndim - 2))
    return np.polyval(lift(curve.c)[:, piece], offset)


@replaces(interpolate.BSpline.__call__)
def _b_spline(spline: Any, x: Any, nu: int = 0) -> Any:
    if spline.c.ndim > 1 or not spline.k:
        raise Untraceable("it applies a spline of degree 0, or of a matrix, to the parameters")
    # `PPoly.from_spline` would keep the empty pieces between repeated knots.
    breaks = np.unique(spline.t[spline.k : len(spline.t) - spline.k])
    factorials = np.cumprod([1, *range(1, spline.k + 1)])
    taylor = [spline(breaks[:-1], order) / factorials[order] for order in range(spline.k, -1, -1)]
    return _piecewise(interpolate.PPoly(taylor, breaks, spline.extrapolate), x, nu)


@replaces(interpolate.interp1d.__call__)
def _interp1d(curve: Any, x: Any) -> Any:
    if (spline := spline_of(curve)) is None:
        raise _refusal(curve)
    x, fill = symbol_of(x), curve.fill_value
    inside, is_below, is_above = _b_spline(spline, x), x < curve.x[0], x > curve.x[-1]
    if isinstance(fill, str):  # It is "extrapolate".
        return inside
    defer_if((is_below | is_above) & curve.bounds_error)
    below, above = fill if isinstance(fill, tuple) else (fill, fill)
    return np.where(is_below, below, np.where(is_above, above, inside))


def _refusal(curve: Any) -> Untraceable:
    return Untraceable(f"it applies this kind of {type(curve).__name__} to the parameters")
