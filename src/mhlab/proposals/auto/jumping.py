"""A local move, with one fitted move after each step to carry the chain between modes."""

import math
from typing import Any, NamedTuple

import numpy as np

from mhlab.arrays import Floats
from mhlab.model.evaluation import Evaluator
from mhlab.model.target import Target
from mhlab.proposals.base import Draw, Fixed, Offer, propose, proposes


class Alternation(NamedTuple):
    """A row of noise is that of one of the moves, padded, and then 1 for a jump."""

    local: Any
    jump: Any


@proposes(Alternation)
def _propose(
    move: Alternation, target: Evaluator, current: Draw, noise: Floats, offer: Offer
) -> None:
    # What one move knows of a position, the other does not work out.
    if noise[0, noise.shape[1] - 1]:
        propose(move.jump, target, current, noise, offer)
        for i in range(offer.candidate.gradient.shape[1]):
            offer.candidate.gradient[0, i] = math.nan
    else:
        propose(move.local, target, current, noise, offer)
        offer.candidate.log_proposal[0] = math.nan


class JumpingKernel(Fixed):
    def __init__(self, local: Fixed, jump: Fixed) -> None:
        super().__init__(local.support)
        self._local, self._jump = local, jump
        self.noise_width = max(local.noise_width, jump.noise_width) + 1
        self.updates_per_step, self.needs_gradient = (
            local.updates_per_step + 1,
            local.needs_gradient,
        )

    @property
    def evaluations_per_step(self) -> int:
        return self._local.evaluations_per_step + 1

    def move(self, chains: int, target: Target) -> Alternation:
        return Alternation(self._local.move(chains, target), self._jump.move(chains, target))

    def draw_noise(self, rng: np.random.Generator, updates: int) -> Floats:
        steps, local, jump = updates // self.updates_per_step, self._local, self._jump
        noise = np.zeros((steps, self.updates_per_step, self.noise_width))
        drawn = local.draw_noise(rng, steps * local.updates_per_step)
        noise[:, :-1, : local.noise_width] = drawn.reshape(steps, -1, local.noise_width)
        noise[:, -1, : jump.noise_width], noise[:, -1, -1] = jump.draw_noise(rng, steps), 1.0
        return noise.reshape(updates, -1)
