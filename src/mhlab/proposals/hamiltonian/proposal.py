"""The Hamiltonian proposal, and how it tunes itself. `leapfrog.py` has the move."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real

import numpy as np

from mhlab.arrays import Floats, as_count
from mhlab.errors import InputError
from mhlab.model.support import Support
from mhlab.proposals.base import Adaptive, Kernel, Method, Pilot, Tuned, longest_window
from mhlab.proposals.hamiltonian.hierarchy import find_pooling
from mhlab.proposals.hamiltonian.leapfrog import MAX_LEAPFROGS, PACE, PathKernel
from mhlab.proposals.hamiltonian.metric import Metric, fit_metric
from mhlab.proposals.hamiltonian.reparameterisation import (
    Pooling,
    gradients_by_position,
    positions_of,
)

ACCEPTANCE = 0.8
_FIRST_WINDOW, _GROWTH = 10, 0.6  # Later windows are this share of all the steps before them.
_LAST_SHARE = 0.15  # Of the burn-in, in which the metric is left alone and the step settles.
_DRAWS_FOR_POOLING = 50
_SDS_BELOW = 3.0  # The log density of a normal posterior has the sd sqrt(dimension / 2).
_WALLED_SHARE = 0.2
_EARLY_LEAPFROGS = 32  # Per ten steps so far. Long paths under a poor metric are wasted.


@dataclass(frozen=True)
class Hamiltonian(Method):
    """Follows the gradient. Each chain finds its own step, path length and metric in its burn-in.

    It always works on the unconstrained scale. `leapfrogs` fixes the number of steps in a path:
    1 is the Langevin proposal. A higher `acceptance` gives a shorter step.
    """

    leapfrogs: int | None = None
    acceptance: float = ACCEPTANCE

    always_unconstrained = True

    def kernel(self, support: Support) -> Kernel:
        if support.integers.any():
            name = support.names[support.integers.argmax()]
            raise InputError(f"{name} is an integer, which has no gradient to follow. Use auto.")
        if not (isinstance(self.acceptance, Real) and 0 < self.acceptance < 1):
            raise InputError(f"acceptance must lie between 0 and 1, not {self.acceptance!r}.")
        leapfrogs = 0 if self.leapfrogs is None else as_count(self.leapfrogs, "leapfrogs", 1)
        return _HamiltonianKernel(support, leapfrogs, float(self.acceptance))


class _HamiltonianKernel(Adaptive):
    def __init__(self, support: Support, leapfrogs: int, acceptance: float) -> None:
        super().__init__(support)
        self._leapfrogs, self._acceptance = leapfrogs, acceptance

    def tune(self, chain: Pilot) -> Tuned:
        exact = chain.surface.use_gradient()
        reason = "" if exact else "the model has no gradient, so it took differences"
        kernel = tune_paths(chain, None, self._leapfrogs, self._acceptance)
        return Tuned(kernel, "hamiltonian", reason)


def _windows(steps: int, longest: int) -> Iterator[int]:
    """Short at first, when every draw teaches much. The last is for the step alone."""
    last = min(max(int(_LAST_SHARE * steps), min(20, steps)), longest)
    done = 0
    while (left := steps - last - done) > 0:
        length = max(_FIRST_WINDOW, int(_GROWTH * done))
        length = min(left if left < 2 * length else length, longest)
        yield length
        done += length
    if last:
        yield last


class WalledInError(Exception):
    """So many paths meet zero density that another move would do better."""


def tune_paths(
    chain: Pilot,
    metric: Metric | None,
    leapfrogs: int = 0,
    acceptance: float = ACCEPTANCE,
    may_give_up: bool = False,
) -> PathKernel:
    """Spend the rest of the burn-in on it. `metric` is a first guess, if there is one."""
    support = chain.surface.target.support
    metric = _first_metric(chain) if metric is None else metric
    pace = np.zeros(1, dtype=PACE)
    pace["step"], pace["horizon"] = 0.5 * support.free_dimension**-0.25, math.pi
    pace["acceptance"] = acceptance
    states = gradients = np.empty((0, support.free_dimension))
    heights = np.empty(0)
    pooling, turns, total = Pooling.join([]), np.array([math.pi]), chain.steps_left
    for steps in _windows(total, longest_window(support)):
        done, walls = total - chain.steps_left, chain.walls
        pace["count"], pace["shortfall"], pace["anchor"] = 0, 0, np.log(pace["step"])
        pace["longest"] = min(_EARLY_LEAPFROGS * (1 + done // 10), MAX_LEAPFROGS)
        seen = np.zeros(steps)
        kernel = PathKernel(support, metric, pooling, pace, leapfrogs, seen, tuning=True)
        trail, _ = chain.run(kernel, steps)
        pace["step"] = np.exp(pace["mean_log_step"])
        turns = seen[seen > 0] if seen.any() else turns
        if not chain.steps_left:
            break
        settled = total / 8 < done < total / 2 and steps >= _DRAWS_FOR_POOLING
        if may_give_up and settled and chain.walls - walls > _WALLED_SHARE * steps:
            raise WalledInError
        # The later half of the window before counts too, unless the chain was on its way in.
        moved, half = trail.accepted == 1, len(states) // 2
        states = np.vstack([states[half:], trail.states[moved]])
        gradients = np.vstack([gradients[half:], trail.gradients[moved]])
        heights = np.append(heights[half:], trail.log_targets[moved])
        first = _arrival(heights, support.free_dimension)
        states, gradients, heights = states[first:], gradients[first:], heights[first:]
        if len(states) >= _DRAWS_FOR_POOLING and chain.surface.has_gradient:
            # Found anew each time, since what suits one stretch of the way in may spoil the rest.
            if pooling.groups.size:
                gradients = chain.surface.gradients(states)
            pooling = find_pooling(chain.surface, states, gradients, pooling)
            gradients = gradients_by_position(pooling, states, gradients)
            chain.go_to(chain.state)  # It forgets its gradient.
        metric = fit_metric(positions_of(pooling, states), gradients, metric)
    pace["horizon"], pace["longest"] = 1.0, MAX_LEAPFROGS
    return PathKernel(support, metric, pooling, pace, leapfrogs, turns, tuning=False)


def _arrival(heights: Floats, dimension: int) -> int:
    """The first draw that is about as high as the latest. A few are kept in any case."""
    if heights.size <= _FIRST_WINDOW:
        return 0
    level = np.median(heights[-_FIRST_WINDOW:]) - _SDS_BELOW * math.sqrt(dimension / 2)
    return min(int(np.argmax(heights > level)), heights.size - _FIRST_WINDOW)


def _first_metric(chain: Pilot) -> Metric:
    """A steep coordinate is a narrow one. A huge one needs a step that changes its last digits."""
    scales = np.maximum(1.0, 1e-3 * np.abs(chain.state))
    if chain.surface.has_gradient:
        slopes = np.nan_to_num(chain.surface.gradients(chain.state[None])[0] * scales)
        scales /= np.sqrt(np.maximum(np.abs(slopes), 1.0))
    return Metric.diagonal(scales)
