"""Looks for the parts of a mixture prior, which may be narrow and far apart.

No grid and no chain is sure to meet such a part. But a prior is typed by a person, who centres it
on a round number. So the density is tried at the round numbers.
"""

import numpy as np

from mhlab.arrays import Floats, Integers
from mhlab.model.binding import BoundModel
from mhlab.model.surface import Surface

_DECADES = np.arange(-3, 6)  # Around the size of the parameters.
_SPARE = 50_000  # Evaluations, which take compiled code a millisecond or two.
_MOST_PEAKS = 8  # Of one line. The quadrature finds any others that are not narrow.
# In a normal law, a draw gains about a half in log density for each coordinate that is moved.
_DRAWS_MOVED, _FAR_HIGHER, _NEARLY_ALL = 200, 3.0, 0.98
_NUMBERS_AT_ONCE = 2**17  # Small enough to stay in the processor's cache.


@np.errstate(all="ignore")
def find_peaks(model: BoundModel, natural: Surface, points: Floats) -> Floats:
    """Rows like the last of `points`, but moved to the peaks of the lines through it.

    `natural` is the prior on its natural scale.
    """
    support, families = natural.target.support, _families_of_lines(model)
    states = support.to_state(points)
    size = np.median(np.abs(states).max(axis=0)) or 1.0
    spare = _SPARE * natural.target.code.compiled // sum(lines.max() + 1 for lines in families)
    numbers = _round_numbers(size, spare)
    rows = []
    for lines in families:
        heights = along(natural, states[-1], lines, np.tile(numbers, (lines.max() + 1, 1)))
        rises = np.diff(heights, prepend=-np.inf, append=-np.inf)
        is_peak = (rises[:, :-1] > 0) & (rises[:, 1:] <= 0)
        found = np.tile(states[-1], (_MOST_PEAKS, 1))
        for line, places in enumerate(map(np.flatnonzero, is_peak)):
            highest = places[np.argsort(-heights[line, places])][:_MOST_PEAKS]
            found[: highest.size, lines == line] = numbers[highest, None]
        rows.append(found[(found != states[-1]).any(axis=1)])
    return support.to_points(np.vstack(rows))


def missed_peak(model: BoundModel, surface: Surface, draws: Floats, peaks: Floats) -> Floats | None:
    """One whose part of a mixture these draws neglect: nearly all would be far higher there."""
    states = surface.target.support.to_state(draws[:: 1 + len(draws) // _DRAWS_MOVED])
    heights = surface(states)
    for peak, state in zip(peaks, surface.target.support.to_state(peaks), strict=True):
        for lines in _families_of_lines(model):
            for moved in lines == np.arange(lines.max() + 1)[:, None]:
                gains = surface(np.where(moved, state, states)) - heights
                if np.mean(gains > _FAR_HIGHER + moved.sum()) > _NEARLY_ALL:
                    return np.asarray(peak)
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
