"""The posterior of one parameter, by quadrature."""

import numpy as np

from mhlab.analysis.posterior import Posterior
from mhlab.arrays import Floats
from mhlab.model.target import Target

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)
_OFFSETS = np.geomspace(1e-12, 1e12, 1000)
_DEPTH = (
    30.0  # What lies e ** 30 below the peak, even weighted by its squared distance, is left out.
)
_MAX_EVEN_SPAN = 60.0  # In sds. A wider range gets cells that grow towards the tails.
_TOLERANCE = 1e-9


def log_values(target: Target, states: Floats) -> tuple[Floats, Floats]:
    """The log target and the parameter. The search goes far out, where any failure means zero."""
    log_targets, points, _ = target.probe(states.reshape(-1, 1))
    usable = np.abs(log_targets) < np.inf
    values = np.where(usable, log_targets, -np.inf), np.where(usable, points[:, 0], 0.0)
    return values[0].reshape(states.shape), values[1].reshape(states.shape)


class Landscape:
    """Where a target's mass lies on its chain's scale, and how to cut that into cells."""

    def __init__(self, target: Target, near: Floats) -> None:
        self.target = target
        states = np.unique(near[:, None] + np.concatenate([-_OFFSETS, [0.0], _OFFSETS]))
        for _ in range(4):
            heights, _ = log_values(target, states)
            first, last = self._hull(heights > heights.max() - _DEPTH)
            states = np.union1d(states, np.linspace(states[first], states[last], 1000))
        self._states, (self._heights, points) = states, log_values(target, states)

        mass = np.cumsum(np.exp(self._heights - self._heights.max()) * np.gradient(states))
        quartiles = np.searchsorted(mass, mass[-1] * np.array([0.25, 0.5, 0.75]))
        low, self.centre, high = states[quartiles]
        self.sd = max(high - low, states[quartiles[1]] - states[quartiles[1] - 1]) / 1.35
        with np.errstate(all="ignore"):
            distances = (points - points[quartiles[1]]) / (np.ptp(points[quartiles]) or self.sd)
            reach = np.log1p(np.abs(states - self.centre) / self.sd) + 2 * np.log1p(
                np.abs(distances)
            )
        self._weighty = self._heights + reach > self._heights.max() - _DEPTH
        self.has_moments = not (self._weighty[0] or self._weighty[-1])

    @staticmethod
    def _hull(inside: Floats) -> tuple[int, int]:
        found = np.flatnonzero(inside)
        return max(found[0] - 1, 0), min(found[-1] + 1, len(inside) - 1)

    def _end(self, outer: int, inner: int) -> float:
        """The end of a range, or the wall just inside it at which the density stops."""
        outside, inside = self._states[outer], self._states[inner]
        if self._heights[outer] > -np.inf:
            return float(outside)
        for _ in range(6):
            line = np.linspace(inside, outside, 500)
            last = np.flatnonzero(log_values(self.target, line)[0] > -np.inf)[-1]
            inside, outside = line[last], line[min(last + 1, 499)]
        return float(inside)

    def span(self, down_to: float = np.inf) -> tuple[float, float]:
        """The range of the mass, and of all that is higher than `down_to`."""
        first, last = self._hull(self._weighty | (self._heights > down_to))
        return self._end(first, first + 1), self._end(last, last - 1)

    def edges(self, span: tuple[float, float], cells: int) -> Floats:
        if span[1] - span[0] < _MAX_EVEN_SPAN * self.sd:
            return np.linspace(*span, cells + 1)
        first, last = np.arcsinh((np.array(span) - self.centre) / (2 * self.sd))
        return np.clip(
            self.centre + 2 * self.sd * np.sinh(np.linspace(first, last, cells + 1)), *span
        )

    def integrate(self, edges: Floats) -> tuple[Floats, Floats, Floats]:
        """Gauss-Legendre log weights and parameters, as (cell, node); and each cell's log mass."""
        halves = np.diff(edges)[:, None] / 2
        heights, points = log_values(self.target, edges[:-1, None] + halves * (1 + _NODES))
        log_weights = heights - self._heights.max() + np.log(halves * _WEIGHTS)
        log_masses = np.logaddexp.reduce(log_weights, axis=1)
        total = np.logaddexp.reduce(log_masses)
        return log_weights - total, points, log_masses - total


def posterior(target: Target, starts: Floats) -> Posterior:
    """On the unconstrained scale, where a density that is infinite at a bound is tame."""
    free = target.on_scale(unconstrained=True)
    with np.errstate(all="ignore"):
        near = np.array([free.support.to_state(point)[0] for point in starts])
        landscape = Landscape(free, np.append(near[np.isfinite(near)], 0.0))
        span, moments = landscape.span(), np.full(2, np.inf)
        for cells in (1000 * 2**doubling for doubling in range(7)):
            log_weights, points, _ = landscape.integrate(landscape.edges(span, cells))
            weights = np.exp(log_weights)
            mean = (weights * points).sum()
            sd = np.sqrt((weights * (points - mean) ** 2).sum())
            error, moments = np.abs(moments - (mean, sd)).max(), np.array([mean, sd])
            if error < _TOLERANCE * sd:
                break
    order = np.argsort(points[weights > 0])
    points, weights = points[weights > 0][order], weights[weights > 0][order]
    if not landscape.has_moments:
        mean = sd = error = np.nan
    with np.errstate(all="ignore"):
        heights, _ = log_values(target.on_scale(unconstrained=False), points)
        density = np.exp(heights - heights.max(initial=-np.inf))
        density /= np.trapezoid(density, points)
    cumulative = np.cumsum(weights) - weights / 2
    return Posterior(float(mean), float(sd), float(error), points, cumulative, density)
