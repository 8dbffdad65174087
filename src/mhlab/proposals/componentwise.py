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
from mhlab.proposals.bactrian import Bactrian
from mhlab.proposals.base import Draw, Fixed, Kernel, Method, Offer, Pilot, longest_window, proposes
from mhlab.proposals.distributions import Separable
from mhlab.proposals.walk import as_step, log_hastings

# The best for a Bactrian step on a normal (Yang & Rodriguez 2013): its size in sds, and its rate.
_FIRST_STEP, _ACCEPTANCE = 2.3, 0.3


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
        return _SweepKernel(support, step, np.ones(support.free_dimension))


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
        move.scales[i] *= math.exp(move.learning_rate * (chance - _ACCEPTANCE))


class _SweepKernel(Fixed):
    noise_width = 3

    def __init__(
        self, support: Support, step: Separable, scales: Floats, learning_rate: float = 0.0
    ) -> None:
        super().__init__(support)
        self.updates_per_step, self._step = support.free_dimension, step
        self._move = Sweep(scales, learning_rate)

    def move(self, chains: int) -> Sweep:
        return self._move

    def draw_noise(self, rng: np.random.Generator, updates: int) -> Floats:
        noise = np.zeros((updates // self.updates_per_step, self.updates_per_step, 3))
        noise[..., 0] = np.arange(self.updates_per_step)
        noise[..., 1] = steps = self._step.draw(rng, len(noise))
        if not self._step.symmetric:
            noise[..., 2] = log_hastings(self._step.logpdf_by_coordinate, steps)
        return noise.reshape(updates, 3)

    def cell_probabilities(self, states: Floats, edges: Floats) -> Floats:
        return self._step.cell_probabilities(edges - states[:, None])


def tune_sweeps(chain: Pilot, scales: Floats) -> Fixed:
    """Spend the rest of the burn-in on finding each coordinate's step, from a guess at its sd."""
    support, scales = chain.surface.target.support, _FIRST_STEP * scales
    step, done = Bactrian(support.free_dimension), 0
    while chain.steps_left:
        # Robbins-Monro: bold at first, and ever more careful.
        steps = min(max(10, done // 2), chain.steps_left, longest_window(support))
        chain.run(_SweepKernel(support, step, scales, 4 / math.sqrt(4 + done)), steps)
        done += steps
    return _SweepKernel(support, step, scales)
