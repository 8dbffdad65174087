"""The fitted move: a fresh draw from a mixture of Student-t's that approximates the posterior.

Now and then it adds a Bactrian increment instead, which can lead into a tail that the mixture
misses. With a single component most draws are antithetic: one that falls on the chain's own side of
the centre is mirrored. Being on one side is a symmetric relation, so the Hastings term is the same.
So it is with being too far apart on a log scale, for which a candidate is rejected unevaluated.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.native import dot, inlined
from mhlab.model.evaluation import Evaluator, evaluate
from mhlab.model.support import Support
from mhlab.model.target import Target
from mhlab.proposals.base import Draw, Fixed, Offer, proposes
from mhlab.proposals.distributions.bactrian import BEST_SIZE, bactrian_steps
from mhlab.proposals.distributions.normals import standard_normals

_FRESH, _ANTITHETIC, _INCREMENT = range(3)
# It gives means and quantiles 1.4 to 2 times the effective draws, and spreads no fewer. If all were
# antithetic, a lone parameter would change sides at every step.
_ANTITHETIC_SHARE = 0.8
# Twentyfold. A longer leap can overflow, or make an ODE so stiff that its solver never returns.
FAR_ON_LOG_SCALE = 3.0
_SDS_REACHED = 20.0  # On a log scale a tail is exponential, so e ** -20 of the mass lies beyond.


class Normal(NamedTuple):
    centre: Floats
    factor: Floats  # Lower triangular. The covariance is factor @ factor.T.

    @property
    def log_volume(self) -> float:
        return float(np.log(self.factor.diagonal()).sum())

    def sds_to(self, states: Floats) -> Floats:
        """The Mahalanobis distance of one state, or of each row."""
        return np.asarray(
            np.linalg.norm(np.linalg.solve(self.factor, (states - self.centre).T), axis=0)
        )


class Mixture(NamedTuple):
    """A row of noise is an offset in its component's units, the component, and the kind of draw."""

    centres: Floats
    factors: Floats
    inverses: Floats
    sds: Floats
    log_heights: Floats  # Each component's weight over its volume.
    freedom: float
    reach: Floats  # The longest move along each axis.
    offset: Floats  # Scratch.

    @classmethod
    def of(
        cls, normals: Sequence[Normal], weights: Floats, freedom: float, dimension: int
    ) -> "Mixture":
        centres = np.reshape([normal.centre for normal in normals], (-1, dimension))
        factors = np.reshape([normal.factor for normal in normals], (-1, dimension, dimension))
        log_heights = np.log(weights) - [normal.log_volume for normal in normals]
        # Rows of one size keep the inverse accurate when the scales differ by many orders.
        sizes = factors.diagonal(axis1=1, axis2=2)
        inverses = np.linalg.inv(factors / sizes[:, :, None]) / sizes[:, None, :]
        sds = np.linalg.norm(factors, axis=2)
        reach, offset = np.full(dimension, np.inf), np.empty(dimension)
        return cls(centres, factors, inverses, sds, log_heights, freedom, reach, offset)

    def distances_squared(self, states: Floats) -> Floats:
        """(component, state), each in the component's own units."""
        units = (states - self.centres[:, None]) @ self.inverses.transpose(0, 2, 1)
        return np.asarray(np.einsum("kij,kij->ki", units, units))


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
    component, kind = int(noise[0, d]), noise[0, d + 1]
    centre, sds, agreement = move.centres[component], move.sds[component], 0.0
    for i in range(d):
        there[i] = dot(move.factors[component, i, : i + 1], noise[0])
        agreement += there[i] * (here[i] - centre[i]) / sds[i] ** 2
    sign = -1.0 if (kind == _ANTITHETIC) & (agreement > 0) else 1.0
    for i in range(d):
        there[i] = sign * there[i] + (here[i] if kind == _INCREMENT else centre[i])
        there[i] = there[i] if abs(there[i] - here[i]) <= move.reach[i] else math.nan
    if kind == _INCREMENT:
        offer.log_correction[0], candidate.log_proposal[0] = 0.0, math.nan
    else:
        if math.isnan(current.log_proposal[0]):
            current.log_proposal[0] = _log_proposal(move, here)
        candidate.log_proposal[0] = _log_proposal(move, there)
        # A chain so far out that its distance overflows has a correction of -inf, not NaN.
        correction = current.log_proposal[0] - candidate.log_proposal[0]
        offer.log_correction[0] = correction if correction < math.inf else -math.inf
    evaluate(target, candidate.at)


@dataclass(eq=False)
class FittedKernel(Fixed):
    support: Support
    normals: Sequence[Normal]
    shares: Floats  # Of the draws, which each component makes.
    freedom: float
    walk_share: float = 0.0  # Of the steps, which add an increment.

    def __post_init__(self) -> None:
        d = self.support.free_dimension
        self.mixture = mixture = Mixture.of(self.normals, self.shares, self.freedom, d)
        span = np.ptp(mixture.centres, axis=0) + _SDS_REACHED * mixture.sds.max(axis=0)
        np.copyto(mixture.reach, span + FAR_ON_LOG_SCALE, where=self.support.logarithmic)
        self.noise_width = d + 2

    def move(self, chains: int, target: Target) -> Mixture:
        return self.mixture._replace(offset=np.empty_like(self.mixture.offset))  # Chains share it.

    def draw_offsets(self, rng: np.random.Generator, count: int) -> tuple[Floats, np.ndarray]:
        """Draws of the mixture: each in its component's units, and which component that is."""
        offsets = standard_normals(rng, (count, self.support.free_dimension))
        offsets *= np.sqrt(self.freedom / rng.chisquare(self.freedom, (count, 1)))
        if len(self.normals) == 1:
            return offsets, np.zeros(count, dtype=int)
        return offsets, np.searchsorted(np.cumsum(self.shares)[:-1], rng.random(count))

    def draw_noise(self, rng: np.random.Generator, updates: int) -> Floats:
        d = self.support.free_dimension
        noise = np.zeros((updates, d + 2))
        noise[:, :d], noise[:, d] = self.draw_offsets(rng, updates)
        chances = rng.random(updates)
        if len(self.normals) == 1:
            noise[:, d + 1] = np.where(chances > 1 - _ANTITHETIC_SHARE, _ANTITHETIC, _FRESH)
        walks = np.flatnonzero(chances < self.walk_share)
        directions = noise[walks, :d] / np.linalg.norm(noise[walks, :d], axis=1, keepdims=True)
        noise[walks, :d] = BEST_SIZE * bactrian_steps(rng, (walks.size, 1)) * directions
        noise[walks, d + 1] = _INCREMENT
        return noise
