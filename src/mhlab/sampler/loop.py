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
    both: Draw  # The rows of `current`, and then those of the candidate, in the same memory.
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
    general: bool | None,
) -> int:
    """Returns FINISHED, STOPPED, or the chain that met NaN or +inf."""
    # For None, Numba compiles a version of its own. This test tells it that the loops over the
    # parameters have length one there, and so it drops them.
    if general is None and (target.dimension != 1 or target.free_dimension != 1):
        return STOPPED
    current, offer = group.current, group.offer
    candidate, chains, kept = offer.candidate, group.accepted.size, record.kept
    # No processor can predict an acceptance. A guess lets a lone chain run ahead, but a wrong one
    # stalls a group, so there a chain that stays is "moved" to its own row.
    branchless = target.dimension <= 2 and chains > 1

    accept = False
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
                accept = log_ratio >= -random.thresholds[chain, step, update]
                if branchless or accept:
                    group.accepted[chain] += accept
                    _take(group.both, np.uint64(chain + chains * accept), chain, target)

        for chain in range(chains):
            for i in range(target.dimension):
                kept.draws[chain, column, i] = current.at.point[chain, i]
            kept.log_density[chain, column] = current.at.log_density[chain]
        if kept.energy.size:  # A chain that follows trajectories runs alone.
            kept.energy[0, column] = offer.energy[0]
            kept.diverging[0, column] = offer.divergences[0] + offer.boundary_hits[0] - given_up
        if record.trace.accepted.size:
            _trace(record.trace, int(column), current, candidate, accept)
    return FINISHED


@inlined
def _take(both: Draw, row: np.uint64, chain: int, target: Evaluator) -> None:
    """Move a chain to the position in this row."""
    both.at.log_target[chain] = both.at.log_target[row]
    both.at.log_density[chain] = both.at.log_density[row]
    both.log_proposal[chain] = both.log_proposal[row]
    for i in range(target.free_dimension):
        both.at.state[chain, i] = both.at.state[row, i]
    if target.transformed:
        for i in range(target.dimension):
            both.at.point[chain, i] = both.at.point[row, i]
    for i in range(both.gradient.shape[1]):
        both.gradient[chain, i] = both.gradient[row, i]


@inlined
def _trace(trace: WarmUpTrace, step: int, current: Draw, candidate: Draw, accept: bool) -> None:
    copy(current.at.state[0], trace.states[step])
    copy(current.gradient[0], trace.gradients[step])
    trace.log_targets[step], trace.accepted[step] = candidate.at.log_target[0], accept
