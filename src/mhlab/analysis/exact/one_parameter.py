"""What a one-parameter chain does, computed without running it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mhlab.analysis.exact.landscape import Landscape, log_values
from mhlab.analysis.exact.quadrature import posterior
from mhlab.analysis.exact.transition import Candidates, Transition
from mhlab.arrays import Floats, as_count, as_floats
from mhlab.errors import InputError
from mhlab.model.data import as_data
from mhlab.model.support import make_support
from mhlab.proposals.base import Method
from mhlab.sampler.setup import Setup, set_up

_GRIDS = (100, 200, 400, 800, 1200, 1600)
_MAX_CELLS_FOR_POWERS = 800
_MARGIN = 2  # Convergence is uneven, so the last change alone can understate the error.
_MAX_MISFIT = 1e-3  # The distribution function is itself a little coarser than the moments.
_TOLERANCES = np.array([1e-4, 1e-3])  # Relative: acceptance, IAT.


@dataclass(frozen=True)
class Approach:
    """How chains near the posterior. Each array is (step count, start)."""

    distance: Floats  # Total variation, from 0 to 1.
    error: Floats  # Mostly its change when the grid is halved.
    mean: Floats  # Of the draw at that step.


def _still_to_come(found: dict[int, Floats]) -> Floats:
    """The sum of all further changes, if they shrink as those of the last two doublings did."""
    values = [found.get(_GRIDS[-1] // share, np.full(2, np.nan)) for share in (4, 2, 1)]
    before, last = np.abs(np.diff(values, axis=0))
    ratio = np.fmin(last / before, 0.95)
    return np.asarray(last * np.maximum(ratio / (1 - ratio) - 1 / 3, 0))


class ExactAnalysis:
    """The posterior by quadrature, and the chain from its transition matrix.

    Attributes:
        mean, sd: Of the posterior.
        acceptance, iat: At stationarity. NaN if the step is too small for the finest grid.
        moment_error, acceptance_error, iat_error: Estimated from the last refinement.
        cells: The size of the last grid.
    """

    def __init__(self, setup: Setup) -> None:
        if setup.target.support.dimension != 1:
            raise InputError("Exact analysis is for models with one parameter.")
        self._starts = np.array([start.state[0] for start in setup.starts])
        self.posterior = posterior(setup.target, np.array([start.point for start in setup.starts]))
        if self.posterior.fault:
            raise InputError(self.posterior.fault)
        self.mean, self.sd, self.moment_error = (
            self.posterior.mean,
            self.posterior.sd,
            self.posterior.error,
        )
        with np.errstate(all="ignore"):
            self._landscape = Landscape(setup.target, self._starts)
            states = self._landscape.quantiles(np.linspace(0.02, 0.98, 7))
            self._candidates = Candidates(setup.kernel, states, self._landscape.sd)
            self._refine()

    def _refine(self) -> None:
        span, found = self._landscape.span(), {}
        coarse = best = errors = np.full(2, np.nan)
        for coarser, self.cells in zip((1, *_GRIDS), _GRIDS, strict=False):
            edges = self._landscape.edges(span, self.cells)
            self._chain = self.on_grid(edges)
            if not self._chain.resolved:
                continue
            fine = found[self.cells] = np.array([self._chain.acceptance, self._chain.iat()])
            # The error falls with the square of the cell width, so most of it can be removed.
            rest = (fine - coarse) / ((self.cells / coarser) ** 2 - 1)
            improved = np.where(np.abs(fine - coarse) < 0.2 * fine, fine + rest, fine)
            coarse, best, errors = fine, improved, np.abs(improved - best)
            if (errors <= _TOLERANCES * best).all() and self._misfit(edges) < _MAX_MISFIT:
                break
        else:
            errors = np.fmax(errors, _still_to_come(found))
        errors = _MARGIN * errors + self._candidates.error * np.array([best[0], best[1] + 1])
        if self._chain.resolved:
            errors[1] += _MARGIN * self._chain.iat_from_the_ends()
        if (misfit := self._misfit(edges)) >= _MAX_MISFIT:
            errors += [_MARGIN * misfit, np.inf]
        self.acceptance = float(min(best[0], 1.0))
        self.iat = float(best[1] if np.isfinite(self.sd) else np.nan)
        self.acceptance_error, self.iat_error = map(float, np.fmin(errors, [1.0, np.inf]))

    def _misfit(self, edges: Floats) -> float:
        """The mass that these cells put in the wrong place, as at a pole or a narrow peak."""
        masses = np.exp(self._landscape.integrate(edges)[2])
        heights, points = log_values(self._landscape.target, edges[1:-1])
        least, greatest = self.posterior.points[[0, -1]]
        known = (heights > -np.inf) & (least < points) & (points < greatest)
        below = self.posterior.cdf(points[known])
        below = below if np.diff(below).sum() >= 0 else 1 - below  # The scale may run backwards.
        return float(np.abs(np.cumsum(masses)[:-1][known] - below).max(initial=0))

    def on_grid(self, edges: Floats) -> Transition:
        """The chain on cells of the caller's choice, with `edges` on the chain's scale."""
        with np.errstate(all="ignore"):
            return Transition(self._landscape, self._candidates, edges)

    def stationary_law(self) -> tuple[Floats, Floats]:
        """The parameter's value in each cell, and the matrix's stationary probability of it."""
        return self._chain.values, self._chain.stationary_law()

    def second_eigenvalue(self) -> float:
        return self._chain.second_eigenvalue()

    def approach(self, steps: Sequence[int]) -> Approach:
        """The distance to the posterior after each number of steps, from each start."""
        counts = [as_count(count, "steps", 0) for count in steps]
        cells = min(max(self.cells, 400), _MAX_CELLS_FOR_POWERS)
        with np.errstate(all="ignore"):
            (rough, _), (distance, mean) = (
                self._approach_on(n, counts) for n in (cells // 2, cells)
            )
            misfit = self._misfit(self._landscape.edges(self._landscape.span(), cells))
        error = np.abs(distance - rough) + (misfit if misfit >= _MAX_MISFIT else 0.0)
        return Approach(np.clip(distance + (distance - rough) / 3, 0, 1), error, mean)

    def _approach_on(self, cells: int, steps: Sequence[int]) -> tuple[Floats, Floats]:
        # From a low start the chain may go to anywhere that is not much lower still.
        lowest = log_values(self._landscape.target, self._starts)[0].min()
        span = self._landscape.span(down_to=lowest - 10)
        edges = self._landscape.edges(span, cells)
        # Each start gets a sliver of a cell to itself.
        sliver = 1e-6 * np.diff(edges).min()
        edges = edges[np.abs(edges - self._starts[:, None]).min(axis=0) > 2 * sliver]
        edges = np.unique(
            np.clip([*edges, *(self._starts - sliver), *(self._starts + sliver)], *span)
        )
        chain = self.on_grid(edges)
        if not chain.resolved:
            return (np.full((len(steps), len(self._starts)), np.nan),) * 2
        laws = chain.laws_after(self._starts, steps)
        on_grid = np.abs(chain.states - self._starts[:, None]).min(axis=1) <= sliver
        known = np.where(on_grid, 1.0, np.nan)
        return known * np.abs(laws - chain.masses).sum(axis=2) / 2, known * (laws @ chain.values)


def exact_analysis(
    log_density: Callable[..., Any],
    proposal: Method,
    start: Any,
    *,
    data: Any = None,
    bounds: Any = None,
    constraints: Any = None,
    space: str = "natural",
) -> ExactAnalysis:
    """Analyse a one-parameter model under a fixed proposal. The arguments are those of `sample`."""
    points = np.atleast_2d(as_floats(start, "start"))
    support = make_support(points.shape[1], bounds, constraints, space)
    columns = None if data is None else as_data(data)
    return ExactAnalysis(set_up(log_density, columns, proposal, support, points))
