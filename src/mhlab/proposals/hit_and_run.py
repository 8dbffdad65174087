"""Hit-and-run: a uniform direction, then a uniform point on the feasible chord."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import carray

from mhlab.arrays import Floats
from mhlab.compiler.routine import Pointer
from mhlab.errors import InputError
from mhlab.model.support import Support
from mhlab.proposals.base import Kernel, Method
from mhlab.proposals.distributions import Distribution
from mhlab.proposals.round_steps import directions
from mhlab.proposals.scipy_distributions import Named
from mhlab.proposals.walk import as_step


@dataclass(frozen=True)
class HitAndRun(Method):
    """Moves along a random line, to a uniform point of the chord that bounds and constraints leave.

    Where the chord has no end, the distance is drawn from `step`, N(0, 1) by default. Both ends of
    a move share its line and chord, and either direction is as likely, so it is symmetric.
    """

    step: Any = None

    def kernel(self, support: Support) -> Kernel:
        if support.unconstrained and support.transforms.any():
            raise InputError(
                "HitAndRun follows chords between the bounds, so it needs space='natural'."
            )
        return _ChordKernel(
            support, as_step(Named("norm", {}) if self.step is None else self.step, 1)
        )


def _move(
    rows: int, x: Pointer, noise: Pointer, settings: Pointer, out: Pointer, _: Pointer
) -> None:
    d, count = int(settings[0]), int(settings[1])
    for row in range(rows):
        state, line = carray(x, (rows, d))[row], carray(noise, (rows, d + 2))[row]
        behind, ahead = -math.inf, math.inf
        for wall in range(2, 2 + count * (d + 1), d + 1):
            slack, approach = settings[wall + d], 0.0
            for i in range(d):
                slack -= settings[wall + i] * state[i]
                approach += settings[wall + i] * line[i]
            reach = slack / approach
            ahead = min(ahead, reach if approach > 0.0 else math.inf)
            behind = max(behind, reach if approach < 0.0 else -math.inf)
        length = ahead - behind
        distance = behind + length * line[d] if length < math.inf else line[d + 1]
        candidate = carray(out, (rows, d + 1))[row]
        for i in range(d):
            candidate[i] = state[i] + distance * line[i]
        candidate[d] = 0.0


class _ChordKernel(Kernel):
    def __init__(self, support: Support, step: Distribution) -> None:
        axes = np.eye(support.dimension)
        walls = np.vstack(
            [
                support.constraints,
                np.column_stack([axes, support.upper]),
                np.column_stack([-axes, -support.lower]),
            ]
        )
        self._walls, self._step = walls[np.isfinite(walls[:, -1])], step
        super().__init__(
            support, support.dimension + 2, _move, [len(self._walls), *self._walls.flat]
        )

    def draw_noise(self, rng: np.random.Generator, updates: int) -> Floats:
        lines = directions(rng, updates, self.support.dimension)
        return np.column_stack([lines, rng.random(updates), self._step.draw(rng, updates)])

    def cell_probabilities(self, states: Floats, edges: Floats) -> Floats:
        slopes, limits = self._walls.T
        lower = np.max(limits[slopes < 0] / slopes[slopes < 0], initial=-np.inf)
        upper = np.min(limits[slopes > 0] / slopes[slopes > 0], initial=np.inf)
        if upper - lower < np.inf:
            return np.tile(
                np.diff(np.clip(edges, lower, upper)) / (upper - lower), (len(states), 1)
            )
        gaps = edges - states[:, None]
        backwards = self._step.cell_probabilities(-gaps[:, ::-1])[:, ::-1]
        return (self._step.cell_probabilities(gaps) + backwards) / 2
