"""Looks for infinite mass in a posterior, by asking the density far beyond the draws.

Chains cannot show it: they mix well on a peak, and never meet the endless plain below it. All
happens on the unconstrained scale, where a pole at a bound is one more tail.
"""

import numpy as np

from mhlab.analysis.mixing import Flags
from mhlab.analysis.ridges import endless_ridge
from mhlab.arrays import Floats
from mhlab.model.support import Support
from mhlab.model.target import Target

# How far out a line is tried, as the log of a factor: on the distance in sds, or on the distance to
# a bound. The first rungs are close, so that a slow model is not sent where it may never return.
# They are then 3.5 apart up to 35, where a number rounds onto its bound. The last is at 1e60.
_RUNGS = np.array([*np.arange(1, 5) * 0.7, *np.arange(1, 11) * 3.5, 70, 105, 140])
_RESOLUTION = 1e-4  # A state that its parameters do not give back this well is lost in rounding.
_ROOM = 11.0  # Three rungs.
# A line ends where it has fallen this far. Guards such as log(p + 1e-300) level off lower still.
_DEPTH, _DEPTH_IF_COSTLY = 500.0, 30.0
# In the power of a tail, beyond the 1 / x that has infinite mass.
_NO_MARGIN, _THIN_MARGIN = 1e-4, 0.02
_MARGIN_AT_A_BOUND = 0.08  # With less, over 5% of a pole is within a rounding error of its bound.
_MATTERS = -10.0  # A tail with a thin margin holds most of the mass, unless it is lower than this.
# These keep the cost to a few hundredths of a run's.
_MAX_LINES, _MAX_NUMBERS, _MAX_AXES, _MAX_WALLS = 250, 500_000, 3, 4
_MAX_DIMENSION_FOR_AXES = 50
_SAMPLE = 256


def find_improper(target: Target, draws: Floats) -> str:
    """Why the posterior is improper, as a clause, or nothing. From (chain, draw, parameter)."""
    free = target.on_scale(unconstrained=True)
    support = free.support
    chosen = np.linspace(0, draws[..., 0].size - 1, _SAMPLE).astype(int)
    with np.errstate(all="ignore"):
        states = support.to_state(draws[np.divmod(chosen, draws.shape[1])])
        states = states[np.isfinite(states).all(axis=1)]
        if not len(states):
            return ""
        # Scaled first, since the draws of an improper posterior may be too large to square.
        offsets = states - states.mean(axis=0)
        spans = np.ptp(states, axis=0)
        sds = np.where(spans > 0, spans * (offsets / spans).std(axis=0), 1.0)
        axes = _principal_axes(offsets / sds) * sds
        typical = states[np.abs((states - np.median(states, axis=0)) / sds).sum(axis=1).argmin()]
        base = _clear_of_bounds(support, typical)
        way = _endless_line(free, base, sds, axes[:_MAX_AXES])
        if way is None and len(axes):
            way = endless_ridge(free, typical, sds, axes)
        if way is None:
            return ""
        way = way / np.abs(way / sds).max()
        near, far = support.to_points(base + np.outer([0, 3], way))
        moves = (far - near) / np.ptp(support.to_points(states), axis=0)
    moves = np.nan_to_num(moves)
    limits = np.where(moves > 0, support.upper, support.lower)
    main = np.flatnonzero(np.abs(moves) >= 0.2 * np.abs(moves).max())[:3]
    goals = " and ".join(f"{support.names[i]} goes to {limits[i]:g}" for i in main)
    return f"its density falls too slowly as {goals}"


def _blurred(support: Support, states: Floats, points: Floats) -> Flags:
    """Per coordinate: it is too near a bound for its parameter to be told from that."""
    exact = support.logarithmic.copy()
    for piece in support.layout.pieces:
        exact[piece.free] &= not piece.whole  # A whole number is rounded on purpose.
    return exact & ~(np.abs(support.to_state(points) - states) <= _RESOLUTION)


def _clear_of_bounds(support: Support, state: Floats) -> Floats:
    """Draws pile up at a pole, where they leave no room to see the density's trend."""
    ends = state + np.outer([-1, 1], _ROOM * support.logarithmic)
    below, above = _blurred(support, ends, support.to_points(ends))
    return state + 2 * _ROOM * np.select([below & ~above, above & ~below], [1, -1])


def _principal_axes(standardised: Floats) -> Floats:
    """As rows of one sd's length, longest first. None if there are too many, or some are nil."""
    count, size = standardised.shape
    if 1 < size <= min(_MAX_DIMENSION_FOR_AXES, count):
        _, lengths, axes = np.linalg.svd(np.nan_to_num(standardised), full_matrices=False)
        if lengths[-1] > 1e-14 * lengths[0] and np.ptp(standardised, axis=0).all():
            return np.asarray(axes * lengths[:, None] / np.sqrt(count))
    return np.empty((0, size))


def _endless_line(target: Target, base: Floats, sds: Floats, axes: Floats) -> Floats | None:
    """If the mass along one line through a typical draw is infinite, so is the whole."""
    logarithmic = target.support.logarithmic
    tried = np.lexsort((-sds, ~logarithmic))[: min(_MAX_LINES, _MAX_NUMBERS // len(base))]
    lines = np.zeros((len(tried), len(base)))
    lines[np.arange(len(tried)), tried] = np.where(logarithmic, 1.0, 2 * sds)[tried]
    lines = np.vstack([lines, 2 * axes * ~logarithmic] if (~logarithmic).sum() > 1 else [lines])
    lines = np.vstack([lines, -lines])
    logs = np.count_nonzero(lines[:, logarithmic], axis=1) > 0
    distances = np.where(logs[:, None], _RUNGS, np.exp(_RUNGS))
    top = target.probe(base[None])[0][0]
    depth = _DEPTH if target.code.compiled else _DEPTH_IF_COSTLY

    # The log of the mass per unit of `_RUNGS`, or NaN where it is not known.
    heights = np.full(distances.shape, np.nan)
    alive = np.arange(len(lines))
    for rungs in np.split(np.arange(len(_RUNGS)), [5] if target.code.compiled else len(_RUNGS)):
        states = base + distances[alive[:, None], rungs, None] * lines[alive, None]
        found = _log_targets(target, states) - top
        heights[alive[:, None], rungs] = found + np.where(logs[alive, None], 0.0, _RUNGS[rungs])
        alive = alive[np.fmin.reduce(heights[alive], axis=1, initial=0) > -depth]
        if not alive.size:
            break

    last = len(_RUNGS) - np.isfinite(heights[alive, ::-1]).argmax(axis=1)
    last = last[:, None] + np.arange(-3, 0)
    ends = heights[alive[:, None], last]
    before, margin = (-np.diff(ends) / np.diff(_RUNGS[last])).T
    # Rounding errors far out can look like anything but a steady power.
    steady = np.abs(margin - before) <= _THIN_MARGIN + 0.1 * np.abs(margin)
    dwindling = (margin < _THIN_MARGIN) & (margin < 0.9 * before)  # As that of 1 / (x log x).
    cut_short = (margin < _MARGIN_AT_A_BOUND) & (last[:, -1] < len(_RUNGS) - 1)
    thin = (margin < _NO_MARGIN) | ((dwindling | cut_short) & (ends[:, -1] > _MATTERS))
    if (endless := steady & thin & (last[:, 0] >= 4)).any():
        return np.asarray(lines[alive[endless.argmax()]])
    falls = (heights <= -depth).argmax(axis=1)
    walled = np.flatnonzero(heights[np.arange(len(lines)), falls] == -np.inf)
    for line in walled[np.argsort(-falls[walled], kind="stable")][:_MAX_WALLS]:
        if _ends_in_overflow(target, base, base + distances[line, falls[line]] * lines[line], top):
            return np.asarray(lines[line])
    return None


def _log_targets(target: Target, states: Floats) -> Floats:
    """Far out, a failure means zero. NaN where a state is too near a bound to be told from it."""
    rows = states.reshape(-1, states.shape[-1])
    values, points, _ = target.probe(rows)
    clear = ~_blurred(target.support, rows, points).any(axis=1)
    values = np.where(clear, np.where(values < np.inf, values, -np.inf), np.nan)
    return values.reshape(states.shape[:-1])


def _ends_in_overflow(target: Target, base: Floats, outside: Floats, top: float) -> bool:
    """Whether a high plain is cut short only by an overflow, as in log(1 + exp(710))."""

    def overflows(state: Floats) -> bool:
        point, plain = target.support.to_points(state[None]), target.code.plain
        plain.errors.clear()
        if not target.support.objection(point[0]):
            with np.errstate(over="raise"):
                plain(point)
        return bool(plain.errors) and isinstance(plain.errors.pop(), FloatingPointError)

    if not overflows(outside):
        return False
    inside = base
    for _ in range(50):
        middle = (inside + outside) / 2
        if -np.inf < (height := target.probe(middle[None])[0][0]) <= top + _MATTERS:
            return False
        inside, outside = (middle, outside) if np.isfinite(height) else (inside, middle)
    early, late = target.probe(np.array([(3 * base + inside) / 4, inside]))[0]
    return late > early - 0.5 and overflows(outside) and not overflows(inside)
