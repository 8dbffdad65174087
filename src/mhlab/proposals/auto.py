"""The self-tuning proposal: a fitted Student-t independence move, mixed with a Bactrian walk."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numba import carray

from mhlab.arrays import Floats
from mhlab.compiler.routine import Pointer
from mhlab.model.support import Support
from mhlab.proposals.base import Kernel, Method, Start, Tuner
from mhlab.proposals.normals import standard_normals

if TYPE_CHECKING:
    from mhlab.model.target import Target
    from mhlab.proposals.first_fit import Fit

DEGREES_OF_FREEDOM = 7.0
HUMP = 0.95  # A Bactrian step is +-HUMP plus normal noise, with variance 1 (Yang & Rodriguez 2013).


@dataclass(frozen=True)
class Auto(Method):
    """Needs no tuning. Each chain fits the posterior during its burn-in, and then freezes the fit.

    It always works on the unconstrained scale, so a start must be strictly inside the bounds.
    """

    always_unconstrained = True

    def kernel(self, support: Support) -> Kernel:
        return _AutoKernel(support)


def _move(
    rows: int, x: Pointer, noise: Pointer, settings: Pointer, out: Pointer, _: Pointer
) -> None:
    # A state is z, then u with z = centre + factor @ u. Both kinds of move are simple in u.
    d = int(settings[0])
    for row in range(rows):
        state, random = carray(x, (rows, 2 * d))[row], carray(noise, (rows, d + 3))[row]
        fit, candidate = (
            carray(settings, (rows, 3 + d + d * d))[row],
            carray(out, (rows, 2 * d + 1))[row],
        )
        fitted_share, walk_scale = fit[1], fit[2]
        choice, chi_square, hump_noise = random[d], random[d + 1], random[d + 2]
        noise_norm = state_norm = log_hastings = 0.0
        for i in range(d):
            noise_norm += random[i] * random[i]
            state_norm += state[d + i] * state[d + i]
        if choice < fitted_share:
            kept, stretch = 0.0, math.sqrt(DEGREES_OF_FREEDOM / chi_square)
            norm = stretch * stretch * noise_norm
            odds = (DEGREES_OF_FREEDOM + norm) / (DEGREES_OF_FREEDOM + state_norm)
            log_hastings = 0.5 * (DEGREES_OF_FREEDOM + d) * math.log(odds)
        else:
            length = walk_scale * (HUMP + math.sqrt(1.0 - HUMP * HUMP) * hump_noise)
            kept, stretch = 1.0, length / math.sqrt(noise_norm)
        for i in range(d):
            candidate[d + i] = kept * state[d + i] + stretch * random[i]
            offset = 0.0
            for j in range(i + 1):
                offset += fit[3 + d + i * d + j] * candidate[d + j]
            candidate[i] = fit[3 + i] + offset
        candidate[2 * d] = log_hastings


class _AutoKernel(Kernel):
    def __init__(self, support: Support) -> None:
        super().__init__(support, support.dimension + 3, _move)
        self._first_fits: dict[Start, Fit] = {}

    def draw_noise(self, rng: np.random.Generator, updates: int) -> Floats:
        return np.column_stack(
            [
                standard_normals(rng, (updates, self.support.dimension)),
                rng.random(updates),
                rng.chisquare(DEGREES_OF_FREEDOM, updates),
                standard_normals(rng, (updates,)),
            ]
        )

    def start(self, point: Floats) -> Start:
        return Start(point, np.append(self.support.to_state(point), np.zeros_like(point)))

    def tuners(self, target: "Target", starts: Sequence[Start], stop: Any) -> Sequence[Tuner]:
        from mhlab.proposals.adaptation import Adaptation
        from mhlab.proposals.first_fit import first_fit

        # The first fit uses no random numbers, so chains from one start would all find the same.
        for start in starts:
            if start not in self._first_fits:
                self._first_fits[start] = first_fit(target, start.state[: start.point.size], stop)
        return [Adaptation(self._first_fits[start]) for start in starts]
