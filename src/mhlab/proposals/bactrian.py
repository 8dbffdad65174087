"""A step with two humps, which wastes no draws on tiny moves (Yang & Rodriguez 2013)."""

import math

import numpy as np

from mhlab.arrays import Floats
from mhlab.proposals.distributions import Separable
from mhlab.proposals.normals import standard_normals

_HUMP = 0.95  # The authors' choice. The rest of the unit variance is normal noise.
_WIDTH = math.sqrt(1 - _HUMP**2)


class Bactrian(Separable):
    label, symmetric = "bactrian", True

    def __init__(self, dimension: int) -> None:
        self.dimension = dimension

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        humps = np.copysign(_HUMP, rng.random((count, self.dimension)) - 0.5)
        return humps + _WIDTH * standard_normals(rng, humps.shape)

    def logpdf_by_coordinate(self, values: Floats) -> Floats:
        left, right = (-0.5 * ((values + hump) / _WIDTH) ** 2 for hump in (_HUMP, -_HUMP))
        return np.logaddexp(left, right) - math.log(2 * _WIDTH * math.sqrt(2 * math.pi))
