"""The independence sampler: every candidate comes from one fixed distribution."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import carray

from mhlab.arrays import Floats
from mhlab.compiler.routine import Pointer
from mhlab.errors import InputError
from mhlab.model.support import Support
from mhlab.proposals.base import Kernel, Method, Start
from mhlab.proposals.distributions import Distribution, as_distribution


@dataclass(frozen=True)
class Independence(Method):
    """Draws each candidate from `candidate`, which must cover all of the declared support.

    With `space="unconstrained"`, `candidate` is a distribution on the log or logit scale.
    """

    candidate: Any

    def kernel(self, support: Support) -> Kernel:
        candidate = as_distribution(self.candidate, support.dimension)
        check_coverage(candidate, support)
        return _IndependenceKernel(support, candidate)


def check_coverage(candidate: Distribution, support: Support) -> None:
    for i, (least, greatest) in enumerate(zip(*candidate.covers(), strict=True)):
        if np.isinf(least) and np.isinf(greatest):
            continue
        lower, upper = _extent(support, i)
        slack = 4 * np.spacing(max(abs(end) for end in (least, greatest) if np.isfinite(end)))
        if least > lower + slack or greatest < upper - slack:
            scale = " on the unconstrained scale" if support.unconstrained else ""
            raise InputError(
                f"The proposal {candidate.label} covers [{least:g}, {greatest:g}], so it cannot "
                f"reach all of the declared support of {support.names[i]}, [{lower:g}, {upper:g}]"
                f"{scale}. Use a wider proposal, or declare bounds if the target has them."
            )


def _extent(support: Support, index: int) -> tuple[float, float]:
    """The range of one coordinate, given the bounds and the constraints."""
    lower, upper = support.state_bounds()
    if support.unconstrained or not len(support.constraints):
        return lower[index], upper[index]
    from scipy.optimize import linprog

    def farthest(sign: int) -> float:
        cost = -sign * np.eye(support.dimension)[index]
        rows = support.constraints
        best = linprog(cost, rows[:, :-1], rows[:, -1], bounds=np.column_stack([lower, upper]))
        return float(best.x[index]) if best.success else sign * np.inf

    return farthest(-1), farthest(1)


def _move(
    rows: int, x: Pointer, noise: Pointer, settings: Pointer, out: Pointer, _: Pointer
) -> None:
    # The last entry of a state is the proposal's log density there.
    d = int(settings[0])
    states, fresh = carray(x, (rows, d + 1)), carray(noise, (rows, d + 1))
    candidates = carray(out, (rows, d + 2))
    for i in range(d + 1):
        for row in range(rows):
            candidates[row, i] = fresh[row, i]
    for row in range(rows):
        candidates[row, d + 1] = states[row, d] - fresh[row, d]


class _IndependenceKernel(Kernel):
    def __init__(self, support: Support, candidate: Distribution) -> None:
        super().__init__(support, support.dimension + 1, _move)
        self._candidate = candidate

    def draw_noise(self, rng: np.random.Generator, updates: int) -> Floats:
        values = self._candidate.draw(rng, updates)
        log_density = self._candidate.logpdf(values)
        # A draw that rounded to where the density is zero could never be left, so refuse it.
        log_density[~np.isfinite(log_density)] = np.inf
        return np.column_stack([values, log_density])

    def start(self, point: Floats) -> Start:
        state = self.support.to_state(point)
        with np.errstate(all="ignore"):
            log_density = self._candidate.logpdf(state[None])
        if not np.isfinite(log_density[0]):
            amount = "infinite" if log_density[0] > 0 else "no"
            raise InputError(
                f"The proposal {self._candidate.label} has {amount} density at the start "
                f"({self.support.describe(point)}), so the chain could not leave it properly. "
                "Start inside the proposal's range."
            )
        return Start(point, np.append(state, log_density))

    def cell_probabilities(self, states: Floats, edges: Floats) -> Floats:
        return np.tile(self._candidate.cell_probabilities(edges), (len(states), 1))
