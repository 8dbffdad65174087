"""What a run of finite length gives, from its transition matrix and with no random numbers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mhlab.analysis.exact.one_parameter import ExactAnalysis
from mhlab.analysis.exact.transition import Transition
from mhlab.arrays import Floats
from mhlab.study.building import build
from mhlab.study.results import Results

Cells = NDArray[np.intp]

_SLIVER = 1e-6
_NEGLIGIBLE = 1e-100  # Products of smaller chances would be subnormal, and very slow.


def analyse(results: Results, study: str, name: str, **proposal: Any) -> ExactAnalysis:
    """A variant of a study, with any settings of its proposal changed."""
    variant, data = results.studies[study].variants[name], results.data(study, name)
    changed = replace(variant, proposal=variant.proposal | proposal)
    return ExactAnalysis(build(changed, data.columns if data else None))


def chain_from(exact: ExactAnalysis, edges: Floats, starts: Floats) -> tuple[Transition, Cells]:
    """The chain on a grid in which each start has a sliver of a cell to itself, and those cells."""
    apart = edges[np.abs(edges - starts[:, None]).min(axis=0) > 2 * _SLIVER]
    chain = exact.on_grid(np.union1d(apart, [starts - _SLIVER, starts + _SLIVER]))
    return chain, np.abs(chain.states - starts[:, None]).argmin(axis=1)


@dataclass(frozen=True)
class RunError:
    """Of a run's average, against the posterior's. Each has an entry per starting cell."""

    bias: Floats
    rmse: Floats


def run_error(chain: Transition, values: Floats, burn_in: int, steps: int) -> RunError:
    """For the average of `values`, which has an entry per cell, over the steps after burn-in.

    It works back from the last step. Let S be the sum of the errors still to come. One step
    earlier that sum is e + S, where e is the error in the cell that the step reaches, and its
    square is e (e + 2 S) + S^2. The matrix turns each into its expectation from the cell before.
    """
    matrix, error = chain.matrix(), values - chain.masses @ values
    matrix[matrix < _NEGLIGIBLE] = 0.0
    total, square = np.zeros((2, len(error)))
    for step in range(steps, 0, -1):
        if step > burn_in:
            total, square = total + error, square + error * (error + 2 * total)
        total, square = matrix @ total, matrix @ square
    return RunError(total / (steps - burn_in), np.sqrt(square) / (steps - burn_in))


def mean_wait(chain: Transition, cells: Cells) -> Floats:
    """The steps until the chain leaves each of these cells."""
    return np.asarray(1 / chain.moves[cells].sum(axis=-1))


def mean_passage(chain: Transition, goal: NDArray[np.bool_]) -> Floats:
    """The steps from each cell until the chain first enters one of the cells marked in `goal`."""
    steps, rest = np.zeros(len(goal)), np.flatnonzero(~goal)
    staying = chain.matrix()[np.ix_(rest, rest)]
    steps[rest] = np.linalg.solve(np.eye(len(rest)) - staying, np.ones(len(rest)))
    return steps
