"""The random walk: the candidate is the state plus an increment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mhlab.arrays import Floats
from mhlab.errors import InputError
from mhlab.model.evaluation import Evaluator, evaluate
from mhlab.model.support import Support
from mhlab.model.target import Target
from mhlab.proposals.base import Draw, Fixed, Kernel, Method, Offer, proposes
from mhlab.proposals.distributions.base import Distribution
from mhlab.proposals.distributions.from_scipy import as_distribution


@dataclass(frozen=True)
class RandomWalk(Method):
    """Adds a random increment to the state. A lopsided one gets its Hastings term.

    Attributes:
        step: The distribution of the increment: one from SciPy (a univariate one applies to each
            coordinate), a list with one per coordinate, a `UniformBall` or a `UniformSphere`.
    """

    step: Any

    def kernel(self, support: Support) -> Kernel:
        return _WalkKernel(support, as_increment(self.step, support.free_dimension))


def as_increment(given: Any, dimension: int) -> Distribution:
    increment = as_distribution(given, dimension)
    for lower, upper in zip(*increment.covers(), strict=True):
        if not lower < 0 < upper:
            raise InputError(
                f"The step {increment.label} covers [{lower:g}, {upper:g}], so the chain could "
                "move one way only. It must go both ways. SciPy's uniform(loc, scale) covers "
                "[loc, loc + scale]: uniform(-0.5, 1) goes from -0.5 to 0.5."
            )
    return increment


def log_hastings(logpdf: Callable[[Floats], Floats], increments: Floats) -> Floats:
    """The way back takes the opposite increment. One that rounding put out of range is refused."""
    ratio = logpdf(-increments) - logpdf(increments)
    return np.where(ratio < np.inf, ratio, -np.inf)


class Walk(NamedTuple):
    """A row of noise is the increment, and then its Hastings term if it is lopsided."""

    lopsided: bool


@proposes(Walk)
def _propose(move: Walk, target: Evaluator, current: Draw, noise: Floats, offer: Offer) -> None:
    candidate, d = offer.candidate.at, target.free_dimension
    for chain in range(noise.shape[0]):
        for i in range(d):
            candidate.state[chain, i] = current.at.state[chain, i] + noise[chain, i]
        if move.lopsided:
            offer.log_correction[chain] = noise[chain, d]
    evaluate(target, candidate)


class _WalkKernel(Fixed):
    def __init__(self, support: Support, increment: Distribution) -> None:
        super().__init__(support)
        self._increment, self._move = increment, Walk(lopsided=not increment.symmetric)
        self.noise_width = increment.dimension + self._move.lopsided

    def move(self, chains: int, target: Target) -> Walk:
        return self._move

    def draw_noise(self, rng: np.random.Generator, updates: int) -> Floats:
        values = self._increment.draw(rng, updates)
        if not self._move.lopsided:
            return values
        return np.column_stack([values, log_hastings(self._increment.logpdf, values)])

    def fill_noise(self, rngs: Sequence[np.random.Generator], noise: Floats) -> None:
        """In place if it can, since with many cheap chains this is most of the work."""
        (super().fill_noise if self._move.lopsided else self._increment.fill)(rngs, noise)

    def cell_probabilities(self, states: Floats, edges: Floats) -> Floats:
        return self._increment.cell_probabilities(edges - states[:, None])
