"""The Hamiltonian move: give the state a random push, and follow it over the log target.

The gradient only steers. The end of the path is judged by the density itself, like any candidate.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.native import copy, dot, inlined
from mhlab.model.evaluation import Evaluator, Positions, evaluate, evaluate_slope
from mhlab.model.support import Support
from mhlab.proposals.base import Draw, Fixed, Offer, proposes
from mhlab.proposals.metric import Metric, times
from mhlab.proposals.normals import standard_normals
from mhlab.proposals.pooling import Pooling, convert, pull_back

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
        ("diverged", np.int64),
    ]
)


class Traveller(NamedTuple):
    """Scratch memory for one path."""

    origin: Floats
    position: Floats  # The state, with any hierarchy straightened.
    momentum: Floats
    velocity: Floats  # The metric times the momentum.
    pull: Floats  # The metric times the gradient.
    # While tuning, a path runs on past its candidate to see where it turns. These keep that.
    end_state: Floats
    end_gradient: Floats


class Path(NamedTuple):
    """A row of noise is the momentum, a factor for the step, and the path's duration."""

    metric: Metric
    pooling: Pooling
    pace: Any  # One record of PACE.
    leapfrogs: int  # If it is not 0, it overrules the duration.
    turns: Floats  # While tuning: room for the time at which each path turned back.
    traveller: Traveller


@proposes(Path)
def _propose(move: Path, target: Evaluator, current: Draw, noise: Floats, offer: Offer) -> None:
    d, pace, tuning = target.free_dimension, move.pace[0], move.turns.size > 0
    at, gradient, on = offer.candidate.at, offer.candidate.gradient, move.traveller
    step, duration = pace.step * noise[0, d], pace.horizon * noise[0, d + 1]
    planned = move.leapfrogs or int(min(max(duration / step + 0.5, 1.0), pace.longest))
    longest = pace.longest if tuning and not move.leapfrogs else planned

    copy(current.at.state[0], on.position)
    first_log_jacobian = convert(move.pooling, on.position, current.at.state[0], False)
    copy(on.position, on.origin)
    if math.isnan(current.gradient[0, d]):
        _take_gradient(move, target, at, current.gradient)
    copy(current.gradient[0], gradient[0])
    copy(noise[0], on.momentum)
    times(move.metric, on.momentum, on.velocity)
    times(move.metric, gradient[0], on.pull)
    first_kinetic = 0.5 * dot(on.momentum, on.velocity)

    taken, turned, chances, broken = 0, 0, 0.0, False
    while taken < planned or (not turned and taken < longest):
        _kick(on, gradient[0], step / 2)
        for i in range(d):
            on.position[i] += step * on.velocity[i]
        log_jacobian = _take_gradient(move, target, at, gradient)
        times(move.metric, gradient[0], on.pull)
        _kick(on, gradient[0], step / 2)
        kinetic = 0.5 * dot(on.momentum, on.velocity)
        error = kinetic - first_kinetic - (gradient[0, d] - current.gradient[0, d])
        broken = not -math.inf < error < _DIVERGENT
        if broken:
            break
        taken += 1
        if tuning:
            chances += math.exp(-max(error, 0.0))
            if not turned and dot(on.position, on.momentum) < dot(on.origin, on.momentum):
                turned = taken
        if taken == planned:
            offer.log_correction[0] = first_kinetic - kinetic + log_jacobian - first_log_jacobian
            if tuning:
                copy(at.state[0], on.end_state)
                copy(gradient[0], on.end_gradient)

    walled = gradient[0, d] == -math.inf
    if tuning:
        # A shorter step cannot avoid a wall, unless the very first one hits it.
        _learn(move, chances / max(taken + (broken and not walled), 1), step * (turned or taken))
        pace.diverged += broken and not walled and step < 1.3 * math.exp(pace.mean_log_step)
        if taken >= planned:
            copy(on.end_state, at.state[0])
            copy(on.end_gradient, gradient[0])
    if taken >= planned or walled:  # At a wall too, so that the audit learns of it.
        evaluate(target, at)
    if taken < planned:
        at.log_target[0] = -math.inf
        (offer.walls if walled else offer.divergences)[0] += 1


@inlined
def _take_gradient(move: Path, target: Evaluator, at: Positions, out: Floats) -> float:
    """At the traveller's position, whose state it writes to `at`. Returns the log Jacobian."""
    state, position = at.state[0], move.traveller.position
    copy(position, state)
    log_jacobian = convert(move.pooling, position, state, True)
    out[0, state.size] = evaluate_slope(target, at, move.metric.scales, out) + log_jacobian
    pull_back(move.pooling, state, out[0])
    return log_jacobian


@inlined
def _kick(on: Traveller, gradient: Floats, time: float) -> None:
    for i in range(on.momentum.size):
        on.momentum[i] += time * gradient[i]
        on.velocity[i] += time * on.pull[i]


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


@dataclass
class PathKernel(Fixed):
    support: Support
    metric: Metric
    pooling: Pooling
    pace: Any
    leapfrogs: int
    turns: Floats  # The times to draw durations from. While tuning, room to note them instead.
    tuning: bool

    needs_gradient = True

    def __post_init__(self) -> None:
        self.noise_width = self.support.free_dimension + 2

    def move(self, chains: int) -> Path:
        d = self.support.free_dimension
        traveller = Traveller._make([*np.zeros((6, d)), np.zeros(d + 1)])
        turns = self.turns if self.tuning else np.empty(0)
        return Path(self.metric, self.pooling, self.pace, self.leapfrogs, turns, traveller)

    def draw_noise(self, rng: np.random.Generator, updates: int) -> Floats:
        d = self.support.free_dimension
        noise = np.empty((updates, d + 2))
        noise[:, :d] = self.metric.momenta(standard_normals(rng, (updates, d)))
        noise[:, d] = rng.uniform(*_JITTER, updates)
        noise[:, d + 1] = rng.uniform(*_SHARE_OF_TURN, updates)
        if not self.tuning:
            noise[:, d + 1] *= self.turns[rng.integers(self.turns.size, size=updates)]
        return noise
