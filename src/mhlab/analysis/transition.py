"""A one-parameter Metropolis-Hastings chain on a grid of cells, as a transition matrix."""

from collections.abc import Sequence

import numpy as np

from mhlab.analysis.quadrature import Landscape
from mhlab.arrays import Floats
from mhlab.proposals.base import Kernel

_MAX_SELF_PROPOSAL = 0.9
_NEGLIGIBLE = 1e-100  # Products of smaller entries would be subnormal, and very slow.


class Transition:
    """Cells are the states. Those much wider than a step cannot model it, and are left out."""

    def __init__(self, landscape: Landscape, kernel: Kernel, edges: Floats) -> None:
        log_weights, points, log_masses = landscape.integrate(edges)
        middles = (edges[1:] + edges[:-1]) / 2
        # Averaged over the cell, or a step with sharp edges makes the error jump about.
        places = [middles + offset * np.diff(edges) for offset in (-1 / 3, 0, 1 / 3)]
        proposals = np.mean([kernel.cell_probabilities(states, edges) for states in places], axis=0)
        keep = (log_masses > -np.inf) & (np.diag(proposals) < _MAX_SELF_PROPOSAL)
        self.resolved = bool(np.exp(log_masses[keep]).sum() > 0.99)
        self.states, log_masses, proposals = (
            middles[keep],
            log_masses[keep],
            proposals[np.ix_(keep, keep)],
        )
        self.masses = np.exp(log_masses - np.logaddexp.reduce(log_masses))
        self.values = (np.exp(log_weights[keep] - log_masses[:, None]) * points[keep]).sum(axis=1)
        # min(q(j | i), q(i | j) p(j) / p(i)): the chance to propose j from i, and accept it.
        ratios = np.exp(np.minimum(log_masses - log_masses[:, None], 700.0))
        self.moves = np.minimum(proposals, proposals.T * ratios)
        self.acceptance = float(self.masses @ self.moves.sum(axis=1))
        np.fill_diagonal(self.moves, 0.0)

    def matrix(self) -> Floats:
        return np.asarray(self.moves + np.diag(np.maximum(1 - self.moves.sum(axis=1), 0.0)))

    def _solve(self, generator: Floats, right_side: Floats, pinned_value: float) -> Floats:
        """Solve a singular system by fixing its value in the heaviest cell."""
        heaviest = self.masses.argmax()
        generator[heaviest], right_side[heaviest] = (
            np.eye(1, len(generator), heaviest),
            pinned_value,
        )
        return np.asarray(np.linalg.solve(generator, right_side))

    def iat(self) -> float:
        """From the Poisson equation (I - P) g = f. Infinite if the chain cannot leave a cell."""
        leaving = self.moves.sum(axis=1)
        if leaving.min() < _NEGLIGIBLE:
            return np.inf
        centred = self.values - self.masses @ self.values
        try:
            solution = self._solve(
                np.eye(len(leaving)) - self.moves / leaving[:, None], centred / leaving, 0.0
            )
        except np.linalg.LinAlgError:
            return np.inf
        iat = float(2 * (self.masses @ (centred * solution)) / (self.masses @ centred**2) - 1)
        return iat if 0 < iat < 1e13 else np.inf  # Past this, the solution is rounding error.

    def stationary_law(self) -> Floats:
        """Found from the matrix alone, so that it can be checked against the quadrature."""
        generator = (np.diag(self.moves.sum(axis=1)) - self.moves).T
        law = self._solve(generator, np.zeros(len(generator)), 1.0)
        return np.asarray(law / law.sum())

    def second_eigenvalue(self) -> float:
        matrix = self.matrix()
        return float(np.linalg.eigvalsh(np.sqrt(matrix * matrix.T))[-2])

    def laws_after(self, states: Floats, steps: Sequence[int]) -> Floats:
        """The chain's law as (step count, start, cell), by repeated squaring."""
        cells = np.abs(self.states - states[:, None]).argmin(axis=1)
        laws = np.tile(np.eye(len(self.states))[cells], (len(steps), 1, 1))
        power, remaining = self.matrix(), np.array(steps)
        while True:
            power[power < _NEGLIGIBLE] = 0.0
            laws[remaining % 2 == 1] = laws[remaining % 2 == 1] @ power
            remaining = remaining // 2
            if not remaining.any():
                return laws
            power = power @ power
