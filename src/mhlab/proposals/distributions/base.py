"""One face for the distributions that steps and candidates are drawn from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from mhlab.arrays import Floats
from mhlab.errors import InputError
from mhlab.proposals.distributions.checks import Gap


class Distribution(ABC):
    """A continuous distribution over vectors of one length."""

    label: str
    dimension: int
    symmetric = False  # Known to be symmetric about zero, so a step needs no Hastings term.
    gaps: Sequence[Gap] = ()  # Within what it covers.

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Shape (count, dimension)."""

    @abstractmethod
    def logpdf(self, values: Floats) -> Floats:
        """One value per row."""

    def covers(self) -> tuple[Floats, Floats]:
        """The least and greatest value of each coordinate."""
        return np.full(self.dimension, -np.inf), np.full(self.dimension, np.inf)

    def cdf(self, values: Floats) -> Floats:
        """In one dimension, elementwise."""
        raise InputError(f"Exact analysis needs a one-dimensional distribution, not {self.label}.")

    def sf(self, values: Floats) -> Floats:
        return 1.0 - self.cdf(values)

    def cell_probabilities(self, edges: Floats) -> Floats:
        """Between neighbours on the last axis. Each tail uses the form that keeps its digits."""
        below, above = self.cdf(edges), self.sf(edges)
        return np.where(below[..., 1:] < 0.5, np.diff(below), -np.diff(above))


class Separable(Distribution):
    """A distribution whose coordinates are independent."""

    @abstractmethod
    def logpdf_by_coordinate(self, values: Floats) -> Floats: ...

    def logpdf(self, values: Floats) -> Floats:
        each = self.logpdf_by_coordinate(values)
        return each[:, 0] if self.dimension == 1 else np.einsum("ij->i", each)


class Product(Separable):
    """Each coordinate has a distribution of its own."""

    def __init__(self, parts: Sequence[Distribution]) -> None:
        self.parts, self.dimension = parts, len(parts)
        self.label = f"[{', '.join(part.label for part in parts)}]"
        self.symmetric = all(part.symmetric for part in parts)
        self.gaps = [
            gap._replace(coordinate=i) for i, part in enumerate(parts) for gap in part.gaps
        ]

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return np.hstack([part.draw(rng, count) for part in self.parts])

    def logpdf_by_coordinate(self, values: Floats) -> Floats:
        return np.column_stack([part.logpdf(values[:, [i]]) for i, part in enumerate(self.parts)])

    def covers(self) -> tuple[Floats, Floats]:
        lower, upper = np.hstack([np.array(part.covers()) for part in self.parts])
        return lower, upper


class Recipe(ABC):
    """A distribution of mhlab's own, which takes its dimension from the model."""

    @abstractmethod
    def for_dimension(self, dimension: int) -> Distribution: ...
