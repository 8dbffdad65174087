"""Where to look for another mode, given one. A lead is a state to start BFGS from."""

from collections.abc import Iterator

import numpy as np

from mhlab.arrays import Floats
from mhlab.model.support import Support
from mhlab.model.surface import Surface
from mhlab.proposals.auto.bfgs import coarse
from mhlab.proposals.auto.fitted import Normal

VALLEY = 1.0  # A shallower dip in the log target is no obstacle to any move.
_FOR_AXES, _FOR_IMAGES, _FOR_FAR_POINTS = 0.3, 0.1, 0.15  # Of a budget. BFGS gets the other half.
_FAR_LEADS = 24  # BFGS from so many takes that half in about two dimensions.
_POINTS_PER_AXIS = (8, 600)  # Enough to show a rise; and a basin of 1% of a range gets six.
_REACH = 1_000.0  # In sds, along an axis that has no end.
_LOG_REACH = 7.0  # On a log scale: a thousandfold either way.
_FAR = (np.log(2), np.log(100))  # In sds along each axis.
_FAR_ON_LOG_SCALE = 3.0  # Twentyfold. Beyond that, in all axes at once, most models overflow.


def line_between(surface: Surface, one: Floats, other: Floats) -> Floats:
    """The log target at some points of the line, from end to end."""
    return surface(one + np.outer([0, 0.1, 0.3, 0.5, 0.7, 0.9, 1], other - one))


def valley_between(surface: Surface, one: Floats, other: Floats) -> bool:
    heights = line_between(surface, one, other)
    return bool(heights.min() < min(heights[0], heights[-1]) - VALLEY)


def neighbours(support: Support, mode: Normal) -> Floats:
    """With one integer raised or lowered by one, where its bounds allow."""
    shifts = np.eye(support.dimension)[support.integers]
    points = support.to_points(mode.centre[None]) + np.vstack([shifts, -shifts])
    inside = ((support.lower <= points) & (points <= support.upper)).all(axis=1)
    return support.to_state(points[inside])


def distant(
    surface: Surface, rng: np.random.Generator, budget: int, mode: Normal
) -> Iterator[Floats]:
    """First where the log target rises beyond a valley, the highest first. Then far points."""
    axes = _along_axes(surface, mode, rng, int(_FOR_AXES * budget))
    images = _mirror_images(surface, mode, rng, int(_FOR_IMAGES * budget / 2))
    states, heights = map(np.concatenate, zip(axes, images, strict=True))
    falls = coarse(heights.max(initial=-np.inf) - heights)
    yield from states[np.argsort(falls, kind="stable")]
    if mode.centre.size > 1:  # In one dimension the axis has shown them all.
        yield from _far_points(surface, mode, rng, int(_FOR_FAR_POINTS * budget))[:_FAR_LEADS]


def _along_axes(
    surface: Surface, mode: Normal, rng: np.random.Generator, count: int
) -> tuple[Floats, Floats]:
    """The peaks along some axes, across their bounds or at growing distances."""
    d, support = mode.centre.size, surface.target.support
    points = int(np.clip(count // d, *_POINTS_PER_AXIS)) // 2 * 2
    axes = rng.permutation(d)[: count // points]
    centre, sds = mode.centre[axes, None], np.linalg.norm(mode.factor[axes], axis=1)[:, None]

    rungs = (np.arange(points // 2) + rng.random((axes.size, 1))) / (points // 2)
    reach = np.maximum(_REACH * sds, 10 * (1 + np.abs(centre)))
    outward = 2 * sds * (reach / (2 * sds)) ** rungs
    shares = (np.arange(points) + rng.random((axes.size, points))) / points
    lines = np.select(
        [support.two_sided[axes, None], support.logarithmic[axes, None]],
        [np.log(shares / (1 - shares)), centre + (_LOG_REACH + 2 * sds) * (2 * shares - 1)],
        centre + np.hstack([-outward, outward]),
    )
    lines = np.sort(np.hstack([lines, centre]), axis=1)
    states = np.tile(mode.centre, (*lines.shape, 1))
    states[np.arange(axes.size), :, axes] = lines
    heights = surface(states.reshape(-1, d)).reshape(lines.shape)
    rises = coarse(np.diff(heights, prepend=-np.inf, append=-np.inf))
    peaks = (rises[:, :-1] > 0) & (rises[:, 1:] < 0) & (lines != centre)
    return states[peaks], heights[peaks]


def _mirror_images(
    surface: Surface, mode: Normal, rng: np.random.Generator, count: int
) -> tuple[Floats, Floats]:
    """With all signs changed, or two signs, or two coordinates swapped, as when labels switch."""
    centre, d = mode.centre, mode.centre.size
    i, j = np.divmod(rng.permutation(d * d)[:count], d)
    images, rows = np.tile(centre, (i.size + 1, 1)), np.arange(i.size)
    images[rows, i] = np.where(i < j, centre[j], -centre[i])
    images[rows, j] = np.where(i < j, centre[i], -centre[j])
    images[-1] = -centre
    heights, between = surface(np.vstack([images, (images + centre) / 2])).reshape(2, -1)
    beyond = coarse(heights - between) > VALLEY
    return images[beyond], heights[beyond]


def _far_points(surface: Surface, mode: Normal, rng: np.random.Generator, count: int) -> Floats:
    """Of so many at growing distances: in turn the highest for its distance, and one by chance."""
    support, d = surface.target.support, mode.centre.size
    units = rng.standard_normal((count, d))
    units[-count // 8 :] = np.sign(units[-count // 8 :, :1])  # A shift of everything at once.
    offsets = units @ mode.factor.T * np.exp(rng.uniform(*_FAR, (count, 1)))
    limits = np.where(support.logarithmic, _FAR_ON_LOG_SCALE, np.inf)
    states = mode.centre + np.clip(offsets, -limits, limits)
    states = np.where(support.two_sided, rng.logistic(size=(count, d)), states)
    distances = np.square(np.linalg.solve(mode.factor, (states - mode.centre).T)).sum(axis=0)
    falls = coarse((surface.at_one(mode.centre) - surface(states)) / distances)
    usable = np.flatnonzero(falls < np.inf)
    turns = np.column_stack([usable[np.argsort(falls[usable], kind="stable")], usable]).ravel()
    return np.asarray(states[list(dict.fromkeys(turns.tolist()))])
