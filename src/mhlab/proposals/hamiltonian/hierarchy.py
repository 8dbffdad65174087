"""Finds the hierarchies in a model from its gradient alone, for `pooling.py` to straighten.

Changing a group's log scale multiplies one term of the gradient, the prior's, by a constant. That
shows which coordinate is a scale, and parts the prior from the data in each of its effects.
"""

from typing import NamedTuple

import numpy as np

from mhlab.arrays import Floats
from mhlab.model.surface import Surface
from mhlab.proposals.hamiltonian.reparameterisation import (
    EFFECT,
    GROUP,
    LINK,
    Pooling,
    gradients_by_position,
)

_CANDIDATES = 32  # For the scale: so many on a log scale, and as many others.
_SHIFT = 0.5  # Of a log scale.
_NUDGE = 1e-3  # Of an effect, in sds.
_EXACT = 1e-5
_MAX_PARENTS = 16
_MAX_NUMBERS = 10**7  # A gradient is taken for each effect, and all are held at once.
# Pooling must cut the spread of the scale's gradient to this share. It need only do no harm (the
# second) where the sd of the log precision is above the third, so that the neck is within reach.
_GAIN, _GAIN_IF_LOOSE, _LOOSE = 0.6, 1.15, 0.35


class _Scale(NamedTuple):
    coordinate: int
    power: float
    involved: np.ndarray  # The coordinates whose gradient it multiplies.


def find_pooling(surface: Surface, states: Floats, gradients: Floats, known: Pooling) -> Pooling:
    """From some draws with their gradients, and the pooling under which they were made."""
    sds = 1 / gradients.std(axis=0)  # Each coordinate's, roughly, given the others.
    anchor, parts = states.mean(axis=0), []
    taken = np.zeros(anchor.size, dtype=bool)
    tension = states.std(axis=0) * gradients.std(axis=0)  # 1 for an independent normal.
    order, logarithmic = np.argsort(-tension), surface.target.support.logarithmic
    candidates = np.concatenate(
        [order[logarithmic[order] == kind][:_CANDIDATES] for kind in (1, 0)]
    )
    # Once the draws span a funnel, its effects show more tension than its scale does.
    candidates = np.append(candidates, np.setdiff1d(known.groups["scale"], candidates))
    # The upper levels of a hierarchy are the smaller ones, and must come first.
    for scale in sorted(_scales(surface, anchor, candidates), key=lambda s: s.involved.size):
        part = _pool(surface, anchor, sds, scale, taken)
        before = gradients[:, scale.coordinate].std()
        after = gradients_by_position(part, states, gradients)[:, scale.coordinate].std()
        if after < before * (_GAIN_IF_LOOSE if abs(scale.power) > _LOOSE * after else _GAIN):
            parts.append(part)
            taken[[scale.coordinate, *part.effects["index"], *part.links["parent"]]] = True
    return Pooling.join(parts)


def _scales(surface: Surface, anchor: Floats, candidates: np.ndarray) -> list[_Scale]:
    trials = np.tile(anchor, (2, candidates.size, 1))
    trials[:, np.arange(candidates.size), candidates] += [[_SHIFT], [2 * _SHIFT]]
    slopes = surface.gradients(np.vstack([anchor, *trials]))
    here, (near, far) = slopes[0], slopes[1:].reshape(trials.shape)
    changed = np.abs(near - here) > 1e-9 * np.abs(here)
    changed[np.arange(candidates.size), candidates] = False
    powers = np.log((far - near) / (near - here)) / _SHIFT
    # An sd has the power -2, a variance -1 and a precision 1.
    whole = changed & (np.abs(powers - np.round(powers)) < _EXACT) & (np.abs(powers) > 0.5)
    found = []
    for row in np.flatnonzero(2 * whole.sum(axis=1) > changed.sum(axis=1)):
        power = float(np.round(powers[row, whole[row].argmax()]))
        involved = np.flatnonzero(whole[row] & (np.round(powers[row]) == power))
        if involved.size * anchor.size <= _MAX_NUMBERS:
            found.append(_Scale(int(candidates[row]), power, involved))
    return found


def _pool(
    surface: Surface, anchor: Floats, sds: Floats, scale: _Scale, taken: np.ndarray
) -> Pooling:
    involved, nudges = scale.involved, _NUDGE * sds[scale.involved]
    trials = np.tile(anchor, (involved.size + 1, 1))
    trials[1 + np.arange(involved.size), involved] += nudges
    total = surface.gradients(trials)[:, involved]
    trials[:, scale.coordinate] += _SHIFT
    prior = (surface.gradients(trials)[:, involved] - total) / np.expm1(scale.power * _SHIFT)
    precision = ((prior[0] - prior[1:]) / nudges[:, None]).T
    own = precision.diagonal()
    linked = np.abs(precision) > _EXACT * np.sqrt(np.abs(np.outer(own, own)))
    np.fill_diagonal(linked, False)

    # The effects are the coordinates with the fewest links, such as one to their common mean.
    chosen, degrees = np.zeros(involved.size, dtype=bool), linked.sum(axis=1)
    free = (own > 0) & (degrees <= _MAX_PARENTS) & ~taken[involved]
    for i in np.argsort(degrees, kind="stable"):
        if free[i]:
            chosen[i], free = True, free & ~linked[i]

    at, (rows, parents) = anchor[involved], np.nonzero(linked & chosen[:, None])
    links = np.zeros(rows.size, LINK)
    links["parent"], links["slope"] = involved[parents], -precision[rows, parents] / own[rows]
    linear = np.bincount(rows, links["slope"] * at[parents], minlength=involved.size)
    data_precision = np.maximum((total[0] - total[1:].diagonal()) / nudges - own, 0.0)
    effects = np.zeros(involved.size, EFFECT)
    effects["index"], effects["links"] = involved, degrees
    effects["data_precision"], effects["prior_precision"] = data_precision, own
    effects["data_pull"] = data_precision * at + total[0] - prior[0]
    effects["prior_intercept"] = at + prior[0] / own - linear
    group = np.array(
        [(scale.coordinate, scale.power, anchor[scale.coordinate], chosen.sum())], GROUP
    )
    return Pooling(group, effects[chosen], links)
