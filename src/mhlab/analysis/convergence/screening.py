"""Finds a quantity that has not mixed, at a small share of the cost of the full diagnostics.

It estimates those of `mixing` from thinned draws, coarse ranks and batch means. A quantity that is
too near a limit to tell is looked at again with more draws, and at last in full.
"""

from collections.abc import Iterator
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mhlab.analysis.convergence import mixing
from mhlab.analysis.convergence.mixing import TAILS, Flags, Mixing
from mhlab.analysis.convergence.thresholds import MAX_R_HAT, MIN_ESS
from mhlab.arrays import Floats, Integers
from mhlab.compiler.native import inlined, machine_code

_FIRST_DRAWS, _GROWTH = 4_096, 4  # With fewer, independent draws would often need a second look.
_LEAST_PER_HALF = 100  # Thinning to this adds at most half of its limit to R-hat.
_BATCHES, _LEAST_BATCHES_PER_HALF = 4_096, 32  # At the last look, ten to the longest IAT allowed.
_DRAWS_FOR_CUTS = 50_000  # Sorting more would not move a cut.
_BINS, _SCORES = 128, 4_096  # Coarse ranks then change R-hat's excess by under 1%.
_CONSTANT = 1e-9  # A variance of scores that is rounding alone.
# The shares at which the bins are cut. They are narrow where a score changes fast: at either end,
# and for the distance from the median, in the middle.
_HALF_SHARES = (1 - np.cos(np.linspace(0, np.pi, _BINS // 2, endpoint=False))) / 4
_SHARES = np.sort([*_HALF_SHARES[2:], 0.5, *(1 - _HALF_SHARES[2:]), *TAILS])
_LOW_TAIL, _HIGH_TAIL = np.searchsorted(_SHARES, TAILS).tolist()
_SCORE, _FOLDED, _LOW, _HIGH = range(4)  # The series that are followed.
# The margins on the root of R-hat ** 2 - 1 and on that of 1 / ESS: a multiple of the error that
# thinning adds to a mean, and a share. With them, all of 7,000 borderline cases came out right.
_R_HAT_MARGIN, _ESS_MARGIN, _SHARE_MARGIN = 2.5, 1.0, 0.01


class Unmixed(NamedTuple):
    column: int
    r_hat: float
    ess: float


class _Tally(NamedTuple):
    """Of one quantity, with a row for each series."""

    batches: Floats  # (series, half, batch): the means.
    means: Floats  # (series, half)
    squares: Floats  # The mean square.
    jumps: Floats  # The mean square of the change from draw to draw.


def find_unmixed(draws: Floats, columns: Integers, min_ess: float = MIN_ESS) -> Unmixed | None:
    """One of these columns of (chain, draw, quantity) whose R-hat or ESS fails, if any does."""
    for stride in _strides(*draws.shape[:2]):
        thinned, doubtful = draws[:, ::stride], [columns[:0]]
        width = max(mixing.NUMBERS_PER_BLOCK // thinned[..., 0].size, 1)
        for first in range(0, columns.size, width):
            block = columns[first : first + width]
            estimate, best, worst = _estimate(thinned[..., block], stride)
            failed = (best.r_hat > MAX_R_HAT) | (best.ess < min_ess)
            if failed.any():
                return _worst_of(estimate, block, failed)
            doubtful.append(block[~(worst.enough & (worst.ess >= min_ess))])
        columns = np.concatenate(doubtful)
    for column in columns:
        measured = mixing.measure(mixing.standardised(draws[None, :, :, column])[0])
        if not measured.enough[0] or measured.ess[0] < min_ess:
            return Unmixed(int(column), measured.r_hat[0], measured.ess[0])
    return None


def _strides(chains: int, length: int) -> Iterator[int]:
    """None for a run so short that the full diagnostics cost no more."""
    wanted = max(_FIRST_DRAWS // chains, 2 * _LEAST_PER_HALF)
    stride = max(length // wanted, 1) if length >= 2 * _LEAST_BATCHES_PER_HALF else 0
    while stride:
        yield stride
        stride = 0 if stride == 1 else max(stride // _GROWTH, 1)


def _worst_of(estimate: Mixing, columns: Integers, failed: Flags) -> Unmixed:
    faults = np.fmax((estimate.r_hat - 1) / (MAX_R_HAT - 1), MIN_ESS / estimate.ess)
    index = np.where(failed, faults, 0.0).argmax()
    return Unmixed(int(columns[index]), estimate.r_hat[index], estimate.ess[index])


def _estimate(thinned: Floats, stride: int) -> tuple[Mixing, Mixing, Mixing]:
    """The likeliest figures of the whole run, and the best and the worst that it may have."""
    chains, length, count = thinned.shape
    halves = max(2 * chains, 4)  # A lone chain is compared with itself, in quarters.
    size = length * chains // halves
    rows = np.ascontiguousarray(thinned[:, : size * halves // chains].transpose(2, 0, 1), float)
    batches = max(_BATCHES // min(stride, _GROWTH) // halves, _LEAST_BATCHES_PER_HALF)
    tally = _tally(rows.reshape(count, halves, size), size // max(size // batches, 1))

    # Each of these is (quantity, series).
    within = tally.squares - np.square(tally.means).mean(axis=2)
    spread = tally.means.var(axis=2, ddof=1) / within
    spread[within < _CONSTANT] = np.nan
    of_batches = tally.batches.reshape(4 * count, 2 * chains, -1)
    mean_variance = of_batches.var(axis=(1, 2)) / mixing.ess_of_halves(of_batches)
    relative_error = np.sqrt(mean_variance.reshape(count, 4) / (within + tally.means.var(axis=2)))
    roughness = np.fmin(tally.jumps / (2 * within), 1.0)  # 1 for independent draws.
    added = roughness / size * (1 - 1 / stride)  # The most that thinning adds to the spread.
    margin = np.sqrt(added / halves)

    def figures(spread: Floats, relative_error: Floats, side: int) -> Mixing:
        root = np.sqrt(spread.clip(0)) * (1 + side * _SHARE_MARGIN) + side * _R_HAT_MARGIN * margin
        r_hat = np.sqrt(1 + root.clip(0) ** 2 - 1 / (size * stride))
        root = relative_error * (1 + side * _SHARE_MARGIN) + side * _ESS_MARGIN * margin
        ess = root.clip(0) ** -2
        tails = np.fmin.reduce(ess[:, _LOW:], axis=1, initial=np.inf)
        return Mixing(np.fmax(r_hat[:, _SCORE], r_hat[:, _FOLDED]), ess[:, _SCORE], tails)

    # Under much roughness, a slow drift may be lost in the noise: here, or in the full diagnostics.
    with_drift = np.fmax(relative_error, np.sqrt(2 * added * (spread * size - 1) / halves))
    best = figures(spread - added, relative_error * (1 - roughness**2), -1)
    return figures(spread - added, relative_error, 0), best, figures(spread, with_drift, 1)


@cache
def _normal_scores() -> Floats:
    return np.array([NormalDist().inv_cdf((i + 0.5) / _SCORES) for i in range(_SCORES)])


def _tally(values: Floats, batches: int) -> _Tally:
    """Of (quantity, half, draw). Each array has one more first axis, for the quantities."""
    count, halves, size = values.shape
    shape = (count, 4, halves)
    tally = _Tally(np.empty((*shape, batches)), np.empty(shape), *np.empty((2, count, 4)))
    bins, table = np.empty(halves * size, np.uint32), np.zeros((4, _BINS))
    table[_LOW, : _LOW_TAIL + 1] = table[_HIGH, _HIGH_TAIL + 1 :] = 1.0
    for index, row in enumerate(values.reshape(count, -1)):
        ordered = np.sort(row[:: 1 + row.size // _DRAWS_FOR_CUTS])
        cuts = ordered[(_SHARES * (ordered.size - 1)).astype(int)]
        _find_bins(row, cuts, bins)
        edges = np.concatenate([[0], ordered.searchsorted(cuts, "right"), [ordered.size]])
        _score_bins(ordered, edges / ordered.size, _normal_scores(), np.empty(_BINS), table)
        _add_up(bins.reshape(halves, size), table, _Tally(*(array[index] for array in tally)))
    return tally


@machine_code
def _find_bins(values: Floats, cuts: Floats, bins: Integers) -> None:
    """A binary search for all values at once. It reads signs, since a comparison would branch."""
    for i in range(values.size):
        bins[i] = 0
    step = _BINS // 2
    while step:
        tested = cuts[step - 1 :]
        for i in range(values.size):
            bins[i] += step & (np.float64(tested[bins[i]] - values[i]).view(np.int64) >> 63)
        step //= 2


@machine_code
def _score_bins(
    ordered: Floats, edges: Floats, scores: Floats, distances: Floats, table: Floats
) -> None:
    """The normal score of each bin's rank, and of its distance from the median."""
    median, nearer = _at(ordered, 0.5), table[_FOLDED]
    for k in range(_BINS):
        middle = (edges[k] + edges[k + 1]) / 2
        table[_SCORE, k], distances[k] = _at(scores, middle), abs(_at(ordered, middle) - median)
        nearer[k] = 0.0
    for other in range(_BINS):
        half_share, distance = (edges[other + 1] - edges[other]) / 2, distances[other]
        for k in range(distances.size):  # A tie counts for half.
            nearer[k] += half_share * (1.0 * (distance < distances[k]) + (distance <= distances[k]))
    for k in range(_BINS):
        table[_FOLDED, k] = _at(scores, nearer[k])


@inlined
def _at(ordered: Floats, share: float) -> float:
    place = int(share * ordered.size)
    return ordered[place if place < ordered.size else -1]


@machine_code
def _add_up(bins: Integers, table: Floats, tally: _Tally) -> None:
    (halves, size), batches = bins.shape, tally.batches.shape[2]
    length = size // batches
    for series in range(4):
        squares = jumps = 0.0
        for half in range(halves):
            total, last = 0.0, table[series, bins[half, 0]]
            for batch in range(batches + 1):  # The last holds what is left over.
                own, part = bins[half, batch * length :], 0.0
                for i in range(length if batch < batches else own.size):
                    value = table[series, own[i]]
                    part, squares = part + value, squares + value * value
                    jumps, last = jumps + (value - last) ** 2, value
                total += part
                if batch < batches:
                    tally.batches[series, half, batch] = part / length
            tally.means[series, half] = total / size
        tally.squares[series], tally.jumps[series] = squares / bins.size, jumps / bins.size
