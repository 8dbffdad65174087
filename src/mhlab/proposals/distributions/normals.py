"""Normal draws from NumPy's uniform ones, by Box and Muller's transform.

Drawing normals is most of a step's cost on a cheap target. This form vectorises, and so takes
about half the time of NumPy's own ziggurat.
"""

import math
from collections.abc import Sequence

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.codegen.vector_math import cos, log, sin
from mhlab.compiler.native import machine_code
from mhlab.proposals.distributions.in_bulk import Source, fill_row


@machine_code
def _fill_pairs(uniforms: Source, pairs: Floats) -> None:
    for chain in range(pairs.shape[0]):
        fill_row(uniforms, chain, pairs[chain])
        first, second = pairs[chain, 0], pairs[chain, 1]
        for i in range(first.size):
            radius = math.sqrt(-2.0 * log(1.0 - first[i]))
            angle = math.pi * (2.0 * second[i] - 1.0)
            first[i], second[i] = radius * cos(angle), radius * sin(angle)


def fill_with_normals(rngs: Sequence[np.random.Generator], out: Floats) -> None:
    """Each generator fills its own row of `out`, which is contiguous."""
    rows = out.reshape(len(rngs), -1)
    is_odd = rows.shape[1] % 2
    padded = np.empty((len(rows), rows.shape[1] + 1)) if is_odd else rows
    assert out.flags.c_contiguous
    _fill_pairs(Source.of("uniform", rngs), padded.reshape(len(rows), 2, -1))
    if is_odd:
        rows[:] = padded[:, :-1]


def standard_normals(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    fill_with_normals([rng], values := np.empty(shape))
    return values
