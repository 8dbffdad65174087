"""Tunes the Hamiltonian move in windows of steps."""

import math

import numpy as np

from mhlab.arrays import Floats
from mhlab.proposals.base import Fixed, WarmUpChain, longest_window
from mhlab.proposals.hamiltonian import proposal
from mhlab.proposals.hamiltonian.hierarchy import find_pooling
from mhlab.proposals.hamiltonian.leapfrog import MAX_LEAPFROGS, PACE, PathKernel
from mhlab.proposals.hamiltonian.metric import Metric, fit_metric
from mhlab.proposals.hamiltonian.reparameterisation import (
    Pooling,
    gradients_by_position,
    positions_of,
)


class HamiltonianWarmUp:
    """`factor` is that of a guess at the posterior's covariance, if there is one."""

    def __init__(self, chain: WarmUpChain, factor: Floats | None = None) -> None:
        self._chain, self._support = chain, chain.surface.target.support
        self._metric = proposal._first_metric(chain) if factor is None else Metric.of_factor(factor)
        self._pace, d = np.zeros(1, dtype=PACE), self._support.free_dimension
        self._pace["step"], self._pace["horizon"] = 0.5 * d**-0.25, math.pi
        self._pace["acceptance"] = proposal.ACCEPTANCE
        self._states = self._gradients = np.empty((0, d))
        self._heights, self._done = np.empty(0), 0
        self._pooling, self._turns = Pooling.join([]), np.array([math.pi])

    @property
    def straightened(self) -> int:
        return int(self._pooling.effects.size)

    def run(self, steps: int) -> Fixed:
        """Take so many steps, and give the frozen move. It can be called again."""
        pace, support = self._pace, self._support
        for length in proposal._windows(steps, longest_window(support)):
            self._refit()
            pace["count"], pace["shortfall"], pace["anchor"] = 0, 0, np.log(pace["step"])
            pace["longest"] = min(32 * (1 + self._done // 10), MAX_LEAPFROGS)
            seen = np.zeros(length)
            kernel = PathKernel(support, self._metric, self._pooling, pace, 0, seen, tuning=True)
            self._chain.go_to(self._chain.state)
            trace, _ = self._chain.run(kernel, length)
            pace["step"] = np.exp(pace["mean_log_step"])
            self._turns = seen[seen > 0] if seen.any() else self._turns
            self._done += length
            moved, half = trace.accepted == 1, len(self._states) // 2
            self._states = np.vstack([self._states[half:], trace.states[moved]])
            self._gradients = np.vstack([self._gradients[half:], trace.gradients[moved]])
            self._heights = np.append(self._heights[half:], trace.log_targets[moved])
        pace = pace.copy()
        pace["horizon"], pace["longest"] = 1.0, MAX_LEAPFROGS
        return PathKernel(support, self._metric, self._pooling, pace, 0, self._turns, tuning=False)

    def _refit(self) -> None:
        surface = self._chain.surface
        first = proposal._arrival(self._heights, self._support.free_dimension)
        states, gradients = self._states[first:], self._gradients[first:]
        if len(states) >= 50 and surface.has_gradient:
            if self._pooling.groups.size:
                gradients = surface.gradients(states)
            self._pooling = find_pooling(surface, states, gradients, self._pooling)
            gradients = gradients_by_position(self._pooling, states, gradients)
        self._states, self._gradients, self._heights = states, gradients, self._heights[first:]
        self._metric = fit_metric(positions_of(self._pooling, states), gradients, self._metric)
