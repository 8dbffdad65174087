"""Finds a parameter that has not mixed, in a few nanoseconds a draw.

The exact figures of `mixing` take about twenty times as long, far more than a cheap run. These are
estimates, from ranks that are rounded into bins and from batch means. The first look is at thinned
draws. A parameter that is too near a limit to tell gets more, and at last all of them. If it is
still too near, the exact figures decide.
"""

from collections.abc import Iterator
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mhlab.analysis.convergence import mixing
from mhlab.analysis.convergence.mixing import TAILS, Mixing
from mhlab.analysis.convergence.thresholds import MAX_R_HAT, MIN_ESS
from mhlab.arrays import Floats, Integers
from mhlab.compiler.native import inlined, machine_code

_FIRST_DRAWS, _GROWTH = 4_096, 5  # With fewer, independent draws would often need a second look.
_LEAST_DRAWS, _LEAST_LENGTH = 1_500, 64  # In all, and per chain. With fewer, rounding matters.
_LEAST_PER_HALF = 100  # Thinning to this adds at most half of its limit to R-hat.
_BATCHES, _LEAST_BATCHES_PER_HALF = 3_200, 16  # Eight to the longest IAT that can pass.
_THINNED_BATCH = 10  # Draws, at least. Shorter ones are no use within a wide margin.
_DRAWS_FOR_CUTS, _DRAWS_FOLDED = 50_000, 2_000  # Sorting more would not move a cut or a score.
_CHUNK = 2_048  # Draws that stay in the processor's fastest cache.
_BINS, _SCORES = 128, 4_096  # Rounded ranks then change R-hat's excess by about 1%.
_CONSTANT = 1e-9  # A variance of scores that is rounding alone.
# The shares at which the bins are cut. They are narrow where a score changes fast: at either end,
# and for the distance from the median, in the middle.
_HALF_SHARES = (1 - np.cos(np.linspace(0, np.pi, _BINS // 2, endpoint=False))) / 4
_CUTS = np.sort([*_HALF_SHARES[2:], 0.5, *(1 - _HALF_SHARES[2:]), *TAILS])
# The series that are followed: a draw's normal score, that of its distance from the median, and
# whether it lies in each tail.
_BULK, _FOLDED, _LOW, _HIGH = range(4)
# The margins on the root of R-hat ** 2 - 1 and on that of 1 / ESS: a multiple of the error that
# thinning adds to a mean, and a share for the rounding. With them, none of 2,000 borderline cases
# passed that the exact figures fail.
_R_HAT_MARGIN, _ESS_MARGIN, _SHARE_MARGIN = 2.5, 1.0, 0.01
# In rougher draws the exact ESS may overlook a slow drift, and be several times the estimate.
_ROUGH = 0.5


class Unmixed(NamedTuple):
    column: int
    r_hat: float
    ess: float


class _Sums(NamedTuple):
    """Of a series so far."""

    total: float
    squares: float
    products: float  # Of each draw with the next.
    last: float


class _Tally(NamedTuple):
    """The `_Sums` of each series, with its total at the end of each batch."""

    totals: Floats
    squares: Floats
    products: Floats


@np.errstate(all="ignore")
def find_unmixed(draws: Floats, columns: Integers, min_ess: float = MIN_ESS) -> Unmixed | None:
    """One of these columns of (chain, draw, quantity) whose R-hat or ESS fails, if any does."""
    for stride in _strides(*draws.shape[:2]):
        thinned, doubtful = draws[:, ::stride], [columns[:0]]
        width = max(mixing.NUMBERS_PER_BLOCK // thinned[..., 0].size, 1)
        for first in range(0, columns.size, width):
            block = columns[first : first + width]
            best, likeliest, worst = _estimate(thinned, block, stride)
            failed = (best.r_hat > MAX_R_HAT) | (best.ess < min_ess)
            if failed.any():
                faults = np.fmax((likeliest.r_hat - 1) / (MAX_R_HAT - 1), min_ess / likeliest.ess)
                index = np.where(failed, faults, 0.0).argmax()
                return Unmixed(int(block[index]), likeliest.r_hat[index], likeliest.ess[index])
            doubtful.append(block[~worst.passes(min_ess)])
        columns = np.concatenate(doubtful)
    for column in columns:
        exact = mixing.measure(mixing.standardised(draws[None, :, :, column])[0])
        if not exact.passes(min_ess)[0]:
            return Unmixed(int(column), exact.r_hat[0], exact.ess[0])
    return None


def _strides(chains: int, length: int) -> Iterator[int]:
    if length < _LEAST_LENGTH or chains * length < _LEAST_DRAWS:
        return
    stride = length // max(_FIRST_DRAWS // chains, 2 * _LEAST_PER_HALF)
    while stride > 1:
        yield stride
        stride //= _GROWTH
    yield 1


def _estimate(thinned: Floats, columns: Integers, stride: int) -> list[Mixing]:
    """The best, the likeliest and the worst figures that the whole run may have."""
    chains, length, count = *thinned.shape[:2], columns.size
    halves = max(2 * chains, 4)  # A lone chain is compared with itself, in quarters.
    size = length * chains // halves
    wanted = min(_BATCHES, halves * size // _THINNED_BATCH) if stride > 1 else _BATCHES
    batches = halves * min(max(wanted // halves, _LEAST_BATCHES_PER_HALF), size)
    tally = _Tally(np.empty((count, 4, batches)), *np.empty((2, count, 4)))
    bins = np.empty(halves * size, np.uint32)
    for index, column in enumerate(columns):
        values = mixing.split(thinned[None, :, :, column]).ravel()[: bins.size]
        cuts, table = _cuts_and_scores(values)
        _find_bins(values, cuts, bins)
        _add_up(bins, table, _Tally(*(array[index] for array in tally)))
    batch_means = np.diff(tally.totals, prepend=0.0) * (batches / bins.size)
    means = batch_means.reshape(count, 4, halves, -1).mean(axis=3)
    of_batches = batch_means.reshape(4 * count, 2 * chains, -1)

    # Each of these is (quantity, series).
    within = tally.squares / bins.size - np.square(means).mean(axis=2)
    spread = np.where(within > _CONSTANT, means.var(axis=2, ddof=1) / within, np.nan)
    mean_variance = of_batches.var(axis=(1, 2)) / mixing.ess_of_halves(of_batches)
    relative_error = np.sqrt(mean_variance.reshape(count, 4) / (within + means.var(axis=2)))
    relative_error[within + means.var(axis=2) <= _CONSTANT] = np.nan  # As an indicator's tail is.
    # It is 1 for independent draws, and near 0 for a chain that moves slowly.
    roughness = np.clip((tally.squares - tally.products) / bins.size / within, 0, 1)
    added = roughness / size * (1 - 1 / stride)  # The most that thinning adds to the spread.
    margin = np.sqrt(added / halves)

    def figures(spread: Floats, relative_error: Floats, side: int) -> Mixing:
        root = np.sqrt(spread.clip(0)) * (1 + side * _SHARE_MARGIN) + side * _R_HAT_MARGIN * margin
        r_hat = np.sqrt(1 + root.clip(0) ** 2 - 1 / (size * stride))
        root = relative_error * (1 + side * _SHARE_MARGIN) + side * _ESS_MARGIN * margin
        ess = root.clip(0) ** -2
        tails = np.fmin.reduce(ess[:, _LOW:], axis=1, initial=np.inf)
        return Mixing(np.fmax(r_hat[:, _BULK], r_hat[:, _FOLDED]), ess[:, _BULK], tails)

    # In rough, thinned draws, a slow drift may be lost in the noise. The halves' means show it.
    with_drift = np.fmax(relative_error, np.sqrt(2 * added * (spread * size - 1) / halves))
    best = figures(spread - added, relative_error * (roughness < _ROUGH), -1)
    return [best, figures(spread - added, relative_error, 0), figures(spread, with_drift, 1)]


def _cuts_and_scores(values: Floats) -> tuple[Floats, Floats]:
    """The cuts between the bins, and each series' value in each bin."""
    ordered = np.sort(values[:: 1 + values.size // _DRAWS_FOR_CUTS])
    cuts = ordered[(_CUTS * (ordered.size - 1)).astype(int)]
    edges = np.concatenate([[0], ordered.searchsorted(cuts, "right"), [ordered.size]])
    middles = ordered.take((edges[:-1] + edges[1:]) // 2, mode="clip")
    median = (ordered[ordered.size // 2 - 1] + ordered[ordered.size // 2]) / 2
    distances = np.sort(np.abs(ordered[:: 1 + ordered.size // _DRAWS_FOLDED] - median))
    bulk, folded = _scores(ordered, middles), _scores(distances, np.abs(middles - median))
    low, high = cuts[_CUTS.searchsorted(TAILS)]
    return cuts, np.array([bulk, folded, middles <= low, middles > high])


def _scores(ordered: Floats, values: Floats) -> Floats:
    """The normal scores of the values' ranks among `ordered`, which ties share."""
    ranks = (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / 2
    return _normal_scores().take((ranks * (_SCORES / ordered.size)).astype(int), mode="clip")


@cache
def _normal_scores() -> Floats:
    return np.array([NormalDist().inv_cdf((i + 0.5) / _SCORES) for i in range(_SCORES)])


@machine_code
def _find_bins(values: Floats, cuts: Floats, bins: Integers) -> None:
    """Counts every eighth cut, in vector instructions, and then searches the seven between."""
    for first in range(0, values.size, _CHUNK):
        chunk, found = values[first : first + _CHUNK], bins[first:]
        for i in range(chunk.size):
            found[i] = 0
        for cut in cuts[7::8]:
            for i in range(chunk.size):
                found[i] += 8 * (cut < chunk[i])
        for step in (4, 2, 1):
            tested = cuts[step - 1 :]
            for i in range(chunk.size):  # It reads a sign, since a comparison would branch.
                found[i] += step & (np.float64(tested[found[i]] - chunk[i]).view(np.int64) >> 63)


@machine_code
def _add_up(bins: Integers, table: Floats, tally: _Tally) -> None:
    """The four series go side by side, which is three times as fast as one after another."""
    bulk = folded = low = high = _Sums(0.0, 0.0, 0.0, 0.0)
    batches = tally.totals.shape[1]
    for batch in range(batches):
        for k in bins[batch * bins.size // batches : (batch + 1) * bins.size // batches]:
            bulk, folded = _plus(bulk, table[_BULK, k]), _plus(folded, table[_FOLDED, k])
            low, high = _plus(low, table[_LOW, k]), _plus(high, table[_HIGH, k])
        for series, sums in enumerate((bulk, folded, low, high)):
            tally.totals[series, batch] = sums.total
            tally.squares[series], tally.products[series] = sums.squares, sums.products


@inlined
def _plus(sums: _Sums, value: float) -> _Sums:
    squares, products = sums.squares + value * value, sums.products + sums.last * value
    return _Sums(sums.total + value, squares, products, value)
