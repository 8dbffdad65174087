"""Maximises the log target by BFGS, in machine code, since a search does so many times."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.native import copy, dot, inlined, machine_code
from mhlab.model.evaluation import Evaluator, Positions, cost_of, evaluate, evaluate_gradient
from mhlab.model.surface import Surface
from mhlab.proposals.auto.fitted import FAR_ON_LOG_SCALE, Mixture, Normal, distance_squared

_TOLERANCE = 1e-3  # A gain in the log target. So little is left within 0.05 sd of a mode.
_MAX_LENGTHS = 30  # Along one line. Each is a quarter or three times the last: 14 orders or more.
_GRID = 2.0**16  # Far above the rounding error of a log density, and far below the tolerance.


class Optimum(NamedTuple):
    state: Floats
    height: float  # The log target there.
    known: bool  # BFGS stopped early, on reaching a mode that was found before.


def coarse(differences: Any) -> Any:
    """Drop the last digits of log-density differences.

    Those digits change with the density's constant and with the maths library. Without them,
    neither changes what the search finds, so the chains stay the same.
    """
    return np.float32(np.rint(differences * _GRID)) / np.float64(_GRID)


_coarse, _cost_of = inlined(coarse), inlined(cost_of)


class _Iterate(NamedTuple):
    state: Floats
    scales: Floats  # Along each axis. All that follows is in these units.
    reach: Floats  # The longest step along each.
    covariance: Floats  # The inverse of minus the Hessian, as far as it is known.
    raw_gradient: Floats  # As the target writes it.
    gradient: Floats
    change: Floats  # Of the gradient over the last step.
    step: Floats
    image: Floats  # The covariance times `change`.


def maximise(
    surface: Surface, state: Floats, factor: Floats, cost: float, known: Sequence[Normal]
) -> Optimum:
    """From `state`, for about `cost` at most. `factor` guesses at the mode's covariance.

    Integers keep their values, and so does a coordinate whose row of `factor` is zero.
    """
    d, scales = state.size, factor.diagonal().copy()
    scales[scales == 0] = 1.0
    shape = factor / scales[:, None] * ~surface.target.support.rounded[:, None]
    reach = np.where(surface.target.support.logarithmic, FAR_ON_LOG_SCALE, np.inf) / scales
    iterate = _Iterate._make(
        [state.copy(), scales, reach, shape @ shape.T, np.zeros((1, d + 1)), *np.zeros((4, d))]
    )
    modes = Mixture.of(known, np.ones(len(known)), 1.0, d)
    limit = float(surface.cost + cost)
    height, arrived = _bfgs(surface.evaluator, surface.at, iterate, modes, limit, surface.stop)
    return Optimum(iterate.state, height, arrived)


@machine_code
def _bfgs(
    target: Evaluator, at: Positions, iterate: _Iterate, known: Mixture, limit: float, stop: Floats
) -> tuple[float, bool]:
    d, height, idle_steps = target.free_dimension, -math.inf, 0
    while idle_steps < 2 and not stop[0]:
        copy(iterate.state, at.state[0])
        value = evaluate_gradient(target, at, iterate.scales, iterate.raw_gradient)
        if not abs(value) < math.inf:
            break
        for i in range(d):
            derivative = _coarse(iterate.raw_gradient[0, i] * iterate.scales[i])
            derivative = derivative if abs(derivative) < math.inf else 0.0  # Past a float32.
            iterate.change[i], iterate.gradient[i] = iterate.gradient[i] - derivative, derivative
        if height > -math.inf:
            _update_covariance(iterate)
        for i in range(d):
            iterate.step[i] = dot(iterate.covariance[i], iterate.gradient)
        gain = _search_line(target, at, iterate, value)
        height, idle_steps = value + gain, (idle_steps + 1) * (gain < _TOLERANCE) + (gain == 0)
        for mode in range(len(known.centres)):
            if distance_squared(known, mode, iterate.state) < 2 + d / 2:  # A draw lies at about d.
                return height, True
        if _cost_of(target.spent, 0) > limit:
            break
    return height, False


@inlined
def _update_covariance(iterate: _Iterate) -> None:
    step, change, image = iterate.step, iterate.change, iterate.image
    curvature = dot(step, change)
    if not 0 < curvature < math.inf:
        return
    for i in range(step.size):
        image[i] = dot(iterate.covariance[i], change) / curvature
    weight = (1 + dot(change, image)) / curvature
    for i in range(step.size):
        for j in range(step.size):
            iterate.covariance[i, j] += (weight * step[i] - image[i]) * step[j] - step[i] * image[j]


@inlined
def _search_line(target: Evaluator, at: Positions, iterate: _Iterate, height: float) -> float:
    """Take a multiple of the step that gains height. Returns the gain."""
    promise = dot(iterate.step, iterate.gradient)
    longest = math.inf
    for i in range(iterate.step.size):
        longest = min(longest, iterate.reach[i] / abs(iterate.step[i]))
    length, best_length, best, gain, shrinking = min(longest, 1.0), 0.0, 0.0, 0.0, False
    for _ in range(_MAX_LENGTHS):
        for i in range(iterate.step.size):
            at.state[0, i] = iterate.state[i] + length * iterate.step[i] * iterate.scales[i]
        evaluate(target, at)
        rise = at.log_target[0] - height
        if best < _coarse(rise) < math.inf:
            best_length, best, gain = length, _coarse(rise), rise
            # A parabola would have given half the promise. Much more means that the top is beyond.
            if shrinking or length == longest or best < 0.7 * length * promise:
                break
            length = min(3 * length, longest)
        elif best_length or length * promise < _TOLERANCE / 10:
            break
        else:
            length, shrinking = length / 4, True
    for i in range(iterate.step.size):
        iterate.step[i] *= best_length
        iterate.state[i] += iterate.step[i] * iterate.scales[i]
    return gain
