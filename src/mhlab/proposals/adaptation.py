"""How Auto refines its fit during burn-in, a window of steps at a time.

Everything is computed in the units of the current fit, where a perfect fit has mean 0 and
covariance I. Each chain learns from its own candidates alone.
"""

from collections.abc import Iterator

import numpy as np

from mhlab.arrays import Floats
from mhlab.proposals.auto import DEGREES_OF_FREEDOM
from mhlab.proposals.first_fit import Fit, coarse

_TEMPERATURES = np.append(2.0 ** -np.arange(0, 4, 0.5), 4.0 ** -np.arange(2, 10))
_WALK_ACCEPTANCE = 0.28
_GOOD_FIT = 0.3
_SAFETY_VOLUME = 3.0
_MAX_WINDOW_NUMBERS = 2_000_000
_SHARE_WHILE_LEARNING = 0.75


def _normalised(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _moments(points: Floats, weights: Floats, prior_share: float) -> tuple[Floats, Floats]:
    """The weighted mean and covariance, with a share of N(0, I) mixed in."""
    mean = (1 - prior_share) * (weights @ points)
    offsets = points - mean
    prior = np.eye(mean.size) + np.outer(mean, mean)
    return mean, (1 - prior_share) * (offsets.T * weights) @ offsets + prior_share * prior


class Adaptation:
    def __init__(self, fit: Fit) -> None:
        self.evaluations, self._centre, self._factor = fit.evaluations, fit.centre, fit.factor
        self._dimension = fit.centre.size
        self._fitted_share, self._walk_scale = _SHARE_WHILE_LEARNING, 2.3
        self._misfit = np.inf  # The sd of log(target / fitted normal).
        self._evidence = 0.0  # The effective number of draws behind the fit.

    def windows(self, burn_in: int) -> Iterator[tuple[int, bool]]:
        length, longest = 60 + 6 * self._dimension, _MAX_WINDOW_NUMBERS // self._dimension
        while burn_in:
            steps = burn_in if burn_in < 2 * length else length
            yield steps, steps == burn_in
            burn_in -= steps
            length = min(int(length * 1.25), longest)

    def settings(self, state: Floats) -> Floats:
        """The move's constants. Also rewrites the state's position in the fit's units."""
        d = self._dimension
        state[d:] = np.linalg.solve(self._factor, state[:d] - self._centre)
        head = [d, self._fitted_share, self._walk_scale]
        return np.concatenate([head, self._centre, self._factor.ravel()])

    def learn(self, state: Floats, noise: Floats, trail: Floats, last: bool) -> None:
        d = self._dimension
        fitted = noise[:, d] < self._fitted_share
        candidates, log_targets, accepted = trail[:, d:-2], trail[:, -2], trail[:, -1] == 1
        if not fitted.any() or fitted.all():
            return
        fitted_rate, walk_rate = accepted[fitted].mean(), accepted[~fitted].mean()

        if not self._refit_to_candidates(candidates[fitted], log_targets[fitted]):
            visited = np.vstack([state[d:], candidates[accepted]])[np.cumsum(accepted)]
            self._refit_to_visits(visited[len(visited) // 4 :], int(accepted.sum()))
        # The walk's scale is relative to the fit, so it is kept within reach of its optimum.
        change = np.clip((walk_rate + 0.02) / (_WALK_ACCEPTANCE + 0.02), 0.25, 2.0) ** 0.5
        self._walk_scale = float(np.clip(self._walk_scale * change, 0.2, 3.0))

        if last:
            # An accepted fitted move is worth about d walk moves. But where the fit is poor it
            # may miss a tail, and only the walk can lead there and back.
            worth = fitted_rate**2 * d
            most = 0.9 if self._misfit < _GOOD_FIT else 0.7
            self._fitted_share = float(np.clip(worth / (worth + 0.05), 0.15, most))
            if _GOOD_FIT < self._misfit < np.inf:
                self._factor = self._factor * _SAFETY_VOLUME ** (min(self._misfit, 1.0) / d)

    def _refit_to_candidates(self, points: Floats, log_targets: Floats) -> bool:
        """Importance sampling, in which rejected candidates teach as much as accepted ones."""
        d, feasible = self._dimension, np.isfinite(log_targets)
        if feasible.sum() < max(d + 2, 0.1 * len(points)):
            return False
        norms = np.einsum("ij,ij->i", points, points)
        to_normal = 0.5 * ((DEGREES_OF_FREEDOM + d) * np.log1p(norms / DEGREES_OF_FREEDOM) - norms)
        misfit = coarse(log_targets - log_targets.max()) + 0.5 * norms
        spread = misfit[feasible] - np.average(
            misfit[feasible], weights=_normalised(to_normal[feasible])
        )
        self._misfit = (
            np.sqrt(_normalised(to_normal[feasible]) @ spread**2) if feasible.all() else np.inf
        )
        # Where a few weights would rule, aim part of the way from the fit to the target.
        reference = _normalised(to_normal)
        options = _normalised(to_normal + _TEMPERATURES[:, None] * misfit)
        sizes = 1 / (options**2).sum(axis=1)
        enough = min(0.3 * feasible.mean() / (reference**2).sum(), 10.0 * d + 20)
        chosen = np.argmax(sizes >= min(enough, sizes.max()))

        self._evidence *= 0.6 * _TEMPERATURES[chosen]
        prior_share = (self._evidence + d) / (self._evidence + d + sizes[chosen])
        self._evidence += sizes[chosen]
        # The same points weighted to N(0, I) show the sampling noise, which is divided out.
        mean, covariance = _moments(points, options[chosen], prior_share)
        noise_mean, noise_covariance = _moments(points, reference, prior_share)
        change = np.linalg.cholesky(covariance) @ np.linalg.inv(
            np.linalg.cholesky(noise_covariance)
        )
        self._move_fit(mean - change @ noise_mean, np.tril(change))
        return True

    def _refit_to_visits(self, visited: Floats, moves: int) -> None:
        """With hardly a feasible candidate, the fit is far too wide: shrink it onto the chain."""
        mean = visited.mean(axis=0)
        offsets = visited - mean
        share = moves / (moves + 2.0 * self._dimension)
        covariance = (
            share * offsets.T @ offsets / len(offsets) * 2 + (1 - share) * np.eye(mean.size) / 8
        )
        self._evidence = 0.0
        self._move_fit(mean, np.linalg.cholesky(covariance))

    def _move_fit(self, shift: Floats, change: Floats) -> None:
        self._centre = self._centre + self._factor @ shift
        self._factor = self._factor @ change
