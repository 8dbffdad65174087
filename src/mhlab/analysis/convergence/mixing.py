"""R-hat and ESS as Vehtari et al. (2021) define them, for many quantities at once.

The figures are those of arviz-stats, which the tests check. That library takes several times as
long as the sampling, and a second to import. Arrays here are (quantity, chain, draw).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mhlab.analysis.convergence.thresholds import MAX_R_HAT, MIN_ESS
from mhlab.arrays import Floats
from mhlab.compiler.native import dot, inlined, machine_code

Flags = NDArray[np.bool_]

_LEAST_DRAWS = 8  # Per chain.
TAILS = (0.05, 0.95)
_DIRECT_LAGS = 250  # Past this many, a Fourier transform is cheaper.
_FADED = 0.01  # A correlation that is usually lost in noise, which ends the sum.
NUMBERS_PER_BLOCK = 100_000  # Small enough to stay in the processor's cache.


@dataclass(frozen=True)
class Mixing:
    """A figure per quantity. NaN where no chain moves, or the chains are too short to tell."""

    r_hat: Floats
    ess_bulk: Floats
    ess_tail: Floats

    @property
    def ess(self) -> Floats:
        return np.minimum(self.ess_bulk, self.ess_tail)

    def passes(self, min_ess: float = MIN_ESS) -> Flags:
        return (self.r_hat <= MAX_R_HAT) & (self.ess >= min_ess)


def in_blocks(draws: Floats) -> Iterator[Floats]:
    """Views of (chain, draw, quantity) as (quantity, chain, draw), a few quantities each."""
    size = max(1, NUMBERS_PER_BLOCK // draws[..., 0].size)
    for first in range(0, draws.shape[2], size):
        yield draws[..., first : first + size].transpose(2, 0, 1)


def standardised(chains: Floats) -> tuple[Floats, Floats]:
    """Within -2 to 2, where squares neither overflow nor vanish; and the scale that it took."""
    ends, count = np.sort(chains[..., -1]), chains.shape[1]
    offsets = chains - ((ends[:, (count - 1) // 2] + ends[:, count // 2]) / 2)[:, None, None]
    # A power of two rounds nothing, so equal distances from the median stay equal.
    scale = np.ldexp(0.5, np.frexp(np.abs(offsets).max(axis=(1, 2)))[1])
    return np.ascontiguousarray(offsets / scale[:, None, None]), scale


def quantiles(chains: Floats, shares: tuple[float, ...]) -> Floats:
    """As (quantity, share). One sort is faster than NumPy's several partitions."""
    ordered = np.sort(chains.reshape(len(chains), -1))
    places = np.array(shares) * (ordered.shape[1] - 1)
    low, high = (ordered[:, side(places).astype(int)] for side in (np.floor, np.ceil))
    return np.where(low == high, low, low + (high - low) * (places % 1))


def autocovariance(chains: Floats) -> Floats:
    """Averaged over the chains, as (quantity, lag)."""
    length = chains.shape[2]
    unit = 2 ** max(length.bit_length() - 3, 0)  # A size with small factors is fast.
    size = -(-2 * length // unit) * unit
    spectrum = np.fft.rfft(chains - chains.mean(axis=2, keepdims=True), size)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    return np.ascontiguousarray(np.fft.irfft(power, size)[:, :length] / length)


def split(chains: Floats) -> Floats:
    """Each chain in halves."""
    half = chains.shape[2] // 2
    if chains.shape[2] % 2:
        chains = np.delete(chains, half, axis=2)
    return chains.reshape(len(chains), -1, half)


@inlined
def _covariance(centred: Floats, known: Floats, lag: int) -> float:
    if known.size:
        return known[lag]
    total = 0.0
    for chain in range(len(centred)):
        total += dot(centred[chain][lag:], centred[chain])
    return total / centred.size


@machine_code
def _geyer(centred: Floats, between: Floats, known: Floats, iats: Floats) -> None:
    """Lags count in pairs, while their sum is positive, and no pair for more than the last.

    Without `known` autocovariances, it gives NaN where many would be needed.
    """
    length = centred.shape[2]
    for row in range(len(centred)):
        within = _covariance(centred[row], known[row], 0)
        variance, within = within + between[row], within * length / (length - 1)
        lag, even, least, iats[row] = 0, 1.0, np.inf, -1.0 if variance else 1.0
        while variance:
            pair = even + 1 - (within - _covariance(centred[row], known[row], lag + 1)) / variance
            if not pair > 0 or lag + 4 >= length:
                iats[row] += even if pair >= 0 else max(even, 0.0)
                break
            # At this rate of decay, the lags would run on too far.
            if not known.size and pair / 2 > _FADED ** ((lag + 0.5) / _DIRECT_LAGS):
                iats[row] = np.nan
                break
            least, lag = min(least, pair), lag + 2
            iats[row] += 2 * least
            even = 1 - (within - _covariance(centred[row], known[row], lag)) / variance


def ess_of_halves(halves: Floats) -> Floats:
    means, size = halves.mean(axis=2), halves[0].size
    centred, between = halves - means[..., None], means.var(axis=1, ddof=1)
    iats = np.empty(len(means))
    _geyer(centred, between, np.empty((len(means), 0)), iats)
    if (slow := np.isnan(iats)).any():
        _geyer(centred[slow], between[slow], autocovariance(centred[slow]), rest := iats[slow])
        iats[slow] = rest
    return np.asarray(size / np.maximum(iats, 1 / np.log10(size)))


def _r_hat(halves: Floats) -> Floats:
    if halves.shape[1] == 2:  # A lone chain is compared with itself, in quarters.
        halves = split(halves)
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
        ess[known] = ess_of_halves(split(values[known]))
    return ess


def measure(values: Floats) -> Mixing:
    """Of standardised values."""
    known = _measurable(values)
    r_hat, ess_bulk, ess_tail = np.full((3, len(values)), np.nan)
    if known.any():
        values = values[known]
        halves = split(values)
        scores, folded = _normal_scores(halves)
        # Two values at one distance from the median have no folded R-hat.
        r_hat[known] = np.fmax(_r_hat(scores), _r_hat(folded))
        ess_bulk[known] = ess_of_halves(scores)
        cuts = quantiles(values, TAILS).T[..., None, None]
        ess_tail[known] = np.minimum(
            *(ess_of_halves((halves <= cut).astype(float)) for cut in cuts)
        )
    return Mixing(r_hat, ess_bulk, ess_tail)
