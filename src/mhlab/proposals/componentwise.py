"""Componentwise updates: one coordinate at a time, each with its own accept or reject."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.native import copy
from mhlab.errors import InputError
from mhlab.model.evaluation import Evaluator, evaluate
from mhlab.model.support import Support
from mhlab.model.target import Target
from mhlab.proposals.base import (
    Draw,
    Fixed,
    Kernel,
    Method,
    Offer,
    WarmUpChain,
    longest_window,
    proposes,
)
from mhlab.proposals.distributions.bactrian import BEST_ACCEPTANCE, BEST_SIZE, bactrian_steps
from mhlab.proposals.distributions.base import Separable
from mhlab.proposals.walk import as_step, log_hastings

_LEAP_SHARE, _LOG_LEAP = 0.3, 4.0  # So many steps are leaps, up to e ** 4 times as long.


@dataclass(frozen=True)
class Componentwise(Method):
    """Each step sweeps the coordinates in order, so it costs one evaluation per parameter.

    `step` is a univariate SciPy distribution, or a list with one per coordinate.
    """

    step: Any

    def kernel(self, support: Support) -> Kernel:
        step = as_step(self.step, support.free_dimension)
        if not isinstance(step, Separable):
            raise InputError("Componentwise needs a one-dimensional step, or a list of them.")
        return _GivenSweeps(support, step)


class Sweep(NamedTuple):
    """A row of noise is the coordinate, its step in units of `scales`, and the Hastings term."""

    scales: Floats
    learning_rate: float  # Above 0 only while one chain is being tuned.


@proposes(Sweep)
def _propose(move: Sweep, target: Evaluator, current: Draw, noise: Floats, offer: Offer) -> None:
    candidate, i = offer.candidate.at, int(noise[0, 0])
    for chain in range(noise.shape[0]):
        copy(current.at.state[chain], candidate.state[chain])
        candidate.state[chain, i] += move.scales[i] * noise[chain, 1]
        offer.log_correction[chain] = noise[chain, 2]
    evaluate(target, candidate)
    if move.learning_rate:
        chance = math.exp(min(candidate.log_target[0] - current.at.log_target[0], 0.0))
        move.scales[i] *= math.exp(move.learning_rate * (chance - BEST_ACCEPTANCE))


class _Sweeps(Fixed):
    noise_width = 3

    def __init__(self, support: Support, scales: Floats, learning_rate: float = 0.0) -> None:
        super().__init__(support)
        self.updates_per_step, self._move = support.free_dimension, Sweep(scales, learning_rate)

    def move(self, chains: int, target: Target) -> Sweep:
        return self._move

    @abstractmethod
    def _draw(self, rng: np.random.Generator, sweeps: int) -> tuple[Floats, Floats | float]:
        """The steps as (sweep, coordinate), and their Hastings terms."""

    def draw_noise(self, rng: np.random.Generator, updates: int) -> Floats:
        noise = np.empty((updates // self.updates_per_step, self.updates_per_step, 3))
        noise[..., 0] = np.arange(self.updates_per_step)
        noise[..., 1], noise[..., 2] = self._draw(rng, len(noise))
        return noise.reshape(updates, 3)


class _GivenSweeps(_Sweeps):
    def __init__(self, support: Support, step: Separable) -> None:
        super().__init__(support, np.ones(support.free_dimension))
        self._step = step

    def _draw(self, rng: np.random.Generator, sweeps: int) -> tuple[Floats, Floats | float]:
        steps, step = self._step.draw(rng, sweeps), self._step
        return steps, 0.0 if step.symmetric else log_hastings(step.logpdf_by_coordinate, steps)

    def cell_probabilities(self, states: Floats, edges: Floats) -> Floats:
        return self._step.cell_probabilities(edges - states[:, None])


class _TunedSweeps(_Sweeps):
    def __init__(
        self, support: Support, scales: Floats, leaps: np.ndarray, learning_rate: float = 0.0
    ) -> None:
        super().__init__(support, scales, learning_rate)
        self._leaps = leaps

    def _draw(self, rng: np.random.Generator, sweeps: int) -> tuple[Floats, Floats | float]:
        steps = bactrian_steps(rng, (sweeps, self.updates_per_step))
        if self._leaps.any():
            chances = rng.random((sweeps, self._leaps.sum())) / _LEAP_SHARE
            steps[:, self._leaps] *= np.where(chances < 1, np.exp(_LOG_LEAP * chances), 1.0)
        return steps, 0.0


class SweepWarmUp:
    """Finds each coordinate's step, from a guess at its sd.

    The coordinates marked in `leaps` now and then take a far longer one.
    """

    def __init__(self, chain: WarmUpChain, sds: Floats, leaps: np.ndarray) -> None:
        self._chain, self._scales, self._leaps, self._done = chain, BEST_SIZE * sds, leaps, 0
        # At a start with all of a group's effects equal, its scale would sink for ever.
        for share in 0.5 ** np.arange(1, 8):
            nearby = chain.state + share * sds * chain.rng.uniform(-1, 1, sds.size)
            if chain.surface.at_one(nearby) > -math.inf:
                chain.go_to(nearby)
                break

    def run(self, steps: int) -> Fixed:
        """Take so many steps, and give the frozen move. A further call goes on tuning."""
        support, end = self._chain.surface.target.support, self._done + steps
        while self._done < end:
            length = min(max(10, self._done // 2), end - self._done, longest_window(support))
            rate = 4 / math.sqrt(4 + self._done)  # Robbins-Monro: bold at first, then careful.
            self._chain.run(_TunedSweeps(support, self._scales, self._leaps, rate), length)
            self._done += length
        return _TunedSweeps(support, self._scales.copy(), self._leaps)
