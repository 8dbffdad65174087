"""Tells whether the log target has steps in it, as at a change point. No gradient sees those."""

import numpy as np

from mhlab.arrays import Floats
from mhlab.model.surface import Surface
from mhlab.proposals.fitted import Fit

_LINES, _POINTS = 2, 17
_ZOOMS = 5  # Each takes a sixteenth of the line. A bend or a kink fades with it, and a step stays.
_STEP = 0.05  # In the log target. Paths would lose less than this to it.


def has_steps(surface: Surface, state: Floats, fit: Fit, rng: np.random.Generator) -> bool:
    """Along a few lines through `state`, of the size that `fit` suggests."""
    shares = np.linspace(0, 1, _POINTS)[:, None]
    for reach in 2 * rng.standard_normal((_LINES, state.size)) @ fit.factor.T:
        first, last = state - reach, state + reach
        for _ in range(_ZOOMS):
            line = first + shares * (last - first)
            heights, slopes = surface(line), surface.gradients(line) @ (line[1] - line[0])
            unexplained = np.abs(np.diff(heights) - (slopes[1:] + slopes[:-1]) / 2)
            # A wall is no step, and far down a step is of no account.
            unexplained[~np.isfinite(unexplained) | (heights[1:] < heights.max() - 10)] = 0.0
            worst = unexplained.argmax()
            if unexplained[worst] < _STEP:
                break
            first, last = line[worst], line[worst + 1]
        else:
            return True
    return False
