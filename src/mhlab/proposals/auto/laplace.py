"""Fits a normal law to one hill of the posterior, before a chain has moved.

A climb finds the top, and Newton's method takes the curvature there. The mode of a skewed or
hierarchical posterior is far from its mass, so a few variational steps then settle the fit where
the slope and curvature, averaged over the fit itself, agree with it. Differences are taken in
units of the current fit, so the parameters' scales do not matter.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mhlab.arrays import Floats
from mhlab.model.surface import Surface
from mhlab.proposals.auto.bfgs import climb, coarse
from mhlab.proposals.auto.fitted import Fit

_CLIMBS = 3  # Far from the top the scales are not those near it, so they are measured again.
_ITERATIONS_PER_CLIMB = 60
# The most iterations times the dimension, since each costs its square or more.
_NEWTON_NUMBERS, _SETTLING_NUMBERS = 200, 100
_FAR_BELOW = 1000  # Per parameter: a start this far under where the climb ended is no place to fit.
_MAX_SETTLED = 30  # Parameters, without a gradient. A round takes twice their square in densities.
_STENCIL = 0.1
_NUDGE = 0.02
_DAMPING = 0.7
_STEP_LENGTHS = 2.0 ** np.array([-20, -14, -10, -7, -5, -3, -2, -1, 0, 1, 2, 4])
_LEAST_CURVATURE = 1 / 16  # A flat direction widens fourfold per iteration, and no faster.
_LOG_LIMIT = 3.0
_MAX_RESCALINGS = 100  # By four each, which spans 60 orders of magnitude.


class Hill(NamedTuple):
    top: Floats  # Or as high as is known.
    height: float
    fit: Fit
    smooth: bool  # It has a rounded top, and is no plateau, wall or spike.

    @property
    def log_mass(self) -> float:
        return self.height + self.fit.log_volume


def first_hill(surface: Surface, start: Floats) -> Hill:
    """With no smooth top to find, it is the start itself with its local scales."""
    local = guess = axis_fit(surface, start)
    first_height = height = surface.at_one(start)
    slope_cost = 5 if surface.has_gradient else start.size + 3
    for _ in range(_CLIMBS):
        summit = climb(surface, guess.centre, guess, _ITERATIONS_PER_CLIMB * slope_cost)
        if not summit.height > height + 0.01:
            break
        gain, height = summit.height - height, summit.height
        guess = axis_fit(surface, summit.state, guess.factor.diagonal())
        if gain < start.size:
            break
    hill = fit_hill(surface, guess)
    if hill.smooth or hill.height - first_height > _FAR_BELOW * start.size:
        return hill
    return Hill(hill.top, hill.height, local, smooth=False)


def fit_hill(surface: Surface, guess: Fit) -> Hill:
    """From a guess whose centre is near the top."""
    top, height, basis, smooth = _newton(surface, *guess)
    return Hill(top, height, Fit(top, _triangular(basis) if smooth else guess.factor), smooth)


def _triangular(basis: Floats) -> Floats:
    """The Cholesky factor of basis @ basis.T, without squaring its condition number."""
    upper = np.linalg.qr(basis.T).R
    return np.asarray(upper.T * np.where(upper.diagonal() < 0, -1.0, 1.0))


def axis_fit(surface: Surface, state: Floats, scales: Floats | None = None) -> Fit:
    return Fit(state, np.diag(axis_scales(surface, state, scales)))


def axis_scales(surface: Surface, state: Floats, scales: Floats | None = None) -> Floats:
    """Along each axis, about how far one can go before the log density bends by one."""
    here = surface.at_one(state)

    def too_far(axes: np.ndarray, lengths: Floats) -> np.ndarray:
        trials = np.tile(state, (2, axes.size, 1))
        trials[:, np.arange(axes.size), axes] += [lengths, -lengths]
        ahead, behind = surface(trials.reshape(-1, state.size)).reshape(2, -1) - here
        one_sided = np.isinf(ahead) | np.isinf(behind)
        bend = np.where(one_sided, np.maximum(ahead, behind), ahead + behind)
        # On a log scale a straight slope is usual, and a leap along it would overflow.
        return np.asarray(~(np.abs(coarse(bend)) < 2) | logarithmic[axes] & (lengths > _LOG_LIMIT))

    scales = np.maximum(1.0, 1e-3 * np.abs(state)) if scales is None else scales.copy()
    axes, logarithmic = np.arange(state.size), surface.target.support.logarithmic
    shrinking = too_far(axes, scales)
    for _ in range(_MAX_RESCALINGS):
        trial = scales[axes] * np.where(shrinking, 0.25, 4.0)
        far = too_far(axes, trial)
        scales[axes] = np.where(shrinking | ~far, trial, scales[axes])
        axes, shrinking = axes[far == shrinking], shrinking[far == shrinking]
        if not axes.size:
            break
    return scales


def _newton(surface: Surface, centre: Floats, basis: Floats) -> tuple[Floats, float, Floats, bool]:
    here = surface.at_one(centre)
    for _ in range(min(max(_NEWTON_NUMBERS // centre.size, 4), 15)):
        gradient, hessian = _derivatives(surface, centre, here, basis)
        if not np.isfinite(hessian).all():
            if not np.isfinite(_derivatives(surface, centre, here, basis / 64)[1]).all():
                break
            basis = basis / 4
            continue
        whitening, curvatures = _whitening(-hessian)
        basis, gradient = basis @ whitening, whitening @ gradient
        rounded = curvatures.min() > 0.1 and curvatures.max() < 10
        if rounded and gradient @ gradient < 0.1:
            return centre, here, basis, True
        trials = centre + np.outer(_STEP_LENGTHS, basis @ gradient)
        values = surface(trials)
        gains = coarse(values - here)
        # The nearest top along the line, so that the climb stays on its own hill.
        falling = np.flatnonzero(np.diff(gains, append=-np.inf) < 0)
        best = falling[0] if falling.size else 0
        if gains[best] > 0:
            centre, here = trials[best], values[best]
        if rounded and gains[best] < 0.05:
            return centre, here, basis, True
    return centre, here, basis, False


def settled(surface: Surface, hill: Hill) -> Fit:
    """Natural-gradient steps towards the best normal fit, with 2d points standing for the fit."""
    (centre, basis), d = hill.fit, hill.top.size
    if d > _MAX_SETTLED and not surface.has_gradient:
        return hill.fit
    for turn in range(min(8 if hill.smooth else 20, max(_SETTLING_NUMBERS // d, 2))):
        points = _points_of_a_normal(d, turn)
        slopes = _slopes(surface, centre + points @ basis.T, basis)
        if not np.isfinite(slopes).all():
            break
        precision = -(slopes.T @ points + points.T @ slopes) / (4 * d)
        whitening, curvatures = _whitening(
            np.eye(d) + _DAMPING * (precision - np.eye(d)), least=0.5
        )
        basis, shift = basis @ whitening, _DAMPING * whitening @ slopes.mean(axis=0)
        centre = centre + basis @ shift / max(1.0, float(np.linalg.norm(shift)) / (2 * np.sqrt(d)))
        if np.abs(shift).max() < 0.1 and np.abs(np.log(np.abs(curvatures))).max() < 0.4:
            break
    return Fit(centre, _triangular(basis))


@lru_cache(maxsize=32)
def _points_of_a_normal(dimension: int, turn: int) -> Floats:
    """They have its mean and covariance. They need only avoid the axes, so their seed is fixed."""
    axes = np.linalg.qr(np.random.default_rng(turn).standard_normal((dimension, dimension))).Q
    return np.sqrt(dimension) * np.vstack([axes, -axes])


def _whitening(precision: Floats, least: float = _LEAST_CURVATURE) -> tuple[Floats, Floats]:
    """The matrix that rescales a basis to this precision, and the precision's eigenvalues."""
    curvatures, axes = np.linalg.eigh(precision)
    return axes / np.sqrt(np.maximum(np.abs(curvatures), least)) @ axes.T, curvatures


def _slopes(surface: Surface, states: Floats, basis: Floats) -> Floats:
    """At each state, along each column of `basis`."""
    if surface.has_gradient:
        return coarse(surface.gradients(states) @ basis)
    d = len(basis)
    nudged = states[:, None] + np.vstack([np.zeros(d), _NUDGE * basis.T])
    values = surface(nudged.reshape(-1, d)).reshape(-1, d + 1)
    # The last term undoes the bias of a one-sided difference, if the curvature is near 1.
    return coarse((values[:, 1:] - values[:, :1]) / _NUDGE + _NUDGE / 2)


def _derivatives(
    surface: Surface, centre: Floats, here: float, basis: Floats
) -> tuple[Floats, Floats]:
    stencil = max(_STENCIL, 1e-6 * abs(here) ** 0.5)  # Far out, rise above the rounding error.
    steps = stencil * basis.T
    if surface.has_gradient:
        slopes = surface.gradients(np.vstack([centre, centre + steps])) @ basis
        bends = (slopes[1:] - slopes[0]) / stencil
        return coarse(slopes[0]), coarse((bends + bends.T) / 2)
    ahead, behind = surface(centre + np.vstack([steps, -steps])).reshape(2, -1) - here
    hessian = np.diag(ahead + behind)
    i, j = np.nonzero(np.tri(centre.size, k=-1, dtype=bool))
    corners = surface(centre + steps[i] + steps[j]) - here
    hessian[i, j] = hessian[j, i] = corners - ahead[i] - ahead[j]
    return coarse((ahead - behind) / (2 * stencil)), coarse(hessian / stencil**2)
