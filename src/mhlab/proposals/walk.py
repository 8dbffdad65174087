"""The random walk: the candidate is the state plus a step."""

from collections.abc import Callable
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
    """Adds a draw from `step` to the state. A lopsided step gets its Hastings term.

    `step` is a SciPy distribution (a univariate one applies to each coordinate), a list with
    one per coordinate, a `UniformBall` or a `UniformSphere`.
    """

    step: Any

    def kernel(self, support: Support) -> Kernel:
        return _WalkKernel(support, as_step(self.step, support.free_dimension))


def as_step(given: Any, dimension: int) -> Distribution:
    step = as_distribution(given, dimension)
    for lower, upper in zip(*step.covers(), strict=True):
        if not lower < 0 < upper:
            raise InputError(
                f"The step {step.label} covers [{lower:g}, {upper:g}], so the chain could move one "
                "way only. A step must go both ways. SciPy's uniform(loc, scale) covers "
                "[loc, loc + scale]: uniform(-0.5, 1) is the step from -0.5 to 0.5."
            )
    return step


def log_hastings(logpdf: Callable[[Floats], Floats], steps: Floats) -> Floats:
    """The way back takes the opposite step. One that rounding put out of range is refused."""
    ratio = logpdf(-steps) - logpdf(steps)
    return np.where(ratio < np.inf, ratio, -np.inf)


class Step(NamedTuple):
    """A row of noise is the step, and then its Hastings term if it is lopsided."""

    lopsided: bool


@proposes(Step)
def _propose(move: Step, target: Evaluator, current: Draw, noise: Floats, offer: Offer) -> None:
    candidate, d = offer.candidate.at, target.free_dimension
    for chain in range(noise.shape[0]):
        for i in range(d):
            candidate.state[chain, i] = current.at.state[chain, i] + noise[chain, i]
        if move.lopsided:
            offer.log_correction[chain] = noise[chain, d]
    evaluate(target, candidate)


class _WalkKernel(Fixed):
    def __init__(self, support: Support, step: Distribution) -> None:
        super().__init__(support)
        self._step, self.noise_width = step, step.dimension + (not step.symmetric)

    def move(self, chains: int, target: Target) -> Step:
        return Step(lopsided=not self._step.symmetric)

    def draw_noise(self, rng: np.random.Generator, updates: int) -> Floats:
        steps = self._step.draw(rng, updates)
        if self._step.symmetric:
            return steps
        return np.column_stack([steps, log_hastings(self._step.logpdf, steps)])

    def cell_probabilities(self, states: Floats, edges: Floats) -> Floats:
        return self._step.cell_probabilities(edges - states[:, None])
