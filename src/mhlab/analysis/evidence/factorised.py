"""The integral of a density whose coordinates are independent, as a product of quadratures.

Each coordinate is centre + width * sinh(u), which reaches far into heavy tails. Its nodes in u are
refined where the error is largest, so one rule serves for smooth densities, jumps and spikes.
"""

from typing import NamedTuple

import numpy as np

from mhlab.analysis.convergence.mixing import Flags
from mhlab.analysis.evidence.peaks import along
from mhlab.arrays import Floats, Integers
from mhlab.model.surface import Surface

_REACH, _OUTER = 35.0, 32.0  # In u: 1e15 widths, and where a proper prior must have died away.
_FIRST_NODES = np.geomspace(0.5, _REACH, 24)  # On each side.
_ROUNDS, _REFINED = 50, 16  # Each round quarters so many intervals. A jump takes six rounds.
_QUARTERS = np.array([0.25, 0.5, 0.75])
_FINEST = 1e-12  # In u. A narrower interval is not split, since floats could not tell its nodes.
_WANTED_ERROR, _WORST_ERROR = 1e-4, 5e-3  # Relative, of one coordinate's integral.
_SHARP = 0.01  # A peak that stands so far above both of its neighbours may be a higher one's foot.
_NEAR_ROUNDING = 25.0  # On a log or logit scale, no float runs out before this.
_NEAR_THE_END = 0.8  # Of the way to where the floats run out.
_TRIALS = 2_000  # Of independence. A dependence in a smaller share of the mass is harmless.
_NEGLIGIBLE = 30.0  # In the log density. Where floats underflow depends on the other coordinates.


class Line(NamedTuple):
    """The density along one coordinate."""

    nodes: Floats
    heights: Floats  # The log density, less that at the highest node.
    masses: Floats  # From each node to the next.
    error: float

    def places(self, levels: Floats) -> Integers:
        """Of nodes at these quantiles: the higher end of the interval that holds each."""
        left = np.searchsorted(self.masses.clip(0).cumsum()[:-1], levels * self.masses.sum())
        return np.asarray(left + (self.heights[left + 1] > self.heights[left]))

    def beyond_boundaries(self) -> Floats:
        """The nodes with zero density that are next to one with more."""
        inside = np.pad(self.heights > -np.inf, 1)
        return self.nodes[~inside[1:-1] & (inside[:-2] | inside[2:])]


class Factorised(NamedTuple):
    log_mass: float
    error: float
    lines: dict[int, Line]  # By coordinate.


@np.errstate(all="ignore")
def integrate(
    surface: Surface,
    state: Floats,
    widths: Floats,
    coordinates: Integers,
    peaks: Floats,
    rng: np.random.Generator,
) -> Factorised | None:
    """Over these coordinates, with the others as in `state`. `widths` is a first guess at scales.

    `peaks` are further states to look at. None if the coordinates are not independent, or if mass
    lies beyond the floats.
    """
    centres, scales = state[coordinates, None], widths[coordinates, None]
    # At every distance, since another part of a mixture takes over somewhere.
    around = rng.choice([-1.0, 1.0], (len(coordinates), len(_FIRST_NODES))) * _FIRST_NODES
    u = np.hstack([around, -around, np.arcsinh((peaks.T[coordinates] - centres) / scales)])
    if _interact(surface, state, coordinates, centres + scales * np.sinh(u)):
        return None
    u = np.sort(np.hstack([u, np.zeros_like(centres)]))
    useless = ~(np.diff(u, prepend=-np.inf) > 0)
    u[useless] = rng.uniform(-_OUTER, _OUTER, useless.sum())

    base, lines = _refine(surface, state, widths, coordinates, u)
    if not all(line.error < _WORST_ERROR for line in lines.values()):
        return None
    top = surface.at_one(base)
    trials, expected = np.tile(base, (_TRIALS, 1)), np.full(_TRIALS, top)
    for coordinate, line in lines.items():
        places = line.places(rng.random(_TRIALS))
        trials[:, coordinate] = line.nodes[places]
        expected += line.heights[places]
    if not (np.abs(surface(trials) - expected) < _WANTED_ERROR).all():
        return None
    if _boundaries_move(surface, lines, trials, expected, rng):
        return None
    log_mass = top + sum(np.log(line.masses.sum()) for line in lines.values())
    return Factorised(log_mass, np.hypot.reduce([line.error for line in lines.values()]), lines)


def _heights(surface: Surface, base: Floats, coordinates: Integers, nodes: Floats) -> Floats:
    """With one coordinate at a time moved to its row of `nodes`, less the height at `base`."""
    lines = np.full(base.size, -1)
    lines[coordinates] = range(len(coordinates))
    return along(surface, base, lines, nodes) - surface.at_one(base)


def _interact(surface: Surface, base: Floats, coordinates: Integers, nodes: Floats) -> bool:
    """Whether moving to a column of `nodes` at once differs from the sum of the single moves."""
    trials = np.tile(base, (nodes.shape[1], 1))
    trials[:, coordinates] = nodes.T
    together = surface(trials) - surface.at_one(base)
    apart = _heights(surface, base, coordinates, nodes).sum(axis=0)
    differ = ~np.isclose(together, apart, rtol=_WANTED_ERROR, atol=_WANTED_ERROR)
    return bool((differ & np.isfinite(together + apart)).any())


def _boundaries_move(
    surface: Surface,
    lines: dict[int, Line],
    trials: Floats,
    heights: Floats,
    rng: np.random.Generator,
) -> bool:
    """Whether a trial has density beyond one line's boundary, or two: `b < a` or `a * b > 0`.

    The lines then span only a box within the support, and inside it they may well be independent.
    """
    beyond = [(i, node) for i, line in lines.items() for node in line.beyond_boundaries()]
    if not beyond:
        return False
    coordinates, nodes = (np.resize(part, len(trials)) for part in zip(*beyond, strict=True))
    moved, rows = trials.copy(), np.arange(len(trials))
    for order in (rows, rng.permutation(rows)):
        moved[order, coordinates] = nodes
        if (surface(moved) > heights - _NEGLIGIBLE).any():
            return True
    return False


def _refine(
    surface: Surface, state: Floats, widths: Floats, rough: Integers, added: Floats
) -> tuple[Floats, dict[int, Line]]:
    """The lines of these coordinates, from a row of u for each, and the state where they cross."""
    base, lines, logarithmic = state.copy(), {}, surface.target.support.logarithmic
    u = heights = np.empty((len(rough), 0))
    for rounds_left in reversed(range(_ROUNDS)):
        centres, scales = state[rough, None], widths[rough, None]
        fresh = _heights(surface, base, rough, centres + scales * np.sinh(added))
        u, heights = np.hstack([u, added]), np.hstack([heights, fresh])
        rows, order = np.arange(len(u)), u.argsort()
        u, heights = u[rows[:, None], order], heights[rows[:, None], order]
        # The lines cross at their highest nodes, since far below them rounding blurs the heights.
        nodes = centres + scales * np.sinh(u)
        base[rough] = nodes[rows, heights.argmax(axis=1)]
        heights -= heights.max(axis=1, keepdims=True)

        masses, errors = _rule(u, np.exp(heights) * scales * np.cosh(u))
        needs = np.where(_beside_a_sharp_peak(heights), 1.0, errors) * (np.diff(u) > _FINEST)
        go_on = (needs.sum(axis=1) > _WANTED_ERROR) & (rounds_left > 0)
        for row in rows[~go_on]:
            outer = _outermost(u[row], nodes[row], heights[row], logarithmic[rough[row]])
            error = errors[row].sum() + masses[row] @ outer / masses[row].sum()
            lines[rough[row]] = Line(nodes[row], heights[row], masses[row], error)
        if not go_on.any():
            break
        rough, u, heights = rough[go_on], u[go_on], heights[go_on]
        worst = rows[: len(u), None], np.argpartition(-needs[go_on], _REFINED)[:, :_REFINED]
        added = (u[worst][..., None] + np.diff(u)[worst][..., None] * _QUARTERS).reshape(len(u), -1)
    return base, lines


def _rule(u: Floats, densities: Floats) -> tuple[Floats, Floats]:
    """Each interval's mass, and its error as a share of the whole.

    The trapezoid rule is corrected by the curvature, and the two ends disagree about that.
    """
    gaps, curvatures = np.diff(u), np.zeros(u.shape)
    curvatures[:, 1:-1] = 2 * np.diff(np.diff(densities) / gaps) / (gaps[:, 1:] + gaps[:, :-1])
    left, right = curvatures[:, :-1] * gaps**3 / 12, curvatures[:, 1:] * gaps**3 / 12
    trapezoids = gaps * (densities[:, :-1] + densities[:, 1:]) / 2
    errors = np.abs(left - right) / trapezoids.sum(axis=1, keepdims=True)
    return trapezoids - (left + right) / 2, errors


def _beside_a_sharp_peak(heights: Floats) -> Flags:
    """Per interval."""
    rises, sharp = np.diff(heights), np.zeros(heights.shape, dtype=bool)
    sharp[:, 1:-1] = (rises[:, :-1] > _SHARP) & (rises[:, 1:] < -_SHARP)
    return sharp[:, :-1] | sharp[:, 1:]


def _outermost(u: Floats, nodes: Floats, heights: Floats, logarithmic: bool) -> Flags:
    """The intervals near where the grid or the floats end. Mass there shows that more is beyond."""
    outer = np.abs(u) > _OUTER
    for side in (nodes, -nodes) if logarithmic else ():
        end = side.max(where=heights > -np.inf, initial=0.0)
        outer |= side > max(_NEAR_THE_END * end, _NEAR_ROUNDING)
    return np.asarray(outer[:-1] | outer[1:])
