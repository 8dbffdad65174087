"""Increments that are uniform in a ball or on its surface."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from mhlab.arrays import Floats
from mhlab.errors import InputError
from mhlab.proposals.distributions.base import Distribution, Recipe
from mhlab.proposals.distributions.normals import standard_normals


def directions(rng: np.random.Generator, count: int, dimension: int) -> Floats:
    """Uniform unit vectors."""
    values = standard_normals(rng, (count, dimension))
    values /= np.sqrt(np.einsum("ij,ij->i", values, values))[:, None]
    return values


class _Round(Distribution):
    symmetric = True

    def __init__(self, radius: float, dimension: int, filled: bool) -> None:
        self._radius, self.dimension, self._filled = radius, dimension, filled
        self.label = f"{'ball' if filled else 'sphere'}(radius={radius})"
        if not (isinstance(radius, Real) and 0 < radius < math.inf):
            raise InputError(f"{self.label}: the radius must be a positive number.")

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        increments = directions(rng, count, self.dimension) * self._radius
        if self._filled:
            increments *= rng.random((count, 1)) ** (1 / self.dimension)
        return increments

    def tails(self, values: Floats) -> tuple[Floats, Floats]:
        below = np.clip(0.5 + values / (2 * self._radius), 0.0, 1.0)
        return below, 1 - below


@dataclass(frozen=True)
class UniformBall(Recipe):
    """For `RandomWalk`: an increment that is uniform in the ball of this radius."""

    radius: float = 1.0

    def for_dimension(self, dimension: int) -> Distribution:
        """The distribution over so many parameters. mhlab calls this when it sets up a run."""
        return _Round(self.radius, dimension, filled=True)


@dataclass(frozen=True)
class UniformSphere(Recipe):
    """For `RandomWalk`: an increment of this length, in a uniform direction."""

    radius: float = 1.0

    def for_dimension(self, dimension: int) -> Distribution:
        """The distribution over so many parameters, which must be two or more."""
        if dimension == 1:
            raise InputError(
                "In one dimension a point of the sphere is plus or minus the radius, which cannot "
                "reach the whole line. Use a ball."
            )
        return _Round(self.radius, dimension, filled=False)
