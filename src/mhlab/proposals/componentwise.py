"""Componentwise updates: one coordinate at a time, each with its own accept or reject."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import carray

from mhlab.arrays import Floats
from mhlab.compiler.routine import Pointer
from mhlab.errors import InputError
from mhlab.model.support import Support
from mhlab.proposals.base import Kernel, Method
from mhlab.proposals.distributions import Separable
from mhlab.proposals.walk import as_step, log_hastings


@dataclass(frozen=True)
class Componentwise(Method):
    """Each step sweeps the coordinates in order, so it costs one evaluation per parameter.

    `step` is a univariate SciPy distribution, or a list with one per coordinate.
    """

    step: Any

    def kernel(self, support: Support) -> Kernel:
        step = as_step(self.step, support.dimension)
        if not isinstance(step, Separable):
            raise InputError("Componentwise needs a one-dimensional step, or a list of them.")
        return _SweepKernel(support, step)


def _move(
    rows: int, x: Pointer, noise: Pointer, settings: Pointer, out: Pointer, _: Pointer
) -> None:
    d = int(settings[0])
    states, updates = carray(x, (rows, d)), carray(noise, (rows, 3))
    candidates = carray(out, (rows, d + 1))
    for row in range(rows):
        for i in range(d):
            candidates[row, i] = states[row, i]
        candidates[row, int(updates[row, 0])] += updates[row, 1]
        candidates[row, d] = updates[row, 2]


class _SweepKernel(Kernel):
    def __init__(self, support: Support, step: Separable) -> None:
        super().__init__(support, 3, _move)
        self.updates_per_step, self._step = support.dimension, step

    def draw_noise(self, rng: np.random.Generator, updates: int) -> Floats:
        noise = np.zeros((updates // self.updates_per_step, self.updates_per_step, 3))
        noise[..., 0] = np.arange(self.updates_per_step)
        noise[..., 1] = steps = self._step.draw(rng, len(noise))
        if not self._step.symmetric:
            noise[..., 2] = log_hastings(self._step.logpdf_by_coordinate, steps)
        return noise.reshape(updates, 3)

    def cell_probabilities(self, states: Floats, edges: Floats) -> Floats:
        return self._step.cell_probabilities(edges - states[:, None])
