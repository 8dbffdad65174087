"""Follows a posterior's ridges and funnels outwards, and weighs them by Laplace's method.

Collinear coefficients, or a hierarchy whose spread may vanish, can hold infinite mass although
every line along a coordinate holds little.
"""

from typing import NamedTuple

import numpy as np

from mhlab.analysis.mixing import Flags
from mhlab.arrays import Floats
from mhlab.model.target import Target

_FIRST_STEP = 12  # In sds: enough to be done with a normal posterior at once.
# Steps grow fourfold, but by no more than 3.5 on a log scale. A ridge is left where floats cannot
# resolve its width, at 1e30 sds, or past 13 on a log scale, where a model's rounding errors show.
_STEPS, _GROWTH, _LOG_STEP, _LOG_REACH = 50, 4.0, 3.5, 13.0
_DEPTH, _RESOLUTION = 30.0, 1e-12
_DEPTH_IF_STRAIGHT = 45.0  # A straight step misses the crest a little.
_LEVEL = 0.02  # A fall per step that Laplace's method cannot tell from none.
_FLAT = 1e-6  # A curvature that may be rounding.
_MAX_AXES, _MAX_SCALES = 2, 2
_MAX_EVALUATIONS = 1_500  # In the first step, which is a few hundredths of a default run's.


class _Climb(NamedTuple):
    """A Newton step across each ridge."""

    began_at: Floats  # The log target.
    promised: Floats  # Its rise, if the ridge is normal in section. No verdict rests on this.
    crests: Floats
    across: Floats  # Rescaled to an sd each.
    log_growth: Floats  # Of their volume.


def endless_ridge(target: Target, base: Floats, sds: Floats, axes: Floats) -> Floats | None:
    """The way of one that holds infinite mass. `axes` are the draws' principal ones, as rows."""
    logarithmic, size = target.support.logarithmic, len(base)
    scales = np.flatnonzero(logarithmic)[np.argsort(-sds[logarithmic])][:_MAX_SCALES]
    ways = np.concatenate([axes[:_MAX_AXES], -axes[:_MAX_AXES]])
    ends = base + _FIRST_STEP * ways / _shrink(_FIRST_STEP * ways, logarithmic)[:, None]
    top, *at_ends = target.probe(np.vstack([base, ends]))[0]
    # Each frame is a way out, and then the ways across it. A funnel is far from straight.
    frames = [sign * np.roll(np.diag(sds), -i, axis=0) for i in scales for sign in (1, -1)]
    for index in np.flatnonzero(np.array(at_ends) > top - _DEPTH_IF_STRAIGHT)[::-1]:
        side, axis = divmod(index, _MAX_AXES)
        frames.insert(0, (-1) ** side * np.roll(axes, -axis, axis=0))
    if not (frames := frames[: 2 * _MAX_EVALUATIONS // (size * (size + 1))]):
        return None
    steps, across = _FIRST_STEP * np.array(frames)[:, 0], np.array(frames)[:, 1:]
    places, log_widths = np.tile(base, (len(steps), 1)), np.zeros(len(steps))
    heights = np.zeros((len(steps), 1))  # The log of each step's mass.
    for taken in range(1, _STEPS + 1):
        shrink = _shrink(steps, logarithmic)
        crests = places + steps / shrink[:, None]
        log_widths -= np.log(shrink)
        for _ in range(min(taken, 3)):
            climb = _climb(target, crests, across)
            crests, across, log_widths = climb.crests, climb.across, log_widths + climb.log_growth
        heights = np.column_stack([heights, climb.began_at - top + log_widths])
        places, steps = crests, _GROWTH * (crests - places)
        log_widths += np.log(_GROWTH)
        go_on = heights[:, -1] + climb.promised > -_DEPTH
        unresolved = np.abs(across) <= _RESOLUTION * np.abs(places[:, None])
        blurred = np.asarray(unresolved.all(axis=2)).any(axis=1)
        blurred &= (np.abs(steps) > np.abs(places)).any(axis=1)  # Or the chains barely moved.
        # The chains themselves may have gone that far. It is enough that the mass still grows.
        endless = blurred & (heights[:, -1] > 0)
        go_on &= ~blurred
        if taken > 2:
            before, fall = -np.diff(heights[:, -3:]).T
            reach = np.abs(places - base)[:, logarithmic].max(axis=1, initial=0)
            far = blurred | (reach > _LOG_REACH) | (taken == _STEPS)
            go_on &= reach < _LOG_REACH + _LOG_STEP  # One more step, in case it is not yet steady.
            steady = np.abs(fall - before) <= 0.3 * (1 + np.abs(fall))  # Rounding is not.
            endless |= far & steady & (fall < _LEVEL) & (heights[:, -1] > -_DEPTH)
            go_on &= (fall < 0.5) | (fall < 0.8 * before)  # It may yet level off.
        if endless.any():
            return np.asarray(steps[endless.argmax()])
        if not go_on.any():
            break
        places, steps, across, heights, log_widths = (
            array[go_on] for array in (places, steps, across, heights, log_widths)
        )
    return None


def _shrink(steps: Floats, logarithmic: Flags) -> Floats:
    return np.asarray((np.abs(steps) * logarithmic).max(axis=1, initial=_LOG_STEP) / _LOG_STEP)


def _climb(target: Target, places: Floats, across: Floats) -> _Climb:
    count, ways, size = across.shape
    first, second = np.triu_indices(ways, 1)
    offsets = [0 * across[:, :1], across, -across, across[:, first] + across[:, second]]
    states = places[:, None] + np.concatenate(offsets, axis=1)
    values = target.probe(states.reshape(-1, size))[0].reshape(count, -1)
    here, known = values[:, 0], np.isfinite(values.sum(axis=1, keepdims=True))
    rises = np.where(known, values - here[:, None], 0.0)
    _, ahead, behind, diagonal = np.split(rises, [1, 1 + ways, 1 + 2 * ways], axis=1)
    curvature = -(ahead + behind)[..., None] * np.eye(ways)
    curvature[:, second, first] = ahead[:, first] + ahead[:, second] - diagonal
    bends, turns = np.linalg.eigh(np.clip(curvature, -1e100, 1e100))
    slopes = np.einsum("ij,ijk->ik", ahead - behind, turns) / 2
    shifts = np.where(bends > _FLAT, slopes / bends, 0.0)
    # Beside a wall the width is unknown, so it is taken to be much less.
    widths = np.where(known, np.where(bends > -_FLAT, np.maximum(bends, 1e-3) ** -0.5, 1), 0.1)
    across = turns.transpose(0, 2, 1) @ across
    crests = places + np.einsum("ij,ijk->ik", shifts, across)
    return _Climb(
        np.where(here < np.inf, here, -np.inf),
        (slopes * shifts).sum(axis=1) / 2,
        crests,
        across * widths[..., None],
        np.log(widths).sum(axis=1),
    )
