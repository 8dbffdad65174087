"""Hit-and-run: a uniform direction, then a uniform point on the feasible chord."""

import math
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
from mhlab.proposals.distributions.from_scipy import Named
from mhlab.proposals.distributions.round_steps import directions
from mhlab.proposals.walk import as_increment


@dataclass(frozen=True)
class HitAndRun(Method):
    """Moves along a random line, to a uniform point of the chord that bounds and constraints leave.

    Both ends of a move share its line and chord, and either direction is as likely, so it is
    symmetric.

    Attributes:
        step: The distribution of the distance to go where the chord has no end: a univariate one
            from SciPy. By default it is N(0, 1).
    """

    step: Any = None

    def kernel(self, support: Support) -> Kernel:
        if support.logarithmic.any() or support.free_dimension != support.dimension:
            raise InputError(
                "HitAndRun follows chords between the bounds, so it needs space='natural', and "
                "no parameter of a kind that is transformed, such as a simplex."
            )
        distance = Named("norm", {}) if self.step is None else self.step
        return _ChordKernel(support, as_increment(distance, 1))


class Chord(NamedTuple):
    """The boundaries are `normals @ x <= limits`. A row of noise is a direction, the share of a
    chord at which to stop, and the distance to go if the chord has no end."""

    normals: Floats
    limits: Floats


@proposes(Chord)
def _propose(move: Chord, target: Evaluator, current: Draw, noise: Floats, offer: Offer) -> None:
    candidate, d = offer.candidate.at, target.free_dimension
    for chain in range(noise.shape[0]):
        state, direction = current.at.state[chain], noise[chain]
        behind, ahead = -math.inf, math.inf
        for side in range(move.limits.size):
            slack, approach = move.limits[side], 0.0
            for i in range(d):
                slack -= move.normals[side, i] * state[i]
                approach += move.normals[side, i] * direction[i]
            reach = slack / approach
            ahead = min(ahead, reach if approach > 0.0 else math.inf)
            behind = max(behind, reach if approach < 0.0 else -math.inf)
        length, share, otherwise = ahead - behind, noise[chain, d], noise[chain, d + 1]
        distance = behind + length * share if length < math.inf else otherwise
        for i in range(d):
            candidate.state[chain, i] = state[i] + distance * direction[i]
    evaluate(target, candidate)


class _ChordKernel(Fixed):
    def __init__(self, support: Support, distance: Distribution) -> None:
        super().__init__(support)
        self._distance, self.noise_width = distance, support.free_dimension + 2
        (lower, upper), axes = support.state_bounds(), np.eye(support.free_dimension)
        slopes, limits = support.constraints[:, :-1], support.constraints[:, -1]
        # A constraint holds after rounding, so the chord must take in all that may round to it.
        rounding = np.abs(slopes) @ support.integers / 2
        normals = np.vstack([slopes, axes, -axes])
        limits = np.concatenate([limits + rounding, upper, -lower])
        self._boundaries = Chord(normals[np.isfinite(limits)], limits[np.isfinite(limits)])

    def move(self, chains: int, target: Target) -> Chord:
        return self._boundaries

    def draw_noise(self, rng: np.random.Generator, updates: int) -> Floats:
        lines = directions(rng, updates, self.support.free_dimension)
        return np.column_stack([lines, rng.random(updates), self._distance.draw(rng, updates)])

    def cell_probabilities(self, states: Floats, edges: Floats) -> Floats:
        slopes, limits = self._boundaries.normals[:, 0], self._boundaries.limits
        lower = np.max(limits[slopes < 0] / slopes[slopes < 0], initial=-np.inf)
        upper = np.min(limits[slopes > 0] / slopes[slopes > 0], initial=np.inf)
        if upper - lower < np.inf:
            return np.tile(
                np.diff(np.clip(edges, lower, upper)) / (upper - lower), (len(states), 1)
            )
        gaps = edges - states[:, None]
        backwards = self._distance.cell_probabilities(-gaps[:, ::-1])[:, ::-1]
        return (self._distance.cell_probabilities(gaps) + backwards) / 2
