"""The random walk: the candidate is the state plus a step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import carray

from mhlab.arrays import Floats
from mhlab.compiler.routine import Pointer
from mhlab.errors import InputError
from mhlab.model.support import Support
from mhlab.proposals.base import Kernel, Method
from mhlab.proposals.distributions import Distribution, as_distribution


@dataclass(frozen=True)
class RandomWalk(Method):
    """Adds a draw from `step` to the state. A lopsided step gets its Hastings term.

    `step` is a SciPy distribution (a univariate one applies to each coordinate), a list with
    one per coordinate, a `UniformBall` or a `UniformSphere`.
    """

    step: Any

    def kernel(self, support: Support) -> Kernel:
        return _WalkKernel(support, as_step(self.step, support.dimension))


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


def _move(
    rows: int, x: Pointer, noise: Pointer, settings: Pointer, out: Pointer, _: Pointer
) -> None:
    d, lopsided = int(settings[0]), int(settings[1])
    states, steps = carray(x, (rows, d)), carray(noise, (rows, d + lopsided))
    candidates = carray(out, (rows, d + 1))
    for row in range(rows):
        candidates[row, 0] = states[row, 0] + steps[row, 0]
        candidates[row, d] = steps[row, d] if lopsided else 0.0
    if d > 1:  # Apart, so that one parameter pays for no inner loop.
        for row in range(rows):
            for i in range(d):
                candidates[row, i] = states[row, i] + steps[row, i]


class _WalkKernel(Kernel):
    def __init__(self, support: Support, step: Distribution) -> None:
        lopsided = not step.symmetric
        super().__init__(support, step.dimension + lopsided, _move, [lopsided])
        self._step = step

    def draw_noise(self, rng: np.random.Generator, updates: int) -> Floats:
        steps = self._step.draw(rng, updates)
        if self._step.symmetric:
            return steps
        return np.column_stack([steps, log_hastings(self._step.logpdf, steps)])

    def cell_probabilities(self, states: Floats, edges: Floats) -> Floats:
        return self._step.cell_probabilities(edges - states[:, None])
