"""The modes of a posterior that has several, as the user is told of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mhlab.arrays import Floats

_DRAWS_COUNTED = 10_000  # A share is then within 0.5% of that of all the draws.


@dataclass(frozen=True)
class Mode:
    """On the natural scale."""

    point: tuple[float, ...]
    sd: tuple[float, ...]
    weight: float  # Its share of the posterior. A search's sum to less than 1 if it left modes out.
    parts: tuple["Mode", ...] = field(default=(), repr=False)  # Normal laws that give its shape.


def nearest_mode(modes: Sequence[Mode], draws: Floats) -> np.ndarray:
    """For each draw, the index of the mode with the part that is densest there, axis by axis."""

    def fall(part: Mode) -> Floats:
        distances = np.square((draws - part.point) / part.sd).sum(axis=-1)
        return np.asarray(distances / 2 + np.log(part.sd).sum() - np.log(part.weight))

    falls = [np.min([fall(part) for part in mode.parts or [mode]], axis=0) for mode in modes]
    return np.asarray(np.argmin(falls, axis=0))


def visited_modes(modes: Sequence[Mode], draws: Floats) -> tuple[Mode, ...]:
    """Those that hold some of the (chain, draw, parameter), weighed by their shares of them.

    The heaviest comes first. There are none if all the draws lie in one.
    """
    if not modes:
        return ()
    nearest = nearest_mode(modes, draws[:, :: 1 + draws[..., 0].size // _DRAWS_COUNTED])
    shares = np.bincount(nearest.ravel(), minlength=len(modes)) / nearest.size
    found = [replace(m, weight=s) for m, s in zip(modes, shares.tolist(), strict=True) if s]
    return tuple(sorted(found, key=lambda mode: -mode.weight)) if len(found) > 1 else ()
