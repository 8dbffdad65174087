"""The Metropolis-Hastings loop. Every proposal and every model runs through `advance`.

It takes a few independent chains through each step together. One chain alone leaves the
processor waiting for each result, and gives a scalar density nothing to vectorise.

Numba's cache watches one file, so all that the loop compiles into itself is here. The move and
the density are routines (see `compiler.routine`), called through their addresses.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from mhlab.arrays import Floats

# How a coordinate of the chain maps to its parameter.
IDENTITY, ABOVE_LOWER, BELOW_UPPER, BETWEEN = 0.0, 1.0, 2.0, 3.0
# The columns of the chains' tallies.
LOG_TARGET, ACCEPTED, EVALUATIONS = 0, 1, 2
FINISHED, STOPPED = -1, -2

# Nothing here allocates, so reference counting (_nrt) would be pure cost.
_compiled = njit(cache=True, nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
_inlined = njit(
    error_model="numpy",
    _nrt=False,
    forceinline=True,
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
)


@intrinsic
def _call(_context: Any, address: Any, rows: Any, arrays: Any) -> Any:
    """Call the routine at an address."""

    def lower(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        values = [args[1]] + [
            context.make_array(kind)(context, builder, builder.extract_value(args[2], i)).data
            for i, kind in enumerate(arrays)
        ]
        function = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], function.as_pointer()), values)

    return types.void(types.int64, types.int64, arrays), lower


@_inlined
def _choose(mask: int, if_set: float, if_clear: float) -> float:
    """Pick by a mask of all ones or all zeros. No processor can predict a branch on an accept."""
    a, b = np.float64(if_set).view(np.int64), np.float64(if_clear).view(np.int64)
    return np.int64((a & mask) | (b & ~mask)).view(np.float64)


@_inlined
def _run(code: Any, rows: int, x: Floats, noise: Floats, out: Floats) -> None:
    """Run a routine. Any row whose number comes out as NaN or +inf is redone by plain NumPy."""
    fast, plain, constants, scratch = code
    _call(fast, rows, (x, noise, constants, out, scratch))
    if plain != fast:
        for row in range(rows):
            if not out[row, out.shape[1] - 1] < math.inf:
                _call(plain, 1, (x[row], noise[row], constants, out[row], scratch))


@_inlined
def _place(
    state: Floats, ranges: Floats, constraints: Floats, point: Floats, dimension: int
) -> float:
    """Write the parameters at `state` to `point`. Returns the log Jacobian; -inf if infeasible."""
    log_jacobian = 0.0
    for i in range(dimension):
        z, transform, lower, upper = state[i], ranges[i, 0], ranges[i, 1], ranges[i, 2]
        if transform == IDENTITY:
            x = z
        elif transform == BETWEEN:
            odds = math.exp(-abs(z))
            gap = (upper - lower) * odds / (1.0 + odds)
            x = upper - gap if z > 0.0 else lower + gap
            log_jacobian -= abs(z) + 2.0 * math.log(1.0 + odds)
        else:
            x = lower + math.exp(z) if transform == ABOVE_LOWER else upper - math.exp(z)
            log_jacobian += z
        point[i] = x
        if not ranges[i, 3] <= x <= ranges[i, 4]:
            return math.nan if math.isnan(z) else -math.inf
    for row in range(constraints.shape[0]):
        total = 0.0
        for i in range(dimension):
            total += constraints[row, i] * point[i]
        if total > constraints[row, dimension]:
            return -math.inf
    return log_jacobian


@_inlined
def _evaluate(target: Any, states: Floats, dimension: int) -> int:
    """Place each state. Only feasible ones queue for the density; returns how many did."""
    density, ranges, constraints, queue, log_densities, places, log_jacobians = target
    queued = 0
    for row in range(states.shape[0]):
        places[row] = queued
        log_jacobians[row] = _place(states[row], ranges, constraints, queue[queued], dimension)
        queued += log_jacobians[row] > -math.inf
    if queued:
        _run(density, queued, queue, queue, log_densities)
    return queued


@_compiled
def advance(
    target: Any,
    move: Any,
    chains: Any,
    noise: Floats,
    thresholds: Floats,
    draws: Floats,
    first: int,
    trail: Floats,
    stop: Any,
    several: bool | None,
) -> int:
    """Take the steps that `noise` holds, writing draws[chain, first:].

    noise[step, update, chain] is a row for the move, and thresholds[chain, step, update] is minus
    the log of a uniform draw. If `trail` has room, it gets each candidate, its log target and
    whether it was taken. Returns FINISHED, STOPPED, or the chain that met NaN or +inf.
    """
    _, _, _, queue, log_densities, places, log_targets = target
    states, points, candidates, tallies, accepted = chains
    count, dimension, width = states.shape[0], points.shape[1], states.shape[1]
    if several is None:  # Numba compiles this case apart, with its loops of length one gone.
        dimension = 1
    # A guessed branch lets a lone chain run ahead, but stalls a group when it is wrong.
    branchless = dimension == 1 and count > 1
    for step in range(noise.shape[0]):
        if stop[0]:
            return STOPPED
        for update in range(noise.shape[1]):
            _run(move, count, states, noise[step, update], candidates)
            _evaluate(target, candidates, dimension)

            for chain in range(count):
                accepted[chain] = 0
                if log_targets[chain] != -math.inf:
                    tallies[chain, EVALUATIONS] += 1
                    log_targets[chain] += log_densities[places[chain], 0]
                    log_hastings = candidates[chain, width]
                    log_ratio = log_targets[chain] - tallies[chain, LOG_TARGET] + log_hastings
                    if not log_ratio < math.inf and log_targets[chain] != -math.inf:
                        return chain
                    accepted[chain] = -int(log_ratio >= -thresholds[chain, step, update])

            for chain in range(count):
                mask, tally = accepted[chain], tallies[chain]
                if mask or branchless:
                    tally[ACCEPTED] -= mask
                    tally[LOG_TARGET] = _choose(mask, log_targets[chain], tally[LOG_TARGET])
                    state, point, place = states[chain], points[chain], places[chain]
                    for i in range(dimension):
                        state[i] = _choose(mask, candidates[chain, i], state[i])
                        point[i] = _choose(mask, queue[place, i], point[i])
                    if width > dimension:
                        for i in range(dimension, width):
                            state[i] = _choose(mask, candidates[chain, i], state[i])
                for i in range(dimension):
                    draws[chain, first + step, i] = points[chain, i]

            if trail.size:
                for chain in range(count):
                    for i in range(width):
                        trail[chain, first + step, i] = candidates[chain, i]
                    trail[chain, first + step, width] = log_targets[chain]
                    trail[chain, first + step, width + 1] = -accepted[chain]
    return FINISHED


@_compiled
def evaluate(target: Any, states: Floats) -> int:
    return _evaluate(target, states, states.shape[1])


@_compiled
def apply(code: Any, rows: Floats, out: Floats) -> None:
    _run(code, rows.shape[0], rows, rows, out)
