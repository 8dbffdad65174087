"""A one-parameter posterior, as quadrature found it."""

from dataclasses import dataclass

import numpy as np

from mhlab.arrays import Floats


@dataclass(frozen=True)
class Posterior:
    mean: float  # NaN, like `sd`, if the tails are too heavy for it.
    sd: float
    error: float  # Of the mean and of the sd.
    points: Floats
    cumulative: Floats
    density: Floats
    fault: str = ""  # Why there is no posterior, if there is none. All else is then NaN.

    def cdf(self, values: Floats) -> Floats:
        return np.asarray(np.interp(values, self.points, self.cumulative, left=0.0, right=1.0))

    def pdf(self, grid: Floats) -> Floats:
        return np.asarray(np.interp(grid, self.points, self.density, left=0.0, right=0.0))
