"""Where the mass of a one-parameter target lies, on its chain's scale."""

import numpy as np
from numpy.typing import NDArray

from mhlab.arrays import Floats
from mhlab.model.target import Target

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)
_POINTS_PER_DECADE = 80
_NEAR, _FAR = 1e12, 1e60  # Rounding errors can fake a peak far out, so only a tail leads there.
# What lies e ** 30 below the peak, even weighted by its squared distance, is left out.
_DEPTH = 30.0
_MAX_EVEN_SPAN = 60.0  # In sds. A wider range gets cells that grow towards the tails.
_MAX_PEAKS, _ZOOMS = 200, 20


def log_values(target: Target, states: Floats) -> tuple[Floats, Floats]:
    """The log target and the parameter. The search goes far out, where any failure means zero."""
    log_targets, points, _ = target.for_absurd_points().probe(states.reshape(-1, 1))
    usable = np.abs(log_targets) < np.inf
    values = np.where(usable, log_targets, -np.inf), np.where(usable, points[:, 0], 0.0)
    return values[0].reshape(states.shape), values[1].reshape(states.shape)


def _around(centre: float, reach: float) -> Floats:
    least, most = min(abs(centre) or 1.0, 1.0) / _NEAR, max(abs(centre), 1.0) * reach
    offsets = np.geomspace(least, most, int(_POINTS_PER_DECADE * np.log10(most / least)))
    return centre + np.concatenate([-offsets, [0.0], offsets])


def _hull(inside: NDArray[np.bool_]) -> tuple[int, int]:
    found = np.flatnonzero(inside)
    return max(found[0] - 1, 0), min(found[-1] + 1, len(inside) - 1)


class Landscape:
    """A scan of the target around some states, and the cells to cut its mass into."""

    def __init__(self, target: Target, near: Floats) -> None:
        self.target = target
        self.states = self._heights = self._points = np.empty(0)
        self._add(np.concatenate([_around(centre, _NEAR) for centre in np.unique(near)]))
        self._survey()
        if self._weighty[0] or self._weighty[-1]:
            self._add(_around(self.centre, _FAR))
            self._survey()
        self.rises_for_ever = self._heights.argmax() in (0, len(self.states) - 1)

    def _add(self, states: Floats) -> None:
        heights, points = log_values(self.target, states)
        self.states, first = np.unique(np.append(self.states, states), return_index=True)
        self._heights = np.append(self._heights, heights)[first]
        self._points = np.append(self._points, points)[first]

    def peaks(self) -> NDArray[np.intp]:
        """The indices of the highest local maxima."""
        rises = np.diff(self._heights)
        found = 1 + np.flatnonzero((rises[:-1] > 0) & (rises[1:] <= 0))
        return found[np.argsort(-self._heights[found])[:_MAX_PEAKS]]

    def _survey(self) -> None:
        # However low a peak looks, the scan may have met only the foot of a narrow one.
        for _ in range(_ZOOMS):
            peaks, heights = self.peaks(), self._heights
            sharp = peaks[2 * heights[peaks] - heights[peaks - 1] - heights[peaks + 1] > 0.1]
            if not sharp.size:
                break
            self._add(np.linspace(self.states[sharp - 1], self.states[sharp + 1], 18).ravel())
        first, last = _hull(self._heights >= self._heights.max() - _DEPTH)
        self._add(np.linspace(self.states[first], self.states[last], 500))

        states, heights, points = self.states, self._heights, self._points
        mass = np.cumsum(np.exp(heights - heights.max()) * np.gradient(states))
        self._shares = mass / mass[-1]
        quartiles = np.searchsorted(self._shares, [0.25, 0.5, 0.75])
        low, self.centre, high = states[quartiles]
        self.sd = max(high - low, abs(self.centre - states[quartiles[1] - 1])) / 1.35
        self.middle, self.spread = points[quartiles[1]], np.ptp(points[quartiles]) or self.sd
        self.level = heights.max() + np.log(mass[-1] / self.sd)  # A pole is higher than its worth.
        reach = np.log1p(np.abs(states - self.centre) / self.sd)
        reach += 2 * np.log1p(np.abs(points - self.middle) / self.spread)
        self._weighty = heights + reach >= min(self.level, heights.max()) - _DEPTH

    def quantiles(self, shares: Floats) -> Floats:
        return self.states[np.searchsorted(self._shares, shares)]

    def _end(self, outer: int, inner: int) -> float:
        """The end of a range, or the zero-density boundary just inside it."""
        outside, inside = self.states[outer], self.states[inner]
        if self._heights[outer] > -np.inf:
            return float(outside)
        for _ in range(6):
            line = np.linspace(inside, outside, 500)
            last = np.flatnonzero(log_values(self.target, line)[0] > -np.inf)[-1]
            inside, outside = line[last], line[min(last + 1, 499)]
        return float(inside)

    def surroundings(self) -> Floats:
        """The scanned states that hold the mass, and one more at each end."""
        first, last = _hull(self._weighty)
        return self.states[first : last + 1]

    def span(self, down_to: float = np.inf) -> tuple[float, float]:
        """The range of the mass, and of all that is higher than `down_to`."""
        first, last = _hull(self._weighty | (self._heights > down_to))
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
        log_weights = heights - self.level + np.log(halves * _WEIGHTS)
        log_masses = np.logaddexp.reduce(log_weights, axis=1)
        total = np.logaddexp.reduce(log_masses)
        return log_weights - total, points, log_masses - total
