"""The Metropolis-Hastings loop. Every proposal and every model runs through `advance`.

It takes a few independent chains through each step together. One chain alone leaves the
processor waiting for each result, and gives a scalar density nothing to vectorise.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mhlab.arrays import Floats, Integers
from mhlab.compiler.native import copy, inlined, machine_code
from mhlab.model.evaluation import Evaluator
from mhlab.proposals.base import Draw, Offer, WarmUpTrace, propose

FINISHED, STOPPED = -1, -2


class Group(NamedTuple):
    current: Draw
    offer: Offer
    # Per chain, all ones to accept or all zeros. No processor can predict a branch on that.
    masks: Integers
    accepted: Integers  # A running total.
    stop: Floats  # One number, which is set when the run is interrupted.


class Randomness(NamedTuple):
    """Drawn ahead. The steps from `first` to `last` are to be taken."""

    noise: Floats  # (chain, step, update, number)
    thresholds: Floats  # (chain, step, update): minus the log of a uniform draw.
    first: int
    last: int


class Recording(NamedTuple):
    """What is kept of each draw, as (chain, draw). The last two may have no columns."""

    draws: Floats  # With a last axis for the parameters.
    log_density: Floats
    energy: Floats  # NaN unless the move is Hamiltonian.
    diverging: Floats  # 1 if the step's trajectory was given up.


class Record(NamedTuple):
    """Room for the draws, from column `first` on."""

    kept: Recording
    first: int
    trace: WarmUpTrace  # Of the first chain, if it has any rows.


@machine_code
def advance(
    target: Evaluator,
    move: Any,
    group: Group,
    random: Randomness,
    record: Record,
    several: bool | None,
) -> int:
    """Returns FINISHED, STOPPED, or the chain that met NaN or +inf."""
    # Numba compiles the case of one parameter apart, and then drops its loops of length one.
    if several is None and (target.dimension != 1 or target.free_dimension != 1):
        return STOPPED
    current, offer = group.current, group.offer
    candidate, chains, kept = offer.candidate, group.accepted.size, record.kept
    # A guessed branch lets a lone chain run ahead, but stalls a group when it is wrong.
    branchless = target.dimension <= 2 and chains > 1

    for step in range(max(random.first, 0), random.last):
        if group.stop[0]:
            return STOPPED
        column = np.uint64(record.first + step - random.first)
        given_up = offer.divergences[0] + offer.boundary_hits[0] if kept.energy.size else 0.0
        for update in range(random.noise.shape[2]):
            propose(move, target, current, random.noise[:, step, update], offer)

            for chain in range(chains):
                log_target = candidate.at.log_target[chain]
                log_ratio = log_target - current.at.log_target[chain] + offer.log_correction[chain]
                if not log_ratio < math.inf and log_target != -math.inf:
                    return chain
                group.masks[chain] = -int(log_ratio >= -random.thresholds[chain, step, update])

            for chain in range(chains):
                if branchless or group.masks[chain]:
                    group.accepted[chain] -= group.masks[chain]
                    _take(group.masks[chain], candidate, current, chain, target)

        for chain in range(chains):
            for i in range(target.dimension):
                kept.draws[chain, column, i] = current.at.point[chain, i]
            kept.log_density[chain, column] = current.at.log_density[chain]
        if kept.energy.size:  # A chain that follows trajectories runs alone.
            kept.energy[0, column] = offer.energy[0]
            kept.diverging[0, column] = offer.divergences[0] + offer.boundary_hits[0] - given_up
        if record.trace.accepted.size:
            _trace(record.trace, int(column), current, candidate, group.masks[0] != 0)
    return FINISHED


@inlined
def _take(mask: int, new: Draw, old: Draw, chain: int, target: Evaluator) -> None:
    """Move a chain to its candidate, if its mask is set."""
    _take_one(mask, new.at.log_target, old.at.log_target, chain)
    _take_one(mask, new.at.log_density, old.at.log_density, chain)
    _take_one(mask, new.log_proposal, old.log_proposal, chain)
    for i in range(target.free_dimension):
        _take_one(mask, new.at.state[chain], old.at.state[chain], i)
    if target.transformed:
        for i in range(target.dimension):
            _take_one(mask, new.at.point[chain], old.at.point[chain], i)
    for i in range(old.gradient.shape[1]):
        _take_one(mask, new.gradient[chain], old.gradient[chain], i)


@inlined
def _take_one(mask: int, new: Floats, old: Floats, i: int) -> None:
    a, b = np.float64(new[i]).view(np.int64), np.float64(old[i]).view(np.int64)
    old[i] = np.int64((a & mask) | (b & ~mask)).view(np.float64)


@inlined
def _trace(trace: WarmUpTrace, step: int, current: Draw, candidate: Draw, accept: bool) -> None:
    copy(current.at.state[0], trace.states[step])
    copy(current.gradient[0], trace.gradients[step])
    trace.log_targets[step], trace.accepted[step] = candidate.at.log_target[0], accept
