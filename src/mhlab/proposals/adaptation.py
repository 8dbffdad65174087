"""Refines the fitted move during burn-in, a window of steps at a time.

Each component is worked on in its own units, where a perfect fit has mean 0 and covariance I.
"""

from collections.abc import Sequence

import numpy as np

from mhlab.arrays import Floats
from mhlab.model.support import Support
from mhlab.proposals.base import Pilot, Trail, longest_window
from mhlab.proposals.climbing import coarse
from mhlab.proposals.fitted import Fit, FittedKernel

_FREEDOM = 7.0  # Tails that cover most of what a normal fit misses.
_TEMPERATURES = np.append(2.0 ** -np.arange(0, 4, 0.5), 4.0 ** -np.arange(2, 10))
_STEP_ACCEPTANCE = 0.28
GOOD_FIT = 0.3  # A misfit under which the draws are nearly independent.
_SAFETY_VOLUME = 3.0  # By which a poor fit is widened at the end.
_STEPS_WHILE_LEARNING = 0.25
_EVEN_SHARE = 0.1  # Of the candidates, which the components split evenly whatever their mass.
_LEAST_WEIGHT = 1e-5  # A component with less is dropped.


def _normalised(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _moments(points: Floats, weights: Floats, prior_share: float) -> tuple[Floats, Floats]:
    """The weighted mean and covariance, with a share of N(0, I) mixed in."""
    mean = (1 - prior_share) * (weights @ points)
    offsets = points - mean
    prior = np.eye(mean.size) + np.outer(mean, mean)
    return mean, (1 - prior_share) * (offsets.T * weights) @ offsets + prior_share * prior


class _Component:
    def __init__(self, fit: Fit, log_mass: float) -> None:
        self.fit, self.log_mass = fit, log_mass
        self.misfit = np.inf  # The sd of log(target / fitted normal).
        self._evidence = 0.0  # The effective number of draws behind the fit.

    def refit_to_candidates(self, points: Floats, log_targets: Floats, freedom: float) -> None:
        """Importance sampling, in which rejected candidates teach as much as accepted ones."""
        d, feasible = points.shape[1], np.isfinite(log_targets)
        norms = np.einsum("ij,ij->i", points, points)
        to_normal = 0.5 * ((freedom + d) * np.log1p(norms / freedom) - norms)
        misfit = coarse(log_targets - log_targets.max()) + 0.5 * norms
        reference = _normalised(to_normal)
        self.misfit = np.inf
        if reference[~feasible].sum() < 0.01:
            weights, values = reference[feasible], misfit[feasible]
            self.misfit = np.sqrt(weights @ (values - weights @ values / weights.sum()) ** 2)
        if feasible.sum() < d + 2:
            return
        # Where a few weights would rule, aim part of the way from the fit to the target.
        options = _normalised(to_normal + _TEMPERATURES[:, None] * misfit)
        sizes = 1 / (options**2).sum(axis=1)
        enough = min(0.3 * feasible.mean() / (reference**2).sum(), 10.0 * d + 20)
        chosen = np.argmax(sizes >= min(enough, sizes.max()))

        self._evidence *= 0.6 * _TEMPERATURES[chosen]
        # Fewer draws than the fit has numbers would add more noise than they take away.
        prior = self._evidence + d + d * d / 4
        prior_share = prior / (prior + sizes[chosen])
        self._evidence += sizes[chosen]
        # The same points weighted to N(0, I) show the sampling noise, which is divided out.
        mean, covariance = _moments(points, options[chosen], prior_share)
        noise_mean, noise_covariance = _moments(points, reference, prior_share)
        factor, noise_factor = np.linalg.cholesky(np.array([covariance, noise_covariance]))
        change = factor @ np.linalg.inv(noise_factor)
        self._move(mean - change @ noise_mean, np.tril(change))

    def refit_to_visits(self, visited: Floats, moves: int) -> None:
        """With hardly a feasible candidate, the fit is far too wide: shrink it onto the chain."""
        d, mean = visited.shape[1], visited.mean(axis=0)
        offsets, share = visited - mean, moves / (moves + 2.0 * d)
        covariance = share * offsets.T @ offsets / len(offsets) * 2 + (1 - share) * np.eye(d) / 8
        self._evidence, self.misfit = 0.0, np.inf
        self._move(mean, np.linalg.cholesky(covariance))

    def _move(self, shift: Floats, change: Floats) -> None:
        centre, factor = self.fit
        self.fit = Fit(centre + factor @ shift, factor @ change)


class Adaptation:
    """A chain learns from its own candidates alone."""

    def __init__(self, support: Support, fits: Sequence[Fit], log_masses: Floats) -> None:
        self._support, self._dimension = support, support.free_dimension
        self._components = list(map(_Component, fits, coarse(log_masses - log_masses.max())))
        self._freedom, self._step_size = max(_FREEDOM, self._dimension / 2), 2.3
        self._window = min((60 + 6 * self._dimension) * len(fits), 300 * len(fits))
        self.acceptance = 1.0  # Of the fitted candidates in the last window.

    @property
    def fits(self) -> list[Fit]:
        return [component.fit for component in self._components]

    @property
    def weights(self) -> Floats:
        return _normalised(np.array([component.log_mass for component in self._components]))

    @property
    def misfit(self) -> float:
        misfits = np.array([component.misfit for component in self._components])
        return float(misfits[self.weights > 0.1 * self.weights.max()].max())

    def learn(self, chain: Pilot, at_most: int) -> None:
        """Run one more window. A last scrap of `at_most` is taken with it."""
        steps = at_most if at_most < 1.5 * self._window else self._window
        self._window = min(2 * self._window, longest_window(self._support))
        shares = 0.5 * self.weights + 0.5 / len(self._components)
        kernel = FittedKernel(
            self._support, self.fits, shares, self._freedom, _STEPS_WHILE_LEARNING, self._step_size
        )
        trail, noise = chain.run(kernel, steps)
        drawn = kernel.read(noise)
        if drawn.stepping.all() or not drawn.stepping.any():
            return
        self.acceptance = float(trail.accepted[~drawn.stepping].mean())
        # The step is relative to the fit, so it is kept within reach of its optimum.
        rate = trail.accepted[drawn.stepping].mean()
        change = min(max((rate + 0.02) / (_STEP_ACCEPTANCE + 0.02), 0.25), 2.0) ** 0.5
        self._step_size = min(max(self._step_size * change, 0.2), 3.0)
        self._refit(kernel, trail, drawn.offsets, np.where(drawn.stepping, -1, drawn.components))

    def _refit(self, kernel: FittedKernel, trail: Trail, offsets: Floats, sources: Floats) -> None:
        """`sources` has the component that each candidate came from, and -1 for a step."""
        log_targets = trail.log_targets[:, None]
        if len(self._components) > 1:  # Each component answers for its own share of the target.
            terms = kernel.mixture.log_terms(trail.candidates)
            log_proposals = np.logaddexp.reduce(terms, axis=1, keepdims=True)
            log_targets = coarse(log_targets - log_targets.max()) + terms - log_proposals
            log_masses = np.logaddexp.reduce((log_targets - log_proposals)[sources >= 0], axis=0)
            for component, log_mass in zip(self._components, log_masses, strict=True):
                component.log_mass = log_mass if log_masses.max() > -np.inf else component.log_mass

        for k, component in enumerate(self._components):
            own = log_targets[sources == k, k]
            if own.size and np.isfinite(own).mean() >= 0.1:
                component.refit_to_candidates(offsets[sources == k], own, self._freedom)
            elif own.size and len(self._components) == 1:
                visited = trail.states[len(sources) // 4 :] - component.fit.centre
                units = visited @ kernel.mixture.inverses[k].T
                component.refit_to_visits(units, int(trail.accepted.sum()))
        weights = zip(self._components, self.weights, strict=True)
        self._components = [component for component, w in weights if w > _LEAST_WEIGHT]

    def frozen(self, with_steps: bool = True) -> FittedKernel:
        d, fits, misfit, freedom = self._dimension, self.fits, self.misfit, self._freedom
        # An accepted fitted move is worth about d steps. But where the fit is poor it may miss a
        # tail, and only the steps can lead there and back.
        worth = self.acceptance**2 * d
        step_share = min(max(0.05 / (worth + 0.05), 0.3), 0.85)
        if misfit < GOOD_FIT:
            step_share, freedom = 0.05, 10.0 + 3 * d
        elif misfit < np.inf:
            widening = _SAFETY_VOLUME ** (min(misfit, 1.0) / d)
            fits = [Fit(centre, factor * widening) for centre, factor in fits]
        shares = (1 - _EVEN_SHARE) * self.weights + _EVEN_SHARE / len(fits)
        step_share *= with_steps
        return FittedKernel(self._support, fits, shares, freedom, step_share, self._step_size)
