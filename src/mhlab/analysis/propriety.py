"""Looks for infinite mass in a posterior, by asking the density far beyond the draws.

If the density has no finite integral along a line through a typical draw, it has none at all.
Chains cannot show that: they mix well on a peak, and never meet the endless plain below it.
"""

import numpy as np

from mhlab.analysis.mixing import Flags
from mhlab.arrays import Floats
from mhlab.model.target import Target

# How far out each line is tried, as the log of a factor: on the distance in sds, or on the distance
# to a bound. The first rungs are close, so that a slow model is not sent where it may never return.
# None is over 3.5 apart up to 35, where a number rounds onto its bound. The last is at 1e60.
_RUNGS = np.array([*np.arange(1, 5) * 0.7, *np.arange(1, 11) * 3.5, 70, 105, 140])
_RESOLUTION = 1e-4  # A state that its parameters do not give back this well is lost in rounding.
# A line ends where it has fallen this far. Guards such as log(p + 1e-300) level off lower still.
_DEPTH, _DEPTH_IF_SLOW = 500.0, 30.0
# In the power of a tail, beyond the 1 / x that has infinite mass.
_NO_MARGIN, _THIN_MARGIN = 1e-4, 0.02
_MATTERS = -10.0  # A tail with a thin margin holds most of the mass, unless it is lower than this.
_MAX_COORDINATES = 250
_SAMPLE = 256


def find_improper(target: Target, draws: Floats) -> str:
    """Why the posterior is improper, as a clause, or nothing. From (chain, draw, parameter)."""
    free = target.on_scale(unconstrained=True)
    support = free.support
    points = draws[:, :: 1 + draws[..., 0].size // _SAMPLE].reshape(-1, draws.shape[2])
    with np.errstate(all="ignore"):
        states = np.array([support.to_state(point) for point in points])
        states = states[np.isfinite(states).all(axis=1)]
        if not len(states):
            return ""
        base, logarithmic = states[-1], support.logarithmic
        sds = np.where(np.ptp(states, axis=0) > 0, states.std(axis=0), 1.0)
        tried = np.lexsort((-sds, ~logarithmic))[:_MAX_COORDINATES]
        lines = np.zeros((len(tried), len(base)))
        lines[np.arange(len(tried)), tried] = np.where(logarithmic, 1.0, 2 * sds)[tried]
        lines, logs = np.vstack([lines, -lines]), np.tile(logarithmic[tried], 2)
        endless = _endless(free, base, lines, logs)
        if not endless.any():
            return ""
        _, (near, far), _ = free.probe(base + np.outer([0, 7], lines[endless.argmax()]))
    index = np.abs(far - near).argmax()
    limit = support.upper[index] if far[index] > near[index] else support.lower[index]
    return f"its density falls too slowly as {support.names[index]} goes to {limit:g}"


def _endless(target: Target, base: Floats, lines: Floats, logarithmic: Flags) -> Flags:
    """Per line from `base`: whether the mass along it is infinite."""
    fast = target.code.compiled
    top = target.probe(base[None])[0][0]
    # The log of the mass per unit of `_RUNGS`, or NaN where it is not known.
    heights = np.full((len(lines), len(_RUNGS)), np.nan)
    alive = np.arange(len(lines))
    for rungs in np.split(np.arange(len(_RUNGS)), [1, 5] if fast else len(_RUNGS)):
        logs = logarithmic[alive, None]
        distances = np.where(logs, _RUNGS[rungs], np.exp(_RUNGS[rungs]))
        states = (base + distances[..., None] * lines[alive, None]).reshape(-1, len(base))
        values, points, _ = target.probe(states)
        back = np.array([target.support.to_state(point) for point in points])
        blurred = (np.abs(back - states) > _RESOLUTION * (1 + np.abs(states) / 30)).any(axis=1)
        found = np.where(values < np.inf, values - top, -np.inf)
        found = np.where(blurred & (found > -np.inf), np.nan, found).reshape(len(alive), -1)
        heights[alive[:, None], rungs] = found + np.where(logs, 0.0, _RUNGS[rungs])
        alive = alive[(heights[alive, rungs[-1]] > -(_DEPTH if fast else _DEPTH_IF_SLOW))]
        if not alive.size:
            break
    known = np.logical_and.accumulate(~np.isnan(heights), axis=1)
    fallen = (known & (heights <= -(_DEPTH if fast else _DEPTH_IF_SLOW))).any(axis=1)
    last = known.sum(axis=1)[:, None] + np.arange(-3, 0)
    ends = np.take_along_axis(heights, last, axis=1)
    before, margin = (-np.diff(ends) / np.diff(_RUNGS[last])).T
    # Rounding errors far out can look like anything but a steady power.
    steady = np.abs(margin - before) <= _THIN_MARGIN + 0.1 * np.abs(margin)
    thin = margin < np.where(ends[:, -1] > _MATTERS, _THIN_MARGIN, _NO_MARGIN)
    return ~fallen & (_RUNGS[last[:, 0]] > 3) & (last[:, 0] >= 0) & steady & thin
