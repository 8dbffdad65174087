"""The mass matrix. Its inverse is an idea of the posterior's covariance: a scale per coordinate,
and a few directions that are longer or shorter than those scales say.

Both come from comparing the spread of the draws with that of their gradients (Seyboldt, Carlson &
Carpenter 2026). For a normal posterior that is exact, however few the draws.
"""

from typing import NamedTuple

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.native import dot, inlined

_MAX_DIRECTIONS = 24  # Each costs as much as a term of the model in all the parameters.
_WORTHWHILE = 1.6  # A variance that is out by less hardly slows the trajectories.
_MAX_DRAWS = 400  # For the directions, whose cost grows with the cube of this.
_FEWEST_DRAWS = 15  # For the directions too. With fewer they are mostly noise.
_MAX_CHANGE = 1e3  # Of a scale in one window, so that a stray gradient cannot ruin it.
_HUGE = 1e100  # The directions need its square. Only a chain that is still on its way in has it.
_RIDGE = 0.05  # Anything from 0.01 to 0.3 does about as well.
_SPARE_ENERGY_ERROR = 0.5  # For slow coordinates. Half as much again shortens the step by a tenth.


class MassMatrix(NamedTuple):
    """The inverse is `diag(scales ** 2) + directions.T @ diag(stretches - 1) @ directions`."""

    scales: Floats
    directions: Floats  # Rows, which are orthonormal once divided by the scales.
    stretches: Floats

    @classmethod
    def diagonal(cls, scales: Floats) -> "MassMatrix":
        return cls(scales, np.empty((0, scales.size)), np.empty(0))

    @classmethod
    def of_factor(cls, factor: Floats) -> "MassMatrix":
        """With the inverse nearest to the covariance `factor @ factor.T`."""
        spread, sharpness = (
            np.linalg.norm(factor, axis=1),
            np.linalg.norm(np.linalg.inv(factor), axis=0),
        )
        scales = np.sqrt(spread) / np.sqrt(sharpness)
        axes, lengths, _ = np.linalg.svd(factor / scales[:, None])
        return _keep_extremes(scales, axes, lengths**2)

    def momenta(self, normals: Floats) -> Floats:
        """Rows of standard normals become draws whose covariance is the mass matrix."""
        if self.stretches.size:
            axes = self.directions / self.scales
            normals += (normals @ axes.T * (self.stretches**-0.5 - 1)) @ axes
        normals /= self.scales
        return normals


@inlined
def divide(mass: MassMatrix, vector: Floats, out: Floats) -> None:
    """Write the inverse of the mass matrix times `vector` to `out`."""
    for i in range(out.size):
        out[i] = mass.scales[i] * mass.scales[i] * vector[i]
    for k in range(mass.stretches.size):
        direction = mass.directions[k]
        amount = (mass.stretches[k] - 1.0) * dot(direction, vector)
        for i in range(out.size):
            out[i] += amount * direction[i]


def fit_mass_matrix(states: Floats, gradients: Floats, old: MassMatrix) -> MassMatrix:
    """From rows of distinct draws. A coordinate that they say nothing about keeps its scale."""
    if len(states) < 3:
        return old
    offsets, forces = (states - states.mean(axis=0)) / old.scales, gradients * old.scales
    forces -= forces.mean(axis=0)
    spread, sharpness = np.linalg.norm(offsets, axis=0), np.linalg.norm(forces, axis=0)
    flat = ~(sharpness > 1e-9 * spread)
    # A flat stretch has no gradient to compare with, so there the draws' own sd has the last word.
    limit = np.maximum(4 * spread / np.sqrt(len(states)), np.where(flat, 0.0, _MAX_CHANGE))
    change = np.minimum(np.sqrt(spread / sharpness), limit)
    change = np.where((change > 0) & (change < np.inf), change, 1.0)
    scales, stride = old.scales * change, -(-len(states) // _MAX_DRAWS)
    if len(states) < _FEWEST_DRAWS or scales.size == 1 or not (spread * sharpness < _HUGE).all():
        return MassMatrix.diagonal(scales)
    mass = _with_directions(scales, offsets[::stride] / change, forces[::stride] * change)
    return _hasten_slow_coordinates(mass, states, gradients)


def _hasten_slow_coordinates(mass: MassMatrix, states: Floats, gradients: Floats) -> MassMatrix:
    """Raise the variance of each coordinate that spreads further than `mass` says.

    Such a coordinate is sharp in places and wide overall, as where a coefficient is either off or
    on. The geometric mean of the two leaves it slow to cross. The energy error is a sum of fourth
    powers of frequencies, about 1 for each coordinate, so among many a few can go much faster.
    """
    assumed = mass.scales**2 + (mass.stretches - 1) @ mass.directions**2
    variances = states.var(axis=0)
    is_slow = np.isfinite(variances) & (variances > _WORTHWHILE * assumed)
    if not is_slow.any():
        return mass
    squared_frequency = np.sqrt(_SPARE_ENERGY_ERROR / is_slow.mean())
    added = np.fmin(variances - assumed, squared_frequency / gradients.var(axis=0))
    scales = np.sqrt(mass.scales**2 + np.where(is_slow, added, 0.0))
    # The same low-rank term, with directions that are orthonormal under the new scales.
    span, weights = np.linalg.qr((mass.directions / scales).T)
    excess, turn = np.linalg.eigh(weights * (mass.stretches - 1) @ weights.T)
    stretches = np.maximum(1 + excess, mass.stretches.min(initial=1.0))  # Rounding could leave 0.
    return MassMatrix(scales, np.ascontiguousarray((span @ turn).T * scales), stretches)


def _with_directions(scales: Floats, offsets: Floats, forces: Floats) -> MassMatrix:
    """The geometric mean of the draws' covariance and the inverse of the gradients'."""
    count, dimension = offsets.shape
    span = None
    if dimension > 2 * count:
        span = np.linalg.qr(np.vstack([offsets, forces]).T).Q
        offsets, forces = offsets @ span, forces @ span
    # With fewer draws than dimensions, most of what sticks out is noise. A ridge hides it.
    ridge = 1e-8 + _RIDGE * min(dimension / count, 2.0) ** 2
    spread = offsets.T @ offsets / count + ridge * np.eye(offsets.shape[1])
    values, axes = np.linalg.eigh(forces.T @ forces / count)
    sharpness = np.sqrt(np.abs(values) + ridge)
    middle, turn = np.linalg.eigh((axes * sharpness).T @ spread @ (axes * sharpness))
    factor = axes / sharpness @ turn * np.abs(middle) ** 0.25
    stretches, axes = np.linalg.eigh(factor @ factor.T)
    return _keep_extremes(scales, axes if span is None else span @ axes, stretches)


def _keep_extremes(scales: Floats, axes: Floats, stretches: Floats) -> MassMatrix:
    sizes = np.nan_to_num(np.abs(np.log(stretches)), posinf=0.0)
    kept = np.argsort(-sizes)[:_MAX_DIRECTIONS]
    kept = kept[sizes[kept] > np.log(_WORTHWHILE)]
    return MassMatrix(scales, np.ascontiguousarray(axes.T[kept] * scales), stretches[kept])
