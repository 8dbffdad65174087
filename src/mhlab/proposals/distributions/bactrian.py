"""An increment with two humps, which wastes no steps on tiny moves (Yang & Rodriguez 2013)."""

import math

import numpy as np

from mhlab.arrays import Floats
from mhlab.proposals.distributions.base import Distribution
from mhlab.proposals.distributions.normals import standard_normals

# The authors' choices. The humps, with normal noise for the rest of a unit variance; the best size
# in sds of a normal target; and how often it is then accepted.
_HUMP, BEST_SIZE, BEST_ACCEPTANCE = 0.95, 2.3, 0.3
_LEAP_SHARE, _LOG_LEAP = 0.3, 4.0  # So many increments are leaps, up to e ** 4 times as long.


def bactrian_steps(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    humps = np.copysign(_HUMP, rng.random(shape) - 0.5)
    return np.asarray(humps + math.sqrt(1 - _HUMP**2) * standard_normals(rng, shape))


class Bactrian(Distribution):
    """One for each coordinate. Those marked in `leaps` now and then take a far longer one."""

    label, symmetric, separable = "bactrian", True, True

    def __init__(self, leaps: np.ndarray) -> None:
        self._leaps, self.dimension = leaps, len(leaps)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        values = bactrian_steps(rng, (count, self.dimension))
        if self._leaps.any():
            chances = rng.random((count, self._leaps.sum())) / _LEAP_SHARE
            values[:, self._leaps] *= np.where(chances < 1, np.exp(_LOG_LEAP * chances), 1.0)
        return values
