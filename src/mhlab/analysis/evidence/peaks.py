"""Looks for the parts of a mixture prior, which may be narrow and far apart.

No grid and no chain is sure to meet such a part. But a prior is typed by a person, who centres it
on a round number. So the density is tried at the round numbers.
"""

from itertools import product

import numpy as np

from mhlab.analysis.convergence.propriety import surface_of
from mhlab.arrays import Floats, Integers
from mhlab.model.binding import BoundModel
from mhlab.model.surface import Surface
from mhlab.model.target import Target

_DECADES = np.arange(-3, 6)  # Around the size of the parameters.
_SPARE = 50_000  # Evaluations, which take compiled code a millisecond or two.
_MOST_PEAKS = 8  # Of one line. The quadrature finds any others that are not narrow.
# In a normal law, a draw gains about a half in log density for each coordinate that is moved.
_FAR_HIGHER = 3.0
_MOVED, _NEARLY_ALL = 200, 0.98  # Draws, and their share.
_NUMBERS_AT_ONCE = 2**17  # Small enough to stay in the processor's cache.


@np.errstate(all="ignore")
def find_peaks(model: BoundModel, prior: Target, points: Floats) -> Floats:
    """States like that of the last of `points`, but moved to the peaks of the lines through it.

    A part may be round on the natural scale or on the log scale, so both are searched.
    """
    peaks = _peaks_on(model, surface_of(prior), points)
    if prior.support.logarithmic.any():
        natural = surface_of(prior, unconstrained=False)
        found = natural.target.support.to_points(_peaks_on(model, natural, points))
        peaks = np.vstack([peaks, prior.support.to_state(found)])
    return np.where(np.isfinite(peaks), peaks, prior.support.to_state(points[-1]))  # On a bound.


def _peaks_on(model: BoundModel, surface: Surface, points: Floats) -> Floats:
    """For each family of lines, a row with each line at its highest peak, then its next, and on."""
    states, families = surface.target.support.to_state(points), _families_of_lines(model)
    size = np.median(np.abs(states).max(axis=0)) or 1.0
    spare = _SPARE * surface.target.code.compiled // sum(lines.max() + 1 for lines in families)
    numbers = _round_numbers(size, spare)
    rows = []
    for lines in families:
        heights = along(surface, states[-1], lines, np.tile(numbers, (lines.max() + 1, 1)))
        rises = np.diff(heights, prepend=-np.inf, append=-np.inf)
        is_peak = (rises[:, :-1] > 0) & (rises[:, 1:] <= 0)
        found = np.tile(states[-1], (_MOST_PEAKS, 1))
        for line, places in enumerate(map(np.flatnonzero, is_peak)):
            highest = places[np.argsort(-heights[line, places])][:_MOST_PEAKS]
            found[: highest.size, lines == line] = numbers[highest, None]
        rows.append(found[(found != states[-1]).any(axis=1)])
    return np.vstack(rows)


def missed_peak(model: BoundModel, prior: Target, draws: Floats, peaks: Floats) -> Floats | None:
    """A point in a part that the prior's draws neglect: nearly all would be far higher there."""
    surface, states = surface_of(prior), prior.support.to_state(draws[:: len(draws) // _MOVED])
    heights = surface(states)
    for peak, lines in product(peaks, _families_of_lines(model)):
        for line in range(lines.max() + 1):
            moved = np.where(lines == line, peak, states)
            gains = surface(moved) - heights
            if np.mean(gains > _FAR_HIGHER + np.sum(lines == line)) > _NEARLY_ALL:
                return np.asarray(prior.support.to_points(moved)[0])
    return None


def _families_of_lines(model: BoundModel) -> list[Integers]:
    """A line moves one coordinate, or all of an array's at once. Each family is as for `along`."""
    arrays = np.full(model.support.dimension, -1)
    for index, variable in enumerate(v for v in model.variables if len(v.columns) > 1):
        arrays[list(variable.columns)] = index
    return [np.arange(model.support.free_dimension), arrays[model.support.has_coordinate]]


def _round_numbers(size: float, spare: int) -> Floats:
    """Zero, and the numbers with one significant digit; or two or three, if so many are spare."""
    digits = 1 + sum(2 * len(_DECADES) * count <= spare for count in (90, 900))
    leading = np.arange(10 ** (digits - 1), 10**digits) / 10 ** (digits - 1)
    positive = np.outer(10 ** (_DECADES + np.floor(np.log10(size))), leading).ravel()
    return np.concatenate([-positive[::-1], [0.0], positive])


def along(surface: Surface, base: Floats, lines: Integers, nodes: Floats) -> Floats:
    """The log density with one line at a time moved from `base` to each of its row of `nodes`.

    `lines` has each coordinate's row, or -1 if it stays.
    """
    moved, values = np.repeat(np.arange(len(nodes)), nodes.shape[1])[:, None], nodes.reshape(-1, 1)
    heights, step = np.empty(nodes.size), 1 + _NUMBERS_AT_ONCE // base.size
    for first in range(0, nodes.size, step):
        rows = slice(first, first + step)
        heights[rows] = surface(np.where(lines == moved[rows], values[rows], base))
    return heights.reshape(nodes.shape)
