"""The target as machine code sees it. Whatever a proposal asks of the model goes through here."""

import math
from typing import Any, NamedTuple

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.native import Callee, ask_python, call_fast, callee, copy, inlined, machine_code
from mhlab.model.support import Support

# What a gradient counts for beside a density. Compiled together they take 1.2 to 3 times as long.
GRADIENT_COST = 3
_DIFFERENCE = 1e-4  # In units of the posterior's scale: far above rounding, far below curvature.
_SUSPECTS = 8


class Positions(NamedTuple):
    """A row per chain. Where no transform applies, `point` is `state` itself."""

    state: Floats  # On the chain's scale.
    point: Floats  # The parameters.
    log_density: Floats  # As the model gives it.
    log_target: Floats  # With the Jacobian. It is -inf where the state is infeasible.


class Spent(NamedTuple):
    """Running totals per chain."""

    states: Floats  # At which the density was asked for.
    infeasible: Floats  # Those of them that were rejected without being evaluated.
    gradients: Floats

    @classmethod
    def nothing(cls, rows: int) -> "Spent":
        return cls(*np.zeros((3, rows)))

    def evaluations(self) -> Floats:
        return self.states - self.infeasible + self.gradients


def cost_of(spent: Spent, chain: int) -> float:
    """Every candidate counts, feasible or not."""
    return float(spent.states[chain] + GRADIENT_COST * spent.gradients[chain])


class Evaluator(NamedTuple):
    """The target's routines, with the memory and the accounts of one group of chains."""

    dimension: int
    free_dimension: int
    transformed: bool
    place: Callee
    density: Callee
    gradient: Callee
    spent: Spent
    placed: Floats  # Each row's parameters if they are transformed, then its log Jacobian.
    queue: Floats  # The parameters of the feasible rows, when some are not.
    # For the audit: some states at which the density was zero, and how many there have been.
    zeros: Floats
    zero_count: Any

    @classmethod
    def make(cls, rows: int, support: Support, density: Callee) -> "Evaluator":
        d, free, transformed = support.dimension, support.free_dimension, support.transformed
        return cls(
            d,
            free,
            transformed,
            callee(support.placing.fast if transformed else support.checking.fast),
            density,
            callee(None),
            Spent.nothing(rows),
            placed=np.zeros((rows, d * transformed + 1)),
            queue=np.zeros((rows, d)),
            zeros=np.full((_SUSPECTS, free), np.nan),
            zero_count=np.zeros(1, dtype=np.int64),
        )

    def positions(self, copies: int = 1) -> Positions:
        rows = copies * len(self.queue)
        state = np.zeros((rows, self.free_dimension))
        point = np.zeros((rows, self.dimension)) if self.transformed else state
        return Positions(state, point, np.zeros(rows), np.zeros(rows))


@inlined
def evaluate(target: Evaluator, at: Positions) -> None:
    """Fill in the rest of `at` from its states. The model sees the feasible ones alone."""
    rows, last = at.state.shape[0], target.placed.shape[1] - 1
    call_fast(target.place, rows, at.state, at.state, target.placed)
    feasible = 0
    for row in range(rows):
        feasible += target.placed[row, last] > -math.inf
        if target.transformed:
            copy(target.placed[row], at.point[row])
    if feasible == rows:
        call_fast(target.density, rows, at.point, at.point, at.log_density)
    else:
        _evaluate_feasible(target, at, feasible)

    for row in range(rows):
        if not abs(at.log_density[row]) < math.inf:
            ask_python(target.density, at.point[row], at.point[row], at.log_density[row : row + 1])
            if at.log_density[row] == -math.inf:
                copy(at.state[row], target.zeros[target.zero_count[0] % _SUSPECTS])
                target.zero_count[0] += 1
        at.log_target[row] = at.log_density[row] + target.placed[row, last]
        target.spent.states[row] += 1


@inlined
def _evaluate_feasible(target: Evaluator, at: Positions, feasible: int) -> None:
    """Without branches, since no processor can predict which candidates leave the bounds."""
    rows, last, queued = at.state.shape[0], target.placed.shape[1] - 1, np.uint64(0)
    for row in range(rows):
        copy(at.point[row], target.queue[queued])
        queued += np.uint64(target.placed[row, last] > -math.inf)
    call_fast(target.density, feasible, target.queue, target.queue, at.log_density)
    for row in range(rows - 1, -1, -1):
        inside = target.placed[row, last] > -math.inf
        queued -= np.uint64(inside)
        value = at.log_density[queued]
        at.log_density[row] = value if inside else 0.0
        target.spent.infeasible[row] += not inside


@inlined
def evaluate_gradient(target: Evaluator, at: Positions, scales: Floats, out: Floats) -> float:
    """Write the gradient at the one state of `at` to `out[0]`, and return the log target.

    The gradient is finite wherever the log target is. Without a compiled one, or where that is
    not finite, as at a cusp, it takes differences in steps that suit `scales`.
    """
    d = target.free_dimension
    if target.gradient.address:
        call_fast(target.gradient, 1, at.state, at.state, out)
        target.spent.gradients[0] += 1
        finite = True
        for i in range(d + 1):
            finite &= abs(out[0, i]) < math.inf
        if finite or out[0, d] == -math.inf:
            return out[0, d]
    here = 0.0
    for i in range(-1, d):  # First the state itself. One call of `evaluate` compiles faster.
        kept = at.state[0, i]
        at.state[0, i] += _DIFFERENCE * scales[i] if i >= 0 else 0.0
        evaluate(target, at)
        gap, at.state[0, i] = at.state[0, i] - kept, kept
        if i >= 0:
            derivative = (at.log_target[0] - here) / gap
            out[0, i] = derivative if abs(derivative) < math.inf else 0.0
        else:
            here = at.log_target[0]
            if not abs(here) < math.inf:
                break
    return here


@machine_code
def survey(target: Evaluator, at: Positions, states: Floats, heights: Floats, stop: Floats) -> None:
    """The log target at each state. It takes as many at once as `at` holds, and heeds `stop`."""
    rows = at.state.shape[0]
    for batch in range(states.shape[0] // rows):
        if stop[0]:
            return
        for row in range(rows):
            copy(states[batch * rows + row], at.state[row])
        evaluate(target, at)
        copy(at.log_target, heights[batch * rows : (batch + 1) * rows])


def positions_at(target: Evaluator, states: Floats) -> Positions:
    at = target.positions()
    if len(states):
        survey(target, at, np.array(states, float, order="C"), np.empty(len(states)), np.zeros(1))
    return at
