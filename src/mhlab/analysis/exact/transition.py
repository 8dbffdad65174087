"""A one-parameter Metropolis-Hastings chain on a grid of cells, as a transition matrix."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mhlab.analysis.exact.landscape import Landscape
from mhlab.arrays import Floats
from mhlab.errors import InputError
from mhlab.proposals.base import Fixed, Kernel

_MAX_SELF_PROPOSAL = 0.9
_MAX_SPREAD = 0.02  # The midpoint rule is well within this, even on a density with jumps.
_TRIAL_DRAWS = 50_000  # Their distribution function is then within 0.015, but once in 10 ** 9.
_OUTERMOST = 1e-8  # Of the variance, in each tail.
_NEGLIGIBLE = 1e-100  # Products of smaller entries would be subnormal, and very slow.


class Candidates:
    """A kernel's chances of each cell, scaled to sum to 1.

    A user's `log_density` may leave out its constant, which the sampler does not need. Nor does
    the sampler need any factor that cancels in the Hastings ratio, so the shape is checked.
    """

    def __init__(self, kernel: Kernel, states: Floats, scale: float) -> None:
        self._kernel, self._total, self.error = kernel, 1.0, 0.0
        everywhere = np.sinh(np.linspace(-700, 700, 9))
        if np.isclose(kernel.cell_probabilities(states[:1], everywhere).sum(), 1, 0, 1e-9):
            return  # These come from a distribution function.
        totals = np.empty(len(states))
        for index, state in enumerate(states):
            # The grids differ, so that their errors show in the totals' spread.
            offsets = scale * np.geomspace(1e-9, 1e9 * 1.7**index, 20_000)
            edges = state + np.concatenate([-offsets[::-1], offsets])
            chances = kernel.cell_probabilities(np.array([state]), edges)[0]
            _check_against_draws(kernel, state, edges, chances)
            totals[index] = chances.sum()
        total = float(totals.mean())
        spread = float(np.ptp(totals) / total) + 1e-6
        if not spread < _MAX_SPREAD:
            raise InputError(
                f"The proposal's density integrates to {totals.min():.3g} from one state and to "
                f"{totals.max():.3g} from another, so it is not the density of its candidates. "
                "Its log_density may leave out a constant, but nothing that depends on x."
            )
        if abs(total - 1) > spread:
            self._total, self.error = total, spread

    def chances(self, states: Floats, edges: Floats) -> Floats:
        return self._kernel.cell_probabilities(states, edges) / self._total


def _check_against_draws(kernel: Kernel, state: float, edges: Floats, chances: Floats) -> None:
    if not (isinstance(kernel, Fixed) and kernel.code):
        return  # One of SciPy's distributions has had its trial.
    noise = kernel.draw_noise(np.random.default_rng(0), _TRIAL_DRAWS)
    draws = kernel.code.fast(np.full((_TRIAL_DRAWS, 1), state), noise, vector_size=1)[:, 0]
    drawn = np.searchsorted(np.sort(draws), edges[1:]) / _TRIAL_DRAWS
    claimed = np.cumsum(chances) / chances.sum()
    worst = np.abs(drawn - claimed).argmax()
    if abs(drawn[worst] - claimed[worst]) > _MAX_SPREAD:
        raise InputError(
            f"The proposal's log_density is not the density of its candidates. From {state:.4g}, "
            f"{drawn[worst]:.0%} of them lie below {edges[worst + 1]:.4g}, but it puts "
            f"{claimed[worst]:.0%} there. Exact analysis needs all of it but a constant, even what "
            "cancels in the Hastings ratio, and -inf wherever no candidate can lie."
        )


class Transition:
    """Cells are the states. Those much wider than a step cannot model it, and are left out."""

    def __init__(self, landscape: Landscape, candidates: Candidates, edges: Floats) -> None:
        log_weights, points, log_masses = landscape.integrate(edges)
        middles = (edges[1:] + edges[:-1]) / 2
        # Averaged over the cell, or a step with sharp edges makes the error jump about.
        places = [middles + offset * np.diff(edges) for offset in (-1 / 3, 0, 1 / 3)]
        proposals = np.mean([candidates.chances(states, edges) for states in places], axis=0)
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

    @cached_property
    def _iat_terms(self) -> Floats:
        """Per cell, from the Poisson equation (I - P) g = f. Infinite if one cannot be left."""
        leaving, endless = self.moves.sum(axis=1), np.full(len(self.moves), np.inf)
        if leaving.min() < _NEGLIGIBLE:
            return endless
        centred = self.values - self.masses @ self.values
        try:
            solution = self._solve(
                np.eye(len(leaving)) - self.moves / leaving[:, None], centred / leaving, 0.0
            )
        except np.linalg.LinAlgError:
            return endless
        return np.asarray(2 * self.masses * centred * solution / (self.masses @ centred**2))

    def iat(self) -> float:
        iat = float(self._iat_terms.sum() - 1)
        return iat if 0 < iat < 1e13 else np.inf  # Past this, the solution is rounding error.

    def iat_from_the_ends(self) -> float:
        """The part that is due to the outermost cells. What lies beyond may add as much again."""
        squares = self.masses * (self.values - self.masses @ self.values) ** 2
        shares = squares / squares.sum()
        outside = np.minimum(np.cumsum(shares), np.cumsum(shares[::-1])[::-1])
        return float(np.abs(self._iat_terms[outside < _OUTERMOST]).sum())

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
