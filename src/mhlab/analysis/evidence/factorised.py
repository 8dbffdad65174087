"""The integral of a density whose coordinates are independent, as a product of quadratures.

Each coordinate has a grid at centre + width * sinh(u), for evenly spaced u. On it the trapezoid
rule converges very fast, and reaches far into heavy tails.
"""

from typing import NamedTuple

import numpy as np

from mhlab.analysis.convergence.mixing import Flags
from mhlab.arrays import Floats, Integers
from mhlab.model.target import Target

_REACH = 16.0  # In u: four million widths, past which a Cauchy has a ten-millionth of its mass.
_SEARCH_NODES, _SEARCHES = 65, 40  # Each search narrows or widens a grid at least fourfold.
_NODES = (193, 1_537, 12_289)  # A smooth density needs the first, and a jump the last.
_WANTED_ERROR, _WORST_ERROR = 1e-4, 5e-3  # Relative, of one coordinate's integral.
_NEAR_ROUNDING = 25.0  # On a log or logit scale, no float runs out before this.
_OUTER_SHARE = 0.05  # Of a grid's nodes at each end, and of its waves, the finest.
_NEAR_THE_END = 0.8  # Of the way to where the floats run out.
_TRIALS = 2_000  # Of independence. A dependence in a smaller share of the mass is harmless.
_FAR_TRIALS, _FAR_REACH = 32, 5.0  # The second is in u: 74 widths.
_SPARE_NODES = 25_000  # Compiled code takes a millisecond or two for so many.
_BESIDE_ZERO = 0.05  # In widths. Over so short a way, even a Laplace's log density falls less.
_SPIKE_WIDTH = 1e-4  # Of a slab's. A grid so narrow still reaches 400 of the slab's widths.
_NUMBERS_AT_ONCE = 2**17  # Small enough to stay in the processor's cache.


class Line(NamedTuple):
    """The density along one coordinate."""

    nodes: Floats
    heights: Floats  # The log density, less that at the base.
    log_mass: float
    cumulative: Floats
    error: float

    def places(self, levels: Floats) -> Integers:
        """Of the nodes at these quantiles."""
        return np.searchsorted(self.cumulative[:-1], levels)


class Factorised(NamedTuple):
    log_mass: float
    error: float
    base: Floats  # The state at which the lines cross.
    lines: list[Line]


def integrate(
    target: Target, state: Floats, widths: Floats, coordinates: Integers, rng: np.random.Generator
) -> Factorised | None:
    """Over these coordinates, with the others as in `state`. `widths` is a first guess at scales.

    None if they are not independent, or if mass lies beyond the floats.
    """
    with np.errstate(all="ignore"):
        base, widths = state.copy(), widths.copy()
        if not _centre(target, base, widths, coordinates):
            return None
        if _interact(target, base, widths, coordinates, rng):
            return None
        spiked = _spiked_at_zero(target, base, widths, coordinates)
        base[spiked] = 0.0
        widths[spiked] *= _SPIKE_WIDTH
        top = _log_targets(target, base[None])[0]
        lines: dict[int, Line] = {}
        rough = coordinates
        for count in _grids(target, len(coordinates)):
            nodes, heights, spacing = _along(target, base, widths, rough, count)
            found = _lines(nodes, heights - top, spacing, target.support.logarithmic[rough])
            lines |= zip(rough, found, strict=True)
            rough = rough[[not line.error < _WANTED_ERROR for line in found]]
            if not rough.size:
                break
        if not all(line.error < _WORST_ERROR for line in lines.values()):
            return None
        trials, expected = np.tile(base, (_TRIALS, 1)), np.full(_TRIALS, top)
        for coordinate, line in lines.items():
            places = line.places(rng.random(_TRIALS))
            trials[:, coordinate] = line.nodes[places]
            expected += line.heights[places]
        if not np.allclose(_log_targets(target, trials), expected, rtol=0, atol=_WANTED_ERROR):
            return None
    log_mass = top + sum(line.log_mass for line in lines.values())
    return Factorised(log_mass, sum(line.error for line in lines.values()), base, [*lines.values()])


def _grids(target: Target, coordinates: int) -> tuple[int, ...]:
    """A mixture's narrow part can hide between nodes, so begin with the finest that is cheap."""
    spare = _SPARE_NODES // coordinates if target.code.compiled else 0
    return _NODES[sum(count <= spare for count in _NODES[1:]) :]


def _interact(
    target: Target, base: Floats, widths: Floats, coordinates: Integers, rng: np.random.Generator
) -> bool:
    """Looks far out, where another part of a mixture takes over even if its peak is not hit."""
    offsets = np.sinh(rng.uniform(-_FAR_REACH, _FAR_REACH, (len(coordinates), _FAR_TRIALS)))
    nodes = base[coordinates, None] + widths[coordinates, None] * offsets
    trials = np.tile(base, (_FAR_TRIALS, 1))
    trials[:, coordinates] = nodes.T
    top = _log_targets(target, base[None])[0]
    together = _log_targets(target, trials) - top
    apart = (_heights(target, base, coordinates, nodes) - top).sum(axis=0)
    differ = ~np.isclose(together, apart, rtol=_WANTED_ERROR, atol=_WANTED_ERROR)
    return bool((differ & np.isfinite(together + apart)).any())


def _spiked_at_zero(
    target: Target, base: Floats, widths: Floats, coordinates: Integers
) -> Integers:
    """The coordinates of a spike-and-slab prior, whose spike a grid for the slab would miss."""
    nodes = widths[coordinates, None] * [-_BESIDE_ZERO, 0.0, _BESIDE_ZERO]
    left, middle, right = _heights(target, base, coordinates, nodes).T
    return coordinates[middle > np.maximum(left, right) + _BESIDE_ZERO]


def _centre(target: Target, base: Floats, widths: Floats, moving: Integers) -> bool:
    """Moves `base` to the medians, and `widths` to the quartiles. Returns whether they settle."""
    for _ in range(_SEARCHES):
        nodes, heights, spacing = _along(target, base, widths, moving, _SEARCH_NODES)
        masses = np.exp(heights - heights.max(axis=1, keepdims=True)) * spacing
        shares = masses.cumsum(axis=1) / masses.sum(axis=1, keepdims=True)
        lines = zip(shares, nodes + spacing / 2, strict=True)
        low, middle, high = np.transpose([np.interp([0.25, 0.5, 0.75], *line) for line in lines])
        width = (high - low) / 2
        if not ((width > 0) & (width < np.inf)).all():
            return False
        settled = (abs(middle - base[moving]) < width) & (abs(np.log2(width / widths[moving])) < 1)
        base[moving], widths[moving] = middle, width
        moving = moving[~settled]
        if not moving.size:
            return True
    return False


def _along(
    target: Target, base: Floats, widths: Floats, coordinates: Integers, count: int
) -> tuple[Floats, Floats, Floats]:
    """The nodes, the log density there, and their spacing, each as (coordinate, node)."""
    u, step = np.linspace(-_REACH, _REACH, count, retstep=True)
    nodes = base[coordinates, None] + widths[coordinates, None] * np.sinh(u)
    spacing = step * widths[coordinates, None] * np.cosh(u)
    return nodes, _heights(target, base, coordinates, nodes), spacing


def _heights(target: Target, base: Floats, coordinates: Integers, nodes: Floats) -> Floats:
    """The log density with one coordinate at a time moved to its row of `nodes`."""
    moved, heights = np.repeat(coordinates, nodes.shape[1]), np.empty(nodes.size)
    for rows in np.array_split(range(nodes.size), 1 + nodes.size * base.size // _NUMBERS_AT_ONCE):
        states = np.tile(base, (len(rows), 1))
        states[np.arange(len(rows)), moved[rows]] = nodes.flat[rows]
        heights[rows] = _log_targets(target, states)
    return heights.reshape(nodes.shape)


def _log_targets(target: Target, states: Floats) -> Floats:
    """Far out, a failure means zero."""
    values = target.probe(states)[0]
    return np.where(values < np.inf, values, -np.inf)


def _lines(nodes: Floats, heights: Floats, spacing: Floats, logarithmic: Flags) -> list[Line]:
    peaks = heights.max(axis=1)
    masses = np.exp(heights - peaks[:, None]) * spacing
    totals = masses.sum(axis=1)
    shares, edge = masses / totals[:, None], int(_OUTER_SHARE * nodes.shape[1])
    # The rule's error is what the grid cannot resolve, and its finest waves are a bound on that.
    unresolved = np.abs(np.fft.rfft(shares)[:, -edge:]).max(axis=1)
    # Mass near where the grid or the floats end shows that more lies beyond.
    outer = np.zeros(nodes.shape, dtype=bool)
    outer[:, :edge] = outer[:, -edge:] = True
    for side in (nodes, -nodes):
        end = side.max(axis=1, keepdims=True, where=heights > -np.inf, initial=0.0)
        outer |= (side > np.maximum(_NEAR_THE_END * end, _NEAR_ROUNDING)) & logarithmic[:, None]
    errors = unresolved + (shares * outer).sum(axis=1)
    parts = nodes, heights, peaks + np.log(totals), shares.cumsum(axis=1), errors
    return [Line(*line) for line in zip(*parts, strict=True)]
