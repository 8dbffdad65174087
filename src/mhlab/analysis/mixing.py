"""R-hat and ESS as Vehtari et al. (2021) define them, for many quantities at once.

The figures are those of arviz-stats, which the tests check. That library takes several times as
long as the sampling, and a second to import. Arrays here are (quantity, chain, draw).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mhlab.analysis.thresholds import MAX_R_HAT, MIN_ESS
from mhlab.arrays import Floats

Flags = NDArray[np.bool_]

_LEAST_DRAWS = 8  # Per chain.
_TAILS = (0.05, 0.95)
_DIRECT_LAGS = 24  # Enough for most chains, and much cheaper than a Fourier transform.
_NUMBERS_PER_BLOCK = 100_000  # Small enough to stay in the processor's cache.

# The screen. It rounds normal scores to steps of 0.66, which cut at these shares.
_CUTS = np.array([0.05, 0.162, 0.371, 0.629, 0.838, 0.95])
_SCREENED_DRAWS, _LEAST_SCREENED_PER_HALF, _BATCHES_PER_HALF = 6_000, 400, 8
# It leaves room for that rounding and for its thinning.
_SAFE_SPREAD, _SAFE_ESS = 0.4 * (MAX_R_HAT**2 - 1), 2 * MIN_ESS


@dataclass(frozen=True)
class Mixing:
    """A figure per quantity. NaN where no chain moves, or the chains are too short to tell."""

    r_hat: Floats
    ess_bulk: Floats
    ess_tail: Floats

    @property
    def ess(self) -> Floats:
        return np.minimum(self.ess_bulk, self.ess_tail)

    @property
    def enough(self) -> Flags:
        return (self.r_hat <= MAX_R_HAT) & (self.ess >= MIN_ESS)


def in_blocks(draws: Floats) -> Iterator[Floats]:
    """Views of (chain, draw, quantity) as (quantity, chain, draw), a few quantities each."""
    size = max(1, _NUMBERS_PER_BLOCK // draws[..., 0].size)
    for first in range(0, draws.shape[2], size):
        yield np.moveaxis(draws[..., first : first + size], 2, 0)


def standardised(chains: Floats) -> tuple[Floats, Floats]:
    """Within -1 to 1, where squares neither overflow nor vanish; and the scale that it took."""
    offsets = chains - np.median(chains[..., -1], axis=1)[:, None, None]
    scale = np.abs(offsets).max(axis=(1, 2))
    return np.ascontiguousarray(offsets / np.where(scale, scale, 1.0)[:, None, None]), scale


def quantiles(chains: Floats, shares: tuple[float, ...]) -> Floats:
    """As (quantity, share). One sort is faster than NumPy's several partitions."""
    ordered = np.sort(chains.reshape(len(chains), -1))
    places = np.array(shares) * (ordered.shape[1] - 1)
    low, high = (ordered[:, side(places).astype(int)] for side in (np.floor, np.ceil))
    return np.where(low == high, low, low + (high - low) * (places % 1))


def autocovariance(chains: Floats, lags: int) -> Floats:
    """Averaged over the chains, as (quantity, lag)."""
    centred, length = chains - chains.mean(axis=2, keepdims=True), chains.shape[2]
    if lags <= _DIRECT_LAGS:
        sums = [np.vecdot(centred[..., : length - lag], centred[..., lag:]) for lag in range(lags)]
        return np.stack(sums, axis=2).mean(axis=1) / length
    unit = 2 ** max((length + lags).bit_length() - 4, 0)  # A size with small factors is fast.
    size = -(-(length + lags) // unit) * unit
    spectrum = np.fft.rfft(centred, size)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    return np.fft.irfft(power, size)[:, :lags] / length


def _halves(chains: Floats) -> Floats:
    half = chains.shape[2] // 2
    if chains.shape[2] % 2:
        chains = np.delete(chains, half, axis=2)
    return chains.reshape(len(chains), -1, half)


def _ess(halves: Floats, lags: int = _DIRECT_LAGS) -> Floats:
    """By Geyer's initial monotone sequence: lags count in pairs, while their sum is positive."""
    length, size = halves.shape[2], halves[0].size
    usable = (length - 1) // 2 * 2
    covariance = autocovariance(halves, min(lags, usable))
    variance = covariance[:, :1] + halves.mean(axis=2).var(axis=1, ddof=1, keepdims=True)
    rho = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / variance
    rho[:, 0] = 1.0
    pairs = rho[:, ::2] + rho[:, 1::2]
    counted = np.logical_and.accumulate(pairs > 0, axis=1)
    unfinished = counted[:, -1] & (lags < usable)
    counted[:, -1] = False
    end = np.arange(len(rho)), counted.sum(axis=1)
    last = np.where(pairs[end] >= 0, rho[:, ::2][end], np.maximum(rho[:, ::2][end], 0))
    iat = 2 * np.minimum.accumulate(pairs, axis=1).sum(axis=1, where=counted) - 1 + last
    ess = np.where(variance[:, 0] == 0, size, size / np.maximum(iat, 1 / np.log10(size)))
    if unfinished.any():
        ess[unfinished] = _ess(halves[unfinished], usable)
    return ess


def _r_hat(halves: Floats) -> Floats:
    if halves.shape[1] == 2:  # A lone chain is compared with itself, in quarters.
        halves = _halves(halves)
    length, means = halves.shape[2], halves.mean(axis=2)
    within = (np.vecdot(halves, halves) - length * means**2).mean(axis=1) / (length - 1)
    return np.sqrt(means.var(axis=1, ddof=1) / np.maximum(within, 0) + 1 - 1 / length)


@lru_cache(maxsize=1)
def _score_table(size: int) -> Floats:
    """The normal score of each rank from 1 to `size`, in steps of a half."""
    from scipy.special import ndtri

    return np.asarray(ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4)))


def _scores(ordered: Floats, places: NDArray[np.intp]) -> Floats:
    """The normal scores of the ranks in sorted rows, which ties share, each put in its place."""
    size, values = ordered.shape[1], ordered.ravel()
    fresh = np.append(True, values[1:] != values[:-1])
    fresh[::size] = True
    firsts = np.flatnonzero(fresh)
    ties = np.diff(firsts, append=values.size)
    scores = np.empty(values.size)
    scores[places.ravel()] = np.repeat(_score_table(size)[2 * (firsts % size) + ties - 1], ties)
    return scores


def _normal_scores(halves: Floats) -> tuple[Floats, Floats]:
    """Of the values, and of their distances from the median."""
    middle = halves[0].size // 2
    row_starts = np.arange(0, halves.size, 2 * middle)[:, None]
    places = halves.reshape(len(halves), -1).argsort() + row_starts
    ordered = halves.take(places)
    median = (ordered[:, middle - 1, None] + ordered[:, middle, None]) / 2
    # Read outwards, the distances are two sorted runs, which a stable sort just merges.
    outwards = np.r_[middle - 1 : -1 : -1, middle : 2 * middle]
    distances = np.abs(ordered - median)
    merged = outwards[distances.take(outwards, axis=1).argsort(kind="stable")] + row_starts
    folded = _scores(distances.take(merged), places.take(merged))
    return _scores(ordered, places).reshape(halves.shape), folded.reshape(halves.shape)


def _measurable(values: Floats) -> Flags:
    spans = np.ptp(values, axis=2).max(axis=1)
    return (spans > 0) & (spans < np.inf) & (values.shape[2] >= _LEAST_DRAWS)


def ess_of_means(values: Floats) -> Floats:
    """Of standardised values."""
    known, ess = _measurable(values), np.full(len(values), np.nan)
    if known.any():
        ess[known] = _ess(_halves(values[known]))
    return ess


def measure(values: Floats) -> Mixing:
    """Of standardised values."""
    known = _measurable(values)
    r_hat, ess_bulk, ess_tail = np.full((3, len(values)), np.nan)
    if known.any():
        values = values[known]
        halves = _halves(values)
        scores, folded = _normal_scores(halves)
        # Two values at one distance from the median have no folded R-hat.
        r_hat[known] = np.fmax(_r_hat(scores), _r_hat(folded))
        ess_bulk[known] = _ess(scores)
        cuts = quantiles(values, _TAILS).T[..., None, None]
        ess_tail[known] = np.minimum(*(_ess((halves <= cut).astype(float)) for cut in cuts))
    return Mixing(r_hat, ess_bulk, ess_tail)


def doubt(draws: Floats) -> Floats:
    """A screen, per quantity of (chain, draw, quantity). Up to 1, `measure` will find enough.

    It makes the same checks with a wide margin, on thinned draws, with coarse ranks and with batch
    means for the autocorrelations. That takes a twentieth of the time.
    """
    chains, length, count = draws.shape
    halves = max(2 * chains, 4)
    batches = halves * _BATCHES_PER_HALF
    wanted = max(_SCREENED_DRAWS, halves * _LEAST_SCREENED_PER_HALF) // chains
    per_chain = min(wanted, length) // (batches // chains) * (batches // chains)
    if chains * per_chain < _SAFE_ESS or not per_chain:
        return np.full(count, np.inf)
    thinned = draws.take(np.arange(per_chain) * length // per_chain, axis=1)
    return np.concatenate([_screen(block, halves) for block in in_blocks(thinned)])


def _screen(block: Floats, halves: int) -> Floats:
    rows = np.ascontiguousarray(block).reshape(len(block), -1)
    series = np.empty((4, *rows.shape), dtype=np.float32)
    scores, median = _coarse_scores(rows)
    series[0], series[1] = scores, _coarse_scores(np.abs(rows - median))[0]
    series[2], series[3] = scores == 0, scores == len(_CUTS)
    per_batch = rows.shape[1] // (halves * _BATCHES_PER_HALF)
    batches = series.reshape(4, len(rows), halves, _BATCHES_PER_HALF, per_batch)
    means = np.einsum("...i->...", batches).astype(float) / per_batch
    variance = np.vecdot(series, series) / rows.shape[1] - means.mean(axis=(2, 3)) ** 2
    of_halves = means.mean(axis=3).var(axis=2, ddof=1) / variance
    expected = means.var(axis=(2, 3), ddof=1) / variance / _BATCHES_PER_HALF
    # What the halves differ by, beyond what their batches explain, is correlation at every lag.
    ess = halves / (expected + 2 * np.maximum(of_halves - expected, 0))
    spread = of_halves[:2] - halves / rows.shape[1]
    doubts = np.vstack([spread / _SAFE_SPREAD, _SAFE_ESS / ess[[0, 2, 3]]]).max(axis=0)
    return np.where(np.isnan(doubts), np.inf, doubts)


def _coarse_scores(rows: Floats) -> tuple[Floats, Floats]:
    """How many cuts lie below each value; and about the median."""
    sample = np.sort(rows[:, :: 1 + rows.shape[1] // 1000])
    cuts = sample[:, (_CUTS * sample.shape[1]).astype(int)]
    above = rows > cuts.T[..., None]
    return above.view(np.uint8).sum(axis=0, dtype=np.uint8), sample[:, sample.shape[1] // 2, None]
