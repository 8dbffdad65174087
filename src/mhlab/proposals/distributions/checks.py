"""Checks a distribution against its own draws.

Metropolis-Hastings is wrong, with no sign of it, if a proposal's density is not that of its draws,
or if it never reaches part of what it claims to cover. Some of SciPy's do both.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mhlab.arrays import Floats

_STRETCHES = 8
_TOO_UNEVEN = 60.0  # Chi-squared with 7 degrees of freedom passes this once in 10 ** 10.
_TOO_MUCH_BEYOND = 40.0  # Medians of an exponential, which it passes once in 10 ** 12.
_UNDERFLOW = -700.0  # A log density that reaches -inf from below this has only faded away.
_GRID = 2_000


class Gap(NamedTuple):
    """Between these ends, a coordinate is never drawn."""

    coordinate: int
    lower: float
    upper: float


@dataclass(frozen=True)
class Trial:
    draws: Floats  # A sorted column for each coordinate, or one that stands for all.
    logpdf: Callable[[Floats], Floats]

    def objection(self) -> str:
        at_draws, spacings = self.logpdf(self.draws), np.diff(self.draws, axis=0)
        if (at_draws == np.inf).all(axis=0).any() or (spacings == 0).all(axis=0).any():
            return "it is discrete, and a proposal must be continuous"
        inward = np.nextafter(self.draws, np.median(self.draws, axis=0))  # Some round to an end.
        stray = ~(at_draws > -np.inf) & ~(self.logpdf(inward) > -np.inf) & np.isfinite(self.draws)
        if (stray.mean(axis=0) > 0.001).any():
            return "it draws values where its own density is zero"
        # If the two agree, the mass between neighbouring draws is everywhere exponential alike.
        # They are taken relative to their median, so a constant factor in the density is harmless.
        between = np.log(spacings) + self.logpdf(self.draws[:-1] + spacings / 2)
        for column, beyond in zip(between.T, self._log_mass_beyond(), strict=True):
            usable = column[np.isfinite(column)]
            if len(usable) < 10 * _STRETCHES:
                return "its draws keep to a few values"
            if _unevenness(np.exp(usable - np.median(usable))) > _TOO_UNEVEN:
                return "its draws do not follow its own density"
            if np.exp(beyond - np.median(usable)) > _TOO_MUCH_BEYOND:
                return "its draws stop where its own density goes on"
        return ""

    def _log_mass_beyond(self) -> Floats:
        """A lower sum, past whichever of the outermost draws has more."""
        offsets = np.geomspace(1e-6, 1, 40)[:, None] * (self.draws[-1] - self.draws[0])
        sides = (self.logpdf(self.draws[0] - offsets), self.logpdf(self.draws[-1] + offsets))
        widths = np.log(np.diff(offsets, axis=0))
        return np.fmax(*(np.logaddexp.reduce(np.minimum(s[1:], s[:-1]) + widths) for s in sides))

    def reach(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """The ends that it claims, drawn in to where its density stops."""
        span = self.draws[-1] - self.draws[0]
        return (
            self._end(self.draws[0], np.maximum(lower, self.draws[0] - 1e3 * span), lower),
            self._end(self.draws[-1], np.minimum(upper, self.draws[-1] + 1e3 * span), upper),
        )

    def _end(self, inside: Floats, outside: Floats, claimed: Floats) -> Floats:
        stopped = ~(self.logpdf(outside[None])[0] > -np.inf)
        slack = 1e-6 * (self.draws[-1] - self.draws[0])  # A density may round to zero near its end.
        for _ in range(16):  # Each round narrows the search sixteenfold.
            points = np.linspace(inside, outside, 17)
            ended = ~(self.logpdf(points[1:]) > -np.inf)
            if not ended.any():
                break
            last, columns = (
                np.where(ended.any(axis=0), ended.argmax(axis=0), 15),
                range(len(inside)),
            )
            inside, outside = points[last, columns], points[last + 1, columns]
        abrupt = self.logpdf(inside[None])[0] > _UNDERFLOW
        return np.where(abrupt & stopped & (np.abs(outside - claimed) > slack), outside, claimed)

    def gaps(self, dimension: int) -> list[Gap]:
        grid = np.linspace(self.draws[0], self.draws[-1], _GRID)
        empty = (self.logpdf(grid) == -np.inf) & np.isfinite(grid)
        grid, empty = (np.broadcast_to(a, (_GRID, dimension)) for a in (grid, empty))
        gaps = []
        for i in np.flatnonzero(empty.any(axis=0)):
            edges = np.flatnonzero(np.diff(empty[:, i], prepend=False, append=False)).reshape(-1, 2)
            gaps += [Gap(int(i), *grid[[a, b - 1], i].tolist()) for a, b in edges if b - a > 1]
        return gaps


def _unevenness(masses: Floats) -> float:
    """Chi-squared over stretches of the draws."""
    masses = np.minimum(masses, 6.0)  # In a far tail a midpoint stands badly for its interval.
    stretches = np.array_split(masses, _STRETCHES)
    spread = sum(len(part) * (part.mean() - masses.mean()) ** 2 for part in stretches)
    return float(spread / masses.var())
