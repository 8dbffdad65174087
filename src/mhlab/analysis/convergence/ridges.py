"""Follows a posterior's ridges and funnels outwards, and weighs them by Laplace's method.

Collinear coefficients, or a hierarchy whose spread may vanish, can hold infinite mass although
every line along a coordinate holds little.
"""

from itertools import compress
from typing import NamedTuple

import numpy as np

from mhlab.analysis.convergence.mixing import Flags
from mhlab.arrays import Floats
from mhlab.model.surface import Surface

_FIRST_STEP = 12  # In sds: enough to be done with a normal posterior at once.
# Steps grow fourfold, but by no more than 3.5 on a log scale. A ridge is left where floats cannot
# resolve its width, at 1e30 sds, or past 13 on a log scale, where a model's rounding errors show.
_STEPS, _GROWTH, _LOG_STEP, _LOG_REACH = 50, 4.0, 3.5, 13.0
_DEPTH, _RESOLUTION = 30.0, 1e-12
_DEPTH_IF_STRAIGHT = 45.0  # A straight step misses the ridge's top a little.
_LEVEL = 0.02  # A fall per step that Laplace's method cannot tell from none.
_STEADY = 0.3  # The share by which two falls may differ, and be one trend.
_GENTLE, _EASING = 0.5, 0.8  # A smaller fall, or ratio to the one before, may yet level off.
# Newton's method goes on until it promises less than `_LEVEL`: a place short of the top would make
# the next step's fall seem gentler than it is.
_NEWTON_STEPS = 8
_NEAR_THE_TOP = 1.0  # If it ends promising more, the next step's rise may be that of the climb.
_FLAT = 1e-6  # A curvature that may be rounding.
_MAX_AXES, _MAX_SCALES = 2, 2
_MAX_EVALUATIONS = 1_500  # In the first step, which is a few hundredths of a default run's.


class _Newton(NamedTuple):
    """A Newton step across each ridge."""

    began_at: Floats  # The log target.
    promised: Floats  # Its rise, if the ridge is normal in section.
    places: Floats
    across: Floats  # Rescaled to an sd each.
    log_growth: Floats  # Of their volume.


class _Ridges(NamedTuple):
    """A row for each that is being followed."""

    places: Floats
    steps: Floats  # The next one along it.
    across: Floats  # The other directions, an sd each.
    log_widths: Floats  # Of the next step's volume.
    log_masses: Floats  # A column for each step so far.
    promised: Floats  # The same for the rise that Newton's method still promised.


def endless_ridge(surface: Surface, base: Floats, sds: Floats, axes: Floats) -> Floats | None:
    """The way of one that holds infinite mass. `axes` are the draws' principal ones, as rows."""
    logarithmic, top = surface.target.support.logarithmic, surface.at_one(base)
    frames = _frames(surface, base, top, sds, axes)
    if top == -np.inf or not len(frames):
        return None
    places, zeros = np.tile(base, (len(frames), 1)), np.zeros((len(frames), 1))
    ridges = _Ridges(places, _FIRST_STEP * frames[:, 0], frames[:, 1:], zeros[:, 0], zeros, zeros)
    reach = np.maximum(_LOG_REACH, 2 * sds)  # Among the draws, a rise is only the way to the peak.
    for taken in range(1, _STEPS + 1):
        ridges = _step(surface, ridges, top, _NEWTON_STEPS if taken > 1 else 1)
        last, blurred = ridges.log_masses[:, -1], _blurred(ridges)
        # The chains themselves may have gone that far. It is enough that the mass still grows.
        endless, go_on = blurred & (last > 0), ~blurred & (last + ridges.promised[:, -1] > -_DEPTH)
        if taken > 2:
            before, fall = -np.diff(ridges.log_masses[:, -3:]).T
            beyond = (np.abs(ridges.places - base) - reach)[:, logarithmic].max(axis=1, initial=-1)
            far = blurred | (beyond > 0) | (taken == _STEPS)
            steady = np.abs(fall - before) <= _STEADY * (1 + np.abs(fall))  # Rounding is not.
            steady &= (ridges.promised[:, -3:-1] < _NEAR_THE_TOP).all(axis=1)
            endless |= far & steady & (fall < _LEVEL) & (last > -_DEPTH)
            go_on &= beyond < _LOG_STEP  # One more step, in case it is not yet steady.
            go_on &= (fall < _GENTLE) | (fall < _EASING * before)
        if endless.any():
            return np.asarray(ridges.steps[endless.argmax()])
        if not go_on.any():
            break
        ridges = _Ridges(*(array[go_on] for array in ridges))
    return None


def _frames(surface: Surface, base: Floats, top: float, sds: Floats, axes: Floats) -> Floats:
    """Each is a way out, and then the ways across it. A funnel is far from straight, so a log
    scale is always followed, but an axis only if a straight step along it stays high."""
    logarithmic, size, moving = surface.target.support.logarithmic, len(axes), axes.any(axis=0)
    coordinates, is_scale = np.diag(sds)[moving], logarithmic[moving]
    scales = np.flatnonzero(is_scale)[np.argsort(-sds[moving][is_scale])][:_MAX_SCALES]
    frames = [sign * np.roll(coordinates, -i, axis=0) for i in scales for sign in (1, -1)]
    straight = [sign * np.roll(axes, -i, axis=0) for sign in (1, -1) for i in range(_MAX_AXES)]
    steps = _FIRST_STEP * np.array(straight)[:, 0]
    heights = surface(base + steps / _shrink(steps, logarithmic)[:, None])
    frames = [*compress(straight, heights > top - _DEPTH_IF_STRAIGHT), *frames]
    return np.array(frames[: 2 * _MAX_EVALUATIONS // (size * (size + 1))])


def _step(surface: Surface, ridges: _Ridges, top: float, newtons: int) -> _Ridges:
    """Along each ridge, and back to its top."""
    shrink = _shrink(ridges.steps, surface.target.support.logarithmic)
    places, across = ridges.places + ridges.steps / shrink[:, None], ridges.across
    log_widths = ridges.log_widths - np.log(shrink)
    for _ in range(newtons):
        newton = _newton(surface, places, across)
        places, across, log_widths = newton.places, newton.across, log_widths + newton.log_growth
        if (newton.promised < _LEVEL).all() and (abs(newton.log_growth) < _LEVEL).all():
            break
    log_masses = np.column_stack([ridges.log_masses, newton.began_at - top + log_widths])
    steps = _GROWTH * (places - ridges.places)
    promised = np.column_stack([ridges.promised, newton.promised])
    return _Ridges(places, steps, across, log_widths + np.log(_GROWTH), log_masses, promised)


def _blurred(ridges: _Ridges) -> Flags:
    """So far out that floats cannot resolve its width, and not just as the chains barely moved."""
    unresolved = np.abs(ridges.across) <= _RESOLUTION * np.abs(ridges.places[:, None])
    far_out = (np.abs(ridges.steps) > np.abs(ridges.places)).any(axis=1)
    return np.asarray(np.any(unresolved.all(axis=2), axis=1) & far_out)


def _shrink(steps: Floats, logarithmic: Flags) -> Floats:
    return np.asarray((np.abs(steps) * logarithmic).max(axis=1, initial=_LOG_STEP) / _LOG_STEP)


def _newton(surface: Surface, places: Floats, across: Floats) -> _Newton:
    count, ways, size = across.shape
    first, second = np.triu_indices(ways, 1)
    offsets = [0 * across[:, :1], across, -across, across[:, first] + across[:, second]]
    states = places[:, None] + np.concatenate(offsets, axis=1)
    values = surface(states.reshape(-1, size)).reshape(count, -1)
    here, known = values[:, 0], np.isfinite(values.sum(axis=1, keepdims=True))
    rises = np.where(known, values - here[:, None], 0.0)
    _, ahead, behind, diagonal = np.split(rises, [1, 1 + ways, 1 + 2 * ways], axis=1)
    curvature = -(ahead + behind)[..., None] * np.eye(ways)
    curvature[:, second, first] = ahead[:, first] + ahead[:, second] - diagonal
    bends, turns = np.linalg.eigh(np.clip(curvature, -1e100, 1e100))
    gradients = np.einsum("ij,ijk->ik", ahead - behind, turns) / 2
    shifts = np.where(bends > _FLAT, gradients / bends, 0.0)
    # Beside zero density the width is unknown, so it is taken to be much less.
    widths = np.where(known, np.where(bends > -_FLAT, np.maximum(bends, 1e-3) ** -0.5, 1), 0.1)
    across = turns.transpose(0, 2, 1) @ across
    tops = places + np.einsum("ij,ijk->ik", shifts, across)
    return _Newton(
        here,
        (gradients * shifts).sum(axis=1) / 2,
        tops,
        across * widths[..., None],
        np.log(widths).sum(axis=1),
    )
