"""Numbers that carry their Monte Carlo error."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from mhlab.arrays import Floats
from mhlab.reports.tables.formats import plus_minus
from mhlab.study.outcome import Outcome

# A difference counts once it exceeds so many errors. Noise does that about once in 16,000 tries.
ERRORS = 4


@dataclass(frozen=True)
class Estimate:
    """Arithmetic takes the two sides to be independent."""

    value: float
    mcse: float = 0.0  # Zero for an exact value.

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, np.hypot(self.mcse, other.mcse))

    def __truediv__(self, other: "Estimate") -> "Estimate":
        ratio = self.value / other.value
        return Estimate(ratio, np.hypot(self.mcse, ratio * other.mcse) / abs(other.value))

    def __abs__(self) -> "Estimate":
        return Estimate(abs(self.value), self.mcse)

    def log(self) -> "Estimate":
        return Estimate(np.log(self.value), self.mcse / self.value)

    def root(self) -> "Estimate":
        return Estimate(self.value**0.5, self.mcse / (2 * self.value**0.5))

    def __format__(self, spec: str) -> str:
        if not spec:
            return plus_minus(self.value, self.mcse)
        return f"{self.value:{spec}} ± {self.mcse:{spec}}"

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_mcse": self.mcse}


def in_row(row: pd.Series, name: str) -> Estimate:
    return Estimate(row[name], row[f"{name}_mcse"])


def average(values: ArrayLike) -> Estimate:
    sample = np.asarray(values, dtype=float)
    return Estimate(sample.mean(), sample.std(ddof=1) / np.sqrt(sample.size))


def share(events: NDArray[np.bool_]) -> Estimate:
    """The error is Agresti and Coull's, which is not zero just because no event was seen."""
    trials = len(events) + 4
    chance = (np.sum(events) + 2) / trials
    return Estimate(float(events.mean()), np.sqrt(chance * (1 - chance) / trials))


def efficiency(errors: Floats, outcome: Outcome) -> Estimate:
    """ESS per cost, from the errors of the chains' means, as (seed, coordinate) in target sds.

    The mean of n independent draws has a mean squared error of 1 / n. Measured against the true
    mean, a chain that misses a mode gets no credit for mixing well within another. Coordinates
    that are alike are pooled, so more of them need fewer seeds.
    """
    return Estimate(1 / outcome.cost.mean()) / average((errors**2).mean(axis=1))
