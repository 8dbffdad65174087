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
_NUMBERS_AT_ONCE = 2**17  # Small enough to stay in the processor's cache.


@np.errstate(all="ignore")
def find_peaks(model: BoundModel, natural: Surface, points: Floats) -> Floats:
    """Rows like the last of `points`, but moved to the peaks of the lines through it.

    A line moves one parameter, or all the entries of an array at once. `natural` is the prior on
    its natural scale.
    """
    support = natural.target.support
    arrays = np.full(support.dimension, -1)
    for index, variable in enumerate(v for v in model.variables if len(v.columns) > 1):
        arrays[list(variable.columns)] = index
    states = support.to_state(points)
    size = np.median(np.abs(states).max(axis=0)) or 1.0
    spare = _SPARE * natural.target.code.compiled // (support.free_dimension + arrays.max() + 1)
    numbers = _round_numbers(size, spare)
    rows = []
    for lines in (np.arange(support.free_dimension), arrays[support.has_coordinate]):
        heights = along(natural, states[-1], lines, np.tile(numbers, (lines.max() + 1, 1)))
        rises = np.diff(heights, prepend=-np.inf, append=-np.inf)
        is_peak = (rises[:, :-1] > 0) & (rises[:, 1:] <= 0)
        found = np.tile(states[-1], (_MOST_PEAKS, 1))
        for line, places in enumerate(map(np.flatnonzero, is_peak)):
            highest = places[np.argsort(-heights[line, places])][:_MOST_PEAKS]
            found[: highest.size, lines == line] = numbers[highest, None]
        rows.append(found[(found != states[-1]).any(axis=1)])
    return support.to_points(np.vstack(rows))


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
