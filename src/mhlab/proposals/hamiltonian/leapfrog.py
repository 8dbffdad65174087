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
from mhlab.proposals.distributions.normals import standard_normals
from mhlab.proposals.hamiltonian.metric import Metric, times
from mhlab.proposals.hamiltonian.reparameterisation import Pooling, convert, pull_back

MAX_LEAPFROGS = 1024
_DIVERGENT = 1000.0  # An error in the energy that no path comes back from.
_ROUGH = 5.0  # A span of the energy at which a path is hardly ever accepted.
_MAX_HALVINGS = 6
_ARRIVED, _BROKE, _WALLED = range(3)
_JITTER = (0.8, 1.2)  # Of the step, so that no path length can resonate with the target.
# Of the time at which a path turns back. Longer ones are better for means, shorter for spreads.
_SHARE_OF_TURN = (0.4, 1.2)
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


class Phase(NamedTuple):
    position: Floats  # The state, with any hierarchy straightened.
    momentum: Floats
    gradient: Floats  # One row: by the position, and then the log target there.


class Path(NamedTuple):
    """A row of noise is the momentum, a factor for the step, and the path's duration."""

    metric: Metric
    pooling: Pooling
    pace: Any  # One record of PACE.
    leapfrogs: int  # If it is not 0, it overrules the duration.
    turns: Floats  # While tuning: room for the time at which each path turned back.
    # Scratch.
    start: Phase
    now: Phase
    end: Phase
    velocity: Floats  # The metric times the momentum.
    pull: Floats  # The metric times the gradient.


@proposes(Path)
def _propose(move: Path, target: Evaluator, current: Draw, noise: Floats, offer: Offer) -> None:
    d, pace, start, at = target.free_dimension, move.pace[0], move.start, offer.candidate.at
    step, duration = pace.step * noise[0, d], pace.horizon * noise[0, d + 1]
    count = move.leapfrogs or int(min(max(duration / step + 0.5, 1.0), pace.longest))
    copy(current.at.state[0], start.position)
    copy(noise[0], start.momentum)
    copy(current.gradient[0], start.gradient[0])
    correction = -convert(move.pooling, start.position, current.at.state[0], False)

    # A rough path is tried again in half steps, and so on. That is reversible if the way back is
    # rough at each of the coarser steps too, so those are followed next.
    most = 0 if move.leapfrogs or move.turns.size else _MAX_HALVINGS
    while count << most > 2 * MAX_LEAPFROGS and most:
        most -= 1
    halvings, arrived_with, outcome = 0, -1, _BROKE
    while outcome == _BROKE and halvings <= most and halvings != arrived_with:
        finer = 1 << halvings
        outcome, fall = _follow(move, target, at, step / finer, count * finer, most > 0)
        halvings += 1
        if arrived_with < 0:
            copy(start.gradient[0], current.gradient[0])  # It may just have been worked out.
            if outcome == _ARRIVED:
                arrived_with, halvings, outcome = halvings - 1, 0, _BROKE
                correction += fall
                _copy_phase(move.end, start, -1.0)

    arrived = arrived_with >= 0 and outcome == _BROKE
    if arrived:
        copy(start.gradient[0], offer.candidate.gradient[0])
        copy(start.position, at.state[0])
        offer.log_correction[0] = correction + convert(
            move.pooling, start.position, at.state[0], True
        )
    elif arrived_with < 0:
        (offer.walls if outcome == _WALLED else offer.divergences)[0] += 1
    if arrived or outcome == _WALLED:  # At a wall too, so that the audit learns of it.
        evaluate(target, at)
    if not arrived:
        at.log_target[0] = -math.inf


@inlined
def _follow(
    move: Path, target: Evaluator, at: Positions, step: float, count: int, strict: bool
) -> tuple[int, float]:
    """From `move.start` to `move.end`. Returns the outcome, and the fall in kinetic energy.

    While tuning, the path runs on past its end to see where it turns back.
    """
    d, now, start, state = target.free_dimension, move.now, move.start, at.state[0]
    tuning, gradient = move.turns.size > 0, now.gradient[0]
    longest = move.pace[0].longest if tuning and not move.leapfrogs else count
    _copy_phase(start, now, 1.0)
    times(move.metric, now.momentum, move.velocity)
    first_kinetic = 0.5 * dot(now.momentum, move.velocity)

    taken, turned, chances, fall, lowest, highest, sound = 0, 0, 0.0, 0.0, 0.0, 0.0, True
    while True:
        if taken or math.isnan(gradient[d]):
            copy(now.position, state)
            log_jacobian = convert(move.pooling, now.position, state, True)
            gradient[d] = (
                evaluate_slope(target, at, move.metric.scales, now.gradient) + log_jacobian
            )
            pull_back(move.pooling, state, gradient)
        times(move.metric, gradient, move.pull)
        if not taken:
            copy(gradient, start.gradient[0])
        else:
            _kick(move, step / 2)
            kinetic = 0.5 * dot(now.momentum, move.velocity)
            error = kinetic - first_kinetic - (gradient[d] - start.gradient[0, d])
            lowest, highest = min(lowest, error), max(highest, error)
            # On its way in from afar, a chain must be free to lose energy.
            sound = highest - lowest < _ROUGH if strict else error < _DIVERGENT
            sound &= abs(error) < math.inf
            if not sound:
                break
            if taken == count:
                fall = first_kinetic - kinetic
                _copy_phase(now, move.end, 1.0)
            if tuning:
                chances += math.exp(-max(error, 0.0))
                back = dot(now.position, now.momentum) < dot(start.position, now.momentum)
                turned = turned or taken * back
            if taken >= count and (turned or taken >= longest):
                break
        _kick(move, step / 2)
        for i in range(d):
            now.position[i] += step * move.velocity[i]
        taken += 1

    walled, whole = gradient[d] == -math.inf, taken - (not sound)
    if tuning:
        # A shorter step cannot avoid a wall, unless the very first one hits it.
        _learn(move, chances / max(whole if walled else taken, 1), step * (turned or whole))
    return _ARRIVED if whole >= count else _WALLED if walled else _BROKE, fall


@inlined
def _kick(move: Path, time: float) -> None:
    for i in range(move.velocity.size):
        move.now.momentum[i] += time * move.now.gradient[0, i]
        move.velocity[i] += time * move.pull[i]


@inlined
def _copy_phase(source: Phase, destination: Phase, direction: float) -> None:
    copy(source.position, destination.position)
    copy(source.gradient[0], destination.gradient[0])
    for i in range(source.momentum.size):
        destination.momentum[i] = direction * source.momentum[i]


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

    def move(self, chains: int, target: Any = None) -> Path:
        d = self.support.free_dimension
        start, now, end = (Phase(np.zeros(d), np.zeros(d), np.zeros((1, d + 1))) for _ in range(3))
        turns = self.turns if self.tuning else np.empty(0)
        settings = self.metric, self.pooling, self.pace, self.leapfrogs, turns
        return Path(*settings, start, now, end, velocity=np.zeros(d), pull=np.zeros(d))

    def draw_noise(self, rng: np.random.Generator, updates: int) -> Floats:
        d = self.support.free_dimension
        noise = np.empty((updates, d + 2))
        noise[:, :d] = self.metric.momenta(standard_normals(rng, (updates, d)))
        noise[:, d] = rng.uniform(*_JITTER, updates)
        noise[:, d + 1] = rng.uniform(*_SHARE_OF_TURN, updates)
        if not self.tuning:
            noise[:, d + 1] *= self.turns[rng.integers(self.turns.size, size=updates)]
        return noise
