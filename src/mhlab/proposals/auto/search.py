"""One chain's search for other modes, from points of its own.

From the best hill so far it looks along each axis, across the bounds or at growing distances, and
at the hill's mirror images, which is where a mixture's labels switch. It climbs from what rises
beyond a valley, and then from far points in random directions, while its allowance lasts.
"""

from collections.abc import Iterator
from itertools import chain as in_turn

import numpy as np

from mhlab.arrays import Floats
from mhlab.model.surface import Surface
from mhlab.proposals.auto.bfgs import climb, coarse
from mhlab.proposals.auto.fitted import Mixture
from mhlab.proposals.auto.laplace import Hill, axis_fit, fit_hill

MAX_ALLOWANCES = 4  # Each mode that is found earns the search another allowance, up to this.
_MAX_HILLS = 12
_SCATTER_SHARE, _MAX_SCATTER = 0.15, 1_000  # For the far points.
_LOG_FAR = (0.7, 4.6)  # Their distances: 2 to 100 sds along each axis.
_SCAN_SHARE = 0.3  # Of an allowance, for the axes. The mirror images may take a third of that.
_LINE_POINTS = (8, 160)  # On one axis: enough to show a rise, and more than any need.
_REACH = 1_000.0  # In sds, along an axis that has no end.
_LOG_REACH = 7.0  # On a log scale: a thousandfold either way.
_FAR_CLIMBS = 6
_VALLEY = 1.0  # A shallower dip in the log target is no obstacle to any move.
_NEGLIGIBLE = 12.0  # In log mass, plus sqrt(d), since the estimate is rough.


def find_hills(
    surface: Surface, home: Hill, rng: np.random.Generator, allowance: int
) -> list[Hill]:
    """Those that hold some of the mass, the heaviest first. `allowance` is a cost."""
    return _Search(surface, home, rng, allowance).run()


def _smooth_ones(hills: list[Hill]) -> Mixture:
    """A climb that reaches one of these need go no further."""
    return Mixture.marking([hill.fit for hill in hills if hill.smooth], hills[0].top.size)


class _Search:
    def __init__(
        self, surface: Surface, home: Hill, rng: np.random.Generator, allowance: int
    ) -> None:
        self._surface, self._rng, self._allowance = surface, rng, allowance
        self._hills, self._spent_before = [home], surface.cost
        self._known = _smooth_ones(self._hills)
        self._margin = _NEGLIGIBLE + np.sqrt(home.top.size)

    @property
    def _left(self) -> float:
        earned = self._allowance * min(len(self._hills), MAX_ALLOWANCES)
        overshoot = 2 * self._hills[0].top.size + 40  # A climb ends the iteration that it is in.
        return earned - overshoot - (self._surface.cost - self._spent_before)

    def _weighty(self) -> list[Hill]:
        best = max(hill.log_mass for hill in self._hills)
        hills = [hill for hill in self._hills if hill.log_mass > best - self._margin]
        return sorted(hills, key=lambda hill: -coarse(hill.log_mass - best))

    def run(self) -> list[Hill]:
        looked: set[int] = set()
        while waiting := [hill for hill in self._weighty() if id(hill) not in looked]:
            looked.add(id(hill := waiting[0]))
            for state in in_turn(self._leads(hill), self._far_points(hill)):
                if self._left < hill.top.size or len(self._hills) == _MAX_HILLS:
                    return self._weighty()
                self._climb_from(state, hill)
                if all(hill is not other for other in self._weighty()):
                    break
        return self._weighty()

    def _leads(self, hill: Hill) -> Iterator[Floats]:
        """States that lie beyond a valley, the highest first."""
        count = int(_SCAN_SHARE * min(self._allowance, self._left))
        if count >= _LINE_POINTS[0]:
            found = self._scan_axes(hill, count), self._mirror_images(hill, count // 6)
            states, heights = map(np.concatenate, zip(*found, strict=True))
            yield from states[np.argsort(-coarse(heights - hill.height), kind="stable")]

    def _scan_axes(self, hill: Hill, count: int) -> tuple[Floats, Floats]:
        """The peaks along some axes, but for the hill's own."""
        d, support = hill.top.size, self._surface.target.support
        points = int(np.clip(count // d, *_LINE_POINTS)) // 2 * 2
        axes = self._rng.permutation(d)[: count // points]
        top, sds = hill.top[axes, None], np.linalg.norm(hill.fit.factor[axes], axis=1)[:, None]

        rungs = (np.arange(points // 2) + self._rng.random((axes.size, 1))) / (points // 2)
        reach = np.maximum(_REACH * sds, 10 * (1 + np.abs(top)))
        outward = 2 * sds * (reach / (2 * sds)) ** rungs
        shares = (np.arange(points) + self._rng.random((axes.size, points))) / points
        lines = np.select(
            [support.two_sided[axes, None], support.logarithmic[axes, None]],
            [np.log(shares / (1 - shares)), top + (_LOG_REACH + 2 * sds) * (2 * shares - 1)],
            top + np.hstack([-outward, outward]),
        )
        lines = np.sort(np.hstack([lines, top]), axis=1)
        states = np.tile(hill.top, (*lines.shape, 1))
        states[np.arange(axes.size), :, axes] = lines
        heights = self._surface(states.reshape(-1, d)).reshape(lines.shape)
        rises = coarse(np.diff(heights, prepend=-np.inf, append=-np.inf))
        peaks = (rises[:, :-1] > 0) & (rises[:, 1:] < 0) & (lines != top)
        return states[peaks], heights[peaks]

    def _mirror_images(self, hill: Hill, count: int) -> tuple[Floats, Floats]:
        """With all signs changed, or two signs, or with two coordinates swapped."""
        top, d = hill.top, hill.top.size
        i, j = np.divmod(self._rng.permutation(d * d)[: max(count, 1)], d)
        images, rows = np.tile(top, (i.size + 1, 1)), np.arange(i.size)
        images[rows, i] = np.where(i < j, top[j], -top[i])
        images[rows, j] = np.where(i < j, top[i], -top[j])
        images[-1] = -top
        heights, between = self._surface(np.vstack([images, (images + top) / 2])).reshape(2, -1)
        beyond = coarse(heights - between) > _VALLEY
        return images[beyond], heights[beyond]

    def _far_points(self, hill: Hill) -> Iterator[Floats]:
        """Of many at growing distances, those that are highest for theirs, and some by chance."""
        support, d, rng = self._surface.target.support, hill.top.size, self._rng
        count = int(min(_SCATTER_SHARE * self._allowance, self._left / 2, _MAX_SCATTER))
        if d == 1 or count < _FAR_CLIMBS:  # In one dimension the axis has shown them all.
            return
        units = rng.standard_normal((count, d))
        units[-count // 8 :] = np.sign(units[-count // 8 :, :1])  # A shift of everything at once.
        offsets = units @ hill.fit.factor.T * np.exp(rng.uniform(*_LOG_FAR, (count, 1)))
        offsets = np.where(support.logarithmic, np.clip(offsets, -3, 3), offsets)
        states = np.where(support.two_sided, rng.logistic(size=(count, d)), hill.top + offsets)
        distances = np.square(np.linalg.solve(hill.fit.factor, (states - hill.top).T)).sum(axis=0)
        falls = coarse((hill.height - self._surface(states)) / distances)
        usable = np.flatnonzero(falls < np.inf)
        best = usable[np.argsort(falls[usable], kind="stable")]
        turns = np.column_stack([best, usable]).ravel()
        yield from states[list(dict.fromkeys(turns.tolist()))[:_FAR_CLIMBS]]

    def _climb_from(self, state: Floats, near: Hill) -> None:
        surface, d = self._surface, state.size
        summit = climb(surface, state, near.fit, min(self._left, self._allowance / 3), self._known)
        best = max(hill.height for hill in self._hills)
        # Only a hill that is far wider in every direction could make up for more than this.
        if summit.known or not summit.height > best - self._margin - 4 * d:
            return
        if not all(self._valley_between(summit.state, summit.height, h) for h in self._hills):
            return
        hill = fit_hill(surface, axis_fit(surface, summit.state, near.fit.factor.diagonal()))
        moved = hill.height > summit.height + _VALLEY
        if not moved or all(self._valley_between(hill.top, hill.height, h) for h in self._hills):
            self._hills.append(hill)
            self._known = _smooth_ones(self._hills)

    def _valley_between(self, state: Floats, height: float, hill: Hill) -> bool:
        between = state + np.outer([0.1, 0.3, 0.5, 0.7, 0.9], hill.top - state)
        return bool(self._surface(between).min() < min(height, hill.height) - _VALLEY)
