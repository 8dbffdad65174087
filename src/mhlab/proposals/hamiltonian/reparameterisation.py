"""Straightens a hierarchy's funnel, by a change of coordinates under the Hamiltonian move.

Given the rest of the model, a group's effect is close to normal. Its precision is the data's plus
the prior's, and its mean lies between theirs. The path follows each effect in units of that law,
so it is non-centred where the group's scale is small, and centred where the data speak. Any such
map is exact, with its Jacobian. A poor one costs speed alone. `hierarchy.py` finds it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.native import inlined, machine_code

# The prior's precision on a group is proportional to exp(power * (state[scale] - anchor)).
GROUP = np.dtype([("scale", "i8"), ("power", "f8"), ("anchor", "f8"), ("size", "i8")])
EFFECT = np.dtype(
    [
        ("index", "i8"),
        ("data_precision", "f8"),
        ("data_pull", "f8"),  # The data's precision times their mean.
        ("prior_precision", "f8"),  # At the anchor.
        ("prior_intercept", "f8"),
        ("links", "i8"),  # How many terms the prior's mean has beyond its intercept.
        # Worked out for the present state:
        ("prior_mean", "f8"),
        ("shrinkage", "f8"),  # The prior's share of the precision.
        ("mean", "f8"),
        ("sd", "f8"),
    ]
)
LINK = np.dtype([("parent", "i8"), ("slope", "f8")])
_TINY, _HUGE = 1e-100, 1e100  # A product of sds is turned into a log before it can leave a float.


class Pooling(NamedTuple):
    """Each group's effects follow those of the group before, and so do each effect's links.

    A group's scale and parents may be effects of earlier groups, but not of later ones.
    """

    groups: np.ndarray
    effects: np.ndarray
    links: np.ndarray

    @classmethod
    def join(cls, parts: Sequence["Pooling"]) -> "Pooling":
        empty = cls(np.zeros(0, GROUP), np.zeros(0, EFFECT), np.zeros(0, LINK))
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))


@inlined
def convert(pooling: Pooling, position: Floats, state: Floats, to_state: bool) -> float:
    """Fill in the effects of `state` from `position`, or the reverse. Returns the log Jacobian."""
    first, link, log_jacobian, product = 0, 0, 0.0, 1.0
    for group in pooling.groups:
        factor = math.exp(group.power * (state[group.scale] - group.anchor))
        for effect in pooling.effects[first : first + group.size]:
            prior_mean, prior_precision = effect.prior_intercept, factor * effect.prior_precision
            for term in pooling.links[link : link + effect.links]:
                prior_mean += term.slope * state[term.parent]
            link += effect.links
            variance = 1.0 / (effect.data_precision + prior_precision)
            effect.prior_mean, effect.shrinkage = prior_mean, prior_precision * variance
            effect.mean = effect.data_pull * variance + effect.shrinkage * prior_mean
            effect.sd = math.sqrt(variance)
            if to_state:
                state[effect.index] = effect.mean + effect.sd * position[effect.index]
            else:
                position[effect.index] = (state[effect.index] - effect.mean) / effect.sd
            product *= effect.sd
            if not _TINY < product < _HUGE:
                log_jacobian, product = log_jacobian + math.log(product), 1.0
        first += group.size
    return log_jacobian + math.log(product) if first else 0.0


@inlined
def pull_back(pooling: Pooling, state: Floats, gradient: Floats) -> None:
    """After `convert`: make the gradient one by the position, with the Jacobian's part."""
    last, link = pooling.effects.size, pooling.links.size
    for group in pooling.groups[::-1]:
        by_scale = 0.0
        for effect in pooling.effects[last - group.size : last][::-1]:
            slope = gradient[effect.index]
            shift = effect.prior_mean - 0.5 * (effect.mean + state[effect.index])
            by_scale += effect.shrinkage * (slope * shift - 0.5)
            for term in pooling.links[link - effect.links : link]:
                gradient[term.parent] += slope * effect.shrinkage * term.slope
            link -= effect.links
            gradient[effect.index] = slope * effect.sd
        gradient[group.scale] += group.power * by_scale
        last -= group.size


@machine_code
def _convert_rows(pooling: Pooling, positions: Floats, states: Floats, gradients: Floats) -> None:
    for row in range(states.shape[0]):
        convert(pooling, positions[row], states[row], False)
        if gradients.size:
            pull_back(pooling, states[row], gradients[row])


def positions_of(pooling: Pooling, states: Floats) -> Floats:
    positions = states.copy()
    if pooling.groups.size:
        _convert_rows(pooling, positions, states, np.empty((0, 0)))
    return positions


def gradients_by_position(pooling: Pooling, states: Floats, gradients: Floats) -> Floats:
    gradients = gradients.copy()
    if pooling.groups.size:
        _convert_rows(pooling, states.copy(), states, gradients)
    return gradients
