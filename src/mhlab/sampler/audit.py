"""After a run, asks the user's own function whether the compiled one was right where it mattered.

Agreement near the start proves little. So this looks where the chains went, just beyond that, at
candidates that they turned down, and above all where compiled code found no density.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mhlab.arrays import Floats
from mhlab.compiler.native import copy, machine_code
from mhlab.compiler.selection import agree
from mhlab.model.target import Target

_LEAST_CALLS, _BATCH = 20, 8
_SHARE_OF_RUN = 0.03  # More calls are made while they take less than this.
_PER_KIND = 4  # Of the last draws, and of the last candidates.
_BEYOND = 1.3  # A density that is wrongly low turns chains back, so look past their extremes.
_HOPELESS = 1_000.0  # So far below the draws, a difference could not change one step.
_MAX_NUMBERS = 200_000  # Bounds the extremes' memory, by watching fewer parameters.


class _Extremes(NamedTuple):
    """Of every `stride`th parameter. The others have no limits here."""

    stride: int
    least: Floats
    greatest: Floats
    lows: Floats  # The draw at which each was least.
    highs: Floats


class Witness:
    """What a group of chains has seen. `zeros` and `candidates` are states, not parameters."""

    def __init__(self, point: Floats, zeros: Floats) -> None:
        stride = -(-(point.size**2) // _MAX_NUMBERS)
        least, greatest = np.full(point.size, -np.inf), np.full(point.size, np.inf)
        least[::stride] = greatest[::stride] = point[::stride]
        lows = np.repeat(point[None], len(point[::stride]), axis=0)
        self.extremes = _Extremes(stride, least, greatest, lows, lows.copy())
        self.draws, self.candidates, self.zeros = point[None], zeros[:0], zeros

    def see(self, points: Floats, candidates: Floats) -> None:
        """`points` is (chain, step, parameter)."""
        _track(points, self.extremes)
        self.draws, self.candidates = points[:_PER_KIND, -1].copy(), candidates[:_PER_KIND]


@machine_code
def _track(points: Floats, extremes: _Extremes) -> None:
    least, greatest = extremes.least, extremes.greatest
    for chain in range(points.shape[0]):
        for step in range(points.shape[1]):
            point, outside = points[chain, step], False
            for i in range(point.size):
                outside |= (point[i] < least[i]) | (point[i] > greatest[i])
            for i in range(point.size * outside):
                if point[i] < least[i]:
                    least[i] = point[i]
                    copy(point, extremes.lows[i // extremes.stride])
                elif point[i] > greatest[i]:
                    greatest[i] = point[i]
                    copy(point, extremes.highs[i // extremes.stride])


def find_mismatch(target: Target, witnesses: Sequence[Witness], seconds: float) -> str | None:
    """Says where the compiled density is wrong, if it is. The run took so many `seconds`."""
    if not target.code.compiled:
        return None
    deadline = time.perf_counter() + _SHARE_OF_RUN * seconds
    with np.errstate(all="ignore"):
        points = _points_to_check(target, witnesses)
        first, last = 0, _LEAST_CALLS
        while first < len(points) and (not first or time.perf_counter() < deadline):
            batch, first, last = points[first:last], last, last + _BATCH
            fast, plain = target.code.fast(batch), target.code.plain(batch)
            target.code.plain.errors.clear()
            for row in np.flatnonzero(~agree(fast, plain)):
                floor = target.code.fast(witnesses[0].draws).min() - _HOPELESS
                if np.fmax(fast[row, 0], plain[row, 0]) < floor:
                    continue
                return (
                    f"at {target.support.describe(batch[row])} the compiled log-density is "
                    f"{fast[row, 0]:.12g}, but in Python it is {plain[row, 0]:.12g}"
                )
    return None


def _points_to_check(target: Target, witnesses: Sequence[Witness]) -> Floats:
    """The kinds take turns, so that the first few calls cover them all."""
    support, seen = target.support, [witness.extremes for witness in witnesses]
    low, high, stride = seen[0].lows, seen[0].highs, seen[0].stride
    if len(seen) > 1:
        lowest = np.argmin([extremes.least[::stride] for extremes in seen], axis=0)
        highest = np.argmax([extremes.greatest[::stride] for extremes in seen], axis=0)
        low = np.array([seen[group].lows[k] for k, group in enumerate(lowest)])
        high = np.array([seen[group].highs[k] for k, group in enumerate(highest)])
    extremes = np.concatenate([low, high], axis=1).reshape(-1, support.dimension)
    states = support.to_state(extremes)
    middle = states.sum(axis=0) / len(states)

    few = witnesses[:: -(-len(witnesses) // _PER_KIND)]
    zeros = np.concatenate([witness.zeros for witness in witnesses])
    kinds = [
        zeros[~np.isnan(zeros[:, 0])],
        middle + _BEYOND * (states - middle),
        states,
        support.to_state(np.concatenate([witness.draws for witness in few])),
        np.concatenate([witness.candidates for witness in few]),
    ]
    turns = np.concatenate([np.arange(len(kind)) for kind in kinds]).argsort(kind="stable")
    placed = support.placing.fast(np.concatenate(kinds)[turns], vector_size=support.dimension)
    return np.asarray(placed[placed[:, -1] > -np.inf, :-1])
