"""Evens out a skewed coordinate, by the sinh-arcsinh transform (Jones & Pewsey 2009).

The log of a loosely known scale has one long tail and one steep side. The steep side then sets the
step size, while trajectories are slow to cross the tail. Like a reparameterisation, the transform
is exact with its Jacobian, so a poor fit costs speed alone.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mhlab.arrays import Floats, Integers
from mhlab.compiler.native import inlined

_TILTS = np.array([0.0, -0.3, 0.3, -0.7, 0.7])  # 0.7 suits the log of a half-normal.
# Over the number of draws. Chance gives a normal coordinate as much in under 1 fit of 100.
_LEAST_GAIN = 4.0


class Skew(NamedTuple):
    """An entry for each coordinate that is transformed."""

    axes: Integers
    centres: Floats
    widths: Floats
    tilts: Floats  # Their negatives give the inverse.

    @classmethod
    def none(cls) -> "Skew":
        return cls(np.empty(0, np.int64), *np.empty((3, 0)))


class _Tilted(NamedTuple):
    value: Any
    derivative: Any
    jacobian_force: Any  # The gradient of the derivative's log.


def _tilted(value: Any, width: Any, tilt: Any) -> _Tilted:
    """`width * sinh(asinh(value / width) - asinh(tilt))`, of numbers or of arrays."""
    root, cosh = np.sqrt(width * width + value * value), np.sqrt(1 + tilt * tilt)
    derivative = cosh - tilt * value / root
    curvature = -tilt * width * width / (root * root * root)
    return _Tilted(cosh * value - tilt * root, derivative, curvature / derivative)


_tilted_number = inlined(_tilted)


@inlined
def convert_skewed(skew: Skew, position: Floats, state: Floats, to_state: bool) -> None:
    """Fill in the skewed coordinates of `state` from `position`, or the reverse."""
    for k in range(skew.axes.size):
        i, centre, width, tilt = skew.axes[k], skew.centres[k], skew.widths[k], skew.tilts[k]
        if to_state:
            state[i] = centre + _tilted_number(position[i], width, tilt).value
        else:
            position[i] = _tilted_number(state[i] - centre, width, -tilt).value


@inlined
def pull_back_skewed(skew: Skew, position: Floats, gradient: Floats) -> float:
    """Make the gradient one by the position, with the Jacobian's part. Returns the log Jacobian."""
    log_jacobian = 0.0
    for k in range(skew.axes.size):
        i = skew.axes[k]
        tilted = _tilted_number(position[i], skew.widths[k], skew.tilts[k])
        gradient[i] = gradient[i] * tilted.derivative + tilted.jacobian_force
        log_jacobian += math.log(tilted.derivative)
    return log_jacobian


class Unskewed(NamedTuple):
    """Rows of draws, in the transformed coordinates alone."""

    positions: Floats
    gradients: Floats
    derivatives: Floats


def unskewed(skew: Skew, states: Floats, gradients: Floats) -> Unskewed:
    inverse = _tilted(states[:, skew.axes] - skew.centres, skew.widths, -skew.tilts)
    forces = (gradients[:, skew.axes] - inverse.jacobian_force) / inverse.derivative
    return Unskewed(inverse.value, forces, 1 / inverse.derivative)


def fit_skew(states: Floats, gradients: Floats, axes: Integers) -> Skew:
    """From rows of distinct draws. Of `axes`, it takes those that a tilt brings nearer to normal.

    That is judged as `straightening` judges a recipe, but for each coordinate alone. One on a thin,
    straight ridge gains nothing, since its gradient is that across the ridge.
    """
    means, sds = states[:, axes].mean(axis=0), states[:, axes].std(axis=0)

    def tilted_by(tilts: Floats) -> Skew:
        return Skew(axes, means + tilts * sds, sds, tilts)

    def crookedness(tilt: float) -> Floats:
        draws = unskewed(tilted_by(np.full(axes.size, tilt)), states, gradients)
        return np.log(draws.gradients.std(axis=0)) - np.log(draws.derivatives).mean(axis=0)

    scores = np.array([crookedness(tilt) for tilt in _TILTS])
    gains = scores[0] - scores.min(axis=0) > _LEAST_GAIN / len(states)
    return Skew(*(array[gains] for array in tilted_by(_TILTS[scores.argmin(axis=0)])))
