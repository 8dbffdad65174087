"""The target as machine code sees it. Whatever a proposal asks of the model goes through here."""

import math
from typing import Any, NamedTuple

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.native import Callee, call, copy, inlined, machine_code

# What a gradient counts for beside a density. Compiled together they take 1.2 to 3 times as long.
GRADIENT_COST = 3
_DIFFERENCE = 1e-4  # In units of the posterior's scale: far above rounding, far below curvature.
_SUSPECTS = 8


class Positions(NamedTuple):
    """A row per chain."""

    state: Floats  # On the chain's scale.
    point: Floats  # The parameters.
    log_density: Floats  # As the model gives it.
    log_target: Floats  # With the Jacobian. It is -inf where the state is infeasible.

    @classmethod
    def empty(cls, rows: int, free_dimension: int, dimension: int) -> "Positions":
        return cls(
            np.zeros((rows, free_dimension)), np.zeros((rows, dimension)), *np.zeros((2, rows))
        )


class Spent(NamedTuple):
    """Running totals per chain."""

    densities: Floats
    infeasible: Floats  # Candidates that were rejected without being evaluated.
    gradients: Floats

    @classmethod
    def nothing(cls, rows: int) -> "Spent":
        return cls(*np.zeros((3, rows)))

    def cost(self) -> Floats:
        return self.densities + self.infeasible + GRADIENT_COST * self.gradients


class Evaluator(NamedTuple):
    """The target's routines, with the memory and the accounts of one group of chains."""

    dimension: int
    free_dimension: int
    place: Callee
    density: Callee
    gradient: Callee
    spent: Spent
    placed: Floats  # Each row's parameters, then its log Jacobian.
    queue: Floats  # The parameters of the feasible rows.
    values: Floats
    # For the audit: some states at which the density was zero, and how many there have been.
    zeros: Floats
    zero_count: Any

    @classmethod
    def make(
        cls, rows: int, free: int, dimension: int, place: Callee, density: Callee, gradient: Callee
    ) -> "Evaluator":
        return cls(
            dimension,
            free,
            place,
            density,
            gradient,
            Spent.nothing(rows),
            placed=np.zeros((rows, dimension + 1)),
            queue=np.zeros((rows, dimension)),
            values=np.zeros((rows + 1, 1)),
            zeros=np.full((_SUSPECTS, free), np.nan),
            zero_count=np.zeros(1, dtype=np.int64),
        )


@inlined
def evaluate(target: Evaluator, at: Positions) -> None:
    """Fill in the rest of `at` from its states. The model sees the feasible ones alone."""
    rows, d = at.state.shape[0], target.dimension
    call(target.place, rows, at.state, at.state, target.placed)
    queued = np.uint64(0)
    for row in range(rows):
        for i in range(d):
            at.point[row, i] = target.queue[queued, i] = target.placed[row, i]
        queued += np.uint64(target.placed[row, d] > -math.inf)
    if queued:
        call(target.density, int(queued), target.queue, target.queue, target.values)

    queued = np.uint64(0)
    for row in range(rows):
        log_jacobian, value = target.placed[row, d], target.values[queued, 0]
        feasible = log_jacobian > -math.inf
        queued += np.uint64(feasible)
        target.spent.densities[row] += feasible
        target.spent.infeasible[row] += not feasible
        at.log_density[row] = value
        at.log_target[row] = value + log_jacobian if feasible else -math.inf
        if feasible & (value == -math.inf):
            copy(at.state[row], target.zeros[target.zero_count[0] % _SUSPECTS])
            target.zero_count[0] += 1


@inlined
def evaluate_slope(target: Evaluator, at: Positions, scales: Floats, out: Floats) -> float:
    """Write the gradient at the one state of `at` to `out[0]`, and return the log target.

    Without a compiled gradient it takes differences, in steps that suit `scales`.
    """
    d = target.free_dimension
    if target.gradient.address:
        call(target.gradient, 1, at.state, at.state, out)
        target.spent.gradients[0] += 1
        return out[0, d]
    evaluate(target, at)
    here = at.log_target[0]
    for i in range(d if abs(here) < math.inf else 0):
        kept = at.state[0, i]
        at.state[0, i] += _DIFFERENCE * scales[i]
        evaluate(target, at)
        out[0, i] = (at.log_target[0] - here) / (at.state[0, i] - kept)
        at.state[0, i] = kept
    return here


@machine_code
def evaluate_rows(target: Evaluator, at: Positions) -> None:
    evaluate(target, at)


@machine_code
def survey(target: Evaluator, at: Positions, states: Floats, heights: Floats, stop: Floats) -> None:
    """The log target at each state, one at a time, so that an interruption is soon seen."""
    for row in range(states.shape[0]):
        if not stop[0]:
            copy(states[row], at.state[0])
            evaluate(target, at)
            heights[row] = at.log_target[0]


@machine_code
def survey_gradients(target: Evaluator, states: Floats, out: Floats) -> None:
    call(target.gradient, states.shape[0], states, states, out)
    target.spent.gradients[0] += states.shape[0]
