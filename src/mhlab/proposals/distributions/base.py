"""One face for the distributions that increments and candidates are drawn from."""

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
    symmetric = False  # Known to be symmetric about zero, so an increment needs no Hastings term.
    separable = False  # Its coordinates are independent.
    gaps: Sequence[Gap] = ()  # Within what it covers.

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Shape (count, dimension)."""

    def fill(self, rngs: Sequence[np.random.Generator], out: Floats) -> None:
        """The same for a group of chains, as (chain, draw, coordinate)."""
        for rng, own in zip(rngs, out, strict=True):
            own[:] = self.draw(rng, len(own))

    def log_terms(self, values: Floats) -> Floats:
        """For each row, terms that sum to its log density: one per coordinate, if separable."""
        raise InputError(
            f"{self.label} cannot serve as a candidate, nor as a step beside a lopsided one. For "
            "one coordinate, use stats.uniform."
        )

    def logpdf(self, values: Floats) -> Floats:
        terms = self.log_terms(values)
        return terms[:, 0] if terms.shape[1] == 1 else np.einsum("ij->i", terms)

    def covers(self) -> tuple[Floats, Floats]:
        """The least and greatest value of each coordinate."""
        return np.full(self.dimension, -np.inf), np.full(self.dimension, np.inf)

    def tails(self, values: Floats) -> tuple[Floats, Floats]:
        """In one dimension: the probability below each value, and that above it."""
        raise InputError(f"Exact analysis needs a one-dimensional distribution, not {self.label}.")

    def cell_probabilities(self, edges: Floats) -> Floats:
        """Between neighbours on the last axis. Each tail uses the form that keeps its digits."""
        below, above = self.tails(edges)
        return np.where(below[..., 1:] < 0.5, np.diff(below), -np.diff(above))


class Product(Distribution):
    """Each coordinate has a distribution of its own."""

    separable = True

    def __init__(self, parts: Sequence[Distribution]) -> None:
        self.parts, self.dimension = parts, len(parts)
        self.label = f"[{', '.join(part.label for part in parts)}]"
        self.symmetric = all(part.symmetric for part in parts)
        self.gaps = [
            gap._replace(coordinate=i) for i, part in enumerate(parts) for gap in part.gaps
        ]

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return np.hstack([part.draw(rng, count) for part in self.parts])

    def log_terms(self, values: Floats) -> Floats:
        return np.column_stack([part.logpdf(values[:, [i]]) for i, part in enumerate(self.parts)])

    def covers(self) -> tuple[Floats, Floats]:
        lower, upper = np.hstack([np.array(part.covers()) for part in self.parts])
        return lower, upper


class Recipe(ABC):
    """A distribution of mhlab's own, which takes its dimension from the model."""

    @abstractmethod
    def for_dimension(self, dimension: int) -> Distribution:
        """The distribution over so many parameters. mhlab calls this when it sets up a run.

        Raises:
            InputError: If its settings are invalid, or it cannot serve in that many dimensions.
        """
