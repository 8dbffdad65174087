"""A quick look at the draws, which clears the quantities that have plainly mixed.

It makes the checks of `mixing` with a margin, on thinned draws, with coarse ranks and with batch
means for the autocorrelations. That takes a hundredth of the time.
"""

import math

import numpy as np

from mhlab.analysis.mixing import in_blocks
from mhlab.analysis.thresholds import MAX_R_HAT, MIN_ESS
from mhlab.arrays import Floats
from mhlab.compiler.native import inlined, machine_code

# Normal scores are rounded to steps of 0.66, which cut at these shares.
_CUTS = np.array([0.05, 0.162, 0.371, 0.629, 0.838, 0.95])
_STEPS = len(_CUTS)
_DRAWS, _LEAST_PER_HALF, _BATCHES_PER_HALF, _DRAWS_FOR_CUTS = 6_000, 400, 8, 700
_SAFE_ESS = 2 * MIN_ESS
_MAX_SPREAD = MAX_R_HAT**2 - 1  # The variance of the half-chains' means, over that of the draws.
# The series that are followed, and what is summed for each.
_SCORE, _FOLDED, _LOWEST, _HIGHEST = range(4)
_TOTAL, _SQUARES, _BATCH_SQUARES, _HALF_SQUARES, _THIS_HALF = range(5)


def doubt(draws: Floats) -> Floats:
    """Per quantity of (chain, draw, quantity). Up to 1, `mixing.measure` will find enough."""
    chains, length, count = draws.shape
    halves = max(2 * chains, 4)
    unit = halves * _BATCHES_PER_HALF // chains
    per_chain = min(max(_DRAWS, halves * _LEAST_PER_HALF) // chains, length) // unit * unit
    size = chains * per_chain
    if size < _SAFE_ESS:
        return np.full(count, np.inf)
    # Room for the rounding, and for the noise of thinning, which many chains average away.
    safe_spread = 0.7 * _MAX_SPREAD - 3.2 * math.sqrt(_MAX_SPREAD * halves / size / (halves - 1))
    doubts = []
    for block in in_blocks(draws.take(np.arange(per_chain) * length // per_chain, axis=1)):
        rows = np.ascontiguousarray(block, dtype=np.float64).reshape(len(block), size)
        sample = np.sort(rows[:, :: 1 + size // _DRAWS_FOR_CUTS])
        distances = np.sort(np.abs(sample - sample[:, sample.shape[1] // 2, None]))
        doubts.append(np.empty(len(rows)))
        sums = np.empty((4, 5))
        _screen(rows, sample, distances, halves, safe_spread, _SAFE_ESS, sums, doubts[-1])
    return np.concatenate(doubts)


@inlined
def _cuts(ordered: Floats) -> tuple[float, ...]:
    def at(step: int) -> float:
        return ordered[int(_CUTS[step] * ordered.size)]

    return at(0), at(1), at(2), at(3), at(4), at(5)


@inlined
def _add(sums: Floats, total: int, squares: int) -> None:
    sums[_SQUARES] += squares
    sums[_BATCH_SQUARES] += total**2
    sums[_THIS_HALF] += total


@inlined
def _tally(row: Floats, sample: Floats, distances: Floats, halves: int, sums: Floats) -> None:
    cuts, folded_cuts, median = _cuts(sample), _cuts(distances), sample[sample.size // 2]
    length = row.size // (halves * _BATCHES_PER_HALF)
    sums[:] = 0.0
    for batch in range(halves * _BATCHES_PER_HALF):
        values = row[batch * length :]
        scores = squares = folds = folded_squares = lowest = highest = 0
        for i in range(length):
            score = folded = 0
            for step in range(_STEPS):
                score += values[i] > cuts[step]
                folded += abs(values[i] - median) > folded_cuts[step]
            scores, squares = scores + score, squares + score * score
            folds, folded_squares = folds + folded, folded_squares + folded * folded
            lowest, highest = lowest + (score == 0), highest + (score == _STEPS)
        _add(sums[_SCORE], scores, squares)
        _add(sums[_FOLDED], folds, folded_squares)
        _add(sums[_LOWEST], lowest, lowest)
        _add(sums[_HIGHEST], highest, highest)
        for series in range(4 if (batch + 1) % _BATCHES_PER_HALF == 0 else 0):
            sums[series, _TOTAL] += sums[series, _THIS_HALF]
            sums[series, _HALF_SQUARES] += sums[series, _THIS_HALF] ** 2
            sums[series, _THIS_HALF] = 0.0


@machine_code
def _screen(
    rows: Floats,
    samples: Floats,
    distances: Floats,
    halves: int,
    safe_spread: float,
    safe_ess: int,
    sums: Floats,
    doubts: Floats,
) -> None:
    size, batches = rows.shape[1], halves * _BATCHES_PER_HALF
    for row in range(len(rows)):
        _tally(rows[row], samples[row], distances[row], halves, sums)
        doubts[row] = 0.0
        for series in range(4):
            own = sums[series]
            squared_mean = (own[_TOTAL] / size) ** 2
            variance = own[_SQUARES] / size - squared_mean
            spread = (own[_HALF_SQUARES] * halves / size**2 - squared_mean) / variance
            spread *= halves / (halves - 1)
            expected = (own[_BATCH_SQUARES] * batches / size**2 - squared_mean) / variance
            expected *= halves / (batches - 1)
            # What the halves differ by, beyond what the batches explain, is correlated at any lag.
            ess = halves / (expected + 2 * max(spread - expected, 0.0))
            if not variance > 0:
                doubts[row] = math.inf
            if series in (_SCORE, _FOLDED):
                doubts[row] = max(doubts[row], (spread - halves / size) / safe_spread)
            if series != _FOLDED:
                doubts[row] = max(doubts[row], safe_ess / ess)
