"""Auto's first fit, made from density evaluations before the chain moves.

Newton's method climbs to the mode and takes the curvature there. The mode of a skewed or
hierarchical posterior is far from its mass, so a few variational steps then settle the fit where
the slope and curvature, averaged over the fit itself, agree with it. Differences are taken in
units of the current fit, so the parameters' scales do not matter.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mhlab.arrays import Floats
from mhlab.model.target import Target

_MAX_ITERATIONS = 25
_FAR_BELOW = 1000  # Per parameter: a start this far under where the climb ended is no place to fit.
_MAX_SETTLED = 60
_MAX_FULL_HESSIAN = 200  # Beyond so many parameters only the diagonal is affordable.
_BATCH = 32  # Evaluations between two looks at the stop flag.
_STENCIL = 0.1
_NUDGE = 0.02
_DAMPING = 0.7
_STEP_LENGTHS = 2.0 ** np.array([-20, -14, -10, -7, -5, -3, -2, -1, 0, 1, 2, 4])
_LEAST_CURVATURE = 1 / 16  # A flat direction widens fourfold per iteration, and no faster.


@dataclass(frozen=True)
class Fit:
    centre: Floats
    factor: Floats  # Lower triangular. The covariance is factor @ factor.T.
    evaluations: int


def coarse(differences: Floats) -> Floats:
    """Drop the last digits of log-density differences.

    Those digits change with the density's constant and with the maths library. Without them,
    neither changes the fit, so the chain stays the same.
    """
    return (np.round(differences * 2.0**16) / 2.0**16).astype(np.float32).astype(np.float64)


def triangular(basis: Floats) -> Floats:
    """The Cholesky factor of basis @ basis.T, without squaring its condition number."""
    upper = np.linalg.qr(basis.T).R
    return np.asarray(upper.T * np.where(np.diag(upper) < 0, -1.0, 1.0))


class _Surface:
    def __init__(self, target: Target, stop: Any) -> None:
        self._target, self._stop, self.evaluations = target, stop, 0

    def __call__(self, states: Floats) -> Floats:
        """These are trial points, far out at times, so a broken density just rules them out."""
        values = np.full(len(states), -np.inf)
        for first in range(0, len(states), _BATCH):
            if not self._stop[0]:
                values[first:][:_BATCH], _, evaluations = self._target.probe(
                    states[first:][:_BATCH]
                )
                self.evaluations += evaluations
        self._target.code.plain.errors.clear()
        return np.where(values < np.inf, values, -np.inf)


def first_fit(target: Target, start: Floats, stop: Any) -> Fit:
    """With no smooth top to find (a plateau, a wall, a funnel), it begins from a local scale."""
    surface = _Surface(target, stop)
    local = np.diag(_axis_scales(surface, start))
    centre, basis, at_top = _climb(surface, start, local)
    if not at_top:  # Far out, rounding can drown the small terms. A fresh look from here has them.
        centre, basis, at_top = _climb(surface, centre, np.diag(_axis_scales(surface, centre)))
    if not at_top and surface(centre[None])[0] - surface(start[None])[0] < _FAR_BELOW * start.size:
        centre, basis = start, local
    if start.size <= _MAX_SETTLED:
        centre, basis = _settle(surface, centre, basis, 8 if at_top else 20)
    return Fit(centre, triangular(basis), surface.evaluations)


def _axis_scales(surface: _Surface, state: Floats) -> Floats:
    """Along each axis, about how far one can go before the log density bends by one."""
    here = surface(state[None])[0]

    def too_far(scales: Floats) -> Any:
        ahead, behind = (surface(state + sign * np.diag(scales)) - here for sign in (1, -1))
        one_sided = np.isinf(ahead) | np.isinf(behind)
        bend = np.where(one_sided, np.maximum(ahead, behind), ahead + behind)
        return ~(np.abs(coarse(bend)) < 2)

    scales = np.ones(state.size)
    shrinking = too_far(scales)
    searching = np.ones(state.size, dtype=bool)
    for attempt in range(100):
        searching &= shrinking | (attempt < 15)  # A flat axis would grow for ever.
        trial = np.where(searching, scales * np.where(shrinking, 0.25, 4.0), scales)
        far = too_far(trial)
        scales = np.where(shrinking | ~far, trial, scales)
        searching &= far == shrinking
        if not searching.any():
            break
    return scales


def _climb(surface: _Surface, centre: Floats, basis: Floats) -> tuple[Floats, Floats, bool]:
    here = surface(centre[None])[0]
    for _ in range(_MAX_ITERATIONS):
        gradient, hessian = _derivatives(surface, centre, here, basis)
        if not np.isfinite(hessian).all():
            basis = basis / 4
            if not np.isfinite(_derivatives(surface, centre, here, basis / 16)[1]).all():
                break
            continue
        whitening, curvatures = _whitening(-hessian)
        basis, gradient = basis @ whitening, whitening @ gradient
        trials = centre + np.outer(_STEP_LENGTHS, basis @ gradient)
        values = surface(trials)
        gains = coarse(values - here)
        # The nearest top along the line, so that the climb stays on the start's own hill.
        falling = np.flatnonzero(np.diff(np.append(gains, -np.inf)) < 0)
        best = falling[0] if falling.size else 0
        if gains[best] > 0:
            centre, here = trials[best], values[best]
        if gains[best] < 0.05 and curvatures.min() > 0.25 and curvatures.max() < 4:
            return centre, basis, True
    return centre, basis, False


def _settle(surface: _Surface, centre: Floats, basis: Floats, rounds: int) -> tuple[Floats, Floats]:
    """Natural-gradient steps towards the best normal fit, with 2d points standing for the fit."""
    d = centre.size
    rotations = np.random.default_rng(0)  # Fixed: the points need only avoid the axes.
    for _ in range(rounds):
        axes = np.linalg.qr(rotations.standard_normal((d, d)))[0]
        points = np.sqrt(d) * np.vstack([axes, -axes])
        nudged = points[:, None] + np.vstack([np.zeros(d), _NUDGE * np.eye(d)])
        values = surface(centre + nudged.reshape(-1, d) @ basis.T).reshape(2 * d, d + 1)
        slopes = coarse((values[:, 1:] - values[:, :1]) / _NUDGE + _NUDGE / 2)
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
    return centre, basis


def _whitening(precision: Floats, least: float = _LEAST_CURVATURE) -> tuple[Floats, Floats]:
    """The matrix that rescales a basis to this precision, and the precision's eigenvalues."""
    curvatures, axes = np.linalg.eigh(precision)
    return axes / np.sqrt(np.maximum(np.abs(curvatures), least)) @ axes.T, curvatures


def _derivatives(
    surface: _Surface, centre: Floats, here: float, basis: Floats
) -> tuple[Floats, Floats]:
    stencil = max(_STENCIL, 1e-6 * abs(here) ** 0.5)  # Far out, rise above the rounding error.
    steps = stencil * basis.T
    ahead, behind = surface(centre + steps) - here, surface(centre - steps) - here
    hessian = np.diag(ahead + behind)
    if centre.size <= _MAX_FULL_HESSIAN:
        i, j = np.triu_indices(centre.size, 1)
        corners = surface(centre + steps[i] + steps[j]) - here
        hessian[i, j] = hessian[j, i] = corners - ahead[i] - ahead[j]
    return coarse((ahead - behind) / (2 * stencil)), coarse(hessian / stencil**2)
