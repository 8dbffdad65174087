"""Normal draws from NumPy's uniform ones, by Box and Muller's transform.

Drawing normals is most of a step's cost on a cheap target. This form vectorises, and so takes
about half the time of NumPy's own ziggurat.
"""

import math

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.codegen.vector_math import cos, log, sin
from mhlab.compiler.native import machine_code


@machine_code
def _transform(first: Floats, second: Floats) -> None:
    for i in range(first.size):
        radius = math.sqrt(-2.0 * log(1.0 - first[i]))
        angle = math.pi * (2.0 * second[i] - 1.0)
        first[i], second[i] = radius * cos(angle), radius * sin(angle)


def standard_normals(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    size = math.prod(shape)
    values = rng.random((2, (size + 1) // 2))
    _transform(values[0], values[1])
    return values.ravel()[:size].reshape(shape)
