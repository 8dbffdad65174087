"""Looks for infinite mass in a posterior, by asking the density far beyond the draws.

Chains cannot show it: they mix well on a peak, and never meet the flat tail below it. All
happens on the unconstrained scale, where a pole at a bound is one more tail.
"""

import numpy as np

from mhlab.analysis.convergence.mixing import Flags
from mhlab.analysis.convergence.ridges import endless_ridge
from mhlab.arrays import Floats
from mhlab.model.support import Support
from mhlab.model.surface import Surface
from mhlab.model.target import Target

# How far out a line is tried, as the log of a factor: on the distance in sds, or on the distance to
# a bound. The first rungs are close, so that a slow model is not sent where it may never return.
# They are then 3.5 apart up to 35, where a number rounds onto its bound. The last is at 1e60.
_CLOSE_RUNGS = 4
_RUNGS = np.array([*np.arange(1, _CLOSE_RUNGS + 1) * 0.7, *np.arange(1, 11) * 3.5, 70, 105, 140])
# The rungs that are tried together, by whether the model is compiled.
_ROUNDS = {True: [slice(5), slice(5, None)], False: [slice(i, i + 1) for i in range(len(_RUNGS))]}
_RESOLUTION = 1e-4  # A state that its parameters do not give back this well is lost in rounding.
_ROOM = 15.0  # Three rungs, and one to spare.
# A line ends where it has fallen this far. Guards such as log(p + 1e-300) level off lower still.
_DEPTH, _DEPTH_IF_COSTLY = 500.0, 30.0
# In the power of a tail, beyond the 1 / x that has infinite mass.
_NO_MARGIN, _THIN_MARGIN = 1e-4, 0.02
_MARGIN_AT_A_BOUND = 0.08  # With less, over 5% of a pole is within a rounding error of its bound.
_MATTERS = -10.0  # A tail with a thin margin holds most of the mass, unless it is lower than this.
# These keep the cost to a few hundredths of a run's.
_MAX_LINES, _MAX_NUMBERS, _MAX_AXES, _MAX_BOUNDARIES = 250, 500_000, 3, 4
_MAX_DIMENSION_FOR_AXES = 50
_SAMPLE = 256  # Draws, which give an sd within a tenth.


def surface_of(target: Target, unconstrained: bool = True) -> Surface:
    """Far out a failure means zero, so Python is not asked again. An ODE's solver might not end."""
    if target.support.unconstrained != unconstrained:
        target = target.on_scale(unconstrained)
    return Surface(target, target.evaluator(1), np.zeros(1))


def find_improper(target: Target, draws: Floats) -> str:
    """Why the posterior is improper, as a clause, or nothing. From (chain, draw, parameter)."""
    surface = surface_of(target)
    support = surface.target.support
    chosen = np.arange(_SAMPLE) * draws[..., 0].size // _SAMPLE
    with np.errstate(all="ignore"):
        states = support.to_state(draws[np.divmod(chosen, draws.shape[1])])
        if not np.isfinite(states).all():  # On the natural scale, a chain may touch a bound.
            states = states[np.isfinite(states).all(axis=1)]
        if not len(states):
            return ""
        low, middle, high = np.sort(states, axis=0)[np.array([1, 3, 5]) * len(states) // 6]
        sds = np.where(high > low, (high - low) / 2, 1.0)  # Robust, as the draws may be wild.
        typical = states[np.abs((states - middle) / sds).sum(axis=1).argmin()]
        # An integer between two bounds has no tail, and its steps would mislead Laplace's method.
        axes = _principal_axes(states, ~(support.rounded & support.two_sided))
        base = _clear_of_bounds(support, typical) if support.logarithmic.any() else typical
        way = _endless_line(surface, base, sds, axes[:_MAX_AXES])
        if way is None and len(axes):
            way = endless_ridge(surface, typical, sds, axes)
        return (
            "" if way is None else _describe(support, base, way / np.abs(way / sds).max(), states)
        )


def _describe(support: Support, base: Floats, way: Floats, states: Floats) -> str:
    """Names up to three parameters that change most along the way."""
    near, far = support.to_points(base + np.outer([0, 3], way))
    moves = (far - near) / np.ptp(support.to_points(states), axis=0)
    moves = np.nan_to_num(moves)
    limits = np.where(moves > 0, support.upper, support.lower)
    main = np.flatnonzero(np.abs(moves) >= 0.2 * np.abs(moves).max())[:3]
    goals = " and ".join(f"{support.names[i]} goes to {limits[i]:g}" for i in main)
    return f"its density falls too slowly as {goals}"


def _blurred(support: Support, states: Floats) -> Flags:
    """Per coordinate: it is too near a bound for its parameter to be told from that."""
    exact = support.logarithmic & ~support.rounded  # A whole number is rounded on purpose.
    return exact & ~(np.abs(support.to_state(support.to_points(states)) - states) <= _RESOLUTION)


def _clear_of_bounds(support: Support, state: Floats) -> Floats:
    """Draws pile up at a pole, where they leave no room to see the density's trend."""
    ends = state + np.outer([-1, 1], _ROOM * support.logarithmic)
    below, above = _blurred(support, ends)
    return state + 1.6 * _ROOM * np.select([below & ~above, above & ~below], [1, -1])


def _principal_axes(whole_states: Floats, moving: Flags) -> Floats:
    """Of the correlations, as rows of one sd, longest first. None if many, or if some are nil."""
    states = whole_states[:, moving]
    count, size = states.shape
    if 1 < size <= min(_MAX_DIMENSION_FOR_AXES, count) and np.ptp(states, axis=0).all():
        offsets = states - states.mean(axis=0)
        scales = np.abs(offsets).mean(axis=0)  # Their squares might overflow.
        _, lengths, axes = np.linalg.svd(np.nan_to_num(offsets / scales), full_matrices=False)
        if lengths[-1] > 1e-14 * lengths[0]:
            whole_axes = np.zeros((size, moving.size))
            whole_axes[:, moving] = axes * scales * lengths[:, None] / np.sqrt(count)
            return whole_axes
    return np.empty((0, moving.size))


def _endless_line(surface: Surface, base: Floats, sds: Floats, axes: Floats) -> Floats | None:
    """If the mass along one line through a typical draw is infinite, so is the whole."""
    logarithmic, compiled = surface.target.support.logarithmic, surface.target.code.compiled
    tried = np.lexsort((-sds, ~logarithmic))[: min(_MAX_LINES, _MAX_NUMBERS // len(base))]
    lines = np.zeros((len(tried), len(base)))
    lines[np.arange(len(tried)), tried] = np.where(logarithmic, 1.0, 2 * sds)[tried]
    if (~logarithmic).sum() > 1:
        lines = np.concatenate([lines, 2 * axes * ~logarithmic])
    lines = np.concatenate([lines, -lines])
    logs = (lines @ logarithmic != 0)[:, None]
    distances = np.where(logs, _RUNGS, np.exp(_RUNGS))
    depth = _DEPTH if compiled else _DEPTH_IF_COSTLY
    top = surface.at_one(base)

    # The log of the mass per unit of `_RUNGS`, or NaN where it is not known.
    heights = np.full(distances.shape, np.nan)
    alive = np.arange(len(lines))
    for rungs in _ROUNDS[compiled]:
        states = base + distances[alive, rungs, None] * lines[alive, None]
        heights[alive, rungs] = _log_targets(surface, states) - top + ~logs[alive] * _RUNGS[rungs]
        alive = alive[np.fmin.reduce(heights[alive], axis=1, initial=0) > -depth]
        if not alive.size:
            break
    endless = alive[_too_slow(heights[alive])] if alive.size else alive
    if endless.size:
        return np.asarray(lines[endless[0]])
    falls = (heights <= -depth).argmax(axis=1)
    bounded = np.flatnonzero(heights[np.arange(len(lines)), falls] == -np.inf)
    for line in sorted(bounded, key=lambda line: -falls[line])[:_MAX_BOUNDARIES]:
        if _ends_in_overflow(surface, base, base + distances[line, falls[line]] * lines[line], top):
            return np.asarray(lines[line])
    return None


def _too_slow(heights: Floats) -> Flags:
    """Per row, whether its last three known heights fall too slowly."""
    known = np.logical_and.accumulate(np.isfinite(heights), axis=1).sum(axis=1)
    last = known[:, None] + np.arange(-3, 0)
    ends = np.take_along_axis(heights, last, axis=1)
    before, margin = (-np.diff(ends) / np.diff(_RUNGS[last])).T
    # Rounding errors far out can look like anything but a steady power.
    steady = np.abs(margin - before) <= _THIN_MARGIN + 0.1 * np.abs(margin)
    dwindling = (margin < _THIN_MARGIN) & (margin < 0.9 * before)  # As that of 1 / (x log x).
    cut_short = (margin < _MARGIN_AT_A_BOUND) & (last[:, -1] < len(_RUNGS) - 1)
    thin = (margin < _NO_MARGIN) | ((dwindling | cut_short) & (ends[:, -1] > _MATTERS))
    return steady & thin & (last[:, 0] >= _CLOSE_RUNGS)


def _log_targets(surface: Surface, states: Floats) -> Floats:
    """NaN where floats cannot hold a state, or tell it from a bound."""
    rows, support = states.reshape(-1, states.shape[-1]), surface.target.support
    values = surface(rows)
    values[~np.isfinite(rows).all(axis=1)] = np.nan
    if support.logarithmic.any():
        values[_blurred(support, rows).any(axis=1)] = np.nan
    return values.reshape(states.shape[:-1])


def _ends_in_overflow(surface: Surface, base: Floats, outside: Floats, top: float) -> bool:
    """Whether a high, flat tail is cut short only by an overflow, as in log(1 + exp(710))."""
    target = surface.target

    def overflows(state: Floats) -> bool:
        point, plain = target.support.to_points(state[None]), target.code.plain
        plain.errors.clear()
        if not target.support.objection(point[0]):
            with np.errstate(over="raise"):
                plain(point)
        return bool(plain.errors) and isinstance(plain.errors.pop(), FloatingPointError)

    if target.code.fast.approximate or not overflows(outside):
        return False
    inside = base
    for _ in range(50):
        middle = (inside + outside) / 2
        height = surface.at_one(middle)
        if -np.inf < height <= top + _MATTERS:
            return False
        inside, outside = (middle, outside) if np.isfinite(height) else (inside, middle)
    early, late = surface(np.array([(3 * base + inside) / 4, inside]))
    return late > early - 0.5 and overflows(outside) and not overflows(inside)
