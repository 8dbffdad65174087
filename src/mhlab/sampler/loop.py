"""The Metropolis-Hastings loop. Every proposal and every model runs through `advance`.

Numba's cache watches one file, so all that the loop compiles into itself is here. The move and
the density are routines (see `compiler.routine`), called through their addresses.
"""

import math
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from mhlab.arrays import Floats

# How a coordinate of the chain maps to its parameter.
IDENTITY, ABOVE_LOWER, BELOW_UPPER, BETWEEN = 0.0, 1.0, 2.0, 3.0
# The entries of a chain's tally.
LOG_TARGET, ACCEPTED, EVALUATIONS = 0, 1, 2

# Nothing here allocates, so reference counting (_nrt) would be pure cost.
_compiled = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
_inlined = njit(error_model="numpy", _nrt=False, forceinline=True, no_cpython_wrapper=True)


@intrinsic
def _call(_context: Any, routine: Any, x: Any, noise: Any, constants: Any, out: Any) -> Any:
    """Call the routine at an address, with four arrays."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = [
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args[1:], args[1:], strict=True)
        ]
        function = ir.FunctionType(ir.DoubleType(), [pointer.type for pointer in pointers])
        return builder.call(builder.inttoptr(args[0], function.as_pointer()), pointers)

    return types.float64(types.int64, x, noise, constants, out), lower


@_inlined
def _place(state: Floats, ranges: Floats, constraints: Floats, point: Floats) -> float:
    """Write the parameters at `state` to `point`. Returns the log Jacobian; -inf if infeasible."""
    log_jacobian = 0.0
    for i in range(point.size):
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
        for i in range(point.size):
            total += constraints[row, i] * point[i]
        if total > constraints[row, point.size]:
            return -math.inf
    return log_jacobian


@_inlined
def _log_target(target: Any, state: Floats, point: Floats, tally: Floats) -> float:
    """The log density of the chain's state. An infeasible one is not evaluated."""
    density, plain_density, constants, scratch, ranges, constraints = target
    log_jacobian = _place(state, ranges, constraints, point)
    if not log_jacobian > -math.inf:
        return log_jacobian
    tally[EVALUATIONS] += 1
    log_density = _call(density, point, point, constants, scratch)
    if not log_density < math.inf and plain_density != density:
        log_density = _call(plain_density, point, point, constants, scratch)
    return log_density + log_jacobian


@_compiled
def advance(
    target: Any,
    proposal: Any,
    chain: Any,
    noise: Floats,
    thresholds: Floats,
    draws: Floats,
    trail: Floats,
    stop: Any,
) -> int:
    """Fill `draws`, a row per step. Returns the steps done, which are fewer after a fault.

    Each update uses a row of `noise` and a threshold, which is minus the log of a uniform draw.
    If `trail` has rows, each gets an update's candidate, its log target and whether it was taken.
    """
    move, plain_move, settings, updates_per_step = proposal
    state, point, candidate, candidate_point, tally = chain
    update = 0
    for step in range(draws.shape[0]):
        if stop[0]:
            return step
        for _ in range(updates_per_step):
            log_hastings = _call(move, state, noise[update], settings, candidate)
            if math.isnan(log_hastings) and plain_move != move:
                log_hastings = _call(plain_move, state, noise[update], settings, candidate)
            log_target = _log_target(target, candidate, candidate_point, tally)

            accept = False
            if log_target != -math.inf:
                if not log_target < math.inf or math.isnan(log_hastings):
                    return step
                accept = log_target - tally[LOG_TARGET] + log_hastings >= -thresholds[update]
            if accept:
                for i in range(state.size):
                    state[i] = candidate[i]
                for i in range(point.size):
                    point[i] = candidate_point[i]
                tally[LOG_TARGET] = log_target
                tally[ACCEPTED] += 1

            if trail.shape[0]:
                for i in range(state.size):
                    trail[update, i] = candidate[i]
                trail[update, state.size] = log_target
                trail[update, state.size + 1] = accept
            update += 1
        for i in range(point.size):
            draws[step, i] = point[i]
    return draws.shape[0]


@_compiled
def evaluate(
    target: Any, states: Floats, points: Floats, log_targets: Floats, tally: Floats, stop: Any
) -> None:
    """The parameters and the log target at each of many states."""
    for row in range(states.shape[0]):
        if not stop[0]:
            log_targets[row] = _log_target(target, states[row], points[row], tally)


@_compiled
def apply_to_draws(routine: Any, draws: Floats, values: Floats) -> None:
    """A routine's vector at each draw. A repeated draw reuses the last one."""
    fast, plain, constants, out = routine
    for row in range(draws.shape[0]):
        moved = row == 0
        for i in range(draws.shape[1]):
            moved = moved or draws[row, i] != draws[row - 1, i]
        if moved and math.isnan(_call(fast, draws[row], draws[row], constants, out)):
            _call(plain, draws[row], draws[row], constants, out)
        for i in range(values.shape[1]):
            values[row, i] = out[i]
