"""Tells whether the log target has steps in it, as at a change point. No gradient sees those."""

import numpy as np

from mhlab.arrays import Floats
from mhlab.model.surface import Surface
from mhlab.proposals.auto.fitted import Fit

_AXES, _RANDOM_LINES, _POINTS = 12, 2, 17
_REACH = 4.0  # In sds.
_ZOOMS = 5  # Each takes a sixteenth of the line. A bend or a kink fades with it, and a step stays.
_DEPTH = 10.0
_STEP = 0.05  # In the log target. Paths would lose less than this to it.


def has_steps(surface: Surface, state: Floats, fit: Fit, rng: np.random.Generator) -> bool:
    """Along a few lines through `state`, of the size that `fit` suggests."""
    d, shares = state.size, np.linspace(0, 1, _POINTS)[:, None, None]
    units = np.vstack([np.eye(min(d, _AXES), d), rng.standard_normal((_RANDOM_LINES, d)) / 2])
    reaches = _REACH * units @ fit.factor.T
    first, last = state - reaches, state + reaches
    for _ in range(_ZOOMS):
        lines = first + shares * (last - first)  # (point, line, coordinate)
        heights = surface(lines.reshape(-1, d)).reshape(_POINTS, -1)
        gradients = surface.gradients(lines.reshape(-1, d)).reshape(lines.shape)
        slopes = np.vecdot(gradients, lines[1] - lines[0])
        unexplained = np.abs(np.diff(heights, axis=0) - (slopes[1:] + slopes[:-1]) / 2)
        # A wall is no step, and far down a step is of no account.
        low = np.maximum(heights[1:], heights[:-1]) < heights.max(axis=0) - _DEPTH
        unexplained[~np.isfinite(unexplained) | low] = 0.0
        suspects = np.flatnonzero(unexplained.max(axis=0) > _STEP)
        if not suspects.size:
            return False
        worst = unexplained.argmax(axis=0)[suspects]
        first, last = lines[worst, suspects], lines[worst + 1, suspects]
    return True
