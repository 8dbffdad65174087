"""After a run, asks the user's own function whether the compiled one was right where it mattered.

Agreement near the start proves little. So this looks where the chains went, just beyond that, at
candidates that they turned down, and above all where compiled code found no density.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.native import copy, machine_code
from mhlab.compiler.selection import agree
from mhlab.model.target import Target

_LEAST_CALLS, _BATCH = 24, 8
_SHARE_OF_RUN = 0.03  # More calls are made while they take less than this.
_PER_KIND = 4  # Of the last draws, and of the last candidates.
_BEYOND = 1.3  # A density that is wrongly low turns chains back, so look past their extremes.
_HOPELESS = 1_000.0  # So far below the draws, a difference could not change one step.
_MAX_NUMBERS = 200_000  # Bounds the extremes' memory, by watching fewer parameters.


@dataclass
class Witness:
    """What a group of chains has seen. `lows[k]` is the draw at which `watched[k]` was least."""

    watched: np.ndarray
    lows: Floats
    highs: Floats
    draws: Floats
    candidates: Floats  # These two are states, on the chain's scale.
    zeros: Floats

    @classmethod
    def at(cls, point: Floats, zeros: Floats) -> "Witness":
        watched = np.arange(0, point.size, -(-(point.size**2) // _MAX_NUMBERS))
        lows, highs = np.tile(point, (2, watched.size, 1))
        return cls(watched, lows, highs, point[None], zeros[:0], zeros)

    def see(self, points: Floats, candidates: Floats) -> None:
        """`points` is (chain, step, parameter)."""
        _track_extremes(points, self.watched, self.lows, self.highs)
        self.draws, self.candidates = points[:_PER_KIND, -1].copy(), candidates[:_PER_KIND]


@machine_code
def _track_extremes(points: Floats, watched: np.ndarray, lows: Floats, highs: Floats) -> None:
    for chain in range(points.shape[0]):
        for first in range(0, points.shape[1], 256):  # A stretch that stays in the cache.
            stretch = points[chain, first : first + 256]
            for k, i in enumerate(watched):
                least, greatest = lows[k, i], highs[k, i]
                for step in range(stretch.shape[0]):
                    if not least <= stretch[step, i] <= greatest:
                        copy(stretch[step], lows[k] if stretch[step, i] < least else highs[k])
                        least, greatest = lows[k, i], highs[k, i]


def find_mismatch(target: Target, witnesses: Sequence[Witness], seconds: float) -> str | None:
    """Says where the compiled density is wrong, if it is. The run took so many `seconds`."""
    if not target.code.compiled:
        return None
    deadline = time.perf_counter() + _SHARE_OF_RUN * seconds
    with np.errstate(all="ignore"):
        points = _points_to_check(target, witnesses)
        floor = target.code.fast(witnesses[0].draws).min() - _HOPELESS
        first, last = 0, _LEAST_CALLS
        while first < len(points) and (not first or time.perf_counter() < deadline):
            batch, first, last = points[first:last], last, last + _BATCH
            fast, plain = target.code.fast(batch), target.code.plain(batch)
            target.code.plain.errors.clear()
            for row in np.flatnonzero(~agree(fast, plain) & (np.fmax(fast, plain)[:, 0] > floor)):
                return (
                    f"at {target.support.describe(batch[row])} the compiled log-density is "
                    f"{fast[row, 0]:.12g}, but in Python it is {plain[row, 0]:.12g}"
                )
    return None


def _points_to_check(target: Target, witnesses: Sequence[Witness]) -> Floats:
    """The kinds take turns, so that the first few calls cover them all."""
    support, watched = target.support, witnesses[0].watched
    ranks = np.arange(watched.size)
    lows, highs = np.array([w.lows for w in witnesses]), np.array([w.highs for w in witnesses])
    low = lows[lows[:, ranks, watched].argmin(axis=0), ranks]
    high = highs[highs[:, ranks, watched].argmax(axis=0), ranks]
    extremes = np.hstack([low, high]).reshape(-1, support.dimension)
    states = support.to_state(extremes)
    middle = states.mean(axis=0)

    few = witnesses[:: -(-len(witnesses) // _PER_KIND)]
    kinds = [
        np.concatenate([witness.zeros for witness in witnesses]),
        middle + _BEYOND * (states - middle),
        np.concatenate([witness.candidates for witness in few]),
    ]
    kinds[0] = kinds[0][~np.isnan(kinds[0][:, 0])]
    placed = support.placing.fast(np.concatenate(kinds), vector_size=support.dimension)
    draws = np.concatenate([witness.draws for witness in few])
    points = np.concatenate([placed[:, :-1], extremes, draws])
    turns = np.concatenate([np.arange(len(kind)) for kind in (*kinds, extremes, draws)])
    usable = np.append(placed[:, -1] > -np.inf, np.ones(len(extremes) + len(draws), dtype=bool))
    return points[usable][np.argsort(turns[usable], kind="stable")]
