"""Componentwise updates: one coordinate at a time, each with its own accept or reject."""

import math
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
from mhlab.proposals.distributions.bactrian import BEST_ACCEPTANCE, BEST_SIZE, Bactrian
from mhlab.proposals.distributions.base import Distribution
from mhlab.proposals.walk import as_increment, log_hastings


@dataclass(frozen=True)
class Componentwise(Method):
    """Updates one coordinate at a time, each with its own accept or reject.

    A step is one sweep over the coordinates, so it costs an evaluation for each parameter.

    Attributes:
        step: The distribution of the increment: a univariate one from SciPy, or a list with one
            for each coordinate.
    """

    step: Any

    def kernel(self, support: Support) -> Kernel:
        increment = as_increment(self.step, support.free_dimension)
        if not increment.separable:
            raise InputError("Componentwise needs a one-dimensional step, or a list of them.")
        return _SweepKernel(support, increment, Sweep(np.ones(increment.dimension)))


class Sweep(NamedTuple):
    """A row of noise is the coordinate, its increment over its scale, and the Hastings term."""

    scales: Floats
    learning_rate: float = 0.0  # Above 0 only while one chain is being tuned.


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


class _SweepKernel(Fixed):
    noise_width = 3

    def __init__(self, support: Support, increment: Distribution, move: Sweep) -> None:
        super().__init__(support)
        self._increment, self._move, self.updates_per_step = increment, move, increment.dimension

    def move(self, chains: int, target: Target) -> Sweep:
        return self._move

    def draw_noise(self, rng: np.random.Generator, updates: int) -> Floats:
        law = self._increment
        increments = law.draw(rng, updates // law.dimension)
        noise = np.empty((*increments.shape, 3))
        noise[..., 0], noise[..., 1] = np.arange(law.dimension), increments
        noise[..., 2] = 0.0 if law.symmetric else log_hastings(law.log_terms, increments)
        return noise.reshape(updates, 3)

    def cell_probabilities(self, states: Floats, edges: Floats) -> Floats:
        return self._increment.cell_probabilities(edges - states[:, None])


class SweepWarmUp:
    """Finds the size of each coordinate's Bactrian increment, from a guess at its sd."""

    def __init__(self, chain: WarmUpChain, sds: Floats, leaps: np.ndarray) -> None:
        self._chain, self._scales, self._done = chain, BEST_SIZE * sds, 0
        self._increment = Bactrian(leaps)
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
            self._chain.run(
                _SweepKernel(support, self._increment, Sweep(self._scales, rate)), length
            )
            self._done += length
        return _SweepKernel(support, self._increment, Sweep(self._scales.copy()))
