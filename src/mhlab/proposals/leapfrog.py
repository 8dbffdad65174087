"""The Hamiltonian move: give the state a random push, and follow it over the log target.

The gradient only steers. The end of the path is judged by the density itself, like any candidate.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.native import copy, dot, inlined
from mhlab.model.evaluation import Evaluator, evaluate, evaluate_slope
from mhlab.model.support import Support
from mhlab.proposals.base import Draw, Fixed, Offer, proposes
from mhlab.proposals.metric import Metric, times
from mhlab.proposals.normals import standard_normals

MAX_LEAPFROGS = 1024
_DIVERGENT = 1000.0  # An error in the energy that no path comes back from.
_JITTER = (0.8, 1.2)  # Of the step, so that no path length can resonate with the target.
_SHARE_OF_TURN = (0.3, 0.9)  # A path stops short of where such paths turn back.
# Dual averaging's constants, as Hoffman & Gelman (2014) give them.
_SHRINKAGE, _DELAY, _FORGETTING = 0.05, 10.0, 0.75

PACE = np.dtype(
    [
        ("step", np.float64),
        ("horizon", np.float64),  # What the durations in the noise are multiples of.
        # The rest serves tuning alone.
        ("acceptance", np.float64),  # The aim.
        ("count", np.int64),
        ("anchor", np.float64),
        ("shortfall", np.float64),
        ("mean_log_step", np.float64),
        ("longest", np.int64),
    ]
)


class Path(NamedTuple):
    """A row of noise is the momentum, a factor for the step, and the path's duration."""

    metric: Metric
    pace: Any  # One record of PACE.
    leapfrogs: int  # If it is not 0, it overrules the duration.
    turns: Floats  # While tuning: room for the time at which each path turned back.
    momentum: Floats
    velocity: Floats  # The metric times the momentum.
    pull: Floats  # The metric times the gradient.
    end: Floats  # While tuning: keeps the candidate's state and gradient, as the path runs on.


@proposes(Path)
def _propose(move: Path, target: Evaluator, current: Draw, noise: Floats, offer: Offer) -> None:
    d, pace, tuning = target.free_dimension, move.pace[0], move.turns.size > 0
    at, gradient = offer.candidate.at, offer.candidate.gradient
    state, origin = at.state[0], current.at.state[0]
    step, duration = pace.step * noise[0, d], pace.horizon * noise[0, d + 1]
    planned = move.leapfrogs or int(min(max(duration / step + 0.5, 1.0), pace.longest))

    copy(origin, state)
    if math.isnan(current.gradient[0, d]):
        current.gradient[0, d] = evaluate_slope(target, at, move.metric.scales, current.gradient)
    copy(current.gradient[0], gradient[0])
    copy(noise[0], move.momentum)
    times(move.metric, move.momentum, move.velocity)
    times(move.metric, gradient[0], move.pull)
    first_kinetic = 0.5 * dot(move.momentum, move.velocity)
    first_energy = first_kinetic - gradient[0, d]

    taken, turned, chances, height = 0, 0 if tuning and not move.leapfrogs else -1, 0.0, 0.0
    while taken < planned or (not turned and taken < pace.longest):
        _kick(move, gradient[0], step / 2)
        for i in range(d):
            state[i] += step * move.velocity[i]
        height = gradient[0, d] = evaluate_slope(target, at, move.metric.scales, gradient)
        times(move.metric, gradient[0], move.pull)
        _kick(move, gradient[0], step / 2)
        kinetic = 0.5 * dot(move.momentum, move.velocity)
        error = kinetic - height - first_energy
        if not -math.inf < error < _DIVERGENT:
            break
        taken += 1
        if taken == planned:
            offer.log_correction[0] = first_kinetic - kinetic
        if tuning:
            chances += math.exp(-max(error, 0.0))
            if not turned and dot(state, move.momentum) < dot(origin, move.momentum):
                turned = taken
            if taken == planned:
                copy(state, move.end[0, :d])
                copy(gradient[0], move.end[1])

    walled = height == -math.inf
    if tuning:
        # A shorter step cannot avoid a wall, unless the very first one hits it.
        broke = (taken < planned or (not turned and taken < pace.longest)) and not walled
        _learn(move, chances / max(taken + broke, 1), step * (turned if turned > 0 else taken))
        if taken >= planned:
            copy(move.end[0], state)
            copy(move.end[1], gradient[0])
    if taken >= planned or walled:  # At a wall too, so that the audit learns of it.
        evaluate(target, at)
    if taken < planned:
        at.log_target[0] = -math.inf
        (offer.walls if walled else offer.divergences)[0] += 1


@inlined
def _kick(move: Path, gradient: Floats, time: float) -> None:
    for i in range(move.momentum.size):
        move.momentum[i] += time * gradient[i]
        move.velocity[i] += time * move.pull[i]


@inlined
def _learn(move: Path, chance: float, turn: float) -> None:
    pace = move.pace[0]
    move.turns[pace.count % move.turns.size] = turn
    if turn:
        pace.horizon = turn
    pace.count += 1
    pace.shortfall += (pace.acceptance - chance - pace.shortfall) / (pace.count + _DELAY)
    log_step = pace.anchor - math.sqrt(pace.count) / _SHRINKAGE * pace.shortfall
    pace.mean_log_step += (log_step - pace.mean_log_step) * float(pace.count) ** -_FORGETTING
    pace.step = math.exp(log_step)


class PathKernel(Fixed):
    """`turns` are the times to draw durations from. Without them it is being tuned."""

    needs_gradient = True

    def __init__(
        self, support: Support, metric: Metric, pace: Any, leapfrogs: int, turns: Floats | None
    ) -> None:
        super().__init__(support)
        self.metric, self.pace, self._leapfrogs, self._turns = metric, pace, leapfrogs, turns
        self.noise_width = support.free_dimension + 2
        self.turns_seen = np.zeros(MAX_LEAPFROGS if turns is None else 0)

    def move(self, chains: int) -> Path:
        d = self.support.free_dimension
        vectors, end = np.zeros((3, d)), np.zeros((2, d + 1))
        return Path(self.metric, self.pace, self._leapfrogs, self.turns_seen, *vectors, end)

    def draw_noise(self, rng: np.random.Generator, updates: int) -> Floats:
        d = self.support.free_dimension
        noise = np.empty((updates, d + 2))
        noise[:, :d] = self.metric.momenta(standard_normals(rng, (updates, d)))
        noise[:, d] = rng.uniform(*_JITTER, updates)
        noise[:, d + 1] = rng.uniform(*_SHARE_OF_TURN, updates)
        if self._turns is not None:
            noise[:, d + 1] *= self._turns[rng.integers(self._turns.size, size=updates)]
        return noise
