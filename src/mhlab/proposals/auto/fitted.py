"""The fitted move: a fresh draw from a mixture of Student-t's, with a component for each mode.

Now and then it takes a Bactrian step instead, which can lead into a tail that the fit misses.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.native import dot, inlined
from mhlab.model.evaluation import Evaluator, evaluate
from mhlab.model.support import Support
from mhlab.model.target import Target
from mhlab.proposals.auto.bactrian import bactrian_steps
from mhlab.proposals.base import Draw, Fixed, Offer, proposes
from mhlab.proposals.distributions.normals import standard_normals


class Fit(NamedTuple):
    """A normal law for one hill of the posterior."""

    centre: Floats
    factor: Floats  # Lower triangular. The covariance is factor @ factor.T.

    @property
    def log_volume(self) -> float:
        return float(np.log(self.factor.diagonal()).sum())


class Mixture(NamedTuple):
    """A row of noise is an offset in its component's units, the component, and 1 for a step."""

    centres: Floats
    factors: Floats
    inverses: Floats
    log_heights: Floats  # Each component's weight over its volume.
    freedom: float
    offset: Floats  # Scratch.

    @classmethod
    def of(cls, fits: Sequence[Fit], weights: Floats, freedom: float) -> "Mixture":
        centres, factors = map(np.array, zip(*fits, strict=True))
        log_heights = np.log(weights) - [fit.log_volume for fit in fits]
        # Rows of one size keep the inverse accurate when the scales differ by many orders.
        sizes = factors.diagonal(axis1=1, axis2=2)
        inverses = np.linalg.inv(factors / sizes[:, :, None]) / sizes[:, None, :]
        return cls(centres, factors, inverses, log_heights, freedom, np.empty(centres.shape[1]))

    @classmethod
    def marking(cls, fits: Sequence[Fit], dimension: int) -> "Mixture":
        """For measuring distances alone. There may be no fits."""
        if fits:
            return cls.of(fits, np.ones(len(fits)), 1.0)
        none = np.empty((0, dimension, dimension))
        return cls(np.empty((0, dimension)), none, none, np.empty(0), 1.0, np.empty(dimension))

    def distances_squared(self, states: Floats) -> Floats:
        """(state, component), each in the component's own units."""
        units = (states - self.centres[:, None]) @ self.inverses.transpose(0, 2, 1)
        return np.asarray(np.einsum("kij,kij->ik", units, units))

    def log_terms(self, states: Floats) -> Floats:
        """(state, component): the terms of the proposal's density."""
        spreads = np.log1p(self.distances_squared(states) / self.freedom)
        return np.asarray(self.log_heights - (self.freedom + states.shape[1]) / 2 * spreads)


@inlined
def distance_squared(mixture: Mixture, component: int, state: Floats) -> float:
    for i in range(state.size):
        mixture.offset[i] = state[i] - mixture.centres[component, i]
    total = 0.0
    for i in range(state.size):
        total += dot(mixture.inverses[component, i, : i + 1], mixture.offset) ** 2
    return total


@inlined
def _log_proposal(mixture: Mixture, state: Floats) -> float:
    total = 0.0
    for k in range(mixture.log_heights.size):
        spread = math.log(1.0 + distance_squared(mixture, k, state) / mixture.freedom)
        term = mixture.log_heights[k] - 0.5 * (mixture.freedom + state.size) * spread
        total = np.logaddexp(total, term) if k else term
    return total


@proposes(Mixture)
def _propose(move: Mixture, target: Evaluator, current: Draw, noise: Floats, offer: Offer) -> None:
    d, candidate = target.free_dimension, offer.candidate
    here, there = current.at.state[0], candidate.at.state[0]
    component, stepping = int(noise[0, d]), noise[0, d + 1]
    for i in range(d):
        origin = here[i] if stepping else move.centres[component, i]
        there[i] = origin + dot(move.factors[component, i, : i + 1], noise[0])
    if stepping:
        offer.log_correction[0], candidate.log_proposal[0] = 0.0, math.nan
    else:
        if math.isnan(current.log_proposal[0]):
            current.log_proposal[0] = _log_proposal(move, here)
        candidate.log_proposal[0] = _log_proposal(move, there)
        # A chain so far out that its distance overflows has a correction of -inf, not NaN.
        correction = current.log_proposal[0] - candidate.log_proposal[0]
        offer.log_correction[0] = correction if correction < math.inf else -math.inf
    evaluate(target, candidate.at)


class Drawn(NamedTuple):
    offsets: Floats
    components: Floats
    stepping: np.ndarray


class FittedKernel(Fixed):
    def __init__(
        self,
        support: Support,
        fits: Sequence[Fit],
        weights: Floats,
        freedom: float,
        step_share: float,
        step_size: float,
    ) -> None:
        super().__init__(support)
        self.mixture, self._edges = Mixture.of(fits, weights, freedom), np.cumsum(weights)[:-1]
        self._step_share, self._step_size = step_share, step_size
        self.noise_width = support.free_dimension + 2

    def move(self, chains: int, target: Target) -> Mixture:
        return self.mixture

    @staticmethod
    def read(noise: Floats) -> Drawn:
        return Drawn(noise[:, :-2], noise[:, -2], noise[:, -1] == 1)

    def draw_noise(self, rng: np.random.Generator, updates: int) -> Floats:
        d, freedom = self.support.free_dimension, self.mixture.freedom
        noise, normals = np.zeros((updates, d + 2)), standard_normals(rng, (updates, d))
        stretches = np.sqrt(freedom / rng.chisquare(freedom, updates))
        steps = np.flatnonzero(rng.random(updates) < self._step_share)
        lengths = self._step_size * bactrian_steps(rng, steps.shape)
        stretches[steps] = lengths / np.sqrt(np.square(normals[steps]).sum(axis=1))
        np.multiply(normals, stretches[:, None], out=noise[:, :d])
        if self._edges.size:
            noise[:, d] = np.searchsorted(self._edges, rng.random(updates))
        noise[steps, d + 1] = 1.0
        return noise
