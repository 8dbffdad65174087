"""The search for the posterior's modes, which is made once for a whole run.

BFGS runs from every start and from some random ones, as in multi-path Pathfinder (Zhang et al.
2022). Then it follows the leads of each mode that matters, the heaviest first.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mhlab.arrays import Floats
from mhlab.model.surface import Surface
from mhlab.proposals.auto import leads
from mhlab.proposals.auto.bfgs import Optimum, coarse, maximise
from mhlab.proposals.auto.fitted import Normal
from mhlab.proposals.auto.importance import FEW, NEGLIGIBLE, log_mass_near
from mhlab.proposals.auto.laplace import axis_normal, laplace

_MAX_MODES = 25  # The fitted move pays for each at every step. Four labels can switch in 24 ways.
_ROUGH_FOLLOWED = 4  # A plateau or a ridge gives any number of optima, with much the same leads.
_RANDOM_STARTS, _RADIUS = 8, 2.0  # Drawn as Stan draws its starts.
_ITERATIONS = 60  # Of one run of BFGS. Given good scales it needs 10 to 30.
_RUNS_FROM_A_START = 3  # Far from a mode the scales are not those near it, so they are taken again.
_OVERLAPPING = 0.25  # The Bhattacharyya distance of equal normals that are 1.4 sd apart.


@dataclass(frozen=True, eq=False)
class _Found:
    normal: Normal
    height: float  # The log target at its centre.
    log_mass: float  # Roughly.
    smooth: bool
    integers: bytes  # Their values.


class Search:
    def __init__(self, surface: Surface, rng: np.random.Generator) -> None:
        self._surface, self._rng, self._support = surface, rng, surface.target.support
        self._dimension = self._support.free_dimension
        self._found: list[_Found] = []  # Those that matter, the heaviest first.
        self._crowded_out: list[_Found] = []
        self._rough: list[tuple[Floats, Optimum]] = []  # Starts that led to no smooth mode.
        self._margin = NEGLIGIBLE + np.sqrt(self._dimension)  # The masses are rough as yet.

    def from_start(self, state: Floats) -> None:
        first = guess = axis_normal(self._surface, state)
        height = self._surface.at_one(state)
        for _ in range(_RUNS_FROM_A_START):
            optimum = self._maximise(guess.centre, guess)
            if optimum.known:
                return
            guess = axis_normal(self._surface, optimum.state, guess.factor.diagonal())
            gain, height = optimum.height - height, optimum.height
            if not gain > self._dimension:  # It began about as high as the posterior's draws lie.
                break
        if not self._too_low(height) and not self._add(guess):
            self._rough.append((state, optimum))
            self._add_rough(first)  # A centred hierarchy's optimum is a spike, far from its mass.

    def unexplained(self, centres: Sequence[Floats]) -> list[Floats]:
        """The starts that led to a high, rough optimum, which a valley parts from all of these.

        Its mass is not known: it may be the neck of a funnel.
        """
        return [
            start
            for start, optimum in self._rough
            if optimum.height > self._highest - self._margin
            and all(leads.valley_between(self._surface, optimum.state, c) for c in centres)
        ]

    def further(self, budget: int) -> list[Normal]:
        """Look beyond the starts, for about this cost a mode. Returns all that may matter."""
        surface, rng, d = self._surface, self._rng, self._dimension
        if not self._found:
            return []
        limit = surface.cost + budget / 4
        for state in rng.uniform(-_RADIUS, _RADIUS, (_RANDOM_STARTS, d)):
            if surface.cost < limit and surface.at_one(state) > -np.inf:
                self.from_start(state)
        if 0 < self._support.rounded.sum() < d:  # Each neighbour costs a Hessian.
            for state, _ in self._follow(
                lambda m: leads.neighbours(self._support, m), budget * d // 4
            ):
                if surface.at_one(state) > -np.inf:
                    self.from_start(state)
        for state, near in self._follow(lambda m: leads.distant(surface, m, rng, budget), budget):
            self._from_lead(state, near)
        return [mode.normal for mode in self._found]

    @property
    def coverage(self) -> float:
        """The share of the mass that it has kept, of all that it found and no sweep would reach."""
        kept = [mode.log_mass for mode in self._found]
        lost = [mode.log_mass for mode in self._crowded_out if mode.smooth and not mode.integers]
        return float(np.exp(np.logaddexp.reduce(kept) - np.logaddexp.reduce(kept + lost)))

    def _follow(
        self, leads_of: Callable[[Normal], Iterable[Floats]], budget: int
    ) -> Iterator[tuple[Floats, Normal]]:
        """Each lead with its mode, for as long as that mode matters and its budget lasts."""
        followed: list[_Found] = []
        for _ in range(_MAX_MODES):
            rough_too = sum(not mode.smooth for mode in followed) < _ROUGH_FOLLOWED
            waiting = [m for m in self._found if m not in followed and (m.smooth or rough_too)]
            if not waiting:
                return
            mode, limit = waiting[0], self._surface.cost + budget
            followed.append(mode)
            for state in leads_of(mode.normal):
                yield state, mode.normal
                if self._surface.cost > limit or mode not in self._found:
                    break

    def _from_lead(self, state: Floats, near: Normal) -> None:
        optimum = self._maximise(state, near)
        if optimum.known or self._too_low(optimum.height):
            return
        if all(
            leads.valley_between(self._surface, optimum.state, mode.normal.centre)
            for mode in self._with_integers_of(state)
            if mode.height > optimum.height - leads.VALLEY
        ):
            self._add(axis_normal(self._surface, optimum.state, near.factor.diagonal()))

    def _maximise(self, state: Floats, guess: Normal) -> Optimum:
        cost = _ITERATIONS * (5 if self._surface.has_gradient else self._dimension + 3)
        known = [mode.normal for mode in self._with_integers_of(state) if mode.smooth]
        return maximise(self._surface, state, guess.factor, cost, known)

    @property
    def _highest(self) -> float:
        return max((mode.height for mode in self._found), default=-np.inf)

    def _too_low(self, height: float) -> bool:
        """Even for a mode that is fifty times as wide as the highest, in every direction."""
        return not height > self._highest - self._margin - 4 * self._dimension

    def _integers(self, state: Floats) -> bytes:
        whole = self._support.integers
        return (
            (self._support.to_points(state[None])[0, whole] + 0).tobytes() if whole.any() else b""
        )

    def _with_integers_of(self, state: Floats) -> list[_Found]:
        integers = self._integers(state)
        return [mode for mode in self._found if mode.integers == integers]

    def _add(self, guess: Normal) -> bool:
        """`guess` is at an optimum. Returns whether that is a smooth mode."""
        surface = self._surface
        if smooth := laplace(surface, guess):
            self._keep(smooth, surface.at_one(smooth.centre) + smooth.log_volume, smooth=True)
        else:
            self._add_rough(guess)
        return smooth is not None

    def _add_rough(self, guess: Normal) -> None:
        if self._dimension <= FEW:  # Otherwise importance sampling could not learn its shape.
            self._keep(guess, log_mass_near(self._surface, guess, self._rng), smooth=False)

    def _keep(self, normal: Normal, log_mass: float, smooth: bool) -> None:
        """Of two that overlap, the first stays unless the second is clearly heavier."""
        same = [mode for mode in self._found if _bhattacharyya(mode.normal, normal) < _OVERLAPPING]
        if all(log_mass > mode.log_mass + 1 for mode in same):
            height, integers = self._surface.at_one(normal.centre), self._integers(normal.centre)
            found = [mode for mode in self._found if mode not in same]
            found.append(_Found(normal, height, log_mass, smooth, integers))
            best = max(mode.log_mass for mode in found)
            found = [mode for mode in found if mode.log_mass > best - self._margin]
            self._found = sorted(found, key=lambda mode: coarse(best - mode.log_mass))
            if len(self._found) > _MAX_MODES:
                self._crowded_out.append(self._found.pop())


def _bhattacharyya(one: Normal, other: Normal) -> float:
    """Worked out in the units of `one`."""
    factor = np.linalg.solve(one.factor, other.factor)
    shift = np.linalg.solve(one.factor, other.centre - one.centre)
    if not np.isfinite(factor).all():
        return np.inf
    axes, sds, _ = np.linalg.svd(factor)
    variances = (1 + sds**2) / 2
    return float(np.sum((shift @ axes) ** 2 / variances / 8 + np.log(variances / sds) / 2))
