"""Climbs the log target by BFGS, in machine code, since a search for modes makes many climbs."""

import math
from typing import Any, NamedTuple

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.native import copy, dot, inlined, machine_code
from mhlab.model.evaluation import GRADIENT_COST, Evaluator, Positions, evaluate, evaluate_slope
from mhlab.model.surface import Surface
from mhlab.proposals.auto.fitted import Fit, Mixture, distance_squared

_LEVEL = 1e-3  # A rise in the log target that is not worth another iteration.
_MAX_TRIALS = 30  # Along one line. Each is a quarter or three times the one before.
_GRID = 2.0**16


class Summit(NamedTuple):
    state: Floats
    height: float
    known: bool  # The climb stopped early, on reaching a hill that was fitted before.


def coarse(differences: Any) -> Any:
    """Drop the last digits of log-density differences.

    Those digits change with the density's constant and with the maths library. Without them,
    neither changes the fit, so the chain stays the same.
    """
    return np.float32(np.rint(differences * _GRID)) / np.float64(_GRID)


_coarse = inlined(coarse)


class _Climber(NamedTuple):
    state: Floats
    scales: Floats  # Along each axis. Slopes and moves are in these units.
    covariance: Floats  # The inverse of the curvature, as far as it is known.
    gradient: Floats  # As the target writes it.
    slope: Floats
    change: Floats  # Of the slope over the last move.
    move: Floats
    image: Floats  # The covariance times `change`.


def climb(
    surface: Surface, state: Floats, guess: Fit, cost: float, known: Mixture | None = None
) -> Summit:
    """Uphill from `state`, for about `cost` at most. `guess` says what shape of hill to expect."""
    d, scales = state.size, guess.factor.diagonal().copy()
    shape = guess.factor / scales[:, None]
    climber = _Climber._make(
        [state.copy(), scales, shape @ shape.T, np.zeros((1, d + 1)), *np.zeros((4, d))]
    )
    known = Mixture.marking([], d) if known is None else known
    height, arrived = _climb(
        surface.evaluator, surface.at, climber, known, float(cost), surface.stop
    )
    return Summit(climber.state, height, arrived)


@machine_code
def _climb(
    target: Evaluator, at: Positions, climber: _Climber, known: Mixture, cost: float, stop: Floats
) -> tuple[float, bool]:
    d, height, level_moves = target.free_dimension, -math.inf, 0
    limit = cost + _spent(target)
    while level_moves < 2 and not stop[0]:
        copy(climber.state, at.state[0])
        value = evaluate_slope(target, at, climber.scales, climber.gradient)
        if not abs(value) < math.inf:
            break
        for i in range(d):
            slope = _coarse(climber.gradient[0, i] * climber.scales[i])
            slope = slope if abs(slope) < math.inf else 0.0  # Beside a wall.
            climber.change[i], climber.slope[i] = climber.slope[i] - slope, slope
        if height > -math.inf:
            _learn_curvature(climber)
        for i in range(d):
            climber.move[i] = dot(climber.covariance[i], climber.slope)
        gain = _search_line(target, at, climber, value)
        height, level_moves = value + gain, (level_moves + 1) * (gain < _LEVEL) + (gain == 0)
        for hill in range(len(known.centres)):
            if distance_squared(known, hill, climber.state) < 2 + d / 2:
                return height, True
        if _spent(target) > limit:
            break
    return height, False


@inlined
def _spent(target: Evaluator) -> float:
    spent = target.spent
    return spent.states[0] + GRADIENT_COST * spent.gradients[0]


@inlined
def _learn_curvature(climber: _Climber) -> None:
    move, change, image, covariance = (
        climber.move,
        climber.change,
        climber.image,
        climber.covariance,
    )
    bend = dot(move, change)
    if not 0 < bend < math.inf:
        return
    for i in range(move.size):
        image[i] = dot(covariance[i], change) / bend
    weight = (1 + dot(change, image)) / bend
    for i in range(move.size):
        for j in range(move.size):
            covariance[i, j] += (weight * move[i] - image[i]) * move[j] - move[i] * image[j]


@inlined
def _search_line(target: Evaluator, at: Positions, climber: _Climber, height: float) -> float:
    """Take a multiple of the move that gains height. Returns the gain."""
    promise = dot(climber.move, climber.slope)
    length, best_length, best, gain, shrinking = 1.0, 0.0, 0.0, 0.0, False
    for _ in range(_MAX_TRIALS):
        for i in range(climber.move.size):
            at.state[0, i] = climber.state[i] + length * climber.move[i] * climber.scales[i]
        evaluate(target, at)
        rise = at.log_target[0] - height
        if best < _coarse(rise) < math.inf:
            best_length, best, gain = length, _coarse(rise), rise
            # A parabola would have given half the promise. Much more means that the top is beyond.
            if shrinking or best < 0.7 * length * promise:
                break
            length *= 3
        elif best_length or length * promise < _LEVEL / 10:
            break
        else:
            length, shrinking = length / 4, True
    for i in range(climber.move.size):
        climber.move[i] *= best_length
        climber.state[i] += climber.move[i] * climber.scales[i]
    return gain
