"""A step with two humps, which wastes no draws on tiny moves (Yang & Rodriguez 2013)."""

import math

import numpy as np

from mhlab.arrays import Floats
from mhlab.proposals.distributions.normals import standard_normals

# The authors' choices. The humps, with normal noise for the rest of a unit variance; the best size
# in sds of a normal target; and how often it is then accepted.
_HUMP, BEST_SIZE, BEST_ACCEPTANCE = 0.95, 2.3, 0.3


def bactrian_steps(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    humps = np.copysign(_HUMP, rng.random(shape) - 0.5)
    return np.asarray(humps + math.sqrt(1 - _HUMP**2) * standard_normals(rng, shape))
