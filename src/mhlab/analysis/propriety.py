"""Looks for infinite mass in a posterior, by asking the density far beyond the draws.

Chains cannot show it: they mix well on a peak, and never meet the endless plain below it. All
happens on the unconstrained scale, where a pole at a bound is one more tail.
"""

import numpy as np

from mhlab.analysis.mixing import Flags
from mhlab.arrays import Floats
from mhlab.model.target import Target

# How far out a line is tried, as the log of a factor: on the distance in sds, or on the distance to
# a bound. The first rungs are close, so that a slow model is not sent where it may never return.
# They are then 3.5 apart up to 35, where a number rounds onto its bound. The last is at 1e60.
_RUNGS = np.array([*np.arange(1, 5) * 0.7, *np.arange(1, 11) * 3.5, 70, 105, 140])
_RESOLUTION = 1e-4  # A state that its parameters do not give back this well is lost in rounding.
# A line ends where it has fallen this far. Guards such as log(p + 1e-300) level off lower still.
_DEPTH, _DEPTH_IF_COSTLY = 500.0, 30.0
# In the power of a tail, beyond the 1 / x that has infinite mass.
_NO_MARGIN, _THIN_MARGIN = 1e-4, 0.02
_MATTERS = -10.0  # A tail with a thin margin holds most of the mass, unless it is lower than this.
# A ridge is followed in steps that grow fourfold, but by no more than 3.5 on a log scale. It is
# left at 7e7 sds, or at 20 on a log scale, where a model's own rounding errors begin to show.
_RIDGE_STEPS, _GROWTH, _LOG_STEP, _LOG_REACH = 12, 4.0, 3.5, 20.0
_FIRST_STEP = 12  # In sds: enough to be done with a normal posterior at once.
# These keep the cost to a few hundredths of a run's.
_MAX_LINES, _MAX_NUMBERS, _MAX_RIDGES, _MAX_RIDGE_DIMENSION, _MAX_WALLS = 250, 500_000, 3, 50, 4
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
        spans = np.abs(offsets).max(axis=0)
        sds = np.where(spans > 0, spans * (offsets / spans).std(axis=0), 1.0)
        axes = _principal_axes(offsets / sds) * sds
        way = _endless_line(free, states[-1], sds, axes[:_MAX_RIDGES])
        if way is None and len(axes):
            way = _endless_ridge(free, states[-1], axes)
        if way is None:
            return ""
        way = way / np.abs(way / sds).max()
        near, far = support.to_points(states[-1] + np.outer([0, 3], way))
        moves = (far - near) / np.ptp(support.to_points(states), axis=0)
    moves = np.nan_to_num(moves)
    limits = np.where(moves > 0, support.upper, support.lower)
    main = np.flatnonzero(np.abs(moves) >= 0.2 * np.abs(moves).max())[:3]
    goals = " and ".join(f"{support.names[i]} goes to {limits[i]:g}" for i in main)
    return f"its density falls too slowly as {goals}"


def _principal_axes(standardised: Floats) -> Floats:
    """As rows of one sd's length, longest first. None if there are too many, or just one."""
    if not 1 < standardised.shape[1] <= min(_MAX_RIDGE_DIMENSION, len(standardised)):
        return np.empty((0, standardised.shape[1]))
    _, lengths, axes = np.linalg.svd(np.nan_to_num(standardised), full_matrices=False)
    return np.asarray(axes * lengths[:, None] / np.sqrt(len(standardised)))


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
    endless = _too_slow(ends, np.diff(_RUNGS[last]), _NO_MARGIN) & (last[:, 0] >= 4)
    if endless.any():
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
    errors = np.abs(target.support.to_state(points) - rows)[:, target.support.logarithmic]
    clear = (errors <= _RESOLUTION).all(axis=1)
    values = np.where(clear, np.where(values < np.inf, values, -np.inf), np.nan)
    return values.reshape(states.shape[:-1])


def _too_slow(ends: Floats, gaps: Floats | float, no_margin: float) -> Flags:
    """From the last three heights of each row."""
    before, margin = (-np.diff(ends) / gaps).T
    # Rounding errors far out can look like anything but a steady power.
    steady = np.abs(margin - before) <= _THIN_MARGIN + 0.1 * np.abs(margin)
    return steady & (margin < np.where(ends[:, -1] > _MATTERS, _THIN_MARGIN, no_margin))


def _ends_in_overflow(target: Target, inside: Floats, outside: Floats, top: float) -> bool:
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
    for _ in range(50):
        middle = (inside + outside) / 2
        if -np.inf < (height := target.probe(middle[None])[0][0]) <= top + _MATTERS:
            return False
        inside, outside = (middle, outside) if np.isfinite(height) else (inside, middle)
    return overflows(outside) and not overflows(inside)


def _endless_ridge(target: Target, base: Floats, axes: Floats) -> Floats | None:
    """Follows the longest axes outwards, and weighs each cross-section by Laplace's method."""
    logarithmic, count = target.support.logarithmic, min(_MAX_RIDGES, len(axes))
    across = np.array([np.delete(axes, axis, axis=0) for axis in range(count)] * 2)
    steps = _FIRST_STEP * np.vstack([axes[:count], -axes[:count]])
    places, log_widths = np.tile(base, (len(steps), 1)), np.zeros(len(steps))
    top, heights = target.probe(base[None])[0][0], np.zeros((len(steps), 1))
    for taken in range(1, _RIDGE_STEPS + 1):
        shrink = np.maximum(np.abs(steps[:, logarithmic]).max(axis=1, initial=0) / _LOG_STEP, 1)
        crests = places + steps / shrink[:, None]
        log_widths -= np.log(shrink)
        for _ in range(2):
            crests, values, scales = _recentre(target, crests, across)
            across = across * scales[..., None]
            log_widths += np.log(scales).sum(axis=1)
        heights = np.column_stack([heights, values - top + log_widths])
        places, steps = crests, _GROWTH * (crests - places)
        log_widths += np.log(_GROWTH)
        far = np.abs(places - base)[:, logarithmic].max(axis=1, initial=0) > _LOG_REACH
        far |= taken == _RIDGE_STEPS
        go_on = ~far & (heights[:, -1] > -_DEPTH_IF_COSTLY)
        if taken > 2:
            endless = far & _too_slow(heights[:, -3:], np.log(_GROWTH), _THIN_MARGIN / 2)
            if endless.any():
                return np.asarray(steps[endless.argmax()])
            before, fall = -np.diff(heights[:, -3:]).T
            go_on &= (fall < 0.5) | (fall < 0.8 * before)  # The rest show no sign of levelling off.
        if not go_on.any():
            break
        places, steps, across, heights, log_widths = (
            array[go_on] for array in (places, steps, across, heights, log_widths)
        )
    return None


def _recentre(target: Target, places: Floats, across: Floats) -> tuple[Floats, Floats, Floats]:
    """A Newton step along each way across. Also the log target before it, and those ways' sds."""
    ways = across.shape[1]
    states = places[:, None] + np.concatenate([across, -across, 0 * across[:, :1]], axis=1)
    values = target.probe(states.reshape(-1, places.shape[1]))[0].reshape(len(places), -1)
    ahead, behind, here = values[:, :ways], values[:, ways:-1], values[:, -1]
    curvature = 2 * here[:, None] - ahead - behind
    curved = (curvature > 1e-3) & (curvature < np.inf)
    shifts = np.where(curved, np.clip((ahead - behind) / (2 * curvature), -30, 30), 0.0)
    # A wall nearby leaves the width unknown, so it is taken to be much less.
    scales = np.where(
        curved, np.minimum(curvature**-0.5, 2), np.where(np.isfinite(curvature), 1, 0.1)
    )
    return places + np.einsum("ij,ijk->ik", shifts, across), here, scales
